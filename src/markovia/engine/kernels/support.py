"""The check that values lie in a range, which the kernels can make as they read them."""

import math
from typing import NamedTuple

import numpy as np

from markovia.checks import frozen
from markovia.engine.primitives.tiles import BYTES, DOUBLES, WORDS, pointer
from markovia.engine.primitives.uncounted import compiled

DTYPES = (np.dtype(np.float64), np.dtype(np.int64), np.dtype(np.uint8))  # that kernels can read
_WIDEST = 2**31 - 1  # of the integers that `gather_four` converts


class Support(NamedTuple):
    """The values from `low` to `high`, and NaN."""

    low: float
    high: float
    whole: bool = False

    def covers(self, values: np.ndarray) -> bool:
        """Whether it has all of a C-ordered array of one of `DTYPES`."""
        flat = raw_bytes(values)
        return not any_out_of_support(flat, DTYPES.index(values.dtype), 0, values.size, self[:])

    def has(self, values: np.ndarray) -> np.ndarray:
        """The same for each value."""
        outside = (values < self.low) | (values > self.high)
        return ~(outside | (values > np.floor(values)) if self.whole else outside)


ANYTHING = Support(-math.inf, math.inf)


class OutOfSupportError(Exception):
    """Some value is not in the support."""


def has_native_layout(values: np.ndarray) -> bool:
    """Whether kernels can read the array where it lies."""
    flags = values.flags
    return values.dtype in DTYPES and flags.c_contiguous and flags.aligned


def raw_bytes(values: np.ndarray) -> np.ndarray:
    """A read-only view of a C-ordered array."""
    return frozen(np.frombuffer(values, np.uint8))


@compiled
def any_out_of_support(
    raw: np.ndarray, dtype: int, begin: int, end: int, support: tuple[float, float, bool]
) -> bool:
    """Whether a range of entries has one that is not in the support, or too large to read."""
    low, high, whole = support
    least, most, count = int(max(low, -_WIDEST)), int(min(high, _WIDEST)), 0
    least += least < low
    if dtype == 0:
        doubles = pointer(raw.ctypes.data, DOUBLES)
        for i in range(begin, end):
            count += (doubles[i] < low) | (doubles[i] > high)
        for i in range(begin, end if whole else begin):
            count += doubles[i] > np.floor(doubles[i])
    elif dtype == 1:
        words = pointer(raw.ctypes.data, WORDS)
        for i in range(begin, end):
            count += (words[i] < least) | (words[i] > most)
    else:
        small, lowest, highest = pointer(raw.ctypes.data, BYTES), np.uint8(255), np.uint8(0)
        for i in range(begin, end):
            lowest, highest = min(lowest, small[i]), max(highest, small[i])
        count = int(begin < end and (lowest < least or highest > most))
    return count > 0
