"""Tables for a terminal and for a notebook. Users' names are escaped in both."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from markovia.model import HMM

_MOST_STATES = 12


class Text(str):
    """A string that a prompt or a notebook shows as it would print."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def label(name: Any) -> str:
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


def model_html(model: "HMM") -> str:
    """The chain as a table, and the rest as it prints."""
    names = [label(name) for name in model.states[:_MOST_STATES]]
    driven = hasattr(model.transition, "coefficients")
    rows = [["state", "initial", *(f"to {name}" for name in names if not driven)]]
    for k, name in enumerate(names):
        moves = () if driven else model.transition[k, :_MOST_STATES]
        rows.append([name, *(f"{p:.4g}" for p in (model.initial[k], *moves))])
    is_cut = model.n_states > len(names)
    lines = [f"The first {len(names)} of {model.n_states:,} states."] if is_cut else []
    lines += [repr(model.transition)] * driven + [repr(model.emission)]
    return html_table(rows) + html_lines(lines)


def show(value: Any) -> str:
    """A value on one line, cut short if it is long."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        text = np.array2string(
            value, separator=", ", threshold=64, formatter={"float": "{:.6g}".format}
        )
        return " ".join(text.split())
    if isinstance(value, list | tuple) and len(value) > 12:
        return f"{list(value[:6])!r:.200}"[:-1] + ", ...]"
    return repr(value)
