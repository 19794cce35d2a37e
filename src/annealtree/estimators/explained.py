"""The methods that show a fitted tree: as text, a table, a figure or a page."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from annealtree.estimators.model import TableModel, filling_docs
from annealtree.explain.code.logic import Program
from annealtree.explain.code.results import tree_program
from annealtree.explain.names import Names, displayed
from annealtree.explain.slopes import slope_table
from annealtree.explain.view import TreeView

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DISPLAY_DOCS = {
    "{features}": """\
feature_names : dict or list, optional
    What to call some columns, such as `{"age": "Age (years)"}`, or a name for every column.
    A dict may rename the outcome's column too.""",
    "{classes}": """\
class_names : dict or list, optional
    What to call some classes or treatments, or a name for each in their order.""",
    "{time}": """\
horizon : float, optional
    For a survival tree: give the risk of the event by this time, in the units of the fit. It must
    lie within the follow-up. Figures and the page default to a round time that a tenth of the rows
    are followed to.
time_unit : str, optional
    For a survival tree: what those units are, such as "days".""",
}


display_docs = filling_docs(_DISPLAY_DOCS)


class ExplainedTree(TableModel):
    """A model whose every export follows from its `_view`."""

    @abstractmethod
    def _view(self) -> TreeView:
        """Return the fitted tree, with names for its parts."""

    @property
    def slopes_(self) -> pd.DataFrame:
        """One row for each slope; none in a plain tree.

        It applies to the rows that pass through its `node`. For each `step` of its `feature`, the
        `slope` is added to the prediction or multiplies it, as `measure` says. An odds ratio is of
        the positive class. On a scale, steps of one `unit` (or doublings) count from the `centre`,
        and a value beyond `low` or `high` counts as that end. Steps that go down have a negative
        `unit`, or are halvings.
        """
        return slope_table(self._view())

    def _program(self, output: str, label: Any, horizon: float | None) -> Program:
        return tree_program(self._view(), output, label, horizon)

    @display_docs
    def export_text(
        self,
        *,
        feature_names: Names = None,
        class_names: Names = None,
        horizon: float | None = None,
        time_unit: str | None = None,
    ) -> str:
        """Return the tree as indented rules.

        Parameters
        ----------
        {features}
        {classes}
        {time}

        Returns
        -------
        str
        """
        from annealtree.explain.text.tree import export_text

        view = displayed(self._view(), feature_names, class_names, horizon, time_unit)
        return export_text(view)

    @display_docs
    def export_rules(
        self,
        *,
        feature_names: Names = None,
        class_names: Names = None,
        horizon: float | None = None,
        time_unit: str | None = None,
    ) -> pd.DataFrame:
        """Return one row a leaf: its rule, its prediction and its training rows' statistics.

        With slopes, `slopes` lists those on the leaf's path, and each predicted column is named
        `base_...`, since it is the value from which they start.

        Parameters
        ----------
        {features}
        {classes}
        {time}

        Returns
        -------
        DataFrame
            Indexed like `apply`. Any row at all meets exactly one `rule`; `short_rule` leaves out
            the cases that training never met. `prediction` is what `predict` gives. `rows`,
            `weight` and the rest describe the training rows, and `..._low` and `..._high` are the
            ends of a 95% interval.

            - Classes: `share[k]` of each class k, and `probability[k]` as in `predict_proba`.
            - Numbers: `mean`, `std` and percentiles; with exposure, also `exposure` and `total`.
            - Survival: `events`, and the `median`, which is infinite if it is not reached. With
              `horizon`: the observed `risk` by that `time`, the rows still `at_risk`, and the
              `predicted_risk`. With none at risk, the observed one may be too low. With `cause`
              these are always given, risk is called `incidence`, and `competing` counts the
              other events.
            - A policy: `reward[k]` and, if `fit` had `treatment`, `received[k]`; the `outcome`, and
              whether higher or lower is `better`.
            - Effects: the mean `effect` on the `outcome` of `treated` against `control`, and
              `received[k]`.
        """
        from annealtree.explain.text.leaf_table import export_rules

        view = displayed(self._view(), feature_names, class_names, horizon, time_unit)
        return export_rules(view)

    @display_docs
    def export_dot(
        self,
        *,
        feature_names: Names = None,
        class_names: Names = None,
        horizon: float | None = None,
        time_unit: str | None = None,
    ) -> str:
        """Return the tree in Graphviz's DOT language.

        Parameters
        ----------
        {features}
        {classes}
        {time}

        Returns
        -------
        str
        """
        from annealtree.explain.text.dot import export_dot

        view = displayed(self._view(), feature_names, class_names, horizon, time_unit)
        return export_dot(view)

    @display_docs
    def export_html(
        self,
        *,
        title: str | None = None,
        feature_names: Names = None,
        class_names: Names = None,
        horizon: float | None = None,
        time_unit: str | None = None,
    ) -> str:
        """Return one page that works offline: a questionnaire, and a tree to explore.

        Parameters
        ----------
        title : str, optional
        {features}
        {classes}
        {time}

        Returns
        -------
        str
        """
        from annealtree.explain.page.document import export_html

        view = displayed(self._view(), feature_names, class_names, horizon, time_unit)
        return export_html(view, title)

    @display_docs
    def explain_row(
        self,
        row: Any,
        *,
        feature_names: Names = None,
        class_names: Names = None,
        horizon: float | None = None,
        time_unit: str | None = None,
    ) -> str:
        """Return the path of one row through the tree, in words, and the sum of any slopes.

        Parameters
        ----------
        row : Series, dict, sequence of values, or table of one row
            With the columns named as in the fit.
        {features}
        {classes}
        {time}

        Returns
        -------
        str
        """
        from annealtree.explain.text.tree import explain_row

        view = displayed(self._view(), feature_names, class_names, horizon, time_unit)
        return explain_row(view, self._encode_row(row))

    @display_docs
    def plot(
        self,
        ax: Axes | None = None,
        *,
        width: float | None = None,
        notes: bool = True,
        max_depth: int | None = None,
        fontsize: float = 9,
        direction: Literal["auto", "down", "right"] = "auto",
        show_risk: bool = False,
        feature_names: Names = None,
        class_names: Names = None,
        horizon: float | None = None,
        time_unit: str | None = None,
    ) -> Axes:
        """Draw the tree with matplotlib.

        A leaf shows at most 6 classes or treatments, and a long list of levels is cut short;
        `export_rules` has them all. A box plot runs from the 5th to the 95th percentile. The font
        is matplotlib's `font.family`, with any other installed font for the characters it lacks.

        Parameters
        ----------
        ax : Axes, optional
            By default, a new figure that fits the tree. On a small Axes, the text shrinks.
        width : float, optional
            Make a figure of this many inches, such as 3.4 for a journal's column or 7.1 for its
            page. The text keeps its size. If 8 leaves would be over 9 inches tall, long names are
            cut in the middle, and the leaves show fewer classes, treatments or figures. Many
            slopes or long names can still make it taller.
        notes : bool, default=True
            Whether to draw the notes under the tree. Either way, they are the Axes' `caption`.
        max_depth : int, optional
            Draw only this many levels of splits, and pool the leaves below. By default, a tree is
            cut only if it has over 64 leaves, or 32 where Jupyter displays it by itself.
        fontsize : float, default=9
            The size of the headings in points. The smallest text is five sixths of that.
        direction : {"auto", "down", "right"}, default="auto"
            The way the tree grows. "auto" is down if the leaves fit side by side.
        show_risk : bool, default=False
            For a survival tree: draw the risk, which rises from 0, in place of survival.
        {features}
        {classes}
        {time}

        Returns
        -------
        Axes
        """
        from annealtree.explain.figures.tree import plot_tree

        view = displayed(self._view(), feature_names, class_names, horizon, time_unit)
        return plot_tree(
            view,
            ax,
            width=width,
            notes=notes,
            max_depth=max_depth,
            fontsize=fontsize,
            direction=direction,
            show_risk=show_risk,
        )

    def _image(self) -> dict[str, bytes]:
        from annealtree.explain.figures.tree import display_bundle

        return display_bundle(self._view())
