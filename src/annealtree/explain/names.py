"""What a user may change in how a tree is shown: its names, and for survival the time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.checks import check_amount
from annealtree.core.follow_up import TIME_TOLERANCE
from annealtree.explain.notes import renamed
from annealtree.explain.times import first_time
from annealtree.explain.view import TreeView
from annealtree.tables.column import as_level, format_number, listed
from annealtree.tasks.survival import SurvivalSummary

Names = Mapping[Any, str] | Sequence[str] | None


def _changes(parameter: str, names: Any, known: Sequence[Any], also: str = "") -> dict[Any, str]:
    """Check a dict, or a list with a name for each of `known`. A dict may rename `also` too."""
    if not known:
        raise ValueError(f"{parameter} needs classes or treatments. Leave it out for this tree.")
    if isinstance(names, list | tuple | np.ndarray | pd.Index):
        if len(names) != len(known):
            raise ValueError(
                f"{parameter} has {len(names)} names for {len(known)}: {listed(known, 20)}. Give "
                "one for each in that order, or a dict of those to change."
            )
        names = dict(zip(known, names, strict=True))
    if not isinstance(names, Mapping | pd.Series) or not all(
        isinstance(name, str) for _, name in names.items()
    ):
        raise TypeError(f"{parameter} must be a dict or a list of texts, not {names!r}.")
    spelt = str if parameter == "feature_names" else as_level
    changes = {spelt(key): str(name) for key, name in names.items()}
    if unknown := [key for key in changes if key not in known and key != also]:
        raise ValueError(
            f"{parameter} has {listed(unknown)}, which the fit did not. Choose from "
            f"{listed([*known, *[also] * bool(also)], 20)}."
        )
    shown = Counter(changes.get(old, old) for old in known)
    if repeated := [name for name, count in shown.items() if count > 1]:
        raise ValueError(f"{parameter} would call two things {listed(repeated)}. Change one.")
    return changes


def _check_time(view: TreeView, horizon: Any, time_unit: Any) -> float | None:
    if not isinstance(view.summary, SurvivalSummary):
        given = "horizon" if horizon is not None else "time_unit"
        raise ValueError(f"{given} needs a survival tree. Leave it out.")
    if time_unit is not None and not isinstance(time_unit, str):
        raise TypeError(f"time_unit must be text, such as 'days', not {time_unit!r}.")
    if horizon is None:
        return None
    time, everyone = check_amount("horizon", horizon, True, "None"), view.summary.curve(0)
    first, last = first_time(everyone), everyone.time[-1]
    if not first < time <= last * (1 + TIME_TOLERANCE):
        raise ValueError(
            f"horizon={format_number(time)} lies outside the follow-up, which runs from "
            f"{format_number(first)} to {format_number(last)}. Give it in the units of the fit."
        )
    return time


def displayed(
    view: TreeView,
    feature_names: Names = None,
    class_names: Names = None,
    horizon: float | None = None,
    time_unit: str | None = None,
) -> TreeView:
    """Return the view under a user's choices. `estimators/explained.py` documents them."""
    features: dict[int, str] = {}
    classes: dict[int, str] = {}
    if class_names is not None:
        field = "arms" if view.arms else "labels"
        levels = list(map(as_level, labels := getattr(view, field)))
        changes = _changes("class_names", class_names, levels)
        classes = {k: changes[level] for k, level in enumerate(levels) if level in changes}
        shown: dict[str, Any] = {field: tuple(map(changes.get, levels, labels))}
        view = replace(view, **shown)
    if feature_names is not None:
        names = _changes("feature_names", feature_names, view.schema.names, view.target_name)
        features = {j: names[c.name] for j, c in enumerate(view.schema) if c.name in names}
        columns = tuple(replace(c, name=names.get(c.name, c.name)) for c in view.schema)
        schema, target = replace(view.schema, columns=columns), view.target_name
        view = replace(view, schema=schema, target_name=names.get(target, target))
    if horizon is not None or time_unit is not None:
        time = _check_time(view, horizon, time_unit)
        view = replace(view, horizon=time, time_unit=time_unit or "")
    return replace(view, note=renamed(view.note, features, classes))
