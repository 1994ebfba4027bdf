"""Kernels whose values need no computing: a code in each row picks them, or the row holds them.

A table to look up in has a row for each code, one for a missing code, and some to read past it.
"""

from markovia.checks import Floats
from markovia.engine.primitives.lanes import WIDTH, Lanes, lane_sum, minimum, splat, where
from markovia.engine.primitives.tiles import (
    DOUBLES,
    Tile,
    add_four,
    gather_four,
    load,
    pointer,
    store,
    store_four,
)
from markovia.engine.primitives.uncounted import inline, inner

SPARE_ROWS = 4
# The most codes for which comparing with each is quicker than reaching into memory for each lane.
# Only AVX-512 chooses between two values at no cost.
_FEW_TO_LOOK_UP, _FEW_TO_COUNT = (5, 12) if WIDTH == 16 else (2, 3)
_STEPS = 32  # that are counted at a time, so that they stay in the nearest cache


def padded(width: int) -> int:
    """The width of the sums of `count_codes`, which adds four at a time."""
    return width + -width % 4


@inner
def look_up(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """Copy each code's row of the table."""
    missing, width, address = len(table) - SPARE_ROWS, table.shape[1], table.ctypes.data
    for t in range(steps):
        code = minimum(load(x, t, 0), missing)
        for k in range(0, width, 4):
            if WIDTH > 1 and missing <= _FEW_TO_LOOK_UP:
                four = _choose_four(address + 8 * k, width, missing, code)
            else:
                four = gather_four(address, DOUBLES, code * width, k)
            store_four(tile, t, k, four, width - k)


@inline
def _choose_four(address: int, width: int, missing: int, code: Lanes) -> tuple[Lanes, ...]:
    entries, at = pointer(address, DOUBLES), missing * width
    a, b = splat(entries[at]), splat(entries[at + 1])
    c, d = splat(entries[at + 2]), splat(entries[at + 3])
    for own in range(missing):
        is_own, at = code == own, own * width
        a, b = where(is_own, entries[at], a), where(is_own, entries[at + 1], b)
        c, d = where(is_own, entries[at + 2], c), where(is_own, entries[at + 3], d)
    return a, b, c, d


@inner
def count_codes(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    """Add the weights to each code's row of the sums. That of the missing code means nothing."""
    missing, last, address = len(table) - SPARE_ROWS, table.shape[1] - 1, sums.ctypes.data
    if WIDTH > 1 and missing <= _FEW_TO_COUNT:
        for begin in range(0, steps, _STEPS):
            for k in range(0, last + 1, 4):
                for code in range(missing):
                    _count_four(x, begin, min(begin + _STEPS, steps), weights, sums, code, k, last)
        return
    for t in range(steps):
        index = minimum(load(x, t, 0), missing) * sums.shape[1]
        for k in range(0, last + 1, 4):
            a, b = load(weights, t, k), load(weights, t, min(k + 1, last))
            c, d = load(weights, t, min(k + 2, last)), load(weights, t, min(k + 3, last))
            add_four(address, index, k, (a, b, c, d))


@inline
def _count_four(
    x: Tile, begin: int, end: int, weights: Tile, sums: Floats, code: int, k: int, last: int
) -> None:
    a = b = c = d = splat(0.0)
    for t in range(begin, end):
        is_own = load(x, t, 0) == code
        a = where(is_own, a + load(weights, t, k), a)
        b = where(is_own, b + load(weights, t, min(k + 1, last)), b)
        c = where(is_own, c + load(weights, t, min(k + 2, last)), c)
        d = where(is_own, d + load(weights, t, min(k + 3, last)), d)
    sums[code, k] += lane_sum(a)
    sums[code, k + 1] += lane_sum(b)
    sums[code, k + 2] += lane_sum(c)
    sums[code, k + 3] += lane_sum(d)


@inner
def copy_columns(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """The table holds the first of the columns and their number. A missing value gives zero."""
    first, width = int(table[0, 0]), int(table[0, 1])
    for t in range(steps):
        for k in range(width):
            value = load(x, t, first + k)
            store(tile, t, k, where(value == value, value, 0.0))
