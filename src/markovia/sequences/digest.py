"""A small sample of data too large to read, from which a family can choose its start."""

from itertools import pairwise

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.primitives.compiler import compiled
from markovia.sequences import arrays
from markovia.sequences.blocks import Block
from markovia.sequences.collection import Sequences

_RUNS, _RUN = 4, 1024
_ROOM = 3  # numbers for each row, that a survey holds
_MOST_WHOLE, _MOST_FRACTIONS = 2**17, 256  # distinct numbers of a column; more are no symbols


def digest(data: Sequences) -> Sequences:
    """Some runs of rows, a row for each symbol, and the rows with each column's extremes.

    Data that are in memory stand for themselves.
    """
    if not data.is_stored:
        return data
    blocks = data.blocks(_ROOM)
    rows, values, extremes = np.empty(0, np.int64), list[np.ndarray](), []
    surveys = zip(blocks.edges[:-1], blocks.each(_survey), strict=True)
    for first, (own, table, extreme_rows) in surveys:
        merged = arrays.join([*values, table], 0)
        kept = _representative_rows(merged)
        rows, values = np.append(rows, first + own)[kept], [merged[kept]]
        extremes += (first + extreme_rows).tolist()
    return abridged(data, [*rows.tolist(), *extremes])


def abridged(data: Sequences, rows: list[int]) -> Sequences:
    """These rows, and some runs that are spread over the data."""
    count = len(data.values)
    runs = pairwise(run * count // _RUNS for run in range(_RUNS + 1))
    spans = [(first, min(first + _RUN, last)) for first, last in runs]
    return data.excerpt([*spans, *((row, row + 1) for row in rows)])


def _survey(block: Block) -> tuple[Integers, np.ndarray, Integers]:
    """The representative rows of a block, their values, and the rows with extreme covariates."""
    own, covariates = slice(*block.extent), block.data.covariates
    table = block.data.values.reshape(len(block.data.values), -1)[own]
    rows, extreme_rows = _representative_rows(table), np.empty(0, np.int64)
    if covariates is not None:
        extreme_rows = np.append(covariates[own].argmin(0), covariates[own].argmax(0))
    return rows, table[rows], extreme_rows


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
