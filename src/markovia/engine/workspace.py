"""Memory that is cheap to come by, where touching fresh pages would cost as much as a sweep."""

from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.kernels.arguments import ARGUMENT_BYTES
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.records import END_ROWS

_KEPT_BYTES = 2**27
_HUGE_PAGE = 2**21


class Memory(NamedTuple):
    """Room for `KernelArguments`, for `size` bytes of tiles at `address`, and for `Work.ends`."""

    buffer: np.ndarray
    arguments: int
    size: int
    address: int
    ends: Integers


_spare: list[Memory] = []


def borrow(size: int) -> Memory:
    """Memory for one call, which no other thread uses until it is given back."""
    try:
        memory = _spare.pop()
        if memory.size >= size:
            return memory
    except IndexError:
        pass
    return allocate(size)


def allocate(size: int) -> Memory:
    """Fresh memory."""
    buffer = np.empty(ARGUMENT_BYTES + size + 64, np.uint8)
    address = (buffer.ctypes.data + ARGUMENT_BYTES + 63) & -64
    return Memory(
        buffer, address - ARGUMENT_BYTES, size, address, np.empty((END_ROWS, WIDTH), np.int64)
    )


def give_back(memory: Memory) -> None:
    """Keep memory for the next call, unless it is very large."""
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
