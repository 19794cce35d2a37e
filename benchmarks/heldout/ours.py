"""Our own methods. Each returns its held-out predictions, and facts about the fit."""

from typing import Any

import numpy as np

from benchmarks import common
from benchmarks.heldout.tables import MAX_DEPTH, Split


def fit(data: Split, seed: int, **parameters: Any) -> tuple[Any, np.ndarray, dict[str, Any]]:
    """Return a fitted tree, its predictions as `scores` takes them, and facts about the fit."""
    model = common.estimator(data.task, random_state=seed, **parameters)
    _, seconds = common.timed(model.fit, data.X, data.y)
    predict = model.predict_proba if data.task == "classification" else model.predict
    facts = {
        "leaves": model.get_n_leaves(),
        "seconds": round(seconds, 2),
        "teacher": " ".join(str(model.teacher_).split()),
    }
    return model, np.asarray(predict(data.X_test)), facts


def limited(data: Split, seed: int, limit: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fit the defaults under a limit on the leaves."""
    return fit(data, seed, max_depth=MAX_DEPTH, max_leaves=limit)[1:]


def paired(data: Split, seed: int, limit: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Allow splits on two features. `mentions` counts a feature once for each split on it."""
    model, predicted, facts = fit(
        data, seed, max_depth=MAX_DEPTH, max_leaves=limit, max_split_features=2
    )
    tree, width = model.tree_, model.n_features_in_
    mentions = sum(len(tree.columns_of(node, width)) for node in tree.splits)
    return predicted, facts | {"mentions": mentions}


def greedy_taught(data: Split, seed: int, limit: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fit the greedy search with the same teacher, to show what the annealer adds."""
    from annealtree.learners.teachers import StackedTeacher

    return fit(
        data,
        seed,
        max_depth=MAX_DEPTH,
        max_leaves=limit,
        search="greedy",
        teacher=StackedTeacher(),
        min_samples_leaf=round(len(data.y) ** 0.5 / 4),
    )[1:]


def default(data: Split, seed: int, limit: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fit with every default, which leaves the size to the tuning."""
    return fit(data, seed)[1:]


def teacher(data: Split, seed: int, limit: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the built-in teacher's own hazard ratios."""
    from annealtree.learners.design import Design
    from annealtree.learners.stack import stacked_labels
    from annealtree.search.folds import fold_numbers
    from annealtree.search.run import Run

    training = common.estimator(data.task)._prepare(data.X, data.y)
    rows, task = np.arange(len(training.X)), training.task
    encoded = np.vstack([training.X, training.schema.encode(data.X_test)])
    matrix = Design(training.schema, training.X).transform(encoded)
    with Run() as run:
        fold = fold_numbers(task.strata, None, 5, seed)
        taught = stacked_labels(matrix, task, rows, fold, seed, run)
    return taught.final[len(rows) :, 0], {}
