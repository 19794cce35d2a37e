"""The built-in teacher: a cross-fitted blend of several kinds of model, each at a few strengths.

No one kind is best on every table, and the blend's weights are all that is tuned.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.optimize import nnls
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingRegressor

from annealtree.core.cautions import filters_restored
from annealtree.learners.extra_trees import extra_trees
from annealtree.learners.ridge import additive_basis, kernel_basis, ridge_path
from annealtree.learners.thread_pools import one_blas_thread, thread_pools
from annealtree.tasks.base import Family, Task

_N_TREES = 55  # of each forest, over all folds
_STRENGTHS = (0.0, 10.0, 100.0)  # of the forests' shrinkage
_ADDITIVE_PENALTIES, _KERNEL_PENALTIES = (1000.0, 100.0, 15.0, 2.0), (10.0, 1.0, 0.1)
_BOOSTING_ROUNDS = (15, 50)
_MAX_COLUMNS = 60  # the first forest picks these for the other members
_CLIPPED = 0.1  # the share of rows, where labels are wild
_LARGEST_LABEL = 1e6  # labels are scaled to about 1
_MAX_BOOSTED = 3  # labels, each of which needs a model of its own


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
    return 0.45 + 1.5e-4 * n_rows * n_labels + 1e-5 * n_rows * n_columns * (1 + n_labels / 20)


def _boosted(
    X: np.ndarray,
    training: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray,
    family: Family,
    seed: int,
) -> list[np.ndarray]:
    """Return gradient boosting's labels after a few rounds, and after many."""
    model = HistGradientBoostingRegressor(
        "poisson" if family == "poisson" and labels.any() else "squared_error",
        learning_rate=0.12,
        max_iter=_BOOSTING_ROUNDS[-1],
        max_leaf_nodes=6,
        min_samples_leaf=10,
        l2_regularization=3,
        max_features=0.5,
        max_bins=63,
        early_stopping=False,
        random_state=seed,
    )
    outputs, given = [], None if np.ptp(weight) == 0 else weight
    for label in labels.T[: max(1, labels.shape[1] - 1)]:
        stages = enumerate(model.fit(X[training], label, given).staged_predict(X), start=1)
        outputs.append([stage for n_rounds, stage in stages if n_rounds in _BOOSTING_ROUNDS])
    if labels.shape[1] > 1:
        outputs.append(-np.sum(outputs, axis=0))  # a row's advantages sum to 0
    return list(np.stack(outputs, axis=-1))


def _clipped(labels: np.ndarray, trend: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Pull in the rows that lie farthest from a trend, and keep the mean."""
    distance = np.linalg.norm(labels - trend, axis=1, keepdims=True)
    beyond = np.maximum(distance - np.quantile(distance, 1 - _CLIPPED), 0)
    excess = (labels - trend) * beyond / np.where(beyond, distance, 1)
    return labels - excess + np.average(excess, axis=0, weights=weight)


def _members(
    X: np.ndarray, task: Task, training: np.ndarray, n_trees: int, seed: int, run: Workers
) -> Iterator[list[np.ndarray]]:
    """Fit each kind of model in turn, and yield its labels for all rows at each strength."""
    labels, weight = (part[training] for part in task.labels())
    weight = np.maximum(weight, 1e-12)  # a row censored before the first event has no exposure
    rows, family = (training, labels, weight), task.family

    def stopped() -> bool:
        return run.stopped

    def forest(target: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        # A rate from a sliver of exposure is huge, and would draw every split to itself.
        least = min(0.25, 3 / len(training)) if family == "poisson" else 0.0
        options = {"max_features": 0.5, "min_weight_fraction_leaf": least}
        return extra_trees(
            X, training, target, weight, _STRENGTHS, n_trees, seed, stopped, **options
        )

    yield [np.tile(np.average(labels, axis=0, weights=weight), (len(X), 1))]
    forests, importance = forest(labels)
    yield forests
    used = np.argsort(-importance, kind="stable")[:_MAX_COLUMNS]
    basis, source = additive_basis(X[:, used], training)
    # The columns that the forest found useful are penalised less, and count more in distances.
    useful = np.maximum(importance[used], 0)
    basis *= np.sqrt(useful / (useful.mean() or 1.0))[source]
    additive = ridge_path(basis, *rows, family, _ADDITIVE_PENALTIES, stopped)
    yield additive
    trend = additive[-2]
    if task.wild_labels:  # the models so far, and the folds' trees, still see the whole of each
        labels = _clipped(labels, trend[training], weight)
        rows = training, labels, weight
        yield ridge_path(basis, *rows, family, _ADDITIVE_PENALTIES, stopped)
    points = basis[:, np.unique(source, return_index=True)[1]]
    yield ridge_path(
        kernel_basis(points, training, seed), *rows, family, _KERNEL_PENALTIES, stopped
    )
    # A forest on the additive model's residuals follows a smooth trend and its exceptions.
    yield [trend + rest for rest in forest(labels - trend[training])[0]]
    if family != "multinomial" and labels.shape[1] <= _MAX_BOOSTED:  # for classes it gains nothing
        yield _boosted(X[:, used], *rows, family, seed)


def _fit_fold(
    X: np.ndarray, task: Task, training: np.ndarray, n_trees: int, seed: int, run: Workers
) -> np.ndarray:
    """Return all members' labels, of shape (n_rows, n_labels, n_members), or some if stopped."""
    members: list[np.ndarray] = []
    # These settings hold for the calling thread alone. Under wildly uneven weights a member may
    # overflow, and the blend then gives it no share.
    with (
        thread_pools().limit(limits=1, user_api="openmp"),
        config_context(skip_parameter_validation=True),
        np.errstate(all="ignore"),
    ):
        for labels in _members(X, task, training, n_trees, seed % 2**32, run):
            members += labels
            if run.stopped:
                break
    least = -_LARGEST_LABEL if task.family == "gaussian" else 0
    stacked = (
        np.nan_to_num(np.stack(members, axis=-1)).clip(least, _LARGEST_LABEL).astype(np.float32)
    )
    return stacked / stacked.sum(axis=1, keepdims=True) if task.family == "multinomial" else stacked


def _blend(held_out: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the members' shares, which are 0 or more and sum to 1, that fit some labels best."""
    n_members, root = held_out.shape[-1], np.sqrt(weight)[:, None, None]
    errors = (root * (held_out - labels[..., None])).reshape(-1, n_members)
    # Where shares sum to 1, the blend's errors are the blend of the members' errors. The last row
    # keeps the shares from 0, and a small ridge evens those of members that are alike.
    factor = np.linalg.qr(errors / (np.sqrt(np.mean(errors**2)) or 1.0), mode="r")
    system = np.vstack([np.asarray(factor), 0.5 * np.eye(n_members), np.ones(n_members)])
    shares = nnls(system, np.append(np.zeros(len(system) - 1), 1.0))[0]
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
    n_folds = int(fold.max()) + 1
    X, n_trees = np.ascontiguousarray(X, dtype=np.float32), -(-_N_TREES // n_folds)
    # The folds use the threads. BLAS's own would also change the order of its sums.
    with one_blas_thread(), filters_restored:
        members = run.map(
            lambda k: _fit_fold(X, task, rows[fold != k], n_trees, seed + k, run), range(n_folds)
        )
        if run.stopped:
            return None
        for k, labels in enumerate(guest):
            members[k] = np.dstack([members[k], labels.astype(np.float32)])
        held_out = np.empty((len(rows), *members[0].shape[1:]))
        for k in range(n_folds):
            held_out[fold == k] = members[k][rows[fold == k]]
        labels, weight = (part[rows] for part in task.labels())
        folds = [
            members[k] @ _blend(held_out[fold != k], labels[fold != k], weight[fold != k])
            for k in range(n_folds)
        ]
        return Taught(folds, sum(members) @ _blend(held_out, labels, weight) / n_folds)
