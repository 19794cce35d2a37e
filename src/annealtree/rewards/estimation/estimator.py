"""Estimate what each row's outcome would have been under every treatment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from annealtree.core.cautions import warn
from annealtree.core.checks import check_amount, check_number, is_auto
from annealtree.core.folds import deal_folds
from annealtree.estimators.leaks import warn_of_copies
from annealtree.estimators.parameters import check_labels, check_size, resolve_seed, resolve_threads
from annealtree.learners.design import TableDesign
from annealtree.rewards.estimation.checks import (
    check_giveaway,
    short_follow_up,
    warn_if_chances_misfit,
    warn_if_mostly_floored,
)
from annealtree.rewards.estimation.crossfit import (
    InnerModels,
    Observed,
    Predictions,
    corrected_rewards,
)
from annealtree.rewards.estimation.diagnostics import diagnostics_table
from annealtree.rewards.estimation.giveaways import find_giveaway
from annealtree.rewards.estimation.models import Learners
from annealtree.rewards.estimation.outcomes import Outcome
from annealtree.rewards.estimation.treatments import Treatments
from annealtree.tables.cases import refuse_counts
from annealtree.tables.chances import attach_chances
from annealtree.tables.outcomes import read_weights, warn_if_reordered, warn_of_strays
from annealtree.tables.schema import as_table
from annealtree.tables.treatments import (
    CONTROL_MARK,
    DOSE_MARK,
    OUTCOME_MARK,
    as_column,
    group_numbers,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("doubly_robust", "direct", "weighted")
_FLOOR = 0.02


class RewardEstimator(BaseEstimator):
    """Turn rows of features, treatment and outcome into a reward for every treatment.

    Each row's rewards come from inner models that never saw it (cross-fitting). They estimate
    causal effects only if the features hold every common cause of treatment and outcome.

    Parameters
    ----------
    method : {"doubly_robust", "direct", "weighted"}, default="doubly_robust"
        With f the outcome model and p the propensity: `f + 1[received] (y - f) / p`, `f` alone,
        or `1[received] y / p`.
    outcome_model : estimator, optional
        A regressor; a classifier for a 0/1 outcome; or for a censored one, an `OptimalSurvivalTree`
        or a scikit-survival model. It may be a pipeline, a stack or a grid search. One copy is
        fitted per treatment, or one in all with the dose as its last feature. It gets finite
        numbers: one-hot categories, and medians with a flag for missing values. By default a
        penalised line and gradient boosting learn from all rows, and a random forest for each
        treatment models what they leave. A censored outcome gets survival forests alone.
    propensity_model : estimator, optional
        A classifier, or with `doses` a regressor. By default a random forest.
    propensity : "constant", float, mapping, sequence or table, optional
        For a trial, in place of `propensity_model`: the chance of each treatment, for all rows or
        in a table with a row for each row of X. Of two treatments, that of the second in sorted
        order (or in a categorical's order) is enough.
        "constant" says that all rows had the same chances, and takes the observed shares.
    doses : sequence of float, optional
        The candidate levels of a numeric treatment. Without it, treatments are categories.
    bandwidth : float, optional
        The width of the Gaussian kernel, in standard deviations of the dose. By default
        `n_rows ** -0.2`.
    horizon : float, optional
        The time at which a censored outcome is judged.
    survival_reward : {"probability", "mean_time"}, default="probability"
        The chance of being free of the event at the horizon, or the mean such time until it.
    cause : int, optional
        The event of interest, where "event" is 0 for censored and 1, 2, ... for competing causes.
        A row that ends in another cause counts as free of this one until the horizon.
    min_propensity : float or "auto", default="auto"
        Estimated propensities are raised to this floor. A trial's chances are not. "auto" is 0.02,
        or for a rare treatment a tenth of its share of the rows.
    n_folds : int, default=5
    n_estimators : int, default=100
        The trees in each default forest.
    n_jobs : int, default=-1
        Threads for the default forests; -1 is all cores, or a joblib worker's share of them. It
        does not change the result.
    random_state : int, RandomState or Generator, optional
        Seeds the folds, and inner models that have no seed of their own.

    Attributes
    ----------
    rewards_ : DataFrame of shape (n_rows, n_treatments)
        The cross-fitted rewards. Outside a trial, doubly robust ones carry the propensities in
        their `attrs`, for `OptimalEffectTree`.
    expected_ : DataFrame of shape (n_rows, n_treatments)
        The outcome models' cross-fitted predictions; 0 for `method="weighted"`.
    propensities_ : DataFrame of shape (n_rows, n_treatments)
        Cross-fitted, before flooring. For a dose, the expected kernel, which peaks at 1.
    treatments_ : ndarray
        The labels or candidate doses.
    folds_ : ndarray of shape (n_rows,)
        Each row's fold.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Notes
    -----
    With the same models and folds, doubly robust rewards equal the scores of econml's `DRLearner`,
    except that it also caps p at one minus the floor. The inner models get a column for each of a
    category's 100 commonest levels that have 5 rows or more, so an id drops out. Weights and groups
    reach them without metadata routing, and their own folds keep groups whole.

    For a dose, `1[received]` is a Gaussian kernel, and p is its regression on X, which is floored
    even in a trial. At the end of the range the weights fit a line through the nearby doses and
    read it at the candidate, so some are negative.

    For a censored outcome, a model for each treatment gives G, the chance of still being followed.
    It uses the features where a test shows that dropout depends on them. A row corrects f for as
    long as it was followed, with each step divided by G, which is floored at 0.05. The rewards are
    unbiased if f is right, or if p and G both are. The survival forests use 50 time points.
    """

    cause: int | None = None  # for a pickle of release 0.1.0

    def __init__(
        self,
        method: str = "doubly_robust",
        *,
        outcome_model: Any = None,
        propensity_model: Any = None,
        propensity: Any = None,
        doses: Sequence[float] | None = None,
        bandwidth: float | None = None,
        horizon: float | None = None,
        survival_reward: str = "probability",
        cause: int | None = None,
        min_propensity: float | str = "auto",
        n_folds: int = 5,
        n_estimators: int = 100,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.method = method
        self.outcome_model = outcome_model
        self.propensity_model = propensity_model
        self.propensity = propensity
        self.doses = doses
        self.bandwidth = bandwidth
        self.horizon = horizon
        self.survival_reward = survival_reward
        self.cause = cause
        self.min_propensity = min_propensity
        self.n_folds = n_folds
        self.n_estimators = n_estimators
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        treatment: Any,
        outcome: Any,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        counts: None = None,
    ) -> Self:
        """Cross-fit the inner models.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            What was known before treatment. The columns may be of any kind, with values missing.
        treatment : array-like of shape (n_rows,)
            The label or the dose that each row received.
        outcome : array-like of length n_rows
            Numbers or booleans; or the columns "time" and "event", or scikit-survival's array.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as a patient or a school, share a fold.
        sample_weight : array-like of shape (n_rows,), optional
            Passed to the inner models. Rows of weight 0 get rewards, but train nothing.
        counts : None
            Not supported, since each case gets its own rewards. Repeat the rows instead.

        Returns
        -------
        self
        """
        refuse_counts(counts, "RewardEstimator")
        design, data, giveaway = self._observe(X, treatment, outcome, groups, sample_weight)
        folds, predictions, models = self._cross_fit(data, keep_models=True)
        if self.method != "direct":
            warn_if_mostly_floored(data, predictions, self._floors(data))
        for note in filter(None, [giveaway, short_follow_up(data, predictions)]):
            warn(note)
        self._design, self._data, self._predictions = design, data, predictions
        self._models = models
        self.folds_, self.n_features_in_ = folds, len(design.schema)
        self.__dict__.pop("feature_names_in_", None)
        if design.schema.named:
            self.feature_names_in_ = np.array(design.schema.names, dtype=object)
        self.rewards_ = self._reward_frame(data, predictions, X)
        self.expected_ = reward_frame(predictions.expected, data, X)
        self.propensities_ = reward_frame(predictions.propensity, data, X)
        self.treatments_ = self.rewards_.columns.to_numpy()
        return self

    def fit_predict(
        self,
        X: Any,
        treatment: Any,
        outcome: Any,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        counts: None = None,
    ) -> pd.DataFrame:
        """Return the cross-fitted rewards, a column per treatment. The arguments are `fit`'s."""
        self.fit(X, treatment, outcome, groups=groups, sample_weight=sample_weight, counts=counts)
        return self.rewards_.copy()

    def predict(self, X: Any) -> pd.DataFrame:
        """Return the expected outcome of new rows under each treatment: their direct rewards.

        It is the mean of the folds' outcome models. For the training rows use `rewards_`.
        """
        check_is_fitted(self)
        if self.method == "weighted":
            raise ValueError("method='weighted' fits no outcome model. Use 'direct' to predict.")
        matrix = self._design.matrix(X)
        return reward_frame(
            np.mean([m.expected(matrix) for m in self._models], axis=0), self._data, X
        )

    def diagnostics(self) -> pd.DataFrame:
        """Return a table of how far each treatment's rewards can be trusted.

        Returns
        -------
        DataFrame
            `rows` that received it (for a dose, nearest to it); the outcome model's held-out
            `outcome_r2`, `outcome_auc` or `harrell_c` on them; `propensity_auc`, where 0.5 looks
            like a trial and near 1 is poor overlap; `propensity_min` and `propensity_median` over
            all rows; `n_floored`, the rows whose propensity was below `min_propensity`;
            `effective_rows`, Kish's size of the weighted sample; and for a censored outcome
            `n_censored` before the horizon and `n_censoring_floored`.
        """
        check_is_fitted(self)
        modelled = self.method != "weighted"
        return diagnostics_table(self._data, self._predictions, self._floors(self._data), modelled)

    def plot_diagnostics(self) -> Figure:
        """Draw each treatment's overlap, and its outcome model against the observed outcomes."""
        from annealtree.rewards.estimation.figures import plot_diagnostics

        table = self.diagnostics()
        return plot_diagnostics(self._data, self._predictions, self._floors(self._data), table)

    def _floors(self, data: Observed) -> np.ndarray:
        """Return each treatment's least propensity. A trial needs none, unless it is of doses."""
        n_treatments = len(data.treatments.labels)
        if self.propensity is not None and self.doses is None:
            return np.zeros(n_treatments)
        if not is_auto(self.min_propensity):
            return np.full(n_treatments, float(self.min_propensity))
        if self.doses is not None:
            return np.full(n_treatments, _FLOOR)
        shares = np.average(data.assignment.closeness, axis=0, weights=data.weight)
        return np.minimum(shares / 10, _FLOOR)

    def _observe(
        self, X: Any, treatment: Any, outcome: Any, groups: Any, sample_weight: Any
    ) -> tuple[TableDesign, Observed, str]:
        """Check the parameters and the data. The text names any feature that rules out overlap."""
        self._check_parameters()
        table = as_table(X)
        check_size(*table.shape)
        warn_if_reordered(
            X,
            treatment=treatment,
            outcome=outcome,
            groups=groups,
            sample_weight=sample_weight,
            propensity=self.propensity,
        )
        n_rows = len(table)
        weight = read_weights(sample_weight, n_rows)
        column = as_column(treatment, "treatment", n_rows)
        treatments = Treatments.infer(column, self.doses, self.bandwidth)
        check_labels(n_rows, len(treatments.labels))
        assignment = treatments.assign(column)
        read = Outcome.read(outcome, n_rows, self.horizon, self.survival_reward, self.cause)
        if not read.censored:
            warn_of_strays(read.value, weight, "outcome")
        if read.censored and not treatments.are_doses:
            for k, label in enumerate(treatments.labels):
                arm = read.take((assignment.column == k) & (weight > 0))
                arm.check_followed(f"No row that received {label!r}")
        self._learners().check(read, treatments.are_doses)
        known = None
        if self.propensity is not None and not isinstance(self.propensity, str):
            known = treatments.known_propensity(self.propensity, assignment)
            if self.method == "weighted" and not known.all():
                row, k = np.argwhere(known == 0)[0]
                raise ValueError(
                    f"propensity gives row {row} (counting from 0) no chance of "
                    f"{treatments.labels[k]!r}, so method='weighted' would call its reward 0. "
                    "Drop such rows, or use method='doubly_robust'."
                )
        design = TableDesign(table)
        encoded = design.schema.encode(table)
        warn_of_copies(design.schema, encoded, read.parts, weight)
        matrix = design.transform(encoded)
        group = group_numbers(groups, n_rows)
        data = Observed(matrix, treatments, assignment, read, weight / weight.max(), known, group)
        misfit = warn_if_chances_misfit(data, group)
        found = find_giveaway(design.schema, encoded, data)
        if misfit and found is not None and not found.copies:
            found = None  # any feature predicts the treatment better than wrong chances do
        return design, data, check_giveaway(found, self.propensity is not None, self.method)

    def _check_parameters(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {METHODS}, not {self.method!r}.")
        check_number("n_folds", self.n_folds, 2, 100, whole=True)
        check_number("n_estimators", self.n_estimators, 1, 100_000, whole=True)
        if not is_auto(self.min_propensity):
            check_number("min_propensity", self.min_propensity, 0, 0.5)
        if self.bandwidth is not None:
            check_amount("bandwidth", self.bandwidth, positive=True)
            if self.doses is None:
                raise ValueError("bandwidth is for a numeric dose. Give doses too, or neither.")
        if isinstance(self.propensity, str) and self.propensity != "constant":
            raise ValueError(f"propensity must be 'constant' or chances, not {self.propensity!r}.")
        if self.propensity is not None and self.propensity_model is not None:
            raise ValueError("Give either propensity or propensity_model, not both.")

    def _learners(self) -> Learners:
        n_threads = resolve_threads(self.n_jobs)
        return Learners(self.outcome_model, self.propensity_model, self.n_estimators, n_threads)

    def _cross_fit(
        self, data: Observed, keep_models: bool = False
    ) -> tuple[np.ndarray, Predictions, list[Any]]:
        """Return each row's fold, its predictions from the other folds, and each fold's models."""
        assert data.group is not None
        rng = np.random.RandomState(resolve_seed(self.random_state))
        folds = deal_folds(data.assignment.column, data.group, self.n_folds, rng.permutation)
        held = [np.flatnonzero(folds == k) for k in range(self.n_folds)]
        fits = self._fit_without(data, [[rows] for rows in held], rng, keep_models)
        predictions = Predictions.join([parts[0] for _, parts in fits], held)
        return folds, predictions, [models for models, _ in fits]

    def _fit_without(
        self,
        data: Observed,
        left_out: Sequence[Sequence[np.ndarray]],
        rng: np.random.RandomState,
        keep_models: bool = False,
    ) -> list[tuple[Any, list[Predictions]]]:
        """For each list of row sets, fit on all other rows and predict each of the sets."""

        def fit(sets: Sequence[np.ndarray], seed: int) -> tuple[Any, list[Predictions]]:
            train = np.ones(len(data.X), dtype=bool)
            train[np.concatenate(sets)] = False
            models = InnerModels(
                data,
                train,
                self._learners(),
                seed,
                model_outcome=self.method != "weighted",
                randomised=self.propensity is not None,
            )
            return models if keep_models else None, [models.predict(data, rows) for rows in sets]

        return list(map(fit, left_out, rng.randint(2**30, size=len(left_out)).tolist()))

    def _rewards(self, data: Observed, rows: np.ndarray, predictions: Predictions) -> np.ndarray:
        if self.method == "direct":
            return predictions.expected
        return corrected_rewards(data, rows, predictions, self._floors(data))

    def _reward_frame(self, data: Observed, found: Predictions, X: Any = None) -> pd.DataFrame:
        frame = reward_frame(self._rewards(data, np.arange(len(data.X)), found), data, X)
        if self.method == "doubly_robust" and self.propensity is None:
            attach_chances(frame, found.propensity)
        return frame


def reward_frame(values: np.ndarray, data: Observed, X: Any = None) -> pd.DataFrame:
    """Return a column a treatment, marked with what a tree needs to know, and indexed as X is."""
    index = X.index if isinstance(X, pd.DataFrame) else None
    frame = pd.DataFrame(values, index, list(data.treatments.labels), copy=True)
    if data.outcome.name:
        frame.attrs[OUTCOME_MARK] = data.outcome.name
    if data.treatments.first is not None:
        frame.attrs[CONTROL_MARK] = data.treatments.first
    if data.treatments.are_doses:
        frame.attrs[DOSE_MARK] = True
    return frame
