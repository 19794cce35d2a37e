"""Which source a kernel depends on, so that its compiled code is dropped when that changes."""

import ast
import hashlib
import sys
from functools import cache
from importlib.util import resolve_name
from typing import Any

# Each module's source as it was imported. The file may be edited while the process runs.
_sources: dict[str, bytes] = {}


def read_source(module: str) -> None:
    """Note a module's source as it is now."""
    found: Any = sys.modules[module]
    file = getattr(found, "__file__", None)
    _sources[module] = found.__loader__.get_data(file) if file else b""  # it may be in a zip


@cache
def _imported_names(source: bytes, package: str | None) -> list[str]:
    """Return the full name of all that a source imports outside its functions and classes."""
    names = []
    statements = list(ast.parse(source).body)
    for statement in statements:
        if isinstance(statement, ast.If):
            statements += statement.body + statement.orelse
        elif isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            parent = resolve_name("." * statement.level + (statement.module or ""), package)
            names += [parent, *(f"{parent}.{alias.name}" for alias in statement.names)]
    return names


def source_modules(module: str) -> dict[str, bytes]:
    """Return the source of a module, and of those in its package that it imports at any remove."""
    root = module.partition(".")[0]
    found, pending = dict[str, bytes](), [module]
    while pending:
        name = pending.pop()
        if name.partition(".")[0] == root and name in sys.modules and name not in found:
            if name not in _sources:
                read_source(name)
            found[name] = _sources[name]
            pending += _imported_names(found[name], sys.modules[name].__package__)
    return found


def source_digest(module: str) -> str:
    """Hash all the source that the kernels of a module can depend on."""
    sources = source_modules(module)
    return hashlib.sha256(b"\0".join(sources[name] for name in sorted(sources))).hexdigest()
