"""One chain of our annealer: pick a node, make a move there, and accept it by Metropolis.

`make_chain` takes the moves, which also know the objective. Those of `anneal.moves` serve any tree,
and those of `steered.moves` a tree under constraints. Each of the two compiles a chain of its own,
so neither pays for the other.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import inline, kernel
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, copy_nodes, count_leaves
from annealtree.engine.problem import Problem
from annealtree.engine.rng import below, uniform
from annealtree.engine.splits.sweep import SALT, WORK
from annealtree.engine.working_tree import COUNT, DEPTH, SHARP, SMOOTH, load

OVERSHOOT = 2  # leaves past `max_leaves`, to which a kicked subtree may grow the tree
UNDRAWN = -1.0  # in place of a bar
_STEP_DOWN = 0.86  # of the running median


class Chain(NamedTuple):
    """What a chain keeps between calls."""

    tree: np.ndarray
    best: np.ndarray
    state: np.ndarray  # of the random draws
    rises: np.ndarray  # per depth: the median rise in energy of the moves that raise it
    costs: np.ndarray  # of the best tree; and the current tree's energy


class Plan(NamedTuple):
    """What one call does."""

    n_features: int  # first grow the tree greedily, each split from this many random features
    work: int  # then move until this many row visits are spent
    limit: int  # but cut local search short only at this many
    heat: float  # the temperature, as a share of the median rise
    smooth: float  # the share of the smooth loss in the energy
    odds: np.ndarray  # of the kicks, cumulative
    donor: np.ndarray  # another chain's tree
    screened: bool  # whether local search scans only the features that the screen passes
    slight: float  # as for `local_search`, in the local search with which the call starts


@inline
def draw_bar(state: np.ndarray, plan: Plan, typical: float) -> float:
    """Draw the most by which a move may raise the energy, given the median rise."""
    return -plan.heat * typical * np.log(1.0 - uniform(state))


@inline
def draw_price(state: np.ndarray, shadow_price: float) -> float:
    """Draw what a move charges for a leaf, since no one price suits every subtree."""
    return shadow_price * (0.4 + uniform(state))


@inline
def note_best(problem: Problem, chain: Chain, nodes: np.ndarray, cost: float) -> None:
    """Keep a tree if it is the chain's best so far."""
    if cost < chain.costs[0] - problem.tolerance:
        chain.costs[0] = cost
        copy_nodes(nodes, 0, chain.best, 0, nodes[0, SIZE])


def make_picker(odds: Callable[..., float]) -> Callable[..., int]:
    """Return a kernel that draws a node by `odds(problem, scratch, node)`, or -1 if all are 0."""

    @inline
    def pick_node(problem: Problem, scratch: Any, state: np.ndarray) -> int:
        working, picked, seen = scratch.working, -1, 0.0
        for node in range(working.nodes[0, SIZE]):
            weight = odds(problem, scratch, node)
            if weight > 0:
                # A move higher up costs more, and is seldom accepted.
                weight *= 0.8 ** min(problem.max_depth - working.info[node, DEPTH], 8)
                seen += weight
                if uniform(state) * seen < weight:
                    picked = node
        return picked

    return pick_node


def make_chain(
    start: Callable[..., None],
    pick_node: Callable[..., int],
    move: Callable[..., tuple[float, float]],
    undo: Callable[..., None],
    keep: Callable[..., None],
    finish: Callable[..., float],
) -> Callable[..., int]:
    """Return a kernel that advances a chain by some moves, and returns the work spent.

    Each step is a kernel that takes the problem and a thread's scratch first. The scratch has a
    `working` tree and a `sweeper`, and whatever else the steps need.

    - `start` places the loaded tree, grows it if the plan says so, and runs local search.
    - `move` changes the tree at a node, and returns the rise in energy and its bar. A move that
      can be dropped halfway draws the bar itself, and any other leaves it UNDRAWN.
    - `undo` or `keep` follows each move.
    - `finish` returns the tree's energy. By then `note_best` has seen the best tree.
    """

    @kernel
    def advance(problem: Problem, scratch: Any, chain: Chain, plan: Plan) -> int:
        working, counters, rises = scratch.working, scratch.sweeper.counters, chain.rises
        # A new salt hides other chains' sweeps, which would make the result depend on the threads.
        counters[WORK], counters[SALT] = 0, below(chain.state, 2**52)
        working.blend[SHARP], working.blend[SMOOTH] = 1.0 - plan.smooth, plan.smooth
        load(working, chain.tree)
        start(problem, scratch, chain, plan)
        while counters[WORK] < plan.work and not scratch.sweeper.halt[0]:
            node = pick_node(problem, scratch, chain.state)
            if node < 0:
                break
            depth = working.info[node, DEPTH]
            typical = rises[depth]
            counters[WORK] += 50 + 4 * working.info[node, COUNT]
            rise, bar = move(problem, scratch, chain.state, plan, node, typical)
            if rise > problem.tolerance:
                # A running median takes a small step toward each new rise.
                step = _STEP_DOWN if rise < typical else 1 / _STEP_DOWN
                rises[depth] = typical * step if typical else rise
                if rise > (draw_bar(chain.state, plan, rises[depth]) if bar == UNDRAWN else bar):
                    undo(problem, scratch, node)
                    continue
            keep(problem, scratch, chain, plan, node, typical, rise)
        chain.costs[1] = finish(problem, scratch, chain)
        copy_nodes(working.nodes, 0, chain.tree, 0, working.nodes[0, SIZE])
        return counters[WORK]

    return advance


def make_local_search(improve: Callable[..., float]) -> Callable[..., None]:
    """Return a local search, given a kernel that improves one node and returns the gain."""

    @kernel
    def local_search(
        problem: Problem,
        scratch: Any,
        plan: Plan,
        top: int,
        price: float,
        most: int,
        slight: float,
        nudged: bool,
    ) -> None:
        """Improve a subtree, children before parents, with each leaf charged `price`.

        Its leaves grow as they are met, while the whole tree has fewer than `most`. After a node
        gains more than `slight`, its subtree is searched again. A split that has been searched
        once, or whose rows were only `nudged`, seldom wants another feature, so `improve` is told
        that it has settled.
        """
        nodes, sweeper = scratch.working.nodes, scratch.sweeper
        node, settled = top + nodes[top, SIZE], top if nudged else len(nodes)
        while node > top and sweeper.counters[WORK] < plan.limit and not sweeper.halt[0]:
            node -= 1
            if nodes[node, FEATURE] == LEAF and count_leaves(nodes, 0) >= most:
                continue
            if improve(problem, scratch, plan, node, price, node >= settled) > slight:
                settled = min(settled, node)
                node += nodes[node, SIZE]

    return local_search
