"""The remarks under a tree. A note knows where it names a column or a label, so they can change."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from annealtree.explain.words import visible
from annealtree.tables.column import listed
from annealtree.tables.schema import Schema

COLUMN, QUOTED_COLUMN, LABEL = "column", "quoted column", "label"
_MOST_LISTED = 5


class Mention(NamedTuple):
    """`note[start:end]` names the column, or the class or treatment, at `position`."""

    start: int
    end: int
    kind: str
    position: int


class Note(str):
    """Text with its `mentions`. Build it with `joined`, since operators on strings lose them."""

    mentions: tuple[Mention, ...]

    def __new__(cls, text: str, mentions: Iterable[Mention] = ()) -> "Note":
        """Mark some text. The mentions are in order, and do not overlap."""
        note = super().__new__(cls, text)
        note.mentions = tuple(mentions)
        return note


def mentions_in(text: str) -> tuple[Mention, ...]:
    """Return the mentions of a note; plain text has none."""
    return text.mentions if isinstance(text, Note) else ()


def joined(parts: Iterable[str], between: str = " ") -> Note:
    """Join the texts and notes that are not empty."""
    text, mentions = "", list[Mention]()
    for part in filter(None, parts):
        text += between * bool(text)
        at = len(text)
        mentions += [m._replace(start=at + m.start, end=at + m.end) for m in mentions_in(part)]
        text += part
    return Note(text, mentions)


def phrase(*parts: str) -> Note:
    """Join texts and notes with nothing between them."""
    return joined(parts, "")


def _mention(text: str, kind: str, position: int) -> Note:
    return Note(text, [Mention(0, len(text), kind, int(position))] if text else [])


def column_name(schema: Schema, feature: int) -> Note:
    """Name a column, without quotes."""
    return _mention(schema[feature].name, COLUMN, feature)


def listed_columns(schema: Schema, features: Sequence[int]) -> Note:
    """Quote the first few columns' names, as `listed` does."""
    names = (_mention(repr(schema[j].name), QUOTED_COLUMN, j) for j in features[:_MOST_LISTED])
    more = len(features) - _MOST_LISTED
    return phrase(joined(names, ", "), f" and {more:,} more" * (more > 0))


def label_name(labels: Any, position: int) -> Note:
    """Quote one of the classes or treatments."""
    return _mention(listed([labels[position]]), LABEL, position)


def reworded(note: str, old: str, new: str) -> str:
    """Replace some words that name no column or label, if the note has them."""
    if (at := note.find(old)) < 0:
        return note
    shift = len(new) - len(old)
    mentions = [
        m._replace(start=m.start + shift, end=m.end + shift) if m.start > at else m
        for m in mentions_in(note)
    ]
    return Note(note.replace(old, new, 1), mentions)


def renamed(note: str, columns: Mapping[int, str], labels: Mapping[int, str]) -> str:
    """Return a note's text, with new names for some columns and labels, given by position."""
    text, done = "", 0
    for start, end, kind, position in mentions_in(note):
        if (name := (labels if kind == LABEL else columns).get(position)) is not None:
            text += note[done:start] + (repr(name) if kind == QUOTED_COLUMN else visible(name))
            done = end
    return text + note[done:]


def read_note(text: str, saved: Any, schema: Schema, n_labels: int) -> Note:
    """Rebuild a note from its text and its mentions as lists, or raise ValueError or TypeError."""
    note, done = Note(text, [Mention(*fields) for fields in saved]), 0
    for start, end, kind, position in note.mentions:
        count = {COLUMN: len(schema), QUOTED_COLUMN: len(schema), LABEL: n_labels}.get(kind, 0)
        whole = all(type(number) is int for number in (start, end, position))
        if not (whole and done <= start < end <= len(text) and 0 <= position < count):
            raise ValueError("a mention does not fit its note")
        done = end
    return note
