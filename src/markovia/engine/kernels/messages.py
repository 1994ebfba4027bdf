"""Carry predictions across boundaries: into a lane where it starts, and out where it ends."""

from markovia.checks import Floats, Integers
from markovia.engine.kernels.chain import Chain, start_weight
from markovia.engine.kernels.guard import TINY
from markovia.engine.kernels.sweep import sweep
from markovia.engine.primitives.lanes import WIDTH, any_lane
from markovia.engine.primitives.team import alone
from markovia.engine.primitives.tiles import load, peek, poke, stay_rolled, store
from markovia.engine.primitives.uncounted import inner
from markovia.engine.records import BASE, BREAK, FORWARD, SPARE, Tiles
from markovia.engine.semirings import scaled as semiring


@inner
def sweep_between(
    tiles: Tiles,
    chain: Chain,
    direction: int,
    steps: int,
    source: Floats,
    entries: Integers,
    target: Floats,
    exits: Integers,
) -> bool:
    """Sweep a window, from the `source` messages at the entries to the `target` at the exits."""
    stay_rolled()
    first, last = (0, steps - 1) if direction == FORWARD else (steps - 1, 0)
    if not enter(tiles, chain, direction, first, first, source, entries):
        return False
    if not sweep(tiles, chain, direction, steps):
        return False
    if latest(exits) >= 0:
        leave(tiles, last, last & 1, target, exits)
    return True


@inner
def latest(ends: Integers) -> int:
    """The last of these boundaries, or -1 if there is none."""
    latest = -1
    for boundary in ends:
        latest = boundary if boundary > latest else latest
    return latest


@inner
@alone
def enter(
    tiles: Tiles,
    chain: Chain,
    direction: int,
    t: int,
    slot: int,
    vectors: Floats,
    boundaries: Integers,
) -> bool:
    """Set the prediction for step `t`: the message at each lane's boundary, or start weights.

    A lane whose boundary is -1 guesses that all states are alike. False if the semiring cannot hold
    it.
    """
    for lane in range(WIDTH):
        poke(tiles.scales, SPARE, 0, lane, boundaries[lane])
    # Gains count from the boundary's own vector, so it stands even at the last row of a sequence.
    guesses = load(tiles.scales, SPARE, 0) < 0.0
    restart = (load(tiles.scales, BREAK, t + direction) > 0.0) & guesses
    for k in range(chain.states):
        for lane in range(WIDTH):
            boundary = boundaries[lane]
            poke(
                tiles.scales,
                SPARE,
                0,
                lane,
                vectors[boundary, k, 0] if boundary >= 0 else semiring.ONE,
            )
            poke(tiles.scales, SPARE, 1, lane, vectors[boundary, k, 1] if boundary >= 0 else 0.0)
        first = load(tiles.scales, SPARE, 0)
        value = semiring.join(first, load(tiles.scales, SPARE, 1))
        if semiring.UNDERFLOWS and any_lane(
            (first > 0.0) & (semiring.to_plain(value) < TINY * 1e-8)
        ):
            return False
        semiring.put(
            tiles.predicted, slot, k, semiring.choose(restart, start_weight(chain, k), value)
        )
    return True


@inner
@alone
def leave(tiles: Tiles, t: int, slot: int, vectors: Floats, boundaries: Integers) -> None:
    """Record the prediction for step `t` at each lane's boundary, scaled to a total of one."""
    states = vectors.shape[1] - 1
    total = semiring.constant(semiring.ZERO, 0.0)
    for k in range(states):
        total = semiring.add(total, semiring.get(tiles.predicted, slot, k))
    store(tiles.scales, SPARE, 2, load(tiles.scales, BASE, t) + semiring.to_log(total))
    inverse = semiring.invert(total)
    for k in range(states):
        first, second = semiring.split(
            semiring.multiply(semiring.get(tiles.predicted, slot, k), inverse)
        )
        store(tiles.scales, SPARE, 0, first)
        store(tiles.scales, SPARE, 1, second)
        for lane in range(WIDTH):
            if boundaries[lane] >= 0:
                vectors[boundaries[lane], k, 0] = peek(tiles.scales, SPARE, 0, lane)
                vectors[boundaries[lane], k, 1] = peek(tiles.scales, SPARE, 1, lane)
                vectors[boundaries[lane], states, 0] = peek(tiles.scales, SPARE, 2, lane)
