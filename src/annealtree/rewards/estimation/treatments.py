"""Treatments as categories or as a numeric dose, and known chances of receiving them."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from annealtree.tables.column import as_level, listed
from annealtree.tables.outcomes import read_numbers
from annealtree.tables.schema import as_pandas
from annealtree.tables.treatments import by_treatment, positions, received_columns

MAX_TREATMENTS = 100


@dataclass(frozen=True, eq=False)
class Assignment:
    """What each row received.

    Attributes
    ----------
    column : ndarray of shape (n_rows,)
        The treatment's place among the labels; for a dose, the nearest candidate's.
    closeness : ndarray of shape (n_rows, n_treatments)
        1 under the treatment received and 0 elsewhere; for a dose, a kernel that peaks at 1.
    dose : ndarray of shape (n_rows,) or None
        In standard units.
    """

    column: np.ndarray
    closeness: np.ndarray
    dose: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Assignment":
        """Return what some rows received."""
        dose = None if self.dose is None else self.dose[rows]
        return Assignment(self.column[rows], self.closeness[rows], dose)


@dataclass(frozen=True, eq=False)
class Treatments:
    """The treatments on offer. For doses, `bandwidth` is in units of `spread`."""

    labels: tuple[Any, ...]
    bandwidth: float | None = None
    centre: float = 0.0
    spread: float = 1.0
    first: Any = None  # of an ordered category, which is then the control

    @classmethod
    def infer(
        cls, column: pd.Series, doses: Any = None, bandwidth: float | None = None
    ) -> "Treatments":
        """Find the observed categories, or check the candidate doses."""
        seen = column.unique().tolist()
        if len(seen) < 2:
            raise ValueError(
                f"Every row received the treatment {as_level(seen[0])!r}, so nothing can be "
                "learnt of any other. At least two treatments must be observed."
            )
        if doses is not None:
            return cls._of_doses(column, doses, bandwidth)
        if len(seen) > MAX_TREATMENTS:
            raise ValueError(
                f"treatment has {len(seen):,} distinct values; the limit is {MAX_TREATMENTS}. "
                "For a numeric dose, name the candidates: RewardEstimator(doses=[...])."
            )
        if isinstance(column.dtype, pd.CategoricalDtype):
            labels = tuple(map(as_level, column.cat.remove_unused_categories().cat.categories))
            return cls(labels, first=labels[0] if column.cat.ordered else None)
        return cls(tuple(sorted(set(map(as_level, seen)), key=lambda v: (isinstance(v, str), v))))

    @classmethod
    def _of_doses(cls, column: pd.Series, doses: Any, bandwidth: float | None) -> "Treatments":
        dose = read_numbers(column, "With doses, treatment", len(column))
        if np.ndim(doses) != 1 or not 2 <= len(doses) == len(set(doses)) <= MAX_TREATMENTS:
            raise ValueError(
                f"doses must list 2 to {MAX_TREATMENTS} different numbers, not {doses!r}."
            )
        given = pd.Series(doses)
        levels = read_numbers(given, "doses", len(given))
        spread = float(dose.std())
        bandwidth = bandwidth or len(dose) ** -0.2
        gaps = np.abs(dose[:, None] - levels).min(axis=0)
        if gaps.max() > 3 * bandwidth * spread:
            raise ValueError(
                f"No row received a dose near {levels[gaps.argmax()]:g}; the doses given run from "
                f"{dose.min():g} to {dose.max():g}. Check the units, or drop it from doses."
            )
        labels = given.tolist() if given.dtype.kind in "iu" else levels.tolist()
        return cls(tuple(labels), bandwidth, float(dose.mean()), spread)

    @property
    def are_doses(self) -> bool:
        """Whether the labels are candidate doses."""
        return self.bandwidth is not None

    def standardise(self, dose: Any) -> np.ndarray:
        """Return doses in standard units, rounded so that mg and g give the same bits."""
        return np.round((np.asarray(dose, dtype=np.float64) - self.centre) / self.spread, 8)

    def assign(self, column: pd.Series) -> Assignment:
        """Describe what each row received."""
        places = received_columns(column, self.labels, self.are_doses)
        if self.bandwidth is None:
            return Assignment(places, np.eye(len(self.labels))[places])
        dose = self.standardise(column)
        return Assignment(places, np.exp(-(self.distances(dose) ** 2) / 2), dose)

    def distances(self, dose: np.ndarray) -> np.ndarray:
        """Return how many bandwidths each standardised dose lies above each candidate."""
        return (dose[:, None] - self.standardise(self.labels)) / self.bandwidth

    def known_propensity(self, given: Any, assignment: Assignment) -> np.ndarray:
        """Return a trial's chances of each treatment, of shape (n_rows, n_treatments)."""
        if self.are_doses:
            raise ValueError(
                "With doses, propensity must be None or 'constant' (the dose was given at random)."
            )
        shape = assignment.closeness.shape
        if isinstance(given, Real) and shape[1] == 2:
            given = [1 - float(given), given]
        elif np.shape(given) == shape[:1] != (2,) and shape[1] == 2:
            second = read_numbers(given, "propensity", shape[0])
            given = np.column_stack([1 - second, second])
        if isinstance(given := as_pandas(given), pd.DataFrame):
            places = positions(given.columns, self.labels)
            if sorted(places) != list(range(shape[1])):
                raise ValueError(f"propensity needs a column for each of {listed(self.labels)}.")
            given = given.iloc[:, np.argsort(places)]
        if np.ndim(given) == 2:
            chances = np.asarray(given, dtype=np.float64)
            if chances.shape != shape:
                raise ValueError(f"propensity must have shape {shape}, not {chances.shape}.")
        else:
            chances = np.tile(by_treatment(given, "propensity", self.labels, 0.0), (shape[0], 1))
        sound = (chances >= 0).all(axis=1) & (np.abs(chances.sum(axis=1) - 1) < 0.011)
        sound &= chances[np.arange(shape[0]), assignment.column] > 0
        if not sound.all():
            row = sound.argmin()
            raise ValueError(
                f"propensity is {chances[row].tolist()} at row {row} (counting from 0). The "
                "chances must sum to 1, and that of the treatment received must be above 0."
            )
        return chances
