"""Our annealer's population: many chains start, and the weaker ones drop out as it cools."""

import math
import threading
from typing import Any

import numpy as np

from annealtree.engine.anneal.chain import Chain, Plan, run_chain
from annealtree.engine.anneal.kicks import KICKS
from annealtree.engine.draws import new_state
from annealtree.engine.jit import prepare
from annealtree.engine.layout import is_flat, max_nodes, new_layout
from annealtree.engine.nodes import SIZE, one_leaf
from annealtree.engine.problem import Problem
from annealtree.engine.sweep import new_sweeper
from annealtree.search.run import Run
from annealtree.search.trees import prepare_scoring, prune

P = dict(
    bias=0.0,
    kfeat=0.5,
    grow=0.0,
    abort=100.0,
    up=0.0,
    hot=0.2,
    cold=0.03,
    s0=0.5,
    s1=0.1,
    rounds=8,
    per=60.0,
    last=2,
    clone=0,
    odds=np.ones(len(KICKS)),
)


class _Worker:
    """Runs chains of one problem. Each thread keeps its own scratch."""

    def __init__(self, problem: Problem, run: Run) -> None:
        self.problem, self.run = problem, run
        self._local = threading.local()

    def new_chain(self, tree: np.ndarray, *seed: int) -> Chain:
        room = np.zeros((max_nodes(self.problem), tree.shape[1]), dtype=np.int64)
        room[: len(tree)] = tree
        rises = np.zeros(self.problem.max_depth + 1)
        return Chain(room, room.copy(), new_state(*seed), rises, np.full(2, np.inf))

    def arguments(self, chain: Chain, plan: Plan) -> tuple[Any, ...]:
        if not hasattr(self._local, "scratch"):
            layout = new_layout(self.problem)
            sweeper = new_sweeper(self.problem, self.run.halt, max_enumerated=6)
            self._local.scratch = layout, sweeper, np.stack([layout.nodes] * 2)
        layout, sweeper, drafts = self._local.scratch
        return self.problem, layout, sweeper, chain, plan, drafts

    def __call__(self, job: tuple[Chain, Plan]) -> int:
        if self.run.stopped:
            return 0
        work = run_chain(*self.arguments(*job))
        self.run.record(job[0].costs[0] / self.problem.scale)
        return work


def _plan(n_features, work, heat, smooth, donor):
    x = np.array([P[k] for k in ("bias", "kfeat", "grow", "abort", "up")], dtype=float)
    return Plan(
        int(n_features),
        int(work),
        float(heat),
        float(smooth),
        np.cumsum(P["odds"], dtype=float),
        donor,
        x,
    )


def prepare_anneal(problem: Problem) -> None:
    """Load or compile the kernels."""
    worker, leaf = _Worker(problem._replace(max_depth=0), Run()), one_leaf(problem.columns)
    prepare(run_chain, *worker.arguments(worker.new_chain(leaf, 0), _plan(0, 0, 0, 0, leaf)))
    prepare_scoring(problem)


def default_work(problem):
    return 2e8


def anneal(problem: Problem, run: Run, seed: int, effort: float | None) -> list[np.ndarray]:
    """Anneal, and return the chains' best trees, best first."""
    worker, leaf = _Worker(problem, run), one_leaf(problem.columns)
    n_features = len(problem.columns.codes)
    rng = np.random.default_rng(seed)
    first = worker.new_chain(leaf, seed, 0)
    began = run.elapsed
    (start,) = run.map(worker, [(first, _plan(n_features, 0, 0, P["s0"], leaf))])
    rate = 1e8 * run.n_threads
    total = (
        rate * run.remaining
        if effort is None
        else effort * default_work(problem)
    )
    size = int(np.clip(total / (P["per"] * max(start, 2e4)), 2, 256))
    chains = [first] + [worker.new_chain(leaf, seed, i) for i in range(1, size)]
    alive, rounds = chains, P["rounds"]
    for step in range(rounds):
        t = step / (rounds - 1)
        alive = alive[: round(size * (min(size, P["last"]) / size) ** t)]
        heat = P["hot"] * (P["cold"] / P["hot"]) ** t
        smooth = P["s0"] * (P["s1"] / P["s0"]) ** t if problem.loss.code in (2, 5, 6) else 0
        work = (rate * run.remaining / (rounds - step) if effort is None else total / rounds) / len(
            alive
        )
        jobs = [
            (
                c,
                _plan(
                    max(1, round(math.sqrt(n_features))) if step == 0 else 0,
                    max(work, 0),
                    heat,
                    smooth,
                    alive[rng.integers(len(alive))].best.copy(),
                ),
            )
            for c in alive
        ]
        began = run.elapsed
        spent = sum(run.map(worker, jobs))
        rate = spent / (run.elapsed - began)
        alive.sort(
            key=lambda c: (
                (round(c.costs[0] / problem.tolerance), c.costs[1])
                if c.costs[0] < np.inf
                else (np.inf, 0)
            )
        )
        if P["clone"]:
            for c in alive:
                c.tree[:] = c.best
        if alive[0].costs[0] <= problem.tolerance or run.stopped:
            break
    chains.sort(key=lambda c: c.costs[0])
    return [prune(problem, c.best[: c.best[0, SIZE]]) for c in chains[:3]]
