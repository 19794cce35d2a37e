"""A wrong parameter is refused before any search, by its key."""

import re
import shutil
import subprocess
from copy import deepcopy
from typing import get_args

import pytest

from annealtree.rewards.estimation import estimator
from annealtree.search import settings
from annealtree.study import paths
from annealtree.study.cases import cohorts
from annealtree.study.experiments import protocol
from annealtree.study.pipeline import inputs, parameters, schema
from annealtree.study.pipeline.inputs import check_inputs
from annealtree.study.pipeline.parameters import ParameterError, check_params
from annealtree.study.profile import PROFILES, read_params, write_text

PARAMS = read_params() | {"own": {"datasets": {}, "shared_datasets": {}, "rivals": {}}}
WARD = {"task": "classification", "file": "ward.csv", "target": "y"}
ABSENT = object()


def changed(key, value):
    params = place = deepcopy(PARAMS)
    *parents, last = key.split(".")
    for name in parents:
        place = place[name]
    place[last] = value
    if value is ABSENT:
        del place[last]
    return params


def keys(values, prefix=""):
    for name, value in values.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from keys(value, f"{prefix}{name}.")


@pytest.mark.parametrize("profile", PROFILES)
def test_no_parameter_goes_unchecked(profile):
    check_params(read_params(), profile)
    others = {"tiny", "quick"} if profile == "full" else {"tiny", "full", "sparse_trees"}
    for key in keys({name: value for name, value in PARAMS.items() if name not in others}):
        for wrong in ([[]], -2.5):
            with pytest.raises(ParameterError, match=re.escape(key)):
                check_params(changed(key, wrong), profile)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (
            "quick.runs.shown.policy",
            "qsar_fish",
            r"shown.policy is 'qsar_fish'.*auto_mpg, concrete",
        ),
        ("quick.runs.shown.survival", ABSENT, "quick.runs.shown.survival is missing"),
        ("quick.runs.start", 3, r"quick.runs.start is not a parameter. Did you mean starts\?"),
        ("quick.runs.starts", True, "runs.starts is True. It should be a valid integer"),
        ("quick.runs.anneal_effort", float("nan"), "effort is nan. It should be a finite number"),
        ("quick.splits.count", 0, "count is 0. It should be greater than or equal to 1"),
        ("quick.runs.depths.policy", [2, 2], "has 2 twice"),
        ("quick.runs.settings.schedules", ["cubic"], r"schedules\[0\].*geometric"),
        ("quick.data.policy", ["auto_mpg", "concret"], "Did you mean concrete"),
        ("quick.data.policy", ["auto_mpg", "used_car"], "quick.data.packaged to false"),
        ("protocol.survival.test", 0.75, "protocol.survival leaves no rows"),
        ("case_studies.gist.required_features", ["site"], "Add them to its features"),
        ("case_studies.leaf_limits.quick", [], r"leaf_limits\.quick is \[\]"),
        ("case_studies.leaf_limits.quick", [1], r"leaf_limits\.quick\[0\] is 1"),
        ("own.datasets.iris", WARD, "name of a public dataset"),
        ("own.datasets.my ward", WARD, "letters, digits and underscores"),
        ("own.datasets.NA", WARD, "named 'NA'"),
        ("own.datasets.ward", WARD | {"task": "policy"}, "ward.treatment is missing"),
        ("own.datasets.ward", WARD | {"doses": [1, 2]}, "ward.doses is not a parameter"),
        ("own.rivals.thesis", {"task": "policy", "class": "a.B"}, "one of the study's methods"),
    ],
)
def test_a_fault_is_named_with_its_remedy(key, value, message):
    with pytest.raises(ParameterError, match=message):
        check_params(changed(key, value), "quick")


def test_a_private_cohort_reaches_the_committed_results_only_by_choice():
    params = changed("case_studies.gist.validation", "data/own/second.csv")
    check_params(params, "quick")
    with pytest.raises(ParameterError, match=r"case_studies.share to true"):
        check_params(params, "full")
    params["case_studies"]["share"] = True
    check_params(params, "full")


def test_a_private_file_must_be_one_that_git_ignores(tmp_path, monkeypatch, capsys):
    root = tmp_path / "checkout"
    table = "x,y\n" + "".join(f"{row},{row % 2}\n" for row in range(30))
    safe, exposed = ["data/own/ward.csv", str(tmp_path / "ward.csv")], ["ward.csv", "data/ward.csv"]
    for file in safe + exposed:
        write_text(table, root / file)
    shutil.copy(paths.ROOT / ".gitignore", root)
    subprocess.run(["git", "init", "--quiet"], cwd=root, check=True)
    for module in (paths, inputs):
        monkeypatch.setattr(module, "ROOT", root)

    def faults(key, file):
        return list(inputs.dataset_faults({key: {"ward": WARD | {"file": file}}}, key))

    for file in safe:
        assert faults("datasets", file) == []
    for file in exposed:
        (fault,) = faults("datasets", file)
        assert f"git does not ignore {file}" in fault
        assert faults("shared_datasets", file) == []
    monkeypatch.setattr(inputs, "_cohort_faults", lambda _: [])
    check_inputs(changed("case_studies.gist.cohort", safe[0]), "quick")
    assert "Warning" not in capsys.readouterr().out
    check_inputs(changed("case_studies.gist.cohort", exposed[0]), "quick")
    assert "git does not ignore ward.csv" in capsys.readouterr().out


def test_files_classes_and_cohorts_are_tried_and_all_faults_listed():
    params = changed("case_studies.sarcoma.horizon", 5)
    params["case_studies"]["gist"]["time"] = "months"
    params["own"]["datasets"]["ward"] = WARD
    params["own"]["rivals"] = {
        "lost": {"task": "regression", "class": "no_such_module.Model"},
        "typo": {"task": "regression", "class": "sklearn.svm.SVR", "params": {"c": 1}},
        "misplaced": {"task": "survival", "class": "sklearn.linear_model.Ridge"},
    }
    with pytest.raises(ParameterError) as caught:
        check_inputs(params, "quick")
    assert re.findall(r"^  - ([\w.]+)", str(caught.value), re.MULTILINE) == [
        "own.datasets.ward",
        *(f"own.rivals.{name}" for name in params["own"]["rivals"]),
        "case_studies.sarcoma.horizon",
        "case_studies.gist.cohort",
        "case_studies.gist.validation",
    ]


def test_a_rival_for_two_classes_is_refused_only_beside_a_dataset_of_more(monkeypatch):
    monkeypatch.setattr(inputs, "_cohort_faults", lambda _: [])
    params = changed("quick.data.classification", ["haberman_survival"])
    params["own"]["rivals"] = {
        "binary": {
            "task": "classification",
            "class": "sklearn.ensemble.GradientBoostingClassifier",
            "params": {"loss": "exponential", "n_estimators": 2},
        }
    }
    check_inputs(params, "quick")
    params["quick"]["data"]["classification"].append("iris")
    with pytest.raises(ParameterError, match=r"own\.rivals\.binary fails .* of 3 classes"):
        check_inputs(params, "quick")


def test_the_repeated_names_agree_with_their_homes():
    assert parameters.METHODS == protocol.METHODS
    assert set(get_args(schema.Schedule)) == set(settings.SCHEDULES)
    assert set(get_args(schema.RewardMethod)) == set(estimator.METHODS)
    assert set(parameters.STAND_INS) == set(cohorts.STAND_INS)
