"""Rows that stay on the card, from CuPy, PyTorch or the host, and are checked there."""

from typing import Any

import numpy as np
from numba import cuda

from markovia.checks import Floats, Integers
from markovia.engine.cuda import memory
from markovia.engine.cuda.compiling import launching, plain_kernel, spread_over
from markovia.engine.cuda.launch import SHARE, Card
from markovia.engine.cuda.memory import Place

_SURVEYORS = 2**14  # threads
_LEAST_SHARE = 16  # rows for each
_DLPACK_CUDA = 2  # the kind of device for memory that belongs to one card
_KINDS = 4  # of extreme: the lowest, the highest, a fraction and a NaN


class Resident:
    """A copy, on the card, of NumPy's array or one with `__cuda_array_interface__`.

    Indexing it gives NumPy.

    Attributes
    ----------
    extreme_rows, extremes : ndarray
        The numbers and the values of the rows that hold each column's extremes and, if it has them,
        a fraction and a NaN. If a family accepts these, it accepts every value.
    present : int
        How many rows are not wholly missing.
    """

    def __init__(self, name: str, array: Any) -> None:
        is_host = isinstance(array, np.ndarray)
        layout = array.__array_interface__ if is_host else array.__cuda_array_interface__
        self.shape, given = tuple(layout["shape"]), np.dtype(layout["typestr"])
        if len(self.shape) not in (1, 2) or 0 in self.shape or given.kind not in "biuf":
            kind = f"shape {self.shape} and dtype {given}"
            raise ValueError(f"{name} has {kind}; give (rows,) or (rows, columns) real numbers")
        if not is_host:
            _check_usable(name, array)
        self.dtype, shape = _held_as(given), (*self.shape, 1)[:2]
        self.card = Card(shape, self.dtype, must_fit=True)
        assert self.card.raw is not None
        self.table = Place(self.card.raw.address, shape, self.dtype)
        source = target = memory.view(self.table.address, shape, self.dtype)
        if is_host:
            memory.upload(array.reshape(shape), self.table)
        else:
            strides = layout.get("strides")
            source = memory.view(layout["data"][0], shape, given, strides and (*strides, 8)[:2])
            memory.wait()
        self._survey(source, target)

    def _survey(self, source: Any, target: Any) -> None:
        (count, columns), work = self.table.shape, memory.Arena()
        threads = min(-(-count // _LEAST_SHARE), _SURVEYORS)
        places = (
            work.empty((threads, _KINDS, columns), np.int64),
            work.empty((threads, _KINDS, columns)),
            work.empty((threads,), np.int64),
        )
        parts = (memory.view(place.address, place.shape, place.dtype) for place in places)
        with launching():
            plain_kernel(_copy_and_survey)[spread_over(threads)]((source, target, *parts))
        rows, ranks, counts = (place.fetch() for place in places)
        self.extreme_rows = np.unique(np.take_along_axis(rows, ranks.argmax(0)[None], 0))
        self.present = int(counts.sum())
        self.extremes = self[self.extreme_rows]

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, wanted: slice | Integers) -> np.ndarray:
        """A range of rows, or rows in increasing order."""
        if not isinstance(wanted, slice):
            runs = np.split(wanted, np.flatnonzero(np.diff(wanted) != 1) + 1)
            return np.concatenate([self[run[0] : run[-1] + 1] for run in runs])
        return self.table[wanted].fetch().reshape(-1, *self.shape[1:])

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[:],)


def fits(array: np.ndarray) -> bool:
    """Whether the host's array is one of numbers, for which the card has room."""
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        return False
    return bool(array.size * _held_as(array.dtype).itemsize <= SHARE * memory.free_bytes())


def place_of(name: str, array: Any, shape: tuple[int, ...], dtype: Any) -> Place:
    """Where a result can be written, in another library's array."""
    if getattr(array, "requires_grad", False):
        raise ValueError(f"{name} requires a gradient; give a tensor that does not")
    layout, wanted = array.__cuda_array_interface__, np.dtype(dtype)
    given = tuple(layout["shape"]), np.dtype(layout["typestr"])
    if given != (shape, wanted):
        found = "shape {} and dtype {}".format(*given)
        raise ValueError(f"{name} has {found}; on a GPU, give it shape {shape} and dtype {wanted}")
    _check_usable(name, array)
    address, is_read_only = layout["data"]
    in_order = np.cumprod([wanted.itemsize, *shape[:0:-1]])[::-1]
    strides = np.array(layout.get("strides") or in_order)
    if is_read_only or ((strides != in_order) & (np.array(shape) > 1)).any():
        raise ValueError(f"{name} is read-only or has gaps; give a contiguous array in C order")
    memory.wait()
    return Place(address, shape, wanted)


def _held_as(given: np.dtype) -> np.dtype:
    if given in (np.bool_, np.uint8):
        return np.dtype(np.uint8)
    return np.dtype(np.int64 if np.can_cast(given, np.int64) else np.float64)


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


def _copy_and_survey(arrays: tuple[Any, Any, Integers, Floats, Integers]) -> None:
    """Each thread finds, among its rows, the one that ranks highest for each kind of extreme."""
    source, target, rows, ranks, counts = arrays
    thread = cuda.grid(1)
    if thread >= len(counts):
        return
    counts[thread] = 0
    for kind in range(_KINDS):
        for column in range(source.shape[1]):
            rows[thread, kind, column], ranks[thread, kind, column] = 0, -np.inf
    for row in range(thread, len(source), len(counts)):
        seen = False
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]
            x = np.float64(target[row, column])
            seen |= x == x
            is_fraction = abs(x) < 2.0**52 and x != np.int64(x)
            for kind, rank in enumerate((-x, x, np.float64(is_fraction), np.float64(x != x))):
                if rank > ranks[thread, kind, column]:
                    rows[thread, kind, column], ranks[thread, kind, column] = row, rank
        counts[thread] += seen
