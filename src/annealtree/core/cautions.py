"""The library's warnings, and how it silences or collects its own.

Python's warning filters belong to the whole process, so a block that changes them in one thread
can leave them changed in all. What is muted or recorded here holds for the calling thread alone.
"""

import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

# Each is given a warning, innermost first, and says whether it takes it.
_Handler = Callable[[str, type[Warning]], bool]
_handlers: ContextVar[tuple[_Handler, ...]] = ContextVar("handlers", default=())


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Give a warning, as from the nearest caller outside annealtree."""
    if any(takes(message, category) for takes in _handlers.get()):
        return
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("annealtree."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def _handled_by(handler: _Handler) -> Iterator[None]:
    token = _handlers.set((handler, *_handlers.get()))
    try:
        yield
    finally:
        _handlers.reset(token)


@contextmanager
def muted(start: str = "", category: type[Warning] = UserWarning) -> Iterator[None]:
    """Drop our warnings of a category, if they begin as the regular expression `start` does."""
    with _handled_by(lambda text, kind: issubclass(kind, category) and bool(re.match(start, text))):
        yield


@contextmanager
def recorded() -> Iterator[list[str]]:
    """Collect our warnings in a list, in place of giving them."""
    messages: list[str] = []

    def keep(message: str, category: type[Warning]) -> bool:
        messages.append(message)
        return True

    with _handled_by(keep):
        yield messages


class _FilterGuard:
    """Puts Python's filters back after another library's code has changed them on threads.

    scikit-learn swaps them in each of a forest's tasks. However the guarded blocks overlap, the
    filters are saved as the first begins and restored as the last ends.
    """

    def __init__(self) -> None:
        self._lock, self._saved, self._n_inside = threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._saved.enter_context(warnings.catch_warnings())
            self._n_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._saved.close()


filters_restored = _FilterGuard()
