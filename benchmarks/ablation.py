"""What each part of the annealer earns, at equal work.

Every run switches each part on or off at random, so all runs inform every part. A run is scored by
the share of the same problem's runs that it beats, and least squares gives each part's effect.
Every kick is offered in every setting, even where the annealer leaves it out.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd

from annealtree import AnnealSearch
from annealtree.engine.splits.bins import make_bins, no_bins
from annealtree.search.anneal import annealer, race, recipe
from annealtree.search.anneal.kicks import KICKS
from benchmarks.common import collect, load, optimise

_RUNS_PER_SEED, _WORK = 48, 1.5e7
_WITHOUT = {
    "uphill moves": {"heat": (1e-9, 1e-9)},
    "smoothing": {"smooth": (1e-9, 1e-9)},
    "many chains": {"descents_per_chain": np.inf},
    "growing samples": {"least_rows": 2**40},
    "extra penalty": {"extra_penalty": (0, 0, 0, 0)},
}
_PARTS = [*KICKS, *_WITHOUT, "screen"]
_OPTIONS = {
    5: {"max_leaves": 8, "min_samples_leaf": 10},
    7: {"min_samples_leaf": 0.075},
}  # by depth
_PROBLEMS = {
    "classification": [
        "blood_transfusion",
        "ionosphere",
        "magic_gamma_telescope",
        "pen_based_recognition",
        "planning_relax",
        "qsar_biodegradation",
        "spambase",
        "wall_following_robot_24",
        "yeast",
    ],
    "survival": ["gbsg2", "whas500"],
    "regression": ["concrete", "wine_white"],
    "policy": ["concrete", "wine_red"],
}


def ablation(seeds: int) -> pd.DataFrame:
    """Return each part's effect, in points of the share of runs beaten, overall and by depth."""

    def measure(task: str, dataset: str, max_depth: int) -> list[dict]:
        data, rows = load(task, dataset), []
        rng = np.random.default_rng([max_depth, *dataset.encode()])
        options = {"criterion": "error"} if task == "classification" else {}
        options = _OPTIONS.get(max_depth, options)
        usual = recipe.RECIPE_UNDER_LIMIT if "max_leaves" in options else recipe.RECIPE
        for seed in range(_RUNS_PER_SEED * seeds):
            on = dict(zip(_PARTS, rng.integers(2, size=len(_PARTS)).tolist(), strict=True))
            odds = {kick: on[kick] * (usual.odds[kick] or 0.9) + 1e-9 for kick in KICKS}
            changes = {k: v for part in _WITHOUT if not on[part] for k, v in _WITHOUT[part].items()}
            changed = replace(usual, odds=odds, **changes)
            bins = make_bins if on["screen"] else lambda problem: no_bins()
            with (
                patch.object(annealer, "make_bins", bins),
                patch.object(race, "make_bins", bins),
                patch.object(recipe.Recipe, "odds_for", lambda self, *_: self.odds),
                patch.multiple(recipe, RECIPE=changed, RECIPE_UNDER_LIMIT=changed),
                patch.object(annealer, "default_work", lambda problem: _WORK),
            ):
                model = optimise(data, max_depth, seed, search=AnnealSearch(), **options)
            rows.append(on | {"loss": model.loss_})
        return rows

    cases = [
        {"task": task, "dataset": name, "max_depth": depth}
        for task, names in _PROBLEMS.items()
        for name in names
        for depth in (4, *_OPTIONS)
    ]
    table = collect("ablation", cases, measure)
    beaten = 100 * table.groupby(list(cases[0]))["loss"].rank(ascending=False, pct=True)
    table = table.assign(beaten=beaten)
    by_depth = {f"depth {depth}": _effects(runs) for depth, runs in table.groupby("max_depth")}
    return pd.DataFrame({"all": _effects(table), **by_depth})


def _effects(table: pd.DataFrame) -> pd.Series:
    """Return each part's effect, and then the widest 95% interval's half."""
    design = np.column_stack([table[_PARTS], np.ones(len(table))])
    effects, (squares,), *_ = np.linalg.lstsq(design, table["beaten"])
    variances = np.diag(np.linalg.inv(design.T @ design)) * squares / (len(table) - len(effects))
    return pd.Series([*effects[:-1], 1.96 * variances[:-1].max() ** 0.5], [*_PARTS, "+-"])
