"""Several fits at once share the cores."""

import joblib
import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_info, threadpool_limits

from annealtree import OptimalTreeRegressor
from annealtree.estimators.parameters import resolve_threads
from annealtree.learners.thread_pools import one_blas_thread
from annealtree.search.run import Run


@pytest.fixture
def twelve_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 12)
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("workers", "limit", "expected"),
    [
        (1, "", [12, 11, 7, 1]),
        (1, "2", [12, 11, 7, 1]),
        (3, "", [4, 3, 7, 1]),
        (3, "6", [2, 1, 7, 1]),
        (3, "many", [4, 3, 7, 1]),
        (20, "", [1, 1, 7, 1]),
    ],
)
def test_a_worker_thread_takes_its_share(twelve_cores, monkeypatch, workers, limit, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    jobs = (delayed(resolve_threads)(n_jobs) for n_jobs in (-1, -2, 7, None))
    assert Parallel(workers, backend="threading")(jobs) == expected


def test_a_worker_process_takes_what_joblib_gives_it():
    def threads():
        joblib.cpu_count = lambda: 12
        return resolve_threads(-1), resolve_threads(7)

    with parallel_config("loky", inner_max_num_threads=3):
        assert Parallel(2)([delayed(threads)()]) == [(3, 7)]


def test_cross_validation_shares_the_cores(twelve_cores, monkeypatch):
    started, start = [], Run.__init__
    monkeypatch.setattr(Run, "__init__", lambda run, *a: started.extend(a[:1]) or start(run, *a))
    X = np.random.default_rng(0).random((40, 2))
    with parallel_config("threading"):
        cross_val_score(OptimalTreeRegressor(1, complexity=0), X, X.sum(1), cv=4, n_jobs=4)
    assert [n for n in started if n > 1] == [3] * 4


def test_overlapping_fits_hold_blas_to_one_thread_until_the_last_ends():
    def blas():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = blas(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas() <= {1}
        assert blas() == before
