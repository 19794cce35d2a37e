"""Warfarin dosing: real patients, a simulated choice of starting dose, and so a known truth.

Each patient's stable dose is on record, so the outcome of every starting dose is known: it is in
the right band or not. An analysis sees only the outcome of the simulated choice, as it would in
observational data, and its estimates can then be checked.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from annealtree.study.datasets import load_table

BANDS = ("low", "medium", "high")
# The consortium's limits, in mg a week. Both belong to the outer bands.
_LOW_UP_TO, _HIGH_FROM = 21, 49
# The share of simulated choices made at random, so that anyone may get any band.
_AT_RANDOM = 0.3


def load_patients() -> tuple[pd.DataFrame, pd.Series]:
    """Return the features of the 5,919 patients with a stable dose, and that dose's band.

    Age is recorded by decade, and given as its middle. A gene's column counts the variant alleles,
    which lower the dose. A patient with no record of amiodarone counts as not taking it.
    """
    table = load_table("warfarin")
    dose = table["Therapeutic Dose of Warfarin"]
    stable = (table["Subject Reached Stable Dose of Warfarin"] == 1) & dose.notna()
    table, dose = table[stable].reset_index(drop=True), dose[stable].to_numpy()
    # The two VKORC1 variants are nearly always inherited together, so one stands in for the other.
    vkorc1 = table["VKORC1     -1639 consensus"].str.count("A")
    vkorc1 = vkorc1.fillna(table["VKORC1 1173 consensus"].str.count("T"))
    X = pd.DataFrame(
        {
            "age": table["Age"].str[:2].astype(float) + 5,
            "sex": table["Gender"],
            "race": table["Race (OMB)"],
            "height_cm": table["Height (cm)"],
            "weight_kg": table["Weight (kg)"],
            "amiodarone": table["Amiodarone (Cordarone)"] == 1,
            "VKORC1_variants": vkorc1.astype(float),
            "CYP2C9_variants": 2 - table["CYP2C9 consensus"].str.count(r"\*1\b").astype(float),
        }
    )
    band = (dose > _LOW_UP_TO).astype(int) + (dose >= _HIGH_FROM)
    return X, pd.Series(pd.Categorical.from_codes(band, BANDS), name="band")


def chances(X: pd.DataFrame) -> pd.DataFrame:
    """Return each patient's chance of each band under the simulated prescriber.

    The prescriber knows no genotype, and leans to a higher dose for the young and the heavy, and
    to a lower one with amiodarone. These also affect the dose needed, so they are confounders.
    """
    lean = ((X["weight_kg"] - 75) / 20).fillna(0) - ((X["age"] - 65) / 15).fillna(0)
    lean = (lean - X["amiodarone"]).to_numpy()
    preferred = softmax(np.column_stack([-lean, np.ones(len(X)), lean]), axis=1)
    mixed = (1 - _AT_RANDOM) * preferred + _AT_RANDOM / len(BANDS)
    return pd.DataFrame(mixed, X.index, BANDS)


@dataclass(frozen=True, eq=False)
class Records:
    """Patients with a simulated starting dose.

    Attributes
    ----------
    X : DataFrame
    treatment : Series
        The band that the simulated prescriber chose.
    needed : Series
        The band of the real stable dose. It is for checking an analysis, which must not see it.
    """

    X: pd.DataFrame
    treatment: pd.Series
    needed: pd.Series

    @property
    def outcome(self) -> pd.Series:
        """Whether the chosen band was the right one."""
        return (self.treatment == self.needed).rename("right")

    @property
    def true_rewards(self) -> pd.DataFrame:
        """The outcome under every band: 1 for the right one, and 0 for the others."""
        return pd.DataFrame({band: self.needed == band for band in BANDS}, dtype=float)

    def share_right(self, bands: Any) -> float:
        """Return the true value of prescribing these bands, or this one band to all."""
        return float(np.mean(self.needed.to_numpy() == np.asarray(bands)))


def simulate(n_train: int, seed: int) -> tuple[Records, Records]:
    """Choose a band for every patient, and split them at random into training and test rows."""
    X, needed = load_patients()
    if not 0 < n_train < len(X):
        raise ValueError(f"The training rows must number from 1 to {len(X) - 1:,}, not {n_train}.")
    rng = np.random.default_rng(seed)
    chosen = rng.multinomial(1, chances(X).to_numpy()).argmax(axis=1)
    treatment = pd.Series(pd.Categorical.from_codes(chosen, BANDS), name="band")
    train, test = (
        Records(X.iloc[rows], treatment.iloc[rows], needed.iloc[rows])
        for rows in np.split(rng.permutation(len(X)), [n_train])
    )
    return train, test
