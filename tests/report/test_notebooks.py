import tempfile

import nbformat

from annealtree.report.notebooks import execute


def test_braces_in_a_path_and_a_long_tmpdir_do_no_harm(tmp_path, monkeypatch):
    folder = tmp_path / "my {study} {0}" / ("long" * 30)
    folder.mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("print(6 * 7)")])
    notebook.metadata["language_info"] = {"name": "python"}
    nbformat.write(notebook, folder / "in.ipynb")
    execute(folder / "in.ipynb", folder / "out.ipynb", {}, cwd=folder)
    assert nbformat.read(folder / "out.ipynb", 4).cells[0].outputs[0].text == "42\n"
