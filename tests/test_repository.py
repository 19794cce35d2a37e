"""The Makefile's handling of what users type, and the lock's agreement with pyproject.toml."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from annealtree.report import command
from annealtree.study.paths import ROOT

needs_make = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")


def make_report(folder, variables):
    """Run `make report` where Python is a script that prints its environment."""
    shutil.copy(ROOT / "Makefile", folder)
    (folder / ".venv" / "bin").mkdir(parents=True)
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    python = folder / ".venv" / "bin" / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S -c "{show}"\n')
    python.chmod(0o755)
    command = ["make", "--silent", "--old-file=.venv/has-report", "report"]
    command += [f"{name}={value}" for name, value in variables.items()]
    return subprocess.run(
        command, cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True
    )


@needs_make
def test_every_option_of_the_report_arrives_as_typed(tmp_path):
    typed = """Ann's "cost" in $US, $(net) #1; 50% `x` \\ é"""
    names = [name.upper() for name in command._ANALYSIS | command._TREE | command._READING]
    done = make_report(tmp_path, dict.fromkeys(names, typed))
    arrived = {k: v for k, v in json.loads(done.stdout).items() if k.startswith("REPORT_")}
    assert arrived == {f"REPORT_{name}": typed for name in names}


@needs_make
def test_a_misspelt_option_is_refused(tmp_path):
    done = make_report(tmp_path, {"DATA": "a.csv", "TARGET": "y", "TREATMNT": "arm"})
    assert done.returncode and "no option TREATMNT" in done.stderr


def test_the_lock_meets_every_requirement_and_names_no_address():
    lock = (ROOT / "requirements.lock").read_text(encoding="utf-8")
    assert "/" not in lock
    pins = re.findall(r"^([\w.-]+)==(\S+)", lock, flags=re.MULTILINE)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for lines in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, lines):
            if wanted.name != project["name"]:
                versions = [v for name, v in pins if name == canonicalize_name(wanted.name)]
                assert versions, f"{wanted} is not locked: run `make lock`"
                assert all(version in wanted.specifier for version in versions), wanted
