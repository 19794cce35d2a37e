"""An outcome left among the features, and a tested column that arrives empty."""

import numpy as np
import pandas as pd
import pytest
from four_tasks import make, noisy_outcome

import annealtree
from annealtree import OptimalRuleList, RewardEstimator, prognostic_match
from annealtree.estimators.leaks import copies_of

N = 200


@pytest.fixture
def X():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(N, 3)), columns=list("abc"))


def outcome_for(task, X):
    return noisy_outcome(task, X["a"].to_numpy(), np.random.default_rng(1))


@pytest.mark.parametrize(
    ("task", "leak"),
    [
        ("classification", lambda y: y),
        ("classification", lambda y: pd.factorize(y)[0]),
        ("regression", lambda y: y),
        ("regression", lambda y: np.exp(-y).astype(np.float32)),
        ("regression", lambda y: np.where(np.arange(N) % 4, (10 * y).round(), np.nan)),
        ("survival", lambda y: y["time"] / 30.4),
        ("survival", lambda y: np.where(y["event"], "dead", "alive")),
    ],
)
def test_a_tree_names_the_column_that_repeats_its_outcome(X, task, leak):
    y = outcome_for(task, X)
    with pytest.warns(UserWarning) as caught:
        make(task, max_depth=1).fit(X.assign(left=leak(y)), y)
    assert "Column 'left' of X repeats the outcome" in str(caught[0].message)


def test_so_do_the_other_models(X):
    y, treated = outcome_for("survival", X), np.arange(N) % 2
    inner = make("regression", max_depth=1)
    rewards = RewardEstimator(outcome_model=inner, propensity="constant", n_folds=2)
    for fit in (
        lambda X: OptimalRuleList(max_candidates=5).fit(X, y["event"]),
        lambda X: make("classification", max_depth=1, horizon=0.5).fit(X, y),
        lambda X: rewards.fit(X, treated, y["time"]),
        lambda X: RewardEstimator("weighted", propensity=0.5, horizon=0.5).fit(X, treated, y),
        lambda X: prognostic_match(X, treated, y["time"], model=inner, n_folds=2),
    ):
        with pytest.warns(UserWarning) as caught:
            fit(X.join(y))
        assert " of X repeats the outcome" in str(caught[0].message)


@pytest.mark.parametrize("seed", range(20))
def test_only_the_copy_is_found_in_a_wide_table(seed):
    rng = np.random.default_rng(seed)
    n, share = rng.choice([60, 3000]), rng.choice([0.1, 0.5])
    score = rng.normal(size=n)
    y = score > np.quantile(score, share) if seed % 2 else score.round(2)
    nearly = np.where(np.arange(n) == 7, 1 - y, y)
    sparse = rng.random((n, 300)) < 0.02
    X = np.column_stack([3 - 2 * y, nearly, rng.permutation(n), np.ones(n), sparse])
    X = np.column_stack([X, score if seed % 2 else np.sign(y)])  # one follows from the other
    assert copies_of(y, X, np.arange(n)) == [0]


def test_a_patients_repeated_rows_make_no_copies(X):
    rows = np.repeat(np.arange(20), 10)
    assert not copies_of(X["a"].to_numpy()[rows], X[["b", "c"]].to_numpy()[rows], np.arange(N))


@pytest.mark.parametrize("model", [make("classification", max_depth=1), OptimalRuleList(0.1)])
def test_a_tested_column_that_arrives_empty_is_counted(X, model, tmp_path):
    model.fit(X, X["a"] > 0.3).save(tmp_path / "model.json")
    for each in (model, annealtree.load(tmp_path / "model.json")):
        with pytest.warns(UserWarning, match=f"'a' is missing in {N} of {N} rows"):
            each.predict(X.assign(a=None))
    # None of these is a slip.
    model.predict(X.assign(b=np.nan))
    model.predict(X.assign(a=np.nan)[:1])
    model.predict(X.mask(X < 0))
    model.fit(X.mask(X < -0.5), X["a"] > 0.3).predict(X.assign(a=np.nan))
