"""From a user's file and column names to features and an outcome, with all that was left out."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.cautions import muted, recorded
from annealtree.explain.words import counted
from annealtree.report.redaction import common_text
from annealtree.tables.cases import Cases
from annealtree.tables.column import listed
from annealtree.tables.outcomes import is_used_both_ways, suggests_no_event
from annealtree.tables.reading import read_table
from annealtree.tables.schema import Column

TASKS = ("classification", "regression", "survival", "policy")
_FEWEST_ROWS, _FEWEST_EVENTS = 20, 10
_MOST_CLASSES = 10  # A column of whole numbers with more values is taken for a measurement.
_SUBJECT = re.compile(r"(?i)(.*[_. ])?id|(patient|subject|person|participant).?(id|no|number)?")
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
        Like `y` and `exposure`, it has the names that the page shows.
    y : Series, or for a censored outcome a DataFrame of the event, the time and any entry
    treatment : Series or None
    n_read : int
        The rows in the file, or with counts its cases.
    columns : DataFrame
        For each column of the file: its kind, its missing and distinct values, and its use.
    notes, warnings : list of str
        What was skipped or assumed, and what the fits warned of.
    groups, exposure : Series or None
    cause : int or None
    roles, event_value, reading
        How the file was read, so that a second one can be read alike.
    names, units : dict
        What to call some of the file's columns, and their units.
    common : set of str
        The file's text that the page may quote: column names, and cells that are not rare.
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
    groups: pd.Series | None = None
    exposure: pd.Series | None = None
    cause: int | None = None
    roles: dict[str, str] = field(default_factory=dict)
    event_value: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    common: set[str] = field(default_factory=set)

    def shown(self, column: str) -> str:
        """Return a column's name on the page, such as "Age (years)"."""
        unit = self.units.get(column)
        return self.names.get(column, column) + f" ({unit})" * bool(unit)

    @property
    def time_unit(self) -> str | None:
        """The unit of a censored outcome's times."""
        return self.units.get(self.target) if "event" in self.roles else None

    @property
    def by_row(self) -> dict[str, Any]:
        """The keywords that every fit and every evaluation of a prediction takes."""
        exposure = {} if self.exposure is None else {"exposure": self.exposure}
        return {"groups": self.groups} | exposure

    @contextmanager
    def recording(self, keep: bool = True) -> Iterator[None]:
        """Keep the warnings of a block for the page, or drop those that would only repeat."""
        with recorded() as new:
            yield
        self.warnings[:] = dict.fromkeys(self.warnings + new * keep)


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


def _events(values: pd.Series, data: OwnData) -> np.ndarray:
    """Say which rows ended in the event, or with a cause give each row's cause."""
    spelled, event_value = values.astype(str), data.event_value
    found = f"Column {values.name!r} holds {listed(sorted(spelled.unique()))}"
    if data.cause is not None:
        if values.dtype.kind not in "iuf":
            raise ValueError(f"{found}. For cause, code it 0 if censored and 1, 2, ... by cause.")
        return values.to_numpy()
    if event_value is not None:
        if values.dtype.kind == "b":  # The reader took TRUE and true alike.
            event_value = str(event_value).capitalize()
        happened = spelled.str.removesuffix(".0") == str(event_value).removesuffix(".0")
        if not happened.any():
            raise ValueError(f"{found}, but not the event_value {event_value!r}.")
        if len(others := sorted(spelled[~happened].unique())) > 1:
            data.warnings.append(
                f"In {values.name!r}, {listed(others)} all count as censored. If one of them rules "
                "the event out, as another cause of death does, the risks are too high: give cause."
            )
        return happened.to_numpy(dtype=bool)
    flags = spelled.str.lower().map(_FLAGS)
    if flags.isna().any():
        raise ValueError(
            f"{found}. Say which of them is the event, with event_value; or with cause, if 0 is "
            "censored and the others compete."
        )
    if suggests_no_event(values.name):
        raise ValueError(
            f"{found}, and its name suggests that 1 or true means no event. Say which of them is "
            "the event, with event_value."
        )
    if is_used_both_ways(values.name):
        data.warnings.append(
            f"In {values.name!r}, 1 or true is read as the event. If it marks a censored row, say "
            "which value is the event, with event_value."
        )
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


def _read_rows(
    path: str | Path, roles: dict[str, str], reading: dict[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return a file's table, those of its rows that have every role's value, and notes."""
    with muted():  # They are among the table's notes too.
        table = read_table(path, **reading)
    notes = list(table.attrs.pop("notes"))
    table = table.rename(columns=str)
    for role, name in roles.items():
        _find(table, role, name)
    if "counts" in roles:
        cases = Cases.read(None, table[roles["counts"]], len(table))
        notes.append(
            f"Each of the file's {counted(len(table), 'row')} stands for as many cases as "
            f"{roles['counts']!r} says. Everywhere else on this page, a row is one such case."
        )
        table = table.iloc[cases.rows(table.shape[1])]
    kept = table
    for role, name in roles.items():
        if absent := int(kept[name].isna().sum()):
            notes.append(f"Dropped {counted(absent, 'row')} with no value of the {role}, {name!r}.")
            kept = kept[kept[name].notna()]
    if len(kept) < _FEWEST_ROWS:
        raise ValueError(
            f"Only {counted(len(kept), 'row')} of {len(table):,} can be used. Scores on held-out "
            f"rows need at least {_FEWEST_ROWS}."
        )
    return table, kept.reset_index(drop=True), notes


def _with_outcome(data: OwnData, kept: pd.DataFrame) -> OwnData:
    """Fill in the outcome and the like, from the columns that have those roles, and rename X."""
    given = {role: kept[name] for role, name in data.roles.items()}
    y = given["target"]
    if data.task != "classification":
        y = _numeric_outcome(y, data.task, "event" not in given, data.notes)
    if data.task == "classification" and y.dtype.kind == "f":
        y = y.astype("category") if (y % 1).any() else y.astype(np.int64)  # Gaps made it float.
    if "event" in given:
        y = pd.DataFrame({"event": _events(given["event"], data), "time": y.astype(float)})
        if "entry" in given:
            y["entry"] = _numeric_outcome(given["entry"], data.task, False, data.notes)
        if (n_events := int((y["event"] == (data.cause or 1)).sum())) < _FEWEST_EVENTS:
            of = "" if data.cause is None else f" of cause {data.cause}"
            raise ValueError(
                f"Column {data.roles['event']!r} marks {counted(n_events, 'event')}{of}. Scores on "
                f"held-out rows need at least {_FEWEST_EVENTS}."
            )
    else:
        y = y.rename(data.shown(data.target))
    if (exposure := given.get("exposure")) is not None:
        exposure = exposure.rename(data.shown(data.roles["exposure"]))
    separate = pd.Series(kept.index) if "counts" in given else None  # so, not taken for copies
    data = replace(data, X=data.X.rename(columns=data.shown), y=y, exposure=exposure)
    return replace(data, treatment=given.get("treatment"), groups=given.get("groups", separate))


def _describe_columns(table: pd.DataFrame, kept: pd.DataFrame, use: dict[str, str]) -> pd.DataFrame:
    """Return `OwnData.columns`, given the use of those columns that cannot be features."""
    kinds, use = dict.fromkeys(table, ""), dict(use)
    for name in table.columns.difference(list(use)):
        with muted():  # The fit gives them again.
            kinds[name] = Column.infer(name, kept[name]).kind
        use[name] = _use_of_feature(table[name], kinds[name])
    columns = pd.DataFrame({"kind": kinds, "missing": table.isna().sum()}, index=table.columns)
    columns["distinct"] = [table[name].astype(str)[table[name].notna()].nunique() for name in table]
    return columns.assign(use=pd.Series(use))


def read_own_data(
    data: str | Path,
    target: str,
    *,
    task: str | None = None,
    event: str | None = None,
    event_value: str | None = None,
    cause: int | None = None,
    entry: str | None = None,
    treatment: str | None = None,
    groups: str | None = None,
    counts: str | None = None,
    exposure: str | None = None,
    drop: list[str] | None = None,
    names: dict[str, str] | None = None,
    units: dict[str, str] | None = None,
    reading: dict[str, Any] | None = None,
) -> OwnData:
    """Read a file for a report. `reading` holds options of `read_table`."""
    named = dict(target=target, event=event, entry=entry, treatment=treatment, groups=groups)
    named |= {"counts": counts, "exposure": exposure}
    roles = {role: name for role, name in named.items() if name is not None}
    if len(set(roles.values())) < len(roles):
        raise ValueError(f"{' and '.join(roles)} must be different columns.")
    if event is None and (cause is not None or entry is not None):
        raise ValueError("cause and entry are for a censored outcome. Give event too.")
    if entry is not None and treatment is not None:
        raise ValueError("A policy takes no entry. Count each time from the start of treatment.")
    if cause is not None and event_value is not None:
        raise ValueError("cause and event_value both name the event. Leave one of the two out.")
    if exposure is not None:
        if event is not None or treatment is not None or task not in (None, "regression"):
            raise ValueError("exposure is for regression, on a total such as a count of claims.")
        task = "regression"
    table, kept, notes = _read_rows(data, roles, reading or {})
    for option, given in {"drop": drop, "names": names, "units": units}.items():
        for name in given or ():
            _find(table, option, name)
    if event is None and kept[target].nunique() < 2:
        raise ValueError(f"The target {target!r} has one value only. There is nothing to predict.")
    chosen = _choose_task(task, kept[target], event is not None, treatment is not None)
    if task is None and chosen in ("classification", "regression"):
        notes.append(f"Chose {chosen} from the values of {target!r}. Give task to change that.")
    use = dict.fromkeys(drop or [], "dropped: as asked") | {name: r for r, name in roles.items()}
    columns = _describe_columns(table, kept, use)
    X = kept[columns.index[columns["use"] == "feature"]]
    if not X.shape[1]:
        raise ValueError("No column is left to split on. The file needs at least one feature.")
    own = OwnData(Path(data).name, chosen, target, X, None, None, len(table), columns, notes)
    own = replace(own, cause=cause, roles=roles, event_value=event_value, reading=reading or {})
    own = replace(own, names=names or {}, units=units or {})
    for name in filter(_SUBJECT.fullmatch, table) if groups is None and counts is None else ():
        if name not in roles.values() and _FEWEST_ROWS <= kept[name].nunique() < kept[name].count():
            own.warnings.append(
                f"Several rows have the same {name!r}. If they are of one subject, every score is "
                "too good and every interval too narrow: give that column as GROUPS."
            )
    shown = Counter(map(own.shown, table))
    if twice := [name for name, count in shown.items() if count > 1]:
        raise ValueError(f"names would call two columns {listed(twice)}. Change one.")
    return _with_outcome(replace(own, common=common_text(table) | set(shown)), kept)


def read_second_cohort(path: str | Path, first: OwnData, tree: Any) -> OwnData:
    """Read another file as the first was read. It may lack the columns that the tree never tests.

    A policy needs them all, since its rewards adjust for them.
    """
    features = first.columns.index[first.columns["use"] == "feature"]
    columns = (replace(c, name=name) for c, name in zip(tree.schema_, features, strict=True))
    schema = replace(tree.schema_, columns=tuple(columns))  # under the file's own names
    like = SimpleNamespace(schema_=schema, _used_columns=tree._used_columns)
    try:
        table, kept, notes = _read_rows(path, first.roles, first.reading | {"like": like})
        for name in features if first.task == "policy" else ():
            _find(table, "the tree", name)
        X = kept.reindex(columns=[name for name in features if name in kept] or features)
        if first.task == "policy":  # whose rewards would otherwise judge each column's kind afresh
            X = X.astype({c.name: "category" for c in schema if c.kind == "category"})
        second = replace(first, name=Path(path).name, X=X, n_read=len(table), notes=notes)
        return _with_outcome(replace(second, warnings=[], common=common_text(table, 0)), kept)
    except ValueError as error:
        raise ValueError(f"In the second cohort, {Path(path).name}: {error}") from error


def _numeric_outcome(y: pd.Series, task: str, uncensored: bool, notes: list[str]) -> pd.Series:
    if y.dtype.kind in "biuf":
        return y
    words = y.astype(str).str.lower()
    if task == "policy" and uncensored and words.isin(["yes", "no"]).all():
        notes.append(f"Counted yes as 1 and no as 0 in {y.name!r}.")
        return words.eq("yes").astype(int)
    raise ValueError(
        f"The {task} task needs numbers in {y.name!r}, which holds {listed(y.unique().tolist())}."
    )
