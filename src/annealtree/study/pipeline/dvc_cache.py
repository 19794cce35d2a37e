"""Move DVC's cache out of a checkout whose path has braces, which DVC 3.67 reads as a format."""

import subprocess
import sys

from annealtree.study.data.download import cache_folder
from annealtree.study.paths import ROOT


def move_if_needed() -> bool:
    """Point this checkout alone at a cache among the downloads, and say whether that was needed."""
    if not _has_braces(str(ROOT)):
        return False
    command = [sys.executable, "-m", "dvc", "cache", "dir"]
    if not _has_braces(subprocess.check_output(command, cwd=ROOT, text=True)):
        return False
    folder = str(cache_folder().absolute() / "dvc")
    if _has_braces(folder):
        sys.exit("DVC's cache needs a path without braces. Name one: dvc cache dir --local FOLDER")
    subprocess.run([*command, "--local", folder], cwd=ROOT, check=True)
    print(f"DVC cannot keep its cache in a path with braces, so it is now in {folder}.")
    return True


def _has_braces(path: str) -> bool:
    return "{" in path or "}" in path
