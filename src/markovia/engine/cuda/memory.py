"""The card's memory, by address. In Numba's simulator it is the host's."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import config, cuda

SIMULATED = bool(config.ENABLE_CUDASIM)
_ALIGNMENT = 256  # bytes, which a warp reads at once


def everything(dtype: Any) -> Any:
    """All memory as one flat array, whose entry i is at address (i + 1) · itemsize.

    Kernels thus read by address without Numba's extension API. Address zero would mean no array.
    """
    size = np.dtype(dtype).itemsize
    layout = _layout(size, (2**62 // size,), dtype)
    return view(size, (2**62 // size,), dtype) if SIMULATED else _Foreign(layout)


def view(address: int, shape: tuple[int, ...], dtype: Any, strides: Any = None) -> Any:
    """The array at an address, as kernels take it. Without `strides` it is C-ordered."""
    layout = _layout(address, shape, dtype) | {"strides": strides}
    if SIMULATED:
        return np.asarray(SimpleNamespace(__array_interface__=layout))
    return cuda.from_cuda_array_interface(layout)


def address_of(array: Any) -> int:
    """Where an array on the card begins."""
    return int(array.ctypes.data if SIMULATED else array.__cuda_array_interface__["data"][0])


def upload(source: np.ndarray, target: Any) -> None:
    """Fill an array on the card."""
    if source.size:
        _copyable(target).copy_to_device(np.ascontiguousarray(source))


def download(source: Any, target: np.ndarray) -> None:
    """Fill an array on the host."""
    if target.size and target.flags.c_contiguous:
        _copyable(source).copy_to_host(target)
    elif target.size:
        target[...] = _copyable(source).copy_to_host()


def current_card() -> int:
    """The number of the GPU that kernels run on."""
    return 0 if SIMULATED else int(cuda.get_current_device().id)


def free_bytes() -> int:
    """What the card has left."""
    return int(min(cuda.current_context().get_memory_info().free, 2**40))


class Arena:
    """Hands out arrays on the card, and reuses their memory once it is cleared."""

    def __init__(self) -> None:
        self._blocks: list[Any] = []
        self._next = self._end = self._used = 0

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """An array with any contents."""
        size = _ALIGNMENT * (math.prod(shape) * np.dtype(dtype).itemsize // _ALIGNMENT + 1)
        if self._next + size > self._end:
            self._open(cuda.device_array(size, np.uint8))
        address, self._next, self._used = self._next, self._next + size, self._used + size
        return view(address, shape, dtype)

    def copy(self, array: np.ndarray) -> Any:
        """A copy of an array on the host."""
        upload(array, copy := self.empty(array.shape, array.dtype))
        return copy

    def clear(self) -> None:
        """Take back all arrays. From then on, as many again fit in one block."""
        blocks, used, self._blocks, self._used = self._blocks, self._used, [], 0
        if len(blocks) == 1:
            self._open(blocks[0])
        elif blocks:
            blocks.clear()
            self._open(cuda.device_array(used, np.uint8))

    def _open(self, block: Any) -> None:
        self._blocks.append(block)
        self._next = address_of(block)
        self._end = self._next + block.size


class _Foreign:
    """An array that kernels may capture as a global."""

    def __init__(self, layout: dict[str, Any]) -> None:
        self.__cuda_array_interface__ = layout


def _copyable(array: Any) -> Any:
    return cuda.devicearray.FakeCUDAArray(array) if SIMULATED else array


def _layout(address: int, shape: tuple[int, ...], dtype: Any) -> dict[str, Any]:
    kind, data = np.dtype(dtype).str, (int(address), False)
    return {"shape": tuple(map(int, shape)), "typestr": kind, "data": data, "version": 3}
