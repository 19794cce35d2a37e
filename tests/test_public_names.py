"""The imports and commands that the manual of release 0.1.0 gave to users."""

import subprocess
import sys

import pytest

from annealtree.report import data, evidence, page
from annealtree.study import datasets
from annealtree.study.data import datasets as home
from annealtree.study.datasets import load_table
from annealtree.study.paths import ROOT


def test_the_datasets_keep_their_short_name():
    public = home.__all__
    assert {"load", "names", "published", "DatasetUnavailable"} <= set(public)
    assert all(getattr(datasets, name) is getattr(home, name) for name in public)
    assert load_table is home.load_table
    assert (ROOT / "params.yaml").is_file()


def test_a_copy_of_the_old_report_notebook_finds_its_imports():
    from annealtree.study.report_data import read_own_data
    from annealtree.study.report_page import write_page
    from annealtree.study.report_scores import compare, fit_tree, stability

    assert read_own_data is data.read_own_data
    assert write_page is page.write_page
    assert compare is evidence.compare
    assert fit_tree is evidence.fit_tree
    assert stability is evidence.stability


@pytest.mark.parametrize(
    ("module", "offered"),
    [("study", "redraw"), ("study.report_command", "--target"), ("report", "--target")],
)
def test_the_commands_run(module, offered):
    command = [sys.executable, "-W", "error", "-m", f"annealtree.{module}", "--help"]
    assert offered in subprocess.check_output(command, text=True)
