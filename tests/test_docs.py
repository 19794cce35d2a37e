"""The manual's links lead somewhere, and the guide's examples run."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# Not those in .ipynb_checkpoints, which JupyterLab leaves.
NOTEBOOKS = sorted([*ROOT.glob("notebooks/[!.]*.ipynb"), *ROOT.glob("notebooks/[!.]*/[!.]*.ipynb")])
CODE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NOT_RUN = "# Not run by the tests:"


def name(path):
    return path.relative_to(ROOT).as_posix()


def prose(page):
    if page.suffix == ".ipynb":  # in code, `a[b](c)` is no link
        cells = json.loads(page.read_bytes())["cells"]
        return "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "markdown")
    return CODE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """Return the page's headings, as GitHub spells them in a link."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples(page):
    blocks = CODE.findall(page.read_text(encoding="utf-8"))
    return [code for kind, code in blocks if kind == "python" and not code.startswith(NOT_RUN)]


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_pages_that_code_and_settings_name_exist():
    patterns = "src/**/*.py", "benchmarks/**/*.py", "data/*.toml", "*.yaml", "Makefile"
    files = [*NOTEBOOKS, *(file for pattern in patterns for file in ROOT.glob(pattern))]
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    named = set(re.findall(r"docs/[\w/]+\.md", text))
    assert named and named <= set(map(name, PAGES))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.parent in (ROOT, ROOT / "docs" / "guide") and examples(page)],
    ids=name,
)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for code in examples(page):
        exec(compile(code, name(page), "exec"), variables)
