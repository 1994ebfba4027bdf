"""Tuples in and out of memory, so that one kernel can serve formulas of any length."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from markovia.engine.primitives.lanes import VECTOR

BATCH = 32  # steps whose prepared values stay in the nearest cache

Address = int


@intrinsic(prefer_literal=True)
def take(typing: Any, address: Any, count: Any) -> Any:
    """The first `count` doubles at an address. `count` must be a literal."""
    kind = types.UniTuple(types.float64, count.literal_value)

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        layout = context.get_value_type(kind)
        return b.load(b.inttoptr(values[0], layout.as_pointer()), typ=layout)

    return kind(types.int64, count), generate


@intrinsic
def put(typing: Any, address: Any, numbers: Any) -> Any:
    """Write a tuple of doubles at an address."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> None:
        b.store(values[1], b.inttoptr(values[0], values[1].type.as_pointer()))

    return types.void(types.int64, types.UniTuple(types.float64, len(numbers))), generate


@intrinsic
def batch_like(typing: Any, example: Any) -> Any:
    """Room on the stack for `BATCH` values of the example's type."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(b, values[0].type, size=BATCH)

    return types.CPointer(example)(example), generate


@intrinsic
def zeros_like(typing: Any, example: Any) -> Any:
    """A tuple of as many lanes as the example has."""
    return example(example), lambda context, b, signature, values: values[0].type(None)


@intrinsic
def add_weighted(typing: Any, totals: Any, terms: Any, weight: Any, counted: Any) -> Any:
    """totals + weight · terms for tuples of lanes, in the lanes that are `counted`."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        result, flags = values[0], b.icmp_signed("<", values[3], values[3].type(None))
        for i in range(len(totals)):
            total, term = (b.extract_value(values[j], i) for j in (0, 1))
            kind = ir.FunctionType(VECTOR, [VECTOR] * 3)
            name = f"llvm.fmuladd.v{VECTOR.count}f64"
            multiply_add = cgutils.get_or_insert_function(b.module, kind, name)
            more = b.call(multiply_add, [values[2], term, total])
            result = b.insert_value(result, b.select(flags, more, total), i)
        return result

    return totals(totals, totals, weight, counted), generate
