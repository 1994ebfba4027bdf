"""The transition into each row, and the expected jumps and stays. `workspace` has the layout."""

from markovia.checks import Floats
from markovia.engine.primitives import compiler
from markovia.engine.primitives.functions import exp
from markovia.engine.primitives.lanes import (
    Lanes,
    any_lane,
    exponent,
    lane_sum,
    maximum,
    minimum,
    power_of_two,
    splat,
    where,
)
from markovia.engine.primitives.tiles import Tile, load, store
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.semirings import extended
from markovia.transitions.continuous import series, squaring
from markovia.transitions.continuous.workspace import (
    LOG_RATE,
    MOST_HALVINGS,
    RATIOS,
    SOURCE,
    VALUES,
    Workspace,
    allocate,
)

_MOST_TICKS = 15 * 2.0**MOST_HALVINGS
_MOST_LOG_RATE = 300.0
_LEAST_WEIGHT = 1e-300  # that can be divided by


@compiler.inner
def matrices(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    _fill(x, steps, table, tile, False)


@compiler.inner
def log_matrices(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    _fill(x, steps, table, tile, True)


@compiler.inner
def _fill(x: Tile, steps: int, table: Floats, tile: Tile, as_logs: bool) -> None:
    memory, work = allocate(table)
    states, count, clock, known = work.states, _count_regressors(table), splat(0.0), 0
    for t in range(steps):
        if _repeats(x, t, count + 2):
            for entry in range(states * states):
                store(tile, t, entry, load(tile, t - 1, entry))
            continue
        if not _repeats(x, t, count):
            clock, known = _set_rates(x, t, table, work), 1
        ticks, halvings = _halved(clock * _value(x, t, count))
        terms = series.weigh_terms(ticks, work)
        known = series.extend_powers(table, work, known, terms)
        if not as_logs and _is_plain(work, halvings):
            for entry in range(states * states):
                store(tile, t, entry, minimum(series.summed(work, terms, entry), 1.0))
            continue
        squaring.fill_matrix(table, work, terms, halvings, _value(x, t, count + 1))
        for i in range(states):
            for j in range(states):
                weight = extended.get(work.results, VALUES, i * work.size + j)
                value = extended.to_log(weight) if as_logs else extended.to_plain(weight)
                store(tile, t, i * states + j, value if as_logs else minimum(value, 1.0))
    memory[0] = 0  # keeps the memory alive until here


@compiler.inner
def moments(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """Add to each jump's sums: Σ N z, and then the upper triangle of the square Σ q T z z'.

    N is the expected number of such jumps in an interval, T the expected time in their source, q
    their rate, and z is (1, centred regressors). Both expectations are derivatives of the
    log-likelihood, which are gathered for as long as the rates stay the same.
    """
    memory, work = allocate(table)
    count, clock, known = _count_regressors(table), splat(0.0), 0
    for t in range(steps):
        if not known:
            clock, known = _set_rates(x, t, table, work), 1
            series.clear(work.entries, 0)
            series.clear(work.by_power, 0)
        ticks, halvings = _halved(clock * _value(x, t, count))
        terms = series.weigh_terms(ticks, work)
        for n in range(known, terms):
            series.clear(work.by_power, n)
        known = series.extend_powers(table, work, known, terms)
        _add_derivatives(tile, t, table, work, terms, halvings, _value(x, t, count + 1))
        if t + 1 == steps or not _repeats(x, t + 1, count):
            series.differentiate(table, work, known)
            _add_moments(x, t, table, work, sums)
            known = 0
    memory[0] = 0  # keeps the memory alive until here


@inner
def _add_derivatives(
    tile: Tile,
    t: int,
    table: Floats,
    work: Workspace,
    terms: int,
    halvings: Lanes,
    is_recorded: Lanes,
) -> None:
    """The derivative of the log-likelihood by a weight is ξ over that weight."""
    states, size = work.states, work.size
    if _is_plain(work, halvings):
        for entry in range(states * states):
            weight = load(tile, t, (tile[1] >> 1) + entry)
            ratio = where(weight > _LEAST_WEIGHT, load(tile, t, entry) / weight, 0.0)
            series.add_derivative(work, terms, entry, ratio)
        return
    squaring.fill_matrix(table, work, terms, halvings, is_recorded)
    for i in range(size):
        for j in range(size):
            xi = load(tile, t, i * states + j) if max(i, j) < states else splat(0.0)
            inverse = extended.invert(extended.get(work.results, VALUES, i * size + j))
            quotient = extended.multiply(squaring.widened(xi), inverse)
            extended.put(work.results, RATIOS, i * size + j, quotient)
    squaring.add_derivatives(table, work, terms, halvings, is_recorded)


@inner
def _add_moments(x: Tile, t: int, table: Floats, work: Workspace, sums: Floats) -> None:
    side = _count_regressors(table) + 1
    for jump in range(work.jumps):
        chance, stay = load(work.chances, 0, jump), work.jumps + int(table[jump, SOURCE])
        made = chance * load(work.by_chance, 0, jump) + load(work.entries, 0, jump)
        expected = chance * load(work.by_chance, 0, stay)
        for a in range(side):
            first = _regressor(x, t, table, a)
            sums[jump, a] += lane_sum(made * first)
            for b in range(a, side):
                product = first * _regressor(x, t, table, b)
                sums[jump, side * (a + 1) + b] += lane_sum(expected * product)


@inner
def _set_rates(x: Tile, t: int, table: Floats, work: Workspace) -> Lanes:
    """Those at a step's regressors. Returns the rate of the clock."""
    for jump in range(work.jumps):
        score = splat(0.0)
        for a in range(_count_regressors(table) + 1):
            score += table[jump, LOG_RATE + a] * _regressor(x, t, table, a)
        store(work.rates, 0, jump, exp(minimum(score, _MOST_LOG_RATE)))
    return series.uniformise(table, work)


@inline
def _halved(ticks: Lanes) -> tuple[Lanes, Lanes]:
    """The expected ticks, halved until they are fewer than 16, and how often that took."""
    ticks = minimum(maximum(ticks, 0.0), _MOST_TICKS)
    halvings = maximum(exponent(ticks) - 3.0, 0.0)
    return ticks * power_of_two(-halvings), halvings


@inline
def _is_plain(work: Workspace, halvings: Lanes) -> bool:
    """Whether the series alone gives the weights."""
    return work.size == work.states and not any_lane(halvings > 0.0)


@inline
def _repeats(x: Tile, t: int, columns: int) -> bool:
    """Whether the first columns are as at the step before, in every lane."""
    for column in range(columns if t else 0):
        if any_lane(_value(x, t, column) != _value(x, t - 1, column)):
            return False
    return t > 0


@inline
def _count_regressors(table: Floats) -> int:
    return table.shape[1] - LOG_RATE - 1


@inline
def _regressor(x: Tile, t: int, table: Floats, a: int) -> Lanes:
    """Entry a of z."""
    return _value(x, t, a - 1) - table[len(table) - 1, LOG_RATE + a] if a else splat(1.0)


@inline
def _value(x: Tile, t: int, column: int) -> Lanes:
    value = load(x, t, column)
    return where(value == value, value, 0.0)  # rows beyond the data have none
