"""Tune a tree with slopes, on the plain tree's folds, teacher and rule of size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from annealtree.engine.problem import Columns
from annealtree.search import defaults
from annealtree.search.pairs.columns import carry_pairs
from annealtree.search.request import Request
from annealtree.search.run import Run
from annealtree.search.settings import Tuning
from annealtree.search.slopes.likelihood import likelihood_of
from annealtree.search.slopes.menu import Table
from annealtree.search.slopes.search import best_models, cheapest
from annealtree.search.slopes.space import TOLERANCE, Model, Space
from annealtree.search.slopes.terms import Rows
from annealtree.search.small_leaves import NOISY_LEAF
from annealtree.search.training_set import TrainingSet
from annealtree.search.tuning import selection
from annealtree.search.tuning.curves import Curve, Fold, blocks_of
from annealtree.search.tuning.selection import Choice
from annealtree.search.tuning.tuner import Tuner

_LONG = 20_000  # rows, beyond which two folds are enough to choose a size
_GUEST_SHRINKAGE = 10.0  # rows
_ROWS_A_TERM, _FEW_TERMS = 20, 15  # a fold tries no more terms than its rows can bear
# A term must gain these shares of the model's loss, and of one leaf's, to be worth its line.
_WORTH_A_LINE, _ROUNDING = 2e-3, 1e-5


class FoldPath(NamedTuple):
    """A fold's best model of each size."""

    fold: Fold
    models: list[Model]
    shrinkages: np.ndarray
    loss: np.ndarray  # held out, of shape (n_blocks, n_shrinkages, n_models)
    unit: float  # of the complexity, in the models' costs

    def at(self, complexity: float) -> int:
        """Return the place of the model that a complexity chooses."""
        return cheapest(self.models, complexity * self.unit)

    def within(self, size: int) -> np.ndarray:
        """Return the held-out loss of the largest model within a size, or failing one the first."""
        return self.loss[..., sum(model.size <= size for model in self.models[1:])]

    def curve(self) -> Curve:
        """Return the held-out loss by complexity."""
        sizes, costs = np.array([(model.size, model.cost) for model in self.models]).T
        larger, smaller = np.tril_indices(len(sizes), -1)
        ties = (costs[smaller] - costs[larger]) / (sizes[larger] - sizes[smaller]) / self.unit
        steps = np.union1d(ties, [0.0])
        chosen, first = np.unique(
            [-self.at(step * (1 + 1e-9)) for step in steps], return_index=True
        )
        return Curve(steps[first], self.loss[..., -chosen])


class _Guest(NamedTuple):
    """A fold's model, as a member of the built-in teacher."""

    rows: TrainingSet
    model: Model
    table: Table

    def labels(self, columns: Columns, request: Request) -> np.ndarray:
        rows, model, table = self
        columns = carry_pairs(rows.pairs, rows.columns, columns, request.pairable)
        # A teacher's hazard ratios are to the pooled hazard, as those of a relabelled task are.
        task = rows.task.relabel(np.arange(len(rows.task.stats)), rows.task.labels()[0])
        likelihood, design = (
            likelihood_of(task),
            Rows(rows.columns, table.values).design(model.terms),
        )
        beta = likelihood.fit(design, model.coefficients, _GUEST_SHRINKAGE, tolerance=TOLERANCE)[0]
        own, new = beta @ design, beta @ Rows(columns, table.values).design(model.terms)
        return likelihood.estimates(new.clip(own.min(), own.max()))


class SlopeTuner(Tuner):
    """The cross-validation of one fit with slopes."""

    def __init__(
        self,
        X: np.ndarray,
        rows: TrainingSet,
        request: Request,
        tuning: Tuning,
        run: Run,
        table: Table,
    ) -> None:
        super().__init__(X, rows, request, tuning, run)
        self.table, self._noise = table, 0.0
        self._likelihood, self._tests_levels = likelihood_of(self.sample.task), False

    def _look_ahead(self) -> None:
        if self.request.allows_small_leaves:
            self._set_leaves(NOISY_LEAF)

    def _settle_leaves(self, noise: float) -> None:
        """Keep the leaves' size, since slopes can leave little noise in a few rows by chance."""

    def _path(self, k: int, share: float, shrinkage: float | None) -> FoldPath:
        fold, values = self.paired(self._fold(k)), self.table.values
        rows = fold.rows
        shrinkages = defaults.shrinkages(self.request, rows) if shrinkage is None else [shrinkage]
        space = Space(rows, self.table, self.request)
        if share:
            space.max_terms = min(space.max_terms, max(_FEW_TERMS, len(self.X) // _ROWS_A_TERM))
        models = best_models(space, self.run, self.request.seed + k + 1, share=share)
        training, held_out = likelihood_of(rows.task), likelihood_of(fold.held_task)
        held = Rows(fold.held_columns, values)
        loss = np.empty((fold.block.max() + 1, len(shrinkages), len(models)))
        for place, (terms, beta, _, noise, _) in enumerate(models):
            design, new = space.real.design(terms), held.design(terms)
            toward = beta * (rows.taught is not None)
            for row, strength in enumerate(shrinkages):
                beta = training.fit(design, beta, strength, toward, tolerance=noise / 2)[0]
                loss[:, row, place] = np.bincount(fold.block, held_out.losses(beta @ new))
        return FoldPath(fold, models, np.array(shrinkages), loss, training.unit)

    def paths(
        self, share: float = _WORTH_A_LINE / 4, shrinkage: float | None = None, every: bool = False
    ) -> list[FoldPath]:
        """Search the folds, with the teacher if one has been kept, while there is time and need.

        A path ends where terms gain less than a `share` of the loss. The teacher needs a model
        from `every` fold, however long the table is.
        """
        n_folds = len(self.held_out if every or len(self.X) <= _LONG else self.held_out[:2])
        paths = self.each_fold(lambda k: self._path(k, share, shrinkage), n_folds)
        return paths if any(len(path.models) > 1 for path in paths) or not self.run.stopped else []

    def one_leaf(self, paths: list[FoldPath]) -> np.ndarray:
        """Return each block's loss under the one leaf of all rows."""
        losses = []
        for fold, *_ in paths:
            predictor = np.full(len(fold.block), self._likelihood.intercept)
            losses.append(np.bincount(fold.block, likelihood_of(fold.held_task).losses(predictor)))
        return np.concatenate(losses)

    def _choose(self, paths: list[FoldPath]) -> Choice | None:
        if not paths:
            return None
        blocks = blocks_of(self.sample.task, [path.fold for path in paths])
        shrinkages = paths[0].shrinkages
        curves = [path.curve() for path in paths]
        choice = selection.choose(
            curves, shrinkages, blocks._replace(one_leaf=self.one_leaf(paths))
        )
        self._noise = float(np.mean([p.models[p.at(choice.complexity)].noise for p in paths]))
        return choice

    def _cross_validate(self) -> Choice | None:
        return self._choose(self.paths())

    def _first_look(self) -> tuple[Choice | None, Sequence[_Guest]]:
        """Bring the teacher only the folds' sure terms, since it would pass a false one on."""
        sure = 2 * np.log(self.n_rows) * self.sample.per_case  # in units of noise
        with self.run.share(0.4):
            paths = self.paths(0.7 * sure / self.n_rows, _GUEST_SHRINKAGE, every=True)
        if (choice := self._choose(paths)) is None:
            return None, []
        guests = []
        for path in paths:
            model = path.models[path.at(max(choice.complexity, sure * self._noise / path.unit))]
            guests.append(_Guest(path.fold.rows, model, self.table))
        if self.request.shrinkage is not None:
            choice = choice._replace(shrinkage=self.request.shrinkage)
        return choice, guests

    def complexity(self, choice: Choice) -> float:
        """Return the price of a term: what it would gain on noise, and what it must truly gain."""
        if not self.has_evidence(choice):
            return selection.ONE_LEAF
        n_cases, limited = self.n_rows / self.sample.per_case, self.request.max_terms is not None
        # In cases' losses. A slope is estimated from more rows than a leaf, and so asks half.
        noise = max(choice.noise, _ROUNDING)
        cases = selection.least_gain(noise, n_cases, limited) * n_cases / noise / 2
        least = cases * self._noise * self.sample.per_case / self._likelihood.unit
        worth = self._likelihood.one_leaf_loss * max(_WORTH_A_LINE * noise, _ROUNDING)
        return (choice.complexity + least) * len(self.X) / self.n_rows + max(worth - least, 0.0)
