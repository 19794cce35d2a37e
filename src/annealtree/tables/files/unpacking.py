"""Compressed files, and the limit on a file's unpacked size."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

MOST_BYTES = 4 * 10**9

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


def _open_member(file: Path) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:  # It stays open for as long as its member does.
        # macOS adds hidden files of its own.
        names = [n for n in archive.namelist() if n[-1] != "/" and PurePath(n).name[0] != "."]
        if len(names) != 1:
            raise ValueError(f"it must hold one file, but holds {names[:10]}. Unzip what you need.")
        check_size(archive.getinfo(names[0]).file_size)
        return archive.open(names[0])


def unpack(file: Path) -> tuple[str, IO[bytes]]:
    """Check a file's unpacked size. Return the extension of its content, and that content, open."""
    suffix, size = file.suffix.lower(), 0
    if suffix not in (*_OPENERS, ".zip"):
        check_size(file.stat().st_size)
        return suffix, file.open("rb")
    opener = _OPENERS.get(suffix, _open_member)
    try:
        with opener(file) as stream:  # A dry run, so that too large a file takes no memory.
            while block := stream.read(2**20):
                check_size(size := size + len(block))
    except _DAMAGE as error:
        raise ValueError(
            f"it is damaged, locked by a password or not a {suffix} file ({error}). Copy it again."
        ) from error
    return PurePath(stream.name if suffix == ".zip" else file.stem).suffix.lower(), opener(file)
