"""Digests of files and of our own code, which tell an outdated result from a current one."""

import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

import annealtree

PACKAGE = Path(annealtree.__file__).parent
_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scikit-survival", "scipy")


def digest(files: Iterable[Path], *notes: str) -> str:
    """Digest the contents of some files, and some notes. A missing file counts as empty."""
    contents = [file.read_bytes() if file.is_file() else b"" for file in files]
    return hashlib.sha256(repr((contents, notes)).encode()).hexdigest()


def modules(folder: Path) -> list[Path]:
    """List the Python files under a folder, without the hidden copies that editors keep."""
    files = (file.relative_to(folder) for file in sorted(folder.rglob("*.py")))
    return [folder / file for file in files if not any(p.startswith(".") for p in file.parts)]


@cache
def source_digest(package: Path = PACKAGE) -> str:
    """Digest all of the package but the study's presentation, and the libraries' versions."""
    drawing = package / "study" / "presentation"
    files = (file for file in modules(package) if not file.is_relative_to(drawing))
    return digest(files, *map(version, _LIBRARIES))
