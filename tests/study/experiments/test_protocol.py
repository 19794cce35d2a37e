"""The steps that the notebooks define keep to the thesis's protocol."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor
from study_jobs import make_split, methods

from annealtree.study.data.catalogue import TASKS
from annealtree.study.experiments import protocol
from annealtree.study.experiments.protocol import fit_peer
from annealtree.study.experiments.runs import Study
from annealtree.study.pipeline.notebooks import definitions
from annealtree.study.prepare import load_datasets, read_splits, save_splits
from annealtree.study.profile import Profile, read_params


def divide(task, n_rows, number, **size):
    steps = definitions("01_prepare_data", study=Study("quick"))
    steps.SPLITS |= {"max_cells": None} | size
    return steps.divide(task, np.zeros((n_rows, 2)), number)


@pytest.mark.parametrize(
    ("task", "n_rows", "sizes"),
    [
        ("classification", 1372, (686, 343, 343, 137)),
        ("policy", 1000, (350, 150, 500, 30)),
        ("policy", 80_000, (28_000, 12_000, 40_000, 800)),
    ],
)
def test_splits_have_the_thesis_s_sizes(task, n_rows, sizes):
    train, test, holdout, min_leaf = divide(task, n_rows, 0)
    n_validation = round(holdout * len(train))
    assert (len(train) - n_validation, n_validation, len(test), min_leaf) == sizes
    assert sorted([*train, *test]) == list(range(n_rows))


def test_a_row_cap_keeps_the_test_rows_and_the_leaf_s_share():
    whole = divide("classification", 4000, 1)
    capped = divide("classification", 4000, 1, max_cells=600, min_rows=1)
    assert (len(capped.train), capped.min_leaf, whole.min_leaf) == (300, 40, 400)
    assert (capped.test == whole.test).all()


def test_the_later_notebooks_read_the_rows_that_were_saved(tmp_path):
    params, profile = read_params(), Profile("quick", tmp_path)
    params["own"]["shared_datasets"] = {}
    params["quick"]["data"] |= {task: [] for task in TASKS} | {"classification": ["iris"]}
    iris = load_datasets(profile, params)[0]["classification", "iris"]
    divisions = [
        divide("classification", 150, 0),
        divide("classification", 150, 1, max_cells=112, min_rows=1),
    ]
    save_splits(profile, "classification", iris, divisions)
    splits = read_splits(profile, "classification")
    for split, rows in zip(splits, divisions, strict=True):
        pd.testing.assert_frame_equal(split.X_test, iris.X.iloc[rows.test].reset_index(drop=True))
        assert (split.y_train == iris.y[rows.train]).all() and split.min_leaf == rows.min_leaf
    assert [(split.capped, split.deepest) for split in splits] == [(False, 6), (True, 6)]


def test_the_peer_is_pruned_by_the_last_rows():
    X = np.tile([[0.0], [1.0]], (20, 1))
    limits = {"max_depth": 2, "min_leaf": 1, "holdout": 0.25, "seed": 0}
    y = X[:, 0].copy()
    assert fit_peer("regression", X, y, **limits).get_n_leaves() == 2
    y[30:] = 1 - y[30:]
    assert fit_peer("regression", X, y, **limits).get_n_leaves() == 1


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("method", protocol.METHODS)
def test_every_method_finds_the_signal_without_seeing_the_test_rows(task, method):
    split, fit = make_split(task=task), methods().METHODS[method]
    result = methods().fit_and_score(split, fit, 2)
    if task == "policy":
        assert result["gain_low"] > 0
    else:
        assert result["honest_score"] < (0.4 if task == "classification" else 0.9)
    blind = fit(replace(split, X_test=None, y_test=None), 2)
    assert (blind.loss_, blind.n_splits_) == (result["train_loss"], result["n_splits"])


@pytest.mark.parametrize("method", protocol.METHODS)
def test_minimising_a_cost_is_maximising_its_negative(method):
    split = make_split(task="policy")
    costs = replace(split, y_train=-split.y_train, y_test=-split.y_test, maximize=False)
    fit = methods().METHODS[method]
    up, down = (methods().fit_and_score(one, fit, 2) for one in (split, costs))
    assert (down["gain"], down["thesis_score"]) == pytest.approx((up["gain"], -up["thesis_score"]))


def test_with_fewer_starts_than_features_the_shuffled_columns_are_scored_by_name():
    split = make_split()
    wide = [X.assign(d=0.0, e=1.0, f=2.0) for X in (split.X_train, split.X_test)]
    split = replace(split, X_train=wide[0], X_test=wide[1])
    assert list(methods().thesis(split, 1).feature_names_in_) != list("abcdef")
    assert methods().fit_and_score(split, methods().thesis, 1)["honest_score"] < 0.7


def test_a_method_that_returns_another_kind_of_model_is_told_what_to_do():
    def foreign(split, depth):
        return DecisionTreeRegressor(max_depth=depth).fit(split.X_train, split.y_train)

    with pytest.raises(TypeError, match=r"OptimalTreeRegressor.*own\.rivals"):
        methods().fit_and_score(make_split(), foreign, 2)
