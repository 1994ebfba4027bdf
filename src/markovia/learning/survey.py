"""Facts about the rows that hold whatever the parameters, each found when it is first needed."""

from functools import cached_property

import numpy as np

from markovia.checks import Floats
from markovia.emissions import Emission
from markovia.emissions.combined.combination import leaves
from markovia.emissions.sources import is_compiled
from markovia.problems.problem import Problem

HANDFUL = 6  # fewer rows than this may be accidents

_SAMPLED, _DISTINCT = 2**17, 2**11  # rows that are looked at, and that are kept
_COUNTED_ROWS = (100, 10_000)  # the limits on the number of rows that a wild value must outweigh


class Survey:
    """The rows of a problem, as an emission's family reads them."""

    def __init__(self, problem: Problem, emission: Emission) -> None:
        self._problem, self._emission = problem, emission

    @cached_property
    def distinct(self) -> tuple[np.ndarray, Floats]:
        """Encoded rows, all distinct ones if they are few, and the share that each stands for."""
        rows = _thinned(self._problem.values, _SAMPLED)
        few = _thinned(rows, _DISTINCT)
        keys = few[:, 0] if few.shape[1] == 1 else _as_bytes(few)
        if len(np.unique(keys)) < len(few) / 4:
            keys = rows[:, 0] if rows.shape[1] == 1 else _as_bytes(rows)
            _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
            if len(firsts) <= _DISTINCT:
                return rows[firsts], counts / len(rows)
        return few, np.full(len(few), 1 / len(few))

    @cached_property
    def wild(self) -> dict[int, int]:
        """The row and column of each value that spreads its column more than all others do."""
        found: dict[int, int] = {}
        if not is_compiled(emission := self._emission):
            return found
        values = self._problem.values
        for leaf in leaves(emission, np.ones(emission.n_states), values):
            for place, column in enumerate(leaf.emission._straightened(leaf.values).T):
                found |= dict.fromkeys(_wild_rows(column), leaf.column(place))
        return found


def _wild_rows(column: Floats) -> list[int]:
    sample = _thinned(column, _DISTINCT)
    sample = np.sort(sample[sample == sample])
    if len(sample) < 3 * HANDFUL:
        return []
    centre = sample[len(sample) // 2]
    variance = np.sort(np.square(sample - centre))[: 1 - HANDFUL].mean()
    reach = np.sqrt(2 * variance * np.clip(len(column), *_COUNTED_ROWS))
    if not reach or max(np.fmax.reduce(column) - centre, centre - np.fmin.reduce(column)) < reach:
        return []
    rows = np.flatnonzero(np.abs(column - centre) > reach)
    return rows.tolist() if len(rows) < HANDFUL else []


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """Evenly spread, at steps that follow no period of the data."""
    if len(rows) <= most:
        return np.ascontiguousarray(rows)
    jitter = np.arange(most) * 0.6180339887498949 % 1
    return rows[((np.arange(most) + jitter) * (len(rows) / most)).astype(np.intp)]


def _as_bytes(rows: np.ndarray) -> np.ndarray:
    return rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
