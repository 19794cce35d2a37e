"""What release 0.3.0 saved must load whole. fixtures/release_0_3/make.py wrote the files."""

import json
import pickle

import numpy as np
import pytest
from fixtures.release_0_3.make import FOLDER, outputs

from annealtree import load

EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_gives_its_old_answers_from_either_form_and_when_saved_again(name, tmp_path):
    model = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    model.save(tmp_path / "again.json")
    for each in (model, load(FOLDER / f"{name}.json"), load(tmp_path / "again.json")):
        found = outputs(each)
        for key, expected in EXPECTED[name].items():
            if np.asarray(expected).dtype.kind == "f":
                np.testing.assert_allclose(found[key], expected, 1e-12, 1e-15, err_msg=key)
            else:
                assert found[key] == expected, key
        assert each.export_text() == model.export_text()


def test_the_fixtures_hold_what_format_3_adds():
    documents = [json.loads((FOLDER / f"{name}.json").read_text()) for name in EXPECTED]
    assert {document["format_version"] for document in documents} == {3}
    states = [document["state"] for document in documents]
    keys = {key for state in states for key in (*state, *state["summary"])}
    keys |= {key for state in states for column in state["schema"]["columns"] for key in column}
    assert keys >= {"slopes", "link", "cutoff", "baseline", "arms", "positive", "order"}
    assert keys >= {"share_rows", "error", "freedom", "dispersion", "exposure", "worth"}
    assert keys >= {"predicted", "predicted_competing", "summed_hazard", "rare_share", "two_values"}
    assert {state.get("link") for state in states} == {None, "identity", "log", "logit"}
