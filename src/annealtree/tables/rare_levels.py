"""Keep the levels that could identify someone out of a model.

A rare level loses its number before the search begins, and is encoded as an unseen one is. So no
split can name it, and whatever is made from the schema's `levels` cannot hold it.
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace

import numpy as np

from annealtree.core.cautions import warn
from annealtree.tables.column import UNSEEN, Column, Level
from annealtree.tables.schema import Schema

FEW_LEVELS = 10  # a column of no more holds codes, such as stages, however seldom one occurs
FEW_ROWS = 5


def _rows_by_level(column: Column, values: np.ndarray) -> np.ndarray:
    return np.bincount(values[values >= 0].astype(np.intp), minlength=len(column.levels))


def _rare(column: Column, rows: np.ndarray, min_size: int) -> np.ndarray:
    """Mark the levels to hide, given the rows of each."""
    if column.kind == "ordered":  # a level without rows still has its place in the order
        return (rows < min_size) & (len(rows) > FEW_LEVELS and min_size > 1)
    many = np.count_nonzero(rows) + len(column.rare) > FEW_LEVELS
    return rows < (min_size if many else 1)


def hide_rare_levels(
    schema: Schema,
    matrix: np.ndarray,
    used: np.ndarray,
    min_size: int = FEW_ROWS,
    exempt: Mapping[int, Container[Level]] | None = None,
) -> Schema:
    """Return the schema without its rare levels, and encode the training `matrix` again in place.

    Only the `used` rows count. `exempt` has the levels that the user has named, by feature.
    """
    columns = list(schema)
    for feature, column in enumerate(schema):
        if len(column.levels) == column.n_settled:
            continue
        values = matrix[:, feature]
        rows, named = _rows_by_level(column, values[used]), (exempt or {}).get(feature, ())
        hidden = _rare(column, rows, min_size) & [level not in named for level in column.levels]
        hidden[: column.n_settled] = False
        levels = tuple(column.levels[k] for k in np.flatnonzero(~hidden))
        kept = set(levels)
        columns[feature] = replace(
            column,
            levels=levels,
            n_settled=len(levels),
            rare=tuple(v for v in dict.fromkeys(column.rare + column.levels) if v not in kept),
            rare_share=float(f"{rows[hidden].sum() / used.sum():.1g}") or column.rare_share,
        )
        if hidden.any():
            unseen = UNSEEN if column.kind == "category" else np.nan
            places = [unseen if k is None else k for k in columns[feature].places_of(column.levels)]
            known = values >= 0
            values[known] = np.array(places)[values[known].astype(np.intp)]
    return replace(schema, columns=tuple(columns))


def pools_levels(schema: Schema) -> bool:
    """Say whether some training rows can no longer be told apart, as their levels are rare."""
    return any(c.rare_share and (c.kind == "ordered" or len(c.rare) > 1) for c in schema)


def warn_of_ids(schema: Schema, matrix: np.ndarray, tested: Iterable[int], min_size: int) -> None:
    """Warn of each tested column whose levels, which the model keeps, mostly have few rows."""
    if min_size >= FEW_ROWS:  # such levels are then an earlier fit's, or named by the user
        return
    for feature in sorted(tested):
        column = schema[feature]
        if len(column.levels) <= FEW_LEVELS:
            continue
        rows = _rows_by_level(column, matrix[:, feature])
        few = rows[(rows > 0) & (rows < FEW_ROWS)]
        # A dozen levels of two rows each are more likely a small table than a list of people.
        if (len(few) > 2 * FEW_LEVELS or 2 * len(few) > len(matrix)) and 2 * few.sum() > rows.sum():
            warn(
                f"Column {column.name!r} looks like ids or names: {len(few):,} of its levels have "
                f"fewer than {FEW_ROWS} rows each. The model tests it, so it now holds them, and "
                "so do its saved file and its exports. Drop the column, or raise "
                f"min_category_size to {FEW_ROWS}."
            )
