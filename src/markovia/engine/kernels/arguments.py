"""How a visit is called on the CPU: through its address, with its arguments in one record.

Each semiring's visit is thus compiled once, whether Python calls it or other compiled code does.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from markovia.engine.primitives.uncounted import compiled

Order = tuple[Any, ...]  # job, chunks, warmup, records, failed, memory, ends
ORDER_BYTES = 2048  # half as much again as one takes


def _array(dtype: Any, dimensions: int, *, given: bool = False) -> Any:
    return types.Array(dtype, dimensions, "C", readonly=given)


def _record(*fields: Any) -> Any:
    return types.Tuple(fields)


_WORD, _WORDS, _TABLE = types.int64, _array(types.int64, 1), _array(types.float64, 2)
_GIVEN_WORDS, _GIVEN_TABLE = (_array(a.dtype, a.ndim, given=True) for a in (_WORDS, _TABLE))
_VECTOR, _VECTORS = _array(types.float64, 1), _array(types.float64, 4)
_SUPPORT = _record(types.float64, types.float64, types.boolean)
_RECORDS = _record(
    _record(_array(types.uint8, 1, given=True), _WORD, _WORD, _WORD, _GIVEN_WORDS, _SUPPORT),
    _record(_GIVEN_WORDS, _array(types.boolean, 1, given=True), _WORD),
    _record(_WORD, _WORD, _GIVEN_TABLE, types.boolean),
    _record(_VECTORS, _VECTORS),
    _record(_VECTOR, _WORDS, _TABLE, _WORDS, _TABLE, _TABLE, _TABLE, _VECTOR),
    _record(_TABLE, _TABLE, _GIVEN_TABLE),
)
_ORDER = _record(_WORD, _GIVEN_WORDS, _WORD, _RECORDS, _WORDS, _WORD, _array(types.int64, 2))


@intrinsic
def write(typing: Any, address: Any, order: Any) -> Any:
    """Put an order at an address. That does not keep its arrays alive."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> None:
        b.store(values[1], b.inttoptr(values[0], values[1].type.as_pointer()))

    return types.void(_WORD, _ORDER), generate


@intrinsic
def recall(typing: Any, address: Any) -> Any:
    """The order at an address."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        layout = context.get_value_type(_ORDER)
        return b.load(b.inttoptr(values[0], layout.as_pointer()), typ=layout)

    return _ORDER(_WORD), generate


@intrinsic
def send(typing: Any, visitor: Any, address: Any) -> Any:
    """Have a visitor carry out the order at an address."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[1].type])
        return b.call(b.inttoptr(values[0], kind.as_pointer()), [values[1]])

    return _WORD(_WORD, _WORD), generate


@compiled
def place(visitor: int, order: Order) -> int:
    """Write an order just before its memory, and `send` it unless the visitor is zero."""
    write(order[5] - ORDER_BYTES, order)
    return send(visitor, order[5] - ORDER_BYTES) if visitor else 0
