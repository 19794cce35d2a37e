import numpy as np
import pytest
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator

from annealtree.core.survival import censoring_curve, concordance


def tied_times(seed):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 8, 40) / 2, rng.random(40) < 0.6, rng.integers(1, 4, 40)


@pytest.mark.parametrize("seed", range(5))
def test_the_censoring_curve_is_scikit_survivals_on_repeated_rows(seed):
    time, event, weight = tied_times(seed)
    times, chance = kaplan_meier_estimator(event.repeat(weight), time.repeat(weight), reverse=True)
    curve = censoring_curve(time, event, weight)
    assert curve.before(times + 0.1) == pytest.approx(chance)
    assert curve.before(times) == pytest.approx([1, *chance[:-1]])


def test_a_very_light_last_row_keeps_a_chance_above_0():
    curve = censoring_curve(np.array([1.0, 2]), np.array([False, True]), np.array([1, 1e-30]))
    assert curve.before(np.array([2.0])) == pytest.approx([1e-30], abs=0)


@pytest.mark.parametrize("seed", range(5))
def test_the_concordance_is_scikit_survivals_on_repeated_rows(seed):
    time, event, weight = tied_times(seed)
    risk = np.arange(40) % 4
    expected = concordance_index_censored(*(v.repeat(weight) for v in (event, time, risk)))[0]
    assert concordance(time, event, risk, weight) == pytest.approx(expected)


def test_the_concordance_is_undefined_without_a_pair():
    assert np.isnan(concordance(np.ones(2), np.ones(2, dtype=bool), np.arange(2), np.ones(2)))
