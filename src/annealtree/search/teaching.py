"""Turn a teacher's predictions into rows for a search: for each fold, and for the final tree."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from annealtree.engine.nodes import find_leaves
from annealtree.engine.problem import Columns, sum_by
from annealtree.engine.ranking import take_rows, with_codes
from annealtree.learners.design import Design
from annealtree.learners.stack import Taught, expected_seconds, stacked_labels
from annealtree.learners.synthetic import synthetic_rows
from annealtree.learners.teachers import StackedTeacher, users_labels
from annealtree.search.folds import fold_numbers
from annealtree.search.pairs.columns import carry_pairs
from annealtree.search.request import Request
from annealtree.search.run import Run
from annealtree.search.settings import Tuning
from annealtree.search.training_set import TaughtRows, TrainingSet, add_up, parents
from annealtree.tasks.base import Task, shrunk_means

_N_SYNTHETIC = 4000
_MAX_SYNTHETIC_CELLS = 2_000_000
# Where the built-in teacher can pay. On longer tables a small tree hardly fits the noise anyway.
_MIN_ROWS, _MAX_SECONDS = 30, 4.0


class Guest(Protocol):
    """A model of one fold's training rows, which joins the built-in teacher's blend."""

    def labels(self, columns: Columns, request: Request) -> np.ndarray: ...


class FoldTrees(NamedTuple):
    """A fold's training rows, the best few trees on their real labels, and their shrinkage."""

    rows: TrainingSet
    trees: list[np.ndarray]
    shrinkage: float

    def labels(self, columns: Columns, request: Request) -> np.ndarray:
        """Return the mean of what the trees predict for some rows."""
        rows, trees, shrinkage = self
        columns = carry_pairs(rows.pairs, rows.columns, columns, request.pairable)
        labels, weight = rows.task.labels()
        pull = (
            shrinkage + 1e-6
        ) * weight.mean()  # a leaf without exposure takes its parent's value
        stats, predicted = np.column_stack([labels * weight[:, None], weight]), []
        for nodes in trees:
            parent = parents(nodes)
            sums = add_up(sum_by(find_leaves(rows.columns, nodes), stats, len(nodes)), parent)
            with np.errstate(all="ignore"):
                values = shrunk_means(sums[:, :-1], sums[:, -1], parent, pull)
            predicted.append(values[find_leaves(columns, nodes)])
        return np.mean(predicted, axis=0)


def can_pay(rows: TrainingSet, run: Run) -> bool:
    """Say whether the built-in teacher is worth trying on these rows, in the time that is left."""
    columns, n_rows = rows.columns, len(rows.task.stats)
    width = int(np.where(columns.categorical, np.minimum(columns.n_values, 100), 1).sum())
    seconds = expected_seconds(n_rows, width, rows.task.labels()[0].shape[1])
    return n_rows >= _MIN_ROWS and seconds <= min(_MAX_SECONDS, run.remaining / 2)


def _columns_of(columns: Columns, source: np.ndarray) -> Columns:
    """Return the columns of rows whose cells come from the real rows in `source`."""
    codes = np.take_along_axis(columns.codes, source.T, axis=1)
    return with_codes(columns, np.ascontiguousarray(codes))


def _labels(
    teacher: Any,
    matrix: np.ndarray,
    rows: TrainingSet,
    held_out: Sequence[np.ndarray],
    request: Request,
    run: Run,
    guest: Sequence[np.ndarray],
) -> Taught | None:
    """Fit a teacher without each fold's held-out rows, and on all rows."""
    task, everyone = rows.task, np.arange(len(rows.task.stats))
    training = [*(everyone[~held] for held in held_out), everyone]
    if not isinstance(teacher, StackedTeacher):
        *folds, final = users_labels(teacher, matrix, task, training, request.seed, request.groups)
        return Taught(folds, final)
    if len(held_out) > 1:
        fold = np.argmax(held_out, axis=0)
        return stacked_labels(matrix, task, everyone, fold, request.seed, run, guest)
    # Without the folds of tuning, the teacher needs folds of its own.
    labels = []
    for part in training:
        groups = None if request.groups is None else request.groups[part]
        fold = fold_numbers(task.strata[part], groups, Tuning().n_folds, request.seed)
        taught = stacked_labels(matrix, task, part, fold, request.seed, run) if fold.any() else None
        if taught is None:
            return None
        labels.append(taught.final)
    return Taught(labels[:-1], labels[-1])


def _missed(labels: np.ndarray, guesses: Sequence[np.ndarray], weight: np.ndarray) -> float:
    """Return the share of some labels' variance that the mean of some guesses leaves, up to 1."""
    total = (weight @ (labels - weight @ labels / (weight.sum() or 1.0)) ** 2).sum()
    if not guesses or total <= 0:
        return 1.0
    return min(1.0, float((weight @ (labels - np.mean(guesses, axis=0)) ** 2).sum() / total))


@dataclass(frozen=True, eq=False)
class Teaching:
    """The real rows and then the synthetic ones, with a teacher's labels for them."""

    X: np.ndarray
    columns: Columns
    origin: np.ndarray  # the real row that each one is, or copies
    held_out: Sequence[np.ndarray]  # of each fold, as a mask of the real rows
    labels: Taught
    novelty: float  # the share of the final labels' variance that the guests' mean leaves

    def noise(self, task: Task) -> float:
        """Return the share of the held-out labels' variance that the teacher misses."""
        real, weight = task.labels()
        held = [np.flatnonzero(mask) for mask in self.held_out]
        taught = np.vstack([fold[own] for fold, own in zip(self.labels.folds, held, strict=True)])
        return _missed(real[np.concatenate(held)], [taught], weight[np.concatenate(held)])

    def fold(self, k: int, rows: TrainingSet) -> TrainingSet:
        """Add the teacher's rows to those of a fold: its own, and the copies of its own."""
        training = ~self.held_out[k]
        kept = np.flatnonzero(training[self.origin])
        origin = (training.cumsum() - 1)[self.origin[kept]]
        task = rows.task.relabel(origin, self.labels.folds[k][kept])
        return replace(rows, taught=TaughtRows(take_rows(self.columns, kept), task))

    def final(self, rows: TrainingSet) -> TrainingSet:
        """Add the teacher's rows to all real rows."""
        task = rows.task.relabel(self.origin, self.labels.final)
        return replace(rows, taught=TaughtRows(self.columns, task, self.X))


def teach(
    teacher: Any,
    X: np.ndarray,
    rows: TrainingSet,
    held_out: Sequence[np.ndarray],
    request: Request,
    run: Run,
    trees: Sequence[Guest] = (),
) -> Teaching | None:
    """Fit a teacher for each fold and for all rows, or return None for lack of time or of data.

    Where there are several folds, each row must be held out by exactly one. The built-in teacher
    then takes each fold's `trees` into its blend.
    """
    n_rows, n_features = X.shape
    varies = rows.columns.codes.any(axis=1)  # tuning may have set some columns aside
    if not varies.any():
        return None
    # A user's teacher cannot be stopped, so its time comes on top of the limit.
    with nullcontext() if isinstance(teacher, StackedTeacher) else run.paused():
        design = Design(rows.columns.categorical[varies], X[:, varies])
        real = design.transform(X[:, varies])
        n_synthetic = min(_N_SYNTHETIC, _MAX_SYNTHETIC_CELLS // n_features)
        origin, source = synthetic_rows(real, n_features, n_synthetic, request.seed)
        synthetic = np.take_along_axis(X, source, axis=0)
        matrix = np.vstack([real, design.transform(synthetic[:, varies])])
        own = np.broadcast_to(np.arange(n_rows)[:, None], X.shape)
        columns = _columns_of(rows.columns, np.vstack([own, source]))
        guest = [fold.labels(columns, request) for fold in trees]
        labels = _labels(teacher, matrix, rows, held_out, request, run, guest)
        if labels is None:
            return None
        origin = np.append(np.arange(n_rows), origin)
        novelty = _missed(labels.final, guest, rows.task.labels()[1][origin])
        return Teaching(np.vstack([X, synthetic]), columns, origin, held_out, labels, novelty)
