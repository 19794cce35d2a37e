"""Plain columns are described and encoded in bulk, with the results of doing so one by one."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from annealtree.learners.design import Design, feature_matrix
from annealtree.tables import new_rows
from annealtree.tables.column import Column
from annealtree.tables.extents import Extent, column_ranges
from annealtree.tables.schema import Schema


def awkward(n_rows, n_columns, seed=0):
    """Columns of many scales, some with zeros, gaps or few values, and an empty one."""
    rng = np.random.default_rng(seed)
    shift = rng.choice([0, 3, -50, 1e5], n_columns)
    X = (rng.normal(size=(n_rows, n_columns)) + shift) * 10.0 ** rng.integers(-4, 5, n_columns)
    X[:, 1::3] = X[:, 1::3].round()
    X[:, ::2] *= rng.random((n_rows, 1)) < 0.7
    X[rng.random(n_rows) < 0.2, ::5] = np.nan
    X[:, -1] = np.nan
    return X


@pytest.mark.parametrize("shape", [(1, 3), (15, 1500), (70_001, 7)])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.fliplr])
def test_extents_are_those_of_each_column_alone(shape, layout):
    X = layout(awkward(*shape))
    frame = pd.DataFrame(X)
    np.testing.assert_array_equal(column_ranges(X), [frame.min(), frame.max()])
    for values, extent in zip(X.T[:200], Schema.infer_and_encode(X)[0].extents, strict=False):
        sizes = np.abs(values[:: 1 + len(X) // 2000])
        sizes = sizes[sizes > 0]
        usual = np.median(sizes) if len(set(sizes)) >= 10 else 0.0
        assert extent == Extent.rounded(np.fmin.reduce(values), np.fmax.reduce(values), usual)


def test_a_pickled_schema_holds_no_exact_value():
    X = np.random.default_rng(0).normal(size=(50, 2))
    schema = Schema.infer_and_encode(X)[0]
    assert X[:, 0].max().tobytes() not in pickle.dumps(schema)
    assert list(pickle.loads(pickle.dumps(schema)).extents) == list(schema.extents)


def test_only_columns_that_are_not_plain_are_read_one_by_one(monkeypatch):
    X = awkward(30, 400)
    table = pd.DataFrame(X).add_prefix("v").assign(flag=X[:, 1] > X[0, 1], count=range(30))
    table.insert(7, "site", ["a", "b", "c"] * 10)
    seen = []
    for name in ("infer", "encode"):
        method = getattr(Column, name)
        monkeypatch.setattr(Column, name, lambda *a, m=method: seen.append(a[1].name) or m(*a))
    schema, matrix = Schema.infer_and_encode(table)
    assert seen == ["site", "site"]
    assert [schema[j].kind for j in (0, 7, 400, 401)] == ["number", "category", "empty", "boolean"]
    np.testing.assert_array_equal(matrix, table.assign(site=[0, 1, 2] * 10).to_numpy(float))
    shuffled = schema.encode(table.iloc[:, ::-1], used={3, 7, 401})
    np.testing.assert_array_equal(shuffled[:, [3, 7, 401]], matrix[:, [3, 7, 401]])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("used", [{17}, set(range(20))])
def test_infinity_is_refused_in_a_column_that_is_used(order, used):
    X = np.ones((5000, 20), order=order)
    schema = Schema.infer_and_encode(X)[0]
    X[4321, 17] = -np.inf
    assert schema.encode(X, used={0, 1, 2}) is X
    for call in (lambda: schema.encode(X, used=used), lambda: Schema.infer_and_encode(X)):
        with pytest.raises(ValueError, match="'x17' is infinite at row 4321"):
            call()


def test_a_familiar_range_never_hides_a_warning():
    rng, column, n_familiar = np.random.default_rng(0), Column("x"), 0
    X = awkward(40, 600)[:, :-1]
    for values, extent in zip(X.T, Schema.infer_and_encode(X)[0].extents, strict=True):
        new = values * rng.choice([1, 1.05, 0.3, 0.02, 30, -1])
        if new_rows.is_familiar(column, np.nanmin(new), np.nanmax(new), extent, ""):
            n_familiar += 1
            with warnings.catch_warnings(action="error"):
                new_rows.warn_of_scale(column, new, extent, "")
    assert 100 < n_familiar < 500


def test_the_censoring_models_matrix_is_the_design_matrix():
    X = awkward(60, 51)[:, :-1]
    X[:, 3], categorical = np.arange(60) % 4, np.arange(50) == 3
    matrix, source = feature_matrix(X, categorical)
    np.testing.assert_array_equal(matrix, Design(categorical, X).transform(X))
    assert np.bincount(source)[[0, 1, 3]].tolist() == [2, 1, 4]
