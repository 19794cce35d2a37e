"""A drawing in points, measured before it is drawn, so that a layout can keep its parts apart.

x runs to the right and y down. On an Axes, text and lines scale with the drawing, so that what
is clear of overlap at one size is clear at every size.
"""

import os
import re
import textwrap
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from numpy.typing import ArrayLike

SIZE, SMALL = 9.0, 7.5
LEADING = 1.32
INK, GREY, RULE, PALE = "#1a1a1a", "#5c5c5c", "#dedede", "#f1f1f1"
# Okabe and Ito's palette, with a grey for its yellow, which fades on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
# On a screen, fitting glyphs to pixels can widen a text beyond its outline.
_SLACK = 1.07
_WIDE_GLYPH = "Wi"  # as wide as any one character
_BREAK = re.compile(r"(?<![<≤≥=\u00d7]) ")  # a sign stays on the line of its value

Line = tuple[str, float, bool, str]  # a text, its size, whether it is bold, and its colour


def _lacking(path: str, characters: set[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {character for character in characters if not font.get_char_index(ord(character))}


@lru_cache(maxsize=4096)
def _families(beyond_ascii: frozenset[str], preferred: tuple[str, ...]) -> tuple[str, ...]:
    """Return the user's font, and then installed fonts for the scripts that it lacks.

    matplotlib falls back along a list of families, but cannot find a font by its glyphs. Given
    every installed family, it logs a warning for each that has no bold face.
    """
    families, lacking = list(preferred), set(beyond_ascii)
    for family in preferred:
        lacking = _lacking(font_manager.findfont(FontProperties(family=[family])), lacking)
    installed = font_manager.fontManager.ttflist if lacking else []
    for font in sorted(installed, key=lambda font: (font.name != "DejaVu Sans", font.name)):
        regular = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        # matplotlib's list may still hold a font that has been removed.
        if lacking and regular and os.path.exists(font.fname):
            rest = _lacking(font.fname, lacking)
            families += [font.name] * (rest != lacking)
            lacking = rest
    return tuple(families)


def font(text: str, size: float, bold: bool = False) -> FontProperties:
    """Return the user's font, with others for any characters of a text that it lacks."""
    foreign = frozenset(character for character in text if not character.isascii())
    families = _families(foreign, tuple(rcParams["font.family"]))
    # Few fonts for other scripts have a bold face.
    bold = bold and len(families) == len(rcParams["font.family"])
    return FontProperties(family=list(families), size=size, weight="bold" if bold else "normal")


@lru_cache(maxsize=16384)
def _outline_width(text: str, bold: bool, preferred: tuple[str, ...]) -> float:
    """Measure a text of size 1. `preferred` keeps the widths of the user's fonts apart."""
    face = font(text, 10.0, bold)
    lacking = {character for character in text if not character.isascii()}
    for family in face.get_family() if lacking else ():
        lacking = _lacking(font_manager.findfont(FontProperties(family=[family])), lacking)
    # A browser may have a glyph that no font here has, so measuring one must not warn.
    text = text.translate(dict.fromkeys(map(ord, lacking), _WIDE_GLYPH))
    return text_to_path.get_text_width_height_descent(text, face, ismath=False)[0] / 10


def literal(text: str, size: float = 8.0) -> dict[str, Any]:
    """Return the style that draws a user's text as it is."""
    fonts = font(text.replace("\n", ""), size)
    return {"fontproperties": fonts, "parse_math": False, "usetex": False}


def text_width(text: str, size: float = SIZE, bold: bool = False) -> float:
    """Return the room that one line of text needs."""
    preferred = (*rcParams["font.family"], *rcParams["font.sans-serif"], *rcParams["font.serif"])
    return _SLACK * size * _outline_width(text, bold, preferred)


def wrap(text: str, characters: int, most_lines: int = 6) -> list[str]:
    """Break a text into lines. Of too many, keep the first few and the last."""
    lines = textwrap.wrap(text, characters, break_on_hyphens=False) or [""]
    return lines if len(lines) <= most_lines else [*lines[: most_lines - 1], "…" + lines[-1]]


def shortened(text: str, characters: int) -> str:
    """Cut the middle out of a long name, since names that begin alike tend to differ at the end."""
    end = characters // 3
    if len(text) <= characters:
        return text
    return f"{text[: characters - end - 1].rstrip()}…{text[len(text) - end :].lstrip()}"


def fill(
    text: str, width: float, size: float = SMALL, bold: bool = False, most_lines: int = 6
) -> list[str]:
    """Break a text into lines that fit a width in points. Of too many, cut out its middle."""

    def fits(line: str) -> bool:
        return len(line) < 2 or text_width(line, size, bold) <= width + 1e-6

    lines: list[str] = []
    for word in [text] if fits(text) else _BREAK.split(text):
        if lines and fits(longer := f"{lines[-1]} {word}"):
            lines[-1] = longer
            continue
        while not fits(word):
            cut = bisect_left(range(len(word)), True, key=lambda n: not fits(word[: n + 1]))
            lines.append(word[:cut])
            word = word[cut:]
        lines.append(word)
    if len(lines) <= most_lines or len(text) < 4:
        return lines
    characters = min(sum(map(len, lines[:most_lines])) + len(lines[most_lines]), len(text)) - 2
    return fill(shortened(text, characters), width, size, bold, most_lines)


def fill_both(first: str, second: str, width: float, size: float = SMALL) -> list[str]:
    """Break two texts into lines, and between the two if that takes no more."""
    first_lines, second_lines, together = (
        fill(text, width, size, most_lines=40) for text in (first, second, f"{first} {second}")
    )
    apart = first_lines + second_lines
    return apart if len(apart) <= len(together) else together


def packed(phrases: list[str], width: float) -> list[str]:
    """Set phrases in small type, as many on a line as fit whole."""
    lines: list[str] = []
    whole = False
    for phrase in phrases:
        if whole and text_width(longer := f"{lines[-1]}; {phrase}", SMALL) <= width:
            lines[-1] = longer
        else:
            start, bracket, aside = phrase.rpartition(" (")
            pieces = (
                fill_both(start, f"({aside}", width)
                if bracket
                else fill(phrase, width, most_lines=40)
            )
            lines += pieces
            whole = len(pieces) == 1
    return lines


def size_in_points(ax: Axes) -> np.ndarray:
    """Return the width and height of an Axes."""
    return np.array([ax.bbox.width, ax.bbox.height]) * 72 / ax.figure.dpi


@dataclass
class Drawing:
    """Texts, lines and filled shapes inside a box of `width` by `height` points."""

    width: float = 0.0
    height: float = 0.0
    texts: list[tuple[float, float, str, dict[str, Any]]] = field(default_factory=list)
    lines: list[tuple[np.ndarray, str, float]] = field(default_factory=list)
    shapes: list[tuple[np.ndarray, str, float]] = field(default_factory=list)

    def text(
        self,
        x: float,
        top: float,
        text: str,
        size: float = SIZE,
        bold: bool = False,
        colour: str = INK,
        align: str = "left",
    ) -> None:
        """Write one line, in the strip from `top` to `top + LEADING * size`."""
        style = {"fontproperties": font(text, size, bold), "color": colour, "ha": align}
        self.texts.append((x, top + 0.98 * size, text, style))

    def line(self, x: ArrayLike, y: ArrayLike, colour: str = GREY, width: float = 0.7) -> None:
        """Join points by a line."""
        self.lines.append((np.column_stack(np.broadcast_arrays(x, y)), colour, width))

    def shape(self, x: ArrayLike, y: ArrayLike, colour: str, alpha: float = 1.0) -> None:
        """Fill a polygon."""
        self.shapes.append((np.column_stack([x, y]), colour, alpha))

    def box(
        self, left: float, top: float, right: float, bottom: float, colour: str, alpha: float = 1.0
    ) -> None:
        """Fill a rectangle."""
        self.shape([left, right, right, left], [top, top, bottom, bottom], colour, alpha)

    def frame(self, colour: str, width: float = 0.7) -> None:
        """Outline the whole drawing."""
        right, bottom = self.width, self.height
        self.line([0, right, right, 0, 0], [0, 0, bottom, bottom, 0], colour, width)

    def place(self, other: "Drawing", left: float, top: float) -> None:
        """Copy another drawing into this one, which grows to hold it."""
        shift = np.array([left, top])
        self.texts += [(x + left, y + top, text, style) for x, y, text, style in other.texts]
        self.lines += [(points + shift, colour, width) for points, colour, width in other.lines]
        self.shapes += [(points + shift, colour, alpha) for points, colour, alpha in other.shapes]
        self.width = max(self.width, left + other.width)
        self.height = max(self.height, top + other.height)

    def above(self, other: "Drawing", gap: float = 0.0) -> "Drawing":
        """Add another drawing below this one, unless it is empty, and return this one."""
        if other.height:
            self.place(other, 0, self.height + gap)
        return self

    def draw(self, ax: Axes, most_scale: float) -> None:
        """Draw at the centre of an Axes, as large as fits but at most `most_scale` times."""
        room = size_in_points(ax)
        span = np.maximum([self.width, self.height], room / most_scale)
        left, top = ([self.width, self.height] - span) / 2
        ax.set(xlim=(left, left + span[0]), ylim=(top + span[1], top), aspect="equal")
        ax.set_axis_off()
        if self.shapes:
            polygons, colours, alphas = zip(*self.shapes, strict=True)
            fills = list(zip(colours, alphas, strict=True))
            # Snapped to pixels, a thin shape could vanish.
            shapes = PolyCollection(polygons, facecolors=fills, linewidths=0, snap=False)
            ax.add_collection(shapes, autolim=False)
        paths, colours, widths = zip(*self.lines, strict=True)
        lines = LineCollection(paths, colors=colours, capstyle="projecting", joinstyle="miter")
        ax.add_collection(lines, autolim=False)
        # A user's "$" or "\" is no formula.
        plain: dict[str, Any] = {"parse_math": False, "usetex": False, "in_layout": False}
        texts = [ax.text(x, y, text, **style, **plain) for x, y, text, style in self.texts]
        scaler = _Scaler(texts, lines, np.array(widths))
        ax.add_artist(scaler)
        ax.apply_aspect()
        scaler.rescale()


class _Scaler(Artist):
    """Drawn first, it resizes the text and lines to the size that the Axes has by then."""

    zorder = -1

    def __init__(self, texts: list[Text], lines: LineCollection, widths: np.ndarray) -> None:
        super().__init__()
        self._texts = [(text, float(text.get_fontsize())) for text in texts]
        self._lines, self._widths = lines, widths
        self.set_in_layout(False)

    def rescale(self) -> None:
        ax: Any = self.axes
        scale = size_in_points(ax)[0] / abs(ax.viewLim.width)
        self._lines.set_linewidth(list(self._widths * scale))
        spare = 0.5 * max(0.0, 1 - scale)  # pixels widen small glyphs the most
        for text, size in self._texts:
            text.set_fontsize(max(1.0, size * scale - spare))

    def draw(self, renderer: Any) -> None:
        self.rescale()


def paragraph(lines: list[Line], align: str = "center", pad: float = 0.0) -> Drawing:
    """Stack lines."""
    width = max((text_width(text, size, bold) for text, size, bold, _ in lines), default=0.0)
    drawing = Drawing(width + 2 * pad, pad / 2)
    for text, size, bold, colour in lines:
        x = drawing.width / 2 if align == "center" else pad
        drawing.text(x, drawing.height, text, size, bold, colour, align)
        drawing.height += LEADING * size
    drawing.height += pad / 2
    return drawing


def headed(
    lines: list[str], size: float, bold: bool, phrases: list[str], width: float, run_in: bool
) -> Drawing:
    """Set grey phrases under some lines. With `run_in`, the first may share a single line."""
    block = paragraph([(line, size, bold, INK) for line in lines], "left")
    if run_in and phrases and len(lines) == 1:
        first, gap = paragraph([(phrases[0], SMALL, False, GREY)], "left"), 2.0 if bold else 6.0
        if block.width + gap + first.width <= width:
            block.place(first, block.width + gap, 0.98 * (size - SMALL))
            phrases = phrases[1:]
    rest = [(line, SMALL, False, GREY) for line in packed(phrases, width)]
    return block.above(paragraph(rest, "left"))
