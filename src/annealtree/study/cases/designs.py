"""The designs of the thesis's chapter 6, on whichever cohorts params.yaml names.

Each function fits the study's four methods under each limit on leaves. It saves its tables, and
the trees under the first limit, from which `case_figures` draws.
"""

import math
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from annealtree.rewards.estimation.estimator import RewardEstimator
from annealtree.rewards.estimation.matching import prognostic_match
from annealtree.rewards.evaluation.policy import evaluate_policy
from annealtree.study.cases.cohorts import Cohort, Indicators, read_cohort
from annealtree.study.data.splits import draw_rows
from annealtree.study.experiments.protocol import METHODS, fit_method, score_method
from annealtree.study.profile import Profile, save_csv
from annealtree.tables.outcomes import status_at_horizon

# Training, validation and test rows are 70:15:15 (section 6.1.1).
_TEST = 0.15
_HOLDOUT = 15 / 85
# Section 6.2.1 does not say how it tunes, so this is the 35:15 of section 4.3.1.
_POLICY_HOLDOUT = 15 / 50
_READABLE_LEAVES = 8


def results_folder(profile: Profile) -> Path:
    """Return the folder of the case studies' tables and trees."""
    return profile.results / "case_studies"


def run_sarcoma(profile: Profile, params: dict[str, Any]) -> None:
    """Predict death by the horizon (section 6.1) and survival (6.3), on the same splits.

    Parameters
    ----------
    params : dict
        The section `case_studies` of params.yaml.
    """
    design, folder = params["sarcoma"], results_folder(profile)
    cohort = read_cohort(design["cohort"], design)
    _refuse_to_publish(profile, params, cohort)
    X, y = Indicators(cohort.X)(cohort.X), cohort.y
    died, weight = status_at_horizon(y["time"], y["event"], np.ones(len(y)), design["horizon"])
    known = weight > 0
    if not died.any() or died[known].all():
        raise ValueError(
            f"In {cohort.name}, no patient {'outlives' if died.any() else 'has the event by'} "
            f"horizon={design['horizon']}. Give it in the units of {design['time']!r}."
        )
    status = {
        "horizon": design["horizon"],
        "censored_before_horizon": int((~known).sum()),
        "mortality_without_them": died[known].mean(),
        "mortality_kaplan_meier": np.average(died, weights=weight),
    }
    save_csv(pd.DataFrame([_describe(cohort, "all") | status]), folder / "sarcoma_cohort.csv")

    runs = []
    labels = np.where(died, "died", "alive")
    designs = {"classification": (labels, known), "survival": (y, np.ones(len(y), dtype=bool))}
    splits, limits = range(params["splits"][profile.name]), _leaf_limits(profile, params)
    for limit, number, task, method in product(limits, splits, designs, METHODS):
        outcome, usable = designs[task]
        train, test = (r[usable[r]] for r in draw_rows(len(y), _TEST, params["seed"], number))
        X_train, X_test = X.iloc[train], X.iloc[test]
        tree = fit_method(
            task,
            method,
            X_train,
            outcome[train],
            max_depth=_depth_under(limit, design[f"{task}_depth"]),
            min_leaf=design["min_samples_leaf"],
            holdout=_HOLDOUT,
            seed=params["seed"] + number,
            max_leaves=limit,
            **_effort(params),
        )
        found = score_method(task, tree, X_train, outcome[train], X_test, outcome[test])
        run = {"design": task, "max_leaves": limit, "split": number, "method": method}
        runs.append(run | {"n_splits": tree.n_splits_} | found)
        if (limit, number) == (limits[0], 0):
            tree.save(folder / f"{task}_{method}.json")
    save_csv(pd.DataFrame(runs), folder / "sarcoma_scores.csv")


def run_gist(profile: Profile, params: dict[str, Any]) -> None:
    """Match, fit a survival forest per treatment, and find a policy (section 6.2).

    The thesis stops at the training rewards. If `validation` names a second cohort, each tree is
    then scored there by doubly robust rewards, which took no part in fitting or choosing it.
    """
    design, folder, seed = params["gist"], results_folder(profile), params["seed"]
    if unknown := sorted(set(design["required_features"]) - set(design["features"])):
        raise ValueError(f"In params.yaml, the required_features {unknown} are not in features.")
    cohort = read_cohort(design["cohort"], design)
    second = read_cohort(design["validation"], design) if design.get("validation") else None
    _refuse_to_publish(profile, params, cohort, second)
    encode = Indicators(cohort.X)
    X_second = None if second is None else encode(second.X)

    matching = prognostic_match(
        cohort.X,
        cohort.treatment,
        cohort.y,
        treated=design.get("treated"),
        horizon=design["horizon"],
        random_state=seed,
    )
    # The last rows tune the complexity, so the order is random, with each pair kept together.
    pairs = matching.pairs[["treated", "control"]].to_numpy()
    matched = cohort.take(np.random.default_rng(seed).permutation(pairs).ravel())
    n_trees = params.get("forest_trees", 100)
    models = {"horizon": design["horizon"], "n_estimators": n_trees, "random_state": seed}
    forests = RewardEstimator("direct", **models)
    given = _labels(matched, design["treatment"])
    groups = np.arange(len(pairs)).repeat(2)
    rewards = forests.fit_predict(matched.X, given, matched.y, groups=groups)

    cohorts = [_describe(cohort, "before matching"), _describe(matched, "matched")]
    cohorts += [] if second is None else [_describe(second, "validation")]
    save_csv(pd.DataFrame(cohorts), folder / "gist_cohorts.csv")
    save_csv(matching.balance.reset_index(), folder / "gist_balance.csv")
    save_csv(forests.diagnostics().reset_index(), folder / "gist_forests.csv")

    X, runs, leaves = encode(matched.X), [], []
    limits, verdicts = _leaf_limits(profile, params), {}
    for limit, method in product(limits, METHODS):
        run, tree = _choose_policy(method, limit, X, rewards, encode, profile.name, params)
        # Taking the same splits again, now with the treatments, adds their counts to the leaves.
        tree._adopt(tree._prepare(X, rewards, treatment=given), tree._fitted.found)
        if shown := limit == limits[0]:
            tree.save(folder / f"policy_{method}.json")
        if second is not None:
            # Methods often agree on the policy, and each evaluation fits its own forests.
            policy = tree.export_rules()[["rule", "prediction"]].to_csv()
            if policy not in verdicts:
                scorer = RewardEstimator("doubly_robust", **models)
                observed = X_second, _labels(second, design["treatment"]), second.y
                verdicts[policy] = evaluate_policy(tree, *observed, rewards=scorer, refit=False)
            verdict = verdicts[policy]
            for name in ("value", "gain", "gain_over_current"):
                low, high = getattr(verdict, f"{name}_interval")
                run |= {name: getattr(verdict, name), f"{name}_low": low, f"{name}_high": high}
            if shown:
                leaves.append(pd.DataFrame(verdict.leaves).assign(method=method))
        runs.append(run | {"best_single": rewards.mean().max()})
    save_csv(pd.DataFrame(runs), folder / "gist_scores.csv")
    if leaves:
        table = pd.concat(leaves).set_index("method").reset_index()
        save_csv(table, folder / "gist_leaves.csv")


def _refuse_to_publish(profile: Profile, params: dict[str, Any], *cohorts: Cohort | None) -> None:
    """Repeat the pipeline's check, which a notebook that is run by hand does not pass through."""
    own = [cohort.name for cohort in cohorts if cohort and not cohort.stand_in]
    if own and profile.name == "full" and not params.get("share"):
        raise ValueError(
            f"{own[0]} is your own cohort, and git tracks the full profile's results. Use the "
            "quick profile, or set case_studies.share to true to publish them."
        )


def _choose_policy(
    method: str,
    max_leaves: int | None,
    X: pd.DataFrame,
    rewards: pd.DataFrame,
    encode: Indicators,
    profile: str,
    params: dict[str, Any],
) -> tuple[dict[str, Any], Any]:
    """Of the trees that use every required feature, or failing those of all, take the best."""
    design, candidates = params["gist"], []
    depths = dict.fromkeys(_depth_under(max_leaves, depth) for depth in design["depths"][profile])
    for depth, share in product(depths, design["leaf_shares"][profile]):
        min_leaf = max(round(share * len(X)), 1)
        tree = fit_method(
            "policy",
            method,
            X,
            rewards,
            max_depth=depth,
            min_leaf=min_leaf,
            holdout=_POLICY_HOLDOUT,
            seed=params["seed"],
            max_leaves=max_leaves,
            **_effort(params),
        )
        run = {
            "max_leaves": max_leaves,
            "method": method,
            "max_depth": depth,
            "min_leaf": min_leaf,
            "n_splits": tree.n_splits_,
            "uses_required": set(design["required_features"]) <= encode.used_by(tree),
            "thesis_score": tree.score(X, rewards),
        }
        candidates.append((run, tree))
    return max(
        candidates, key=lambda c: (c[0]["uses_required"], c[0]["thesis_score"], -c[0]["n_splits"])
    )


def _labels(cohort: Cohort, name: str) -> pd.Series:
    """Return the treatments, with codes spelt out so that a leaf does not prescribe just "1"."""
    given = pd.Series(cohort.treatment).infer_objects()
    if pd.api.types.is_numeric_dtype(given):
        return given.map(lambda code: f"{name} = {float(code):g}")
    return given


def _leaf_limits(profile: Profile, params: dict[str, Any]) -> list[int | None]:
    """Return the limits on leaves. None is the thesis's design, which limits only the depth."""
    if "leaf_limits" not in params:
        return [_READABLE_LEAVES]
    limits = params["leaf_limits"][profile.name]
    if not (
        isinstance(limits, list)
        and limits
        and all(limit is None or (isinstance(limit, int) and limit >= 2) for limit in limits)
    ):
        raise ValueError(
            f"In params.yaml, case_studies.leaf_limits.{profile.name} must list whole numbers "
            f"from 2, or null for no limit, such as [8, null]. It is {limits!r}."
        )
    return list(dict.fromkeys(limits))


def _depth_under(max_leaves: int | None, depth: int) -> int:
    """Return no more depth than the leaves need, since each level widens the figure."""
    return depth if max_leaves is None else min(depth, math.ceil(math.log2(max_leaves)))


def _effort(params: dict[str, Any]) -> dict[str, Any]:
    return {"n_starts": params.get("starts", 100), "effort": params.get("anneal_effort", 1.0)}


def _describe(cohort: Cohort, rows: str) -> dict[str, Any]:
    return {
        "cohort": cohort.name,
        "stand_in": cohort.stand_in,
        "rows": rows,
        "patients": len(cohort.y),
        "events": int(cohort.y["event"].sum()),
        "incomplete_left_out": cohort.n_incomplete,
    }
