"""The card's memory as the host sees it. Every byte that crosses goes by `upload` or `download`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numba import cuda

from markovia.engine.cuda.addresses import SIMULATED, layout, on_host

_ALIGNMENT = 256  # bytes, which a warp reads at once
_PACKED_BYTES = 2**16  # smaller arrays travel together, since each copy has a fixed cost


@dataclass(frozen=True)
class Place:
    """A C-ordered array on the card. It does not keep its memory alive."""

    address: int
    shape: tuple[int, ...]
    dtype: Any = np.float64

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def words(self) -> tuple[int, tuple[int, ...]]:
        """The address and the shape, as a kernel takes them."""
        return int(self.address), tuple(map(int, self.shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "Place":
        first, end, _ = rows.indices(len(self))
        skipped = Place(self.address, (first, *self.shape[1:]), self.dtype).nbytes
        return Place(self.address + skipped, (end - first, *self.shape[1:]), self.dtype)

    def at(self, index: int) -> "Place":
        """The array with one dimension less."""
        return Place(self[index:].address, self.shape[1:], self.dtype)

    def fill(self, values: np.ndarray) -> "Place":
        """Itself, with these values from the host."""
        upload(values, self)
        return self

    def fetch(self) -> np.ndarray:
        """A copy on the host."""
        download(self, copy := np.empty(self.shape, self.dtype))
        return copy


def view(address: int, shape: tuple[int, ...], dtype: Any, strides: Any = None) -> Any:
    """Numba's array at an address. Without `strides` it is C-ordered."""
    if SIMULATED:
        return on_host(address, shape, dtype, strides)
    return cuda.from_cuda_array_interface(layout(address, shape, dtype, strides))


def upload(source: np.ndarray, target: Place) -> None:
    """Fill an array on the card."""
    if source.size:
        _copyable(target).copy_to_device(np.ascontiguousarray(source, target.dtype))


def download(source: Place, target: np.ndarray) -> None:
    """Fill an array on the host, once all kernels that were launched have finished."""
    if target.size and target.flags.c_contiguous:
        _copyable(source).copy_to_host(target)
    elif target.size:
        target[...] = _copyable(source).copy_to_host()


def wait() -> None:
    """Until all streams are idle: another library may be using its array on any of them."""
    cuda.synchronize()


def current_card() -> int:
    """The number of the GPU that kernels run on."""
    return 0 if SIMULATED else int(cuda.get_current_device().id)


def free_bytes() -> int:
    """What the card has left."""
    return int(min(cuda.current_context().get_memory_info().free, 2**40))


def allocate(size: int) -> tuple[Any, int]:
    """What keeps so many bytes alive, and their address."""
    block = cuda.device_array(size, np.uint8)
    return block, int(block.ctypes.data if SIMULATED else block.__cuda_array_interface__["data"][0])


class Arena:
    """Hands out arrays on the card, and reuses their memory once it is cleared."""

    def __init__(self) -> None:
        self._blocks: list[Any] = []
        self._first = self._next = self._end = self._used = 0

    @property
    def nbytes(self) -> int:
        """What it holds of the card's memory."""
        return sum(int(block.size) for block in self._blocks)

    def empty(self, shape: tuple[int, ...], dtype: Any = np.float64) -> Place:
        """An array with any contents."""
        size = _padded(Place(0, shape, dtype).nbytes)
        if self._next + size > self._end:
            self._open(size)
        address, self._next, self._used = self._next, self._next + size, self._used + size
        return Place(address, shape, dtype)

    def copy(self, array: np.ndarray) -> Place:
        """A copy of an array on the host."""
        return self.empty(array.shape, array.dtype).fill(array)

    def copies(self, arrays: Sequence[np.ndarray]) -> list[Place]:
        """Copies of several."""
        sizes = (_padded(a.nbytes) if a.nbytes < _PACKED_BYTES else 0 for a in arrays)
        *offsets, total = accumulate(sizes, initial=0)
        parcel, home, copies = np.zeros(total, np.uint8), self.empty((total,), np.uint8), []
        for array, offset in zip(arrays, offsets, strict=True):
            if array.nbytes < _PACKED_BYTES:
                np.ndarray(array.shape, array.dtype, parcel, offset)[...] = array
                copies.append(Place(home.address + offset, array.shape, array.dtype))
            else:
                copies.append(self.copy(array))
        upload(parcel, home)
        return copies

    def clear(self) -> None:
        """Take back all arrays. From then on, as many again fit in one block."""
        if len(self._blocks) > 1:
            self._blocks.clear()
            self._open(self._used)
        self._next, self._used = self._first, 0

    def _open(self, size: int) -> None:
        block, self._first = allocate(size)
        self._blocks.append(block)
        self._next, self._end = self._first, self._first + size


def _padded(size: int) -> int:
    return _ALIGNMENT * (size // _ALIGNMENT + 1)


def _copyable(place: Place) -> Any:
    array = view(place.address, place.shape, place.dtype)
    return cuda.devicearray.FakeCUDAArray(array) if SIMULATED else array
