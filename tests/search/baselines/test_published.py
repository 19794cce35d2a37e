"""The published annealer against its plain transcription."""

import itertools

import numpy as np
import pytest
from oracles import naive
from problems import LOSSES, random_task

from annealtree.engine.nodes import CUT, FEATURE, LEAF, right_child
from annealtree.engine.ranking import rank_columns
from annealtree.engine.rng import new_state
from annealtree.engine.splits.sweep import RECALLS, SWEEPS
from annealtree.search.baselines import multistart
from annealtree.search.run import Run
from annealtree.search.settings import ThesisSearch
from annealtree.tasks.base import make_problem


def nested(nodes, node=0):
    if nodes[node, FEATURE] == LEAF:
        return None
    right = getattr(right_child, "py_func", right_child)(nodes, node)
    return nodes[node, FEATURE], nodes[node, CUT], nested(nodes, node + 1), nested(nodes, right)


def whole_thresholds(tree):
    return tree and (tree[0], np.ceil(tree[1]), *map(whole_thresholds, tree[2:]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", LOSSES)
def test_the_engine_agrees_with_the_oracle_move_for_move(kind, seed):
    rng = np.random.default_rng([seed, LOSSES.index(kind)])
    X = np.column_stack([rng.integers(0, n_values, 36) for n_values in (9, 4, 6)]).astype(float)
    columns = rank_columns(X, np.zeros(3, dtype=bool))
    task, loss = random_task(kind, X[:, 0] * (X[:, 1] - 1.5), rng, weighted=seed == 1)
    min_leaf, complexity = [(1, 0.0), (3, 0.004), (5, 0.0)][seed]
    problem = make_problem(columns, task, 3, min_leaf, complexity)
    settings = ThesisSearch(
        rate=[0.8, 0.85, 0.95][seed], chain_length=3 - seed, radius=3 + seed % 2
    )
    temperatures, ranks = multistart.cooling(settings)
    draws, trace = rng.random(1000), np.zeros((300, 5))

    with Run() as run:
        start = multistart.greedy(problem._replace(max_depth=2), run)[0]
        cost, best = multistart.Starter(problem, run, settings.radius)(
            start,
            new_state(0),
            temperatures=temperatures,
            ranks=ranks,
            chain_length=settings.chain_length,
            draws=draws,
            trace=trace,
        )
    oracle = naive.Annealer(columns.codes.T, loss, 3, min_leaf, complexity)
    expected, moves = oracle.anneal(
        nested(start), itertools.cycle(draws), settings.rate, settings.chain_length, settings.radius
    )

    trace[:, 4] /= problem.scale
    assert any(move[3] for move in moves)
    np.testing.assert_allclose(trace[trace[:, 0] > 0], moves, rtol=0, atol=1e-10)
    assert nested(best) == whole_thresholds(expected)
    assert cost / problem.scale == pytest.approx(oracle.score(expected, np.arange(36)) / 36)


@pytest.mark.parametrize(
    ("schedule", "steps", "second"),
    [
        ("geometric", 89, 0.9025),
        ("logarithmic", 734, 1 / (1 + 15 * np.log(3))),
        ("linear", 90, 0.978),
    ],
)
def test_cooling_schedules(schedule, steps, second):
    temperatures, ranks = multistart.cooling(ThesisSearch(schedule=schedule))
    assert len(temperatures) == steps
    assert temperatures[1] == pytest.approx(second)
    assert list(ranks) == [naive.rank_parallel_split(steps, k, 3) for k in range(1, steps + 1)]


def test_the_thesis_has_103_starts_and_never_sweeps_a_state_twice():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3))
    task, _ = random_task("gini", X[:, 0], rng, weighted=False)
    problem = make_problem(rank_columns(X, np.zeros(3, dtype=bool)), task, 1, 5, 0.0)
    temperatures, ranks = multistart.cooling(ThesisSearch())
    with Run() as run:
        trees = multistart.thesis(problem, run, 0, ThesisSearch())
        starter = multistart.Starter(problem, run, 3)
        stages = {"temperatures": temperatures, "ranks": ranks, "draws": rng.random(500)}
        starter(trees[0], new_state(0), chain_length=2, **stages)
    counters = starter.arguments(trees[0], new_state(0))[2].counters
    assert len(trees) == 103
    # A stump has one state, which is swept once for each of the three ranks.
    assert (counters[SWEEPS], counters[RECALLS]) == (3, 86)
