"""What `lanes`, `tiles` and `tuples` mean to a GPU thread, which is a single lane.

`binding` puts each public name here in the place of its namesake there. The tiles of a warp's
threads are interleaved, so that the warp reads a row in one transaction.
"""

import math
from typing import Any

import numpy as np
from numba import cuda, types

from markovia.engine.cuda.memory import everything
from markovia.engine.primitives.tiles import Tile
from markovia.engine.primitives.tuples import BATCH
from markovia.engine.records import KernelArguments

WARP = 32
WIDTH, ROW_BYTES = 1, 8 * WARP
DOUBLES, WORDS, BYTES = everything(np.float64), everything(np.int64), everything(np.uint8)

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


def _entry(tile: Tile, step: int, row: int) -> Any:
    return np.uint64((tile[0] >> 3) - 1 + (step * tile[1] + row) * WARP)  # unsigned: no wraparound


def load(tile: Tile, step: int, row: int) -> float:
    return DOUBLES[_entry(tile, step, row)]


def store(tile: Tile, step: int, row: int, value: float) -> None:
    DOUBLES[_entry(tile, step, row)] = value


def peek(tile: Tile, step: int, row: int, lane: int) -> float:
    return load(tile, step, row)


def poke(tile: Tile, step: int, row: int, lane: int, value: float) -> None:
    store(tile, step, row, value)


def _place(address: int, memory: Any, index: float, offset: int) -> int:
    return np.int64(address) // memory.itemsize - 1 + np.int64(index) + offset


def gather(address: int, memory: Any, index: float, offset: int) -> float:
    return np.float64(memory[_place(address, memory, index, offset)])


def gather_four(address: int, memory: Any, index: float, offset: int) -> tuple[float, ...]:
    at = _place(address, memory, index, offset)
    a, b, c, d = memory[at], memory[at + 1], memory[at + 2], memory[at + 3]
    return np.float64(a), np.float64(b), np.float64(c), np.float64(d)


def scatter_four(address: int, index: float, offset: int, four: tuple[float, ...]) -> None:
    for i in range(4):
        DOUBLES[_place(address, DOUBLES, index, offset + i)] = four[i]


def add_four(address: int, index: float, offset: int, four: tuple[float, ...]) -> None:
    for i in range(4):
        DOUBLES[_place(address, DOUBLES, index, offset + i)] += four[i]


def pointer(address: int, memory: Any) -> Any:
    return memory[_place(address, memory, 0.0, 0) :]


def matrix(address: int, rows: int, columns: int) -> Any:
    present = max(address, 8)  # an empty array lies at zero
    return pointer(present, DOUBLES)[: rows * columns].reshape(rows, columns)


def scratch(rows: int) -> tuple[Any, int]:
    """Each thread notes in shared memory where its scratch begins, and its size for each depth."""
    notes, at = cuda.shared.array(0, types.int64), 2 * cuda.threadIdx.x
    assert rows * ROW_BYTES <= notes[at + 1]
    address = notes[at] + DEPTH * notes[at + 1]
    return pointer(address, DOUBLES), address


def take(address: int, count: int) -> Any:
    return pointer(address, DOUBLES)[:count]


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
INLINED = (pointer, matrix, take, batch_like, zeros_like)
