"""A digest of the code that a job runs. An edit that could change its result changes this."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import version
from importlib.util import resolve_name
from pathlib import Path

import annealtree

_PACKAGE = Path(annealtree.__file__).parent
_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scikit-survival", "scipy")
_dump = cache(ast.dump)


@cache
def source_digest(module: str, unused: tuple[str, ...] = (), package: Path = _PACKAGE) -> str:
    """Digest a module, all that it imports from the package, and the numerical libraries' versions.

    Comments, docstrings and layout do not count. For `unused`, see `imported`.
    """
    found = imported([module], unused, package)
    code = {name: _dump(tree) for name, (_, tree) in found.items()}
    versions = [version(library) for library in _LIBRARIES]
    return hashlib.sha256(repr((sorted(code.items()), versions)).encode()).hexdigest()


def imported(
    modules: Iterable[str], unused: tuple[str, ...] = (), package: Path = _PACKAGE
) -> dict[str, tuple[Path, ast.Module]]:
    """Return the file and the code of some modules, and of all that they import from the package.

    Parameters
    ----------
    unused : tuple of str
        Modules whose imports are not followed, nor those of their submodules. What they share with
        the others still counts. An entry "!module:name" makes an exception of one definition.
    package : Path
        By default annealtree. Any other folder is searched as an entry of `sys.path` is.
    """
    found: dict[str, tuple[Path, ast.Module]] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        kept = {entry.partition(":")[2] for entry in unused if entry.startswith(f"!{name}:")}
        skipped = any(f"{name}.".startswith(f"{other}.") for other in unused) and not kept
        if name in found or skipped or (path := _find(name, package)) is None:
            continue
        parent = name if path.stem == "__init__" else name.rpartition(".")[0]
        tree, others = _parse(path.read_bytes(), parent, frozenset(kept))
        found[name] = path, tree
        pending += others
    return found


@cache
def _parse(source: bytes, parent: str, kept: frozenset[str]) -> tuple[ast.Module, list[str]]:
    tree = _without_docstrings(ast.parse(source))
    tree = _only(tree, set(kept)) if kept else tree
    return tree, list(imports(tree, parent))


def _find(name: str, package: Path) -> Path | None:
    parts = name.split(".")
    if package == _PACKAGE and parts.pop(0) != package.name:
        return None
    stem = package.joinpath(*parts)
    return next((p for p in (stem / "__init__.py", stem.with_suffix(".py")) if p.is_file()), None)


def _only(tree: ast.Module, names: set[str]) -> ast.Module:
    """Keep a module's definitions of some names, and the imports and constants that those read."""

    def binds(statement: ast.stmt, wanted: set[str]) -> bool:
        if isinstance(statement, ast.ClassDef | ast.FunctionDef):
            return statement.name in names
        return any(
            (isinstance(node, ast.alias) and (node.asname or node.name.split(".")[0]) in wanted)
            or (isinstance(node, ast.Name) and type(node.ctx) is ast.Store and node.id in wanted)
            for node in ast.walk(statement)
        )

    kept = (node for line in tree.body if binds(line, names) for node in ast.walk(line))
    read = names | {node.id for node in kept if isinstance(node, ast.Name)}
    return ast.Module([line for line in tree.body if binds(line, read)], [])


def imports(tree: ast.AST, parent: str) -> Iterator[str]:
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
