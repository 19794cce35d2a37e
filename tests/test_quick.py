"""The choice of tests for `make test-quick`, and the times behind it."""

import json
from types import SimpleNamespace

import pytest
import quick

DURATIONS = {"a/t.py": {"many": 1, "dear": 2.5, "slow": 50}, "b/t.py": {"slow": 20, "slower": 30}}
TESTS = [f"a/t.py::{name}[{k}]" for name in ("slow", "many", "dear", "new") for k in range(4)]
TESTS += ["b/t.py::slower", "b/t.py::slow"]


@pytest.mark.parametrize(
    ("budget", "cases"),
    [(0, ["many[0]"]), (4.5, ["many[0]", "many[1]", "dear[0]"])],
)
def test_variety_comes_first_and_no_folder_or_new_function_is_left_out(budget, cases):
    expected = {"a/t.py::new[0]", "b/t.py::slow", *(f"a/t.py::{case}" for case in cases)}
    assert quick.choose(TESTS, DURATIONS, budget) == expected


def test_saving_renews_what_ran_keeps_what_did_not_and_forgets_what_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(quick, "DURATIONS", tmp_path / "durations.json")
    old = {"t.py": {"ran": 9, "kept": 7, "gone": 1}, "gone.py": {"kept": 1}}
    quick.DURATIONS.write_text(json.dumps(old))
    (tmp_path / "t.py").write_text("def ran(): ...\ndef kept(): ...\n")
    stopwatch = quick.Stopwatch(tmp_path)
    for when, seconds in ("setup", 4), ("call", 1), ("setup", 0), ("call", 2):
        report = SimpleNamespace(nodeid="t.py::ran[a::b]", when=when, duration=seconds, passed=True)
        stopwatch.pytest_runtest_logreport(report)
    stopwatch.pytest_sessionfinish()
    assert json.loads(quick.DURATIONS.read_text()) == {"t.py": {"ran": 3.5, "kept": 7}}
