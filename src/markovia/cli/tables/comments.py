"""Comment lines, one of which may hold the names of the columns."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import polars as pl

from markovia.cli.tables.names import are_numbered, count_matches, is_value, is_word
from markovia.cli.tables.numbers import SPREADSHEET_ERRORS
from markovia.cli.tables.options import NO_SEPARATOR, SEPARATORS
from markovia.cli.tables.shapes import value_columns

_MARK = r"^ *(?:[#%!@;]+|//+)"
_CELL_ERROR = r"^ *(?:#[^ ,;|\t]+[!?]|" + "|".join(map(re.escape, SPREADSHEET_ERRORS)) + ")"


class Comment(NamedTuple):
    """A comment line, split into cells."""

    line: int
    cells: list[str]


def are_marked(lines: pl.Series, separator: str | None = None) -> pl.Series:
    """Which lines start as comments do. A spreadsheet's #N/A does not, nor does an empty cell."""
    marked = lines.str.contains(_MARK)
    if not marked.any():
        return marked
    marked &= ~lines.str.contains(f"(?i){_CELL_ERROR}(?:$|[ ,;|\t])")
    return marked & ~lines.str.starts_with(separator) if separator not in (None, " ") else marked


def are_comments(lines: pl.Series, rows: pl.Series, separator: str) -> pl.Series:
    """Which rows are comments. A marked row that looks like the others, as #1 may, is data.

    `rows` has the cells of each row joined by `NO_SEPARATOR`, and `lines` the line it starts on.
    """
    marked = are_marked(lines, separator)
    others = [row.split(NO_SEPARATOR) for row in rows.filter(~marked).drop_nulls().head(50)]
    if not marked.any() or not others:
        return marked & rows.str.contains(f"{_MARK}(?: |$)").fill_null(False)
    if 0 in value_columns(others):  # a spreadsheet shows ##### for a number that does not fit
        return marked & ~rows.str.contains(f"^###+{NO_SEPARATOR}" if separator != " " else "^$")
    counts = rows.str.count_matches(NO_SEPARATOR, literal=True) + 1
    is_unlike = (counts != max(map(len, others[-5:]))) | rows.str.contains(f"{_MARK} ")
    return marked & is_unlike.fill_null(False)


def header_among(
    comments: Mapping[int, str], width: int, separator: str, wanted: Collection[str]
) -> Comment | None:
    """The comment that names `width` columns, as numpy.savetxt writes it.

    A comment that has wanted names is taken whatever its width, for the caller to check.
    """
    found = [
        Comment(line, cells)
        for line, text in comments.items()
        for cells in _splittings(text, separator)
    ]

    def merit(candidate: Comment) -> tuple[int, bool, int]:
        cells = candidate.cells
        return count_matches(cells, wanted), len(cells) == width, len(set(filter(is_word, cells)))

    if not found:
        return None
    best = max(found, key=merit)
    if count_matches(cells := best.cells, wanted):
        return best
    are_names = len(cells) == width and all(map(is_word, cells[1:])) and not is_value(cells[0])
    is_sentence = width == 1 and (" " in cells[0] or not is_word(cells[0]))
    return best if are_names and not is_sentence and not are_numbered(wanted) else None


def without_mark(name: str) -> str:
    """A name such as #chrom without the mark that makes its line a comment."""
    return re.sub(r"^(#+|//+)\s*", "", name) or name


def _splittings(comment: str, separator: str) -> list[list[str]]:
    """The ways to read a comment as cells. Its writer may not have used the data's separator."""
    text = re.sub(_MARK, "", comment).strip()
    ways = [text.split(None if own == " " else own) for own in (separator, *SEPARATORS.values())]
    if separator != " " and re.match(rf"#\s*{re.escape(separator)}|% ", comment):
        ways.append(comment.split(separator))  # the mark may be part of a name, as in "% change"
    return [[cell.strip(' \t,"') for cell in cells] for cells in ways if cells]
