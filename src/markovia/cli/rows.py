"""From a table to `Sequences`."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Self

import polars as pl

import markovia as mk
from markovia.cli.source import Source
from markovia.files.table import Table

_BY, _TIME = "\0by", "\0time"  # names that no column of a file has


class Rows(mk.Sequences):
    """Sequences whose errors name a place in the file. Each one's key is its first row there."""

    origin: Table
    times: pl.Series | None
    offset = 0  # where `values` starts among those of the whole file
    whole: "Rows | None" = None

    def sequence(self, number: int) -> Self:
        """One sequence, gaps included."""
        start, stop = self.bounds[number : number + 2].tolist()
        return self.excerpt([(start, stop)])._with(whole=self, offset=start)

    def place(self, row: int, *, name_sequence: bool = True) -> str:
        if self.whole is not None:
            return self.whole.place(self.offset + row)
        if self.positions is not None:
            if not (found := self.positions == row).any():
                return "a gap in time"
            row = int(found.argmax())
        return f"{self.origin.place(row)} of {self.origin.source}"


def gather(
    source: Source, table: Table, observed: list[pl.Series], covariates: Sequence[Hashable] = ()
) -> Rows:
    """Group and order the rows."""
    frame = pl.DataFrame(observed).with_columns(covariates_in(table, covariates))
    keys = key_of(table, source.ids(table))
    frame = frame if keys is None else frame.with_columns(keys.alias(_BY))
    times = table.times(source.time) if source.time else None
    if source.time and times is not None:
        frame = frame.with_columns(times.alias(_TIME))
        moments = pl.struct([_TIME] if keys is None else [_BY, _TIME])
        if (repeats := ~frame.select(moments.is_first_distinct()).to_series()).any():
            remedy = "an earlier row has that time too, so drop one, or part them with --by"
            table.refuse(source.time, repeats, remedy)
    elif source.step:
        raise ValueError("--step needs --time; name the column of times")
    names = [column.name for column in observed]
    try:
        rows = Rows.from_frame(
            frame,
            names if len(names) > 1 else names[0],
            by=None if keys is None else _BY,
            time=None if times is None else _TIME,
            step=source.step and as_number(source.step),
            covariates=list(covariates) or None,
        )
    except ValueError as error:
        raise ValueError(str(error).replace(repr(_TIME), repr(source.time))) from None
    return rows._with(origin=table, times=times).to(source.device)


def covariates_in(table: Table, names: Iterable[Hashable]) -> list[pl.Series]:
    """These columns as numbers, none of them missing."""
    columns = [table.numbers(str(name)) for name in names]
    for column in columns:
        if column.has_nulls():
            table.refuse(column.name, column.is_null(), "a covariate needs one, so fill it in")
    return columns


def key_of(table: Table, ids: list[str]) -> pl.Series | None:
    """For each row, the first row of its sequence."""
    if not ids:
        return None
    frame = pl.DataFrame(table.words(name) for name in ids)
    for column in frame:
        if column.has_nulls():
            table.refuse(column.name, column.is_null(), "every row needs an id, so fill it in")
    return frame.with_row_index(_BY).select(pl.first(_BY).over(pl.exclude(_BY))).to_series()


def ids_of(source: Source, rows: Rows) -> list[pl.Series]:
    """The id columns, with a row for each sequence."""
    return [
        rows.origin.cells[name].gather(pl.Series(rows.keys)) for name in source.ids(rows.origin)
    ]


def named(source: Source, rows: Rows) -> Rows:
    """With the sequences called by their ids, as figures show them."""
    ids = pl.DataFrame(ids_of(source, rows)).rows()
    keys = [own[0] if len(own) == 1 else own for own in ids]
    return rows._with(_keys=keys, _memo=None) if keys else rows


def as_number(text: str) -> float | str:
    """The number that a text spells, or else the text."""
    try:
        return float(text)
    except ValueError:
        return text
