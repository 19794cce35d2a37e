"""Seeded random problems, each with the engine's task and the oracle's loss."""

import numpy as np
from oracles import naive

from annealtree.engine.losses import Loss
from annealtree.engine.nodes import FEATURE, LEAF, find_leaves
from annealtree.tasks.classification import CRITERIA, ClassTask, class_task
from annealtree.tasks.policy import policy_task
from annealtree.tasks.regression import squared_error_task
from annealtree.tasks.survival import survival_task

LOSSES = ["gini", "gini3", "error", "error3", "entropy", "squared", "deviance", "regret", "regret3"]
SOFT_LOSSES = ["soft_gini", "soft_gini3", "soft_error", "soft_error3"]


def random_task(kind, signal, rng, weighted):
    """Return the task and the oracle's leaf loss, for an outcome that follows `signal`."""
    n = len(signal)
    weight = rng.uniform(0.2, 3, n) if weighted else np.ones(n)
    noisy = (signal - signal.mean()) / (signal.std() or 1) + rng.normal(size=n)
    width = 3 if kind.endswith("3") else 2
    if kind == "squared":
        return squared_error_task(noisy, weight), naive.regression_loss(noisy, weight)
    if kind == "deviance":
        time, event = np.ceil(10 * rng.exponential(np.exp(noisy))), rng.random(n) < 0.7
        return survival_task(time, event, weight), naive.survival_loss(time, event, weight)
    if kind.startswith("regret"):
        rewards = rng.normal(size=(n, width)) + np.outer(noisy, np.arange(width))
        return policy_task(rewards, weight), naive.policy_loss(rewards, weight)
    if kind.startswith("soft"):
        chances = np.exp(rng.normal(size=(n, width)) + np.outer(noisy, np.arange(width)))
        chances /= chances.sum(axis=1, keepdims=True)
        criterion, weight = kind.removeprefix("soft_").rstrip("3"), weight / weight.mean()
        task = ClassTask(Loss(CRITERIA[criterion]), weight[:, None] * chances, weight)
        return task, naive.soft_label_loss(chances, weight, criterion)
    y, criterion = noisy.argsort().argsort() * width // n, kind.rstrip("3")
    loss = naive.classification_loss(y, weight, criterion)
    return class_task(y, width, weight, criterion), loss


def n_leaves(nodes):
    return int((nodes[:, FEATURE] == LEAF).sum())


def plain_objective(columns, nodes, loss, complexity):
    leaf = find_leaves(columns, nodes)
    losses = [loss(np.flatnonzero(leaf == node)) for node in np.unique(leaf)]
    return sum(losses) + complexity * (n_leaves(nodes) - 1)
