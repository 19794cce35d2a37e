"""Our way through numba's compiler, against the same functions run as plain Python."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest

from annealtree.engine.compiling import jit


class Part(NamedTuple):
    values: np.ndarray
    flag: bool
    step: int


class Whole(NamedTuple):
    weight: float
    first: Part
    second: Part


Part.__module__ = Whole.__module__ = "annealtree"  # only the package's tuples go by address
outer = numba.njit(**jit._OUTER)  # an `entry` that is never loaded from disk


def whole():
    return Whole(0.5, Part(np.arange(3.0), True, 2), Part(np.arange(10.0, 15.0), False, -1))


@jit.kernel
def read(part):
    return part.values[part.step] + 100 * part.flag


@jit.kernel
def contrast(a, b):
    return read(a) - 2 * read(b)


@jit.inline
def moved(part, step):
    return Part(part.values, not part.flag, step)


def fields(whole, out):
    weight, first, second = whole
    out[0], out[1] = contrast(second, first) * weight, contrast(whole[1], whole.first)


def swapped_in_a_loop(whole, out):
    a, b = whole.first, whole.second
    for i in range(len(out)):
        out[i] = contrast(a, b)
        a, b = b, a


def built_in_a_loop(whole, out):
    last = whole.first
    for i in range(len(out)):
        new = moved(last, i % 3)
        out[i] = contrast(last, new)
        last = new


def chosen_by_a_branch(whole, out):
    for i in range(len(out)):
        out[i] = read(whole.first if i % 2 else whole.second)


def argument_replaced(whole, out):
    for i in range(len(out)):
        out[i] = contrast(whole.first, whole.second)
        whole = Whole(whole.weight, whole.second, moved(whole.first, 0))


def packed_and_unpacked(whole, out):
    pair = whole.second, whole.first
    out[0], out[1] = contrast(*pair), read(pair[1])
    for i, part in enumerate(pair):
        out[2 + i] = read(part)


def written_through(whole, out):
    for i in range(len(out)):
        whole.first.values[2] += i
        out[i] = read(whole.first)


@pytest.mark.parametrize(
    "program",
    [
        fields,
        swapped_in_a_loop,
        built_in_a_loop,
        chosen_by_a_branch,
        argument_replaced,
        packed_and_unpacked,
        written_through,
    ],
)
def test_tuples_passed_by_address_act_as_values(program, monkeypatch):
    found, expected = np.zeros(4), np.zeros(4)
    outer(program)(whole(), found)
    for callee in (read, contrast, moved):
        monkeypatch.setitem(globals(), callee.__name__, callee.py_func)
    program(whole(), expected)
    assert expected.any()
    np.testing.assert_array_equal(found, expected)


def test_a_function_that_numba_compiles_in_its_own_way_can_call_a_kernel():
    assert numba.njit(lambda w: contrast(w.first, w.second))(whole()) == 102 - 2 * 14


def test_other_packages_tuples_are_passed_as_before():
    class Foreign(NamedTuple):
        number: int
        weight: float

    models = numba.core.datamodel.default_manager
    assert len(models[numba.typeof(Foreign(1, 2.0))].get_argument_type()) == 2


def index_every_way(cube, flags, small, i):
    cube[1, -1, i] = cube[-2, np.uint32(1), np.int8(-1)] / 4 + cube[0][i, 0]
    cube[0, 0, 0] += cube[1, i][-1] ** 2
    flags[i, 0] = not flags[-1, i] and cube[0, 1, 2] > 3
    small[np.uint8(200)] = small[-1] + flags[0, i] + small[i] // 2


@pytest.mark.parametrize("order", "CF")
def test_indexing_is_numpys(order):
    def arrays():
        cube = np.arange(24.0).reshape(2, 3, 4).copy(order)
        return cube, np.eye(3, 2, dtype=bool).copy(order), np.arange(300, dtype=np.int16)

    compiled = outer(index_every_way)
    for i in (-2, -1, 0, 1):
        found, expected = arrays(), arrays()
        compiled(*found, i)
        index_every_way(*expected, i)
        for one, other in zip(found, expected, strict=True):
            np.testing.assert_array_equal(one, other)


def test_bounds_are_checked_on_request():
    checked = numba.njit(boundscheck=True, **jit._OUTER)(lambda values, i: values[i])
    with pytest.raises(IndexError):
        checked(np.zeros(3), 3)


def test_the_newest_numba_allowed_takes_the_short_way():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    major, minor = numba.version_info.short
    newest = any(line.endswith(f"<{major}.{minor + 1}") for line in project["dependencies"])
    assert ("pipeline_class" in jit._OUTER) == newest
