"""`refit` and `edit`: new estimators with the same splits, or changed ones, and no search."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from four_tasks import each_task, make, mixed_table, noisy_outcome
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_predict

import annealtree


def steps(n=200, seed=0):
    """A table whose tree is: age < 50, then site under the young and dose under the old."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 80, n),
            "site": rng.choice(list("abc"), n),
            "dose": rng.integers(0, 10, n),
            "ward": rng.choice(list("xyz"), n),
        }
    )
    return X, np.where(X.age < 50, 2.0 * (X.site == "a"), 10 + 2.0 * (X.dose >= 5))


@pytest.fixture(scope="module")
def fitted():
    X, y = steps()
    tree = make("regression", max_depth=2).fit(X, y)
    assert tree.tree_.feature.tolist() == [0, 1, -1, -1, 2, -1, -1]
    return tree, X, y


def use_everywhere(tree, X, path):
    """Show the tree in every way, and check that it survives saving."""
    tree.export_text(), tree.export_rules(), tree.export_dot(), tree.plot(), tree.export_html()
    tree.export_sql(), tree.export_python()
    tree.save(path)
    for again in (annealtree.load(path), pickle.loads(pickle.dumps(tree))):
        assert np.array_equal(again.predict(X), tree.predict(X))
        assert again.export_text() == tree.export_text()
    assert json.loads(path.read_text(encoding="utf-8"))["format_version"] == 3


@each_task
@pytest.mark.parametrize("seed", range(3))
def test_the_same_rows_give_the_same_tree(task, seed):
    rng = np.random.default_rng(seed)
    X, signal = mixed_table(120, rng)
    y, weight = noisy_outcome(task, signal, rng), rng.random(120)
    tree = make(task, max_depth=3, shrinkage=5 * seed).fit(X, y, weight)
    for again in (tree.refit(X, y, weight), tree.edit(X, y, {}, weight)):
        assert again is not tree
        pd.testing.assert_frame_equal(again.export_rules(), tree.export_rules())
        assert again.loss_ == pytest.approx(tree.loss_)
        assert again.feature_importances_ == pytest.approx(tree.feature_importances_)


def test_new_rows_set_the_leaves_and_the_old_tree_is_untouched(fitted):
    tree, X, _ = fitted
    before, (X2, _) = tree.export_text(), steps(90, seed=1)
    X2.loc[:9, "site"], X2.loc[5:14, "age"] = "_new", np.nan
    y2 = pd.Series(np.random.default_rng(0).normal(size=90))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*site")
        new, leaf = tree.refit(X2[["dose", "site", "age"]], y2), tree.apply(X2)
    assert np.array_equal(new.apply(X2), leaf) and np.array_equal(new.apply(X), tree.apply(X))
    assert new.predict(X2) == pytest.approx(y2.groupby(leaf).transform("mean"))
    assert new.export_rules()["rows"].tolist() == y2.groupby(leaf).size().tolist()
    assert new.loss_ == pytest.approx(1 - new.score(X2, y2))
    assert tree.export_text() == before and "earlier fit" in new.export_text()


def test_no_certificate_survives(fitted):
    tree, X, y = fitted
    proved = clone(tree).set_params(search="exact", complexity=0.001).fit(X, y + X.index % 2)
    assert proved.optimal_ and proved.lower_bound_ > 0
    for new in (proved.refit(X, y), proved.edit(X, y, {0: ("age", 40)})):
        assert (new.optimal_, new.lower_bound_, new.scope_, len(new.history_)) == (False, 0, "", 0)


@pytest.mark.parametrize("shrinkage", [0, 8])
@pytest.mark.parametrize("task", ["classification", "regression", "survival", "policy", "horizon"])
def test_an_empty_leaf_gets_its_parents_estimate(task, shrinkage, tmp_path):
    X, signal = steps(300)
    kind, own = ("classification", {"horizon": 0.6}) if task == "horizon" else (task, {})
    y = noisy_outcome("survival" if own else task, (signal - 6) / 6, np.random.default_rng(0))
    splits = {0: ("age", 50)}, {1: ("site", ["a"]), 2: ("dose", 5)}
    tree = make(kind, max_depth=0, shrinkage=shrinkage, **own).fit(X, y)
    tree = tree.edit(X, y, splits[0]).edit(X, y, splits[1])
    kept = (tree.apply(X) != 2).astype(float)
    with pytest.warns(UserWarning, match="leaf 2, so it gets its parent's"):
        new = tree.refit(X, y, kept)
    assert np.array_equal(new.apply(X), tree.apply(X))
    assert new.export_rules()["rows"][2] == 0 and np.isfinite(new.loss_)
    assert np.array_equal(new._fitted.found.estimates[2], new._fitted.found.estimates[1])
    if not shrinkage:  # the parent's rows are then those of the other leaf
        method = {"survival": lambda rows: new.predict_survival_function(rows, times=[0.5])}
        predict = method.get(task, getattr(new, "predict_proba", new.predict))
        one, other = (predict(X[tree.apply(X) == leaf][:1]) for leaf in (2, 3))
        assert one == pytest.approx(other) if task != "policy" else one == other
        assert new.loss_ == pytest.approx(tree.edit(X, y, {1: None}, kept).loss_)
    assert "No row reached leaf 2" in new.export_text()
    use_everywhere(new, X, tmp_path / "tree.json")


def test_an_edit_uses_the_original_numbers_and_keeps_the_subtrees(fitted, tmp_path):
    tree, X, y = fitted
    new = tree.edit(X, y, {0: ("age", 40), 1: None, 6: ("ward", ["y", "z"])})
    cell = np.select([X.age < 40, X.dose < 5, X.ward != "x"], [1, 3, 5], 6)
    assert np.array_equal(new.apply(X), cell)
    assert new.predict(X) == pytest.approx(pd.Series(y).groupby(cell).transform("mean"))
    assert "edited by hand" in new.export_text() and "edited" in new.refit(X, y).export_text()
    use_everywhere(new, X, tmp_path / "tree.json")


def test_the_listed_levels_keep_the_left_subtree_even_in_a_loaded_tree(fitted, tmp_path):
    tree, X, y = fitted
    tree.save(tmp_path / "tree.json")  # the file omits the levels of ward, which is not tested
    new = annealtree.load(tmp_path / "tree.json").edit(X, y, {0: ("ward", ["x", "z"])})
    assert np.array_equal(new.apply(X) < 4, X.ward != "y")
    assert new.tree_.feature.tolist() == [3, 1, -1, -1, 2, -1, -1]


def test_a_split_with_an_empty_side_is_dropped(fitted):
    tree, X, y = fitted
    with pytest.warns(UserWarning, match="split at node 4 has no rows on one side"):
        new = tree.edit(X, y, {0: ("dose", 7)})
    assert new.tree_.feature.tolist() == [2, 1, -1, -1, -1]
    with pytest.warns(UserWarning, match="node 0"):
        assert tree.edit(X, y, {0: ("age", 0)}).tree_.feature.tolist() == [2, -1, -1]


def test_missing_values_follow_the_heavier_side_unless_they_are_listed(fitted):
    tree, X, y = fitted
    X, stump = X.mask(X.index.to_series() < 10, axis=0), {1: None, 4: None}
    for change, leaf in [(("age", 30), 2), (("age", 70), 1), (("site", ["a", None]), 1)]:
        new = tree.edit(X, y, stump | {0: change})
        assert set(new.apply(X[:10])) == {leaf}
        assert "or missing" in new.export_rules()["short_rule"][leaf]


def test_a_formula_can_be_moved_or_removed():
    X = pd.DataFrame(np.random.default_rng(0).integers(1, 30, (300, 2)), columns=["a", "b"])
    y = 1.0 * (X.a - X.b < 3)
    tree = make("regression", max_depth=1, max_split_features=2).fit(X, y)
    name = tree._view().column(0).name
    assert tree.tree_.pairs and np.array_equal(tree.refit(X, y).apply(X), tree.apply(X))
    assert np.array_equal(tree.edit(X, y, {0: (name, 0.5)}).apply(X) == 1, X.eval(name) < 0.5)
    assert tree.edit(X, y, {0: ("a", 9)}).tree_.pairs == ()


def test_a_criterion_or_budget_labels_the_new_leaves(fitted):
    _, X, signal = fitted
    rng = np.random.default_rng(0)
    y = rng.random(200) < 0.1 + 0.3 * (X.age >= 50)
    new = make("classification", "anneal", max_depth=1, criterion="f1").fit(X, y)
    new = new.edit(X, y, {0: ("age", 50)})
    assert np.array_equal(new.predict(X), X.age >= 50)  # though no leaf has a majority
    assert new.loss_ == pytest.approx(1 - f1_score(y, new.predict(X)))
    rewards = pd.DataFrame({"none": 0.0, "drug": signal + 1})
    policy = make("policy", "anneal", max_depth=1, budget={"drug": 0.3}).fit(X, rewards)
    assert set(policy.edit(X, rewards, {0: ("age", 50)}).predict(X)) == {"none"}
    assert np.array_equal(
        policy.edit(X, rewards, {0: ("age", 70)}).predict(X) == "drug", X.age >= 70
    )


def test_a_policy_keeps_its_rules_on_support(fitted):
    _, X, _ = fitted
    rewards, given = pd.DataFrame({"a": X.age * 0.0, "b": 1.0}), np.where(X.age < 70, "a", "b")
    tree = make("policy", max_depth=0).fit(X, rewards)
    with pytest.warns(UserWarning, match="extrapolation"):
        tree.edit(X, rewards, {0: ("age", 50)}, treatment=given)
    with pytest.raises(ValueError, match="Lower min_received"):
        tree.set_params(min_received=20).edit(X, rewards, {0: ("age", 21)}, treatment=given)


def test_cross_validation_keeps_the_splits_and_says_so(fitted):
    tree, X, y = fitted
    edited = tree.edit(X, y, {0: ("dose", 2), 1: None, 4: None})
    with pytest.warns(UserWarning, match="not chosen within the folds"):
        found = cross_val_predict(edited, X, y, cv=KFold(2))
        twice = pickle.loads(pickle.dumps(clone(clone(edited)))).fit(X, y)
        result = annealtree.evaluate_tree(edited, X, y, random_state=0)
    low = (X.dose < 2).to_numpy()
    assert found[:100][low[:100]] == pytest.approx(y[100:][low[100:]].mean())
    for other in (twice, *result.trees):
        assert np.array_equal(other.apply(X), edited.apply(X))
    assert any("not chosen within the folds" in note for note in result.notes)
    # Whatever searches again forgets the edit.
    assert annealtree.split_stability(edited, X, y, n_resamples=2)["similar"].tolist() == [0]
    assert "edited" not in annealtree.size_path(edited, X, y).trees[1].export_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (None, "must be a dict"),
        ({7: None}, "nodes are 0 to 6"),
        ({"0": None}, "names node '0'"),
        ({0: ("height", 1)}, r"changes\[0\] names 'height'"),
        ({0: "age"}, "no threshold"),
        ({0: ("age", "old")}, "threshold 'old'"),
        ({0: ("site", ["d"])}, "lists 'd'"),
        ({0: ("ward", ["x"])}, "X has no values"),
        ({1: None, 2: ("age", 30)}, "under node 1"),
    ],
)
def test_a_wrong_edit_is_explained(fitted, changes, message):
    tree, X, y = fitted
    with pytest.raises(ValueError, match=message):
        tree.edit(X.drop(columns="ward"), y, changes)


def test_a_wrong_refit_is_explained(fitted):
    tree, X, y = fitted
    with pytest.raises(NotFittedError):
        clone(tree).refit(X, y)
    with pytest.raises(ValueError, match="'age'"):
        tree.refit(X.drop(columns="age"), y)
    with pytest.raises(TypeError, match="treatment"):
        tree.refit(X, y, treatment=X.site)


def test_a_horizon_risk_stays_monotone_in_rows_and_edits_that_defy_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": np.arange(400) % 10})
    rising, falling = (noisy_outcome("survival", s * (X.dose - 5) / 4, rng) for s in (1, -1))
    tree = make("classification", "anneal", max_depth=1, horizon=0.6, monotonic_cst={"dose": 1})
    tree, changes = tree.fit(X, rising), {0: ("dose", 3), 2: ("dose", 7)}

    def steps_of(tree):
        return np.diff(tree.predict_proba(X[:10])[:, 1])

    assert (
        steps_of(tree.refit(X, falling)).min()
        == steps_of(tree.edit(X, falling, changes)).min()
        == 0
    )
    assert steps_of(tree.set_params(monotonic_cst=None).edit(X, falling, changes)).min() < -0.1


def test_an_edit_may_overrule_a_fixed_split_and_then_claims_none(fitted):
    _, X, y = fitted
    tree = make("regression", "anneal", max_depth=1, fixed_splits={"": ("age", 40)}).fit(X, y)
    assert "fixed in advance" in tree.refit(X, y).export_text()
    new = tree.edit(X, y, {0: ("dose", 5)})
    assert "fixed in advance" not in new.export_text() + new.refit(X, y).export_text()
