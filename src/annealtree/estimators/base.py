"""What the tree estimators share.

A fit is `_prepare` (check and encode), `find_tree`, and `_adopt` (set the fitted attributes, all
at once, so that a failed or interrupted fit leaves the estimator as it was). A task supplies:

- `_read_outcome`, which checks y and the task's own parameters;
- `_given_features`, if the outcome's weights depend on X;
- `_task`, `_summarise` and `_node_predictions`, which see only rows of positive weight;
- `_objective`, if the objective may not sum over leaves;
- `_monotone_in`, if `monotonic_cst` binds something other than one predicted number;
- `_summary_type`, and `_labels_attribute` if it predicts labels.

Saving, loading and every export then work without more code.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from inspect import signature
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from annealtree.core.cautions import warn
from annealtree.core.checks import is_auto
from annealtree.core.slopes import log_odds, shifted
from annealtree.core.tree import Tree
from annealtree.estimators import constraints
from annealtree.estimators.explained import ExplainedTree
from annealtree.estimators.leaks import warn_of_copies
from annealtree.estimators.model import as_typed, filling_docs, weighty
from annealtree.estimators.parameters import (
    category_size,
    check_labels,
    make_request,
    pairable_columns,
    resolve_search,
)
from annealtree.estimators.revision import Revision, revision_note
from annealtree.estimators.saving import state
from annealtree.explain.notes import joined
from annealtree.explain.pairs import missing_rule
from annealtree.explain.view import TreeView
from annealtree.search.folds import exact_copies
from annealtree.search.request import Found, Request
from annealtree.search.settings import Settings, Tuning
from annealtree.search.support import check_slopes
from annealtree.tables.cases import Cases, warn_if_counts
from annealtree.tables.rare_levels import hide_rare_levels, pools_levels, warn_of_ids
from annealtree.tables.schema import Schema, as_pandas
from annealtree.tasks.summary import Summary

if TYPE_CHECKING:
    from annealtree.tasks.base import Task

_SHARED_DOCS = {
    "{parameters}": """\
max_depth : int or None, default=4
    From 0 (one leaf) to 20. None needs `search="exact"` and a positive `complexity`.
max_leaves : int, optional
    The most leaves. The annealer and the exact search range over the trees within it, greedy
    growth is best-first, and "local" and "thesis" prune to it. `complexity` may leave fewer.
slopes : bool, default=False
    Let a node carry slopes: linear terms for every row beneath it, on the scale of the log odds,
    the mean, or the log of the rate or hazard. It needs `search="anneal"` or `"greedy"`, and is not
    for policies or more than two classes. Two classes are then fitted by their likelihood, and
    `loss_` is the Brier score.
max_terms : int, optional
    The most splits and slopes together; a split on two features counts as two. `complexity`, which
    each term pays, may leave fewer. With slopes, None allows as many as `max_depth` allows splits.
max_split_features : {1, 2}, default=1
    2 also allows splits on two numeric features, such as `age + 10 * nodes < 85` or
    `waist / height < 0.5`. It needs a heuristic search and a loss that sums over the leaves.
max_variables : int, optional
    The most distinct columns in the tree; a teacher still learns from all. Like the next two, it
    needs `search="anneal"` and a loss that sums over the leaves.
monotonic_cst : dict or array, optional
    Such as `{"age": 1}`: the prediction never falls (1) or never rises (-1) as a column's value
    grows. It binds the mean, the risk score, the chance of the positive class or the choice of the
    second of two treatments, and limits the tree to 256 leaves. An array has 1, -1 or 0 for every
    column. `loss_` and the importances are those of the leaves after they are pooled into order.
    Such a column is never a ratio's denominator: of two, a weighted difference takes the place.
fixed_splits : dict, optional
    Splits that the tree must have, by path from the root, such as
    `{"": ("age", 40), "L": ("site", ["a", "b"]), "R": "stage"}`. L is below the threshold, or the
    listed levels; list None to send missing values with them. For an ordered category, give the
    first level of R, and for a boolean True. A column alone leaves its threshold to the search.
    A float32 column's threshold is lowered in its eighth digit if need be, so that rows equal to it
    go to R. `min_samples_leaf="auto"` is lowered to make room for the splits.
min_samples_leaf : int, float or "auto", default="auto"
    The fewest rows in a leaf, or a fraction of all rows. Rows of weight 0 do not count.
    Where the annealer is tuned, "auto" is 10, or fewer where the rows leave no doubt of a smaller
    leaf. Otherwise it is 1.
complexity : float, "auto" or Tuning, default="auto"
    The cost of a split, in units of `loss_`. "auto" tunes it on held-out rows.
search : {"anneal", "thesis", "local", "greedy", "exact"} or settings, default="anneal"
    The search, or its settings, such as `AnnealSearch(effort=3)`.
teacher : "auto", None or estimator, default="auto"
    A stronger model, whose predictions the search fits in place of the noisy outcome. "auto" uses
    the built-in one where the annealer's complexity is tuned, unless the table is large. An
    estimator is cloned and fitted in each fold. A taught tree does not minimise `objective_`.
time_limit : float, optional
    Seconds for the search, its tuning and the built-in teacher. Compiling, and sorting the columns,
    come on top. By default the effort is fixed.
shrinkage : float or "auto", default="auto"
    Pulls each node's estimate toward the teacher's, or without one toward its parent's, with the
    strength of this many rows. "auto" is tuned along with the complexity, for the annealer or a
    teacher. Untuned, and for a policy, it is 0.
robustness : float or "auto", default="auto"
    From 0 to 1: how strongly to train against perturbed data. "auto" is 0.
min_category_size : int, default=5
    In a column of more than 10 levels, those with fewer rows are treated as unseen ones, and no
    saved file or export names them.
n_jobs : int, default=-1
    The number of threads; None is one. -1 is all cores, or inside a joblib worker its share: the
    limit that the default backend puts in OMP_NUM_THREADS and NUMBA_NUM_THREADS. "threading"
    divides that limit, or the cores, among its workers. Other backends get the limit, or else one.
random_state : int, RandomState or Generator, optional
    Without a `time_limit`, one seed gives one tree on any number of threads.
verbose : bool, default=False
    Show a progress bar with the best objective.""",
    "{attributes}": """\
loss_, objective_ : float
    The plain training loss (0 is perfect), and that plus `complexity_` for each split and slope.
complexity_, min_samples_leaf_, shrinkage_, robustness_ : float or int
    The values that were used.
n_splits_ : int
slopes_ : DataFrame
    One row for each slope; none in a plain tree.
teacher_ : str or None
    The name of the teacher that guided the search. The teacher itself is not kept.
lower_bound_ : float
    No tree has a lower objective. It is 0 unless the exact search proved more.
optimal_ : bool
    True only with a proof.
scope_ : str
    Empty, or a sentence on how the exact search reduced the set of splits.
history_ : ndarray of shape (n_improvements, 2)
    Seconds into the search, and the best objective then. A taught tree has only the last row, and
    a loaded one has none.
feature_importances_ : ndarray of shape (n_features,)
    Each feature's share of the fall in loss. The two features of a split get half each.
n_features_in_, feature_names_in_
    As in scikit-learn.
tree_, schema_, summary_
    The splits, the columns' encoding, and the training rows' statistics in each node.""",
}


shared_docs = filling_docs(_SHARED_DOCS)


def name_of(y: Any) -> str:
    """Return the name of a Series, or an empty string."""
    y = as_pandas(y)
    return str(y.name) if isinstance(y, pd.Series) and y.name is not None else ""


@dataclass(frozen=True, eq=False)
class Outcome:
    """A checked outcome.

    Attributes
    ----------
    values : dict of ndarray
        Whatever the task needs, each with one entry a row. `outcome[name]` looks one up.
    weight : ndarray of shape (n_rows,)
    labels : ndarray
        The classes or treatments; empty for the other tasks.
    name : str
    note : str
        A remark on the outcome, to print under the tree.
    group : ndarray of shape (n_rows,), optional
        Numbers the groups that count as one for the intervals: the given ones, or any copies.
    positive : int, optional
        The place of the positive class, if `y` itself says that it is not the last.
    order : list of int, optional
        The places of three or more classes in the order that `y` gives them, if not the sorted one.
    """

    values: Mapping[str, np.ndarray]
    weight: np.ndarray
    labels: np.ndarray = field(default_factory=lambda: np.empty(0))
    name: str = ""
    note: str = ""
    group: np.ndarray | None = None
    positive: int | None = None
    order: list[int] | None = None

    def __getitem__(self, key: str) -> np.ndarray:
        return self.values[key]

    def with_classes(self, known: np.ndarray) -> Outcome:
        """Add the classes of an earlier fit, unless these are another outcome's altogether."""
        own, old = self.labels.tolist(), known.tolist()
        if "label" not in self.values or set(own).isdisjoint(old):
            return self
        labels = known if set(own) <= set(old) else np.union1d(known, self.labels)
        place = np.array(list(map(labels.tolist().index, own)))
        values = {**self.values, "label": place[self["label"]]}
        return replace(self, values=values, labels=labels, positive=None, order=None)

    def take(self, rows: np.ndarray) -> Outcome:
        """Return the outcome of some rows."""
        values = {key: array[rows] for key, array in self.values.items()}
        group = None if self.group is None else self.group[rows]
        return replace(self, values=values, weight=self.weight[rows], group=group)


@dataclass(frozen=True, eq=False)
class Training:
    """The rows of positive weight, encoded, and what to ask of the search.

    `cautions` are warnings for the user, to be given once the fit has succeeded.
    """

    schema: Schema
    X: np.ndarray
    outcome: Outcome
    task: Task
    request: Request
    revision: Revision | None = None
    cautions: tuple[str, ...] = ()


def _check_request(request: Request, task: Task) -> None:
    """Refuse constraints, slopes or a teacher that do not suit the search or the task."""
    constraints.check_constraints(request)
    check_slopes(request, task)
    if request.teacher is not None and not is_auto(request.teacher):
        from annealtree.learners.teachers import check_teacher  # only a fit needs the learners

        check_teacher(request.teacher, task)


@dataclass(repr=False, eq=False)
class BaseOptimalTree(ExplainedTree):
    """The base of the tree estimators. Use one of its subclasses.

    The fields are the parameters that all share. A subclass lists only its own.
    """

    _inner_attributes: ClassVar[tuple[str, ...]] = ("_fitted", "tree_", "schema_", "summary_")
    _summary_type: ClassVar[type[Summary]]
    _labels_attribute: ClassVar[str] = ""  # the public name of `Outcome.labels`
    _splits_of = None  # in an unfitted clone of a tree from `refit` or `edit`: that tree

    max_depth: int | None = 4
    _: KW_ONLY
    max_leaves: int | None = None
    slopes: bool = False
    max_terms: int | None = None
    max_split_features: int = 1
    max_variables: int | None = None
    monotonic_cst: Any = None
    fixed_splits: Mapping[str, Any] | None = None
    min_samples_leaf: int | float | str = "auto"
    complexity: float | str | Tuning = "auto"
    search: str | Settings = "anneal"
    teacher: Any = "auto"
    time_limit: float | None = None
    shrinkage: float | str = "auto"
    robustness: float | str = "auto"
    min_category_size: int = 5
    n_jobs: int | None = -1
    random_state: Any = None
    verbose: bool = False

    @abstractmethod
    def _read_outcome(self, y: Any, weight: np.ndarray, **fit_params: Any) -> Outcome:
        """Check y against the `len(weight)` rows of X. It may return other weights."""

    def _given_features(self, outcome: Outcome, schema: Schema, X: np.ndarray) -> Outcome:
        """Return the outcome once the encoded features are known, as censoring weights need."""
        return outcome

    @abstractmethod
    def _task(self, outcome: Outcome) -> Task:
        """Return the row statistics and the leaf loss."""

    def _objective(self, outcome: Outcome) -> Any:
        """Return one of `search.objectives`, or None for the sum of the leaves' losses."""
        return None

    def _monotone_in(self, outcome: Outcome) -> tuple[int, str]:
        """Return the sign that `monotonic_cst` takes in the task, and the name of what it binds."""
        return 1, "The prediction"

    @abstractmethod
    def _summarise(self, tree: Tree, leaf: np.ndarray, outcome: Outcome) -> Summary:
        """Describe the training rows of each node, given each row's leaf."""

    def _with_predictions(self, summary: Summary, training: Training, found: Found) -> Summary:
        """Add any predictions that rest on the summary, as a survival tree's curves do."""
        return summary

    @abstractmethod
    def _node_predictions(self, found: Found) -> np.ndarray:
        """Return each node's prediction: a number, or a position among the labels."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, counts: Any = None
    ) -> Self:
        """Search for the best tree. If that fails or is interrupted, any earlier fit stays.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_features)
            Numbers, text, categoricals, booleans, dates and durations, with any values missing.
            They are compared as float64, which merges neighbouring integers above 2**53, with a
            warning, and present-day timestamps that are under 256 nanoseconds apart.
        y : array-like of length n_rows
            The outcome, as the class describes it.
        sample_weight : array-like of shape (n_rows,), optional
            Their scale does not matter. A row is left out if its weight is 0, or under 1e-100 of
            the greatest.
        groups : array-like of shape (n_rows,), optional
            The patient or site of each row, where one has several. Tuning keeps a group whole,
            and the intervals allow for it.
        counts : array-like of shape (n_rows,), optional
            How many like cases each row stands for. The result is as for that many independent
            rows, in tuning, leaf sizes, printed counts and intervals. Each case has its row's
            weight and group. There may be 5 million, and cases times columns may be 100 million. A
            class or treatment counts as a column, and in `evaluate_tree` once for each fold.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, groups=groups, counts=counts)

    def refit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Return a new estimator with the same splits, whose leaves come from these rows.

        A leaf that no row reaches gets its parent's estimate, with a warning. The result keeps its
        splits in any later fit, and so in cross-validation. It keeps `classes_` too, and adds any
        new class. `monotonic_cst`, `budget` and `min_received` still hold, but no proof does.

        Leaves are shrunk toward their parents. `shrinkage="auto"` is the tree's tuned value, or 0
        if it had a teacher. Slopes keep their ranges and get new sizes. One is dropped if these
        rows say nothing of it, or if it runs against `monotonic_cst`.

        Parameters
        ----------
        X, y, sample_weight, **fit_params
            As for `fit`. A DataFrame needs only the columns that the tree tests.

        Returns
        -------
        estimator
        """
        return self._revisable(fit_params)._fit(
            X, y, sample_weight, Revision(self, "refit"), **fit_params
        )

    def edit(
        self, X: Any, y: Any, changes: Any, sample_weight: Any = None, **fit_params: Any
    ) -> Self:
        """Return a new estimator with some splits changed, and its leaves as `refit` gives them.

        A changed node keeps its subtrees. A split left with no rows on one side is dropped, with
        a warning. `fixed_splits` and the limits on size do not bind an edit.

        Parameters
        ----------
        X, y, sample_weight, **fit_params
            As for `fit`.
        changes : dict
            By this tree's node numbers: None for a leaf, or a split such as `("age", 40)` or
            `("site", ["a", "b"])`. Lower values, or the listed levels, take the first subtree.
            Unseen levels take the second, and a rare one cannot be listed. Missing values follow
            the side with more weight, unless None is among the levels. A formula that the tree
            already tests may stand for a column, as in `("age + 10 * nodes", 80)`.

        Returns
        -------
        estimator
        """
        return self._revisable(fit_params)._fit(
            X, y, sample_weight, Revision(self, "edit", changes), **fit_params
        )

    def _revisable(self, fit_params: Mapping[str, Any]) -> Self:
        """Return the copy that `refit` or `edit` fits."""
        check_is_fitted(self)
        signature(self.fit).bind_partial(**fit_params)  # refuses a misspelt keyword
        self._require_exposure(fit_params.get("exposure"))
        return clone(self)

    def _require_exposure(self, exposure: Any) -> None:
        """Refuse to take totals for rates, if those are what the fitted tree predicts."""

    def _keeps_splits_of(self) -> Any:
        """Return the revised tree whose splits every later fit keeps, or None if they search."""
        if self.__sklearn_is_fitted__():
            return self if self._fitted.revised else None
        return self._splits_of

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        if (source := self._keeps_splits_of()) is not None:
            copy._splits_of = source
        return copy

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        if "_plan" in attributes:  # in a pickle of release 0.2.0
            attributes["_splits_of"] = attributes.pop("_plan").source
        super().__setstate__(attributes)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        revision: Revision | None = None,
        **fit_params: Any,
    ) -> Self:
        if revision is None and (source := self._keeps_splits_of()) is not None:
            revision = Revision(source)
        training = self._prepare(X, y, sample_weight, revision, **fit_params)
        from annealtree.search.find import find_tree  # predicting and loading need no numba

        found = find_tree(training.X, training.schema.categorical, training.task, training.request)
        self._adopt(training, found)
        for caution in training.cautions:
            warn(caution)
        self._warn_of_leaves()
        return self

    def _warn_of_leaves(self) -> None:
        """Tell the user what to distrust in the tree that was just fitted."""

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        revision: Revision | None = None,
        **fit_params: Any,
    ) -> Training:
        """Check and encode the arguments of `fit`, without changing the estimator."""
        table = self._read_table(X, y, sample_weight=sample_weight, **fit_params)
        cases = Cases.read(sample_weight, fit_params.get("counts"), len(table))
        schema, matrix, given = self._encode_cases(table, y, cases, revision, fit_params)
        groups = fit_params.get("groups")
        given = replace(given, group=self._group_cases(schema, matrix, given, cases, groups))
        outcome = self._given_features(given, schema, matrix)
        kept = weighty(outcome.weight)
        if not kept.all():
            outcome = outcome.take(kept)
        request = self._request_for(schema, matrix, outcome, cases.tuning_groups(groups, kept))
        if isinstance(request.complexity, Tuning) and request.groups is None:
            warn_if_counts(given.weight, matrix, given.values.values())
        task, matrix = self._task(outcome), matrix if kept.all() else matrix[kept]
        cautions: tuple[str, ...] = ()
        if revision:
            request, cautions = revision.restrict(request, schema, matrix, task.weight)
        _check_request(request, task)
        if request.max_split_features == 2:
            request = replace(request, pairable=pairable_columns(schema, matrix))
        return Training(schema, matrix, outcome, task, request, revision, cautions)

    def _encode_cases(
        self,
        table: Any,
        y: Any,
        cases: Cases,
        revision: Revision | None,
        fit_params: Mapping[str, Any],
    ) -> tuple[Schema, np.ndarray, Outcome]:
        """Return the features and the outcome with a row for each case, and no rare level."""
        outcome = self._read_outcome(y, cases.weight, **fit_params)
        outcome = revision.with_labels(outcome) if revision else outcome
        check_labels(len(table), len(outcome.labels))
        schema, matrix = revision.encode(table) if revision else Schema.infer_and_encode(table)
        rows = cases.rows(len(schema) + len(outcome.labels))
        outcome, matrix = outcome.take(rows), matrix[rows]
        warn_of_copies(schema, matrix, outcome.values, outcome.weight)
        named = constraints.named_levels(self.fixed_splits, schema)
        schema = hide_rare_levels(schema, matrix, outcome.weight > 0, category_size(self), named)
        return schema, matrix, outcome

    def _group_cases(
        self, schema: Schema, X: np.ndarray, outcome: Outcome, cases: Cases, groups: Any
    ) -> np.ndarray | None:
        """Return `Outcome.group`: the given groups, or any exact copies that tuning will find."""
        if groups is not None:
            return cases.groups(groups)
        tuned = is_auto(self.complexity) or isinstance(self.complexity, Tuning)
        if cases.counts is not None or not tuned:
            return None
        observed = np.column_stack(list(outcome.values.values()))
        return exact_copies(X, schema.categorical, observed, category_size(self))

    def _request_for(
        self, schema: Schema, X: np.ndarray, outcome: Outcome, groups: np.ndarray | None
    ) -> Request:
        """Turn the parameters into what to ask of the search, in terms of the encoded columns."""
        request, objective = make_request(self, len(outcome.weight)), self._objective(outcome)
        signs = constraints.read_signs(self.monotonic_cst, schema)
        signs *= self._monotone_in(outcome)[0] if signs.any() else 1
        return replace(
            request,
            groups=groups,
            objective=objective,
            constraints=constraints.read_constraints(self, schema, X, signs),
            pooled=pools_levels(schema),
            pick_threshold=schema.pick_threshold,
            kinds=tuple(column.kind for column in schema),
        )

    def _adopt(self, training: Training, found: Found) -> Self:
        """Become the fitted model of any tree found for these training rows."""
        outcome = training.outcome
        summary = self._summarise(found.tree, found.tree.apply(training.X), outcome)
        summary = self._with_predictions(summary, training, found)
        prediction = self._node_predictions(found)
        about = outcome.labels, outcome.name, outcome.note, found.teacher
        tested = found.tree.tested_columns(len(training.schema))
        warn_of_ids(training.schema, training.X, tested, self.min_category_size)
        schema = training.schema.as_tested(training.X, tested)
        fitted = state.Fitted(schema, found, summary, prediction, *about)
        fitted = fitted._replace(order=outcome.order, positive=outcome.positive)
        if (signs := training.request.monotone) is not None:
            sign, bound = self._monotone_in(outcome)
            note = constraints.monotone_note(sign * signs, training.schema, bound)
            fitted = fitted._replace(monotone=note)
        shape = constraints.shape_note(training.request.constraints, training.schema)
        fitted = fitted._replace(shape=shape)
        self._set_fitted(training.revision.mark(fitted) if training.revision else fitted)
        return self

    def _fitted_copy(self, training: Training, found: Found) -> Self:
        """Return a new estimator with these parameters that holds `found`."""
        return clone(self)._adopt(training, found)

    def _set_fitted(self, fitted: state.Fitted) -> None:
        found = fitted.found
        self._fitted = fitted
        self.__dict__.pop("_splits_of", None)
        self.tree_, self.summary_ = found.tree, fitted.summary
        self.n_splits_ = len(found.tree.splits)
        self.loss_, self.complexity_ = float(found.loss), float(found.complexity)
        self.objective_ = self.loss_ + self.complexity_ * (self.n_splits_ + len(found.tree.slopes))
        self.optimal_, self.scope_ = bool(found.optimal), found.scope
        self.teacher_ = fitted.teacher
        # The bound and the loss are summed in different orders, so they differ by rounding.
        self.lower_bound_ = float(found.lower_bound)
        if abs(self.lower_bound_ - self.objective_) < 1e-9:
            self.lower_bound_ = self.objective_
        self.min_samples_leaf_ = int(found.min_leaf)
        self.shrinkage_, self.robustness_ = float(found.shrinkage), float(found.robustness)
        self.history_, self.feature_importances_ = found.history, found.importances
        self._set_schema(fitted.schema)
        if self._labels_attribute:
            setattr(self, self._labels_attribute, fitted.labels)

    def _to_state(self, for_pickle: bool = False) -> dict[str, Any]:
        return state.fitted_to_json(self._fitted, for_pickle)

    def _from_state(self, saved: dict[str, Any]) -> None:
        labelled = bool(self._labels_attribute)
        self._set_fitted(state.fitted_from_json(saved, self._summary_type, labelled))

    def _used_columns(self) -> set[int]:
        return self.tree_.tested_columns(len(self.schema_))

    def apply(self, X: Any) -> np.ndarray:
        """Return each row's leaf. Nodes are numbered from 0, in the order of `export_text`."""
        encoded = self._encode(X)
        return self.tree_.apply(encoded)

    def _reach(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's leaf, and the sum of the slopes on its path: 0 in a plain tree."""
        encoded = self._encode(X)
        leaf = self.tree_.apply(encoded)
        return leaf, self.tree_.offset(encoded, leaf)

    def decision_path(self, X: Any) -> csr_matrix:
        """Return a sparse matrix of rows by nodes, with 1 where a row passes through a node."""
        leaf, parent = self.apply(X), self.tree_.parent
        paths = [[0]]
        for node in range(1, len(parent)):
            paths.append([*paths[parent[node]], node])
        starts = np.cumsum([0, *map(len, paths)])
        by_node = np.ones(starts[-1], dtype=np.int64), np.concatenate(paths), starts
        return csr_matrix(by_node, shape=(len(paths), len(paths)))[leaf]

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, treatment, mean outcome or risk score, by the task.

        A DataFrame's columns are matched by name, and it needs only those that the tree tests.
        An array needs every column of the fit.
        """
        (leaf, offset), fitted = self._reach(X), self._fitted
        if not self._labels_attribute:
            return shifted(fitted.prediction[leaf], offset, self.tree_.link)
        if not self.tree_.slopes:
            return fitted.labels[fitted.prediction[leaf]]
        margin = log_odds(fitted.found.estimates, fitted.cutoff)[leaf] + offset
        return fitted.labels[(margin > 0).astype(np.intp)]

    def get_depth(self) -> int:
        """Return the number of splits on the longest path."""
        check_is_fitted(self)
        return int(self.tree_.depth.max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        check_is_fitted(self)
        return self.n_splits_ + 1

    def _view(self) -> TreeView:
        check_is_fitted(self)
        fitted = self._fitted
        taught = f"A teacher guided the search: {self.teacher_}." if self.teacher_ else ""
        steered = fitted.monotone, "" if fitted.revised == "edit" else fitted.shape
        revised = revision_note(fitted)
        notes = missing_rule(self.tree_.pairs), fitted.note, *steered, self.scope_, taught, revised
        toward = "the teacher's" if self.teacher_ else "their parents'"
        return TreeView(
            fitted.schema,
            self.tree_,
            fitted.summary,
            fitted.prediction,
            as_typed(fitted.labels),
            cutoff=fitted.cutoff,
            target_name=fitted.target_name,
            note=joined(notes),
            adjustments=(f"shrunk toward {toward}",) * bool(self.shrinkage_)
            + ("kept monotone",) * bool(fitted.monotone),
        )

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A nested one, such as `search__effort`, works on a named search too."""
        nested = {key.partition("__")[0] for key in params if "__" in key}
        search = params.get("search", self.search)
        if "search" in nested and isinstance(search, str):
            params["search"] = resolve_search(search)
        if "complexity" in nested and is_auto(params.get("complexity", self.complexity)):
            params["complexity"] = Tuning()
        return super().set_params(**params)
