"""Find the best model of each number of terms.

The search keeps the best model for each *division* of a budget between splits and slopes. It takes
up the most promising ones in turn, and tries their neighbours: a term more, a term less, and one
term for another. Each is scored with all coefficients free, so a split can replace the slope that
stood in for it. Our annealer supplies whole trees that no such step would reach.
"""

from typing import NamedTuple

import numpy as np

from annealtree.engine.losses import SQUARED, Loss
from annealtree.engine.nodes import CUT, FEATURE, LEAF, MISSING_LEFT
from annealtree.search.anneal.annealer import anneal
from annealtree.search.request import Request
from annealtree.search.run import Run
from annealtree.search.settings import AnnealSearch
from annealtree.search.slopes import menu as offers
from annealtree.search.slopes.likelihood import Fit, gram, likelihood_of
from annealtree.search.slopes.menu import Menu, Table
from annealtree.search.slopes.terms import (
    Rows,
    Split,
    Term,
    Terms,
    from_nodes,
    paths_of,
    splits_of,
    to_nodes,
)
from annealtree.search.steered.space import SteeredSpace, space_of
from annealtree.search.training_set import TrainingSet

_TOLERANCE = 0.02  # of a fit's deviance, in what a useless coefficient gains
_NEW = 1e-3  # the share of an offer's variance that the other terms must leave unexplained
WIDTH, FOLD_WIDTH, ANNEAL, FOLD_ANNEAL, CROSS, SCANS = 3, 1, 0.01, 0.0, True, 4


class Model(NamedTuple):
    """Some terms, fitted on the searched rows. `cost` is their deviance plus their charges."""

    terms: Terms
    coefficients: np.ndarray
    size: int
    cost: float


class Search:
    """The search of one set of rows."""

    def __init__(self, rows: TrainingSet, table: Table, request: Request, run: Run) -> None:
        assert request.max_terms is not None
        self.rows, self.request, self.run, self.max_terms = rows, request, run, request.max_terms
        self.real = self.searched = Rows(rows.columns, table.values)
        if rows.taught is not None:
            self.searched = Rows(rows.taught.columns, table.values)
        self.likelihood = likelihood_of(rows.searched_task, rows.task.weight.sum())
        columns = self.searched.columns
        varying = np.flatnonzero(np.ptp(rows.columns.codes, axis=1)).tolist()
        self.menu = Menu(columns, table, self.likelihood, varying)
        self.n_columns = len(table.values)
        self.reads = [(j,) for j in range(self.n_columns)] + [pair[:2] for pair in rows.pairs]
        constraints = request.constraints
        self.fixed = constraints.fixed if constraints else {}
        self.max_variables = (constraints and constraints.max_variables) or self.n_columns
        self.problem = rows.problem(request, 0.0)
        self.least = self.problem.min_leaf * self.searched.n_rows / self.real.n_rows
        self.best: dict[tuple[int, int], Model] = {}  # by size, and number of splits
        self.tried: set[frozenset[Term]] = set()
        self.expanded: set[Terms] = set()
        self.noise = 1.0
        self._real = likelihood_of(rows.task)

    # What is allowed, and what it costs.

    def size(self, terms: Terms) -> int:
        """Count the terms, and a split on two features twice."""
        return sum(len(self.reads[rule.feature]) for _, rule in terms)

    def _variables(self, terms: Terms) -> set[int]:
        return {column for _, rule in terms for column in self.reads[rule.feature]}

    def _allowed(self, terms: Terms) -> bool:
        splits = splits_of(terms)
        if (
            self.size(terms) > self.max_terms
            or len(splits) >= self.problem.max_leaves
            or len(self._variables(terms)) > self.max_variables
        ):
            return False
        reach = self.real.reach(terms)
        sizes = (np.count_nonzero(reach[path + side]) for path in splits for side in "LR")
        return min(sizes, default=np.inf) >= self.problem.min_leaf

    def _monotone(self, terms: Terms, coefficients: np.ndarray) -> bool:
        signs, steering = self.request.monotone, self.rows.steering
        if signs is None or steering is None:
            return True
        paths = paths_of(terms)
        values = np.zeros(len(paths))
        for (path, rule), coefficient in zip(terms, coefficients[1:], strict=True):
            if isinstance(rule, Split):
                # A fixed split that goes the wrong way is pooled in the end.
                values += [coefficient * node.startswith(path + "L") for node in paths]
            elif rule.form != "missing" and coefficient * signs[rule.feature] < 0:
                return False
        nodes = to_nodes(terms, self.rows.columns)
        order = SteeredSpace(steering, self.rows.pairs).order(self.problem, nodes)
        free = (nodes[:, FEATURE] == LEAF) & [path[:-1] not in self.fixed for path in paths]
        leaves = nodes[:, FEATURE] == LEAF
        return (
            not (order & (values[:, None] > values))[np.ix_(free, leaves)].any()
            and not (order & (values[:, None] > values))[np.ix_(leaves, free)].any()
        )

    def _fit(self, terms: Terms, start: np.ndarray | None = None) -> Fit:
        design = self.searched.design(terms)
        return self.likelihood.fit(design, start, tolerance=_TOLERANCE * self.noise)

    def _model(self, terms: Terms, fit: Fit) -> Model:
        cost = fit.point.deviance.sum() + self.noise * sum(map(self.menu.charge, terms))
        return Model(terms, fit.coefficients, self.size(terms), float(cost))

    def offer(self, terms: Terms, near: Model | None = None) -> Model | None:
        """Fit some terms, if new and allowed, and keep them if they lead their division."""
        if frozenset(terms) in self.tried:
            return None
        self.tried.add(frozenset(terms))
        if not self._allowed(terms):
            return None
        start = None
        if near is not None:
            known = dict(zip(near.terms, near.coefficients[1:], strict=True))
            start = np.array([near.coefficients[0], *(known.get(term, 0.0) for term in terms)])
        model = self._model(terms, self._fit(terms, start))
        if not self._monotone(terms, model.coefficients):
            return None
        division = model.size, len(splits_of(terms))
        if division not in self.best or model.cost < self.best[division].cost:
            self.best[division] = model
        return model

    # A model's neighbours.

    def _places(self, terms: Terms, counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Say which offers may go at which nodes, were there no split yet at a split's own."""
        menu, paths = self.menu, paths_of(terms)
        depth = np.array([len(path) for path in paths])
        leaf = ~np.isin(paths, list(splits_of(terms)))
        splittable = (depth < self.problem.max_depth) & (
            np.minimum(counts, totals - counts) >= self.least
        )
        # In a leaf, a flag is a split by another name.
        slopes = ~(menu.is_flag[:, None] & splittable & leaf & (depth > 0))
        slopes &= depth == 0 if self.request.monotone is not None else True
        places = np.where(menu.is_split[:, None], splittable, slopes)
        if len(used := self._variables(terms)) >= self.max_variables:
            places[~np.isin(menu.features, list(used)) & (menu.features < self.n_columns)] = False
        return places

    def _removable(self, terms: Terms, k: int) -> bool:
        path, rule = terms[k]
        return not isinstance(rule, Split) or not (
            path in self.fixed or any(t.path.startswith(path) and t.path != path for t in terms)
        )

    def neighbours(self, model: Model, swaps: bool) -> list[tuple[float, Terms]]:
        """List the best of each kind of step from a model, with the cost that Newton expects."""
        terms, menu, beta = model.terms, self.menu, model.coefficients
        design, reach = self.searched.design(terms), self.searched.reach(terms)
        point, paths, splits = self.likelihood.at(beta @ design), paths_of(terms), splits_of(terms)
        leaves = [path for path in paths if path not in splits]
        leaf = np.arange(len(leaves)) @ np.array([reach[path] for path in leaves])
        beneath = np.array([[end.startswith(path) for end in leaves] for path in paths], float)
        weights = np.vstack([design * point.information, point.score, design[0]]).T
        sums, squares = menu.sums(leaf, beneath, np.ascontiguousarray(weights))
        places = self._places(terms, sums[..., -1], beneath @ np.bincount(leaf, None, len(leaves)))
        information = gram(design, point)
        inverse = np.linalg.inv(information + np.diag(1e-9 * information.diagonal() + 1e-12))
        is_leaf, deep = np.isin(paths, leaves), np.array([bool(path) for path in paths])
        bottom = np.array([{path + "L", path + "R"} <= set(leaves) for path in paths])
        rule, node = np.nonzero(places & (is_leaf | bottom | ~menu.is_split[:, None]))
        is_split, sums, squares = menu.is_split[rule], sums[rule, node], squares[rule, node]
        charges = self.noise * (menu.charges[rule] + offers.DEEP * (deep[node] & ~is_split))
        # Regress each offer on the model's terms. What is left of it is what it can add.
        cross = sums[:, :-2].T
        loading = inverse @ cross
        unexplained = squares - np.einsum("ij,ij->j", loading, cross)
        score = sums[:, -2] - (design @ point.score) @ loading
        kinds = is_split.astype(int) + (menu.features[rule] >= self.n_columns)
        by_kind = [own for kind in range(3) if len(own := np.flatnonzero(kinds == kind))]
        signs = np.zeros(len(self.reads))
        if self.request.monotone is not None:
            signs[: self.n_columns] = self.request.monotone
        signs = signs[menu.features[rule]] * np.where(is_split, -1, 1)
        open_ = ~is_split | is_leaf[node]
        found = []
        for k in [-1, *(k for k in range(len(terms)) if swaps and self._removable(terms, k))]:
            kept, cost, own_score, own_rest, own_open = terms, model.cost, score, unexplained, open_
            if k >= 0:
                kept, variance = terms[:k] + terms[k + 1 :], inverse[k + 1, k + 1]
                cost += beta[k + 1] ** 2 / variance - self.noise * menu.charge(terms[k])
                own_score = score + loading[k + 1] * (beta[k + 1] / variance)
                own_rest = unexplained + loading[k + 1] ** 2 / variance
                found.append((cost, kept))
                if isinstance(terms[k].rule, Split):
                    at = paths.index(terms[k].path)
                    own_open = (open_ | (node == at)) & (node != at + 1) & (node != at + 2)
            valid = own_open & (own_rest > _NEW * squares + 1e-9) & (own_score * signs >= 0)
            costs = np.where(valid, charges - own_score**2 / np.maximum(own_rest, 1e-9), np.inf)
            for own in by_kind:
                if np.isfinite(costs[best := own[costs[own].argmin()]]):
                    term = Term(paths[node[best]], menu.rules[rule[best]])
                    found.append((cost + costs[best], (*kept, term)))
        return sorted(found, key=lambda step: step[0])

    def _with_best_thresholds(self, model: Model) -> Terms:
        """Move each threshold to its best place among all values, with the coefficients held."""
        terms, rows = list(model.terms), self.searched

        def deviance(turned: str | None) -> np.ndarray:
            design = rows.design(tuple(terms), turned)
            return self.likelihood.at(model.coefficients @ design).deviance

        here = deviance(None)
        for k, (path, split) in enumerate(model.terms):
            free = path not in self.fixed or self.fixed[path].threshold is None
            if not (isinstance(split, Split) and free) or rows.columns.categorical[split.feature]:
                continue
            codes, n_values = (
                rows.columns.codes[split.feature],
                rows.columns.n_values[split.feature],
            )
            inside, there = rows.reach(tuple(terms))[path], deviance(path)
            leftward = np.where(rows[split], here - there, there - here)[inside]
            costs = np.bincount(codes[inside], leftward, n_values + 1)[:-1].cumsum()
            counts = np.bincount(codes[inside], minlength=n_values + 1)
            left = counts[:-1].cumsum() + counts[-1] * split[MISSING_LEFT]
            allowed = np.minimum(left, counts.sum() - left) >= self.least
            cut = int(np.where(allowed, costs, np.inf).argmin()) + 1
            if allowed.any() and costs[cut - 1] < costs[split[CUT] - 1] - _TOLERANCE * self.noise:
                moved = Split((*split[:CUT], cut, *split[CUT + 1 :]))
                here = np.where(inside & (rows[moved] != rows[split]), there, here)
                terms[k] = Term(path, moved)
        return tuple(terms)

    # The search.

    def _leaders(self, size: int, width: int) -> list[Model]:
        own = (model for (n_terms, _), model in self.best.items() if n_terms == size)
        return sorted(own, key=lambda model: model.cost)[:width]

    def _bar(self, terms: Terms, width: int) -> float:
        """Return the cost under which some terms would be worth taking up."""
        size = self.size(terms)
        rivals = self._leaders(size, width)[width - 1 :]
        rivals += filter(None, [self.best.get((size, len(splits_of(terms))))])
        rivals += (model for (n, _), model in self.best.items() if n < size - (width > 1))
        return min((model.cost for model in rivals), default=np.inf) - 0.1 * self.noise

    def _waiting(self, width: int) -> Model | None:
        for size in range(self.max_terms + 1):
            for model in self._leaders(size, width):
                if model.terms not in self.expanded:
                    return model
        return None

    def descend(self, width: int, swaps: bool) -> None:
        """Take up the `width` best divisions of each size, until no neighbour improves on them."""
        for _ in range(SCANS * width * (self.max_terms + 1)):
            model = self._waiting(width)
            if model is None or self.run.stopped or not self.menu.rules:
                return
            self.expanded.add(model.terms)
            if splits_of(model.terms):
                moved = self.offer(self._with_best_thresholds(model), model)
                if moved is not None and moved.cost < model.cost:
                    self.expanded.add((model := moved).terms)
            for cost, terms in self.neighbours(model, swaps):
                if self.size(terms) <= self.max_terms and cost < self._bar(terms, width):
                    self.offer(terms, model)

    def _annealed(self, model: Model, n_splits: int, effort: float, seed: int) -> Terms:
        """Anneal a tree on what a model's slopes leave, by a Newton step."""
        design = self.searched.design(model.terms)
        point = self.likelihood.at(model.coefficients @ design)
        is_split = np.array([False, *(isinstance(rule, Split) for _, rule in model.terms)])
        weight = np.maximum(point.information, 1e-9)
        response = (model.coefficients * is_split) @ design + point.score / weight
        stats = (weight / weight.mean())[:, None] * response[:, None] ** np.arange(3)
        problem = self.rows.searched_problem(self.request, 0.0)._replace(
            stats=stats, loss=Loss(SQUARED), max_leaves=min(n_splits + 1, self.problem.max_leaves)
        )
        space = space_of(self.rows)
        nodes = anneal(problem, self.run, seed, effort, space=space)[0]
        if self.rows.taught is not None:
            real = self.problem._replace(max_leaves=problem.max_leaves)
            nodes = (
                nodes if self._allowed(from_nodes(nodes)) else space.repair(real, self.run, nodes)
            )
        return from_nodes(nodes)

    def start(self) -> None:
        """Begin with the fixed splits, and learn what a useless coefficient gains."""
        terms: Terms = ()
        weight = self.rows.task.weight
        self.noise = weight @ weight / weight.sum()
        if self._real.dispersed:
            self.noise *= self._dispersion()
        if self.rows.steering is not None and self.fixed:
            root = self._model((), self._fit(()))
            terms = self._annealed(root, len(self.fixed), 0.01, 0)
        model = self._model(terms, self._fit(terms))
        self.best = {(model.size, len(terms)): model}

    def _dispersion(self) -> float:
        """Estimate the noise by the real rows' deviance under a quick, greedy model."""
        null = self._real.fit(self.real.design(())).point.deviance.mean()
        self.noise = max(null, 1e-12) / 10
        self.offer(())
        self.descend(1, False)
        last = min(self.best.values(), key=lambda model: model.cost)
        fit = self._real.fit(self.real.design(last.terms), last.coefficients)
        self.tried, self.expanded = set(), set()
        return max(
            fit.point.deviance.sum() / max(self.real.n_rows - last.size - 1, 1), 1e-6 * null, 1e-12
        )

    def path(self) -> list[Model]:
        """Return the best model of each size that costs less than every smaller one."""
        path: list[Model] = []
        for size in range(self.max_terms + 1):
            path += (m for m in self._leaders(size, 1) if not path or m.cost < path[-1].cost)
        return path


def best_models(
    rows: TrainingSet, table: Table, request: Request, run: Run, seed: int, final: bool
) -> list[Model]:
    """Search some rows, and return the best model of each size, from the smallest."""
    search = Search(rows, table, request, run)
    search.start()
    if not isinstance(request.search, AnnealSearch):
        search.descend(1, False)
        return search.path()
    search.descend(1, True)
    return search.path()
