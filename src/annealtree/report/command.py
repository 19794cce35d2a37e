"""Write one HTML page on your own table: make report DATA=data/own/file.csv TARGET=column.

Each option is also a make variable in capitals, such as EVENT_VALUE for --event-value.
"""

import argparse
import ast
import csv
import json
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


def literal(text: str) -> Any:
    """Read a dict or a list as Python writes it. No code is run."""
    try:
        # A notebook's parameters have no tuples or sets.
        return json.loads(json.dumps(ast.literal_eval(text.strip()), default=list))
    except (SyntaxError, ValueError, TypeError):
        raise argparse.ArgumentTypeError(
            f"{text} is not a Python dict or list. Check its brackets, and put names in quotes."
        ) from None


def _by_name(kind: Callable[[str], Any], form: str) -> Callable[[str], dict[str, Any]]:
    def values(text: str) -> dict[str, Any]:
        """Read `age:1,dose:-1`, or a dict."""
        try:
            if text.lstrip().startswith("{"):
                return {name: kind(value) for name, value in literal(text).items()}
            pairs = [item.rsplit(":", 1) for item in _several(str)(text)]
            return {name.strip(): kind(value.strip()) for name, value in pairs}
        except (ValueError, TypeError, AttributeError):
            raise argparse.ArgumentTypeError(f"write {form},{form}, not {text}") from None

    return values


def auto_or_none(text: str) -> str:
    """Read the choice of teacher."""
    return ("auto", "none")[("auto", "none").index(text.lower())]


_Options = dict[str, tuple[Callable[[str], Any], str]]
_NUMBERS, _TEXTS = _by_name(float, "name:number"), _by_name(str, "column:text")
_ANALYSIS: _Options = {
    "data": (str, "the text, Excel, Parquet, Stata, SPSS or SAS file"),
    "target": (str, "the outcome's column; for a censored outcome, the time"),
    "task": (str, "classification, regression, survival or policy"),
    "event": (str, "the column that says whether the time ended in the event"),
    "event_value": (str, "the value of that column that is the event, unless it is 1 or yes"),
    "cause": (int, "the event of interest, where 0 is censored and 1, 2, ... are competing causes"),
    "entry": (str, "the column of the time at which each row came under observation"),
    "groups": (str, "the column of the patient or site, where one has several rows"),
    "counts": (str, "the column of how many like cases each row stands for"),
    "exposure": (str, "the column of each row's time at risk, where the target is a total"),
    "second_cohort": (str, "another file with the same columns, on which to test the tree"),
    "treatment": (str, "the column of the treatment that each row received"),
    "control": (str, "the treatment with which the others are compared"),
    "treated": (_several(str), "the treatments that get a tree of who gains most (up to three)"),
    "randomised": (yes_or_no, "yes if all rows had the same chances of each treatment"),
    "horizon": (float, "for a censored outcome, the time at which risks or a policy are judged"),
    "doses": (_several(float), "the candidate levels of a numeric treatment"),
    "minimize": (yes_or_no, "yes if a policy should lower the outcome"),
    "drop": (_several(str), "columns to leave out, with commas between"),
    "depth": (int, "the tree's greatest depth (3)"),
    "resamples": (int, "how many resamples test the splits (20)"),
    "title": (str, "the page's title"),
    "names": (_TEXTS, "what to call some columns, such as nodes:Positive nodes,status:death"),
    "units": (_TEXTS, "the units of some columns, such as age:years,time:days"),
    "out": (str, "the page (reports/NAME.html)"),
}
_TREE: _Options = {
    "slopes": (yes_or_no, "yes for a tree with slopes; no if none is even to be tried"),
    "max_terms": (int, "the most splits and slopes together"),
    "max_leaves": (int, "the most leaves"),
    "max_variables": (int, "the most distinct columns in the tree"),
    "max_split_features": (int, "2 also allows splits on two numeric columns"),
    "teacher": (auto_or_none, "auto, or none to search on the outcome itself"),
    "monotonic_cst": (_NUMBERS, "such as age:1,dose:-1"),
    "fixed_splits": (literal, """such as {"": ("age", 40), "L": ("site", ["a", "b"])}"""),
    "criterion": (str, "for regression: squared_error, poisson, gamma or tweedie"),
    "tweedie_power": (float, "for the Tweedie deviance, between 1 and 2"),
    "pos_label": (str, "of two classes, the positive one"),
    "misclassification_costs": (literal, "true class by predicted class, such as [[0,1],[5,0]]"),
    "costs": (_NUMBERS, "for a policy, each treatment's cost, such as surgery:0.05"),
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
    for name, (kind, meaning) in (_ANALYSIS | _TREE | _READING).items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=kind, help=meaning, default=argparse.SUPPRESS)
        if value := os.environ.get("REPORT_" + name.upper()):
            from_make.append(f"{flag}={value}")
    given = vars(parser.parse_args([*from_make, *arguments]))
    if not {"data", "target"} <= set(given):
        parser.exit(2, parser.format_help())
    file = Path(given["data"]).expanduser().absolute()
    out = Path(given.get("out", ROOT / "reports" / f"{file.stem}.html")).expanduser().absolute()
    if "second_cohort" in given:
        given["second_cohort"] = str(Path(given["second_cohort"]).expanduser().absolute())
    inputs = str(file), given.get("second_cohort")
    if out.suffix.lower() not in (".html", ".htm") or str(out) in inputs:
        parser.error(f"out must be a new page that ends in .html, not {out}")
    if given.get("criterion") in ("squared_error", "poisson", "gamma", "tweedie"):
        given.setdefault("task", "regression")  # a small count would be taken for a class
    reading = {name: given.pop(name) for name in _READING if name in given}
    if tree := {name: given.pop(name) for name in _TREE if name in given}:
        given["parameters"] = tree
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
