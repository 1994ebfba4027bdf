"""One pass over blocks of rows, which hand each other the messages at their edges.

It is the engine's way with chunks, one level up. A block that starts or ends within a sequence
guesses the message there from its margin, and `stitch` redoes it if its neighbour finds another.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers
from markovia.datasets.memory import MemoryDataset
from markovia.datasets.out import Out
from markovia.engine import records as r
from markovia.engine.kernels.agreement import disagreeing
from markovia.engine.planner import Tuning
from markovia.engine.records import BACKWARD, FORWARD, Job
from markovia.engine.request import Answer, Request, add_up
from markovia.engine.stitch import stitch
from markovia.sequences.blocks import Block, Blocks

_ROW_ENTRIES = 2**25  # of results for rows that may be on their way at a time
_SUMS_ENTRIES = 2**24  # of statistics that are kept apart, so that a block redone spoils few others


class EncodedBlock(NamedTuple):
    """A `Block`, ready for the engine."""

    dataset: MemoryDataset
    extent: r.Extent
    places: slice | Integers


class BlockAnswer(NamedTuple):
    """What a block sends back."""

    answer: Answer
    places: slice | Integers  # of its rows among the caller's, if it has results for them
    impossible_place: str | None
    tuning: Tuning
    next_score: Floats  # for `Job.ROW_SCORE`, that of the row after its last


class BlockwisePass:
    """One request on encoded blocks. Results for rows go into `out`."""

    def __init__(
        self,
        blocks: Blocks,
        bounds: Integers,
        model: BaseModel,
        request: Request,
        tuning: Tuning | None,
        out: Out | None,
    ) -> None:
        self._blocks, self._model, self._request, self._out = blocks, model, request, out
        self.tuning, edges, states = tuning, blocks.edges, model.n_states
        self.owners = np.searchsorted(bounds, edges, "right") - 1
        self.inside = bounds[self.owners] != edges
        self._messages = r.BoundaryMessages(*np.zeros((2, 2, len(edges), states + 1, 2)))
        self._sequences, self._at_once = len(bounds) - 1, blocks.at_once
        if out is not None:
            room = _ROW_ENTRIES // (states * int(np.diff(edges).max()))
            self._at_once = min(blocks.at_once, max(room, 4))
        self._scores: dict[int, tuple[float, Floats, str | None]] = {}  # of the blocks done
        self._sums: dict[int, r.SufficientStatistics] = {}  # of groups of blocks
        self._spoiled: set[int] = set()  # the groups that a block has been added to twice
        self._group_size = 1
        self._first_places: dict[int, int] = {}  # of the blocks' rows among the caller's
        self._next_scores: dict[int, Floats] = {}
        self._first_posteriors: dict[int, Floats] = {}

    @property
    def impossible_place(self) -> str | None:
        """That of the first row which no path explains."""
        return next(filter(None, (place for _, _, place in self._scores.values())), None)

    def run(self) -> Answer:
        """Blocks that work side by side get one more try together, before they go in order."""
        numbers, job = range(len(self._blocks)), self._request.job
        self._run_blocks(numbers, knows_backward=False)
        batches = int(self._at_once > 1)
        stitch(self, FORWARD, len(numbers), batches)
        if job >= Job.SMOOTH and not self.impossible_place:
            stitch(self, BACKWARD, len(numbers), batches)
            spoiled = [b for b in numbers if b // self._group_size in self._spoiled]
            self._run_blocks(spoiled, knows_backward=True)
        if job == Job.ROW_SCORE and self._out is not None:  # see `write_row_scores`
            for b in np.flatnonzero(self.inside).tolist():
                self._out[self._first_places[b]] = self._next_scores[b - 1]
        scores = np.zeros(self._sequences)
        for number, (_, own, _) in self._scores.items():
            scores[self.owners[number] :][: len(own)] += own
        return Answer(
            math.fsum(total for total, _, _ in self._scores.values()),
            scores,
            r.NO_TABLE if self._out is None else self._out,
            add_up([*self._sums.values()]) if self._sums else r.NO_STATISTICS,
            first_posteriors=np.concatenate([*self._first_posteriors.values()]),
        )

    def disagreeing(self, direction: int, boundaries: Integers) -> Integers:
        return disagreeing(self._messages, self._request.semiring.ZERO, direction, boundaries)

    def redo(self, direction: int, boundaries: Integers, round_: int) -> None:
        self._run_blocks((boundaries - direction).tolist(), knows_backward=direction == BACKWARD)

    def _run_blocks(self, numbers: Iterable[int], *, knows_backward: bool) -> None:
        """Do these blocks, from their neighbours' messages as far as those are known."""
        numbers, found = list(numbers), self._messages.found
        for first in range(0, len(numbers), self._at_once):
            calls = {}
            for b in numbers[first : first + self._at_once]:
                before = found[FORWARD, b] if self.inside[b] and b - 1 in self._scores else None
                after = found[BACKWARD, b + 1] if self.inside[b + 1] and knows_backward else None
                calls[b] = (
                    self._model,
                    self._request._replace(incoming=(before, after)),
                    self.tuning,
                )
            answers = self._blocks.run(run_block, calls)
            self.tuning = max(each.tuning for each in answers)
            for number, each in zip(calls, answers, strict=True):
                self._keep(number, each)

    def _keep(self, number: int, sent: BlockAnswer) -> None:
        answer, (assumed, found) = sent.answer, self._messages
        own = r.BoundaryMessages(*answer.messages)
        assumed[FORWARD, number] = own.assumed[FORWARD, 0]
        assumed[BACKWARD, number + 1] = own.assumed[BACKWARD, 1]
        found[FORWARD, number + 1] = own.found[FORWARD, 1]
        found[BACKWARD, number] = own.found[BACKWARD, 0]
        if self._out is not None:
            self._out[sent.places] = answer.rows
            places = sent.places
            self._first_places[number] = places.start if isinstance(places, slice) else places[0]
            self._next_scores[number] = sent.next_score
        if self._request.job == Job.EXPECT:
            sums = r.SufficientStatistics(*map(np.array, answer.statistics))  # writable again
            self._group_size = 1 + len(self._blocks) * sum(s.size for s in sums) // _SUMS_ENTRIES
            group, place = divmod(number, self._group_size)
            if self._group_size > 1 and number in self._scores:
                self._spoiled.add(group)
            self._sums[group] = add_up([self._sums[group], sums]) if place else sums
        self._first_posteriors[number] = answer.first_posteriors
        self._scores[number] = answer.total, answer.scores, sent.impossible_place


def encode_block(model: BaseModel, block: Block) -> EncodedBlock:
    """Check and encode a block."""
    return EncodedBlock(MemoryDataset(model, block.data), block.extent, block.places)


def run_block(
    block: EncodedBlock, model: BaseModel, request: Request, tuning: Tuning | None
) -> BlockAnswer:
    """Nothing is changed, so it can be repeated anywhere."""
    dataset, runner = block.dataset, block.dataset.runner_on(block.extent, tuning)
    answer = runner.run(request, dataset.operands(model))
    if request.posteriors:  # of the sequences that start in the extent; the other rows stay here
        own = slice(*dataset.data.bounds[:-1].searchsorted(block.extent))
        answer = answer._replace(rows=r.NO_TABLE, first_posteriors=answer.first_posteriors[own])
    row, has_rows = answer.impossible_row, len(answer.rows) > 0
    scores = answer.scores if request.job == Job.SCORE else r.NO_NUMBERS
    return BlockAnswer(
        answer._replace(rows=answer.rows[slice(*block.extent)], scores=scores),
        block.places if has_rows else r.NO_INTEGERS,
        None if row is None else dataset.data.place(row),
        runner.planner.tuning,
        answer.rows[block.extent[1] :][:1].ravel().copy(),
    )
