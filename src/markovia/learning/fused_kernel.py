"""The cycles of `EMRun`, compiled, for any family whose M-step is a kernel.

A *point* is a block of doubles, given by its address: a model's parameters, then what the E-step
found under them, and then its log-likelihood and objective.
"""

import math
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.emissions.m_step_kernel import run_m_step
from markovia.engine import records as r
from markovia.engine.expectations import FAINT
from markovia.engine.kernels.calls import matrix
from markovia.engine.prepared import Handle, with_least_warmup
from markovia.engine.primitives import compiler
from markovia.engine.primitives.tiles import DOUBLES, pointer, stay_rolled
from markovia.engine.primitives.uncounted import compiled, inline, inner
from markovia.learning.squarem import LEAST_LENGTH, next_longest
from markovia.simplex import normalise
from markovia.transitions.stationary import eliminate, improve

Engine = tuple[Integers, Handle, int]  # the first arguments of `with_least_warmup`

# How an entry of the parameters is extrapolated, and what a pseudocount on it means.
DERIVED, REAL, POSITIVE, NONNEGATIVE, SIMPLEX, UNIT = range(6)

# The entries of a run's `progress`.
OBJECTIVE, GAIN, PACE, LONGEST = range(4)
PACE_DECAY = 8  # the most that a run's pace falls by in a cycle

_SCORE, _EXPECT = int(r.Job.SCORE), int(r.Job.EXPECT)

_next_longest = inner(next_longest)


class Layout(NamedTuple):
    """The number of states, and the places in a point at which its parts begin."""

    states: int
    table_rows: int
    table: int  # after the initial distribution and the transition
    counts: int
    sums: int
    scores: int  # the log-likelihood, then the objective


class Rules(NamedTuple):
    """What is the same for all of a learner's runs."""

    densities: int  # the addresses of the family's three kernels
    statistics: int
    m_step: int
    is_log: bool
    settings: Floats  # of the M-step
    learns_initial: bool
    learns_transition: bool
    is_stationary: bool
    domains: np.ndarray  # for each parameter
    limits: Floats  # the family's `_table_limits`, on positive parameters
    pseudocounts: Floats  # for each parameter; empty without a prior
    prior_scale: float  # the rate that a pseudocount on a nonnegative parameter pulls towards
    pseudo_sums: Floats  # added to the emission's sums, unless it is empty


@compiled
def climb(
    engine: Engine,
    spare: int,
    sizes: tuple[int, ...],
    given: tuple[object, ...],
    own: Floats,
    progress: Floats,
    history: Floats,
    limits: tuple[int, int, bool],
    stops: tuple[float, float, float],
) -> tuple[int, bool]:
    """Advance the run at `own`, as `EMRun.advance` does. Its objective is NaN before any E-step.

    `spare` is the address of room for three points. `limits` has the updates, the
    cycles and whether they are accelerated. Returns the entries made in `history`, and whether
    every pass was routine. If one was not, the run stays where its last whole cycle ended.
    """
    stay_rolled()
    layout, rules = Layout(*sizes), Rules(*given)  # type: ignore[arg-type]
    updates, cycles, accelerated = limits
    tol, bar, horizon = stops
    tiles, first = engine[2], spare
    home = origin = int(np.int64(own.ctypes.data))
    second, third = first + 8 * len(own), first + 16 * len(own)
    made, is_routine = 0, True
    if math.isnan(progress[OBJECTIVE]):
        if not _expect(engine, layout, rules, origin, _EXPECT):
            return 0, False
        history[0], progress[OBJECTIVE] = own[layout.scores], own[layout.scores + 1]
        made, updates = 1, updates + 1

    while cycles and made < updates and not (tol and progress[GAIN] < tol):
        if not progress[OBJECTIVE] + horizon * progress[PACE] > bar:
            break
        is_last = made + 1 == updates
        job = _SCORE if is_last and not accelerated else _EXPECT
        is_routine = _maximise(layout, rules, origin, first, tiles)
        is_routine = is_routine and _expect(engine, layout, rules, first, job)
        if not is_routine:
            break
        history[made] = _entry(first, layout.scores)
        if job == _SCORE:
            _copy(origin, first, layout.counts, layout.scores)
        if accelerated and not is_last:
            points = origin, first, second, third
            is_routine = _squarem_step(engine, layout, rules, progress, points)
            if not is_routine:
                break
            made, first, second = made + 1, second, first
            history[made] = _entry(first, layout.scores)
        made, cycles, origin, first = made + 1, cycles - 1, first, origin
        progress[GAIN] = _entry(origin, layout.scores + 1) - progress[OBJECTIVE]
        progress[OBJECTIVE] = _entry(origin, layout.scores + 1)
        earlier = progress[PACE] / PACE_DECAY if progress[PACE] < math.inf else 0.0
        progress[PACE] = progress[GAIN] if progress[GAIN] > earlier else earlier
    _copy(origin, home, 0, len(own) if origin != home else 0)
    return made, is_routine


def compile_ahead() -> None:
    """Call `climb` with arguments of the usual types, and nothing to do."""
    numbers, domains = np.zeros(LONGEST + 1), frozen(np.zeros(0, np.int8))
    steps = 0, 0, 0, False, r.NO_TABLE, False, False, False
    rules = *steps, domains, r.NO_TABLE, numbers, 1.0, numbers
    engine, sizes = (r.NO_INTEGERS, (0, 0, r.NO_INTEGERS, 0.0), 0), (0,) * len(Layout._fields)
    climb(engine, 0, sizes, rules, numbers, numbers, numbers, (0, 0, False), (0.0, 0.0, 0.0))


@inline
def _squarem_step(
    engine: Engine,
    layout: Layout,
    rules: Rules,
    progress: Floats,
    points: tuple[int, int, int, int],
) -> bool:
    """`Squarem.step`, from the first two points into the third."""
    (_, latest, target, spare), tiles = points, engine[2]
    if not _maximise(layout, rules, latest, target, tiles):
        return False
    length = _extrapolate(layout, rules, points, progress[LONGEST])
    if length > LEAST_LENGTH:
        gains = (
            run_m_step(rules.m_step, _table(layout, spare), matrix(0, 0, 0), rules.settings)
            and _expect(engine, layout, rules, spare, _EXPECT)
            and _maximise(layout, rules, spare, target, tiles)
            and _expect(engine, layout, rules, target, _EXPECT)
            and _entry(target, layout.scores + 1) >= _entry(latest, layout.scores + 1)
        )
        progress[LONGEST] = _next_longest(progress[LONGEST], length, gains)
        if gains:
            return True
        _maximise(layout, rules, latest, target, tiles)
    return _expect(engine, layout, rules, target, _EXPECT)


@inner
def _extrapolate(
    layout: Layout, rules: Rules, points: tuple[int, int, int, int], longest: float
) -> float:
    """Carry the path through three points on to the fourth, and return the length of that step.

    The length leaves out real parameters, so that it does not depend on their units.
    """
    stay_rolled()
    origin, target = pointer(points[0], DOUBLES), pointer(points[3], DOUBLES)
    steps = bends = length = 0.0
    for is_moving in (False, True):
        for i in range(layout.counts):
            domain, values = (
                rules.domains[i],
                (origin[i], _entry(points[1], i), _entry(points[2], i)),
            )
            target[i] = origin[i]
            if domain == DERIVED or values[0] == values[1] == values[2]:
                continue
            start = _coordinate(values[0], domain)
            step = _coordinate(values[1], domain) - start
            bend = _coordinate(values[2], domain) - start - 2 * step
            if is_moving:
                target[i] = _value(start, length * (2 * step + length * bend), domain)
                if domain == POSITIVE and rules.limits.size:
                    low, high = rules.limits[0, i - layout.table], rules.limits[1, i - layout.table]
                    target[i] = min(max(target[i], min(low, values[2])), max(high, values[2]))
            elif domain != REAL:
                steps, bends = steps + step * step, bends + bend * bend
        length = length if is_moving else min(math.sqrt(steps / (bends + 1e-300)), longest)
        if length <= LEAST_LENGTH:
            return length
    chain = matrix(points[3], layout.states + 1, layout.states)
    normalise(chain, chain, chain)
    return length


@inner
def _coordinate(value: float, domain: int) -> float:
    """As in `Parameter.offsets_to`."""
    if domain == REAL:
        return value
    if domain == POSITIVE:
        return math.log(value)
    return 2 * (math.asin(math.sqrt(value)) if domain == UNIT else math.sqrt(value))


@inline
def _value(start: float, offset: float, domain: int) -> float:
    """As in `Parameter.moved`."""
    if domain == REAL:
        return start + offset
    if domain == POSITIVE:
        return math.exp(start + (offset if abs(offset) < 20 else math.copysign(20, offset)))
    root = math.sin((start + offset) / 2) if domain == UNIT else (start + offset) / 2
    return root * root


@inner
def _maximise(layout: Layout, rules: Rules, source: int, target: int, work: int) -> bool:
    """The M-step, which uses the target's statistics and the memory at `work` as it likes."""
    stay_rolled()
    states, entries = layout.states, pointer(target, DOUBLES)
    _copy(source, target, 0, layout.counts)
    sums = source
    if len(rules.pseudo_sums):
        sums = target
        for i in range(len(rules.pseudo_sums)):
            entries[layout.sums + i] = _entry(source, layout.sums + i) + rules.pseudo_sums[i]
    if not run_m_step(rules.m_step, _table(layout, target), _sums(layout, sums), rules.settings):
        return False

    # Like the parameters, these counts have a row for the starts and then one for each state.
    starts = layout.counts + states * (states + r.COUNT_ROWS + r.START_COUNTS)
    for i in range(layout.table):
        count = _entry(source, starts + i if i < states else layout.counts + i - states)
        entries[layout.counts + i] = count + (
            rules.pseudocounts[i] if len(rules.pseudocounts) else 0
        )
    counts = target + 8 * layout.counts
    if rules.learns_initial:
        initial = matrix(target, 1, states)
        normalise(matrix(counts, 1, states), initial, initial)
    transition = matrix(target + 8 * states, states, states)
    moves = matrix(counts + 8 * states, states, states)
    if rules.learns_transition and rules.is_stationary:
        improve(
            transition, matrix(counts, 1, states)[0], moves, matrix(work, 2 * states + 2, states)
        )
    elif rules.learns_transition:
        normalise(moves, transition, transition)
    return True


@inner
def _expect(engine: Engine, layout: Layout, rules: Rules, point: int, job: int) -> bool:
    """The E-step. False if it is not routine."""
    stay_rolled()
    states, entries = layout.states, pointer(point, DOUBLES)
    initial, transition = matrix(point, 1, states)[0], matrix(point + 8 * states, states, states)
    counts = matrix(point + 8 * layout.counts, states + r.COUNT_ROWS, states)
    if rules.is_stationary:
        for i in range(states * states):
            entries[layout.counts + i] = entries[states + i]
        eliminate(matrix(point + 8 * layout.counts, states, states), initial)
    emission = rules.densities, rules.statistics, _table(layout, point), rules.is_log
    sums = _sums(layout, point)
    total = with_least_warmup(*engine, job, initial, transition, emission, counts, sums)
    entries[layout.scores] = total
    entries[layout.scores + 1] = total + _log_prior(layout, rules, point)
    is_routine = total > -math.inf
    for k in range(states if job == _EXPECT else 0):
        is_routine &= counts[r.STATE_COUNTS, k] >= FAINT * counts[r.UNDERFLOW_BOUND, 0]
    return is_routine


@inline
def _log_prior(layout: Layout, rules: Rules, point: int) -> float:
    """What `Learner` finds for pseudocounts."""
    total = 0.0
    for i in range(len(rules.pseudocounts)):
        value, domain = _entry(point, i), rules.domains[i]
        value = value * (1 - value) if domain == UNIT else value
        value = value / rules.prior_scale if domain == NONNEGATIVE else value
        if rules.pseudocounts[i] and (value > 0 or i < layout.table):
            excess = value if domain == NONNEGATIVE else 0.0
            total += rules.pseudocounts[i] * (math.log(value + 5e-324) - excess)
    return total


@inline
def _entry(point: int, index: int) -> float:
    return pointer(point, DOUBLES)[index]


@compiler.inline
def _table(layout: Layout, point: int) -> Floats:
    width = (layout.counts - layout.table) // layout.table_rows
    return matrix(point + 8 * layout.table, layout.table_rows, width)


@compiler.inline
def _sums(layout: Layout, point: int) -> Floats:
    width = (layout.scores - layout.sums) // layout.table_rows
    return matrix(point + 8 * layout.sums, layout.table_rows, width)


@inner
def _copy(source: int, target: int, begin: int, end: int) -> None:
    entries = pointer(target, DOUBLES)
    for i in range(begin, end):
        entries[i] = _entry(source, i)
