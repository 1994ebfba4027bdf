"""The tables of several files, one below another. Each is still read in its own way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from markovia.checks import Integers
from markovia.cli.tables.table import Table


@dataclass(frozen=True)
class Stack(Table):
    """`cells` has the text of all the parts, after a column that names each row's file.

    Attributes
    ----------
    bounds : ndarray, (parts + 1,)
        Each part's first row, then the number of rows.
    """

    parts: Sequence[Table] = field(kw_only=True)
    bounds: Integers = field(kw_only=True)

    @property
    def file_column(self) -> str:
        """The name of the column that names each row's file."""
        return self.names[0]

    def place(self, row: int) -> str:
        number = self._part_of(row)
        return self.parts[number].place(row - int(self.bounds[number]))

    def source_of(self, row: int) -> str:
        return self.parts[self._part_of(row)].source

    def holds_numbers(self, name: str) -> bool:
        if not self._is_from_parts(name):
            return False
        return 2 * sum(len(part) for part in self.parts if part.holds_numbers(name)) > len(self)

    def words(self, name: str) -> pl.Series:
        if not self._is_from_parts(name):
            return super().words(name)
        return self._joined(name, lambda part: part.words(name))

    def numbers(self, name: str) -> pl.Series:
        return self._joined(name, lambda part: part.numbers(name))

    def times(self, name: str, *, local: bool = False) -> pl.Series:
        return self._joined(name, lambda part: part.times(name, local=local))

    def _is_from_parts(self, name: str) -> bool:
        return any(part.has(name) for part in self.parts) or not self.has(name)

    def _joined(self, name: str, read: Callable[[Table], pl.Series]) -> pl.Series:
        columns = [read(part).alias(name) for part in self.parts]
        for part, column in zip(self.parts, columns, strict=True):
            if column.dtype.is_temporal() != columns[0].dtype.is_temporal():
                files = f"{self.parts[0].source} and {part.source}"
                raise ValueError(
                    f"column {name!r} has dates in only one of {files}; make them alike"
                )
        if any(column.dtype == pl.Datetime("ns") for column in columns):
            columns = [column.dt.cast_time_unit("ns") for column in columns]
        return pl.concat([column.to_frame() for column in columns], how="vertical_relaxed")[name]

    def _part_of(self, row: int) -> int:
        return int(self.bounds.searchsorted(row, "right")) - 1


def stacked(source: str, parts: Sequence[Table]) -> Stack:
    """Columns are matched by name, and spelled as in the first file."""
    first, label = parts[0], "file"
    while any(part.has(label) for part in parts):
        label = f"source_{label}"
    frames, blocks = [], [pl.Series([0], dtype=pl.UInt32)]
    for part in parts:
        columns = {label: pl.repeat(part.source, len(part), eager=True)}
        for name in part.names:
            is_respelled = name not in first.names and first.has(name)
            columns[first.find(name) if is_respelled else name] = part.text(name)
        frames.append(pl.DataFrame(columns))
        ones = pl.ones(len(part), pl.UInt32, eager=True)
        blocks.append(blocks[-1][-1] + (ones if part.blocks is None else part.blocks))
    has_blocks = any(part.blocks is not None for part in parts)
    return Stack(
        source,
        pl.concat(frames, how="diagonal"),
        pl.concat([part.lines.cast(pl.Int64) for part in parts]),
        first.reading,
        separator=first.separator,
        aliases=first.aliases,
        blocks=pl.concat(blocks[1:]) if has_blocks else None,
        ids=first.ids,
        places=(label, *first.places),
        parts=parts,
        bounds=np.cumsum([0, *map(len, parts)]),
    )
