"""Digests of files, of our source and of a notebook's functions, which tell an outdated result."""

import dis
import hashlib
import io
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

import annealtree

PACKAGE = Path(annealtree.__file__).parent
_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scikit-survival", "scipy")
_CODE = ["names", "varnames", "freevars", "cellvars", "flags"]
_CODE += ["argcount", "posonlyargcount", "kwonlyargcount"]
# What Python keeps about a class or a module, which has no effect on a result.
_INCIDENTAL = {"__doc__", "__dict__", "__weakref__", "__slotnames__", "__firstlineno__"}
_INCIDENTAL |= {"_abc_impl", "__builtins__", "__loader__", "__spec__", "__warningregistry__"}

_distributions = cache(packages_distributions)  # it reads every installed package's files


def digest(files: Iterable[Path], *notes: str) -> str:
    """Digest the contents of some files, and some notes. A missing file counts as empty."""
    contents = [file.read_bytes() if file.is_file() else b"" for file in files]
    return hashlib.sha256(repr((contents, notes)).encode()).hexdigest()


def modules(folder: Path) -> list[Path]:
    """List the Python files under a folder, without the hidden copies that editors keep."""
    files = (file.relative_to(folder) for file in sorted(folder.rglob("*.py")))
    return [folder / file for file in files if not any(p.startswith(".") for p in file.parts)]


def source_digest(package: Path = PACKAGE) -> str:
    """Digest all of the package but the study's presentation, and the libraries' versions."""
    drawing = package / "study" / "presentation"
    files = (file for file in modules(package) if not file.is_relative_to(drawing))
    return digest(files, *map(version, _LIBRARIES), str(sys.version_info[:2]))


@cache
def releases(module: str) -> tuple[str, ...]:
    """Name the installed packages that provide a module, each with its version."""
    packages = set(_distributions().get(module.split(".")[0], ()))
    return tuple(sorted(f"{name} {version(name)}" for name in packages))


def is_installed(file: str) -> bool:
    """Say whether a file belongs to Python or to a package that was installed for it."""
    path = Path(file)
    packaged = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(packaged) or path.is_relative_to(sysconfig.get_path("stdlib"))


def fingerprint(value: Any) -> tuple[str, set[str]]:
    """Digest a value with all that it can reach, and name the researcher's modules among that.

    The researcher's own functions and classes, in cells or in files, count as they are in memory:
    by their bytecode, defaults and closures, and the values of the globals that they name. So
    comments, docstrings and the place of a cell do not count. A library's count by name and
    version, and annealtree's by name, since `source_digest` covers them.
    """
    stream = io.BytesIO()
    walk = _Walk(stream)
    walk.dump(value)
    return hashlib.sha256(stream.getbuffer()).hexdigest(), walk.own


class _Walk(cloudpickle.Pickler):
    """Pickle's walk through a value, with a stand-in for whatever it would only name."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, protocol=4)
        self.own: set[str] = set()
        self._seen: list[Any] = []

    def persistent_id(self, value: Any) -> Any:
        # Pickle would tell two equal values from one that is used twice.
        if type(value) is str:
            return sys.intern(value)
        if type(value) in (tuple, slice):
            return ["tuple", *value] if type(value) is tuple else ["slice", repr(value)]
        if type(value) in (set, frozenset):
            return [type(value), *sorted(value, key=repr)]
        if type(value) is np.ndarray and not value.dtype.hasobject:  # however it lies in memory
            return [str(value.dtype), *value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, CodeType):
            used = {step.arg for step in dis.get_instructions(value) if step.opcode in dis.hasconst}
            constants = [its for place, its in enumerate(value.co_consts) if place in used]
            fields = [repr(getattr(value, f"co_{field}")) for field in _CODE]
            return [value.co_code.hex(), value.co_exceptiontable.hex(), constants, fields]
        if isinstance(value, ModuleType):
            name, path = value.__name__, []
        elif isinstance(value, FunctionType | type) or hasattr(type(value), "cache_info"):
            name, path = value.__module__, value.__qualname__.split(".")
        else:
            return None
        if is_own(name):
            self.own.add(name)
        elif not isinstance(value, FunctionType) or _find(name, path) is value:
            return [name, *path, *_release(name)]
        for place, seen in enumerate(self._seen):
            if seen is value:
                return place
        self._seen.append(value)
        return [*path, *_contents(value)]


def _contents(value: Any) -> list[Any]:
    if isinstance(value, type | ModuleType):
        names = {name: its for name, its in vars(value).items() if name not in _INCIDENTAL}
        return [type(value), getattr(value, "__bases__", ()), names]
    if not isinstance(value, FunctionType):
        return [value.__wrapped__]
    steps, scope = list(_instructions(value.__code__)), value.__globals__
    named = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    imported = sorted({step.argval for step in steps if step.opname == "IMPORT_NAME"})
    if not is_own(scope.get("__name__")):
        imported = []
    elif hidden := {"eval", "exec", "globals"}.intersection(named).difference(scope):
        raise ValueError(
            f"{value.__qualname__} calls {min(hidden)}, so a checkpoint could not tell what it "
            "depends on. Name the functions and values that it uses."
        )
    for name in imported:
        if not name or is_own(name):
            raise ValueError(
                f"{value.__qualname__} imports your module {name or '.'} as it runs, so a worker "
                "might get other code than you have here. Import it outside the function."
            )
    return [
        value.__code__,
        value.__defaults__,
        value.__kwdefaults__,
        value.__closure__ and [cell.cell_contents for cell in value.__closure__],
        vars(value),
        {name: scope[name] for name in named if name in scope},
        [_release(name) for name in imported],
    ]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _find(module: str, path: list[str]) -> Any:
    found: Any = sys.modules.get(module)
    for name in path:
        found = getattr(found, name, None)
    return found


@cache
def is_own(name: str | None) -> bool:
    """Say whether a module's code can change while every version and `source_digest` stays."""
    if name is None or name == "__main__" or name.startswith("annealtree.study.presentation"):
        return True
    if (top := name.split(".")[0]) == "annealtree":
        return False
    try:
        module = import_module(top)
    except ImportError:
        return True
    file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return not is_installed(file) if file else top not in sys.stdlib_module_names


def _release(name: str) -> tuple[str, ...]:
    top = name.split(".")[0]
    if top == "annealtree" or top in sys.stdlib_module_names:
        return ()
    stated = getattr(import_module(top), "__version__", None)  # far quicker, where there is one
    return (str(stated),) if stated else releases(top)
