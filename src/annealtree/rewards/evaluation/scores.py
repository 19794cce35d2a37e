"""Each held-out row's reward under a policy and under its rivals."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.intervals import Estimate, mean_with_interval
from annealtree.estimators.policy import OptimalPolicyTree
from annealtree.rewards.estimation.overlap import unsupported_share
from annealtree.rewards.evaluation.evidence import Evidence
from annealtree.rewards.evaluation.sensitivity import sensitivity_table
from annealtree.tables.column import listed
from annealtree.tables.new_rows import within_folds
from annealtree.tables.treatments import by_treatment, positions

# The attributes of a result, and their rows in its table.
HEADLINES = {
    "value": "policy",
    "gain": "gain over best single",
    "gain_over_current": "gain over current",
    "gain_over_lottery": "gain over lottery",
}


class Scores:
    """Held-out rewards, and the values and gains that are means of them.

    Attributes
    ----------
    rewards, lacking : ndarray of shape (n_rows, n_treatments)
        The rewards net of `costs`, and where they lack overlap or follow-up.
    places : ndarray
        The column of `rewards` for each of the trees' treatments.
    chosen : ndarray of shape (n_rows,)
        The column that the row's own tree prescribes.
    quantities : dict of ndarray of shape (n_trees, n_rows)
        For each value and gain, every row's part in it under every tree.
    contrasts : dict of ndarray of shape (n_rows, n_treatments)
        For each value and gain, the coefficient of every reward in it.
    """

    def __init__(
        self,
        trees: list[OptimalPolicyTree],
        tree_of_row: np.ndarray,
        table: Any,
        evidence: Evidence,
    ) -> None:
        data, predictions = evidence.data, evidence.predictions
        self.trees, self.evidence, self.data, self.group = trees, evidence, data, evidence.group
        self.unfollowed, self.lacking = predictions.unfollowed > 0.5, evidence.lacking
        labels, rows = data.treatments.labels, np.arange(len(table))
        own = tuple(trees[0].treatments_)
        self.places = positions(trees[0].treatments_, labels)
        if sorted(self.places) != list(range(len(labels))):
            raise ValueError(
                f"The tree chooses among {listed(own, 20)}, but these rows received "
                f"{listed(labels, 20)}. They must be the same; for a dose, pass "
                "rewards=RewardEstimator(doses=tree.treatments_)."
            )
        sign = trees[0]._sign()
        costs = by_treatment(trees[0].costs, "costs", own, 0.0)
        self.costs = sign * costs[np.argsort(self.places)]
        self.rewards = evidence.rewards - self.costs
        with within_folds() if len(trees) > 1 else nullcontext():
            choices = self.places[np.array([tree._choices(table) for tree in trees])]
        self.own_tree = tree_of_row, rows
        self.chosen = choices[self.own_tree]
        singles = self.places[[tree._best_single() for tree in trees]]
        policy, single = self.rewards[rows, choices], self.rewards.T[singles]
        current = predictions.fitted + predictions.residual - self._paid()
        self.quantities = {
            "policy": policy,
            "best single treatment": single,
            "current practice": np.broadcast_to(current, policy.shape),
            "gain over best single": sign * (policy - single),
            "gain over current": sign * (policy - current),
        }
        one_hot = np.eye(len(labels), dtype=np.int8)
        given, rival = one_hot[self.chosen], one_hot[singles[tree_of_row]]
        self.contrasts = {
            "policy": given,
            "best single treatment": rival,
            "current practice": 0 * given,  # it is observed
            "gain over best single": sign * (given - rival),
            "gain over current": sign * given,
        }
        if trees[0]._is_rationed():
            self._add_lottery(choices, sign)

    def _paid(self) -> np.ndarray:
        """Return the cost of what each row received, interpolated between candidate doses."""
        given, treatments = self.data.assignment, self.data.treatments
        if given.dose is None:
            return self.costs[given.column]
        levels = treatments.standardise(treatments.labels)
        return np.interp(given.dose, np.sort(levels), self.costs[np.argsort(levels)])

    def _add_lottery(self, choices: np.ndarray, sign: int) -> None:
        """Add the rival that deals out each tree's held-out prescriptions at random.

        The gain over it is the covariance of prescription and reward (Imai and Li, 2023). Both are
        centred, so that the interval allows for the shares having been estimated.
        """
        (tree_of_row, rows), weight = self.own_tree, self.data.weight
        shares = np.zeros((len(choices), len(self.costs)))
        np.add.at(shares, (tree_of_row, self.chosen), weight)
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        centred = self.rewards - np.average(self.rewards, axis=0, weights=weight)
        lead = centred[rows, choices] - shares @ centred.T
        self.quantities["lottery"] = self.quantities["policy"] - lead
        self.quantities["gain over lottery"] = sign * lead
        self.contrasts["lottery"] = drawn = shares[tree_of_row]
        self.contrasts["gain over lottery"] = sign * (self.contrasts["policy"] - drawn)

    def estimates(self, weight: np.ndarray) -> dict[str, Estimate]:
        """Return every value and gain, for the rows as weighted."""
        return {
            name: mean_with_interval(by_tree[self.own_tree], weight, self.group, by_tree)
            for name, by_tree in self.quantities.items()
        }

    def unsupported(self, weight: np.ndarray) -> dict[str, float]:
        """Return, for every value and gain, the share of the rows behind it that lack evidence."""
        needed = {name: contrast != 0 for name, contrast in self.contrasts.items()}
        # A row that received what the policy prescribes adds nothing to this gain.
        differs = (self.chosen != self.data.assignment.column)[:, None]
        needed["gain over current"] &= differs
        shares = {name: unsupported_share(by, self.lacking, weight) for name, by in needed.items()}
        # What a row received needs no overlap, but it does need follow-up.
        cut_short = self.unfollowed[self.own_tree[1], self.data.assignment.column][:, None]
        shares["current practice"] = unsupported_share(np.ones_like(differs), cut_short, weight)
        shares["gain over current"] = unsupported_share(
            needed["gain over current"], self.lacking | cut_short, weight
        )
        return shares

    def sensitivity(self, gains: list[str]) -> pd.DataFrame:
        """Return the least that each gain could be, under hidden confounders of rising strength."""
        bounds = {}
        for name in gains:
            by_tree, contrast = self.quantities[name], self.contrasts[name]
            bounds[name] = self.evidence.sensitivity(by_tree[self.own_tree], contrast, by_tree)
        return sensitivity_table(bounds)
