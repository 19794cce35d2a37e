"""Under a time limit: which rows to search on, and which columns to look at first."""

import numpy as np

from annealtree.search.run import Run

_ROWS_PER_SECOND, _FEWEST_ROWS = 50_000, 10_000
_SCREENED_ROWS, _SCREENED_CLASSES, _CELLS_PER_SECOND = (100, 1000), 8, 4e6
_BLOCK = 2**15  # cells that are screened at once


def _draw(weight: np.ndarray, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `size` rows, with weights under which they stand for all."""
    if len(weight) <= size:
        return np.arange(len(weight)), weight
    below = weight.cumsum()
    points = (np.arange(size) + np.random.default_rng(seed).random(size)) / size * below[-1]
    rows, times = np.unique(np.searchsorted(below[:-1], points, "right"), return_counts=True)
    return rows, times / times.max()


def rows_in_reach(
    weight: np.ndarray, time_limit: float | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return all rows and their weights, or a sample if mining them all would overrun the limit."""
    most = len(weight) if time_limit is None else min(time_limit * _ROWS_PER_SECOND, len(weight))
    return _draw(weight, max(int(most), _FEWEST_ROWS), seed)


def columns_by_promise(
    X: np.ndarray, rows: np.ndarray, label: np.ndarray, weight: np.ndarray, run: Run
) -> np.ndarray:
    """Order the columns by the Gini gain of their best threshold, on a sample of these rows.

    It takes at most about half of the time that remains. Columns that it does not reach come last.
    """
    size = np.clip(run.remaining * _CELLS_PER_SECOND / X.shape[1], *_SCREENED_ROWS)
    sample, weight = _draw(weight, int(size), 0)
    rows, label, weight = rows[sample], label[sample], weight / weight.sum()
    shares = np.bincount(label, weight)
    common = np.argsort(-shares)[: 1 if len(shares) == 2 else _SCREENED_CLASSES]
    excesses = [weight * ((label == k) - shares[k]) for k in common]
    gain, step, reserve = np.zeros(X.shape[1]), _BLOCK // len(rows), run.remaining / 2
    for start in range(0, X.shape[1], step):
        block = np.fmin(X[rows, start : start + step].T, np.inf, order="C")  # missing goes last
        order = np.argsort(block, axis=1)[:, :-1]
        block.sort(axis=1)
        left = weight.take(order).cumsum(axis=1)
        score = sum(np.square(excess.take(order).cumsum(axis=1)) for excess in excesses)
        score *= (block[:, 1:] > block[:, :-1]) / np.maximum(left * (1 - left), 1e-9)
        gain[start : start + step] = np.max(score, axis=1, initial=0.0)
        if run.remaining < reserve or run.halt[0]:
            break
    return np.argsort(-gain, kind="stable")
