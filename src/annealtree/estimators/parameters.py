"""The limits of a fit, and the checks that turn shared parameters into a `Request`."""

import math
import os
import threading
from multiprocessing.dummy import DummyProcess
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils import check_random_state

from annealtree.core.checks import as_float, check_amount, check_number, is_auto
from annealtree.search.request import MAX_DEPTH, Request
from annealtree.search.settings import SEARCHES, Settings, Tuning
from annealtree.tables.schema import Schema

MAX_ROWS = 100_000_000
MAX_FEATURES = 100_000
MAX_CELLS = 1_000_000_000  # rows x features; ranking takes 8 bytes a cell
MAX_LABELS = 1_000
MAX_LABEL_CELLS = 500_000_000  # rows x classes or treatments, 8 bytes each
_MAX_SEED = 2**32 - 1


def check_size(n_rows: int, n_features: int) -> None:
    """Refuse a table past the limits."""
    for count, limit, unit in (
        (n_rows, MAX_ROWS, "rows"),
        (n_features, MAX_FEATURES, "columns"),
        (n_rows * n_features, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise ValueError(
                f"X has {count:,} {unit}, and the limit is {limit:,}. Fit on a part of it."
            )


def check_labels(n_rows: int, n_labels: int) -> None:
    """Refuse more classes or treatments than the limits allow."""
    limit = min(MAX_LABELS, MAX_LABEL_CELLS // n_rows)
    if n_labels > limit:
        raise ValueError(
            f"There are {n_labels:,} classes or treatments, and the limit for {n_rows:,} rows is "
            f"{limit:,}. Merge the rare ones, or use OptimalTreeRegressor for a numeric target."
        )


def resolve_search(search: Any) -> Settings:
    """Return the checked settings that the `search` parameter stands for."""
    if isinstance(search, str) and search in SEARCHES:
        return SEARCHES[search]()
    if not isinstance(search, Settings) or isinstance(search, Tuning):
        raise ValueError(
            f"search must be one of {', '.join(map(repr, SEARCHES))}, or a settings object such "
            f"as AnnealSearch(), not {search!r}."
        )
    search.check()
    return search


def resolve_seed(random_state: Any) -> int:
    """Return the seed that `random_state` is, or draw one from it."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(_MAX_SEED))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    check_number("random_state", random_state, 0, _MAX_SEED, whole=True)
    return int(random_state)


def _own_cores() -> int:
    """Return the number of cores, or inside one of joblib's workers, that worker's share."""
    cores: int = joblib.cpu_count()
    if not get_active_backend()[0].nesting_level:
        return cores
    # joblib tells a worker process its share in these variables.
    told = (os.environ.get(f"{name}_NUM_THREADS", "") for name in ("OMP", "NUMBA"))
    limits = [int(text) for text in told if text.isdecimal() and int(text)]
    share = min([cores, *limits])
    if isinstance(threading.current_thread(), DummyProcess):  # a thread of a pool
        return share // sum(isinstance(thread, DummyProcess) for thread in threading.enumerate())
    # Other backends do not say how many workers there are.
    return share if limits else 1


def resolve_threads(n_jobs: Any) -> int:
    """Return the number of threads: -1 is all of `_own_cores`, -2 all but one, and None is 1."""
    if n_jobs is None:
        return 1
    check_number("n_jobs", n_jobs, -1024, 1024, whole=True)
    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0. Give a number of threads, or -1 for all cores.")
    return int(n_jobs if n_jobs > 0 else max(_own_cores() + 1 + n_jobs, 1))


def _resolve_complexity(complexity: Any) -> float | Tuning:
    if is_auto(complexity):
        return Tuning()
    if isinstance(complexity, Tuning):
        complexity.check()
        return complexity
    # No loss exceeds 1, so nothing splits at any larger cost; the cap keeps the penalty finite.
    value = check_amount("complexity", complexity, other="'auto'")
    check_number("complexity", value, 0, 10**12)
    return value


def _resolve_min_leaf(size: Any, n_rows: int) -> int | None:
    if is_auto(size):
        return None
    if isinstance(size, Integral) and not isinstance(size, bool) and int(size) >= 1:
        return min(int(size), n_rows)
    if isinstance(size, Real) and 0 < as_float(size) < 1:
        return math.ceil(float(size) * n_rows)
    raise ValueError(
        "min_samples_leaf must be a whole number of rows (1 or more), a fraction between 0 and "
        f"1, or 'auto', not {size!r}."
    )


def _resolve_sizes(model: Any) -> tuple[int | None, int | None]:
    """Return the most leaves, which the most terms limit too, and those."""
    if model.max_leaves is not None:
        check_number("max_leaves", model.max_leaves, 1, MAX_ROWS, whole=True)
    if model.max_terms is None:
        return model.max_leaves and int(model.max_leaves), None
    check_number("max_terms", model.max_terms, 0, MAX_ROWS - 1, whole=True)
    return int(min(model.max_leaves or MAX_ROWS, model.max_terms + 1)), int(model.max_terms)


def pairable_columns(schema: Schema, X: np.ndarray) -> dict[int, np.ndarray]:
    """Return `Request.pairable`: the columns of plain numbers that vary."""
    numbers = (j for j, column in enumerate(schema) if column.kind == "number")
    distinct = {j: np.unique(np.append(X[:, j].astype(np.float64), np.nan)) for j in numbers}
    return {j: values for j, values in distinct.items() if len(values) > 2}


def category_size(model: Any) -> int:
    """Return `min_category_size`, checked."""
    check_number("min_category_size", model.min_category_size, 1, MAX_ROWS, whole=True)
    return int(model.min_category_size)


def make_request(model: Any, n_rows: int) -> Request:
    """Check a tree estimator's shared parameters, and resolve them for this many rows."""
    search, complexity = resolve_search(model.search), _resolve_complexity(model.complexity)
    if model.max_depth is not None:
        check_number("max_depth", model.max_depth, 0, MAX_DEPTH, whole=True)
    elif isinstance(complexity, Tuning) or complexity == 0:
        raise ValueError(
            "max_depth=None needs search='exact' and a positive complexity, such as 0.01. "
            f"Otherwise give a depth from 0 to {MAX_DEPTH}."
        )
    max_leaves, max_terms = _resolve_sizes(model)
    check_number("max_split_features", model.max_split_features, 1, 2, whole=True)
    for name in "slopes", "verbose":
        if not isinstance(flag := getattr(model, name), Integral | np.bool_):
            raise ValueError(f"{name} must be True or False, not {flag!r}.")
    shrinkage = robustness = time_limit = None
    if not is_auto(model.shrinkage):
        shrinkage = check_amount("shrinkage", model.shrinkage, other="'auto'")
    if not is_auto(model.robustness):
        check_number("robustness", model.robustness, 0, 1)
        robustness = float(model.robustness)
    if model.time_limit is not None:
        time_limit = check_amount("time_limit", model.time_limit, positive=True, other="None")
    return Request(
        search=search,
        max_depth=None if model.max_depth is None else int(model.max_depth),
        max_leaves=max_leaves,
        max_terms=max_terms,
        slopes=bool(model.slopes),
        max_split_features=int(model.max_split_features),
        min_leaf=_resolve_min_leaf(model.min_samples_leaf, n_rows),
        complexity=complexity,
        teacher=model.teacher,
        shrinkage=shrinkage,
        robustness=robustness,
        min_category_size=category_size(model),
        time_limit=time_limit,
        n_threads=resolve_threads(model.n_jobs),
        seed=resolve_seed(model.random_state),
        verbose=bool(model.verbose),
    )
