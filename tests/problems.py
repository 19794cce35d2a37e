"""Seeded random problems, each with the engine's task and the oracle's loss."""

import numpy as np
from oracles import naive

from annealtree.tasks.classification import class_task
from annealtree.tasks.policy import policy_task
from annealtree.tasks.regression import squared_error_task
from annealtree.tasks.survival import survival_task

LOSSES = ["gini", "gini3", "error", "error3", "entropy", "squared", "deviance", "regret", "regret3"]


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
    y, criterion = noisy.argsort().argsort() * width // n, kind.rstrip("3")
    loss = naive.classification_loss(y, weight, criterion)
    return class_task(y, width, weight, criterion), loss
