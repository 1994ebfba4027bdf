"""How a kernel reaches memory by its address. In Numba's simulator that memory is the host's."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import config

SIMULATED = bool(config.ENABLE_CUDASIM)


def layout(address: int, shape: tuple[int, ...], dtype: Any, strides: Any = None) -> dict[str, Any]:
    """An array interface, of NumPy or of CUDA. Without `strides` the array is C-ordered."""
    kind, data = np.dtype(dtype).str, (int(address), False)
    sizes = tuple(map(int, shape))
    return {"shape": sizes, "typestr": kind, "data": data, "strides": strides, "version": 3}


def on_host(address: int, shape: tuple[int, ...], dtype: Any, strides: Any = None) -> np.ndarray:
    """The array at an address of the host's."""
    return np.asarray(SimpleNamespace(__array_interface__=layout(address, shape, dtype, strides)))


if SIMULATED:
    # All memory as flat arrays, whose entry i is at address (i + 1) · itemsize.
    _EVERYTHING = {
        dtype: on_host(size, (2**62 // size,), dtype)
        for dtype, size in ((np.float64, 8), (np.int64, 8), (np.uint8, 1))
    }

    class _Pointer:
        __slots__ = ("_first", "_memory")

        def __init__(self, address: int, dtype: Any) -> None:
            self._memory = _EVERYTHING[dtype]
            self._first = int(address) // self._memory.itemsize - 1

        def __getitem__(self, index: int) -> Any:
            return self._memory[self._first + index]

        def __setitem__(self, index: int, value: float) -> None:
            self._memory[self._first + index] = value

    pointer: Any = _Pointer
    array_at: Any = on_host
    stay_apart: Any = lambda: None  # noqa: E731

else:
    from numba.cuda import cgutils, types
    from numba.cuda.extending import intrinsic

    @intrinsic
    def stay_apart(typing: Any) -> Any:
        """Keep the function that calls this from being inlined."""
        return types.void(), lambda context, b, *_: b.function.attributes.add("noinline")

    @intrinsic
    def pointer(typing: Any, address: Any, dtype: Any) -> Any:
        """An address as a pointer, which is indexed like a flat array but with nothing to check."""
        kind = types.CPointer(dtype.instance_type)

        def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
            return b.inttoptr(values[0], context.get_value_type(kind))

        return kind(types.int64, dtype), generate

    @intrinsic
    def array_at(typing: Any, address: Any, shape: Any, dtype: Any) -> Any:
        """The C-ordered array at an address."""
        kind = types.Array(dtype.instance_type, len(shape), "C")

        def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
            array, sizes = context.make_array(kind)(context, b), cgutils.unpack_tuple(b, values[1])
            itemsize = context.get_abi_sizeof(context.get_data_type(kind.dtype))
            strides = [context.get_constant(types.intp, itemsize)]
            for size in sizes[:0:-1]:
                strides.insert(0, b.mul(size, strides[0]))
            data = b.inttoptr(values[0], array.data.type)
            fields = {"data": data, "shape": sizes, "strides": strides, "itemsize": strides[-1]}
            context.populate_array(array, **fields, meminfo=None)
            return array._getvalue()

        return kind(types.int64, types.UniTuple(types.int64, len(shape)), dtype), generate
