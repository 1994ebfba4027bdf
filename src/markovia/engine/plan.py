"""Where to divide the stream of rows, and how to deal out the chunks.

Nothing here depends on the number of threads, so no result does.
"""

import math
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from markovia.checks import Integers, frozen
from markovia.engine.kernels.bounds import sequence_at
from markovia.engine.kernels.tile_layout import step_bytes, tile_bytes
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.team import WARP
from markovia.engine.primitives.uncounted import compiled
from markovia.engine.records import Boundaries, Extent

if TYPE_CHECKING:
    from markovia.engine.cuda.launch import Card

CACHE_BYTES = 2**19  # tiles of this size stay in a core's own cache
TILE_BYTES = 2**26  # the most that a thread's tiles take, for a longer warm-up or a whole sequence
INTERRUPT_CYCLES = 2e8  # between chances to stop, since Ctrl-C cannot reach into compiled code
_SPAN_PER_WARMUP_ROW = 8  # or twice that, if the tiles then still fit the shared cache
_SHARED_CACHE_BYTES = 2**23
_ROWS_PER_WARMUP_ROW = 5  # a sequential pass over this many rows costs as much as one of warm-up
_LONGEST_SEQUENTIAL = 256  # steps, over which a sequential pass and the sweep round alike
_GRAIN = 1e6  # cycles; less work is not worth waking a thread for
_MOST_GROUPS = 64
_CARD_THREADS = 2**15  # that keep a card busy
_LAUNCH_CYCLES = 8000  # with less work for a thread, a round of stitching is mostly the host's
_USUAL_SPAN = 256  # on a card, for the choice of a team


class Plan:
    """Chunks of about equal length, for a chain that forgets its start in `mixing_length` rows.

    With an `extent`, they cover only that range of rows, whose ends may lie within sequences.
    With a `card`, each is the work of a `team` of threads. `density_cycles` are as for `Runner`.

    Attributes
    ----------
    warmup : int
        The rows on which a chunk that begins within a sequence finds its first prediction.
    is_sequential : bool
        Whether it is quicker to find those predictions by running through all rows in order.
    break_even : int
        The warm-up that takes as long as that.
    needs_no_mixing : bool
        Whether there is a good plan for a chain that never forgets. Such a chain cannot be cut:
        each lane must get whole sequences, or they must be few enough to run in order.
    is_brief : bool
        Whether any group of chunks takes one call.
    is_on_card : bool
        Whether the card holds all the rows, and nothing comes from outside them.
    """

    def __init__(
        self,
        bounds: Integers,
        columns: int,
        states: int,
        time_varying: bool,
        density_cycles: int,
        mixing_length: int,
        extent: Extent | None = None,
        card: "Card | None" = None,
    ) -> None:
        self.mixing_length, self.extent, self.card = mixing_length, extent, card
        self.is_on_card = bool(card and card.raw is not None and not extent)
        own = frozen(np.unique(bounds.clip(*extent)) - extent[0]) if extent else bounds
        rows, sequences = int(own[-1]), len(own) - 1
        longest = rows if sequences == 1 else int((own[1:] - own[:-1]).max())
        state_cycles = 4 + columns + density_cycles + states * (6 if time_varying else 0.4)
        row_cycles = 10 + states * state_cycles
        self.cycles = rows * row_cycles

        # With chunks of at least √rows, the messages take O(K √rows) memory too.
        shortest = max(16, math.isqrt(rows // 8))
        step_size = step_bytes(states, columns, time_varying)
        self.widest = max(TILE_BYTES // step_size, shortest)
        self.warmup = min(mixing_length, self.widest)
        fill_lanes = longest <= min(rows // (WIDTH // 2), self.widest)
        are_few = 2 * WIDTH <= rows < 2 * WIDTH * longest
        self.allows_sequential = are_few and not (fill_lanes or card or time_varying)
        self.needs_no_mixing = fill_lanes or self.allows_sequential
        self.break_even = -(-rows // _ROWS_PER_WARMUP_ROW)
        self.is_sequential = self.allows_sequential and self.break_even <= mixing_length
        has_teams = card and not time_varying
        self.team = _team_size(states, rows // min(longest, _USUAL_SPAN)) if has_teams else 1
        span = self._span(rows, sequences, longest, shortest, step_size)

        most = 2 * (rows // span) + 3
        firsts, owners, inside = (
            np.empty(most, np.int64),
            np.empty(most, np.int64),
            np.empty(most, bool),
        )
        count = _divide(own, span, firsts, owners, inside)
        firsts, owners, inside = firsts[:count], owners[:count], inside[:count]
        if extent:
            firsts += extent[0]
            owners = np.searchsorted(bounds, firsts, "right") - 1
            inside = bounds[owners] != firsts
        if not inside.any():
            span = int((firsts[1:] - firsts[:-1]).max())
        self.boundaries = Boundaries(firsts, inside, span)
        self.owners = owners  # the sequence that each boundary lies in or starts
        self.is_open = bool(inside[0] or inside[-1])
        self.chunks, self.inner_boundaries = np.arange(count - 1), inside.nonzero()[0]
        self.guesses = len(self.inner_boundaries) > 0
        self._call = WIDTH * max(1, int(INTERRUPT_CYCLES / (WIDTH * span * row_cycles)))
        self.is_brief = count <= self._call and not inside[-1]
        self.fits_the_lanes = self.is_brief and count - 1 <= WIDTH
        self.tile_bytes = {n: tile_bytes(span, states, columns, time_varying, n) for n in (1, 2)}
        self.no_scale = np.zeros(states)
        self._groups: dict[int, list[Integers]] = {}

    def _span(self, rows: int, sequences: int, longest: int, shortest: int, step_size: int) -> int:
        """The length of a chunk."""
        cached, warmup = CACHE_BYTES // step_size, self.warmup
        if self.is_sequential:
            batches = -(-rows // (WIDTH * max(min(cached, _LONGEST_SEQUENTIAL), shortest)))
            return -(-rows // (WIDTH * batches))
        amortised = _SPAN_PER_WARMUP_ROW * warmup
        amortised = max(amortised, min(2 * amortised, _SHARED_CACHE_BYTES // step_size))
        wanted = max(cached, shortest, min(longest, amortised, self.widest))
        batches = -(-rows // (WIDTH * wanted))
        is_mostly_warmup = self.allows_sequential and rows < 2 * WIDTH * warmup
        batches += batches % 2 * (self.cycles > 2 * _GRAIN and not is_mostly_warmup)
        span = -(-rows // (WIDTH * batches))
        if self.card:  # until the card is full, more warm-ups cost no time
            least = int(_LAUNCH_CYCLES * self.team * rows / self.cycles)
            span = max(rows * self.team // _CARD_THREADS, warmup // 2, least)
            span = max(16, min(span, longest, _SPAN_PER_WARMUP_ROW * warmup // 2, self.widest))
        if longest > min(span + warmup, self.widest):
            return span
        packs = sequences > WIDTH and not self.card  # whole sequences pack a little loosely
        return max(longest, span + rows // sequences - 1) if packs else longest

    def calls(self, group: Integers) -> list[Integers]:
        """The chunks of each call of the kernel. A last one that ends within a sequence goes alone.

        It is shorter than the span, and the lanes of a batch must reach their boundaries together.
        """
        if self.card:
            return [group]
        if len(group) > 1 and self.boundaries.inside[-1] and group[-1] == self.chunks[-1]:
            return [*self.calls(group[:-1]), group[-1:]]
        return [group[begin : begin + self._call] for begin in range(0, len(group), self._call)]

    def all_groups(self, sums_size: int) -> list[Integers]:
        """The `groups` of all chunks."""
        if sums_size not in self._groups:
            self._groups[sums_size] = self.groups(self.chunks, sums_size)
        return self._groups[sums_size]

    def groups(self, chunks: Integers, sums_size: int = 0) -> list[Integers]:
        """Deal out whole batches, to fewer groups when each must keep large sums of its own."""
        if len(chunks) <= WIDTH or self.card:
            return [chunks]
        batches = -(-len(chunks) // WIDTH)
        cycles = self.cycles * len(chunks) / len(self.chunks)
        worthwhile = min(math.sqrt(4 * cycles / _GRAIN), cycles / (_GRAIN + 150 * sums_size))
        count = 2 ** int(math.log2(max(min(batches, _MOST_GROUPS, worthwhile), 1)))
        edges = [WIDTH * (batches * i // count) for i in range(count + 1)]
        return [chunks[begin:end] for begin, end in pairwise(edges)]


def _team_size(states: int, chunks: int) -> int:
    """No thread has over 16 states, if a warp suffices; and as few as 4, if that fills the card."""
    team = 1
    while team < WARP and states > 16 * team:
        team *= 2
    while 1 < team < WARP and states > 4 * team and team * chunks < _CARD_THREADS:
        team *= 2
    return team


@compiled
def _divide(
    bounds: Integers, span: int, firsts: Integers, owners: Integers, inside: np.ndarray
) -> int:
    """Set a boundary every `span` rows, or earlier to spare a sequence that fits in one chunk."""
    rows, row, count = bounds[-1], 0, 1
    firsts[0], owners[0], inside[0] = 0, 0, False
    while row < rows:
        row = row + span if row + span < rows else rows
        sequence = sequence_at(bounds, row)
        if row < rows and bounds[sequence + 1] - bounds[sequence] <= span:
            row = bounds[sequence]
        firsts[count], owners[count], inside[count] = row, sequence, row != bounds[sequence]
        count += 1
    return count
