"""Tables as Markdown and LaTeX, and figures as PNG and PDF."""

import html
import re

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from PIL import Image

from annealtree.study.presentation import latex
from annealtree.study.presentation.catalogue import Item
from annealtree.study.presentation.markup import Bold, Table, markdown
from annealtree.study.profile import Profile

AWKWARD = st.text(r"ab1 _%&#$~^\{}[]()<>|*`;!/-", min_size=1, max_size=12).filter(str.strip)


def rows_of(tex):
    """Return the cells of each longtable's body."""
    bodies = re.findall(r"\\endfoot\n(.*?)\\end\{longtable\}", tex, re.DOTALL)
    return [[row.split(r" \\")[0].split(" & ") for row in body.splitlines()] for body in bodies]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(AWKWARD)
def test_a_user_s_text_stays_text_in_markdown(name):
    text = markdown(Table("Of", [pd.DataFrame({name: [name], "x": [1]})]))
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    cells = re.findall(r"<t[hd] [^>]*>(.*)</t[hd]>", page)
    assert not any("<" in cell for cell in cells)
    name = " ".join(name.split())
    assert [html.unescape(cell) for cell in cells] == [name, "x", name, "1"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("R&D #1: 5% in $", r"R\&D \#1: 5\% in \$"),
        ("a_b", r"a\_\allowbreak{}b"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("x^2 ~ y", r"x\textasciicircum{}2 \textasciitilde{} y"),
        ("[a] *b", "{[}a] {*}b"),
        ("age < 5 | dose ≥ 2 μg", r"age \textless{} 5 \textbar{} dose $\ge$ 2 $\mu$g"),
        ("covid-19 a---b", "covid-19 a-{}-{}-b"),
        ("-0.10 [-0.20, +0.05]", "$-$0.10 {[}$-$0.20,~+0.05]"),
        ("two\n\nparagraphs", "two paragraphs"),
        (Bold("50%"), r"\textbf{50\%}"),
        (-1e-9, "0.0000"),
        (np.nan, ""),
    ],
)
def test_a_user_s_text_stays_text_in_latex(text, expected):
    assert latex.escape(text) == expected


def test_a_table_keeps_the_thesis_s_number_and_escapes_every_part():
    frame = pd.DataFrame({"a&b": ["c&d"], "score": [0.25]})
    tex = latex.latex(Table("e&f", ["g&h:", frame, "i&j"], "3.1"), "3_1")
    assert r"\renewcommand{\thetable}{3.1}" in tex and r"\caption{e\&f}\label{tab:3_1}" in tex
    assert all(rf"{a}\&{b}" in tex for a, b in ("ab", "gh", "ij"))
    assert rows_of(tex) == [[[r"c\&d", "0.2500"]]]
    assert all(rule in tex for rule in (r"\toprule", r"\midrule", r"\bottomrule"))
    assert tex.count("{") == tex.count("}")


def test_a_wide_table_is_dealt_into_panels_that_lose_no_cell():
    frame = pd.DataFrame(np.arange(120).reshape(3, 40) + 0.5).add_prefix("rival")
    frame.index = pd.MultiIndex.from_arrays([list("abc"), list("xyz")], names=["task", "method"])
    panels = rows_of(latex.latex(Table("Wide.", [frame]), "wide"))
    assert len(panels) > 1
    assert all([row[:2] for row in panel] == list(map(list, frame.index)) for panel in panels)
    values = np.hstack([[row[2:] for row in panel] for panel in panels]).astype(float)
    assert (values == frame.to_numpy()).all()


def test_a_table_without_rows_still_has_its_caption():
    tex = latex.latex(Table("Nothing was run.", [], "3.3"), "3_3")
    assert r"\textbf{Table 3.3.} Nothing was run." in tex and "begin{longtable}" not in tex


def chart(_):
    figure = Figure((2, 2), layout="constrained")
    figure.subplots().plot([0, 1], [0, 1], color="#D55E00", linewidth=4)
    return figure


@pytest.mark.parametrize(("name", "fonts"), [("quick", b"/Type3"), ("full", b"/FontFile2")])
def test_a_figure_repeats_byte_for_byte_and_its_pdf_is_vector(name, fonts, tmp_path, monkeypatch):
    item, profile = Item("folder/chart", chart), Profile(name, tmp_path)
    png, pdf = item(profile)
    assert (png, pdf) == (profile.figures / "folder/chart.png", png.with_suffix(".pdf"))
    first = png.read_bytes(), pdf.read_bytes()
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with mpl.rc_context({"font.size": 20, "figure.dpi": 72}):
        assert tuple(path.read_bytes() for path in item(profile)) == first
    assert fonts in first[1] and b"/Subtype /Image" not in first[1]
    with Image.open(png) as image:
        pixels = np.array(image.convert("RGB"), dtype=int).reshape(-1, 3)
    assert pixels[0].tolist() == [255] * 3
    assert np.abs(pixels - [0xD5, 0x5E, 0]).max(axis=1).min() <= 4
