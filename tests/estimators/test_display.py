"""Display names, the chosen time, and the reasons why a heading differs from its leaf's rows."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawn_trees import random_view
from four_tasks import each_task, make, two_groups
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import annealtree
from annealtree.core.follow_up import FollowUp
from annealtree.explain import notes
from annealtree.explain.names import displayed
from annealtree.explain.text.tree import export_text
from annealtree.explain.words import percent
from annealtree.tasks.survival import summarise_follow_up

TWO_LEAVES = pd.DataFrame({"pnodes": [0] * 10 + [1] * 10})


def drawn(model, **options):
    return " ".join(text.get_text() for text in model.plot(Figure().gca(), **options).texts)


def everywhere(model, **options):
    """Return each thing that a reader may be handed."""
    texts = [drawn(model, **options), model.export_text(**options)]
    if hasattr(model, "tree_"):
        texts += [model.export_dot(**options), model.export_html(**options)]
    return texts


@each_task
def test_display_names_reach_every_text_figure_and_page(task):
    model = make(task).fit(TWO_LEAVES, two_groups(task, TWO_LEAVES["pnodes"]))
    names, before = {"feature_names": {"pnodes": "Nodes $n$"}}, model.export_text()
    if labelled := task in ("classification", "policy"):
        names["class_names"] = ["Watch", "Operate"]
    texts = [*everywhere(model, **names), model.export_rules(**names).to_csv()]
    for text in [*texts, model.explain_row({"pnodes": 1}, **names)]:
        assert "Nodes $n$" in text and "pnodes" not in text
        assert ("Operate" in text or "Watch" in text) == labelled
    assert model.export_text() == before


def test_a_rule_list_takes_display_names_and_owns_up_to_weights():
    model = annealtree.OptimalRuleList(complexity=0.001)
    model.fit(TWO_LEAVES, TWO_LEAVES["pnodes"].to_numpy(), sample_weight=[1, 2] * 10)
    names = {"feature_names": ["Nodes"], "class_names": pd.Series({1: "Operate", 0: "Watch"})}
    assert model.export_rules(**names)["prediction"][model.apply(TWO_LEAVES)[-1]] == "Operate"
    for text in [*everywhere(model, **names), model.explain_row({"pnodes": 1}, **names)]:
        assert "Nodes" in text and "Operate" in text and "weighted share" in text


def test_names_reach_the_outcome_a_formula_and_the_notes_of_the_fit():
    X = pd.DataFrame(np.random.default_rng(0).random((60, 2)), columns=["a", "b"])
    model = make("regression", max_depth=1, max_split_features=2)
    model.fit(X, (1.0 * (X["a"] > X["b"])).rename("los"))
    text = drawn(model, feature_names={"a": "In/out", "b": "a", "los": "Stay (days)"})
    assert "(In/out)" in text and "Stay (days)" in text and "los" not in text
    y = pd.DataFrame({"time": np.arange(1, 21), "event": [1, 0] * 10})
    with pytest.warns(UserWarning, match="pnodes is 0"):
        model = make("classification", max_depth=1, horizon=15).fit(TWO_LEAVES, y)
    text = model.export_text(class_names={True: "Relapse"}, feature_names=["Nodes"])
    assert "Relapse is the event by 15" in text and "(Nodes is 0)" in text and "pnodes" not in text


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("none", "pnodes")], ids=str)
def test_a_class_and_a_column_are_renamed_apart_in_the_notes(labels):
    view = random_view("classification", 2, table=TWO_LEAVES, labels=labels)
    bare, quoted = notes.column_name(view.schema, 0), notes.listed_columns(view.schema, [0])
    note = notes.joined([notes.label_name(labels, 1), "as", bare, "as pnodes grows on", quoted])
    view = replace(view, note=note)
    assert note == f"{labels[1]!r} as pnodes as pnodes grows on 'pnodes'"
    shown = displayed(view, class_names=["Well", "Relapse"]).note
    assert shown == "Relapse as pnodes as pnodes grows on 'pnodes'"
    shown = displayed(view, feature_names=["N\\1"]).note
    assert shown == f"{labels[1]!r} as N\\1 as pnodes grows on 'N\\\\1'"


def test_a_shrunk_heading_explains_itself_where_the_bar_disagrees():
    y = ["good"] * 10 + ["bad"] * 6 + ["good"] * 4
    plain, shrunk = (make("classification", shrinkage=s).fit(TWO_LEAVES, y) for s in (0, 30))
    assert set(shrunk.predict(TWO_LEAVES)) == {"good"}
    for text in everywhere(shrunk):
        assert "for its predicted chance, though bad has a larger share" in text
        assert "shrunk toward their parents'" in text
    assert drawn(shrunk).count("though") == 1 and "62.5% chance of good" in drawn(shrunk)
    assert not any("though bad" in text or "shrunk" in text for text in everywhere(plain))


def test_a_label_that_is_not_the_likeliest_says_what_chose_it():
    view = random_view("classification", 1)
    rarer = view.summary.shares.argmin(axis=1)
    assert "chosen by the fit's criterion, though" in export_text(replace(view, prediction=rarer))
    costly = replace(view, prediction=rarer, label_rules=("for the least expected cost",))
    assert f"expected cost, though {view.labels[1 - rarer[0]]} is likelier" in export_text(costly)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_prescription_that_is_not_the_best_says_why(sign):
    rewards = sign * pd.DataFrame({"drug": 1.0 + TWO_LEAVES["pnodes"], "none": 0.0})
    free = make("policy", maximize=sign > 0).fit(TWO_LEAVES, rewards)
    held = make("policy", maximize=sign > 0, budget={"drug": 0.5}, search="anneal")
    held.fit(TWO_LEAVES, rewards)
    assert "though" not in free.export_text()
    for text in everywhere(held):
        assert "under the budget, though drug has a better mean" in text


def test_a_shrunk_mean_stands_beside_the_rows_own():
    model = make("regression", shrinkage=10).fit(TWO_LEAVES, 8.0 * TWO_LEAVES["pnodes"])
    assert "predicted 6 leaf 2, 10 rows rows' mean 8," in drawn(model).replace(";", "")
    assert all("Predictions are shrunk" in text for text in everywhere(model))


@each_task
def test_only_unequal_weights_are_called_weights(task):
    y = two_groups(task, TWO_LEAVES["pnodes"])
    even, uneven = (make(task).fit(TWO_LEAVES, y, sample_weight=w * 10) for w in ([3, 3], [1, 3]))
    assert "weighted" not in even.export_text() + drawn(even)
    assert all("are weighted; counts of rows are not" in text for text in everywhere(uneven))


def follow_up(delayed, causes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"stage": rng.integers(3, size=300)})
    y = pd.DataFrame({"time": np.ceil(rng.exponential(9 / (1 + X["stage"])))})
    y["event"] = rng.choice([0, 1, 1, 1 + causes], len(y))
    y["entry"] = np.floor(y["time"] * rng.random(len(y)) * (rng.random(len(y)) < 0.5) * delayed)
    model = make("survival", max_depth=2, cause=1 if causes else None)
    return model.fit(X, y if delayed else y.drop(columns="entry")), X, y


def risk_by_hand(rows, until):
    """Aalen and Johansen's estimate, which is one minus Kaplan and Meier's for one cause."""
    free, risk = 1.0, 0.0
    for time in sorted(set(rows["time"][rows["time"] <= until])):
        exposed = ((rows["entry"] < time) & (time <= rows["time"])).sum()
        ends = rows["event"][rows["time"] == time]
        risk, free = (
            risk + free * (ends == 1).sum() / exposed,
            free * (1 - (ends > 0).sum() / exposed),
        )
    return risk


@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize("causes", [False, True])
def test_risks_curves_and_numbers_at_risk_are_those_of_the_rows(delayed, causes):
    model, X, y = follow_up(delayed, causes)
    options, name = {"horizon": 4, "time_unit": "years"}, "incidence" if causes else "risk"
    rules, tree = model.export_rules(**options), drawn(model, **options)
    assert "Time (years)" in tree and "At risk" in tree and len(rules) == 3
    ax = model.plot_curves(Figure().gca(), **options)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (
        "Time (years)",
        "Cumulative incidence" if causes else "Survival",
    )
    ticks, cells = ax.get_xticks(), [text.get_text() for text in ax.texts]
    for line, entry in zip(ax.lines[:3], ax.get_legend().get_texts(), strict=False):
        leaf = int(entry.get_text().removeprefix("Leaf ").partition(":")[0])
        rows = y[model.apply(X) == leaf]
        said = f"{name} {percent(risk_by_hand(rows, 4))} by 4 years"
        assert said in entry.get_text() and said in tree and said in model.export_text(**options)
        assert rules.loc[leaf, name] == pytest.approx(risk_by_hand(rows, 4))
        risks = np.array([risk_by_hand(rows, time) for time in line.get_xdata()])
        np.testing.assert_allclose(line.get_ydata(), risks if causes else 1 - risks, atol=1e-12)
        counts = [((rows["entry"] < max(t, 0.1)) & (t <= rows["time"])).sum() for t in ticks]
        start = cells.index(f"Leaf {leaf}") + 1
        assert cells[start : start + len(ticks)] == list(map(str, counts))


def test_the_curves_table_and_legend_fit_their_figure_and_keep_apart():
    model, _, _ = follow_up(delayed=False, causes=False)
    names = {"stage": "$\\frac$ " + "a long name " * 9}
    ax = model.plot_curves(feature_names=names, nodes=[0, *model.tree_.leaves], show_risk=True)
    figure = ax.figure
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw_without_rendering()
    parts = [*ax.texts, ax.get_legend(), ax.xaxis.label, *ax.get_xticklabels()]
    boxes = [part.get_window_extent(renderer) for part in parts]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert ax.get_ylabel() == "Risk" and ax.bbox.height > 2 * figure.dpi
    plt.close(figure)


def test_a_risk_outside_a_leafs_follow_up_is_not_passed_off_as_known():
    y = pd.DataFrame({"entry": [0] * 10 + [6] * 10, "time": [1, 2] * 5 + [20, 30] * 5})
    y["event"] = [1, 0] * 5 + [0] * 9 + [1]
    view = random_view("survival", 2, table=TWO_LEAVES)
    rows = FollowUp(
        y["time"].to_numpy(float),
        y["event"].to_numpy(bool),
        np.zeros(20, bool),
        y["entry"].to_numpy(float),
    )
    summary = summarise_follow_up(view.tree, TWO_LEAVES["pnodes"].to_numpy() + 1, rows, np.ones(20))
    text = export_text(replace(view, summary=summary, horizon=5.0))
    assert "risk at least 50.0% by time 5" in text and "risk not known by time 5" in text


@each_task
def test_an_empty_leaf_is_shown_everywhere_and_is_no_sign_of_weights(task):
    y = two_groups(task, TWO_LEAVES["pnodes"])
    with pytest.warns(UserWarning, match="No row reaches leaf 2"):
        model = make(task).fit(TWO_LEAVES, y).refit(0 * TWO_LEAVES, y)
    for text in everywhere(model):
        assert "No row reached leaf 2" in text and "are weighted" not in text
