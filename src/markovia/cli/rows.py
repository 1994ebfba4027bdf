"""From a table to `Sequences`."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

import markovia as mk
from markovia.cli.source import Source
from markovia.cli.tables.fasta import SYMBOL, Letters
from markovia.cli.tables.table import Table
from markovia.cli.tables.times import read_moments, read_times
from markovia.sequences.frames import SpacingError

_BY, _TIME = "\0by", "\0time"  # names that no column of a file has


class Column(NamedTuple):
    """An observed column."""

    name: str  # in the table
    title: str  # in the model
    has_words: bool  # as against numbers


class Rows(mk.Sequences):
    """Sequences whose errors name a place in the file. Each one's key is its first row there."""

    origin: Table
    times: pl.Series | None = None
    unfilled: Sequence[str] = ()  # the observed columns that have no values
    slots: np.ndarray | None = None  # the whole's `positions`, which its copies may have dropped
    span = range(0)  # where `values` lies among those of the whole file
    whole: "Rows | None" = None

    @property
    def is_dna(self) -> bool:
        """Whether these are the bases of DNA or RNA, from FASTA or FASTQ."""
        return isinstance(self.origin, Letters) and self.origin.is_nucleic

    def sequence(self, number: int) -> Self:
        """One sequence, gaps included."""
        return self.window(*self.bounds[number : number + 2].tolist())

    def window(self, first: int, last: int) -> Self:
        return super().window(first, last)._with(whole=self, span=range(first, last))

    def place(self, row: int, *, name_sequence: bool = True) -> str:
        if self.whole is not None:
            earlier = max(len(self.values) - len(self.span), 0)  # a stream puts its lags in front
            return self.whole.place(int(self.span.start + max(row - earlier, 0)))
        if self._origins is not None and self._origins.shape[1] == 2:  # an excerpt
            sequence = int(self.bounds.searchsorted(row, "right")) - 1
            row += int(self._origins[sequence, 1] - self.bounds[sequence])
        elif self.slots is not None:
            if not (found := self.slots == row).any():
                return "a gap in time"
            row = int(found.argmax())
        return f"{self.origin.place(row)} of {self.origin.source_of(row)}"


def gather(
    source: Source, table: Table, columns: Sequence[Column], covariates: Sequence[pl.Series] = ()
) -> Rows:
    """Read, group and order the rows."""
    if source.step and not source.time:
        raise ValueError("--step needs --time; name the column of times")
    if isinstance(table, Letters) and not covariates and _are_just_letters(source, table, columns):
        rows = Rows.__new__(Rows)
        title = columns[0].title
        rows._fill(table.values, np.diff(table.bounds), table.bounds[:-1].tolist(), (title,))
        unfilled = [] if table.alphabet else [title]
        return rows._with(origin=table, unfilled=unfilled).to(source.device)

    observed = [
        (table.words if column.has_words else table.numbers)(column.name).alias(column.title)
        for column in columns
    ]
    frame = pl.DataFrame(observed).with_columns(covariates)
    keys = _key_of(table, source.ids(table))
    frame = frame if keys is None else frame.with_columns(keys.alias(_BY))
    times = None
    if source.is_continuous:
        times = read_moments(table, source.time, source.unit)
        frame = frame.with_columns(times.alias(_TIME))
    elif source.time:
        times = read_times(table, source.time, source.step_size)
        frame = frame.with_columns(times.alias(_TIME))
        moments = pl.struct([_TIME] if keys is None else [_BY, _TIME])
        if (repeats := ~frame.select(moments.is_first_distinct()).to_series()).any():
            remedy = "drop one, part them with --by, or add the time of day with a second --time"
            table.refuse(source.time[-1], repeats, f"an earlier row has that time too, so {remedy}")
    titles = [column.title for column in columns]
    try:
        rows = Rows.from_frame(
            frame,
            titles if len(titles) > 1 else titles[0],
            by=None if keys is None else _BY,
            time=None if times is None else _TIME,
            step=source.step_size,
            covariates=[column.name for column in covariates] or None,
        )
    except SpacingError as error:
        first, second = error.rows
        place = f"{table.source_of(second)}, {table.place(first)} and {table.place(second)}"
        raise ValueError(f"{place}: the times, {error.problem}") from None
    unfilled = [column.name for column in observed if not column.count()]
    rows = rows._with(origin=table, times=times, unfilled=unfilled, slots=rows.positions)
    return rows.to(source.device)


def weighted(rows: Rows, name: str | None) -> Rows:
    """The rows with a weight for each sequence, from the column of this name if there is one."""
    if name is None:
        return rows
    table, column = rows.origin, rows.origin.numbers(name)
    if (is_bad := (column < 0).fill_null(True)).any():
        table.refuse(name, is_bad, "give a weight of 0 or more")
    weights = column.to_numpy()[np.array(rows.keys)]
    if (differs := column != pl.Series(rows.restore(weights.repeat(rows.lengths)))).any():
        table.refuse(
            name, differs, "give all rows of a sequence one weight, or part them with --by"
        )
    return rows._with()._weigh(weights)


def ids_of(source: Source, rows: Rows) -> list[pl.Series]:
    """The id columns, with a row for each sequence."""
    return [rows.origin.text(name, np.array(rows.keys)) for name in source.ids(rows.origin)]


def named(source: Source, rows: Rows) -> Rows:
    """The same rows with each sequence's id as its key, for figures to show."""
    ids = pl.DataFrame(ids_of(source, rows)).rows()
    keys = [own[0] if len(own) == 1 else own for own in ids]
    return rows._with(_keys=keys, _memo=None) if keys else rows


def time_text(source: Source, table: Table, rows: np.ndarray) -> pl.Series:
    """The times of some rows as they were typed."""
    parts = [table.text(name, rows) for name in source.time]
    return pl.select(pl.concat_str(parts, separator=" ")).to_series()


def _are_just_letters(source: Source, table: Letters, columns: Sequence[Column]) -> bool:
    """Whether the sequences are the file's records as they stand."""
    is_symbol = [(table.find(column.name), column.has_words) for column in columns]
    is_in_order = not source.time and source.ids(table) == list(table.ids)
    return is_in_order and is_symbol == [(SYMBOL, True)]


def _key_of(table: Table, ids: list[str]) -> pl.Series | None:
    """For each row, the first row of its sequence."""
    if not ids:
        return None
    frame = pl.DataFrame(table.words(name) for name in ids)
    for column in frame:
        if column.has_nulls():
            table.refuse(column.name, column.is_null(), "every row needs an id, so fill it in")
    return frame.with_row_index(_BY).select(pl.first(_BY).over(frame.columns)).to_series()
