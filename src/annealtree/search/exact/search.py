"""`search="exact"`: the annealer supplies good trees, and branch and bound proves the best."""

from annealtree.engine.problem import Problem, limit_binds, tighten
from annealtree.search.exact.caveats import rounding_caveat
from annealtree.search.exact.leaf_limit import LimitedProver
from annealtree.search.exact.prover import Prover
from annealtree.search.exact.solver import Solver, fits
from annealtree.search.exact.space import make_space
from annealtree.search.request import Proof
from annealtree.search.run import Run
from annealtree.search.settings import ExactSearch

# The share of a time limit that the proof gets. One that is cut short has bounded little, so the
# rest goes to raising the bound or, under `max_leaves`, to annealing.
_PROOF_SHARE = 0.85
# The solver cannot stop while it lists a subproblem's splits, which must therefore fit in the time.
_CELLS_PER_SECOND, _FEW_CELLS = 1e6, 50_000


def _search(prover: Prover, megabytes: float) -> None:
    run = prover.run
    if isinstance(prover, LimitedProver):
        prover.anneal(0.1)
        with run.share(_PROOF_SHARE):
            prover.prove_within_limit(megabytes / 2)
        if not prover.proved:
            prover.anneal(1.0)
        return
    solver = Solver(prover.space, megabytes, run)
    with run.share(1.0 if prover.depth <= 2 else _PROOF_SHARE):
        prover.prove(solver)
    if solver.full and not prover.proved:
        prover.anneal(1.0)
        solver.forget()
    prover.raise_bound(solver)


def prove(problem: Problem, settings: ExactSearch, run: Run, seed: int) -> Proof:
    """Find the optimal tree. If time or memory runs out, return the best seen and a lower bound."""
    with run.paused():  # this completes the ranking of the columns, which is also off the clock
        space = make_space(problem, settings.max_thresholds)
    problem = tighten(problem)
    prover = (LimitedProver if limit_binds(problem) else Prover)(problem, space, run, seed)
    in_time = space.points.ranks.size < max(_FEW_CELLS, _CELLS_PER_SECOND * run.remaining)
    if not prover.proved and in_time and fits(space, settings.memory_limit):
        _search(prover, settings.memory_limit)
    elif not prover.proved or space.reductions:
        prover.anneal(1.0 if in_time else None)
    if caveat := rounding_caveat(problem):
        return Proof(prover.nodes, 0.0, False, caveat)
    if space.reductions:
        outcome = "None of those trees is better." if prover.proved else "It did not finish."
        scope = f"The exact search tried only {' and '.join(space.reductions)}. {outcome}"
        return Proof(prover.nodes, 0.0, False, scope)
    low = prover.cost if prover.proved else prover.low
    return Proof(prover.nodes, low / problem.scale, prover.proved)
