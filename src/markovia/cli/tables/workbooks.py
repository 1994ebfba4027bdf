"""Take a sheet out of an Excel or OpenDocument workbook."""

import io
from collections.abc import Collection

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from markovia.cli.tables.grid import Grid
from markovia.cli.tables.header import TOP
from markovia.cli.tables.names import count_matches, loosely
from markovia.cli.tables.options import Reading


def read(source: str, content: bytes, wanted: Collection[str], reading: Reading) -> Grid:
    """The sheet that was asked for, or else the first with most of the wanted names, as a grid."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except CalamineError as error:
        raise ValueError(
            f"{source} cannot be read as a workbook ({error}); "
            "unpack it if it is an archive, or save it again as .xlsx without a password"
        ) from None
    names = [name for name in book.sheet_names if loosely(name) == loosely(reading.sheet or name)]
    if not names and reading.insists_on("sheet"):
        choices = ", ".join(map(repr, book.sheet_names))
        raise ValueError(f"{source} has no sheet {reading.sheet!r}; choose from {choices}")
    names = names or book.sheet_names
    sheet = _best_sheet(source, book, names, wanted)
    if len(names) > 1:
        reading.note(f"{source}: read sheet {sheet.name!r}; --sheet chooses another")
    if sheet.start is None:
        raise ValueError(f"{source} has no rows of data; check that it was saved in full")
    values = sheet.to_python()
    columns = [[*map(_as_text, column)] for column in zip(*values, strict=True)]
    cells = pl.DataFrame(columns, orient="col")
    if cells.width == 1:
        cells = cells.select(pl.all().replace("", None))
    rows = pl.int_range(cells.height, eager=True) + sheet.start[0] + 1
    return Grid(source, cells, rows, reading, unit="row")


def _best_sheet(
    source: str, book: CalamineWorkbook, names: list[str], wanted: Collection[str]
) -> CalamineSheet:
    """A sheet that cannot be read matters only if no other has what is wanted."""
    best, best_merit, failure = None, (-1, False), ""
    for name in names:
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        except CalamineError as error:
            failure = failure or f"sheet {name!r} cannot be read ({error})"
            continue
        top = [[*map(_as_text, row)] for row in sheet.to_python(nrows=TOP)]
        merit = max((count_matches(row, wanted) for row in top), default=0), len(top) > 5
        if merit > best_merit:
            best, best_merit = sheet, merit
        if merit == (len(set(map(loosely, wanted))), True):
            break
    if failure and (best is None or (wanted and not best_merit[0])):
        raise ValueError(f"{source}: {failure}; clear any stray cell far from its table")
    if best is None:
        raise ValueError(f"{source} has no sheets; check that it was saved in full")
    return best


def _as_text(value: object) -> str:
    """A stored 12.0 was typed as 12, and a stored 1.234 must not look like a typed thousand."""
    text = str(value)
    if not isinstance(value, float):
        return text
    return text + "0" if text[-4:-3] == "." and 1 <= abs(value) < 1000 else text.removesuffix(".0")
