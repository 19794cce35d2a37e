"""The classification tree."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from annealtree.core.checks import check_amount
from annealtree.core.follow_up import FollowUp
from annealtree.estimators.base import BaseOptimalTree, Outcome, Training, name_of, shared_docs
from annealtree.estimators.horizon import (
    HorizonOutcome,
    horizon_outcome,
    own_features,
    with_own_risks,
)
from annealtree.search.nonadditive.criteria import NONADDITIVE_CRITERIA, classification_objective
from annealtree.tables.column import listed
from annealtree.tables.outcomes import read_follow_up, read_labels, read_weights, weights_at_risk
from annealtree.tasks.classification import ClassSummary, class_task, summarise_classes

if TYPE_CHECKING:
    from annealtree.core.tree import Tree
    from annealtree.explain.view import TreeView
    from annealtree.search.request import Found
    from annealtree.search.settings import Settings, Tuning
    from annealtree.tables.schema import Schema
    from annealtree.tasks.base import Task

_LEAF_CRITERIA = ("gini", "entropy", "error")


def class_weights(
    class_weight: Any, classes: np.ndarray, label: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Return the factor that the `class_weight` parameter gives each class."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(label, weight / weight.max(), len(classes))
        each = totals.sum() / np.count_nonzero(totals)
        return np.divide(each, totals, out=np.zeros(len(classes)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be 'balanced', a dict by class or None, not {class_weight!r}."
        )
    names = classes.tolist()
    unknown = [key for key in class_weight if key not in names]
    # A fold may lack a class, so a stray key is a slip only while some class has no weight.
    if unknown and any(name not in class_weight for name in names):
        raise ValueError(
            f"class_weight names {listed(unknown)}, but the classes are {listed(names, 20)}."
        )
    return np.array([check_amount(f"class_weight[{c!r}]", class_weight.get(c, 1)) for c in names])


@shared_docs
class OptimalTreeClassifier(ClassifierMixin, BaseOptimalTree):
    """A small classification tree, optimised as a whole.

    `y` is one label a row, of any type; with `horizon`, it is censored times.

    Parameters
    ----------
    {parameters}
    criterion : str or callable, default="gini"
        `loss_` is the weighted mean over leaves of "gini", "entropy" (to the base of the number
        of classes) or "error". For two classes, of which the second is positive, it may also be
        one minus "f1", "auc" or "partial_auc", or a function
        `loss(false_positives, false_negatives)` that never falls as either rises. These need
        `search="anneal"` or `"exact"`.
    max_fpr : float, default=0.1
        The false positive rate at which "partial_auc" ends.
    class_weight : dict or "balanced", optional
        Multiplies the rows' weights. "balanced" gives every class the same total, so with
        `criterion="error"` it maximises balanced accuracy.
    horizon : float, optional
        Predict whether the event happens by this time. `y` is then as for
        `OptimalSurvivalTree`, and the classes are False and True. Censoring may depend on the
        features. Kinds of row whose follow-up never reaches the horizon are left out, with a
        warning.
    cause : int, optional
        With `horizon`: the event of interest, where `y["event"]` is 0 for a censored row and
        1, 2, ... for competing causes. A row that another cause ends first is False.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    {attributes}
    """

    _summary_type = ClassSummary
    _labels_attribute = "classes_"
    classes_: np.ndarray

    def __init__(
        self,
        max_depth: int | None = 4,
        *,
        max_leaves: int | None = None,
        max_split_features: int = 1,
        min_samples_leaf: int | float | str = "auto",
        complexity: float | str | Tuning = "auto",
        search: str | Settings = "anneal",
        teacher: Any = "auto",
        time_limit: float | None = None,
        shrinkage: float | str = "auto",
        robustness: float | str = "auto",
        min_category_size: int = 5,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool = False,
        criterion: str | Callable[[float, float], float] = "gini",
        max_fpr: float = 0.1,
        class_weight: Mapping[Any, float] | str | None = None,
        horizon: float | None = None,
        cause: int | None = None,
    ) -> None:
        super().__init__(
            max_depth,
            max_leaves=max_leaves,
            max_split_features=max_split_features,
            min_samples_leaf=min_samples_leaf,
            complexity=complexity,
            search=search,
            teacher=teacher,
            time_limit=time_limit,
            shrinkage=shrinkage,
            robustness=robustness,
            min_category_size=min_category_size,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.criterion = criterion
        self.max_fpr = max_fpr
        self.class_weight = class_weight
        self.horizon = horizon
        self.cause = cause

    def _read_classes(self, y: Any, weight: np.ndarray) -> Outcome:
        if self.horizon is None:
            if self.cause is not None:
                raise ValueError("cause is for censored times. Give horizon too, or leave it out.")
            if isinstance(y, pd.DataFrame) and {"time", "event"} <= set(y):
                y = y.to_records()  # so that the error below points to the horizon
            classes, label = read_labels(y, len(weight))
            return Outcome({"label": label}, weight, classes, name_of(y))
        horizon = check_amount("horizon", self.horizon, positive=True, other="None")
        rows, _ = read_follow_up(y, len(weight), self.cause, horizon)
        return Outcome(vars(rows), weights_at_risk(rows, weight), np.array([False, True]))

    def _labelled(self, outcome: Outcome, schema: Schema, X: np.ndarray) -> Outcome:
        """Turn censored times into labels, with weights that make up for the unknown ones."""
        if self.horizon is None:
            return outcome
        rows = FollowUp(**outcome.values)
        return horizon_outcome(float(self.horizon), self.cause, rows, outcome.weight, schema, X)

    def _read_outcome(self, y: Any, weight: np.ndarray, **fit_params: Any) -> Outcome:
        names = (*_LEAF_CRITERIA, *NONADDITIVE_CRITERIA)
        if not callable(self.criterion) and not (
            isinstance(self.criterion, str) and self.criterion in names
        ):
            raise ValueError(
                f"criterion must be one of {listed(names, 10)} or a function of the false "
                f"positives and false negatives, not {self.criterion!r}. For balanced accuracy, "
                "use 'error' with class_weight='balanced'."
            )
        return self._read_classes(y, weight)

    def _given_features(self, outcome: Outcome, schema: Schema, X: np.ndarray) -> Outcome:
        outcome = self._labelled(outcome, schema, X)
        label = outcome["label"]
        if self.horizon is not None and not outcome.weight[label == 1].any():
            of = "" if self.cause is None else f" of cause={self.cause}"
            raise ValueError(
                f"No event{of} happens by horizon={self.horizon:g}. Choose a later one, in the "
                "units of the times."
            )
        factors = class_weights(self.class_weight, outcome.labels, label, outcome.weight)
        if isinstance(outcome, HorizonOutcome):
            outcome = replace(outcome, factors=factors / (factors.max() or 1.0))
        with np.errstate(over="ignore"):
            return replace(outcome, weight=outcome.weight * factors[label])

    def _task(self, outcome: Outcome) -> Task:
        criterion = str(self.criterion) if self.criterion in _LEAF_CRITERIA else "error"
        return class_task(outcome["label"], len(outcome.labels), outcome.weight, criterion)

    def _objective(self, outcome: Outcome) -> Any:
        if self.criterion in _LEAF_CRITERIA:
            return None
        present = outcome.labels[np.unique(outcome["label"])]
        if len(outcome.labels) != 2 or len(present) != 2:
            found = present if len(present) < 2 else outcome.labels
            raise ValueError(
                f"criterion={self.criterion!r} needs exactly two classes, but y has "
                f"{listed(found.tolist())}. Use 'gini', 'entropy' or 'error'."
            )
        return classification_objective(self.criterion, self.max_fpr, outcome.weight.mean())

    def _adopt(self, training: Training, found: Found) -> Self:
        if isinstance(training.outcome, HorizonOutcome):
            training, found = with_own_risks(training, found)
        return super()._adopt(training, found)

    def _summarise(self, tree: Tree, leaf: np.ndarray, outcome: Outcome) -> ClassSummary:
        if isinstance(outcome, HorizonOutcome) and outcome.summary is not None:
            return outcome.summary
        return summarise_classes(tree, leaf, outcome["label"], len(outcome.labels), outcome.weight)

    def _node_predictions(self, found: Found) -> np.ndarray:
        likeliest = found.estimates.argmax(axis=1)
        if found.labels is None:
            return likeliest
        return np.where(found.tree.feature < 0, found.labels, likeliest).astype(np.intp)

    def _view(self) -> TreeView:
        return replace(super()._view(), probabilities=self._fitted.found.estimates)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each of `classes_`: its leaf's shares, after shrinkage.

        Under "f1", "auc", "partial_auc" or a callable, the criterion chooses the leaves' labels,
        so `predict` need not give the likeliest class.
        """
        leaf = self.apply(X)
        return self._fitted.found.estimates[leaf]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. With a `horizon`, these rows' own censoring weights apply."""
        predicted = self.predict(X)
        truth = self._read_classes(y, read_weights(sample_weight, len(predicted)))
        if self.horizon is not None:
            truth = self._labelled(truth, *own_features(X, self.schema_))
        if isinstance(truth.labels[0], str) != isinstance(self.classes_[0], str):
            raise ValueError(
                f"y holds {listed(truth.labels.tolist())}, but the classes are "
                f"{listed(self.classes_.tolist())}. Give the labels the type that they had in fit."
            )
        right = predicted.astype(object) == truth.labels.astype(object)[truth["label"]]
        return float(np.average(right, weights=truth.weight / truth.weight.max()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.horizon is not None:
            # y holds times, which cross-validation would try to stratify as if they were classes.
            tags.estimator_type = None
        return tags
