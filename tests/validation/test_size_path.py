"""The path of sizes, against scikit-learn's cross-validation and planted trees."""

import numpy as np
import pytest
from four_tasks import each_task, make, noisy_outcome
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.tree import DecisionTreeRegressor

import annealtree
from annealtree import AnnealSearch, size_path


def planted(task, n=400):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 10, (n, 4)).astype(float)
    return X, noisy_outcome(task, np.where(X[:, 0] < 5, -2, np.where(X[:, 1] < 5, -0.7, 2)), rng)


def test_the_losses_are_those_of_cross_validating_each_size():
    X, y = planted("regression")
    site = np.arange(len(y)) % 5
    path = size_path(make("regression", max_leaves=4), X, y, groups=site)

    def error(model):
        return ((cross_val_predict(model, X, y, groups=site, cv=LeaveOneGroupOut()) - y) ** 2).sum()

    peers = [error(DecisionTreeRegressor(max_leaf_nodes=k, max_depth=4)) for k in (2, 3, 4)]
    assert path.table["leaves"].tolist() == [1, 2, 3, 4]
    expected = [1, *np.array(peers) / error(DummyRegressor())]
    assert path.table["held_out_loss"].tolist() == pytest.approx(expected, rel=0.01)


@each_task
def test_each_row_has_its_tree_and_the_planted_size_is_enough(task, tmp_path):
    X, y = planted(task)
    tree = make(task, AnnealSearch(0.2), max_leaves=5, complexity="auto", min_samples_leaf="auto")
    path = size_path(tree, X, y)
    table = path.table.set_index("leaves")
    assert [fitted.get_n_leaves() for fitted in path.trees] == table.index.tolist()
    assert not hasattr(tree, "tree_") and tree.max_leaves == 5
    loss, error = table["held_out_loss"], table["standard_error"]
    assert loss[1] == 1 and loss[3] < loss[2] + 0.01 and loss[3] < loss.min() + 2 * error[3] < 1
    path.trees[2].save(tmp_path / "tree.json")
    assert annealtree.load(tmp_path / "tree.json").export_text() == path.trees[2].export_text()
    assert path.plot().lines[1].get_xydata().tolist() == [[*pair] for pair in loss.items()]


def test_an_outcome_without_variation_has_one_size():
    path = size_path(make("regression"), np.arange(20.0)[:, None], np.ones(20))
    assert path.table.to_numpy().tolist() == [[1, 1, 0]]


def test_what_it_cannot_do_is_refused():
    X, y = planted("regression", 40)
    with pytest.raises(ValueError, match="cannot be combined with size_path"):
        size_path(make("regression", "exact"), X, y)
    with pytest.raises(ValueError, match="one of the tree estimators"):
        size_path(DecisionTreeRegressor(), X, y)
    with pytest.raises(TypeError, match="group"):
        size_path(make("regression"), X, y, group=X[:, 0])


def test_a_time_limit_cuts_the_path_and_says_so():
    with pytest.warns(UserWarning, match="time_limit ran out"):
        path = size_path(make("regression", "anneal", time_limit=1e-6), *planted("regression"))
    assert path.table["leaves"].tolist() == [1]
