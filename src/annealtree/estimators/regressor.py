"""The regression tree."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from annealtree.core.checks import check_number
from annealtree.core.intervals import per_exposure
from annealtree.estimators.base import BaseOptimalTree, Outcome, name_of, shared_docs
from annealtree.estimators.model import weighty
from annealtree.explain.words import visible
from annealtree.tables.cases import times_counts
from annealtree.tables.outcomes import (
    read_exposure,
    read_numbers,
    read_weights,
    warn_if_reordered,
    warn_of_strays,
)
from annealtree.tables.schema import as_table
from annealtree.tasks.regression import (
    RegressionSummary,
    deviance_task,
    squared_error_task,
    summarise_regression,
)

if TYPE_CHECKING:
    from annealtree.core.tree import Tree
    from annealtree.search.request import Found
    from annealtree.tasks.base import Task

# The variance grows as this power of the mean. None stands for `tweedie_power`.
_POWERS = {"squared_error": 0.0, "poisson": 1.0, "gamma": 2.0, "tweedie": None}


@shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class OptimalTreeRegressor(RegressorMixin, BaseOptimalTree):
    """A small regression tree, optimised as a whole.

    `y` is one number a row. `loss_` is the criterion as a share of that of one leaf.

    Parameters
    ----------
    {parameters}
    criterion : {"squared_error", "poisson", "gamma", "tweedie"}, default="squared_error"
        The last three are deviances, under which larger amounts may vary more, and predictions are
        above 0. "poisson" is for counts, "gamma" for costs that are all above 0, and "tweedie" for
        costs that are often 0. None takes a negative `y`.
    tweedie_power : float, default=1.5
        Under "tweedie", the variance grows as this power of the mean: from 1 (as under "poisson")
        to 2 (as under "gamma").

    Attributes
    ----------
    {attributes}
    """

    _summary_type = RegressionSummary
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"exposure": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"exposure": True}

    criterion: str = "squared_error"
    tweedie_power: float = 1.5

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        counts: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Search for the best tree.

        Parameters
        ----------
        X, sample_weight, groups, counts
            As for `OptimalTreeClassifier.fit`.
        y : array-like of shape (n_rows,)
        exposure : array-like of shape (n_rows,), optional
            What each row's `y` is the total over, such as its years at risk, or for a cost its
            number of claims. `predict` then gives the rate for one unit, and a row counts in
            proportion to its exposure. It needs a deviance as the `criterion`. A row without
            exposure is left out, and its `y` must be 0.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, groups=groups, counts=counts, exposure=exposure)

    def _power(self) -> float:
        """Check the criterion, and return the power of the mean that the variance grows as."""
        if not isinstance(self.criterion, str) or self.criterion not in _POWERS:
            raise ValueError(f"criterion must be one of {list(_POWERS)}, not {self.criterion!r}.")
        check_number("tweedie_power", self.tweedie_power, 1, 2)
        power = _POWERS[self.criterion]
        return float(self.tweedie_power) if power is None else power

    def _read_totals(
        self, y: Any, weight: np.ndarray, exposure: Any
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Check y and any exposure. Return them, and weights that are 0 without exposure."""
        power, values = self._power(), read_numbers(y, "y", len(weight))
        if power and (values < 0).any():
            raise ValueError(
                f"y is negative at row {(values < 0).argmax()} (counting from 0), which "
                f"criterion={self.criterion!r} cannot take. Correct such rows, or use "
                "'squared_error'."
            )
        if exposure is not None:
            if not power:
                raise ValueError(
                    "exposure needs criterion='poisson', 'tweedie' or 'gamma'. For the squared "
                    "error of a rate, give y / exposure as y, and exposure as sample_weight."
                )
            exposure = read_exposure(exposure, values, weight)
            weight = weight * weighty(per_exposure(values, weight, exposure)[1])
        if power == 2 and (zero := (values == 0) & (weight > 0)).any():
            raise ValueError(
                f"y is 0 at row {zero.argmax()} (counting from 0), but the gamma deviance needs "
                "amounts above 0. Use criterion='tweedie', with tweedie_power below 2."
            )
        return values, exposure, weight

    def _read_outcome(self, y: Any, weight: np.ndarray, **fit_params: Any) -> Outcome:
        totals, exposure, weight = self._read_totals(y, weight, fit_params.get("exposure"))
        if self._power() and not totals[weighty(weight)].any():
            raise ValueError(
                f"y is 0 in every row of positive weight, but criterion={self.criterion!r} needs "
                "some above 0."
            )
        if float(totals.max()) - float(totals.min()) == np.inf:
            raise ValueError("The range of y overflows a float. Divide y by a large number.")
        warn_of_strays(totals, weight, "y")
        if exposure is None:
            return Outcome({"y": totals}, weight, name=name_of(y))
        values = {"y": totals, "exposure": exposure}
        values["rate"] = per_exposure(totals, weight, exposure)[0]
        name = rate_name(y, fit_params["exposure"])
        return Outcome(values, weight, name=name, note=f"Predictions are rates: {visible(name)}.")

    def _task(self, outcome: Outcome) -> Task:
        y, weight, power = outcome["y"], outcome.weight, self._power()
        if "exposure" in outcome.values:
            y, weight = per_exposure(y, weight, outcome["exposure"])
        return deviance_task(y, weight, power) if power else squared_error_task(y, weight)

    def _summarise(self, tree: Tree, leaf: np.ndarray, outcome: Outcome) -> RegressionSummary:
        how = outcome.group, self._power() > 0, outcome.values.get("exposure")
        return summarise_regression(tree, leaf, outcome["y"], outcome.weight, *how)

    def _require_exposure(self, exposure: Any) -> None:
        check_is_fitted(self)
        if exposure is None and getattr(self.summary_, "exposure", None) is not None:
            raise ValueError(
                "This tree was fitted with exposure, so give exposure= here too, or exposure=1 if "
                "every row has one unit. In scikit-learn's cross-validation, first call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        counts: Any = None,
        exposure: Any = None,
    ) -> float:
        """Return R squared: with `exposure`, that of the rates, each weighted by its exposure."""
        self._require_exposure(exposure)
        warn_if_reordered(X, y=y, sample_weight=sample_weight, counts=counts, exposure=exposure)
        weight = times_counts(sample_weight, counts, X)
        if exposure is not None:
            weight = read_weights(weight, len(as_table(X)))
            totals, exposure, weight = self._read_totals(y, weight, exposure)
            y, weight = per_exposure(totals, weight, exposure)
        return super().score(X, y, weight)

    def _node_predictions(self, found: Found) -> np.ndarray:
        return found.estimates[:, 0]


def rate_name(y: Any, exposure: Any) -> str:
    """Name a rate after its two columns, as in "claims per unit of years"."""
    return f"{name_of(y) or 'outcome'} per unit of {name_of(exposure) or 'exposure'}"
