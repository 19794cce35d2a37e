"""The certifiably optimal rule list."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from annealtree.core.checks import check_amount, check_number, is_auto
from annealtree.core.rule_list import Clause, Rule, first_match
from annealtree.estimators.base import name_of
from annealtree.estimators.classes import accuracy, class_weights, declared_positive
from annealtree.estimators.explained import display_docs
from annealtree.estimators.leaks import warn_of_copies
from annealtree.estimators.model import TableModel, as_typed, weighty
from annealtree.estimators.parameters import category_size, check_labels, resolve_seed
from annealtree.estimators.saving import storage
from annealtree.estimators.saving.state import require, shared_state, threshold_fits
from annealtree.explain.code.logic import Program
from annealtree.explain.code.results import leaf_results
from annealtree.explain.names import Names, displayed
from annealtree.explain.rule_list import RuleListView, chain
from annealtree.explain.view import TreeView
from annealtree.search.folds import exact_copies
from annealtree.search.settings import Tuning
from annealtree.tables.cases import Cases, times_counts, warn_if_counts
from annealtree.tables.outcomes import read_labels, read_weights, warn_if_reordered
from annealtree.tables.rare_levels import hide_rare_levels, warn_of_ids
from annealtree.tables.schema import Schema
from annealtree.tasks.classification import ClassSummary, summarise_classes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from annealtree.search.rule_lists.search import RuleRequest

_INTEGER_LIMITS = {
    "max_rules": (0, 100),
    "max_conditions": (1, 10),
    "max_thresholds": (1, 1000),
    "max_candidates": (1, 10_000),
    "max_prefixes": (1, 200_000_000),
}


@dataclass(repr=False, eq=False)
class OptimalRuleList(ClassifierMixin, TableModel):
    """A list of if-then rules with the least weighted error plus a cost per rule (CORELS).

    The rules are conjunctions mined from the table. The certificate covers every list of those
    candidates, and no others: `scope_` says so.

    Parameters
    ----------
    complexity : float, "auto" or Tuning, default=0.01
        The cost of a rule, as a share of the weight. "auto" tunes it on held-out rows.
    max_rules : int, default=10
        The most rules before the default.
    max_conditions : int, default=2
        The most comparisons in a rule. An interval takes two.
    max_thresholds : int, default=8
        The most thresholds of a numeric column. They cut it into parts of about equal weight.
    min_support : float, default=0.01
        The least share of the weight that a candidate must match on its own.
    max_candidates : int, default=500
        The most rules to mine. Those are kept that lower the Gini impurity most, beyond what their
        parts do alone.
    max_prefixes : int, default=1_000_000
        The search stops when it has stored this many partial lists, of 44 bytes each.
    time_limit : float, optional
        Seconds for mining, tuning and searching; compiling and encoding come on top. If time is
        short, the search uses a sample of the rows or the most promising columns: see `scope_`.
        The sample has 50,000 rows a second, and at least 10,000. It decides the rules and
        `min_support`, while their labels, counts and `loss_` come from all rows.
    min_category_size : int, default=5
        In a column of more than 10 levels, those with fewer rows are treated as unseen ones, and
        no saved file or export names them.
    class_weight : dict or "balanced", optional
        Multiplies the rows' weights.
    random_state : int, RandomState or None
        Seeds the local search that finds the first list, and the folds.
    verbose : bool, default=False
        Show a progress bar with the best objective.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    rules_ : list of str
        Each rule's conditions, in order.
    n_rules_, n_candidates_ : int
    loss_, complexity_, objective_ : float
        The weighted training error, the cost of a rule, and `loss_ + complexity_ * n_rules_`.
    lower_bound_ : float
        No list of the candidates has a lower objective, even if the search was cut short.
    optimal_ : bool
        Whether that bound is reached.
    scope_ : str
        What was proved, in a sentence.
    history_ : ndarray of shape (n_improvements, 2)
        Seconds into the search, and the best objective then. It is empty after `load`.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    _inner_attributes = ("_rules", "schema_", "summary_")
    _positive = None  # the positive class, if y says that it is not the second

    complexity: float | str | Tuning = 0.01
    _: KW_ONLY
    max_rules: int = 10
    max_conditions: int = 2
    max_thresholds: int = 8
    min_support: float = 0.01
    max_candidates: int = 500
    max_prefixes: int = 1_000_000
    time_limit: float | None = None
    min_category_size: int = 5
    class_weight: Mapping[Any, float] | str | None = None
    random_state: Any = None
    verbose: bool = False

    def _request(self, schema: Schema) -> RuleRequest:
        from annealtree.search.rule_lists.search import Mining, RuleRequest

        for name, (low, high) in _INTEGER_LIMITS.items():
            check_number(name, getattr(self, name), low, high, whole=True)
        check_number("min_support", self.min_support, 0, 1)
        complexity: Any = Tuning() if is_auto(self.complexity) else self.complexity
        if isinstance(complexity, Tuning):
            complexity.check()
        else:
            complexity = check_amount("complexity", complexity, other="'auto'")
        limit = self.time_limit
        mining = Mining(
            int(self.max_conditions),
            int(self.max_thresholds),
            float(self.min_support),
            int(self.max_candidates),
            schema.pick_threshold,
        )
        return RuleRequest(
            mining,
            complexity,
            int(self.max_rules),
            int(self.max_prefixes),
            None if limit is None else check_amount("time_limit", limit, True, "None"),
            resolve_seed(self.random_state),
            bool(self.verbose),
        )

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, counts: Any = None
    ) -> Self:
        """Mine the candidate rules, and search for their best list.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            Numbers, text, categoricals, booleans, dates and durations, with any values missing.
        y : array-like of length n_rows
            The labels, of two or more classes.
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 0 is left out.
        groups : array-like of shape (n_rows,), optional
            The patient or site of each row, where one has several. Tuning keeps a group whole,
            and the intervals allow for it.
        counts : array-like of shape (n_rows,), optional
            How many like cases each row stands for. The result is as for that many rows.

        Returns
        -------
        self
        """
        from annealtree.search.rule_lists.search import find_rules  # only fitting needs numba

        table = self._read_table(X, y, sample_weight=sample_weight, groups=groups, counts=counts)
        cases = Cases.read(sample_weight, counts, len(table))
        schema, matrix = Schema.infer_and_encode(table)
        classes, label = read_labels(y, len(table))
        check_labels(len(table), len(classes))
        request, rows = self._request(schema), cases.rows(len(schema) + len(classes))
        matrix, label, weight = matrix[rows], label[rows], cases.weight[rows]
        warn_of_copies(schema, matrix, {"label": label}, weight)
        schema = hide_rare_levels(schema, matrix, weight > 0, category_size(self))
        if isinstance(request.complexity, Tuning) and groups is None and counts is None:
            warn_if_counts(weight, matrix, [label])
        with np.errstate(over="ignore"):
            weight = weight * class_weights(self.class_weight, classes, label, weight)[label]
        kept = weighty(weight)
        request = request._replace(groups=cases.tuning_groups(groups, kept))
        if not kept.all():
            matrix, label, weight = matrix[kept], label[kept], weight[kept]
        found = find_rules(matrix, schema.categorical, label, len(classes), weight, request)
        # A rule that catches no row, or leaves none, is dropped.
        matched = first_match(found.rules, matrix)
        used = np.flatnonzero(caught := np.bincount(matched))
        position = (np.cumsum(caught > 0) - 1)[matched]
        rules = tuple(found.rules[i] for i in used[:-1])
        shape = chain(len(rules))
        leaf, group = shape.leaves[position], request.groups
        if group is None and isinstance(request.complexity, Tuning):
            group = exact_copies(matrix, schema.categorical, label)
        summary = summarise_classes(shape, leaf, label, len(classes), weight, group)
        warn_of_ids(schema, matrix, _compared_columns(rules), self.min_category_size)
        schema = schema.as_tested(matrix, {clause.feature for rule in rules for clause in rule})
        self._set_fitted(schema, rules, classes, summary, name_of(y))
        self._positive = declared_positive(y, classes)
        self._set_certificate(found.complexity, found.lower_bound, len(found.candidates))
        self.history_ = found.history
        if found.n_rows < len(matrix):  # Its objectives are the sample's.
            self.history_ = np.array([[found.history[-1, 0], self.objective_]])
        sizes = zip((found.n_rows, found.n_columns), matrix.shape, ("rows", "columns"), strict=True)
        if parts := [f"{n:,} of the {total:,} {unit}" for n, total, unit in sizes if n < total]:
            self.scope_ += f" Within the time limit, the search used {' and '.join(parts)}."
        return self

    def _set_fitted(
        self,
        schema: Schema,
        rules: tuple[Rule, ...],
        classes: np.ndarray,
        summary: ClassSummary,
        target_name: str,
    ) -> None:
        self.classes_, self.summary_ = classes, summary
        self._rules, self._target_name, self.n_rules_ = rules, target_name, len(rules)
        leaves = chain(len(rules)).leaves
        self._shares, weight = summary.shares[leaves], summary.weight[leaves]
        self.loss_ = float(np.average(1 - self._shares.max(axis=1), weights=weight / weight.max()))
        self._set_schema(schema)

    def _set_certificate(self, complexity: float, lower_bound: float, n_candidates: int) -> None:
        self.complexity_, self.n_candidates_ = complexity, n_candidates
        self.objective_ = self.loss_ + complexity * self.n_rules_
        self.optimal_ = bool(lower_bound >= self.objective_ - 1e-10)
        self.lower_bound_ = self.objective_ if self.optimal_ else lower_bound
        lists = f"lists of up to {self.max_rules} of the {n_candidates:,} mined rules"
        self.scope_ = (
            f"Proved optimal among {lists}."
            if self.optimal_
            else f"Not proved optimal: its objective is {self.objective_:.4f}, and {lists} "
            f"have at least {math.floor(lower_bound * 1e4) / 1e4:.4f}."
        )
        self.rules_ = self._view().conditions

    def _to_state(self, for_pickle: bool = False) -> dict[str, Any]:
        rules = [
            [c._asdict() | {"value": c.value if math.isfinite(c.value) else None} for c in rule]
            for rule in self._rules
        ]
        tested = _compared_columns(self._rules)
        return {
            "rules": rules,
            "target_name": self._target_name,
            "complexity": self.complexity_,
            "lower_bound": self.lower_bound_,
            "n_candidates": self.n_candidates_,
            "scope": self.scope_,
            **({} if self._positive is None else {"positive": self._positive}),
            **shared_state(self.schema_, tested, self.classes_, self.summary_, for_pickle),
        }

    def _from_state(self, saved: dict[str, Any]) -> None:
        schema = Schema.from_json(saved["schema"])
        classes = storage.labels_from_json(saved["labels"])
        rules = tuple(tuple(_read_clause(c, schema) for c in rule) for rule in saved["rules"])
        require(all(rules) and len(classes), "a rule or the labels are empty")
        summary = ClassSummary.from_dict(saved["summary"], 2 * len(rules) + 1, len(classes))
        sound = np.allclose(summary.shares.sum(axis=1), 1) and (summary.weight > 0).all()
        require(sound, "the class probabilities are impossible")
        self._set_fitted(schema, rules, classes, summary, str(saved["target_name"]))
        self._positive = saved.get("positive")
        require(self._positive in (None, 0), "the positive class is unknown")
        complexity = check_amount("complexity", saved["complexity"])
        lower_bound = check_amount("lower_bound", saved["lower_bound"])
        self._set_certificate(complexity, lower_bound, int(saved["n_candidates"]))
        self.scope_, self.history_ = str(saved["scope"]), np.empty((0, 2))

    def _used_columns(self) -> set[int]:
        return {clause.feature for rule in self._rules for clause in rule}

    def apply(self, X: Any) -> np.ndarray:
        """Return the position of the first rule that each row meets; `n_rules_` for the default."""
        encoded = self._encode(X)
        return first_match(self._rules, encoded)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the classes' weighted shares among the training rows that each row's rule took."""
        position = self.apply(X)
        return self._shares[position]

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of the first rule that each row meets."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, counts: Any = None) -> float:
        """Return the accuracy."""
        warn_if_reordered(X, y=y, sample_weight=sample_weight, counts=counts)
        predicted = self.predict(X)
        weight = read_weights(times_counts(sample_weight, counts, X), len(predicted))
        return accuracy(predicted, self.classes_, *read_labels(y, len(predicted)), weight)

    def _view(self, feature_names: Names = None, class_names: Names = None) -> RuleListView:
        check_is_fitted(self)
        leaves = TreeView(
            self.schema_,
            chain(self.n_rules_),
            self.summary_,
            self.summary_.shares.argmax(axis=1),
            as_typed(self.classes_),
            target_name=self._target_name,
            note=self.scope_,
            positive=1 if self._positive is None else self._positive,
        )
        return RuleListView(self._rules, displayed(leaves, feature_names, class_names))

    def _program(self, output: str, label: Any, horizon: float | None) -> Program:
        view = self._view()
        results, meaning = leaf_results(view.leaves, output, label, horizon)
        if output == "leaf":  # as `apply` counts them
            results, meaning = {leaf: i for i, leaf in enumerate(results)}, "rule's position"
        return Program(self.schema_, view.cases(), results, meaning)

    @display_docs
    def export_text(self, *, feature_names: Names = None, class_names: Names = None) -> str:
        """Return the list with a line for each rule, and what is proved of it.

        Parameters
        ----------
        {features}
        {classes}
        """
        return self._view(feature_names, class_names).text()

    @display_docs
    def export_rules(
        self, *, feature_names: Names = None, class_names: Names = None
    ) -> pd.DataFrame:
        """Return a table of the rules and their training rows' statistics, indexed like `apply`.

        Parameters
        ----------
        {features}
        {classes}
        """
        return self._view(feature_names, class_names).table()

    @display_docs
    def explain_row(
        self, row: Any, *, feature_names: Names = None, class_names: Names = None
    ) -> str:
        """Return the rules that one row passes over and the one that it meets, in words.

        Parameters
        ----------
        row : Series, dict, sequence of values, or table of one row
        {features}
        {classes}
        """
        return self._view(feature_names, class_names).explain_row(self._encode_row(row))

    @display_docs
    def plot(
        self,
        ax: Axes | None = None,
        *,
        fontsize: float = 9,
        feature_names: Names = None,
        class_names: Names = None,
    ) -> Axes:
        """Draw the list with matplotlib.

        Parameters
        ----------
        ax : Axes, optional
            By default, a new figure that fits the list.
        fontsize : float, default=9
        {features}
        {classes}
        """
        return self._view(feature_names, class_names).plot(ax, fontsize)

    def _image(self) -> dict[str, bytes]:
        return {"image/png": self._view().png()}


def _compared_columns(rules: tuple[Rule, ...]) -> set[int]:
    """Return the columns of which some rule asks more than whether the value is missing."""
    return {clause.feature for rule in rules for clause in rule if math.isfinite(clause.value)}


def _read_clause(saved: dict[str, Any], schema: Schema) -> Clause:
    feature, sign, value, missing = (saved[field] for field in Clause._fields)
    require(type(feature) is int and 0 <= feature < len(schema), "a rule tests an unknown column")
    column = schema[feature]
    signs = ("=", "!=") if column.kind == "category" and value is not None else ("<", ">=")
    if value is None:
        sound = missing == (sign == "<")
    elif column.kind == "category":
        sound = value in range(len(column.levels))
    else:
        sound = threshold_fits(column, value)
    fits = sound and sign in signs and type(missing) is bool
    require(fits, f"a rule does not fit column {column.name!r}")
    return Clause(feature, sign, -math.inf if value is None else float(value), missing)
