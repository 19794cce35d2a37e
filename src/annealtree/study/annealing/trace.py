"""Follow the published annealer through a fit, in the kernel and with the draws of that fit."""

from typing import Any

import numpy as np
import pandas as pd

from annealtree.search.baselines.multistart import Chains
from annealtree.search.heuristics import prepare_searches
from annealtree.search.result import describe_rows
from annealtree.search.run import Run
from annealtree.search.settings import ThesisSearch, Tuning
from annealtree.search.steered.skeleton import training_set

_NEUTRAL = 1e-12  # a smaller change of the objective is rounding
# With any other value, a fit does more than run the chains.
_PLAIN = {
    "max_leaves": (None,),
    "max_split_features": (1,),
    "max_variables": (None,),
    "monotonic_cst": (None,),
    "fixed_splits": (None,),
    "time_limit": (None,),
    "teacher": ("auto", None),
    "robustness": ("auto", 0),
}


class Trace:
    """Every move of every chain that `model.fit(X, y)` would run.

    Parameters
    ----------
    model : estimator
        One of the trees, with `search="thesis"` or a `ThesisSearch`, and a number as its
        `complexity`. It is not changed.
    X, y
        As for `fit`.

    Attributes
    ----------
    schedule : DataFrame
        By step, from 1: the `temperature`, and the `rank` of the split that is tried.
    moves : DataFrame
        One row a move: its `chain` and `step`, the `depth` of its node, whether it was `accepted`,
        the `objective` after it, and the `change` that it made. Chains -3, -2 and -1 start from
        the local-search tree, the greedy tree and one leaf.
    objectives : DataFrame
        The objective of each chain (columns) after each step (rows). Step 0 is the start.
    best : Series
        The lowest objective that each chain passed through. The least is the fit's `objective_`.
    """

    def __init__(self, model: Any, X: Any, y: Any) -> None:
        self._model, self._training = model, model._prepare(X, y)
        training = self._training
        _check(model, training.request)
        self._rows, self._request = training_set(
            training.X, training.schema.categorical, training.task, training.request
        )
        request, settings = self._request, training.request.search
        prepare_searches(self._rows, request)
        problem = self._rows.problem(request, request.complexity)
        if not training.task.scale:
            raise ValueError("One leaf already fits y perfectly, so there is no search to trace.")
        with Run() as run:
            self._chains = chains = Chains(problem, run, request.seed, settings)
        run.halt[0] = 0  # Leaving the run raised it. The chains go on in this thread.
        steps = pd.RangeIndex(1, len(chains.ranks) + 1, name="step")
        self.schedule = pd.DataFrame(
            {"temperature": chains.temperatures, "rank": chains.ranks}, steps
        )
        starts = {n: chains.anneal(n, n_steps=0)[0] / problem.scale for n in chains.numbers}
        moves = [self._follow(number, start) for number, start in starts.items()]
        self.moves = pd.concat(moves, ignore_index=True)
        after = self.moves.groupby(["step", "chain"])["objective"].last().unstack()
        self.objectives = after.reindex(range(len(steps) + 1), columns=list(starts))
        self.objectives.loc[0] = list(starts.values())
        self.objectives = self.objectives.ffill().rename_axis(index="step", columns="chain")
        lowest = self.moves.groupby("chain")["objective"].min()
        self.best = self.objectives.loc[0].clip(upper=lowest).rename("objective")

    def _follow(self, number: int, start: float) -> pd.DataFrame:
        chains = self._chains
        log = np.zeros((len(chains.ranks) * chains.chain_length, 5))
        chains.anneal(number, trace=log)
        step, position, _, accepted, cost = log[log[:, 0] > 0].T
        objective = cost / chains.problem.scale
        change = np.diff(objective, prepend=start)
        return pd.DataFrame(
            {
                "chain": number,
                "step": step.astype(int),
                "depth": np.log2(position).astype(int),
                "accepted": accepted == 1,
                "objective": objective,
                "change": np.where(np.abs(change) < _NEUTRAL, 0.0, change),
            }
        )

    def tree(self, chain: int, step: int) -> Any:
        """Return the tree that a chain held after a step, as a fitted estimator."""
        if chain not in self.objectives.columns or step not in self.objectives.index:
            numbers = self._chains.numbers
            raise ValueError(
                f"chain must be from {numbers[0]} to {numbers[-1]}, and step from 0 to "
                f"{len(self.schedule)}, not {chain!r} and {step!r}."
            )
        # The draws are fixed, so a chain that is stopped early has taken the same path.
        self._chains.anneal(int(chain), n_steps=int(step))
        nodes, training = self._chains.starter.last_tree(), self._training
        found = describe_rows(nodes, self._rows, training.X, self._request)
        return self._model._fitted_copy(training, found)


def _check(model: Any, request: Any) -> None:
    if not isinstance(request.search, ThesisSearch) or request.search.peer is not None:
        raise ValueError("Trace follows search='thesis', or a ThesisSearch without a peer.")
    if isinstance(request.complexity, Tuning) or request.complexity >= 1:
        raise ValueError("Trace follows one search. Set complexity to a number below 1, such as 0.")
    for name, plain in _PLAIN.items():
        value = getattr(model, name)
        if not (np.isscalar(value) or value is None) or value not in plain:
            raise ValueError(
                f"Trace follows the search as published. Leave {name} at {plain[0]!r}."
            )
