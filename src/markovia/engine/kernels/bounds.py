"""From a row to its sequence."""

from markovia.checks import Integers
from markovia.engine.primitives.uncounted import inner


@inner
def sequence_at(bounds: Integers, row: int) -> int:
    """The sequence that holds a row: -1 before the data, and their number after."""
    low, high = -1, len(bounds)
    while high - low > 1:
        middle = (low + high) >> 1
        if bounds[middle] <= row:
            low = middle
        else:
            high = middle
    return low
