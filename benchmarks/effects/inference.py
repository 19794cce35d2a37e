"""The size and power of `evaluate_effects`' test, and the coverage of its intervals.

The settings are cheap, and no easier than the defaults: three folds, forests of ten trees, and an
unpruned greedy tree, which always splits.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from annealtree import OptimalEffectTree, RewardEstimator, evaluate_effects
from benchmarks.common import collect
from benchmarks.effects import planted

N_ROWS, N_TRUTH = 800, 20_000
N_CONSTANT, N_VARYING = 100, 25  # studies of each world
# Each world, and what its rewards are told.
CONSTANT = {
    "trial": (planted.trial, {"propensity": 1 / 3}),
    "confounding": (partial(planted.confounded, effect="step", baseline="curved", strength=0), {}),
    "censoring": (planted.censored, {"propensity": 0.5, "horizon": 1}),
    "groups": (planted.clustered, {"propensity": 0.5}),
}
# A linear baseline makes the regression's own test exact, and so is its best case.
VARYING = {
    name: (partial(planted.confounded, effect=name, baseline="linear", strength=strength), {})
    for name, strength in {"linear": 0.45, "step": 0.7, "subgroup": 0.55, "crossed": 0.8}.items()
}


def linear_interaction_p(study: planted.Study) -> float:
    """Return the p-value of the F test for all products of a feature and the treatment."""
    main = np.column_stack([np.ones(len(study.X)), study.treatment, study.X])
    full = np.column_stack([main, study.X * study.treatment[:, None]])
    small, large = (np.linalg.lstsq(design, study.outcome)[1][0] for design in (main, full))
    added, left = study.X.shape[1], len(full) - full.shape[1]
    return float(stats.f.sf((small - large) / added / (large / left), added, left))


def measure(world: str, seed: int) -> list[dict]:
    """Evaluate one study, and compare the intervals with the truth in the same leaves."""
    draw, settings = (CONSTANT | VARYING)[world]
    study, future = draw(N_ROWS, [seed, 0]), draw(N_TRUTH, [seed, 1])
    tree = OptimalEffectTree(2, search="greedy", complexity=0, min_samples_leaf=40, n_jobs=1)
    rewards = RewardEstimator(n_folds=3, n_estimators=10, n_jobs=1, **settings)
    found = evaluate_effects(tree, *study[:3], rewards, study.groups, random_state=seed)
    leaves = found.leaves.dropna(subset="low")
    truth = pd.Series(future.effect).groupby(found.tree.apply(future.X)).mean()[leaves.index]
    return [
        {
            "p": found.heterogeneity_p,
            "tree_p": found.tree_p,
            "linear_p": linear_interaction_p(study) if world in VARYING else np.nan,
            "leaves": len(found.leaves),
            "known": len(leaves),
            "covered": truth.between(leaves["low"], leaves["high"]).sum(),
            "average_covered": found.average.low <= future.effect.mean() <= found.average.high,
        }
    ]


def effect_tests(n_seeds: int) -> pd.DataFrame:
    """Run the studies of every world, whatever `n_seeds` is."""
    cases = [
        {"world": world, "seed": seed}
        for seed in range(N_CONSTANT)
        for world in (CONSTANT | VARYING if seed < N_VARYING else CONSTANT)
    ]
    return summarise(collect("effect_tests", cases, measure))


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Return, by world, the shares of tests that reject at 5% and of intervals that cover."""
    rejects = (runs[["p", "tree_p", "linear_p"]] <= 0.05).where(runs.notna())
    by_world, sums = runs.groupby("world"), runs.groupby("world").sum()
    return (
        rejects.astype(float)
        .groupby(runs["world"])
        .mean()
        .assign(
            runs=by_world.size(),
            leaves_known=sums["known"] / sums["leaves"],
            leaves_covered=sums["covered"] / sums["known"],
            average_covered=by_world["average_covered"].mean(),
        )
    )
