"""Put a tree's data in one file with the page's markup, style and scripts.

A user's text reaches the page only as JSON, which the scripts show as text and never as markup.
"""

import base64
import hashlib
import html
import json
from importlib.resources import files
from string import Template

from annealtree.explain import words
from annealtree.explain.page.data import page_data
from annealtree.explain.view import TreeView

_SCRIPTS = ("shared.js", "route.js", "fields.js", "questions.js", "tree.js")


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def export_html(view: TreeView, title: str | None = None) -> str:
    """Write the page. It is all ASCII, so it survives being saved in any encoding."""
    if title is not None and not isinstance(title, str):
        raise TypeError(f"title must be text, not {title!r}.")

    def read(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="ascii")

    script, style = '"use strict";\n' + "\n".join(map(read, _SCRIPTS)), read("page.css")
    data = json.dumps(page_data(view), allow_nan=False, separators=(",", ":"))
    heading = html.escape(words.visible(title or "Decision tree"))
    return Template(read("page.html")).substitute(
        title=heading.encode("ascii", "xmlcharrefreplace").decode(),
        data=data.replace("<", "\\u003c"),  # so that no text can end the element
        script=script,
        script_digest=_digest(script),
        style=style,
        style_digest=_digest(style),
    )
