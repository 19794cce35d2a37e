"""`make bench` replaces a suite's saved results only by whole ones, and resumes."""

import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from benchmarks import __main__ as bench
from benchmarks import common

OLD = "n,value\n1,old\n2,old\n"


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Three suites of two cases, with saved results. The case `toy.stop` is interrupted."""
    toy = SimpleNamespace(measured=[], stop=None, saved=tmp_path / "saved")

    def suite(name):
        def measure(n):
            if (name, n) == toy.stop:
                raise KeyboardInterrupt
            toy.measured.append((name, n))
            return [{"value": "new"}]

        return lambda seeds: common.collect(name, [{"n": 1}, {"n": 2}], measure)

    toy.saved.mkdir()
    for name in ("a", "b", "c", "b_dropped", "other"):
        (toy.saved / f"{name}.csv").write_text(OLD)
    monkeypatch.setitem(
        sys.modules, "benchmarks.toy", SimpleNamespace(**{n: suite(n) for n in "abc"})
    )
    monkeypatch.setattr(bench, "SUITES", dict.fromkeys("abc", "toy"))
    monkeypatch.setattr(bench, "DRAFTS", tmp_path / "drafts")
    monkeypatch.setattr(common, "RESULTS", toy.saved)
    monkeypatch.setattr(common, "warm_up", lambda: None)
    return toy


def values(folder):
    return {file.stem: " ".join(pd.read_csv(file)["value"]) for file in folder.iterdir()}


def interrupt(toy, case):
    toy.stop = case
    with pytest.raises(KeyboardInterrupt):
        bench.main([])
    toy.stop = None
    toy.measured.clear()


def test_an_interrupted_suite_keeps_its_saved_results_and_resumes(toy):
    before = values(toy.saved)
    interrupt(toy, ("b", 2))
    assert values(toy.saved) == before | {"a": "new new"}
    bench.main(["--resume"])
    assert toy.measured == [("b", 2), ("c", 1), ("c", 2)]
    del before["b_dropped"]
    assert values(toy.saved) == before | dict.fromkeys("abc", "new new")
    assert not any(bench.DRAFTS.iterdir())


def test_without_resume_a_suite_starts_again_and_leaves_the_other_drafts(toy):
    interrupt(toy, ("a", 2))
    bench.main(["a"])
    assert toy.measured == [("a", 1), ("a", 2)]
    bench.main(["c", "--resume"])
    assert values(toy.saved)["c"] == "new new"
