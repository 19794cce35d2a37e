"""The wording of splits on two features."""

import math
import re

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.tables.column import format_number
from annealtree.tables.schema import Schema

# A name that could be read as a formula or a number.
_NEEDS_BRACKETS = re.compile(r"[-+*/<>=]|^[\d.\s]*$")


def formula(pair: Pair, schema: Schema) -> str:
    """Write a pair exactly as it is computed, such as `age + 10 * nodes`."""
    names = (schema[feature].name for feature in pair[:2])
    first, second = (f"({name})" if _NEEDS_BRACKETS.search(name) else name for name in names)
    if pair.slope is None:
        return f"{first} / {second}"
    factor = "" if abs(pair.slope) == 1 else f"{format_number(abs(pair.slope))} * "
    return f"{first} {'+' if pair.slope > 0 else '-'} {factor}{second}"


def missing_rule(pairs: tuple[Pair, ...]) -> str:
    """Say when the tree's pairs count as missing, if it has any."""
    ratio = ", or if it divides by 0 or less" * any(pair.slope is None for pair in pairs)
    return f"A formula counts as missing if either feature is missing{ratio}." * bool(pairs)


def worked_out(pair: Pair, schema: Schema, row: np.ndarray, threshold: float) -> str:
    """Write a pair's value in one row, with the two values behind it."""
    value = float(pair.combine(row[pair.first], row[pair.second]))
    short = float(f"{value:.6g}")
    if (short < threshold) == (value < threshold) and math.isfinite(short):
        value = short
    terms = (f"{schema[j].name} is {schema[j].format_value(row[j])}" for j in pair[:2])
    return f"{'missing' if math.isnan(value) else format_number(value)} ({', '.join(terms)})"
