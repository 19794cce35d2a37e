"""Every figure and table has a name, a place in a notebook, and its committed files."""

import json
import re
import tomllib

import matplotlib.pyplot as plt
import pytest
import yaml

from annealtree import load
from annealtree.study.paths import FIGURES, NOTEBOOKS, RESULTS, ROOT
from annealtree.study.presentation import exhibits
from annealtree.study.presentation.catalogue import ITEMS
from annealtree.study.profile import Profile


@pytest.fixture
def profile(tmp_path):
    """The committed results, with an empty folder of figures."""
    (tmp_path / "results").symlink_to(RESULTS / "full")
    return Profile("full", draft=tmp_path)


def written(profile):
    return sorted(path.name for path in profile.figures.rglob("*.*"))


def test_the_notebooks_show_every_item_once():
    cells = [
        c for path in NOTEBOOKS.glob("0*.ipynb") for c in json.loads(path.read_bytes())["cells"]
    ]
    code = "".join(line for cell in cells if cell["cell_type"] == "code" for line in cell["source"])
    calls = "".join(re.findall(r"exhibits\.show\((.*?)\)", code, re.DOTALL))
    # Its notebook draws that tree where it fits it.
    assert sorted([*re.findall(r'"(\w+)"', calls), "warfarin_tree"]) == sorted(ITEMS)


def test_every_item_is_committed_in_both_its_formats():
    for item in ITEMS.values():
        stem = FIGURES / "full" / item.stem
        suffixes = {path.suffix for path in stem.parent.glob(f"{stem.name}.*")}
        assert suffixes in ({".png", ".pdf"}, {".md", ".tex"}), item.stem
        if ".pdf" in suffixes:
            assert b"/Subtype /Image" not in stem.with_suffix(".pdf").read_bytes(), item.stem


def test_one_item_is_redrawn_alone(profile):
    ITEMS["table_4_1"](profile)
    assert written(profile) == ["table_4_1.md", "table_4_1.tex"]


def test_a_notebook_can_show_an_item_without_saving_it(profile, monkeypatch):
    shown = []
    monkeypatch.setattr(exhibits, "display", shown.append)
    names, open_before = ("warfarin_sizes", "warfarin_sensitivity"), plt.get_fignums()
    exhibits.Exhibits(profile).show(*names, save=False)
    assert not written(profile)
    exhibits.Exhibits(profile).show(*names)
    assert written(profile) == ["sensitivity.pdf", "sensitivity.png", "sizes.md", "sizes.tex"]
    assert [item.data for item in shown[:2]] == [item.data for item in shown[2:]]
    assert plt.get_fignums() == open_before


def test_a_wrong_name_or_missing_results_are_explained(tmp_path):
    shown = exhibits.Exhibits(Profile("quick", tmp_path))
    with pytest.raises(ValueError, match=r"no figure_9_9\. Choose from figure_3_2"):
        shown.show("figure_9_9")
    with pytest.raises(FileNotFoundError, match="`make` writes results/quick"):
        shown.show("table_3_1")


def test_the_case_studies_trees_are_small():
    trees = sorted((RESULTS / "full" / "case_studies").glob("*.json"))
    assert len(trees) == 12 and max(load(path).get_n_leaves() for path in trees) <= 8


@pytest.mark.parametrize("name", ["figure_6_1", "figure_6_7"])
def test_a_case_study_s_tree_is_legible_on_a_page(name, profile):
    with ITEMS[name].made(profile) as figure:
        assert figure.axes[0].get_title().startswith(f"Figure 6.{name[-1]}. O")
        # On lines of 6.3 inches, its text of 7.5 points keeps at least 6.
        assert figure.get_figwidth() <= 6.3 * 7.5 / 6


def test_the_citation_agrees_with_the_package():
    cited = yaml.safe_load((ROOT / "CITATION.cff").read_bytes())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert {"cff-version", "message", "authors"} <= cited.keys()
    assert cited["title"] == project["name"]
    assert all(cited[key] == project[key] for key in ("version", "license", "keywords"))
