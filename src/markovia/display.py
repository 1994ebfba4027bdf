"""Tables for a terminal and for a notebook. Users' names are escaped in both."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np


class Text(str):
    """A string that a prompt or a notebook shows as it would print."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def label(name: object) -> str:
    """A user's name on one line, without control characters, and visible even if it is blank."""
    text = str(name)
    return text if text.isprintable() and text.strip() else repr(text)


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """The first column stands to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )


def html_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""

    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows[1:])
    return f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>"


def html_lines(lines: Iterable[str]) -> str:
    """A paragraph."""
    return "<p>" + "<br>".join(map(escape, lines)) + "</p>"


def show(value: object) -> str:
    """A value on one line, cut short if it is long."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        text = np.array2string(
            value, separator=", ", threshold=64, formatter={"float": "{:.6g}".format}
        )
        return " ".join(text.split())
    if isinstance(value, list | tuple) and len(value) > 12:
        return f"{list(value[:6])!r:.200}"[:-1] + ", ...]"
    return repr(value)
