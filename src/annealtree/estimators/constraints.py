"""Read `monotonic_cst`, `fixed_splits` and `max_variables`, and say in words that they applied."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from annealtree.core.cautions import warn
from annealtree.core.checks import check_number
from annealtree.core.thresholds import shortest_between
from annealtree.estimators.parameters import MAX_FEATURES
from annealtree.explain.notes import column_name, joined, phrase
from annealtree.search.constraints import MAX_MONOTONE_LEAVES, Constraints, FixedSplit
from annealtree.search.request import Request
from annealtree.tables.column import Column, Level, as_level, listed
from annealtree.tables.schema import Schema


def read_feature(key: Any, schema: Schema, parameter: str) -> int:
    """Return the position of the column that a name, or a position, stands for."""
    if isinstance(key, str | Integral) and not isinstance(key, bool):
        if str(key) in schema.names:
            return schema.names.index(str(key))
        if isinstance(key, Integral) and 0 <= int(key) < len(schema):
            return int(key)
    raise ValueError(
        f"{parameter} names {key!r}, which is not a column of X. Use one of "
        f"{listed(schema.names, 20)}, or its position."
    )


def read_signs(monotonic_cst: Any, schema: Schema) -> np.ndarray:
    """Return 1, -1 or 0 for each column."""
    signs, given = np.zeros(len(schema), dtype=np.int64), monotonic_cst
    if given is None:
        return signs
    if not isinstance(given, Mapping | pd.Series):
        if not isinstance(given, list | tuple | np.ndarray) or len(given) != len(signs):
            raise ValueError(
                "monotonic_cst must be a dict such as {'age': 1}, or hold 1, -1 or 0 for each of "
                f"the {len(schema):,} columns, not {given!r}."
            )
        given = dict(zip(schema.names, given, strict=True))
    for key, sign in given.items():
        feature = read_feature(key, schema, "monotonic_cst")
        name = schema[feature].name
        if not isinstance(sign, Real) or isinstance(sign, bool) or sign not in (1, -1, 0):
            raise ValueError(
                f"monotonic_cst gives column {name!r} the value {sign!r}. Use 1 (the prediction "
                "never falls as it grows), -1 (it never rises) or 0."
            )
        if sign and schema[feature].kind == "category":
            raise ValueError(
                f"monotonic_cst names column {name!r}, whose levels have no order. Give them one "
                "with pd.Categorical(..., ordered=True), or leave the column out."
            )
        if signs[feature]:
            raise ValueError(f"monotonic_cst names column {name!r} twice. Remove one.")
        if sign and schema[feature].rare_share:
            warn(
                f"monotonic_cst cannot bind the rare levels of column {name!r}, which count as "
                "missing. Merge them with their neighbours, or set min_category_size=1."
            )
        signs[feature] = int(float(sign))
    return signs


def _read_levels(levels: Any, feature: int, column: Column, parameter: str) -> FixedSplit:
    levels = levels.values() if isinstance(levels, Mapping) else levels  # as a Series is saved
    given = list(levels) if is_list_like(levels) else [levels]
    present = [level for level in given if pd.isna(level) is not True]
    unknown = [level for level in present if as_level(level) not in column.levels]
    if rare := [level for level in unknown if as_level(level) in column.rare]:
        raise ValueError(
            f"{parameter} lists {listed(rare)} for column {column.name!r}, which has fewer rows "
            "than min_category_size. Lower that, if the model may hold such levels."
        )
    if unknown or not given:
        raise ValueError(
            f"{parameter} lists {listed(unknown) or 'no level'} for column {column.name!r}. "
            f"Choose among its levels: {listed(column.levels, 20)}."
        )
    numbers = sorted({column.levels.index(as_level(level)) for level in present})
    return FixedSplit(feature, None, tuple(numbers), len(present) < len(given))


def _read_threshold(value: Any, column: Column, parameter: str) -> float:
    threshold = math.nan
    if column.kind == "ordered":
        if as_level(value) in column.levels:
            threshold = column.levels.index(as_level(value))
    elif column.kind == "boolean" and isinstance(value, Real) and 0 < float(value) <= 1:
        threshold = 0.5
    elif not is_list_like(value):
        try:
            threshold = column.encode(pd.Series([value]))[0]
        except (ValueError, TypeError, OverflowError):
            threshold = math.nan
    if not math.isfinite(threshold):
        wanted = {
            "ordered": f"one of its levels, {listed(column.levels, 20)}",
            "date": f"a date with{'' if column.utc else 'out'} a time zone",
        }.get(column.kind, f"one {column.kind}")
        raise ValueError(
            f"{parameter} gives column {column.name!r} the threshold {value!r}. Give {wanted}: "
            "values below it go left."
        )
    return float(threshold)


def read_split(split: Any, schema: Schema, parameter: str) -> FixedSplit:
    """Read `("age", 40)`, `("site", ["a", "b"])` or `"age"`. `parameter` names it in errors."""
    parts = list(split) if isinstance(split, tuple | list) else [split]
    if len(parts) not in (1, 2):
        raise ValueError(
            f"{parameter} must be a column and its threshold or levels, such as ('age', 40) or "
            f"('site', ['a', 'b']), not {split!r}."
        )
    feature = read_feature(parts[0], schema, parameter)
    column = schema[feature]
    if column.kind == "empty":
        raise ValueError(f"{parameter} names column {column.name!r}, which has no values.")
    if len(parts) == 1 or parts[1] is None:
        return FixedSplit(feature)
    if column.kind == "category":
        return _read_levels(parts[1], feature, column, parameter)
    return FixedSplit(feature, _read_threshold(parts[1], column, parameter))


def clear_of_rounding(split: FixedSplit, X: np.ndarray) -> FixedSplit:
    """Lower a threshold to keep its own value on the right: a float32 0.7 lies just under 0.7."""
    if split.threshold is None or split.feature >= X.shape[1]:
        return split
    values = X[:, split.feature].astype(np.float64)
    with np.errstate(over="ignore"):
        single = np.float32(split.threshold)
        held_so = np.array_equal(values.astype(np.float32), values, equal_nan=True)
    if not (held_so and float(str(single)) == split.threshold > float(single) and single in values):
        return split
    before = float(np.nextafter(single, np.float32(-np.inf)))
    return split._replace(threshold=shortest_between(before, float(single)))


def _read_fixed(fixed_splits: Any, schema: Schema) -> dict[str, FixedSplit]:
    if fixed_splits is None:
        return {}
    if not isinstance(fixed_splits, Mapping):
        raise ValueError(
            "fixed_splits must be a dict by path from the root, such as "
            f"{{'': ('age', 40), 'L': 'stage'}}, not {fixed_splits!r}."
        )
    for path in fixed_splits:
        if not isinstance(path, str) or not re.fullmatch("[LR]*", path):
            raise ValueError(
                f"fixed_splits has the key {path!r}. A key is a path from the root: '' for the "
                "root, 'L' for its left child, 'LR' for that one's right child, and so on."
            )
        if path[:-1] not in fixed_splits:
            raise ValueError(
                f"fixed_splits has {path!r} but not its parent, {path[:-1]!r}. Fix that split too."
            )
    return {
        path: read_split(fixed_splits[path], schema, f"fixed_splits[{path!r}]")
        for path in sorted(fixed_splits)
    }


def named_levels(fixed_splits: Any, schema: Schema) -> dict[int, set[Level]]:
    """Return the levels that `fixed_splits` lists or takes as a threshold, by feature."""
    named: dict[int, set[Level]] = {}
    for feature, threshold, numbers, _ in _read_fixed(fixed_splits, schema).values():
        if levels := schema[feature].levels:
            numbers = numbers or () if threshold is None else (int(threshold),)
            named.setdefault(feature, set()).update(levels[k] for k in numbers)
    return named


def read_constraints(
    model: Any, schema: Schema, X: np.ndarray, signs: np.ndarray
) -> Constraints | None:
    """Return a tree estimator's constraints, given its signs, or None if it has none."""
    most = model.max_variables
    if most is not None:
        check_number("max_variables", most, 1, MAX_FEATURES, whole=True)
    binding = None if most is None or most >= len(schema) else int(most)
    given = _read_fixed(model.fixed_splits, schema)
    fixed = {path: clear_of_rounding(split, X) for path, split in given.items()}
    constraints = Constraints(signs, fixed, binding)
    return constraints if constraints.names else None


def check_constraints(request: Request) -> None:
    """Refuse constraints that the limits leave no room for."""
    constraints = request.constraints
    if constraints is None:
        return
    fixed = constraints.fixed
    depth = max(map(len, fixed), default=-1) + 1
    n_columns = len({split.feature for split in fixed.values()})
    for name, limit, needed in (
        ("max_depth", request.max_depth, depth),
        ("max_terms", request.max_terms, len(fixed)),
        ("max_leaves", request.max_leaves, len(fixed) + 1),
        ("max_variables", constraints.max_variables, n_columns),
    ):
        if limit is not None and limit < needed:
            raise ValueError(
                f"fixed_splits needs {name}={needed} or more, but it is {limit}. Raise it, or fix "
                "fewer splits."
            )
    if len(fixed) >= MAX_MONOTONE_LEAVES:
        raise ValueError(f"fixed_splits may hold at most {MAX_MONOTONE_LEAVES - 1} splits.")
    if constraints.signs.any() and (request.max_leaves or 0) > MAX_MONOTONE_LEAVES:
        raise ValueError(f"With monotonic_cst, max_leaves may be at most {MAX_MONOTONE_LEAVES}.")


def monotone_note(signs: np.ndarray, schema: Schema, bound: str) -> str:
    """Say in which columns `bound`, such as "The risk score", is monotone."""
    clauses = []
    for sign, verb in ((1, "falls"), (-1, "rises")):
        names = [column_name(schema, j) for j in np.flatnonzero(signs == sign).tolist()]
        if names:
            clauses.append(phrase(f"never {verb} as ", joined(names, " or "), " grows"))
    return phrase(bound, " is constrained to be monotone: it ", joined(clauses, ", and "), ".")


def shape_note(constraints: Constraints | None, schema: Schema) -> str:
    """Say which splits were fixed, and whether the variables were limited."""
    notes: list[str] = []
    if constraints and constraints.fixed:
        features = dict.fromkeys(split.feature for split in constraints.fixed.values())
        names = joined((column_name(schema, j) for j in features), " and ")
        count = len(constraints.fixed)
        which = "first split was" if count == 1 else f"top {count} splits were"
        notes.append(phrase(f"The {which} fixed in advance, on ", names, "."))
    if constraints and constraints.max_variables is not None:
        plural = "s" * (constraints.max_variables > 1)
        notes.append(f"The tree was limited to {constraints.max_variables} variable{plural}.")
    return joined(notes)
