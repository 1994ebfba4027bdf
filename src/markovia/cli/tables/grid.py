"""A file's cells before it is known which are names, which are data and which are neither."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import NamedTuple

import polars as pl

from markovia.cli.tables.names import Row, inert, loosely, numbered
from markovia.cli.tables.table import Table


@dataclass(frozen=True)
class Grid(Table):
    """All the rows of a file. An empty cell is "", and one that its line does not reach is null."""

    comments: Mapping[int, str] = field(default_factory=dict)  # by the number of their line
    is_quoted: bool = False

    def skip(self, row: int, what: str) -> None:
        """Remark on a row that is left out."""
        self.reading.note(f"{self.source}, {self.place(row)}: skipped {what}")


class Header(NamedTuple):
    """What stands above the data."""

    names: Row  # "" for a column without a name
    data: int  # the row of the grid where the data begin
    aliases: Sequence[Sequence[str]] = ()  # other names for each column
    cells: Row = ()  # those of its main row, if that is in the grid


def named(body: Table, header: Header) -> Table:
    """Give the columns their names, and leave out those with neither a name nor a value."""
    columns, aliases = dict[str, pl.Series](), list[tuple[str, str]]()
    absent = pl.repeat(None, len(body.lines), dtype=pl.String, eager=True)
    for place, (name, cells) in enumerate(zip_longest(header.names, body.cells)):
        column = absent if cells is None else cells.replace("", None)
        if name is None and column.count():
            raise ValueError(
                f"{body.source}, {body.place(column.is_not_null().arg_true()[0])}: there are more "
                f"cells than column names; put quotes around a value that holds {body.separator!r}"
                ", or give the right --separator or --header"
            )
        if name or column.count():
            name = inert(name or numbered(place))
            while name in columns:
                name += " (again)"
            columns[name] = column.alias(name)
            others = header.aliases[place] if place < len(header.aliases) else ()
            aliases += [(alias, name) for alias in set(map(loosely, others))]
    counts = Counter(alias for alias, _ in aliases)
    unique = {alias: name for alias, name in aliases if counts[alias] == 1}
    return replace(body, cells=pl.DataFrame(list(columns.values())), aliases=unique)
