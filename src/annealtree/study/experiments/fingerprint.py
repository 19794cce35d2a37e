"""A digest of the code that a job runs. An edit that could change its result changes this."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from importlib.util import resolve_name
from pathlib import Path

import annealtree

_PACKAGE = Path(annealtree.__file__).parent
_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scikit-survival", "scipy")


@cache
def source_digest(module: str, unused: tuple[str, ...] = (), package: Path = _PACKAGE) -> str:
    """Digest a module, all that it imports from the package, and the numerical libraries' versions.

    Comments, docstrings and layout do not count. Imports of the `unused` modules and of their
    submodules are not followed, but what those share with the others still counts.
    """
    code = {}
    pending = [module]
    while pending:
        name = pending.pop()
        skipped = any(f"{name}.".startswith(f"{other}.") for other in unused)
        if name in code or skipped or (path := _find(name, package)) is None:
            continue
        tree = ast.parse(path.read_bytes())
        code[name] = ast.dump(_without_docstrings(tree))
        pending += _imports(tree, name if path.stem == "__init__" else name.rpartition(".")[0])
    versions = [version(library) for library in _LIBRARIES]
    return hashlib.sha256(repr((sorted(code.items()), versions)).encode()).hexdigest()


def _find(name: str, package: Path) -> Path | None:
    top, *rest = name.split(".")
    if top != package.name:
        return None
    stem = package.joinpath(*rest)
    return next((p for p in (stem / "__init__.py", stem.with_suffix(".py")) if p.is_file()), None)


def _imports(tree: ast.AST, parent: str) -> Iterator[str]:
    """Name every module that may be imported, within functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), parent)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)
            if base == annealtree.__name__:
                homes = (annealtree._HOMES.get(alias.name) for alias in node.names)
                yield from (f"{base}.{home}" for home in homes if home)


def _without_docstrings(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if documented and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return tree
