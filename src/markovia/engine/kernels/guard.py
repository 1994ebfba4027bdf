"""When scaled arithmetic may be trusted.

A product that underflows is off by less than 1e-307. If every prediction that is not a structural
zero stays above `TINY`, each is therefore right to a relative 1e-27 a state, and so is all that
follows. The sweep tests the predictions directly; this module settles the steps where one is lower.
"""

import math

from markovia.engine.kernels.chain import Chain
from markovia.engine.primitives.lanes import any_lane, maximum, minimum, splat, where
from markovia.engine.primitives.team import share, team_min
from markovia.engine.primitives.tiles import Tile, load
from markovia.engine.primitives.uncounted import inner
from markovia.engine.records import Tiles

TINY = 1e-280
UNDERFLOW_PER_ROW = 1e-300  # bounds what underflow takes from a joint probability


@inner
def zeros_are_structural(tiles: Tiles, chain: Chain, joint: Tile, t: int, slot: int) -> bool:
    """Whether every possible state passes on more than `TINY` along each of its moves.

    Then a low prediction is an exact zero that no path reaches. A density that came from a
    logarithm may have underflowed, so its being zero does not make a state impossible.
    """
    lowest, highest = splat(math.inf), splat(0.0)
    for k in share(chain.states):
        possible = load(tiles.predicted, slot, k) > 0.0
        if not tiles.from_logs:
            possible = possible & (load(tiles.density, t, k) > 0.0)
        value = load(joint, t, k)
        lowest, highest = minimum(where(possible, value, math.inf), lowest), maximum(value, highest)
    lowest, highest = team_min(lowest), -team_min(-highest)
    return not any_lane(minimum(lowest, highest) * chain.smallest < TINY)
