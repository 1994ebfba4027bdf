"""How one kernel calls others.

A combination's table is a single row: a record for each part, then its own parameters, then the
parts' tables. Its sums are a single row too: its own, then those of each part.
"""

from collections.abc import Iterable

import numpy as np

from markovia.checks import Floats
from markovia.emissions.compiled import CompiledEmission
from markovia.engine.primitives.compiler import inline
from markovia.engine.primitives.tiles import Tile, call, from_step, scratch

BATCH = 32  # steps that go to a part at a time, so that scratch tiles stay in cache
_MARGIN = 4  # steps that a kernel may touch beyond those it is given

# The fields of a part's record. Addresses are far below 2**53, so a double holds them exactly.
DENSITIES, STATISTICS, COLUMNS, _TABLE, _ROWS, _WIDTH, _SUMS, _SUMS_WIDTH, RECORD = range(9)


def pack(parts: Iterable[tuple[CompiledEmission, int]], own: Floats, own_sums: int) -> Floats:
    """The table for parts, each with the number of encoded columns that it reads."""
    parts = list(parts)
    records, tables = list[float](), [own]
    table_at, sums_at = RECORD * len(parts) + len(own), own_sums
    for part, columns in parts:
        pair, width = (
            part._compiled.pair(needs_logs=True, with_statistics=True),
            part._compiled.sums_shape,
        )
        table = pair.table
        records += pair.values, pair.statistics, columns
        records += table_at, *table.shape, sums_at, width[1]
        tables.append(table.ravel())
        table_at, sums_at = table_at + table.size, sums_at + width[0] * width[1]
    return np.concatenate([records, *tables])[None]


@inline
def call_part(
    kernel: int, part: int, x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats
) -> None:
    """Run a part's `DENSITIES` or `STATISTICS` kernel."""
    at = part * RECORD
    parameters = np.int64(table.ctypes.data) + 8 * int(table[0, at + _TABLE])
    shape = int(table[0, at + _ROWS]), int(table[0, at + _WIDTH])
    totals = np.int64(sums.ctypes.data) + 8 * int(table[0, at + _SUMS])
    words = (*x, steps, parameters, *shape, *tile, totals, int(table[0, at + _SUMS_WIDTH]))
    call(int(table[0, at + kernel]), words)


@inline
def batch_tiles(height: int, other_height: int) -> tuple[Floats, Tile, Tile]:
    """Two tiles for one batch, after their `scratch` memory."""
    memory, address = scratch((BATCH + _MARGIN) * (height + other_height))
    first = (address, height)
    return memory, first, (from_step(first, BATCH + _MARGIN)[0], other_height)
