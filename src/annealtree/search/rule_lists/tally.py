"""Weighted class counts of bitsets.

A bit stands for some rows with the same class and the same answer to every clause. The bits of a
word share their class, and mostly their weight, so that a count is a popcount.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import entry, inline, kernel


class BitLayout(NamedTuple):
    """What the bits stand for. Weights sum to 1."""

    label: np.ndarray  # int64 (n_words,)
    forced: np.ndarray  # bool (n_words,): a minority among equal rows, which every list gets wrong
    shared: np.ndarray  # float64 (n_words,): the weight of each bit, or 0 if they differ
    weight: np.ndarray  # float64 (n_words, 64)


@inline
def _popcount(word: np.uint64) -> np.uint64:
    """Count bits, in the form that LLVM turns into one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@kernel
def tally(
    layout: BitLayout, first: np.ndarray, i: int, second: np.ndarray, j: int, out: np.ndarray
) -> float:
    """Write the weight per class of `first[i] & second[j]`, and return its forced weight."""
    for label in range(len(out)):
        out[label] = 0.0
    forced = total = 0.0
    n_words = len(layout.label)
    for word in range(n_words):
        bits = first[i, word] & second[j, word]
        weight = layout.shared[word] * np.int64(_popcount(bits))
        while layout.shared[word] == 0 and bits:
            weight += layout.weight[word, np.int64(_popcount((bits - np.uint64(1)) & ~bits))]
            bits &= bits - np.uint64(1)
        total += weight
        forced += weight * layout.forced[word]
        if word + 1 == n_words or layout.label[word + 1] != layout.label[word]:
            out[layout.label[word]], total = total, 0.0
    return forced


@entry
def tally_pairs(
    layout: BitLayout, first: np.ndarray, second: np.ndarray, out: np.ndarray, halt: np.ndarray
) -> None:
    """Fill `out[i, j]` with the weight per class of `first[i] & second[j]`, until halted."""
    for i in range(len(first)):
        for j in range(len(second)):
            if halt[0]:
                return
            tally(layout, first, i, second, j, out[i, j])
