"""Where to cut the stream of rows, and how to deal out the chunks.

Nothing here depends on the number of threads, so no result does.
"""

import math
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from markovia.checks import frozen
from markovia.engine.kernels.tile_layout import step_bytes, tile_bytes
from markovia.engine.kernels.window import sequence_at
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.uncounted import compiled
from markovia.engine.records import Boundaries, Extent, Integers

if TYPE_CHECKING:
    from markovia.engine.cuda.launch import Card

CACHE_BYTES = 2**19  # tiles of this size stay in a core's own cache
TILE_BYTES = 2**25  # the most that a thread's tiles take, for the sake of a longer warmup
_SPAN_PER_WARMUP_ROW = 8  # or twice that, if the tiles then still fit the shared cache
_SHARED_CACHE_BYTES = 2**23
_ROWS_PER_WARMUP_ROW = 5  # running through this many rows in order costs as much as one of warm-up
_LONGEST_LEAD = 256  # steps, over which rounding cannot part the lead from the sweep
_GRAIN = 1e6  # cycles; less work is not worth waking a thread for
INTERRUPT_CYCLES = (
    2e8  # cycles between chances to stop, since Ctrl-C cannot reach into compiled code
)
_MOST_GROUPS = 64


class Plan:
    """Chunks of about equal length, for a chain that forgets its start in `mixing_length` rows.

    Where they begin within a sequence, they are warmed up on `warmup` rows or, if it is quicker to
    run through them all, taken `in_order`.

    With an `extent`, they cover only that range of rows, whose ends may lie within sequences.
    With a `card`, each is the work of one of its threads.
    """

    def __init__(
        self,
        bounds: Integers,
        columns: int,
        states: int,
        time_varying: bool,
        mixing_length: int,
        extent: Extent | None = None,
        card: "Card | None" = None,
    ) -> None:
        own = frozen(np.unique(bounds.clip(*extent)) - extent[0]) if extent else bounds
        count, sequences = int(own[-1]), len(own) - 1
        longest = count if sequences == 1 else int((own[1:] - own[:-1]).max())
        row_cycles = 10 + states * (4 + columns + states * (6 if time_varying else 0.4))
        self.cycles, self.mixing_length, self.card = count * row_cycles, mixing_length, card

        # With chunks of at least √rows, the vectors at the boundaries take O(K √rows) memory too.
        step_size, shortest = (
            step_bytes(states, columns, time_varying),
            max(16, math.isqrt(count // 8)),
        )
        self.widest = max(TILE_BYTES // step_size, shortest)
        self.warmup = min(mixing_length, self.widest)
        # Endless mixing_length needs whole sequences to fill the lanes, or else few enough to lead.
        fill_lanes = longest <= min(count // (WIDTH // 2), self.widest)
        are_few = 2 * WIDTH <= count < 2 * WIDTH * longest
        self.may_lead = are_few and not (fill_lanes or card or time_varying)
        self.can_wait = fill_lanes or self.may_lead
        self.in_order = self.may_lead and count <= _ROWS_PER_WARMUP_ROW * mixing_length
        span = self._span(count, sequences, longest, shortest, step_size)

        most = 2 * (count // span) + 3
        found, inside = np.empty((2, most), np.int64), np.empty(most, bool)
        boundaries = _cut(own, span, found, inside)
        if extent:
            found[0, :boundaries] += extent[0]
            found[1, :boundaries] = np.searchsorted(bounds, found[0, :boundaries], "right") - 1
            inside[:boundaries] = bounds[found[1, :boundaries]] != found[0, :boundaries]
        self.is_open = bool(extent and (inside[0] or inside[boundaries - 1]))
        self.boundaries = Boundaries(found[0, :boundaries], inside[:boundaries], span)
        self.owners = found[1]  # the sequence that each cut lies in or starts
        self.chunks, self.no_log2_scale = np.arange(boundaries - 1), np.zeros(states)
        self.inner_boundaries = self.boundaries.inside.nonzero()[0]
        self.guesses = len(self.inner_boundaries) > 0
        self.batch = WIDTH * max(1, int(INTERRUPT_CYCLES / (WIDTH * span * row_cycles)))
        self.is_brief = (
            boundaries <= self.batch and not inside[boundaries - 1]
        )  # so any group is one batch
        self.is_one_block = self.is_brief and boundaries - 1 <= WIDTH
        self.tile_bytes = {n: tile_bytes(span, states, columns, time_varying, n) for n in (1, 2)}
        self._groups: dict[int, list[Integers]] = {}

    def _span(self, count: int, sequences: int, longest: int, shortest: int, step_size: int) -> int:
        """The length of a chunk."""
        cached, warmup = CACHE_BYTES // step_size, self.warmup
        if self.in_order:
            blocks = -(-count // (WIDTH * max(min(cached, _LONGEST_LEAD), shortest)))
            return -(-count // (WIDTH * blocks))
        amortised = _SPAN_PER_WARMUP_ROW * warmup
        amortised = max(amortised, min(2 * amortised, _SHARED_CACHE_BYTES // step_size))
        wanted = max(cached, shortest, min(longest, amortised, self.widest))
        blocks = -(-count // (WIDTH * wanted))
        blocks += blocks % 2 * (self.cycles > 2 * _GRAIN)
        span = -(-count // (WIDTH * blocks))
        if self.card:  # as many threads as the warm-up allows
            span = max(16, min(longest, _SPAN_PER_WARMUP_ROW * warmup // 2, self.widest))
        if longest > min(span + warmup, self.widest):
            return span
        packs = sequences > WIDTH and not self.card  # whole sequences pack a little loosely
        return max(longest, span + count // sequences - 1) if packs else longest

    def batches(self, group: Integers) -> list[Integers]:
        """The chunks of each visit. A last one that ends within a sequence goes alone.

        It is shorter than the span, and the lanes of a block must reach their boundaries together.
        """
        if self.card:
            return [group]
        if len(group) > 1 and self.boundaries.inside[-1] and group[-1] == self.chunks[-1]:
            return [*self.batches(group[:-1]), group[-1:]]
        return [group[begin : begin + self.batch] for begin in range(0, len(group), self.batch)]

    def all_groups(self, sums_size: int) -> list[Integers]:
        """The `groups` of all chunks."""
        if sums_size not in self._groups:
            self._groups[sums_size] = self.groups(self.chunks, sums_size)
        return self._groups[sums_size]

    def groups(self, chunks: Integers, sums_size: int = 0) -> list[Integers]:
        """Deal out whole blocks, to fewer groups when each must keep large sums of its own."""
        if len(chunks) <= WIDTH or self.card:
            return [chunks]
        blocks = -(-len(chunks) // WIDTH)
        cycles = self.cycles * len(chunks) / len(self.chunks)
        most = min(
            blocks,
            _MOST_GROUPS,
            math.sqrt(4 * cycles / _GRAIN),
            cycles / (_GRAIN + 150 * sums_size),
        )
        count = 2 ** int(math.log2(max(most, 1)))
        edges = [WIDTH * (blocks * i // count) for i in range(count + 1)]
        return [chunks[begin:end] for begin, end in pairwise(edges)]


@compiled
def _cut(bounds: Integers, span: int, found: Integers, inside: np.ndarray) -> int:
    """Cut every `span` rows, or earlier to spare a sequence that fits in one chunk."""
    count, row, boundaries = bounds[-1], 0, 1
    found[0, 0], found[1, 0], inside[0] = 0, 0, False
    while row < count:
        row = row + span if row + span < count else count
        sequence = sequence_at(bounds, row)
        if row < count and bounds[sequence + 1] - bounds[sequence] <= span:
            row = bounds[sequence]
        found[0, boundaries], found[1, boundaries], inside[boundaries] = (
            row,
            sequence,
            row != bounds[sequence],
        )
        boundaries += 1
    return boundaries
