"""The effect tree, which estimates in each leaf how much a treatment changes the outcome."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from annealtree.core.cautions import warn
from annealtree.estimators.base import Outcome, Training, shared_docs
from annealtree.estimators.policy import RewardTree, ThinSupportWarning, is_thin
from annealtree.estimators.saving.state import require
from annealtree.explain.notes import joined
from annealtree.tables.cases import times_counts
from annealtree.tables.chances import read_precision
from annealtree.tables.column import Level, as_level
from annealtree.tables.outcomes import read_weights, warn_if_reordered
from annealtree.tables.treatments import (
    CONTROL_MARK,
    compared_arms,
    is_ordered,
    outcome_name,
    read_received,
    read_rewards,
)
from annealtree.tasks.effect import OTHER_ARM, EffectSummary, EffectTask, summarise_effects
from annealtree.tasks.regression import squared_error_task

if TYPE_CHECKING:
    from annealtree.core.tree import Tree
    from annealtree.explain.view import TreeView
    from annealtree.search.request import Found
    from annealtree.tasks.base import Task

_CHOSEN = (
    "Rows that choose the splits overstate how much the leaves differ; evaluate_effects uses "
    "other rows."
)


@dataclass(frozen=True, eq=False)
class _Comparison(Outcome):
    """An outcome that knows the labels of its control and its treated arm."""

    arms: tuple[Level, ...] = ()


def _difference(rewards: np.ndarray, pair: list[int]) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        difference = rewards[:, pair[1]] - rewards[:, pair[0]]
        if not np.isfinite(np.ptp(difference)):
            raise ValueError("The rewards' differences overflow. Give them in larger units.")
    return difference


@shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class OptimalEffectTree(RewardTree):
    """A small tree of who gains how much from a treatment.

    It is a regression tree on the treated arm's reward minus the control's, which is what `predict`
    estimates. Its leaves differ more on its training rows than they will on others: ask
    `evaluate_effects` whether they differ at all.

    Outside a trial, rows count for less in the splits and predictions where one arm was unlikely,
    since their rewards are noisy. The chances come with `RewardEstimator`'s table, unless its
    numbers were changed. The printed mean effects and their intervals are not so weighted.

    Parameters
    ----------
    control : object, optional
        The label of the arm to compare with. It may be left out if the arms are 0 and 1, booleans
        or an ordered category, where it is the first, or if `treated` names the other of two.
    treated : object, optional
        The label of the arm whose effect is wanted. It is needed among more than two.
    {parameters}

    Attributes
    ----------
    control_, treated_ : object
        The labels of the two arms.
    {attributes}
    """

    _summary_type = EffectSummary

    control: Any = None
    treated: Any = None

    @property
    def control_(self) -> Level:
        """The label of the control."""
        return self._arms()[0]

    @property
    def treated_(self) -> Level:
        """The label of the treated arm."""
        return self._arms()[1]

    def _arms(self) -> tuple[Level, ...]:
        check_is_fitted(self)
        return tuple(self._fitted.arms or ())

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, counts: Any = None) -> float:
        """Return R squared for the rewards' differences. They are noisy, so it is always low."""
        warn_if_reordered(X, y=y, sample_weight=sample_weight, counts=counts)
        predicted = self.predict(X)
        rewards, labels = read_rewards(y, len(predicted))
        difference = _difference(rewards, compared_arms(tuple(labels), *self._arms()))
        weight = read_weights(times_counts(sample_weight, counts, X), len(predicted))
        return float(r2_score(difference, predicted, sample_weight=weight / weight.max()))

    def _read_outcome(self, y: Any, weight: np.ndarray, **fit_params: Any) -> Outcome:
        rewards, labels = read_rewards(y, len(weight))
        first = getattr(y, "attrs", {}).get(CONTROL_MARK)
        if is_ordered(getattr(y, "columns", None)):
            first = y.columns.min()
        pair = compared_arms(tuple(labels), self.control, self.treated, first)
        values = {"y": _difference(rewards, pair), "precision": read_precision(y, rewards, pair)}
        if fit_params.get("treatment") is not None:
            received = read_received(fit_params["treatment"], y, labels)
            values["arm"] = np.select([received == k for k in pair], [0, 1], OTHER_ARM)
        arms = tuple(map(as_level, labels[pair]))
        return _Comparison(values, weight, name=outcome_name(y), arms=arms)

    def _task(self, outcome: Outcome) -> Task:
        return squared_error_task(outcome["y"], outcome.weight * outcome["precision"], EffectTask)

    def _monotone_in(self, outcome: Outcome) -> tuple[int, str]:
        return 1, "The effect"

    def _summarise(self, tree: Tree, leaf: np.ndarray, outcome: Outcome) -> EffectSummary:
        arm = outcome.values.get("arm")
        return summarise_effects(tree, leaf, outcome["y"], outcome.weight, arm, outcome.group)

    def _node_predictions(self, found: Found) -> np.ndarray:
        return found.estimates[:, 0]

    def _adopt(self, training: Training, found: Found) -> Self:
        assert isinstance(training.outcome, _Comparison)
        super()._adopt(training, found)
        self._fitted = self._fitted._replace(arms=list(training.outcome.arms))
        return self

    def _from_state(self, saved: dict[str, Any]) -> None:
        arms = saved["arms"]
        labels = all(isinstance(arm, str | int | float) for arm in arms)
        require(labels and len(arms) == len(set(arms)) == 2, "the arms are not two labels")
        super()._from_state(saved)

    def _warn_of_leaves(self) -> None:
        summary: Any = self.summary_
        if summary.received is None:
            return
        thin = [
            f"{count:,} of the {summary.rows[leaf]:,} rows of leaf {leaf} received {arm!r}"
            for leaf in self.tree_.leaves
            for arm, count in zip(self._arms(), summary.received[leaf], strict=True)
            if is_thin(count, summary.received[leaf].sum()) or count == 0 < summary.rows[leaf]
        ]
        if thin:
            warn(
                f"{'; '.join(thin[:3])}{'; and more' * (len(thin) > 3)}. The effect in such a leaf "
                "is extrapolation, not evidence. Raise min_samples_leaf, or drop such rows.",
                ThinSupportWarning,
            )

    def _view(self) -> TreeView:
        view = super()._view()
        chosen = self.n_splits_ > 0 and self._fitted.revised != "refit"
        return replace(view, arms=self._arms(), note=joined([view.note, _CHOSEN * chosen]))
