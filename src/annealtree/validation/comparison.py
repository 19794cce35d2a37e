"""Read the `rivals` of `evaluate_tree`, and have each predict the rows that the tree does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from annealtree.core.cautions import muted, recorded, warn
from annealtree.core.scores import Score, difference
from annealtree.estimators.base import BaseOptimalTree
from annealtree.estimators.classes import class_weights
from annealtree.learners.design import Design
from annealtree.learners.fitting import innermost, is_estimator
from annealtree.tables.column import listed
from annealtree.tables.outcomes import warn_if_reordered
from annealtree.tables.schema import Schema
from annealtree.validation.forecasts import from_columns, given_forecast, unwrapped
from annealtree.validation.outcomes import Classes, Forecast, ObservedOutcome
from annealtree.validation.rivals import BUILT_IN, predict_by_rival, rival_label
from annealtree.validation.rows import Rows

_FORMS = (
    f"Give a list of some of {listed(BUILT_IN)}, or a dict by name of those, of estimators or of "
    "predictions, such as {'our score': risks}."
)


class Predictions(NamedTuple):
    """A model's held-out forecast, and each fold's forecast of all rows, if it was refitted."""

    held_out: Forecast
    by_fold: list[Forecast]


def paired(
    ours: list[dict[str, Score]], theirs: list[dict[str, Score]], group: np.ndarray | None
) -> list[dict[str, Score]]:
    """Return the tree's scores less a rival's, given both as `Contest.measure` has them."""
    return [
        {name: difference(own[name], other[name], group) for name in own if name in other}
        for own, other in zip(ours, theirs, strict=True)
    ]


def _is_fitted(model: Any) -> bool:
    try:
        if is_estimator(model):
            check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def read_rivals(rivals: Any, refit: bool, trainable: bool) -> dict[str, Any]:
    """Return the rivals by name. Refuse now, before any tree is fitted, those that cannot run."""
    if not isinstance(rivals, Mapping):
        given = rivals if isinstance(rivals, list | tuple) else [rivals] * (rivals is not None)
        if not all(isinstance(one, str) or hasattr(one, "predict") for one in given):
            raise ValueError(f"rivals needs a name for each set of predictions. {_FORMS}")
        rivals = {
            one if isinstance(one, str) else type(innermost(one)).__name__: one for one in given
        }
        if len(rivals) < len(given):
            raise ValueError(f"rivals has two of one name. {_FORMS}")
    for name, rival in rivals.items():
        if not isinstance(name, str) or name == "Tree":
            raise ValueError(f"A rival's name must be text other than 'Tree', not {name!r}.")
        if isinstance(rival, str | type | None) and rival not in BUILT_IN:
            raise ValueError(f"{rival!r} is no rival. {_FORMS}")
        if refit and hasattr(rival, "predict") and not is_estimator(rival):
            raise ValueError(
                f"The rival {name!r} cannot be fitted again in each fold, since it is no "
                "scikit-learn estimator. If it never saw these rows, give its predictions."
            )
        if not (refit or trainable) and (isinstance(rival, str) or not _is_fitted(rival)):
            raise ValueError(
                f"With refit=False, the rival {name!r} has no rows to learn from. Give "
                "training=(X, y) with the tree's own training rows, or give a fitted model."
            )
    return dict(rivals)


@contextmanager
def _naming(rival: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"The rival {rival!r} cannot be scored. {error}") from error


def read_given(name: str, predictions: Any, rows: Rows) -> Forecast:
    """Read a rival's predictions. Matched to the wrong rows, they would flatter the tree."""
    with _naming(name):
        with recorded() as reordered:
            warn_if_reordered(rows.X, predictions=predictions)
        if reordered:
            raise ValueError(reordered[0])
        return rows.of_cases(given_forecast(predictions, rows.truth, len(rows)))


def _class_weighted(
    columns: np.ndarray, class_weight: Any, trained: ObservedOutcome, part: np.ndarray
) -> np.ndarray:
    """Shift a rival's chances as `class_weight` shifts a leaf's, so that both err the same way."""
    if isinstance(trained, Classes):
        classes, label, weight = trained.classes, trained.label, trained.weight
    else:
        assert trained.binary is not None
        classes, (label, weight) = (False, True), trained.binary
        columns = np.column_stack([1 - columns[:, -1], columns[:, -1]])
    names = np.asarray(pd.Series(classes, dtype=object))
    shifted = columns * class_weights(class_weight, names, 1 * label[part], weight[part])
    total = shifted.sum(axis=1, keepdims=True)
    return np.divide(shifted, total, out=columns.copy(), where=total > 0)


@dataclass(frozen=True, eq=False)
class Contest:
    """The rows to predict, each fold's tree, and the `parts` of `source` that trained them."""

    rows: Rows
    fold: np.ndarray
    trees: list[Any]
    source: Rows
    parts: list[np.ndarray]
    seed: int

    def _built_in(self, name: str, tree: Any, part: np.ndarray) -> Forecast:
        """Fit a built-in rival for one fold, to the columns that reach that fold's tree."""
        rows, source = self.rows, self.source
        with muted():  # the tree's fit has given the same warnings
            schema, new = Schema.infer_and_encode(unwrapped(tree, source.X)[1])
        old, every = new[source.cases.rows()][part], range(len(schema))
        if source is not rows:
            table = unwrapped(tree, rows.X)[1]
            with recorded() as doubts:
                new = schema.as_tested(old, every).encode(table, "the built-in rival", every)
            ours = innermost(tree)  # which has warned of its own columns
            tested = tuple(f"Column {ours.schema_[j].name!r} " for j in ours._used_columns())
            for doubt in doubts:
                if not doubt.startswith(tested):
                    warn(f"{doubt} This bears on the built-in rivals, and not on the tree.")
        old, new = map(Design(schema, old).transform, (old, new))
        target, seed = source.target(part, rows.truth), self.seed % 2**32
        columns = predict_by_rival(name, old, target, new, seed, innermost(tree))
        if (class_weight := getattr(innermost(tree), "class_weight", None)) is not None:
            columns = _class_weighted(columns, class_weight, source.truth, part)
        return rows.of_cases(from_columns(columns, rows.truth))

    def label(self, name: str, rival: Any) -> str:
        """Return what tables and figures call a rival."""
        if not isinstance(rival, str) or rival != name:
            return name
        return rival_label(name, self.source.target(self.parts[0], self.rows.truth))

    def of(self, forecasts: list[Forecast], memorises: bool = False) -> Predictions:
        """Give each row the forecast of the model that held it out.

        A model that `memorises` its training rows would seem to disagree with those that held them
        out. So its disagreement is taken only among the models that trained on a row.
        """
        fold, n_folds = self.fold, len(forecasts)
        if n_folds == 1:
            return Predictions(forecasts[0], [])
        held_out = Forecast.held_out(forecasts, fold)
        if memorises:
            stand_ins = (np.where(fold == k, (k + 1) % n_folds, k) for k in range(n_folds))
            forecasts = [Forecast.held_out(forecasts, chosen) for chosen in stand_ins]
        return Predictions(held_out, forecasts)

    def measure(self, predictions: Predictions) -> list[dict[str, Score]]:
        """Score the held-out forecast, and then each fold's. A fixed one serves every fold."""
        truth, n_folds = self.rows.truth, len(self.trees) * (len(self.trees) > 1)
        own = truth.measure(predictions.held_out, self.fold)
        by_fold = [truth.measure(forecast, self.fold) for forecast in predictions.by_fold]
        return [own, *(by_fold or [own] * n_folds)]

    def _by_fold(self, rival: Any) -> list[Forecast]:
        rows = self.rows
        if isinstance(rival, str):
            return [
                self._built_in(rival, *each) for each in zip(self.trees, self.parts, strict=True)
            ]
        if isinstance(rival, Forecast):
            return [rival]
        if len(self.trees) == 1 and _is_fitted(rival):
            return [rows.forecast(rival)]
        return [rows.forecast(self.source.fit(rival, part, self.seed)) for part in self.parts]

    def predictions(self, name: str, rival: Any) -> Predictions:
        """Fit a rival to each fold's training rows, unless it is fixed, and have it predict."""
        with _naming(name):
            forecasts = self._by_fold(rival)
            if not all(np.isfinite(part).all() for forecast in forecasts for part in forecast):
                raise ValueError("It predicts NaN or infinity.")
        if isinstance(rival, str):
            return self.of(forecasts, memorises=rival == "forest")
        return self.of(forecasts, memorises=not isinstance(innermost(rival), BaseOptimalTree))
