"""The columns that a model was fitted on, and the float matrix that the engine gets from them."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array

from annealtree.core.cautions import warn
from annealtree.tables import new_rows
from annealtree.tables.column import KINDS, Column, as_level, check_integers, listed
from annealtree.tables.extents import Extent, Extents, column_ranges
from annealtree.tables.spelling import FRACTION, Origin, Spelling, origins_of

_COPIED = 2**20  # Cells of a DataFrame that are converted at once.
_SELDOM = 0.05
_PLAIN_KINDS = dict.fromkeys("iuf", "number") | {"b": "boolean"}


def as_pandas(values: Any) -> Any:
    """Turn a table or a column of Polars or Arrow into pandas'. Leave anything else as it is."""
    if not hasattr(values, "to_pandas"):
        return values
    converted = values.to_pandas()
    if isinstance(converted, pd.Series) and converted.name == "":
        converted.name = None
    return _levels(converted, values) if type(values).__module__.startswith("polars") else converted


def _levels(values: Any, polars: Any) -> Any:
    """Sort a Categorical's levels, and restore an Enum's order, which older Polars drops."""
    if isinstance(values, pd.DataFrame):
        names = values.select_dtypes("category").columns
        return values.assign(**{name: _levels(values[name], polars[name]) for name in names})
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return values
    if type(polars.dtype).__name__ == "Enum":
        return values.cat.set_categories(list(polars.dtype.categories), ordered=True)
    return values.cat.reorder_categories(values.cat.categories.sort_values())


def as_table(X: Any) -> pd.DataFrame | np.ndarray:
    """Return a table as a 2-d array of numbers if it is one, else as a DataFrame. Avoid copying."""
    X = as_pandas(X)
    if isinstance(X, str | PathLike):
        raise TypeError(f"X must be a table, not {X!r}. Open a file with annealtree.read_table.")
    if isinstance(X, Mapping) and not issparse(X):
        raise TypeError("X must be a table, not a dict. Pass pandas.DataFrame(X).")
    if isinstance(X, np.ndarray) and X.dtype.names:
        X = pd.DataFrame(X)
    if isinstance(X, pd.DataFrame):
        if 0 in X.shape:
            raise ValueError(f"X needs at least one row and one column, but has shape {X.shape}.")
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float if X.dtype.kind in "iuf" else object), np.nan)
    elif isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # numpy would turn the numbers beside text into text
    X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return X if X.dtype.kind in "iuf" else pd.DataFrame(X).infer_objects()


def _has_names(table: pd.DataFrame | np.ndarray) -> bool:
    """Say whether the columns have labels other than their positions."""
    return isinstance(table, pd.DataFrame) and table.columns.tolist() != list(range(table.shape[1]))


def _bare(table: pd.DataFrame | np.ndarray) -> pd.DataFrame:
    """Return a table without its `attrs`, which pandas would copy into every column."""
    frame = pd.DataFrame(table, copy=False)
    frame.attrs = {}
    return frame


def _plain_kinds(table: pd.DataFrame | np.ndarray) -> list[str | None]:
    """Return the kind of each column that numpy holds as numbers or booleans, and else None."""
    if isinstance(table, np.ndarray):
        return ["number"] * table.shape[1]
    dtypes = table.dtypes.tolist()
    return [_PLAIN_KINDS.get(d.kind) if isinstance(d, np.dtype) else None for d in dtypes]


def _two_values(values: np.ndarray) -> tuple[float, ...]:
    """Return the usual codes for two groups, if the values are both of them and nothing else."""
    ends = (float(values.min(initial=np.inf)), float(values.max(initial=-np.inf)))
    return ends if ends in ((0, 1), (1, 2)) and not (values % 1).any() else ()


def _refuse_repeats(labels: list[str], needed: Container[str]) -> None:
    repeated = [name for name, count in Counter(labels).items() if count > 1 and name in needed]
    if repeated:
        raise ValueError(f"X has several columns named {listed(repeated)}. Rename or drop them.")


@dataclass(frozen=True)
class Schema:
    """The columns of a table. It can be indexed and iterated like the tuple of them.

    Attributes
    ----------
    columns : tuple of Column
    named : bool
        Whether the table had column names. If not, they are x0, x1, ...
    extents : sequence of Extent or None, optional
        Where each column of numbers lay in training. A model of release 0.1.0 has none.
    filled : tuple of int
        The columns that the model tests, and that training seldom or never lacked.
    """

    columns: tuple[Column, ...]
    named: bool = True
    extents: Sequence[Extent | None] | None = field(default=None, compare=False, repr=False)
    filled: tuple[int, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def infer_and_encode(cls, X: Any) -> tuple["Schema", np.ndarray]:
        """Decide what each column of a training table holds, and encode it as `encode` would."""
        table = as_table(X)
        if named := _has_names(table):
            names = list(map(str, table.columns.tolist()))  # type: ignore[union-attr]
            _refuse_repeats(names, set(names))
        else:
            names = [f"x{j}" for j in range(table.shape[1])]
        known, frame, kinds = origins_of(table), _bare(table), _plain_kinds(table)
        columns = [
            Column(name, kind) if kind else Column.infer(name, frame.iloc[:, j])
            for j, (name, kind) in enumerate(zip(names, kinds, strict=True))
        ]
        origins = [known.get(name) for name in names]
        for j, origin in enumerate(origins if known else ()):
            if origin is not None:
                if columns[j].spelling == Spelling():
                    columns[j] = replace(columns[j], spelling=origin.spelling)
                new_rows.check_assumptions(columns[j], origin)
        draft, every = cls(tuple(columns), named), list(range(len(columns)))
        matrix = draft._matrix(table, every, every, origins, strict=False)
        ranges, plain = column_ranges(matrix), np.array(kinds, dtype=bool)
        for j in np.flatnonzero(plain & (np.abs(ranges) >= 2**53).any(axis=0)).tolist():
            check_integers(names[j], frame.iloc[:, j])
        if isinstance(table, pd.DataFrame):
            for j in np.flatnonzero(plain & np.isnan(ranges[0])).tolist():
                columns[j] = replace(columns[j], kind="empty")
        if known:
            columns = list(map(new_rows.with_codes, columns, *ranges))
        extents = Extents.of(matrix, ranges, draft._kinds == "number")
        draft._check_finite(matrix, np.flatnonzero(np.isinf(ranges).any(axis=0)).tolist())
        return cls(tuple(columns), named, extents), matrix

    def as_tested(self, matrix: np.ndarray, tested: Iterable[int]) -> "Schema":
        """Return the schema of a model that tests some columns of these training rows."""
        columns, filled = list(self), []
        for j in sorted(map(int, tested)):
            values = matrix[:, j].copy()  # read twice, it is quicker in one piece
            present = values[~np.isnan(values)]
            filled += [j] * (len(matrix) - len(present) < _SELDOM * len(matrix))
            if columns[j].kind == "number":
                columns[j] = replace(columns[j], two_values=_two_values(present))
        return replace(self, columns=tuple(columns), filled=tuple(filled))

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, feature: int) -> Column:
        return self.columns[feature]

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return [column.name for column in self]

    @property
    def categorical(self) -> np.ndarray:
        """Which columns split into subsets of levels, rather than at a threshold."""
        return self._kinds == "category"

    @cached_property
    def _kinds(self) -> np.ndarray:
        return np.array([column.kind for column in self], dtype=object)

    def encode(
        self,
        X: Any,
        owner: str = "the model",
        used: Collection[int] | None = None,
        thresholds: Callable[[int], list[float]] | None = None,
    ) -> np.ndarray:
        """Return a table with these columns as a float matrix, which must not be written to.

        A missing value is NaN and a category is its level's number. An unseen level is -1, but
        in an ordered category, where it has no place, it is missing. A float array is returned
        itself. `owner` names the caller in errors.

        Columns are matched by name where both tables have names, and otherwise by position. Only
        the `used` ones (by default, all) are looked for and checked; the others hold any value.
        Given `used`, the rows are new, and a column that is unlike training draws a warning. A
        schema without `extents` then goes by the model's `thresholds` on a column.
        """
        table = as_table(X)
        new, used = used is not None, range(len(self)) if used is None else sorted(used)
        places = self._find_columns(table, used, owner)
        known = origins_of(table)
        labels = table.columns[places].tolist() if known else places  # type: ignore[union-attr]
        origins = [known.get(str(label)) for label in labels]
        for feature, origin in zip(used, origins, strict=True):
            if origin is not None:
                new_rows.check_assumptions(self[feature], origin)
        matrix = self._matrix(table, list(used), places, origins, strict=new)
        # One column of a table that is stored by rows takes as long to read as several.
        if len(used) * (8 if matrix.flags.c_contiguous else 2) >= len(self):
            ranges = column_ranges(matrix)[:, used].T
        else:
            ranges = np.reshape([column_ranges(matrix[:, j, None]) for j in used], (-1, 2))
        self._check_finite(matrix, [used[k] for k in np.flatnonzero(np.isinf(ranges).any(axis=1))])
        for feature, ends, origin in (
            zip(used, ranges.tolist(), origins, strict=True) if new else ()
        ):
            if origin is None:
                new_rows.check_guesses(self[feature], matrix[:, feature])
            self._compare(feature, matrix[:, feature], ends, origin or Origin(), thresholds)
        if coded := [feature for feature in used if self[feature].codes]:
            matrix = matrix.copy(order="K")
            for feature in coded:
                matrix[np.isin(matrix[:, feature], self[feature].codes), feature] = np.nan
        return matrix

    def _matrix(
        self,
        table: pd.DataFrame | np.ndarray,
        used: list[int],
        places: list[int],
        origins: list[Origin | None],
        strict: bool,
    ) -> np.ndarray:
        """Encode the `used` features, which lie at these `places` of a table."""
        kinds = np.array(_plain_kinds(table), dtype=object)
        if (
            len(kinds) == len(self)
            and places == used
            and (kinds == "number").all()
            and ((self._kinds == "number") | (self._kinds == "empty")).all()
        ):
            matrix = np.asarray(table)
            if matrix.dtype not in (np.float32, np.float64):
                matrix = matrix.astype(np.float32 if matrix.itemsize <= 2 else np.float64)
            return matrix
        frame = _bare(table)
        matrix = np.empty((len(frame), len(self)), order="F")
        matrix[:, np.setdiff1d(range(len(self)), used)] = np.nan
        plain = kinds[places] == self._kinds[used]
        features, sources = (np.array(of, dtype=np.intp)[plain] for of in (used, places))
        step = max(_COPIED // len(frame), 1)
        for start in range(0, len(features), step):
            part = slice(start, start + step)
            matrix[:, features[part]] = frame.iloc[:, sources[part]].to_numpy(np.float64)
        for k in np.flatnonzero(~plain).tolist():
            values = frame.iloc[:, places[k]]
            matrix[:, used[k]] = new_rows.encode(self[used[k]], values, origins[k], strict)
        return matrix

    def _compare(
        self, feature: int, values: np.ndarray, ends: list[float], origin: Origin, thresholds: Any
    ) -> None:
        column, unit = self[feature], origin.spelling.unit
        extent = self.extents[feature] if self.extents else None
        if feature in self.filled:
            new_rows.warn_if_empty(column, values)
        if self.extents is None and origin.revised:
            new_rows.warn_of_revision(column)
        elif self.extents is None and unit in ("%", FRACTION) and thresholds:
            extent = Extent(min(cuts), max(cuts)) if (cuts := thresholds(feature)) else None
        if column.kind != "number" or extent is None:
            return
        if not new_rows.is_familiar(column, ends[0], ends[1], extent, unit):
            new_rows.warn_of_scale(column, values, extent, unit)

    def encode_row(
        self, row: Any, owner: str = "the model", used: Collection[int] | None = None
    ) -> np.ndarray:
        """Encode a Series or dict by name, a sequence by position, or a table of one row."""
        row = as_pandas(row)
        attrs = getattr(row, "attrs", {})
        if isinstance(row, Mapping):
            row = pd.Series(row, dtype=object)
        if isinstance(row, pd.Series):
            row = row.rename(str) if self.named else row
            for order in (self.names, list(range(len(self)))):
                if not self.named and set(row.index) == set(order):
                    row = row.loc[order]
            cells = np.empty((1, len(row)), dtype=object)
            cells[0] = row.to_numpy(dtype=object)
            row = pd.DataFrame(cells, columns=row.index, dtype=object)
            row.attrs = attrs
        elif np.ndim(row) == 1:
            row = [list(row)]
        matrix = self.encode(row, owner, used) if np.ndim(row) else None
        if matrix is None or len(matrix) != 1:
            given = repr(row) if matrix is None else f"{len(matrix):,}"
            raise ValueError(f"explain_row takes one row, such as X.iloc[0], not {given}.")
        return matrix[0].astype(np.float64)

    def pick_threshold(self, feature: int, below: float, above: float) -> float:
        """Return a threshold t that reads well for a feature, with `below < t <= above`."""
        return self[feature].pick_threshold(below, above)

    def to_json(self, tested: Container[int] | None = None) -> dict[str, Any]:
        """Return the schema as plain lists and dicts.

        Given the `tested` features, it is for sharing: it lacks the rare levels, and all those of
        a category that is not tested. They may be patient ids.
        """
        ignored = [
            tested is not None and column.kind == "category" and feature not in tested
            for feature, column in enumerate(self)
        ]
        columns = [
            {"name": column.name, "kind": column.kind}
            | ({"levels": list(column.levels)} if column.levels and not private else {})
            | ({"utc": True} if column.utc else {})
            | ({"codes": list(column.codes)} if column.codes else {})
            | ({"two_values": list(column.two_values)} if column.two_values else {})
            | ({"rare": list(column.rare)} if column.rare and tested is None else {})
            | ({"rare_share": column.rare_share} if column.rare_share and not private else {})
            for column, private in zip(self, ignored, strict=True)
        ]
        saved = {"named": self.named, "columns": columns}
        if self.filled:
            saved["filled"] = list(self.filled)
        if spellings := {c.name: found for c in self if (found := c.spelling.to_json())}:
            saved["spellings"] = spellings
        if self.extents is not None:
            saved["extents"] = {
                column.name: list(extent)
                for feature, column in enumerate(self)
                if (tested is None or feature in tested) and (extent := self.extents[feature])
            }
        return saved

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Schema":
        """Rebuild what `to_json` returned, or raise a ValueError, KeyError or TypeError."""
        columns, spellings = [], dict(saved.get("spellings", {}))
        for fields in saved["columns"]:
            levels, rare = (tuple(fields.get(key, ())) for key in ("levels", "rare"))
            column = Column(**{**fields, "levels": levels, "rare": rare, "n_settled": len(levels)})
            if not 0 <= column.rare_share <= 1:
                raise ValueError(f"column {column.name!r} has an impossible share of rare levels")
            if not isinstance(column.name, str) or column.kind not in KINDS:
                raise ValueError(f"column {column.name!r} has no valid name and kind")
            if tuple(dict.fromkeys(map(as_level, column.levels))) != column.levels:
                raise ValueError(f"column {column.name!r} has repeated or impossible levels")
            spelling = Spelling.from_json(spellings.get(column.name, {}))
            codes, two = (tuple(map(float, of)) for of in (column.codes, column.two_values))
            columns.append(replace(column, spelling=spelling, codes=codes, two_values=two))
        if not columns or len({column.name for column in columns}) < len(columns):
            raise ValueError("the columns are missing or repeated")
        extents = None
        if "extents" in saved:
            found = {name: Extent(*map(float, e)) for name, e in dict(saved["extents"]).items()}
            extents = tuple(found.get(column.name) for column in columns)
        return cls(tuple(columns), bool(saved["named"]), extents, tuple(saved.get("filled", ())))

    def _find_columns(
        self, table: pd.DataFrame | np.ndarray, used: Sequence[int], owner: str
    ) -> list[int]:
        """Return the place of each used column in a table."""
        labels = list(map(str, table.columns.tolist())) if isinstance(table, pd.DataFrame) else []
        if self.named and _has_names(table):
            names = [self[feature].name for feature in used]
            place = {label: j for j, label in enumerate(labels)}
            if absent := [name for name in names if name not in place]:
                fitted = set(self.names)
                new = [label for label in place if label not in fitted]
                raise ValueError(
                    f"X lacks columns that {owner} needs. Missing: {listed(absent, 20)}. "
                    + f"Not seen in fit: {listed(new, 20)}. " * bool(new)
                    + "Add or rename them; a column may hold nothing but missing values."
                )
            _refuse_repeats(labels, set(names))
            return [place[name] for name in names]
        # The labels 0, 1, ... are no names, but in another order they show a shuffle.
        expected = self.names if self.named else [str(j) for j in range(len(self))]
        if labels and labels != expected and sorted(labels) == sorted(expected):
            moved = [a for a, b in zip(labels, expected, strict=True) if a != b]
            raise ValueError(
                f"X must have the numbered columns that {owner} was fitted on, in that order. "
                f"Out of order: {listed(moved, 20)}. Select them as in fit."
            )
        if table.shape[1] != len(self):
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {len(self)} features "
                f"as input: {listed(self.names, 20)}."
            )
        if self.named:
            warn(
                f"X does not have valid feature names, but {owner} was fitted with feature "
                "names. Its columns are taken by position.",
            )
        return list(used)

    def _check_finite(self, matrix: np.ndarray, features: Sequence[int]) -> None:
        for feature in features:
            if len(rows := np.flatnonzero(np.isinf(matrix[:, feature]))):
                raise ValueError(
                    f"Column {self[feature].name!r} is infinite at row {rows[0]} (counting from "
                    "0). Replace infinity with a finite number, or with NaN if the value is "
                    "missing."
                )
