"""The reward models of the policy experiments: one for the training half, one for the test half."""

from typing import Any

from annealtree.rewards.estimation.estimator import RewardEstimator
from annealtree.study.data.splits import Split


def estimate_rewards(
    split: Split, method: str, n_trees: int, n_folds: int, nearest_dose: bool
) -> dict[str, Any]:
    """Return each half's rewards, one column a treatment. Neither half sees the other's rows.

    With `nearest_dose`, a dose counts as its nearest candidate. Otherwise it stays a number.
    """
    doses = None if nearest_dose else list(split.doses) or None
    given_train = split.dose_train if doses else split.received_train
    given_test = split.dose_test if doses else split.received_test
    halves = {
        "train": (split.X_train, given_train, split.y_train),
        "test": (split.X_test, given_test, split.y_test),
    }
    estimator = RewardEstimator(
        method,
        doses=doses,
        n_folds=n_folds,
        n_estimators=n_trees,
        n_jobs=1,
        random_state=split.number,
    )
    columns = doses or list(range(len(split.treatments)))
    return {
        half: estimator.fit_predict(*rows)[columns].to_numpy().tolist()
        for half, rows in halves.items()
    }
