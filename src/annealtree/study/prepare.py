"""Load a profile's datasets once, and keep them with their splits for the later stages."""

from typing import Any

import numpy as np
import pandas as pd

from annealtree.study import datasets
from annealtree.study.data import catalogue
from annealtree.study.data.splits import Division, Split
from annealtree.study.own_data import load_own
from annealtree.study.profile import Profile, save_csv


def load_datasets(
    profile: Profile, params: dict[str, Any]
) -> tuple[dict[tuple[str, str], datasets.Dataset], pd.DataFrame]:
    """Return the datasets by task and name, and save their list, which says why any was skipped."""
    wanted, shown = params[profile.name]["data"], params[profile.name]["runs"]["shown"]
    loaded, rows = {}, []
    for task in datasets.TASKS:
        names = datasets.names(task, wanted["packaged"]) if wanted[task] == "all" else wanted[task]
        for name in names:
            entry = catalogue.entry(task, name)
            try:
                data = loaded[task, name] = datasets.load(task, name, wanted["packaged"])
                rows.append(_describe(task, data.entry) | _outcome_facts(task, data))
            except datasets.DatasetUnavailable as error:
                if name == shown[task]:
                    remedy = f"Or name another dataset in {profile.name}.runs.shown.{task}."
                elif not (entry.by_hand or wanted.get("skip_unavailable")):
                    # A dropped connection must not replace the results with fewer datasets'.
                    remedy = (
                        f"To go on without it, set {profile.name}.data.skip_unavailable to true."
                    )
                else:
                    rows.append(_describe(task, entry) | {"skipped": str(error)})
                    continue
                raise datasets.DatasetUnavailable(f"{error} {remedy}") from None
        for name, spec in params["own"]["shared_datasets"].items():
            if spec["task"] == task:
                data = loaded[task, name] = load_own(name, spec)
                rows.append(
                    _describe(task, data.entry) | _outcome_facts(task, data) | {"own": True}
                )
    columns = "task dataset title n p classes outcome outcome_sd binary_outcome treatment doses"
    columns += " maximize comparable own skipped"
    listing = pd.DataFrame(rows, columns=columns.split())
    save_csv(listing, profile.results / "datasets.csv")
    return loaded, listing


def save_splits(
    profile: Profile, task: str, data: datasets.Dataset, divisions: list[Division]
) -> None:
    """Keep a dataset's arrays, and the rows of each of its splits."""
    arrays: dict[str, Any] = _arrays(data) | {"n_splits": len(divisions)}
    for number, division in enumerate(divisions):
        arrays |= {f"{name}_{number}": value for name, value in division._asdict().items()}
    (folder := profile.runs / "data").mkdir(parents=True, exist_ok=True)
    np.savez(folder / f"{task}-{data.name}.npz", **arrays)


def read_splits(profile: Profile, task: str) -> list[Split]:
    """Return the splits that were saved of each dataset of a task."""
    listing = pd.read_csv(profile.results / "datasets.csv")
    splits = []
    for name in listing.loc[(listing["task"] == task) & listing["skipped"].isna(), "dataset"]:
        with np.load(profile.runs / "data" / f"{task}-{name}.npz") as file:
            arrays = dict(file)
        splits += [_split(task, name, arrays, number) for number in range(arrays["n_splits"])]
    return splits


def task_protocol(protocol: dict[str, Any], task: str, n_rows: int) -> dict[str, Any]:
    """Return the protocol of a task, with the exceptions that it makes for a large dataset."""
    large = protocol[task].get("large")
    return protocol[task] | large if large and n_rows >= large["from_rows"] else protocol[task]


def _split(task: str, dataset: str, arrays: dict[str, np.ndarray], number: int) -> Split:
    train, test, holdout, min_leaf = (arrays[f"{name}_{number}"] for name in Division._fields)
    X, y, features = arrays["X"], arrays["y"], arrays["features"].tolist()
    policy: dict[str, Any] = {}
    if task == "policy":
        policy = {
            "maximize": bool(arrays["maximize"]),
            "treatments": tuple(arrays["treatments"].tolist()),
            "received_train": arrays["received"][train],
            "received_test": arrays["received"][test],
        }
    if "doses" in arrays:
        policy["doses"] = tuple(arrays["doses"].tolist())
        policy |= {"dose_train": arrays["dose"][train], "dose_test": arrays["dose"][test]}
    return Split(
        task,
        dataset,
        number,
        pd.DataFrame(X[train], columns=features),
        y[train],
        pd.DataFrame(X[test], columns=features),
        y[test],
        holdout=float(holdout),
        min_leaf=int(min_leaf),
        n_rows=len(X),
        **policy,
    )


def _describe(task: str, entry: catalogue.Entry) -> dict[str, Any]:
    row = {"task": task, "dataset": entry.name, "title": entry.title, "n": entry.n, "p": entry.p}
    return row | {"comparable": entry.comparable, "own": False, "skipped": None}


def _arrays(data: datasets.Dataset) -> dict[str, Any]:
    features = np.array([str(name) for name in data.X.columns])
    arrays = {"X": data.X.to_numpy(dtype=float), "y": data.y, "features": features}
    if data.treatment is None:
        return arrays
    received, levels = pd.factorize(data.treatment, sort=True)
    labels = np.array([f"{level:g}" if data.doses else str(level) for level in levels])
    if data.doses:
        arrays |= {"doses": levels, "dose": np.asarray(data.dose, dtype=float)}
    return arrays | {"received": received, "treatments": labels, "maximize": data.maximize}


def _outcome_facts(task: str, data: datasets.Dataset) -> dict[str, Any]:
    if task == "classification":
        return {"classes": len(np.unique(data.y))}
    if task != "policy":
        return {}
    return {
        "outcome": data.entry.target,
        "outcome_sd": data.y.std(),
        "binary_outcome": len(np.unique(data.y)) == 2,
        "treatment": data.entry.treatment,
        "doses": " ".join(f"{dose:g}" for dose in data.doses or ()),
        "maximize": data.maximize,
    }
