"""Sum up the saved runs as Markdown. Two methods are compared on the splits that both have run."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.heldout import tables
from benchmarks.heldout.tables import ACIC, LIMITS, NO_LIMIT, TASKS, UNSEEN

SMALL = 1000
N_BOOTSTRAPS = 10_000

_SUPERVISED = UNSEEN[UNSEEN["task"] != "survival"]
GROUPS = {
    "all": _SUPERVISED.index,
    f"under {SMALL:,} rows": _SUPERVISED.index[_SUPERVISED["rows"] < SMALL],
    f"{SMALL:,} rows or more": _SUPERVISED.index[_SUPERVISED["rows"] >= SMALL],
    "classification": tables.names("classification"),
    "regression": tables.names("regression"),
}
PAIRS = [
    ("ours", "cart"),
    ("ours", "cart_shrunk"),
    ("ours", "greedy_taught"),
    ("ours", "regression"),
    ("cart_shrunk", "cart"),
]

_INTRODUCTION = """\
# Trees of equal size on held-out rows

`python -m benchmarks.heldout` writes this page. A loss is the Brier score, the squared error or the
deviance with frozen hazards, over that of one leaf. For a policy it is the true regret, over that
of the best single treatment. Lower is better. Two of the ten ACIC problems are left out: their
effect is the same for every row, so no policy has any regret. No setting was chosen on these
tables, but early trials of the teacher saw 32 of them.

Each table's loss is a mean over its splits, and `splits` counts those behind a row: five a table
when the run is complete. A `ratio` is the geometric mean over tables, with its standard error
(`se`) and its paired 95% interval. `won` and `lost` count tables.

A plain split mentions one feature, and a pair two. At an equal count of mentions, the loss of
`ours` is interpolated for each table between its trees of at most 4, 8 and 16 leaves.

| Method | What it is |
|---|---|
| `ours` | our defaults, with `max_depth=5` and the limit as `max_leaves` |
| `pairs` | `ours` with `max_split_features=2` |
| `greedy_taught` | our greedy search, with the same teacher |
| `default` | all our defaults |
| `cart` | best-first CART, with its size and leaf size cross-validated |
| `cart_shrunk` | the same, with hierarchical shrinkage cross-validated too |
| `cart_any` | `cart` with no limit on its depth or leaves |
| `regression` | a cross-validated ridge on every column: linear, logistic, or log-linear hazards |
| `obliquetree` | its greedy two-feature tree, with depth (up to 3) and leaf size cross-validated |
| `sksurv` | scikit-survival's best-first tree, with its size and leaf size cross-validated |
| `forest`, `teacher` | a random survival forest, and our teacher itself |
| `econml` | `PolicyTree(honest=False)` at depth 2, 3 or 4, on the same rewards as ours |"""


def paired(
    runs: pd.DataFrame, methods: list[str], limit: int, measure: str = "loss"
) -> pd.DataFrame:
    """Return each table's mean for each method, over the `splits` that all of them have run."""
    runs = runs[runs["limit"].isin([limit, NO_LIMIT])]
    wide = runs.pivot(index=["table", "split"], columns="method", values=measure)
    by_table = wide.reindex(columns=methods).dropna().groupby("table")
    return by_table.mean().assign(splits=by_table.size())


def ratio(first: pd.Series, second: pd.Series) -> dict[str, float]:
    """Return the geometric mean of the tables' ratios, with its error and its 95% interval."""
    logs = np.log(first / second)
    half = stats.t.ppf(0.975, len(logs) - 1) * logs.sem()
    mean = np.exp(logs.mean())
    return {
        "ratio": mean,
        "se": mean * logs.sem(),
        "low": mean * np.exp(-half),
        "high": mean * np.exp(half),
        "won": (logs < 0).sum(),
        "lost": (logs > 0).sum(),
    }


def share_of_gap(start: pd.Series, reached: pd.Series, goal: pd.Series) -> tuple[float, float]:
    """Return the share of the mean gap that is closed, and its error by a bootstrap of cohorts."""
    closed, gap = (start - reached).to_numpy(), (start - goal).to_numpy()
    drawn = np.random.default_rng(0).integers(len(gap), size=(N_BOOTSTRAPS, len(gap)))
    # A rare draw with next to no gap would swamp a standard deviation, so take it from quantiles.
    shares = closed[drawn].sum(axis=1) / gap[drawn].sum(axis=1)
    low, high = np.quantile(shares, stats.norm.cdf([-1, 1]))
    return closed.sum() / gap.sum(), (high - low) / 2


def _of(runs: pd.DataFrame, names: list[str] | pd.Index) -> pd.DataFrame:
    return runs[runs["table"].isin(names)]


def _present(runs: pd.DataFrame, limit: int, methods: list[str]) -> list[str]:
    found = set(runs.loc[runs["limit"].isin([limit, NO_LIMIT]), "method"])
    return [method for method in methods if method in found]


def _counts(means: pd.DataFrame) -> dict[str, int]:
    return {"tables": len(means), "splits": means["splits"].sum()}


def _ratios(runs: pd.DataFrame) -> Iterator[dict]:
    for group, names in GROUPS.items():
        for first, second in PAIRS:
            for limit in sorted(LIMITS):
                means = paired(_of(runs, names), [first, second], limit)
                if len(means):
                    label = {"group": group, "losses": f"{first} / {second}", "leaves": limit}
                    yield label | _counts(means) | ratio(means[first], means[second])


def _survival(runs: pd.DataFrame) -> Iterator[dict]:
    runs = _of(runs, tables.names("survival"))
    for limit in sorted(LIMITS):
        goals = _present(runs, limit, ["forest", "teacher"])
        methods = _present(runs, limit, ["sksurv", "ours", "regression", *goals])
        means = paired(runs, methods, limit)
        for method in methods if len(means) else ():
            concordance = paired(runs, methods, limit, "concordance")
            row = {"leaves": limit, "method": method} | _counts(means)
            row |= {"loss": means[method].mean(), "concordance": concordance[method].mean()}
            if method == "ours" and goals and "sksurv" in methods:
                goal = means[goals].mean().idxmin()
                share, error = share_of_gap(means["sksurv"], means["ours"], means[goal])
                row |= {"gap to": goal, "share closed": share, "se": error}
            yield row


def _policies(runs: pd.DataFrame) -> Iterator[dict]:
    for n_rows in sorted({n for _, n in ACIC.values()}):
        part = _of(runs, [name for name, (_, n) in ACIC.items() if n == n_rows])
        for limit in sorted(LIMITS):
            methods = _present(part, limit, ["econml", "ours"])
            means = paired(part, methods, limit)
            for method in methods if len(means) else ():
                row = {"rows": n_rows, "leaves": limit, "method": method} | _counts(means)
                row |= {"regret": means[method].mean(), "regret se": means[method].sem()}
                if method == "ours" and "econml" in methods:
                    row |= ratio(means["ours"], means["econml"])
                yield row


def _pairs(runs: pd.DataFrame) -> Iterator[dict]:
    """Compare trees that may split on two features with each rival, at 8 leaves."""
    for group, names in (GROUPS | {task: tables.names(task) for task in TASKS}).items():
        for rival in ("ours", "cart", "cart_any", "obliquetree"):
            part, methods = _of(runs, names), ["pairs", rival]
            means, leaves = (paired(part, methods, 8, measure) for measure in ("loss", "leaves"))
            if len(means):
                row = {"group": group, "losses": f"pairs / {rival}"} | _counts(means)
                row["mean leaves"] = " / ".join(f"{leaves[m].mean():.1f}" for m in methods)
                yield row | ratio(means["pairs"], means[rival])


def at_equal_mentions(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each table's loss with pairs, and that of a plain tree that names as many features.

    The plain tree's loss is interpolated between those under each limit, by their mean splits.
    Beyond the largest or smallest, it is that one's.
    """
    index, measures = ["table", "split"], ["loss", "mentions"]
    plain = runs[runs["method"] == "ours"].assign(mentions=lambda ours: ours["leaves"] - 1)
    pairs = runs[(runs["method"] == "pairs") & (runs["limit"] == 8)].assign(limit=NO_LIMIT)
    wide = pd.concat([plain, pairs]).pivot(index=index, columns="limit", values=measures)
    columns = pd.MultiIndex.from_product([measures, [NO_LIMIT, *LIMITS]])
    found = {}
    for name, part in wide.reindex(columns=columns).dropna().groupby("table"):
        loss, mentions = (part[measure].mean() for measure in measures)
        curve = loss.drop(NO_LIMIT).groupby(mentions.drop(NO_LIMIT)).mean()
        equal = np.interp(mentions[NO_LIMIT], curve.index, curve)
        found[name] = loss[NO_LIMIT], equal, mentions[NO_LIMIT], len(part)
    return pd.DataFrame(found.values(), list(found), ["pairs", "ours", "mentions", "splits"])


def _equal_mentions(runs: pd.DataFrame) -> Iterator[dict]:
    for group, names in (GROUPS | {task: tables.names(task) for task in TASKS}).items():
        means = at_equal_mentions(_of(runs, names))
        if len(means):
            row = {"group": group, "losses": "pairs / ours"} | _counts(means)
            row["mean mentions"] = f"{means['mentions'].mean():.1f}"
            yield row | ratio(means["pairs"], means["ours"])


def _defaults(runs: pd.DataFrame) -> Iterator[dict]:
    groups = {"all but policy": UNSEEN.index} | {task: tables.names(task) for task in TASKS}
    for group, names in groups.items():
        part = _of(runs, names)
        methods = ["default", *_present(part, NO_LIMIT, ["regression"])]
        means = paired(part, methods, NO_LIMIT)
        if len(means):
            leaves = part.loc[part["method"] == "default", "leaves"].median()
            row = {"group": group} | _counts(means)
            row |= {"median leaves": f"{leaves:g}", "loss": means["default"].mean()}
            if "regression" in methods:
                row["regression's loss"] = means["regression"].mean()
                row |= ratio(means["default"], means["regression"])
            yield row


def _each_table(runs: pd.DataFrame, task: str) -> Iterator[dict]:
    """Yield each table's mean losses. A number after a method is its limit on leaves."""
    runs = _of(runs, tables.names(task)).sort_values(["limit", "method"])
    for name, part in runs.groupby("table"):
        n_rows = ACIC[name][1] if name in ACIC else min(UNSEEN.loc[name, "rows"], tables.MAX_ROWS)
        means = part.groupby(["method", "limit"], sort=False)["loss"].mean()
        losses = {f"{method} {limit or ''}".strip(): x for (method, limit), x in means.items()}
        yield {"table": name, "rows": n_rows} | losses


def _accuracy(runs: pd.DataFrame) -> Iterator[dict]:
    runs = _of(runs, tables.names("classification"))
    for limit in sorted(LIMITS):
        methods = _present(runs, limit, ["cart", "cart_shrunk", "regression", "ours"])
        if methods:
            means = paired(runs, methods, limit, "accuracy")
            yield {"leaves": limit} | _counts(means) | means[methods].mean().to_dict()


def markdown(runs: pd.DataFrame) -> str:
    """Return the report on the runs of all methods, leaving out what has not been run."""
    sections = {
        "Classification and regression": _ratios(runs),
        "Accuracy": _accuracy(runs),
        "Survival": _survival(runs),
        "Policies on ACIC 2016": _policies(runs),
        "Splits on two features, at 8 leaves": _pairs(runs),
        "Splits on two features, at an equal count of features mentioned": _equal_mentions(runs),
        "All defaults": _defaults(runs),
    } | {f"Each table's loss: {task}": _each_table(runs, task) for task in TASKS}
    parts = [_INTRODUCTION]
    for title, rows in sections.items():
        cells = [{key: _cell(value) for key, value in row.items()} for row in rows]
        if cells:
            table = pd.DataFrame(cells).fillna("").to_markdown(index=False, disable_numparse=True)
            parts += [f"## {title}", table]
    return "\n\n".join(parts) + "\n"


def _cell(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else str(value)
