import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sksurv.metrics import concordance_index_censored, integrated_brier_score
from sksurv.tree import SurvivalTree
from sksurv.util import Surv

from annealtree.study.experiments import scores


def test_classification_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = np.array(list("abc"))[np.digitize(X[:, 0] + rng.normal(size=300), [-0.5, 0.5])]
    tree = DecisionTreeClassifier(max_depth=2).fit(X[:200], y[:200])
    got = scores.classification_scores(tree, X[200:], y[200:])
    proba = tree.predict_proba(X[200:])
    assert got["honest_score"] == pytest.approx(brier_score_loss(y[200:], proba))
    assert got["auc"] == pytest.approx(roc_auc_score(y[200:], proba, multi_class="ovr"))
    assert got["accuracy"] == pytest.approx(tree.score(X[200:], y[200:]))
    # On the training rows, the thesis score is the Gini impurity.
    gini = tree.tree_.impurity[tree.apply(X[:200])].mean()
    on_training = scores.classification_scores(tree, X[:200], y[:200])
    assert on_training["thesis_score"] == pytest.approx(gini)


def test_a_class_unseen_in_training_has_probability_zero():
    tree = DecisionTreeClassifier().fit([[0], [0]], [0, 1])
    got = scores.classification_scores(tree, [[0]], [2])
    assert (got["thesis_score"], got["honest_score"], got["accuracy"]) == (1, 1.5, 0)


def test_regression_is_scored_against_the_training_mean():
    tree = DecisionTreeRegressor().fit([[0], [1]], [0, 2])
    got = scores.regression_scores(tree, [0, 2], [[0], [1]], [1, 4])
    assert got["honest_score"] == pytest.approx((1 + 4) / (0 + 9))


@pytest.mark.parametrize(("maximize", "single", "gain"), [(True, 1.0, 1.5), (False, 2.0, -0.5)])
def test_the_best_single_treatment_is_chosen_on_the_training_rewards(maximize, single, gain):
    got = scores.policy_scores([0, 1], [[5, 0]], [[2, 1], [0, 3]], maximize)
    assert (got["honest_score"], got["best_single"], got["gain"]) == (2.5, single, gain)
    assert got["value_high"] == pytest.approx(2.5 + 12.7062 * 0.5, abs=1e-3)


def survival_rows(signal, n=400):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, 3)).astype(np.float32)
    death, dropout = rng.exponential(np.exp(signal * X[:, 0])), rng.exponential(2, n)
    return X, Surv.from_arrays(death < dropout, np.minimum(death, dropout).round(1))


def test_survival_scores_match_scikit_survival():
    X, y = survival_rows(signal=1)
    tree = SurvivalTree(max_depth=2, min_samples_leaf=30).fit(X[:250], y[:250])
    risk, test = tree.predict(X[250:]), y[250:]
    got = scores.survival_scores(tree, X[:250], y[:250], X[250:], test, hazard_ratio=risk)
    expected = concordance_index_censored(test["event"], test["time"], risk)[0]
    assert got["concordance"] == pytest.approx(expected)
    grid = np.linspace(*np.quantile(test["time"], [0.1, 0.9]), 20, endpoint=False)
    curves = [curve(grid) for curve in tree.predict_survival_function(X[250:])]
    assert got["integrated_brier"] == pytest.approx(
        integrated_brier_score(test, test, curves, grid)
    )


def test_only_the_honest_survival_score_charges_for_useless_splits():
    X, y = survival_rows(signal=0)
    tree = SurvivalTree(min_samples_leaf=10, random_state=0).fit(X[:250], y[:250])
    got = scores.survival_scores(tree, X[:250], y[:250], X[250:], y[250:])
    assert got["thesis_score"] < 1 < got["honest_score"]


def test_survival_scores_are_finite_for_early_events_and_leaves_without_events():
    X = np.array([[0], [0], [1], [1]], dtype=np.float32)
    y = Surv.from_arrays([1, 1, 0, 0], [2, 3, 4, 5])
    tree = SurvivalTree(min_samples_leaf=1, min_samples_split=2).fit(X, y)
    got = scores.survival_scores(tree, X, y, X, Surv.from_arrays([1, 0, 1, 0], [1, 3, 4, 6]))
    assert np.isfinite(list(got.values())).all()
