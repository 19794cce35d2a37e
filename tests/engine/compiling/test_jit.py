"""The cache of compiled code, and calls by address."""

import importlib
import os
import pkgutil
import subprocess
import sys
from types import ModuleType, SimpleNamespace

import numba
import numpy as np
import pytest
from numba.extending import is_jitted

import annealtree.engine
import annealtree.search
from annealtree.engine.compiling import jit, sources

# `top.total` is cached, and reaches each other file by a different kind of import.
PACKAGE = {
    "__init__": "",
    "constants": "BASE = 100\n",
    "unrelated": "",
    "low": """
from annealtree.engine.compiling.jit import inline
from . import constants

@inline
def base():
    return constants.BASE
""",
    "middle": """
import toy.low
from annealtree.engine.compiling.jit import kernel

@kernel
def step(x):
    return toy.low.base() + 1 * x
""",
    "top": """
from annealtree.engine.compiling.jit import entry
from toy.middle import (  # (a comment)
    step,
)

@entry
def total(x):
    return step(x)
""",
}
REPORT = "from toy.top import total; print(total(1), sum(total.stats.cache_hits.values()))"


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy").mkdir()
    for name, source in PACKAGE.items():
        (tmp_path / "toy" / f"{name}.py").write_text(source)
    return tmp_path / "toy"


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def total_and_hits(toy, first="", **settings):
    """Run the toy package's kernel in a new process."""
    env = os.environ | {"NUMBA_CACHE_DIR": str(toy.parent / "cache")} | settings
    command = [sys.executable, "-B", "-c", f"{first}\n{REPORT}"]
    done = subprocess.run(command, cwd=toy.parent, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return tuple(map(int, done.stdout.split()))


def test_the_cache_lasts_until_a_callee_a_constant_or_the_bounds_checks_change(toy):
    assert total_and_hits(toy) == (101, 0)
    (toy / "unrelated.py").write_text("X = 1\n")
    assert total_and_hits(toy, "import toy.unrelated") == (101, 1)
    edit(toy / "middle.py", "1 * x", "2 * x")
    assert total_and_hits(toy) == (102, 0)
    edit(toy / "constants.py", "100", "200")
    assert total_and_hits(toy) == (202, 0)
    assert total_and_hits(toy, NUMBA_BOUNDSCHECK="1") == (202, 0)


def test_old_code_is_not_cached_as_a_file_that_was_edited_after_its_import(toy):
    edit_meanwhile = (
        "import pathlib, toy.middle; path = pathlib.Path(toy.middle.__file__)\n"
        "path.write_text(path.read_text().replace('1 * x', '2 * x'))"
    )
    assert total_and_hits(toy, edit_meanwhile) == (101, 0)
    assert total_and_hits(toy) == (102, 0)


def cached_kernels():
    for package in (annealtree.engine, annealtree.search):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if found.name.endswith(".compiler"):  # importing it would change a numba it is not for
                continue
            for value in vars(importlib.import_module(found.name)).values():
                if is_jitted(value) and value.__module__ == found.name and value.stats.cache_path:
                    yield value


def modules_reached(function):
    """Follow the global names in a kernel's bytecode, without looking at any import."""
    seen, modules, pending = set(), set(), [function]
    while pending:
        function = pending.pop()
        function = getattr(function, "py_func", function)
        if function in seen:
            continue
        seen.add(function)
        names = function.__code__.co_names
        scopes = [function.__globals__]
        scopes += [vars(v) for n in names if isinstance(v := scopes[0].get(n), ModuleType)]
        for value in (scope[name] for scope in scopes for name in names if name in scope):
            modules.add(getattr(value, "__module__", None) or getattr(value, "__name__", ""))
            if is_jitted(value):
                pending.append(value)
    return {name for name in modules if name.startswith("annealtree")}


def test_the_key_of_every_cached_kernel_covers_every_module_that_it_reaches():
    everywhere = set()
    for function in cached_kernels():
        reached = modules_reached(function)
        assert reached <= set(sources.source_modules(function.__module__)), function
        assert function._cache.source_digest == sources.source_digest(function.__module__)
        everywhere |= reached
    assert {"annealtree.engine.leaf_loss", "annealtree.engine.compiling.simd"} <= everywhere


def test_a_numba_with_another_kind_of_cache_is_refused(monkeypatch):
    changed = SimpleNamespace(_cache=SimpleNamespace())
    monkeypatch.setattr(numba, "njit", lambda **options: lambda function: changed)
    with pytest.raises(RuntimeError, match="cannot keep the cache of numba"):
        jit.entry(edit)


@jit.shared
def halve(number):
    if number % 2:
        raise ValueError("odd")
    return number // 2


@jit.entry
def halve_into(address, number, out):
    out[0] = jit.call(address, (number,))


def test_a_call_by_address_returns_the_result_or_raises_the_error():
    address, out = jit.address_of(halve, 0), np.zeros(1, dtype=np.int64)
    halve_into(address, 14, out)
    assert out[0] == 7
    with pytest.raises(ValueError, match="odd"):
        halve_into(address, 3, out)
    assert out[0] == 7
