"""The first stage: load the datasets once, and keep them as arrays for the later stages."""

from typing import Any

import numpy as np
import pandas as pd

from annealtree.study import datasets
from annealtree.study.data import catalogue
from annealtree.study.data.splits import Split, draw_rows
from annealtree.study.own_data import load_own
from annealtree.study.profile import Profile, save_csv


def prepare_data(profile: Profile, params: dict[str, Any]) -> pd.DataFrame:
    """Save the profile's datasets and return their list, which says why any was skipped."""
    wanted, shown = params[profile.name]["data"], params[profile.name]["runs"]["shown"]
    rows = []
    for task in datasets.TASKS:
        names = datasets.names(task, wanted["packaged"]) if wanted[task] == "all" else wanted[task]
        for name in names:
            entry = catalogue.entry(task, name)
            try:
                rows.append(_save(profile, task, datasets.load(task, name, wanted["packaged"])))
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
        rows += _save_own(profile, task, params.get("own", {}).get("shared_datasets", {}))
    return _save_listing(profile, rows)


def prepare_own(profile: Profile, specs: dict[str, Any]) -> pd.DataFrame:
    """Save some of the researcher's own datasets alone, and return their list."""
    rows = [row for task in datasets.TASKS for row in _save_own(profile, task, specs)]
    return _save_listing(profile, rows)


def read_splits(profile: Profile, params: dict[str, Any], task: str) -> list[Split]:
    """Divide each prepared dataset of a task as the protocol says, as often as the profile says."""
    listing = pd.read_csv(profile.results / "datasets.csv")
    splits = []
    for row in listing[(listing["task"] == task) & listing["skipped"].isna()].itertuples():
        with np.load(profile.runs / "data" / f"{task}-{row.dataset}.npz") as file:
            arrays = dict(file)
        size = params[profile.name]["splits"]
        for number in range(size["count"]):
            splits.append(divide(task, row.dataset, arrays, number, params["protocol"], size))
    return splits


def task_protocol(protocol: dict[str, Any], task: str, n_rows: int) -> dict[str, Any]:
    """Return the protocol of a task, with the exceptions that it makes for a large dataset."""
    large = protocol[task].get("large")
    return protocol[task] | large if large and n_rows >= large["from_rows"] else protocol[task]


def divide(
    task: str,
    dataset: str,
    arrays: dict[str, np.ndarray],
    number: int,
    protocol: dict[str, Any],
    size: dict[str, Any],
) -> Split:
    """Make one split. Where the training rows are capped, the leaf size shrinks with them."""
    X, y = arrays["X"], arrays["y"]
    shares = task_protocol(protocol, task, len(X))
    train, test = draw_rows(len(X), shares["test"], protocol["seed"], number)
    n_kept = len(train)
    if size["max_cells"] is not None:
        n_kept = min(n_kept, max(size["min_rows"], size["max_cells"] // X.shape[1]))
    min_leaf = max(round(shares["min_leaf"] * len(X) * n_kept / len(train)), 1)
    capped, train = n_kept < len(train), train[:n_kept]
    policy: dict[str, Any] = {}
    if task == "policy":
        test = test[:n_kept] if capped else test  # its reward model costs as much as training's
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
        tuple(arrays["features"].tolist()),
        X[train],
        y[train],
        X[test],
        y[test],
        holdout=shares["validation"] / (1 - shares["test"]),
        min_leaf=min_leaf,
        n_rows=len(X),
        capped=capped,
        **policy,
    )


def _describe(task: str, entry: catalogue.Entry) -> dict[str, Any]:
    row = {"task": task, "dataset": entry.name, "title": entry.title, "n": entry.n, "p": entry.p}
    return row | {"comparable": entry.comparable, "own": False, "skipped": None}


def _save(profile: Profile, task: str, data: datasets.Dataset) -> dict[str, Any]:
    """Keep a dataset's arrays, and return its row of the list."""
    folder = profile.runs / "data"
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / f"{task}-{data.name}.npz", **_arrays(data))
    return _describe(task, data.entry) | _outcome_facts(task, data)


def _save_own(profile: Profile, task: str, specs: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        _save(profile, task, load_own(name, spec)) | {"own": True}
        for name, spec in specs.items()
        if spec["task"] == task
    ]


def _save_listing(profile: Profile, rows: list[dict[str, Any]]) -> pd.DataFrame:
    columns = "task dataset title n p classes outcome outcome_sd binary_outcome treatment doses"
    columns += " maximize comparable own skipped"
    listing = pd.DataFrame(rows, columns=columns.split())
    save_csv(listing, profile.results / "datasets.csv")
    return listing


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
