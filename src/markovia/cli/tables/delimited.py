"""Split CSV, TSV and their relatives into cells."""

import csv
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from markovia.cli.tables import comments, dialect
from markovia.cli.tables.grid import Grid
from markovia.cli.tables.header import TOP
from markovia.cli.tables.names import are_numbered, count_matches, is_value, is_word, numbered
from markovia.cli.tables.numbers import is_number
from markovia.cli.tables.options import NO_SEPARATOR, Reading

MOST_CELLS = 2 * 10**9


class Records(NamedTuple):
    """The rows of a text."""

    joined: pl.Series  # each one's cells with `NO_SEPARATOR` between them; null for a blank line
    numbers: pl.Series  # of the lines on which they start
    separator: str
    is_quoted: bool


def read(source: str, text: str, wanted: Collection[str], reading: Reading) -> Grid:
    """All the lines of a text as a grid."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = pl.Series(text.rstrip("\n").split("\n"), dtype=pl.String)
    for end in (0, len(lines) - 1):
        if lines[end].startswith("```"):  # copied from a page of Markdown
            lines[end] = ""
    separator = dialect.find_separator(lines, wanted, reading)
    numbers = pl.int_range(1, len(lines) + 1, eager=True)
    if series := _series_on_one_line(lines, separator, wanted):
        items = pl.int_range(1, len(series) + 1, eager=True)
        grid = as_grid(source, Records(pl.Series(series), items, separator, False), reading)
        return replace(grid, unit="item", separator=separator.replace(" ", NO_SEPARATOR))

    rows = rows_of(source, lines, numbers, separator)
    remarks = {}
    lines = lines.gather(rows.numbers - 1) if rows.is_quoted else lines
    if (is_comment := comments.are_comments(lines, rows.joined, separator)).any():
        early = is_comment.arg_true().head(50 * TOP)
        remarks = dict(zip(rows.numbers[early], lines[early], strict=True))
        kept = ~is_comment
        rows = rows._replace(joined=rows.joined.filter(kept), numbers=rows.numbers.filter(kept))
    return replace(as_grid(source, rows, reading), comments=remarks)


def rows_of(source: str, lines: pl.Series, numbers: pl.Series, separator: str) -> Records:
    """The rows in lines that have these numbers."""
    is_quoted = dialect.has_quoted_cells(lines, separator)
    if is_quoted:
        joined, starts = _unquoted(source, lines, numbers, separator)
        lines, numbers = lines.gather(starts), numbers.gather(starts)
    elif separator == " ":
        joined = lines.str.strip_chars().str.replace_all("[ \t]+", NO_SEPARATOR)
    else:
        joined = lines.str.replace_all(separator, NO_SEPARATOR, literal=True)
    is_blank = lines.str.strip_chars(" ") == ""
    return Records(joined.set(is_blank, None), numbers, separator, is_quoted)


def as_grid(source: str, rows: Records, reading: Reading) -> Grid:
    """The cells of the rows. Where a row is shorter than others, its last cells are null."""
    counts = rows.joined.str.count_matches(NO_SEPARATOR, literal=True).fill_null(0)
    width = int(counts.to_numpy().max(initial=0)) + 1
    if width * len(counts) > MOST_CELLS:
        raise ValueError(
            f"{source} has {len(counts):,} lines of up to {width:,} cells, but the "
            f"limit is {MOST_CELLS:,} cells; keep only the columns that you need"
        )
    cells = rows.joined.str.split_exact(NO_SEPARATOR, width - 1).struct.unnest()
    return Grid(
        source, cells, rows.numbers, reading, separator=rows.separator, is_quoted=rows.is_quoted
    )


def _unquoted(
    source: str, lines: pl.Series, numbers: pl.Series, separator: str
) -> tuple[pl.Series, list[int]]:
    """The rows with their cells joined, and the index of the line on which each starts."""
    reader = dialect.unquoted((lines + "\n").to_list(), separator, strict=True)
    rows, starts = [], [0]
    try:
        for row in reader:
            rows.append(NO_SEPARATOR.join(row))
            starts.append(reader.line_num)  # type: ignore[attr-defined]
    except csv.Error:
        raise ValueError(
            f"{source}, line {numbers[starts[-1]]}: a quoted value does not end where its cell "
            'does; close the quote, and write any quote inside it twice ("")'
        ) from None
    return pl.Series(rows, dtype=pl.String), starts[:-1]


def _series_on_one_line(lines: pl.Series, separator: str, wanted: Collection[str]) -> list[str]:
    """The values of a text that has them all on one line, after their name if they have one."""
    if len(lines) > TOP or are_numbered({*wanted} - {numbered(0)}):
        return []
    is_comment = comments.are_marked(lines, separator)
    filled = lines.filter(~is_comment & (lines.str.strip_chars() != ""))
    if len(filled) not in (1, 2):
        return []
    *title, line = filled
    if separator == NO_SEPARATOR:  # which a name on a line of its own suggests
        separator = dialect.find_separator(filled.tail(1), (), Reading())
    cells = next(dialect.unquoted([line.strip().strip("[]")], separator), [])
    remarks = dict(enumerate(lines.filter(is_comment)))
    if len(cells) < 2 or comments.header_among(remarks, len(cells), separator, ()):
        return []
    if title:
        is_name = is_word(title[0]) and separator not in title[0]
        is_series = is_name and len(cells) > 2 and not is_number(line) and _are_alike(cells)
    elif is_word(cells[0]) and is_number(cells[1]):  # a few numbers after a label may be a row
        is_wanted = count_matches(cells[:1], wanted) > 0
        is_series = _are_alike(cells[1:]) and (len(cells) > 4 or is_wanted)
    else:  # words that all differ may be a header
        is_series = _are_alike(cells) and (not is_word(cells[0]) or len(set(cells)) < len(cells))
    return [*title, *cells] if is_series else []


def _are_alike(cells: list[str]) -> bool:
    """Whether the first cells, missing values aside, are all numbers or all words."""
    present = [cell.strip() for cell in cells[:20] if is_word(cell) or is_value(cell)]
    return all(map(is_number, present)) or all(map(is_word, present))
