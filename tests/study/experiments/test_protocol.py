from dataclasses import replace

import numpy as np
import pytest
from study_jobs import make_split

import annealtree
from annealtree.study.data.catalogue import TASKS
from annealtree.study.experiments import protocol
from annealtree.study.experiments.protocol import fit_peer
from annealtree.study.prepare import divide
from annealtree.study.profile import read_params

UNCAPPED = {"max_cells": None}


def numbered(n_rows):
    rows = np.arange(n_rows)
    return {
        "X": np.column_stack([rows, rows]),
        "y": rows,
        "features": np.array(["a", "b"]),
        "received": rows % 2,
        "treatments": np.array(["u", "v"]),
        "maximize": True,
    }


@pytest.mark.parametrize(
    ("task", "n_rows", "sizes"),
    [
        ("classification", 1372, (686, 343, 343, 137)),
        ("policy", 1000, (350, 150, 500, 30)),
        ("policy", 80_000, (28_000, 12_000, 40_000, 800)),
    ],
)
def test_splits_have_the_thesis_s_sizes(task, n_rows, sizes):
    split = divide(task, "toy", numbered(n_rows), 0, read_params()["protocol"], UNCAPPED)
    n_validation = round(split.holdout * len(split.y_train))
    n_fit = len(split.y_train) - n_validation
    assert (n_fit, n_validation, len(split.y_test), split.min_leaf) == sizes
    assert sorted([*split.y_train, *split.y_test]) == list(range(n_rows))
    assert (split.X_train[:, 0] == split.y_train).all()


def test_a_row_cap_keeps_the_test_rows_and_the_leaf_s_share():
    arguments = "classification", "toy", numbered(4000), 1, read_params()["protocol"]
    whole = divide(*arguments, UNCAPPED)
    capped = divide(*arguments, {"max_cells": 600, "min_rows": 1})
    assert (len(capped.y_train), capped.min_leaf, capped.capped) == (300, 40, True)
    assert (capped.y_test == whole.y_test).all()
    assert capped.deepest == whole.deepest == 6


def test_the_peer_is_pruned_by_the_last_rows():
    X = np.tile([[0.0], [1.0]], (20, 1))
    limits = {"max_depth": 2, "min_leaf": 1, "holdout": 0.25, "seed": 0}
    y = X[:, 0].copy()
    assert fit_peer("regression", X, y, **limits).get_n_leaves() == 2
    y[30:] = 1 - y[30:]
    assert fit_peer("regression", X, y, **limits).get_n_leaves() == 1


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("method", protocol.METHODS)
def test_every_method_finds_the_signal_without_seeing_the_test_rows(task, method, tmp_path):
    split = make_split(task=task)
    settings = {"max_depth": 2, "n_starts": 3, "effort": 0.005, "keep_tree": True}
    result = protocol.run(split, method, **settings)
    if task == "policy":
        assert result["gain_low"] > 0
    else:
        assert result["honest_score"] < (0.4 if task == "classification" else 0.9)
    shuffled = protocol.run(replace(split, y_test=split.y_test[::-1]), method, **settings)
    assert shuffled["tree"] == result["tree"]
    (tmp_path / "tree.json").write_text(result["tree"], encoding="utf-8")
    assert annealtree.load(tmp_path / "tree.json").n_splits_ == result["n_splits"]


@pytest.mark.parametrize("method", protocol.METHODS)
def test_minimising_a_cost_is_maximising_its_negative(method):
    split = make_split(task="policy")
    costs = replace(split, y_train=-split.y_train, y_test=-split.y_test, maximize=False)
    settings = {"max_depth": 2, "n_starts": 3, "effort": 0.005}
    up, down = (protocol.run(one, method, **settings) for one in (split, costs))
    assert (down["gain"], down["thesis_score"]) == pytest.approx((up["gain"], -up["thesis_score"]))
