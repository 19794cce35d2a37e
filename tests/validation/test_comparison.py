"""The rivals of `evaluate_tree`, against other libraries and a DeLong test of our own."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from four_tasks import make, mixed_table, noisy_outcome
from scipy import stats
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, TweedieRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sksurv import metrics as survival_metrics
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from statsmodels.duration.hazard_regression import PHReg
from test_evaluation import TASKS, WEIGHT, cohort, frozen, small

from annealtree import evaluate_tree
from annealtree.core.follow_up import FollowUp
from annealtree.validation.regression import Target, predict_by_regression
from annealtree.validation.rivals import BUILT_IN, predict_by_rival


@pytest.fixture(autouse=True)
def _small_forests(monkeypatch):
    monkeypatch.setattr("annealtree.validation.rivals.N_TREES", 10)


def delong(event, one, other):
    """Return the difference of two AUCs and its standard error, from every pair of rows."""
    wins = [(np.sign(risk[event][:, None] - risk[~event]) + 1) / 2 for risk in (one, other)]
    covariance = sum(
        np.cov([each.mean(axis=k) for each in wins]) / wins[0].shape[1 - k] for k in (0, 1)
    )
    contrast = np.array([1, -1])
    return wins[0].mean() - wins[1].mean(), (contrast @ covariance @ contrast) ** 0.5


@pytest.mark.parametrize("seed", range(1, 6))
def test_the_difference_of_aucs_is_delongs(seed):
    (X0, y0), (X, y) = cohort("binary", 400, 0), cohort("binary", 150 * seed, seed)
    tree, model = small("binary").fit(X0, y0), LogisticRegression().fit(X0, y0)
    points = (2 * X.a + X.c).round().to_numpy()
    result = evaluate_tree(tree, X, y, refit=False, rivals={"model": model, "points": points})
    for name, risk in ("model", model.predict_proba(X)[:, 1]), ("points", points):
        gap, error = delong(y == "yes", tree.predict_proba(X)[:, 1], risk)
        estimate, low, high = result.differences.loc[name, "auc"]
        assert estimate == pytest.approx(gap) == (low + high) / 2
        assert (high - low) / 2 == pytest.approx(stats.t.ppf(0.975, len(y) - 1) * error, rel=0.01)
    assert list(result.differences.loc["points"].index) == ["auc"]
    assert result.table().loc["points", "Brier score ↓"] == ""


def test_models_that_seldom_disagree_get_no_false_certainty():
    tree, X, y = frozen("binary")
    risk = tree.predict_proba(X)[:, 1]
    # These rows show no difference in accuracy, as one sample in seven would if it were 2 in 300.
    gaps = evaluate_tree(tree, X, y, refit=False, rivals={"near": risk + 1e-6}).differences
    estimate, low, high = gaps.loc["near", "accuracy"]
    assert estimate == 0 and 1 / 300 < high == -low < 3 / 300


def test_a_difference_of_means_has_the_paired_t_interval():
    tree, X, y = frozen("regression")
    result = evaluate_tree(tree, X, y, refit=False, rivals={"a": X.a})
    paired = stats.ttest_rel(np.abs(y - tree.predict(X)), np.abs(y - X.a)).confidence_interval()
    assert result.differences.loc["a", "mae"].tolist()[1:] == pytest.approx(list(paired))


def test_an_estimator_is_fitted_on_the_trees_folds_with_their_weights():
    X, y = cohort("regression", 300, 0)
    rivals, weight = {"line": LinearRegression()}, WEIGHT + 0.1
    result = evaluate_tree(small("regression"), X, y, rivals=rivals, sample_weight=weight)
    folds, params = PredefinedSplit(result.folds), {"sample_weight": weight}
    guess = cross_val_predict(LinearRegression(), X, y, cv=folds, params=params)
    rmse = metrics.root_mean_squared_error(y, guess, **params)
    assert result.rivals["line"].scores["estimate"]["rmse"] == pytest.approx(rmse)
    gap = result.scores["estimate"]["rmse"] - rmse
    assert result.differences["estimate"]["line", "rmse"] == pytest.approx(gap)
    assert not hasattr(rivals["line"], "coef_")


@pytest.mark.parametrize("task", TASKS)
def test_a_tree_does_not_differ_from_itself_or_from_a_pipeline_of_itself(task):
    (X, y), tree = cohort(task, 150, 0), small(task)
    options = {"n_folds": 2, "random_state": 0, "counts": np.arange(150) % 3}
    piped = make_pipeline(FunctionTransformer(), tree)
    result = evaluate_tree(tree, X, y, rivals={"same": tree, "piped": piped}, **options)
    assert np.nan_to_num(result.differences) == pytest.approx(0)
    pd.testing.assert_frame_equal(result.rivals["same"].scores, result.scores)
    pd.testing.assert_frame_equal(evaluate_tree(piped, X, y, **options).leaves, result.leaves)


def test_a_pipelines_steps_learn_from_no_held_out_row_and_hide_columns_from_the_rivals():
    X, y = cohort("regression", 200, 0)
    steps = FunctionTransformer(lambda X: X.drop(columns="leak")), StandardScaler()
    piped, X = make_pipeline(*steps, small("regression")), X.assign(leak=y)
    result = evaluate_tree(piped, X, y, rivals="regression", n_folds=2, random_state=0)
    for k, fitted in enumerate(result.trees):
        assert fitted[1].mean_ == pytest.approx(X[result.folds != k].mean()[:3])
    assert result.rivals["regression"].scores["estimate"]["r2"] < 0.99
    new, y_new = cohort("regression", 100, 1)
    result = evaluate_tree(piped.fit(X, y), new := new.assign(leak=0), y_new, refit=False)
    assert result.scores["estimate"]["r2"] == pytest.approx(piped.score(new, y_new))
    result.plot()


def test_scikit_survivals_cox_model_is_scored_as_it_scores_itself():
    (X0, y0), (tree, X, y) = cohort("survival", 400, 0), frozen("survival")
    old, new = (Surv.from_dataframe("event", "time", each) for each in (y0, y))
    cox = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis())
    fitted, times = clone(cox).fit(X0, old), np.arange(1, 11) / 10
    survival = np.array([curve(times) for curve in fitted.predict_survival_function(X)])
    rivals = {"fitted": fitted, "unfitted": cox, "risks": 1 - survival[:, -1], "ours": "regression"}
    options = {"refit": False, "horizon": 1, "training": (X0, y0), "random_state": 0}
    result = evaluate_tree(tree, X, y, rivals=rivals, **options)
    briers = survival_metrics.brier_score(new, new, survival, times)[1]
    expected = {"concordance": fitted.score(X, new), "brier": briers[-1]}
    for name, rival in result.rivals.items():
        found, close = rival.scores["estimate"], 0.02 if name == "ours" else 1e-6
        assert found[list(expected)].to_dict() == pytest.approx(expected, rel=close)
        whole = None if name == "risks" else pytest.approx(briers.mean(), rel=close)
        assert found.get("integrated_brier") == whole


def test_the_regressions_are_those_of_other_libraries():
    rng, n, penalty = np.random.default_rng(0), 200, 0.05
    X, weight = StandardScaler().fit_transform(rng.normal(size=(n, 3))), rng.random(n) + 0.5
    signal, ridge = X[:, 0] - X[:, 1] / 2, penalty * weight.sum()

    def ours(task, y, penalty=penalty, weight=weight, **more):
        target = Target(task, 1.0 * y.reshape(n, -1), weight, np.arange(n), **more)
        return predict_by_regression(X, target, X, 0, penalty)

    y = 100 + 7 * (signal + rng.normal(size=n))
    assert ours("regression", y)[:, 0] == pytest.approx(
        Ridge(ridge).fit(X, y, weight).predict(X), 1e-4
    )
    label = np.digitize(y, [97, 103])
    theirs = LogisticRegression(C=1 / ridge, tol=1e-8).fit(X, label, weight).predict_proba(X)
    assert ours("classification", np.eye(3)[label]) == pytest.approx(theirs, abs=1e-3)
    y = rng.gamma(2, 30 * np.exp(signal / 2))
    for power in 1, 1.5, 2:
        theirs = TweedieRegressor(power=power, alpha=0, tol=1e-8).fit(X, y, weight).predict(X)
        assert ours("regression", y, 0, power=power)[:, 0] == pytest.approx(theirs, rel=1e-3)
    entry, event = rng.random(n).round(2) / 10 + 0.001, rng.random(n) < 0.7
    time = (entry + 0.1 + rng.exponential(np.exp(-signal))).round(1)
    rows = FollowUp(time, event, np.zeros(n, bool), entry)
    found = ours("survival", event, 0, np.ones(n), rows=rows, times=np.ones(1))
    theirs = PHReg(time, X, event, entry).fit().params
    assert np.log(found[:, 0]) == pytest.approx(X @ theirs, abs=2e-3)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_rivals_find_the_true_risks_under_entry_and_competing_causes(name):
    rng, n = np.random.default_rng(0), 12_000
    high, entry = rng.random(n) < 0.5, rng.uniform(-0.5, 1, n).clip(0)
    ends = rng.exponential([np.full(n, 4), np.where(high, 1, 4), np.full(n, 2)])
    ends[0] += entry
    time, end = ends.min(axis=0), ends.argmin(axis=0)
    rows = FollowUp(time, end == 1, end == 2, entry).take(seen := time > entry)
    ones, times, rate = np.ones(seen.sum()), np.array([0.5, 1.5]), np.array([[0.25], [1]])
    target = Target("survival", 1.0 * rows.event[:, None], ones, ones.cumsum(), 0, rows, times)
    found = predict_by_rival(
        name, 1.0 * high[seen, None], target, np.eye(2)[:, 1:], 0, small("survival")
    )
    true = rate / (rate + 0.5) * (1 - np.exp(-times * (rate + 0.5)))
    assert found[:, 1:] == pytest.approx(true, abs=0.03)


@pytest.mark.parametrize("task", ["classification", "regression", "poisson", "survival", "horizon"])
@pytest.mark.filterwarnings("ignore:No training row")
def test_built_in_rivals_take_any_column_and_need_no_scikit_survival(task, monkeypatch):
    for module in ("sksurv", "sksurv.tree", "sksurv.ensemble", "sksurv.linear_model"):
        monkeypatch.setitem(sys.modules, module, None)
    rng, kind = np.random.default_rng(0), {"poisson": "regression", "horizon": "survival"}
    X, signal = mixed_table(300, rng)
    tree, y = small(kind.get(task, task)), noisy_outcome(kind.get(task, task), signal, rng)
    if task == "poisson":
        tree, y = tree.set_params(criterion="poisson"), rng.poisson(np.exp(signal / 2))
    elif task == "horizon":
        tree = small("binary", horizon=float(np.median(y["time"])))
    options = {"n_folds": 2, "random_state": 0, "sample_weight": WEIGHT}
    result = evaluate_tree(tree, X, y, rivals=list(BUILT_IN), **options)
    skill = "r2" if "r2" in result.scores.index else "scaled_brier"
    for rival in result.rivals.values():
        assert list(rival.scores.index) == list(result.scores.index)
        assert rival.scores["estimate"][skill] > 0.03
    labels = [text.get_text() for text in result.plot().legends[0].get_texts()]
    assert labels[:4] == list(result.table().index[:4]) and labels[2:4] == ["CART", "Random forest"]
    assert "forest" in repr(result)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_rivals_do_not_depend_on_the_outcomes_units(name):
    X, y = cohort("regression", 100, 0)
    targets = (
        Target("regression", k * y[:, None], np.ones(100), np.arange(100)) for k in (1, 2**-40)
    )
    plain, tiny = (
        predict_by_rival(name, X.values, t, X.values, 0, small("regression")) for t in targets
    )
    assert plain.std() > 0.5 and tiny * 2**40 == pytest.approx(plain)


def test_cart_keeps_our_limits():
    X, y = cohort("regression", 300, 0)
    target = Target("regression", y[:, None], np.ones(300), np.arange(300))
    for limits, most in ({"max_leaves": 3, "max_depth": None}, 3), ({"max_depth": 1}, 2):
        found = predict_by_rival(
            "cart", X.values, target, X.values, 0, make("regression", **limits)
        )
        assert len(np.unique(found)) == most


def test_every_form_of_prediction_gives_the_same_scores():
    tree, X, y = frozen("binary", pos_label="no")
    chances, said = tree.predict_proba(X), tree.predict(X)
    rivals = {
        "risk": chances[:, 0].tolist(),
        "array": chances,
        "table": pd.DataFrame({"yes": chances[:, 1], "no": chances[:, 0]}),
        "labels": said,
        "flags": said == "no",
        "margin": LinearSVC().fit(*cohort("binary", 400, 0)),
    }
    gaps = evaluate_tree(tree, X, y, refit=False, rivals=rivals).differences
    assert gaps.loc[["risk", "array", "table"]].to_numpy() == pytest.approx(0)
    assert not gaps["estimate"].loc[["labels", "flags"], ["sensitivity", "ppv"]].any()
    assert -0.15 < gaps["estimate"]["margin", "auc"] < 0
    with pytest.warns(UserWarning, match="'other class' ranks the rows backwards"):
        evaluate_tree(tree, X, y, refit=False, rivals={"other class": chances[:, 1]})


@pytest.mark.parametrize("classes", [(0, 1), (-1, 1), (1, 2)])
def test_predictions_that_are_all_classes_are_taken_as_classes(classes):
    (X0, y0), (X, y) = (
        (X, np.take(classes, y == "yes")) for X, y in (cohort("binary", 200, k) for k in (0, 1))
    )
    tree = small("binary", pos_label=classes[0]).fit(X0, y0)
    result = evaluate_tree(tree, X, y, refit=False, rivals={"said": tree.predict(X)})
    assert result.differences["estimate"]["said", "sensitivity"] == 0


def test_a_model_that_learns_its_rows_by_heart_keeps_its_own_interval():
    X, y = cohort("binary", 300, 0)
    rivals = {"nearest": KNeighborsClassifier(1)}
    found = evaluate_tree(small("binary"), X, y, rivals=rivals, random_state=0).rivals["nearest"]
    share, low, high = found.scores.loc["accuracy"]
    assert high - low == pytest.approx(3.92 * (share * (1 - share) / 300) ** 0.5, rel=0.03)


def test_a_threshold_gives_every_model_the_same_decision():
    tree, X, y = frozen("binary")
    event, risk = y == "yes", tree.predict_proba(X)[:, 1]
    result = evaluate_tree(tree, X, y, refit=False, threshold=0.35, rivals={"same": risk})
    found = result.scores["estimate"]
    assert (found.ppv, found.npv) == pytest.approx(
        (event[risk >= 0.35].mean(), 1 - event[risk < 0.35].mean())
    )
    assert found.net_benefit == result.decision_curve["net_benefit"][0.35]
    assert result.differences.to_numpy() == pytest.approx(0)
    assert (
        result.leaves["events"].tolist() == pd.Series(event).groupby(tree.apply(X)).sum().tolist()
    )
    tree, X, y = frozen("survival")
    y = y.assign(event=True)  # so that every outcome is known
    result = evaluate_tree(tree, X, y, refit=False, horizon=1, threshold=0.6, time_unit="years")
    high = tree.predict_cumulative_incidence(X, times=[1])[:, 0] >= 0.6
    assert result.scores["estimate"]["ppv"] == pytest.approx((y.time[high] <= 1).mean())
    assert result.quantity == "risk of the event by 1 year"
    assert f"{(y.time <= 1).sum()} events by the horizon and 300 in all" in result.notes[0]


def test_a_column_that_only_a_rival_reads_is_checked_in_the_second_cohort():
    tree, X, y = frozen("binary")
    options = {"refit": False, "rivals": "regression", "training": cohort("binary", 400, 0)}
    with pytest.warns(UserWarning, match="Column 'c' is missing in"):
        evaluate_tree(tree, X.assign(c=np.nan), y, **options)
    with pytest.raises(ValueError, match=r"'regression' cannot be scored.*'c'"):
        evaluate_tree(tree, X[["a", "b"]], y, **options)


def test_rivals_that_cannot_be_scored_are_named():
    tree, X, y = frozen("binary")
    for message, options in [
        ("'ridge' is no rival", {"rivals": ["ridge"]}),
        ("needs a name", {"rivals": X.a.to_numpy()}),
        ("two of one name", {"rivals": [LinearSVC(), LinearSVC(C=2)]}),
        ("'cart' has no rows to learn from", {"rivals": "cart"}),
        ("'LinearSVC' has no rows", {"rivals": LinearSVC()}),
        ("training must be", {"training": X}),
        ("'a' cannot be scored.* 300 rows", {"rivals": {"a": [0.1, 0.35]}}),
        ("'a' cannot be scored.*missing.* row 0", {"rivals": {"a": X.a.shift()}}),
        ("'a' cannot be scored.*'Yes'", {"rivals": {"a": ["Yes"] * 300}}),
        ("add up to 1", {"rivals": {"a": X[["a", "b"]]}}),
        ("threshold must be", {"threshold": 20}),
        ("time_unit is for", {"time_unit": "days"}),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate_tree(tree, X, y, refit=False, **options)
    with pytest.raises(ValueError, match="Give that as horizon"):
        evaluate_tree(*frozen("survival"), refit=False, rivals={"a": X.a})


@pytest.mark.parametrize("criterion", ["poisson", "gamma", "tweedie"])
def test_rivals_predict_rates_under_the_trees_deviance(criterion):
    rng, X = np.random.default_rng(0), cohort("regression", 500, 0)[0]
    rate, power = np.exp(X.a), {"poisson": 1, "tweedie": 1.5, "gamma": 2}[criterion]
    years = np.ones(500) if criterion == "gamma" else rng.uniform(0.2, 3, 500)
    y = rng.gamma(3, rate / 3) if criterion == "gamma" else rng.poisson(rate * years)
    by = {} if criterion == "gamma" else {"exposure": years}
    tree, glm = small("regression", criterion=criterion), TweedieRegressor(power=power, alpha=0)
    rivals = {"true": rate, "glm": glm, "line": LinearRegression()} | {k: k for k in BUILT_IN}
    rivals["piped"] = make_pipeline(FunctionTransformer(), tree)
    result = evaluate_tree(tree, X, y, rivals=rivals, n_folds=2, random_state=0, **by)
    found = {
        k: each.scores["estimate"][f"{criterion}_deviance"] for k, each in result.rivals.items()
    }
    true = metrics.mean_tweedie_deviance(y / years, rate, sample_weight=years, power=power)
    assert found["true"] == pytest.approx(true)
    assert found["regression"] == pytest.approx(found["glm"], rel=0.04)
    assert found["cart"] < 2 * true and found["forest"] < 2 * true
    assert np.isnan(found["line"])  # it predicts some rates below 0
    assert np.nan_to_num(result.differences.loc["piped"]) == pytest.approx(0)


def test_predictions_in_another_order_are_refused_before_any_fit(monkeypatch):
    tree, X, y = frozen("binary")
    monkeypatch.delattr("annealtree.validation.evaluation.cross_validate")
    with pytest.raises(ValueError, match=r"rival 'score' .* index of X in another order"):
        evaluate_tree(tree, X, y, rivals={"score": X.a.sort_values()})


@pytest.mark.parametrize("task", ["binary", "survival"])
def test_stages_and_percentages_only_rank_and_a_rule_states_no_risk(task):
    tree, X, y = frozen(task)
    stage = pd.cut(X.a, 3, labels=["low", "mid", "high"])
    rivals = {"stage": stage, "percent": 20 + 30 * stage.cat.codes, "rule": X.a > 0}
    options = {"refit": False, "threshold": 0.3, "horizon": 1 if task == "survival" else None}
    result = evaluate_tree(tree, X, y, rivals=rivals, **options)
    assert result.rivals["stage"].scores.equals(result.rivals["percent"].scores)
    assert "'stage', 'percent' are not risks from 0 to 1" in " ".join(result.notes)
    rule = result.rivals["rule"]
    assert {"sensitivity", "auc", "net_benefit"} <= set(rule.scores.index)
    assert "brier" not in result.differences.loc["rule"].index and rule.calibration.empty
    legend = result.plot().legends[0]
    assert [text.get_text() for text in legend.get_texts()][:2] == ["Tree", "rule"]
    plt.close("all")


@pytest.mark.parametrize("task", ["binary", "classification", "survival"])
def test_built_in_rivals_lean_as_class_weight_makes_the_tree_lean(task):
    (X0, y0), (X, y) = cohort(task, 400, 0), cohort(task, 300, 1)
    X0, X = (table[["a"]] > 0.5 for table in (X0, X))  # so CART has the tree's leaves
    options = {"class_weight": "balanced", "shrinkage": 0, "max_depth": 1, "complexity": 0}
    tree = make("classification", horizon=0.3 if task == "survival" else None, **options)
    result = evaluate_tree(tree.fit(X0, y0), X, y, refit=False, rivals="cart", training=(X0, y0))
    gaps = result.differences.loc["cart", "estimate"]
    assert gaps["accuracy"] == 0
    assert gaps["brier"] == pytest.approx(0, abs=3e-3 if task == "survival" else 1e-9)


def test_a_second_cohorts_gaps_are_laid_to_the_models_that_read_them():
    X0, y0 = cohort("binary", 400, 0)
    tree, (X, y) = small("binary", max_depth=1).fit(X0, y0), cohort("binary", 300, 1)
    X.loc[:240, ["a", "c"]] = np.nan
    with pytest.warns(UserWarning, match="is missing in 241 of 300") as caught:
        evaluate_tree(tree, X, y, refit=False, rivals="regression", training=(X0, y0))
    said = [(str(each.message)[:10], "rivals" in str(each.message)) for each in caught]
    assert said == [("Column 'a'", False), ("Column 'c'", True)]
