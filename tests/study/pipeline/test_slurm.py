"""full/slurm.py, with stand-ins for Slurm's commands that start its workers on this machine."""

import os
import subprocess
import sys

import pytest

from annealtree.study.paths import ROOT

pytest.importorskip("dask_jobqueue")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Slurm is for Linux")

SBATCH = """#!/bin/sh
if [ "$1" = --test-only ]; then ! grep -q nowhere; exit; fi
SLURM_JOB_ID=7 sh -c "exec $(tail -n 2 "$1" | tr -d '\\n')" >/dev/null 2>&1 &
echo "Submitted batch job $!"
"""
SCANCEL = """#!/bin/sh
kill "$1" && touch "$0.done"
"""
COMMAND = """import os, pathlib, sys
from annealtree.study.experiments.jobs import Job, run_jobs
assert os.environ["ANNEALTREE_DASK_SCHEDULER"].startswith("tls://")
sys.exit(run_jobs([Job(lambda: int(os.environ["SLURM_JOB_ID"]))], pathlib.Path("kept"))[0])
"""


def launch(folder, *options):
    for name, script in (("sbatch", SBATCH), ("scancel", SCANCEL)):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    launcher = [sys.executable, ROOT / "full/slurm.py", "--workers=1", "--interface=lo", *options]
    environment = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    command = [*launcher, sys.executable, "-c", COMMAND]
    return subprocess.run(command, cwd=folder, env=environment, timeout=300).returncode


def test_the_jobs_run_on_a_worker_which_is_then_released(tmp_path):
    assert launch(tmp_path) == 7
    assert (tmp_path / "scancel.done").exists()


def test_a_request_that_slurm_refuses_runs_nothing(tmp_path):
    assert launch(tmp_path, "--partition=nowhere") == 1
    assert not (tmp_path / "kept").exists()
