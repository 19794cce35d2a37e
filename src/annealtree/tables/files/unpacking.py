"""Compressed files, and the limit on a file's unpacked size."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

MOST_BYTES = 4 * 10**9
Opener = Callable[[], IO[bytes]]

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OPENERS[".zst"] = partial(pa.input_stream, compression="zstd")
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class TooLarge(ValueError):
    """The limit, as against the ValueErrors that libraries raise for a damaged file."""


def check_size(n_bytes: int) -> None:
    """Refuse a file that would take more than the limit."""
    if n_bytes > MOST_BYTES:
        raise TooLarge(
            f"its unpacked size is over the limit of {MOST_BYTES / 1e9:g} GB. Save only the rows "
            "and columns that you need."
        )


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    # macOS adds hidden files of its own.
    members = [
        m for m in archive.infolist() if not m.is_dir() and PurePath(m.filename).name[0] != "."
    ]
    if len(members) != 1:
        names = [member.filename for member in members[:10]]
        raise ValueError(f"it must hold one file, but holds {names}. Unzip the one that you need.")
    return members[0]


def _open_member(file: Path) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:  # It stays open for as long as its member does.
        return archive.open(_only_member(archive))


def unpack(file: Path) -> tuple[str, Opener]:
    """Check a file's unpacked size. Return the extension of its content, and a way to open that."""
    suffix, name, size = file.suffix.lower(), file.stem, 0
    if suffix not in (*_OPENERS, ".zip"):
        check_size(file.stat().st_size)
        return suffix, lambda: file.open("rb")
    opener = partial(_OPENERS.get(suffix, _open_member), file)
    try:
        if suffix == ".zip":
            with zipfile.ZipFile(file) as archive:
                name = _only_member(archive).filename
                check_size(archive.getinfo(name).file_size)
        with opener() as stream:  # A dry run, so that too large a file takes no memory.
            while block := stream.read(2**20):
                check_size(size := size + len(block))
    except _DAMAGE as error:
        raise ValueError(
            f"it is damaged, locked by a password or not a {suffix} file ({error}). Copy it again."
        ) from error
    return PurePath(name).suffix.lower(), opener
