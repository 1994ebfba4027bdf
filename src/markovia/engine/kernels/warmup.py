"""Find the prediction where a lane enters a sequence, by sweeping up to there from a guess."""

from markovia.checks import Integers
from markovia.engine import records as r
from markovia.engine.kernels.chain import Chain
from markovia.engine.kernels.messages import latest, sweep_between
from markovia.engine.kernels.tile_layout import without_joints
from markovia.engine.kernels.window import open_window
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.tiles import poke
from markovia.engine.primitives.uncounted import merged
from markovia.engine.records import FORWARD, INNER_BOUNDARIES, NO_BOUNDARIES, Tiles
from markovia.engine.semirings import scaled as semiring


@merged
def warm_outside(tiles: Tiles, arguments: r.KernelArguments, chain: Chain, direction: int) -> int:
    """In windows of their own, on the rows before the lanes' entries.

    Returns 1, or 0 if the guard fails, or `OUT_OF_SUPPORT`.
    """
    warmup, ends = arguments.work.warmup, arguments.work.ends
    entries, vectors = ends[direction], arguments.messages.assumed[direction]
    swept = without_joints(tiles, 0, semiring.ROWS)
    left, spare = warmup, latest(entries)
    while left > 0 and spare >= 0:
        size = min(left, arguments.boundaries.span)
        for lane in range(WIDTH):  # a lane without an entry repeats one that has
            row = arguments.boundaries.rows[entries[lane] if entries[lane] >= 0 else spare]
            row += -left if direction == FORWARD else left - size
            poke(tiles.scales, r.FIRST_ROW, 0, lane, row)
        if not open_window(tiles, arguments, size + 1):
            return r.OUT_OF_SUPPORT
        start = ends[NO_BOUNDARIES] if left == warmup else entries
        if not sweep_between(swept, chain, direction, size + 1, vectors, start, vectors, entries):
            return 0
        left -= size
    return 1


@merged
def warm_inside(
    tiles: Tiles,
    messages: r.BoundaryMessages,
    chain: Chain,
    direction: int,
    warmup: int,
    steps: int,
    ends: Integers,
) -> bool:
    """In the open window, on the last rows of each lane's neighbour, whose densities are known.

    The first lane has no neighbour here, so its entry, if it has one, must have been found.
    """
    assumed, found = messages.assumed[direction], messages.found[direction]
    entries = ends[direction]
    for k in range(chain.states if direction == FORWARD and entries[0] >= 0 else 0):
        for part in range(2):
            assumed[entries[0], k, part] = found[entries[0], k, part]
    for lane in range(WIDTH):
        follower = lane + 1 if direction == FORWARD else lane - 1
        ends[INNER_BOUNDARIES, lane] = entries[follower] if 0 <= follower < WIDTH else -1
    window = without_joints(tiles, steps - 1 - warmup if direction == FORWARD else 0, semiring.ROWS)
    states, offsets, sources, weights, start, smallest, floor, _ = chain
    chain = Chain(states, offsets, sources, weights, start, smallest, floor, window.transitions)
    guesses, exits = ends[NO_BOUNDARIES], ends[INNER_BOUNDARIES]
    return sweep_between(window, chain, direction, warmup + 1, assumed, guesses, assumed, exits)
