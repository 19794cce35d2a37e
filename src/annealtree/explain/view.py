"""What an export needs to know of a fitted tree. Each export is a function of a `TreeView`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.core.tree import Tree
from annealtree.explain.pairs import formula
from annealtree.tables.column import Column
from annealtree.tables.schema import Schema
from annealtree.tasks.summary import Summary


@dataclass(frozen=True, eq=False)
class TreeView:
    """A fitted tree, with names for its parts.

    Attributes
    ----------
    schema : Schema
    tree : Tree
    summary : Summary
        The training rows' statistics at each node. Its class, from `tasks`, tells the task.
    prediction : ndarray of shape (n_nodes,)
        What `predict` gives at each node: a position in `labels` for a class or a treatment, the
        target's value, or the risk score (the hazard ratio to the baseline). Like `probabilities`,
        it comes before any slopes.
    labels : tuple
        The classes or treatments, as the user gave them.
    probabilities : ndarray of shape (n_nodes, n_classes), optional
        What `predict_proba` gives at each node. By default, the summary's shares.
    positive : int
        Of two classes, the position of the one whose chance is shown.
    order : list of int, optional
        The positions of the classes as they are to be listed, if not as they come.
    cutoff : float
        With slopes, the second of two classes is predicted where its chance is above this.
    target_name : str
        The name of the outcome (for survival, of the time column), or empty.
    note : str
        A remark to print under the tree, such as the scope of a proof. Renaming reaches it only
        if it is a `notes.Note`.
    adjustments : tuple of str
        Why a node's estimate may differ from that of its own rows. Each ends the sentence
        "Predictions are ...", as "kept monotonic" would.
    label_rules : tuple of str
        Why a leaf's label may not be its likeliest class or its best treatment. Each ends the
        sentence "Labels are chosen ...", as "for the least expected cost" would.
    lower_is_better : bool
        Whether a policy seeks the least reward.
    arms : tuple
        The control and the treated arm of an effect tree.
    horizon : float, optional
        The time at which the user wants a survival tree's risks.
    time_unit : str
        The unit of its times, such as "days", or empty.
    """

    schema: Schema
    tree: Tree
    summary: Summary
    prediction: np.ndarray
    labels: tuple[Any, ...] = ()
    probabilities: np.ndarray | None = None
    positive: int = 1
    order: list[int] | None = None
    cutoff: float = 0.5
    target_name: str = ""
    note: str = ""
    adjustments: tuple[str, ...] = ()
    label_rules: tuple[str, ...] = ()
    lower_is_better: bool = False
    arms: tuple[Any, ...] = ()
    horizon: float | None = None
    time_unit: str = ""

    @property
    def weighted(self) -> bool:
        """Whether the training rows had unequal weights."""
        summary, filled = self.summary, self.summary.rows > 0  # `refit` may leave a leaf empty
        each = summary.weight[filled] / summary.rows[filled]
        alike = np.allclose(summary.effective_rows[filled], summary.rows[filled], rtol=1e-9, atol=0)
        return not (alike and np.allclose(each, each[0], rtol=1e-9, atol=0))

    def column(self, node: int) -> Column:
        """Return the column that a split tests. A pair is a number, named by its formula."""
        tested = self.tree.tested(node, len(self.schema))
        if isinstance(tested, Pair):
            return Column(formula(tested, self.schema))
        return self.schema[tested]
