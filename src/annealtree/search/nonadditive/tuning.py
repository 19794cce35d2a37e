"""Choosing the complexity of a nonadditive objective by its value on held-out rows.

Pruning alone would leave a budget unspent, so each fold's tree is annealed briefly at every
complexity in turn, from the lowest up.
"""

import numpy as np

from annealtree.engine.nodes import one_leaf
from annealtree.engine.ranking import take_rows
from annealtree.search.folds import held_out_masks
from annealtree.search.nonadditive.annealing import (
    anneal_nonadditive,
    default_work,
    improve,
    score_tree,
)
from annealtree.search.nonadditive.objectives import ClassObjective, Objective
from annealtree.search.nonadditive.sweep import NonadditiveProblem
from annealtree.search.nonadditive.tree_loss import POSITIVE
from annealtree.search.run import Run
from annealtree.search.settings import Tuning
from annealtree.search.tuning.selection import choose_from_ladder

# In the objective's units, where one leaf loses at most 1: so nothing splits at the last.
_LEAST = 0.0003
PENALTIES = np.append(np.geomspace(_LEAST, 0.25, 13), 1.0)
_UNTUNED = 0.02
_FOLD_EFFORT = 0.1


def tune_penalty(
    problem: NonadditiveProblem,
    objective: Objective,
    tuning: Tuning,
    groups: np.ndarray | None,
    run: Run,
    seed: int,
    effort: float | None,
) -> float:
    """Return the cost of a split, in the objective's units; a middling one if no fold ends."""
    classes = isinstance(objective, ClassObjective)
    strata = problem.stats[:, POSITIVE] > 0 if classes else np.zeros(len(problem.stats), dtype=bool)
    masks, results = held_out_masks(strata, groups, tuning, seed, every_stratum=True), []
    for fold, mask in enumerate(masks):
        inside, outside = np.flatnonzero(~mask), np.flatnonzero(mask)
        trained, held = objective.take(inside), objective.take(outside)
        min_leaf = max(round(problem.min_leaf * len(inside) / len(mask)), 1)
        columns = take_rows(problem.columns, inside)
        held_columns = take_rows(problem.columns, outside)
        part = problem._replace(
            columns=columns,
            stats=trained.stats,
            spec=trained.spec,
            min_leaf=min_leaf,
            penalty=_LEAST,
        )
        with run.share(0.5 / (len(masks) - fold)):
            share = None if effort is None else effort * _FOLD_EFFORT
            tree = anneal_nonadditive(part, trained, run, seed + fold + 1, share)
        prices, losses = trained.prices([tree.sums]), []
        # Under a time limit, a step only drops splits and resets thresholds, and a late fold
        # takes the time of the next ones: a few whole folds are of more use than many halves.
        work = (effort or 0) * default_work(part) * _FOLD_EFFORT / len(PENALTIES)
        for penalty in PENALTIES:
            priced = part._replace(penalty=float(penalty))
            if len(tree.nodes) > 1:
                tree = run.call(improve, priced, trained, run, tree.nodes, prices, work, seed)
                leaf = score_tree(priced, trained, one_leaf(columns))
                tree = leaf if leaf.cost <= tree.cost else tree
            if run.stopped:
                break
            losses.append(
                trained.held_out_loss(tree.sums, held.leaf_sums(held_columns, tree.nodes))
            )
        if run.stopped:
            break
        results.append(losses)
    return float(PENALTIES[choose_from_ladder(np.array(results))]) if results else _UNTUNED
