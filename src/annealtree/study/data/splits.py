"""One dataset, divided at random into training and test rows."""

from dataclasses import dataclass
from functools import cached_property

import joblib
import numpy as np


@dataclass(frozen=True, eq=False)
class Split:
    """What a job needs to fit a tree and score it.

    Attributes
    ----------
    number : int
        Which of the dataset's splits this is. It seeds the searches too.
    X_train, y_train : ndarray
        The training rows, of which the last `holdout` share validates. For a policy, `y_train` and
        `y_test` hold the outcome until the reward models replace it by a column per treatment.
    min_leaf : int
        The least number of training rows in a leaf.
    n_rows : int
        The size of the whole dataset.
    capped : bool
        Whether training rows were left out to save time.
    treatments : tuple of str
        The labels of a policy's treatments, which `received_train` and `received_test` index.
    doses : tuple of float
        The candidate doses, where the treatment is a number: `dose_train` and `dose_test`.
    """

    task: str
    dataset: str
    number: int
    features: tuple[str, ...]
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    holdout: float
    min_leaf: int
    n_rows: int
    capped: bool = False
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

    @cached_property
    def digest(self) -> str:
        """A digest of every field."""
        return joblib.hash(self, "sha1")


def draw_rows(n_rows: int, test: float, seed: int, number: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and the test rows of a split, each in random order."""
    order = np.random.default_rng([seed, number]).permutation(n_rows)
    n_test = round(test * n_rows)
    return order[n_test:], order[:n_test]
