"""The experiments of Cynthia Rudin's talk on optimal sparse decision trees."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import StratifiedKFold

from annealtree.estimators.classifier import OptimalTreeClassifier
from annealtree.estimators.rule_list import OptimalRuleList
from annealtree.study.datasets import load_compas, load_fourclass
from annealtree.study.profile import save_csv

CRITERIA = {"error": "Accuracy", "auc": "AUC", "partial_auc": "Partial AUC"}
SEARCHES = {"exact": "proved on a grid", "anneal": "annealed on all thresholds"}
_HIGH_RISK = 5  # the lowest decile that COMPAS calls medium or high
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


def _sparse_tree(params: dict[str, Any], **changes: Any) -> OptimalTreeClassifier:
    tree = OptimalTreeClassifier(criterion="error", search="exact", min_samples_leaf=1, n_jobs=1)
    return tree.set_params(
        **{key: params[key] for key in ("max_depth", "complexity")} | changes,
        random_state=params["seed"],
    )


def run_compas(params: dict[str, Any], folder: Path) -> None:
    """Cross-validate a rule list and a tree beside the COMPAS score, then fit them on all rows."""
    table = load_compas()
    X, names = compas_bands(table), np.array(["no arrest", "arrest"])
    y = pd.Series(names[table["two_year_recid"]], name="within two years")
    score = names[(table["decile_score"] >= _HIGH_RISK).astype(int)]
    models: dict[str, Any] = {
        "rule list": OptimalRuleList(params["complexity"], random_state=params["seed"]),
        "sparse tree": _sparse_tree(params),
    }
    folds, rows = StratifiedKFold(params["n_folds"], shuffle=True, random_state=params["seed"]), []
    for fold, (train, test) in enumerate(folds.split(X, y)):
        truth = y.iloc[test]
        rows.append((fold, "COMPAS score", (score[test] == truth).mean(), np.nan, None))
        for name, model in models.items():
            fitted = clone(model).fit(X.iloc[train], y.iloc[train])
            size = fitted.n_rules_ if name == "rule list" else fitted.n_splits_
            rows.append((fold, name, fitted.score(X.iloc[test], truth), size, fitted.optimal_))
    columns = ["fold", "model", "accuracy", "size", "proved"]
    save_csv(pd.DataFrame(rows, columns=columns), folder / "compas.csv")
    for name, model in models.items():
        model.fit(X, y).save(folder / f"compas_{name.replace(' ', '_')}.json")


def as_searched(X: pd.DataFrame, search: str) -> pd.DataFrame:
    """Return FourClass's points as a search sees them: for a proof, at their grid cell's centre."""
    return (X // _GRID_STEP + 0.5) * _GRID_STEP if search == "exact" else X


def run_fourclass(params: dict[str, Any], folder: Path) -> None:
    """Fit a tree for each objective, and score every tree by all three on its training rows."""
    data, settings = load_fourclass(), params["fourclass"]
    max_fpr, rows, curves = settings["max_fpr"], [], []
    for search in SEARCHES:
        X = as_searched(data.X, search)
        for criterion in CRITERIA:
            tree = _sparse_tree(params, **settings, search=search, criterion=criterion)
            tree.fit(X, data.y).save(folder / f"fourclass_{search}_{criterion}.json")
            risk = tree.predict_proba(X)[:, 1]
            # scikit-learn rescales a partial area so that chance is a half; this undoes that.
            rescaled = roc_auc_score(data.y, risk, max_fpr=max_fpr)
            keys = {"search": search, "criterion": criterion}
            scores = {
                "accuracy": tree.score(X, data.y),
                "auc": roc_auc_score(data.y, risk),
                "partial_auc": max_fpr / 2 + (2 * rescaled - 1) * (1 - max_fpr / 2),
            }
            rows.append(keys | scores | {"splits": tree.n_splits_, "proved": tree.optimal_})
            fpr, tpr, _ = roc_curve(data.y, risk)
            curves.append(pd.DataFrame(keys | {"fpr": fpr, "tpr": tpr}))
    save_csv(pd.DataFrame(rows), folder / "fourclass.csv")
    save_csv(pd.concat(curves), folder / "fourclass_roc.csv")


def run_scaling(params: dict[str, Any], folder: Path) -> None:
    """Time proofs without a depth limit against rows and features, in seconds of one core."""
    table, sizes = load_compas().sample(frac=1, random_state=params["seed"]), params["scaling"]
    X, y, limit = compas_bits(table), table["two_year_recid"], sizes["time_limit"]
    complexity = params["complexity"] / 5  # or the proofs take less time than reading the table
    models: dict[str, Any] = {
        "sparse tree": _sparse_tree(
            params, max_depth=None, complexity=complexity, time_limit=limit
        ),
        "rule list": OptimalRuleList(
            complexity, max_conditions=1, time_limit=limit, random_state=params["seed"]
        ),
    }
    shapes = [("rows", n_rows, max(sizes["features"])) for n_rows in sizes["rows"]]
    shapes += [("features", max(sizes["rows"]), n_features) for n_features in sizes["features"]]
    rows = []
    for name, model in models.items():
        model.fit(X.iloc[:50, :2], y.iloc[:50])  # compiles
        for varied, n_rows, n_features in shapes:
            began = time.process_time()
            model.fit(X.iloc[:n_rows, :n_features], y.iloc[:n_rows])
            seconds = time.process_time() - began
            rows.append((name, varied, n_rows, n_features, seconds, model.optimal_))
    columns = ["model", "varied", "rows", "features", "seconds", "proved"]
    save_csv(pd.DataFrame(rows, columns=columns), folder / "timings.csv")
