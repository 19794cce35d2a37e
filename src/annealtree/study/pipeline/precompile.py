"""Compile the searches. The first `make` does so while its early stages leave a core idle."""

import numpy as np

from annealtree.estimators.regressor import OptimalTreeRegressor


def main() -> None:
    X = np.random.default_rng(0).normal(size=(200, 4))
    for search in ("anneal", "thesis"):
        tree = OptimalTreeRegressor(4, search=search, complexity=0, teacher=None, random_state=0)
        tree.fit(X, np.sin(X).sum(axis=1))


if __name__ == "__main__":
    main()
