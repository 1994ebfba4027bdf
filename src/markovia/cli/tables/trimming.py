"""Cut the table out of a grid that may also hold totals, footnotes and other tables."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile

import polars as pl

from markovia.cli.tables import conventions
from markovia.cli.tables.grid import Grid, Header, named
from markovia.cli.tables.names import Row, is_value, is_word
from markovia.cli.tables.preamble import read_header
from markovia.cli.tables.shapes import extent, reach, value_columns
from markovia.cli.tables.table import Table

_TOTAL = r"(?i)((grand|sub) ?)?(totals?|sum|summe|gesamt|totale|totaal|average|mean)\b.{0,12}"


def trimmed(grid: Grid, wanted: Collection[str]) -> Table:
    """The rows of data, under their names."""
    cells = grid.cells.select(pl.all().str.strip_chars(" \t\r\n\0\xa0\u200b\ufeff"))
    grid = replace(grid, cells=cells)
    header = read_header(grid, wanted)
    filled = cells.select(pl.any_horizontal(pl.all().fill_null("") != "")).to_series()
    if cells.width == 1:  # `""` is how a writer spells a lone missing value
        filled = cells.to_series().is_not_null()
    rows = filled.arg_true()
    rows = rows.filter(rows >= header.data)
    if rows.is_empty():
        raise ValueError(f"{grid.source} has no rows of data; check that it was saved in full")

    rows = _first_table(grid, rows, header)
    while len(rows) > 1 and (what := _as_footer(cells.row(rows[-1]), cells.row(rows[0]))):
        grid.skip(rows[-1], what)
        rows = rows[:-1]
    _check_short_rows(grid, rows, header)
    _note_comments(grid, rows)

    blocks = (~filled).cum_sum().gather(rows).rle_id() + 1
    body = Table(
        grid.source, cells[rows], grid.lines[rows], grid.reading, grid.unit, grid.separator
    )
    table = named(replace(body, blocks=blocks if blocks[-1] > 1 else None), header)
    if not table.names:
        raise ValueError(f"{grid.source} has no values; check that it was saved in full")
    return table if any(header.names) else conventions.recognised(table)


def _first_table(grid: Grid, rows: pl.Series, header: Header) -> pl.Series:
    """The rows above the title or header of any other table, without repeats of this header."""
    valued = value_columns(grid.cells[rows[:20]].rows())
    # In a single column of words, the name may well be one of the words.
    repeats = _repeats(grid, rows, header) if valued or grid.cells.width > 1 else rows.clear()
    for start in _breaks(grid, rows, valued, repeats):
        if (other := _next_header(grid, rows[start:], valued, repeats)) is not None:
            grid.reading.note(
                f"{grid.source}: read the first table, which ends at "
                f"{grid.place(rows[start - 1])}; --header {grid.lines[other]} reads the next"
            )
            rows = rows[:start]
            break
    repeats = repeats.filter(repeats <= rows[-1])
    if 0 < len(repeats) < len(rows):
        grid.skip(repeats[0], "a repeat of the header, and any others like it")
        rows = rows.filter(~rows.is_in(repeats.implode()))
    return rows


def _repeats(grid: Grid, rows: pl.Series, header: Header) -> pl.Series:
    """The rows that start with the same names as the header."""
    pairs = [pair for pair in zip(grid.cells.columns, header.cells, strict=False) if pair[1]]
    if not pairs:
        return rows.clear()
    is_same = pl.all_horizontal(pl.col(column) == name for column, name in pairs[:3])
    return rows.filter(grid.cells.select(is_same.fill_null(False)).to_series().gather(rows))


def _breaks(grid: Grid, rows: pl.Series, valued: list[int], repeats: pl.Series) -> list[int]:
    """The places in `rows` where text may interrupt the values in the `valued` columns.

    That is after an empty row, on a line with a single cell, and just above a repeated header.
    """
    if not valued:
        return []
    is_break = rows.diff() > 1
    if grid.cells.width > 1:
        is_break |= grid.cells.to_series(1).is_null().gather(rows)
    if len(repeats):
        is_break |= rows.is_in(repeats.implode()).shift(-1)
    places = is_break.slice(1).arg_true() + 1
    has_value = pl.any_horizontal(pl.all().str.contains(r"^\P{L}*\d\P{L}*$").fill_null(False))
    is_data = grid.cells[rows.gather(places), valued].select(has_value).to_series()
    return places.filter(~is_data).head(1000).to_list()


def _next_header(grid: Grid, rows: pl.Series, valued: list[int], repeats: pl.Series) -> int | None:
    """The header of another table, if these rows start with it or with its title."""

    def is_text(row: int) -> bool:
        return not any(is_value(grid.cells[row, place]) for place in valued)

    text = {row: grid.cells.row(row) for row in takewhile(is_text, rows.head(20))}
    if len(text) in (0, len(rows)):  # data, or footnotes
        return None
    named_rows = [row for row, cells in text.items() if _has_names(cells, valued) or row in repeats]
    if named_rows:
        header = next((row for row in named_rows if row in repeats), named_rows[0])
        is_titled = any(row < header and is_word(cells[0]) for row, cells in text.items())
        # Without a title, one word could be a bad value, and under the same header a table goes on.
        if is_titled or (len(valued) > 1 and header not in repeats):
            return header

    title = text[rows[0]]
    is_stray = 0 in valued or (reach(title) == 1 and grid.cells.width > 2 and " " in title[0])
    if extent(title) == 1 < grid.cells.width and is_word(title[0]) and is_stray:
        raise ValueError(
            f"{grid.source}, {grid.place(rows[0])}: {title[0]!r:.60} is neither data nor the "
            "title of another table; remove it, or make it a comment with #"
        )
    return None


def _has_names(row: Row, valued: list[int]) -> bool:
    """Whether a row has a different word in each of the `valued` columns, or all but the first."""
    cells = [row[place] for place in valued if place or row[0]]
    is_title = extent(row) == 1 < len(row)
    return all(map(is_word, cells)) and len(set(cells)) == len(cells) and not is_title


def _check_short_rows(grid: Grid, rows: pl.Series, header: Header) -> None:
    first = grid.cells.row(rows[0])
    names = header.names if any(header.names) else first
    short = grid.cells[rows, min(reach(names), grid.cells.width) - 1].is_null()
    if not short.any() or not names[reach(names) - 1]:
        return
    row = rows[short.arg_true()[0]]
    place = f"{grid.source}, {grid.place(row)}"
    if grid.separator == " " and row != rows[-1]:
        raise ValueError(f"{place}: between spaces it is unclear which value is missing; write NA")
    grid.reading.note(f"{place}: the row ends early, so its last values count as missing")


def _note_comments(grid: Grid, rows: pl.Series) -> None:
    """Remark on a comment among the rows that may be one of them, since it has their separator."""
    first, last = grid.lines[rows[0]], grid.lines[rows[-1]]
    for line, text in grid.comments.items():
        if first < line < last and (str(grid.separator) in text or grid.cells.width == 1):
            grid.reading.note(f"{grid.source}, line {line}: skipped a comment, and any others")
            return


def _as_footer(row: Row, first: Row) -> str | None:
    """What the last row is, if it is not data."""
    label, *others = [cell for cell in row if cell] or [""]
    if re.fullmatch(_TOTAL, label) and any(map(is_value, others)):
        return "a row of totals"
    is_alone = len(row) > 1 and not others and label == row[0]
    if is_alone and is_word(label) and (not is_word(first[0]) or " " in label):
        return "a footnote"
    return None
