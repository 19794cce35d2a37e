"""Display names for a tree's features and classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from annealtree.explain.view import TreeView
from annealtree.tables.column import as_level, listed


def _shown(parameter: str, names: Any, known: Sequence[Any]) -> list[Any]:
    if not isinstance(names, Mapping) or not all(isinstance(v, str) for v in names.values()):
        raise TypeError(f"{parameter} must be a dict whose values are text, not {names!r}.")
    given, levels = {as_level(key): name for key, name in names.items()}, list(map(as_level, known))
    if unknown := [key for key in given if key not in levels]:
        remedy = f"Choose from {listed(levels, 20)}." if levels else "Leave it out for this tree."
        raise ValueError(f"{parameter} has {listed(unknown)}, which the fit did not. {remedy}")
    shown = [given.get(level, old) for level, old in zip(levels, known, strict=True)]
    if repeated := [name for name, count in Counter(shown).items() if count > 1]:
        raise ValueError(f"{parameter} would call two things {listed(repeated)}. Change one.")
    return shown


def renamed(view: TreeView, feature_names: Any, class_names: Any) -> TreeView:
    """Return a view in which some columns, and some classes or treatments, have other names."""
    if feature_names is not None:
        names = _shown("feature_names", feature_names, view.schema.names)
        columns = tuple(replace(c, name=name) for c, name in zip(view.schema, names, strict=True))
        view = replace(view, schema=replace(view.schema, columns=columns))
    if class_names is not None:
        view = replace(view, labels=tuple(_shown("class_names", class_names, view.labels)))
    return view
