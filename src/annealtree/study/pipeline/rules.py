"""Rules for the values of a YAML file. Each yields a sentence for every fault that it finds."""

import math
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import Any

# A rule takes a key, such as "quick.runs.starts", and its value.
Rule = Callable[[str, Any], Iterator[str]]


def rule(wanted: str, holds: Callable[[Any], bool]) -> Rule:
    """Make a rule from a test, and the words for what passes it."""

    def check(key: str, value: Any) -> Iterator[str]:
        if not holds(value):
            yield f"{key} is {'empty' if value is None else repr(value)}. Set it to {wanted}."

    return check


def whole(low: int, high: float = math.inf) -> Rule:
    """Ask for an integer from `low` to `high`."""
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return rule(f"a whole number {span}", lambda v: type(v) is int and low <= v <= high)


def number(low: float = -math.inf, high: float = math.inf, closed: bool = False) -> Rule:
    """Ask for a finite number between the bounds, which pass only if `closed`."""
    words = ("at least", "at most") if closed else ("above", "below")
    limits = [f" {w} {x:g}" for w, x in zip(words, (low, high), strict=True) if math.isfinite(x)]

    def holds(value: Any) -> bool:
        finite = type(value) in (int, float) and math.isfinite(value)
        return finite and (low <= value <= high if closed else low < value < high)

    return rule("a decimal number" + " and".join(limits), holds)


def one_of(*choices: str) -> Rule:
    """Ask for one of some words."""
    return rule(f"one of {', '.join(choices)}", lambda value: value in choices)


FLAG = rule("true or false", lambda value: isinstance(value, bool))
TEXT = rule("a name, in quotes if need be", lambda value: isinstance(value, str) and bool(value))
SCALAR = rule("one value", lambda value: isinstance(value, str | int | float))
OPTIONS = rule(
    "names with their values, such as {name: 1}",
    lambda value: isinstance(value, dict) and all(isinstance(name, str) for name in value),
)


def either(special: Any, otherwise: Rule) -> Rule:
    """Allow one special value, such as None or "all", beside those of a rule."""

    def check(key: str, value: Any) -> Iterator[str]:
        if value != special:
            yield from otherwise(key, value)

    return check


def listed(item: Rule, least: int = 1) -> Rule:
    """Ask for a list of distinct items."""

    def check(key: str, values: Any) -> Iterator[str]:
        if not isinstance(values, list) or len(values) < least:
            yield f"{key} is {values!r}. Set it to a list in [brackets], of {least} or more items."
            return
        for place, value in enumerate(values):
            yield from item(f"{key}[{place}]", value)
            if value in values[:place]:
                yield f"{key} has {value!r} twice. Remove one."

    return check


def section(required: dict[str, Rule], **optional: Rule) -> Rule:
    """Ask for some keys, allow others, and refuse the rest."""
    known = required | optional

    def check(key: str, values: Any) -> Iterator[str]:
        if not isinstance(values, dict):
            yield f"{key} is {values!r}. Give it the keys {', '.join(required or known)}."
            return
        prefix = f"{key}." if key else ""
        for name, value in values.items():
            if name in known:
                yield from known[name](prefix + name, value)
            else:
                yield f"{prefix}{name} is not a parameter. {choose(name, list(known))}"
        yield from (
            f"{prefix}{name} is missing. Add it." for name in required if name not in values
        )

    return check


def choose(wrong: Any, names: list[str]) -> str:
    """Suggest the name that was probably meant, or list them all."""
    close = get_close_matches(str(wrong), names, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(names)}."
