"""From a user's file and column names to features and an outcome, with all that was left out."""

import difflib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from annealtree.explain.words import counted
from annealtree.tables.column import listed
from annealtree.tables.outcomes import survival_target
from annealtree.tables.reading import read_table
from annealtree.tables.schema import Column

TASKS = ("classification", "regression", "survival", "policy")
_FEWEST_ROWS, _FEWEST_EVENTS = 20, 10
_MOST_CLASSES = 10  # A column of whole numbers with more values is taken for a measurement.
_FLAGS = {"0": False, "0.0": False, "false": False, "no": False, "censored": False}
_FLAGS |= {"1": True, "1.0": True, "true": True, "yes": True}


@dataclass(eq=False)
class OwnData:
    """A user's table, ready to fit.

    Attributes
    ----------
    name, task, target : str
        The file's name, one of TASKS, and the outcome's column.
    X : DataFrame
    y : Series, or for a censored outcome a structured array of the event and the time
    treatment : Series or None
    n_read : int
        The rows in the file.
    columns : DataFrame
        For each column of the file: its kind, its missing and distinct values, and its use.
    notes, warnings : list of str
        What was skipped or assumed, and what the fits warned of.
    """

    name: str
    task: str
    target: str
    X: pd.DataFrame
    y: Any
    treatment: pd.Series | None
    n_read: int
    columns: pd.DataFrame
    notes: list[str]
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def recording(self, keep: bool = True) -> Iterator[None]:
        """Keep the warnings of a block for the page, or drop those that would only repeat."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        new = [str(warning.message) for warning in caught if keep]
        self.warnings[:] = dict.fromkeys(self.warnings + new)


def _find(table: pd.DataFrame, role: str, name: str) -> None:
    if name not in table:
        close = difflib.get_close_matches(name, list(table), 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {listed(list(table), 40)}."
        raise ValueError(f"The file has no column {name!r} for {role}. {hint}")


def _choose_task(task: str | None, outcome: pd.Series, censored: bool, treated: bool) -> str:
    implied = "policy" if treated else "survival" if censored else None
    if task is None and implied is None:
        if outcome.dtype.kind not in "iuf":
            if outcome.nunique() > max(_MOST_CLASSES, len(outcome) / 4):
                raise ValueError(
                    f"The target {outcome.name!r} holds {outcome.nunique():,} values such as "
                    f"{listed(outcome.unique().tolist(), 3)}: too many for classes, and not all "
                    "numbers. Make them numbers, or confirm with task='classification'."
                )
            return "classification"
        measured = outcome.nunique() > _MOST_CLASSES or (outcome % 1 != 0).any()
        return "regression" if measured else "classification"
    if task not in (None, *TASKS):
        raise ValueError(f"task must be one of {', '.join(TASKS)}, not {task!r}.")
    if implied is None and task in ("survival", "policy"):
        needed = "event" if task == "survival" else "treatment"
        raise ValueError(f"The {task} task needs the name of the {needed} column: give {needed}.")
    if implied and task not in (None, implied):
        given = "treatment" if treated else "event"
        raise ValueError(f"The {task} task takes no {given}. Leave one of the two out.")
    return str(implied or task)


def _events(values: pd.Series, event_value: str | None) -> np.ndarray:
    spelled = values.astype(str)
    found = f"Column {values.name!r} holds {listed(sorted(spelled.unique()))}"
    if event_value is not None:
        if values.dtype.kind == "b":  # The reader took TRUE and true alike.
            event_value = str(event_value).capitalize()
        happened = spelled.str.removesuffix(".0") == str(event_value).removesuffix(".0")
        if not happened.any():
            raise ValueError(f"{found}, but not the event_value {event_value!r}.")
        return happened.to_numpy(dtype=bool)
    flags = spelled.str.lower().map(_FLAGS)
    if flags.isna().any():
        raise ValueError(f"{found}. Say which of them is the event, with event_value.")
    return flags.to_numpy(dtype=bool)


def _use_of_feature(values: pd.Series, kind: str) -> str:
    distinct = values.nunique()
    if distinct == 0:
        return "dropped: empty"
    if distinct == 1 and values.notna().all():
        return "dropped: constant"
    if kind == "category" and distinct == values.count() >= _FEWEST_ROWS:
        return "dropped: a different text in every row"
    if values.dtype.kind in "iu" and values.notna().all() and (np.diff(values) == 1).all():
        return "dropped: it numbers the rows"
    return "feature"


def read_own_data(
    data: str | Path,
    target: str,
    *,
    task: str | None = None,
    event: str | None = None,
    event_value: str | None = None,
    treatment: str | None = None,
    drop: list[str] | None = None,
    reading: dict[str, Any] | None = None,
) -> OwnData:
    """Read a file for a report. `reading` holds options of `read_table`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # They are among the table's notes too.
        table = read_table(data, **(reading or {}))
    notes, n_read = list(table.attrs.pop("notes")), len(table)
    table = table.rename(columns=str)
    roles = {"target": target, "event": event, "treatment": treatment}
    use = {name: role for role, name in roles.items() if name is not None}
    if len(use) < sum(name is not None for name in roles.values()):
        raise ValueError("target, event and treatment must be different columns.")
    for name, role in use.items():
        _find(table, role, name)
    for name in drop or []:
        _find(table, "drop", name)

    kept = table
    for name, role in use.items():
        if absent := int(kept[name].isna().sum()):
            notes.append(f"Dropped {counted(absent, 'row')} with no value of the {role}, {name!r}.")
            kept = kept[kept[name].notna()]
    if len(kept) < _FEWEST_ROWS:
        raise ValueError(
            f"Only {counted(len(kept), 'row')} of {n_read:,} can be used. Scores on held-out rows "
            f"need at least {_FEWEST_ROWS}."
        )
    kept = kept.reset_index(drop=True)
    if event is None and kept[target].nunique() < 2:
        raise ValueError(f"The target {target!r} has one value only. There is nothing to predict.")
    chosen = _choose_task(task, kept[target], event is not None, treatment is not None)
    if task is None and chosen in ("classification", "regression"):
        notes.append(f"Chose {chosen} from the values of {target!r}. Give task to change that.")

    use = dict.fromkeys(drop or [], "dropped: as asked") | use
    kinds = {}
    for name in table:
        if name in use:
            kinds[name] = ""
        else:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # The fit gives them again.
                kinds[name] = Column.infer(name, kept[name]).kind
            use[name] = _use_of_feature(table[name], kinds[name])
    X = kept[[name for name in table if use[name] == "feature"]]
    if not X.shape[1]:
        raise ValueError("No column is left to split on. The file needs at least one feature.")
    columns = pd.DataFrame({"kind": kinds, "missing": table.isna().sum()}, index=table.columns)
    columns["distinct"] = [table[name].astype(str)[table[name].notna()].nunique() for name in table]
    columns["use"] = pd.Series(use)

    y = kept[target]
    if chosen != "classification" and y.dtype.kind not in "biuf":
        y = _numeric_outcome(y, chosen, event is None, notes)
    if chosen == "classification" and y.dtype.kind == "f":
        y = y.astype("category") if (y % 1).any() else y.astype(np.int64)  # Gaps made it float.
    if event is not None:
        y = survival_target(y.to_numpy(dtype=float), _events(kept[event], event_value))
        if (n_events := y["event"].sum()) < _FEWEST_EVENTS:
            raise ValueError(
                f"Column {event!r} marks {counted(n_events, 'event')}. Scores on held-out rows "
                f"need at least {_FEWEST_EVENTS}."
            )
    given = None if treatment is None else kept[treatment]
    return OwnData(Path(data).name, chosen, target, X, y, given, n_read, columns, notes)


def _numeric_outcome(y: pd.Series, task: str, uncensored: bool, notes: list[str]) -> pd.Series:
    words = y.astype(str).str.lower()
    if task == "policy" and uncensored and words.isin(["yes", "no"]).all():
        notes.append(f"Counted yes as 1 and no as 0 in {y.name!r}.")
        return words.eq("yes").astype(int)
    raise ValueError(
        f"The {task} task needs numbers in {y.name!r}, which holds {listed(y.unique().tolist())}."
    )
