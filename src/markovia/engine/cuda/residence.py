"""Rows that arrive on the card, from CuPy or PyTorch, and are checked there."""

from typing import Any

import numpy as np
from numba import cuda

from markovia.checks import Floats, Integers
from markovia.engine.cuda import memory
from markovia.engine.cuda.launch import launching, spread_over

_SURVEYORS = 2**14  # threads
_DLPACK_CUDA = 2  # the kind of device for memory that belongs to one card
_LOWEST, _HIGHEST, _FRACTION = range(3)


class Resident:
    """A copy, on the card, of an array with `__cuda_array_interface__`. Indexing it gives NumPy.

    Attributes
    ----------
    extreme_rows : ndarray
        The rows that hold each column's extremes and, if it has one, a fraction. If a family
        accepts these, it accepts every value.
    present : int
        How many rows are not wholly missing.
    """

    def __init__(self, name: str, array: Any) -> None:
        layout = array.__cuda_array_interface__
        self.shape, given = tuple(layout["shape"]), np.dtype(layout["typestr"])
        if len(self.shape) not in (1, 2) or 0 in self.shape or given.kind not in "biuf":
            kind = f"shape {self.shape} and dtype {given}"
            raise ValueError(f"{name} has {kind}; give (rows,) or (rows, columns) real numbers")
        _check_usable(name, array)
        is_byte = given in (np.bool_, np.uint8)
        whole = np.can_cast(given, np.int64)
        self.dtype = np.dtype(np.uint8 if is_byte else np.int64 if whole else np.float64)

        shape, strides = (*self.shape, 1)[:2], layout.get("strides")
        source = memory.view(layout["data"][0], shape, given, strides and (*strides, 8)[:2])
        self._home, work = memory.Arena(), memory.Arena()
        self.table = self._home.empty(shape, self.dtype)
        threads = min(shape[0], _SURVEYORS)
        rows, ranks = np.empty((threads, shape[1], 3), np.int64), np.empty((threads, shape[1], 3))
        counts = np.empty(threads, np.int64)
        found = rows, ranks, counts
        parts = tuple(work.empty(part.shape, part.dtype) for part in found)
        with launching():
            cuda.synchronize()  # the array's maker may still be writing it, on any stream
            _copy_and_survey[spread_over(threads)]((source, self.table, *parts))
        for part, target in zip(parts, found, strict=True):
            memory.download(part, target)
        self.extreme_rows = np.unique(np.take_along_axis(rows, ranks.argmax(0)[None], 0))
        self.present = int(counts.sum())

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, wanted: slice | Integers) -> np.ndarray:
        """A range of rows, or rows in increasing order."""
        if not isinstance(wanted, slice):
            runs = np.split(wanted, np.flatnonzero(np.diff(wanted) != 1) + 1)
            return np.concatenate([self[run[0] : run[-1] + 1] for run in runs])
        first, last, _ = wanted.indices(len(self))
        rows = np.empty((last - first, self.table.shape[1]), self.dtype)
        memory.download(self.table[first:last], rows)
        return rows.reshape(-1, *self.shape[1:])

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[:],)


def _check_usable(name: str, array: Any) -> None:
    """Refuse an array that has a mask, or that lies on another card than the current one."""
    if array.__cuda_array_interface__.get("mask") is not None:
        raise ValueError(f"{name} is a GPU array with a mask; write NaN for its missing values")
    if hasattr(array, "__dlpack_device__"):
        kind, card = array.__dlpack_device__()
        current = memory.current_card()
        if kind == _DLPACK_CUDA and card != current:
            raise ValueError(
                f"{name} is on GPU {card}, but the work runs on GPU {current}; move it there, "
                "or start the process with CUDA_VISIBLE_DEVICES set to that card alone"
            )


@cuda.jit
def _copy_and_survey(arrays: tuple[Any, Any, Integers, Floats, Integers]) -> None:
    """Each thread finds, among its rows, the one that ranks highest for each kind of extreme."""
    source, target, rows, ranks, counts = arrays
    thread = cuda.grid(1)
    if thread >= len(counts):
        return
    counts[thread] = 0
    for column in range(source.shape[1]):
        for kind in range(3):
            rows[thread, column, kind], ranks[thread, column, kind] = 0, -np.inf
    for row in range(thread, len(source), len(counts)):
        seen = False
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]
            x = np.float64(target[row, column])
            seen |= x == x
            is_fraction = abs(x) < 2.0**52 and x != np.int64(x)
            for kind in range(3):
                rank = -x if kind == _LOWEST else x if kind == _HIGHEST else np.float64(is_fraction)
                if rank > ranks[thread, column, kind]:
                    rows[thread, column, kind], ranks[thread, column, kind] = row, rank
        counts[thread] += seen
