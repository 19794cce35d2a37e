"""The repository's folders, wherever inside it a notebook or a script was started."""

from annealtree.report.notebooks import ROOT

DATA = ROOT / "data"
PUBLISHED = DATA / "published"
NOTEBOOKS = ROOT / "notebooks"
RESULTS = ROOT / "results"
FIGURES = ROOT / "figures"
RUNS = ROOT / "runs"
PRIVATE = ROOT / "private"
PARAMS = ROOT / "params.yaml"
