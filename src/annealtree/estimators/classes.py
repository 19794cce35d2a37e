"""Read the parameters that name classes: their weights, their costs and the positive one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from annealtree.core.cautions import warn
from annealtree.core.checks import check_amount
from annealtree.tables.column import listed
from annealtree.tables.schema import as_pandas
from annealtree.tables.treatments import positions

RECODE = "Code them as in fit, or drop those rows."


def class_weights(
    class_weight: Any, classes: np.ndarray, label: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Return the factor that the `class_weight` parameter gives each class."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(label, weight / weight.max(), len(classes))
        each = totals.sum() / np.count_nonzero(totals)
        return np.divide(each, totals, out=np.zeros(len(classes)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be 'balanced', a dict by class or None, not {class_weight!r}."
        )
    names = classes.tolist()
    unknown = [key for key in class_weight if key not in names]
    # A fold may lack a class, so a stray key is a slip only while some class has no weight.
    if unknown and any(name not in class_weight for name in names):
        raise ValueError(
            f"class_weight names {listed(unknown)}, but the classes are {listed(names, 20)}."
        )
    return np.array([check_amount(f"class_weight[{c!r}]", class_weight.get(c, 1)) for c in names])


def _own_order(y: Any, classes: np.ndarray) -> list[int] | None:
    """Return the places of the classes in a categorical's order, if that is not their sorted one.

    `classes_` must stay sorted, since scikit-learn's scorers take it to be.
    """
    y = as_pandas(y)
    dtype = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
    if not isinstance(dtype, pd.CategoricalDtype):
        return None
    order = np.argsort(dtype.categories.get_indexer(pd.Index(classes))).tolist()
    return None if order == sorted(order) else order


def declared_order(y: Any, classes: np.ndarray) -> list[int] | None:
    """Return the order in which to list three or more classes, such as mild before severe."""
    return _own_order(y, classes) if len(classes) > 2 else None


def declared_positive(y: Any, classes: np.ndarray) -> int | None:
    """Return 0 if y is a categorical of two words that ranks them against the alphabet."""
    # Surveys code 1 for yes and 2 for no.
    if (
        len(classes) != 2
        or not isinstance(classes[1], str)
        or classes[1].lower() in ("yes", "true")
    ):
        return None
    return 0 if _own_order(y, classes) else None


def read_positive(pos_label: Any, classes: np.ndarray, declared: int | None = None) -> int:
    """Return the place of the positive class: that of `pos_label`, the `declared`, or the last."""
    names = classes.tolist()
    if pos_label is None:
        return len(names) - 1 if declared is None else declared
    if len(names) > 2:
        raise ValueError(f"pos_label needs two classes, but y has {len(names):,}. Leave it out.")
    if np.ndim(pos_label) or pos_label not in names:
        raise ValueError(
            f"pos_label must be one of the classes, {listed(names)}, not {pos_label!r}."
        )
    return int(names.index(pos_label))


def match_classes(labels: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, str]:
    """Return each label's place among a model's classes, or -1, and a caution if any has none.

    Labels that seem to be those classes in another coding are refused.
    """
    place = positions(labels, tuple(classes))
    if not (new := place < 0).any():
        return place, ""
    fault = (
        f"y holds {listed(labels[new].tolist())}, but the tree's classes are "
        f"{listed(classes.tolist(), 20)}."
    )
    plain = [{str(v).strip().casefold() for v in of} for of in (labels[new], classes)]
    if new.all() or plain[0] & plain[1] or len(classes) == 2 > np.count_nonzero(~new):
        raise ValueError(f"{fault} {RECODE}")
    return place, fault


def accuracy(
    predicted: np.ndarray,
    classes: np.ndarray,
    labels: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
) -> float:
    """Return the weighted share of rows whose `label`, a place in `labels`, is `predicted`."""
    if isinstance(labels[0], str) != isinstance(classes[0], str):
        raise ValueError(
            f"y holds {listed(labels.tolist())}, but the classes are "
            f"{listed(classes.tolist())}. Give the labels the type that they had in fit."
        )
    if fault := match_classes(labels, classes)[1]:
        warn(f"{fault} Those rows count as errors.")
    right = predicted.astype(object) == labels.astype(object)[label]
    return float(np.average(right, weights=weight / weight.max()))


def warn_if_majority(classes: np.ndarray, label: np.ndarray, positive: int) -> None:
    """Warn if a class is positive only by its place, and is the commoner one."""
    names, share = classes.tolist(), (label == positive).mean()
    if names != [0, 1] and share > 0.5:  # 1 and True are positive by convention
        warn(
            f"criterion='f1' counts {listed([names[positive]])} as the positive class, though it "
            f"is {share:.0%} of the rows. Set pos_label to the class that is to be found.",
        )


def _costs_by_name(given: Mapping[Any, Any], names: list[Any]) -> list[list[Any]]:
    """Lay out `{true: {predicted: cost}}`, in which an error that is left out costs 1."""
    if not all(isinstance(row, Mapping) for row in given.values()):
        raise ValueError(
            "misclassification_costs must give each true class a dict of costs by predicted class, "
            f"such as {{{names[-1]!r}: {{{names[0]!r}: 5}}}}, not {given!r}."
        )
    keys = [*given, *(key for row in given.values() for key in row)]
    unknown = list(dict.fromkeys(key for key in keys if key not in names))
    # As for class_weight, a fold may lack a class.
    fault = (
        f"misclassification_costs names {listed(unknown)}, but the classes are {listed(names, 20)}."
    )
    if unknown and any(name not in keys for name in names):
        raise ValueError(fault)
    if unknown and any(b not in given.get(a, {}) for a in names for b in names if a != b):
        warn(f"{fault} Check the spelling: an error left out costs 1.")
    return [[given.get(true, {}).get(said, int(true != said)) for said in names] for true in names]


def read_costs(costs: Any, classes: np.ndarray) -> np.ndarray | None:
    """Return `misclassification_costs` as a matrix of true class by predicted class."""
    names = classes.tolist()
    if costs is None or len(names) < 2:
        return None
    if isinstance(costs, pd.DataFrame):
        if not (costs.index.is_unique and costs.columns.is_unique):
            raise ValueError("misclassification_costs names a class twice. Remove one.")
        costs = costs.to_dict("index")
    cells = np.array(_costs_by_name(costs, names) if isinstance(costs, Mapping) else costs, object)
    if cells.shape != (len(names), len(names)):
        raise ValueError(
            "misclassification_costs must have a row and a column for each of "
            f"{listed(names, 20)}, in that order, not the shape {cells.shape}. A dict or DataFrame "
            "can name them."
        )
    matrix = np.empty(cells.shape)
    for (i, j), cell in np.ndenumerate(cells):
        matrix[i, j] = check_amount(f"misclassification_costs[{names[i]!r}][{names[j]!r}]", cell)
    for name, extra in zip(names, matrix - np.diag(matrix)[:, None], strict=True):
        if extra.min() < 0 or extra.max() <= 1e-12 * matrix.max():
            raise ValueError(
                f"misclassification_costs makes it no dearer to miss {listed([name])} than to get "
                "it right. Its rows are the true classes: give the right label the least cost, and "
                "some other label more."
            )
    return matrix
