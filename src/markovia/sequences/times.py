"""The times of rows, as numbers or dates, and the time that passes between them."""

import datetime
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, require
from markovia.sequences.arrays import NUMERIC
from markovia.sequences.steps import as_duration

_EXAMPLES = "such as '1s', '1h', '1d' or '1y'"


def as_times(name: str, times: ArrayLike) -> np.ndarray:
    """Numbers, dates or durations, of any shape. Dates in a time zone are taken in UTC."""
    try:
        array = np.asarray(times)
        if array.dtype.kind in "OU":
            array = np.array([_plain(time) for time in array.ravel().tolist()]).reshape(array.shape)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot be read ({error}); give numbers or dates") from None
    if array.dtype.kind not in NUMERIC + "mM":
        raise ValueError(f"{name} is {times!r:.40}; give numbers or dates, with none missing")
    require(name, array, np.isfinite(array), "give every row a time")
    return array


def _plain(time: object) -> object:
    if isinstance(time, datetime.datetime) and time.tzinfo:
        time = time.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(time, datetime.timedelta):
        return np.timedelta64(time)
    return np.datetime64(time) if isinstance(time, str | datetime.date) else time


def are_dates(times: np.ndarray) -> bool:
    """Whether they are dates or durations, as against plain numbers."""
    return times.dtype.kind in "mM"


def as_unit(unit: object) -> str | None:
    """The length of time that rates are per, as text that a model's file can hold."""
    if unit is None:
        return None
    if (duration := as_duration(unit)) is None:
        raise ValueError(f"unit is {unit!r:.40}; give a length of time, {_EXAMPLES}")
    return unit if isinstance(unit, str) else f"{_evened(duration) // np.timedelta64(1, 'ns')}ns"


def elapsed(earlier: np.ndarray, later: np.ndarray, unit: str | None) -> Floats:
    """The time between pairs, in units. Numbers are taken to count units already."""
    _require_alike([earlier, later])
    if are_dates(later):
        return in_units(_evened(later) - _evened(earlier), unit)
    are_whole = earlier.dtype.kind != "f" and later.dtype.kind != "f"
    exact = np.int64 if are_whole else np.float64
    return np.asarray(np.subtract(later, earlier, dtype=exact, casting="unsafe"), np.float64)


def in_units(durations: np.ndarray, unit: str | None) -> Floats:
    """Lengths of time as numbers."""
    if not are_dates(durations):
        return durations.astype(np.float64)
    if (length := as_duration(unit)) is None:
        raise ValueError(
            f"the times are dates, but the rates have no unit; give the transition one, {_EXAMPLES}"
        )
    return np.asarray(_evened(durations) / _evened(length))


def joined_times(parts: Sequence[np.ndarray]) -> np.ndarray:
    """One part's times after another's."""
    _require_alike(parts)
    return np.concatenate(parts)


def _require_alike(parts: Sequence[np.ndarray]) -> None:
    if len({part.dtype.kind if are_dates(part) else "" for part in parts}) > 1:
        kinds = " and ".join(sorted({str(part.dtype) for part in parts}))
        raise ValueError(f"the times are a mix of {kinds}; give all as numbers, or all as dates")


def _evened(times: np.ndarray | np.timedelta64) -> np.ndarray:
    """In a unit of constant length. As durations, months and years have their mean lengths."""
    times = np.asarray(times)
    is_uneven = np.datetime_data(times.dtype)[0] in ("M", "Y")
    return times.astype(f"{times.dtype.kind}8[s]") if is_uneven else times
