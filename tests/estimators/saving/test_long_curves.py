"""A survival tree with long curves is saved as its leaves' life table, and loses nothing."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from annealtree import OptimalSurvivalTree, load
from annealtree.estimators.saving.storage import checksum

pytestmark = pytest.mark.filterwarnings("ignore:In leaf", "ignore:No row reaches")


def cohort(n_rows=5000, weights=False, entry=False, causes=False, digits=12):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    time = rng.exponential(np.exp(X[:, 0] / 2)).round(digits) + 10.0**-digits
    y = pd.DataFrame({"time": time, "event": rng.integers(0, 2 + causes, n_rows)})
    if entry:
        y["entry"] = (time * rng.uniform(-0.5, 0.4, n_rows)).clip(0).round(digits)
    weight = rng.lognormal(size=n_rows) if weights else None
    model = OptimalSurvivalTree(4, complexity=0, search="greedy", min_samples_leaf=50, n_jobs=1)
    return model.set_params(cause=1 if causes else None).fit(X, y, weight), X, y, weight


def assert_same_curves(first, second):
    ours, theirs = first.summary_.arrays(), second.summary_.arrays()
    assert list(ours) == list(theirs)
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], strict=True)
    np.testing.assert_array_equal(first.unique_times_, second.unique_times_)
    assert first.export_text() == second.export_text()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": True},
        {"entry": True},
        {"causes": True},
        {"weights": True, "entry": True, "causes": True, "digits": 3},
    ],
)
def test_files_and_pickles_are_small_and_give_the_same_curves(options, tmp_path):
    model, X, y, weight = cohort(**options)
    for each in (model.refit(X[X[:, 0] > 0], y[X[:, 0] > 0]), model):  # the first has empty leaves
        each.save(path := tmp_path / "model.json")
        assert_same_curves(each, load(path))
        assert_same_curves(each, pickle.loads(pickle.dumps(each)))
    assert json.loads(path.read_text())["format_version"] == 3
    assert path.stat().st_size < len(json.dumps(model.summary_.to_dict())) / 4
    assert len(pickle.dumps(model)) < sum(a.nbytes for a in model.summary_.arrays().values()) / 4
    load(path).save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == path.read_bytes()

    # The product-limit estimate of one leaf, from its definition. Blind to the features, a fit
    # cannot correct for dropout.
    X = np.column_stack([np.arange(len(X)) % 16, np.zeros((len(X), 2))])
    model.fit(X, y, weight).save(path)
    assert "life_table" in path.read_text()
    leaf, weight = model.apply(X), np.ones(len(X)) if weight is None else weight
    own, w, survival = y[leaf == leaf[0]], weight[leaf == leaf[0]], 1.0
    for time in np.unique(own["time"][own["time"] <= 0.5].round(12)):
        at_risk = (own["time"].round(12) >= time) & (np.round(own.get("entry", 0), 12) < time)
        ending = (own["time"].round(12) == time) & (own["event"] > 0)
        survival *= 1 - w[ending].sum() / w[at_risk].sum()
    assert load(path).predict_survival_function(X[:1], times=0.5) == pytest.approx(survival)


def test_short_curves_are_saved_in_full(tmp_path):
    cohort(500)[0].save(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text())
    assert "survival" in saved["state"]["summary"]


def test_an_impossible_life_table_is_refused(tmp_path):
    cohort(weights=True, entry=True, digits=3)[0].save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text())
    table = saved["state"]["summary"]["life_table"]
    edits = [
        {name: wrong}
        for name, values in table.items()
        for wrong in (values[1:], [-1, *values[1:]], ["1", *values[1:]], [values], [], None)
    ]
    entering = table["kind"].index(3, 1000)
    edits += [
        {"time": table["time"][::-1]},
        {"leaf": [0, *table["leaf"][1:]]},
        {"kind": [4, *table["kind"][1:]]},
        {"kind": [0] * len(table["kind"])},
        {"rows": [n + 10**6 * (k == entering) for k, n in enumerate(table["rows"])]},
        {"records": [10**15, *table["records"][1:]]},
        {"weight": [1e9, *table["weight"][1:]]},
    ]
    for edit in edits:
        saved["state"]["summary"]["life_table"] = table | edit
        path.write_text(json.dumps(saved | {"checksum": checksum(saved)}))
        with pytest.raises(ValueError, match="edited or damaged: the life table"):
            load(path)
