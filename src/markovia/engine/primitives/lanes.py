"""A Numba type that holds one float64 for each lane and compiles to vector instructions.

Lanes mix with plain numbers in arithmetic. Comparing them gives a mask, for `where` and `any_lane`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

Lanes = Any  # exists only in compiled code
Mask = Any


def _width() -> int:
    """Two hardware registers a value: enough to hide latency, few enough to block four states."""
    features = config.CPU_FEATURES
    if features is None and not config.CPU_NAME:
        features = binding.get_host_cpu_features().flatten()
    return 16 if "+avx512f" in (features or "") else 8


WIDTH = _width()
VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_FUSE = ("contract",)  # allows fused multiply-add and nothing else of fast-math


class VectorType(types.Type):
    """The Numba type of lanes and of masks. A mask has all bits set where it is true."""


lanes, mask = VectorType("lanes"), VectorType("mask")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, VECTOR if kind == lanes else _BITS)


def _define(function: Any, arity: int, result: Any, emit: Callable[..., Any]) -> Any:
    """Teach Numba an elementwise function. `emit` gets a builder and LLVM vectors.

    Typing and lowering directly compiles several times faster than `numba.extending.overload`.
    """
    is_ours = isinstance(function, str)
    if is_ours:
        name, function = function, lambda *operands: NotImplemented
        function.__name__ = function.__qualname__ = name

    def check(*kinds: Any) -> Any:
        return result if is_ours or any(isinstance(k, VectorType) for k in kinds) else None

    typers = (lambda a: check(a), lambda a, b: check(a, b), lambda a, b, c: check(a, b, c))
    type_callable(function)(lambda context: typers[arity - 1])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(signature.args, values, strict=True)
        return emit(builder, *(_widen(context, builder, *operand) for operand in operands))

    if is_ours:
        lower_builtin(function, *[types.Any] * arity)(lower)
    else:
        lower_builtin(function, VectorType, *[types.Any] * (arity - 1))(lower)
        if arity == 2:
            lower_builtin(function, types.Number, VectorType)(lower)
    return function


def _widen(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, VectorType):
        return value
    value = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _compare(sign: str) -> Callable[..., Any]:
    def emit(b: Any, x: Any, y: Any) -> Any:
        compare = b.fcmp_unordered if sign == "!=" else b.fcmp_ordered
        return b.sext(compare(sign, x, y), _BITS)

    return emit


def _llvm(name: str) -> Callable[..., Any]:
    def emit(b: Any, x: Any) -> Any:
        kind = ir.FunctionType(VECTOR, [VECTOR])
        function = cgutils.get_or_insert_function(b.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return b.call(function, [x])

    return emit


def _each(value: int) -> Any:
    return _BITS([value] * WIDTH)


def _truth(b: Any, flags: Any) -> Any:
    return b.icmp_signed("<", flags, _each(0))


def _any(b: Any, flags: Any) -> Any:
    packed = ir.IntType(WIDTH)
    return b.icmp_unsigned("!=", b.bitcast(_truth(b, flags), packed), packed(0))


def _larger(b: Any, x: Any, y: Any) -> Any:
    return b.select(b.fcmp_ordered(">", x, y), x, y)


def _folded(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(b: Any, x: Any) -> Any:
        size = WIDTH
        while size > 1:
            size //= 2
            half = ir.VectorType(ir.IntType(32), size)
            x = combine(
                b, *(b.shuffle_vector(x, x, half([*range(i, i + size)])) for i in (0, size))
            )
        return b.extract_element(x, ir.IntType(32)(0))

    return emit


def _power_of_two(b: Any, n: Any) -> Any:
    biased = b.fadd(n, VECTOR([2.0**52 + 1023] * WIDTH))  # leaves the integer in the low bits
    return b.bitcast(b.shl(b.bitcast(biased, _BITS), _each(52)), VECTOR)


def _sixteenths_power(b: Any, x: Any, biased: Any, n: Any) -> Any:
    """AVX-512 looks up the fraction's power in two registers, and then applies the whole part."""
    half, words = ir.VectorType(ir.DoubleType(), 8), ir.VectorType(ir.IntType(64), 8)

    def call(name: str, *operands: Any) -> Any:
        kind = ir.FunctionType(half, [operand.type for operand in operands])
        name = f"llvm.x86.avx512.{name}.pd.512"
        return b.call(cgutils.get_or_insert_function(b.module, kind, name), operands)

    def part(whole: Any, first: int) -> Any:
        places = ir.VectorType(ir.IntType(32), 8)([*range(first, first + 8)])
        return b.shuffle_vector(whole, whole, places)

    low, high = (half([2 ** (i / 16) for i in range(first, first + 8)]) for first in (0, 8))
    halves, every_lane, usual_rounding = [], ir.IntType(8)(255), ir.IntType(32)(4)
    for first in (0, 8):
        power = call("vpermi2var", low, b.bitcast(part(biased, first), words), high)
        near = b.fadd(power, b.fmul(power, part(x, first), flags=_FUSE), flags=_FUSE)
        halves.append(call("mask.scalef", near, part(n, first), near, every_lane, usual_rounding))
    return b.shuffle_vector(*halves, ir.VectorType(ir.IntType(32), 16)([*range(16)]))


def _leveller(b: Any, x: Any) -> Any:
    power = b.and_(b.bitcast(x, _BITS), _each(0x7FF << 52))
    return b.bitcast(b.sub(_each(0x7FE << 52), power), VECTOR)


def _exponent(b: Any, x: Any) -> Any:
    biased = b.or_(b.lshr(b.bitcast(x, _BITS), _each(52)), _each(0x433 << 52))
    return b.fsub(b.bitcast(biased, VECTOR), VECTOR([2.0**52 + 1023] * WIDTH))


for _name, _emit in {
    "add": lambda b, x, y: b.fadd(x, y, flags=_FUSE),
    "sub": lambda b, x, y: b.fsub(x, y, flags=_FUSE),
    "mul": lambda b, x, y: b.fmul(x, y, flags=_FUSE),
    "truediv": lambda b, x, y: b.fdiv(x, y),
}.items():
    _define(getattr(operator, _name), 2, lanes, _emit)
    _define(getattr(operator, f"i{_name}"), 2, lanes, _emit)
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), 2, mask, _compare(_sign))
_define(operator.neg, 1, lanes, lambda b, x: b.fneg(x))
_define(operator.and_, 2, mask, lambda b, x, y: b.and_(x, y))
_define(operator.or_, 2, mask, lambda b, x, y: b.or_(x, y))

splat = _define("splat", 1, lanes, lambda b, x: x)
where = _define("where", 3, lanes, lambda b, flags, x, y: b.select(_truth(b, flags), x, y))
any_lane = _define("any_lane", 1, types.boolean, _any)
lane_sum = _define("lane_sum", 1, types.float64, _folded(lambda b, x, y: b.fadd(x, y)))
lane_max = _define("lane_max", 1, types.float64, _folded(_larger))
rint = _define("rint", 1, lanes, _llvm("rint"))
# These two give their second argument where either is NaN.
maximum = _define("maximum", 2, lanes, _larger)
minimum = _define("minimum", 2, lanes, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
# 2**n for whole n up to 1023, and floor(log2(x)) for x >= 0. Both pair zero with -1023.
power_of_two = _define("power_of_two", 1, lanes, _power_of_two)
exponent = _define("exponent", 1, lanes, _exponent)
leveller = _define("leveller", 1, lanes, _leveller)  # power_of_two(-exponent(x)), but sooner
# With 16 lanes only: (1 + x) · 2**n from (x, n + SIXTEENTHS, n), for n in whole sixteenths.
sixteenths_power = _define("sixteenths_power", 3, lanes, _sixteenths_power)
SIXTEENTHS = 1.5 * 2**48  # a sum with this is rounded to sixteenths, which its lowest bits count
