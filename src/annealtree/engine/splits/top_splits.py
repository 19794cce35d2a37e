"""The best few splits of a sweep: distinct scores only, and the first found of each."""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import kernel


class TopSplits(NamedTuple):
    """Splits as node rows, and their scores in rising order. Empty places score infinity."""

    splits: np.ndarray
    scores: np.ndarray


@kernel
def offer(top_splits: TopSplits, rank: int, score: float, tolerance: float) -> int:
    """Return the cleared row in which to write a split of this score, or -1 if it has no place."""
    splits, scores = top_splits.splits, top_splits.scores
    place = 0
    while place < rank and scores[place] < score - tolerance:
        place += 1
    if place == rank or scores[place] <= score + tolerance:
        return -1
    for i in range(rank - 1, place, -1):
        scores[i] = scores[i - 1]
        for field in range(splits.shape[1]):
            splits[i, field] = splits[i - 1, field]
    scores[place] = score
    for field in range(splits.shape[1]):
        splits[place, field] = 0
    return place
