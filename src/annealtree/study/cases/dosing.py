"""Check the estimates of a rule for the starting dose of warfarin against the truth."""

from pathlib import Path

import numpy as np
import pandas as pd

from annealtree.rewards.evaluation.result import PolicyEvaluation
from annealtree.rewards.evaluation.scores import HEADLINES
from annealtree.study.cases.warfarin import Records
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


def record(evaluation: PolicyEvaluation, test: Records) -> dict[str, float]:
    """Return an evaluation's estimates beside the truth, as one row of a table."""
    leaves, estimates = check_effects(evaluation, test), check_estimates(evaluation, test)
    effects = leaves.dropna(subset="effect")
    covered = effects["truth"].between(effects["effect_low"], effects["effect_high"])
    row: dict[str, float] = {
        "leaves": len(leaves),
        "leaf_intervals": len(effects),
        "leaf_intervals_covering": int(covered.sum()),
    }
    for name in CHECKED:
        row |= {f"{name}_{end}": figure for end, figure in estimates.loc[HEADLINES[name]].items()}
    return row


def prescribe_by_cart(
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


def save_evaluation(evaluation: PolicyEvaluation, test: Records, folder: Path) -> None:
    """Save the tree and the tables that the figures show. No file holds a patient's row."""
    assert evaluation.sensitivity is not None
    estimates = check_estimates(evaluation, test).reset_index(names="quantity")
    save_csv(estimates, folder / "estimates.csv")
    save_csv(check_effects(evaluation, test).reset_index(), folder / "effects.csv")
    save_csv(evaluation.sensitivity, folder / "sensitivity.csv")
    evaluation.policies[0].save(folder / "tree.json")


def summarise(runs: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """Return each rule's mean share of right bands, and how each estimate compares with the truth.

    `runs` has a row of `record` for each run, with the shares of the other rules.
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
