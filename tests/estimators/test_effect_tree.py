"""What is particular to the effect tree. The tests of every task cover the rest."""

import json

import numpy as np
import pandas as pd
import pytest
from four_tasks import make
from policy_cases import linear, simulate

from annealtree import OptimalEffectTree, evaluate_tree, load, size_path, split_stability
from annealtree.estimators.policy import ThinSupportWarning


@pytest.fixture(scope="module")
def study():
    X, given, y = simulate(400)
    return X, linear().fit_predict(X, given, pd.Series(y, name="pain")), given


@pytest.mark.parametrize("slopes", [False, True])
def test_it_is_the_regression_tree_of_the_difference(study, slopes):
    X, rewards = study[0], pd.DataFrame(study[1].to_dict())  # without the chances
    params = {"max_depth": 2, "complexity": 0.01, "slopes": slopes}
    by_row = {
        "sample_weight": 1 + X.index % 3 / 2,
        "counts": 1 + X.index % 2,
        "groups": X.index // 2,
    }
    difference = rewards["drug"] - rewards["none"]
    tree = make("effect", "anneal", control="none", **params).fit(X, rewards, **by_row)
    plain = make("regression", "anneal", **params).fit(X, difference, **by_row)
    np.testing.assert_array_equal(tree.predict(X), plain.predict(X))
    assert bool(len(tree.slopes_)) == slopes
    assert tree.score(X, rewards.iloc[:, ::-1]) == pytest.approx(plain.score(X, difference))
    np.testing.assert_allclose(tree.export_rules()["effect_low"], plain.export_rules()["mean_low"])


@pytest.mark.parametrize(
    ("columns", "params", "expected"),
    [
        ([1, 0], {}, (0, 1)),
        ([True, False], {}, (False, True)),
        ([0, 1], {"treated": 0}, (1, 0)),
        (["b", "a"], {"treated": "b"}, ("a", "b")),
        (["a", "b", "c"], {"control": "c", "treated": "a"}, ("c", "a")),
        (pd.CategoricalIndex(["a", "z"], ["z", "a"], ordered=True), {}, ("z", "a")),
    ],
)
def test_the_arms_are_found_and_saved(columns, params, expected, tmp_path):
    rewards = pd.DataFrame([[1.0, 10, 100][: len(columns)]] * 3, columns=columns)
    make("effect", **params).fit([[0], [1], [2]], rewards).save(tmp_path / "tree.json")
    tree, reward = load(tmp_path / "tree.json"), dict(zip(columns, rewards.iloc[0], strict=True))
    assert (tree.control_, tree.treated_) == expected
    assert tree.predict([[0]]) == reward[expected[1]] - reward[expected[0]]


def test_the_first_of_an_ordered_treatment_is_the_control(study):
    X, _, given = study
    for ordered in True, False:
        arms = pd.Categorical(given, ["none", "drug"], ordered)
        rewards = linear().fit_predict(X, arms, X["x0"] + X["x1"])
        if ordered:
            assert make("effect").fit(X, rewards).control_ == "none"
    with pytest.raises(ValueError, match="is the control"):
        make("effect").fit(X, rewards)


@pytest.mark.parametrize(
    ("params", "fault"),
    [
        ({}, "Say which of 'a', 'b', 'c' is the control"),
        ({"control": "a"}, "Give treated="),
        ({"control": "d", "treated": "a"}, "control must be one of 'a', 'b', 'c', not 'd'"),
        ({"control": "a", "treated": ["b", "c"]}, "treated must be one of"),
        ({"control": "a", "treated": "a"}, "are both 'a'"),
    ],
)
def test_unclear_arms_are_refused(params, fault):
    with pytest.raises(ValueError, match=fault):
        make("effect", **params).fit(np.eye(3), pd.DataFrame(np.eye(3), columns=list("abc")))


@pytest.mark.parametrize("slopes", [False, True])
def test_every_export_says_what_is_compared(study, slopes):
    X, rewards, given = study
    tree = make("effect", max_depth=1, min_samples_leaf=40, control="none", slopes=slopes)
    tree.fit(X, rewards, treatment=given)
    said = "An effect is the outcome under drug minus that under none."
    for text in tree.export_text(), tree.export_dot(), tree.export_html(), tree.explain_row(X[:1]):
        assert said in text.replace("\\l", " ").replace("\\n", " ")
        assert "quartiles" not in text
    assert "minus" in tree.export_sql()
    assert "predicted effect" in tree.export_python()
    assert "under care." in tree.export_text(class_names={"none": "care"})
    table = tree.export_rules()
    assert (
        table["received[drug]"].tolist()
        == np.bincount(tree.apply(X)[given == "drug"])[table.index].tolist()
    )
    assert set(table[["outcome", "control", "treated"]].itertuples(False)) == {
        ("pain", "none", "drug")
    }


def test_a_leaf_without_an_arm_is_named(study):
    X, rewards, _ = study
    tree = make("effect", "anneal", max_depth=1, fixed_splits={"": ("x1", 0)}, control="none")
    given = np.where((X["x1"] > 0) | (X.index % 2 > 0), "drug", "none")
    with pytest.warns(ThinSupportWarning, match=r"^0 of the \d+ rows of leaf 2 received 'none'"):
        tree.fit(X, rewards, treatment=given)


def test_sizes_and_stability_work_but_evaluate_tree_points_elsewhere(study):
    X, rewards, given = study
    tree = make("effect", max_depth=1, min_samples_leaf=40, control="none")
    assert size_path(tree, X, rewards, treatment=given).trees[-1].treated_ == "drug"
    splits = split_stability(tree, X, rewards, n_resamples=4, random_state=0, treatment=given)
    assert splits["split"].str.startswith("x1").all()
    with pytest.raises(ValueError, match="Use evaluate_effects"):
        evaluate_tree(tree, X, rewards)


@pytest.mark.parametrize("arms", [None, ["a"], ["a", "a"], [[0], [1]], "ab"])
def test_a_file_with_wrong_arms_is_refused(arms, tmp_path):
    path = tmp_path / "tree.json"
    make("effect").fit(np.eye(2), np.eye(2)).save(path)
    text = json.dumps(json.loads(path.read_text()))
    path.write_text(text.replace('"arms": [0, 1]', f'"arms": {json.dumps(arms)}'))
    with pytest.raises(ValueError, match=r"tree\.json"):
        load(path)


def test_each_row_keeps_its_own_overlap_weight():
    X, given, y = simulate(400)
    estimator = linear(random_state=0).fit(X, np.where(X.index % 4, given, "third"), y)
    rewards, chances = estimator.rewards_, estimator.propensities_
    difference = rewards["drug"] - rewards["none"]
    weight = 1 / (1 / chances["drug"] + 1 / chances["none"])
    tree = make("effect", max_depth=0, control="none", treated="drug")
    rows = np.random.default_rng(0).permutation(400)[:150]
    tree.fit(X.iloc[rows], rewards.iloc[rows, ::-1].set_axis(rows))
    expected = np.average(difference[rows], weights=weight[rows])
    assert tree.predict(X[:1]) == pytest.approx(expected, rel=1e-5)
    assert tree.summary_.mean[0] == pytest.approx(difference[rows].mean())
    assert expected != pytest.approx(difference[rows].mean(), rel=1e-3)
    renumbered = rewards.iloc[rows].reset_index(drop=True)
    assert tree.fit(X[:150], renumbered).predict(X[:1]) == pytest.approx(expected, rel=1e-5)
    assert tree.fit(X, 2 * rewards).predict(X[:1]) == pytest.approx(2 * difference.mean())


@pytest.mark.parametrize(("size", "most_splits"), [(0, 0), (0.7, 2), (2, 1)])
def test_a_step_in_wild_rewards_is_found_without_splits_on_noise(size, most_splits):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 6))
    rewards = np.column_stack(
        [np.zeros(1000), size * (X[:, 0] > 0) + 1.5 * rng.standard_t(3, 1000)]
    )
    tree = OptimalEffectTree(max_leaves=8, n_jobs=1, random_state=0).fit(X, rewards)
    assert tree.n_splits_ <= most_splits  # the teacher may round a faint step off
    assert tree.feature_importances_[0] == (size > 0)
    assert np.mean((tree.predict(X) - size * (X[:, 0] > 0)) ** 2) < 0.025 + 0.01 * size**2
