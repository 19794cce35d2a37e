"""Learn a rule for the starting dose of warfarin, and check every estimate against the truth."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from annealtree.estimators.policy import OptimalPolicyTree
from annealtree.rewards.estimation.estimator import RewardEstimator
from annealtree.rewards.evaluation.policy import evaluate_policy
from annealtree.rewards.evaluation.result import PolicyEvaluation
from annealtree.rewards.evaluation.scores import HEADLINES
from annealtree.search.settings import AnnealSearch
from annealtree.study.cases.warfarin import Records, simulate
from annealtree.study.profile import Profile, save_csv
from annealtree.validation.rivals import cart, cross_validated

# The estimates whose intervals are checked, as a `PolicyEvaluation` names them.
CHECKED = ("value", "gain", "gain_over_current")
_CART_GRID = {"max_leaf_nodes": range(2, 9), "min_samples_leaf": [5, 15, 50, 150]}


def check_estimates(evaluation: PolicyEvaluation, test: Records) -> pd.DataFrame:
    """Add two columns to the table of one tree's evaluation on `test`.

    `truth` uses the bands that these patients needed. `unadjusted` ignores confounding: it values
    a rule by the mean outcome of the patients who happened to get what it prescribes.
    """
    (tree,) = evaluation.policies
    received, outcome = test.treatment.to_numpy(), test.outcome.to_numpy()
    rules = {
        "policy": evaluation.prescribed,
        "best single treatment": tree.best_single_,
        "current practice": received,
    }
    values = pd.DataFrame(
        [(test.share_right(bands), outcome[received == bands].mean()) for bands in rules.values()],
        list(rules),
        ["truth", "unadjusted"],
    ).T
    values[HEADLINES["gain"]] = values["policy"] - values["best single treatment"]
    values[HEADLINES["gain_over_current"]] = values["policy"] - values["current practice"]
    return evaluation.table.join(values.T)


def check_effects(evaluation: PolicyEvaluation, test: Records) -> pd.DataFrame:
    """Return each leaf's effect against its next best band, with the `truth` among its patients."""
    (tree,), effects = evaluation.policies, evaluation.effects
    assert effects is not None
    right = test.true_rewards.groupby(tree.apply(test.X)).mean().reindex(effects.index.unique())
    effects = effects[~effects.index.duplicated()]
    pairs = zip(effects.index, effects["treatment"], effects["alternative"], strict=True)
    return effects.assign(truth=[right.at[leaf, a] - right.at[leaf, b] for leaf, a, b in pairs])


@dataclass(frozen=True, eq=False)
class Analysis:
    """A tree learnt from some patients, and judged on the others.

    Attributes
    ----------
    evaluation : PolicyEvaluation
        What an analyst would see. Its one policy is the tree.
    estimates, effects : DataFrame
        From `check_estimates` and `check_effects`.
    train, test : Records
    rivals : dict
        The share of the same patients to whom other rules give the right band.
    """

    evaluation: PolicyEvaluation
    estimates: pd.DataFrame
    effects: pd.DataFrame
    train: Records
    test: Records
    rivals: dict[str, float]

    def record(self) -> dict[str, float]:
        """Return the figures that are compared between runs, as one row of a table."""
        effects = self.effects.dropna(subset="effect")
        covered = effects["truth"].between(effects["effect_low"], effects["effect_high"])
        record = {
            "leaves": len(self.effects),
            "leaf_intervals": len(effects),
            "leaf_intervals_covering": int(covered.sum()),
        }
        for name in CHECKED:
            row = self.estimates.loc[HEADLINES[name]]
            record |= {f"{name}_{column}": figure for column, figure in row.items()}
        return record | self.rivals

    def share_with_all_answers(self) -> float:
        """Return the true value of the same kind of tree, fitted to the outcome of every band."""
        tree = clone(self.evaluation.policies[0]).fit(self.train.X, self.train.true_rewards)
        return self.test.share_right(tree.predict(self.test.X))


def analyse(n_train: int, seed: int, forest_trees: int = 100, effort: float = 1.0) -> Analysis:
    """Simulate the choices, learn a tree from `n_train` patients, and evaluate it on the rest.

    Unless `forest_trees` or `effort` is given, every setting is the library's default.
    """
    train, test = simulate(n_train, seed)
    estimator = RewardEstimator(n_estimators=forest_trees, random_state=seed)
    rewards = estimator.fit_predict(train.X, train.treatment, train.outcome)
    tree = OptimalPolicyTree(search=AnnealSearch(effort), random_state=seed)
    tree.fit(train.X, rewards, treatment=train.treatment)
    observed = test.X, test.treatment, test.outcome
    evaluation = evaluate_policy(tree, *observed, rewards=estimator, refit=False, random_state=seed)
    rivals = {
        "prescriber": test.treatment,
        "one_band": tree.best_single_,
        "cart": _prescribe_by_cart(train.X, rewards, test.X, seed),
    }
    return Analysis(
        evaluation,
        check_estimates(evaluation, test),
        check_effects(evaluation, test),
        train,
        test,
        {name: test.share_right(bands) for name, bands in rivals.items()},
    )


def _prescribe_by_cart(
    X: pd.DataFrame, rewards: pd.DataFrame, X_new: pd.DataFrame, seed: int
) -> np.ndarray:
    """Fit a regression tree to all the rewards, with its size cross-validated, and prescribe."""
    X = pd.get_dummies(X, dtype=float)
    X_new = pd.get_dummies(X_new, dtype=float).reindex(columns=X.columns, fill_value=0.0)
    tuned = cross_validated("policy", cart("policy", random_state=seed), _CART_GRID, X, rewards)
    return rewards.columns.to_numpy()[tuned.predict(X_new).argmax(axis=1)]


def results_folder(profile: Profile) -> Path:
    """Return the folder of the study's tables and its tree."""
    return profile.results / "warfarin"


def run(profile: Profile, params: dict[str, Any]) -> None:
    """Analyse each split at each size, and keep the first split of the largest for the figures.

    No file holds a patient's row.

    Parameters
    ----------
    params : dict
        The section `warfarin` of params.yaml.
    """
    folder, sizes = results_folder(profile), params["training_rows"][profile.name]
    effort = params["forest_trees"], params["anneal_effort"]
    runs = []
    for n_train in sizes:
        for number in range(params["splits"][profile.name]):
            analysis = analyse(n_train, params["seed"] + number, *effort)
            record = analysis.record() | {"all_answers": analysis.share_with_all_answers()}
            runs.append({"training_rows": n_train, "split": number} | record)
            print(f"{n_train:,} training rows: split {number} is done", flush=True)
            if (n_train, number) == (max(sizes), 0):
                _save(analysis, folder)
    save_csv(pd.DataFrame(runs), folder / "runs.csv")


def _save(analysis: Analysis, folder: Path) -> None:
    evaluation = analysis.evaluation
    assert evaluation.sensitivity is not None
    save_csv(analysis.estimates.reset_index(names="quantity"), folder / "estimates.csv")
    save_csv(analysis.effects.reset_index(), folder / "effects.csv")
    save_csv(evaluation.sensitivity, folder / "sensitivity.csv")
    evaluation.policies[0].save(folder / "tree.json")


def summarise(runs: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """Return each rule's mean share of right bands, and how each estimate compares with the truth.

    `runs` has a row of `Analysis.record` for each run.
    """
    rules = ["prescriber", "one_band", "cart", "tree", "all_answers"]
    shares = runs.rename(columns={"value_truth": "tree"}).filter(rules).mean()
    checks = {}
    for name in CHECKED:
        estimate, low, high, truth, unadjusted = (
            runs[f"{name}_{column}"]
            for column in ("estimate", "low", "high", "truth", "unadjusted")
        )
        checks[name] = {
            "truth": truth.mean(),
            "estimate": estimate.mean(),
            "unadjusted": unadjusted.mean(),
            "width": (high - low).mean(),
            "covering": int(truth.between(low, high).sum()),
            "above_zero": int((low > 0).sum()),
        }
    return shares, pd.DataFrame.from_dict(checks, orient="index")
