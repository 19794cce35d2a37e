"""Confounded rows whose true effects are known, and quick ways to evaluate a policy on them."""

import numpy as np
import pandas as pd
from four_tasks import make
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from annealtree import RewardEstimator, evaluate_policy

# Treating where x1 > 0 gains this over either single treatment, at a slope of 1.
BEST_GAIN = stats.norm.pdf(0)


def simulate(n, slope=1.0, seed=0):
    """Return rows where x0 confounds, and the treatment's effect is `slope * x1`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x0", "x1", "x2"])
    treated = rng.random(n) < expit(0.7 * X["x0"])
    outcome = X["x0"] + treated * slope * X["x1"] + rng.normal(size=n)
    return X, np.where(treated, "drug", "none"), outcome.to_numpy()


def linear(**params):
    models = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression()}
    return RewardEstimator(**models | {"n_folds": 3, "n_jobs": 1} | params)


def stump(**params):
    return make("policy", **{"max_depth": 1, "min_samples_leaf": 40} | params)


def evaluate(policy, *data, **options):
    return evaluate_policy(policy, *data, **{"rewards": linear(), "random_state": 0} | options)
