"""A trace is the real search: it agrees with `fit`, and its trees with their own predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from annealtree import (
    OptimalPolicyTree,
    OptimalSurvivalTree,
    OptimalTreeClassifier,
    OptimalTreeRegressor,
    ThesisSearch,
)
from annealtree.study.annealing import figures
from annealtree.study.annealing.trace import Trace

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(150, 3)), columns=["a", "$b$", "c"])
SIGNAL = X["a"] * X["c"] + RNG.normal(size=150)
X["site"] = RNG.choice(list("pqrs"), 150)
X.loc[::9, "$b$"] = np.nan
OUTCOMES = {
    OptimalTreeRegressor: SIGNAL,
    OptimalTreeClassifier: SIGNAL > 0,
    OptimalPolicyTree: pd.DataFrame({"one": SIGNAL, "other": -SIGNAL}),
    OptimalSurvivalTree: pd.DataFrame({"time": np.exp(SIGNAL), "event": np.arange(150) % 4 > 0}),
}


def make(kind=OptimalTreeRegressor, schedule="geometric", **changes):
    model = kind(3, complexity=0.002, min_samples_leaf=5, random_state=1, n_jobs=1)
    return model.set_params(**{"search": ThesisSearch(6, schedule)} | changes)


@pytest.fixture(scope="module")
def trace():
    return Trace(make(), X, SIGNAL)


@pytest.mark.parametrize("schedule", ["geometric", "logarithmic", "linear"])
@pytest.mark.parametrize("kind", OUTCOMES)
def test_the_trace_passes_through_every_improvement_of_the_fit(kind, schedule):
    model = make(kind, schedule)
    trace, fitted = Trace(model, X, OUTCOMES[kind]), clone(model).fit(X, OUTCOMES[kind])
    assert trace.best.min() == pytest.approx(fitted.objective_, abs=1e-12)
    after_local_search = fitted.history_[fitted.history_[:, 1] < trace.objectives.loc[0, -3], 1]
    assert all(np.isclose(trace.best, value, atol=1e-12).any() for value in after_local_search)
    assert not hasattr(model, "tree_")


@pytest.mark.parametrize("chain", [-3, -1, 0, 5])
def test_a_snapshot_has_the_objective_that_its_predictions_give(trace, chain):
    for step in (0, 1, 7, 30, 89):
        tree = trace.tree(chain, step)
        loss = np.mean((tree.predict(X) - SIGNAL) ** 2) / np.var(SIGNAL)
        assert loss + 0.002 * tree.n_splits_ == pytest.approx(trace.objectives.loc[step, chain])


def test_only_accepted_moves_change_the_objective_and_some_go_uphill(trace):
    moves = trace.moves
    assert (moves.loc[~moves["accepted"], "change"] == 0).all()
    assert (moves["change"] > 0).any() and set(moves["depth"]) == {0, 1, 2}
    total = trace.objectives.iloc[-1] - trace.objectives.iloc[0]
    np.testing.assert_allclose(moves.groupby("chain")["change"].sum(), total, atol=1e-10)


@pytest.mark.parametrize(
    "change",
    [
        {"search": "anneal"},
        {"complexity": "auto"},
        {"max_leaves": 4},
        {"robustness": 0.1},
        {"max_split_features": 2},
        {"time_limit": 5},
    ],
    ids=str,
)
def test_a_fit_that_does_more_is_refused_by_name(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        Trace(make(**change), X, SIGNAL)


def test_nothing_to_trace_and_no_such_step_are_refused(trace):
    with pytest.raises(ValueError, match="One leaf already fits"):
        Trace(make(), X, np.ones(150))
    with pytest.raises(ValueError, match="chain must be from -3 to 5, and step from 0 to 89"):
        trace.tree(0, 90)


def test_the_snapshots_mark_only_the_splits_that_changed(trace):
    first, same, later = figures.snapshots_figure(trace, 0, [0, 0, 89]).axes
    marked = [
        sum(t.get_color() == figures.COLOURS[1] for t in ax.texts) for ax in (first, same, later)
    ]
    assert marked[:2] == [0, 0] and marked[2] > 0
    rows = [int(text.get_text()) for text in later.texts if text.get_text().isdigit()]
    leaves = trace.tree(0, 89).apply(X)
    assert rows == np.unique(leaves, return_counts=True)[1].tolist()


def test_the_figures_draw_the_traced_values(trace):
    top = figures.chain_figure(trace, 2, {"greedy": 0.9}).axes[0]
    lines = {line.get_label(): line.get_ydata() for line in top.lines}
    np.testing.assert_array_equal(lines["chain 2"], trace.objectives[2])
    cooling = figures.schedules_figure({"geometric": trace}).axes[0].lines[0]
    np.testing.assert_allclose(cooling.get_ydata(), 0.95 ** np.arange(1, 90))
    fitted = make().fit(X, SIGNAL)
    (line,) = figures.history_figure({"thesis": fitted}, {"thesis": 1e3}).axes[0].lines
    assert line.get_xydata()[-1] == pytest.approx([1e3, fitted.objective_])
