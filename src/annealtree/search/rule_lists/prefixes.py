"""Best-first branch and bound over the prefixes of rule lists (Angelino and others' CORELS).

A prefix's lower bound is the errors and the penalty of its rules, plus the errors that no list can
avoid among the remaining rows, because equal rows have different classes. A prefix is dropped:

- if one more rule's penalty would lift its bound to the best list's objective (the lookahead bound)
- if its last rule classifies no more weight correctly than the rule costs (the support bound)
- if another order of the same rules makes no more errors (the permutation bound).
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import entry, inline
from annealtree.engine.rng import scramble
from annealtree.search.rule_lists.tally import BitLayout, tally

PARENT, RULE, LENGTH, KEY = range(4)
ERROR, BOUND = range(2)
TOLERANCE = 1e-12


class Prefixes(NamedTuple):
    """The trie of prefixes, whose root is 0, with its queue and scratch space."""

    links: np.ndarray  # int32 (capacity, 4); KEY hashes the set of rules
    costs: np.ndarray  # float64 (capacity, 2); ERROR is negative once a better order is known
    heap: np.ndarray  # int32 (capacity,)
    orders: np.ndarray  # int32: a hash table of the best prefix of each set; 0 is empty
    in_prefix: np.ndarray  # bool (n_rules,)
    uncaught: np.ndarray  # uint64 (1, n_words)
    rest: np.ndarray  # float64 (n_classes,)
    caught: np.ndarray  # float64 (n_classes,)
    best: np.ndarray  # int64 (2,): the best list's prefix and last rule; -1 if none was better


def make_prefixes(capacity: int, rules: np.ndarray, n_classes: int) -> Prefixes:
    """Allocate about 44 bytes for each prefix. The memory is only used as the trie grows."""
    return Prefixes(
        np.zeros((capacity, 4), dtype=np.int32),
        np.zeros((capacity, 2)),
        np.zeros(capacity, dtype=np.int32),
        np.zeros(2 * capacity, dtype=np.int32),
        np.zeros(len(rules), dtype=bool),
        np.zeros((1, rules.shape[1]), dtype=np.uint64),
        np.zeros(n_classes),
        np.zeros(n_classes),
        np.full(2, -1),
    )


@inline
def _push(trie: Prefixes, size: int, prefix: int) -> None:
    at = size
    while at and trie.costs[trie.heap[(at - 1) >> 1], BOUND] > trie.costs[prefix, BOUND]:
        trie.heap[at] = trie.heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    trie.heap[at] = prefix


@inline
def _pop(trie: Prefixes, size: int) -> int:
    heap, costs = trie.heap, trie.costs
    first, last, at = heap[0], heap[size - 1], 0
    while 2 * at + 1 < size - 1:
        child = 2 * at + 1
        child += child + 1 < size - 1 and costs[heap[child + 1], BOUND] < costs[heap[child], BOUND]
        if costs[heap[child], BOUND] >= costs[last, BOUND]:
            break
        heap[at], at = heap[child], child
    heap[at] = last
    return first


@inline
def _slot(trie: Prefixes, key: int, length: int, rule: int) -> int:
    """Return the slot in `orders` for the set of the rules `in_prefix` plus one more."""
    links, slot = trie.links, key % len(trie.orders)
    while trie.orders[slot]:
        other = trie.orders[slot]
        if links[other, KEY] == key and links[other, LENGTH] == length:
            while other and (trie.in_prefix[links[other, RULE]] or links[other, RULE] == rule):
                other = links[other, PARENT]
            if other == 0:
                break
        slot = (slot + 1) % len(trie.orders)
    return slot


@entry
def search_prefixes(
    layout: BitLayout,
    rules: np.ndarray,
    everything: np.ndarray,
    trie: Prefixes,
    penalty: float,
    max_rules: int,
    incumbent: float,
    halt: np.ndarray,
) -> float:
    """Look for a list below `incumbent`, and return a lower bound on every list's objective."""
    links, costs, rest, caught = trie.links, trie.costs, trie.rest, trie.caught
    n_prefixes = size = 1
    costs[0, BOUND] = tally(layout, everything, 0, everything, 0, rest)
    while size and max_rules:
        prefix = _pop(trie, size)
        size -= 1
        floor = costs[prefix, BOUND] + penalty
        if floor >= incumbent - TOLERANCE:
            break
        if costs[prefix, ERROR] < 0:
            continue
        for word in range(rules.shape[1]):
            trie.uncaught[0, word] = everything[0, word]
        for rule in range(len(rules)):
            trie.in_prefix[rule] = False
        at, length = prefix, links[prefix, LENGTH] + 1
        while at:
            trie.in_prefix[links[at, RULE]] = True
            for word in range(rules.shape[1]):
                trie.uncaught[0, word] &= ~rules[links[at, RULE], word]
            at = links[at, PARENT]
        forced = tally(layout, trie.uncaught, 0, everything, 0, rest)
        for rule in range(len(rules)):
            if halt[0]:
                return min(floor, incumbent)
            forced_caught = tally(layout, trie.uncaught, 0, rules, rule, caught)
            total = correct = others = default = 0.0
            for label in range(len(rest)):
                total, correct = total + caught[label], max(correct, caught[label])
                others += rest[label] - caught[label]
                default = max(default, rest[label] - caught[label])
            if correct <= penalty:
                continue
            error = costs[prefix, ERROR] + max(total - correct, 0.0)
            if error + others - default + penalty * length < incumbent - TOLERANCE:
                incumbent = error + others - default + penalty * length
                trie.best[0], trie.best[1] = prefix, rule
            bound = error + forced - forced_caught + penalty * length
            if length == max_rules or bound + penalty >= incumbent - TOLERANCE:
                continue
            key = (links[prefix, KEY] + (scramble(rule) & 0x7FFFFFFF)) & 0x7FFFFFFF
            slot = _slot(trie, key, length, rule)
            rival = trie.orders[slot]
            if rival and costs[rival, ERROR] <= error + 1e-15:
                continue
            if n_prefixes == len(links):
                return min(floor, incumbent)
            if rival:
                costs[rival, ERROR] = -1.0
            trie.orders[slot] = n_prefixes
            links[n_prefixes, PARENT], links[n_prefixes, RULE] = prefix, rule
            links[n_prefixes, LENGTH], links[n_prefixes, KEY] = length, key
            costs[n_prefixes, ERROR], costs[n_prefixes, BOUND] = error, bound
            _push(trie, size, n_prefixes)
            n_prefixes, size = n_prefixes + 1, size + 1
    return incumbent
