"""The figures, judged by where matplotlib really draws their parts."""

import io
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawn_trees import TASKS, messy_table, random_view
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.transforms import Bbox

from annealtree.explain.figures.tree import display_bundle, plot_tree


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
    assert sum(text.startswith("leaf ") for text in texts(ax)) == n_leaves
    assert_nothing_overlaps(ax)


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


@pytest.mark.parametrize("option", [{"max_depth": -1}, {"fontsize": 0}, {"direction": "up"}])
def test_impossible_options(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        plot_tree(random_view("regression", 1), **option)
