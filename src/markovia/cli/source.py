"""A file, and what the options say about it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from markovia.cli.terminal import note
from markovia.files import fasta
from markovia.files.names import loosely
from markovia.files.reading import read_table
from markovia.files.table import Reading, Table


@dataclass(frozen=True)
class Source:
    """A file, and what the options say about it."""

    path: Path
    by: tuple[str, ...]
    time: str | None
    step: str | None
    reading: Reading
    device: str = "cpu"
    inherited: frozenset[str] = frozenset()  # the options that came from a model's file

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From a verb's arguments, by name."""
        hints = {name: options.get(name) for name in ("sheet", "encoding", "decimal", "dates")}
        reading = Reading(**hints, missing=tuple(options.get("missing") or ()), note=note)
        by = tuple(name for name in options["by"] or () if name)
        path = Path(options.get("file", "-"))
        time, step = options.get("time") or None, options.get("step") or None
        return cls(path, by, time, step, reading, options.get("device", "cpu"))

    @property
    def layout(self) -> dict[str, Any]:
        """The options that put the rows in order, which a model's file keeps."""
        return {name: value for name in ("by", "time", "step") if (value := getattr(self, name))}

    def read(self, columns: Iterable[str]) -> Table:
        """The table that has these columns."""
        wanted = [*columns, *self.by, *filter(None, [self.time])]
        return read_table(self.path, wanted, self.reading)

    def suited_to(self, table: Table) -> Self:
        """Without the inherited options whose columns this table lacks."""
        source = self
        if "by" in self.inherited and not all(map(table.has, self.by)):
            note(f"there is no column {self.by[0]!r} as in the fit, so the rows are one sequence")
            source = replace(source, by=())
        if "time" in self.inherited and self.time and not table.has(self.time):
            note(f"there is no column {self.time!r} as in the fit, so the rows keep their order")
            source = replace(source, time=None, step=None)
        return source

    def ids(self, table: Table) -> list[str]:
        """The columns that tell the sequences apart."""
        return [*map(table.find, self.by)] or [fasta.RECORD] * table.is_fasta

    def spare(self, table: Table, taken: Iterable[str]) -> list[str]:
        """The columns that no option has claimed."""
        claimed = {*map(table.find, [*taken, *self.by, *filter(None, [self.time])])}
        names = [fasta.SYMBOL] if table.is_fasta else table.cells.columns
        return [name for name in names if name not in claimed]


def check_order(source: Source, table: Table) -> None:
    """Remark on a file that seems to have its newest row first, unless `--time` sorts it."""
    if source.time or table.is_fasta:
        return
    top = replace(table, cells=table.cells.head(50), reading=Reading())
    for name in top.cells.columns[:10]:
        with suppress(ValueError):
            times = top.times(name)
            is_time = times.dtype.is_temporal() or loosely(name) in ("year", "time", "t", "date")
            if is_time and len(times) > 2 and (times.slice(1) < times.head(-1)).all():
                note(f"column {name!r} runs backwards; to put the oldest first, add --time {name}")
