import json
import pickle

import numpy as np
import pytest
from four_tasks import make, mixed_table, noisy_outcome
from handed_over import answers, sloped_case
from planted_slopes import sloped_model

from annealtree import load
from annealtree.estimators.saving.storage import checksum


@pytest.mark.parametrize("seed", range(8))
def test_a_loaded_model_predicts_prints_and_saves_the_same(seed, tmp_path):
    model, rows = sloped_case(seed)
    model.save(tmp_path / "a")
    for copy in load(tmp_path / "a"), pickle.loads(pickle.dumps(model)):
        assert copy.export_text() == model.export_text()
        assert copy.export_python() == model.export_python()
        for (_, found), (_, expected) in zip(
            answers(copy, rows), answers(model, rows), strict=True
        ):
            np.testing.assert_array_equal(*(getattr(v, "expected", v) for v in (found, expected)))
        copy.save(tmp_path / "b")
        assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


AGE = {"node": 0, "feature": 0, "form": "linear", "change": 1.4, "centre": 60.0, "unit": 10.0}
AGE |= {"low": 25.0, "high": 85.0, "levels": []}


def damaged(tmp_path, task, change):
    sloped_model(task, n_slopes=20)[0].save(tmp_path / "a")
    document = json.loads((tmp_path / "a").read_text())
    change(document["state"])
    (tmp_path / "a").write_text(json.dumps(document | {"checksum": checksum(document)}))
    return tmp_path / "a"


def test_a_slope_written_as_the_format_says_is_read(tmp_path):
    model = load(damaged(tmp_path, "poisson", lambda state: state.update(slopes=[AGE])))
    assert model.slopes_["step"].tolist() == ["for each 10 of age above 60"]


@pytest.mark.parametrize(
    "fault",
    [
        {"node": 99},
        {"node": -1},
        {"feature": 7},
        {"form": "square"},
        {"form": ["linear"]},
        {"change": 0},
        {"change": "1.4"},
        {"unit": 0},
        {"unit": 1e-320},
        {"low": 90},
        {"form": "log", "low": 0},
        {"levels": [0]},
        {"feature": 2},  # a category
        {"feature": 2, "form": "levels"},
        {"feature": 2, "form": "levels", "levels": [-1]},
        {"feature": 2, "form": "levels", "levels": [6]},
        {"feature": 4},  # it has four levels
        {"feature": 5},  # a boolean
        {"feature": 6, "high": 1e30},  # a date
    ],
    ids=str,
)
def test_an_impossible_slope_is_refused(tmp_path, fault):
    with pytest.raises(ValueError, match="edited or damaged"):
        load(damaged(tmp_path, "poisson", lambda state: state.update(slopes=[AGE | fault])))


@pytest.mark.parametrize(
    ("task", "change"),
    [
        ("classification", lambda state: state.update(link="identity")),
        ("classification", lambda state: state.update(cutoff=1.5)),
        ("regression", lambda state: state.update(link="logit")),
        ("regression", lambda state: state.pop("link")),
        ("survival", lambda state: state.pop("slopes")),
        ("survival", lambda state: state["summary"].pop("baseline")),
        ("survival", lambda state: state["summary"]["baseline"].pop()),
        ("survival", lambda state: state["summary"]["baseline"].reverse()),
        ("survival", lambda state: state["summary"]["ratio"].reverse()),
    ],
)
def test_slopes_must_fit_the_rest_of_the_model(tmp_path, task, change):
    with pytest.raises(ValueError, match="edited or damaged"):
        load(damaged(tmp_path, task, change))


@pytest.mark.filterwarnings("ignore")  # the tables are small and odd
@pytest.mark.parametrize("seed", range(9))
def test_the_slopes_that_a_search_finds_can_be_loaded_and_exported(seed, tmp_path):
    rng, task = np.random.default_rng(seed), ["classification", "regression", "survival"][seed % 3]
    X, signal = mixed_table(200, rng)
    y = noisy_outcome("regression" if task == "classification" else task, signal, rng)
    model = make(task, slopes=True, max_terms=10).fit(X, y > 0 if task == "classification" else y)
    assert model.tree_.slopes
    model.save(tmp_path / "a")
    copy = load(tmp_path / "a")
    assert copy.export_text() == model.export_text()
    for options, expected in answers(model, X):
        variables = {}
        exec(copy.export_python(**options), variables)
        assert list(map(variables["predict"], X.to_dict("records"))) == expected
