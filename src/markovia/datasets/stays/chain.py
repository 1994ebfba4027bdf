"""A `SemiMarkov` and its weights, in the form that the recursions read."""

import numpy as np

from markovia import simplex
from markovia.checks import Floats
from markovia.datasets.stays.window import LEAST, LOG_2, MARGIN, NEVER, Chain
from markovia.engine.primitives.lanes import WIDTH
from markovia.errors import ImpossibleDataError
from markovia.transitions import SemiMarkov

FIRST_SIZE, GROWTH = 128, 4  # of the tables, which grow whenever a stay outlasts them

_STEEPEST = 2.0**40  # stands for the slope, in powers of two, next to a mass of zero
_HEAVY_TAIL = 64.0  # powers of two, by which a hazard beyond the table may fall below those in it


def chain_of(transition: SemiMarkov, size: int) -> Chain:
    """With tables of at least this size. The latest is remembered."""
    size = max(size, (transition._durations.limit or 0) + 8)
    if transition._memo is None or transition._memo.size < size:
        transition.__dict__["_memo"] = _built(transition, size)
    return transition._memo


def first_weights(transition: SemiMarkov, log_starts: Floats) -> Floats:
    """Those of the first stays. One that is under way has the survivals over the mean as masses."""
    if transition.stationary:
        log_starts = log_starts - np.log(transition._mean_lengths)
    return from_logs(log_starts)


def from_logs(logs: Floats) -> Floats:
    """`Number`s, along a new last axis."""
    is_possible = logs > LEAST
    logs = np.where(is_possible, logs, 0)
    powers = np.floor(logs / LOG_2)
    return np.stack([np.exp(logs - powers * LOG_2), np.where(is_possible, powers, NEVER)], -1)


def to_logs(numbers: Floats) -> tuple[Floats, Floats]:
    """From (rows, K, 2): logarithms less a level that keeps them small, and each row's level."""
    powers = np.where(numbers[..., 1] > LEAST, numbers[..., 1], -np.inf)
    tops = np.maximum(powers.max(1, keepdims=True), LEAST)
    return np.log(numbers[..., 0]) + (powers - tops) * LOG_2, tops[:, 0]


def log_shares(logs: Floats) -> tuple[Floats, Floats]:
    """Each row of logarithms less the log of its sum, and that. A sum of zero leaves -inf."""
    sums = np.logaddexp.reduce(logs, 1)
    return logs - np.maximum(sums, NEVER)[:, None], sums


def _built(transition: SemiMarkov, size: int) -> Chain:
    ages = size + WIDTH
    logs = transition._log_tables(ages)
    if np.isnan(logs[: 2 + transition.stationary]).any():
        raise ImpossibleDataError("durations gives NaN as a probability; check its parameters")
    with np.errstate(invalid="ignore"):
        slopes = np.diff(logs[0])
        rarities = np.nan_to_num(logs[1] - logs[0], posinf=0)  # minus the log hazards
    slopes = np.column_stack([slopes, transition._durations.slopes_beyond(ages)])
    slopes[transition._is_absorbing] = 0
    moves = simplex.log(transition.transition)
    padded = np.pad([moves, moves.T], ((0, 0), (0, 0), (0, WIDTH)), constant_values=-np.inf)
    return Chain(
        size,
        int(transition.stationary),
        from_logs(moves),
        np.ascontiguousarray(from_logs(padded).swapaxes(2, 3)),
        np.ascontiguousarray(from_logs(logs).swapaxes(2, 3)),
        _bounds(slopes / LOG_2),
        MARGIN + _HEAVY_TAIL + rarities.max(1) / LOG_2,
    )


def _bounds(slopes: Floats) -> Floats:
    """A concave curve that rises at each age as steeply as log d does anywhere from there on.

    So for ages a > b, d(a + j) / d(b + j) is at most 2^(curve(a) - curve(b)), whatever j. The same
    then holds for S and W. If log d is concave, as a Poisson's is, the curve is log d itself.
    """
    slopes = np.nan_to_num(slopes, nan=-_STEEPEST).clip(-_STEEPEST, _STEEPEST)
    steepest = np.maximum.accumulate(slopes[:, ::-1], 1)[:, ::-1]
    rises, falls = steepest.clip(min=0), steepest.clip(max=0)
    rises[:, -1] = 0
    before_peak = rises[:, ::-1].cumsum(1)[:, ::-1]
    after_peak = np.pad(falls[:, :-1].cumsum(1), ((0, 0), (1, 0)))
    return np.ascontiguousarray(after_peak - before_peak)
