"""Redo chunks from their neighbours' messages until all boundaries agree.

The chunks are a pass's lanes or, one level up, blocks of rows on disk or on a cluster.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from markovia.checks import Integers
from markovia.engine.records import FORWARD


class Chunks(Protocol):
    """Consecutive ranges of rows, each of which has been run once. Chunk c starts at boundary c."""

    @property
    def inside(self) -> np.ndarray:
        """For each boundary, whether it falls within a sequence."""

    @property
    def owners(self) -> Integers:
        """For each boundary, the sequence that it lies in or starts."""

    def disagreeing(self, direction: int, boundaries: Integers) -> Integers:
        """Those of the boundaries whose two messages differ."""

    def redo(self, direction: int, boundaries: Integers, round_: int) -> None:
        """Run the chunks that leave these boundaries again, from the messages that arrived."""


class NotForgettingError(Exception):
    """The chunks would have to go in order, where that is too slow to try."""


class Stitched(NamedTuple):
    """What stitching took."""

    disagreed: int  # boundaries, at first
    redone: list[Integers]  # the chunks of each round
    went_in_order: bool


def stitch(
    chunks: Chunks,
    direction: int,
    width: int,
    batches: int,
    sequential_pass: Callable[[Integers], None] | None = None,
) -> Stitched:
    """Make all boundaries agree in one direction.

    First all chunks that started wrong are redone side by side, `width` to a batch, which gives
    each a chunk more of warm-up. If so many `batches` do not settle them, the chain is not
    forgetting. The rest then goes in order: in one `sequential_pass`, or else a chunk of each
    sequence at a time.
    """
    inside, stride = chunks.inside, 1 if direction == FORWARD else -1
    redone: list[Integers] = []

    def redo(boundaries: Integers) -> None:
        chunks.redo(direction, boundaries, len(redone))
        redone.append(boundaries - direction)

    is_wrong = np.zeros_like(inside)
    is_wrong[chunks.disagreeing(direction, inside.nonzero()[0])] = True
    disagreed = int(is_wrong[1:-1].sum())
    while len(wrong := is_wrong.nonzero()[0]):
        batches -= -(-len(wrong) // width)
        if batches < 0:
            break
        redo(wrong)
        onward = wrong + stride
        is_wrong[wrong] = is_wrong[onward] = False
        is_wrong[chunks.disagreeing(direction, onward[inside[onward]])] = True
    else:
        return Stitched(disagreed, redone, False)

    if sequential_pass:
        redone.append(np.arange(wrong[0], len(inside) - 1) if stride > 0 else np.arange(wrong[-1]))
        sequential_pass(redone[-1])
        wrong = chunks.disagreeing(direction, inside.nonzero()[0])  # checked like any guess
    owners, wrong = chunks.owners, wrong[::stride]
    front = wrong[np.unique(owners[wrong], return_index=True)[1]]  # the first in each sequence
    has_next = np.roll(inside, -stride) & (np.roll(owners, -stride) == owners)
    has_next[-1 if direction == FORWARD else 0] = False
    while len(front):
        if len(wrong := chunks.disagreeing(direction, front)):
            redo(wrong)
        front = front[has_next[front]] + stride
    return Stitched(disagreed, redone, True)
