"""Bring a window of rows into the tiles, and find their densities and transitions."""

import math

from markovia.checks import Integers
from markovia.engine.kernels.bounds import sequence_at
from markovia.engine.kernels.calls import run_kernel
from markovia.engine.kernels.sequence_weights import weigh_ends
from markovia.engine.kernels.support import any_out_of_support
from markovia.engine.kernels.time_varying import add_shift, fill_transitions
from markovia.engine.primitives.lanes import WIDTH, Lanes, any_lane, maximum, splat, where
from markovia.engine.primitives.team import TEAM, meet, member, share
from markovia.engine.primitives.tiles import (
    BYTES,
    DOUBLES,
    WORDS,
    gather,
    gather_four,
    load,
    peek,
    poke,
    stay_rolled,
    store,
    store_four,
)
from markovia.engine.primitives.uncounted import inline, inner
from markovia.engine.records import (
    BREAK,
    FIRST_ROW,
    NO_DENSITY,
    SHIFT,
    KernelArguments,
    Rows,
    Tiles,
)
from markovia.engine.semirings import scaled as semiring

TIME_VARYING = False  # bound to true for a transition that a kernel fills in


@inner
def open_window(tiles: Tiles, arguments: KernelArguments, steps: int) -> bool:
    """Fill `steps` steps of x, breaks, densities and transitions, from each lane's first row.

    False if a value is not in the support. The check also brings the rows into the cache.
    """
    stay_rolled()
    rows, chain, emission = arguments.rows, arguments.chain, arguments.emission
    for lane in range(WIDTH if rows.support[1] < math.inf else 0):
        first = int(peek(tiles.scales, FIRST_ROW, 0, lane))
        begin = max(first, 0) * rows.columns
        end = min(first + steps + 1, rows.bounds[-1]) * rows.columns
        if any_out_of_support(rows.raw, rows.dtype, begin, end, rows.support):
            return False
    _fetch(tiles, rows, steps)
    _mark_breaks(tiles, rows.bounds, steps)

    emitted = tiles.joint if len(chain.emission_of_state) else tiles.density
    run_kernel(emission.values, tiles.x, steps, emission.table, emitted, emission.table)
    for k, own in enumerate(chain.emission_of_state):
        for t in share(steps):
            store(tiles.density, t, k, load(emitted, t, own))
    if rows.known >= 0:
        _rule_out(tiles, rows, chain.states, steps, -math.inf if emission.is_log else 0.0)
    for side in range(2):
        logs = chain.log_ends if side else chain.log_starts
        if logs.size:
            weigh_ends(tiles, rows.bounds, steps, logs, side)
    if emission.is_log:
        exponentiate(tiles, chain.states, steps)

    for t in share(steps if chain.log_shift else 0):
        add_shift(tiles, t, splat(chain.log_shift))
    meet()
    if TIME_VARYING:
        fill_transitions(tiles, arguments.transition, rows.transition, chain.states, steps)
    return True


@inner
def _fetch(tiles: Tiles, rows: Rows, steps: int) -> None:
    """Rows outside the data count as missing, each a sequence of its own."""
    address, count, columns = rows.raw.ctypes.data, rows.bounds[-1], rows.columns
    first = load(tiles.scales, FIRST_ROW, 0)
    # Row after row, column after column, the tile is in the same order as the data.
    index, size = first * columns, count * columns
    highest = size - 4
    for entry in range(4 * member(), (steps + 1) * columns, 4 * TEAM):
        if any_lane((index + entry < 0.0) | (index + entry > highest)):
            for place in range(entry, entry + 4):
                present = (index + place >= 0.0) & (index + place < size)
                value = _one(address, rows.dtype, where(present, index + place, 0.0))
                store(tiles.x, 0, place, where(present, value, math.nan))
        else:
            store_four(tiles.x, 0, entry, _four(address, rows.dtype, index, entry), 4)
    for t in share(steps + 1):
        store(tiles.scales, BREAK, t, splat(0.0))
    for t in share(steps + 1 if any_lane((first < 0.0) | (first + steps >= count)) else 0):
        store(tiles.scales, BREAK, t, where((first + t >= 0.0) & (first + t < count), 0.0, 1.0))
    meet()


@inline
def _one(address: int, dtype: int, index: Lanes) -> Lanes:
    if dtype == 0:
        return gather(address, DOUBLES, index, 0)
    return gather(address, WORDS, index, 0) if dtype == 1 else gather(address, BYTES, index, 0)


@inline
def _four(address: int, dtype: int, index: Lanes, offset: int) -> tuple[Lanes, ...]:
    if dtype == 0:
        return gather_four(address, DOUBLES, index, offset)
    if dtype == 1:
        return gather_four(address, WORDS, index, offset)
    return gather_four(address, BYTES, index, offset)


@inner
def _mark_breaks(tiles: Tiles, bounds: Integers, steps: int) -> None:
    for lane in range(WIDTH):
        first = int(peek(tiles.scales, FIRST_ROW, 0, lane))
        sequence = sequence_at(bounds, first - 1) + 1
        while sequence < len(bounds) and bounds[sequence] <= first + steps:
            poke(tiles.scales, BREAK, bounds[sequence] - first, lane, 1.0)
            sequence += 1


@inner
def _rule_out(tiles: Tiles, rows: Rows, states: int, steps: int, impossible: float) -> None:
    """Give the density `impossible` to the states that a row is known not to be in."""
    for t in share(steps):
        known = load(tiles.x, t, rows.known)
        for k in range(states):
            other = ((known < k) | (known > k)) & (known < states)  # false for NaN
            store(tiles.density, t, k, where(other, impossible, load(tiles.density, t, k)))
        for lane in range(WIDTH if any_lane(known >= states) else 0):
            number = peek(tiles.x, t, rows.known, lane) - states
            for k in range(states if number >= 0 else 0):
                if not rows.known_sets[int(number), k]:
                    poke(tiles.density, t, k, lane, impossible)


@inner
def exponentiate(tiles: Tiles, states: int, steps: int) -> None:
    """Turn log densities into numbers of the semiring, relative to the largest of each step."""
    tile = tiles.density
    meet()
    # Two steps at a time, to overlap their long chains of arithmetic.
    for t in range(2 * member(), steps, 2 * TEAM):
        top = next_top = splat(NO_DENSITY)
        for k in range(states):
            top, next_top = maximum(load(tile, t, k), top), maximum(load(tile, t + 1, k), next_top)
        store(tiles.scales, SHIFT, t, top)
        store(tiles.scales, SHIFT, t + 1, next_top)
        for k in range(states):
            this, after = load(tile, t, k) - top, load(tile, t + 1, k) - next_top
            this, after = semiring.from_log(this), semiring.from_log(after)
            semiring.put(tile, t, k, this)
            semiring.put(tile, t + 1, k, after)
    meet()
