"""Files and pickles of format 2 must keep loading. fixtures/format_2/make.py wrote them."""

import json
import pickle

import numpy as np
import pytest
from fixtures.format_2.make import FOLDER, new_rows, outputs

from annealtree import load
from annealtree.estimators.saving.storage import checksum

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
each_form = pytest.mark.parametrize("form", ["json", "pickle"])


def saved(name, form):
    path = FOLDER / f"{name}.{form}"
    return load(path) if form == "json" else pickle.loads(path.read_bytes())


@each_form
@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_answers_the_same_and_can_be_saved_again(name, form, tmp_path):
    model = saved(name, form)
    model.save(tmp_path / "again.json")
    for each in (model, load(tmp_path / "again.json")):
        found = outputs(each, new_rows())
        assert found.keys() == EXPECTED[name].keys()
        for key, expected in EXPECTED[name].items():
            if key == "predict" and isinstance(expected[0], str | bool):
                assert found[key] == expected
            else:
                np.testing.assert_allclose(found[key], expected, 1e-12, 1e-15, err_msg=key)
        assert each.export_text() == saved(name, "json").export_text()


def test_the_fixtures_hold_every_addition():
    documents = [json.loads((FOLDER / f"{name}.json").read_text()) for name in EXPECTED]
    assert {document["format_version"] for document in documents} == {2}
    keys = {key for d in documents for key in (*d["state"], *d["state"]["summary"])}
    assert keys >= {"pairs", "monotone", "shape", "teacher", "revised", "mentions", "first_entry"}
    assert keys >= {"competing", "life_table"}
    assert any(0 in document["state"]["summary"]["rows"] for document in documents)


@each_form
@pytest.mark.parametrize(
    ("name", "class_names", "phrases"),
    [
        ("steered", {"ill": "Sick"}, ["chance of Sick is", "as AGE grows", "on SEEN."]),
        ("policy", {"treat": "Operate"}, ["preference for Operate is", "as NODES grows"]),
        ("horizon", {True: "Relapse"}, ["Relapse is the event of cause 1"]),
    ],
)
def test_saved_notes_take_new_names(name, form, class_names, phrases):
    names = ["AGE", "NODES", "SITE", "SEEN"]
    text = saved(name, form).export_text(feature_names=names, class_names=class_names)
    assert all(phrase in " ".join(text.split()) for phrase in phrases), text


@each_form
def test_the_first_entry_is_a_field(form):
    assert saved("horizon", form)._fitted.first_entry == 0.5


def test_the_note_of_the_first_release_takes_a_new_name_too():
    model = load(FOLDER.parent / "released" / "horizon.json")
    assert "Relapse is the event by" in model.export_text(class_names={True: "Relapse"})


@pytest.mark.parametrize(
    "edit",
    [
        {"first_entry": -1.0},
        {"first_entry": "0.5"},
        {"mentions": []},
        {"mentions": {"scope": []}},
        {"mentions": {"note": [[0, 4, "label"]]}},
        {"mentions": {"note": [[0, 4, "label", 2]]}},
        {"mentions": {"note": [[0, 4, "level", 0]]}},
        {"mentions": {"note": [[0, 4.0, "label", 1]]}},
        {"mentions": {"note": [[0, 9999, "column", 0]]}},
        {"mentions": {"note": [[0, 4, "label", 1], [3, 6, "column", 0]]}},
    ],
    ids=str,
)
def test_impossible_fields_are_refused(edit, tmp_path):
    document = json.loads((FOLDER / "horizon.json").read_text())
    document["state"] |= edit
    (path := tmp_path / "edited.json").write_text(
        json.dumps(document | {"checksum": checksum(document)})
    )
    with pytest.raises(ValueError, match="edited or damaged"):
        load(path)
