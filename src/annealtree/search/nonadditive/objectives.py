"""An `Objective` for each criterion: what the kernels need, and the exact loss and labels."""

import copy
import math
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from annealtree.engine import losses
from annealtree.engine.losses import Loss
from annealtree.engine.nodes import FEATURE, LEAF, find_leaves
from annealtree.engine.problem import Columns, sum_by
from annealtree.search.nonadditive import tree_loss
from annealtree.search.nonadditive.criteria import F1, Budget, CountLoss, Criterion, RocArea
from annealtree.search.nonadditive.tree_loss import (
    INFEASIBLE,
    NEGATIVE,
    POSITIVE,
    ROWS,
    WEIGHT,
    LossSpec,
)
from annealtree.tasks.base import Task
from annealtree.tasks.classification import ClassTask
from annealtree.tasks.policy import PolicyTask

_BLANK_SPEC = LossSpec(0, 1.0, 1.0, np.zeros(0), np.zeros(0), np.zeros((0, 0)), np.zeros(0), 0.0)
_TOLERANCE = 1e-11
_MAX_KNOTS = 200
_MAX_LABELLINGS = 1 << 16
_MAX_STEPS = 1 << 19
_ROUNDING = 1e-10  # the share of the weight by which a sum may seem to overshoot a budget


class Labelling(NamedTuple):
    """The best labelling of some leaves, and its loss."""

    loss: float
    labels: np.ndarray


class Objective(ABC):
    """A criterion, applied to some training rows.

    Attributes
    ----------
    stats : ndarray of shape (n_rows, n_stats)
        Laid out as `tree_loss` says.
    spec : LossSpec
    offset, unit : float
        The searches rescale the loss so that its least possible value is 0. The user's own loss
        is `offset + unit * loss`.
    """

    stats: np.ndarray
    spec: LossSpec
    offset, unit = 0.0, 1.0

    @abstractmethod
    def label(self, sums: np.ndarray) -> Labelling:
        """Label leaves, given one row of summed statistics each."""

    @abstractmethod
    def held_out_loss(self, sums: np.ndarray, held_out: np.ndarray) -> float:
        """Return the loss on other rows of leaves that were labelled or ranked by `sums`."""

    @abstractmethod
    def prices(self, tables: list[np.ndarray]) -> np.ndarray:
        """Return a price for each class or treatment, for the `surrogate`.

        The prices should mimic this objective near the trees whose leaf sums are given, best first.
        """

    @abstractmethod
    def surrogate(self, prices: np.ndarray, smooth: bool) -> tuple[Task, float]:
        """Return an additive task with these prices, and its `loss_` per unit of this loss."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """Return the objective on some of the rows, scaled as if there were no others."""

    def tolerance(self, cost: float) -> float:
        """Return how near to this cost another must be to count as equal."""
        return _TOLERANCE

    def in_user_units(self, cost: float) -> float:
        """Undo the rescaling of a loss or a cost."""
        return self.offset + self.unit * cost

    def sums(self, group: np.ndarray, n_groups: int) -> np.ndarray:
        """Sum the statistics by group, such as each row's leaf."""
        return sum_by(group, self.stats, n_groups)

    def leaf_sums(self, columns: Columns, nodes: np.ndarray) -> np.ndarray:
        """Return the table of a tree's leaves, from left to right."""
        return self.sums(find_leaves(columns, nodes), len(nodes))[nodes[:, FEATURE] == LEAF]


def _with_sizes(stats: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(
        np.column_stack([stats, weight / weight.sum(), np.ones(len(weight))])
    )


def risk(sums: np.ndarray) -> np.ndarray:
    """Return the key that orders leaves along the ROC hull: their share of positives."""
    return sums[:, POSITIVE] / (sums[:, NEGATIVE] + sums[:, POSITIVE])


def pool_equal_risks(sums: np.ndarray, key: np.ndarray) -> np.ndarray:
    """Return the negatives and positives at each distinct key, highest first."""
    group = np.unique(-key, return_inverse=True)[1]
    return np.column_stack([np.bincount(group, sums[:, k]) for k in (NEGATIVE, POSITIVE)])


class ClassObjective(Objective):
    """What the objectives on two classes share."""

    def __init__(self, task: Task) -> None:
        self.totals = task.stats.sum(axis=0)
        self.stats = _with_sizes(task.stats / self.totals, task.weight)

    def take(self, rows: np.ndarray) -> Self:
        """Return the objective on some of the rows, which must include both classes."""
        part, rates = copy.copy(self), self.stats[rows, :2]
        part.stats = _with_sizes(rates / rates.sum(axis=0), self.stats[rows, WEIGHT])
        return part

    def surrogate(self, prices: np.ndarray, smooth: bool) -> tuple[Task, float]:
        """Return the Gini impurity or the error, with each class weighted by its price."""
        stats = self.stats[:, :2] * (prices / prices.sum() * len(self.stats))
        loss = Loss(losses.GINI if smooth else losses.ERROR, one_hot=True)
        return ClassTask(loss, np.ascontiguousarray(stats), stats.sum(axis=1)), 1 / prices.sum()


class AreaObjective(ClassObjective):
    """The area under the ROC hull. It depends on the leaves' order, and not on their labels."""

    def __init__(self, criterion: RocArea, task: Task) -> None:
        super().__init__(task)
        self.spec = _BLANK_SPEC._replace(code=tree_loss.ROC_AREA, max_fpr=float(criterion.max_fpr))

    def label(self, sums: np.ndarray) -> Labelling:
        """Label leaves by their heavier class."""
        return Labelling(self.held_out_loss(sums, sums), (sums[:, :2] * self.totals).argmax(axis=1))

    def held_out_loss(self, sums: np.ndarray, held_out: np.ndarray) -> float:
        """Return one minus the mean height of the ROC curve, with ties joined by a line."""
        run, rise = pool_equal_risks(held_out, risk(sums)).T
        width = np.clip(self.spec.max_fpr - (run.cumsum() - run), 0, run)
        climbed = np.divide(width, run, out=np.zeros(len(run)), where=run > 0)
        area = width @ (rise.cumsum() - rise + rise * climbed / 2)
        return max(1 - float(area) / self.spec.max_fpr, 0.0)

    def prices(self, tables: list[np.ndarray]) -> np.ndarray:
        """Make false positives dearer as the area narrows."""
        return np.array([self.spec.max_fpr**-0.6, 1.0])


class RateObjective(ClassObjective):
    """A loss of the false positive and false negative rates."""

    @abstractmethod
    def loss_at(self, fpr: float, fnr: float) -> float:
        """Return the loss at two error rates."""

    @staticmethod
    def rates(sums: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
        """Return the error rates of a labelling."""
        return float(sums[labels == 1, NEGATIVE].sum()), float(sums[labels == 0, POSITIVE].sum())

    def held_out_loss(self, sums: np.ndarray, held_out: np.ndarray) -> float:
        """Return the loss of the training labels."""
        return self.loss_at(*self.rates(held_out, self.label(sums).labels))

    def prices(self, tables: list[np.ndarray]) -> np.ndarray:
        """Return the slopes of the loss around the best table's error rates."""
        at, slopes = np.array(self.rates(tables[0], self.label(tables[0]).labels)), np.zeros(2)
        for axis, step in enumerate(np.diag(0.02 + 0.3 * at)):
            low, high = np.clip(at - step, 0, 1), np.clip(at + step, 0, 1)
            slopes[axis] = (self.loss_at(*high) - self.loss_at(*low)) / (high - low)[axis]
        return np.maximum(slopes, 1e-2 * slopes.max()) if slopes.max() > 0 else np.ones(2)


class F1Objective(RateObjective):
    """One minus F1. As a ratio of linear terms, it is least at a corner of the ROC hull."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        odds = float(self.totals[NEGATIVE] / self.totals[POSITIVE])
        self.spec = _BLANK_SPEC._replace(code=tree_loss.F_SCORE, odds=odds)

    def loss_at(self, fpr: float, fnr: float) -> float:
        """Return one minus F1."""
        return (fnr + fpr * self.spec.odds) / (2 - fnr + fpr * self.spec.odds)

    def label(self, sums: np.ndarray) -> Labelling:
        """Call the best number of the riskiest leaves positive."""
        order = np.argsort(-risk(sums), kind="stable")
        fpr, tpr = sums[order, :2].cumsum(axis=0).T
        labels = np.zeros(len(sums), dtype=np.int64)
        labels[order[: 1 + np.argmin(self.loss_at(fpr, 1 - tpr))]] = 1
        return Labelling(self.loss_at(*self.rates(sums, labels)), labels)


class FunctionObjective(RateObjective):
    """A user's loss. The kernels read it from a grid, and the function scores the trees kept."""

    def __init__(self, criterion: CountLoss, task: Task) -> None:
        super().__init__(task)
        self.function, self.amounts = criterion.function, self.totals * criterion.mean_weight
        # Rounding off the rescaling lets a loss with a step at 10 errors see exactly 10.
        self.decimals = 11 - math.floor(math.log10(self.amounts.max()))
        knots = [self._knots(weights[weights > 0]) for weights in task.stats.T]
        fps, fns = (self._errors(knots[k], k) for k in (NEGATIVE, POSITIVE))
        grid = np.array([[self._call(fp, fn) for fn in fns] for fp in fps])
        self.offset = float(grid[0, 0])
        self.unit = float(min(grid[0, -1], grid[-1, 0]) - self.offset) or 1.0
        for axis in range(2):
            falls = np.argwhere(np.diff(grid, axis=axis) < -1e-9 * np.abs(grid).max())
            if len(falls):
                (i, j), (k, m) = falls[0], falls[0] + np.eye(2, dtype=int)[axis]
                raise ValueError(
                    f"criterion gives {grid[i, j]:g} at ({fps[i]:g}, {fns[j]:g}) but "
                    f"{grid[k, m]:g} at ({fps[k]:g}, {fns[m]:g}). It must be a loss, which never "
                    "falls as the false positives or false negatives rise: negate a score."
                )
        self.spec = _BLANK_SPEC._replace(
            code=tree_loss.TABULATED,
            fpr_knots=knots[NEGATIVE],
            fnr_knots=knots[POSITIVE],
            grid=(grid - self.offset) / self.unit,
        )

    @staticmethod
    def _knots(weights: np.ndarray) -> np.ndarray:
        """Return the grid's rates: densest near 0, and at whole rows if all rows weigh alike."""
        count = len(weights)
        rates = np.linspace(0, 1, min(_MAX_KNOTS, 4 * count + 4)) ** 2
        if np.ptp(weights) > 0:
            return rates
        rows = np.arange(count + 1) if count < _MAX_KNOTS else np.unique(np.round(rates * count))
        return rows / count

    def _errors(self, rates: np.ndarray, label: int) -> list[float]:
        amounts = (np.clip(rates, 0, 1) * self.amounts[label]).tolist()
        return [round(amount, self.decimals) for amount in amounts]

    def _call(self, fp: float, fn: float) -> float:
        try:
            value = float(self.function(fp, fn))
        except (ArithmeticError, TypeError, ValueError) as error:
            value, cause = math.nan, f"{type(error).__name__}: {error}"
        else:
            cause = "it is not finite"
        if not math.isfinite(value):
            raise ValueError(
                f"criterion({fp:g}, {fn:g}) failed ({cause}). It must return one finite number for "
                "any false positives and false negatives, also when no row is called positive."
            )
        return value

    def loss_at(self, fpr: float, fnr: float) -> float:
        """Call the user's function."""
        (fp,), (fn,) = self._errors(np.array([fpr]), 0), self._errors(np.array([fnr]), 1)
        return (self._call(fp, fn) - self.offset) / self.unit

    def tolerance(self, cost: float) -> float:
        """Scale with the cost, since the unit may be a huge penalty for breaking a constraint."""
        return _TOLERANCE * min(abs(cost), 1.0)

    def best_of(self, rates: np.ndarray, extra: np.ndarray | float = 0.0) -> tuple[int, float]:
        """Return which pair of error rates has the least loss plus `extra`, and that sum."""
        i = np.searchsorted(self.spec.fpr_knots, rates[:, 0] + 1e-12, "right") - 1
        j = np.searchsorted(self.spec.fnr_knots, rates[:, 1] + 1e-12, "right") - 1
        extra = np.broadcast_to(extra, len(rates))
        at_least, best = self.spec.grid[i, j] + extra, (0, math.inf)
        for k in np.argsort(at_least, kind="stable"):
            if at_least[k] >= best[1]:
                break
            value = self.loss_at(*rates[k]) + extra[k]
            best = (int(k), float(value)) if value < best[1] else best
        return best

    def label(self, sums: np.ndarray) -> Labelling:
        """Try the Pareto front of labellings, since the best need not follow the leaves' risks."""
        rates, history = np.zeros((1, 2)), []
        for negatives, positives in sums[:, :2]:
            rates = np.vstack([rates + np.array([0, positives]), rates + np.array([negatives, 0])])
            order = np.lexsort((rates[:, 1], rates[:, 0].round(13)))
            fnr = rates[order, 1]
            kept = order[fnr < np.append(np.inf, np.minimum.accumulate(fnr)[:-1]) - 1e-13]
            limit = max(_MAX_LABELLINGS // math.ceil(len(sums) / 16) ** 2, 256)
            if len(kept) > limit:
                kept = kept[np.linspace(0, len(kept) - 1, limit).astype(int)]
            history.append(np.divmod(kept, len(rates) // 2))
            rates = rates[kept]
        at, loss = self.best_of(rates)
        labels = np.zeros(len(sums), dtype=np.int64)
        for leaf in reversed(range(len(sums))):
            labels[leaf], at = history[leaf][0][at], history[leaf][1][at]
        return Labelling(loss, labels)


class BudgetObjective(Objective):
    """A policy's regret, divided by that of the best single treatment that the budgets allow."""

    def __init__(self, criterion: Budget, task: Task) -> None:
        guarded = task.loss.code == losses.GUARDED_REGRET
        self.n_treatments = task.stats.shape[1] // (1 + guarded)
        caps = np.full(self.n_treatments, 2.0)
        for treatment, share in criterion.shares.items():
            caps[treatment] = share + _ROUNDING if share < 1 - 2 * _ROUNDING else 2.0
        min_count = float(task.loss.min_count) if guarded else 0.0
        self.spec = _BLANK_SPEC._replace(code=tree_loss.BUDGET, caps=caps, min_count=min_count)
        self.stats = _with_sizes(task.stats, task.weight)
        total = self.stats.sum(axis=0)[None]
        regret, free = total[0, : self.n_treatments], self.allowed(total)[0] & (caps > 1)
        if not free.any():
            raise ValueError(
                "The budget cannot be met: no treatment is left for the other rows. Leave one "
                "without a budget, and keep the minimum count within the rows that received it."
            )
        # Where one treatment is perfect already, the others' regret sets the scale.
        scale = regret[free].min() if regret[free].min() > 1e-6 * regret.mean() else regret.mean()
        self.stats[:, : self.n_treatments] /= scale or 1.0

    def allowed(self, sums: np.ndarray) -> np.ndarray:
        """Say which treatments enough rows of each leaf received."""
        if not self.spec.min_count:
            return np.ones((len(sums), self.n_treatments), dtype=bool)
        return sums[:, self.n_treatments : WEIGHT] >= self.spec.min_count

    def regrets(self, sums: np.ndarray) -> np.ndarray:
        """Return each leaf's loss by treatment, which is infinite where it is not allowed."""
        return np.where(self.allowed(sums), sums[:, : self.n_treatments], np.inf)

    def label(self, sums: np.ndarray) -> Labelling:
        """Solve the knapsack. Without a solution, the loss is INFEASIBLE."""
        table = tree_loss.make_table(self.spec, *sums.shape)
        table.sums[:] = sums
        steps = _MAX_STEPS // math.ceil(len(sums) / 16) ** 2 + 50 * len(sums)
        return Labelling(tree_loss.table_loss(self.spec, table, math.inf, steps), table.labels)

    def held_out_loss(self, sums: np.ndarray, held_out: np.ndarray) -> float:
        """Return the regret, plus the price of any weight that exceeds a budget on these rows."""
        loss, labels = self.label(sums)
        if loss >= INFEASIBLE:
            return math.inf
        spent = np.bincount(labels, held_out[:, WEIGHT], self.n_treatments)
        excess = np.maximum(spent - self.spec.caps, 0) @ self.prices([sums])
        return float(held_out[np.arange(len(labels)), labels].sum() + excess)

    def prices(self, tables: list[np.ndarray]) -> np.ndarray:
        """Return the prices at which the best of these tables is worst: the Lagrangian dual."""
        from scipy.optimize import minimize_scalar

        sums = np.vstack(tables)
        owner = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        regret, weight = np.minimum(self.regrets(sums), INFEASIBLE), sums[:, WEIGHT, None]
        prices = np.zeros(self.n_treatments)

        def shortfall(price: float, treatment: int) -> float:
            prices[treatment] = price
            least = np.bincount(owner, (regret + prices * weight).min(axis=1)).min()
            return float(prices @ self.spec.caps - least)

        budgeted = np.flatnonzero(self.spec.caps <= 1)
        top = float((np.ptp(sums[:, : self.n_treatments], axis=1) / weight[:, 0]).max()) + 1e-9
        for treatment in np.tile(budgeted, min(len(budgeted), 3)):
            prices[treatment] = minimize_scalar(shortfall, bounds=(0, top), args=(treatment,)).x
        return prices

    def surrogate(self, prices: np.ndarray, smooth: bool) -> tuple[Task, float]:
        """Return the regret with each treatment's price added, and without the budgets."""
        n_rows, stats = len(self.stats), self.stats[:, :WEIGHT].copy()
        regret = stats[:, : self.n_treatments]
        regret += prices * self.stats[:, WEIGHT, None]
        regret -= regret.min(axis=1, keepdims=True)
        regret *= n_rows
        loss = Loss(losses.REGRET)
        if self.spec.min_count:
            loss = Loss(losses.GUARDED_REGRET, self.spec.min_count, 2.0 * regret.sum() + 1)
        task = PolicyTask(loss, stats, self.stats[:, WEIGHT] * n_rows)
        return task, n_rows / (task.scale or 1.0)

    def take(self, rows: np.ndarray) -> Self:
        """Return the objective on some of the rows, with the minimum count in proportion."""
        part, weight = copy.copy(self), self.stats[rows, WEIGHT]
        part.stats = _with_sizes(self.stats[rows, :WEIGHT], weight)
        part.stats[:, : self.n_treatments] /= weight.sum()
        share = part.stats[:, ROWS].sum() / len(self.stats)
        part.spec = self.spec._replace(min_count=float(math.ceil(self.spec.min_count * share)))
        return part


def make_objective(criterion: Criterion, task: Task) -> Objective:
    """Apply a criterion to the rows of a classification or policy task."""
    if isinstance(criterion, Budget):
        return BudgetObjective(criterion, task)
    if task.stats.shape[1] != 2 or not task.stats.any(axis=0).all():
        raise ValueError("This criterion needs exactly two classes, each with some weight.")
    if isinstance(criterion, F1):
        return F1Objective(task)
    if isinstance(criterion, RocArea):
        return AreaObjective(criterion, task)
    return FunctionObjective(criterion, task)
