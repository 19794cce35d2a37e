"""Rule lists: certificates against brute force, mining, exports and storage."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracles import naive_nonadditive
from sklearn.utils.estimator_checks import check_estimator

from annealtree import OptimalRuleList, load
from annealtree.core.thresholds import shortest_between
from annealtree.estimators.saving.storage import checksum
from annealtree.search.rule_lists import search as rule_search

FIXTURE = Path(__file__).parents[2] / "fixtures" / "rule_list.json"


def small_problem(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(6, 90)) if seed % 10 else 400
    X = rng.integers(0, [2, 2, 3], (n, 3)).astype(float)
    label = np.where(rng.random(n) < 0.3, rng.integers(0, 2 + seed % 2, n), X[:, 0] != X[:, 1])
    X[rng.random(n) < 0.15 * (seed % 3 == 0), 2] = np.nan
    weight = [np.ones(n), rng.integers(1, 4, n) * 1.0, rng.random(n) + 0.1][rng.integers(3)]
    mining = rule_search.Mining(2, 8, 0.0, 10, lambda feature, *ends: shortest_between(*ends))
    complexity, max_rules = float(rng.choice([0, 0.01, 0.04])), int(rng.integers(1, 5))
    request = rule_search.RuleRequest(mining, complexity, max_rules, 10_000, None, 0, False)
    return X, np.array([False, False, seed % 4 == 0]), label, 3, weight, request


def rows_of(rule, X):
    return np.all([clause.holds(X) for clause in rule], axis=0)


def test_certificates_equal_brute_force(monkeypatch):
    monkeypatch.setattr(rule_search, "_improve", lambda *given: [])  # the proof gets no help
    n_cut_short = 0
    for seed in range(120):
        *data, request = small_problem(seed)
        X, _, label, _, weight = data
        whole = rule_search.find_rules(*data, request)
        masks, penalty = [rows_of(rule, X) for rule in whole.candidates], request.complexity
        optimum = naive_nonadditive.least_list_objective(
            masks, label, weight, penalty, request.max_rules
        )
        matched, objective = rule_search.first_match(whole.rules, X), penalty * len(whole.rules)
        for position in np.unique(matched):
            by_class = np.bincount(label[matched == position], weight[matched == position])
            objective += (by_class.sum() - by_class.max()) / weight.sum()
        assert len(whole.rules) <= request.max_rules
        assert objective == pytest.approx(optimum, abs=1e-10), seed
        assert whole.lower_bound == pytest.approx(optimum, abs=1e-10), seed
        if seed % 2:
            bound = rule_search.find_rules(
                *data, request._replace(max_prefixes=1 + seed % 9)
            ).lower_bound
            assert bound <= optimum + 1e-10, seed
            n_cut_short += bound < optimum - 1e-10
    assert n_cut_short >= 10


def test_with_room_every_conjunction_is_mined_once():
    for seed in (1, 3, 4, 12):
        X, categorical, *outcome, request = small_problem(seed)
        request = request._replace(mining=request.mining._replace(max_candidates=500), max_rules=0)
        single = []
        for values, is_category in zip(X.T, categorical, strict=True):
            gaps, levels = np.isnan(values), np.unique(values[~np.isnan(values)])
            sides = [values == v for v in levels] if is_category else [values < v for v in levels]
            sides += [] if is_category else [values >= v for v in levels]
            single += [*sides, *(~side for side in sides), gaps, ~gaps]
        wanted = {(a & b).tobytes() for a, b in itertools.product(single, repeat=2)}
        wanted -= {np.full(len(X), value).tobytes() for value in (False, True)}
        mined = rule_search.find_rules(X, categorical, *outcome, request).candidates
        assert sorted(rows_of(rule, X).tobytes() for rule in mined) == sorted(wanted)


def messy_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            'dose "$\\mu$g"': pd.array(rng.integers(1, 6, 300), dtype="Int64"),
            "ward": rng.choice(["north", "south", "east"], 300),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 4, 300), "D"),
            "smoker": rng.random(300) < 0.5,
        }
    )
    X.iloc[::7, 0] = pd.NA
    late = (X["seen"] >= "2020-01-03") & (X["ward"] == "east")
    y = np.select([X.iloc[:, 0].isna(), late], ["unknown", "high"], "low")
    return X, pd.Series(y, name="risk")


@pytest.fixture(scope="module")
def fitted():
    return OptimalRuleList(random_state=0).fit(*messy_table())


def test_a_planted_list_is_found_proved_and_printed(fitted):
    X, y = messy_table()
    assert (fitted.predict(X) == y).all() and fitted.optimal_
    assert fitted.objective_ == fitted.lower_bound_ == pytest.approx(0.02)
    assert fitted.rules_ == [f"{X.columns[0]} is missing", "ward in {east} and seen >= 2020-01-03"]
    text = fitted.export_text()
    assert f"else if {fitted.rules_[1]} -> high" in text and "mined rules" in text
    assert fitted.export_rules()["rows"].tolist() == np.bincount(fitted.apply(X)).tolist()
    row = X[y == "high"].iloc[0]
    for form in (row, row[::-1].to_dict(), X[y == "high"][:1]):
        assert "Rule 1 applies" in fitted.explain_row(form)
    with pytest.warns(UserWarning, match="'ward' has unseen levels in 300 of 300 rows"):
        assert "high" not in fitted.predict(X.assign(ward="new wing"))


def test_the_figure_shows_names_as_typed(fitted):
    ax = fitted.plot(Figure().add_subplot())
    assert f"if {fitted.rules_[0]}" in [text.get_text() for text in ax.texts]
    assert fitted._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")


def test_saved_lists_load_alike(fitted, tmp_path):
    fitted.save(tmp_path / "list.json")
    X, y = messy_table()
    assert load(tmp_path / "list.json").export_text() == fitted.export_text()
    for model in (load(tmp_path / "list.json"), load(FIXTURE)):
        assert (model.predict(X) == y).all() and model.optimal_ and model.rules_ == fitted.rules_


@pytest.mark.parametrize("change", [{"feature": 9}, {"sign": "<"}, {"value": 7}, {"missing": 1}])
def test_an_impossible_rule_is_refused(change, tmp_path):
    document = json.loads(FIXTURE.read_bytes())
    document["state"]["rules"][1][0] |= change
    (tmp_path / "bad.json").write_text(json.dumps(document | {"checksum": checksum(document)}))
    with pytest.raises(ValueError, match="edited or damaged: a rule"):
        load(tmp_path / "bad.json")


def test_weights_act_as_repeated_rows():
    X, _, label, *_ = small_problem(3)
    weight = np.arange(len(X)) % 3
    weighted = OptimalRuleList(random_state=0).fit(X, label, weight)
    repeated = OptimalRuleList(random_state=0).fit(X.repeat(weight, axis=0), label.repeat(weight))
    assert weighted.optimal_ and weighted.objective_ == pytest.approx(repeated.objective_)
    assert weighted.loss_ == pytest.approx(1 - weighted.score(X, label, weight))


@pytest.mark.parametrize("limit", [{"max_prefixes": 100}, {"time_limit": 1e-6}])
def test_a_search_that_is_cut_short_says_so(limit):
    rng = np.random.default_rng(0)
    model = OptimalRuleList(0.002, **limit).fit(rng.random((300, 6)), rng.random(300) < 0.5)
    assert not model.optimal_ and model.lower_bound_ < model.objective_
    assert "Not proved optimal" in model.export_text()


def test_tuning_keeps_the_planted_rule_alone():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (400, 4))
    y = ((X[:, 0] == 0) & (X[:, 1] > 0)) ^ (rng.random(400) < 0.1)
    model = OptimalRuleList("auto", max_prefixes=1000, random_state=0).fit(X, y)
    assert model.rules_ == ["x0 < 1 and x1 >= 1"]


@pytest.mark.parametrize("X", [[[1.0]], [[1.0], [1.0]], [[np.nan], [np.nan]]])
def test_nothing_to_split(X):
    model = OptimalRuleList("auto").fit(X, ["b", "a"][: len(X)])
    assert model.optimal_ and model.export_text().startswith("always -> ")


@pytest.mark.parametrize("name", ["complexity", "max_rules", "min_support", "time_limit"])
def test_an_impossible_parameter_is_named(name):
    with pytest.raises(ValueError, match=name):
        OptimalRuleList(**{name: -1}).fit([[0], [1]], [0, 1])


def test_scikit_learn_conventions(monkeypatch):
    monkeypatch.setattr(rule_search, "_RESTARTS", 1)
    check_estimator(OptimalRuleList(max_candidates=40, max_rules=3), on_skip=None)


def test_the_levels_of_an_unused_column_stay_out_of_the_file(tmp_path):
    X, y = messy_table()
    X["patient"] = [f"private {k}" for k in range(len(X))]
    OptimalRuleList(random_state=0).fit(X, y).save(tmp_path / "list.json")
    assert b"private" not in (tmp_path / "list.json").read_bytes()
    assert (load(tmp_path / "list.json").predict(X) == y).all()
