"""Use a pipeline as a researcher would, at a tiny size, and check the outcome."""

import csv
import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from annealtree.study.paths import ROOT

_PIPELINES = {"quick": "dvc.yaml", "full": "full/dvc.yaml"}
_PRIVATE, _SHARED = "data/own/private_ward.csv", "data/own/shared_ward.csv"
_RIVAL = """from sklearn.tree import DecisionTreeClassifier


class Stump(DecisionTreeClassifier):
    def __init__(self):
        super().__init__(max_depth=1, random_state=0)
"""
_OWN = {
    "datasets": {"private_ward": {"task": "classification", "file": _PRIVATE, "target": "outcome"}},
    "shared_datasets": {"shared_ward": {"task": "regression", "file": _SHARED, "target": "age"}},
    "rivals": {
        "stump": {"task": "classification", "class": "my_rival.Stump"},
        "cox": {
            "task": "survival",
            "class": "sksurv.linear_model.CoxPHSurvivalAnalysis",
            "params": {"alpha": 1.0},
        },
    },
}


def smoke(profile: str, keep: Path | None) -> None:
    """Test a pipeline at the `tiny` size of params.yaml, in a copy of the checkout."""
    # Braces and spaces in the copy's path, and a TMPDIR too long for a socket, must do no harm.
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary, "long" * 30)
        scratch.mkdir()
        copy = _Copy(
            keep.absolute() if keep else Path(temporary, "a {smoke} test"), profile, scratch
        )
        copy.create()
        _reproduce(copy)
        _notice_edits(copy)
        if profile == "quick":
            _change_a_cell(copy)
            _experiment(copy)
        _expect(not copy.leaks(), f"Git holds something private: {copy.leaks()}")
    print(f"The {profile} pipeline passed.")


class _Copy:
    """A git repository with the checkout's files, two tables of a researcher's, and two rivals."""

    def __init__(self, root: Path, profile: str, scratch: Path) -> None:
        self.root, self.profile, self.pipeline = root, profile, _PIPELINES[profile]
        # The stages say `python`, which must be this one. It finds the copy as its root.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        self.environment = inherited | {"PATH": path, "TMPDIR": str(scratch)}
        if profile == "quick":  # it downloads nothing, but DVC's cache moves there
            self.environment["ANNEALTREE_DATA_CACHE"] = str(scratch)

    def create(self) -> None:
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
            if (ROOT / name).is_file():
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(ROOT / name, self.root / name)
        params = yaml.safe_load((self.root / "params.yaml").read_bytes())
        tiny = params.pop("tiny")
        tiny[self.profile] = tiny.pop("profile")
        params = _overlay(params, tiny) | {"own": _OWN}
        (self.root / "params.yaml").write_text(yaml.safe_dump(params))
        (self.root / "my_rival.py").write_text(_RIVAL)
        _write_table(self.root / _PRIVATE)
        _write_table(self.root / _SHARED)
        self.git("init", "--quiet")
        self.git("config", "user.name", "Smoke test")
        self.git("config", "user.email", "smoke@example.org")
        self.commit()

    def call(self, *command: str, capture: bool = True) -> str:
        output = subprocess.PIPE if capture else None
        done = subprocess.run(
            command, cwd=self.root, env=self.environment, stdout=output, text=True
        )
        _expect(not done.returncode, f"{' '.join(command)} failed. {done.stdout or ''}")
        return done.stdout

    def git(self, *arguments: str) -> str:
        return self.call("git", *arguments)

    def dvc(self, *arguments: str, capture: bool = True) -> str:
        return self.call(sys.executable, "-m", "dvc", *arguments, capture=capture)

    def commit(self) -> None:
        self.git("add", "--all")
        self.git("-c", "commit.gpgsign=false", "commit", "--no-verify", "--message", "Smoke test")

    def changed(self) -> set[str]:
        return {line[3:] for line in self.git("status", "--porcelain").splitlines()}

    def stale(self) -> set[str]:
        """Name the stages that DVC finds changed, but for those that always run."""
        status = json.loads(self.dvc("status", "--json", self.pipeline))
        changed = (name for name, why in status.items() if why != ["always changed"])
        return {name.rpartition(":")[2] for name in changed}

    def read(self, name: str) -> str:
        return (self.root / name).read_text(encoding="utf-8")

    def leaks(self) -> set[str]:
        """Find the files of any commit or experiment that hold the private name or checksum."""
        commits = self.git("rev-list", "--all").split()
        checksum = hashlib.md5((self.root / _PRIVATE).read_bytes()).hexdigest()
        found = self.git("grep", "-l", "-e", "private_ward", "-e", checksum, *commits).splitlines()
        # The lock has the name of the dataset's stage, and nothing else of it.
        lock = self.pipeline.replace("yaml", "lock")
        names = {line.partition(":")[2] for line in found} - {"params.yaml"}
        if self.read(lock).count("private_ward") == 1 and checksum not in self.read(lock):
            names.discard(lock)
        return {name for name in names if not name.endswith("smoke.py")}


def _reproduce(copy: _Copy) -> None:
    profile, lock = copy.profile, copy.pipeline.replace("yaml", "lock")
    if profile == "full":
        copy.dvc("repro", f"{copy.pipeline}:anneal", capture=False)
        _expect(copy.changed() == {lock}, f"An unfinished run changed {copy.changed()}.")
        (copy.root / "results/full/leftover.csv").touch()
    else:
        copy.call(sys.executable, "-m", "annealtree.study", "check", capture=False)
    copy.dvc("repro", copy.pipeline, capture=False)
    if profile == "full":
        _expect(not (copy.root / "results/full/leftover.csv").exists(), "An old result was kept.")
    else:
        _expect(copy.changed() == {lock}, f"The run changed {copy.changed()}.")
    copy.commit()
    _expect(not (stale := copy.stale()), f"A second run would repeat {stale}.")
    for folder, table, name in (
        (f"figures/{profile}", "3_1", "stump"),
        (f"figures/{profile}", "5_2", "cox"),
        (f"figures/{profile}", "regression", "shared_ward"),
        (f"private/{profile}/figures", "3_[23]", "private_ward"),
    ):
        tables = (copy.root / folder).glob(f"table_{table}.md")
        text = "".join(path.read_text(encoding="utf-8") for path in tables).replace("\\", "")
        _expect(name in text, f"{name} is not in {folder}/table_{table}.md.")


def _notice_edits(copy: _Copy) -> None:
    every = {"check_params", "prepare_data", "estimate_rewards", "anneal", "draw_figures"}
    every |= {"study_cases", "dose_warfarin"}
    every |= {"prove_sparse_trees"} if copy.profile == "full" else set()
    for files, stages in (
        (["src/annealtree/core/tree.py"], every),
        (["my_rival.py", _SHARED], {"check_params", "prepare_data", "anneal"}),
    ):
        before = {copy.root / name: (copy.root / name).read_bytes() for name in files}
        for path, content in before.items():
            path.write_bytes(content + b"\n")
        _expect((stale := copy.stale()) == stages, f"Editing {files} outdates {stale}.")
        for path, content in before.items():
            path.write_bytes(content)


def _change_a_cell(copy: _Copy) -> None:
    """Make our annealer fit stumps, in its notebook. Its figure must change, and no other run."""
    notebook, results = "notebooks/03_annealing_runs.ipynb", "results/quick/classification.csv"
    figure = copy.root / "figures/quick/figure_anneal_classification.png"
    drawn, runs = figure.read_bytes(), set(copy.read(results).splitlines())
    edited = copy.read(notebook).replace("depth, search=AnnealSearch", "1, search=AnnealSearch")
    (copy.root / notebook).write_text(edited, encoding="utf-8")
    copy.dvc("repro", "draw_figures", capture=False)
    _expect(figure.read_bytes() != drawn, "A changed cell left its figure as it was.")
    moved = {line.split(",")[3] for line in set(copy.read(results).splitlines()) - runs}
    _expect(moved == {"anneal"}, f"Changing one method changed the runs of {moved}.")
    _expect(copy.changed() == {notebook, "dvc.lock"}, f"It changed {copy.changed()}.")
    copy.commit()


def _experiment(copy: _Copy) -> None:
    change = "quick.runs.depths.regression=[1]"
    copy.dvc("exp", "run", "--name", "shallow", "-S", change, "anneal", capture=False)
    rows = csv.DictReader(copy.dvc("exp", "show", "--csv").splitlines())
    column = "results/quick/metrics/regression.json:peer.honest_score"
    scores = {row["Experiment"] or row["rev"]: float(row[column]) for row in rows}
    _expect(len(scores) == 3 and len(set(scores.values())) == 2, f"dvc exp show gives {scores}.")
    file, _, metric = column.partition(":")
    diff = json.loads(copy.dvc("metrics", "diff", "--json"))[file][metric]
    _expect(diff["new"] == scores["shallow"] != diff["old"], f"dvc metrics diff gives {diff}.")
    copy.dvc("plots", "show")
    page = copy.read("dvc_plots/index.html")
    _expect(str(scores["shallow"]) in page and "stump" in page, "dvc plots show lacks the scores.")
    _expect(copy.changed() <= {"dvc.lock", "params.yaml"}, f"It changed {copy.changed()}.")


def _expect(holds: object, fault: str) -> None:
    if not holds:
        sys.exit(f"The smoke test failed. {fault}")


def _write_table(path: Path) -> None:
    rng, lines = random.Random(path.name), ["age,site,dose,outcome"]
    for _ in range(120):
        age, site = rng.randint(20, 90), rng.choice(["arm", "leg", "trunk"])
        outcome = "worse" if age + rng.gauss(0, 10) > 60 else "better"
        lines.append(f"{age},{site},{rng.random():.2f},{outcome}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _overlay(base[key], value) if isinstance(value, dict) else value
        for key, value in changes.items()
    }
