"""The search for rule lists: mine candidates, improve a list locally, then prove or better it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from annealtree.core.rule_list import Rule, first_match
from annealtree.engine.compiling.jit import prepare
from annealtree.search.folds import held_out_masks, tuning_groups
from annealtree.search.rule_lists.mining import Candidates, Mining, mine
from annealtree.search.rule_lists.prefixes import (
    PARENT,
    RULE,
    TOLERANCE,
    make_prefixes,
    search_prefixes,
)
from annealtree.search.rule_lists.tally import BitLayout, tally_pairs
from annealtree.search.rule_lists.triage import rows_in_reach
from annealtree.search.run import Run
from annealtree.search.settings import Tuning
from annealtree.search.tuning.selection import choose_from_ladder

_RESTARTS, _TUNING_RESTARTS = 60, 4
_COMPLEXITIES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 1.0)


class RuleRequest(NamedTuple):
    """The parameters of `OptimalRuleList`, checked and resolved."""

    mining: Mining
    complexity: float | Tuning
    max_rules: int
    max_prefixes: int
    time_limit: float | None
    seed: int
    verbose: bool
    groups: np.ndarray | None = None  # a whole number a row; a group stays whole in every fold


class FoundRules(NamedTuple):
    """The best list found, and a lower bound on the objective of any list of the candidates.

    The search saw `n_rows` rows and `n_columns` columns, which a time limit may leave short of all.
    """

    rules: tuple[Rule, ...]
    candidates: list[Rule]
    complexity: float
    lower_bound: float
    history: np.ndarray
    n_rows: int
    n_columns: int


def _errors(sums: np.ndarray) -> np.ndarray:
    return sums.sum(axis=-1) - sums.max(axis=-1)


def _caught(candidates: Candidates, chosen: list[int]) -> np.ndarray:
    """Return the rows that each rule of a list is the first to catch, and then the others."""
    rules = np.vstack([candidates.bits[chosen], candidates.everything])
    rules[1:] &= ~np.bitwise_or.accumulate(rules)[:-1]
    return rules


def _objective(candidates: Candidates, chosen: list[int], penalty: float) -> float:
    sums = candidates.tally(_caught(candidates, chosen), candidates.everything, None)
    return float(_errors(sums).sum()) + penalty * len(chosen)


def _best_insertion(candidates: Candidates, chosen: list[int], run: Run) -> list[int]:
    """Return the list after inserting the rule, at the position, that leaves the fewest errors."""
    groups = _caught(candidates, chosen)
    sums = candidates.tally(groups, candidates.everything, None)
    taken = candidates.tally(groups, candidates.bits, run.halt)
    change = (_errors(sums - taken) - _errors(sums))[::-1].cumsum(axis=0)
    change += _errors(taken[::-1].cumsum(axis=0))
    # Among equals, the shortest rule at the latest place.
    rule, from_end = divmod(int(change.round(13).T.argmin()), len(groups))
    return [*chosen[: len(chosen) - from_end], rule, *chosen[len(chosen) - from_end :]]


def _improve(
    candidates: Candidates, penalty: float, max_rules: int, n_restarts: int, run: Run, seed: int
) -> list[int]:
    """Insert and delete rules while that helps; then perturb the best list, and repeat."""
    rng, best, lowest = np.random.default_rng(seed), [], _objective(candidates, [], penalty)
    chosen: list[int] = []
    run.record(lowest)
    for _ in range(1 + n_restarts if candidates.rules and max_rules else 0):
        value = _objective(candidates, chosen, penalty)
        while not run.stopped:
            lists = [_best_insertion(candidates, chosen, run)] if len(chosen) < max_rules else []
            values = [_objective(candidates, other, penalty) for other in lists]
            if not lists or values[0] >= value - TOLERANCE:
                lists = [chosen[:at] + chosen[at + 1 :] for at in range(len(chosen))]
                values = [_objective(candidates, other, penalty) - 2 * TOLERANCE for other in lists]
            if not lists or min(values) >= value - TOLERANCE:
                break
            chosen = lists[int(np.argmin(values))]
            value = _objective(candidates, chosen, penalty)
        if value < lowest - TOLERANCE:
            best, lowest = chosen, value
            run.record(lowest)
        if run.stopped:
            break
        chosen = [rule for rule in best if rng.random() < 0.6][: max_rules - 1]
        chosen.insert(rng.integers(len(chosen) + 1), int(rng.integers(len(candidates.rules))))
    return best


def _tune(
    mined: Callable[[np.ndarray], Candidates],
    X: np.ndarray,
    rows: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    tuning: Tuning,
    request: RuleRequest,
    run: Run,
) -> float:
    """Choose the complexity by the held-out error of lists from the local search."""
    folds, strata = [], np.zeros(len(rows), dtype=bool)
    for held in held_out_masks(strata, request.groups, tuning, request.seed, True):
        if run.stopped:
            break
        candidates, errors = mined(~held), []
        for penalty in _COMPLEXITIES:
            if run.stopped:
                break
            chosen = _improve(
                candidates, penalty, request.max_rules, _TUNING_RESTARTS, run, request.seed
            )
            sums = candidates.tally(_caught(candidates, chosen), candidates.everything, None)
            labels = sums.argmax(axis=-1)
            matched = first_match(tuple(candidates.rules[rule] for rule in chosen), X, rows[held])
            errors.append(np.average(labels[matched, 0] != label[held], weights=weight[held]))
        folds += [errors] * (not run.stopped)
    return _COMPLEXITIES[choose_from_ladder(np.array(folds))] if folds else 0.01


def _prepare() -> None:
    bits, halt = np.zeros((1, 1), dtype=np.uint64), np.zeros(1, dtype=np.int64)
    layout = BitLayout(halt, np.zeros(1, dtype=bool), np.zeros(1), np.zeros((1, 64)))
    prepare(tally_pairs, layout, bits, bits, np.zeros((1, 1, 1)), halt)
    prepare(search_prefixes, layout, bits, bits, make_prefixes(1, bits, 1), 0.0, 0, 0.0, halt)


def find_rules(
    X: np.ndarray,
    categorical: np.ndarray,
    label: np.ndarray,
    n_classes: int,
    weight: np.ndarray,
    request: RuleRequest,
) -> FoundRules:
    """Minimise the weighted error plus the complexity of each rule, over lists of mined rules."""
    _prepare()
    weight = weight / weight.max()
    with Run(1, request.time_limit, request.verbose) as run:
        rows, weight = rows_in_reach(weight, request.time_limit, request.seed)
        label = label[rows]

        def mined(part: np.ndarray) -> Candidates:
            data = (X, rows[part], categorical, label[part], n_classes, weight[part])
            return mine(*data, request.mining, run)

        # Each step runs in the worker thread, which leaves this one free to see Ctrl-C.
        with run.share(0.4 if isinstance(request.complexity, Tuning) else 0.6):
            candidates = run.call(mined, np.ones(len(rows), dtype=bool))
        if isinstance(request.complexity, Tuning):
            tuning = request.complexity
            given = None if request.groups is None else request.groups[rows]
            groups = tuning_groups(X[rows], categorical, label, given, tuning)
            request = request._replace(groups=groups)
            with run.share(0.5), run.unrecorded():
                penalty = run.call(_tune, mined, X, rows, label, weight, tuning, request, run)
        else:
            penalty = request.complexity
        most = request.max_rules
        with run.share(0.5):
            chosen = run.call(_improve, candidates, penalty, most, _RESTARTS, run, request.seed)
        trie = make_prefixes(request.max_prefixes, candidates.bits, n_classes)
        bitsets = candidates.layout, candidates.bits, candidates.everything
        incumbent = _objective(candidates, chosen, penalty)
        bound = run.call(search_prefixes, *bitsets, trie, penalty, most, incumbent, run.halt)
        prefix, rule = trie.best
        if prefix >= 0:
            chosen = [int(rule)]
            while prefix:
                chosen.insert(0, int(trie.links[prefix, RULE]))
                prefix = trie.links[prefix, PARENT]
            run.record(_objective(candidates, chosen, penalty))
    rules = tuple(candidates.rules[rule] for rule in chosen)
    bound = max(bound, 0.0) if candidates.complete and len(rows) == len(X) else 0.0
    seen = len(rows), X.shape[1] - candidates.n_unread
    return FoundRules(rules, candidates.rules, penalty, bound, np.array(run.history), *seen)
