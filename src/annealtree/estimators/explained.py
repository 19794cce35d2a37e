"""The methods that show a fitted tree: as text, a table, a figure or a page."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from annealtree.estimators.model import TableModel
from annealtree.explain.logic import Program, tree_cases
from annealtree.explain.names import renamed
from annealtree.explain.results import leaf_results
from annealtree.explain.view import TreeView

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ExplainedTree(TableModel):
    """A model whose every export follows from its `_view`."""

    @abstractmethod
    def _view(self) -> TreeView:
        """Return the fitted tree, with names for its parts."""

    def _program(self, output: str, label: Any, horizon: float | None) -> Program:
        view = self._view()
        return Program(view.schema, tree_cases(view), *leaf_results(view, output, label, horizon))

    def export_text(self) -> str:
        """Return the tree as indented rules."""
        from annealtree.explain.text import export_text

        return export_text(self._view())

    def export_rules(self) -> pd.DataFrame:
        """Return one row a leaf: its rule, its prediction and its training rows' statistics."""
        from annealtree.explain.rules import export_rules

        return export_rules(self._view())

    def export_dot(self) -> str:
        """Return the tree in Graphviz's DOT language."""
        from annealtree.explain.dot import export_dot

        return export_dot(self._view())

    def export_html(
        self,
        *,
        title: str | None = None,
        feature_names: Mapping[Any, str] | None = None,
        class_names: Mapping[Any, str] | None = None,
        horizon: float | None = None,
    ) -> str:
        """Return one page that works offline: a questionnaire, and a tree to explore.

        Parameters
        ----------
        title : str, optional
        feature_names : dict, optional
            What to call some columns on the page, such as `{"age": "Age in years"}`.
        class_names : dict, optional
            What to call some classes or treatments.
        horizon : float, optional
            For a survival tree: lead with the risk of the event by this time.

        Returns
        -------
        str
        """
        from annealtree.explain.page.document import export_html

        return export_html(renamed(self._view(), feature_names, class_names), title, horizon)

    def explain_row(self, row: Any) -> str:
        """Return the path of one row through the tree, in words.

        Parameters
        ----------
        row : Series, dict, sequence of values, or table of one row
        """
        from annealtree.explain.text import explain_row

        return explain_row(self._view(), self._encode_row(row))

    def plot(
        self,
        ax: Axes | None = None,
        *,
        max_depth: int | None = None,
        fontsize: float = 9,
        direction: Literal["auto", "down", "right"] = "auto",
    ) -> Axes:
        """Draw the tree with matplotlib.

        Parameters
        ----------
        ax : Axes, optional
            By default, a new figure that fits the tree.
        max_depth : int, optional
            Draw only this many levels of splits.
        fontsize : float, default=9
        direction : {"auto", "down", "right"}, default="auto"
            The way the tree grows. "auto" is down for up to 8 leaves, or what fills `ax` better.

        Returns
        -------
        Axes
        """
        from annealtree.explain.plot import plot_tree

        view = self._view()
        return plot_tree(view, ax, max_depth=max_depth, fontsize=fontsize, direction=direction)

    def _image(self) -> dict[str, bytes]:
        from annealtree.explain.plot import display_bundle

        return display_bundle(self._view())
