"""Count and list every tree within a margin of the optimum."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from annealtree.engine.problem import Problem, limit_binds, tighten
from annealtree.search.exact.graph import TreeGraph
from annealtree.search.exact.leaf_limit import LimitedProver
from annealtree.search.exact.solver import Solver, fits
from annealtree.search.exact.space import make_space
from annealtree.search.exact.structures import Structures
from annealtree.search.run import LimitError, Run
from annealtree.search.settings import ExactSearch

# The margin is widened by these steps, so that a limit leaves a narrower set that is complete.
_STEPS = (0, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 1)


class Near(NamedTuple):
    """The trees within `margin` of `optimum`, both in the units of `objective_`."""

    optimum: float
    margin: float
    n_trees: int
    best: list[np.ndarray]
    reductions: list[str]


def find_near(
    problem: Problem,
    settings: ExactSearch,
    run: Run,
    margin: float,
    max_trees: int,
    uses: Collection[int] = (),
    avoids: Collection[int] = (),
    by_structure: bool = False,
) -> Near:
    """Count the trees within a margin of the optimum, and list the best.

    Only those count that use every feature of `uses` and none of `avoids`, and with `by_structure`
    only the best of each structure. At a limit, the result is for the widest margin that was
    finished.
    """
    # Half of the memory is the solver's, and half the graph's.
    space, megabytes = make_space(problem, settings.max_thresholds), settings.memory_limit / 2
    if not fits(space, megabytes):
        raise _gave_up(run)
    problem, optimum = tighten(problem), None
    if limit_binds(problem):
        prover = LimitedProver(problem, space, run, 0)
        solver, optimum = prover.prove_within_limit(megabytes), prover.budget
        if not prover.proved:
            raise _gave_up(run)
    else:
        solver = Solver(space, megabytes, run)
    graph = TreeGraph(problem, solver, run, megabytes, uses, avoids, cheapest_only=by_structure)
    structures = Structures(graph)

    def within(excess: float) -> tuple[int, Iterator[np.ndarray]]:
        root, keys = graph.within(excess)
        if by_structure:
            best = structures.within(root, excess)
            return len(best), map(structures.nodes, best)
        listed = (tree for key in keys for tree in graph.trees(root, key))
        return sum(root.tally[key] for key in keys), listed

    def widen(optimum: float | None) -> tuple[float, float, int, Iterator[np.ndarray]] | None:
        done = None
        with suppress(LimitError, RecursionError):
            if optimum is None:
                optimum = graph.least(space.everything(), graph.depth, math.inf)[0]
            for width in sorted({step * margin for step in _STEPS}):
                done = optimum, width, *within(optimum + width * problem.scale)
        return done

    widest = run.call(widen, optimum)
    if widest is None:
        raise _gave_up(run)
    # The trees are listed in the caller's thread, where Ctrl-C reaches.
    optimum, width, count, listed = widest
    objective = (space.floor + optimum) / problem.scale
    return Near(objective, width, count, list(islice(listed, max_trees)), space.reductions)


def _gave_up(run: Run) -> Exception:
    error, limit = (TimeoutError, "time_limit") if run.stopped else (MemoryError, "memory_limit")
    return error(
        f"The {limit} was reached before the optimal trees were found and counted. Raise it or "
        "the complexity, or lower max_depth or ExactSearch's max_thresholds."
    )
