"""The built-in teacher: a cross-fitted blend of several kinds of model, each at a few strengths.

No one kind is best on every table, and the blend's weights are all that is tuned.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.optimize import nnls

from annealtree.learners.extra_trees import ExtraTrees
from annealtree.learners.ridge import curves, inverse_link, kernel_basis, ridge_path
from annealtree.learners.thread_pools import one_blas_thread
from annealtree.tasks.base import Family, Task

_N_TREES = 50  # of each forest, over all folds
_STRENGTHS = (0.0, 10.0, 100.0)  # of the forests' shrinkage, in rows
_LINEAR_PENALTIES, _KERNEL_PENALTIES = (500.0, 50.0), (10.0, 1.0, 0.1)
_ADDITIVE_PENALTIES = (1000.0, 100.0, 15.0, 2.0)
_BOOSTING_ROUNDS, _BOOSTING_RATE, _BOOSTING_DEPTH = (10, 30), 0.25, 3
_MAX_COLUMNS = 60  # the first forest picks these for the other members
_CLIPPED = 0.1  # the share of rows, where labels are wild
_LARGEST_LABEL = 1e6  # labels are scaled to about 1


class Workers(Protocol):
    """The threads and the deadline of a fit."""

    @property
    def stopped(self) -> bool: ...

    def map(self, job: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]: ...


class Taught(NamedTuple):
    """A teacher's labels for every row, real or synthetic, in the units of `Task.labels`."""

    folds: list[np.ndarray]  # from a teacher that did not see the fold's held-out rows
    final: np.ndarray


def expected_seconds(n_rows: int, n_columns: int, n_labels: int) -> float:
    """Guess how long one thread takes to fit the teacher and label its rows."""
    return 0.1 + n_rows * (n_labels + 3) * (2.5e-5 + 4e-7 * n_columns)


class _Fold(NamedTuple):
    """What the members of one fold learn from."""

    training: np.ndarray
    labels: np.ndarray  # of those rows
    weight: np.ndarray
    family: Family
    seed: int
    run: Workers

    def ridges(self, basis: np.ndarray, penalties: tuple[float, ...]) -> list[np.ndarray]:
        return ridge_path(basis, *self[:4], penalties, lambda: self.run.stopped)

    def forest(self, columns: np.ndarray, n_trees: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a forest's labels at each strength, and the importance of each column."""
        trees = ExtraTrees(columns, self.training, self.labels.shape[1], _STRENGTHS, self.seed)
        trees.aim(self.labels.T, self.weight / self.weight.mean())
        for _ in range(n_trees):
            if not self.run.stopped:
                # A rate from a sliver of exposure is huge, and would draw every split to itself.
                trees.grow(3 if self.family == "poisson" else 0)
        return trees.total.transpose(0, 2, 1) / n_trees, trees.importances

    def boosted(self, columns: np.ndarray) -> list[np.ndarray]:
        """Return the labels of Newton's boosting after a few rounds, and after many."""
        training, labels, weight, family, seed, run = self
        trees, found = ExtraTrees(columns, training, labels.shape[1], (0.0,), seed), []
        score, prior = trees.total[0], (weight @ labels / weight.sum())[:, None]
        score += prior if family == "gaussian" else np.log(prior + 1e-6)
        for n_rounds in range(1, _BOOSTING_ROUNDS[-1] + 1):
            mean, variance = inverse_link(score.take(training, axis=1), family), np.ones(1)
            if family != "gaussian":  # the floor keeps the steps short
                variance = mean[0] if family == "poisson" else 2 * (mean * (1 - mean)).max(axis=0)
                variance = np.maximum(variance, 0.05)
            trees.aim(_BOOSTING_RATE * (labels.T - mean) / variance, weight * variance)
            if not run.stopped:
                trees.grow(4, _BOOSTING_DEPTH)
            if n_rounds in _BOOSTING_ROUNDS:
                found.append(inverse_link(score.copy(), family).T)
        return found


def _clipped(labels: np.ndarray, trend: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Pull in the rows that lie farthest from a trend, and keep the mean."""
    distance = np.linalg.norm(labels - trend, axis=1, keepdims=True)
    beyond = np.maximum(distance - np.quantile(distance, 1 - _CLIPPED), 0)
    excess = (labels - trend) * beyond / np.where(beyond, distance, 1)
    return labels - excess + np.average(excess, axis=0, weights=weight)


def _members(
    fold: _Fold,
    columns: np.ndarray,
    curves_of: Callable[[int], np.ndarray],
    n_trees: int,
    wild: bool,
) -> Iterator[Iterable[np.ndarray]]:
    """Fit each kind of model in turn, and yield its labels for all rows at each strength."""
    training, labels, weight, *_ = fold
    yield [np.tile(weight @ labels / weight.sum(), (columns.shape[1], 1))]
    forests, importance = fold.forest(columns, n_trees)
    yield forests
    used = np.argsort(-importance, kind="stable")[:_MAX_COLUMNS]
    columns, expanded = columns[used], [curves_of(j) for j in used.tolist()]
    # With few rows the importances are mostly noise, so one model does without them.
    yield fold.ridges(np.array([own[0] for own in expanded]).T, _LINEAR_PENALTIES)
    # The columns that the forest found useful are penalised less, and count more in distances.
    scales = np.sqrt(importance[used] / (importance[used].mean() or 1.0)).tolist()
    expanded = [scale * own for scale, own in zip(scales, expanded, strict=True)]
    basis = np.vstack(expanded).T
    additive = fold.ridges(basis, _ADDITIVE_PENALTIES)
    yield additive
    trend = additive[-2]
    if wild:  # the models so far, and the folds' trees, still see the whole of each label
        fold = fold._replace(labels=_clipped(labels, trend[training], weight))
        yield fold.ridges(basis, _ADDITIVE_PENALTIES)
    points = np.array([own[0] for own in expanded]).T
    yield fold.ridges(kernel_basis(points, training, fold.seed), _KERNEL_PENALTIES)
    # A forest on the additive model's residuals follows a smooth trend and its exceptions.
    yield trend + fold._replace(labels=fold.labels - trend[training]).forest(columns, n_trees)[0]
    yield fold.boosted(columns)


def _stacked(members: Iterator[Iterable[np.ndarray]], family: Family, run: Workers) -> np.ndarray:
    """Return the members' labels, of shape (n_members, n_labels, n_rows), or some if stopped."""
    found: list[np.ndarray] = []
    # Under wildly uneven weights a member may overflow, and the blend then gives it no share.
    with np.errstate(all="ignore"):
        for kind in members:
            found += [labels.T for labels in kind]
            if run.stopped:
                break
        stacked = np.array(found, dtype=np.float32)
    np.fmax(stacked, -_LARGEST_LABEL if family == "gaussian" else 1e-9, out=stacked)
    np.fmin(stacked, _LARGEST_LABEL, out=stacked)
    return stacked / stacked.sum(axis=1, keepdims=True) if family == "multinomial" else stacked


def _shares(products: np.ndarray, n_cells: int) -> np.ndarray:
    """Return the best shares of the members, 0 or more and 1 in all, by their errors' products.

    Where shares sum to 1, the blend's errors are the blend of the members' errors. The last row
    keeps the shares from 0, and a ridge of one typical error evens those of members that are alike.
    """
    n_members, typical = len(products), np.median(np.diag(products)) / n_cells
    sizes, axes = np.linalg.eigh(products / (typical or 1.0))
    system = np.vstack([np.sqrt(1 + sizes.clip(0))[:, None] * axes.T, np.ones(n_members)])
    shares = nnls(system, np.append(np.zeros(n_members), 1.0))[0]
    return shares / shares.sum()


def stacked_labels(
    X: np.ndarray,
    task: Task,
    rows: np.ndarray,
    fold: np.ndarray,
    seed: int,
    run: Workers,
    guest: Sequence[np.ndarray] = (),
) -> Taught | None:
    """Cross-fit the built-in teacher on some real `rows` of X, given each one's fold.

    A fold's members are fitted without it, and are blended by how the other folds' members did on
    their own held-out rows. The final teacher is the mean of all folds' members, so nothing is
    fitted again. `guest` has each fold's labels from one more member, which the caller fitted.
    Return None if the time ran out.
    """
    n_folds, (labels, weight) = int(fold.max()) + 1, task.labels()
    weight = np.maximum(weight, 1e-12)  # a row censored before the first event has no exposure
    columns = np.ascontiguousarray(X.T, dtype=np.float32)
    curves_of = cache(lambda j: curves(columns[j], rows))

    def fit(k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a fold's members, and the products of their errors on its held-out rows."""
        training, held = rows[fold != k], rows[fold == k]
        own = _Fold(training, labels[training], weight[training], task.family, seed + k, run)
        kinds = _members(own, columns, curves_of, -(-_N_TREES // n_folds), task.wild_labels)
        members = _stacked(chain([guest[k : k + 1]], kinds), task.family, run)
        errors = (members[..., held] - labels[held].T) * np.sqrt(weight[held])
        errors = errors.reshape(len(members), -1)
        return members, errors @ errors.T

    # The folds use the threads. BLAS's own would also change the order of its sums.
    with one_blas_thread():
        members, products = zip(*run.map(fit, range(n_folds)), strict=True)
        if run.stopped:
            return None

        def blend(labels: np.ndarray, judges: np.ndarray) -> np.ndarray:
            n_cells = judges[fold].sum() * labels.shape[1]
            shares = _shares(np.tensordot(judges, products, 1), n_cells)
            return np.einsum("m,mkn->nk", shares, labels, order="C")

        folds = [blend(members[k], np.arange(n_folds) != k) for k in range(n_folds)]
        mean = sum(members[1:], members[0]) / n_folds
        return Taught(folds, blend(mean, np.ones(n_folds, dtype=bool)))
