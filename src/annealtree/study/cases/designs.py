"""The inputs of the designs of the thesis's chapter 6, and where their results go."""

from pathlib import Path
from typing import Any

import numpy as np

from annealtree.study.cases.cohorts import Cohort, read_cohort
from annealtree.study.profile import Profile
from annealtree.tables.outcomes import status_at_horizon


def results_folder(profile: Profile) -> Path:
    """Return the folder of the case studies' tables and trees."""
    return profile.results / "case_studies"


def open_cohort(profile: Profile, cases: dict[str, Any], design: str, key: str = "cohort") -> Any:
    """Read the cohort that a key of a design in `case_studies` names, or return None.

    It repeats the pipeline's check on sharing, which a notebook run by hand does not pass through.
    """
    if not (source := cases[design].get(key)):
        return None
    cohort = read_cohort(source, cases[design])
    if not cohort.stand_in and profile.name == "full" and not cases.get("share"):
        raise ValueError(
            f"{cohort.name} is your own cohort, and git tracks the full profile's results. Use the "
            "quick profile, or set case_studies.share to true to publish them."
        )
    return cohort


def mortality(cohort: Cohort, horizon: float) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """Return who died by the horizon, whose status is known then, and a row that describes them."""
    y = cohort.y
    died, weight = status_at_horizon(y["time"], y["event"], np.ones(len(y)), horizon)
    known = weight > 0
    if not died.any() or died[known].all():
        raise ValueError(
            f"In {cohort.name}, no patient {'outlives' if died.any() else 'has the event by'} "
            f"horizon={horizon}. Give it in the units of the cohort's times."
        )
    facts = {
        "horizon": horizon,
        "censored_before_horizon": int((~known).sum()),
        "mortality_without_them": died[known].mean(),
        "mortality_kaplan_meier": np.average(died, weights=weight),
    }
    return died, known, cohort.describe("all") | facts
