"""Memory as kernels see it.

A tile is a block of doubles shaped [step, row, lane], given as (address, rows per step). It carries
no bounds and no reference count, which keeps both the kernels and their compile time small.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from markovia.engine.primitives import compiler
from markovia.engine.primitives.lanes import VECTOR, WIDTH, Lanes, any_lane, lanes, splat
from markovia.engine.primitives.uncounted import inline

Tile = tuple[int, int]
Pointer = Any  # what `pointer` gives, which exists only in compiled code
ROW_BYTES = 8 * WIDTH
DOUBLES, WORDS, BYTES = np.float64, np.int64, np.uint8  # what `gather` and `pointer` can read

_DOUBLE, _WORD, _INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_FOUR, _FOUR_LANES = ir.VectorType(_DOUBLE, 4), types.UniTuple(lanes, 4)


def _access(result: Any, kinds: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic of (tile, step, row, ...); `emit` gets a pointer to that row, then the rest."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        _keep_loops_rolled(b)
        step, row = values[1:3]
        address, height = (b.extract_value(values[0], i) for i in (0, 1))
        base = b.inttoptr(address, VECTOR.as_pointer())
        pointer = b.gep(base, [b.add(b.mul(step, height), row)], source_etype=VECTOR)
        return emit(b, pointer, *values[3:])

    return result(types.UniTuple(types.int64, 2), types.int64, types.int64, *kinds), generate


def _keep_loops_rolled(builder: Any) -> None:
    """Loops over tiles are short and already vectors: unrolled, they compile and run slower."""
    builder.function.attributes.add("optsize")


@intrinsic
def stay_rolled(typing: Any) -> Any:
    """For a function that reaches tiles only through others, which are inlined into it."""
    return types.void(), lambda context, b, signature, values: _keep_loops_rolled(b)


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
def load_across(typing: Any, tile: Any, step: Any, row: Any, lane: Any) -> Any:
    """One lane of `WIDTH` rows."""

    def emit(b: Any, pointer: Any, lane: Any) -> Any:
        result = VECTOR(ir.Undefined)
        for i in range(WIDTH):
            value = b.load(_lane(b, pointer, b.add(lane, _WORD(i * WIDTH))))
            result = b.insert_element(result, value, _INDEX(i))
        return result

    return _access(lanes, (types.int64,), emit)


def _entries(b: Any, element: Any, address: Any, index: Any, offset: Any) -> list[Any]:
    """For each lane, a pointer to entry `index + offset` of a flat array."""
    base = b.inttoptr(address, element.as_pointer())
    wholes = (b.fptosi(b.extract_element(index, _INDEX(lane)), _WORD) for lane in range(WIDTH))
    return [b.gep(base, [b.add(whole, offset)], source_etype=element) for whole in wholes]


def _shuffled(b: Any, x: Any, y: Any, order: Any) -> Any:
    return b.shuffle_vector(x, y, ir.VectorType(_INDEX, len(order))(list(order)))


def _transposed(b: Any, rows: list[Any]) -> list[Any]:
    """Four vectors of four."""
    low = [_shuffled(b, rows[i], rows[i + 2], (0, 1, 4, 5)) for i in (0, 1)]
    high = [_shuffled(b, rows[i], rows[i + 2], (2, 3, 6, 7)) for i in (0, 1)]
    orders = (0, 4, 2, 6), (1, 5, 3, 7)
    return [_shuffled(b, x, y, order) for x, y in (low, high) for order in orders]


@intrinsic
def gather(typing: Any, address: Any, dtype: Any, index: Any, offset: Any) -> Any:
    """For each lane, entry `index + offset` of the flat array of `dtype` at `address`."""
    kind = dtype.instance_type

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        element, result = context.get_data_type(kind), VECTOR(ir.Undefined)
        for lane, entry in enumerate(_entries(b, element, values[0], *values[2:])):
            value = context.cast(b, b.load(entry, typ=element), kind, types.float64)
            result = b.insert_element(result, value, _INDEX(lane))
        return result

    return lanes(types.int64, dtype, lanes, types.int64), generate


@intrinsic
def gather_four(typing: Any, address: Any, dtype: Any, index: Any, offset: Any) -> Any:
    """Like `gather` for four entries in a row, at little more cost. Integers must fit 31 bits."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        element = context.get_data_type(dtype.instance_type)
        four, narrow = ir.VectorType(element, 4), ir.VectorType(_INDEX, 4)
        entries = _entries(b, element, values[0], *values[2:])
        rows = [b.load(b.bitcast(entry, four.as_pointer()), align=1, typ=four) for entry in entries]
        if element != _DOUBLE:
            resize = b.trunc if element == _WORD else b.zext
            rows = [b.sitofp(resize(row, narrow), _FOUR) for row in rows]
        blocks = [_transposed(b, rows[i : i + 4]) for i in range(0, WIDTH, 4)]
        while len(blocks) > 1:
            both = range(2 * blocks[0][0].type.count)
            pairs = zip(blocks[::2], blocks[1::2], strict=True)
            blocks = [[_shuffled(b, x[i], y[i], both) for i in range(4)] for x, y in pairs]
        return context.make_tuple(b, _FOUR_LANES, blocks[0])

    return _FOUR_LANES(types.int64, dtype, lanes, types.int64), generate


def _scatter(*, adds: bool) -> Any:
    def generate(context: Any, b: Any, signature: Any, values: Any) -> None:
        entries = [b.bitcast(e, _FOUR.as_pointer()) for e in _entries(b, _DOUBLE, *values[:3])]
        columns = [b.extract_value(values[3], i) for i in range(4)]
        for first in range(0, WIDTH, 4):
            block = [_shuffled(b, x, x, range(first, first + 4)) for x in columns]
            for entry, row in zip(entries[first:], _transposed(b, block), strict=False):
                total = b.fadd(row, b.load(entry, align=8, typ=_FOUR)) if adds else row
                b.store(total, entry, align=8)

    signature = types.void(types.int64, lanes, types.int64, _FOUR_LANES)
    return intrinsic(lambda typing, address, index, offset, four: (signature, generate))


# The reverse of `gather_four`, which overwrites or adds.
scatter_four, add_four = _scatter(adds=False), _scatter(adds=True)


@inline
def store_four(tile: Tile, step: int, row: int, four: tuple[Lanes, ...], count: int) -> None:
    """Write the first `count` of four rows, and at least one."""
    store(tile, step, row, four[0])
    if count > 1:
        store(tile, step, row + 1, four[1])
    if count > 2:
        store(tile, step, row + 2, four[2])
    if count > 3:
        store(tile, step, row + 3, four[3])


@inline
def has_gaps(x: Tile, begin: int, end: int, columns: int) -> bool:
    """Whether any value is missing in a range of steps."""
    found = splat(0.0) > 0.0
    for t in range(begin, end):
        for column in range(columns):
            found = found | (load(x, t, column) != load(x, t, column))
    return any_lane(found)


@compiler.inline
def scratch(rows: int) -> tuple[np.ndarray, int]:
    """Memory for a kernel's own tiles, and its address. Touch it at the end, to keep it alive.

    A kernel asks once, for no more than `most_scratch` rows.
    """
    memory = np.empty(rows * WIDTH + 8)
    return memory, int(np.int64(memory.ctypes.data) + 63) & -64


@inline
def from_step(tile: Tile, step: int) -> Tile:
    """The rest of a tile."""
    return tile[0] + step * tile[1] * ROW_BYTES, tile[1]


def most_scratch(columns: int, states: int) -> int:
    """The rows that a GPU, which cannot allocate, sets aside for each kernel."""
    return 36 * (columns + states + 5) + columns * (columns + 2)


@intrinsic
def pointer(typing: Any, address: Any, dtype: Any) -> Any:
    """An address as a pointer, which is indexed like a flat array but with nothing to check."""
    kind = types.CPointer(dtype.instance_type)

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        return b.inttoptr(values[0], context.get_value_type(kind))

    return kind(types.int64, dtype), generate


@intrinsic
def call(typing: Any, address: Any, words: Any) -> Any:
    """Call the C function at `address` with a tuple of 64-bit integers."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_WORD] * len(words))
        arguments = [b.extract_value(values[1], i) for i in range(len(words))]
        b.call(b.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.void(types.int64, types.UniTuple(types.int64, len(words))), generate
