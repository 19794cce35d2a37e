"""Synthetic rows that resemble the real ones, for a teacher to label.

Each is a copy of a real row, with some cells taken from a near neighbour (after Bucilua, Caruana
and Niculescu-Mizil's MUNGE). A cell moves whole, so a category stays one level, a missing value
stays missing, and no value appears that the table lacks.
"""

import numpy as np
import pandas as pd

_N_NEIGHBOURS = 15
_SWAPPED = (0.2, 0.6)  # the least and the greatest share of a row's cells
_MAX_CANDIDATES = 1500  # rows among which neighbours are sought
_BATCH = 500


def _neighbours(design: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return some near neighbours of each of `rows`, by the distance between ranks."""
    ranks = pd.DataFrame(design).rank().to_numpy()
    # Whole numbers keep every sum exact, so the neighbours do not depend on the processor.
    points = np.rint(ranks * (32 / len(ranks))).astype(np.float32)
    candidates = rng.permutation(len(points))[:_MAX_CANDIDATES]
    others, count = points[candidates], min(_N_NEIGHBOURS + 1, len(candidates))
    offset = (others**2).sum(axis=1) + np.arange(len(others)) / len(others)  # ties go to the first
    nearest = [
        np.argpartition(offset - 2 * points[batch] @ others.T, count - 1)[:, :count].copy()
        for batch in np.array_split(rows, -(-len(rows) // _BATCH))
    ]
    return candidates[np.sort(np.vstack(nearest))]


def synthetic_rows(
    design: np.ndarray, n_features: int, n_synthetic: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw rows for a table with this design matrix and this many features.

    Return the real row that each one copies, and the real row that each of its cells comes from.
    """
    rng = np.random.default_rng(seed)
    copied = rng.permutation(len(design))[:n_synthetic]
    place = np.arange(n_synthetic) % len(copied)
    near = _neighbours(design, copied, rng)
    origin, donor = copied[place], near[place, rng.integers(near.shape[1], size=n_synthetic)]
    swapped = rng.random((n_synthetic, n_features)) < rng.uniform(*_SWAPPED, (n_synthetic, 1))
    return origin, np.where(swapped, donor[:, None], origin[:, None])
