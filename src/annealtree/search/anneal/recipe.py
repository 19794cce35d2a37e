"""The constants of the race, without and with a limit on the leaves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from annealtree.engine.problem import NO_LIMIT, Problem


@dataclass(frozen=True)
class Recipe:
    """The race's constants. A pair holds the values of the first round and of the last."""

    odds: Mapping[str, float]  # of each kick
    heat: tuple[float, float] = (0.2, 0.13)
    ample_heat: float = 4  # times the first heat, if the budget pays for many chains
    smooth: tuple[float, float] = (0.25, 0.05)
    descents_per_chain: float = 40  # the budget, in local searches, that pays for one more chain
    descents_per_sample: tuple[float, float] = (400, 18)  # a sample is small enough for these
    least_rows: int = 800  # of a sample
    # A split that gains next to nothing still pins the thresholds above it, once its leaves are of
    # the least size. So each round charges a split this share of a greedy leaf's mean loss.
    extra_penalty: tuple[float, ...] = (0.03, 0.006, 0, 0)

    def odds_for(self, max_depth: int, n_leaves: int) -> Mapping[str, float]:
        """Return the odds for a tree of about this size.

        An insert pushes a subtree down, which only cuts it off unless there is depth to spare.
        """
        return self.odds if max_depth >= 2 + math.log2(n_leaves) else {**self.odds, "insert": 0}


RECIPE = Recipe(
    {
        "resplit": 1.2,
        "insert": 1.7,
        "nudge": 1.8,
        "lift": 0.8,
        "hoist": 1.5,
        "cross": 1,
        "regrow": 0.5,
    }
)
# Under `max_leaves`, good trees differ more in shape, and the shadow price is penalty enough.
RECIPE_UNDER_LIMIT = Recipe(
    {
        "resplit": 1,
        "insert": 2,
        "nudge": 0.8,
        "lift": 1.8,
        "hoist": 0.8,
        "cross": 0.5,
        "regrow": 0,
    },
    heat=(0.8, 0.15),
    ample_heat=1,
    extra_penalty=(0, 0, 0, 0),
)


def recipe_for(problem: Problem) -> Recipe:
    return RECIPE if problem.max_leaves == NO_LIMIT else RECIPE_UNDER_LIMIT
