"""Find the best model of each number of terms.

The search keeps the best model for each *division* of a budget between splits and slopes. It takes
up the most promising in turn, and tries their neighbours: a term more, a term less, and one term
for another. Each is scored with all coefficients free, so a split can replace the slope that stood
in for it. It then leaps to models that no such step reaches, and steps on from those.
"""

from collections.abc import Iterable

from annealtree.core.slopes import Slope
from annealtree.search.run import Run
from annealtree.search.settings import AnnealSearch
from annealtree.search.slopes import moves
from annealtree.search.slopes.space import Model, Space
from annealtree.search.slopes.terms import Term, Terms, from_nodes, splits_of

_ROUNDS = 4  # how often the search may come back to one size, on average
_SLIGHT = 0.3  # a gain, in units of noise, that is not worth a fit
_LEAP = 4  # how many more terms an annealed tree may have than any model that is worth having
_SHORT = 6000  # rows
_TREE_EFFORT = 0.005  # of each annealed tree, as a share of a plain fit's


class Search:
    """The best model of each division so far.

    The path ends where terms gain less than `price`, plus a `share` of the cost.
    """

    def __init__(self, space: Space, run: Run, seed: int, price: float, share: float) -> None:
        self.space, self.run, self.seed, self.price, self.share = space, run, seed, price, share
        self._tried: set[frozenset[Term]] = set()
        self._taken_up: set[Terms] = set()
        first = space.fit(())
        if space.fixed and (steering := space.rows.steering):
            trees = moves.annealed_trees(space, first, len(space.fixed), run, seed, _TREE_EFFORT)
            first = space.fit(next(trees, from_nodes(steering.skeleton)), first)
        self._best = {first.size: {len(first.terms): first}}  # by size, and by number of splits
        self._least = {first.size: first.cost}

    def path(self) -> list[Model]:
        """Return the best model of each size, if it costs less than every smaller one."""
        path: list[Model] = []
        for size in sorted(self._best):
            path += [m for m in self._leaders(size, 1) if not path or m.cost < path[-1].cost]
        return path

    def _price(self, cost: float) -> float:
        return self.price + self.share * abs(cost)

    def _leaders(self, size: int, width: int) -> list[Model]:
        return sorted(self._best.get(size, {}).values(), key=lambda model: model.cost)[:width]

    def _offer(self, terms: Terms, near: Model) -> Model:
        """Keep some terms if they lead their division. Return their model, or else `near`."""
        if frozenset(terms) in self._tried or self.run.stopped or not self.space.allows(terms):
            return near
        self._tried.add(frozenset(terms))
        model = self.space.fit(self.space.menu.side_by_side(terms), near)
        if not self.space.is_monotone(model):
            return near
        own, n_splits = self._best.setdefault(model.size, {}), len(splits_of(terms))
        if n_splits not in own or model.cost < own[n_splits].cost:
            own[n_splits] = model
            self._least[model.size] = min(model.cost, self._least.get(model.size, model.cost))
        return model

    def _bar(self, terms: Terms, width: int) -> float:
        """Return the cost under which some terms would be worth taking up."""
        size = self.space.size(terms)
        bars = [model.cost for model in self._leaders(size, width)[width - 1 :]]
        if rival := self._best.get(size, {}).get(len(splits_of(terms))):
            bars.append(rival.cost)
        for n_terms, least in self._least.items():
            if n_terms < size:  # one weak term may yet prepare the way for a strong one
                bars.append(least - self._price(least) * (size - n_terms - 1))
        return min(bars, default=float("inf"))

    def step(self, width: int, swaps: bool) -> None:
        """Take up the `width` best divisions of each size, until no neighbour improves on them."""
        for _ in range(_ROUNDS * width * (self.space.max_terms + 1)):
            leaders = (m for size in sorted(self._best) for m in self._leaders(size, width))
            model = next((m for m in leaders if m.terms not in self._taken_up), None)
            if model is None or self.run.stopped:
                return
            moved = self._offer(moves.with_best_thresholds(self.space, model), model)
            self._taken_up |= {model.terms, moved.terms}
            model = min(model, moved, key=lambda model: model.cost)
            found = moves.neighbours(self.space, model, swaps)
            for cost, terms in sorted(found, key=lambda pair: pair[0]):
                slight = _SLIGHT * model.noise if len(terms) <= len(model.terms) else 0.0
                if cost + slight < self._bar(terms, width):
                    self._offer(terms, model)

    def _offer_all(self, offers: Iterable[Terms], near: Model) -> None:
        for terms in offers:
            self._offer(terms, near)

    def _worth_having(self) -> list[Model]:
        path = self.path()
        return path[: cheapest(path, self._price(path[-1].cost)) + 1]

    def leap(self, effort: float) -> None:
        """Offer whole annealed trees beside the root's slopes, and then interactions."""
        space, path = self.space, self._worth_having()
        most = min(space.max_terms, path[-1].size + _LEAP)
        for model in path[:7:3]:
            slopes = tuple(t for t in model.terms if isinstance(t.rule, Slope) and not t.path)
            room = min(most - len(slopes), space.problem.max_leaves - 1)
            if room > 0 and space.problem.max_depth > 0 and not self.run.stopped:
                trees = moves.annealed_trees(space, model, room, self.run, self.seed, effort)
                self._offer_all(((*slopes, *tree) for tree in trees), model)
        # A staircase in those trees may be a slope that no one node shows.
        path = self._worth_having()
        tested = sorted({split.feature for split in splits_of(path[-1].terms).values()})
        more = [space.menu.straight[j] for j in tested if j in space.menu.straight]
        for model in path[:-7:-2] + path[:1]:
            if not self.run.stopped:
                least = self._price(model.cost)
                self._offer_all(moves.interactions(space, model, more, least), model)


def best_models(
    space: Space, run: Run, seed: int, price: float = 0.0, share: float = 0.0, final: bool = False
) -> list[Model]:
    """Return the best model of each size that is worth having, from the smallest."""
    search, settings = Search(space, run, seed, price, share), space.request.search
    if not space.menu.rules:
        return search.path()
    search.step(1, swaps=isinstance(settings, AnnealSearch))
    if isinstance(settings, AnnealSearch):
        # On a long table the first choices are sure, and each further look is costly.
        effort = settings.effort * final * min(1, _SHORT / space.searched.n_rows) ** 2
        search.leap(_TREE_EFFORT * effort)
        search.step(1 + round(effort**0.5), swaps=True)
    return search.path()


def cheapest(models: list[Model], price: float) -> int:
    """Return the place of the best of some models, if each term has a price."""
    return min(range(len(models)), key=lambda k: models[k].cost + price * models[k].size)
