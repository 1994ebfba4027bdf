"""The time between rows, and how many such steps lie between two times."""

import datetime
import numbers
import re

import numpy as np

from markovia.checks import Integers
from markovia.sequences.arrays import NUMERIC

_NEAR = 0.2  # of a step, by which the time between two rows may be off
_CALENDAR = ("D", "W", "M", "Y")
# Each unit's spellings, pandas' among them, and its length in one of NumPy's units.
_UNITS = {
    r"ns": (1, "ns"),
    r"us|µs": (1, "us"),
    r"(?-i:ms)": (1, "ms"),
    r"s|sec(ond)?s?": (1, "s"),
    r"min(ute)?s?": (1, "m"),
    r"h|hours?": (1, "h"),
    r"d|days?": (1, "D"),
    r"w(-[a-z]{3})?|weeks?": (1, "W"),
    r"mo|months?|(?-i:MS|ME)": (1, "M"),
    r"q[se]?(-[a-z]{3})?|quarters?": (3, "M"),
    r"y[se]?(-[a-z]{3})?|years?": (1, "Y"),
}


def as_duration(step: object) -> np.timedelta64 | None:
    """The positive length of time that a timedelta, a pandas offset or a text stands for."""
    step = getattr(step, "freqstr", step)
    if isinstance(step, datetime.timedelta):
        step = np.timedelta64(step)
    elif isinstance(step, str):
        for spellings, (size, unit) in _UNITS.items():
            if match := re.fullmatch(rf"(?i)([0-9]{{0,18}}) ?(?:{spellings})", step):
                step = np.timedelta64(int(match[1] or 1) * size, unit)  # type: ignore[call-overload]
                break
    is_positive = isinstance(step, np.timedelta64) and step.astype(np.int64) > 0
    return step if is_positive else None  # type: ignore[return-value]


def is_calendar(step: object) -> bool:
    """Whether a step is in days or longer units, which follow the local clock when it changes."""
    duration = as_duration(step)
    return duration is not None and np.datetime_data(duration.dtype)[0] in _CALENDAR


def count_steps(earlier: np.ndarray, later: np.ndarray, step: object) -> Integers:
    """How many steps lie between each pair of times, or zero if not nearly a whole number."""
    if earlier.dtype.kind in NUMERIC:
        is_number = isinstance(step, numbers.Real) and not isinstance(step, np.timedelta64)
        if not is_number or not float(step) > 0:  # type: ignore[arg-type]
            raise ValueError(f"step is {step!r}; the times are numbers, so give a positive number")
        ratios = (later - earlier) / step
    elif (duration := as_duration(step)) is None:
        raise ValueError(
            f"step is {step!r}; the times are dates, so give a positive timedelta, "
            "or text such as '30s', '15min', '1h', '1d', '1w', '3mo' or '1y'"
        )
    elif (unit := np.datetime_data(duration.dtype)[0]) in ("M", "Y"):
        period = f"datetime64[{unit}]"
        ratios = (later.astype(period) - earlier.astype(period)) / duration
    else:
        ratios = (later - earlier) / duration
    whole = np.rint(np.minimum(ratios, 1e15))
    return np.where((np.abs(ratios - whole) <= _NEAR) | (whole == 1e15), whole, 0).astype(np.int64)
