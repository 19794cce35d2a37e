"""Long and wide tables: samples, the screen, short time limits and memory."""

import tracemalloc

import numpy as np
import pytest
from scipy.stats import rankdata

from annealtree import AnnealSearch, OptimalTreeClassifier, OptimalTreeRegressor
from annealtree.engine.ranking import rank_columns, take_rows
from annealtree.search.anneal import annealer, race
from annealtree.search.exact import search as exact_search
from annealtree.search.pairs.selection import _shortlist
from annealtree.search.tuning import tuner
from annealtree.tables.cases import row_kinds
from annealtree.tasks.regression import squared_error_task

QUICK = AnnealSearch(effort=0.02)


def planted(n_rows, n_features):
    """Return a table whose outcome a tree of three leaves on its last two columns gives exactly."""
    X = np.random.default_rng(0).normal(size=(n_rows, n_features))
    return X, np.where(X[:, -1] < 0.3, 0.0, np.where(X[:, -2] < -0.2, 1.0, 3.0))


@pytest.mark.parametrize("shape", [(1, 3), (7, 30_000), (300, 500), (70_000, 2)])
def test_ranks_are_the_same_in_blocks_of_any_size_and_on_any_threads(shape):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) * rng.choice([1, 1e9], shape[1])).round()
    X[rng.random(shape) < 0.2] = np.nan
    columns = rank_columns(X, np.zeros(shape[1], dtype=bool), n_threads=2)
    rows = np.flatnonzero(rng.random(shape[0]) < 0.5)
    part = take_rows(columns, rows)
    for feature in rng.integers(shape[1], size=20):
        values, codes = np.unique(X[:, feature], return_inverse=True)
        assert columns.n_values[feature] == np.count_nonzero(~np.isnan(values))
        np.testing.assert_array_equal(columns.codes[feature], codes)
        np.testing.assert_array_equal(columns.order[feature], codes.argsort(kind="stable"))
        np.testing.assert_array_equal(part.order[feature], codes[rows].argsort(kind="stable"))


@pytest.mark.parametrize("n_rows", [2, 24, 25, 300, 5000])
def test_ranks_tell_apart_any_two_floats_but_the_two_zeros(n_rows):
    rng = np.random.default_rng(n_rows)
    last_bits = rng.integers(2**33, size=n_rows) * 2.0**-52
    odd = rng.choice([np.inf, -np.inf, np.nan, -np.nan, 1e-320, -1e-320, 0.0, -0.0], n_rows)
    X = np.column_stack([1 + last_bits, -1 - last_bits, 1.7e9 + rng.random(n_rows), odd])
    columns = rank_columns(X, np.zeros(4, dtype=bool))
    for feature, column in enumerate(X.T):
        codes = np.unique(column, return_inverse=True)[1]
        np.testing.assert_array_equal(columns.codes[feature], codes)
        np.testing.assert_array_equal(columns.order[feature], codes.argsort(kind="stable"))


def test_a_race_on_samples_ends_with_the_thresholds_of_all_rows(monkeypatch):
    X, y = planted(60_000, 8)
    noisy, seen, take = y + (np.arange(len(y)) % 2) / 100, [], race.take_sample
    monkeypatch.setattr(
        race, "take_sample", lambda p, rows: seen.append(len(rows)) or take(p, rows)
    )
    trees = [
        OptimalTreeRegressor(3, complexity=1e-3, search=QUICK, n_jobs=n, random_state=0).fit(
            X, noisy
        )
        for n in (1, 2)
    ]
    assert len(seen) == 8 and max(seen) < len(X) / 4
    np.testing.assert_array_equal(trees[0].predict(X), trees[1].predict(X))
    np.testing.assert_allclose(trees[0].predict(X), y, atol=0.011)


def test_a_class_too_rare_for_the_samples_is_still_found():
    X = np.random.default_rng(0).normal(size=(60_000, 8))
    y = (X[:, 5] > 2) & (X[:, 2] > 1.9)
    model = OptimalTreeClassifier(2, complexity=0, search=QUICK, random_state=0).fit(X, y)
    assert 20 < y.sum() < 60 and model.loss_ == 0


@pytest.mark.parametrize(
    "options",
    [{}, {"max_leaves": 3}, {"fixed_splits": {"": 29}}, {"monotonic_cst": {29: 1}}],
    ids=lambda options: next(iter(options), "plain"),
)
def test_a_search_with_time_for_a_sample_alone_is_polished_on_all_rows(options, monkeypatch):
    X, y = planted(3000, 30)
    monkeypatch.setattr(annealer, "rows_in_time", lambda problem, run: 300)
    monkeypatch.setattr(annealer, "race", lambda *_: [])  # which would spend the time
    model = OptimalTreeRegressor(2, complexity=1e-3, time_limit=600, random_state=0, **options)
    np.testing.assert_allclose(model.fit(X, y).predict(X), y, atol=1e-9)
    assert model.history_[:, 1] == pytest.approx([2e-3])  # and no objective of the sample


def test_tuning_that_cannot_finish_leaves_its_time_to_the_search(monkeypatch):
    X = np.random.default_rng(0).normal(size=(200, 12_000))
    monkeypatch.setattr(tuner, "_MOST_CELLS_PER_SECOND", 1e3)
    monkeypatch.setattr(annealer, "race", lambda *_: [])
    with pytest.warns(UserWarning, match="no time to tune"):
        model = OptimalTreeClassifier(time_limit=600).fit(X, X[:, 11_990] > 0.3)
    assert (model.tree_.feature[0], model.n_splits_, model.loss_) == (11_990, 1, 0)


def test_a_wide_fit_never_holds_all_of_its_folds():
    X, y = planted(200, 10_000)
    model = OptimalTreeRegressor(2, search=QUICK, teacher=None, n_jobs=1, random_state=0)
    model.fit(X[:, -5:], y)  # loads the kernels
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4.5 * X.nbytes  # five folds are five times the table
    assert model.loss_ == pytest.approx(0, abs=1e-9)


def test_a_proof_that_cannot_begin_in_time_returns_the_annealed_tree(monkeypatch):
    X, y = planted(3000, 30)
    monkeypatch.setattr(exact_search, "_CELLS_PER_SECOND", 1)
    monkeypatch.setattr(exact_search, "Solver", None)
    monkeypatch.setattr(annealer, "race", lambda *_: [])
    model = OptimalTreeRegressor(2, complexity=1e-3, search="exact", time_limit=600).fit(X, y)
    assert model.objective_ == pytest.approx(2e-3) and model.lower_bound_ < 1e-3


def test_the_columns_to_pair_are_the_guides_and_then_the_best_correlated():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(200, 6000)), np.ones(200)])
    y, columns = rng.normal(size=200), rank_columns(X, np.zeros(6001, dtype=bool))
    task, values = squared_error_task(y, np.ones(200)), dict.fromkeys(range(5, 6001))
    strength = {j: abs(np.corrcoef(rankdata(X[:, j]), y)[0, 1]) for j in range(5, 6000)}
    *best, weakest = sorted(strength, key=strength.get, reverse=True)
    assert _shortlist(columns, task, np.array([0, weakest]), values) == sorted(
        [weakest, *best[:29]]
    )


@pytest.mark.parametrize("shape", [(300, 0), (300, 3), (300, 70), (300, 200)])
def test_equal_rows_are_found_among_any_number_of_columns(shape):
    rng = np.random.default_rng(0)
    distinct = rng.choice([0.0, 1.0, np.nan], shape)
    distinct[:, :-5] = distinct[rng.integers(3, size=len(distinct)), :-5]  # only the last ones tell
    for X in distinct, distinct[rng.integers(100, size=400)]:
        seen = {}
        assert row_kinds(X).tolist() == [seen.setdefault(row.tobytes(), len(seen)) for row in X]
