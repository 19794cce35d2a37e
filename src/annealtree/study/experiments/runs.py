"""A notebook's view of the study: its splits, the running of its jobs, and its result files."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from annealtree.study.data.catalogue import TASKS, entries
from annealtree.study.data.splits import Split
from annealtree.study.experiments import own_rivals
from annealtree.study.experiments.jobs import Job, run_jobs
from annealtree.study.experiments.metrics import save_metrics
from annealtree.study.prepare import read_splits
from annealtree.study.profile import Profile, read_params, save_csv

RUN = ["dataset", "split", "max_depth", "method"]
RESULT = ["train_objective", "n_splits", "thesis_score", "honest_score"]


class Study:
    """One profile of the study.

    Attributes
    ----------
    profile : Profile
        Where its files are.
    params, size : dict
        All of params.yaml, and the profile's own section of it.
    """

    def __init__(self, profile: str | Profile, params: dict[str, Any] | None = None) -> None:
        self.profile = Profile(profile) if isinstance(profile, str) else profile
        self.params = read_params() if params is None else params
        self.size = self.params[self.profile.name]

    def run(self, jobs: Iterable[Job], label: str = "jobs") -> pd.DataFrame:
        """Run the jobs that have no checkpoint, and return a row of labels and results for each.

        A step returns a dict, or a list of them for several rows.
        """
        jobs = list(jobs)
        results = run_jobs(jobs, self.profile.checkpoints, label, **self.params["compute"])
        return pd.DataFrame(
            job.labels | row
            for job, result in zip(jobs, results, strict=True)
            for row in (result if isinstance(result, list) else [result])
        )

    def save(self, table: pd.DataFrame, name: str) -> None:
        """Save a table among the results, as `name`.csv."""
        save_csv(table, self.profile.results / f"{name}.csv")

    def save_tree(self, tree: Any, name: str) -> None:
        """Save a model among the results, as `name`.json."""
        path = self.profile.results / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        tree.save(path)

    def splits(self) -> list[Split]:
        """Read every split. Those of a policy have their rewards in place of the outcome."""
        splits = (split for task in TASKS for split in read_splits(self.profile, task))
        return [self._with_rewards(split) if split.task == "policy" else split for split in splits]

    def shown(self, splits: list[Split]) -> dict[str, Split]:
        """Return, for each task, the split whose trees the figures show."""
        names = self.size["runs"]["shown"]
        return {s.task: s for s in splits if (s.dataset, s.number) == (names[s.task], 0)}

    def sample(self, splits: list[Split], experiment: str, tasks: Any = TASKS) -> list[Split]:
        """Choose a side experiment's splits: of public datasets, spread evenly by their size."""
        size, chosen = self.size["runs"][experiment], []
        for task in tasks:
            public = [s for s in splits if s.task == task and s.dataset in entries(task)]
            firsts = sorted((s for s in public if s.number == 0), key=lambda s: s.cells)
            most = max(size["max_cells"], firsts[0].cells)
            names = [s.dataset for s in firsts if s.cells <= most]
            places = np.linspace(0, len(names) - 1, min(size["datasets"], len(names)))
            taken = {names[round(place)] for place in places}
            chosen += [s for s in public if s.dataset in taken and s.number < size["splits"]]
        return chosen

    def rival_jobs(self, split: Split, depth: int) -> list[Job]:
        """Return the job of each rival that params.yaml names for a split's task."""
        return [
            own_rivals.make_job(split, depth, spec).named(max_depth=depth, method=name)
            for name, spec in self.params["own"]["rivals"].items()
            if spec["task"] == split.task
        ]

    def save_rewards(self, rewards: pd.DataFrame) -> None:
        """Keep each row's `train` and `test` rewards for the later notebooks."""
        (folder := self.profile.runs / "rewards").mkdir(parents=True, exist_ok=True)
        for row in rewards.itertuples():
            np.savez(folder / f"{row.dataset}-{row.split}.npz", train=row.train, test=row.test)

    def save_shown(self, trees: dict[tuple[str, str], Any]) -> None:
        """Save the trees of the figures, which are given by task and method, and their index."""
        size, index = self.size["runs"], []
        for (task, method), tree in trees.items():
            self.save_tree(tree, name := f"trees/{task}_{method}")
            run = size["shown"][task], 0, max(size["depths"][task]), method
            index.append((task, *run, f"{name.removeprefix('trees/')}.json"))
        self.save(pd.DataFrame(index, columns=["task", *RUN, "file"]), "trees/index")

    def save_runs(self, runs: pd.DataFrame) -> None:
        """Save the main runs by task, with their timings apart, and the means that DVC shows."""
        self.save(runs[["task", *RUN, "seconds"]], "timings")
        for task, rows in runs.groupby("task"):
            details = rows.drop(columns=["task", "seconds", *RESULT])
            self.save(rows[RUN + RESULT], str(task))
            self.save(details.dropna(axis=1, how="all"), f"details/{task}")
        save_metrics(runs, self.profile.results)

    def _with_rewards(self, split: Split) -> Split:
        with np.load(self.profile.runs / "rewards" / f"{split.dataset}-{split.number}.npz") as file:
            train, test = (
                pd.DataFrame(file[half], columns=list(split.treatments))
                for half in ("train", "test")
            )
        return replace(split, y_train=train, y_test=test)
