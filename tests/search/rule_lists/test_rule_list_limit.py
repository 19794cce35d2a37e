"""The rule list keeps to its time limit. A clock that counts work stands in for the real one."""

import numpy as np
import pytest

from annealtree import OptimalRuleList
from annealtree.search.rule_lists import mining
from annealtree.search.run import Run


@pytest.fixture
def columns_read(monkeypatch):
    """List the length of each column that is mined. Each takes 10 ms, and the rest no time."""
    lengths, clauses = [], mining._clauses
    monkeypatch.setattr(mining, "_clauses", lambda *a: lengths.append(len(a[0])) or clauses(*a))
    monkeypatch.setattr(Run, "elapsed", property(lambda run: len(lengths) / 100))
    return lengths


@pytest.mark.parametrize("complexity", [0.01, "auto"])
@pytest.mark.filterwarnings("ignore:Column .x2998. of X repeats the outcome")
def test_a_wide_table_is_mined_in_time_and_from_its_best_column(columns_read, complexity):
    X = np.random.default_rng(0).normal(size=(100, 3000))
    X[:, -2] = X[:, -2] > 0.3
    X[::9, ::2][:, :-1] = np.nan
    model = OptimalRuleList(complexity, max_conditions=1, time_limit=0.3).fit(X, X[:, -2])
    assert len(columns_read) <= 30
    assert (model.loss_, model.n_rules_, model.lower_bound_) == (0, 1, 0)
    assert "of the 3,000 columns" in model.scope_


def test_a_long_table_is_searched_on_a_sample_and_described_in_full(columns_read):
    X = np.random.default_rng(0).integers(0, 4, (60_000, 3))
    X[:, 0] = np.arange(len(X)) % 2
    y = (X[:, 0] == 1) & (X[:, 2] == 3) ^ (np.arange(len(X)) % 51 == 0)
    model = OptimalRuleList(time_limit=0.2, class_weight="balanced", random_state=0).fit(X, y)
    assert max(columns_read) <= 10_000
    np.testing.assert_array_equal(model.predict(X), (X[:, 0] == 1) & (X[:, 2] == 3))
    errors = model.predict(X) != y
    assert model.loss_ == pytest.approx((errors[y].mean() + errors[~y].mean()) / 2)
    assert model.history_[-1, 1] == model.objective_
    assert (model.summary_.rows[0], model.optimal_, model.lower_bound_) == (len(X), False, 0)
    assert "of the 60,000 rows" in model.scope_


def test_an_ample_limit_changes_nothing(columns_read):
    X = np.random.default_rng(0).normal(size=(200, 5))
    y = (X[:, 4] > 0) & (X[:, 1] < 1)
    free, timed = (OptimalRuleList(time_limit=t, random_state=0).fit(X, y) for t in (None, 1e4))
    assert timed.optimal_
    assert timed.export_text() == free.export_text()


def test_candidates_come_best_first_however_they_are_batched():
    gain = np.random.default_rng(0).integers(-1, 30, 500) / 8
    expected = [place for place in np.argsort(-gain, kind="stable") if gain[place] >= 0]
    for batch in (1, 7, 499, 2000):
        assert list(mining._by_gain(gain, batch)) == expected
