"""Memory as kernels see it.

A tile is a block of doubles shaped [step, row, lane], given as (address, rows per step). It carries
no bounds and no reference count, which keeps both the kernels and their compile time small.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from markovia.engine.lanes import VECTOR, WIDTH, lanes

Tile = tuple[int, int]
ROW_BYTES = 8 * WIDTH

_DOUBLE, _WORD, _INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(32)


def _access(result: Any, kinds: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic of (tile, step, row, ...); `emit` gets a pointer to that row, then the rest."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        step, row = values[1:3]
        address, height = (b.extract_value(values[0], i) for i in (0, 1))
        base = b.inttoptr(address, VECTOR.as_pointer())
        pointer = b.gep(base, [b.add(b.mul(step, height), row)], source_etype=VECTOR)
        return emit(b, pointer, *values[3:])

    return result(types.UniTuple(types.int64, 2), types.int64, types.int64, *kinds), generate


def _lane(b: Any, pointer: Any, lane: Any) -> Any:
    return b.gep(b.bitcast(pointer, _DOUBLE.as_pointer()), [lane], source_etype=_DOUBLE)


@intrinsic
def load(typing: Any, tile: Any, step: Any, row: Any) -> Any:
    """All lanes of one row."""
    return _access(lanes, (), lambda b, p: b.load(p, align=8, typ=VECTOR))


@intrinsic
def store(typing: Any, tile: Any, step: Any, row: Any, value: Any) -> Any:
    """Write all lanes of one row."""
    return _access(types.void, (lanes,), lambda b, p, x: b.store(x, p, align=8) and None)


@intrinsic
def peek(typing: Any, tile: Any, step: Any, row: Any, lane: Any) -> Any:
    """One lane of one row."""
    return _access(types.float64, (types.int64,), lambda b, p, i: b.load(_lane(b, p, i)))


@intrinsic
def poke(typing: Any, tile: Any, step: Any, row: Any, lane: Any, value: Any) -> Any:
    """Write one lane of one row."""
    kinds = (types.int64, types.float64)
    return _access(types.void, kinds, lambda b, p, i, x: b.store(x, _lane(b, p, i)) and None)


@intrinsic
def gather(typing: Any, address: Any, dtype: Any, index: Any, offset: Any) -> Any:
    """For each lane, entry `index + offset` of the flat array of `dtype` at `address`."""
    kind = dtype.instance_type

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        element = context.get_data_type(kind)
        base, result = b.inttoptr(values[0], element.as_pointer()), VECTOR(ir.Undefined)
        for lane in map(_INDEX, range(WIDTH)):
            place = b.add(b.fptosi(b.extract_element(values[2], lane), _WORD), values[3])
            entry = b.load(b.gep(base, [place], source_etype=element), typ=element)
            result = b.insert_element(result, context.cast(b, entry, kind, types.float64), lane)
        return result

    return lanes(types.int64, dtype, lanes, types.int64), generate


@intrinsic
def pointer(typing: Any, address: Any) -> Any:
    """An address as a pointer to doubles, for `numba.carray`."""
    kind = types.CPointer(types.float64)
    return kind(types.int64), lambda _, b, __, values: b.inttoptr(values[0], _DOUBLE.as_pointer())


@intrinsic
def call(typing: Any, address: Any, words: Any) -> Any:
    """Call the C function at `address` with a tuple of 64-bit integers."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_WORD] * len(words))
        arguments = [b.extract_value(values[1], i) for i in range(len(words))]
        b.call(b.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.void(types.int64, types.UniTuple(types.int64, len(words))), generate
