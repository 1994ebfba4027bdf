"""Segments, the runs of rows in one state, as a table of their own or as BED."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from markovia.checks import Floats, Integers
from markovia.cli import output
from markovia.cli.rows import Rows, time_text
from markovia.cli.source import Source, parts_of
from markovia.cli.tables.fasta import RECORD, Letters
from markovia.cli.tables.table import Table
from markovia.cli.terminal import note
from markovia.model import HMM
from markovia.sequences.arrays import is_missing

LONG_GAP = 100  # missing rows in succession, which no segment covers
_BLOCK = 2**22  # rows that are compared at a time

_CHROMOSOMES = ("chrom", "chr", "chromosome", "seqname", "seqnames", "contig")
_STARTS = ("start", "chromStart")
_POSITIONS = ("position", "pos")
_ENDS = ("end", "chromEnd", "stop")


class Segments(NamedTuple):
    """For each segment, its first and last row of the table, and how many rows it has."""

    firsts: Integers
    lasts: Integers
    sizes: Integers


class Legend:
    """What segments are labelled with: the model's groups, or else its states.

    A sequence never leaves its cluster, so with clusters too the labels are states.
    """

    def __init__(self, model: HMM) -> None:
        self.model = model
        self._is_by_group = bool(model.groups) and not model._has_clusters

    def of_states(self, states: np.ndarray) -> np.ndarray:
        """The number of each state's label."""
        if not self._is_by_group:
            return states
        return self.model._group_numbers.astype(states.dtype)[states]

    def likeliest(self, probabilities: Floats) -> Integers:
        """The number of each row's likeliest label, from (rows, K)."""
        table = self.model.by_group(probabilities) if self._is_by_group else probabilities
        return table.argmax(1)

    def columns(self, labels: np.ndarray) -> list[pl.Series]:
        """These labels by name, and then any clusters that they belong to."""
        if self._is_by_group:
            return [output.group_column(self.model, labels)]
        return output.path_columns(self.model, labels)


def as_table(legend: Legend, source: Source, rows: Rows, states: np.ndarray) -> pl.DataFrame:
    """The segments in order of time, each with its first and last time or place."""
    table, found = rows.origin, _find(rows, states)

    def places(own: Integers) -> pl.Series:
        if source.time:
            return time_text(source, table, own)
        if isinstance(table, Letters):
            return pl.Series(table.positions(own))
        return pl.Series(own - _first_rows_of_files(table, own) + 1)

    results = [
        places(found.firsts).alias("start"),
        places(found.lasts).alias("end"),
        pl.Series("rows", found.sizes),
        *legend.columns(states[found.firsts]),
    ]
    return output.beside([table.text(name, found.firsts) for name in source.ids(table)], results)


def as_bed(legend: Legend, source: Source, rows: Rows, states: np.ndarray) -> pl.DataFrame:
    """The chromosome, the start counted from 0, the position after the end, and the state."""
    table = rows.origin
    if isinstance(table, Letters):
        found = _find(rows, states)
        names = table.text(RECORD, found.firsts)
        starts, ends = table.positions(found.firsts) - 1, table.positions(found.lasts)
    else:
        names = _chromosomes(source, table)
        starts, ends = _intervals(source, rows)
        found = _find(rows, states, lambda order: _jumps(names[order], starts[order], ends[order]))
        names, starts, ends = names[found.firsts], starts[found.firsts], ends[found.lasts]
    labels = legend.columns(states[found.firsts])[0]
    return pl.DataFrame({"chrom": names, "start": starts, "end": ends, "name": labels})


def _find(
    rows: Rows, states: np.ndarray, more_cuts: Callable[[Integers], Integers] | None = None
) -> Segments:
    """A segment ends with its state or its sequence, and at a long gap.

    `more_cuts` takes the table's rows in order of time, and says before which of them to cut too.
    """
    gaps = _long_gaps(rows)
    edges = [rows.bounds]
    order = None
    if rows.positions is not None:  # so that the places in `values` become places in `order`
        order = rows.positions.argsort()
        states, slots = states[order], rows.positions[order]
        gaps, edges = slots.searchsorted(gaps), [slots.searchsorted(rows.bounds)]
    if more_cuts:
        edges.append(more_cuts(np.arange(len(states)) if order is None else order))
    changes = _changes(lambda part: states[part], len(states))
    cuts = np.unique(np.concatenate([*edges, gaps, changes]))
    is_outside_gaps = gaps.searchsorted(cuts[:-1], "right") % 2 == 0
    firsts, lasts = cuts[:-1][is_outside_gaps], cuts[1:][is_outside_gaps] - 1
    sizes = lasts - firsts + 1
    if order is not None:
        firsts, lasts = order[firsts], order[lasts]
    return Segments(firsts, lasts, sizes)


def _long_gaps(rows: Rows) -> Integers:
    """The long runs of missing rows in `values`, as start, stop, start, stop and so on."""

    def are_missing(part: slice | Integers) -> np.ndarray:
        values = rows.values[part]
        return np.asarray(is_missing(values).reshape(len(values), -1).all(1))

    cuts = np.union1d(_changes(are_missing, len(rows.values)), rows.bounds)
    runs = np.column_stack([cuts[:-1], cuts[1:]])[np.diff(cuts) >= LONG_GAP]
    return runs[are_missing(runs[:, 0])].ravel() if len(runs) else runs.ravel()


def _changes(read: Callable[[slice], np.ndarray], count: int) -> Integers:
    """The rows that differ from the one before, among `count` that are read a block at a time."""
    found = []
    for first in range(0, count, _BLOCK):
        block = read(slice(first, first + _BLOCK + 1))
        found.append(first + 1 + np.flatnonzero(block[1:] != block[:-1]))
    return np.concatenate(found)


def _first_rows_of_files(table: Table, rows: Integers) -> Integers:
    bounds = np.cumsum([0, *map(len, parts_of(table))])
    return bounds[bounds.searchsorted(rows, "right") - 1]


def _first_of(table: Table, names: Iterable[str]) -> str | None:
    return next(filter(table.has, names), None)


def _chromosomes(source: Source, table: Table) -> pl.Series:
    if name := _first_of(table, [*_CHROMOSOMES, *(source.by or ())]):
        names = table.words(name)
        if names.has_nulls():
            table.refuse(name, names.is_null(), "BED needs every row's chromosome, so fill it in")
        return names
    note("no column names the chromosome, so BED has the file's name; --by names a column")
    return pl.concat(
        pl.repeat(Path(part.source).name.partition(".")[0] or "chr", len(part), eager=True)
        for part in parts_of(table)
    )


def _intervals(source: Source, rows: Rows) -> tuple[Integers, Integers]:
    """Each row's start from 0 and its end. Without a column of ends, all bins have one width."""
    table = rows.origin
    name = source.time[0] if source.time else _first_of(table, [*_STARTS, *_POSITIONS])
    if name is None:  # the rows are numbered within their sequences
        places = np.arange(len(table)) if rows.positions is None else rows.positions
        starts = places - rows.bounds[rows.bounds.searchsorted(places, "right") - 1]
        return starts, starts + 1
    is_position = table.find(name) in map(table.find, filter(table.has, _POSITIONS))
    starts = _coordinates(table, name, int(is_position)) - is_position
    if (end := _first_of(table, _ENDS)) and table.find(end) == table.find(name):
        if not (start := _first_of(table, _STARTS)):
            raise ValueError("BED needs the start of each row; name that column with --time")
        starts = _coordinates(table, start, 0)
    if end:
        ends = _coordinates(table, end, 0)
        if (is_empty := ends <= starts).any():
            table.refuse(end, pl.Series(is_empty), "in BED an end lies after its start")
        return starts, ends
    width = source.step_size
    if not isinstance(width, float):
        rises = np.diff(starts if rows.positions is None else starts[rows.positions.argsort()])
        width = 1 if is_position or not (rises > 0).any() else rises[rises > 0].min()
    return starts, starts + max(int(width), 1)


def _coordinates(table: Table, name: str, lowest: int) -> Integers:
    numbers = table.numbers(name)
    is_valid = numbers.is_between(lowest, 2**53) & (numbers == numbers.floor())
    if not (is_valid := is_valid.fill_null(False)).all():
        table.refuse(name, ~is_valid, f"BED needs whole numbers from {lowest}")
    return numbers.cast(pl.Int64).to_numpy()


def _jumps(names: pl.Series, starts: Integers, ends: Integers) -> Integers:
    """The rows that lie on another chromosome than the one before, behind it, or far ahead."""
    rises = np.diff(starts)
    usual = np.median(rises[rises > 0]) if (rises > 0).any() else 0
    is_far = starts[1:] - ends[:-1] >= LONG_GAP * usual
    is_other = (names.slice(1) != names.head(-1)).to_numpy()
    return 1 + np.flatnonzero(is_other | (rises <= 0) | is_far)
