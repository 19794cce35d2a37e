import numpy as np
import pandas as pd
from four_tasks import mixed_table

from annealtree.learners.design import Design, TableDesign
from annealtree.tables.schema import Schema


def test_a_design_by_hand():
    X = pd.DataFrame({"dose": [1, 2, 4, 8, None], "site": ["a", "a", "b", "b", "rare"]})
    new = pd.DataFrame({"dose": [None, 3, 5], "site": ["b", "rare", "unseen"]})
    assert TableDesign(X).matrix(new).tolist() == [[2, 1, 0, 1], [3, 0, 0, 0], [5, 0, 0, 0]]


def test_a_table_a_schema_and_a_mask_give_one_finite_matrix():
    for seed in range(10):
        X = mixed_table(60, np.random.default_rng(seed))[0]
        schema, expected = Schema.infer_and_encode(X)[0], TableDesign(X).matrix(X)
        encoded = schema.encode(X)
        assert np.isfinite(expected.astype(np.float32)).all()
        for columns in (schema, schema.categorical):
            np.testing.assert_array_equal(Design(columns, encoded).transform(encoded), expected)
