"""Reading rewards, which treatment each row received, and what is given per treatment."""

import reprlib
from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from annealtree.tables.column import as_level, listed
from annealtree.tables.outcomes import check_length, read_numbers
from annealtree.tables.schema import as_pandas

# Set in `DataFrame.attrs` of rewards whose columns are candidate doses.
DOSE_MARK = "annealtree_doses"
OUTCOME_MARK = "outcome"  # likewise, the name of what the rewards measure
CONTROL_MARK = "control"  # likewise, the first level of an ordered treatment


def as_column(values: Any, name: str, n_rows: int) -> pd.Series:
    """Return one value a row, or raise a ValueError if any is missing or blank."""
    values = as_pandas(values)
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


def read_rewards(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rewards as finite floats, and the treatments' labels."""
    y = as_pandas(y)
    if np.ndim(y) != 2 or np.shape(y)[1] < 2:
        raise ValueError(
            "The rewards must have a column for each of two or more treatments, not the shape "
            f"{np.shape(y)}. RewardEstimator().fit_predict(X, treatment, outcome) makes them."
        )
    frame = pd.DataFrame(y)
    check_length("the table of rewards", len(frame), n_rows)
    counts = Counter(map(as_level, frame.columns))
    if len(counts) < frame.shape[1]:
        repeated = [label for label, count in counts.items() if count > 1]
        raise ValueError(f"Several columns of rewards are named {listed(repeated)}. Rename them.")
    columns = [read_numbers(v, f"The reward of {as_level(k)!r}", n_rows) for k, v in frame.items()]
    return np.column_stack(columns), frame.columns.infer_objects().to_numpy()


def outcome_name(rewards: Any) -> str:
    """Return the name of what some rewards measure, or an empty string."""
    return str(getattr(rewards, "attrs", {}).get(OUTCOME_MARK, ""))


def read_received(treatment: Any, rewards: Any, labels: np.ndarray) -> np.ndarray:
    """Return the column of the rewards that each row received."""
    column = as_column(treatment, "treatment", len(rewards))
    return received_columns(column, tuple(labels), DOSE_MARK in getattr(rewards, "attrs", {}))


def is_ordered(values: Any) -> bool:
    """Say whether a column, or the labels of a table's columns, is an ordered category."""
    return bool(getattr(getattr(as_pandas(values), "dtype", None), "ordered", False))


def place_of(name: str, label: Any, labels: tuple[Any, ...]) -> int:
    """Return the place of the treatment that a parameter names."""
    place = -1 if is_list_like(label) else int(positions([label], labels)[0])
    if place < 0:
        raise ValueError(f"{name} must be one of {listed(labels, 20)}, not {label!r}.")
    return place


def usual_control(labels: tuple[Any, ...], first: Any = None) -> Any:
    """Return the control that goes without saying, or None. `first` is an ordered category's."""
    if first is not None and positions([first], labels)[0] >= 0:
        return first
    return 0 if set(labels) == {0, 1} else None


def compared_arms(
    labels: tuple[Any, ...], control: Any, treated: Any, first: Any = None
) -> list[int]:
    """Return the places of the control and of the treated arm."""
    if control is None and treated is not None and len(labels) == 2:
        control = labels[1 - place_of("treated", treated, labels)]
    if control is None and (control := usual_control(labels, first)) is None:
        raise ValueError(
            f"Say which of {listed(labels, 20)} is the control, as in "
            f"OptimalEffectTree(control={as_level(labels[0])!r}). It decides the effect's sign."
        )
    place = place_of("control", control, labels)
    if treated is None and len(labels) > 2:
        raise ValueError(
            f"An effect compares two treatments, but there are {listed(labels, 20)}. Give "
            "treated=, to say which one to compare with the control."
        )
    other = 1 - place if treated is None else place_of("treated", treated, labels)
    if other == place:
        raise ValueError(f"control and treated are both {treated!r}. Name two treatments.")
    return [place, other]


def group_numbers(groups: Any, n_rows: int) -> np.ndarray:
    """Return each row's group as 0, 1, ... Without groups, each row is its own."""
    if groups is None:
        return np.arange(n_rows)
    return pd.factorize(as_column(groups, "groups", n_rows))[0]
