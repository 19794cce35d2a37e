"""Rows and the cases that they stand for."""

import numpy as np
import pandas as pd


def row_kinds(X: np.ndarray) -> np.ndarray:
    """Number the distinct rows of a matrix 0, 1, ... Missing values equal one another."""
    kind = np.zeros(len(X), dtype=np.int64)
    for column in X.T:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        kind, kinds = pd.factorize(kind * len(values) + codes)
        if len(kinds) == len(X):
            break
    return kind
