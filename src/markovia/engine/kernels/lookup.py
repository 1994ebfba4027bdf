"""Kernels whose values need no computing: a code in each row picks them, or the row holds them.

A table to look up in has a row for each code, one for a missing code, and some to read past it.
"""

from markovia.checks import Floats
from markovia.engine.primitives.lanes import minimum, where
from markovia.engine.primitives.tiles import (
    DOUBLES,
    Tile,
    add_four,
    gather_four,
    load,
    store,
    store_four,
)
from markovia.engine.primitives.uncounted import inner

SPARE_ROWS = 4


def padded(width: int) -> int:
    """The width of the sums of `count_codes`, which adds four at a time."""
    return width + -width % 4


@inner
def look_up(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """Copy each code's row of the table."""
    missing, width, address = len(table) - SPARE_ROWS, table.shape[1], table.ctypes.data
    for t in range(steps):
        index = minimum(load(x, t, 0), missing) * width
        for k in range(0, width, 4):
            store_four(tile, t, k, gather_four(address, DOUBLES, index, k), width - k)


@inner
def count_codes(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """Add the weights to each code's row of the sums."""
    missing, last, address = len(table) - SPARE_ROWS, table.shape[1] - 1, sums.ctypes.data
    for t in range(steps):
        index = minimum(load(x, t, 0), missing) * sums.shape[1]
        for k in range(0, last + 1, 4):
            a, b = load(weights, t, k), load(weights, t, min(k + 1, last))
            c, d = load(weights, t, min(k + 2, last)), load(weights, t, min(k + 3, last))
            add_four(address, index, k, (a, b, c, d))


@inner
def copy_columns(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """The table holds the first of the columns and their number. A missing value gives zero."""
    first, width = int(table[0, 0]), int(table[0, 1])
    for t in range(steps):
        for k in range(width):
            value = load(x, t, first + k)
            store(tile, t, k, where(value == value, value, 0.0))
