"""A researcher's own table, as an entry under `own` in params.yaml describes it."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from annealtree.study import paths
from annealtree.study.data.catalogue import Entry
from annealtree.study.datasets import Dataset, nearest_dose
from annealtree.tables.outcomes import (
    read_labels,
    read_numbers,
    read_survival,
    suggests_no_event,
    survival_target,
)
from annealtree.tables.reading import read_table

_ROLES = ("target", "time", "event", "treatment")
_MOST_LEVELS = 30
_LEAST_ROWS = 20  # of the table, and of each treatment: both halves of a split need some


def locate(file: str) -> Path:
    """Return the path of a file that params.yaml names. A relative one starts at the checkout."""
    return paths.ROOT / Path(file).expanduser()


def load_own(name: str, spec: dict[str, Any]) -> Dataset:
    """Read a table's complete rows, with a yes-or-no feature for each category.

    The entry's `note` says what was left out or interpreted.
    """
    table = read_table(locate(spec["file"]), **spec.get("read", {}))
    features = _features(table, spec)
    used = table[features + [spec[role] for role in _ROLES if role in spec]]
    rows = used.dropna().reset_index(drop=True)
    notes = list(table.attrs["notes"])
    if len(rows) < len(used):
        emptiest = used.isna().sum().idxmax()
        notes.append(
            f"{len(used) - len(rows):,} of {len(used):,} rows are incomplete, and are left out. "
            f"{emptiest!r} is missing most often."
        )
    if len(rows) < _LEAST_ROWS:
        raise ValueError(
            f"The study needs {_LEAST_ROWS} complete rows, and there are {len(rows)}. Add rows, "
            f"or list sparse columns under `drop`. {' '.join(notes)}".strip()
        )
    X = pd.concat([_as_numbers(rows[column]) for column in features], axis=1)
    if X.columns.has_duplicates:
        raise ValueError(
            f"Two features are named {X.columns[X.columns.duplicated()][0]!r}. Rename one."
        )
    roles = {role: spec[role] for role in ("target", "treatment") if role in spec}
    entry = Entry(name, name, "", "", len(X), X.shape[1], note=" ".join(notes), **roles)
    y = _outcome(rows, spec)
    if spec["task"] != "policy":
        return Dataset(entry, X, y)
    doses = sorted(float(dose) for dose in spec.get("doses", ())) or None
    dose, treatment = _treatments(rows[spec["treatment"]], doses)
    return Dataset(entry, X, y, treatment, dose, doses, spec.get("maximize", True))


def _features(table: pd.DataFrame, spec: dict[str, Any]) -> list[str]:
    roles = [spec[role] for role in _ROLES if role in spec]
    listed, dropped = spec.get("features", []), spec.get("drop", [])
    if absent := [name for name in (*roles, *listed, *dropped) if name not in table]:
        raise ValueError(f"There is no column {absent[0]!r}. Choose from {list(table.columns)}.")
    if twice := [name for name in roles if (roles + listed + dropped).count(name) > 1]:
        raise ValueError(f"The column {twice[0]!r} has two roles. Keep one.")
    features = [name for name in listed or table.columns if name not in roles + dropped]
    if not features:
        raise ValueError("No column is left as a feature. Shorten `drop`, or add columns.")
    return features


def _as_numbers(values: pd.Series) -> pd.DataFrame:
    name = str(values.name)
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return values.cat.codes.astype(float).to_frame(name)
    if values.dtype.kind in "Mm":
        raise ValueError(
            f"The feature {name!r} holds dates or durations. Give it as a number, such as an age, "
            "or list it under `drop`."
        )
    if pd.api.types.is_numeric_dtype(values):
        return pd.DataFrame({name: read_numbers(values, repr(name), len(values))})
    text = values.astype(str)
    levels = sorted(text.unique())
    if len(levels) > _MOST_LEVELS:
        raise ValueError(
            f"The feature {name!r} has {len(levels)} categories, and the study takes at most "
            f"{_MOST_LEVELS}. Group them, or list it under `drop`."
        )
    kept = levels[1:] if len(levels) == 2 else levels
    return pd.DataFrame({f"{name}: {level}": text == level for level in kept}, dtype=float)


def _outcome(rows: pd.DataFrame, spec: dict[str, Any]) -> np.ndarray:
    column = spec.get("target") or spec["event"]
    values = rows[column]
    if "positive" in spec:
        found = values.astype(object) == spec["positive"]
        if not found.any():
            raise ValueError(
                f"No row of {column!r} is {spec['positive']!r}. Set `positive` to one of "
                f"{values.drop_duplicates().tolist()[:_MOST_LEVELS]}."
            )
        values = found
    if spec["task"] == "survival":
        if not values.astype(object).isin([0, 1]).all():
            raise ValueError(f"{column!r} is not 0 or 1. Set `positive` to the event's value.")
        if "positive" not in spec and (suggests_no_event(column) or "cens" in column.lower()):
            raise ValueError(f"Is 1 or 0 in {column!r} the event? Set `positive` to that value.")
        outcome = {"time": rows[spec["time"]], "event": values.astype(float)}
        time, event, _ = read_survival(pd.DataFrame(outcome), len(rows))
        if not event.any():
            raise ValueError(f"No row of {column!r} has the event. Name another column.")
        return survival_target(time, event)
    if values.nunique() < 2:
        raise ValueError(f"The target {column!r} never varies. Name another column.")
    if spec["task"] != "classification":
        return read_numbers(values, repr(column), len(rows))
    if values.nunique() > len(rows) / 2 or (values.dtype.kind == "f" and (values % 1).any()):
        raise ValueError(f"The target {column!r} does not hold classes. Try `task: regression`.")
    labels, place = read_labels(values, len(rows))
    return np.array([str(label) for label in labels])[place]


def _treatments(values: pd.Series, doses: list[float] | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's treatment as recorded, and the candidate that it counts as."""
    if doses:
        recorded = read_numbers(values, repr(values.name), len(values))
        treatment = nearest_dose(recorded, np.array(doses))
    else:
        recorded = treatment = values.astype(str).to_numpy(dtype=str)
    counts = pd.Series(treatment).value_counts().reindex(doses, fill_value=0)
    if len(counts) < 2 or counts.min() < _LEAST_ROWS:
        raise ValueError(
            f"The study needs two or more treatments with {_LEAST_ROWS} rows each, and "
            f"{values.name!r} has {len(counts)}, of which {counts.idxmin()} has {counts.min()}. "
            "Group the rare ones, or for a number give a few candidate `doses`."
        )
    return recorded, treatment
