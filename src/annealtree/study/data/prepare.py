"""The first stage: load the datasets once, and keep them as arrays for the later stages."""

from typing import Any

import numpy as np
import pandas as pd

from annealtree.study.data import catalogue, datasets
from annealtree.study.data.splits import Split, draw_rows
from annealtree.study.profile import Profile, save_csv


def prepare_data(profile: Profile, params: dict[str, Any]) -> pd.DataFrame:
    """Save the profile's datasets and return their list, which says why any was skipped."""
    wanted = params[profile.name]["data"]
    folder = profile.runs / "data"
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for task in datasets.TASKS:
        names = datasets.names(task, wanted["packaged"]) if wanted[task] == "all" else wanted[task]
        loaded, skipped = datasets.load_available(task, names, wanted["packaged"])
        if not loaded:
            raise datasets.DatasetUnavailable(
                f"The study needs a {task} dataset in params.yaml. {' '.join(skipped.values())}"
            )
        for name in names:
            entry = catalogue.entry(task, name)
            row = {"task": task, "dataset": name, "title": entry.title, "n": entry.n, "p": entry.p}
            if name in loaded:
                np.savez(folder / f"{task}-{name}.npz", **_arrays(loaded[name]))
                row |= _outcome_facts(task, loaded[name])
            rows.append(row | {"comparable": entry.comparable, "skipped": skipped.get(name)})
    columns = "task dataset title n p classes outcome outcome_sd binary_outcome treatment doses"
    listing = pd.DataFrame(rows, columns=[*columns.split(), "maximize", "comparable", "skipped"])
    save_csv(listing, profile.results / "datasets.csv")
    return listing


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
