"""The features and objectives of Cynthia Rudin's talk on optimal sparse decision trees."""

import numpy as np
import pandas as pd

CRITERIA = {"error": "Accuracy", "auc": "AUC", "partial_auc": "Partial AUC"}
SEARCHES = {"exact": "proved on a grid", "anneal": "annealed on all thresholds"}
_GRID_STEP = 25


def compas_bands(table: pd.DataFrame) -> pd.DataFrame:
    """Return the features in the bands that the talk's models use. Race is left out."""

    def bands(column: str, edges: list[int], names: list[str]) -> pd.Series:
        return pd.cut(table[column], [-np.inf, *edges, np.inf], labels=names)

    return pd.DataFrame(
        {
            "sex": table["sex"],
            "age": bands("age", [20, 22, 25, 45], ["18-20", "21-22", "23-25", "26-45", "46+"]),
            "priors": bands("priors_count", [0, 1, 3], ["0", "1", "2-3", "4+"]),
            "juvenile record": table.filter(like="juv_").sum(axis=1) > 0,
            "felony charge": table["c_charge_degree"] == "F",
        }
    )


def compas_bits(table: pd.DataFrame) -> pd.DataFrame:
    """Return 20 binary features, so ordered that the first few already cover age and priors."""
    bits = {}
    for age, priors in zip((26, 21, 46, 23, 30, 35, 40), (4, 2, 1, 3, 6, 9, 13), strict=True):
        bits[f"age < {age}"] = table["age"] < age
        bits[f"priors < {priors}"] = table["priors_count"] < priors
    others = {name: table[name] > 0 for name in table.filter(like="juv_")}
    others |= {"male": table["sex"] == "Male", "felony": table["c_charge_degree"] == "F"}
    return pd.DataFrame(bits | others | {"age < 55": table["age"] < 55})


def as_searched(X: pd.DataFrame, search: str) -> pd.DataFrame:
    """Return FourClass's points as a search sees them: for a proof, at their grid cell's centre."""
    return (X // _GRID_STEP + 0.5) * _GRID_STEP if search == "exact" else X
