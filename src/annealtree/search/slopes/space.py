"""The models that a search of some rows may choose among, and what each one costs."""

from typing import NamedTuple

import numpy as np

from annealtree.search.request import Request
from annealtree.search.slopes.likelihood import Point, likelihood_of
from annealtree.search.slopes.menu import Menu, Table
from annealtree.search.slopes.terms import Rows, Split, Terms, paths_of, splits_of, to_nodes
from annealtree.search.steered.space import SteeredSpace
from annealtree.search.training_set import TrainingSet

TOLERANCE = 0.02  # differences of deviance under this many units of noise do not matter


class Model(NamedTuple):
    """Some terms, fitted on the searched rows.

    `noise` is what a useless coefficient would gain beside them. `cost` is their deviance, plus
    their charges in units of that noise. A teacher's labels have little noise, so charges are low.
    """

    terms: Terms
    coefficients: np.ndarray
    size: int
    noise: float
    cost: float


class Space:
    """The limits and the likelihood of one search.

    Attributes
    ----------
    real, searched : Rows
        The searched rows are a teacher's, if there is one. The limits hold on the real ones.
    problem : Problem
        The plain tree's problem on the real rows, which has those limits.
    min_leaf : float
        In searched rows.
    signs : ndarray
        Of each column and pair: 1 or -1 if it is constrained to be monotone, and else 0.
    """

    def __init__(self, rows: TrainingSet, table: Table, request: Request) -> None:
        self.rows, self.table, self.request = rows, table, request
        most = request.max_terms
        self.max_terms = 2 ** (request.max_depth or 0) - 1 if most is None else most
        self.real = self.searched = Rows(rows.columns, table.values)
        if rows.taught is not None:
            self.searched = Rows(rows.taught.columns, table.values)
        self.likelihood = likelihood_of(rows.searched_task, rows.task.weight.sum())
        self.menu = Menu(self.searched.columns, table, self.likelihood)
        self.problem, self.n_columns = rows.problem(request, 0.0), len(table.values)
        self.min_leaf = rows.min_leaf * self.searched.n_rows / self.real.n_rows
        self._reads = [(j,) for j in range(self.n_columns)] + [pair[:2] for pair in rows.pairs]
        self.fixed = request.constraints.fixed if request.constraints else {}
        self._max_variables = request.constraints and request.constraints.max_variables
        self.signs = np.zeros(len(self._reads))
        self.signs[: self.n_columns] = 0 if request.monotone is None else request.monotone

    def size(self, terms: Terms) -> int:
        """Count the terms, and a split on two features twice."""
        return sum(len(self._reads[rule.feature]) for _, rule in terms)

    def _spare_variables(self, terms: Terms) -> tuple[set[int], float]:
        used = {column for _, rule in terms for column in self._reads[rule.feature]}
        return used, (self._max_variables or np.inf) - len(used)

    def allows(self, terms: Terms) -> bool:
        """Say whether some terms keep the limits on size, variables and rows."""
        splits = splits_of(terms)
        too_large = self.size(terms) > self.max_terms or len(splits) >= self.problem.max_leaves
        if too_large or self._spare_variables(terms)[1] < 0:
            return False
        reach = self.real.reach(terms)
        sides = (reach[path + side] for path in splits for side in "LR")
        return all(np.count_nonzero(side) >= self.problem.min_leaf for side in sides)

    def places(self, terms: Terms, left: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Say which offers may go at which nodes, given the rows that each would send left."""
        menu, paths, splits = self.menu, paths_of(terms), splits_of(terms)
        depth = np.array([len(path) for path in paths])
        splittable = np.minimum(left, counts - left) >= self.min_leaf
        splittable &= depth < self.problem.max_depth
        # Below the root, a slope could break the order of a monotone tree's leaves.
        slopes = (depth == 0) | (not self.signs.any())
        if (
            len(splits) + 1 < self.problem.max_leaves
        ):  # in a leaf, a flag is a split by another name
            leaves = [bool(path) and path not in splits for path in paths]
            slopes = slopes & ~(menu.is_flag[:, None] & splittable & leaves)
        places = np.where(menu.is_split[:, None], splittable, slopes)
        used, spare = self._spare_variables(terms)
        if not spare:
            usable = [used.issuperset(read) for read in self._reads]
            places &= np.array(usable)[menu.features, None]
        return places

    def is_monotone(self, model: Model) -> bool:
        """Say whether a model keeps `monotonic_cst`, but for fixed splits, which must be pooled."""
        if self.rows.steering is None or not self.signs.any():
            return True
        paths, splits = paths_of(model.terms), splits_of(model.terms)
        values = np.zeros(len(paths))
        for (path, rule), coefficient in zip(model.terms, model.coefficients[1:], strict=True):
            if isinstance(rule, Split):
                values += [coefficient * node.startswith(path + "L") for node in paths]
            elif rule.form != "missing" and coefficient * self.signs[rule.feature] < 0:
                return False
        nodes = to_nodes(model.terms, self.rows.columns)
        order = SteeredSpace(self.rows.steering, self.rows.pairs).order(self.problem, nodes)
        # The nodes beneath one side of the fixed splits are numbered alike.
        side = np.cumsum([path[:-1] in self.fixed for path in paths])
        is_leaf = np.array([path not in splits for path in paths])
        wrong = order & (values[:, None] > values) & (side[:, None] == side)
        return not wrong[np.ix_(is_leaf, is_leaf)].any()

    def fit(self, terms: Terms, near: Model | None = None) -> Model:
        """Fit some terms on the searched rows, starting from a model that shares most of them."""
        start, tolerance = None, 1e-3
        if near is not None:
            known = dict(zip(near.terms, near.coefficients[1:], strict=True))
            start = np.array([near.coefficients[0], *(known.get(term, 0.0) for term in terms)])
            tolerance = TOLERANCE * near.noise
        beta, point = self.likelihood.fit(self.searched.design(terms), start, tolerance=tolerance)
        noise = self.likelihood.noise(point)
        cost = point.deviance.sum() + noise * sum(map(self.menu.charge, terms))
        return Model(terms, beta, self.size(terms), noise, float(cost))

    def evaluate(self, model: Model) -> tuple[np.ndarray, Point]:
        """Return a model's design on the searched rows, and the likelihood there."""
        design = self.searched.design(model.terms)
        return design, self.likelihood.at(model.coefficients @ design)
