"""Choose a few pairs for one set of training rows, and add them to its columns.

A quick guide tree is grown, and pairs are fitted at its nodes. It is then grown again with those
pairs, since the rows under an oblique split call for other pairs.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from annealtree.core.pairs import Pair
from annealtree.engine.nodes import FEATURE, LEAF, SIZE, find_leaves
from annealtree.engine.problem import Columns, Problem
from annealtree.search.anneal.annealer import anneal
from annealtree.search.anneal.race import take_sample
from annealtree.search.pairs.columns import Values, join_columns, rank_pair
from annealtree.search.pairs.directions import Node, best_pairs
from annealtree.search.request import Request
from annealtree.search.run import Run
from annealtree.search.training_set import TrainingSet
from annealtree.tasks.base import Task

_N_ROUNDS = 3
_GUIDE_EFFORT = 0.0  # greedy growth and a polish; annealing the guide gave no better trees
_GUIDE_LEAVES, _MOST_GUIDE_LEAVES = 10, 16  # without max_leaves, and with it
_GUIDE_ROWS, _NODE_ROWS, _LEAST_NODE_ROWS = 4000, 2000, 10
_MAX_COLUMNS, _MAX_PAIRS = 30, 24
# A search's work grows as its columns plus this, so as many pairs again at most double it.
_OVERHEAD_COLUMNS = 6
_TIME_SHARE = 0.3


def _sample(rows: TrainingSet, request: Request) -> tuple[Problem, Task]:
    """Return the guide tree's problem and task, on a sample of the searched rows."""
    problem, task = rows.searched_problem(request, 0.0), rows.searched_task
    drawn = np.random.default_rng(request.seed).permutation(len(task.stats))[:_GUIDE_ROWS]
    max_leaves = min(request.max_leaves or _GUIDE_LEAVES, _MOST_GUIDE_LEAVES)
    return take_sample(problem, drawn)._replace(max_leaves=max_leaves), task.take(drawn)


def _shortlist(columns: Columns, task: Task, used: np.ndarray, values: Values) -> list[int]:
    """List the columns to pair: the guide tree's, then those whose ranks follow the labels best."""
    features = np.array(list(values))
    if len(features) > _MAX_COLUMNS:
        labels, weight = task.labels()
        totals = (labels - weight @ labels / (weight.sum() or 1.0)) * weight[:, None]
        merits = []
        for block in np.array_split(features, 1 + columns.codes.size // 2**20):
            ranks = columns.codes[block].astype(np.float64)
            spread = ranks.var(axis=1)
            merits.append(((ranks @ totals) ** 2).sum(axis=1) / np.where(spread, spread, np.inf))
        features = features[np.lexsort([-np.concatenate(merits), ~np.isin(features, used)])]
    return sorted(features[:_MAX_COLUMNS].tolist())


def _rows_of_splits(columns: Columns, nodes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rows that reach each split, and those of the root in any case."""
    leaf = find_leaves(columns, nodes)
    for node in range(len(nodes)):
        if node == 0 or nodes[node, FEATURE] != LEAF:
            yield np.flatnonzero((leaf >= node) & (leaf < node + nodes[node, SIZE]))


def _rows_below_fixed_splits(rows: TrainingSet, columns: Columns) -> list[np.ndarray]:
    """Return the rows of each group that the fixed splits make, which the guide may never part."""
    if rows.steering is None:
        return []
    leaf = find_leaves(columns, rows.steering.skeleton)
    return [np.flatnonzero(leaf == node) for node in np.unique(leaf)]


def choose_pairs(rows: TrainingSet, request: Request, run: Run) -> list[Pair]:
    """Return the most promising pairs first. Only the outcomes of `rows` are read."""
    (problem, task), values = _sample(rows, request), request.pairable
    columns, (labels, weight) = problem.columns, task.labels()
    nodes = anneal(problem, run, request.seed, _GUIDE_EFFORT)[0]
    if run.stopped:
        return []
    used = nodes[nodes[:, FEATURE] != LEAF, FEATURE]
    short = _shortlist(columns, task, used, values)
    table = np.array([values[j][columns.codes[j]] for j in short])
    positive = np.array([values[j][0] > 0 for j in short])
    # A ratio is not monotone in its denominator over all the values that a new row may have.
    divisor = positive if request.monotone is None else positive & (request.monotone[short] == 0)
    groups = _rows_below_fixed_splits(rows, columns)
    kept = np.union1d(short, used)
    blocks = [Columns(*(field[kept] for field in columns))]
    problem = problem._replace(columns=blocks[0])
    nodes[nodes[:, FEATURE] != LEAF, FEATURE] = np.searchsorted(kept, used)
    leads, seen, last_used = dict[Pair, float](), set[bytes](), dict[Pair, int]()
    for step in range(_N_ROUNDS):
        n_known = len(leads)
        for reached in [*_rows_of_splits(problem.columns, nodes), *groups]:
            some = reached[:_NODE_ROWS]  # the sample is in random order
            key = some.tobytes()
            if run.stopped or key in seen or np.count_nonzero(weight[some]) < _LEAST_NODE_ROWS:
                continue
            seen.add(key)
            min_leaf = max(1, problem.min_leaf * len(some) // len(reached))
            node = Node(table[:, some], labels[some], weight[some], min_leaf)
            for (first, second, slope), lead in best_pairs(node, positive, divisor).items():
                pair = Pair(short[first], short[second], slope)
                if pair not in leads:
                    blocks += rank_pair(pair, [columns], values)
                leads[pair] = max(leads.get(pair, 0.0), lead * weight[reached].sum())
        if len(leads) == n_known or run.stopped:
            break
        problem = problem._replace(columns=join_columns(blocks))
        nodes = anneal(problem, run, request.seed, _GUIDE_EFFORT, [nodes])[0]
        known = list(leads)
        last_used |= {known[j - len(kept)]: step for j in nodes[:, FEATURE] if j >= len(kept)}
    limit = min(_MAX_PAIRS, len(columns.codes) + _OVERHEAD_COLUMNS)
    return sorted(leads, key=lambda pair: (-last_used.get(pair, -1), -leads[pair]))[:limit]


def with_pairs(
    rows: TrainingSet, request: Request, run: Run, *held_out: Columns
) -> tuple[TrainingSet, list[Columns]]:
    """Add pairs to the training rows' columns and to held-out ones, if allowed and not yet done."""
    no_split = request.max_depth == 0 or request.max_leaves == 1 or rows.task.scale == 0
    if len(request.pairable) < 2 or rows.pairs or no_split or run.stopped:
        return rows, list(held_out)
    parts = [*held_out, rows.columns] + ([rows.taught.columns] if rows.taught else [])
    blocks, pairs = [parts], list[Pair]()
    with run.share(_TIME_SHARE):
        with run.share(0.8):
            chosen = choose_pairs(rows, request, run)
        for pair in chosen:
            if not (pairs and run.stopped):
                blocks.append(rank_pair(pair, parts, request.pairable))
                pairs.append(pair)
    parts = [join_columns(part) for part in zip(*blocks, strict=True)]
    taught = rows.taught and rows.taught._replace(columns=parts.pop())
    return replace(rows, columns=parts[-1], taught=taught, pairs=tuple(pairs)), parts[:-1]
