"""Dates and times of day in their usual spellings."""

import re
from datetime import datetime
from typing import Literal

import polars as pl

from markovia.cli.tables import periods

_CLOCK = (
    r"(?i)^(?<day>.*?)(?:(?:^|[T _,]+)(?<hour>[01]?\d|2[0-4]):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-6]\d)?(?:[.,](?<fraction>\d+))?)? ?(?<half>[ap]m)? ?"
    r"(?:Z|UTC|GMT|(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
).replace(r"\d", "[0-9]")
# After a whole date, 18.00.00, 18h00 and T180000 can only be times of day.
_CLOCKS_WITHOUT_COLONS = (
    r"^(.{5,}\d[T _,]+\d\d?)[.h-](\d\d)(?:[.-](\d\d))?(Z?)$",
    r"^(.{5,}\dT\d\d)(\d\d)(\d\d)?(Z?)$",
)
_PLAIN = (
    "%Y %m %d",
    "%d M%m %Y",
    "M%m %d %Y",
    "%Y M%m %d",
    "%Y %m",
    "%m %Y",
    "M%m %Y",
    "%Y M%m",
    "",
)
_ORDERS = {
    "day-first": ("%d %m %Y", "%d %m %y", "%d M%m %y"),
    "month-first": ("%m %d %Y", "%m %d %y", "M%m %d %y"),
    "year-first": ("%y %m %d",),
}


def standard(cells: pl.Series) -> pl.Series:
    """The times that are written as 2024-12-31 23:59:59, which is far quicker than `readings`."""
    spaced = cells.str.replace("T", " ", literal=True)
    if not spaced.str.contains(r"^\d{4}-").all():
        spaced = spaced.clear(len(cells))
    unit = _unit(cells)
    return spaced.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit=unit, strict=False, cache=False)


def readings(
    cells: pl.Series, order: str | None = None, *, local: bool = False
) -> dict[str, pl.Series]:
    """The times under each order of day, month and year, with null where a cell does not fit.

    Times with an offset are put into UTC, unless `local`.
    """
    if not cells.str.contains(":", literal=True).any():
        for clock_form in _CLOCKS_WITHOUT_COLONS:
            cells = cells.str.replace(clock_form, "$1:$2:$3$4")
    parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    unit = _unit(cells)
    days = parts["day"].drop_nulls().unique().to_list()
    clock = parts.select(_since_midnight(local).cast(pl.Duration(unit))).to_series()
    # A two-digit year is taken to come first only with hyphens: 24-01-31, but not 24/01/31.
    hyphens = any(re.fullmatch(r"\d\d-\d\d-\d\d", day) for day in days[:100])
    orders = [order] if order else [name for name in _ORDERS if hyphens or name != "year-first"]
    tidy, found = periods.in_numbers(days), {}
    for name in orders:
        known = pl.Series(_parsed(tidy, [*_PLAIN, *_ORDERS[name]]), dtype=pl.Datetime(unit))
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
    elif stride := _stride(times.to_physical(), span):
        coming = (last.to_physical() + (steps * stride).cast(pl.Int64)).cast(times.dtype)
    else:
        return None
    form = "%F" if (dt.truncate("1d") == times).all() else "%F %T%.f"
    return coming.dt.to_string(form)


def _stride(times: pl.Series, span: int) -> float | None:
    whole = times[-1] - times[0]
    stride = whole // (span - 1) if whole % (span - 1) == 0 else whole / (span - 1)
    multiples = times.diff().drop_nulls() / stride
    are_whole = ((multiples - multiples.round()).abs() < 1e-3).all()
    return stride if are_whole and multiples.gt(0.5).all() else None


def _unit(cells: pl.Series) -> Literal["ns", "us"]:
    """Nanoseconds reach back only to 1677, so they are used only where they are needed."""
    return "ns" if cells.str.contains(r"[.,]\d{6}\d{0,2}[1-9]").any() else "us"


def _since_midnight(local: bool) -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour"))
    hours = hour.otherwise(number("hour") % 12 + 12 * (half == "pm"))
    offset = (60 * number("hours") + number("minutes")) * (1 - 2 * pl.col("sign").eq_missing("-"))
    seconds = 60 * (60 * hours + number("minute") - (0 if local else offset)) + number("second")
    fraction = pl.col("fraction").str.head(9).str.pad_end(9, "0").cast(pl.Int64).fill_null(0)
    return (10**9 * seconds + fraction).cast(pl.Duration("ns"))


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
