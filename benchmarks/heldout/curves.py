"""Are the predicted survival curves good on new rows? `python -m benchmarks.heldout.curves`.

The default tree is fitted to each split of each unseen cohort, and its risks by the cohort's median
time get the Brier score. Two others are scored beside it: the plain Kaplan-Meier curves of the same
tree's leaves, and the curve of all rows.
"""

import argparse

import numpy as np

from benchmarks import common
from benchmarks.heldout import scores, tables


def measure(table: str, split: int) -> list[dict]:
    """Return the three scores, under the censoring weights of the whole cohort."""
    data = tables.load(table, split)
    time = scores.median_time(data)
    event, weight = scores.known_by(time, data.y_test, tables.whole(table)[1])
    tree = common.estimator("survival", random_state=split).fit(data.X, data.y)
    leaf = tree.apply(data.X)
    by_leaf = {node: scores.pooled_risk(data.y[leaf == node], time) for node in np.unique(leaf)}
    risks = {
        "predicted": tree.predict_cumulative_incidence(data.X_test, times=time)[:, 0],
        "plain": np.array([by_leaf[node] for node in tree.apply(data.X_test)]),
        "one_leaf": scores.pooled_risk(data.y, time),
    }
    briers = {name: np.mean(weight * (event - risk) ** 2).round(6) for name, risk in risks.items()}
    return [briers | {"leaves": tree.get_n_leaves()}]


def main(arguments: list[str] | None = None) -> None:
    """Measure the cases that are not saved yet, and print each cohort's scores over one leaf's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=tables.N_SPLITS, help="how many to run")
    parser.add_argument("--label", default="curves", help="the name of the results' file")
    options = parser.parse_args(arguments)
    names = tables.names("survival")
    cases = [{"table": name, "split": split} for split in range(options.splits) for name in names]
    means = common.collect(options.label, cases, measure).groupby("table").mean()
    ratios = means[["predicted", "plain"]].div(means["one_leaf"], axis=0)
    print(ratios.assign(leaves=means["leaves"]).to_string(float_format="%.3f"))
    gain = ratios["plain"] - ratios["predicted"]
    print(f"\nMean:\n{ratios.mean().to_string(float_format='%.3f')}")
    print(f"Gain: {gain.mean():.3f}, with standard error {gain.sem():.3f}")
    print(
        f"\nCohorts worse than one leaf, of {len(names)}:\n{(ratios > 1 + 1e-4).sum().to_string()}"
    )


if __name__ == "__main__":
    main()
