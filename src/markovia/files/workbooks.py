"""Take a sheet out of an Excel or OpenDocument workbook."""

import io
from collections.abc import Collection
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from markovia.files.names import TOP, count_matches, loosely
from markovia.files.table import Reading, Table


def read(source: str, content: bytes, wanted: Collection[str], reading: Reading) -> Table:
    """The sheet that was asked for, or else the first with most of the wanted names, as a grid."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [n for n in book.sheet_names if loosely(n) == loosely(reading.sheet or n)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except CalamineError as error:
        raise ValueError(
            f"{source} cannot be read as a workbook ({error}); "
            "unpack it if it is an archive, or save it again as .xlsx without a password"
        ) from None
    if not sheets:
        choices = ", ".join(map(repr, book.sheet_names))
        raise ValueError(f"{source} has no sheet {reading.sheet!r}; choose from {choices}")

    def merit(name: str) -> tuple[int, bool]:
        top = [[*map(_as_text, row)] for row in sheets[name].to_python(nrows=TOP)]
        return max((count_matches(row, wanted) for row in top), default=0), len(top) > 5

    name = max(sheets, key=merit)
    if len(sheets) > 1:
        reading.note(f"{source}: read sheet {name!r}; --sheet chooses another")
    sheet = sheets[name]
    if sheet.start is None:
        raise ValueError(f"{source} has no rows of data; check that it was saved in full")
    values = sheet.to_python()
    columns = [[*map(_as_text, column)] for column in zip(*values, strict=True)]
    cells = pl.DataFrame(columns, orient="col")
    if cells.width == 1:
        cells = cells.select(pl.all().replace("", None))
    rows = pl.int_range(cells.height, eager=True) + sheet.start[0] + 1
    return Table(source, cells, rows, reading, unit="row", separator="")


def _as_text(value: Any) -> str:
    """A stored 12.0 was typed as 12, and a stored 1.234 must not look like a typed thousand."""
    text = str(value)
    if not isinstance(value, float):
        return text
    return text + "0" if text[-4:-3] == "." and 1 <= abs(value) < 1000 else text.removesuffix(".0")
