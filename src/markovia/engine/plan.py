"""Where to cut the stream of rows, and how to deal out the stretches.

Nothing here depends on the number of threads, so no result does.
"""

import math
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from markovia.checks import frozen
from markovia.engine.kernels.carving import step_bytes, tile_bytes
from markovia.engine.kernels.window import sequence_at
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.uncounted import compiled
from markovia.engine.records import Cuts, Extent, Integers

if TYPE_CHECKING:
    from markovia.engine.cuda.launch import Card

CACHE_BYTES = 2**19  # tiles of this size stay in a core's own cache
TILE_BYTES = 2**25  # the most that a thread's tiles take, for the sake of a longer overlap
_SPAN_PER_OVERLAP = 8  # or twice that, if the tiles then still fit the shared cache
_SHARED_CACHE_BYTES = 2**23
_ROWS_PER_OVERLAP = 5  # running through this many rows in order costs as much as one of warm-up
_LONGEST_LEAD = 256  # steps, over which rounding cannot part the lead from the sweep
_GRAIN = 1e6  # cycles; less work is not worth waking a thread for
BREATH = 2e8  # cycles between chances to stop, since Ctrl-C cannot reach into compiled code
_MOST_GROUPS = 64


class Plan:
    """Stretches of about equal length, for a chain that forgets its start in `patience` rows.

    Where they begin within a sequence, they are warmed up on `overlap` rows or, if it is quicker to
    run through them all, taken `in_order`.

    With an `extent`, they cover only that range of rows, whose ends may lie within sequences.
    With a `card`, each is the work of one of its threads.
    """

    def __init__(
        self,
        bounds: Integers,
        columns: int,
        states: int,
        driven: bool,
        patience: int,
        extent: Extent | None = None,
        card: "Card | None" = None,
    ) -> None:
        own = frozen(np.unique(bounds.clip(*extent)) - extent[0]) if extent else bounds
        count, sequences = int(own[-1]), len(own) - 1
        longest = count if sequences == 1 else int((own[1:] - own[:-1]).max())
        row_cycles = 10 + states * (4 + columns + states * (6 if driven else 0.4))
        self.cycles, self.patience, self.card = count * row_cycles, patience, card

        # With stretches of at least √rows, the vectors at the cuts take O(K √rows) memory too.
        step_size, shortest = step_bytes(states, columns, driven), max(16, math.isqrt(count // 8))
        self.widest = max(TILE_BYTES // step_size, shortest)
        self.overlap = min(patience, self.widest)
        # Endless patience needs whole sequences to fill the lanes, or else few enough to lead.
        fill_lanes = longest <= min(count // (WIDTH // 2), self.widest)
        are_few = 2 * WIDTH <= count < 2 * WIDTH * longest
        self.may_lead = are_few and not (fill_lanes or card or driven)
        self.can_wait = fill_lanes or self.may_lead
        self.in_order = self.may_lead and count <= _ROWS_PER_OVERLAP * patience
        span = self._span(count, sequences, longest, shortest, step_size)

        most = 2 * (count // span) + 3
        found, inside = np.empty((2, most), np.int64), np.empty(most, bool)
        cuts = _cut(own, span, found, inside)
        if extent:
            found[0, :cuts] += extent[0]
            found[1, :cuts] = np.searchsorted(bounds, found[0, :cuts], "right") - 1
            inside[:cuts] = bounds[found[1, :cuts]] != found[0, :cuts]
        self.is_open = bool(extent and (inside[0] or inside[cuts - 1]))
        self.cuts = Cuts(found[0, :cuts], inside[:cuts], span)
        self.owners = found[1]  # the sequence that each cut lies in or starts
        self.stretches, self.no_lifts = np.arange(cuts - 1), np.zeros(states)
        self.inner_cuts = self.cuts.inside.nonzero()[0]
        self.guesses = len(self.inner_cuts) > 0
        self.batch = WIDTH * max(1, int(BREATH / (WIDTH * span * row_cycles)))
        self.is_brief = cuts <= self.batch and not inside[cuts - 1]  # so any group is one batch
        self.is_one_block = self.is_brief and cuts - 1 <= WIDTH
        self.tile_bytes = {n: tile_bytes(span, states, columns, driven, n) for n in (1, 2)}
        self._groups: dict[int, list[Integers]] = {}

    def _span(self, count: int, sequences: int, longest: int, shortest: int, step_size: int) -> int:
        """The length of a stretch."""
        cached, overlap = CACHE_BYTES // step_size, self.overlap
        if self.in_order:
            blocks = -(-count // (WIDTH * max(min(cached, _LONGEST_LEAD), shortest)))
            return -(-count // (WIDTH * blocks))
        amortised = _SPAN_PER_OVERLAP * overlap
        amortised = max(amortised, min(2 * amortised, _SHARED_CACHE_BYTES // step_size))
        wanted = max(cached, shortest, min(longest, amortised, self.widest))
        blocks = -(-count // (WIDTH * wanted))
        blocks += blocks % 2 * (self.cycles > 2 * _GRAIN)
        span = -(-count // (WIDTH * blocks))
        if self.card:  # as many threads as the warm-up allows
            span = max(16, min(longest, _SPAN_PER_OVERLAP * overlap // 2, self.widest))
        if longest > min(span + overlap, self.widest):
            return span
        packs = sequences > WIDTH and not self.card  # whole sequences pack a little loosely
        return max(longest, span + count // sequences - 1) if packs else longest

    def batches(self, group: Integers) -> list[Integers]:
        """The stretches of each visit. A last one that ends within a sequence goes alone.

        It is shorter than the span, and the lanes of a block must reach their cuts together.
        """
        if self.card:
            return [group]
        if len(group) > 1 and self.cuts.inside[-1] and group[-1] == self.stretches[-1]:
            return [*self.batches(group[:-1]), group[-1:]]
        return [group[begin : begin + self.batch] for begin in range(0, len(group), self.batch)]

    def all_groups(self, sums_size: int) -> list[Integers]:
        """The `groups` of all stretches."""
        if sums_size not in self._groups:
            self._groups[sums_size] = self.groups(self.stretches, sums_size)
        return self._groups[sums_size]

    def groups(self, stretches: Integers, sums_size: int = 0) -> list[Integers]:
        """Deal out whole blocks, to fewer groups when each must keep large sums of its own."""
        if len(stretches) <= WIDTH or self.card:
            return [stretches]
        blocks = -(-len(stretches) // WIDTH)
        cycles = self.cycles * len(stretches) / len(self.stretches)
        most = min(
            blocks,
            _MOST_GROUPS,
            math.sqrt(4 * cycles / _GRAIN),
            cycles / (_GRAIN + 150 * sums_size),
        )
        count = 2 ** int(math.log2(max(most, 1)))
        edges = [WIDTH * (blocks * i // count) for i in range(count + 1)]
        return [stretches[begin:end] for begin, end in pairwise(edges)]


@compiled
def _cut(bounds: Integers, span: int, found: Integers, inside: np.ndarray) -> int:
    """Cut every `span` rows, or earlier to spare a sequence that fits in one stretch."""
    count, row, cuts = bounds[-1], 0, 1
    found[0, 0], found[1, 0], inside[0] = 0, 0, False
    while row < count:
        row = row + span if row + span < count else count
        sequence = sequence_at(bounds, row)
        if row < count and bounds[sequence + 1] - bounds[sequence] <= span:
            row = bounds[sequence]
        found[0, cuts], found[1, cuts], inside[cuts] = row, sequence, row != bounds[sequence]
        cuts += 1
    return cuts
