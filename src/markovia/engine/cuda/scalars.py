"""What the `primitives` mean to a GPU thread, which has a single lane.

`binding` puts each public name here in the place of its namesake there. The tiles of a warp's
teams are interleaved, so that the warp reads a row in one transaction.
"""

import math
from typing import Any

import numpy as np
from numba import cuda, types

from markovia.engine.cuda.addresses import array_at, pointer
from markovia.engine.primitives.team import WARP
from markovia.engine.primitives.tiles import DOUBLES, WORDS, Tile
from markovia.engine.primitives.tuples import BATCH
from markovia.engine.records import KernelArguments

WIDTH = 1
TEAMS, ROW_BYTES = WARP, 8 * WARP  # bound to the number of teams in a warp, and 8 bytes for each

# What each thread notes in shared memory, for the kernels of components: where its scratch begins,
# the size of that for each depth, and where the addresses of the kernels that they call are listed.
# Then come the two parts of a number that it has brought to its team.
SCRATCH, SCRATCH_BYTES, KERNELS, BROUGHT, NOTES = 0, 1, 2, 3, 5

DEPTH = 0  # bound to the number of kernels that the running one was called through
_WHOLE = 2.0**52  # doubles of this size are one apart
_LONGEST = 8  # of the tuples that formulas use


def splat(x: float) -> float:
    return np.float64(x)


def where(flag: bool, x: float, y: float) -> float:
    return np.float64(x if flag else y)


def any_lane(flag: bool) -> bool:
    return flag


def lane_sum(x: float) -> float:
    return x


def maximum(x: float, y: float) -> float:
    return where(x > y, x, y)


def minimum(x: float, y: float) -> float:
    return where(x < y, x, y)


def rint(x: float) -> float:
    rounder = math.copysign(_WHOLE, x)
    return where(abs(x) < _WHOLE, (x + rounder) - rounder, x)


def power_of_two(n: float) -> float:
    return np.int64(np.float64(n + (_WHOLE + 1023)).view(np.int64) << 52).view(np.float64)


def exponent(x: float) -> float:
    return np.float64(((np.float64(x).view(np.int64) >> 52) & 0xFFF) - 1023)


def leveller(x: float) -> float:
    return power_of_two(-exponent(x))


def read(arguments: KernelArguments) -> KernelArguments:
    return arguments


def any_out_of_support(raw: Any, dtype: int, begin: int, end: int, support: Any) -> bool:
    return False  # rows are checked before a GPU works on them


def stay_rolled() -> None:
    pass


def member() -> int:
    return 0  # this and the next three are for a team of one; see `teams`


def meet() -> None:
    pass


def team_sum(x: Any) -> Any:
    return x


def team_min(x: float) -> float:
    return x


def load(tile: Any, step: int, row: int) -> float:
    if len(tile) > 2:  # see `registers`; the compiler knows the length, and keeps one branch
        return tile[2][row]
    return pointer(tile[0], DOUBLES)[(step * tile[1] + row) * TEAMS]


def store(tile: Any, step: int, row: int, value: float) -> None:
    if len(tile) > 2:
        tile[2][row] = value
    pointer(tile[0], DOUBLES)[(step * tile[1] + row) * TEAMS] = value


def peek(tile: Tile, step: int, row: int, lane: int) -> float:
    return load(tile, step, row)


def poke(tile: Tile, step: int, row: int, lane: int, value: float) -> None:
    store(tile, step, row, value)


def gather(address: int, dtype: Any, index: float, offset: int) -> float:
    return np.float64(pointer(address, dtype)[np.int64(index) + offset])


def gather_four(address: int, dtype: Any, index: float, offset: int) -> tuple[float, ...]:
    entries, at = pointer(address, dtype), np.int64(index) + offset
    a, b, c, d = entries[at], entries[at + 1], entries[at + 2], entries[at + 3]
    return np.float64(a), np.float64(b), np.float64(c), np.float64(d)


def scatter_four(address: int, index: float, offset: int, four: tuple[float, ...]) -> None:
    for i in range(4):
        pointer(address, DOUBLES)[np.int64(index) + offset + i] = four[i]


def add_four(address: int, index: float, offset: int, four: tuple[float, ...]) -> None:
    for i in range(4):
        pointer(address, DOUBLES)[np.int64(index) + offset + i] += four[i]


def matrix(address: int, rows: int, columns: int) -> Any:
    return array_at(address, (rows, columns), DOUBLES)


def noted(note: int) -> int:
    return cuda.shared.array(0, types.int64)[NOTES * cuda.threadIdx.x + note]


def listed_kernel(number: int) -> int:
    return pointer(noted(KERNELS), WORDS)[number]


def scratch(rows: int) -> tuple[Any, int]:
    if rows * ROW_BYTES > noted(SCRATCH_BYTES):
        raise AssertionError
    address = noted(SCRATCH) + DEPTH * noted(SCRATCH_BYTES)
    return pointer(address, DOUBLES), address


def take(address: int, count: int) -> Any:
    return array_at(address, (count,), DOUBLES)


def batch_like(example: tuple[float, ...]) -> Any:
    return cuda.local.array((BATCH, _LONGEST), types.float64)[:, : len(example)]


def zeros_like(example: tuple[float, ...]) -> Any:
    totals = cuda.local.array(_LONGEST, types.float64)
    for i in range(len(example)):
        totals[i] = 0.0
    return totals


def add_weighted(totals: Any, terms: tuple[float, ...], weight: float, counted: bool) -> Any:
    for i in range(len(terms) if counted else 0):
        totals[i] += weight * terms[i]
    return totals


# A device function cannot return an array of its own making, unless it is inlined.
INLINED = (matrix, take, batch_like, zeros_like)
