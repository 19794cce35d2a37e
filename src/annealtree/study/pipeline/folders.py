"""Put finished folders in the place of older ones: all of them, or none."""

import shutil
from pathlib import Path


def replace_folders(sources: dict[Path, Path]) -> None:
    """Make each key a copy of its value, with no older file left in it.

    The slow copying is done beside the folders. Only renames follow, and an error or Ctrl-C among
    them puts the old folders back.
    """
    new, old = ({t: t.with_name(f".{t.name}.{end}") for t in sources} for end in ("new", "old"))
    for target in sources:
        if old[target].exists() and not target.exists():  # killed between two renames
            old[target].rename(target)
    _remove(*new.values(), *old.values())
    begun = []
    try:
        for target, source in sources.items():
            shutil.copytree(source, new[target])
        for target in sources:
            begun.append(target)
            if target.exists():
                target.rename(old[target])
            new[target].rename(target)
    except BaseException:
        for target in begun:
            if not new[target].exists():
                target.rename(new[target])
            if old[target].exists():
                old[target].rename(target)
        raise
    finally:
        _remove(*new.values())
    _remove(*old.values())


def _remove(*folders: Path) -> None:
    for folder in folders:
        if folder.exists():
            shutil.rmtree(folder)
