"""How often annealing reaches the optimum, over many random problems."""

import numpy as np
import pandas as pd
import pytest
from nonadditive_cases import KINDS, Case, limited_cases
from oracles.brute import Trees
from problems import LOSSES, SOFT_LOSSES, n_leaves, plain_objective, random_task

from annealtree import AnnealSearch, ExactSearch, OptimalSurvivalTree
from annealtree.engine.ranking import rank_columns
from annealtree.search.anneal.annealer import anneal
from annealtree.search.run import Run
from annealtree.tasks.base import make_problem


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", LOSSES + SOFT_LOSSES)
def test_annealing_reaches_the_optimum_under_the_limit(kind, seed):
    rng = np.random.default_rng([seed, (LOSSES + SOFT_LOSSES).index(kind)])
    X = np.column_stack([rng.integers(0, k, 60) for k in (5, 3, 3, 2)]).astype(float)
    signal = np.sin(2 * X[:, 0]) + (X[:, 1] == 1) * X[:, 2] - X[:, 3] * (X[:, 0] > 2)
    X[rng.random(X.shape) < [0, 0, 0.1, 0]] = np.nan
    categorical = np.array([False, True, False, False])
    depth, limit, min_leaf, complexity = [
        (4, 3, 1, 0.0),
        (3, 5, 4, 0.0),
        (4, 6, 1, 0.002),
        (4, 5, 2, 0.03),
    ][seed]
    task, loss = random_task(kind, signal, rng, weighted=seed % 2)
    columns = rank_columns(X, categorical)
    with Run() as run:
        found = anneal(make_problem(columns, task, depth, min_leaf, complexity, limit), run, 0, 1)
    trees = Trees(X, categorical, lambda r: loss(np.array(sorted(r))), depth, min_leaf, complexity)
    assert max(map(n_leaves, found)) <= limit
    objective = plain_objective(columns, found[0], loss, complexity)
    assert objective == pytest.approx(trees.limited_optimum(limit))


@pytest.mark.parametrize("kind", KINDS)
def test_annealing_and_the_seeded_proof_reach_the_optimum(kind):
    reached = 0
    for seed in range(100, 106):
        case = Case(kind, seed)
        optimum = case.optimum()
        found, objective = case.solve(AnnealSearch(0.2))
        assert not found.optimal and found.lower_bound <= optimum + 1e-9 <= objective + 2e-9
        assert found.history[-1, 1] == pytest.approx(objective, abs=1e-9)
        reached += objective < optimum + 1e-9
        if seed % 2:
            assert case.solve(ExactSearch())[1] == pytest.approx(optimum, abs=1e-9)
    assert reached >= 5


@pytest.mark.parametrize("kind", KINDS)
def test_annealing_under_a_leaf_limit_reaches_the_optimum(kind):
    n_reached = n_bound = 0
    for case in limited_cases(kind, range(12)):
        optimum, objective = case.optimum(), case.solve(AnnealSearch(0.1))[1]
        assert objective >= optimum - 1e-9
        case.max_leaves = None
        n_reached += objective < optimum + 1e-9
        n_bound += case.optimum() < optimum - 1e-9
    assert n_reached >= 11 and n_bound


def test_faint_survival_signal_is_seldom_screened_away():
    gaps = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 25))
        y = {"event": rng.random(400) < 0.3, "time": rng.exponential(size=400)}
        ours, local = (
            OptimalSurvivalTree(2, complexity=0, search=search, random_state=seed)
            .fit(X, pd.DataFrame(y))
            .loss_
            for search in ("anneal", "local")
        )
        gaps.append(ours - local)
    assert np.count_nonzero(np.array(gaps) > 1e-9) <= 1 and np.mean(gaps) < 0
