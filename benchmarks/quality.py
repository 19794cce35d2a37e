"""How good a tree the annealer finds in a given time, beside known optima and the peers.

A peer gets ten times our time. Its loss is worked out again from its predictions. Each peer runs
once, against each of our seeds; only the published annealer draws random numbers.

The annealer's constants were chosen on the thesis's datasets. The *fresh* problems, which are
tallied apart, come from the held-out suite's tables, on which no setting was chosen.
"""

from typing import Any

import numpy as np
import pandas as pd

from annealtree import ThesisSearch
from benchmarks import common
from benchmarks.common import TIE, Data, collect, load, optimise, plain_loss, timed
from benchmarks.heldout import tables
from benchmarks.isolate import isolate

SECONDS = 0.2  # ours, against a peer
_OPTIMUM_SECONDS = 0.5
_LOOKAHEAD_SECONDS = 7  # about 3 of them go to starting the peer's process
_PROOF_SECONDS, _PROOF_ROWS, _PROOF_FEATURES = 20.0, 500, 30
_CLASSES = "classification"
_OTHER_TASKS = ("survival", "policy", "regression")


def _ours(data: Data, depth: int, seeds: int, seconds: float, **options: Any) -> list[dict]:
    fits = (timed(optimise, data, depth, s, time_limit=seconds, **options) for s in range(seeds))
    return [{"seed": s, "ours": m.objective_, "seconds": t} for s, (m, t) in enumerate(fits)]


def _tally(table: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    table = table.dropna(subset="rival")
    gap = table["ours"] - table["rival"]
    table = table.assign(runs=1, better=gap < -TIE, equal=gap.abs() <= TIE, worse=gap > TIE)
    counts = table.groupby(by)[["runs", "better", "equal", "worse"]].sum()
    return counts.assign(no_worse=1 - counts["worse"] / counts["runs"])


def _fresh(task: str, step: int = 1) -> list[str]:
    """Name every `step`-th of a task's tables on which no setting was chosen."""
    return tables.names(task)[::step]


def _load(task: str, dataset: str, fresh: bool, n_rows: int | None = None) -> Data:
    """Load a table. A fresh one is cut to `n_rows`, and made numeric and complete for the peers."""
    if not fresh:
        return load(task, dataset)
    X, y = tables.whole(dataset)
    X = pd.get_dummies(X, drop_first=True).astype(float)
    return Data(task, X.fillna(X.median()).to_numpy()[:n_rows], y[:n_rows])


def _contree(data: Data, depth: int, seconds: float, **options: bool) -> tuple[float, float, str]:
    from pytrees import ConTreeClassifier

    model = ConTreeClassifier(max_depth=depth, max_time=seconds, min_sup=1, **options)
    _, taken = timed(model.fit, data.X, data.y)
    return float(np.mean(model.predict(data.X) != data.y)), taken, str(model.status_)


def contree(data: Data, depth: int, seconds: float) -> tuple[float, float]:
    """Return the error of pytrees-rs's anytime ConTree, and the seconds that it took."""
    return _contree(data, depth, seconds, use_lds=True, sort_by_heuristic=True)[:2]


def _fresh_optima() -> pd.DataFrame:
    """Return the optima at depth 4 that ConTree proves in time, on samples of the fresh tables."""

    def measure(dataset: str) -> list[dict]:
        peer = isolate(_contree, _load(_CLASSES, dataset, True, _PROOF_ROWS), 4, _PROOF_SECONDS)
        if peer.status != "ok":
            return [{"status": peer.status}]
        return [dict(zip(("loss", "seconds", "status"), peer.value, strict=True))]

    widths = {name: _load(_CLASSES, name, True).X.shape[1] for name in _fresh(_CLASSES)}
    cases = [{"dataset": name} for name, width in widths.items() if width <= _PROOF_FEATURES]
    proofs = collect("optima_proofs", cases, measure).query("status == 'optimal'")
    return proofs.assign(criterion="error", max_depth=4, min_samples_leaf=1, proven=True)


def optima(seeds: int) -> pd.DataFrame:
    """Half a second on each problem with a proven or best known loss."""
    known = pd.concat([common.optima().assign(fresh=False), _fresh_optima().assign(fresh=True)])
    known = known.set_index(["dataset", "fresh", "criterion", "max_depth"])

    def measure(dataset: str, fresh: bool, criterion: str, max_depth: int) -> list[dict]:
        row = known.loc[dataset, fresh, criterion, max_depth]
        options = {"criterion": criterion, "min_samples_leaf": int(row["min_samples_leaf"])}
        data = _load(_CLASSES, dataset, fresh, _PROOF_ROWS)
        runs = _ours(data, max_depth, seeds, _OPTIMUM_SECONDS, **options)
        return [run | {"rival": row["loss"], "proven": row["proven"]} for run in runs]

    table = collect("optima", known.index.to_frame().to_dict("records"), measure)
    return _tally(table, ["fresh", "proven", "max_depth"])


def _deep_tables() -> list[tuple[str, bool]]:
    names = {False: common.optima()["dataset"].unique(), True: _fresh(_CLASSES, 3)}
    return [(name, fresh) for fresh in names for name in names[fresh]]


def deep(seeds: int) -> pd.DataFrame:
    """Error at depths 5 and 6, against anytime ConTree."""

    def measure(dataset: str, fresh: bool, max_depth: int) -> list[dict]:
        data = _load(_CLASSES, dataset, fresh)
        peer = isolate(contree, data, max_depth, 10 * SECONDS, timeout=120)
        if peer.status != "ok":  # it sometimes builds an invalid tree
            print(f"ConTree failed on {dataset}, which is left out of the tally: {peer}")
            return [{"rival": np.nan}]
        runs = _ours(data, max_depth, seeds, SECONDS, criterion="error")
        return [run | {"rival": peer.value[0], "rival_seconds": peer.value[1]} for run in runs]

    cases = [
        {"dataset": name, "fresh": fresh, "max_depth": depth}
        for name, fresh in _deep_tables()
        for depth in (5, 6)
    ]
    return _tally(collect("deep", cases, measure), "fresh")


def _arborenum(data: Data, depth: int) -> tuple[float, float]:
    from arborenum import ArborEnum

    model, y = ArborEnum(), np.unique(data.y, return_inverse=True)[1]
    options = {"proxy_mode": "continuous", "lookahead_k": 1, "rashomon_mode": False}
    _, seconds = timed(model.fit, data.X, y, lambda_reg=1 / len(y), depth_budget=depth, **options)
    errors = np.sum(model.get_predictions(0, data.X) != y)
    return float(errors + model.get_tree_num_leaves(0) - 1) / len(y), seconds


def lookahead(seeds: int) -> pd.DataFrame:
    """Depth 5 against arborenum's LicketySNIP, which has no time limit. A split costs an error."""

    def measure(dataset: str, fresh: bool) -> list[dict]:
        data = _load(_CLASSES, dataset, fresh)
        peer = isolate(_arborenum, data, 5, timeout=_LOOKAHEAD_SECONDS)
        if peer.status != "ok":
            print(f"arborenum failed on {dataset}, which is left out of the tally: {peer}")
            return [{"rival": np.nan}]
        runs = _ours(data, 5, seeds, SECONDS, criterion="error", complexity=1 / len(data.y))
        return [run | {"rival": peer.value[0], "rival_seconds": peer.value[1]} for run in runs]

    cases = [{"dataset": name, "fresh": fresh} for name, fresh in _deep_tables()]
    return _tally(collect("lookahead", cases, measure), "fresh")


def thesis(seeds: int) -> pd.DataFrame:
    """Every task against the published annealer, which takes more starts until its time is up."""

    def measure(task: str, dataset: str, fresh: bool, max_depth: int, leaf_share: float) -> list:
        data = _load(task, dataset, fresh)
        leaf = {"min_samples_leaf": max(1, round(leaf_share * len(data.y)))}
        search = ThesisSearch(n_starts=25_000)
        rival = optimise(data, max_depth, 0, search=search, time_limit=10 * SECONDS, **leaf).loss_
        return [run | {"rival": rival} for run in _ours(data, max_depth, seeds, SECONDS, **leaf)]

    names = {(task, False): common.available(task) for task in _OTHER_TASKS}
    names[_CLASSES, False] = list(common.optima()["dataset"].unique())
    names |= {(task, True): _fresh(task, 6) for task in (_CLASSES, "regression", "survival")}
    cases = [
        {"task": task, "dataset": name, "fresh": fresh, "max_depth": depth, "leaf_share": share}
        for task, fresh in names
        for name in names[task, fresh]
        for depth, share in ((4, 0.0), (7, 0.075))
    ]
    return _tally(collect("thesis", cases, measure), ["fresh", "task"])


def _streed(data: Data, depth: int, n_thresholds: int) -> dict[str, Any]:
    import pystreed

    options = {"max_depth": depth, "time_limit": 10 * SECONDS, "n_thresholds": n_thresholds}
    y = data.y
    if data.task == "regression":
        model = pystreed.STreeDRegressor(cost_complexity=0, **options)
    elif data.task == "policy":
        model = pystreed.STreeDInstanceCostSensitiveClassifier(**options)
        y = y.max(axis=1, keepdims=True) - y
    else:
        model = pystreed.STreeDSurvivalAnalysis(**options)
        # Its own call fails on boolean events under numpy 2.4.
        baseline = model._compute_baseline_cumulative_hazard_function
        model._compute_baseline_cumulative_hazard_function = lambda e, t: baseline(e.astype(int), t)
    _, seconds = timed(model.fit, data.X, y)
    # Out of time, it may have no tree at all, and the run is then left out of the tally.
    has_tree = model.fit_result.is_feasible()
    loss = plain_loss(data, model.predict(data.X)) if has_tree else np.nan
    return {"rival": loss, "rival_seconds": seconds, "rival_optimal": model.fit_result.is_optimal()}


def _streed_runs(data: Data) -> dict[tuple[int, int], dict[str, Any]]:
    return {(d, k): _streed(data, d, k) for d in (3, 4, 5) for k in (5, 32)}


def _greedy_peer(data: Data, depth: int) -> float:
    if data.task == "policy":
        from econml.policy import PolicyTree

        model = PolicyTree(
            max_depth=depth,
            honest=False,
            min_balancedness_tol=0.5,
            min_samples_leaf=1,
            min_samples_split=2,
        ).fit(data.X, data.y)
    else:
        from annealtree.study.experiments.protocol import fit_peer

        model = fit_peer(*data, max_depth=depth, min_leaf=1, holdout=None, seed=0)
    return plain_loss(data, model.apply(data.X.astype(np.float32)))


def tasks(seeds: int) -> pd.DataFrame:
    """Survival, policy and regression at depths 3 to 5, against pystreed and greedy trees."""

    def measure(task: str, dataset: str) -> list[dict]:
        data, rows = load(task, dataset), []
        peer = isolate(_streed_runs, data, timeout=300)
        if peer.status != "ok":
            raise RuntimeError(f"pystreed failed on {dataset}: {peer}")
        for depth in (3, 4, 5):
            rivals = {f"pystreed, {k} thresholds": peer.value[depth, k] for k in (5, 32)}
            rivals["our greedy tree"] = {"rival": optimise(data, depth, 0, search="greedy").loss_}
            rivals["the greedy peer"] = {"rival": _greedy_peer(data, depth)}
            for run in _ours(data, depth, seeds, SECONDS):
                rows += [{"max_depth": depth, "against": k} | run | v for k, v in rivals.items()]
        return rows

    cases = [{"task": t, "dataset": name} for t in _OTHER_TASKS for name in common.available(t)]
    return _tally(collect("tasks", cases, measure), ["against", "task"])
