"""Any learner serves as an inner model, and gets the weights and the groups."""

import numpy as np
import pandas as pd
import pytest
from four_tasks import make
from policy_cases import evaluate, linear, simulate, stump
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeRegressor

from annealtree import OptimalPolicyTree, prognostic_match

DATA = simulate(240)
EXTRAS = {"sample_weight": 1 + 9 * (DATA[2] > 0), "groups": np.arange(240) // 4}


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def search(model, **options):
    return GridSearchCV(model, {}, **{"cv": 2, "error_score": "raise"} | options)


LINES = {
    "search": search(LinearRegression()),
    "search by groups": search(LinearRegression(), cv=GroupKFold(2), scoring="r2"),
    "search of a pipeline": search(scaled(LinearRegression())),
    "pipeline of a search": scaled(search(LinearRegression())),
    "vote": VotingRegressor([("a", scaled(LinearRegression())), ("b", LinearRegression())]),
    "transformed": TransformedTargetRegressor(LinearRegression(), transformer=StandardScaler()),
}


@pytest.mark.parametrize("name", LINES)
@pytest.mark.parametrize("routing", [False, True])
def test_a_wrapped_line_gives_the_weighted_lines_rewards(name, routing):
    plain = linear(random_state=0).fit_predict(*DATA, **EXTRAS)
    with config_context(enable_metadata_routing=routing):
        wrapped = linear(outcome_model=LINES[name], random_state=0).fit_predict(*DATA, **EXTRAS)
    np.testing.assert_allclose(wrapped, plain, atol=1e-8)


@pytest.mark.parametrize("extras", [{}, EXTRAS])
@pytest.mark.parametrize("routing", [False, True])
def test_stacks_and_our_own_trees_serve(extras, routing):
    parts = [("line", scaled(Ridge())), ("tree", make("regression", max_depth=1))]
    chances = [("line", LogisticRegression()), ("tree", make("classification", max_depth=1))]
    models = {
        "outcome_model": StackingRegressor(parts, cv=2),
        "propensity_model": StackingClassifier(chances, cv=2),
    }
    with config_context(enable_metadata_routing=routing):
        stacked = linear(**models, n_folds=2, random_state=0).fit(*DATA, **extras)
    assert stacked.diagnostics()["outcome_r2"].min() > 0.1


@pytest.mark.parametrize("wrap", [lambda model: model, search])
def test_an_ensemble_that_cannot_pass_groups_to_our_tree_serves(wrap):
    tree = make("regression", max_depth=2)
    for model in AdaBoostRegressor(tree, n_estimators=2), StackingRegressor([("a", tree)], cv=2):
        estimator = linear(outcome_model=wrap(model), n_folds=2, random_state=0)
        assert estimator.fit(*DATA, groups=EXTRAS["groups"]).expected_.std().min() > 0


@pytest.mark.parametrize("extras", [{}, EXTRAS])
def test_searches_serve_for_chances_doses_and_matching(extras):
    X, treatment, outcome = DATA
    for wrapped in search(LogisticRegression()), CalibratedClassifierCV(LogisticRegression(), cv=2):
        estimator = linear(outcome_model=wrapped, propensity_model=wrapped, random_state=0)
        estimator.fit(X, treatment, outcome > 0, **extras)
        assert estimator.diagnostics()["outcome_auc"].min() > 0.6
    dose = np.random.default_rng(1).uniform(0, 1, 240)
    plain, searched = (
        linear(doses=[0.2, 0.8], propensity_model=m, random_state=0).fit(X, dose, outcome, **extras)
        for m in (Ridge(), search(Ridge()))
    )
    np.testing.assert_allclose(searched.rewards_, plain.rewards_)
    options = {"treated": "none", "groups": extras.get("groups"), "random_state": 0}
    fewer = np.where(np.arange(240) < 120, "drug", treatment)
    plain, searched = (
        prognostic_match(X, fewer, outcome, model=m, **options) for m in (Ridge(), search(Ridge()))
    )
    np.testing.assert_allclose(searched.score, plain.score)


@pytest.mark.parametrize("kind", ["tree", "cox"])
def test_a_wrapped_survival_model_gives_its_own_rewards(kind):
    X, treatment, outcome = DATA
    times = pd.DataFrame({"time": np.exp(outcome), "event": np.arange(240) % 5 > 0})
    model, extras = make("survival", max_depth=1, min_samples_leaf=10), EXTRAS
    if kind == "cox":
        model, extras = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis(), {}
    plain, *wrapped = (
        linear(outcome_model=m, horizon=1, random_state=0).fit(X, treatment, times, **extras)
        for m in (model, make_pipeline(model), search(make_pipeline("passthrough", model)))
    )
    assert plain.diagnostics()["harrell_c"].min() > 0.55
    for estimator in wrapped:
        np.testing.assert_allclose(estimator.rewards_, plain.rewards_)


def test_a_search_among_inner_models_keeps_groups_whole():
    rng = np.random.default_rng(0)
    groups = rng.permutation(600) // 10
    X, outcome = rng.normal(size=(60, 2))[groups], rng.normal(size=60)[groups]
    grid = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 60]}, cv=3)
    estimator = linear(method="direct", outcome_model=grid, propensity=0.5, propensity_model=None)
    rewards = estimator.set_params(random_state=0).fit_predict(
        X, np.arange(600) % 2, outcome, groups=groups
    )
    # One neighbour would win if a group's copies met, and its predictions are others' outcomes.
    assert not np.isin(rewards, outcome).any()


def test_a_model_that_takes_no_weights_is_named():
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no sample_weight"):
        linear(outcome_model=search(scaled(KNeighborsRegressor()))).fit(*DATA, **EXTRAS)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [2, GroupKFold(2)])
def test_a_tree_inside_a_search_gets_whole_groups_weights_and_treatments(routing, cv, monkeypatch):
    calls, fit = [], OptimalPolicyTree._fit

    def spy(self, X, y, sample_weight, **given):
        calls.append((X.index, sample_weight, given["groups"], given["treatment"]))
        return fit(self, X, y, sample_weight, **given)

    monkeypatch.setattr(OptimalPolicyTree, "_fit", spy)
    with config_context(enable_metadata_routing=routing):
        evaluate(search(stump(), cv=cv), *DATA, **EXTRAS)
    assert len(calls) == 9
    for rows, weight, groups, treatment in calls:
        assert set(np.bincount(groups)) <= {0, 4} and np.ptp(groups.reshape(-1, 4), 1).max() == 0
        assert weight.tolist() == (EXTRAS["sample_weight"][rows] / 10).tolist()
        assert treatment.tolist() == DATA[1][rows].tolist()


def test_a_model_that_a_search_swaps_in_gets_the_weights_and_the_seed():
    pipeline = Pipeline([("scale", StandardScaler()), ("last", Ridge())])
    model = GridSearchCV(pipeline, {"last": [LinearRegression()]}, cv=2, error_score="raise")
    swapped = linear(outcome_model=model, random_state=0).fit_predict(*DATA, **EXTRAS)
    plain = linear(random_state=0).fit_predict(*DATA, **EXTRAS)
    np.testing.assert_allclose(swapped, plain, atol=1e-8)
    model.set_params(param_grid={"last": [ExtraTreeRegressor(max_depth=2)]})
    first, second = (linear(outcome_model=model, random_state=0).fit_predict(*DATA) for _ in "12")
    assert first.equals(second)
