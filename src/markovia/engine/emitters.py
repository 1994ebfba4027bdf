"""The seam between the recursions and the families.

A family brings two kernels, which the engine calls through their addresses, so that the recursions
compile once for all families:

- ``densities(x, steps, parameters, tile, sums)`` fills the first K rows of each step of `tile`;
- ``statistics(x, steps, parameters, tile, sums)`` adds to `sums`, given the weights in `tile`.

`x` is a tile with one row for each column of the data, and NaN where a value is missing. Either
kernel may be compiled, or be a Python function of NumPy arrays.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import carray, types

from markovia.engine.compiler import callback, compiled, inline, inner
from markovia.engine.lanes import WIDTH
from markovia.engine.records import Floats
from markovia.engine.tiles import DOUBLES, Tile, call, pointer

WORDS_PASSED = 10
_SIGNATURE = types.void(*[types.int64] * WORDS_PASSED)
_PROTOTYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * WORDS_PASSED)

kernel: Any = None  # bound by `address_of`


@inner
def run_kernel(
    address: int, x: Tile, steps: int, parameters: Floats, tile: Tile, sums: Floats
) -> None:
    """Call the kernel at an address."""
    table = (np.int64(parameters.ctypes.data), parameters.shape[0], parameters.shape[1])
    call(address, (*x, steps, *table, *tile, np.int64(sums.ctypes.data), sums.shape[1]))


def receive(
    x: int,
    columns: int,
    steps: int,
    parameters: int,
    rows: int,
    width: int,
    tile: int,
    height: int,
    sums: int,
    sums_width: int,
) -> None:
    """The other end of `run_kernel`."""
    table, totals = matrix(parameters, rows, width), matrix(sums, rows, sums_width)
    kernel((x, columns), steps, table, (tile, height), totals)


@inline
def matrix(address: int, rows: int, columns: int) -> Floats:
    """The doubles at an address."""
    return carray(pointer(address, DOUBLES), (rows, columns))


@cache
def address_of(function: Callable[..., None]) -> int:
    """Compile a family's kernel, which is an `inner` function."""
    return int(callback(receive, _SIGNATURE, kernel=function).address)


class PythonKernel:
    """A Python function of arrays `(x, tile, sums)`, made callable as a kernel.

    An exception cannot cross compiled code, so it is added to `errors` for the caller to raise.
    """

    def __init__(self, function: Callable[..., None], errors: list[BaseException]) -> None:
        def relay(*words: int) -> None:
            x, columns, steps, _, rows, _, tile, height, sums, sums_width = words
            target = _view(tile, steps, height, WIDTH)
            try:
                if not errors:
                    function(_view(x, steps, columns, WIDTH), target, _view(sums, rows, sums_width))
            except BaseException as error:
                errors.append(error)
            if errors:
                target[:] = 0

        self._entry = _PROTOTYPE(relay)
        self.address = ctypes.cast(self._entry, ctypes.c_void_p).value or 0


def apply_to_rows(
    address: int, x: Floats, parameters: Floats, table: Floats, sums: Floats
) -> Floats:
    """Run a kernel on (rows, columns) data and a (rows, K) table; return the table it leaves."""
    x_tile, tile = _to_tile(x, np.nan), _to_tile(table, 0.0)
    _run_on_arrays(address, x_tile, parameters, tile, sums)
    return tile.transpose(0, 2, 1).reshape(-1, table.shape[1])[: len(x)]


@compiled
def _run_on_arrays(address: int, x: Floats, parameters: Floats, tile: Floats, sums: Floats) -> None:
    source, target = int(np.int64(x.ctypes.data)), int(np.int64(tile.ctypes.data))
    run_kernel(address, (source, x.shape[1]), len(x), parameters, (target, tile.shape[1]), sums)


def _to_tile(rows: Floats, padding: float) -> Floats:
    padded = np.full((len(rows) + -len(rows) % WIDTH, rows.shape[1]), padding)
    padded[: len(rows)] = rows
    return np.ascontiguousarray(padded.reshape(-1, WIDTH, rows.shape[1]).transpose(0, 2, 1))


def _view(address: int, *shape: int) -> Floats:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_double)), shape)
