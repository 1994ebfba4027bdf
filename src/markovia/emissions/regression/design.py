"""What the rows say about the regressors, whatever the states."""

import math
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, frozen
from markovia.emissions.gaussian.floor import Floor

_DEPENDENT = 1e-6  # the share of a regressor's spread that must be its own
_SAMPLE = 256


class Design(NamedTuple):
    """The centre and scale of the regressors, and the floor under the variance."""

    centre: Floats  # (C,)
    spread: Floats  # (C,)
    intercept_scale: float  # its standard error over that of the mean at the centre
    redundant: tuple[int, ...]  # the regressors that the intercept and the earlier ones determine
    floor: Floor

    @classmethod
    def unknown(cls, count: int, columns: int) -> "Design":
        """Before any data have been seen."""
        return cls(frozen(np.zeros(count)), np.ones(count), 1.0, (), Floor.unknown(columns))

    @classmethod
    def of(cls, rows: Floats, columns: int) -> "Design":
        """From rows that hold so many responses, not all missing, and then their regressors."""
        regressors = np.ascontiguousarray(rows[:, columns:].T)
        centre = regressors[:, 0] + (regressors - regressors[:, :1]).mean(1)  # exact if constant
        regressors = regressors - centre[:, None]
        spread = np.sqrt(np.einsum("ct,ct->c", regressors, regressors) / len(rows))
        spread[spread == 0] = 1
        left = regressors @ regressors.T / np.outer(spread, spread * len(rows))
        redundant = []
        for c in range(len(left)):
            if left[c, c] > _DEPENDENT**2:
                left = left - np.outer(left[c], left[c] / left[c, c])
            else:
                redundant.append(c)
        centre = _robust_centre(centre, rows[:: len(rows) // _SAMPLE + 1, columns:])
        floor = Floor.of(rows[:, :columns], joint=columns > 1)
        return cls(frozen(centre), spread, math.hypot(1, *centre / spread), tuple(redundant), floor)


def _robust_centre(means: Floats, sample: Floats) -> Floats:
    """The means, or the median where an outlier pulls a mean so far that sums lose precision."""
    ordered, tail = np.sort(sample, 0), (len(sample) + 2) // 10
    middle, span = ordered[len(ordered) // 2], ordered[-1 - tail] - ordered[tail]
    return np.where((span > 0) & (np.abs(means - middle) > 100 * span), middle, means)
