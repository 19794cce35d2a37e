"""The rows of an evaluation, and how any model is fitted to some of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from annealtree.estimators.base import BaseOptimalTree
from annealtree.learners.fitting import fit_copy, innermost
from annealtree.tables.cases import Cases
from annealtree.tables.outcomes import survival_target
from annealtree.tables.schema import as_pandas, as_table
from annealtree.validation.forecasts import model_forecast, unwrapped
from annealtree.validation.outcomes import Censored, Classes, Forecast, Numbers, ObservedOutcome
from annealtree.validation.reading import read_truth
from annealtree.validation.regression import Target


def _take(values: Any, rows: np.ndarray) -> Any:
    """Return some rows of a table or a column, in the user's own kind of container."""
    if isinstance(values, Mapping):
        values = pd.DataFrame(values)
    elif isinstance(values, list | tuple):
        return [values[row] for row in rows]
    return values.iloc[rows] if hasattr(values, "iloc") else values[rows]


@dataclass(frozen=True, eq=False)
class Rows:
    """A cohort as the user gave it, and the `truth` of its cases.

    `keywords` holds those of `fit` other than the weights and counts, which `cases` has.
    """

    X: Any
    y: Any
    cases: Cases
    keywords: dict[str, Any]
    truth: ObservedOutcome
    n_folds: int = 1

    @classmethod
    def read(
        cls, model: Any, X: Any, y: Any, by_row: Mapping[str, Any], frozen: bool, **options: Any
    ) -> tuple[Rows, list[str]]:
        """Check the rows as a tree, or a pipeline's tree, would. Return any cautions too."""
        y, tree, table = as_pandas(y), innermost(model), X
        if frozen:
            tree, table = unwrapped(model, X)
            tree.apply(table)  # its errors name what the fit saw
        else:
            while isinstance(model, Pipeline):  # no score but the censoring weights rests on this
                table = clone(model[:-1]).fit_transform(table, y) if len(model) > 1 else table
                model = model[-1]
        truth, cautions = read_truth(tree, table, y, **by_row, frozen=frozen, **options)
        keywords = {name: value for name, value in by_row.items() if value is not None}
        weight, counts = (keywords.pop(name, None) for name in ("sample_weight", "counts"))
        return cls(
            X, y, Cases.read(weight, counts, len(as_table(table))), keywords, truth
        ), cautions

    def __len__(self) -> int:
        return len(self.cases.weight)

    def forecast(self, model: Any, truth: ObservedOutcome | None = None) -> Forecast:
        """Return a fitted model's forecast of each case, in the form that a truth scores."""
        return self.of_cases(model_forecast(model, self.X, truth or self.truth))

    def of_cases(self, forecast: Forecast) -> Forecast:
        """Repeat each row's forecast for its cases. Those of all the folds are held at once."""
        return forecast.take(self.cases.rows(self.n_folds * (1 + forecast.chances.shape[1])))

    def target(self, chosen: np.ndarray, scored: ObservedOutcome) -> Target:
        """Return what a built-in rival learns from some cases, if it is to predict `scored`."""
        truth = self.truth
        by_row = truth.weight, truth.group
        if isinstance(truth, Numbers):
            target = Target("regression", truth.y[:, None], *by_row, truth.power)
        elif isinstance(truth, Classes):
            y = truth.label[:, None] == np.arange(len(truth.classes))
            target = Target("classification", 1.0 * y, *by_row)
        else:
            assert isinstance(truth, Censored) and isinstance(scored, Censored)
            target = Target("survival", 1.0 * truth.rows.event[:, None], *by_row)
            target = replace(target, rows=truth.rows, times=scored.times)
        return target.take(chosen)

    def fit(self, model: Any, chosen: np.ndarray, seed: int) -> Any:
        """Fit a copy of any estimator to some cases. It gets the seed, unless it has its own."""
        if isinstance(model, BaseOptimalTree):
            # Weights of 0 hold rows out, so every fold knows the same classes and kinds of column.
            copy = clone(model)
            if copy.random_state is None:
                copy.set_params(random_state=seed)
            return copy.fit(self.X, self.y, **self.cases.only(chosen), **self.keywords)
        truth, more, ours = self.truth, {}, isinstance(innermost(model), BaseOptimalTree)
        y, weight = None, self.cases.weight[self.cases.rows()] if ours else truth.weight
        if isinstance(truth, Censored) and not ours:
            if is_classifier(model):
                y, weight = truth.binary
                chosen = chosen & (weight > 0)
            elif truth.rows.delayed or truth.rows.competing.any():
                raise ValueError(
                    "It would be fitted without the times of entry or the competing causes. Use a "
                    "built-in rival, or give its held-out predictions."
                )
            else:
                y = survival_target(truth.rows.time, truth.rows.event)
        elif isinstance(truth, Numbers) and not ours:
            y = truth.y
        rows = np.arange(len(self))[self.cases.rows()][chosen]
        if ours:
            more = {name: np.resize(each, len(self))[rows] for name, each in self.keywords.items()}
            more |= {} if self.cases.counts is None else {"counts": np.ones(len(rows))}
            more.pop("groups", None)
        y = _take(self.y, rows) if y is None else y[chosen]
        X, groups = _take(self.X, rows), truth.group[chosen]
        return fit_copy(model, X, y, weight[chosen], seed % 2**32, groups, **more)
