"""The facts on every dataset, read from the TOML files in ``data/``."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from annealtree.study import paths

TASKS = ("classification", "policy", "survival", "regression")
SECTIONS = (*TASKS, "tables")


class DatasetUnavailable(RuntimeError):
    """A dataset cannot be had here and now. The message says what to do about it."""


@dataclass(frozen=True)
class Entry:
    """One dataset's source, parsing and credit. docs/study/data.md explains each field."""

    name: str
    title: str
    licence: str
    credit: str
    n: int
    p: int = 0
    classes: int = 0
    comparable: bool = True
    note: str = ""

    # Where it comes from.
    url: str = ""
    by_hand: str = ""
    file: str = ""
    sha256: str = ""
    values_sha256: str = ""
    same_file: str = ""
    packaged: str = ""
    rebuilt: bool = False

    # How it is read.
    libsvm: bool = False
    read: dict[str, Any] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    drop: list[str] = field(default_factory=list)
    rows: str = ""

    # What its columns are for.
    target: str = "event"
    positive: str = ""
    time: str = "time"
    treatment: str = ""
    doses: list[float] = field(default_factory=list)
    maximize: bool = True
    groups: str = ""


def entries(section: str) -> dict[str, Entry]:
    """Return the datasets of a task, or the plain ``"tables"``, by name in the thesis's order."""
    if section not in SECTIONS:
        raise ValueError(f"Unknown task {section!r}. Choose from {', '.join(TASKS)}.")
    return {name: Entry(name=name, **_fields(section, name)) for name in _read(section)}


def entry(section: str, name: str) -> Entry:
    """Return one dataset's entry."""
    known = entries(section)
    if name not in known:
        raise ValueError(f"No dataset {name!r} in {section}. Choose from {', '.join(known)}.")
    return known[name]


def _fields(section: str, name: str) -> dict[str, Any]:
    own = dict(_read(section)[name])
    inherited = _fields(*own.pop("like").split("/")) if "like" in own else {}
    return inherited | own


@cache
def _read(section: str) -> dict[str, dict[str, Any]]:
    path = paths.DATA / f"{section}.toml"
    if not path.is_file():
        raise DatasetUnavailable(
            f"The catalogue {path} is missing. Work inside a clone of the annealtree repository."
        )
    return tomllib.loads(path.read_text(encoding="utf-8"))
