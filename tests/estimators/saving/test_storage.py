import copy
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from four_tasks import each_released_task, each_task, make, two_groups

from annealtree import AnnealSearch, Tuning, load
from annealtree.estimators.saving import storage
from annealtree.estimators.saving.storage import checksum

FIXTURES = Path(__file__).parents[2] / "fixtures"
X4, GROUPS = pd.DataFrame({"x": [1.0, 2, 3, 4]}), [0, 0, 1, 1]


def patients():
    return pd.read_csv(FIXTURES / "patients.csv")


@pytest.fixture
def path(tmp_path):
    make("classification").fit(X4, GROUPS).save(tmp_path / "model.json")
    return tmp_path / "model.json"


@each_released_task
def test_files_of_format_1_still_load_whole(task):
    model, table = load(FIXTURES / f"{task}.json"), patients()
    predicted = model.predict(table[model.feature_names_in_])
    pd.testing.assert_series_equal(pd.Series(predicted, name=task), table[task])
    assert len(model.export_rules()) == model.n_splits_ + 1 > 2
    assert model.export_dot().startswith("digraph")
    assert model.history_.shape == (0, 2)


@each_task
def test_two_fits_and_a_loaded_copy_save_the_same_bytes(task, tmp_path):
    for name in "ab":
        make(task, "anneal").fit(X4, two_groups(task, GROUPS)).save(tmp_path / name)
    load(tmp_path / "a").save(tmp_path / "c")
    assert len({file.read_bytes() for file in tmp_path.iterdir()}) == 1


def test_parameters_come_back(path):
    params = {"complexity": Tuning(n_folds=2), "class_weight": {0: np.float32(2), 1: 1}}
    model = make("classification", "thesis", max_depth=np.int64(2), **params).fit(X4, GROUPS)
    model.save(path)
    loaded = load(path)
    for name, value in model.get_params().items():
        assert hasattr(value, "get_params") or loaded.get_params()[name] == value
    assert loaded.fit(X4, GROUPS).export_text() == model.export_text()


def saved_document(model, path):
    model.save(path)
    return json.loads(path.read_text())


@each_task
def test_a_file_names_every_parameter(task, path):
    model = make(task).fit(X4, two_groups(task, GROUPS))
    document = saved_document(model, path)
    assert document["format_version"] == 3
    assert list(document["parameters"]) == list(model.get_params(deep=False))


def test_a_poisson_tree_keeps_its_criterion(path):
    model = make("regression", criterion="poisson").fit(X4, GROUPS)
    model.save(path)
    assert load(path).criterion == "poisson"
    assert load(path).predict(X4).tolist() == model.predict(X4).tolist()


def test_a_parameter_that_a_file_lacks_gets_its_default(path):
    document = saved_document(make("regression", max_depth=1).fit(X4, GROUPS), path)
    assert load(path).max_depth == 1
    del document["parameters"]["max_depth"]
    path.write_text(json.dumps(document | {"checksum": storage.checksum(document)}))
    assert load(path).max_depth == 4


@pytest.mark.parametrize("effort", [1.0, 0.5])
def test_a_settings_object_keeps_its_parameters(effort, path):
    make("regression").fit(X4, GROUPS).set_params(search=AnnealSearch(effort)).save(path)
    assert load(path).search.effort == effort


def test_the_levels_of_an_unused_column_stay_out_of_the_file(path):
    X = X4.assign(patient=["Ann", "Bo", "Ann", "Bo"])
    make("classification").fit(X, GROUPS).save(path)
    assert "Ann" not in path.read_text()
    assert load(path).predict(X).tolist() == GROUPS


def test_layout_and_line_ends_do_not_matter(path):
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load(path).predict(X4).tolist() == GROUPS


def test_a_truncated_file_is_refused(path):
    content = path.read_bytes()
    for length in range(0, len(content) - 1, 97):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="truncated"):
            load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"threshold": 3.0', '"threshold": 3.5', "edited.*checksum"),
        ('"threshold": 3.0', '"threshold": NaN', "edited"),
        ('"format_version": 3', '"format_version": 4', "newer.*Upgrade"),
        ('"format": "annealtree"', '"format": "other"', "not a model"),
        ('"checksum"', '"sum"', "'checksum' is missing"),
    ],
)
def test_an_edited_or_newer_file_is_refused(path, old, new, message):
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        load(path)


def rewrite(path, document, place, value):
    """Change one value, and give the file a matching checksum."""
    holder = document = copy.deepcopy(document)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("model",), "read_table"),
        (("parameters", "search"), {"settings": ["print", {}]}),
        (("state", "nodes"), []),
        (("state", "nodes", 0, "right"), 0),
        (("state", "nodes", 0, "feature"), 1),
        (("state", "nodes", 0, "threshold"), "2.5"),
        (("state", "prediction", 1), 2),
        (("state", "estimates", 1), [2, -1]),
        (("state", "schema", "columns", 0, "kind"), "category"),
        (("state", "summary", "rows"), [4]),
    ],
)
def test_the_structure_is_checked_behind_the_checksum(path, place, value):
    rewrite(path, json.loads(path.read_text()), place, value)
    with pytest.raises(ValueError, match="edited or damaged"):
        load(path)


def places(value, place=()):
    items = value.items() if isinstance(value, dict) else enumerate(value[:3])
    for key, item in items:
        yield (*place, key)
        if isinstance(item, dict | list):
            yield from places(item, (*place, key))


@each_released_task
def test_a_wrong_value_anywhere_is_refused_or_harmless(task, tmp_path):
    document, path = json.loads((FIXTURES / f"{task}.json").read_text()), tmp_path / "model.json"
    everywhere, rng, refusals = list(places(document)), np.random.default_rng(0), []
    values = [None, -1, 10**30, 0.5, "x", [], {}, [[0]], True]
    for _ in range(60):
        rewrite(path, document, everywhere[rng.integers(len(everywhere))], values[rng.integers(9)])
        try:
            model = load(path)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert model.export_text()
    assert len(refusals) > 20
    assert all(str(path) in message for message in refusals)


def test_a_failed_save_keeps_the_old_file_and_leaves_nothing(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        make("regression").fit(X4, GROUPS).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
