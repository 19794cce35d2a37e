"""Files whose columns have types: Parquet, Stata, SPSS and SAS."""

import struct
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from annealtree.tables.files.unpacking import TooLarge, check_size

_READSTAT = {".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
FORMATS = {".parquet": "Parquet", ".pq": "Parquet", ".dta": "Stata"}
FORMATS |= {
    suffix: "SPSS" if kind in ("sav", "por") else "SAS" for suffix, kind in _READSTAT.items()
}
Labels = dict[str, dict[Any, str]]  # The value labels of each column.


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
    table = arrow.to_pandas()
    for name, column in zip(arrow.column_names, arrow.columns, strict=True):
        gaps = pa.types.is_integer(column.type) and name in table and table[name].dtype.kind == "f"
        if gaps and table[name].abs().max() >= 2**53:  # As floats, long ids would merge.
            exact = "Int64" if pa.types.is_signed_integer(column.type) else "UInt64"
            table[name] = pd.array(column.to_pylist(), exact)
    named = [name for name in table.index.names if name is not None and name not in table]
    return (table.reset_index(named) if named else table).reset_index(drop=True)


def _stata(stream: IO[bytes]) -> tuple[pd.DataFrame, Labels]:
    with pd.read_stata(stream, iterator=True, convert_categoricals=False) as reader:
        table, sets = reader.read(), reader.value_labels()
        # pandas' own labelling refuses two codes with one label, and has no other way to the sets.
        used = zip(table.columns, reader._lbllist, strict=True)
    return table, {name: sets[key] for name, key in used if key in sets}


def _readstat(stream: IO[bytes], suffix: str, file: Path, encoding: Any) -> tuple[Any, Labels]:
    try:
        import pyreadstat
    except ImportError:
        raise ImportError(
            f"Reading {FORMATS[suffix]} files needs pyreadstat: pip install 'annealtree[readstat]'."
        ) from None
    read = getattr(pyreadstat, f"read_{_READSTAT[suffix]}")
    options = {"encoding": encoding} if encoding and suffix != ".por" else {}
    try:
        about = read(stream, metadataonly=True, **options)[1]
        widths = (max(8, width) for width in about.variable_storage_width.values())
        check_size((about.number_rows or 0) * sum(widths))
        stream.seek(0)
        table, about = read(stream, **options)
        sets = about.value_labels
        # SAS keeps its value labels in a catalogue beside the data.
        for catalogue in (file.with_name("formats.sas7bcat"), file.with_suffix(".sas7bcat")):
            if FORMATS[suffix] == "SAS" and catalogue.is_file():
                sets |= pyreadstat.read_sas7bcat(catalogue, **options)[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise OSError(f"{error}; if its text is not UTF-8, pass encoding=") from error
    return table, {name: sets[key] for name, key in about.variable_to_label.items() if key in sets}


def read_typed(
    stream: IO[bytes], suffix: str, file: Path, encoding: str | None
) -> tuple[pd.DataFrame, Labels]:
    """Return a file's table and its value labels. Declared missing codes are missing."""
    try:
        if FORMATS[suffix] == "Parquet":
            return _parquet(stream), {}
        table, labels = (
            _stata(stream) if suffix == ".dta" else _readstat(stream, suffix, file, encoding)
        )
    except TooLarge:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        NotImplementedError,
        OverflowError,
        struct.error,
    ) as error:
        raise ValueError(
            f"it is not a whole {FORMATS[suffix]} file ({error}). Export it again."
        ) from error
    for name, values in table.items():
        held = pd.api.types.infer_dtype(values)
        if held == "string":  # These formats have no missing text but the blank.
            table[name] = values.str.strip().pipe(lambda text: text.mask(text == ""))
        elif held in ("date", "datetime"):
            table[name] = pa.array(values, from_pandas=True).cast(pa.timestamp("us")).to_pandas()
        elif held == "time":
            table[name] = pd.to_timedelta(values.map(str, na_action="ignore"))
        elif values.dtype == np.float32:  # The 0.7 that was typed, not 0.699999988.
            table[name] = (
                pa.array(values.to_numpy()).cast(pa.string()).cast(pa.float64()).to_numpy().copy()
            )
        elif values.dtype.kind == "i":
            table[name] = values.astype(np.int64)  # Sums would overflow Stata's bytes.
    return table, labels
