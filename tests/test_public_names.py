"""The imports and commands that the manual gives to users."""

import subprocess
import sys

import pytest

from annealtree.study import datasets
from annealtree.study.paths import ROOT


def test_the_datasets_have_their_documented_names():
    assert {"load", "load_table", "names", "published", "DatasetUnavailable"} <= set(dir(datasets))
    assert (ROOT / "params.yaml").is_file()


@pytest.mark.parametrize(
    ("module", "offered"),
    [("study", "redraw"), ("report", "--target")],
)
def test_the_commands_run(module, offered):
    command = [sys.executable, "-W", "error", "-m", f"annealtree.{module}", "--help"]
    assert offered in subprocess.check_output(command, text=True)
