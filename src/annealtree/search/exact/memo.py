"""The hash table of subproblems. Keys are compared whole, so a collision cannot spoil a proof."""

import numpy as np

from annealtree.engine.compiling.jit import entry, int64, kernel
from annealtree.search.exact.arrays import NO_SPLIT, Memo

_HALF = np.uint64(32)
_LOW_HALF = np.uint64(0xFFFFFFFF)
_ONE = np.uint64(1)


@kernel
def find(memo: Memo, keys: np.ndarray, row: int, add: bool) -> int:
    """Return the entry of `keys[row]`, or 0. With `add`, make it if there is room."""
    width = keys.shape[1]
    mixed = np.uint64(0)
    for i in range(width):
        mixed += (keys[row, i] ^ (keys[row, i] >> _HALF)) * memo.salt[i]
    tag = ((mixed ^ (mixed >> _HALF)) * memo.salt[0]) >> _HALF
    mask = np.uint64(len(memo.slots) - 1)
    slot = tag & mask
    while memo.slots[slot]:
        if memo.slots[slot] >> _HALF == tag:
            found = int64(memo.slots[slot] & _LOW_HALF)
            differs = np.uint64(0)
            for i in range(width):
                differs |= memo.keys[found, i] ^ keys[row, i]
            if not differs:
                return found
        slot = (slot + _ONE) & mask
    if not add:
        return 0
    new = 0
    if memo.used[0] < len(memo.bounds):
        new = memo.used[0]
        memo.used[0] += 1
        memo.slots[slot] = tag << _HALF | np.uint64(new)
    for i in range(width):
        memo.keys[new, i] = keys[row, i]
    known = memo.bounds[new]
    known.low, known.loose, known.high, known.split = 0.0, 0.0, np.inf, NO_SPLIT
    return new


@entry
def move_slots(old: np.ndarray, new: np.ndarray) -> None:
    """Fill a larger, empty array of slots."""
    mask = np.uint64(len(new) - 1)
    for i in range(len(old)):
        if old[i]:
            slot = (old[i] >> _HALF) & mask
            while new[slot]:
                slot = (slot + _ONE) & mask
            new[slot] = old[i]
