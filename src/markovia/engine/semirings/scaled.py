"""Plain doubles, kept in range by rescaling with powers of two."""

from markovia.engine.primitives.functions import LOG_2, exp, log
from markovia.engine.primitives.lanes import (
    Lanes,
    exponent,
    lane_max,
    leveller,
    maximum,
    power_of_two,
    splat,
    where,
)
from markovia.engine.primitives.tiles import load, store
from markovia.engine.primitives.uncounted import inline

ROWS = 1  # of a tile, for each number
PANEL = 4  # target states that share one pass over their sources
UNDERFLOWS = True
ZERO, ONE = 0.0, 1.0  # the first part of these numbers

get, put, choose = load, store, where
from_log, to_log = exp, log


@inline
def parts(weight: float, power: float) -> tuple[float, float]:
    """The parts of weight · 2**power. The power is zero for all that a double can hold."""
    return 0.0 if power else weight, 0.0


@inline
def constant(first: float, second: float) -> Lanes:
    """The number with these parts, which came from `parts`, in every lane."""
    return splat(first)


@inline
def join(first: Lanes, second: Lanes) -> Lanes:
    """The number with these parts, which may come from `extended`."""
    return first * power_of_two(maximum(second, -1023.0))


@inline
def of_rows(first: Lanes, second: Lanes) -> Lanes:
    """The number that a tile holds in these rows."""
    return first


@inline
def split(x: Lanes) -> tuple[Lanes, Lanes]:
    """The parts of a number."""
    return x, splat(0.0)


@inline
def add(x: Lanes, y: Lanes) -> Lanes:
    return x + y


@inline
def multiply(x: Lanes, y: Lanes) -> Lanes:
    return x * y


@inline
def add_product(total: Lanes, x: Lanes, weight: Lanes) -> Lanes:
    """total + x · weight."""
    return total + x * weight


@inline
def invert(x: Lanes) -> Lanes:
    """1 / x, and zero for zero."""
    return where(x > 0.0, 1.0 / x, 0.0)


@inline
def rescale(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """A factor that brings x near one without rounding, log(1 / factor), and plain x · factor."""
    factor = leveller(x)
    return factor, exponent(x) * LOG_2, x * factor


@inline
def level(x: Lanes) -> Lanes:
    """Like the factor of `rescale`, but one for all lanes, which suits the largest."""
    return leveller(splat(lane_max(x)))


@inline
def to_plain(x: Lanes) -> Lanes:
    """The number as a double."""
    return x
