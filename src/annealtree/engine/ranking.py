"""From values to `Columns`, by a radix sort: in time that is linear in the rows.

The sort moves *words* of 64 bits, with a key in the upper half and a row in the lower. It is
stable, so ties stay in the order of their rows, and no sum's order varies by processor.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from annealtree.engine.compiling.jit import entry, int64, kernel, prepare, uint32
from annealtree.engine.problem import Columns

_BLOCK_CELLS, _TILE_WIDTH = 2**16, 256  # cells that stay in the cache, and are worth a call
_FEW = 24  # words, which are sorted by insertion
_DIGIT, _WIDE_DIGIT = 8, 11  # bits
_LOWER = 2**32 - 1
_MISSING = 2**63 - 1  # as a key, which sorts last
_FEATURES_PER_THREAD = 8  # so that the threads' scratch is at most a quarter of the result


@kernel
def _sort(words: np.ndarray, spare: np.ndarray, places: np.ndarray) -> None:
    """Sort words by their keys, one digit at a time. A digit that never varies is skipped."""
    n = len(words)
    if n <= _FEW:
        for i in range(1, n):
            word, to = words[i], i
            while to > 0 and words[to - 1] > word:
                words[to], to = words[to - 1], to - 1
            words[to] = word
        return
    varied, turned = int64(0), False
    for word in words:
        varied |= word ^ words[0]
    width = _WIDE_DIGIT if n > len(places) else _DIGIT
    mask = (1 << width) - 1
    for shift in range(32, 64, width):
        if (varied >> shift) & mask == 0:
            continue
        source, target = (spare[:n], words) if turned else (words, spare[:n])
        sign = (mask + 1) >> 1 if shift + width >= 64 else 0  # negative keys come first
        for digit in range(mask + 1):
            places[digit] = 0
        for word in source:
            places[uint32((word >> shift) & mask)] += 1
        place = 0
        for digit in range(mask + 1):
            at = uint32(digit ^ sign)
            places[at], place = place, place + places[at]
        for word in source:
            at = uint32((word >> shift) & mask)
            target[uint32(places[at])] = word
            places[at] += 1
        turned = not turned
    for i in range(n if turned else 0):
        words[i] = spare[i]


@kernel
def _rank(
    words: np.ndarray, spare: np.ndarray, places: np.ndarray, codes: np.ndarray, lower: np.ndarray
) -> int:
    """Break the ties among sorted words by `lower` keys. Fill `codes`, and count the values."""
    start, n_values = 0, 0
    while start < len(words):
        upper, end = words[uint32(start)] >> 32, start + 1
        while end < len(words) and words[uint32(end)] >> 32 == upper:
            end += 1
        tied = words[start:end]
        if len(tied) > 1:
            for i in range(len(tied)):
                row = tied[i] & _LOWER
                tied[i] = int64(lower[uint32(row)]) << 32 | row
            _sort(tied, spare, places)
        previous = tied[0] >> 32
        for word in tied:
            n_values, previous = n_values + (word >> 32 != previous), word >> 32
            codes[uint32(word & _LOWER)] = n_values
        start, n_values = end, n_values + (upper != _MISSING >> 32)
    return n_values


@entry
def _arrange(
    codes: np.ndarray, order: np.ndarray, n_values: np.ndarray, scratch: np.ndarray
) -> None:
    """Fill `order`. If given `n_values` to fill, first rank the keys that the two matrices hold."""
    n_rows = codes.shape[1]
    words, spare, places = scratch[:n_rows], scratch[n_rows : 2 * n_rows], scratch[2 * n_rows :]
    for feature in range(len(codes)):
        keys, rows = codes[feature], order[feature]
        for row in range(n_rows):
            words[row] = int64(keys[row]) << 32 | row
        _sort(words, spare, places)
        if len(n_values):
            n_values[feature] = _rank(words, spare, places, keys, rows)
        for place in range(n_rows):
            rows[place] = words[place] & _LOWER


def _new_scratch(n_rows: int) -> np.ndarray:
    return np.empty(2 * n_rows + 2**_WIDE_DIGIT, dtype=np.int64)


def _blocks(count: int, cells_each: int) -> list[slice]:
    size = max(1, _BLOCK_CELLS // max(1, cells_each))
    return [slice(first, first + size) for first in range(0, count, size)]


def _keys(values: np.ndarray) -> np.ndarray:
    """Return whole numbers that are in the values' order."""
    values = np.array(values, dtype=np.float64, order="C")
    values += 0.0  # or -0.0 would be a value of its own
    missing, keys = np.isnan(values), values.view(np.int64)
    keys ^= (keys >> 63) & _MISSING
    keys[missing] = _MISSING
    return keys


def rank_columns(X: np.ndarray, categorical: np.ndarray, *, n_threads: int = 1) -> Columns:
    """Rank the columns of a float matrix in which NaN is missing."""
    n_rows, n_features = X.shape
    codes = np.empty((n_features, n_rows), dtype=np.int32)
    order, n_values = np.empty_like(codes), np.zeros(n_features, dtype=np.int64)
    blocks = _blocks(n_features, n_rows)
    n_threads = max(1, min(n_threads, len(blocks) // _FEATURES_PER_THREAD))
    idle = [_new_scratch(n_rows) for _ in range(n_threads)]
    prepare(_arrange, codes, order, n_values, idle[0])

    def read(tile: tuple[slice, slice]) -> None:
        keys = _keys(X.T[tile])
        codes[tile], order[tile] = keys >> 32, keys ^ 2**31  # the two halves, each with a sign

    def rank(block: slice) -> None:
        scratch = idle.pop()
        _arrange(codes[block], order[block], n_values[block], scratch)
        idle.append(scratch)

    tiles = _blocks(n_features, _TILE_WIDTH), _blocks(n_rows, min(n_features, _TILE_WIDTH))
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(read, product(*tiles)))
        list(pool.map(rank, blocks))
    return Columns(codes, order, n_values, np.array(categorical, dtype=bool))


def with_codes(columns: Columns, codes: np.ndarray) -> Columns:
    """Return the same features for other rows, given their codes."""
    order = np.empty_like(codes)
    _arrange(codes, order, np.zeros(0, dtype=np.int64), _new_scratch(codes.shape[1]))
    return columns._replace(codes=codes, order=order)


def take_rows(columns: Columns, rows: np.ndarray) -> Columns:
    """Return the columns of some rows. The codes stay, so trees carry over."""
    return with_codes(columns, columns.codes.take(rows, axis=1))
