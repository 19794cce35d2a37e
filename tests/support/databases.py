"""Real databases that evaluate an SQL expression on a DataFrame's rows."""

import datetime
import sqlite3

import duckdb
import pandas as pd
from programs import postgresql

_TYPES = {
    "boolean": "BOOLEAN",
    "integer": "BIGINT",
    "floating": "DOUBLE PRECISION",
    "datetime64": "TIMESTAMP",
    "timedelta64": "INTERVAL",
    "time": "TIME",
}


def _type(values):
    if getattr(values.dtype, "tz", None):
        return "TIMESTAMPTZ"
    if values.dtype == "float32":
        return "REAL"
    return _TYPES.get(pd.api.types.infer_dtype(values.dropna()), "TEXT")


def _cell(value, row, dialect, floats):
    """Return a value as an application would store it, in each of the ways that are common."""
    if pd.isna(value):
        return float("nan") if floats and row % 2 else None
    if isinstance(value, pd.Timestamp) and dialect == "sqlite":
        if value.tzinfo and row % 3 == 0:
            return value.tz_convert(None).isoformat() + "Z"
        text = value.isoformat("T" if row % 2 else " ")
        return text.removesuffix(" 00:00:00") if row % 4 else text
    if isinstance(value, pd.Timedelta):
        span = value.to_pytimedelta()
        return span.total_seconds() if dialect == "sqlite" else span
    if isinstance(value, datetime.time) and dialect == "sqlite":
        return value.isoformat()
    return value.to_pydatetime() if isinstance(value, pd.Timestamp) else value


class Database:
    """A connection with one temporary table."""

    def __init__(self, dialect):
        self.dialect = dialect
        if dialect == "postgresql":
            import psycopg

            self.connection = psycopg.connect(
                postgresql(), autocommit=True, cursor_factory=psycopg.RawCursor
            )
        elif dialect == "duckdb":
            settings = {"threads": 1, "autoinstall_known_extensions": False}
            self.connection = duckdb.connect(config=settings)
        else:
            self.connection = sqlite3.connect(":memory:")
        if dialect != "sqlite":
            self.connection.execute("SET TIME ZONE 'Asia/Kolkata'")
        self._loaded = None

    def load(self, table):
        """Replace the table's rows with these."""
        names = ['"' + str(name).replace('"', '""') + '"' for name in table]
        types = [_type(table[name]) for name in table]
        columns = ", ".join(map(" ".join, zip(names, types, strict=True)))
        self.connection.execute("DROP TABLE IF EXISTS handed_over")
        self.connection.execute(f"CREATE TEMPORARY TABLE handed_over (place INTEGER, {columns})")
        cells = {"place": list(range(len(table)))}
        for name, kind in zip(table, types, strict=True):
            floats = kind in ("REAL", "DOUBLE PRECISION")
            values = enumerate(table[name].tolist())
            cells[f"c{len(cells)}"] = [_cell(v, row, self.dialect, floats) for row, v in values]
        if self.dialect == "duckdb":  # its executemany is slow
            import pyarrow

            self.connection.from_arrow(pyarrow.table(cells)).insert_into("handed_over")
        else:
            marks = ["?" if self.dialect == "sqlite" else f"${j + 1}" for j in range(len(cells))]
            insert = f"INSERT INTO handed_over VALUES ({', '.join(marks)})"
            self.connection.cursor().executemany(insert, list(zip(*cells.values(), strict=True)))
        self._loaded = table

    def evaluate(self, expression, table):
        """Return an expression's value in each row."""
        if table is not self._loaded:
            self.load(table)
        query = f"SELECT {expression} FROM handed_over ORDER BY place"
        return [value for (value,) in self.connection.execute(query).fetchall()]
