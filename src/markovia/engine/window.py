"""The first pass: bring a window of rows into the tiles and find their densities."""

import math

import numpy as np

from markovia.engine.compiler import inner
from markovia.engine.emitters import run_kernel
from markovia.engine.lanes import WIDTH, maximum, splat, where
from markovia.engine.records import BREAK, FIRST_ROW, SHIFT, Emitter, Floats, Integers, Rows, Tiles
from markovia.engine.rings import scaled as ring
from markovia.engine.tiles import gather, load, peek, poke, store

DTYPES = (np.dtype(np.float64), np.dtype(np.int64), np.dtype(np.uint8))


@inner
def open_window(
    tiles: Tiles, rows: Rows, emitter: Emitter, states: int, steps: int, sums: Floats
) -> None:
    """Fill `steps` steps of x, breaks and densities, starting at each lane's first row."""
    _fetch(tiles, rows, steps)
    _mark_breaks(tiles, rows.bounds, steps)
    run_kernel(emitter.densities, tiles.x, steps, emitter.parameters, tiles.density, sums)
    if emitter.is_log:
        _exponentiate(tiles, states, steps)


@inner
def sequence_at(bounds: Integers, row: int) -> int:
    """The sequence that holds a row: -1 before the data, and their number after."""
    low, high = -1, len(bounds)
    while high - low > 1:
        middle = (low + high) >> 1
        if bounds[middle] <= row:
            low = middle
        else:
            high = middle
    return low


@inner
def _fetch(tiles: Tiles, rows: Rows, steps: int) -> None:
    """Rows outside the data count as missing, each a sequence of its own."""
    address, count = rows.raw.ctypes.data, rows.bounds[-1]
    first = load(tiles.scales, 0, FIRST_ROW)
    for t in range(steps + 1):
        row = first + t
        present = (row >= 0.0) & (row < count)
        index = where(present, row * rows.columns, 0.0)
        store(tiles.scales, t, BREAK, where(present, 0.0, 1.0))
        store(tiles.scales, t, SHIFT, splat(0.0))
        for column in range(rows.columns):
            if rows.dtype == 0:
                value = gather(address, np.float64, index, column)
            elif rows.dtype == 1:
                value = gather(address, np.int64, index, column)
            else:
                value = gather(address, np.uint8, index, column)
            store(tiles.x, t, column, where(present, value, math.nan))


@inner
def _mark_breaks(tiles: Tiles, bounds: Integers, steps: int) -> None:
    for lane in range(WIDTH):
        first = int(peek(tiles.scales, 0, FIRST_ROW, lane))
        sequence = sequence_at(bounds, first - 1) + 1
        while sequence < len(bounds) and bounds[sequence] <= first + steps:
            poke(tiles.scales, bounds[sequence] - first, BREAK, lane, 1.0)
            sequence += 1


@inner
def _exponentiate(tiles: Tiles, states: int, steps: int) -> None:
    """Turn log densities into numbers of the ring, relative to the largest of each step."""
    for t in range(steps):
        top = splat(-1e308)
        for k in range(states):
            top = maximum(load(tiles.density, t, k), top)
        store(tiles.scales, t, SHIFT, top)
        for k in range(states):
            ring.put(tiles.density, t, k, ring.from_log(load(tiles.density, t, k) - top))
