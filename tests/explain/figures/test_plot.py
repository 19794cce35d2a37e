"""The figures, judged by where matplotlib really draws their parts."""

import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawn_trees import TASKS, messy_table, random_view
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.transforms import Bbox
from planted_slopes import sloped_model, with_slopes

from annealtree.core.pairs import Pair
from annealtree.explain import words
from annealtree.explain.figures.tree import display_bundle, plot_tree
from annealtree.explain.slopes import typeset, worded


@pytest.fixture(autouse=True)
def _no_windows():
    mpl.use("agg")
    yield
    plt.close("all")


def wordy_table():
    table = messy_table(np.random.default_rng(0))
    table["town"] = "The Royal Borough of WWWW " + table["town"]
    names = {"age": "age at the first of several visits to the clinic, " * 5, "dose": "M" * 70}
    return table.rename(columns=names)


def assert_nothing_overlaps(ax):
    canvas = FigureCanvasAgg(ax.figure)
    ax.figure.draw_without_rendering()
    renderer = canvas.get_renderer()
    boxes = [text.get_window_extent(renderer) for text in ax.texts]
    left, bottom, right, top = np.array([box.extents for box in boxes]).T
    clash = (left[:, None] < right) & (bottom[:, None] < top)
    pairs = np.argwhere(np.triu(clash & clash.T, 1))
    assert not [(ax.texts[a].get_text(), ax.texts[b].get_text()) for a, b in pairs]
    whole = Bbox.union(boxes)
    assert ax.bbox.contains(*whole.min) and ax.bbox.contains(*whole.max)
    # Lines run straight across or down, so each piece is its own bounding box.
    for line in ax.collections[-1].get_segments():
        points = ax.transData.transform(line)
        low, high = np.minimum(points[:-1], points[1:]), np.maximum(points[:-1], points[1:])
        crossed = (low[:, :1] < right) & (high[:, :1] > left)
        crossed &= (low[:, 1:] < top) & (high[:, 1:] > bottom)
        assert not [ax.texts[k].get_text() for k in np.flatnonzero(crossed.any(axis=0))]


def texts(ax):
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize(
    ("task", "n_leaves", "direction"),
    [*((task, 32, way) for task, way in zip(TASKS, ["down", "auto"] * 2, strict=True))]
    + [(task, 4, way) for task, way in zip(TASKS, ["right", "auto"] * 2, strict=True)],
)
def test_no_overlap_with_long_names_and_lists(task, n_leaves, direction):
    labels = ("a treatment or class with a very long name", "b")
    view = random_view(task, n_leaves, table=wordy_table(), labels=labels)
    ax = plot_tree(view, direction=direction)
    assert len(re.findall(r"leaf \d+,", " ".join(texts(ax)))) == n_leaves
    assert_nothing_overlaps(ax)


def hard_case(task, case):
    """Return 8 leaves that strain a layout in one way."""
    shape = "chain" if "chain" in case else "balanced"
    table = wordy_table() if "wordy" in case else messy_table(np.random.default_rng(0))
    labels = [f"{'a very long name for ' * 3 * ('wordy' in case)}label {k}" for k in range(9)]
    if "slopes" in case and task in ("classification", "regression", "survival"):
        return sloped_model(task, 3, 8, 5, table)[0]._view()
    pairs = (Pair(0, 1), Pair(1, 0, -2.5), Pair(0, 1, 10.0)) * ("pairs" in case)
    labels = tuple(labels if "many" in case else labels[:2])
    view = random_view(task, 8, 1, table, labels, pairs=pairs, shape=shape)
    if task == "survival":  # as after a default fit, whose leaves give two risks
        times = view.summary.curve(0).time[[-1]]
        own = np.array([view.summary.risk(node, times)[0] for node in range(view.tree.n_nodes)])
        view = replace(view, summary=replace(view.summary, predicted=(own + own[0]) / 2))
    if "slopes" in case and task == "effect":
        X, rng = view.schema.encode(table), np.random.default_rng(0)
        view = replace(view, tree=with_slopes(view.tree, view.schema, X, "identity", 5, rng))
    return view


def assert_fits(ax, width, n_leaves, height=None):
    assert_nothing_overlaps(ax)
    assert ax.figure.get_figwidth() == pytest.approx(width)
    assert height is None or ax.figure.get_figheight() <= height
    assert min(text.get_fontsize() for text in ax.texts) == pytest.approx(7.5)
    assert len(re.findall(r"leaf \d+,", " ".join(texts(ax)))) == n_leaves


EVERY_TASK = [*TASKS, "effect"]
CASES = ["balanced", "chain pairs", "wordy pairs", "wordy chain", "slopes", "wordy slopes"]
MANY = [(task, case) for task in TASKS[::3] for case in ("many", "many wordy chain")]


@pytest.mark.parametrize(
    ("task", "case"),
    [(t, c) for t in EVERY_TASK for c in CASES if t != "policy" or "slopes" not in c] + MANY,
)
def test_eight_leaves_fit_a_page_with_their_notes(task, case):
    assert_fits(plot_tree(hard_case(task, case), width=7.1), 7.1, 8, height=9)


@pytest.mark.parametrize("case", ["balanced", "chain", "many wordy slopes"])
@pytest.mark.parametrize("task", EVERY_TASK)
def test_eight_leaves_fit_a_column(task, case):
    ax = plot_tree(hard_case(task, case), width=3.4, notes=False)
    assert_fits(ax, 3.4, 8, height=None if "wordy" in case else 9)


@pytest.mark.parametrize(("n_leaves", "width"), [(1, 3.4), (2, 3.4), (4, 7.1), (3, 12), (20, 5)])
@pytest.mark.parametrize("task", ["classification", "survival"])
def test_other_sizes_take_the_width_too(task, n_leaves, width):
    view = sloped_model(task, 1, n_leaves, 3)[0]._view()
    assert_fits(plot_tree(view, width=width), width, n_leaves)


def test_a_larger_font_is_laid_out_anew_and_a_tree_that_cannot_fit_is_refused():
    view = random_view("survival", 8)
    ax = plot_tree(view, width=7.1, fontsize=12)
    assert_nothing_overlaps(ax)
    assert ax.figure.get_figwidth() == pytest.approx(7.1)
    assert min(text.get_fontsize() for text in ax.texts) == pytest.approx(10)
    for options in ({"width": 1.2}, {"width": 7.1, "direction": "down"}):
        with pytest.raises(ValueError, match="does not fit width="):
            plot_tree(view, **options)
    with pytest.raises(ValueError, match="Give only one"):
        plot_tree(view, ax, width=7.1)


def test_the_notes_can_be_left_to_a_caption():
    view = replace(random_view("survival", 3), note="A remark.")
    noted, bare = (plot_tree(view, width=7.1, notes=notes) for notes in (True, False))
    assert noted.caption == bare.caption and bare.caption.endswith("A remark.")
    assert " ".join(texts(noted)) == " ".join([*texts(bare), bare.caption])


@pytest.mark.parametrize("positive", [0, 1])
def test_every_leaf_gives_the_chance_of_one_named_class(positive):
    view = random_view("classification", 6, labels=(False, True))
    view = replace(view, positive=positive, target_name="died")
    assert len(set(view.prediction[view.tree.leaves])) == 2
    said = re.findall(r"(\S+) chance of (died(?: = \w+)?)", " ".join(texts(plot_tree(view))))
    chances = view.summary.shares[view.tree.leaves, positive]
    assert said == [
        (words.percent(chance), ["died = False", "died"][positive]) for chance in chances
    ]


@pytest.mark.parametrize(
    ("task", "options"),
    [("classification", {"direction": "down"}), ("survival", {"width": 7.1}),
     ("regression", {"width": 3.4}), ("poisson", {"direction": "right"})],
)  # fmt: skip
def test_each_slope_stands_at_its_node(task, options):
    view = sloped_model(task, 1, 4, 6)[0]._view()
    ax, tree = plot_tree(view, notes=False, **options), view.tree
    assert len({slope.node for slope in tree.slopes}) > 1
    assert_nothing_overlaps(ax)
    # A node's texts are drawn together, and its count of rows comes before its slopes.
    drawn = " ".join(texts(ax))
    for slope in tree.slopes:
        wording = worded(view, slope)
        before, found, _ = drawn.partition(f"{typeset(wording.change)} {wording.step}")
        assert found and wording.limits in drawn
        assert re.findall(r"(\d+) rows?\b", before)[-1] == str(view.summary.rows[slope.node])
    assert drawn.count("before slopes") == sum(bool(tree.slopes_to(k)) for k in tree.leaves)
    n_hidden = sum(slope.node > 0 for slope in tree.slopes)
    assert words.counted(n_hidden, "slope") + " not shown" in " ".join(
        texts(plot_tree(view, max_depth=0))
    )


@pytest.mark.parametrize(
    ("task", "unit", "offset"),
    [("regression", 1, 1e9), ("regression", 1e307, 0), ("regression", 0, 5), ("policy", 0, 0),
     ("policy", 1e-12, 0), ("survival", 0, 0), ("survival", 1e7, 0)],
)  # fmt: skip
def test_extreme_and_constant_outcomes(task, unit, offset):
    assert_nothing_overlaps(plot_tree(random_view(task, 2, unit=unit, offset=offset)))


@pytest.mark.parametrize("task", TASKS)
def test_one_row(task):
    assert_nothing_overlaps(plot_tree(random_view(task, 1, table=pd.DataFrame({"x": [1.0]}))))


def test_a_given_axes_is_used_and_the_tree_follows_its_size():
    figure, (other, ax) = plt.subplots(1, 2, figsize=(14, 5), layout="constrained")
    assert plot_tree(random_view("survival", 5), ax) is ax
    assert plt.get_fignums() == [figure.number] and not other.texts
    assert_nothing_overlaps(ax)
    figure.set_size_inches(9, 3)
    assert_nothing_overlaps(ax)


def test_many_classes_show_the_predicted_one():
    view = random_view("classification", 1, labels=tuple(f"class {k}" for k in range(40)))
    ax = plot_tree(view)
    assert texts(ax).count(view.labels[view.prediction[0]]) == 2
    assert "6 of 40 classes" in " ".join(texts(ax))


def test_max_depth_pools_the_leaves_below():
    view = random_view("regression", 12)
    assert "12 leaves, pooled" in texts(plot_tree(view, max_depth=0))


def test_dollars_and_other_scripts_are_drawn_as_typed():
    name = "$\\frac$ <b> Возраст"
    ax = plot_tree(random_view("regression", 2, table=pd.DataFrame({name: [0.0, 1.0]})))
    svg = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert name in ElementTree.fromstring(svg.getvalue()).itertext()


def test_a_font_that_lacks_a_script_borrows_from_another():
    view = random_view("regression", 2, table=pd.DataFrame({"Возраст": [0.0, 1.0]}))
    with mpl.rc_context({"font.family": "cmss10", "axes.formatter.use_mathtext": True}):
        ax = plot_tree(view)
        ax.figure.draw_without_rendering()  # A missing glyph would warn, and so fail.
    assert ax.texts[texts(ax).index("Возраст")].get_fontfamily() == ["cmss10", "DejaVu Sans"]


def test_jupyter_gets_a_png_and_pyplot_no_figure():
    assert display_bundle(random_view("policy", 2))["image/png"].startswith(b"\x89PNG")
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    "option",
    [
        {"max_depth": -1},
        {"fontsize": 0},
        {"direction": "up"},
        {"width": 0},
        {"width": "7"},
        {"notes": 1},
    ],
)
def test_impossible_options(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        plot_tree(random_view("regression", 1), **option)
