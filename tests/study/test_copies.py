"""The pipeline's notebooks are stripped, and the others read on a code host as they are."""

import re
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from annealtree.study import copies
from annealtree.study.cases.warfarin import load_patients
from annealtree.study.paths import NOTEBOOKS, ROOT

STAGES = sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
TUTORIALS = sorted(copies.TUTORIALS.glob("[!.]*.ipynb"))
COPIES = sorted(copies.COPIES.glob("*.ipynb"))
# Paths of a machine, a time of day, a progress bar, an address in memory and a notice of compiling.
OF_THE_RUN = re.compile(
    r"(?<![\w./])/(home|Users|root|tmp|work|var|usr|opt)/|[A-Z]:\\|site-packages"
    r"|\d\d:\d\d:\d\d|%\||0x[0-9a-f]{6}|compiling"
)


def name(path):
    return path.relative_to(NOTEBOOKS).as_posix()


def read(path):
    return nbformat.read(path, 4)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def shown_text(notebook):
    forms = [output.get("data") or {"text": output["text"]} for output in outputs(notebook)]
    return "\n".join(text for data in forms for form, text in data.items() if form != "image/png")


def ran(*results):
    return new_notebook(cells=[new_code_cell("f()", execution_count=9, outputs=list(results))])


@pytest.mark.parametrize("path", [*STAGES, NOTEBOOKS / "report.ipynb"], ids=name)
def test_an_input_is_stripped(path):
    assert copies.is_input(path)
    cells = read(path).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in cells) == 1


@pytest.mark.parametrize("path", TUTORIALS + COPIES, ids=name)
def test_a_committed_notebook_was_run_and_cleaned(path):
    notebook = read(path)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    remedy = "Run `make tutorials`, or `make full` for notebooks/full."
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1)), remedy
    assert outputs(notebook), remedy
    assert notebook == copies.cleaned(notebook), remedy  # which raises at an error
    assert not OF_THE_RUN.search(shown_text(notebook))
    assert path.stat().st_size < (1e6 if path in TUTORIALS else 5e6)


@pytest.mark.parametrize("path", TUTORIALS, ids=name)
def test_a_tutorial_shows_a_picture(path):
    assert any("image/png" in output.get("data", {}) for output in outputs(read(path)))


def test_no_output_holds_a_warfarin_patient():
    X, _ = load_patients()
    patients = X[["age", "height_cm", "weight_kg"]].dropna().round(1)
    known = set(patients.itertuples(index=False, name=None))

    def patients_in(text):
        text = re.sub(r"(?<=</t[dh]>)\n", "", text).splitlines()  # a table's row on one line
        lines = [[round(float(x), 1) for x in re.findall(r"\d+\.?\d*", line)] for line in text]
        rows = [(a, h, w) for n in lines for a in n for h, w in pairwise(n)]
        return known.intersection(rows)

    three = X.dropna().head(3)
    assert len(patients_in(three.to_string())) == len(patients_in(three.to_html())) == 3
    for path in TUTORIALS + COPIES:
        if "warfarin" in path.read_text(encoding="utf-8"):
            assert not patients_in(shown_text(read(path))), name(path)


def test_cleaning_keeps_the_results_and_drops_the_run():
    table = {"text/html": "<style scoped>a</style>\n<table/>", "text/plain": "<T at 0x7f3a9c>"}
    drawn = {"image/png": "AAAA", "image/svg+xml": "<svg/>", "text/html": "<script>f()</script>"}
    executed = ran(
        new_output("stream", text="trees: 3 of 9 jobs have a checkpoint\ntrees:  4"),
        new_output("stream", name="stderr", text="annealtree: compiling the search\n"),
        new_output("stream", text=f"0%|██  | 00:10 spent\n\rAccuracy 40% in {ROOT}/data\n"),
        new_output("stream", name="stderr", text=f"{sys.prefix}/a.py:3: UserWarning: few\n  f()\n"),
        new_output("display_data", {"application/vnd.jupyter.widget-view+json": {}}),
        new_output("display_data", drawn, metadata={"needs_background": "light"}),
        new_output("execute_result", table, execution_count=9),
    )
    executed.metadata.papermill = {"start_time": "2026-01-01T10:00:00"}
    executed.cells[0].metadata = {"execution": {"iopub.status.busy": "2026-01-01T10:00:00"}}
    notebook = copies.cleaned(executed)
    assert outputs(notebook) == [
        new_output("stream", text="Accuracy 40% in ./data\n"),
        new_output("stream", name="stderr", text="UserWarning: few\n"),
        new_output("display_data", {"image/png": "AAAA"}),
        new_output(
            "execute_result", {"text/html": "<table/>", "text/plain": "<T>"}, execution_count=1
        ),
    ]
    assert "2026" not in nbformat.writes(notebook)
    assert copies.cleaned(notebook) == notebook


def test_folders_of_the_machine_are_named_and_look_alikes_are_left():
    folder = tempfile.gettempdir()
    text = f"{folder}/a {Path.home()}/b https://example.org{folder}/c {folder}x/d\n"
    (output,) = outputs(copies.cleaned(ran(new_output("stream", text=text))))
    assert output.text == f"$TMPDIR/a ~/b https://example.org{folder}/c {folder}x/d\n"


def test_a_copys_links_lead_where_the_inputs_do(tmp_path):
    links = "[a](../docs/a.md) [b](explore/b.ipynb) [c](04_c.ipynb) [d](#D) [e](https://e.org/e)"
    cells = [new_markdown_cell(links), new_code_cell("f[0](a/b)")]
    nbformat.write(new_notebook(cells=cells), tmp_path / "01_a.ipynb")
    text, code = read(copies.keep_copy(tmp_path / "01_a.ipynb", tmp_path / "full")).cells
    assert text.source == links.replace("(../", "(../../").replace("(explore", "(../explore")
    assert code.source == "f[0](a/b)"


def test_a_failed_run_is_not_copied(tmp_path):
    error = new_output("error", ename="KeyError", evalue="", traceback=[])
    nbformat.write(ran(error), tmp_path / "01_a.ipynb")
    with pytest.raises(ValueError, match="cell 1 raised KeyError"):
        copies.keep_copy(tmp_path / "01_a.ipynb", tmp_path / "full")
    assert not (tmp_path / "full").exists()


@pytest.mark.filterwarnings("ignore")  # those of papermill's and Jupyter's own dependencies
def test_a_tutorial_runs_in_its_folder_and_a_failure_leaves_it_alone(tmp_path):
    cells = [new_code_cell("from pathlib import Path; Path('beside.txt').read_text()")]
    path = copies.save(copies.stripped(new_notebook(cells=cells)), tmp_path / "mine.ipynb")
    before = path.read_bytes()
    with pytest.raises(Exception, match="FileNotFoundError"):
        copies.refresh(path)
    assert path.read_bytes() == before
    (tmp_path / "beside.txt").write_text("found")
    copies.refresh(path)
    assert shown_text(read(path)) == "'found'"


def test_an_unknown_tutorial_is_refused_by_name(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["copies", "survival", "survivl"])
    with pytest.raises(SystemExit):
        copies.main()
    assert "no tutorial 'survivl'" in capsys.readouterr().err


def test_the_manual_lists_every_notebook():
    page = (ROOT / "docs" / "notebooks.md").read_text(encoding="utf-8")
    assert [name(path) for path in STAGES + TUTORIALS if path.stem not in page] == []


@pytest.mark.parametrize("path", STAGES, ids=name)
def test_the_full_studys_copy_has_the_cells_of_its_input(path):
    assert [copy.name for copy in COPIES] == [stage.name for stage in STAGES], "Run `make full`."
    cells = read(copies.COPIES / path.name).cells
    (given,) = [cell for cell in cells if "injected-parameters" in cell.metadata.get("tags", [])]
    assert 'profile = "full"' in given.source
    kept = [(cell.cell_type, cell.source) for cell in cells if cell is not given]
    assert kept == [(cell.cell_type, copies.as_copied(cell)) for cell in read(path).cells]
