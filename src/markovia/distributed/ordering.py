"""Sort the rows of all partitions into one stream, by sequence and then by time.

It is a sample sort that cuts where the partitions were cut, so rows that are already in order stay
on their workers.
"""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from markovia.checks import Integers
from markovia.distributed.tasks import fetch, keep, later
from markovia.sequences import arrays, frames

_SAMPLES = 16  # from each partition


class Names(NamedTuple):
    """The columns to read, as `from_dask` takes them."""

    observed: Any
    by: Any
    time: Any
    covariates: Any


class Run(NamedTuple):
    """Some rows, column by column."""

    sequences: Integers  # the number of each row's sequence
    times: np.ndarray
    places: Integers  # in the caller's frame
    values: np.ndarray
    covariates: np.ndarray | None


class Stream(NamedTuple):
    """Sorted runs on the workers, which follow each other."""

    runs: list[Delayed]
    edges: Integers  # each run's first row, then the number of rows
    keys: list[Hashable]
    bounds: Integers


def sort(partitions: Sequence[Delayed], names: Names) -> Stream:
    """Sequences stand in order of first appearance."""
    parsed = keep(later(_parse, [part], names, number) for number, part in enumerate(partitions))
    censuses = fetch(later(_census, [part]) for part in parsed)
    numbers: dict[Hashable, int] = {}
    ranks = [[numbers.setdefault(key, len(numbers)) for key in keys] for keys, _ in censuses]
    lengths, ordered, firsts = np.zeros(len(numbers), np.int64), [], [0]
    for part, own, (_, counts) in zip(parsed, ranks, censuses, strict=True):
        if own:
            lengths[own] += counts
            ordered.append(later(_renumber, [part], np.array(own), firsts[-1], names.time is None))
            firsts.append(firsts[-1] + int(counts.sum()))
    if not ordered:
        raise ValueError("frame is empty; give at least one row")

    ordered = keep(ordered)
    splitters = _splitters(fetch(later(_sample, [run]) for run in ordered), firsts[1:-1])
    cuts = np.array(fetch(later(_cuts, [run], *splitters) for run in ordered))
    runs = []
    for lows, highs in pairwise(cuts.T):
        shares = zip(ordered, map(slice, lows.tolist(), highs.tolist()), strict=True)
        if pieces := [later(take, [run], rows) for run, rows in shares if rows.stop > rows.start]:
            runs.append(later(_merge, pieces))
    runs = keep(runs)
    fetch(later(_refuse_repeats, [run], names.time) for run in runs)
    return Stream(runs, np.unique(cuts.sum(0)), list(numbers), np.append(0, lengths.cumsum()))


def take(run: Run, rows: slice | Integers) -> Run:
    """Some of the rows."""
    return Run(*(None if column is None else column[rows] for column in run))  # type: ignore[arg-type]


def concatenate(runs: Sequence[Run]) -> Run:
    """All the rows, in the order given."""
    columns = zip(*runs, strict=True)
    return Run(*(None if parts[0] is None else arrays.join(parts, 0) for parts in columns))  # type: ignore[arg-type]


def _parse(partition: Any, names: Names, number: int) -> tuple[list[Hashable], Run]:
    """The keys of a partition's sequences, and its rows, numbered within it."""
    try:
        table = frames.open_frame(partition)
        keys, groups = frames.groups_of(table, names.by)
        places = np.arange(len(table))
        times = places if names.time is None else frames.times_of(table, names.time)
        values, covariates = frames.take(table, "observed", names.observed)[0], None
        if names.covariates is not None:
            covariates = frames.take(table, "covariates", names.covariates)[0]
    except ValueError as error:
        raise ValueError(f"in partition {number}, {error}") from None
    return keys if len(table) else [], Run(groups, times, places, values, covariates)


def _census(parsed: tuple[list[Hashable], Run]) -> tuple[list[Hashable], Integers]:
    return parsed[0], np.bincount(parsed[1].sequences)


def _renumber(parsed: tuple[Any, Run], ranks: Integers, first: int, is_timeless: bool) -> Run:
    run = parsed[1]
    places = run.places + first
    times = places if is_timeless else run.times
    return _sorted(run._replace(sequences=ranks[run.sequences], times=times, places=places))


def _sorted(run: Run) -> Run:
    return take(run, np.lexsort((run.times, run.sequences)))


def _merge(*runs: Run) -> Run:
    return runs[0] if len(runs) == 1 else _sorted(concatenate(runs))


def _sample(run: Run) -> tuple[Integers, np.ndarray, Integers]:
    """The sequences and times of a few rows, and how many rows each stands for."""
    rows = np.unique(np.arange(_SAMPLES + 1) * len(run.times) // _SAMPLES)
    return run.sequences[rows[:-1]], run.times[rows[:-1]], np.diff(rows)


def _splitters(samples: list[Any], targets: list[int]) -> tuple[Integers, np.ndarray]:
    """The sequences and times that have about `targets` rows before them."""
    sequences, times, weights = map(np.concatenate, zip(*samples, strict=True))
    order = np.lexsort((times, sequences))
    chosen = order[np.searchsorted(weights[order].cumsum(), targets, "right")]
    return sequences[chosen], times[chosen]


def _cuts(run: Run, sequences: Integers, times: np.ndarray) -> list[int]:
    """For each splitter, how many rows come before it; between zero and all."""
    lows, highs = (run.sequences.searchsorted(sequences, side) for side in ("left", "right"))
    spans = zip(lows, highs, times, strict=True)
    inner = [low + run.times[low:high].searchsorted(time) for low, high, time in spans]
    return [0, *inner, len(run.times)]


def _refuse_repeats(run: Run, name: Any) -> None:
    repeats = (run.times[1:] == run.times[:-1]) & (run.sequences[1:] == run.sequences[:-1])
    if repeats.any():
        at = int(repeats.argmax())
        raise frames.repeated_time(name, run.places[at : at + 2], run.times[at])
