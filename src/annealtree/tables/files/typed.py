"""Files whose columns have types: Parquet, Stata, SPSS and SAS."""

import re
import struct
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.io.sas.sas_constants import sas_date_formats
from pandas.io.stata import StataReader

from annealtree.tables.files.unpacking import TooLarge, check_size

_READSTAT = {".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
FORMATS = {".parquet": "Parquet", ".pq": "Parquet", ".dta": "Stata"}
FORMATS |= {
    suffix: "SPSS" if kind in ("sav", "por") else "SAS" for suffix, kind in _READSTAT.items()
}
_DAMAGE = (OSError, ValueError, LookupError, NotImplementedError, OverflowError, struct.error)
# By display format, the date from which a time counts ("" for a duration) and its unit in seconds.
# pyreadstat knows only some of these formats, and wraps a duration round at 24 hours.
_CLOCKS = {
    r"SPSS ([AEJS]?DATE|DATETIME|YMDHMS|(MO|Q|WK)YR)": ("1582-10-14", 1),
    r"SPSS [DM]?TIME|SAS (TIME(AMPM)?|TOD|HHMM|HOUR|MMSS|NLTIM\w+|\w+8601(T.|LZ))": ("", 1),
    rf"SAS ({'|'.join(sas_date_formats)}|IS8601DA|NLDATE\w*)": ("1960-01-01", 86_400),
    r"SAS (DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY|WKDATX|YEAR)|NLDATM\w*|\w+8601..)": ("1960", 1),
}


class Declared(NamedTuple):
    """What a file says of a column: its value labels, whether they rank, and one of _CLOCKS."""

    labels: dict[Any, str]
    ordinal: bool = False
    clock: tuple[str, int] | None = None


def _parquet(stream: IO[bytes]) -> pd.DataFrame:
    from pyarrow import parquet

    # Spark's and Impala's times wrap round in nanoseconds, so that 9999 would become 1816.
    file = parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us")
    about = file.metadata
    groups = (about.row_group(k).total_byte_size for k in range(about.num_row_groups))
    check_size(max(sum(groups), 8 * about.num_rows * about.num_columns))
    batches, size = [], 0
    for batch in file.iter_batches(8192):  # A long text that repeats is stored only once.
        batches.append(batch)
        check_size(size := size + batch.nbytes)
    arrow = pa.Table.from_batches(batches, file.schema_arrow)
    table, columns = arrow.to_pandas(), dict(zip(arrow.column_names, arrow.columns, strict=True))
    named = [name for name in table.index.names if name is not None and name not in table]
    table = (table.reset_index(named) if named else table).reset_index(drop=True)
    saved = {c["name"]: c for c in (arrow.schema.pandas_metadata or {}).get("columns", ())}
    for name, values in table.select_dtypes(exclude="category").items():
        column, field = columns.get(str(name), pa.nulls(0)), saved.get(str(name), {})
        gaps = pa.types.is_integer(column.type) and values.dtype.kind == "f"
        if field.get("pandas_type") == "categorical":  # Arrow restores only those of text.
            table[name] = pd.Categorical(column.to_pylist(), ordered=field["metadata"]["ordered"])
        elif gaps and values.abs().max() >= 2**53:  # As floats, long ids would merge.
            exact = "Int64" if pa.types.is_signed_integer(column.type) else "UInt64"
            table[name] = pd.array(column.to_pylist(), exact)
    return table


def _stata(stream: IO[bytes], encoding: str | None) -> tuple[pd.DataFrame, dict[str, Declared]]:
    class Reader(StataReader):
        def _set_encoding(self) -> None:  # Before Stata 14, a file did not say, and pandas guesses.
            self._encoding = "utf-8" if self._format_version >= 118 else encoding or "latin-1"

    with Reader(stream, convert_categoricals=False) as reader:
        table, sets = reader.read(), reader.value_labels()
        # pandas' own labelling refuses two codes with one label, and has no other way to the sets.
        used = zip(table.columns, reader._lbllist, strict=True)
    return table, {name: Declared(sets[key]) for name, key in used if key in sets}


def _readstat(suffix: str, file: Path, stream: IO[bytes], encoding: Any) -> tuple[Any, Any]:
    try:
        import pyreadstat
    except ImportError:
        raise ImportError(
            f"Reading {FORMATS[suffix]} files needs pyreadstat: pip install 'annealtree[readstat]'."
        ) from None
    read = getattr(pyreadstat, f"read_{_READSTAT[suffix]}")
    options = {"encoding": encoding} if encoding and suffix != ".por" else {}
    try:
        with_gaps = {"user_missing": True} if "sav" in suffix else {}
        about = read(stream, metadataonly=True, **options, **with_gaps)[1]
        widths = (max(8, width) for width in about.variable_storage_width.values())
        check_size((about.number_rows or 0) * sum(widths))
        stream.seek(0)
        table = read(stream, disable_datetime_conversion=True, **options)[0]
        sets = about.value_labels
        # SAS keeps its value labels in a catalogue beside the data.
        for catalogue in (file.with_name("formats.sas7bcat"), file.with_suffix(".sas7bcat")):
            if FORMATS[suffix] == "SAS" and catalogue.is_file():
                sets |= pyreadstat.read_sas7bcat(catalogue, **options)[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise OSError(f"{error}; if its text is not UTF-8, pass encoding=") from error
    declared = {}
    for name in table:
        shown = re.sub(r"[\d.]+$", "", f"{FORMATS[suffix]} {about.original_variable_types[name]}")
        clock = next((_CLOCKS[form] for form in _CLOCKS if re.fullmatch(form, shown)), None)
        if clock and table[name].dtype.kind == "f":
            # These two show the time of day, also of a date and time.
            seconds = table[name] % 86_400 if shown[4:] in ("TOD", "TIMEAMPM") else table[name]
            span = (seconds.to_numpy() * clock[1] * 1e6).round().astype("m8[us]")
            table[name] = span + np.datetime64(clock[0]) if clock[0] else span
        labels = sets.get(about.variable_to_label.get(name), {})
        for gap in about.missing_ranges.get(name, ()):
            labels = {code: labels[code] for code in labels if not gap["lo"] <= code <= gap["hi"]}
        declared[name] = Declared(labels, about.variable_measure.get(name) == "ordinal", clock)
    return table, declared


def read_typed(
    stream: IO[bytes], suffix: str, file: Path, encoding: str | None
) -> tuple[pd.DataFrame, dict[str, Declared]]:
    """Return a file's table and what it says of the columns. Declared missing codes are missing."""
    try:
        if FORMATS[suffix] == "Parquet":
            return _parquet(stream), {}
        read = _stata if suffix == ".dta" else partial(_readstat, suffix, file)
        table, declared = read(stream, encoding)
    except TooLarge:
        raise
    except _DAMAGE as error:
        raise ValueError(
            f"it is not a whole {FORMATS[suffix]} file ({error}). Export it again."
        ) from error
    for name, values in table.items():
        held = pd.api.types.infer_dtype(values)
        if held == "string":  # These formats have no missing text but the blank.
            table[name] = values.str.strip().pipe(lambda text: text.mask(text == ""))
        elif held in ("date", "datetime"):
            table[name] = pa.array(values, from_pandas=True).cast(pa.timestamp("us")).to_pandas()
        elif values.dtype == np.float32:  # The 0.7 that was typed, not 0.699999988.
            table[name] = np.array(pa.array(values.to_numpy()).cast(pa.string()).cast(pa.float64()))
        elif values.dtype.kind == "i":
            table[name] = values.astype(np.int64)  # Sums would overflow Stata's bytes.
    return table, declared
