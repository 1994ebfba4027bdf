"""The time of each row, from one column or several, and from numbers that stand for dates."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import polars as pl

from markovia.cli.tables.names import loosely
from markovia.cli.tables.table import Table
from markovia.sequences.steps import as_duration, is_calendar

# By its number of digits: a date's format, and the digits to append to complete it.
_COMPACT = {
    4: ("%Y%m%d", "0101"),
    6: ("%Y%m%d", "01"),
    7: ("%Y%j", ""),
    8: ("%Y%m%d", ""),
    10: ("%Y%m%d%H%M", "00"),
    12: ("%Y%m%d%H%M", ""),
    14: ("%Y%m%d%H%M%S", ""),
}
# A Unix time's unit and its length in nanoseconds, by the smallest value that it has since 1973.
_EPOCH_UNITS = {
    10**17: ("nanoseconds", 1),
    10**14: ("microseconds", 10**3),
    10**11: ("milliseconds", 10**6),
    10**8: ("seconds", 10**9),
}


def read_times(table: Table, names: Sequence[str], step: float | str | None) -> pl.Series:
    """Numbers or dates. A step such as "1d" makes dates of numbers such as 20240131."""
    if len(names) > 1:
        return _combined(table, names)
    times = table.times(names[0], local=is_calendar(step))
    if not times.dtype.is_numeric():
        return times
    if (duration := as_duration(step)) is not None:
        return _as_dates(table, names[0], times, duration)
    if step == 1 and _skips_like_dates(times):
        raise ValueError(
            f"column {names[0]!r} holds dates such as {times[0]}, so a step of 1 would add rows "
            "between months or years; give --step 1mo or --step 1d"
        )
    return times


def read_moments(table: Table, names: Sequence[str], unit: str | None) -> pl.Series:
    """The same for continuous time, where a `unit` such as "1d" makes dates of such numbers."""
    times = read_times(table, names, None)
    if not times.dtype.is_numeric():
        return times
    if (duration := as_duration(unit)) is not None:
        return _as_dates(table, names[0], times, duration)
    if _skips_like_dates(times):
        raise ValueError(
            f"column {names[0]!r} holds dates such as {times[0]}, whose differences are no lengths "
            "of time; fit with --unit 1d or --unit 1mo"
        )
    return times


def _as_dates(table: Table, name: str, numbers: pl.Series, step: np.timedelta64) -> pl.Series:
    """The dates that numbers spell or that they count from 1970, or else the numbers."""
    largest = numbers.abs().max()
    assert isinstance(largest, int | float)
    # A number below a million could be anything, unless the step is in months or years.
    is_long_enough = largest >= 10**6 or np.datetime_data(step.dtype)[0] in ("M", "Y")
    if is_long_enough and (dates := _compact_dates(numbers)) is not None:
        return dates
    for smallest, (unit, nanoseconds) in _EPOCH_UNITS.items():
        if smallest <= largest < 2**63 / nanoseconds:
            table.reading.note(f"column {name!r}: read the times as {unit} since 1970")
            return (numbers * nanoseconds).cast(pl.Int64).cast(pl.Datetime("ns"))
    return numbers


def _compact_dates(numbers: pl.Series) -> pl.Series | None:
    """Those written as 1995, 199501, 19950131, 1995031, 1995013123 and so on, if all are."""
    text = numbers.cast(pl.String)
    digits = len(text[0])
    if not numbers.dtype.is_integer() or digits not in _COMPACT:
        return None
    # Seconds since 1970 have ten digits too, and have started with 10 to 18 since 2001.
    century = "(19|20)" if digits >= 10 else "[12][0-9]"
    if not text.str.contains(f"^{century}[0-9]{{{digits - 2}}}$").all():
        return None
    form, rest = _COMPACT[digits]
    dates = (text + rest).str.to_datetime(form, time_unit="us", strict=False)
    return None if dates.has_nulls() else dates


def _skips_like_dates(numbers: pl.Series) -> bool:
    """Whether months such as 199512, or days such as 19951231, pass a year's or month's end."""
    if len(str(numbers[0])) not in (6, 8) or _compact_dates(numbers) is None:
        return False
    return (numbers // 100).n_unique() > 1


def _combined(table: Table, names: Sequence[str]) -> pl.Series:
    """A date and its time of day, either of which may have a column for each of its parts."""
    first = table.times(names[0], local=True)
    is_year = first.dtype.is_integer() and first.is_between(1000, 2999).all()
    if is_year:
        day, count = _from_parts(table, names)
    elif (day := first if first.dtype.is_temporal() else _compact_dates(first)) is not None:  # type: ignore[assignment]
        count = 1
    else:
        remedy = "with several --time columns, the first holds dates or years"
        table.refuse(names[0], first.is_not_null(), remedy)
    if not (clock := names[count:]):
        return day
    since_midnight = _time_of_day(table, clock)
    return day.dt.cast_time_unit(since_midnight.dtype.time_unit) + since_midnight  # type: ignore[attr-defined]


def _from_parts(table: Table, names: Sequence[str]) -> tuple[pl.Series, int]:
    """The dates in a year and a period, or in a year, month and day; and their columns' count."""
    year, period = (table.words(name).fill_null("") for name in names[:2])
    title = loosely(names[1])
    if len(names) > 2 and title not in ("doy", "dayofyear", "yday"):
        text = year + " " + period + " " + table.words(names[2]).fill_null("")
        return table.dates(names[2], text), 3
    numbers = period.cast(pl.Int64, strict=False)
    if numbers.has_nulls():  # the period names its own unit, as M01 and Jan do
        return table.dates(names[1], year + " " + period), 2
    # The column's name says what it counts, unless there are too many for anything but months.
    unit = "d" if title == "yday" else title[0] if title[0] in "mqwd" else "m" * (numbers > 4).any()
    if not unit:
        raise ValueError(f"column {names[1]!r} could count months or quarters; name it so")
    return table.dates(names[1], year + unit + period), 2


def _time_of_day(table: Table, names: Sequence[str]) -> pl.Series:
    """From a clock's text, from a number such as 1830, or from hours, minutes and seconds."""
    if len(names) > 3:
        raise ValueError(f"--time names {names[3]!r} after the seconds; leave it out")
    text, *others = (table.words(name).fill_null("?") for name in names)
    if not (hours := text.cast(pl.Int64, strict=False)).has_nulls() and not others:
        is_compact = (hours > 24).any()
        text = text.str.zfill(4).str.replace(r"(..)(..)", "$1:$2") if is_compact else text + ":00"
    for part in others:
        text = text + ":" + part.str.replace(r"^(\d)\b", "0$1")
    moments = table.dates(names[0], "2000-01-01 " + text, local=True)
    return moments - datetime(2000, 1, 1)
