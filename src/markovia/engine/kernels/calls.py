"""How the recursions call a component's kernels.

An emission or a time-varying transition brings two, which the engine calls through their addresses,
so that the recursions compile once for all components:

- ``values(x, steps, table, tile, sums)`` fills each step of `tile` with the K densities, or with
  the K · K transition weights, under the parameters in `table`;
- ``statistics(x, steps, table, tile, sums)`` adds to `sums`, given the posteriors in `tile`.

`x` is a tile with one row for each of the component's columns, and NaN where a value is missing.
Either kernel may be compiled, or be a Python function of NumPy arrays.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import carray, types

from markovia.checks import Floats, frozen
from markovia.engine.primitives import compiler
from markovia.engine.primitives.compiler import callback
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.tiles import DOUBLES, Tile, call, peek, pointer, poke, stay_rolled
from markovia.engine.primitives.uncounted import compiled, inner, uncounted

WORDS_PASSED = 10
_TILE_ENTRIES = 2**14  # for `apply_to_rows`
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


@uncounted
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


@compiler.inline
def matrix(address: int, rows: int, columns: int) -> Floats:
    """The doubles at an address."""
    return carray(pointer(address, DOUBLES), (rows, columns))


@cache
def address_of(function: Callable[..., None]) -> int:
    """Compile a component's kernel, which is an `inner` function."""
    return int(callback(receive, _SIGNATURE, kernel=function).address)


class PythonKernel:
    """A Python function of arrays `(x, tile, sums)`, made callable as a kernel.

    An exception cannot cross compiled code, so it is added to `errors` for the caller to raise.
    """

    def __init__(self, function: Callable[..., None], errors: list[BaseException]) -> None:
        def receive_arrays(*words: int) -> None:
            x, columns, steps, _, rows, _, tile, height, sums, sums_width = words
            target = _view(tile, steps, height, WIDTH)
            try:
                if not errors:
                    function(_view(x, steps, columns, WIDTH), target, _view(sums, rows, sums_width))
            except BaseException as error:
                errors.append(error)
            if errors:
                target[:] = 0

        self._entry = _PROTOTYPE(receive_arrays)
        self.address = ctypes.cast(self._entry, ctypes.c_void_p).value or 0


def apply_to_rows(
    address: int, x: np.ndarray, parameters: Floats, table: Floats, sums: Floats
) -> None:
    """Run a kernel on (rows, columns) data. It fills the (rows, K) table, or reads it for sums."""
    steps = max(_TILE_ENTRIES // (WIDTH * (x.shape[1] + table.shape[1])), 4)
    steps = min(steps, -(-len(x) // WIDTH)) or 1
    x_tile, tile = np.empty((steps, x.shape[1], WIDTH)), np.empty((steps, table.shape[1], WIDTH))
    x = frozen(np.ascontiguousarray(x, np.float64).view())
    _apply(address, x, parameters, np.require(table, np.float64, ["C", "W"]), sums, x_tile, tile)


@compiled
def _apply(
    address: int,
    x: Floats,
    parameters: Floats,
    table: Floats,
    sums: Floats,
    x_tile: Floats,
    tile: Floats,
) -> None:
    stay_rolled()
    source = int(np.int64(x_tile.ctypes.data)), x.shape[1]
    target = int(np.int64(tile.ctypes.data)), table.shape[1]
    for first in range(0, len(x), len(tile) * WIDTH):
        count = min(len(x) - first, len(tile) * WIDTH)
        steps = (count + WIDTH - 1) // WIDTH
        for i in range(steps * WIDTH):
            for d in range(source[1]):
                poke(source, i // WIDTH, d, i % WIDTH, x[first + i, d] if i < count else np.nan)
            for k in range(target[1] if sums.size else 0):
                poke(target, i // WIDTH, k, i % WIDTH, table[first + i, k] if i < count else 0.0)
        run_kernel(address, source, steps, parameters, target, sums)
        for i in range(0 if sums.size else count):
            for k in range(target[1]):
                table[first + i, k] = peek(target, i // WIDTH, k, i % WIDTH)


def _view(address: int, *shape: int) -> Floats:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_double)), shape)
