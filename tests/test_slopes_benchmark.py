"""The rivals, scores and sums of the benchmark of slopes, against independent workings."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Lasso, LogisticRegression
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score

from annealtree.study.datasets import survival_target
from benchmarks.heldout import regressions, scores, slopes, slopes_report, slopes_rivals
from benchmarks.heldout.regressions import Likelihood, Part
from benchmarks.heldout.tables import Split

each_task = pytest.mark.parametrize("task", slopes.TASKS)


def linear(task, n=300):
    """Return rows whose outcome follows the first three of six columns."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 6))
    score = X[:, :3] @ [1.2, -0.9, 0.7]
    if task == "survival":
        return X, survival_target(rng.exponential(np.exp(-score)), rng.random(n) < 0.8)
    noisy = score + rng.logistic(size=n)
    return X, noisy if task == "regression" else 1 * (noisy > 0)


def fitted(task, ridge, lasso=0.0):
    X, y = linear(task)
    outcome = Likelihood(Part(task, X, y, X, 0.5))
    return X, y, outcome, regressions.fit(sm.add_constant(X), outcome, np.zeros(7), ridge, lasso)


def test_the_ridge_and_the_lasso_are_those_of_scikit_learn():
    X, y, outcome, beta = fitted("classification", 40)
    peer = LogisticRegression(C=1 / (40 * outcome.usual_curvature), tol=1e-8).fit(X, y)
    assert beta[1:] == pytest.approx(peer.coef_[0], abs=1e-3)
    X, y, _, beta = fitted("regression", 0, 30)
    peer = Lasso(30 / len(y)).fit(X, y / y.std())
    assert beta[1:] == pytest.approx(peer.coef_, abs=1e-3) and not peer.coef_.all()


def test_the_cox_model_and_its_risks_are_those_of_scikit_survival():
    X, y, outcome, beta = fitted("survival", 0)
    peer = CoxPHSurvivalAnalysis().fit(X, y)
    assert beta[1:] == pytest.approx(peer.coef_, abs=5e-3)
    risks = [1 - curve(0.5) for curve in peer.predict_survival_function(X[:9])]
    assert outcome.predict(X @ beta[1:], X[:9] @ beta[1:]) == pytest.approx(risks, abs=5e-3)


@each_task
def test_tuned_forward_selection_keeps_its_limit_and_finds_the_truth(task):
    X, y = linear(task, 900)
    data = Split(task, pd.DataFrame(X[:400]), y[:400], pd.DataFrame(X[400:]), y[400:])
    sparse = slopes_rivals.tuned(regressions.forward, data, 0)
    assert [sparse(limit)[1]["terms"] for limit in (1, 2, 3)] == [1, 2, 3]
    full = slopes_rivals.tuned(regressions.penalised, data, 0)(0)[0]
    losses = [scores.squared_error(data, guess) for guess in (sparse(2)[0], sparse(3)[0], full)]
    assert losses[1] < losses[0] < 1 and losses[1] == pytest.approx(losses[2], abs=0.02)


def test_the_brier_score_at_the_median_time_is_that_of_scikit_survival():
    _, y = linear("survival")
    data, risk = Split("survival", None, y[:200], None, y[200:]), np.linspace(0.1, 0.9, 100)
    time = np.median(y["time"])
    pooled = np.full(100, scores.pooled_risk(y[:200], time))
    ours, plain = (brier_score(y, y[200:], 1 - guess, time)[1][0] for guess in (risk, pooled))
    assert scores.squared_error(data, risk) == pytest.approx(ours / plain)


def test_pilots_lines_on_one_feature_count_once():
    kinds = ["lin", "lin", "lin", "plin", "lin", "con", "pcon", "con", "con"]
    nodes = {"node_type": kinds, "feature_index": [0, 1, 0, 1, 0, None, 2, None, None]}
    assert slopes_rivals.pilot_terms(nodes) == 1 + 3 + 1 + 1


def test_the_report_pairs_the_splits_that_both_methods_ran():
    losses = {"a": (0.1, 0.2), "b": (0.8, 0.8), "c": (0.9, 0.45)}
    runs = [
        {"table": table, "split": 0, "method": method, "loss": loss}
        for table, pair in losses.items()
        for method, loss in zip(("slopes", "forward"), pair, strict=True)
    ]
    runs.append({"table": "a", "split": 1, "method": "forward", "loss": 9.0})
    page = slopes_report.markdown(
        pd.DataFrame(runs).assign(task="regression", rows=9, limit=7, terms=5)
    )
    row = next(line for line in page.splitlines() if "| forward" in line)
    *_, means, geometric, won, lost, _ = map(str.strip, row.split("|"))
    assert (means[:5], geometric[:5], won, lost) == (f"{1.8 / 1.45:.3f}", "1.000", "1", "1")


def test_a_run_goes_on_from_what_is_saved(tmp_path, monkeypatch, capsys):
    X, y = linear("survival", 150)
    monkeypatch.setattr(slopes, "table_names", lambda task, development: ["toy"])
    monkeypatch.setattr(slopes, "_whole", lambda table: ("survival", pd.DataFrame(X), y))
    options = ["--folder", str(tmp_path), "--terms", "4", "--held-out", "1", "--methods"]
    slopes.main([*options, "forward"])
    capsys.readouterr()
    slopes.main([*options, "forward", "slopes"])
    assert "slopes_forward" not in capsys.readouterr().out
    (ours,) = pd.read_csv(tmp_path / "slopes_slopes.csv").to_dict("records")
    assert 0 < ours["slopes"] <= ours["terms"] <= 4 and ours["loss"] < 1
    assert f"{ours['loss']:.3f}" in (tmp_path / "slopes.md").read_text()
