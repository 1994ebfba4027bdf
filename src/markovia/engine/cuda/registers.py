"""The sweep with its vectors in registers, for a few states that all have moves to all panels.

`sweep` reads only the joint and the prediction that it wrote last. So here their tiles have a third
member, an array that holds the latest step: `store` writes to both, and `load` reads the array.
With the number of states a constant the loops unroll, and the array becomes registers.
"""

import math

import numpy as np
from numba import cuda, types

from markovia.checks import Floats, Integers
from markovia.engine.kernels.chain import Chain, weight
from markovia.engine.kernels.guard import zeros_are_structural as zeros_in_tiles
from markovia.engine.kernels.messages import sweep_between as sweep_any_between
from markovia.engine.kernels.sweep import _keep
from markovia.engine.kernels.sweep import sweep as sweep_tiles
from markovia.engine.primitives.tiles import Tile, load
from markovia.engine.records import FORWARD, ChainTables, Tiles, directions
from markovia.engine.semirings import scaled as semiring

MOST_STATES = 16
STATES = 0  # bound to their number


def is_dense(chain: ChainTables, job: int, panel: int) -> bool:
    """Whether the layout leaves out no source, so that each weight has a known place."""
    states, (first, last) = chain.states, directions(job)
    panels = -(-states // panel)
    offsets = chain.layout[first : last + 1].view(np.int64)[:, 2 * states + 2 :]  # see `chain_at`
    return bool((offsets[:, panels] == panels * states).all())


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
    """The compiler loses sight of the constant where a chain is picked by its direction."""
    _, offsets, sources, weights, start, smallest, floor, transitions = chain
    known = Chain(STATES, offsets, sources, weights, start, smallest, floor, transitions)
    return sweep_any_between(tiles, known, direction, steps, source, entries, target, exits)


def sweep(tiles: Tiles, chain: Chain, direction: int, steps: int) -> bool:
    joint = cuda.local.array(MOST_STATES, types.float64)
    predicted = cuda.local.array(MOST_STATES, types.float64)
    for k in range(chain.states):
        predicted[k] = load(tiles.predicted, 0 if direction == FORWARD else steps - 1, k)
    held = _with_tiles(
        tiles, (*tiles.joint, joint), (*tiles.ahead, joint), (*tiles.predicted, predicted)
    )
    return sweep_tiles(held, chain, direction, steps)


def propagate(chain: Chain, joint: Tile, t: int, into: int, predicted: Tile, slot: int) -> float:
    """The same sums in the same order as its namesake, without looking up the sources.

    The compiler would not unroll a loop over the targets, so all `MOST_STATES` are written out.
    """
    step = chain, joint, t, into, predicted, slot
    lowest = _arrive_at_four(step, 4, _arrive_at_four(step, 0, math.inf))
    return _arrive_at_four(step, 12, _arrive_at_four(step, 8, lowest))


def _arrive_at_four(step: tuple, first: int, lowest: float) -> float:
    lowest = _arrive(step, first + 1, _arrive(step, first, lowest))
    return _arrive(step, first + 3, _arrive(step, first + 2, lowest))


def _arrive(step: tuple, j: int, lowest: float) -> float:
    if j >= STATES:
        return lowest
    chain, joint, t, into, predicted, slot = step
    total = semiring.constant(semiring.ZERO, 0.0)
    for i in range(STATES):
        move = weight(chain, j // semiring.PANEL * STATES + i, j % semiring.PANEL, into)
        total = semiring.add_product(total, semiring.get(joint, t, i), move)
    return _keep(predicted, slot, j, total, lowest)


def zeros_are_structural(tiles: Tiles, chain: Chain, joint: Tile, t: int, slot: int) -> bool:
    """The guard looks at the prediction before the latest, which only the tile has."""
    plain = _with_tiles(tiles, tiles.joint[:2], tiles.ahead[:2], tiles.predicted[:2])
    return zeros_in_tiles(plain, chain, joint[:2], t, slot)


def _with_tiles(tiles: Tiles, joint: tuple, ahead: tuple, predicted: tuple) -> Tiles:
    x, scales, density, _, _, _, transitions, from_logs = tiles
    return Tiles(x, scales, density, joint, ahead, predicted, transitions, from_logs)
