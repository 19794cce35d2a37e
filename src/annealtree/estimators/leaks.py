"""Find an outcome that was left among the features, as it is or in other units or words."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from annealtree.core.cautions import warn
from annealtree.tables.column import listed
from annealtree.tables.schema import Schema

_FEWEST_ROWS = 30  # with fewer, some column may match by chance
_FEWEST_UNUSUAL = 5  # likewise, rows outside the commonest value
_MOST_CLASSES = 10
_MANY_VALUES = 20  # from which a column in the outcome's order is taken for a rounded copy
_PARTS = {
    "y": "the outcome",
    "rate": "the outcome's rate",
    "label": "the outcome",
    "time": "the outcome's time",
    "event": "the outcome's event",
}
_SAMPLES = (32, 1024)  # rows that rule out nearly every column before all are read


def _follow(block: np.ndarray, rises: np.ndarray, ordered: bool) -> np.ndarray:
    """Mark the columns that vary, but only where the outcome `rises` from one row to the next."""
    before, after = block[:-1], block[1:]
    up, down = after > before, after < before
    varies = np.fmax.reduce(block) > np.fmin.reduce(block)
    one_way = ~(up.any(axis=0) & down.any(axis=0))
    return varies & ~(up | down)[~rises].any(axis=0) & (one_way | (not ordered))


def _is_copy(values: np.ndarray, outcome: np.ndarray) -> bool:
    """Compare a column with a sorted outcome, on the rows where it has a value."""
    present = ~np.isnan(values)
    values, outcome = values[present], outcome[present]
    sizes = np.unique(outcome, return_counts=True)[1]
    if 2 * len(values) < len(present) or len(values) - sizes.max() < _FEWEST_UNUSUAL:
        return False
    rises, n_values = outcome[1:] > outcome[:-1], len(pd.unique(values))
    if n_values == len(sizes) and _has_classes(n_values, len(values)):
        return bool(_follow(values[:, None], rises, ordered=False)[0])
    fine = n_values >= min(len(sizes), _MANY_VALUES)
    return bool(fine and _follow(values[:, None], rises, ordered=True)[0])


def _has_classes(n_values: int, n_rows: int) -> bool:
    """Say whether a match in any order is no accident, as it is for a patient's repeated rows."""
    return n_values <= min(_MOST_CLASSES, n_rows / _FEWEST_UNUSUAL)


def copies_of(outcome: np.ndarray, X: np.ndarray, rows: np.ndarray) -> list[int]:
    """Return the columns that, on some rows, recode the outcome or rank them just as it does.

    A column from which the outcome merely follows, as by a threshold, is no copy.
    """
    rows = rows[np.argsort(outcome[rows])]
    ranked = outcome[rows]
    ordered = not _has_classes(1 + int((ranked[1:] > ranked[:-1]).sum()), len(rows))
    suspects = np.arange(X.shape[1])
    for size in _SAMPLES:
        # The ends come in full, since a rare class lies there and some of its cells may be empty.
        ends = np.r_[:_FEWEST_UNUSUAL, len(rows) - _FEWEST_UNUSUAL : len(rows)]
        at = np.union1d(np.linspace(0, len(rows) - 1, size).astype(np.intp), ends)
        block = X[np.ix_(rows[at], suspects)]
        suspects = suspects[_follow(block, ranked[at][1:] > ranked[at][:-1], ordered)]
    return [j for j in suspects.tolist() if _is_copy(X[rows, j], ranked)]


def warn_of_copies(
    schema: Schema, X: np.ndarray, outcome: Mapping[str, np.ndarray], weight: np.ndarray
) -> None:
    """Warn of the columns that repeat an outcome's "y" or "label", or its "time" or "event"."""
    rows = np.flatnonzero(weight)
    if len(rows) < _FEWEST_ROWS or len(schema) == 1:  # a lone column was chosen, not left behind
        return
    parts = [(words, outcome[key]) for key, words in _PARTS.items() if key in outcome]
    if "competing" in outcome and outcome["competing"].any():
        parts.append((_PARTS["event"], outcome["event"] + 2 * outcome["competing"]))
    for part, values in parts:
        if found := copies_of(values, X, rows):
            warn(
                f"Column {listed([schema[j].name for j in found])} of X repeats {part}, so the "
                "results will mislead. Drop it from X, unless it was truly known beforehand."
            )
