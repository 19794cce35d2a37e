"""Keep the threads of BLAS and OpenMP out of work that is already spread over our own."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController  # it comes with scikit-learn

_lock, _limit = threading.Lock(), ExitStack()
_n_holders = 0


@cache
def thread_pools() -> ThreadpoolController:
    """Return the libraries' pools. Finding them is slow, so it is done once."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread.

    The limit holds for the whole process. So of several fits on threads, the first to start sets
    it, and only the last to finish lifts it.
    """
    global _n_holders
    with _lock:
        if not _n_holders:
            _limit.enter_context(thread_pools().limit(limits=1, user_api="blas"))
        _n_holders += 1
    try:
        yield
    finally:
        with _lock:
            _n_holders -= 1
            if not _n_holders:
                _limit.close()
