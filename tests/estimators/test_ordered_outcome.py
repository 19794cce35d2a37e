"""A categorical outcome is listed in its own order, while `classes_` stays sorted."""

import numpy as np
import pandas as pd
import pytest
from four_tasks import make
from sklearn.metrics import confusion_matrix

from annealtree import evaluate_tree, load
from annealtree.explain.words import shown_labels

GRADES = ["none", "mild", "severe", "critical"]
RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(size=200)})
CODES = np.digitize(X["x"] + RNG.normal(size=200) / 2, [-1, 0, 1])
Y = pd.Series(pd.Categorical.from_codes(CODES, GRADES, ordered=True))


def test_the_order_reaches_the_figure_and_the_rules_and_is_kept(tmp_path):
    tree, plain = (make("classification", max_depth=2).fit(X, y) for y in (Y, Y.astype(str)))
    assert list(tree.classes_) == sorted(GRADES)
    assert np.array_equal(tree.predict_proba(X), plain.predict_proba(X))
    tree.save(path := tmp_path / "tree.json")
    for model in tree, load(path), tree.refit(X, Y.astype(str)):
        rules, view = model.export_rules(), model._view()
        assert list(rules.filter(like="share[")) == [f"share[{grade}]" for grade in GRADES]
        pd.testing.assert_frame_equal(rules, plain.export_rules(), check_like=True)
        assert [view.labels[k] for k in shown_labels(view, 2)] == GRADES
    with pytest.raises(ValueError, match="order is wrong"):
        tree._from_state(tree._to_state() | {"order": [0, 1, 1, 2]})


@pytest.mark.parametrize("refit", [False, True])
def test_the_confusion_table_is_in_that_order(refit):
    tree = make("classification", max_depth=2).fit(X[:99], Y[:99])
    result = evaluate_tree(tree, X, Y, refit=refit, n_folds=2, random_state=0)
    said = np.array([each.predict(X) for each in result.trees])[result.folds, np.arange(200)]
    assert list(result.confusion) == list(result.confusion.index) == GRADES
    assert np.array_equal(result.confusion, confusion_matrix(Y, said, labels=GRADES))
