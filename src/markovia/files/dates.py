"""Dates and times of day in their usual spellings."""

import re
from datetime import datetime

import polars as pl

_CLOCK = (
    r"(?i)^(?<day>.*?)(?:(?:^|[T ,]+)(?<hour>[01]?\d|2[0-4]):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-6]\d(?:\.\d+)?))? ?(?<half>[ap]m)? ?"
    r"(?:Z|UTC|GMT|(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
).replace(r"\d", "[0-9]")
_PLAIN = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%Y %m", "%m %Y", "%b %Y", "%Y %b", "")
_ORDERS = {
    "day-first": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "month-first": ("%m %d %Y", "%m %d %y", "%b %d %y"),
    "year-first": ("%y %m %d",),
}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"


def standard(cells: pl.Series) -> pl.Series:
    """The times that are written as 2024-12-31 23:59:59, which is far quicker than `readings`."""
    spaced = cells.str.replace("T", " ", literal=True)
    if not spaced.str.contains(r"^\d{4}-").all():
        spaced = spaced.clear(len(cells))
    return spaced.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False, cache=False)


def readings(cells: pl.Series, order: str | None = None) -> dict[str, pl.Series]:
    """The times under each order of day, month and year, with null where a cell does not fit.

    Times with an offset are put into UTC.
    """
    parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    days = parts["day"].drop_nulls().unique().to_list()
    clock = parts.select(_clock()).to_series()
    # Nobody who writes 24/01/31 can expect to be understood, but 24-01-31 follows the standard.
    hyphens = any(re.fullmatch(r"\d\d-\d\d-\d\d", day) for day in days[:100])
    orders = [order] if order else [name for name in _ORDERS if hyphens or name != "year-first"]
    tidy, found = [_tidied(day) for day in days], {}
    for name in orders:
        known = pl.Series(_parsed(tidy, [*_PLAIN, *_ORDERS[name]]), dtype=pl.Datetime("us"))
        found[name] = parts["day"].replace_strict(days, known, default=None) + clock
    return found


def following(times: pl.Series, span: int, count: int) -> pl.Series | None:
    """The next times, if these sorted ones lie on an even grid of `span` points."""
    if len(times) < 2:
        return None
    steps = pl.int_range(1, count + 1, eager=True)
    last = times.new_from_index(len(times) - 1, count)
    if times.dtype.is_numeric():
        stride = _stride(times, span)
        return None if stride is None else (last + steps * stride).round(9)
    dt = times.dt
    ends = (dt.month_end() == times).all()
    is_monthly = (ends or dt.day().n_unique() == 1) and dt.time().n_unique() == 1
    if is_monthly and (stride := _stride(12 * dt.year().cast(pl.Int64) + dt.month(), span)):
        coming = last.dt.offset_by((steps * stride).cast(pl.String) + "mo")
        coming = coming.dt.month_end() if ends else coming
    elif stride := _stride(dt.epoch("us"), span):
        coming = last + (steps * stride).cast(pl.Duration("us"))
    else:
        return None
    form = "%F" if (dt.truncate("1d") == times).all() else "%F %T%.f"
    return coming.dt.to_string(form)


def _stride(times: pl.Series, span: int) -> float | None:
    whole = times[-1] - times[0]
    stride = whole // (span - 1) if whole % (span - 1) == 0 else whole / (span - 1)
    moves = times.diff().drop_nulls() / stride
    return stride if ((moves - moves.round()).abs() < 1e-3).all() and moves.gt(0.5).all() else None


def _clock() -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour"))
    hours = hour.otherwise(number("hour") % 12 + 12 * (half == "pm"))
    offset = (60 * number("hours") + number("minutes")) * (1 - 2 * pl.col("sign").eq_missing("-"))
    seconds = 60 * (60 * hours + number("minute") - offset) + number("second")
    return (1e6 * seconds).round().cast(pl.Int64).cast(pl.Duration("us"))


def _tidied(day: str) -> str:
    """Just the numbers and the month's first letters, between single spaces."""
    day = day.lower()
    if quarter := re.search(r"q([1-4])", day):
        return f"{day.replace(quarter[0], '').strip(' -/:')} {3 * int(quarter[1]) - 2}"
    day = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", "", day)
    return " ".join(re.sub(r"[-/.,年月日]", " ", re.sub(_MONTH, r" \1 ", day)).split())


def _parsed(days: list[str], forms: list[str]) -> list[datetime | None]:
    found: list[datetime | None] = [None] * len(days)
    failures = 0
    for index, day in enumerate(days):
        for form in forms:
            try:
                found[index] = datetime.strptime(day, form)
            except ValueError:
                continue
            forms.insert(0, forms.pop(forms.index(form)))  # the next one is probably alike
            break
        else:
            failures += 1
            if failures > 1000:  # these are not dates, and failing is slow
                break
    return found
