"""Facts about the rows that hold whatever the parameters, each found when it is first needed."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from markovia.checks import Floats
from markovia.datasets import MemoryDataset
from markovia.emissions.compiled import HANDFUL
from markovia.emissions.component import EmissionComponent
from markovia.sequences import Sequences
from markovia.sequences.arrays import count_present

FEWEST_OUTWEIGHED = 100  # rows, whose squares a wild value's must exceed however short the data

_SAMPLED, _DISTINCT = 2**17, 2**11  # rows that are looked at, and that are kept
_MOST_OUTWEIGHED = 10_000


class Survey:
    """The rows of a dataset, as an emission's family reads them."""

    def __init__(self, dataset: MemoryDataset, emission: EmissionComponent) -> None:
        self._dataset, self._emission = dataset, emission

    @cached_property
    def distinct(self) -> tuple[np.ndarray, Floats]:
        """Encoded rows, all distinct ones if they are few, and the share that each stands for."""
        rows = _thinned(self._dataset.values, _SAMPLED)
        few = _thinned(rows, _DISTINCT)
        if len(np.unique(_keys(few))) < len(few) / 4:
            _, firsts, counts = np.unique(_keys(rows), return_index=True, return_counts=True)
            if len(firsts) <= _DISTINCT:
                return rows[firsts], counts / len(rows)
        return few, np.full(len(few), 1 / len(few))

    @cached_property
    def wild(self) -> list[tuple[int, int]]:
        """The row and column of each value that spreads its column more than all others do."""
        found: list[tuple[int, int]] = []
        emission, dataset = self._emission, self._dataset
        for leaf in emission._leaves(np.ones(emission.n_states), dataset.values, dataset.data):
            table = leaf.emission._straightened(leaf.values)
            found += [(row, leaf.column(place)) for row, place in _wild_values(table)]
        return found


def count_rows(data: Sequences) -> int:
    """The rows that are not wholly missing, of which there must be some."""
    if not (count := count_present(data.values)):
        raise ValueError("every value of the data is missing; give at least one to fit")
    return count


def most_outliers(rows: int) -> int:
    """How many of so many rows may be accidents. More are a part of the data."""
    return min(max(rows // 100, 1), HANDFUL - 1)


def _wild_values(table: Floats) -> Iterator[tuple[int, int]]:
    sample, columns = np.sort(_thinned(table, _DISTINCT).T), np.arange(table.shape[1])
    counts = (sample == sample).sum(1)  # sorting puts the missing values last
    centres = sample[columns, counts // 2]
    kept = np.array([max(count - most_outliers(count), 1) for count in counts.tolist()], np.int64)
    squares = np.sort(np.square(sample - centres[:, None])).cumsum(1)[columns, kept - 1]
    outweighed = min(max(len(table), FEWEST_OUTWEIGHED), _MOST_OUTWEIGHED)
    reaches = np.sqrt(2 * outweighed * squares / kept)
    farthest = np.maximum(np.fmax.reduce(table) - centres, centres - np.fmin.reduce(table))
    for place in ((counts >= 3 * HANDFUL) & (reaches > 0) & (farthest >= reaches)).nonzero()[0]:
        rows = np.flatnonzero(np.abs(table[:, place] - centres[place]) > reaches[place])
        if len(rows) <= most_outliers(int(counts[place])):
            yield from ((row, int(place)) for row in rows.tolist())


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """Evenly spread, at steps that follow no period of the data."""
    if len(rows) <= most:
        return np.ascontiguousarray(rows)
    jitter = np.arange(most) * 0.6180339887498949 % 1
    return rows[((np.arange(most) + jitter) * (len(rows) / most)).astype(np.intp)]


def _keys(rows: np.ndarray) -> np.ndarray:
    """One value for each row, which equal rows share."""
    if rows.shape[1] == 1:
        return rows[:, 0]
    return rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
