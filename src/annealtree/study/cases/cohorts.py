"""The cohorts of the case studies: a public stand-in by its name, or a table by its path."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from annealtree.study import paths
from annealtree.study.datasets import load_table
from annealtree.tables.outcomes import read_survival, survival_target
from annealtree.tables.reading import read_table

_SIZES = ["up to 20 mm", "20 to 50 mm", "over 50 mm"]
_MOST_LEVELS = 30


def _rotterdam() -> pd.DataFrame:
    table = load_table("rotterdam")
    sizes = dict(zip(["<=20", "20-50", ">50"], _SIZES, strict=True))
    return table.assign(size=table["size"].astype(str).map(sizes))


def _rotterdam_node_positive() -> pd.DataFrame:
    # No node-negative patient had hormone therapy, so nothing can be learnt of its effect on them.
    table = _rotterdam().query("nodes > 0")
    # A death after the follow-up for recurrence had ended leaves a gap, so it stays censored.
    died_in_view = (table["death"] == 1) & (table["dtime"] <= table["rtime"])
    return table.assign(rfstime=table["rtime"], status=(table["recur"] == 1) | died_in_view)


def _gbsg() -> pd.DataFrame:
    table = load_table("gbsg")
    # Rotterdam records only these bands.
    return table.assign(size=pd.cut(table["size"], [0, 20, 50, np.inf], labels=_SIZES).astype(str))


STAND_INS: dict[str, Callable[[], pd.DataFrame]] = {
    "rotterdam": _rotterdam,
    "rotterdam_node_positive": _rotterdam_node_positive,
    "gbsg": _gbsg,
}


@dataclass(frozen=True, eq=False)
class Cohort:
    """The complete rows of a cohort.

    Attributes
    ----------
    X : DataFrame
        The features, as they come.
    y : ndarray
        scikit-survival's structured array.
    n_incomplete : int
        The rows left out for a missing value, as the thesis's methods need.
    """

    name: str
    stand_in: bool
    X: pd.DataFrame
    y: np.ndarray
    treatment: np.ndarray | None
    n_incomplete: int

    def take(self, rows: np.ndarray) -> "Cohort":
        """Return some of the rows, by position."""
        treatment = None if self.treatment is None else self.treatment[rows]
        X = self.X.iloc[rows].reset_index(drop=True)
        return replace(self, X=X, y=self.y[rows], treatment=treatment)

    def describe(self, rows: str) -> dict[str, Any]:
        """Return its counts, as a row of a table in which `rows` says which patients these are."""
        return {
            "cohort": self.name,
            "stand_in": self.stand_in,
            "rows": rows,
            "patients": len(self.y),
            "events": int(self.y["event"].sum()),
            "incomplete_left_out": self.n_incomplete,
        }

    def arms(self, name: str) -> pd.Series:
        """Return the treatments, with codes spelt out, lest a leaf prescribe just "1"."""
        given = pd.Series(self.treatment).infer_objects()
        if pd.api.types.is_numeric_dtype(given):
            return given.map(lambda code: f"{name} = {float(code):g}")
        return given


def read_cohort(source: str, design: dict[str, Any]) -> Cohort:
    """Read a stand-in or a file, in the columns that a design of params.yaml names."""
    path = paths.ROOT / Path(source).expanduser()
    if source not in STAND_INS and not path.is_file():
        raise FileNotFoundError(
            f"The cohort {source!r} in params.yaml is neither a file nor one of the stand-ins "
            f"({', '.join(STAND_INS)}). A relative path starts at {paths.ROOT}."
        )
    table = STAND_INS[source]() if source in STAND_INS else read_table(path)
    features = list(design["features"])
    wanted = features + [design[key] for key in ("time", "event", "treatment") if key in design]
    if absent := [name for name in wanted if name not in table]:
        raise ValueError(
            f"The cohort {source!r} has no column {absent}. In params.yaml, choose from "
            f"{list(table.columns)}."
        )
    if repeated := sorted({name for name in wanted if wanted.count(name) > 1}):
        raise ValueError(f"params.yaml gives {repeated} two roles in one case study. Keep one.")
    complete = table[wanted].dropna().reset_index(drop=True)
    if complete.empty:
        emptiest = table[wanted].isna().sum().idxmax()
        raise ValueError(f"No row of {source!r} is complete. Try without the column {emptiest!r}.")
    outcome = pd.DataFrame({key: complete[design[key]] for key in ("time", "event")})
    time, event, _ = read_survival(outcome, len(complete))
    treatment = complete[design["treatment"]].to_numpy() if "treatment" in design else None
    y = survival_target(time, event)
    n_incomplete = len(table) - len(complete)
    return Cohort(path.name, source in STAND_INS, complete[features], y, treatment, n_incomplete)


class Indicators:
    """Turn each category into a yes-or-no feature, as the thesis does with sites and subtypes.

    The levels are the training cohort's. One that only a later cohort has is "no" in all of them.
    """

    def __init__(self, X: pd.DataFrame) -> None:
        self._plan: dict[str, tuple[str, str | None]] = {}
        for name, values in X.items():
            if pd.api.types.is_numeric_dtype(values):
                self._plan[str(name)] = str(name), None
                continue
            levels = sorted(values.astype(str).unique())
            if len(levels) > _MOST_LEVELS:
                raise ValueError(
                    f"The feature {name!r} has {len(levels)} levels, and a case study takes at "
                    f"most {_MOST_LEVELS}. Group them, or leave it out of params.yaml."
                )
            for level in levels[1:] if len(levels) == 2 else levels:
                self._plan[f"{name}: {level}"] = str(name), level

    def __call__(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the table in numbers and booleans."""
        columns = {}
        for name, (feature, level) in self._plan.items():
            values = X[feature]
            if pd.api.types.is_numeric_dtype(values) != (level is None):
                raise ValueError(
                    f"The feature {feature!r} is numbers in one cohort and text in the other. "
                    "Code it alike in both."
                )
            found = values.astype(float) if level is None else values.astype(str) == level
            columns[name] = found.to_numpy()
        return pd.DataFrame(columns)

    def used_by(self, tree: Any) -> set[str]:
        """Return the cohort's features that a fitted tree splits on."""
        sources = [feature for feature, _ in self._plan.values()]
        return {sources[column] for column in tree.tree_.feature[tree.tree_.splits]}
