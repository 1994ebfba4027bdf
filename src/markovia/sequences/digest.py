"""A small sample of data too large to read, from which a family can choose its start."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.primitives.compiler import compiled
from markovia.sequences import arrays
from markovia.sequences.blocks import Block
from markovia.sequences.collection import Sequences

_RUNS, _RUN = 4, 1024
_ROOM = 3  # numbers for each row, that a survey holds
_TYPICAL = 8192  # rows, which give the means and quantiles of covariates
_MOST_LEVELS = 1024  # of a covariate: more than a formula can take
_MOST_WHOLE, _MOST_FRACTIONS = 2**17, 256  # distinct numbers of a column; more are no symbols


def digest(data: Sequences) -> Sequences:
    """Some runs of rows, a row for each symbol and level, and those with each column's extremes.

    With covariates, it also has a fair sample of single rows, which `typical` picks out. Data that
    are in memory stand for themselves.
    """
    if not data.is_stored:
        return data
    blocks = data.blocks(_ROOM)
    rows, values, extremes = np.empty(0, np.int64), list[np.ndarray](), []
    levels = defaultdict[int, dict[float | str, int]](dict)  # of each covariate, and a row of each
    surveys = zip(blocks.edges[:-1].tolist(), blocks.each(_survey), strict=True)
    for first, (own, table, extreme_rows, found) in surveys:
        merged = arrays.join([*values, table], 0)
        kept = _representative_rows(merged)
        rows, values = np.append(rows, first + own)[kept], [merged[kept]]
        extremes += (first + extreme_rows).tolist()
        for column, own_levels in enumerate(found):
            if len(levels[column]) < _MOST_LEVELS:
                levels[column] |= {level: first + row for level, row in own_levels.items()}
    if data.covariates is None:
        return abridged(data, rows.tolist())
    typical = _spread_evenly(len(data.values))
    of_levels = [row for column in levels.values() for row in column.values()]
    wanted = _with_runs(len(data.values), np.concatenate([rows, extremes, of_levels, typical]))
    return data._picked(wanted)._with(_typical_rows=wanted.searchsorted(typical))


def abridged(data: Sequences, rows: list[int]) -> Sequences:
    """These rows, and some runs that are spread over the data."""
    return data._picked(_with_runs(len(data.values), np.array(rows, np.int64)))


def _with_runs(count: int, rows: Integers) -> Integers:
    runs = pairwise(run * count // _RUNS for run in range(_RUNS + 1))
    spans = [np.arange(first, min(first + _RUN, last)) for first, last in runs]
    return np.unique(np.concatenate([*spans, rows]))


def _spread_evenly(count: int) -> Integers:
    """Rows at steps that follow no period of the data."""
    jitter = np.random.default_rng(0).random(_TYPICAL)
    return np.unique(((np.arange(_TYPICAL) + jitter) * (count / _TYPICAL)).astype(np.int64))


def _survey(block: Block) -> tuple[Integers, np.ndarray, Integers, list[dict[float | str, int]]]:
    """A block's representative rows and their values; its covariates' extreme rows and levels."""
    own, covariates = slice(*block.extent), block.data.covariates
    table = block.data.values.reshape(len(block.data.values), -1)[own]
    rows, extreme_rows, levels = _representative_rows(table), np.empty(0, np.int64), []
    if covariates is not None:
        extreme_rows = np.append(covariates[own].argmin(0), covariates[own].argmax(0))
        for place, column in enumerate(covariates[own].T):
            firsts = _distinct(column)[:_MOST_LEVELS].tolist()
            names = block.data.covariate_levels.get(place)
            levels.append({names[int(column[r])] if names else column[r]: r for r in firsts})
    return rows, table[rows], extreme_rows, levels


def _representative_rows(table: np.ndarray) -> Integers:
    return np.unique(np.concatenate([_distinct(column) for column in table.T]))


def _distinct(column: np.ndarray) -> Integers:
    if column.dtype == "<U1":
        column = column.view(np.uint32)
    elif column.dtype.kind not in arrays.NUMERIC:
        values = column.tolist()
        if not all(type(value) in (int, float, bool) for value in values if value is not None):
            return np.fromiter(dict(zip(values, range(len(values)), strict=True)).values(), int)
    if column.dtype.kind in "biu" and (high := int(column.max())) < (low := int(column.min())) + 64:
        # Most symbols turn up early, which spares a pass over the rest.
        rows = np.unique(column[:_RUN], return_index=True)[1]
        if len(rows) > high - low:
            return rows
    numbers = np.array(column, np.float64)
    return _first_occurrences(numbers, numbers.view(np.uint64))


@compiled
def _first_occurrences(numbers: Floats, bits: np.ndarray) -> Integers:
    """Where each distinct number first stands, up to a limit, and where the extremes do."""
    seen, rows = np.full(2**18, np.nan), np.empty(_MOST_WHOLE + 2, np.int64)
    count, limit = 0, _MOST_WHOLE
    lowest = highest = 0
    low, high = np.inf, -np.inf
    for row in range(len(numbers)):
        number = numbers[row]
        if number < low:
            lowest, low = row, number
        if number > high:
            highest, high = row, number
        if count >= limit or number != number:
            continue
        slot = np.int64(bits[row] * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(46))
        while seen[slot] != number and seen[slot] == seen[slot]:
            slot = (slot + 1) % len(seen)
        if seen[slot] != number:
            seen[slot], rows[count] = number, row
            count = count + 1
            limit = limit if number == np.floor(number) else _MOST_FRACTIONS
    rows[count], rows[count + 1] = lowest, highest
    return rows[: count + 2].copy()
