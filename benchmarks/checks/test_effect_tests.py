"""The size of the tests for a difference in effect, on more studies than `effect_tests` affords.

The rewards come from a cross-fitted line, and the four subgroups are fixed in advance, so that a
study takes a few hundredths of a second.
"""

import numpy as np
import pandas as pd
import pytest

from annealtree.core.heterogeneity import leaves_p, scan_p
from annealtree.core.intervals import mean_with_interval
from benchmarks.effects import planted

N_STUDIES = 500
# Each world, its rows, and its chance of treatment.
WORLDS = {
    "trial of 300": (planted.trial, 300, 1 / 3),
    "40 groups": (planted.clustered, 800, 1 / 2),
    "16 groups": (planted.clustered, 320, 1 / 2),
}


def differences(study: planted.Study, group: np.ndarray, chance: float) -> np.ndarray:
    """Return the treated arm's doubly robust reward less the control's."""
    design = np.column_stack([study.treatment, np.ones(len(group)), study.X])
    found, sign = np.empty(len(group)), (study.treatment - chance) / (chance * (1 - chance))
    for held in group % 4 == np.arange(4)[:, None]:
        known = design[~held]
        moments = known.T @ known + np.eye(design.shape[1])
        line = np.linalg.solve(moments, known.T @ study.outcome[~held])
        found[held] = line[0] + (sign * (study.outcome - design @ line))[held]
    return found


def measure(world: str, seed: int) -> dict[str, float]:
    """Say which tests reject at 5%, and how many subgroups' intervals are given and cover."""
    draw, n_rows, chance = WORLDS[world]
    study, ones = draw(n_rows, [seed, 2]), np.ones(n_rows)
    group = np.arange(n_rows) if study.groups is None else study.groups
    values, leaf = differences(study, group, chance), 2 * (study.X[:, 0] > 0) + (study.X[:, 1] > 0)
    known = [
        mean_with_interval(values, 1.0 * (leaf == k), group)
        for k in range(4)
        if all(len(set(group[(leaf == k) & (study.treatment == arm)])) >= 2 for arm in (0, 1))
    ]
    return {
        "scan": scan_p(study.X, values, ones, group, seed) <= 0.05,
        "subgroups": leaves_p(values, ones, group, leaf) <= 0.05,
        "known": len(known) / 4,
        "covered": sum(low <= study.effect[0] <= high for _, low, high in known) / 4,
    }


@pytest.mark.parametrize("world", WORLDS)
def test_the_tests_keep_their_size_and_the_intervals_cover(world):
    shares = pd.DataFrame([measure(world, seed) for seed in range(N_STUDIES)]).mean()
    shares["covered"] /= shares["known"]
    print(world, shares.round(3).to_dict())
    assert shares[["scan", "subgroups"]].max() <= 0.05 + 2 * (0.05 * 0.95 / N_STUDIES) ** 0.5
    assert shares["covered"] >= 0.92
