"""Each thread's working memory, and how it is carved into tiles."""

from typing import NamedTuple

import numpy as np

from markovia.engine.compiler import inline, inner
from markovia.engine.lanes import WIDTH
from markovia.engine.records import SCALE_ROWS, Floats, Integers, Tiles
from markovia.engine.tiles import ROW_BYTES

ORDER_BYTES = 2048  # of room before the tiles: half as much again as a visit's arguments take
_MARGIN = 6  # steps that each tile has beyond the span
_KEPT_BYTES = 2**26
_HUGE_PAGE = 2**21


class Memory(NamedTuple):
    """A buffer, the address of a cache line near its start, and room for each lane's cuts."""

    buffer: np.ndarray
    size: int
    address: int
    ends: Integers


_spare: list[Memory] = []  # reused, because touching fresh pages costs as much as a sweep


def borrow(size: int) -> Memory:
    """Memory for one visit, which no other thread uses until it is given back."""
    try:
        memory = _spare.pop()
        if memory.size >= size:
            return memory
    except IndexError:
        pass
    return allocate(size)


def allocate(size: int) -> Memory:
    """Fresh memory."""
    buffer = np.empty(ORDER_BYTES + size + 64, np.uint8)
    address = buffer.ctypes.data + ORDER_BYTES + -buffer.ctypes.data % 64
    return Memory(buffer, size, address, np.empty((3, WIDTH), np.int64))


def give_back(memory: Memory) -> None:
    """Keep memory for the next visit, unless it is very large."""
    if memory.size <= _KEPT_BYTES:
        _spare.append(memory)


def zeros(shape: tuple[int, int]) -> Floats:
    """For an array that every iteration makes afresh, and that may take a few megabytes.

    Fresh pages cost a fault each, unless the array is large enough for NumPy to ask for huge ones.
    """
    size = shape[0] * shape[1]
    if not _HUGE_PAGE // 4 < size * 8 < 8 * _HUGE_PAGE:
        return np.zeros(shape)
    room = np.empty(size + _HUGE_PAGE // 4)
    array = room[-room.ctypes.data % _HUGE_PAGE // 8 :][:size].reshape(shape)
    array.fill(0)
    return array


def tile_bytes(span: int, states: int, columns: int, driven: bool, rows_per_number: int) -> int:
    """The memory that `carve` divides."""
    return (span + _MARGIN + 1) * step_bytes(states, columns, driven, rows_per_number)


def step_bytes(states: int, columns: int, driven: bool, rows_per_number: int = 1) -> int:
    """The working memory that one step takes."""
    moves = driven * (states * states + 1) * rows_per_number
    return ROW_BYTES * (columns + SCALE_ROWS + 3 * _height(states * rows_per_number) + moves)


def _height(rows: int) -> int:
    """Steps that lie a large power of two apart would compete for the same cache sets."""
    return rows + 2 * (rows % 16 == 0)


_compiled_height = inner(_height)


@inner
def carve(
    address: int, span: int, columns: int, states: int, rows_per_number: int, from_logs: bool
) -> Tiles:
    """Divide borrowed memory."""
    height, row_size = _compiled_height(states * rows_per_number), (span + _MARGIN) * ROW_BYTES
    scales = address + columns * row_size
    density = scales + SCALE_ROWS * row_size + height * ROW_BYTES
    return Tiles(
        x=(address, columns),
        scales=(scales + ROW_BYTES, span + _MARGIN),
        density=(density, height),
        joint=(density + height * row_size, height),
        predicted=(density + 2 * height * row_size, height),
        moves=(density + 3 * height * row_size, (states * states + 1) * rows_per_number),
        from_logs=from_logs,
    )


@inline
def forgetful(tiles: Tiles) -> Tiles:
    """For a sweep whose joints nobody reads: those of all steps share one place, in cache."""
    x, scales, density, joint, predicted, moves, from_logs = tiles
    return Tiles(x, scales, density, (joint[0], 0), predicted, moves, from_logs)
