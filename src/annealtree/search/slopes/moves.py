"""The ways from one model to others. Each rests on a Newton step, and so on weighted sums."""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from annealtree.core.slopes import Slope
from annealtree.engine.losses import SQUARED, Loss
from annealtree.engine.nodes import CUT, MISSING_LEFT
from annealtree.search.anneal.annealer import anneal
from annealtree.search.run import Run
from annealtree.search.slopes.likelihood import gram
from annealtree.search.slopes.menu import DEEP
from annealtree.search.slopes.space import TOLERANCE, Model, Space
from annealtree.search.slopes.terms import Split, Term, Terms, from_nodes, paths_of, splits_of
from annealtree.search.steered.space import space_of

_NEW = 1e-3  # the share of an offer's square that the other terms must leave unexplained
_MOST_SWAPPED = 12  # of a model's terms, the weakest


def _sum_offers(
    space: Space, terms: Terms, weights: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return what `Menu.sums` does, each node's own sums, and where each offer may go."""
    paths, reach, splits = paths_of(terms), space.searched.reach(terms), splits_of(terms)
    leaves = [path for path in paths if path not in splits]
    member = np.array([reach[path] for path in leaves], dtype=float)
    beneath = np.array([[leaf.startswith(path) for leaf in leaves] for path in paths], dtype=float)
    by_row = np.vstack([*weights, reach[""]]).T.copy()
    sums, squares = space.menu.sums(np.arange(len(leaves)) @ member, beneath, by_row)
    totals = beneath @ (member @ by_row)
    places = space.places(terms, sums[..., -1], totals[:, -1])
    return sums[..., :-1], squares, totals[:, :-1], places


def _removable(space: Space, terms: Terms, term: Term) -> bool:
    below = (path.startswith(term.path) and path != term.path for path, _ in terms)
    return isinstance(term.rule, Slope) or not (term.path in space.fixed or any(below))


def neighbours(space: Space, model: Model, swaps: bool) -> Iterator[tuple[float, Terms]]:
    """Yield the best slope and split to add, with the cost to expect once all terms are refitted.

    With `swaps`, do so again without each term in turn. No further pass over the rows is needed.
    """
    terms, menu, beta = model.terms, space.menu, model.coefficients
    (design, point), paths, splits = space.evaluate(model), paths_of(terms), splits_of(terms)
    sums, squares, _, places = _sum_offers(space, terms, [design * point.information, point.score])
    removable = [k for k, term in enumerate(terms, 1) if swaps and _removable(space, terms, term)]
    freed = {terms[k - 1].path for k in removable if isinstance(terms[k - 1].rule, Split)}
    taken = np.array([path in splits for path in paths])
    places[np.ix_(menu.is_split, taken & [path not in freed for path in paths])] = False
    offer, node = np.nonzero(places)
    sums, squares, is_split = sums[offer, node].T, squares[offer, node], menu.is_split[offer]
    charges = model.noise * (menu.charges[offer] + DEEP * ((node > 0) & ~is_split))
    signs = space.signs[menu.features[offer]] * np.where(is_split, -1, 1)
    is_pair = menu.features[offer] >= space.n_columns
    kinds = [
        own for own in map(np.flatnonzero, (~is_split, is_split & ~is_pair, is_pair)) if len(own)
    ]

    def additions(
        kept: Terms, cost: float, score: np.ndarray, rest: np.ndarray, free: np.ndarray
    ) -> Iterator[tuple[float, Terms]]:
        valid = free & (rest > _NEW * squares + 1e-9) & (score * signs >= 0)
        costs = np.where(valid, cost + charges - score**2 / np.maximum(rest, 1e-9), np.inf)
        for own in kinds:
            best = own[costs[own].argmin()]
            yield costs[best], (*kept, Term(paths[node[best]], menu.rules[offer[best]]))

    # Regress each offer on the model's terms. Only the rest of it can add anything.
    information = gram(design, point)
    inverse = np.linalg.inv(information + np.diag(1e-9 * information.diagonal() + 1e-12))
    loading = inverse @ sums[:-1]
    rest = squares - np.einsum("ij,ij->j", loading, sums[:-1])
    score, free = sums[-1] - design @ point.score @ loading, ~(is_split & taken[node])
    clashes = [menu.clashes(rule)[offer] * (node == paths.index(path)) for path, rule in terms]
    clash = np.sum(clashes, axis=0)
    yield from additions(terms, model.cost, score, rest, free & (clash < 2))
    rises = beta**2 / inverse.diagonal()
    for k in sorted(removable, key=rises.__getitem__)[:_MOST_SWAPPED]:
        kept, term, own = terms[: k - 1] + terms[k:], terms[k - 1], free
        cost = model.cost + rises[k] - model.noise * menu.charge(term)
        if isinstance(term.rule, Split):
            below = node - paths.index(term.path)
            own = (free | (below == 0)) & (below != 1) & (below != 2)
        yield cost, kept
        share, own = loading[k] / inverse[k, k], own & (clash - clashes[k - 1] < 2)
        yield from additions(kept, cost, score + share * beta[k], rest + share * loading[k], own)


def interactions(
    space: Space, model: Model, more: Iterable[Slope], least: float
) -> Iterator[Terms]:
    """Yield the split across which a slope differs most, with that slope on either side or both.

    Such a split may gain nothing alone. With the slope, which is the model's or one of `more`, it
    must gain the `least`.
    """
    terms, menu = model.terms, space.menu
    slopes = (*(t for t in terms if isinstance(t.rule, Slope)), *(Term("", rule) for rule in more))
    if not slopes or space.signs.any():
        return
    point, paths = space.evaluate(model)[1], paths_of(terms)
    reach = space.searched.reach(terms)
    steps = np.array([reach[""], *(space.searched[rule] * reach[path] for path, rule in slopes)])
    weighted = steps * point.information
    left, _, totals, places = _sum_offers(
        space, terms, [weighted, weighted * steps, steps * point.score]
    )
    is_leaf = [path not in splits_of(terms) for path in paths]
    offer, node = np.nonzero(places & menu.is_split[:, None] & is_leaf)
    if not len(offer):
        return
    gains = -model.noise * menu.charges[offer, None]
    for side in left[offer, node], totals[node] - left[offer, node]:
        total, square, score = np.hsplit(side, 3)  # each begins with the intercept's
        weight = np.maximum(total[:, :1], 1e-9)
        mean, spread = score[:, :1] / weight, np.maximum(square - total**2 / weight, _NEW * square)
        gains = gains + mean**2 * weight + (score - mean * total) ** 2 / np.maximum(spread, 1e-9)
    # Either of two features may be the one to split, so the runner-up gets its chance too.
    for k in np.argsort(-gains[:, 1:].max(axis=0), kind="stable")[:2]:
        best, slope = gains[:, k + 1].argmax(), slopes[k]
        if gains[best, k + 1] < least:
            return
        split = Term(paths[node[best]], menu.rules[offer[best]])
        # A slope on the split's own feature may have stood in for it.
        others = [t for t in terms if (t.path, t.rule.feature) != (split.path, split.rule.feature)]
        for kept, sides in product((terms, others), ("L", "R", "LR")):
            rest = (term for term in kept if term != slope or sides != "LR")
            yield *rest, split, *(Term(split.path + side, slope.rule) for side in sides)


def with_best_thresholds(space: Space, model: Model) -> Terms:
    """Move each threshold to its best place among all values, with the coefficients held."""
    terms, rows = model.terms, space.searched

    def deviance(turned: str | None) -> np.ndarray:
        return space.likelihood.at(model.coefficients @ rows.design(terms, turned)).deviance

    for k, (path, split) in enumerate(model.terms):
        given = path in space.fixed and space.fixed[path].threshold is not None
        if not isinstance(split, Split) or given or rows.columns.categorical[split.feature]:
            continue
        inside, n_values = rows.reach(terms)[path], rows.columns.n_values[split.feature]
        codes, rise = rows.columns.codes[split.feature, inside], deviance(path) - deviance(None)
        leftward = np.where(rows[split], -rise, rise)[inside]
        costs = np.append(0, np.bincount(codes, leftward, n_values + 1)[:-1].cumsum())
        counts = np.bincount(codes, minlength=n_values + 1)
        left = np.append(0, counts[:-1].cumsum()) + counts[-1] * split[MISSING_LEFT]
        allowed = np.where(np.minimum(left, len(codes) - left) >= space.min_leaf, costs, np.inf)
        if allowed.min() < costs[split[CUT]] - TOLERANCE * model.noise:
            moved = split.moved(int(allowed.argmin()), split[MISSING_LEFT])
            terms = (*terms[:k], Term(path, moved), *terms[k + 1 :])
    return terms


def annealed_trees(
    space: Space, model: Model, n_splits: int, run: Run, seed: int, effort: float
) -> Iterator[Terms]:
    """Anneal a tree on what a model's slopes leave, and yield its prunings, largest first."""
    (design, point), trees = space.evaluate(model), space_of(space.rows)
    is_split = np.array([False, *(isinstance(rule, Split) for _, rule in model.terms)])
    weight = np.maximum(point.information, 1e-6 * point.information.mean() + 1e-300)
    response = (model.coefficients * is_split) @ design + point.score / weight
    stats = (weight / weight.mean())[:, None] * response[:, None] ** np.arange(3)
    problem = space.rows.searched_problem(space.request, 0.0)
    problem = problem._replace(stats=stats, loss=Loss(SQUARED), max_leaves=n_splits + 1)
    nodes = anneal(problem, run, seed, effort, space=trees)[0]
    if space.rows.taught is not None or space.fixed:
        nodes = trees.repair(space.problem._replace(max_leaves=n_splits + 1), run, nodes)
    for n_leaves in range(len(nodes) // 2 + 1, max(len(space.fixed), 1), -1):
        yield from_nodes(trees.prune(problem._replace(max_leaves=n_leaves), nodes))
