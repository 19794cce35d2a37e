"""The experiments: which jobs they are made of, and the result files that they write."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from annealtree.study.data.catalogue import TASKS, entries
from annealtree.study.data.splits import Split
from annealtree.study.experiments import own_rivals, protocol
from annealtree.study.experiments.jobs import Job, run_jobs
from annealtree.study.experiments.metrics import save_metrics
from annealtree.study.experiments.reward_models import estimate_rewards
from annealtree.study.experiments.scores import policy_scores
from annealtree.study.prepare import read_splits, task_protocol
from annealtree.study.profile import Profile, save_csv, write_text

RUN = ["dataset", "split", "max_depth", "method"]
RESULT = ["train_objective", "n_splits", "thesis_score", "honest_score"]

# The columns that name a run in the results, and the job that computes it.
_Cell = tuple[dict[str, Any], Job]


class Study:
    """The experiments of one profile, as the notebooks run them."""

    def __init__(self, profile: Profile, params: dict[str, Any]) -> None:
        self.profile = profile
        self.params = params
        self.size = params[profile.name]["runs"]
        self.rivals = params.get("own", {}).get("rivals", {})
        self._splits: dict[str, list[Split]] = {}

    def splits(self, task: str) -> list[Split]:
        """Return a task's splits. Those of a policy have the rewards in place of the outcome."""
        if task not in self._splits:
            splits = read_splits(self.profile, self.params, task)
            self._splits[task] = [self._with_rewards(s) if task == "policy" else s for s in splits]
        return self._splits[task]

    def estimate_rewards(self) -> pd.DataFrame:
        """Fit a reward model to each half of each policy split, and return a summary."""
        splits = read_splits(self.profile, self.params, "policy")
        forests = self.params[self.profile.name]["rewards"]
        jobs = []
        for split in splits:
            method = task_protocol(self.params["protocol"], "policy", split.n_rows)["rewards"]
            settings = {"method": method, **forests}
            jobs.append(Job(estimate_rewards, split, settings, split.cells))
        folder = self.profile.runs / "rewards"
        folder.mkdir(parents=True, exist_ok=True)
        rows = []
        for job, result in zip(jobs, self._run(jobs, "reward models"), strict=True):
            split, train, test = job.split, np.array(result["train"]), np.array(result["test"])
            np.savez(folder / f"{split.dataset}-{split.number}.npz", train=train, test=test)
            given = policy_scores(split.received_test, train, test, split.maximize)
            rows.append(
                {
                    "dataset": split.dataset,
                    "split": split.number,
                    "rewards": job.settings["method"],
                    "rarest_treatment_rows": np.bincount(np.asarray(split.received_train)).min(),
                    "observed_outcome": split.y_test.mean(),
                    "best_single": given["best_single"],
                }
            )
        summary = pd.DataFrame(rows)
        save_csv(summary, self.profile.results / "rewards.csv")
        return summary

    def n_starts(self, split: Split) -> int:
        """Return the number of random starts, which falls as a table grows past `start_cells`."""
        starts, cells = self.size["starts"], self.size["start_cells"]
        if cells is None:
            return starts
        return min(starts, max(self.size["min_starts"], round(starts * cells / split.cells)))

    def run_methods(self) -> pd.DataFrame:
        """Fit every method and rival to every split at every depth; save and return the runs."""
        cells = []
        for task in TASKS:
            theirs = {name: spec for name, spec in self.rivals.items() if spec["task"] == task}
            for split, depth in product(self.splits(task), self.size["depths"][task]):
                cells += [self._cell(split, depth, method) for method in protocol.METHODS]
                for name, spec in theirs.items():
                    run = _run_columns(split, depth) | {"method": name}
                    cells.append((run, own_rivals.make_job(split, depth, spec)))
        rows = self._run_cells(cells, "trees")
        shown = []
        for run in rows:
            if "tree" in run and run["max_depth"] == max(self.size["depths"][run["task"]]):
                name = f"{run['task']}_{run['method']}.json"
                write_text(run["tree"], self.profile.results / "trees" / name)
                shown.append(run | {"file": name})
        index = pd.DataFrame(shown, columns=["task", *RUN, "file"])
        save_csv(index, self.profile.results / "trees" / "index.csv")
        runs = pd.DataFrame(rows).drop(columns="tree", errors="ignore")
        save_csv(runs[["task", *RUN, "seconds"]], self.profile.results / "timings.csv")
        for task in TASKS:
            of_task = runs[runs["task"] == task]
            details = of_task.drop(columns=["task", "seconds", *RESULT])
            details = details.dropna(axis=1, how="all")  # the other tasks' measures
            save_csv(of_task[RUN + RESULT], self.profile.results / f"{task}.csv")
            save_csv(details, self.profile.results / "details" / f"{task}.csv")
        save_metrics(runs, self.profile.results)
        return runs

    def describe_effort(self) -> pd.DataFrame:
        """Save and return how many rows and starts each dataset gets."""
        effort = pd.DataFrame(
            {
                "task": task,
                "dataset": split.dataset,
                "training_rows": len(split.X_train),
                "capped": split.capped,
                "min_leaf": split.min_leaf,
                "n_starts": self.n_starts(split),
            }
            for task in TASKS
            for split in self.splits(task)
            if split.number == 0
        )
        save_csv(effort, self.profile.results / "effort.csv")
        return effort

    def compare_settings(self) -> pd.DataFrame:
        """Vary the thesis's cooling schedule, then its chain length l and radius r."""
        size = self.size["settings"]
        variants = [{"schedule": schedule} for schedule in size["schedules"]] + [
            {"chain_length": length, "radius": radius}
            for length, radius in product(size["chain_lengths"], size["radii"])
        ]
        variants = [protocol.PUBLISHED | variant for variant in [{}, *variants]]
        distinct = list({tuple(variant.values()): variant for variant in variants}.values())
        cells = [
            self._cell(split, size["depth"], "thesis", **variant)
            for split in self._subset("classification", size)
            for variant in distinct
        ]
        runs = pd.DataFrame(self._run_cells(cells, "schedules, l and r"))
        names = ["dataset", "split", "max_depth", *protocol.PUBLISHED]
        save_csv(runs[[*names, "train_loss", *RESULT]], self.profile.results / "settings.csv")
        save_csv(runs[[*names, "seconds"]], self.profile.results / "settings_timings.csv")
        return runs

    def run_untuned(self) -> pd.DataFrame:
        """Repeat the deepest runs at complexity 0, to show what tuning does to each score."""
        cells = [
            self._cell(split, max(self.size["depths"][task]), method, tuned=False)
            for task, method in product(("classification", "survival"), ("local", "thesis"))
            for split in self.splits(task)
        ]
        runs = pd.DataFrame(self._run_cells(cells, "complexity 0"))
        save_csv(
            runs.reindex(columns=["task", *RUN, *RESULT]), self.profile.results / "untuned.csv"
        )
        return runs

    def compare_at_equal_time(self) -> pd.DataFrame:
        """Give local search and our annealer the time that the thesis's annealer takes."""
        size = self.size["equal_time"]
        jobs = []
        for split in (split for task in TASKS for split in self._subset(task, size)):
            settings = {"max_depth": size["depth"], "n_starts": self.n_starts(split)}
            jobs.append(Job(protocol.run_at_equal_time, split, settings, split.cells))
        runs = pd.DataFrame(
            _run_columns(job.split, size["depth"]) | row
            for job, rows in zip(jobs, self._run(jobs, "equal time"), strict=True)
            for row in rows
        )
        columns = ["task", *RUN, "n_starts", "seconds", "train_loss", *RESULT[1:]]
        save_csv(runs[columns], self.profile.results / "equal_time.csv")
        return runs[columns]

    def _cell(self, split: Split, depth: int, method: str, **variant: Any) -> _Cell:
        # Depths that the leaf size cannot tell apart make the same job, which runs once.
        settings: dict[str, Any] = {"method": method, "max_depth": min(depth, split.deepest)}
        if method == "anneal":
            settings["effort"] = self.size["anneal_effort"]
        elif method != "peer":
            settings["n_starts"] = self.n_starts(split)
        settings |= {name: v for name, v in variant.items() if v != protocol.PUBLISHED.get(name)}
        if (
            not variant
            and split.number == 0
            and split.dataset == self.size["shown"].get(split.task)
        ):
            settings["keep_tree"] = True
        job = Job(protocol.run, split, settings, _guess_seconds(split, settings))
        return _run_columns(split, depth) | {"method": method} | variant, job

    def _run_cells(self, cells: list[_Cell], label: str) -> list[dict[str, Any]]:
        results = self._run([job for _, job in cells], label)
        return [run | result for (run, _), result in zip(cells, results, strict=True)]

    def _subset(self, task: str, size: dict[str, Any]) -> list[Split]:
        """Choose public datasets by size alone: evenly from the smallest up to `max_cells`."""
        public = (s for s in self.splits(task) if s.number == 0 and s.dataset in entries(task))
        firsts = sorted(public, key=lambda s: s.cells)
        names = [s.dataset for s in firsts if s.cells <= max(size["max_cells"], firsts[0].cells)]
        places = np.linspace(0, len(names) - 1, min(size["datasets"], len(names)))
        chosen = {names[round(place)] for place in places}
        return [s for s in self.splits(task) if s.dataset in chosen and s.number < size["splits"]]

    def _with_rewards(self, split: Split) -> Split:
        with np.load(self.profile.runs / "rewards" / f"{split.dataset}-{split.number}.npz") as file:
            return replace(split, y_train=file["train"], y_test=file["test"])

    def _run(self, jobs: list[Job], label: str) -> list[Any]:
        return run_jobs(jobs, self.profile.checkpoints, label, **self.params["compute"])


def _run_columns(split: Split, depth: int) -> dict[str, Any]:
    return {"task": split.task, "dataset": split.dataset, "split": split.number, "max_depth": depth}


def _guess_seconds(split: Split, settings: dict[str, Any]) -> float:
    per_start = {"local": 5e-8, "thesis": 3e-7}.get(settings["method"], 0.0)
    steps = 8 if settings.get("schedule") == "logarithmic" else 1
    search = per_start * steps * settings.get("n_starts", 0) * split.cells
    search += settings.get("effort", 0) * (0.5 + 4e-5 * split.cells)
    return 0.05 + 1e-6 * split.cells + search * min(settings["max_depth"], 4) / 4
