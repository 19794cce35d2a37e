"""The warning of an outcome that lies far beyond all others."""

import warnings

import numpy as np
import pytest
from four_tasks import make

from annealtree import RewardEstimator, evaluate_tree
from annealtree.tables.outcomes import warn_of_strays

ORDINARY = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(0, 2, n),
    "costs": lambda rng, n: rng.lognormal(7, 1.5, n) * (rng.random(n) < 0.1),
    "counts": lambda rng, n: rng.negative_binomial(0.2, 0.1, n) * 1.0,
    "rare counts": lambda rng, n: rng.poisson(0.05, n) * 1.0,
    "pareto": lambda rng, n: rng.pareto(1.2, n),
}


def test_a_code_is_named_by_its_row_and_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = 2 * (X[:, 0] > 0) + rng.normal(size=500)
    y[17], tree = 999, make("regression", max_depth=0)
    with pytest.warns(UserWarning, match=r"y is 999 at row 17 \(counting from 0\), while"):
        assert tree.fit(X, y, counts=2).predict(X)[0] == pytest.approx(y.mean())
    with pytest.warns(UserWarning, match="y is 999 at row 7 "):
        evaluate_tree(tree, X[10:], y[10:], refit=False)
    with pytest.warns(UserWarning, match="outcome is 999 at row 17"):
        RewardEstimator(n_estimators=2, propensity="constant").fit(X, np.arange(500) % 2, y)
    tree.fit(X, y, y != 999)


@pytest.mark.parametrize("codes", [[-99], [999] * 8, [999, -999], [99, 9999]])
@pytest.mark.parametrize("rest", [np.linspace(-2, 2, 200), np.arange(200) % 5 + 1.0])
def test_several_codes_are_counted(codes, rest):
    more = f" and {len(codes) - 1} more" if len(codes) > 1 else ""
    with pytest.warns(UserWarning, match=rf"at row 200 \(counting from 0\){more},"):
        warn_of_strays(np.append(rest, codes), np.ones(200 + len(codes)), "y")


@pytest.mark.parametrize("kind", ORDINARY)
def test_skewed_outcomes_seldom_draw_it(kind):
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for n in [30, 200, 2000] * 100:
            warn_of_strays(ORDINARY[kind](rng, n), np.ones(n), "y")
    assert len(caught) <= 3
