"""The tuned CARTs, against scikit-learn's own pruning and a plain loop over the folds."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor
from study_jobs import make_split

from annealtree.validation.rivals import cart, cross_validated, pruned_nodes


def test_pruning_in_place_equals_scikit_learn_s():
    split = make_split()
    X, y = split.X_train, split.y_train
    tree = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, y)
    for alpha in tree.cost_complexity_pruning_path(X, y).ccp_alphas * 1.0001:
        pruned = DecisionTreeRegressor(max_depth=4, random_state=0, ccp_alpha=alpha).fit(X, y)
        ours = tree.tree_.value[pruned_nodes(tree.tree_, alpha)[tree.apply(X)], 0, 0]
        assert ours == pytest.approx(pruned.predict(X))


def test_cross_validation_chooses_the_size_with_the_least_held_out_error():
    split, sizes = make_split(), (30, 2, 8)
    X, y, fold = split.X_train, split.y_train, np.arange(120) // 24

    def error(size):
        tree = DecisionTreeRegressor(max_leaf_nodes=size, random_state=0)
        return sum(
            np.sum((tree.fit(X[~held], y[~held]).predict(X[held]) - y[held]) ** 2)
            for held in fold == np.arange(5)[:, None]
        )

    model = cart("regression", random_state=0)
    tuned = cross_validated("regression", model, {"max_leaf_nodes": sizes}, X, y)
    assert tuned.get_n_leaves() == min(sizes, key=error) == 2
