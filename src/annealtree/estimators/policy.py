"""The policy tree, which prescribes a treatment in each leaf."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from annealtree.core.cautions import warn
from annealtree.core.checks import check_number
from annealtree.estimators.base import BaseOptimalTree, Outcome, Training, shared_docs
from annealtree.estimators.parameters import MAX_ROWS
from annealtree.explain.notes import joined, label_name, phrase
from annealtree.search.nonadditive.criteria import Budget
from annealtree.tables.cases import times_counts
from annealtree.tables.column import as_level, listed
from annealtree.tables.outcomes import read_weights, warn_if_reordered
from annealtree.tables.treatments import (
    by_treatment,
    outcome_name,
    positions,
    read_received,
    read_rewards,
)
from annealtree.tasks.policy import PolicySummary, policy_task, summarise_policy

if TYPE_CHECKING:
    from annealtree.core.tree import Tree
    from annealtree.explain.view import TreeView
    from annealtree.search.request import Found
    from annealtree.tasks.base import Task


class ThinSupportWarning(UserWarning):
    """A leaf rests on a treatment that hardly any of its rows received."""


def is_thin(received: Any, rows: Any) -> Any:
    """Say whether so few are hardly any: under 2% of the rows, or under both 5 and a fifth."""
    return received < np.maximum(0.02 * rows, np.minimum(5, 0.2 * rows))


def warn_of_thin_leaves(finding: str) -> None:
    """Warn that an evaluation met a leaf whose treatment hardly any of its rows received."""
    warn(
        f"{finding}. The value of such a leaf rests on the outcome model alone, and the intervals "
        "do not show that doubt. Set min_received to forbid it.",
        ThinSupportWarning,
    )


def _fingerprint(X: np.ndarray) -> tuple[int, int]:
    """Return the number of rows, and a checksum of about a thousand of them."""
    sample = np.nan_to_num(X[:: len(X) // 1000 + 1].astype(np.float64))
    return len(X), zlib.crc32(sample.tobytes())


class RewardTree(BaseOptimalTree):
    """What the trees that learn from a table of rewards share."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any = None,
        groups: Any = None,
        counts: Any = None,
    ) -> Self:
        """Search for the best tree.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            The features that the tree may use, as they come.
        y : DataFrame or array of shape (n_rows, n_treatments)
            The rewards. The columns' labels name the treatments; an array's are 0, 1, ...
            `y.attrs["outcome"]`, which `RewardEstimator` sets, names the outcome in every export.
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 0 is left out.
        treatment : array-like of shape (n_rows,), optional
            What each row received. Leaves then show their counts, and one that rests on a
            treatment that hardly any of its rows received raises a `ThinSupportWarning`.
        groups : array-like of shape (n_rows,), optional
            The patient or site of each row, where one has several. Tuning keeps a group whole,
            and the intervals allow for it.
        counts : array-like of shape (n_rows,), optional
            How many like cases each row stands for. The result is as for that many independent
            rows, in tuning, leaf sizes, printed counts and intervals.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, treatment=treatment, groups=groups, counts=counts)

    def _adopt(self, training: Training, found: Found) -> Self:
        super()._adopt(training, found)
        self._fingerprint = _fingerprint(training.X)
        return self

    def _is_training_table(self, encoded: np.ndarray) -> bool:
        """Say whether these are the very rows of the fit. A loaded tree cannot tell."""
        return getattr(self, "_fingerprint", None) == _fingerprint(encoded)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags


@shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class OptimalPolicyTree(RewardTree):
    """A small tree that prescribes the treatment with the best mean reward in each leaf.

    `loss_` is the regret against each row's best treatment, as a share of that of the best single
    treatment. A tree always gains on its own training rewards, even for a placebo: ask
    `evaluate_policy` whether it helps.

    Parameters
    ----------
    maximize : bool, default=True
        Whether a higher reward is better.
    costs : mapping or sequence, optional
        The cost of each treatment in the rewards' units, such as `{"surgery": 0.05}`. It is taken
        off the rewards, or added to them when minimising. Leaves show the net rewards.
    budget : mapping, optional
        The largest share of the training weight that may get a treatment, such as
        `{"surgery": 0.3}`. One treatment at least must stay unlimited. It needs `search="anneal"`
        or `"exact"`.
    min_received : int, default=0
        A leaf may prescribe only what this many of its rows received. It needs `treatment`.
    {parameters}

    Attributes
    ----------
    treatments_ : ndarray
        The labels of the rewards' columns.
    best_single_ : object
        The best treatment to give to all training rows, among those that the limits allow.
    {attributes}
    """

    _summary_type = PolicySummary
    _labels_attribute = "treatments_"
    treatments_: np.ndarray = field(init=False)

    maximize: bool = True
    costs: Any = None
    budget: Any = None
    min_received: int = 0

    def _warn_of_leaves(self) -> None:
        if thin := self._thin_leaves():
            warn(
                f"{'; '.join(thin[:3])}{'; and more' * (len(thin) > 3)}. Such a prescription is "
                "extrapolation, not evidence. Set min_received to forbid it.",
                ThinSupportWarning,
            )

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, counts: Any = None) -> float:
        """Return the prescriptions' mean reward net of costs, negated when minimising."""
        warn_if_reordered(X, y=y, sample_weight=sample_weight, counts=counts)
        sample_weight = times_counts(sample_weight, counts, X)
        chosen = self._choices(X)
        rewards, labels = read_rewards(y, len(chosen))
        treatments = tuple(self.treatments_)
        places = positions(labels, treatments) if hasattr(y, "columns") else range(len(labels))
        if sorted(places) != list(range(len(treatments))):
            raise ValueError(
                f"The rewards must have a column for each of {listed(treatments, 20)}, but have "
                f"{listed(tuple(labels), 20)}."
            )
        net = self._net(rewards[:, np.argsort(places)], treatments)
        weight = read_weights(sample_weight, len(chosen))
        earned = net[np.arange(len(chosen)), chosen]
        return self._sign() * float(np.average(earned, weights=weight / weight.max()))

    @property
    def best_single_(self) -> Any:
        """The best treatment to give to all training rows, among those that the limits allow."""
        return self.treatments_[self._best_single()]

    def _best_single(self) -> int:
        check_is_fitted(self)
        summary: Any = self.summary_
        allowed = self._shares(tuple(self.treatments_)) == 1
        allowed &= summary.received[0] >= self.min_received
        prescribed = np.unique(self._fitted.prediction[self.tree_.leaves])
        if len(prescribed) == 1:  # the search has settled any tie
            return int(prescribed[0])
        return int(np.where(allowed, self._sign() * summary.mean[0], -np.inf).argmax())

    def _choices(self, X: Any) -> np.ndarray:
        """Return each row's prescription as a place in `treatments_`."""
        leaf = self.apply(X)
        return self._fitted.prediction[leaf]

    def _sign(self) -> int:
        if not isinstance(self.maximize, bool | np.bool_):
            raise ValueError(f"maximize must be True or False, not {self.maximize!r}.")
        return 1 if self.maximize else -1

    def _net(self, rewards: np.ndarray, labels: tuple[Any, ...]) -> np.ndarray:
        """Return the rewards net of costs."""
        with np.errstate(over="ignore"):
            net = rewards - self._sign() * by_treatment(self.costs, "costs", labels, 0.0)
        if not np.isfinite(net).all():
            raise ValueError("The rewards overflow with these costs. Give both in larger units.")
        return net

    def _shares(self, labels: tuple[Any, ...]) -> np.ndarray:
        shares = by_treatment(self.budget, "budget", labels, 1.0)
        if shares.min() < 0 or shares.max() != 1:
            raise ValueError(
                "budget must hold shares from 0 to 1, and leave one treatment unlimited for the "
                f"other rows, not {self.budget!r}."
            )
        return shares

    def _is_rationed(self) -> bool:
        return bool(self._shares(tuple(self.treatments_)).min() < 1)

    def _read_outcome(self, y: Any, weight: np.ndarray, **fit_params: Any) -> Outcome:
        rewards, labels = read_rewards(y, len(weight))
        check_number("min_received", self.min_received, 0, MAX_ROWS, whole=True)
        values = {"rewards": self._net(rewards, tuple(labels))}
        if fit_params.get("treatment") is not None:
            values["received"] = read_received(fit_params["treatment"], y, labels)
        elif self.min_received:
            raise ValueError("min_received needs fit(X, rewards, treatment=...).")
        return Outcome(values, weight, labels, outcome_name(y))

    def _task(self, outcome: Outcome) -> Task:
        rewards, received = self._sign() * outcome["rewards"], outcome.values.get("received")
        if received is not None:
            unlimited = self._shares(tuple(outcome.labels)) == 1
            most = np.bincount(received, minlength=len(unlimited))[unlimited].max()
            if most < self.min_received:
                raise ValueError(
                    f"min_received={self.min_received} allows no treatment for all rows: at most "
                    f"{most:,} received one that has no budget. Lower it."
                )
        return policy_task(rewards, outcome.weight, received, int(self.min_received))

    def _objective(self, outcome: Outcome) -> Budget | None:
        shares = self._shares(tuple(outcome.labels))
        limited = {k: float(share) for k, share in enumerate(shares) if share < 1}
        return Budget(limited) if limited else None

    def _monotone_in(self, outcome: Outcome) -> tuple[int, str]:
        if len(outcome.labels) != 2:
            raise ValueError(
                f"monotonic_cst needs two treatments, but there are {len(outcome.labels):,}. "
                "Compare two at a time, or leave it out."
            )
        if self.min_received:
            raise ValueError(
                "monotonic_cst and min_received can demand opposite treatments of one leaf. Leave "
                "one out; min_samples_leaf also keeps leaves from being thin."
            )
        return 1, phrase("The preference for ", label_name(outcome.labels, 1))

    def _summarise(self, tree: Tree, leaf: np.ndarray, outcome: Outcome) -> PolicySummary:
        received = outcome.values.get("received")
        return summarise_policy(
            tree, leaf, outcome["rewards"], outcome.weight, received, outcome.group
        )

    def _node_predictions(self, found: Found) -> np.ndarray:
        prediction = found.estimates.argmin(axis=1)
        if found.labels is not None:
            prediction[found.tree.leaves] = found.labels[found.tree.leaves]
        return prediction

    def _thin_leaves(self) -> list[str]:
        """Describe each leaf that prescribes what hardly any of its rows received."""
        summary: Any = self.summary_
        if not summary.knows_received:
            return []
        return [
            f"Leaf {leaf} prescribes {as_level(self.treatments_[k])!r}, which "
            f"{summary.received[leaf, k]:,} of its {summary.rows[leaf]:,} rows received"
            for leaf, k in zip(
                self.tree_.leaves, self._fitted.prediction[self.tree_.leaves], strict=True
            )
            if is_thin(summary.received[leaf, k], summary.rows[leaf])
        ]

    def _view(self) -> TreeView:
        view = super()._view()
        notes = [
            view.note,
            "Rewards are net of costs." * (self.costs is not None),
            "Prescriptions are held to a budget." * (self.budget is not None),
        ]
        rules = ["under the budget"] * (self.budget is not None)
        rules += ["among the treatments that enough rows received"] * bool(self.min_received)
        note = joined(notes)
        return replace(view, note=note, lower_is_better=not self.maximize, label_rules=tuple(rules))
