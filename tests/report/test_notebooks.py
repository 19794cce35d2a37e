"""Notebooks run in the interpreter that asked for them."""

import json
import subprocess
import sys

import nbformat

RUN = """
import pathlib
from annealtree.report.notebooks import execute
execute(pathlib.Path("in.ipynb"), pathlib.Path("new", "out.ipynb"), {"word": "given"})
"""


def test_another_python3_kernel_is_passed_over(tmp_path, monkeypatch):
    other = tmp_path / "kernels" / "python3" / "kernel.json"
    other.parent.mkdir(parents=True)
    other.write_text(json.dumps({"argv": ["absent"], "display_name": "", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    cells = [
        nbformat.v4.new_code_cell("word = None", metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell("import sys; print(word, sys.prefix)"),
    ]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
    nbformat.write(notebook, tmp_path / "in.ipynb")
    shown = subprocess.check_output([sys.executable, "-c", RUN], cwd=tmp_path, text=True)
    assert shown.strip() == f"given {sys.prefix}"
    assert (tmp_path / "new" / "out.ipynb").is_file()
