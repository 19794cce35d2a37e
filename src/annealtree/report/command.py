"""Write one HTML page on your own table: make report DATA=data/own/file.csv TARGET=column.

Each option is also a make variable in capitals, such as EVENT_VALUE for --event-value.
"""

import argparse
import csv
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from annealtree.report.notebooks import ROOT, execute


def _several(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def values(text: str) -> list[Any]:
        return [kind(item.strip()) for item in next(csv.reader([text], skipinitialspace=True))]

    return values


def yes_or_no(text: str) -> bool:
    """Read a switch."""
    return ("no", "yes", "false", "true", "0", "1").index(text.lower()) % 2 == 1


def line_or_none(text: str) -> int | None:
    """Read a line number."""
    return None if text.lower() == "none" else int(text)


_Options = dict[str, tuple[Callable[[str], Any], str]]
_ANALYSIS: _Options = {
    "data": (str, "the CSV, TSV, Excel or Parquet file"),
    "target": (str, "the outcome's column; for a censored outcome, the time"),
    "task": (str, "classification, regression, survival or policy"),
    "event": (str, "the column that says whether the time ended in the event"),
    "event_value": (str, "the value of that column that is the event, unless it is 1 or yes"),
    "treatment": (str, "the column of the treatment that each row received"),
    "horizon": (float, "for a policy on a censored outcome, the time at which it is judged"),
    "doses": (_several(float), "the candidate levels of a numeric treatment"),
    "minimize": (yes_or_no, "yes if a policy should lower the outcome"),
    "drop": (_several(str), "columns to leave out, with commas between"),
    "depth": (int, "the tree's greatest depth (3)"),
    "resamples": (int, "how many resamples test the splits (20)"),
    "out": (str, "the page (reports/NAME.html)"),
}
_READING: _Options = {
    name: (kind, "as in read_table")
    for name, kind in dict[str, Callable[[str], Any]](
        categorical=_several(str),
        missing=_several(str),
        sheet=str,
        header_line=line_or_none,
        skip_lines=_several(int),
        delimiter=str,
        decimal=str,
        dayfirst=yes_or_no,
        encoding=str,
    ).items()
}


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """Return the notebook's parameters, from flags or from the REPORT_ variables that make sets."""
    parser = argparse.ArgumentParser("python -m annealtree.report", description=__doc__)
    from_make = []
    for name, (kind, meaning) in (_ANALYSIS | _READING).items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=kind, help=meaning, default=argparse.SUPPRESS)
        if value := os.environ.get("REPORT_" + name.upper()):
            from_make.append(f"{flag}={value}")
    given = vars(parser.parse_args([*from_make, *arguments]))
    if not {"data", "target"} <= set(given):
        parser.exit(2, parser.format_help())
    file = Path(given["data"]).expanduser().absolute()
    out = Path(given.get("out", ROOT / "reports" / f"{file.stem}.html")).expanduser().absolute()
    if out.suffix.lower() not in (".html", ".htm") or out == file:
        parser.error(f"out must be a new page that ends in .html, not {out}")
    reading = {name: given.pop(name) for name in _READING if name in given}
    return given | {"data": str(file), "out": str(out), "reading": reading}


def run(parameters: dict[str, Any]) -> None:
    """Execute the notebook, and keep the copy in runs/."""
    import papermill

    copy = ROOT / "runs" / "reports" / (re.sub(r"\W", "_", Path(parameters["out"]).stem) + ".ipynb")
    try:
        execute(ROOT / "notebooks" / "report.ipynb", copy, parameters)
    except papermill.PapermillExecutionError as error:
        if error.ename not in ("ValueError", "FileNotFoundError", "PermissionError"):
            raise
        sys.exit(
            f"{error.evalue}\nWith make, an option is a variable in capitals, without brackets or "
            "quotes: skip_lines=[2] is SKIP_LINES=2."
        )


def main() -> None:
    """Write the report that the command line asks for."""
    run(parse(sys.argv[1:]))
