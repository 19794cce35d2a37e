"""Tiny fits of every search, small enough to run with the JIT off.

Run as a script, it prints what they found as JSON, and the entry kernels that were never called.
"""

import functools
import itertools
import json
import warnings
from unittest import mock

import numpy as np
import pandas as pd

import annealtree as at

rng, N = np.random.default_rng(0), 30
X = pd.DataFrame({"a": rng.permutation(N) / 2, "b": rng.integers(4, size=N) * 1.0})
X["c"] = pd.Categorical(rng.choice([*"uvw"], N))
SIGNAL = ((X["a"] > 6) + (X["c"] == "u") * X["b"] / 2 + rng.normal(0, 0.5, N)).to_numpy()
X.loc[::7, "b"] = np.nan
TWO, THREE = np.median(SIGNAL) < SIGNAL, np.digitize(SIGNAL, [0.3, 1.1])
WEIGHT, RECEIVED = rng.uniform(0.5, 2, N), np.arange(N) % 3
REWARDS = np.column_stack([SIGNAL - 0.7, rng.normal(0, 0.5, (N, 2))])
SURVIVAL = pd.DataFrame({"time": np.exp(-SIGNAL), "event": rng.random(N) < 0.8})
WIDE = rng.normal(size=(N, 3))  # with too many splits for the exact search to count pairs

SHARED = {"max_depth": 2, "complexity": 0.01, "min_samples_leaf": 2, "random_state": 0, "n_jobs": 1}
ANNEAL = at.AnnealSearch(effort=0.002)
SEARCHES = {
    "anneal": ANNEAL,
    "greedy": "greedy",
    "local": at.LocalSearch(n_starts=2),
    "thesis": at.ThesisSearch(n_starts=1),
    "exact": "exact",
}


def classifier(criterion, **changes):
    return at.OptimalTreeClassifier(criterion=criterion, **SHARED | changes)


def policy(**changes):
    return at.OptimalPolicyTree(**SHARED | changes)


def fit_all():
    """Yield a name and a fitted model, for each of the fits."""
    for name, search in SEARCHES.items():
        yield f"{name} gini", classifier("gini", search=search).fit(X, THREE, WEIGHT)
        yield f"{name} error", classifier("error", search=search).fit(X, TWO)
        limited = classifier("gini", search=search, max_depth=3, max_leaves=3)
        with mock.patch("annealtree.search.exact.prover.Prover.anneal"):  # it is slow here
            yield f"{name} max_leaves", limited.fit(X, TWO, WEIGHT)
    for name in ("anneal", "exact"):
        given = SHARED | {"search": SEARCHES[name]}
        yield f"{name} entropy", classifier("entropy", **given).fit(X, THREE, WEIGHT)
        yield f"{name} squared", at.OptimalTreeRegressor(**given).fit(X, SIGNAL)
        yield f"{name} survival", at.OptimalSurvivalTree(**given).fit(X, SURVIVAL)
        yield f"{name} regret", policy(**given).fit(X, REWARDS)
        guarded = policy(min_received=2, **given)
        yield f"{name} guarded", guarded.fit(X, REWARDS, treatment=RECEIVED)
    fixed = {"": "b", "L": ("c", ["u"])}
    steered = {"monotonic_cst": {"a": -1}, "max_variables": 2, "max_leaves": 3, "search": ANNEAL}
    yield "fixed", classifier("error", fixed_splits=fixed, search=ANNEAL).fit(X, THREE)
    tuned = classifier("gini", complexity=at.Tuning(2), teacher=None, **steered)
    yield "monotone", tuned.set_params(fixed_splits={"": ("a", 6)}).fit(X, TWO)
    levels = X.assign(c=pd.Categorical(np.arange(N) % 14))
    yield "many levels", classifier("gini", search=ANNEAL, min_category_size=1).fit(levels, THREE)
    # Over 255 rows in a child, and as many bins: in plain Python, a sum of bytes stays a byte.
    large = np.random.default_rng(1).normal(size=(300, 9))
    for name in ("anneal", "greedy"):
        regressor = at.OptimalTreeRegressor(**SHARED | {"search": SEARCHES[name]})
        yield f"{name} large", regressor.fit(large, 9 * (large[:, 0] > 1.5) + large[:, 8])
    for y in (TWO, THREE):
        counted = classifier("error", search="exact", min_samples_leaf=1)
        yield f"exact counts of {len(set(y))} classes", counted.fit(WIDE, y)
    with mock.patch("annealtree.search.exact.solver._FIRST_CAPACITY", 1):
        deep = classifier("error", search="exact", max_depth=4, min_samples_leaf=1)
        yield "exact with a growing memo", deep.fit(X, THREE)
    yield "exact deep", classifier("gini", search="exact", max_depth=3).fit(X[["b", "c"]], THREE)
    yield "rashomon", at.rashomon_set(classifier("gini"), X, TWO, 0.01, time_limit=None).trees[-1]
    # Few chains, but long enough to make proposals.
    annealing = {"_N_PROPOSALS": 1, "_N_GENERATIONS": 1, "_PROPOSAL_EFFORT": 0.02}
    with (
        mock.patch.multiple("annealtree.search.nonadditive.annealing", **annealing),
        mock.patch("annealtree.search.nonadditive.search._SEED_EFFORT", ANNEAL.effort),
    ):
        for search, limit in itertools.product([at.AnnealSearch(0.03), "exact"], [None, 3]):
            given = {"search": search, "max_leaves": limit}
            for criterion in ("f1", "auc", max):
                yield f"{criterion} {given}", classifier(criterion, **given).fit(X, TWO)
            yield f"budget {given}", policy(budget={0: 0.3}, **given).fit(X, REWARDS)
    rules = at.OptimalRuleList(complexity=0.05, max_rules=2, max_candidates=12, random_state=0)
    yield "rule list", rules.fit(X, TWO, WEIGHT)


def results():
    """Return each fit's rules and objective."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*extrapolation, not evidence")
        found = {name: [model.export_text(), model.objective_] for name, model in fit_all()}
    return found | {"teacher's trees": ["", teachers_trees()]}


def teachers_trees():
    """A whole teacher would take minutes in plain Python."""
    from annealtree.learners.extra_trees import ExtraTrees

    columns = np.random.default_rng(2).normal(size=(3, 2 * N)).round(1).astype(np.float32)
    trees = ExtraTrees(columns, np.arange(0, 2 * N, 2), 3, (0.0, 5.0), 0)
    trees.aim(np.eye(3)[:, pd.factorize(THREE)[0]], WEIGHT + 0.5)
    trees.grow()
    trees.grow(2, 2)
    return float((trees.total**2).sum())


def watch_entry_kernels():
    """Return a set that holds the entry kernels defined from now on, until they are called."""
    from annealtree.engine.compiling import jit

    uncalled = set()

    def entry(function):
        @functools.wraps(function)
        def watched(*arguments):
            uncalled.discard(name)
            return function(*arguments)

        uncalled.add(name := f"{function.__module__}.{function.__name__}")
        return watched

    if not jit.COMPILED:
        jit.entry = entry
    return uncalled


if __name__ == "__main__":
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", "overflow encountered in scalar")  # hashes wrap on purpose
    uncalled = watch_entry_kernels()
    print(json.dumps([results(), sorted(uncalled)]))
