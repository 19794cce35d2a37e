"""Ways to save a DataFrame, by other code than reads it."""

import csv

import numpy as np
import pandas as pd


def _csv(**options):
    return lambda table, path: table.to_csv(path, **{"index": False} | options)


def _r(table, path):
    """As R's write.table does: quoted text, row labels with no name above them, and NA."""

    def cell(value):
        quoted = '"' + str(value).replace('"', '\\"') + '"'
        return "NA" if pd.isna(value) else str(value) if np.isreal(value) is True else quoted

    rows = [table.columns, *([str(k + 1), *row] for k, *row in table.astype(object).itertuples())]
    path.write_text("".join(" ".join(map(cell, row)) + "\n" for row in rows), encoding="utf-8")


def _for_statistics(table):
    """These formats have no booleans, and no missing text but the blank."""
    texts = [name for name in table if table[name].dtype.kind == "O"]
    table = table.assign(**{name: table[name].astype(object).fillna("") for name in texts})
    return table.astype({name: float for name in table if table[name].dtype.kind == "b"})


def _stata(table, path):
    _for_statistics(table).to_stata(path, write_index=False, version=118)


def _readstat(writer):
    def write(table, path):
        import pyreadstat

        getattr(pyreadstat, writer)(_for_statistics(table).reset_index(drop=True), path)

    return write


WRITERS = {
    "comma.csv": _csv(),
    "na.csv.gz": _csv(na_rep="NA", date_format="%m/%d/%Y"),
    "german.csv": _csv(sep=";", decimal=",", date_format="%d.%m.%Y"),
    "british.tsv": _csv(sep="\t", date_format="%d/%m/%Y", quoting=csv.QUOTE_ALL),
    "redcap.csv": _csv(decimal=","),
    "spaces.txt": _csv(sep=" ", na_rep="."),
    "r.txt": _r,
    "book.xlsx": lambda table, path: table.to_excel(path, index=False),
    "table.parquet": lambda table, path: table.to_parquet(path, index=False),
    "table.dta": _stata,
    "table.sav": _readstat("write_sav"),
    "table.xpt": _readstat("write_xport"),
}


def save(table, folder, name):
    """Write a table in the format of one of WRITERS, and return its path."""
    WRITERS[name](table, folder / name)
    return folder / name
