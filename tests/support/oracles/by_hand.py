"""Work out a prediction from the printed tree alone, as a reader with a calculator would."""

import math
import operator
import re

import pandas as pd

SIGNS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge, "=": operator.eq}
APPLY = {"+": operator.add, "-": operator.sub, "x": operator.mul, "/": operator.truediv}


def _number(text):
    return float(text.replace(",", ""))


class Reader:
    """`orders` has the levels of each ordered column. Names and levels must be single words."""

    def __init__(self, text, orders):
        self.lines, _, self.notes = text.partition("\n\n")
        self.orders = orders

    def _value(self, row, name):
        value = row[name]
        if name in self.orders:
            return self.orders[name].index(value) if value in self.orders[name] else None
        return None if pd.isna(value) else value

    def _like(self, text, name, value):
        if name in self.orders:
            return self.orders[name].index(text)
        if isinstance(value, pd.Timestamp | pd.Timedelta):
            return type(value)(text)
        return text == "True" if isinstance(value, bool) else _number(text)

    def _holds(self, condition, row):
        name, rest = condition.split(" ", 1)
        value, plain = self._value(row, name), re.sub(r"( or missing)?( \*)?$", "", rest)
        if rest.startswith("is "):
            return (value is None) == rest.startswith("is missing")
        if value is None:
            return plain != rest
        if levels := re.fullmatch(r"in \{(.*)\}", plain):
            return value in levels[1].split(", ")
        sign, bound = plain.split(" ", 1)
        return SIGNS[sign](value, self._like(bound, name, value))

    def _steps(self, step, row):
        if step.startswith("if "):
            return float(self._holds(step[3:], row))
        form = r"for each (.+?) (?:of|that) (\w+) (?:is )?(?:above|below|after|before|from) (.+) \(within (.+) to (.+)\)"  # noqa: E501
        unit, name, *numbers = re.fullmatch(form, step).groups()
        if (value := self._value(row, name)) is None:
            return 0.0
        centre, low, high = (self._like(number, name, value) for number in numbers)
        value = min(max(value, low), high)
        if re.search(r" (below|before|halving) ", step):
            value, centre = centre, value
        if unit in ("doubling", "halving"):
            return math.log2(value / centre)
        if isinstance(value, pd.Timestamp | pd.Timedelta):
            year = re.search(r"A year is (.*? days)", self.notes)
            unit = {"day": "1 day", "year": year and year[1]}.get(unit, unit)
            return (value - centre) / pd.Timedelta(unit)
        return (value - centre) / (1 if unit == "level" else _number(unit))

    def follow(self, row):
        """Return the leaf's line, and each slope on the way to it as (sign, size, steps)."""
        depth, on_path, leaf, slopes = 0, True, None, []
        for line in self.lines.splitlines():
            margin, text = re.fullmatch(r"((?:[|` ][- ]{2} )*)(.*)", line).groups()
            if slope := re.fullmatch(r"slope: .*? ([-+x/]) (\S+) ((?:if|for each) .*)", text):
                slopes += [(slope[1], _number(slope[2]), self._steps(slope[3], row))] * on_path
                continue
            if margin:
                second = margin.endswith("`-- ")
                on_path = leaf is None and len(margin) == 4 * depth + 4
                on_path = on_path and (second or self._holds(text.split(" -> ")[0], row))
                depth += on_path
            leaf = text.split(" -> ")[1] if on_path and " -> " in text else leaf
        return leaf, slopes

    def work_out(self, row, start):
        """Apply the slopes to the number that the pattern `start` finds in the row's leaf."""
        leaf, slopes = self.follow(row)
        value = _number(re.search(start, leaf)[1])
        for sign, size, steps in slopes:
            value = APPLY[sign](value, size * steps if sign in "+-" else size**steps)
        return value
