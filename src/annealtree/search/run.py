"""Threads, the time limit, Ctrl-C and progress, for every search.

Kernels release the GIL, run in worker threads and poll `Run.halt`. The calling thread only waits,
so it is free to see the deadline or a KeyboardInterrupt, and to raise that flag.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
_POLL_SECONDS = 0.1


class LimitError(Exception):
    """The time or the memory has run out, deep in a search that then keeps what it has."""


class Run:
    """The resources of one fit. Use it as a context manager.

    Attributes
    ----------
    halt : ndarray of shape (1,)
        Nonzero once kernels should return what they have.
    history : list of (seconds, objective)
    timed : bool
        Whether the searches should spend the time limit, in place of a fixed effort.
    recording : bool
        False while the searches solve other problems than the fit's own, such as folds.
    """

    def __init__(self, n_threads: int = 1, time_limit: float | None = None, verbose: bool = False):
        self.n_threads = n_threads
        self.halt = np.zeros(1, dtype=np.int64)
        self.history: list[tuple[float, float]] = []
        self.recording, self.timed = True, time_limit is not None
        self._started = time.perf_counter()
        self._limit = math.inf if time_limit is None else time_limit
        self._pool = ThreadPoolExecutor(n_threads, "annealtree")
        self._owner = threading.get_ident()
        self._lock = threading.Lock()
        self._base, self._done, self._goal = 0.0, 0.0, 1.0
        self._bar: Any = None
        if verbose:
            from tqdm import tqdm

            self._bar = tqdm(total=100, bar_format="{l_bar}{bar}| {elapsed}{postfix}")

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        self.halt[0] = 1
        self._pool.shutdown(cancel_futures=True)
        if self._bar is not None:
            self._show(1.0 if error is None else self._done)
            self._bar.close()

    @property
    def elapsed(self) -> float:
        """Seconds spent, apart from compiling."""
        return time.perf_counter() - self._started

    @property
    def remaining(self) -> float:
        """Seconds left, which may be negative or infinite."""
        return self._limit - self.elapsed

    @property
    def stopped(self) -> bool:
        """Whether the time is up, or the user has interrupted."""
        return bool(self.halt[0]) or self.remaining <= 0

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep a block off the clock. Only the thread that made the run may use it."""
        began = time.perf_counter()
        yield
        self._started += time.perf_counter() - began

    @contextmanager
    def share(self, fraction: float) -> Iterator[None]:
        """Give a block only a fraction of the time, and of the progress bar, that remains."""
        if threading.get_ident() != self._owner:
            yield
            return
        limit, base, goal = self._limit, self._base, self._goal
        self._limit = self.elapsed + fraction * self.remaining
        self._base, self._goal = self._done, self._done + fraction * (goal - self._done)
        yield
        self._limit, self._base, self._goal, self._done = limit, base, goal, self._goal
        self.halt[0] = self.remaining <= 0

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """Keep a block's objectives, which are of some other problem, out of the history."""
        recording, self.recording = self.recording, False
        yield
        self.recording = recording

    def record(self, objective: float) -> None:
        """Note a tree's objective in the history, if it is the best so far."""
        with self._lock:
            if self.recording and (not self.history or objective < self.history[-1][1] - 1e-12):
                self.history.append((self.elapsed, objective))

    def advance(self, fraction: float) -> None:
        """Note that a further fraction of the current share is done."""
        if threading.get_ident() == self._owner:
            self._done = min(self._goal, self._done + fraction * (self._goal - self._base))

    def call(self, job: Callable[..., T], *arguments: Any) -> T:
        """Run one job in a worker thread, where the time limit and Ctrl-C can stop it."""
        return self.map(lambda _: job(*arguments), [None])[0]

    def map(self, job: Callable[[Any], T], items: Iterable[Any], progress: bool = False) -> list[T]:
        """Run `job` on each item in the worker threads, and return the results in order.

        Jobs still start after the deadline, and must then return at once. Called from within a
        job, it runs in that job's thread. With `progress`, the jobs are all of the current share.
        """
        if threading.get_ident() != self._owner:
            return [job(item) for item in items]
        self.halt[0] = self.remaining <= 0
        waiting, results = deque(enumerate(items)), dict[int, T]()
        total, rest = len(waiting), self._goal - self._done

        def drain() -> None:
            while True:
                try:
                    index, item = waiting.popleft()
                except IndexError:
                    return
                results[index] = job(item)

        try:
            workers = [self._pool.submit(drain) for _ in range(min(total, self.n_threads))]
            while True:
                timeout = _POLL_SECONDS if self.halt[0] else min(_POLL_SECONDS, self.remaining)
                done, pending = wait(workers, timeout, FIRST_EXCEPTION)
                for worker in done:
                    worker.result()
                if self.remaining <= 0:
                    self.halt[0] = 1
                if self._bar is not None:
                    self._show(self._done + progress * rest * len(results) / max(1, total))
                if not pending:
                    return [results[index] for index in range(total)]
        finally:
            waiting.clear()  # after Ctrl-C or an error, no further job starts

    def _show(self, done: float) -> None:
        if self.history:
            self._bar.set_postfix_str(f"best objective {self.history[-1][1]:.6g}", refresh=False)
        self._bar.n = min(100, round(100 * done))
        self._bar.refresh()
