"""Which class is positive, which way a policy points, and labels that arrive spelt otherwise."""

import io
import sqlite3
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from four_tasks import make, noisy_outcome
from matplotlib.text import Text
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict, cross_validate

import annealtree
from annealtree import OptimalRuleList, RewardEstimator, evaluate_policy, evaluate_tree

N = 200
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 2)), columns=["a", "b"])
DIED = X["a"] + RNG.normal(size=N) > 1.5
ARM = RNG.choice(["drug", "none"], N)


def scores_of(y, tree=None, **options):
    tree = (tree or make("classification", max_depth=2)).fit(X[:100], y[:100])
    result = evaluate_tree(tree, X[100:], y[100:], refit=False, **options)
    return result.scores["estimate"], y[100:], tree.predict(X[100:])


def test_without_a_positive_class_both_are_scored_and_none_flatters():
    scores, y, said = scores_of(np.where(DIED, "died", "survived"))
    for label in ("died", "survived"):
        expected = [f(y, said, pos_label=label) for f in (metrics.recall_score, metrics.f1_score)]
        assert list(scores[[f"sensitivity[{label}]", f"f1[{label}]"]]) == pytest.approx(expected)
    assert not {"sensitivity", "specificity", "f1"} & set(scores.index)


@pytest.mark.parametrize(
    ("y", "both"), [(DIED, False), (~DIED, True), (np.where(DIED, "ill", "fit"), True)]
)
def test_the_plain_scores_stay_where_the_labels_or_the_shares_say_what_they_mean(y, both):
    scores, y, said = scores_of(y)
    assert scores["f1"] == pytest.approx(metrics.f1_score(y, said, pos_label=max(y)))
    assert (f"f1[{min(y)}]" in scores) == both


def test_pos_label_chooses_and_overrules_the_trees_own():
    tree = make("classification", max_depth=2, pos_label="survived")
    scores, y, said = scores_of(np.where(DIED, "died", "survived"), tree, pos_label="died")
    assert scores["f1"] == pytest.approx(metrics.f1_score(y, said, pos_label="died"))
    assert "f1[died]" not in scores
    with pytest.raises(ValueError, match="pos_label must be one of"):
        scores_of(DIED, pos_label="dead")
    with pytest.raises(ValueError, match="pos_label is for a classifier"):
        scores_of(1.0 * DIED, make("regression", max_depth=1), pos_label=1)


def drawn(ax):
    return " ".join(" ".join(t.get_text() for t in ax.figure.findobj(Text)).split())


@pytest.mark.parametrize(("maximize", "way"), [(True, "higher"), (False, "lower")])
def test_every_output_of_a_policy_names_the_outcome_and_the_direction(maximize, way, tmp_path):
    died = (DIED + X["b"] * (ARM == "drug")).rename("died")
    estimator = RewardEstimator(outcome_model=LinearRegression(), propensity=0.5, n_folds=3)
    rewards = estimator.fit_predict(X, ARM, died)
    make("policy", max_depth=1, maximize=maximize).fit(X, rewards).save(tmp_path / "tree.json")
    tree = annealtree.load(tmp_path / "tree.json")
    found = evaluate_policy(tree, X, ARM, died, rewards=estimator, test_size=0.5, random_state=0)
    texts = [tree.export_text(), tree.export_dot(), tree.export_html(), tree.explain_row(X.iloc[0])]
    texts += [
        tree.export_python(),
        tree.export_sql(),
        found.verdict,
        found.policies[0].export_text(),
    ]
    texts += map(drawn, [tree.plot(), found.plot(), found.plot_effects(), found.plot_sensitivity()])
    for text in texts:
        assert f"The outcome is died, and {way} is taken as better." in text
    assert tree.export_rules()[["outcome", "better"]].iloc[0].tolist() == ["died", way]
    assert "outcome is Death" in tree.export_text(feature_names={"died": "Death"})
    assert f"A {way} outcome is taken" in tree.fit(X, rewards.to_numpy()).export_text()


def test_an_outcomes_name_stays_a_remark_in_code():
    rewards = pd.DataFrame({"drug": X["a"], "none": 0.0})
    rewards.attrs["outcome"] = '*/ + 1 /* ? :x %s """ \\'
    tree, module = make("policy", max_depth=1).fit(X, rewards), {}
    exec(tree.export_python(), module)
    with closing(sqlite3.connect(":memory:")) as database:
        query = f"SELECT {tree.export_sql()} FROM (SELECT 3.0 AS a)"
        assert database.execute(query).fetchone()[0] == module["predict"]({"a": 3}) == "drug"


@pytest.mark.parametrize("model", [make("classification", max_depth=1), OptimalRuleList(0.1)])
@pytest.mark.parametrize("labels", [("Yes", "No"), ("Yes", "no"), ("y", "no")])
def test_score_refuses_labels_that_are_spelt_otherwise(model, labels):
    model.fit(X, np.where(DIED, "yes", "no"))
    with pytest.raises(ValueError, match=r"y holds .* Code them as in fit"):
        model.score(X, np.where(DIED, *labels))


def test_score_counts_a_truly_new_class_as_an_error():
    y = np.where(X["a"] > 0, "yes", "no")
    tree = make("classification", max_depth=1).fit(X, y)
    with pytest.warns(UserWarning, match="'maybe'.*count as errors"):
        assert tree.score(X, np.where(np.arange(N) < 10, "maybe", y)) == 0.95


@pytest.mark.parametrize("params", [{}, {"class_weight": "balanced"}, {"shrinkage": 5}])
def test_refit_and_edit_keep_the_classes_that_the_new_rows_lack(params, tmp_path):
    y = np.where(DIED, "ill", np.where(X["b"] > 0, "fit", "well"))
    tree, rows = make("classification", max_depth=1, **params).fit(X, y), y != "ill"
    for new in (tree.refit(X[rows], y[rows]), tree.edit(X[rows], y[rows], {0: ("b", 0)})):
        assert new.classes_.tolist() == ["fit", "ill", "well"]
        assert not new.predict_proba(X)[:, 1].any() and new.export_html()
        new.save(tmp_path / "tree.json")
    assert new.score(X[rows], y[rows]) == 1
    assert annealtree.load(tmp_path / "tree.json").export_text() == new.export_text()
    assert tree.refit(X, np.where(rows, y, "sick")).classes_.tolist() == [*sorted({*y, "sick"})]
    assert tree.refit(X, DIED).classes_.tolist() == [False, True]


def test_refit_keeps_the_positive_class_without_a_row_of_it():
    tree = make("classification", max_depth=1, pos_label=True).fit(X, DIED)
    assert tree.refit(X, np.zeros(N, dtype=bool)).predict_proba(X[:1]).tolist() == [[1, 0]]


def test_refit_from_several_threads_silences_no_warning():
    tree = make("classification", max_depth=1).fit(X, DIED)
    with warnings.catch_warnings(), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: tree.refit(X, DIED), range(40)))
        assert not [f for f in warnings.filters if f[0] == "ignore" and f[2] is UserWarning]


def test_exported_code_calls_a_weighted_share_what_the_text_does():
    tree = make("classification", max_depth=1, class_weight="balanced").fit(X, DIED)
    for text in (tree.export_text(), tree.export_python("probability")):
        assert "weighted share of" in text and "probability" not in text


def test_errors_give_the_cause_and_a_way_round():
    y = noisy_outcome("survival", X["a"].to_numpy(), np.random.default_rng(0))
    tree, y = make("classification", max_depth=1, horizon=0.5), y.to_records(index=False)
    with pytest.raises(ValueError, match=r"cross_val_predict.*use evaluate_tree, or cross_val"):
        cross_val_predict(tree, X, y, cv=2, method="predict_proba")
    found = cross_validate(tree, X, y, cv=2, return_estimator=True, return_indices=True)
    assert found["estimator"][0].predict_proba(X.iloc[found["indices"]["test"][0]]).shape == (
        100,
        2,
    )
    rewards = pd.DataFrame({"drug": X["a"], "none": 0.0})
    for costs in ({"drug": X["b"]}, {"drug": list(X["b"])}, rewards, rewards.to_numpy()):
        with pytest.raises(ValueError, match=r"not one for each row.*take it off the rewards"):
            make("policy", costs=costs).fit(X, rewards)


@pytest.mark.filterwarnings("ignore::annealtree.estimators.policy.ThinSupportWarning")
@pytest.mark.parametrize("text", ["=1+1", "+SUM(A1)", "-2+3", "@A1", " =A1"])
def test_no_cell_of_a_table_is_a_formula_in_a_spreadsheet(text):
    table, y = X.set_axis([text, "b"], axis=1) - 3, np.where(DIED, text, "z")
    arm, outcome = np.where(ARM == "drug", text, "z"), (X["a"] * (ARM == "drug")).rename(text)
    tree = make("classification", max_depth=3).fit(table, y)
    line = LinearRegression()
    estimator = RewardEstimator(outcome_model=line, propensity=0.5, n_folds=3)
    policy = make("policy", max_depth=1)
    found = evaluate_policy(policy, table, arm, outcome, rewards=estimator, test_size=0.5)
    evaluation = evaluate_tree(tree, table, y, n_folds=2)
    frames = [
        *(model.export_rules() for model in (tree, found.policies[0])),
        OptimalRuleList(0, max_rules=1, max_candidates=20).fit(table, y).export_rules(),
        *(evaluation.leaves, evaluation.scores),
        *(found.leaves, found.effects, found.treatments, found.diagnostics),
        annealtree.split_stability(tree, table, y, n_resamples=3, random_state=0),
        annealtree.prognostic_match(table, DIED, outcome, model=line).balance,
    ]
    for frame in frames:
        cells = pd.read_csv(io.StringIO(frame.to_csv()), header=None, dtype=str).stack().dropna()
        words = cells[pd.to_numeric(cells, errors="coerce").isna()]
        assert not words.str.match(r"\s*[-+=@]").any()
    assert found.plot_effects(against=text).figure.axes
