"""Parquet, whose numbers and times keep their types."""

import io
import json

import numpy as np
import polars as pl

from markovia.cli.tables.names import inert
from markovia.cli.tables.options import Reading
from markovia.cli.tables.table import Table

_PERIOD = "pandas.period"
# A pandas Period counts its frequency's units from 1970. Here they are in Polars' terms.
_PERIODS = {"Y": "y", "A": "y", "Q": "q", "M": "mo", "D": "d", "h": "h", "min": "m"}

if pl.get_extension_type(_PERIOD) is None:  # Polars 1 would otherwise drop the frequency
    pl.register_extension_type(_PERIOD, pl.Extension)


class TypedTable(Table):
    """`cells` has the file's own types. Only a column of text is parsed."""

    def text(self, name: str, rows: np.ndarray | None = None) -> pl.Series:
        column = super().text(name, rows)
        if column.dtype == pl.Time:
            return column.dt.to_string("%T%.f")
        return column.cast(pl.String)

    def holds_numbers(self, name: str) -> bool:
        return self.cells[self.find(name)].dtype.is_numeric() or super().holds_numbers(name)

    def numbers(self, name: str) -> pl.Series:
        column = self.cells[self.find(name)].alias(name)
        if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            return super().numbers(name)
        values = self._without_codes(column if column.dtype == pl.Float32 else column.cast(float))
        if values.is_infinite().any() and "inf" not in self.reading.missing:
            self.refuse(name, values.is_infinite(), "give a number of ordinary size")
        return values

    def times(self, name: str, *, local: bool = False) -> pl.Series:
        times = self.cells[self.find(name)].alias(name)
        if isinstance(times.dtype, pl.Datetime):
            is_in_zone = times.dtype.time_zone and not local
            times = times.dt.convert_time_zone("UTC") if is_in_zone else times
            times = times.dt.replace_time_zone(None)
        elif times.dtype == pl.Date:
            times = times.cast(pl.Datetime("us"))
        elif times.dtype.is_integer():
            times = times.cast(pl.Int64, strict=False)
        elif times.dtype.is_numeric():
            times = self.numbers(name)
        else:
            return super().times(name, local=local)
        self._require_times(name, times)
        return times


def read(source: str, content: bytes, reading: Reading) -> TypedTable:
    """All the columns but those that are nested or binary."""
    try:
        frame = pl.read_parquet(io.BytesIO(content))
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{source} is damaged Parquet ({error}); write it again") from None
    columns = [_plain(column) for column in frame.rename(inert)]
    cells = pl.DataFrame([c for c in columns if not c.dtype.is_nested() and c.dtype != pl.Binary])
    if cells.is_empty():
        raise ValueError(f"{source} has no rows of data; check that it was saved in full")
    rows = pl.int_range(1, len(cells) + 1, eager=True)
    return TypedTable(source, cells, rows, reading, unit="row")


def _plain(column: pl.Series) -> pl.Series:
    """Periods as their first moments, durations as seconds, and empty texts as null."""
    kind = column.dtype
    if isinstance(kind, pl.BaseExtension):
        column = column.ext.storage()
        if kind.ext_name() == _PERIOD:
            frequency = json.loads(kind.ext_metadata() or "{}").get("freq", "")
            if unit := _PERIODS.get(frequency.removesuffix("-DEC")):
                origin = pl.datetime(1970, 1, 1) if unit in ("h", "m") else pl.date(1970, 1, 1)
                offsets = column.cast(pl.String) + unit
                starts = pl.select(origin.dt.offset_by(pl.lit(offsets))).to_series()
                return starts.alias(column.name)
    if column.dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    return column.replace("", None) if column.dtype == pl.String else column
