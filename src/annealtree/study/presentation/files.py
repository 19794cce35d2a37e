"""Save a figure as PNG and PDF, and a table as Markdown and LaTeX. All repeat byte for byte."""

import io
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure
from PIL import Image

from annealtree.study.presentation.latex import latex
from annealtree.study.presentation.markup import Table, markdown
from annealtree.study.profile import write_text

_DPI = 130
_MARGIN = 0.1  # inches


def picture(figure: Figure) -> bytes:
    """Return a figure as a PNG of 256 colours, which looks the same at a third of the size."""
    _settle(figure)
    full, small = io.BytesIO(), io.BytesIO()
    box = figure.get_tightbbox().padded(_MARGIN)
    figure.savefig(full, format="png", dpi=_DPI, bbox_inches=box, pil_kwargs={"compress_level": 0})
    with Image.open(full) as image:
        image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(small, "png")
    return small.getvalue()


def save_figure(figure: Figure, stem: Path, truetype: bool = True) -> list[Path]:
    """Write a figure's two files, and return their paths.

    Some publishers ask for TrueType fonts. Without `truetype` they are of Type 3, which are as
    sharp and take half the time to write.
    """
    png, pdf = stem.with_suffix(".png"), stem.with_suffix(".pdf")
    stem.parent.mkdir(parents=True, exist_ok=True)
    png.write_bytes(picture(figure))
    box = figure.get_tightbbox().padded(_MARGIN)
    undated = dict.fromkeys(("Creator", "Producer", "CreationDate"))
    with mpl.rc_context({"pdf.fonttype": 42 if truetype else 3}):
        figure.savefig(pdf, dpi=_DPI, bbox_inches=box, metadata=undated)
    return [png, pdf]


def save_table(table: Table, stem: Path) -> list[Path]:
    """Write a table's two files, and return their paths."""
    md, tex = stem.with_suffix(".md"), stem.with_suffix(".tex")
    write_text(markdown(table), md)
    write_text(latex(table, stem.name.removeprefix("table_")), tex)
    return [md, tex]


def _settle(figure: Figure) -> None:
    """Lay a figure out once. Left on, its layout would draw it again for every file."""
    figure.set_dpi(_DPI)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    # "none" would leave a placeholder, for which savefig still draws twice.
    figure.set_layout_engine(None)
