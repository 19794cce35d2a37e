"""The exact search for nonadditive objectives: dynamic programming over Pareto fronts.

A subproblem is a set of distinct rows and a depth. Its solution is a front of subtrees: all those
that no other dominates, and that could still beat the incumbent (the best tree so far) if the other
rows were classified as well as their features allow. The depth rises one level at a time. Each
finished level raises the lower bound, since a deeper tree must pay for more splits.

`search.exact` cannot do this, as it relies on each subproblem having one best subtree.
"""

import math
from typing import NamedTuple

import numpy as np

from annealtree.engine.compiling.jit import prepare
from annealtree.engine.nodes import (
    BITS,
    CUT,
    FEATURE,
    MISSING_LEFT,
    find_leaves,
    join,
    node_width,
    one_leaf,
)
from annealtree.engine.problem import NO_LIMIT, Columns
from annealtree.search.nonadditive.annealing import Scored, score_tree
from annealtree.search.nonadditive.fronts import FULL, Children, Front, Limits, extend_front
from annealtree.search.nonadditive.objectives import (
    AreaObjective,
    BudgetObjective,
    FunctionObjective,
    Objective,
    pool_equal_risks,
    risk,
)
from annealtree.search.nonadditive.sweep import NonadditiveProblem
from annealtree.search.nonadditive.tree_loss import NEGATIVE, POSITIVE, ROWS, WEIGHT, make_table
from annealtree.search.request import Proof
from annealtree.search.run import LimitError, Run
from annealtree.search.settings import ExactSearch

_MAX_LEVELS = 12  # of a category whose every subset is tried
_CHUNK = 1 << 20  # cells of `left` that are summed between two looks at the clock
_OVERHEAD = 600  # bytes of Python objects a subproblem


class _Solved(NamedTuple):
    front: Front
    splits: np.ndarray  # the candidates that `front.links` counts


def candidate_splits(columns: Columns, max_thresholds: int | None) -> tuple[np.ndarray, str]:
    """Return the candidate splits as node rows, and a sentence if some were left out."""
    blocks, reduced = [], set()
    for feature, (codes, missing) in enumerate(zip(columns.codes, columns.n_values, strict=True)):
        n_sides = 1 + int((codes == missing).any())
        if columns.categorical[feature]:
            n_levels = int(missing) + n_sides - 1
            few = n_levels <= _MAX_LEVELS
            block = np.zeros(
                (2 ** (n_levels - 1) - 1 if few else n_levels, node_width(columns)), int
            )
            at = np.arange(len(block))
            if few:
                block[:, BITS] = at + 1
            else:
                block[at, BITS + (at >> 6)] = np.int64(1) << (at & 63)
                reduced.add(f"single levels of categories with more than {_MAX_LEVELS}")
        else:
            cuts = np.arange(1, missing)
            if max_thresholds is not None and len(cuts) > max_thresholds:
                shares = np.arange(1, max_thresholds + 1) / (max_thresholds + 1)
                cuts = np.unique(np.quantile(codes[codes < missing], shares, method="lower") + 1)
                reduced.add(f"at most {max_thresholds:,} thresholds a feature")
            block = np.zeros(((len(cuts) + 1) * n_sides - 1, node_width(columns)), dtype=np.int64)
            block[:, CUT] = np.concatenate([cuts, [missing], cuts])[: len(block)]
            block[len(cuts) + 1 :, MISSING_LEFT] = 1
        block[:, FEATURE] = feature
        blocks.append(block)
    scope = f"The exact search tried only {' and '.join(sorted(reduced))}." if reduced else ""
    return np.vstack(blocks), scope


class _Search:
    """The subproblems of one proof. An atom is a set of rows whose features are all equal."""

    def __init__(
        self,
        problem: NonadditiveProblem,
        objective: Objective,
        settings: ExactSearch,
        run: Run,
        best: Scored,
    ):
        self.problem, self.objective, self.run, self.best = problem, objective, run, best
        self.room = settings.memory_limit * 1e6
        codes, atom = np.unique(problem.columns.codes, axis=1, return_inverse=True)
        self.atoms = problem.columns._replace(codes=np.ascontiguousarray(codes))
        self.sums = objective.sums(atom.ravel(), codes.shape[1])
        self.splits, self.scope = candidate_splits(problem.columns, settings.max_thresholds)
        self.solved: dict[tuple[bytes, int], _Solved] = {}
        self.prices = objective.prices([best.sums])
        self.left = np.empty((0, 0), dtype=bool)
        self.floor = self._floor()
        self.unlabelled = math.inf  # the least cost of a tree whose best labels were missed

    @property
    def cutoff(self) -> float:
        """The cost that a tree must be below, to count as better than the incumbent."""
        return self.best.cost - self.objective.tolerance(self.best.cost)

    def spend(self, n_bytes: float, keep: bool = True) -> None:
        """Account for memory, and stop the search at either limit."""
        if n_bytes > self.room or self.run.stopped:
            raise LimitError
        self.room -= n_bytes * keep

    def route(self) -> None:
        """Find the side of every atom at every split."""
        leaf, n_atoms = one_leaf(self.atoms), len(self.sums)
        self.spend(len(self.splits) * n_atoms)
        self.left = np.empty((len(self.splits), n_atoms), dtype=bool)
        for left, split in zip(self.left, self.splits, strict=True):
            self.spend(0)
            left[:] = find_leaves(self.atoms, join(split, leaf, leaf)) == 1

    def _rest(self, sums: np.ndarray) -> np.ndarray:
        """Return `Limits.rest` for the atoms outside a subproblem."""
        objective = self.objective
        if isinstance(objective, BudgetObjective):
            prices = self.prices if len(sums) else np.zeros(objective.n_treatments)
            priced = sums[:, : objective.n_treatments] + prices * sums[:, WEIGHT, None]
            return np.append(priced.min(axis=1).sum() - prices @ objective.spec.caps, prices)[None]
        edges = pool_equal_risks(sums, risk(sums)).astype(np.float64)
        if isinstance(objective, AreaObjective):
            return edges
        fpr = np.append(0, edges[:, NEGATIVE].cumsum())
        fnr = np.append(edges[::-1, POSITIVE].cumsum()[::-1], 0)
        if isinstance(objective, FunctionObjective) and len(edges):
            # A loss of any shape may be least between two corners of the hull.
            fpr, fnr = fpr[:-1], fnr[1:]
        return np.column_stack([fpr, fnr])

    def _floor(self) -> float:
        """Return a loss that no tree can beat."""
        if isinstance(self.objective, BudgetObjective):
            regret = self.sums[:, : self.objective.n_treatments]
            return max(float(self._rest(self.sums)[0, 0]), float(regret.min(axis=1).sum()))
        if isinstance(self.objective, FunctionObjective):
            return self.objective.best_of(self._rest(self.sums))[1]
        return self.objective.label(self.sums).loss

    def max_splits(self) -> int:
        """Return the most splits that a tree better than the incumbent can have."""
        by_rows = len(self.problem.stats) // self.problem.min_leaf
        most = min(len(self.sums), by_rows, self.problem.max_leaves) - 1
        gap = self.cutoff - self.floor
        if gap <= 0:
            return 0
        return int(min(most, gap / self.problem.penalty)) if self.problem.penalty else most

    def _leaves(self, sums: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the points of leaves under each label, end to end, and how many each has."""
        objective = self.objective
        if isinstance(objective, BudgetObjective):
            n_labels, allowed = objective.n_treatments, objective.allowed(sums)
            allowed &= sums[:, WEIGHT, None] <= objective.spec.caps
            points = np.zeros((len(sums), n_labels, width))
            points[:, :, 1] = sums[:, :n_labels]
            points[:, :, 2:] = sums[:, WEIGHT, None, None] * np.eye(n_labels)
            return points[allowed], allowed.sum(axis=1)
        n_labels = 1 if isinstance(objective, AreaObjective) else 2
        points = np.zeros((len(sums), n_labels, width))
        points[:, 0, 1], points[:, -1, 2] = sums[:, NEGATIVE], sums[:, POSITIVE]
        return points.reshape(-1, width), np.full(len(sums), n_labels)

    def _width(self, depth: int) -> int:
        if isinstance(self.objective, AreaObjective):
            return 1 + 2 * min(2**depth, len(self.sums))
        return 2 + self.objective.n_treatments if isinstance(self.objective, BudgetObjective) else 3

    def _children(self, atoms: np.ndarray, depth: int, above: int) -> tuple[np.ndarray, Children]:
        """Return a subproblem's distinct feasible splits, and the fronts of their sides."""
        sums, width = self.sums[atoms], self._width(depth)
        sides, step = np.empty((len(self.left), 2, sums.shape[1])), _CHUNK // len(atoms) + 1
        first: dict[bytes, int] = {}  # of the splits that part the atoms alike
        for start in range(0, len(sides), step):
            self.spend(len(first) * (100 + len(sums) / 8), keep=False)
            left, chunk = self.left[start : start + step, atoms], sides[start : start + step]
            chunk[:, 0], chunk[:, 1] = left @ sums, ~left @ sums
            if depth > 1:
                for at, pattern in enumerate(np.packbits(left ^ left[:, :1], axis=1), start):
                    first.setdefault(pattern.tobytes(), at)
        splits = np.flatnonzero((sides[:, :, ROWS] >= self.problem.min_leaf).all(axis=1))
        if depth == 1:
            points, counts = self._leaves(sides[splits].reshape(-1, sums.shape[1]), width)
            return splits, Children(points, np.append(0, counts.cumsum()))
        splits = np.intersect1d(splits, np.fromiter(first.values(), int), assume_unique=True)
        fronts: list[np.ndarray] = []
        for split in splits:
            one = self.solve(atoms & self.left[split], depth - 1, above + 1).front.points
            other = one
            if len(one):
                other = self.solve(atoms & ~self.left[split], depth - 1, above + 1).front.points
            fronts += [one, other]
        starts = np.cumsum([0, *map(len, fronts)])
        self.spend(8 * starts[-1] * width, keep=False)
        points = np.zeros((starts[-1], width))
        for start, front in zip(starts, fronts, strict=False):
            points[start : start + len(front), : front.shape[1]] = front
        return splits, Children(points, starts)

    def solve(self, atoms: np.ndarray, depth: int, above: int) -> _Solved:
        """Return the front of the atoms in a mask, under `above` splits.

        A front that was solved under fewer splits, or against a worse incumbent, holds more than
        is needed, so it may be reused.
        """
        key = (np.packbits(atoms).tobytes(), depth)
        if key in self.solved:
            return self.solved[key]
        self.spend(_OVERHEAD + len(key[0]))
        spec, width = self.objective.spec, self._width(depth)
        max_splits = self.max_splits() - above
        splits, children = np.zeros(0, int), Children(np.zeros((0, width)), np.zeros(1, np.int64))
        if max_splits > 0:
            splits, children = self._children(atoms, depth, above)
        limits = Limits(
            self._rest(self.sums[~atoms]),
            self.problem.penalty,
            self.cutoff - self.problem.penalty * above,
            max_splits,
            self.problem.max_leaves < NO_LIMIT,
            above == 0 and not isinstance(self.objective, FunctionObjective),
        )
        table = make_table(spec, width // 2 + len(limits.rest), 2)
        leaves = self._leaves(self.sums[atoms].sum(axis=0)[None], width)[0]
        count, capacity = FULL, 64 + len(leaves)
        while count == FULL:
            capacity *= 8
            self.spend(8 * capacity * (width + 3), keep=False)
            front = Front(np.empty((capacity, width)), np.full((capacity, 3), -1))
            front.points[: len(leaves)] = leaves
            count = extend_front(spec, children, limits, table, front, len(leaves), self.run.halt)
        solved = _Solved(Front(front.points[:count].copy(), front.links[:count].copy()), splits)
        if above == 0:
            self._adopt(solved, atoms, depth)
        self.spend(8 * (count * (width + 3) + len(splits)))
        self.solved[key] = solved
        return solved

    def _build(self, solved: _Solved, at: int, atoms: np.ndarray, depth: int) -> np.ndarray:
        link, *halves = solved.front.links[at]
        leaf = one_leaf(self.problem.columns)
        if link < 0:
            return leaf
        split, subtrees = solved.splits[link], []
        for half, side in zip(halves, (self.left[split], ~self.left[split]), strict=True):
            if depth > 1:
                below = self.solved[np.packbits(atoms & side).tobytes(), depth - 1]
                subtrees.append(self._build(below, half, atoms & side, depth - 1))
        return join(self.splits[split], *(subtrees or (leaf, leaf)))

    def _adopt(self, root: _Solved, atoms: np.ndarray, depth: int) -> None:
        """Make the root's best tree the incumbent, if it is better."""
        points, at, promised = root.front.points, 0, math.inf
        if not len(points):
            return
        if isinstance(self.objective, FunctionObjective):
            at, promised = self.objective.best_of(
                points[:, 1:], self.problem.penalty * points[:, 0]
            )
        elif isinstance(self.objective, BudgetObjective):
            promised = points[0, 1] + self.problem.penalty * points[0, 0]
        found = score_tree(self.problem, self.objective, self._build(root, at, atoms, depth))
        # The objective labels many leaves by a bounded search, which can fall short of the front.
        if found.cost > promised + 100 * self.objective.tolerance(found.cost):
            self.unlabelled = min(self.unlabelled, promised)
        if found.cost < self.best.cost:
            self.best = found
            self.run.record(self.objective.in_user_units(found.cost))


def prepare_proof(problem: NonadditiveProblem) -> None:
    """Compile the kernel."""
    numbers, links = np.zeros((1, 3)), np.zeros((1, 3), dtype=np.int64)
    children, limits = Children(numbers, links[0]), Limits(numbers, 0.0, 0.0, 0, False, False)
    table = make_table(problem.spec, 1, 2)
    prepare(extend_front, problem.spec, children, limits, table, Front(numbers, links), 0, links[0])


def prove_nonadditive(
    problem: NonadditiveProblem,
    objective: Objective,
    settings: ExactSearch,
    run: Run,
    best: Scored,
    unlimited: bool,
) -> Proof:
    """Improve on a tree or prove it optimal. The bound is in the objective's rescaled units.

    With `unlimited`, trees of any depth count, and `problem.max_depth` is ignored.
    """
    search, finished = _Search(problem, objective, settings, run, best), 0

    def limit() -> int:
        return min(search.max_splits(), len(problem.stats) if unlimited else problem.max_depth)

    try:
        if limit():
            search.route()
        while finished < limit():
            search.solve(np.ones(len(search.sums), dtype=bool), finished + 1, 0)
            finished += 1
    except (LimitError, RecursionError):
        pass
    # If some splits were left out, only the single leaf has been compared with every rival.
    depth, scope = (0, search.scope) if search.scope and limit() else (finished, "")
    deeper = math.inf if depth >= limit() else search.floor + problem.penalty * (depth + 1)
    bound = min(search.best.cost, search.unlabelled, deeper)
    return Proof(search.best.nodes, bound, bound >= search.cutoff, scope)
