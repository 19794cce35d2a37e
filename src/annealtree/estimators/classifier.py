"""The classification tree."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from annealtree.core.checks import check_amount
from annealtree.core.follow_up import FollowUp
from annealtree.core.slopes import shifted
from annealtree.estimators.base import BaseOptimalTree, Outcome, Training, name_of, shared_docs
from annealtree.estimators.classes import (
    accuracy,
    class_weights,
    declared_order,
    declared_positive,
    read_costs,
    read_positive,
    warn_if_majority,
)
from annealtree.estimators.horizon import (
    HorizonOutcome,
    horizon_outcome,
    marked_if_old,
    own_features,
    with_own_risks,
)
from annealtree.explain.notes import joined, label_name, phrase
from annealtree.search.nonadditive.criteria import NONADDITIVE_CRITERIA, classification_objective
from annealtree.tables.cases import Cases, times_counts
from annealtree.tables.column import listed
from annealtree.tables.outcomes import (
    read_follow_up,
    read_labels,
    read_weights,
    warn_if_reordered,
    weights_at_risk,
)
from annealtree.tables.schema import as_pandas
from annealtree.tasks.classification import ClassSummary, class_task, summarise_classes, with_costs

if TYPE_CHECKING:
    from annealtree.core.tree import Tree
    from annealtree.explain.view import TreeView
    from annealtree.search.request import Found
    from annealtree.tables.schema import Schema
    from annealtree.tasks.base import Task

_LEAF_CRITERIA = ("gini", "entropy", "error")


def _monotone_again(training: Training, found: Found) -> Found:
    """Pool any leaves that a change of their estimates has put out of order."""
    if training.request.monotone is None:
        return found
    from annealtree.search.monotone import keep_monotone  # predicting and loading need no numba
    from annealtree.search.training_set import node_sums

    tree, task = found.tree, training.task
    trained = node_sums(tree.parent, task, tree.apply(training.X), None)
    estimates, _ = keep_monotone(tree, training.request.monotone, task, trained, found.estimates)
    return replace(found, estimates=estimates)


@shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class OptimalTreeClassifier(ClassifierMixin, BaseOptimalTree):
    """A small classification tree, optimised as a whole.

    `y` is one label a row, of any type; with `horizon`, it is censored times. The figure, the
    rules and the evaluation list a categorical's classes in its own order. `classes_` is sorted.

    Parameters
    ----------
    {parameters}
    criterion : str or callable, default="gini"
        `loss_` is the weighted mean over leaves of "gini", "entropy" (to the base of the number
        of classes) or "error". For two classes, of which `pos_label` is positive, it may also be
        one minus "f1", "auc" or "partial_auc", or a function
        `loss(false_positives, false_negatives)` that never falls as either rises. These need
        `search="anneal"` or `"exact"`. The ROC areas are those under the curve's convex hull. The
        function is first called on a grid of up to 200 by 200 points, outside `time_limit`, to
        check it and guide the search. The trees that are kept are scored by the function itself.
    max_fpr : float, default=0.1
        The false positive rate at which "partial_auc" ends.
    class_weight : dict or "balanced", optional
        Multiplies the rows' weights. "balanced" gives every class the same total, so with
        `criterion="error"` it maximises balanced accuracy.
    misclassification_costs : dict, DataFrame or array, optional
        The cost of each true class (rows) being given each label (columns), such as
        `{"cancer": {"healthy": 5}}`; an error that a dict leaves out costs 1. A leaf predicts its
        cheapest label, and the search weighs the costs. `predict_proba` stays a plain probability.
        Under "error", `loss_` is the cost beyond that of the right labels, as a share of what
        random wrong labels would add. Otherwise each class weighs the mean cost of missing it.
    pos_label : object, optional
        Of two classes, the one that "f1", the ROC areas, a callable criterion and `monotonic_cst`
        count as positive, and whose chance the exports give. By default, the second of `classes_`;
        but of a categorical's two words, other than yes and no, the later in its own order.
    horizon : float, optional
        Predict whether the event happens by this time. `y` is then as for
        `OptimalSurvivalTree`, and the classes are False and True. Censoring may depend on the
        features. Kinds of row with under a 2% chance of being followed that long do not guide the
        splits, and their risk is extrapolated, with a warning. `min_samples_leaf` and the printed
        counts are of rows whose answer is known. The tree then does not tell scikit-learn that it
        is a classifier, since its folds would be stratified on the censored times.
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
    classes_: np.ndarray = field(init=False)

    criterion: str | Callable[[float, float], float] = "gini"
    max_fpr: float = 0.1
    class_weight: Mapping[Any, float] | str | None = None
    misclassification_costs: Any = None
    pos_label: Any = None
    horizon: float | None = None
    cause: int | None = None

    def _read_classes(self, y: Any, weight: np.ndarray) -> Outcome:
        y = as_pandas(y)
        if self.horizon is None:
            if self.cause is not None:
                raise ValueError("cause is for censored times. Give horizon too, or leave it out.")
            if isinstance(y, pd.DataFrame) and {"time", "event"} <= set(y):
                y = y.to_records()  # so that the error below points to the horizon
            classes, label = read_labels(y, len(weight))
            outcome = Outcome({"label": label}, weight, classes, name_of(y))
            positive, order = declared_positive(y, classes), declared_order(y, classes)
            return replace(outcome, positive=positive, order=order)
        horizon = check_amount("horizon", self.horizon, positive=True, other="None")
        if getattr(y, "ndim", 0) == 1 and np.asarray(y).dtype.kind in "iu":
            raise ValueError(
                "With a horizon, y must hold the columns 'time' and 'event', but one column of "
                "whole numbers arrived. cross_val_predict(method='predict_proba') makes that of "
                "them, since it takes y for classes. For held-out risks use evaluate_tree, or "
                "cross_validate with return_estimator=True and return_indices=True."
            )
        rows, _ = read_follow_up(y, len(weight), self.cause, horizon)
        return Outcome(vars(rows), weights_at_risk(rows, weight), np.array([False, True]))

    def _labelled(self, outcome: Outcome, schema: Schema, X: np.ndarray) -> Outcome:
        """Turn censored times into labels, with weights that make up for the unknown ones."""
        if self.horizon is None:
            return outcome
        rows, horizon = FollowUp(**outcome.values), check_amount("horizon", self.horizon)
        return horizon_outcome(horizon, self.cause, rows, outcome.weight, schema, X, outcome.group)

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
        task = class_task(outcome["label"], len(outcome.labels), outcome.weight, criterion)
        costs = self._costs(outcome.labels)
        return task if costs is None else with_costs(task, costs)

    def _costs(self, labels: np.ndarray) -> np.ndarray | None:
        """Return the costs, true class by predicted class."""
        return read_costs(self.misclassification_costs, labels)

    def _positive(self, labels: np.ndarray, declared: int | None = None) -> int:
        """Return the place of the positive class, given `Outcome.positive`."""
        return read_positive(self.pos_label, labels, declared)

    def _monotone_in(self, outcome: Outcome) -> tuple[int, str]:
        if len(outcome.labels) > 2:
            raise ValueError(
                f"monotonic_cst needs two classes, but y has {len(outcome.labels):,}, whose "
                "chances cannot all be ordered. Merge classes, or leave it out."
            )
        positive = self._positive(outcome.labels, outcome.positive)
        orientation = 0 if len(outcome.labels) < 2 else 1 if positive else -1
        return orientation, phrase("The chance of ", label_name(outcome.labels, positive))

    def _prepare(self, *args: Any, **keywords: Any) -> Training:
        training = super()._prepare(*args, **keywords)
        outcome, notes = training.outcome, [training.outcome.note]
        positive = self._positive(outcome.labels, outcome.positive)
        if self._costs(outcome.labels) is not None:
            weighed = "labels" if self.slopes else "splits and labels"
            notes.append(f"The {weighed} weigh each kind of error by its cost.")
        if training.request.objective is not None:
            name = label_name(outcome.labels, positive)
            notes.append(phrase("The criterion counts ", name, " as the positive class."))
            if self.criterion == "f1" and self.pos_label is None:
                warn_if_majority(outcome.labels, outcome["label"], positive)
        return replace(
            training,
            outcome=replace(outcome, note=joined(notes)),
            request=replace(training.request, positive=positive),
        )

    def _objective(self, outcome: Outcome) -> Any:
        if self.criterion in _LEAF_CRITERIA:
            return None
        if self.misclassification_costs is not None:
            raise ValueError(
                "misclassification_costs needs the criterion 'gini', 'entropy' or 'error', since "
                f"criterion={self.criterion!r} chooses the labels itself."
            )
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
            found = _monotone_again(training, found)
        if (costs := self._costs(training.outcome.labels)) is not None:
            found = replace(found, labels=(found.estimates @ costs).argmin(axis=1))
        super()._adopt(training, found)
        if costs is not None and found.tree.slopes:
            false_alarm, miss = costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]
            self._fitted = self._fitted._replace(cutoff=float(false_alarm / (false_alarm + miss)))
        if isinstance(training.outcome, HorizonOutcome):
            self._fitted = self._fitted._replace(first_entry=training.outcome.first_entry)
        return self

    def _summarise(self, tree: Tree, leaf: np.ndarray, outcome: Outcome) -> ClassSummary:
        if isinstance(outcome, HorizonOutcome) and outcome.summary is not None:
            return outcome.summary
        label, n_classes = outcome["label"], len(outcome.labels)
        return summarise_classes(tree, leaf, label, n_classes, outcome.weight, outcome.group)

    def _node_predictions(self, found: Found) -> np.ndarray:
        likeliest = found.estimates.argmax(axis=1)
        if found.labels is None:
            return likeliest
        labelled = (found.tree.feature < 0) | (self.misclassification_costs is not None)
        return np.where(labelled, found.labels, likeliest).astype(np.intp)

    def _view(self) -> TreeView:
        view = replace(super()._view(), probabilities=self._fitted.found.estimates)
        positive = self._positive(self.classes_, self._fitted.positive)
        view = replace(
            view, positive=positive, order=self._fitted.order, note=marked_if_old(view.note)
        )
        if self.misclassification_costs is not None:
            return replace(view, label_rules=("for the least expected cost",))
        if self.criterion == "f1" or callable(self.criterion):
            best = "F1" if self.criterion == "f1" else "value of the criterion"
            return replace(view, label_rules=(f"for the best {best}",))
        return view

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each of `classes_`: its leaf's shares, after shrinkage.

        Any slopes on the row's path then multiply the odds.

        Under "f1", "auc", "partial_auc" or a callable, the criterion chooses the leaves' labels,
        so `predict` need not give the likeliest class. Nor need it with `misclassification_costs`.
        """
        leaf, offset = self._reach(X)
        chances = self._fitted.found.estimates[leaf]
        return shifted(chances, np.outer(offset, [-1, 1]), "logit") if offset.any() else chances

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, counts: Any = None) -> float:
        """Return the accuracy. With a `horizon`, these rows' own censoring weights apply."""
        warn_if_reordered(X, y=y, sample_weight=sample_weight, counts=counts)
        predicted = self.predict(X)
        if self.horizon is None:
            weight = read_weights(times_counts(sample_weight, counts, X), len(predicted))
            truth = self._read_classes(y, weight)
        else:  # the censoring model depends on how many cases there are
            cases = Cases.read(sample_weight, counts, len(predicted))
            schema, matrix = own_features(X, self.schema_)
            rows = cases.rows(len(schema))
            truth = self._read_classes(y, cases.weight).take(rows)
            truth, predicted = self._labelled(truth, schema, matrix[rows]), predicted[rows]
        return accuracy(predicted, self.classes_, truth.labels, truth["label"], truth.weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.horizon is not None:
            # y holds times, which cross-validation would try to stratify as if they were classes.
            tags.estimator_type = None
        return tags
