"""Policies on simulated, confounded data whose truth is known: `python -m benchmarks.policy`.

Five studies, each written to results/benchmarks/policy_<study>.csv with one row a measurement,
and summed up in policy.csv. A stopped benchmark goes on from the runs that it finished.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from annealtree import AnnealSearch, OptimalPolicyTree, RewardEstimator, evaluate_policy
from annealtree.estimators.policy import ThinSupportWarning
from annealtree.study import paths
from annealtree.study.experiments.fingerprint import digest, modules, source_digest
from benchmarks import common
from benchmarks.common import collect

N_ROWS, N_FEATURES, N_TRUTH = 800, 5, 40_000
N_TREES, EFFORT, DEPTH = 15, 0.05, 2

# Each treatment's effect over no treatment.
EFFECTS: dict[str, Callable[[np.ndarray], list[np.ndarray]]] = {
    "placebo": lambda x: [0 * x[0]],
    "subgroup": lambda x: [np.where((x[0] > -0.3) & (x[2] > -0.3), 0.8, -0.6)],
    "smooth": lambda x: [0.5 * (x[0] + x[2])],
    "interaction": lambda x: [0.7 * np.sign(x[0] * x[2])],
    "three arms": lambda x: [np.where(x[0] > 0, 0.8, -0.4), np.where(x[2] > 0.3, 1.2, -0.4)],
}
WORLDS = [name for name in EFFECTS if name != "placebo"]


class Sample(NamedTuple):
    """Observed rows, and `truth`: each row's expected outcome under each treatment."""

    X: np.ndarray
    treatment: np.ndarray
    outcome: np.ndarray
    truth: np.ndarray

    def value(self, prescribed: np.ndarray | int) -> float:
        """Return the true mean outcome under some prescriptions."""
        return float(self.truth[np.arange(len(self.X)), prescribed].mean())


def simulate(world: str, n_rows: int, seed: int | list[int]) -> Sample:
    """Draw rows in which x0 and x1 raise both the outcome and the chance of being treated."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, N_FEATURES))
    baseline = X[:, 0] + 0.5 * X[:, 1] + 0.5 * X[:, 3]
    truth = baseline[:, None] + np.column_stack([np.zeros(n_rows), *EFFECTS[world](X.T)])
    odds = np.column_stack([np.zeros(n_rows), 0.6 * X[:, 0] + 0.4 * X[:, 1], 0.6 * X[:, 1]])
    chance = softmax(odds[:, : truth.shape[1]], axis=1)
    treatment = (rng.random((n_rows, 1)) > chance.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return Sample(
        X, treatment, truth[np.arange(n_rows), treatment] + rng.normal(size=n_rows), truth
    )


def _tree(seed: int) -> OptimalPolicyTree:
    # A teacher would take five times as long; benchmarks.intervals has runs with one.
    search = AnnealSearch(EFFORT)
    return OptimalPolicyTree(DEPTH, search=search, teacher=None, n_jobs=1, random_state=seed)


def _forests(seed: int) -> RewardEstimator:
    return RewardEstimator(n_estimators=N_TREES, n_jobs=1, random_state=seed)


def _intervals(
    world: str, seed: int, tree: OptimalPolicyTree, rewards: RewardEstimator
) -> Iterator[dict]:
    """Yield `evaluate_policy`'s intervals beside the truth about the same five trees."""
    data, future = simulate(world, N_ROWS, seed), simulate(world, N_TRUTH, [seed, 1])
    found = evaluate_policy(tree, *data[:3], rewards=rewards)
    value = np.mean([future.value(tree.predict(future.X)) for tree in found.policies])
    single = np.mean([future.value(tree.best_single_) for tree in found.policies])
    truths = {
        "policy": value,
        "gain over best single": value - single,
        "gain over current": value - future.value(future.treatment),
    }
    for quantity, truth in truths.items():
        yield {"world": world, "quantity": quantity, "truth": truth, **found.table.loc[quantity]}
    if tree.complexity == 0:
        scores, rows = found.rewards.to_numpy(), np.arange(N_ROWS)
        singles = np.array([tree.best_single_ for tree in found.policies])[found.folds]
        tree.fit(data.X, scores)
        shortcuts = {
            "held-out gain, rows taken as independent": (found.prescribed, singles),
            "gain on the training rewards": (tree.predict(data.X), tree.best_single_),
        }
        for quantity, (prescribed, rival) in shortcuts.items():
            gain = scores[rows, prescribed] - scores[rows, rival]
            mean, half = gain.mean(), 1.96 * gain.std(ddof=1) / N_ROWS**0.5
            interval = {"estimate": mean, "low": mean - half, "high": mean + half}
            yield {"world": world, "quantity": quantity, "truth": 0.0, **interval}


def placebo(seed: int) -> Iterator[dict]:
    """Evaluate a policy for a treatment that does nothing."""
    return _intervals("placebo", seed, _tree(seed), _forests(seed))


def coverage(seed: int) -> Iterator[dict]:
    """Evaluate a policy where tailoring helps; the seeds take the worlds in turn."""
    return _intervals(WORLDS[seed % len(WORLDS)], seed, _tree(seed), _forests(seed))


def unpruned(seed: int) -> Iterator[dict]:
    """Evaluate the hardest placebo, whose trees all follow noise, and two tempting shortcuts."""
    linear = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression()}
    tree = _tree(seed).set_params(complexity=0)
    return _intervals("placebo", seed, tree, _forests(seed).set_params(**linear))


def robustness(seed: int) -> Iterator[dict]:
    """Estimate a fixed policy's value with inner models that are right, or blind to X."""
    data, future = simulate("smooth", N_ROWS, seed), simulate("smooth", N_TRUTH, [seed, 1])
    truth = future.value((future.X[:, 2] > 0).astype(int))
    outcome_models = {"right": LinearRegression(), "wrong": DummyRegressor()}
    propensity_models = {"right": LogisticRegression(C=1e6), "wrong": DummyClassifier()}
    prescribed = np.arange(N_ROWS), (data.X[:, 2] > 0).astype(int)
    for outcome_is, outcome_model in outcome_models.items():
        for propensity_is, propensity_model in propensity_models.items():
            estimator = _forests(seed).set_params(
                outcome_model=outcome_model, propensity_model=propensity_model
            )
            estimator.fit(*data[:3])
            # Treating half of the rows hides most of the confounding, so try treating all too.
            rewards = estimator.rewards_.to_numpy()
            errors = {
                "value": rewards[prescribed].mean() - truth,
                "value of treating all": rewards[:, 1].mean() - future.value(1),
            }
            for quantity, error in errors.items():
                models = f"outcome {outcome_is}, propensity {propensity_is}"
                yield {"models": models, "quantity": quantity, "error": error}


class _GivenPropensity(ClassifierMixin, BaseEstimator):
    """Reads our propensities from the columns after X, so that econml gets the same rewards."""

    def fit(self, table, treatment):
        self.classes_ = np.unique(treatment)
        return self

    def predict_proba(self, table):
        return table[:, N_FEATURES:][:, : len(self.classes_)]

    def predict(self, table):
        return self.predict_proba(table).argmax(axis=1)


class _GivenOutcome(RegressorMixin, BaseEstimator):
    """Reads our outcome models' predictions, which come before econml's one-hot treatment."""

    def fit(self, table, outcome):
        self.n_treatments_ = (table.shape[1] - N_FEATURES + 1) // 3
        return self

    def predict(self, table):
        _, expected, one_hot = np.split(
            table[:, N_FEATURES:], [self.n_treatments_, 2 * self.n_treatments_], axis=1
        )
        treatment = (one_hot @ np.arange(1, self.n_treatments_)).astype(int)
        return expected[np.arange(len(table)), treatment]


PEERS = {
    "DRPolicyTree": {},
    "DRPolicyTree, honest=False": {"honest": False, "min_balancedness_tol": 0.5},
}


def regret(seed: int) -> Iterator[dict]:
    """Fit ours and econml's trees to the same rewards, and measure their true regret."""
    from econml.policy import DRPolicyTree

    world = WORLDS[seed % len(WORLDS)]
    data, future = simulate(world, N_ROWS, seed), simulate(world, N_TRUTH, [seed, 1])
    estimator = _forests(seed).fit(*data[:3])
    policies = {"annealtree": _tree(seed).fit(data.X, estimator.rewards_)}
    given = np.hstack([estimator.propensities_, estimator.expected_])
    for name, settings in PEERS.items():
        policies[name] = DRPolicyTree(
            model_regression=_GivenOutcome(),
            model_propensity=_GivenPropensity(),
            min_propensity=0.02,
            max_depth=DEPTH,
            random_state=seed,
            **settings,
        ).fit(data.outcome, data.treatment, X=data.X, W=given)
    best = future.truth.max(axis=1).mean()
    for name, policy in policies.items():
        shortfall = best - future.value(policy.predict(future.X))
        yield {"world": world, "method": name, "regret": shortfall}


STUDIES = {study.__name__: study for study in (placebo, coverage, unpruned, robustness, regret)}


def _summarise(study: str, runs: pd.DataFrame) -> Iterator[tuple[str, str, pd.Series]]:
    """Yield a measure's name, its case, and its value in each run."""
    if study == "robustness":
        for (quantity, models), part in runs.groupby(["quantity", "models"]):
            yield f"bias of the {quantity}", models, part["error"]
    elif study == "regret":
        table = runs.pivot(index=["world", "seed"], columns="method", values="regret")
        for world, part in [*table.groupby("world"), ("all", table)]:
            for method in table:
                yield f"regret of {method}", world, part[method]
            for method in PEERS:
                yield f"ours minus {method}", world, part["annealtree"] - part[method]
    else:
        for quantity, part in runs.groupby("quantity"):
            # The margin forgives rounding where every tree is one leaf, and the interval a point.
            truth = part["truth"]
            covered = (part["low"] - 1e-9 <= truth) & (truth <= part["high"] + 1e-9)
            yield "interval covers the truth", quantity, covered
            if quantity != "policy":
                yield "interval above zero", quantity, part["low"] > 0
            yield "bias", quantity, part["estimate"] - truth


def source_key() -> str:
    """Return a hash of the code, so that runs are never resumed under other code."""
    return digest(modules(Path(__file__).parent), source_digest())[:12]


def run_study(name: str, seeds: range, checkpoints: Path) -> pd.DataFrame:
    """Return a study's measurements, computing the runs that have no checkpoint."""
    cases = [{"seed": seed} for seed in seeds]
    runs = collect(checkpoints / f"{name}.csv", cases, lambda seed: list(STUDIES[name](seed)))
    return runs[runs["seed"].isin(seeds)]


def main(arguments: list[str] | None = None) -> None:
    """Run the studies, and write their tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--output", type=Path, default=common.RESULTS)
    options = parser.parse_args(arguments)
    seeds = range(options.first_seed, options.first_seed + options.runs)
    checkpoints = paths.RUNS / "policy" / source_key()
    options.output.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", ThinSupportWarning)
    rows = []
    for name in STUDIES:
        file = options.output / f"policy_{name}.csv"
        if name in options.studies:
            run_study(name, seeds, checkpoints).to_csv(file, index=False, float_format="%.5g")
        if file.exists():
            for measure, case, values in _summarise(name, pd.read_csv(file)):
                rows.append((name, measure, case, len(values), values.mean(), values.sem()))
    summary = pd.DataFrame(rows, columns=["study", "measure", "case", "runs", "mean", "error"])
    summary.to_csv(options.output / "policy.csv", index=False, float_format="%.4f")
    print(summary.to_string(index=False, float_format="{:.4f}".format))


if __name__ == "__main__":
    main()
