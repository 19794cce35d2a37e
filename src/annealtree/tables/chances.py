"""Each row's chances of the treatments, which a table of rewards carries to an effect tree.

pandas keeps `attrs` whole when rows are dropped, shuffled or renumbered, as in cross-validation.
So a row's chances are filed under its own rewards, and can never pass to another row.
"""

from base64 import b64decode, b64encode
from typing import Any

import numpy as np
import pandas as pd

_MARK = "annealtree_chances"


def overlap_weights(chances: np.ndarray) -> np.ndarray:
    """Return how precisely each row's rewards compare some treatments. It is 1 at even chances.

    A reward's variance goes as 1 / chance, so of two treatments this is 4 p (1 - p).
    """
    return chances.shape[1] ** 2 / (1 / np.maximum(chances, 1e-6)).sum(axis=1)


def _filing(rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a key for each row and its cells' order. Neither minds how columns are arranged."""
    order = rewards.argsort(axis=1)
    cells = pd.DataFrame(np.take_along_axis(rewards, order, axis=1))
    return pd.util.hash_pandas_object(cells, index=False).to_numpy("<u8"), order


def attach_chances(rewards: pd.DataFrame, chances: np.ndarray) -> None:
    """Leave the chances on some rewards: as text, which pandas can copy, compare and save."""
    keys, order = _filing(rewards.to_numpy(float))
    filed = keys, np.take_along_axis(chances, order, axis=1).astype("<f4")
    rewards.attrs[_MARK] = [b64encode(part.tobytes()).decode() for part in filed]


def read_precision(y: Any, rewards: np.ndarray, pair: list[int]) -> np.ndarray:
    """Return the overlap weights of two arms, or ones unless `y` has every row's chances."""
    if (filed := getattr(y, "attrs", {}).get(_MARK)) is not None:
        known, first = np.unique(np.frombuffer(b64decode(filed[0]), "<u8"), return_index=True)
        keys, order = _filing(rewards)
        if (place := pd.Index(known).get_indexer(keys)).min() >= 0:
            chances = np.frombuffer(b64decode(filed[1]), "<f4").reshape(-1, rewards.shape[1])
            own = np.take_along_axis(chances[first[place]], order.argsort(axis=1), axis=1)
            return overlap_weights(own[:, pair].astype(float))
    return np.ones(len(rewards))
