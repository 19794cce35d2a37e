"""What the annealer can afford. *Work* is counted in visits to rows, and not in seconds."""

import numpy as np

from annealtree.engine.problem import Problem, tighten
from annealtree.search.run import Run

WORK_PER_SECOND = 1e8  # a first guess for one thread; each round measures it again
UNLIMITED = 2**60
_FEWEST_ROWS = 200  # that are searched, however short the time


def likely_depth(problem: Problem) -> float:
    depth = min(problem.max_depth, 2 * np.log2(2 + len(problem.stats) / problem.min_leaf))
    return float(max(1, min(depth, 1 + np.log2(problem.max_leaves))))


def descent_work(problem: Problem, n_rows: int) -> float:
    """Estimate the work of one local search from nothing. The screen spares the numeric scans."""
    features = np.where(problem.columns.categorical, 1, 1 / 6).sum()
    return float(2 * (features + 9) * likely_depth(problem) * (n_rows + 20))


def default_work(problem: Problem) -> float:
    """Return the work at effort 1: a few seconds of one thread, less if tiny, more if huge."""
    problem, n_rows = tighten(problem), len(problem.stats)
    descent = descent_work(problem, n_rows)
    ample = max(1e7, descent * 40 * 3 ** min(problem.max_depth, np.log2(2 * problem.max_leaves), 4))
    return min(ample, max(2.5e8, 2.5 * descent_work(problem, min(n_rows, 2000 + n_rows // 10))))


def slowdown(n_rows: float) -> float:
    """Return how many times as long a row's visit takes, as the rows outgrow the cache."""
    return min(max(n_rows / 20_000, 1.0), 3.0)


def work_left(run: Run, budget: float | None) -> float:
    return max(0.0, WORK_PER_SECOND * run.n_threads * run.remaining) if budget is None else budget


def rows_in_time(problem: Problem, run: Run) -> int:
    """Return how many rows can be binned and searched once in a third of the time that is left."""
    n_features, n_rows = problem.columns.codes.shape
    work = 3 * n_features * n_rows + 2 * descent_work(problem, n_rows)
    wanted = max(_FEWEST_ROWS, n_rows * WORK_PER_SECOND * run.remaining / 3 / work)
    return n_rows if wanted > n_rows / 2 else int(wanted)
