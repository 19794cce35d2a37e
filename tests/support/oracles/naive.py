"""A slow, plain transcription of the thesis's Algorithms 1-5 and of the four losses.

It imports nothing from the engine. A tree is None (a leaf) or (feature, threshold, left, right).
"""

import itertools
import math

import numpy as np

TOLERANCE = 1e-9


def classification_loss(y, weight, criterion):
    """Return a function from a leaf's rows to its share of the tree's loss."""
    classes = np.unique(y)

    def loss(rows):
        total = weight[rows].sum()
        shares = [weight[rows][y[rows] == k].sum() / total for k in classes]
        if criterion == "gini":
            impurity = sum(p * (1 - p) for p in shares)
        elif criterion == "entropy":
            impurity = -sum(p * math.log(p, len(classes)) for p in shares if p > 0)
        else:
            impurity = 1 - max(shares)
        return impurity * total / weight.sum()

    return loss


def soft_label_loss(chances, weight, criterion):
    """Gini or error, where each row belongs to each class with some probability."""

    def loss(rows):
        shares = np.average(chances[rows], axis=0, weights=weight[rows])
        impurity = shares @ (1 - shares) if criterion == "gini" else 1 - shares.max()
        return impurity * weight[rows].sum() / weight.sum()

    return loss


def relative_to_one_leaf(loss, n_rows):
    one_leaf = loss(np.arange(n_rows))
    return lambda rows: loss(rows) / one_leaf


def regression_loss(y, weight):
    def loss(rows):
        mean = np.average(y[rows], weights=weight[rows])
        return (weight[rows] * (y[rows] - mean) ** 2).sum()

    return relative_to_one_leaf(loss, len(y))


def survival_loss(time, event, weight):
    """Equation 1.7, with each leaf's best hazard coefficient."""
    jumps = {t: weight[event & (time == t)].sum() / weight[time >= t].sum() for t in set(time)}
    hazard = np.array([sum(jump for s, jump in jumps.items() if s <= t) for t in time])

    def loss(rows):
        died = rows[event[rows]]
        if len(died) == 0:
            return 0.0
        theta = weight[died].sum() / (weight[rows] * hazard[rows]).sum()
        expected = (weight[rows] * hazard[rows] * theta).sum()
        return expected - (weight[died] * (np.log(hazard[died]) + math.log(theta) + 1)).sum()

    return relative_to_one_leaf(loss, len(time))


def policy_loss(rewards, weight):
    def loss(rows):
        ideal = weight[rows] @ rewards[rows].max(axis=1)
        return ideal - (weight[rows] @ rewards[rows]).max()

    return relative_to_one_leaf(loss, len(rewards))


class Annealer:
    """Scores are the tree's objective times its number of rows, the scale of TOLERANCE."""

    def __init__(self, X, loss, max_depth, min_leaf, complexity):
        self.X, self.loss = X, loss
        self.max_depth, self.min_leaf, self.complexity = max_depth, min_leaf, complexity

    def part(self, tree, rows):
        left = self.X[rows, tree[0]] < tree[1]
        return rows[left], rows[~left]

    def score(self, tree, rows):
        if tree is None:
            return len(self.X) * self.loss(rows) if len(rows) >= self.min_leaf else math.inf
        left, right = self.part(tree, rows)
        below = self.score(tree[2], left) + self.score(tree[3], right)
        return below + len(self.X) * self.complexity

    def split_nodes(self, tree, rows, position=1):
        """Map the position (children of k: 2k, 2k + 1) of each node that may split to its state."""
        found = {}
        if position.bit_length() <= self.max_depth and len(rows) >= 2 * self.min_leaf:
            found[position] = tree, rows
        if tree is not None:
            left, right = self.part(tree, rows)
            found |= self.split_nodes(tree[2], left, 2 * position)
            found |= self.split_nodes(tree[3], right, 2 * position + 1)
        return found

    def replace(self, tree, path, subtree):
        if not path:
            return subtree
        if path[0] == "0":
            return (*tree[:2], self.replace(tree[2], path[1:], subtree), tree[3])
        return (*tree[:3], self.replace(tree[3], path[1:], subtree))

    def optimize_parallel_split(self, tree, rows, rank):
        """Algorithm 4."""
        candidates = []
        for feature in range(self.X.shape[1]):
            values = np.unique(self.X[rows, feature])
            for threshold in (values[:-1] + values[1:]) / 2:
                split = (feature, threshold, *(tree[2:] if tree else (None, None)))
                score = self.score(split, rows)
                if score < math.inf and all(abs(score - s) > TOLERANCE for _, s in candidates):
                    candidates.append((split, score))
        candidates.sort(key=lambda candidate: candidate[1])
        return candidates[:rank][-1] if candidates else (None, math.inf)

    def neighbor_subtree(self, tree, rows, rank):
        """Algorithm 3: the neighbour, its score, and which of the three options it is."""
        parallel, score = self.optimize_parallel_split(tree, rows, rank)
        lower = upper = math.inf
        if tree is not None:
            lower, upper = self.score(tree[2], rows), self.score(tree[3], rows)
        if score <= lower + TOLERANCE and score <= upper + TOLERANCE:
            return parallel, score, 0
        return (tree[2], lower, 1) if lower <= upper + TOLERANCE else (tree[3], upper, 2)

    def anneal(self, tree, draws, decay=0.95, chain_length=2, radius=3):
        """Algorithm 1. Return the best tree, and (step, position, option, accepted, objective)s."""
        total = 0
        while decay ** (total + 1) >= 0.01:
            total += 1
        everyone, best, moves, k = np.arange(len(self.X)), tree, [], 1
        while k <= total:
            rank = rank_parallel_split(total, k, radius)
            waiting, optimized = list(self.split_nodes(tree, everyone)), 0
            while waiting and optimized < chain_length:
                position = waiting.pop(int(next(draws) * len(waiting)))
                nodes = self.split_nodes(tree, everyone)
                if position not in nodes:
                    continue
                subtree, rows = nodes[position]
                neighbor, score, option = self.neighbor_subtree(subtree, rows, rank)
                if score == math.inf:
                    continue
                optimized += 1
                chance = probability(self.score(subtree, rows), score, len(rows), decay**k)
                accepted = chance >= 0.1 + 0.9 * next(draws)
                if accepted:
                    tree = self.replace(tree, bin(position)[3:], neighbor)
                    if self.score(tree, everyone) < self.score(best, everyone) - TOLERANCE:
                        best = tree
                objective = self.score(tree, everyone) / len(self.X)
                moves.append((k, position, option, accepted, objective))
            while (
                optimized == 0 and k < total and rank_parallel_split(total, k + 1, radius) == rank
            ):
                k += 1
            k += 1
        return best, moves


def rank_parallel_split(total, k, radius):
    """Algorithm 2."""
    for rank in range(radius, 0, -1):
        if k < total / rank:
            return rank
    return 1


def probability(current, neighbor, n_rows, temperature):
    """Algorithm 5, on the change per row of the subtree."""
    if abs(neighbor - current) <= TOLERANCE:
        return 0.0
    if neighbor < current:
        return 1.0
    return math.exp(-(neighbor - current) / n_rows / temperature)


def every_split(X, categorical):
    """Yield a mask of the rows that go left, for each possible split."""
    for values, is_categorical in zip(X.T, categorical, strict=True):
        missing, distinct = np.isnan(values), np.unique(values[~np.isnan(values)])
        if is_categorical:
            sets = (
                s for k in range(len(distinct) + 1) for s in itertools.combinations(distinct, k)
            )
            masks = [np.isin(values, levels) for levels in sets]
        else:
            masks = [values < threshold for threshold in [*distinct, np.inf]]
        yield from masks
        yield from (mask | missing for mask in masks)
