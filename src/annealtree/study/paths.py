"""The repository's folders, wherever inside it a notebook or a script was started."""

from pathlib import Path


def _find_root() -> Path:
    # The working directory goes first, so that a second clone can borrow the first one's
    # environment without writing into it.
    here = Path.cwd()
    for folder in (here, *here.parents, *Path(__file__).resolve().parents):
        if (folder / "data" / "classification.toml").is_file():
            return folder
    return here


ROOT = _find_root()
DATA = ROOT / "data"
PUBLISHED = DATA / "published"
OWN_DATA = DATA / "own"
NOTEBOOKS = ROOT / "notebooks"
RESULTS = ROOT / "results"
FIGURES = ROOT / "figures"
RUNS = ROOT / "runs"
PARAMS = ROOT / "params.yaml"
