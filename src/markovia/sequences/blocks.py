"""Data in blocks of rows, which are processed one at a time or on a cluster's workers."""

import copy
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from markovia.checks import Integers
from markovia.engine.records import Extent

if TYPE_CHECKING:
    from markovia.sequences.collection import Sequences
    from markovia.sequences.parts import Divisible

MARGIN = 4096  # rows of a sequence that a block shares with each neighbour
ENTRIES = 2**24  # in a block and its results together


class Block(NamedTuple):
    """A range of rows, with margins where it cuts a sequence short."""

    data: "Sequences"
    extent: Extent  # the rows of `data` that are its own
    places: slice | Integers  # where those stand among the caller's rows


class Blocks:
    """Reads one block at a time, and keeps none. A subclass may hold them elsewhere.

    Attributes
    ----------
    edges : ndarray, (blocks + 1,)
        Each block's first row, then the number of rows.
    at_once : int
        How many blocks are worth handing to `run` together.
    """

    at_once = 1

    def __init__(self, data: "Divisible", room: int) -> None:
        rows = len(data.values)
        entries = data.values.size + (0 if data.covariates is None else data.covariates.size)
        size = max(ENTRIES // (entries // rows + room), 4 * MARGIN)
        count = -(-rows // size)
        self.edges = np.arange(count + 1) * rows // count
        self._data, self._ranges = data, with_margins(self.edges, data.bounds)
        self._prepare: Callable[[Block], Any] | None = None

    def __len__(self) -> int:
        return len(self.edges) - 1

    def prepared(self, prepare: Callable[[Block], Any]) -> Self:
        """A copy that works on what `prepare` makes of each block."""
        other = copy.copy(self)
        other._prepare = prepare
        return other

    def run(self, function: Callable[..., Any], calls: Mapping[int, tuple[Any, ...]]) -> list[Any]:
        """`function(block, *arguments)` for each number of a block and its arguments."""
        return [function(self._read(number), *arguments) for number, arguments in calls.items()]

    def each(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        """The same call on every block, in order."""
        for first in range(0, len(self), self.at_once):
            numbers = range(len(self))[first : first + self.at_once]
            yield from self.run(function, dict.fromkeys(numbers, arguments))

    def _read(self, number: int) -> Any:
        first, last = self.edges[number : number + 2].tolist()
        low, high = self._ranges[number]
        data: Any = self._data.window(low, high)
        block = Block(data, (first - low, last - low), slice(first, last))
        return self._prepare(block) if self._prepare else block


def with_margins(edges: Integers, bounds: Integers) -> list[Extent]:
    """The range of rows that each block holds."""
    ranges = []
    for first, last in pairwise(edges.tolist()):
        opened = int(bounds[np.searchsorted(bounds, first, "right") - 1])
        closed = int(bounds[np.searchsorted(bounds, last)])
        ranges.append((max(first - MARGIN, opened), min(last + MARGIN, closed)))
    return ranges
