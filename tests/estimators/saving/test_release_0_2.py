"""What release 0.2.0 saved must load whole. fixtures/release_0_2/make.py wrote the files."""

import json
import pickle
from importlib.metadata import version

import numpy as np
import pytest
from fixtures.release_0_2.make import FOLDER, outputs
from fixtures.released.make import patients

from annealtree import load

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
SAME_VERSIONS = all(version(name) == used for name, used in EXPECTED.pop("versions").items())
MODELS = [name for name in EXPECTED if (FOLDER / f"{name}.json").exists()]
pytestmark = [
    pytest.mark.filterwarnings("ignore:Column .site. has unseen levels"),  # asked on purpose
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def assert_as_released(saved, name, without=()):
    found = outputs(name, saved)
    for key in EXPECTED[name].keys() - set(without):
        expected = EXPECTED[name][key]
        if key == "verdict":
            expected += " A higher outcome is taken as better."
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found[key], expected, 1e-12, 1e-15, err_msg=key)
        else:
            assert json.dumps(found[key]) == json.dumps(expected), key


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_its_old_answers_from_either_form_and_when_saved_again(name, tmp_path):
    model = unpickled(name)
    assert_as_released(model, name)
    model.save(tmp_path / "again.json")
    for path in (FOLDER / f"{name}.json", tmp_path / "again.json"):
        assert_as_released(load(path), name, without=["history_"])
        assert load(path).export_text() == model.export_text()


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in MODELS])
def test_a_result_or_a_reward_estimator_gives_its_old_answers(name):
    try:
        saved = unpickled(name)
    except Exception as error:
        if SAME_VERSIONS or "annealtree" in str(error):
            raise
        pytest.xfail(f"Pickled with another version of pandas or scikit-learn: {error!r}")
    assert_as_released(saved, name)
    assert repr(saved)
    if hasattr(saved, "plot"):
        assert saved.plot() is not None


def test_an_unfitted_clone_of_an_edited_tree_keeps_its_splits():
    X, y = patients()
    with pytest.warns(UserWarning, match="keeps its splits"):
        tree = unpickled("clone_of_edited").fit(X, y["number"])
    assert (tree.tree_.feature[0], tree.tree_.threshold[0]) == (0, 33)
