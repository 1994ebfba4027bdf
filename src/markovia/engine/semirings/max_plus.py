"""Logarithms under (max, +): the sum over paths becomes the best path.

Every input is rounded to a multiple of 2**-44, so sums of ordinary size are exact. Paths that tie
then tie exactly, in whatever order their terms are added and wherever the data are cut.
"""

import math

from markovia.engine.primitives.functions import LOG_2
from markovia.engine.primitives.lanes import Lanes, lane_max, maximum, splat, where
from markovia.engine.primitives.tiles import load, store
from markovia.engine.primitives.uncounted import inline
from markovia.engine.semirings import scaled

ROWS, PANEL = 1, 4
UNDERFLOWS = False
ZERO, ONE = -math.inf, 0.0
_ROUNDER = 1.5 * 2**8  # doubles of this size are 2**-44 apart

get, put, choose = load, store, where
constant, split = scaled.constant, scaled.split
join = of_rows = scaled.of_rows
add, multiply = maximum, scaled.add
to_log = splat


@inline
def from_log(x: Lanes) -> Lanes:
    return (x - _ROUNDER) + _ROUNDER


@inline
def parts(weight: float, power: float) -> tuple[float, float]:
    return from_log(math.log(weight) + power * LOG_2), 0.0


@inline
def add_product(total: Lanes, x: Lanes, weight: Lanes) -> Lanes:
    return maximum(x + weight, total)


@inline
def invert(x: Lanes) -> Lanes:
    return where(x > ZERO, -x, ZERO)


@inline
def rescale(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return invert(x), x, where(x > ZERO, 1.0, 0.0)


@inline
def level(x: Lanes) -> Lanes:
    return invert(splat(lane_max(x)))


@inline
def to_plain(x: Lanes) -> Lanes:
    """Only the guard asks for this, and only `scaled` is guarded."""
    return x
