"""Which rows have all the earlier rows that they depend on."""

import numpy as np

from markovia.checks import Integers


def has_lags(is_gap: np.ndarray, bounds: Integers, order: int) -> np.ndarray:
    """Whether each row follows `order` rows of its own sequence, none of which is a gap."""
    places = np.arange(len(is_gap))
    began = np.zeros(len(is_gap), np.int64)  # where the run of rows that leads to each began
    began[1:] = places[1:] * is_gap[:-1]
    began[bounds[:-1]] = bounds[:-1]
    return places - np.maximum.accumulate(began) >= order
