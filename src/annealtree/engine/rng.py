"""Random numbers and hashes for kernels (SplitMix64), with their state in a plain array."""

import numpy as np

from annealtree.engine.compiling.jit import inline, int64


@inline
def scramble(value: int) -> int:
    """Return a 63-bit hash of an integer."""
    x = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int64((x ^ (x >> np.uint64(31))) >> np.uint64(1))


@inline
def uniform(state: np.ndarray) -> float:
    """Draw from [0, 1). `state[0]` is a counter, which the seed starts."""
    state[0] += 1
    return (scramble(state[0]) >> 10) / 2.0**53


@inline
def below(state: np.ndarray, bound: int) -> int:
    """Draw a whole number from 0 to `bound - 1`."""
    return int(uniform(state) * bound)


@inline
def shuffle_front(state: np.ndarray, items: np.ndarray, length: int, count: int) -> None:
    """Move a random `count` of the first `length` items to the front, in random order."""
    for i in range(count):
        j = i + below(state, length - i)
        items[i], items[j] = items[j], items[i]


def new_state(*seed: int) -> np.ndarray:
    """Return the state of an independent stream, named by some whole numbers."""
    word = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return (word >> np.uint64(2)).astype(np.int64)
