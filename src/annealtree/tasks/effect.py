"""Treatment effects. The task is regression's, on the difference of two arms' rewards."""

from dataclasses import dataclass, field

import numpy as np

from annealtree.core.tree import Tree
from annealtree.tasks.regression import RegressionSummary, SquaredErrorTask, summarise_regression
from annealtree.tasks.summary import tally_by_node

OTHER_ARM = 2  # in place of 0 for the control and 1 for the treated


class EffectTask(SquaredErrorTask):
    """Differences of rewards. Even a large effect explains only a few percent of their variance."""

    wild_labels = True


@dataclass(frozen=True, eq=False)
class EffectSummary(RegressionSummary):
    """The differences of the rewards, and if known the rows that `received` each of the arms."""

    received: np.ndarray | None = field(default=None, kw_only=True)

    def _shapes(self, n_nodes: int, n_labels: int) -> dict[str, tuple[int, ...]]:
        return super()._shapes(n_nodes, n_labels) | {"received": (n_nodes, 2)}


def summarise_effects(
    tree: Tree,
    leaf: np.ndarray,
    difference: np.ndarray,
    weight: np.ndarray,
    arm: np.ndarray | None = None,
    group: np.ndarray | None = None,
) -> EffectSummary:
    """Summarise the treated arm's reward minus the control's."""
    arrays = summarise_regression(tree, leaf, difference, weight, group).arrays()
    if arm is not None:
        arrays["received"] = tally_by_node(tree, leaf, arm, OTHER_ARM + 1, None)[:, :OTHER_ARM]
    return EffectSummary(**arrays)
