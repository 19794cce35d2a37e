"""Synthetic rows that resemble the real ones, for a teacher to label.

Each is a copy of a real row, with some cells taken from a near neighbour (after Bucilua, Caruana
and Niculescu-Mizil's MUNGE). A cell moves whole, so a category stays one level, a missing value
stays missing, and no value appears that the table lacks.
"""

from math import ceil

import numpy as np
import pandas as pd

_SWAPPED = (0.2, 0.6)  # the least and the greatest share of a row's cells
_CANDIDATES, _MAX_CANDIDATES = 0.1, 150  # of the rows, among which a neighbour is sought
_BATCH = 100  # rows that share their candidates


def _neighbours(design: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a near neighbour of each of `rows`: the nearest in rank among some drawn at random."""
    ranks = pd.DataFrame(design).rank().to_numpy()
    # Whole numbers keep every sum exact, so the neighbours do not depend on the processor.
    points = np.rint(ranks * (32 / len(ranks))).astype(np.float32)
    count, nearest = min(ceil(_CANDIDATES * len(points)), _MAX_CANDIDATES), []
    for batch in np.array_split(rows, ceil(len(rows) / _BATCH)):
        candidates = rng.integers(len(points), size=count)
        others = points[candidates]
        distances = (others**2).sum(axis=1) - 2 * points[batch] @ others.T
        nearest.append(candidates[distances.argmin(axis=1)])
    return np.concatenate(nearest)


def synthetic_rows(
    design: np.ndarray, n_features: int, n_synthetic: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw rows for a table with this design matrix and this many features.

    Return the real row that each one copies, and the real row that each of its cells comes from.
    """
    rng = np.random.default_rng(seed)
    origin = np.resize(rng.permutation(len(design)), n_synthetic)
    donor = _neighbours(design, origin, rng)
    swapped = rng.random((n_synthetic, n_features)) < rng.uniform(*_SWAPPED, (n_synthetic, 1))
    return origin, np.where(swapped, donor[:, None], origin[:, None])
