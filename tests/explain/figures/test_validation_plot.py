"""The figure of an evaluation hides nothing, and keeps its parts apart."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from four_tasks import make

from annealtree import evaluate_tree
from annealtree.explain.figures.validation import plot_evaluation


def test_leaf_numbers_keep_off_the_axis_and_a_leaf_without_a_point_is_counted():
    rows = [(30, 0.02, 0, 0, 0.18), (9, 0.3, *[np.nan] * 3), (80, 0.9, 0.9, 0.8, 0.97)]
    columns = ["rows", "predicted", "observed", "low", "high"]
    leaves = pd.DataFrame(rows, pd.Index([2, 3, 4], name="leaf"), columns)
    figure = plot_evaluation(leaves, None, "risk", shares=True)
    figure.draw_without_rendering()
    (ax,) = figure.axes
    assert [text.get_text() for text in ax.texts] == ["2", "4"]
    assert all(text.get_window_extent().y0 > ax.bbox.y0 for text in ax.texts)
    assert "Not shown: 1 of 3" in ax.get_title("left")
    plt.close(figure)


def test_the_axis_takes_a_display_name_and_the_legend_clears_the_curves():
    X = pd.DataFrame({"x": np.arange(200) % 2})
    y = (X["x"] == 1) ^ (np.arange(200) < 4)
    result = evaluate_tree(make("classification").fit(X, y), X[:99], y[:99], refit=False)
    figure = result.plot(quantity="chance of $\\frac$")
    figure.draw_without_rendering()
    calibration, decisions = figure.axes
    assert calibration.get_xlabel() == "Predicted chance of $\\frac$"
    assert figure.legends[0].get_window_extent().y1 <= decisions.get_tightbbox().y0
    plt.close(figure)
    with pytest.raises(TypeError, match="quantity must be text"):
        result.plot(quantity=5)
