"""What release 0.1.0 saved must load whole. fixtures/released/make.py wrote the files."""

import io
import json
import pickle
import subprocess
import sys
import warnings
from importlib.metadata import version
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from fixtures.released.make import FOLDER, models, outputs, patients, reward_estimators
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning

from annealtree import evaluate_policy, load
from annealtree._moved import MOVED

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
X, Y = patients()
# `outputs` asks about an unseen level on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:Column .site. has unseen levels")
each_model = pytest.mark.parametrize("name", models())
each_form = pytest.mark.parametrize("form", ["json", "pickle"])


def released(name, form="pickle"):
    path = FOLDER / f"{name}.{form}"
    return load(path) if form == "json" else pickle.loads(path.read_bytes())


def with_objects_of_libraries(name):
    """pandas and scikit-learn do not promise to read the pickles of their other versions."""
    if all(version(library) == used for library, used in EXPECTED["versions"].items()):
        return released(name)
    try:
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            return released(name)
    except Exception as error:
        pytest.xfail(f"Pickled with another version of pandas or scikit-learn: {error!r}")


def assert_as_released(saved, name, without=()):
    found = outputs(saved)
    for key, expected in EXPECTED[name].items():
        if key in without:
            continue
        if key == "verdict":
            expected += " A higher outcome is taken as better."
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found[key], expected, rtol=1e-12, atol=1e-15, err_msg=key)
        else:
            assert found[key] == expected, key


def exports(model):
    texts = [model.export_text(), model.export_rules().to_csv(), model.explain_row(X.iloc[0])]
    return [*texts, model.export_dot()] if hasattr(model, "tree_") else texts


@each_model
@each_form
def test_a_model_predicts_the_same_and_works_in_every_way(name, form, tmp_path):
    model, (unfitted, outcome) = released(name, form), models()[name]
    assert_as_released(model, name, without=["history_"] if form == "json" else [])
    assert repr(model.get_params()) == repr(unfitted.get_params())
    assert exports(model) == exports(released(name, "json"))
    assert len(model.export_rules()) == len(set(model.apply(X))) > 1
    assert model.plot().figure.axes and model._repr_mimebundle_()["image/png"]
    assert model.score(X, Y[outcome]) > 0.3

    model.save(tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    old = json.loads((FOLDER / f"{name}.json").read_text())
    assert again["model"] == old["model"] and again["state"] == old["state"]
    assert again["parameters"].items() >= old["parameters"].items()
    assert outputs(pickle.loads(pickle.dumps(model))) == outputs(model)


@each_model
def test_a_pickled_model_has_todays_attributes_and_fits_again(name):
    model, (fresh, outcome) = released(name), models()[name]
    fresh.fit(X, Y[outcome])
    assert vars(model).keys() == vars(fresh).keys()
    assert clone(model).fit(X, Y[outcome]).export_text() == fresh.export_text()
    assert model.fit(X, Y[outcome]).export_text() == fresh.export_text()


def test_an_unfitted_estimator_fits():
    model = released("unfitted")
    assert model.search.n_starts == 2 and not hasattr(model, "tree_")
    assert model.fit(X, Y["number"]).score(X, Y["number"]) > 0.3


def test_a_pickled_policy_still_knows_its_training_rows():
    rewards = reward_estimators()["rewards"][0]
    with pytest.warns(UserWarning, match="the table that this tree was fitted on"):
        evaluate_policy(
            released("policy"), X, Y["treatment"], Y["response"], rewards=rewards, refit=False
        )


@pytest.mark.parametrize("name", reward_estimators())
def test_a_reward_estimator(name):
    estimator = with_objects_of_libraries(name)
    fresh, treatment, outcome = reward_estimators()[name]
    assert_as_released(estimator, name)
    assert_as_released(pickle.loads(pickle.dumps(estimator)), name)
    fresh.set_params(min_propensity=0.02)  # the default when it was saved
    assert estimator.get_params() == fresh.get_params() and estimator.plot_diagnostics().axes
    observed = X, Y[treatment], Y[outcome]
    pd.testing.assert_frame_equal(estimator.fit_predict(*observed), fresh.fit_predict(*observed))


@pytest.mark.parametrize("name", ["evaluation", "evaluation_by_leaf", "matching"])
def test_an_evaluation_or_a_matching(name):
    result = with_objects_of_libraries(name)
    assert_as_released(result, name)
    assert result.plot().has_data() and len(repr(result).splitlines()) > 5
    assert all(tree.export_text() for tree in getattr(result, "policies", ()))


def test_a_rashomon_set():
    near = released("rashomon")
    assert_as_released(near, "rashomon")
    assert near.to_frame()["objective"].tolist() == [tree.objective_ for tree in near.trees]
    assert near.trees[0].objective_ == pytest.approx(near.optimum)
    assert len({tree.export_text() for tree in near.trees}) == 3


class Anything:
    """Stands for any class or function in a pickle."""

    def __init__(self, *args, **kwargs):
        pass

    __setstate__ = __setitem__ = extend = __init__


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem)
def test_every_class_of_ours_is_found_whatever_the_libraries_versions(path):
    found = []

    class OursAlone(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("annealtree"):
                found.append(super().find_class(module, name))
            return Anything

    OursAlone(io.BytesIO(path.read_bytes())).load()
    assert found and all(isinstance(kind, type) for kind in found)


def test_every_forwarded_name_leads_to_its_class_and_no_other_module_appears():
    for old, new in MOVED.items():
        assert resolve_name(f"annealtree.{old}") is resolve_name(f"annealtree.{new}")
    with pytest.raises(ModuleNotFoundError):
        resolve_name("annealtree.engine.tre:Tree")


def test_the_warning_that_the_manual_names_is_where_it_was():
    assert issubclass(resolve_name("annealtree.estimators.policy:ThinSupportWarning"), UserWarning)


def test_importing_stays_light_and_unpickling_needs_no_numba():
    script = """
import pathlib, pickle, sys
import annealtree
assert not {"numba", "pandas", "numpy"} & set(sys.modules)
for path in sys.argv[1:]:
    pickle.loads(pathlib.Path(path).read_bytes()).export_text()
assert "numba" not in sys.modules
"""
    paths = [FOLDER / f"{name}.pickle" for name in models()]
    subprocess.run([sys.executable, "-c", script, *paths], check=True)
