"""The value of a pair, and a threshold on it, against exact decimal arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from annealtree.core.pairs import Pair
from annealtree.search.pairs.thresholds import pair_threshold

LARGEST = np.finfo(float).max


@pytest.mark.parametrize(
    ("slope", "first", "second", "expected"),
    [
        (10.0, 45, 4, 85),
        (-1.0, 2, 5, -3),
        (10.0, np.nan, 4, np.nan),
        (10.0, 45, np.nan, np.nan),
        (10.0, 0, 1e308, LARGEST),
        (-10.0, 0, 1e308, -LARGEST),
        (None, 80, 160, 0.5),
        (None, 0, 160, 0),
        (None, -80, 160, -0.5),
        (None, 80, 0, np.nan),
        (None, 80, -0.0, np.nan),
        (None, -80, -160, np.nan),
        (None, 1e300, 1e-300, LARGEST),
    ],
)
def test_values(slope, first, second, expected):
    np.testing.assert_equal(Pair(0, 1, slope).combine(first, second), expected)


def test_narrow_types_are_combined_in_float64():
    large = np.array([3e38], dtype=np.float32)
    assert Pair(0, 1, 1.0).combine(large, large) == 2 * float(large[0])


def test_a_round_threshold_stays_where_no_tie_can_go_wrong():
    X = np.array([[102.3, 1], [540.1, 365]])
    assert pair_threshold(Pair(0, 1, 20.0), X, 856.2, 857.9) == 857


@pytest.mark.parametrize("ratio", ["0.5", "0.3", "0.7", "1.1"])
def test_a_ratio_of_whole_numbers_keeps_the_round_threshold_that_some_rows_equal(ratio):
    X, pair = np.mgrid[1:200, 1:200].reshape(2, -1).T, Pair(0, 1)
    values = pair.combine(*X.T)
    top, bottom = Fraction(ratio).as_integer_ratio()
    left = X[:, 0] * bottom < X[:, 1] * top
    threshold = pair_threshold(pair, X, values[left].max(), values[~left].min())
    assert threshold == float(ratio)
    assert ((values < threshold) == left).all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("slope", [-1.0, 1.0, 2.5, 10.0, -30.0])
def test_a_sum_of_decimals_takes_the_side_that_a_reader_works_out(slope, dtype):
    tenths = np.mgrid[0:40, 0:40].reshape(2, -1).T
    X, pair = (tenths / 10).astype(dtype), Pair(0, 1, slope)
    exact = np.array([(a + Fraction(str(slope)) * b) / 10 for a, b in tenths.tolist()])
    values = pair.combine(*X.T)
    seen = np.random.default_rng(0).choice(np.unique(exact.astype(float)), 20, replace=False)
    for below, above in zip(np.sort(seen)[:-1], np.sort(seen)[1:], strict=True):
        threshold = pair_threshold(pair, X, below, above)
        assert below < threshold < above
        assert ((values < threshold) == (exact < Fraction(repr(threshold)))).all()
