"""Reading which treatment each row received, and numbers given per treatment."""

import reprlib
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from annealtree.tables.column import as_level, listed
from annealtree.tables.outcomes import check_length, read_numbers

# Set in `DataFrame.attrs` of rewards whose columns are candidate doses.
DOSE_MARK = "annealtree_doses"
OUTCOME_MARK = "outcome"  # likewise, the name of what the rewards measure


def as_column(values: Any, name: str, n_rows: int) -> pd.Series:
    """Return one value a row, or raise a ValueError if any is missing or blank."""
    if isinstance(values, pd.DataFrame | np.ndarray) and values.shape[1:] == (1,):
        values = pd.DataFrame(values).iloc[:, 0]
    if np.ndim(values) != 1:
        raise ValueError(f"{name} must hold one value a row, such as a column of your table.")
    column = pd.Series(values).reset_index(drop=True)
    check_length(name, len(column), n_rows)
    missing = column.isna()
    if column.dtype.kind not in "biufMm":
        missing |= column.isin([v for v in column.unique() if isinstance(v, str) and not v.strip()])
    if missing.any():
        raise ValueError(
            f"{name} is missing at row {missing.argmax()} (counting from 0). "
            "Drop those rows, or fill them in."
        )
    return column


def positions(values: Any, labels: tuple[Any, ...]) -> np.ndarray:
    """Return each value's place among the labels, or -1. The text "1" matches the number 1."""
    places: dict[Any, int] = {str(as_level(label)): k for k, label in enumerate(labels)}
    places |= {as_level(label): k for k, label in enumerate(labels)}
    codes, distinct = pd.factorize(pd.Series(values), use_na_sentinel=False)
    found = [places.get(v, places.get(str(v), -1)) for v in map(as_level, distinct)]
    return np.array(found, dtype=np.int64)[codes]


def by_treatment(given: Any, name: str, labels: tuple[Any, ...], default: float) -> np.ndarray:
    """Read a number a treatment, from a mapping by label or a sequence in the labels' order."""
    numbers = np.full(len(labels), default)
    if given is None:
        return numbers
    parts = given.values() if isinstance(given, Mapping) else given if is_list_like(given) else ()
    if isinstance(given, pd.DataFrame) or any(map(is_list_like, parts)):
        way_round = (
            " For a cost that differs by row, take it off the rewards yourself, as in "
            "rewards['drug'] -= cost, or add it to them when minimising."
        )
        raise ValueError(
            f"{name} takes one number for each treatment, not one for each row."
            + way_round * (name == "costs")
        )
    if isinstance(given, Mapping | pd.Series):
        keys, values = list(given.keys()), [value for _, value in given.items()]
        places = positions(pd.Series(keys, dtype=object), labels)
        if (places < 0).any():
            raise ValueError(
                f"{name} names {keys[places.argmin()]!r}, but the treatments are "
                f"{listed(labels, 20)}."
            )
    elif np.ndim(given) == 1 and len(given) == len(labels):
        places, values = np.arange(len(labels)), list(given)
    else:
        raise ValueError(
            f"{name} must map treatments to numbers, or list one number for each of "
            f"{listed(labels, 20)}, not {reprlib.repr(given)}."
        )
    if not all(isinstance(value, Real) and np.isfinite(float(value)) for value in values):
        raise ValueError(f"{name} must hold finite numbers, not {reprlib.repr(given)}.")
    numbers[places] = values
    return numbers


def received_columns(column: pd.Series, labels: tuple[Any, ...], doses: bool) -> np.ndarray:
    """Return the place of each row's treatment among the labels, or of the nearest dose."""
    if doses:
        dose = read_numbers(column, "With doses, treatment", len(column))
        # Rounding settles a dose midway between two candidates alike in any unit.
        gaps = np.abs(dose[:, None] - np.array(labels, dtype=np.float64))
        return np.round(gaps / (gaps.max() or 1.0), 9).argmin(axis=1)
    places = positions(column, labels)
    if (places < 0).any():
        row = int(places.argmin())
        raise ValueError(
            f"treatment is {as_level(column[row])!r} at row {row} (counting from 0), but the "
            f"rewards are for {listed(labels, 20)}. Use the same labels in both; for a dose, "
            "give the nearest candidate."
        )
    return places


def group_numbers(groups: Any, n_rows: int) -> np.ndarray:
    """Return each row's group as 0, 1, ... Without groups, each row is its own."""
    if groups is None:
        return np.arange(n_rows)
    return pd.factorize(as_column(groups, "groups", n_rows))[0]
