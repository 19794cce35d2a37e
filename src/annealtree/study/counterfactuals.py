"""The reward models of the policy experiments: one for the training half, one for the test half."""

from typing import Any

from annealtree.rewards.estimator import RewardEstimator
from annealtree.study.splits import Split


def estimate_rewards(split: Split, method: str, n_trees: int, n_folds: int) -> dict[str, Any]:
    """Return each half's rewards, one column a treatment. Neither half sees the other's rows."""
    halves = {
        "train": (split.X_train, split.received_train, split.y_train),
        "test": (split.X_test, split.received_test, split.y_test),
    }
    estimator = RewardEstimator(
        method, n_folds=n_folds, n_estimators=n_trees, n_jobs=1, random_state=split.number
    )
    columns = list(range(len(split.treatments)))
    return {
        half: estimator.fit_predict(*rows)[columns].to_numpy().tolist()
        for half, rows in halves.items()
    }
