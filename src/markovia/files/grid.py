"""Cut the table out of a grid of cells that may also hold a title, units, totals and footnotes."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import zip_longest

import polars as pl

from markovia.files.names import TOP, Row, count_matches, find_header, inert, is_word
from markovia.files.table import Table

_TOTAL = r"(?i)((grand|sub) ?)?(totals?|sum|summe|gesamt|totale|totaal|average|mean)\b.{0,12}"


def trimmed(grid: Table, wanted: Collection[str]) -> Table:
    """The rows of data, under their names.

    In `grid` an empty cell is "", and one that its line does not reach is null.
    """
    cells = grid.cells.select(pl.all().str.strip_chars(" \t\r\n\0\xa0\u200b\ufeff"))
    top = cells.head(TOP).rows()
    header = find_header(top, wanted)
    filled = cells.select(pl.any_horizontal(pl.all().fill_null("") != "")).to_series()
    if cells.width == 1:  # `""` is how a writer spells a lone missing value
        filled = cells.to_series().is_not_null()
    rows = filled.arg_true()
    rows = rows if header is None else rows.filter(rows > header)
    if rows.is_empty():
        raise ValueError(f"{grid.source} has no rows of data; check that it was saved in full")

    def skip(row: int, what: str) -> None:
        grid.reading.note(f"{grid.source}, {grid.place(row)}: skipped {what}")

    if header is not None and not count_matches(top[header], wanted):
        names = filter(None, top[header])
        if all(map(is_word, filter(None, cells.row(rows[-1])))):  # which might all be data
            grid.reading.note(f"{grid.source}: took {', '.join(names)!r:.60} for the header")
    if header is not None and _is_units([cells.row(row) for row in rows[:20]]):
        skip(rows[0], "a row of units")
        rows = rows[1:]
    while len(rows) > 1 and (what := _as_footer(cells.row(rows[-1]), cells.row(rows[0]))):
        skip(rows[-1], what)
        rows = rows[:-1]
    if (holes := rows.diff() > 1).any():
        skip(rows[holes.arg_true()[0] - 1] + 1, "an empty row, and any others like it")

    short = cells[rows, sum(name is not None for name in top[header or 0]) - 1].is_null()
    if short.any() and top[header or 0][-1]:
        place = f"{grid.source}, {grid.place(rows[short.arg_true()[0]])}"
        grid.reading.note(f"{place}: the row ends early, so its last values count as missing")

    body = replace(grid, cells=cells[rows], lines=grid.lines.gather(rows))
    return named(body, [""] * cells.width if header is None else top[header])


def named(body: Table, header: Row) -> Table:
    """Give the columns their names, and leave out those with neither a name nor a value."""
    names, columns = list[str](), []
    absent = pl.repeat(None, len(body.lines), dtype=pl.String, eager=True)
    for number, (name, cells) in enumerate(zip_longest(header, body.cells), 1):
        column = absent if cells is None else cells.replace("", None)
        if name is None and column.count():
            raise ValueError(
                f"{body.source}, {body.place(column.is_not_null().arg_true()[0])}: there are more "
                f"cells than column names; put quotes around a value that holds {body.separator!r}"
            )
        if name or column.count():
            name = inert(name or f"column{number}")
            while name in names:
                name += " (again)"
            names.append(name)
            columns.append(column.alias(name))
    return replace(body, cells=pl.DataFrame(columns))


def _is_units(rows: list[Row]) -> bool:
    """Whether the first row has no value, but words above every column of numbers that it fills."""

    def is_value(cell: str | None) -> bool:
        return bool(cell and re.search(r"\d", cell)) and not is_word(cell)

    if len(rows) < 3 or any(map(is_value, rows[0])):
        return False
    return any(
        (is_word(first) or re.search("[%$€£¥°]", first or ""))
        and not re.match(r"[-+]?\d|.* [-+]?\d", first)  # a bad value, which is refused later
        and any(map(is_value, rest))
        and not any(map(is_word, rest))
        for first, *rest in zip(*rows, strict=True)
    )


def _as_footer(row: Row, first: Row) -> str | None:
    """What the last row is, if it is not data."""
    label, *others = [cell for cell in row if cell] or [""]
    if re.fullmatch(_TOTAL, label) and others and not all(map(is_word, others)):
        return "a row of totals"
    is_alone = len(row) > 1 and not others and label == row[0]
    if is_alone and is_word(label) and (not is_word(first[0]) or " " in label):
        return "a footnote"
    return None
