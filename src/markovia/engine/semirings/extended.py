"""Numbers as (mantissa, exponent) that neither overflow nor underflow.

The exponent is a whole number held in a double, and minus infinity for zero. This is more accurate
than logarithms, and a sum needs no exponential.
"""

import math

from markovia.engine.primitives.functions import LOG_2, exp_parts, log
from markovia.engine.primitives.lanes import (
    Lanes,
    Mask,
    exponent,
    leveller,
    maximum,
    minimum,
    power_of_two,
    splat,
    where,
)
from markovia.engine.primitives.tiles import Tile, load, store
from markovia.engine.primitives.uncounted import inline

Extended = tuple[Lanes, Lanes]

ROWS = 2  # the upper half of a tile's rows holds the exponents
PANEL = 1  # sums are dear here, so none is spent on a zero
UNDERFLOWS = False
ZERO, ONE = 0.0, 1.0


@inline
def get(tile: Tile, step: int, row: int) -> Extended:
    return load(tile, step, row), load(tile, step, row + (tile[1] >> 1))


@inline
def put(tile: Tile, step: int, row: int, x: Extended) -> None:
    mantissa, power = split(x)
    store(tile, step, row, mantissa)
    store(tile, step, row + (tile[1] >> 1), power)


@inline
def choose(flags: Mask, x: Extended, y: Extended) -> Extended:
    return where(flags, x[0], y[0]), where(flags, x[1], y[1])


@inline
def from_log(x: Lanes) -> Extended:
    return choose(x > -1e308, exp_parts(x), constant(0.0, 0.0))


@inline
def to_log(x: Extended) -> Lanes:
    return log(x[0]) + x[1] * LOG_2


@inline
def parts(weight: float, power: float) -> tuple[float, float]:
    mantissa, own = math.frexp(weight)
    return mantissa, own + power if weight > 0 else -math.inf


@inline
def constant(first: float, second: float) -> Extended:
    return splat(first), splat(second if first > 0 else -math.inf)


@inline
def join(first: Lanes, second: Lanes) -> Extended:
    return split((first, where(first > 0.0, second, -math.inf)))


@inline
def of_rows(first: Lanes, second: Lanes) -> Extended:
    return first, second


@inline
def split(x: Extended) -> Extended:
    return x[0] * leveller(x[0]), x[1] + exponent(x[0])


@inline
def add(x: Extended, y: Extended) -> Extended:
    top = maximum(x[1], y[1])
    return _shifted(x[0], x[1] - top) + _shifted(y[0], y[1] - top), top


@inline
def multiply(x: Extended, y: Extended) -> Extended:
    return x[0] * y[0], x[1] + y[1]


@inline
def add_product(total: Extended, x: Extended, weight: Extended) -> Extended:
    return add(total, multiply(x, weight))


@inline
def invert(x: Extended) -> Extended:
    return choose(x[0] > 0.0, (1.0 / x[0], -x[1]), constant(0.0, 0.0))


@inline
def rescale(x: Extended) -> tuple[Extended, Lanes, Lanes]:
    power = where(x[0] > 0.0, x[1], 0.0)
    return (splat(1.0), -power), power * LOG_2, x[0]


@inline
def level(x: Extended) -> Extended:
    return constant(ONE, 0.0)


@inline
def to_plain(x: Extended) -> Lanes:
    return _shifted(x[0], minimum(x[1], 1000.0))


@inline
def _shifted(mantissa: Lanes, power: Lanes) -> Lanes:
    # The difference of two zeros' exponents is NaN, which `maximum` turns into -1023.
    return mantissa * power_of_two(maximum(power, -1023.0))
