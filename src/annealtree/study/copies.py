"""Notebooks as git keeps them: stripped, or with outputs that read anywhere and repeat.

`python -m annealtree.study.copies [NAME ...]`, which is `make tutorials`, runs the tutorials and
saves them with their outputs.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode, from_dict

from annealtree.report.notebooks import execute
from annealtree.study.paths import NOTEBOOKS, ROOT

TUTORIALS = NOTEBOOKS / "explore"
COPIES = NOTEBOOKS / "full"

_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
# What a code host draws without running a script.
_STATIC = ("image/png", "text/markdown", "text/html", "text/plain")
_PROGRESS = re.compile(r"^.*(\d%\|.*\||jobs have a checkpoint).*\n*", re.MULTILINE)
_STYLE = re.compile(r"<style.*?</style>\n?", re.DOTALL)
_WARNING = re.compile(r"^(?:\S.*?:\d+: )?(\w*Warning: .*)$", re.MULTILINE)
# A link that leaves the notebook's own folder. Those within it lead to the other copies.
_OUTWARD_LINK = re.compile(r"\]\((?=[\w.]+/)")


def is_input(path: Path) -> bool:
    """Say whether papermill runs this notebook, for a stage of the pipeline or for a report."""
    named = re.fullmatch(r"(\d\d_\w+|report)\.ipynb", path.name)
    return bool(named) and path.resolve().parent == NOTEBOOKS.resolve()


def stripped(notebook: Any) -> NotebookNode:
    """Return a notebook's text, code and tags, without any trace of a run."""
    cells = []
    for number, cell in enumerate(notebook["cells"]):
        kept = {"cell_type": cell["cell_type"], "id": f"cell-{number}", "source": cell["source"]}
        tags = cell["metadata"].get("tags")
        kept["metadata"] = {"tags": tags} if tags else {}
        if cell["cell_type"] == "code":
            kept |= {"execution_count": None, "outputs": []}
        elif cell.get("attachments"):
            kept["attachments"] = cell["attachments"]
        cells.append(kept)
    return from_dict({"cells": cells, "metadata": _METADATA, "nbformat": 4, "nbformat_minor": 5})


def cleaned(executed: NotebookNode) -> NotebookNode:
    """Return an executed notebook with static outputs, and nothing of the machine or the hour."""
    notebook = stripped(executed)
    code = [
        (cell, ran)
        for cell, ran in zip(notebook.cells, executed.cells, strict=True)
        if cell.cell_type == "code"
    ]
    for count, (cell, ran) in enumerate(code, 1):
        cell.execution_count = count
        cell.outputs = [
            from_dict(kept) for output in _joined(ran.outputs) if (kept := _static(output, count))
        ]
    return notebook


def _joined(outputs: list[Any]) -> list[Any]:
    """Join the pieces of a stream, which the kernel cuts wherever it happens to flush."""
    joined: list[Any] = []
    for output in outputs:
        if joined and "name" in output and output["name"] == joined[-1].get("name"):
            joined[-1]["text"] += output["text"]
        elif output.get("name") != "stderr" or _WARNING.search(output["text"]):
            joined.append(dict(output))
    return joined


def _static(output: dict[str, Any], count: int) -> dict[str, Any] | None:
    kind = output["output_type"]
    if kind == "error":
        raise ValueError(f"Code cell {count} raised {output['ename']}. Fix it, and run it again.")
    if kind == "stream":
        text = _PROGRESS.sub("", output["text"].replace("\r", "\n")).lstrip("\n")
        if output["name"] == "stderr":  # A warning is part of the result; where it arose is not.
            text = "".join(f"{warning}\n" for warning in _WARNING.findall(text))
        return output | {"text": _portable(text)} if text.strip() else None
    data = {form: output["data"][form] for form in _STATIC if form in output["data"]}
    if "<script" in data.get("text/html", ""):
        del data["text/html"]
    for form in data.keys() - {"image/png"}:
        data[form] = _portable(_STYLE.sub("", data[form]) if form == "text/html" else data[form])
    kept = {"output_type": kind, "data": data, "metadata": {}}
    return (
        (kept | {"execution_count": count} if kind == "execute_result" else kept) if data else None
    )


def _portable(text: str) -> str:
    places = {sys.prefix: "$VIRTUAL_ENV", str(ROOT): ".", str(Path.home()): "~"}
    places[tempfile.gettempdir()] = "$TMPDIR"
    for place in sorted(places, key=len, reverse=True):
        text = re.sub(rf"(?<![\w./]){re.escape(place)}(?=[/\\])", places[place], text)
    return re.sub(r" at 0x[0-9a-fA-F]+>", ">", text)


def as_copied(cell: NotebookNode) -> str:
    """Return the source of an input's cell as its copy has it, one folder further down."""
    source = str(cell.source).rstrip("\n")  # papermill ends its cell in a way that ruff refuses
    return _OUTWARD_LINK.sub("](../", source) if cell.cell_type == "markdown" else source


def keep_copy(executed: Path, folder: Path = COPIES) -> Path:
    """Save a cleaned copy of a notebook that the full study has executed, and return its path."""
    notebook = cleaned(nbformat.read(executed, 4))
    for cell in notebook.cells:
        cell.source = as_copied(cell)
    return save(notebook, folder / executed.name)


def save(notebook: NotebookNode, path: Path) -> Path:
    """Write a notebook with the same bytes on any system."""
    nbformat.validate(notebook)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")
    return path


def refresh(tutorial: Path) -> None:
    """Run a tutorial in its own folder, as JupyterLab does. A failure leaves it as it was."""
    with tempfile.TemporaryDirectory() as folder:
        executed = Path(folder, tutorial.name)
        execute(tutorial, executed, {}, cwd=tutorial.parent)
        save(cleaned(nbformat.read(executed, 4)), tutorial)


def main() -> None:
    names = sorted(path.stem for path in TUTORIALS.glob("[!.]*.ipynb"))
    parser = argparse.ArgumentParser("python -m annealtree.study.copies", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of {names}")
    chosen = parser.parse_args().names or names
    if unknown := [name for name in chosen if name not in names]:
        parser.error(f"There is no tutorial {unknown[0]!r}. Choose from {', '.join(names)}.")
    for name in chosen:
        print(f"== notebooks/explore/{name}.ipynb", flush=True)
        refresh(TUTORIALS / f"{name}.ipynb")


if __name__ == "__main__":
    main()
