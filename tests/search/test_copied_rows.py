"""Which equal rows are held out together, and what that does to tuning and validation."""

import numpy as np
import pandas as pd
import pytest
from four_tasks import make

from annealtree import AnnealSearch, OptimalRuleList, evaluate_tree
from annealtree.search.folds import copies


def tuned(**params):
    return make(
        "classification", AnnealSearch(0.2), complexity="auto", min_samples_leaf="auto", **params
    )


def grouped(X, y, category=None):
    return copies(X.astype(float), np.arange(X.shape[1]) == category, y, 5)


def hospitals(rng, n_rows=1400, n_sites=150):
    site = rng.integers(0, n_sites, n_rows)
    sizes = rng.integers(50, 900, (n_sites, 2))[site]
    return np.column_stack([site, sizes]), rng.random(n_rows) < np.where(site < 8, 0.9, 0.005)


SPARSE = {
    "continuous": lambda rng, n: rng.normal(size=(n, 4)),
    "with gaps": lambda rng, n: np.where(rng.random((n, 8)) < 0.2, np.nan, rng.random((n, 8))),
    "many flags": lambda rng, n: rng.integers(0, 2, (n, 30)),
    "flags and numbers": lambda rng, n: rng.integers(0, [2, 9999, 2, 9999], (n, 4)),
}
DENSE = {
    "few flags": lambda rng, n: rng.integers(0, 2, (n, 6)),
    "one column": lambda rng, n: rng.integers(0, 60, (n, 1)),
    "a dose and its square": lambda rng, n: rng.integers(1, 9, (n, 1)) ** [1, 2],
    "one-hot": lambda rng, n: np.eye(40)[rng.integers(0, 40, n)],
    "symptoms": lambda rng, n: rng.normal(size=(n, 1)) + rng.normal(0, 0.6, (n, 30)) > 1,
}


@pytest.mark.parametrize("design", SPARSE)
@pytest.mark.parametrize(("n_rows", "most"), [(30, 2), (100, 30), (1000, 3)])
@pytest.mark.parametrize("same_outcome", [True, False])
def test_repeats_beyond_chance_are_grouped(design, n_rows, most, same_outcome):
    rng = np.random.default_rng(0)
    origin = np.repeat(np.arange(n_rows), rng.integers(1, most + 1, n_rows))
    y = origin % 2 if same_outcome else rng.random(len(origin))
    np.testing.assert_array_equal(grouped(SPARSE[design](rng, n_rows)[origin], y), origin)


@pytest.mark.parametrize("design", DENSE)
@pytest.mark.parametrize("n_rows", [300, 5000])
def test_repeats_by_chance_are_not(design, n_rows):
    X = DENSE[design](np.random.default_rng(0), n_rows)
    assert grouped(X, X[:, 0]) is None


@pytest.mark.parametrize("n_flags", [0, 2])
def test_a_category_accounts_for_repeats_where_a_number_does_not(n_flags):
    rng = np.random.default_rng(0)
    X, y = hospitals(rng)
    X = np.column_stack([X, rng.integers(0, 2, (len(X), n_flags))])
    assert grouped(X, y, category=0) is None
    assert grouped(X, y) is not None


def test_ids_do_not_account_for_copies():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(80), rng.normal(size=(80, 3))])
    few, many = np.repeat(np.arange(80), 3), np.repeat(np.arange(80), 12)
    np.testing.assert_array_equal(grouped(X[few], rng.random(240), category=0), few)
    with pytest.warns(UserWarning, match="960 rows repeat only 80.*groups=range"):
        np.testing.assert_array_equal(grouped(X[many], many % 2, category=0), many)


def test_risky_hospitals_are_found_beside_their_beds_and_staff():
    X, y = hospitals(np.random.default_rng(0))
    table = pd.DataFrame(X, columns=["site", "beds", "staff"]).astype({"site": "category"})
    assert tuned().fit(table, y).predict_proba(table)[X[:, 0] < 8, 1].mean() > 0.8
    result = evaluate_tree(make("classification", max_depth=1), table, y, random_state=0)
    assert result.scores["low"]["auc"] > 0.7 and "copies" not in result.notes[0]


@pytest.mark.parametrize("model", [tuned(), tuned(criterion="f1"), OptimalRuleList("auto")])
def test_noise_given_twelve_times_makes_one_leaf(model):
    rng = np.random.default_rng(0)
    origin = np.repeat(np.arange(100), 12)
    X, y = rng.normal(size=(100, 4))[origin], (rng.random(100) < 0.5)[origin]
    assert len(set(model.set_params(random_state=0).fit(X, y).apply(X))) == 1
