"""The classifier's `misclassification_costs` and `pos_label`."""

import numpy as np
import pandas as pd
import pytest
from four_tasks import make
from oracles import brute
from sklearn.metrics import f1_score, recall_score

from annealtree import AnnealSearch, Tuning, load

COSTS = np.array([[0, 1, 4], [2, 0, 1], [9, 3, 0.5]])
NAMES = np.array(["a", "b", "c"])


def three_classes(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, (40, 3)) * 1.0
    return (
        X,
        np.digitize(X[:, 0] + X[:, 1] + 2 * rng.normal(size=40), [2, 5]),
        rng.uniform(1, 2, 40),
    )


def screening(n=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"marker": rng.normal(size=n), "age": rng.normal(size=n)})
    ill = rng.random(n) < 1 / (1 + np.exp(2.5 - 1.5 * X["marker"]))
    return X, pd.Categorical(np.where(ill, "cancer", "healthy"), ["healthy", "cancer"], True)


@pytest.mark.parametrize("search", ["exact", AnnealSearch(effort=0.3)])
@pytest.mark.parametrize("seed", range(3))
def test_the_error_criterion_finds_the_least_cost(search, seed):
    X, y, weight = three_classes(seed)
    model = make("classification", search, max_depth=2, criterion="error")
    model.set_params(misclassification_costs=COSTS).fit(X, y, weight)

    def cheapest(rows):
        return min(sum(weight[i] * COSTS[y[i], k] for i in rows) for k in range(3))

    best = brute.Trees(X, [False] * 3, cheapest, 2, 1, 0.0).optimum()
    assert weight @ COSTS[y, model.predict(X)] == pytest.approx(best)


@pytest.mark.parametrize("search", ["greedy", "local", "thesis", "anneal"])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "error"])
def test_labels_are_the_cheapest_under_plain_probabilities(search, criterion):
    X, y, _ = three_classes(3)
    model = make("classification", search, max_depth=2, criterion=criterion)
    chances = model.set_params(misclassification_costs=COSTS).fit(X, y).predict_proba(X)
    shares = pd.get_dummies(y).groupby(model.apply(X)).transform("mean")
    np.testing.assert_allclose(chances, shares, atol=1e-12)
    np.testing.assert_array_equal(model.predict(X), (chances @ COSTS).argmin(axis=1))


def test_gini_weights_each_class_by_the_cost_of_missing_it():
    X, y = screening()
    priced = make("classification", misclassification_costs={"cancer": {"healthy": 6}}).fit(X, y)
    weighted = make("classification", class_weight={"cancer": 6}).fit(X, y)
    assert priced.loss_ == pytest.approx(weighted.loss_)
    np.testing.assert_array_equal(priced.predict(X), weighted.predict(X))


@pytest.mark.parametrize("criterion", ["gini", "error"])
def test_costs_work_with_a_teacher_and_constraints(criterion):
    X, y = screening()
    model = make("classification", "anneal", complexity=Tuning(2), criterion=criterion)
    model.set_params(monotonic_cst={"marker": 1}, min_samples_leaf="auto", pos_label="cancer")
    model.set_params(misclassification_costs={"cancer": {"healthy": 10}}).fit(X, y)
    assert recall_score(y, model.predict(X), pos_label="cancer") > 0.7
    line = pd.DataFrame({"marker": np.linspace(-3, 3, 99), "age": 0.0})
    risk = model.predict_proba(line)[:, model.classes_.tolist().index("cancer")]
    assert (np.diff(risk) >= 0).all() and risk[-1] > risk[0]
    assert "The chance of 'cancer' is constrained" in model.export_text()
    assert "each kind of error by its cost" in model.export_text()


@pytest.mark.parametrize("positive", ["cancer", "healthy"])
def test_the_exports_give_the_chance_of_the_positive_class(positive):
    X, y = screening()
    model, code = make("classification", max_depth=1, pos_label=positive).fit(X, y), {}
    share = f"{np.mean(y == positive):.1%}"
    assert f"share of {positive}: {share}" in model.export_text().splitlines()[0]
    assert model.export_sql(output="probability") == model.export_sql(
        output="probability", label=positive
    )
    exec(model.export_python(output="probability"), code)
    risk = model.predict_proba(X[:1])[0, model.classes_.tolist().index(positive)]
    assert code["predict"](X.iloc[0].to_dict()) == risk


def test_tables_of_costs_are_read_by_name_and_saved(tmp_path):
    X, y, _ = three_classes(4)
    frame = pd.DataFrame(COSTS, NAMES, NAMES).iloc[[2, 0, 1], [1, 2, 0]]
    texts = set()
    for costs in (COSTS, frame, frame.to_dict("index")):
        model = make("classification", misclassification_costs=costs).fit(X, NAMES[y])
        model.save(tmp_path / "model.json")
        loaded = load(tmp_path / "model.json")
        texts |= {model.export_text(), loaded.export_text(), loaded.fit(X, NAMES[y]).export_text()}
    assert len(texts) == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"misclassification_costs": np.ones((3, 3))}, "a row and a column for each"),
        ({"misclassification_costs": [[0, -1], [1, 0]]}, r"\['cancer'\]\['healthy'\]"),
        ({"misclassification_costs": [[1, 0], [0, 1]]}, "no dearer to miss 'cancer'"),
        ({"misclassification_costs": {"cancer": 5}}, "a dict of costs by predicted class"),
        ({"misclassification_costs": {"cancr": {"healthy": 5}}}, "names 'cancr'"),
        ({"misclassification_costs": [[0, 2], [1, 0]], "criterion": "auc"}, "chooses the labels"),
        ({"pos_label": "ill"}, "pos_label must be one of the classes"),
    ],
)
def test_wrong_costs_and_labels_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        make("classification", "anneal", **params).fit(*screening(60))


def test_a_misspelt_class_never_drops_a_cost_in_silence():
    costs = {"healthy": {"cancer": 2}, "cancer": {"helthy": 5}}
    with pytest.warns(UserWarning, match="names 'helthy'"):
        make("classification", misclassification_costs=costs).fit(*screening(60))


def test_pos_label_chooses_the_class_that_f1_counts():
    X, y = screening()
    model = make("classification", "anneal", max_depth=2, criterion="f1")
    assert "counts 'cancer' as the positive class" in model.fit(X, y).export_text()
    y = np.asarray(y)  # without the categories' order
    with pytest.warns(UserWarning, match="counts 'healthy' as the positive class.*pos_label"):
        assert "counts 'healthy' as the positive class" in model.fit(X, y).export_text()
    model.set_params(pos_label="cancer").fit(X, y)
    assert model.loss_ == pytest.approx(1 - f1_score(y, model.predict(X), pos_label="cancer"))
    assert "counts 'cancer' as the positive class" in model.export_text()


@pytest.mark.parametrize("criterion", ["f1", "partial_auc", lambda fp, fn: (fp + 4 * fn) / 400])
def test_pos_label_does_what_recoding_does(criterion):
    X, y = screening()
    params = {"max_depth": 2, "criterion": criterion}
    named = make("classification", "anneal", pos_label="cancer", **params).fit(X, y)
    recoded = make("classification", "anneal", **params).fit(X, y == "cancer")
    assert named.loss_ == pytest.approx(recoded.loss_)
    np.testing.assert_array_equal(named.predict(X) == "cancer", recoded.predict(X))
