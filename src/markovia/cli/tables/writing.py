"""Write results as CSV or TSV that is safe to open in a spreadsheet."""

from typing import TextIO

import polars as pl

_FORMULA = r"^\s*[=@]|^\s*[-+].*[^\d\s.,'’%$€£¥eE+-]|^\s*[-+].*[^eE][-+]\d|^[\t\r]"
_BLOCK = 100_000  # rows turned into text at a time


def write_table(
    frame: pl.DataFrame, file: TextIO, *, separator: str = ",", header: bool = True
) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    names = _escaped(pl.Series(frame.columns))
    frame = pl.DataFrame(
        (_escaped(column.cast(str)) if column.dtype in (pl.String, pl.Enum) else column).alias(name)
        for name, column in zip(names, frame, strict=True)
    )
    for start in range(0, len(frame) or 1, _BLOCK):
        block = frame.slice(start, _BLOCK)
        file.write(block.write_csv(separator=separator, include_header=header and not start))
    file.flush()


def _escaped(cells: pl.Series) -> pl.Series:
    return ("'" + cells).zip_with(cells.str.contains("(?s)" + _FORMULA).fill_null(False), cells)
