"""Balance: how alike the features of two arms are, before and after matching or weighting."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from annealtree.explain.words import cell
from annealtree.tables.rare_levels import hide_rare_levels
from annealtree.tables.schema import Schema

_LEVELS_SHOWN = 20
Measures = list[tuple[str, np.ndarray]]


def measures_of(schema: Schema, encoded: np.ndarray, used: np.ndarray) -> Measures:
    """Return each feature as numbers to average: itself or its levels, and its missingness."""
    measures = []
    shown = hide_rare_levels(schema, encoded.copy(), used)
    for column, common, values in zip(schema, shown, encoded.T, strict=True):
        missing = np.isnan(values)
        if column.levels:
            counts = np.bincount(values[~missing].astype(np.int64))
            for level in np.sort(np.argsort(-counts, kind="stable")[:_LEVELS_SHOWN]):
                if (name := column.levels[level]) in common.levels:
                    measures.append((f"{column.name} = {name}", values == level))
        elif not missing.all():
            measures.append((column.name, values))
        if missing.any():
            measures.append((f"{column.name} is missing", missing))
    return measures


def _moments(values: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Return the mean and the variance of the values that are there; NaN if too few are."""
    rows = (weight != 0) & ~np.isnan(values)
    if not rows.any():
        return np.nan, np.nan
    values, share = values[rows], weight[rows] / weight[rows].sum()
    mean = values[0] + share @ (values - values[0])  # exact if they are all the same
    return mean, share @ (values - mean) ** 2 / (1 - share @ share) if len(share) > 1 else np.nan


def balance_table(
    measures: Measures, stages: Mapping[str, tuple[np.ndarray, np.ndarray]]
) -> pd.DataFrame:
    """Compare two arms' means, given every row's weight in each of them "before" and "after"."""
    columns = [f"{part}_{stage}" for stage in stages for part in ("treated", "control", "smd")]
    records = []
    for _, values in measures:
        unit = float(np.nanmax(np.abs(values))) or 1.0  # so that no square overflows
        scaled = values.astype(np.float64) / unit
        found = {stage: [_moments(scaled, w) for w in arms] for stage, arms in stages.items()}
        spread, record = np.sqrt(np.mean([variance for _, variance in found["before"]])), []
        for (treated, _), (control, _) in found.values():
            with np.errstate(divide="ignore"):
                smd = 0.0 if treated == control else (treated - control) / spread
            record += [treated * unit, control * unit, smd]
        records.append(record)
    names = pd.Index([cell(name) for name, _ in measures], name="feature")
    return pd.DataFrame(records, names, columns, float)
