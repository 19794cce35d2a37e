"""How a file wrote a column. `read_table` leaves this on its table, for `fit` and `predict`."""

import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

FRACTION = "fraction"  # The unit of a workbook's cell that shows 55% and holds 0.55.
_KEY = "spellings"
# By column name, the numbers whose point was only assumed to be decimal, as in 1.234. A join drops
# a table's `attrs`, and a float has no bit to spare, so the process itself has to remember them.
GUESSED: dict[str, np.ndarray] = {}


class Spelling(NamedTuple):
    """The conventions of a column, as far as they showed. A model keeps those of its training file.

    Attributes
    ----------
    decimal : {".", ",", None}
    grouped : bool
        Whether a point or a comma stood between thousands.
    dayfirst : bool or None
    unit : str
        A currency or per cent sign, FRACTION, or "".
    missing : tuple of str
        What the user declared to be missing.
    overruled : bool
        Whether the column showed another decimal mark than `decimal=` gave for its file.
    """

    decimal: str | None = None
    grouped: bool = False
    dayfirst: bool | None = None
    unit: str = ""
    missing: tuple[str, ...] = ()
    overruled: bool = False

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are set."""
        fields = self._asdict() | {"missing": list(self.missing) or ()}
        return {key: value for key, value in fields.items() if value != self._field_defaults[key]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Spelling":
        """Rebuild what `to_json` returned, or raise a ValueError or TypeError."""
        spelling = cls(**{**saved, "missing": tuple(map(str, saved.get("missing", ())))})
        marks = spelling.decimal in (None, ".", ",") and isinstance(spelling.unit, str)
        if not marks or spelling.dayfirst not in (None, True, False):
            raise ValueError("a column's spelling is impossible")
        return spelling


class Origin(NamedTuple):
    """What became of a column on its way from a file. `predict` can undo it, or warn of it.

    Attributes
    ----------
    spelling : Spelling
    assumed : bool
        Whether neither the column nor the user gave its decimal mark or its order of day and month.
    blanked : list of str
        The spellings that became missing, if any is a word. A blank is among them too.
    written : list of (float, str), or None
        The numbers that were written other than in their shortest form, or have a value label.
        None if there were too many to list.
    revised : bool
        Whether release 0.1.0 read other values from the same file.
    either_way : bool
        Whether the numbers could all be read with the other decimal mark, to other values.
    clock : (str, int), optional
        For times that the file holds as numbers: the date of 0, if any, and the seconds in 1.
    """

    spelling: Spelling = Spelling()
    assumed: bool = False
    blanked: Any = ()
    written: Any = None
    revised: bool = False
    either_way: bool = False
    clock: Any = None


def remember(name: str, numbers: np.ndarray, guessed: bool) -> None:
    """Add a column's numbers to GUESSED, or take out those that a file has now given for sure."""
    if guessed or name in GUESSED:
        GUESSED[name] = (np.union1d if guessed else np.setdiff1d)(GUESSED.get(name, ()), numbers)


def attach(table: pd.DataFrame, origins: dict[str, Origin]) -> None:
    """Leave the origins on a table: as one string, since pandas copies `attrs` at every step."""
    table.attrs[_KEY] = json.dumps({name: o for name, o in origins.items() if o != Origin()})


def origins_of(table: Any) -> dict[str, Origin]:
    """Return what `attach` left, by column name."""
    saved = getattr(table, "attrs", {}).get(_KEY)
    return {
        name: Origin(Spelling.from_json(dict(zip(Spelling._fields, spelling, strict=True))), *rest)
        for name, (spelling, *rest) in (json.loads(saved) if isinstance(saved, str) else {}).items()
    }
