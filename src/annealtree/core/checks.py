"""Checks of numeric parameters, whose errors name the parameter and what it may be."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_number(name: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    """Raise a ValueError that names the parameter unless `low <= value <= high`."""
    kind = Integral if whole else Real
    is_number = isinstance(value, kind) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        noun = "a whole number" if whole else "a number"
        raise ValueError(f"{name} must be {noun} from {low:,} to {high:,}, not {value!r}.")


def is_auto(value: Any) -> bool:
    """Say whether a parameter of any type is the string "auto"."""
    return isinstance(value, str) and value == "auto"


def as_float(value: Real) -> float:
    try:
        return float(str(value) if isinstance(value, np.float32) else value)  # 0.7, as typed
    except OverflowError:
        return math.inf


def check_amount(name: str, value: Any, positive: bool = False, other: str = "") -> float:
    """Return a finite number of at least 0, or above 0. `other` names what else is allowed."""
    if (
        isinstance(value, bool | np.timedelta64)  # numpy counts a duration as an integer
        or not isinstance(value, Real)
        or not 0 <= as_float(value) < math.inf
        or (positive and value == 0)
    ):
        wanted = "a finite number " + ("above 0" if positive else "of 0 or more")
        raise ValueError(f"{name} must be {wanted}{other and ', or '}{other}, not {value!r}.")
    return as_float(value)
