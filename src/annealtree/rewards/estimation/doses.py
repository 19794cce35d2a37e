"""Weights that read the outcome at a candidate dose from the doses around it.

A kernel alone averages over nearby doses. At the end of the range they all lie on one side, so the
average is pulled inward. The weights here fit a line through them instead, and read it at the
candidate, as Kennedy and others (2017) do.
"""

import numpy as np

# Where the density is below this, dividing by it would give only noise.
_THIN = 0.02


def kernel_moments(kernel: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Return what the propensity model predicts: the kernel, then the kernel times the distance."""
    centre = (kernel * distance).sum(axis=0) / np.maximum(kernel.sum(axis=0), 1e-300)
    return np.hstack([kernel, kernel * (distance - centre)])


def density_and_lean(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, from predicted moments, each row's expected kernel and its lean.

    The lean is how many bandwidths higher a row's doses near a candidate lie than other rows' do.
    """
    density, first = np.hsplit(moments, 2)
    return density.clip(0, 1), (first / np.maximum(density, _THIN)).clip(-1, 1)


def local_linear(
    inverse: np.ndarray, due: np.ndarray, distance: np.ndarray, lean: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Tilt the weights `inverse`, kernel over density, so that their mean distance is 0.

    The tilt follows the distance less the lean, which leaves the features balanced. The weights
    keep the mean that is `due`: 1, but for rows whose density was floored. No outcome is used.
    """
    mass = inverse * weight[:, None]
    total = np.maximum(mass.sum(axis=0), 1e-100)
    share = mass / total
    lever = distance - lean - (share * (distance - lean)).sum(axis=0)
    # A line through a handful of rows, or through one dose, is held nearly level.
    spread = np.maximum((share * lever * distance).sum(axis=0), 0) + (share**2).sum(axis=0) / 4
    slope = (share * distance).sum(axis=0) / np.maximum(spread, 1e-3)
    # A part of the rows may hold no dose near a candidate, and far ones must not stand in.
    scale = np.minimum(weight @ due / total, 2)
    return inverse * scale * (1 - slope * lever)
