"""How `run_chunks` is called on the CPU: through its address, with its arguments in memory.

It is thus compiled once for each semiring, whether Python calls it or other compiled code does.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from markovia.engine import records as r
from markovia.engine.primitives.uncounted import compiled

ARGUMENT_BYTES = 4096  # twice what they take


def _array(dtype: types.Type, dimensions: int, *, readonly: bool = False) -> types.Array:
    return types.Array(dtype, dimensions, "C", readonly=readonly)


def _record(kind: type, *fields: types.Type) -> types.BaseTuple:
    return types.BaseTuple.from_types(fields, kind)


_INT, _FLOAT, _BOOL = types.int64, types.float64, types.boolean
_INTS, _VECTOR, _TABLE, _MESSAGES = _array(_INT, 1), *(_array(_FLOAT, n) for n in (1, 2, 4))
_READ_INTS, _READ_TABLE = _array(_INT, 1, readonly=True), _array(_FLOAT, 2, readonly=True)
_READ_BYTES, _READ_FLAGS, _READ_VECTOR = (
    _array(dtype, 1, readonly=True) for dtype in (types.uint8, _BOOL, _FLOAT)
)
_SUPPORT = types.Tuple((_FLOAT, _FLOAT, _BOOL))
_PAIR = _record(r.KernelPair, _INT, _INT, _READ_TABLE, _BOOL)
_ROWS = _READ_BYTES, _INT, _INT, _INT, _INT, _READ_INTS, _SUPPORT, _READ_VECTOR, _READ_TABLE
_CHAIN = _INT, _TABLE, _TABLE, _FLOAT, _READ_TABLE, _READ_TABLE, _READ_INTS, _INT
_ARGUMENTS = _record(
    r.KernelArguments,
    _record(r.Work, _INT, _READ_INTS, _INT, _INTS, _INT, _array(_INT, 2)),
    _record(r.Rows, *_ROWS),
    _record(r.Boundaries, _READ_INTS, _READ_FLAGS, _INT),
    _record(r.BoundaryMessages, _MESSAGES, _MESSAGES),
    _record(r.ChainTables, *_CHAIN),
    _PAIR,
    _PAIR,
    _record(r.Results, _VECTOR, _INTS, _TABLE, _INTS, _VECTOR, _INT),
    _record(r.SufficientStatistics, _TABLE, _TABLE, _TABLE),
)
_AS_TUPLES = types.Tuple([types.Tuple(record.types) for record in _ARGUMENTS])  # the same bytes


def as_tuples(arguments: r.KernelArguments) -> tuple[tuple[object, ...], ...]:
    """Plain tuples cross into compiled code much faster than named ones."""
    return tuple(map(tuple, arguments))


@compiled
def store_and_run(kernel: int, address: int, arguments: tuple[tuple[object, ...], ...]) -> int:
    """Store arguments, without keeping their arrays alive, and run the kernel unless it is 0."""
    _store(address, arguments)
    return run_at(kernel, address) if kernel else 0


@intrinsic
def _store(typing: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, b: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> None:
        b.store(values[1], b.inttoptr(values[0], values[1].type.as_pointer()))

    return types.void(_INT, _AS_TUPLES), generate


@intrinsic
def read(typing: Any, address: Any) -> Any:
    """The `KernelArguments` at an address."""

    def generate(context: Any, b: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        layout = context.get_value_type(_ARGUMENTS)
        return b.load(b.inttoptr(values[0], layout.as_pointer()), typ=layout)

    return _ARGUMENTS(_INT), generate


@intrinsic(prefer_literal=True)
def assign(typing: Any, address: Any, name: Any, value: Any) -> Any:
    """Change a field of the arguments at an address. `name` is a literal, such as "rows.raw"."""
    kind, indices = _ARGUMENTS, [0]
    for field in name.literal_value.split("."):
        indices.append(kind.fields.index(field))
        kind = kind[indices[-1]]

    def generate(context: Any, b: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> None:
        record = b.inttoptr(values[0], context.get_value_type(_ARGUMENTS).as_pointer())
        b.store(values[2], cgutils.gep_inbounds(b, record, *indices))

    return types.void(_INT, name, kind), generate


@intrinsic
def run_at(typing: Any, kernel: Any, address: Any) -> Any:
    """Call a compiled `run_chunks` on the arguments at an address."""

    def generate(context: Any, b: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        kind = ir.FunctionType(values[0].type, [values[1].type])
        return b.call(b.inttoptr(values[0], kind.as_pointer()), [values[1]])

    return _INT(_INT, _INT), generate
