"""The evidence in a report: the tree, its held-out scores beside its peers', and its stability."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import annealtree
from annealtree.core.folds import deal_folds
from annealtree.core.intervals import mean_interval
from annealtree.core.survival import concordance
from annealtree.explain.conditions import trace
from annealtree.learners.design import TableDesign
from annealtree.report.data import OwnData
from annealtree.report.measures import (
    classification_measures,
    integrated_brier,
    regression_measures,
)

N_FOLDS = 5
OURS = "This tree"
# Two splits are similar if the sides that they give the same rows correlate at least this well.
SIMILAR = 0.8
_MOST_ALPHAS = 12
_MOST_TIMES = 100


@dataclass(frozen=True, eq=False)
class Fit:
    """A tree, what it was fitted to besides X, and for a policy the fitted reward estimator."""

    tree: Any
    y: Any
    extra: dict[str, Any]
    rewards: Any = None


@dataclass(frozen=True, eq=False)
class Comparison:
    """Held-out scores as text, one row a method, and for a policy its `PolicyEvaluation`."""

    table: pd.DataFrame
    evaluation: Any = None


@dataclass(frozen=True, eq=False)
class Stability:
    """How often the resamples' trees repeat each split, and use each column."""

    splits: pd.DataFrame
    columns: pd.DataFrame
    n_splits: np.ndarray


def fit_tree(
    data: OwnData,
    *,
    horizon: float | None = None,
    doses: Sequence[float] | None = None,
    minimize: bool = False,
    n_estimators: int = 100,
    **parameters: Any,
) -> Fit:
    """Fit the task's tree to all rows. `parameters` go to its estimator."""
    parameters = {"random_state": 0} | parameters
    if data.task != "policy":
        if horizon is not None or doses or minimize:
            raise ValueError("horizon, doses and minimize are for a policy. Give treatment too.")
        kind = {
            "classification": annealtree.OptimalTreeClassifier,
            "regression": annealtree.OptimalTreeRegressor,
            "survival": annealtree.OptimalSurvivalTree,
        }[data.task]
        y = data.y
        if data.task == "survival" and data.target.lower() != "event":
            y = y.astype([("event", bool), (data.target, float)])  # So that the figure names it.
        with data.recording():
            return Fit(kind(**parameters).fit(data.X, y), y, {})
    estimator = annealtree.RewardEstimator(
        horizon=horizon, doses=doses or None, n_estimators=n_estimators, random_state=0
    )
    extra = {"treatment": data.treatment}
    with data.recording():
        rewards = estimator.fit_predict(data.X, data.treatment, data.y)
        tree = annealtree.OptimalPolicyTree(maximize=not minimize, **parameters)
        return Fit(tree.fit(data.X, rewards, **extra), rewards, extra, estimator)


def _peers(
    task: str, X: np.ndarray, y: np.ndarray, depth: int, n_estimators: int
) -> dict[str, Any]:
    """Fit a greedy tree of the same depth, with its size cross-validated, and a random forest."""
    limits = {"max_depth": max(depth, 1), "random_state": 0}
    many = {"n_estimators": n_estimators, "random_state": 0}
    scoring: Any = "neg_mean_squared_error"
    if task == "survival":
        from sksurv.ensemble import RandomSurvivalForest
        from sksurv.tree import SurvivalTree

        # Their every node holds a whole curve, so the times are rounded up to a grid.
        times = np.unique(y["time"])
        if len(times) > _MOST_TIMES:
            grid = np.quantile(times, np.linspace(0, 1, _MOST_TIMES))
            y = y.copy()
            y["time"] = grid[np.searchsorted(grid, y["time"])]
        tree, forest = SurvivalTree(**limits), RandomSurvivalForest(**many, min_samples_leaf=10)
        sizes = {"max_leaf_nodes": sorted({2, 3, 4, 6, 2 ** limits["max_depth"]})}
        sizes["min_samples_leaf"] = [5, 20]

        def scoring(model: Any, X: np.ndarray, y: np.ndarray) -> float:
            return float(np.nan_to_num(_concordance(model, X, y), nan=0.5))
    else:
        if task == "classification":
            tree, forest = DecisionTreeClassifier(**limits), RandomForestClassifier(**many)

            def scoring(model: Any, X: np.ndarray, y: np.ndarray) -> float:
                return -classification_measures(model, X, y)["brier"]
        else:
            # Estimated rewards are far noisier than an outcome, so their leaves must be larger.
            leaf = 20 if task == "policy" else 3
            tree = DecisionTreeRegressor(**limits)
            forest = RandomForestRegressor(**many, min_samples_leaf=leaf, max_features=0.5)
        path = np.maximum(tree.cost_complexity_pruning_path(X, y).ccp_alphas, 0)
        inside = (path + np.append(path[1:], 2 * path[-1])) / 2
        sizes = {
            "ccp_alpha": np.unique(
                np.quantile(inside, np.linspace(0, 1, _MOST_ALPHAS), method="nearest")
            ).tolist()
        }
    folds = KFold(N_FOLDS, shuffle=True, random_state=0)
    search = GridSearchCV(tree, sizes, scoring=scoring, cv=folds).fit(X, y)
    return {"CART": search.best_estimator_, "Random forest": forest.fit(X, y)}


def _concordance(model: Any, X: Any, y: np.ndarray) -> float:
    return concordance(y["time"], y["event"], model.predict(X), np.ones(len(y)))


def _survival_at(model: Any, X: Any, times: np.ndarray) -> np.ndarray:
    if isinstance(model, annealtree.OptimalSurvivalTree):
        return model.predict_survival_function(X, times=times)
    steps = model.predict_survival_function(X, return_array=True)
    steps = np.column_stack([np.ones(len(X)), steps])
    return steps[:, np.searchsorted(model.unique_times_, times, side="right")]


def _measure(task: str, model: Any, X: Any, y: Any, y_train: Any) -> dict[str, float]:
    if task == "classification":
        found = classification_measures(model, X, y)
        return {
            "Accuracy ↑": found["accuracy"],
            "AUC ↑": found["auc"],
            "Brier score ↓": found["brier"],
        }
    if task == "regression":
        found = regression_measures(model, y_train, X, y)
        return {"R² ↑": 1 - found["relative_error"], "RMSE ↓": found["rmse"]}
    brier = integrated_brier(y["time"], y["event"], lambda times: _survival_at(model, X, times))
    return {"Concordance ↑": _concordance(model, X, y), "Integrated Brier score ↓": brier}


def _writer(size: float) -> Callable[[float], str]:
    """Return a format with the decimals that give a number of this size three digits."""
    decimals = max(0, 2 - int(np.floor(np.log10(np.nan_to_num(size) or 1.0))))
    return lambda value: f"{value:z.{decimals}f}"


def _cross_validate(data: OwnData, tree: Any, n_estimators: int) -> Comparison:
    y = np.asarray(data.y)
    stratum = np.zeros(len(y), dtype=np.int64)
    if data.task == "classification":
        y = stratum = pd.factorize(data.y, sort=True)[0]
    elif data.task == "survival":
        stratum = y["event"].astype(np.int64)
    else:
        y = y.astype(float)
    folds = deal_folds(stratum, np.arange(len(y)), N_FOLDS, np.random.RandomState(0).permutation)
    records = []
    for fold in range(N_FOLDS):
        train, test = folds != fold, folds == fold
        design = TableDesign(data.X[train])
        peers = _peers(
            data.task, design.matrix(data.X[train]), y[train], tree.max_depth, n_estimators
        )
        models = {OURS: clone(tree).fit(data.X[train], y[train]), **peers}
        models["No split"] = clone(tree).set_params(max_depth=0).fit(data.X[train], y[train])
        for name, model in models.items():
            X = design.matrix(data.X[test]) if name in peers else data.X[test]
            records.append({"": name} | _measure(data.task, model, X, y[test], y[train]))
    by_model = pd.DataFrame(records).groupby("", sort=False)
    mean, spread, table = by_model.mean(), by_model.std(), {}
    for measure in mean:
        write = _writer(mean[measure].abs().max())
        margin = (" ± " + spread[measure].map(write)).mask(spread[measure].isna(), " (one fold)")
        table[measure] = mean[measure].map(write) + margin
    return Comparison(pd.DataFrame(table).mask(mean.isna(), "undefined"))


def _evaluate(data: OwnData, fit: Fit, n_estimators: int) -> Comparison:
    assert data.treatment is not None
    found = annealtree.evaluate_policy(
        fit.tree, data.X, data.treatment, data.y, rewards=fit.rewards, random_state=0
    )
    sign, labels = 1 if fit.tree.maximize else -1, found.rewards.columns
    chosen = {name: np.zeros(len(data.X), dtype=np.int64) for name in ("CART", "Random forest")}
    single = np.zeros(len(data.X), dtype=np.int64)
    for fold, tree in enumerate(found.policies):
        # The peers, too, learn from rewards that never saw the rows that score them.
        train, test = found.folds != fold, found.folds == fold
        X, design = data.X[train], TableDesign(data.X[train])
        rewards = clone(fit.rewards).fit_predict(X, data.treatment[train], data.y[train])
        advantage = sign * rewards[labels].sub(rewards.mean(axis=1), axis=0).to_numpy()
        peers = _peers("policy", design.matrix(X), advantage, tree.max_depth, n_estimators)
        for name, model in peers.items():
            chosen[name][test] = model.predict(design.matrix(data.X[test])).argmax(axis=1)
        single[test] = labels.get_loc(tree.best_single_)

    def earned(columns: np.ndarray) -> np.ndarray:
        return found.rewards.to_numpy()[np.arange(len(columns)), columns]

    write = _writer(10 * (found.value_interval[1] - found.value_interval[0]))

    def shown(estimate: Any) -> str:
        return "{} ({} to {})".format(*map(write, estimate))

    rows = {OURS: [(found.value, *found.value_interval), (found.gain, *found.gain_interval)]}
    for name, columns in chosen.items():
        gain = sign * (earned(columns) - earned(single))
        rows[name] = [mean_interval(earned(columns)), mean_interval(gain)]
    for name in ("best single treatment", "current practice"):
        rows[name.capitalize()] = [found.table.loc[name]]
    heads = [f"Mean outcome {'↑' if sign > 0 else '↓'}", "Gain over the best single treatment ↑"]
    cells = [dict(zip(heads, map(shown, row), strict=False)) for row in rows.values()]
    table = pd.DataFrame(cells, list(rows))
    return Comparison(table.fillna(""), found)


def compare(data: OwnData, fit: Fit, n_estimators: int = 100) -> Comparison:
    """Score the whole procedure, tuning included, beside CART and a forest on the same folds."""
    with data.recording():
        if data.task == "policy":
            return _evaluate(data, fit, n_estimators)
        return _cross_validate(data, fit.tree, n_estimators)


def _most_similar(tree: Any, X: np.ndarray, left: np.ndarray) -> int | None:
    """Return the split that divides some rows most nearly as `left` does, if any is similar."""
    similarity = {}
    for node in tree.splits:
        other = tree.goes_left(node, tree.values(node, X, np.arange(len(X))))
        if other.any() and not other.all():
            similarity[node] = abs(np.corrcoef(left, other)[0, 1])
    best = max(similarity, key=similarity.__getitem__, default=None)
    return best if best is not None and similarity[best] >= SIMILAR else None


def stability(data: OwnData, fit: Fit, resamples: int = 20) -> Stability:
    """Tune and fit the tree again on random two-thirds of the rows."""
    if resamples < 1:
        raise ValueError(f"resamples must be 1 or more, not {resamples}.")
    model, n_rows, rng = fit.tree, len(data.X), np.random.default_rng(0)
    trees = []
    for seed in range(resamples):
        # A bootstrap's repeated rows would pass for signal, and grow larger trees. Weights of 0
        # keep every level's number the same in all the trees.
        drawn = (rng.permutation(n_rows) < 2 * n_rows / 3).astype(float)
        with data.recording(keep=False):
            again = clone(model).set_params(random_state=seed)
            trees.append(again.fit(data.X, fit.y, sample_weight=drawn, **fit.extra).tree_)

    with data.recording(keep=False):
        X = model.schema_.encode(data.X).astype(np.float64)
    own, schema, (branches, _) = model.tree_, model.schema_, trace(model._view())
    width = len(schema)
    reaching, records = {0: np.arange(n_rows)}, []
    for node in own.splits:
        tested, rows = own.tested(node, width), reaching[node]
        left = own.goes_left(node, own.values(node, X, rows))
        reaching[node + 1], reaching[own.right[node]] = rows[left], rows[~left]
        reached = X[rows]
        similar = [(t, k) for t in trees if (k := _most_similar(t, reached, left)) is not None]
        cuts = np.array([t.threshold[k] for t, k in similar if t.tested(k, width) == tested])
        finite = cuts[np.isfinite(cuts)]
        ends = [finite.min(), finite.max()] if len(finite) else []
        records.append(
            {
                "Split": branches[node + 1].words(exact=False),
                "Depth": own.depth[node],
                "A similar split": len(similar) / resamples,
                "On the same column": len(cuts) / resamples,
                "Their thresholds": " to ".join(
                    dict.fromkeys(map(branches[node + 1].column.format_threshold, ends))
                ),
            }
        )
    features = range(width)
    read = [[tree.columns_of(node, width) for node in tree.splits] for tree in trees]
    columns = pd.DataFrame(
        {
            "Column": schema.names,
            "Anywhere": [
                np.mean([any(j in s for s in splits) for splits in read]) for j in features
            ],
            "At the root": [
                np.mean([any(j in s for s in splits[:1]) for splits in read]) for j in features
            ],
        }
    ).sort_values("Anywhere", ascending=False, kind="stable")
    sizes = np.array([len(tree.splits) for tree in trees])
    return Stability(pd.DataFrame(records), columns[columns["Anywhere"] > 0], sizes)
