"""Group and order the rows of a data frame."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from markovia.checks import Integers, check_memory
from markovia.sequences.arrays import NUMERIC, from_column, join
from markovia.sequences.covariates import Text
from markovia.sequences.steps import count_steps, is_calendar

Frame = nw.DataFrame[Any]
_FEW_GAPS = 1000  # missing rows, which any step may add


class Layout(NamedTuple):
    """Where a frame's rows go in the stream of all sequences."""

    keys: list[Hashable]
    lengths: Integers  # of the sequences, gaps included
    positions: Integers | None  # for each row of the frame, unless all stay in place
    times: np.ndarray | None  # in the frame's order
    has_ties: bool = False


class SpacingError(ValueError):
    """Two rows of a frame, next to each other in time, whose distance does not suit the step."""

    rows: tuple[int, int]
    problem: str  # the message after its words about the place


def open_frame(frame: Any) -> Frame:
    """A pandas, Polars or Arrow table as a narwhals one."""
    table = nw.from_native(frame, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        return table.collect()
    if not isinstance(table, nw.DataFrame):
        raise ValueError(f"frame is a {type(frame).__name__}; give a pandas, Polars or Arrow table")
    return table


def take(table: Frame, argument: str, names: object) -> tuple[np.ndarray, tuple[Hashable, ...]]:
    """One named column as (rows,), or a list of them as (rows, columns), and the names."""
    if not isinstance(names, list | tuple):
        return _values(table, argument, names), (names,)
    if not names:
        raise ValueError(f"{argument} is empty; name at least one column")
    columns = [_values(table, argument, name)[:, None] for name in names]
    return join(columns, 1), tuple(names)


def _values(table: Frame, argument: str, name: Hashable) -> np.ndarray:
    """A covariate that is declared to be categories is text, even if they are numbers."""
    column = _column(table, argument, name)
    values = from_column(column)
    has_categories = isinstance(column.dtype, nw.Categorical | nw.Enum)
    if argument != "covariates" or not has_categories or values.dtype.kind not in NUMERIC:
        return values
    codes, levels = Text.of(values.astype(np.float64))
    return np.where(values == values, np.array(levels, object)[codes], np.array(None))


def lay_out(
    table: Frame, by: object, time: Hashable, step: object, *, ties: bool = False
) -> Layout:
    """Sequences in order of first appearance, each sorted by time. Any `ties` keep their order."""
    keys, groups = groups_of(table, by)
    if time is None and step is not None:
        raise ValueError("step needs time; name the column of times")
    times = times_of(table, time, local=is_calendar(step)) if time is not None else None
    rises = np.diff(groups)
    if times is None:
        in_order = (rises >= 0).all()
    else:
        in_order = ((rises > 0) | (rises == 0) & (times[1:] > times[:-1])).all()
    if in_order and step is None:
        return Layout(keys, np.diff(groups.searchsorted(np.arange(len(keys) + 1))), None, times)
    order = np.argsort(groups, kind="stable") if times is None else np.lexsort((times, groups))
    groups = groups[order]
    strides, given, has_ties = np.ones(len(order), np.int64), times, False

    if times is not None:
        times = times[order]
        within = np.flatnonzero(groups[1:] == groups[:-1]) + 1
        earlier, later = times[within - 1], times[within]
        repeats = within[earlier == later]
        if (has_ties := bool(repeats.size)) and not ties:
            raise repeated_time(time, order[repeats[0] - 1 :], times[repeats[0]])
        if step is not None:
            strides[within] = count_steps(earlier, later, step)
            if fault := _step_fault(strides[within], step):
                index, problem = fault
                pair = slice(within[index] - 1, within[index] + 1)
                raise _spacing_error(time, order[pair], times[pair], problem)
    check_memory("with their gaps, the data", (int(strides.sum()),), "give a longer step")
    positions = np.empty_like(order)
    positions[order] = np.cumsum(strides) - 1
    lengths = np.bincount(groups, strides).astype(np.int64)
    stay_in_place = (positions == np.arange(len(positions))).all()
    return Layout(keys, lengths, None if stay_in_place else positions, given, has_ties)


def _step_fault(strides: Integers, step: object) -> tuple[int, str] | None:
    """Which of the distances between rows, in steps, shows that the step is wrong, and how."""
    if not strides.all():
        remedy = f"round the times, or give a step other than {step!r}"
        return int(strides.argmin()), f"are not a whole number of steps apart; {remedy}"
    gaps = strides.sum(dtype=np.float64) - len(strides)
    if gaps <= _FEW_GAPS:
        return None
    # Where most rows are one step apart, the step is right and only a stray time can be wrong.
    most_for_each_row = 1000 if np.median(strides) == 1 else 100
    if gaps <= most_for_each_row * len(strides):
        return None
    return int(strides.argmax()), (
        f"are {strides.max():,} steps of {step!r} apart, so nearly all rows would be missing; "
        "give a longer step, correct the time, or make separate sequences with by"
    )


def _spacing_error(name: Hashable, rows: Integers, times: np.ndarray, fault: str) -> SpacingError:
    problem = f"{times[0]} and {times[1]}, {fault}"
    error = SpacingError(f"rows {rows[0]} and {rows[1]} of column {name!r}, {problem}")
    error.rows, error.problem = (int(rows[0]), int(rows[1])), problem
    return error


def repeated_time(name: Hashable, rows: Integers, time: object) -> ValueError:
    """The error for two rows of a sequence at one time."""
    pair = f"rows {rows[0]} and {rows[1]} of column {name!r}"
    remedy = "drop one, or tell the sequences apart with by"
    return ValueError(f"{pair} repeat the time {time}; {remedy}")


def scatter(values: np.ndarray, positions: Integers) -> np.ndarray:
    """Move each row to its position, and leave the others missing."""
    shape = (positions.max() + 1, *values.shape[1:])
    if shape[0] == len(values):
        moved = np.empty(shape, values.dtype)
    else:
        moved = np.full(shape, np.nan if values.dtype.kind in NUMERIC else None)
    moved[positions] = values
    return moved


def carry(values: np.ndarray, positions: Integers) -> np.ndarray:
    """Move each row to its position, and repeat it in the gap that follows."""
    order = np.argsort(positions)
    return values[order].repeat(np.diff(positions[order], append=positions.max() + 1), axis=0)


def _column(table: Frame, argument: str, name: Hashable) -> Any:
    if name not in table.columns:
        raise ValueError(
            f"{argument} names {name!r}, which is no column; choose from {table.columns}"
        )
    return table.get_column(name)


def _complete(table: Frame, argument: str, name: Hashable) -> Any:
    column = _column(table, argument, name)
    gaps = column.is_null()
    if column.dtype.is_float():
        gaps = gaps | ~column.is_finite()
    if gaps.any():
        row = gaps.to_list().index(True)
        raise ValueError(f"{argument} column {name!r} has no value in row {row}; fill or drop it")
    return column


def groups_of(table: Frame, by: object) -> tuple[list[Hashable], Integers]:
    """The keys, in order of first appearance, and the number of each row's."""
    if by is None:
        return [0], np.zeros(len(table), np.int64)
    names = by if isinstance(by, list | tuple) else [by]
    columns = [_complete(table, "by", name) for name in names]
    opens = np.arange(len(table)) == 0  # only the first row of a run of one label is looked at
    for column in columns:
        opens[1:] |= _changes(column)
    firsts = np.flatnonzero(opens)
    parts = [column[firsts].to_list() for column in columns]
    labels = list(zip(*parts, strict=True)) if isinstance(by, list | tuple) else parts[0]
    number = {label: index for index, label in enumerate(dict.fromkeys(labels))}
    groups = np.fromiter(map(number.__getitem__, labels), np.int64, len(labels))
    return list(number), groups.repeat(np.diff(firsts, append=len(table)))


def _changes(column: Any) -> np.ndarray:
    """For each row but the first, whether it may differ from the one before."""
    if column.dtype.is_numeric() or column.dtype in (nw.Object, nw.Unknown):
        values = column.to_numpy()
        return values[1:] != values[:-1]
    return (column != column.shift(1))[1:].to_numpy().astype(bool)


def times_of(table: Frame, name: Hashable, *, local: bool = False) -> np.ndarray:
    """A column as numbers or dates that sort. Dates in a time zone are in UTC, unless `local`."""
    column = _complete(table, "time", name)
    if isinstance(column.dtype, nw.Datetime) and column.dtype.time_zone:
        column = column if local else column.dt.convert_time_zone("UTC")
        column = column.dt.replace_time_zone(None)
    times = column.to_numpy()
    if times.dtype.kind in NUMERIC + "mM":
        return times
    # Text sorts in the wrong order unless it is read as dates, and only ISO dates are unambiguous.
    texts = [str(time) for time in column.to_list()]
    for row, text in enumerate(texts):
        if not re.fullmatch(r"\d{4}(-\d\d){0,2}([T ][\d:.]+)?", text):
            raise ValueError(
                f"time column {name!r} has {text!r} in row {row}; "
                "give numbers, dates, or text of the form 2024-12-31"
            )
    return np.array(texts, "datetime64")


def of_each_sequence(table: Any, what: str, name: Hashable, by: Any) -> np.ndarray:
    """The values of a column that has one for each sequence."""
    keys, groups = groups_of(table, by)
    column = take(table, what, name)[0].reshape(len(groups), -1)[:, 0]
    values = column[np.unique(groups, return_index=True)[1]]
    if (differs := (column != values[groups]) & (column == column)).any():
        place = f"row {differs.argmax()}, within sequence {keys[groups[differs.argmax()]]!r}"
        raise ValueError(f"{what} column {name!r} changes at {place}; give each sequence one value")
    return values
