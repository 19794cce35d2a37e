"""`evaluate_tree` and `split_stability`, against other implementations and simulated truths."""

import numpy as np
import pandas as pd
import pytest
from four_tasks import each_task, make, mixed_table, noisy_outcome
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sksurv import metrics as survival_metrics
from sksurv.nonparametric import cumulative_incidence_competing_risks, kaplan_meier_estimator
from sksurv.util import Surv

from annealtree import evaluate_tree, split_stability
from annealtree.core import scores
from annealtree.core.follow_up import FollowUp

TASKS = ["binary", "classification", "regression", "survival"]


def cohort(task, n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    signal = (X.a + 0.6 * X.b).to_numpy()
    if task == "binary":
        return X, np.where(rng.random(n) < expit(signal - 0.5), "yes", "no")
    if task == "survival":
        time, leaves = rng.exponential(np.exp(-signal / 2)), rng.exponential(2, n)
        return X, pd.DataFrame({"time": np.minimum(time, leaves), "event": time <= leaves})
    return X, noisy_outcome(task, signal, rng)


def small(task, **params):
    task = "classification" if task == "binary" else task
    return make(task, **{"max_depth": 2, "min_samples_leaf": 25} | params)


def frozen(task, **params):
    return small(task, **params).fit(*cohort(task, 400, 0)), *cohort(task, 300, 1)


def estimates(result, names):
    return result.scores["estimate"][list(names)].to_dict()


def wilson(hits):
    found = stats.binomtest(int(np.sum(hits)), len(hits)).proportion_ci(method="wilson")
    return np.mean(hits), *found


def slope(risk, event, weight=None):
    model = LogisticRegression(C=1e12, tol=1e-10).fit(logit(risk)[:, None], event, weight)
    return model.coef_[0, 0]


WEIGHT = np.random.default_rng(2).integers(0, 4, 300) / 7


def test_two_classes_agree_with_scikit_learn():
    tree, X, y = frozen("binary")
    result = evaluate_tree(tree, X, y, refit=False, sample_weight=WEIGHT)
    event, risk, said = y == "yes", tree.predict_proba(X)[:, 1], tree.predict(X) == "yes"
    by = {"sample_weight": WEIGHT}
    expected = {
        "accuracy": tree.score(X, y, WEIGHT),
        "sensitivity": metrics.recall_score(event, said, **by),
        "specificity": metrics.recall_score(~event, ~said, **by),
        "ppv": metrics.precision_score(event, said, **by),
        "npv": metrics.precision_score(~event, ~said, **by),
        "f1": metrics.f1_score(event, said, **by),
        "auc": metrics.roc_auc_score(event, risk, **by),
        "brier": metrics.brier_score_loss(event, risk, **by),
        "scaled_brier": metrics.r2_score(event, risk, **by),
        "observed_over_expected": WEIGHT @ event / (WEIGHT @ risk),
        "calibration_slope": slope(risk, event, WEIGHT),
    }
    assert result.scores["estimate"].to_dict() == pytest.approx(expected, rel=1e-5)
    for threshold in (0.1, 0.45):
        treated, odds = risk >= threshold, threshold / (1 - threshold)
        benefits = [WEIGHT @ (t & event) - odds * WEIGHT @ (t & ~event) for t in (treated, True)]
        found = result.decision_curve.loc[threshold, ["net_benefit", "treat_all"]]
        assert found.tolist() == pytest.approx(np.array(benefits) / WEIGHT.sum())


def test_intervals_are_wilsons_and_delongs():
    tree, X, y = frozen("binary")
    result, leaf = evaluate_tree(tree, X, y, refit=False), tree.apply(X)
    event, risk = y == "yes", tree.predict_proba(X)[:, 1]
    assert tuple(result.scores.loc["accuracy"]) == pytest.approx(wilson(tree.predict(X) == y))
    for node, row in result.leaves.iterrows():
        assert (row.rows, row.predicted) == ((leaf == node).sum(), risk[leaf == node][0])
        assert (row.observed, row.low, row.high) == pytest.approx(wilson(event[leaf == node]))
    wins = (np.sign(risk[event][:, None] - risk[~event]) + 1) / 2
    delong = sum(wins.mean(axis=k).var(ddof=1) / wins.shape[1 - k] for k in (0, 1)) ** 0.5
    _, low, high = result.scores.loc["auc"]
    assert high - low == pytest.approx(2 * 1.96 * delong, rel=0.02)


def test_many_classes_agree_with_scikit_learn():
    tree, X, y = frozen("classification")
    result = evaluate_tree(tree, X, y, refit=False, sample_weight=WEIGHT)
    proba, by = tree.predict_proba(X), {"sample_weight": WEIGHT}
    truth = y[:, None] == tree.classes_
    expected = {
        "accuracy": tree.score(X, y, WEIGHT),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, tree.predict(X), **by),
        "auc": metrics.roc_auc_score(y, proba, multi_class="ovr", **by),
        "brier": 3 * metrics.mean_squared_error(truth, proba, **by),
        "scaled_brier": metrics.r2_score(truth, proba, multioutput="variance_weighted", **by),
    }
    assert result.scores["estimate"].to_dict() == pytest.approx(expected)
    assert result.decision_curve is None
    for node, row in result.leaves.iterrows():
        own = tree.apply(X) == node
        assert row.observed == pytest.approx(
            np.average(y[own] == row["class"], weights=WEIGHT[own])
        )


def test_regression_agrees_with_scikit_learn():
    (X0, y0), (X, y) = cohort("regression", 400, 0), cohort("regression", 300, 1)
    y0, y = (np.floor(np.exp(values / 2)) for values in (y0, y))
    tree = small("regression", criterion="poisson").fit(X0, y0)
    guess, by = tree.predict(X), {"sample_weight": WEIGHT}
    expected = {
        "r2": metrics.r2_score(y, guess, **by),
        "rmse": metrics.root_mean_squared_error(y, guess, **by),
        "mae": metrics.mean_absolute_error(y, guess, **by),
        "observed_minus_expected": np.average(y - guess, weights=WEIGHT),
        "calibration_slope": np.polyfit(guess, y, 1, w=WEIGHT**0.5)[0],
        "poisson_deviance": metrics.mean_poisson_deviance(y, guess, **by),
    }
    result = evaluate_tree(tree, X, y, refit=False, **by)
    assert result.scores["estimate"].to_dict() == pytest.approx(expected)
    tree = small("regression").fit(X0, y0)
    for node, row in evaluate_tree(tree, X, y, refit=False).leaves.iterrows():
        interval = stats.ttest_1samp(y[tree.apply(X) == node], 0).confidence_interval()
        assert (row.low, row.high) == pytest.approx(tuple(interval))


def test_survival_agrees_with_scikit_survival():
    tree, X, y = frozen("survival")
    result = evaluate_tree(tree, X, y, refit=False, horizon=1)
    packed, times = Surv.from_dataframe("event", "time", y), np.arange(1, 11) / 10
    survival = tree.predict_survival_function(X, times=times)
    briers = survival_metrics.brier_score(packed, packed, survival, times)[1]
    risk = 1 - survival[:, -1]

    def kaplan_meier(rows):
        time, curve, band = kaplan_meier_estimator(y.event[rows], y.time[rows], conf_type="log-log")
        at = np.searchsorted(time, 1) - 1
        return 1 - curve[at], 1 - band[1, at], 1 - band[0, at]

    expected = {
        "concordance": survival_metrics.concordance_index_censored(
            y.event, y.time, tree.predict(X)
        )[0],
        "integrated_brier": briers.mean(),
        "auc": survival_metrics.cumulative_dynamic_auc(packed, packed, risk, [1])[0][0],
        "brier": briers[-1],
        "observed_over_expected": kaplan_meier(y.time > 0)[0] / risk.mean(),
    }
    assert estimates(result, expected) == pytest.approx(expected)
    for node, row in result.leaves.iterrows():
        assert row.predicted == risk[tree.apply(X) == node][0]
        assert (row.observed, row.low, row.high) == pytest.approx(
            kaplan_meier(tree.apply(X) == node)
        )
    assert 0.3 < evaluate_tree(tree, X, y, refit=False).horizon <= y.time.median()


@pytest.mark.parametrize("classifier", [False, True])
def test_competing_causes_and_delayed_entry_give_the_true_risks(classifier):
    def draw(n, seed, late):
        rng = np.random.default_rng(seed)
        high = rng.random(n) < 0.5
        ends = np.array(
            [rng.exponential(4, n), rng.exponential(np.where(high, 1, 4)), rng.exponential(2, n)]
        )
        entry = late * rng.uniform(-0.5, 1, n).clip(0)
        ends[0] += entry
        y = pd.DataFrame({"time": ends.min(axis=0), "event": ends.argmin(axis=0), "entry": entry})
        return pd.DataFrame({"high": high})[y.time > entry], y[y.time > entry]

    kind, own = ("binary", {"horizon": 1.5}) if classifier else ("survival", {})
    tree = small(kind, max_depth=1, cause=1, **own).fit(*draw(1000, 0, False))
    X, y = draw(600, 1, False)
    for node, row in evaluate_tree(tree, X, y, refit=False, horizon=1.5).leaves.iterrows():
        rows = y[tree.apply(X) == node]
        time, incidence = cumulative_incidence_competing_risks(rows.event, rows.time)
        assert row.observed == pytest.approx(incidence[1, np.searchsorted(time, 1.5) - 1])
    result = evaluate_tree(tree, *draw(20_000, 2, True), refit=False, horizon=1.5)
    rate = np.array([0.25, 1])
    true, said = rate / (rate + 0.5) * (1 - np.exp(-1.5 * (rate + 0.5))), result.leaves.predicted
    assert result.leaves.observed.tolist() == pytest.approx(true, abs=0.02)
    expected = {"brier": np.mean(true * (1 - true) + (true - said) ** 2)}
    expected["observed_over_expected"] = true.mean() / said.mean()
    assert estimates(result, expected) == pytest.approx(expected, rel=0.025)


@pytest.mark.parametrize("seed", range(10))
def test_concordance_and_its_influence_match_a_count_of_all_pairs(seed):
    rng, n = np.random.default_rng(seed), 40
    time, end = rng.integers(1, 9, n).astype(float), rng.integers(0, 3, n)
    rows = FollowUp(time, end == 1, end == 2, time - rng.integers(1, 9, n))
    risk, weight, fold = rng.integers(0, 2 + 3 * seed, n), rng.random(n), rng.integers(0, 2, n)
    later = (time > time[:, None]) | (time == time[:, None]) & (end == 0) | (end == 2)
    pair = (end == 1)[:, None] & later & (rows.entry < time[:, None]) & (fold == fold[:, None])
    agree = pair * (np.sign(risk[:, None] - risk) + 1) / 2

    def counted(weight):
        return weight @ agree @ weight / (weight @ pair @ weight)

    found = scores.concordance(rows, risk, weight, fold)
    slopes = [(counted(weight * (1 + 1e-6 * row)) - counted(weight)) / 1e-6 for row in np.eye(n)]
    assert found.value == pytest.approx(counted(weight))
    assert found.influence == pytest.approx(slopes, abs=1e-6)


@pytest.mark.parametrize("task", TASKS)
def test_each_fold_is_scored_by_a_tree_that_never_saw_it(task):
    X, y = cohort(task, 240, 0)
    tree, groups = small(task, min_samples_leaf=15), np.arange(240) // 3
    by = {"horizon": 0.4} if task == "survival" else {}
    result = evaluate_tree(tree, X, y, groups=groups, n_folds=3, random_state=0, **by)
    assert (
        not hasattr(tree, "tree_")
        and (pd.Series(result.folds).groupby(groups).nunique() == 1).all()
    )
    for k, fitted in enumerate(result.trees):
        train, test = result.folds != k, result.folds == k
        alone = clone(tree).fit(X[train], y[train], groups=groups[train])
        assert fitted.export_text() == alone.export_text()
        alone = evaluate_tree(fitted, X[test], y[test], refit=False, groups=groups[test], **by)
        columns = ["rows", "predicted", "observed", "low", "high"]
        assert result.leaves.loc[k][columns].to_numpy() == pytest.approx(
            alone.leaves[columns].to_numpy(), nan_ok=True
        )
    assert result.calibration["rows"].sum() == 240 and "80 groups" in repr(result)
    assert len(result.plot().axes) == (2 if task in ("binary", "survival") else 1)
    again = evaluate_tree(tree, X, y, groups=groups, n_folds=3, random_state=0, **by)
    pd.testing.assert_frame_equal(again.scores, result.scores)


def test_noise_earns_no_score_even_from_copies_of_rows():
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.normal(size=(150, 4)), 2, axis=0), np.repeat(rng.random(150) < 0.3, 2)
    result = evaluate_tree(make("classification", max_depth=12), X, y, random_state=0)
    assert result.scores["low"]["auc"] < 0.5 < result.scores["high"]["auc"]
    assert "150 groups of copies" in result.notes[0]
    one_leaf = evaluate_tree(make("classification", max_depth=0), X[::2], y[::2], random_state=0)
    assert tuple(one_leaf.scores.loc["auc"]) == pytest.approx((0.5, 0.5, 0.5))
    assert one_leaf.scores.loc["calibration_slope"].isna().all()
    one_leaf.plot()


@pytest.mark.parametrize("task", TASKS)
def test_weights_repeat_rows_and_groups_of_copies_add_no_certainty(task):
    tree, X, y = frozen(task)
    by = {"refit": False} | ({"horizon": 0.7} if task == "survival" else {})
    rows = np.repeat(np.arange(300), (7 * WEIGHT).round().astype(int))
    weighted = evaluate_tree(tree, X, y, sample_weight=WEIGHT, **by)
    y = y.iloc[rows] if task == "survival" else y[rows]
    repeated = evaluate_tree(tree, X.iloc[rows], y, groups=rows, **by)
    assert repeated.scores.to_numpy() == pytest.approx(weighted.scores.to_numpy(), rel=0.01)
    ends = ["observed", "low", "high"]
    assert repeated.leaves[ends].to_numpy() == pytest.approx(
        weighted.leaves[ends].to_numpy(), abs=0.03
    )


@pytest.mark.parametrize("task", TASKS)
def test_intervals_cover_the_score_on_a_huge_cohort(task):
    tree, by = frozen(task)[0], {"refit": False} | ({"horizon": 0.7} if task == "survival" else {})
    truth = evaluate_tree(tree, *cohort(task, 30_000, 1), **by)
    true = np.append(truth.scores["estimate"], truth.leaves["observed"])
    runs = [evaluate_tree(tree, *cohort(task, 250, seed), **by) for seed in range(2, 42)]
    ends = np.array([pd.concat([run.scores, run.leaves])[["low", "high"]] for run in runs])
    covered = (ends[..., 0] <= true) & (true <= ends[..., 1])
    assert 0.91 < covered.mean() < 0.99 and covered.mean(axis=0).min() >= 0.8


def test_a_second_cohort_may_lack_leaves_columns_and_classes():
    tree, X, y = frozen("binary")
    kept = (tree.apply(X) != 2) & (y == "no")
    result = evaluate_tree(tree, X[kept][["b", "a"]].assign(other="x"), y[kept], refit=False)
    assert result.leaves["rows"][2] == 0 and np.isnan(result.leaves["observed"][2])
    assert result.leaves["predicted"][2] == tree.export_rules()["probability[yes]"][2]
    assert result.scores["estimate"][["auc", "sensitivity", "scaled_brier"]].isna().all()
    row = result.leaves.loc[3]
    assert (row.observed, row.low, row.high) == pytest.approx(wilson(np.zeros(row.rows)))
    result.plot()
    tree, X, y = frozen("classification")
    with pytest.warns(UserWarning, match="'odd'.*count as errors"):
        result = evaluate_tree(tree, X, y := np.where(X.c > 1, "odd", y), refit=False)
    assert result.scores["estimate"]["accuracy"] == pytest.approx(np.mean(tree.predict(X) == y))


@pytest.mark.filterwarnings("ignore:Some rows had under")
def test_a_risk_that_follow_up_does_not_reach_is_not_made_up():
    tree, X, y = frozen("survival")
    short = (tree.apply(X) == 2) & (y.time > 0.3)
    y = y.assign(time=y.time.mask(short, 0.3), event=y.event & ~short)
    with pytest.warns(UserWarning, match="follow-up does not cover"):
        result = evaluate_tree(tree, X, y, refit=False, horizon=1)
    assert result.leaves["observed"].isna().tolist() == [True, False, False, False]
    cut = y.assign(time=y.time.clip(upper=0.5), event=y.event & (y.time < 0.5))
    with pytest.warns(UserWarning, match="No training row of leaf 0"):
        stump = small("survival", max_depth=0).fit(X, cut)
        evaluate_tree(stump, *cohort("survival", 200, 3), refit=False, horizon=1)


@pytest.mark.parametrize("task", [*TASKS, "horizon"])
def test_the_training_rows_are_recognised(task):
    X, y = cohort("survival" if task == "horizon" else task, 200, 0)
    tree = small("binary", horizon=0.5) if task == "horizon" else small(task, shrinkage=9)
    with pytest.warns(UserWarning, match="rows that the tree was fitted on"):
        evaluate_tree(tree.fit(X, y), X, y, refit=False)


def test_wrong_questions_are_explained():
    tree, X, y = frozen("binary")
    survival, _, times = frozen("survival")
    for message, arguments, options in [
        ("evaluate_policy", (make("policy"), X, y), {}),
        ("tree estimators", (LogisticRegression(), X, y), {}),
        ("horizon is for", (tree, X, y), {"horizon": 3}),
        ("its own horizon", (small("binary", horizon=1), X, times), {"horizon": 2}),
        ("earlier horizon", (survival, X, times.assign(event=times.time < 1)), {"horizon": 99}),
        ("later horizon", (survival, X, times), {"horizon": 1e-9}),
        ("'Yes'", (tree, X, np.where(y == "yes", "Yes", y)), {"refit": False}),
        ("refit must be", (tree, X, y), {"refit": "no"}),
        ("3 groups cannot fill", (tree, X, y), {"groups": np.arange(300) % 3}),
        ("300 rows but y has 299", (tree, X, y[1:]), {}),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate_tree(*arguments, **options)
    with pytest.raises(NotFittedError):
        evaluate_tree(clone(tree), X, y, refit=False)


@pytest.mark.parametrize("task", ["classification", "regression", "survival"])
@pytest.mark.filterwarnings("ignore:No training row")
def test_any_kind_of_column_can_be_cross_validated(task):
    rng = np.random.default_rng(0)
    X, signal = mixed_table(200, rng)
    y = noisy_outcome(task, signal, rng)
    found = evaluate_tree(small(task), X, y, n_folds=2, random_state=0).scores
    assert (found["low"] <= found["estimate"]).all() and (found["estimate"] <= found["high"]).all()


@each_task
def test_a_planted_split_always_returns(task):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 12))).add_prefix("x").assign(site=list("abcd") * 50)
    y = noisy_outcome(task, np.where(X.site.isin(["a", "c"]), 2.0, -1.0), rng)
    tree = make(task, max_depth=1)
    planted = split_stability(tree, X, y, n_resamples=5, random_state=0)
    assert planted[["depth", "similar", "same_feature"]].to_numpy().tolist() == [[0, 1, 1]]
    assert not hasattr(tree, "tree_") and planted["split"][0].startswith("site in")
    # A fitted tree may number its columns and levels in another way than the new ones.
    other = X.assign(site=X.site.replace("a", "d"))[X.columns[::-1]]
    y = noisy_outcome(task, np.where(other.site == "c", 2.0, -1.0), rng)
    assert split_stability(tree.fit(X, y), other, y, n_resamples=2)["same_feature"].tolist() == [1]


def test_splits_on_noise_return_far_less_often():
    tables = np.random.default_rng(0).normal(size=(8, 200, 13))
    tree, options = make("regression", max_depth=1), {"n_resamples": 5, "random_state": 0}
    found = pd.concat(split_stability(tree, t[:, 1:], t[:, 0], **options) for t in tables)
    assert found["similar"].mean() < 0.6


def test_stability_draws_whole_groups_and_gives_the_thresholds():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(40, 12)), rng.normal(size=40), np.repeat(np.arange(40), 15)
    tree, copied = make("regression", max_depth=1), (X[groups], y[groups])
    assert split_stability(tree, *copied, random_state=0)["similar"][0] >= 0.8
    assert split_stability(tree, *copied, groups=groups, random_state=0)["similar"][0] <= 0.6
    x = np.arange(300.0)[:, None] % 10
    assert split_stability(tree, x, x[:, 0] >= 4, n_resamples=3)["thresholds"][0] == "4"
    assert split_stability(make("regression", max_depth=0), x, x[:, 0], n_resamples=1).empty


def test_the_positive_class_and_the_costs_are_the_trees_own():
    costs = np.array([[0, 4], [1, 0]])
    tree, X, y = frozen("binary", pos_label="no", misclassification_costs=costs)
    result, said = evaluate_tree(tree, X, y, refit=False), tree.predict(X)
    expected = {
        "sensitivity": metrics.recall_score(y, said, pos_label="no"),
        "mean_cost": (metrics.confusion_matrix(y, said) * costs).sum() / len(y),
        "observed_over_expected": np.mean(y == "no") / tree.predict_proba(X)[:, 0].mean(),
    }
    assert estimates(result, expected) == pytest.approx(expected)
    assert result.quantity == "probability of no"


@pytest.mark.filterwarnings("ignore:Some rows had under")
def test_observed_risks_are_right_where_the_frail_drop_out_or_die_before_entry():
    def draw(seed, dropout=0.0, late=0.0):
        rng, n = np.random.default_rng(seed), 8000
        frail, entry = rng.random(n) < 0.5, late * rng.uniform(-0.2, 1, n).clip(0)
        time = rng.exponential(np.where(frail, 0.5, 5))
        leaves = rng.exponential(1 / (1e-9 + dropout * frail))
        y = pd.DataFrame({"time": np.minimum(time, leaves), "event": time < leaves, "entry": entry})
        return pd.DataFrame({"frail": frail})[y.time > entry], y[y.time > entry]

    true, by = 1 - np.exp([-2, -0.2]).mean(), {"refit": False, "horizon": 1}
    result = evaluate_tree(small("survival", max_depth=0).fit(*draw(0)), *draw(1, dropout=2), **by)
    assert result.leaves["observed"][0] == pytest.approx(true, abs=0.025)
    result = evaluate_tree(small("survival", max_depth=1).fit(*draw(0)), *draw(1, late=0.9), **by)
    assert result.scores["estimate"]["observed_over_expected"] == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("task", ["survival", "binary"])
def test_a_second_cohort_that_starts_at_another_time_is_named(task):
    def starting(start, seed):
        X, y = cohort("survival", 300, seed)
        return X[y["time"] > start], y[y["time"] > start].assign(entry=start)

    for trained, seen in (0, 0.25), (0.25, 0), (0.25, 0.251):
        tree = small(task, max_depth=1, **{"horizon": 1} if task == "binary" else {})
        tree.fit(*starting(trained, 0))
        if seen == 0.251:
            evaluate_tree(tree, *starting(seen, 1), refit=False, horizon=1)
            continue
        with pytest.warns(UserWarning, match=f"from time {trained}, but .* followed from {seen},"):
            evaluate_tree(tree, *starting(seen, 1), refit=False, horizon=1)
