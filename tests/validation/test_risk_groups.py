"""Risk groups and their figures, and the evaluation of trees with slopes."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from sklearn import metrics
from sksurv.nonparametric import kaplan_meier_estimator
from test_evaluation import cohort, frozen, small

from annealtree import evaluate_tree
from annealtree.validation.risk_groups import best_cuts

TASKS = ["binary", "regression", "survival"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def options(task):
    return {"refit": False} | ({"horizon": 1} if task == "survival" else {})


def predicted(tree, X):
    if hasattr(tree, "predict_cumulative_incidence"):
        return tree.predict_cumulative_incidence(X, times=[1])[:, 0]
    return tree.predict_proba(X)[:, 1] if hasattr(tree, "classes_") else tree.predict(X)


@pytest.mark.parametrize("seed", range(8))
def test_no_other_cuts_leave_less_variance_within_groups(seed):
    (values, weight), n_groups = np.random.default_rng(seed).random((2, 8)), 2 + seed % 4

    def within(cuts):
        group = np.digitize(values, cuts)
        means = np.bincount(group, weight * values) / np.bincount(group, weight)
        return weight @ (values - means[group]) ** 2

    best = min(map(within, combinations(np.sort(values)[1:], n_groups - 1)))
    assert within(best_cuts(values, weight, n_groups)) == pytest.approx(best)


def test_cuts_are_round_and_no_more_than_the_values_allow():
    assert best_cuts(np.linspace(0.1, 0.7, 999), np.ones(999), 3) == (0.3, 0.5)
    assert best_cuts(np.array([0.12, 0.47, 0.47]), np.ones(3), 4) == (0.3,)
    assert best_cuts(np.ones(3), np.ones(3), 2) == ()


@pytest.mark.parametrize("slopes", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_every_cohort_gets_the_training_rows_groups(task, slopes):
    tree, X, y = frozen(task, slopes=slopes, max_terms=3)
    assert bool(tree.tree_.slopes) == slopes
    by = options(task) | ({"training": cohort(task, 400, 0)} if slopes else {})
    groups = evaluate_tree(tree, X, y, **by).risk_groups(3)
    other = evaluate_tree(tree, X[X.a > -0.5], y[X.a > -0.5], **by).risk_groups(3)
    assert groups.cuts == other.cuts and len(groups.cuts) == 2
    table, own = groups.table.loc["Validation"] if slopes else groups.table, predicted(tree, X)
    for k, (_, row) in enumerate(table.iterrows()):
        rows = np.digitize(own, groups.cuts) == k
        assert (row.rows, row.predicted) == pytest.approx((rows.sum(), own[rows].mean()))
        if task != "survival":
            assert row.observed == pytest.approx(
                (y == "yes" if task == "binary" else y)[rows].mean()
            )
        if not slopes:
            assert row.leaves == ", ".join(map(str, np.unique(tree.apply(X)[rows])))
    assert len(groups.plot().axes) == 1 + slopes and "Intermediate" in repr(groups)


@pytest.mark.parametrize("task", TASKS)
def test_a_tree_with_slopes_is_scored_by_what_it_predicts_for_each_row(task):
    tree, X, y = frozen(task, slopes=True, max_terms=3)
    y = y.assign(event=True) if task == "survival" else y
    result, own = evaluate_tree(tree, X, y, **options(task)), predicted(tree, X)
    found = result.scores["estimate"]
    if task == "regression":
        assert found.r2 == pytest.approx(tree.score(X, y))
    else:
        event = y == "yes" if task == "binary" else y.time <= 1
        assert found.auc == pytest.approx(metrics.roc_auc_score(event, own))
        assert found.brier == pytest.approx(metrics.brier_score_loss(event, own))
        assert found.get("accuracy", found.get("concordance")) == pytest.approx(tree.score(X, y))
    means = pd.Series(own).groupby(tree.apply(X)).mean()
    assert result.leaves["predicted"].tolist() == pytest.approx(means.tolist())
    assert len(result.calibration) == 10 and "leaf" not in result.plot().axes[0].get_title("left")
    with pytest.warns(UserWarning, match="rows that the tree was fitted on"):
        evaluate_tree(tree.set_params(max_terms=6, complexity=0).fit(X, y), X, y, **options(task))
    crossed = evaluate_tree(tree, X, y, rivals="cart", n_folds=2, random_state=0)
    assert crossed.differences["estimate"]["cart", "r2" if task == "regression" else "auc"] > 0


def test_the_curves_are_kaplan_meiers_and_keep_their_colours():
    tree, X, y = frozen("survival")
    kept = predicted(tree, X) > predicted(tree, X).min()  # so that the lowest group is empty
    result = evaluate_tree(tree, X[kept], y[kept], training=(X, y), **options("survival"))
    groups = result.risk_groups(4)
    panels = groups.plot().axes
    curves = [[line for line in ax.lines if line.get_marker() != "o"] for ax in panels]
    styles = [[(line.get_color(), line.get_linestyle()) for line in own] for own in curves]
    assert styles[0][1:] == styles[1] and len(set(styles[0])) == 4
    for k, line in enumerate(curves[0]):
        rows = y[np.digitize(predicted(tree, X), groups.cuts) == k]
        time, survival = kaplan_meier_estimator(rows.event, rows.time)
        assert line.get_ydata()[1:-1] == pytest.approx(survival[time < 1])
        assert 1 - line.get_ydata()[-1] == pytest.approx(groups.table["observed"].iloc[k])
        cells = [text.get_text() for text in panels[0].texts]
        counts = [str((rows.time >= tick).sum()) for tick in panels[0].get_xticks()]
        assert cells[cells.index(groups.names[k]) + 1 :][: len(counts)] == counts


def test_a_leaf_keeps_its_colour_in_a_cohort_that_reorders_the_leaves():
    tree, X, y = frozen("survival")

    def colours(model, **chosen):
        legend = model.plot_curves(**chosen).get_legend()
        names = [text.get_text().partition(":")[0] for text in legend.get_texts()[:-1]]
        return dict(zip(names, (line.get_color() for line in legend.get_lines()), strict=False))

    before, after = colours(tree), colours(tree.refit(-X, y))
    assert before == after and list(before) != list(after)
    assert colours(tree, nodes=tree.tree_.leaves[2:]).items() < before.items()


@pytest.mark.parametrize("width", [None, 3.5])
@pytest.mark.parametrize("task", TASKS)
def test_the_figures_are_fit_for_print(task, width):
    tree, X, y = frozen(task)
    rivals = {"The $\\score$ that our clinic has used for years": predicted(tree, X), "b": "cart"}
    result = evaluate_tree(tree, X, y, training=(X, y), rivals=rivals, **options(task))
    for figure in result.plot(width=width), result.risk_groups(4).plot(width=width):
        figure.draw_without_rendering()
        assert figure.get_figwidth() in (3.5, width or 7.1) and figure.get_figheight() <= 9
        texts = [text for legend in figure.legends for text in legend.get_texts()]
        texts += [
            text for ax in figure.axes for text in (ax.xaxis.label, ax.yaxis.label, *ax.texts)
        ]
        boxes = [text.get_window_extent() for text in texts]
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        assert min(text.get_size() for text in figure.findobj(Text) if text.get_text()) >= 7


def test_given_cuts_and_names_and_their_errors():
    result = evaluate_tree(*frozen("binary"), refit=False)
    table = result.risk_groups(cuts=[0.3, 0.999], names=["home", "ward", "unit"]).table
    assert table["range"].tolist() == ["under 30%", "30% to under 99.9%", "99.9% or more"]
    assert table["rows"].sum() == 300 and table["rows"]["unit"] == 0
    for wrong in {"cuts": [10, 30]}, {"cuts": [0.3, 0.1]}, {"names": ["a"]}, {"n_groups": 1}:
        with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be"):
            result.risk_groups(**wrong)
    tree = small("classification").fit(*cohort("classification", 99, 0))
    with pytest.raises(ValueError, match="need two classes"):
        evaluate_tree(tree, *cohort("classification", 99, 1), refit=False).risk_groups()
