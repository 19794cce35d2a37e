"""The error of our effect tree and of econml's, against known effects, at 8 leaves or 7 terms.

The rewards are kept in runs/effects. Delete it after changing how they are made.
"""

import time
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from annealtree import OptimalEffectTree, RewardEstimator
from annealtree.study import paths
from benchmarks.common import collect
from benchmarks.effects import planted
from benchmarks.heldout import packages
from benchmarks.heldout.tables import ACIC

N_LEAVES, N_PLANTED, N_TRUTH, N_CAUSAL_TREES = 8, 1000, 5000, 200
PLANTED = [
    f"{effect} on {baseline}" for effect in planted.EFFECTS for baseline in planted.BASELINES
]
OURS = {
    "ours": {"max_leaves": N_LEAVES},
    "ours, slopes": {"slopes": True, "max_terms": N_LEAVES - 1},
}
THEIRS = ("econml", "econml, our inner models")


def load(table: str, seed: int) -> tuple[planted.Study, planted.Study]:
    """Return the training rows, and others whose true effects judge."""
    if table in PLANTED:
        shapes, own = table.split(" on "), [seed, PLANTED.index(table)]
        return tuple(planted.confounded(n, [*own, n], *shapes) for n in (N_PLANTED, N_TRUTH))
    problem, n_rows = ACIC[table]
    X, known = packages.acic(problem)
    given, effect = known["z"].to_numpy(), (known["mu1"] - known["mu0"]).to_numpy()
    outcome = np.where(given, known["y1"], known["y0"])
    parts = np.split(np.random.default_rng([problem, seed]).permutation(len(X)), [n_rows])
    return tuple(planted.Study(X.iloc[r], given[r], outcome[r], effect[r]) for r in parts)


@Memory(paths.RUNS / "effects", verbose=0).cache
def inner(table: str, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the default rewards, and each row's expected outcome and chance of treatment."""
    found = RewardEstimator(n_jobs=1, random_state=seed).fit(*load(table, seed)[0][:3])
    expected = (found.expected_ * found.propensities_).sum(axis=1)
    return found.rewards_, np.column_stack([expected, found.propensities_[1]])


class _GivenOutcome(RegressorMixin, BaseEstimator):
    """Reads our cross-fitted expected outcome from the last column but one."""

    def fit(self, table, outcome):
        return self

    def predict(self, table):
        return table[:, -2]


class _GivenChance(ClassifierMixin, BaseEstimator):
    """Reads our cross-fitted propensity from the last column."""

    def fit(self, table, treatment):
        self.classes_ = np.unique(treatment)
        return self

    def predict_proba(self, table):
        return np.column_stack([1 - table[:, -1], table[:, -1]])

    def predict(self, table):
        return self.predict_proba(table).argmax(axis=1)


def _econml(train: planted.Study, test: planted.Study, given: Any, seed: int) -> dict[str, Any]:
    """Return the effects by a causal forest, and by the tree that econml fits to that forest."""
    from econml.cate_interpreter import SingleTreeCateInterpreter
    from econml.dml import CausalForestDML

    both = pd.concat([pd.DataFrame(train.X), pd.DataFrame(test.X)])
    X, new = np.split(pd.get_dummies(both).to_numpy(float), [len(train.X)])
    models = {} if given is None else {"model_y": _GivenOutcome(), "model_t": _GivenChance()}
    forest = CausalForestDML(
        discrete_treatment=True, n_estimators=N_CAUSAL_TREES, n_jobs=1, random_state=seed, **models
    ).fit(train.outcome, train.treatment, X=X, W=given)
    tree = SingleTreeCateInterpreter(max_leaf_nodes=N_LEAVES, random_state=seed).interpret(
        forest, X
    )
    return {"tree": tree.tree_model_.predict(new), "forest": forest.effect(new)}


def measure(table: str, method: str, seed: int) -> list[dict]:
    """Return the mean squared error of the effects, over their variance."""
    (train, test), (rewards, given) = load(table, seed), inner(table, seed)
    began, terms = time.process_time(), np.nan
    if method in OURS:
        tree = OptimalEffectTree(5, n_jobs=1, random_state=seed, **OURS[method])
        effects = {"tree": tree.fit(train.X, rewards).predict(test.X)}
        terms = tree.n_splits_ + len(tree.slopes_)
    else:
        effects = _econml(train, test, None if method == THEIRS[0] else given, seed)
    about = {"terms": terms, "seconds": time.process_time() - began}
    return [
        {"model": model, "error": np.mean((effect.ravel() - test.effect) ** 2) / test.effect.var()}
        | about
        for model, effect in effects.items()
    ]


def effect_errors(n_seeds: int) -> pd.DataFrame:
    """Run every method on one draw of each table, whatever `n_seeds` is."""
    cases = [
        {"table": table, "method": method, "seed": 0}
        for table in (*PLANTED, *ACIC)
        for method in (*THEIRS, *OURS)
    ]
    return summarise(collect("effect_errors", cases, measure))


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each model's mean error, and its ratio to that of each of econml's trees."""
    errors = runs.pivot(index=["table", "seed"], columns=["method", "model"], values="error")
    tables = errors.index.get_level_values("table")
    suite = np.where(tables.isin(PLANTED), "planted", "ACIC " + tables.str.split("_").str[-1])
    parts = {"error": errors.groupby(suite).mean()}
    for rival in THEIRS:
        ratios = errors.div(errors[rival, "tree"], axis=0)
        parts[f"over {rival}"] = np.exp(np.log(ratios).groupby(suite).mean())
        parts[f"its relative error, {rival}"] = np.log(ratios).groupby(suite).sem()
        parts[f"wins over {rival}"] = (ratios < 1).groupby(suite).sum()
    return pd.concat(parts).T
