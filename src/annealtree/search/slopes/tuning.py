"""Cross-validate the number of terms and the shrinkage, on the plain tree's folds and teacher."""

from typing import NamedTuple

import numpy as np

from annealtree.search import defaults
from annealtree.search.pairs.selection import with_pairs
from annealtree.search.request import Request
from annealtree.search.run import Run
from annealtree.search.slopes.likelihood import likelihood_of
from annealtree.search.slopes.menu import Table
from annealtree.search.slopes.search import best_models
from annealtree.search.slopes.terms import Rows
from annealtree.search.tuning.curves import Fold


class Scored(NamedTuple):
    """One fold's best model of each size."""

    sizes: np.ndarray
    costs: np.ndarray  # in the units of the complexity
    loss: np.ndarray  # held out, of shape (n_blocks, n_shrinkages, n_sizes)


def score_fold(fold: Fold, table: Table, request: Request, run: Run, seed: int) -> Scored:
    """Search a fold's training rows, and score each size on its held-out ones."""
    rows, (held_columns,) = with_pairs(fold.rows, request, run, fold.held_columns)
    models = best_models(rows, table, request, run, seed, final=False)
    real, held = Rows(rows.columns, table.values), Rows(held_columns, table.values)
    training, held_out = likelihood_of(rows.task), likelihood_of(fold.held_task)
    shrinkages = defaults.shrinkages(request, rows)
    loss = np.empty((fold.block.max() + 1, len(shrinkages), len(models)))
    for k, model in enumerate(models):
        design, new, beta = real.design(model.terms), held.design(model.terms), model.coefficients
        toward = model.coefficients * (rows.taught is not None)
        for row in reversed(range(len(shrinkages))):
            beta = training.fit(design, beta, shrinkages[row], toward, tolerance=0.02).coefficients
            loss[:, row, k] = np.bincount(fold.block, held_out.losses(beta @ new))
    sizes, costs = np.array([(model.size, model.cost) for model in models]).T
    return Scored(sizes.astype(int), costs, loss)
