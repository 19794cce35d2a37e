"""Real databases that evaluate an SQL expression on a DataFrame's rows."""

import datetime
import sqlite3
import warnings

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

    def declare(self, kind, values):
        """Make the table one column, x, of an SQL type. The database converts each value's text."""
        self.connection.execute("DROP TABLE IF EXISTS handed_over")
        self.connection.execute(f"CREATE TEMPORARY TABLE handed_over (place INTEGER, x {kind})")
        for place, value in enumerate(values):
            cell = "NULL" if value is None else f"'{value}'"
            self.connection.execute(f"INSERT INTO handed_over VALUES ({place}, {cell})")
        self._loaded = None

    def write(self, table):
        """Replace the table by what `DataFrame.to_sql` writes."""
        self.connection.execute("DROP TABLE IF EXISTS handed_over")
        options, target = {"index_label": "place"}, self.connection
        if self.dialect == "postgresql":
            import psycopg
            from sqlalchemy import StaticPool, create_engine

            target = create_engine(
                "postgresql+psycopg://", creator=lambda: self.connection, poolclass=StaticPool
            )
            options["schema"], self.connection.cursor_factory = "pg_temp", psycopg.Cursor
        elif self.dialect == "duckdb":
            # pandas names SQLite's types, which here would have 32 bits and no time zone.
            wide = ("BIGINT", "DOUBLE PRECISION", "TIMESTAMPTZ")
            types = {name: _type(table[name]).replace("INTERVAL", "BIGINT") for name in table}
            options |= {"dtype": {n: t for n, t in types.items() if t in wide}, "method": "multi"}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the 'timedelta' type|pandas only supports")
            table.to_sql("handed_over", target, **options)
        if self.dialect == "postgresql":
            self.connection.cursor_factory = psycopg.RawCursor
        self._loaded = None

    def evaluate(self, expression, table=None):
        """Return an expression's value in each row of a table, by default the last."""
        if table is not None and table is not self._loaded:
            self.load(table)
        query = f"SELECT {expression} FROM handed_over ORDER BY place"
        return [value for (value,) in self.connection.execute(query).fetchall()]
