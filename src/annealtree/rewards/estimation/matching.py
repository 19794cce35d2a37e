"""Prognostic matching: pair each treated row with an untreated one of similar baseline risk."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from annealtree.core.cautions import warn
from annealtree.core.checks import check_amount, check_number
from annealtree.core.folds import deal_folds
from annealtree.estimators.leaks import warn_of_copies
from annealtree.estimators.parameters import check_size, resolve_seed
from annealtree.learners.design import TableDesign
from annealtree.rewards.estimation.balance import Measures, balance_table, measures_of
from annealtree.rewards.estimation.models import Learners, Part
from annealtree.rewards.estimation.outcomes import Outcome
from annealtree.rewards.estimation.treatments import Treatments
from annealtree.tables.column import listed
from annealtree.tables.outcomes import warn_if_reordered
from annealtree.tables.schema import as_table
from annealtree.tables.treatments import as_column, group_numbers, positions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# An optimal assignment takes a matrix of treated by untreated rows.
_MAX_CELLS = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Matching:
    """The result of `prognostic_match`. Rows are positions, as for `X.iloc`.

    Attributes
    ----------
    pairs : DataFrame
        The `treated` row, its `control` row, and the `distance` between their scores.
    unmatched : ndarray
        The treated rows that found no control.
    score : ndarray of shape (n_rows,)
        Each row's expected outcome without treatment, from a model that never saw the row.
    balance : DataFrame
        For the score and each feature or level, before and after matching: the two groups' means,
        and `smd`, their difference in pooled standard deviations of all rows before matching.
    """

    pairs: pd.DataFrame
    unmatched: np.ndarray
    score: np.ndarray
    balance: pd.DataFrame

    @property
    def rows(self) -> np.ndarray:
        """The matched rows, in order."""
        return np.union1d(self.pairs["treated"], self.pairs["control"])

    @property
    def groups(self) -> np.ndarray:
        """For each of `rows`, the treated row of its matched set: pass it on as `groups`."""
        owner = np.arange(len(self.score))
        owner[self.pairs["control"]] = self.pairs["treated"]
        return owner[self.rows]

    def __repr__(self) -> str:
        return (
            f"{self.pairs['treated'].nunique():,} treated rows matched to {len(self.pairs):,} "
            f"controls; {len(self.unmatched):,} unmatched.\n"
            + self.balance.to_string(float_format="{:.3g}".format)
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the standardised differences before and after matching."""
        from annealtree.rewards.estimation.figures import plot_balance

        return plot_balance(self.balance, ax)


def prognostic_match(
    X: Any,
    treatment: Any,
    outcome: Any,
    *,
    treated: Any = None,
    horizon: float | None = None,
    cause: int | None = None,
    model: Any = None,
    ratio: int = 1,
    caliper: float | None = None,
    n_folds: int = 5,
    groups: Any = None,
    random_state: Any = None,
) -> Matching:
    """Pair each treated row with untreated rows whose expected untreated outcome is like its own.

    The outcome model learns from the untreated alone, and is cross-fitted. No row is used twice,
    and the pairs minimise the sum of squared differences in score. That balances prognosis, not
    every feature: read `balance`. With over four million possible pairs, they are found within
    interleaved parts of the cohort.

    Parameters
    ----------
    X, treatment, outcome
        As for `RewardEstimator.fit`, with two treatments.
    treated : object, optional
        The label of the treated. It may be left out if the labels are 0 and 1, or booleans.
    horizon : float, optional
        For a censored outcome; the score is then the chance of no event by this time.
    cause : int, optional
        The event of interest among competing causes, as for `RewardEstimator`.
    model : estimator, optional
        As `RewardEstimator`'s `outcome_model`. By default a random forest.
    ratio : int, default=1
        The most controls for one treated row.
    caliper : float, optional
        The largest difference within a pair, in standard deviations of the score.
    n_folds : int, default=5
    groups : array-like of shape (n_rows,), optional
        Rows of one group share a fold.
    random_state : int, RandomState or Generator, optional

    Returns
    -------
    Matching
        `X.iloc[matching.rows]` is the matched cohort.
    """
    check_number("ratio", ratio, 1, 100, whole=True)
    check_number("n_folds", n_folds, 2, 100, whole=True)
    if caliper is not None:
        check_amount("caliper", caliper, positive=True, other="None")
    table = as_table(X)
    check_size(*table.shape)
    warn_if_reordered(X, treatment=treatment, outcome=outcome, groups=groups)
    is_treated = _read_treated(as_column(treatment, "treatment", len(table)), treated)
    read = Outcome.read(outcome, len(table), horizon, cause=cause)
    read.take(~is_treated).check_followed("No untreated row")
    learners = Learners(model)
    learners.check(read)
    design = TableDesign(table)
    encoded = design.schema.encode(table)
    warn_of_copies(design.schema, encoded, read.parts, np.ones(len(table)))
    matrix = design.transform(encoded)
    rng = np.random.RandomState(resolve_seed(random_state))
    group = group_numbers(groups, len(table))
    folds = deal_folds(is_treated.astype(int), group, n_folds, rng.permutation)
    score = np.empty(len(table))
    for k in range(n_folds):
        train = np.flatnonzero((folds != k) & ~is_treated)
        if not len(train):
            raise ValueError("Too few rows or groups are untreated: some training folds have none.")
        part = Part(matrix[train], np.ones(len(train)), group[train], int(rng.randint(2**30)))
        expected = learners.fit_outcome(part, read.take(train))
        score[folds == k] = expected(matrix[folds == k])

    # Shuffled, so that ties in the score do not favour the top of the table.
    order = rng.permutation(len(table))
    standard = (score - score.mean()) / (score.std() or 1.0)
    cases, controls = order[is_treated[order]], order[~is_treated[order]]
    pairs = _match(standard, cases, controls, ratio, np.inf if caliper is None else caliper)
    if not len(pairs):
        raise ValueError(f"No treated row has a control within caliper={caliper}. Widen it.")
    pairs["distance"] = np.abs(score[pairs["treated"]] - score[pairs["control"]])
    unmatched = np.setdiff1d(cases, pairs["treated"])
    if len(unmatched):
        warn(
            f"{len(unmatched):,} of {len(cases):,} treated rows found no control, so the matched "
            "cohort does not stand for all the treated. See .unmatched.",
        )
    features = measures_of(design.schema, encoded, np.ones(len(table), dtype=bool))
    measures = [("prognostic score", score), *features]
    return Matching(pairs, unmatched, score, _balance(measures, is_treated, pairs))


def _read_treated(column: pd.Series, treated: Any) -> np.ndarray:
    labels = Treatments.infer(column).labels
    if len(labels) != 2:
        raise ValueError(
            f"Matching takes two treatments, not {listed(labels)}. Keep the rows of two of them."
        )
    if treated is None and set(labels) == {0, 1}:
        treated = 1
    place = positions([treated], labels)[0]
    if place < 0:
        raise ValueError(f"treated must say which of {listed(labels)} is the treatment.")
    return positions(column, labels) == place


def _match(
    score: np.ndarray, cases: np.ndarray, controls: np.ndarray, ratio: int, caliper: float
) -> pd.DataFrame:
    """Match in rounds, so that no row gets a second control before all have had a first."""
    cases, controls = (rows[np.argsort(score[rows], kind="stable")] for rows in (cases, controls))
    found = []
    for _ in range(ratio):
        # A large cohort is divided into parts that each span the scores, and matched within them.
        n_parts = int(np.ceil((len(cases) * len(controls) / _MAX_CELLS) ** 0.5))
        for part in range(n_parts):
            left, right = cases[part::n_parts], controls[part::n_parts]
            gap = np.abs(score[left, None] - score[right])
            refused = 1 + min(gap.shape) * gap.max(initial=0) ** 2
            i, j = linear_sum_assignment(np.where(gap <= caliper, gap**2, refused))
            found.append(np.column_stack([left[i], right[j]])[gap[i, j] <= caliper])
        controls = controls[~np.isin(controls, np.vstack(found)[:, 1])]
    pairs = pd.DataFrame(np.vstack(found), columns=["treated", "control"])
    return pairs.sort_values(["treated", "control"], ignore_index=True)


def _balance(measures: Measures, is_treated: np.ndarray, pairs: pd.DataFrame) -> pd.DataFrame:
    treated, controls = np.zeros((2, len(is_treated)))
    treated[pairs["treated"]] = 1
    # Each matched set counts once, however many controls it has.
    controls[pairs["control"]] = 1 / pairs.groupby("treated")["control"].transform("size")
    before = 1.0 * is_treated, 1.0 * ~is_treated
    return balance_table(measures, {"before": before, "after": (treated, controls)})
