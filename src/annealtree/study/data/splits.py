"""One dataset, divided at random into training and test rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Division(NamedTuple):
    """The positions of a split's training and test rows, with the limits that go with them."""

    train: np.ndarray
    test: np.ndarray
    holdout: float
    min_leaf: int


@dataclass(frozen=True, eq=False)
class Split:
    """What a job needs to fit a tree and score it.

    Attributes
    ----------
    number : int
        Which of the dataset's splits this is. It seeds the searches too.
    X_train, y_train : DataFrame, ndarray
        The training rows, of which the last `holdout` share validates. For a policy, `y_train` and
        `y_test` hold the outcome until the reward models replace it by a DataFrame of rewards.
    min_leaf : int
        The least number of training rows in a leaf.
    n_rows : int
        The size of the whole dataset.
    treatments : tuple of str
        The labels of a policy's treatments, which `received_train` and `received_test` index.
    doses : tuple of float
        The candidate doses, where the treatment is a number: `dose_train` and `dose_test`.
    """

    task: str
    dataset: str
    number: int
    X_train: pd.DataFrame
    y_train: Any
    X_test: pd.DataFrame
    y_test: Any
    holdout: float
    min_leaf: int
    n_rows: int
    maximize: bool = True
    treatments: tuple[str, ...] = ()
    received_train: np.ndarray | None = None
    received_test: np.ndarray | None = None
    doses: tuple[float, ...] = ()
    dose_train: np.ndarray | None = None
    dose_test: np.ndarray | None = None

    @property
    def cells(self) -> int:
        """Training rows times features, to which the cost of a search is proportional."""
        return self.X_train.size

    @property
    def deepest(self) -> int:
        """The greatest depth that the minimum leaf size allows."""
        return max(len(self.X_train) // self.min_leaf - 1, 0)

    @property
    def capped(self) -> bool:
        """Whether rows were left out to save time."""
        return len(self.X_train) + len(self.X_test) < self.n_rows

    @property
    def labels(self) -> dict[str, Any]:
        """The columns that name the split in the results."""
        return {"task": self.task, "dataset": self.dataset, "split": self.number}
