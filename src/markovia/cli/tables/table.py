"""`Table`: a file's cells, each column read as words, numbers or times on request."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NoReturn, Self

import numpy as np
import polars as pl

from markovia.cli.tables import dates, numbers
from markovia.cli.tables.names import fits, inert, is_pattern, loosely
from markovia.cli.tables.options import DECIMAL_MARKS, Reading

_MARK_NAMES = {mark: name for name, mark in DECIMAL_MARKS.items()}
_SAMPLE = 1000  # rows that show how a file writes its numbers


@dataclass(frozen=True)
class Table:
    """Nothing is converted until a column is asked for, so ids and unused columns stay as typed.

    Attributes
    ----------
    cells : DataFrame
        Text, with null for an empty cell.
    lines : Series, (rows,)
        Where each row is in the file, counting from 1 in units of `unit`.
    separator : str or None
        That of a text file, which hints at the decimal mark.
    aliases : dict
        Other names, in the form that `loosely` gives, and the columns that they stand for.
    blocks : Series, (rows,), or None
        If blank lines split the rows, the number of each row's group, from 1.
    ids, places : tuple of str
        The columns that by the format's convention tell sequences apart, and that only say where
        a row is.
    """

    source: str
    cells: pl.DataFrame
    lines: pl.Series
    reading: Reading
    unit: str = "line"
    separator: str | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)
    blocks: pl.Series | None = None
    ids: tuple[str, ...] = ()
    places: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def names(self) -> list[str]:
        """The names of the columns."""
        return self.cells.columns

    @property
    def listing(self) -> str:
        """The first names of the columns, for a message."""
        return ", ".join(map(repr, self.names[:20])) + ", ..." * (len(self.names) > 20)

    def has(self, name: str) -> bool:
        """Whether a column has this name, but for case and spacing."""
        return loosely(name) in self._by_loose_name

    def find(self, name: str) -> str:
        """The column of this name, or else the one that differs only in case and spacing."""
        if name != inert(name):
            raise ValueError(f"a column called {name!r} cannot be used; rename it")
        found = self._by_loose_name.get(loosely(name), [])
        found = [name] if name in found else found
        if len(found) > 1 or (found and self.has(f"{found[0]} (again)")):
            raise ValueError(f"{self.source} has several columns called {name!r}; rename one")
        if not found:
            close = [own for own in self.names if fits(own, f"{name} *")][:3]
            close = close or difflib.get_close_matches(name, self.names, 1)
            guesses = " or ".join(map(repr, close))
            remedy = f"did you mean {guesses}?" if close else f"choose from {self.listing}"
            raise ValueError(f"{self.source} has no column {name!r}; {remedy}")
        return found[0]

    def expand(self, name: str) -> list[str]:
        """The columns that a pattern such as mark_* stands for, or else just the name."""
        if self.has(name) or not is_pattern(name):
            return [name]
        if not (found := [own for own in self.names if fits(own, name)]):
            raise ValueError(f"{self.source} has no column like {name!r}; it has {self.listing}")
        return found

    def place(self, row: int) -> str:
        """Where a row is in its file."""
        return f"{self.unit} {self.lines[row]}"

    def source_of(self, row: int) -> str:
        """The file that a row came from."""
        return self.source

    def refuse(self, name: str, bad: pl.Series, remedy: str) -> NoReturn:
        """Raise an error that names the first bad cell of a column."""
        row = bad.fill_null(False).arg_true()[0]
        cell = self.text(name, np.array([row]))[0]
        value = "no value" if cell is None else f"{cell!r:.60}"
        place = f"{self.source_of(row)}, {self.place(row)}"
        raise ValueError(f"{place}: column {name!r} has {value}; {remedy}")

    def filter(self, kept: pl.Series) -> Self:
        """Some of the rows."""
        blocks = None if self.blocks is None else self.blocks.filter(kept)
        lines = self.lines.filter(kept)
        return replace(self, cells=self.cells.filter(kept), lines=lines, blocks=blocks)

    def with_blocks(self, name: str) -> Self:
        """With a column that numbers the groups of rows between blank lines."""
        assert self.blocks is not None
        cells = self.cells.with_columns(self.blocks.cast(pl.String).alias(name))
        return replace(self, cells=cells)

    def text(self, name: str, rows: np.ndarray | None = None) -> pl.Series:
        """A column's cells as they were typed, in all rows or in some."""
        column = self.cells[self.find(name) if name not in self.cells else name]
        return column if rows is None else column.gather(rows)

    def holds_numbers(self, name: str) -> bool:
        """Whether most cells are numbers. Digits with a leading zero, such as 007, are a code."""
        cells = self._cells(name).drop_nulls()
        cells = numbers.without_missing(cells.gather_every(len(cells) // 5000 + 1)).drop_nulls()
        if cells.str.contains(r"^0\d+$").any():
            return False
        cells = numbers.bare(cells)
        return 2 * (numbers.fitting(cells, ".") | numbers.fitting(cells, ",")).sum() > len(cells)

    def words(self, name: str) -> pl.Series:
        """A column as text. "NA" and the like are words here, unless `missing` names them."""
        cells = self._cells(name)
        distinct = cells.drop_nulls().unique()
        tidy = distinct.str.normalize("NFC")
        lower = tidy.str.to_lowercase()
        tidy = tidy.set(lower.is_in(numbers.SPREADSHEET_ERRORS), None)
        if lower.is_in(["true", "false"]).all():
            tidy = lower
        return cells if tidy.equals(distinct) else cells.replace(distinct, tidy)

    def numbers(self, name: str) -> pl.Series:
        """A column as doubles, with null where a value is missing."""
        cells = self._cells(name)
        values = cells.cast(pl.Float64, strict=False)
        odd = cells.filter(~values.is_finite().fill_null(False))
        if numbers.without_missing(odd).count() or self._may_have_decimal_commas(cells):
            values = self._parse_formatted(name, numbers.without_missing(cells))
        return self._without_codes(values)

    def times(self, name: str, *, local: bool = False) -> pl.Series:
        """A column as numbers or as dates with times of day, none of them missing.

        Times with an offset are in UTC or, if `local`, as their own clock showed them.
        """
        cells = numbers.without_missing(self._cells(name))
        self._require_times(name, cells)
        if not (whole := cells.cast(pl.Int64, strict=False)).has_nulls():
            return whole
        if self.holds_numbers(name):
            return self.numbers(name)
        return self.dates(name, cells, local=local)

    def dates(self, name: str, cells: pl.Series, *, local: bool = False) -> pl.Series:
        """The dates in a text for each row, which comes from the named column."""
        if not (standard := dates.standard(cells)).has_nulls():
            return standard
        given = self.reading.dates
        found = dates.readings(cells, given, local=local) if given else {}
        if not given or (found[given].has_nulls() and not self.reading.insists_on("dates")):
            found = dates.readings(cells, local=local)
        order = min(found, key=lambda order: found[order].null_count())
        times = found[order]
        if times.has_nulls():
            self.refuse(name, times.is_null(), "give numbers, or dates in one form, as 2024-12-31")
        for other, rival in found.items():
            if not rival.has_nulls() and not rival.equals(times):
                remedy = f"say which with --dates {order} or --dates {other}"
                self.refuse(name, rival != times, f"it could be {order} or {other}, so {remedy}")
        years = times.dt.year()
        if (late := years > years.min() + 50).any() and not re.search(r"\d{4}", cells[0]):  # type: ignore[operator]
            self.refuse(name, late, "its century is unclear, so write the years with four digits")
        return times.alias(name)

    @cached_property
    def _by_loose_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(loosely(name), []).append(name)
        return {alias: [name] for alias, name in self.aliases.items() if name in self.cells} | found

    def _cells(self, name: str) -> pl.Series:
        cells = self.text(self.find(name)).alias(name)
        if not self.reading.missing:
            return cells
        return cells.set(cells.is_in(self.reading.missing).fill_null(False), None)

    def _require_times(self, name: str, times: pl.Series) -> None:
        if times.has_nulls():
            self.refuse(name, times.is_null(), "every row needs a time, so fill it in or drop it")

    def _without_codes(self, values: pl.Series) -> pl.Series:
        """Doubles, with null for NaN and for the numbers that `missing` names."""
        codes = pl.Series(self.reading.missing, dtype=pl.String).str.replace(",", ".")
        codes = codes.cast(values.dtype, strict=False).drop_nulls()
        if len(codes):
            values = values.set(values.is_in(codes.implode()).fill_null(False), None)
        return values.cast(pl.Float64).fill_nan(None)

    def _may_have_decimal_commas(self, cells: pl.Series) -> bool:
        """Whether the points in a column of plain numbers might mark thousands, as in 1.234."""
        if self.reading.decimal != "comma":
            top = numbers.without_missing(cells.head(_SAMPLE))
            if not numbers.fitting(top, ",").all() or (
                self.separator == "," and not self._has_commas
            ):
                return False
        return cells.str.contains(".", literal=True).any()

    def _parse_formatted(self, name: str, cells: pl.Series) -> pl.Series:
        if cells.str.to_lowercase().is_in(list(numbers.TRUTHS)).all():
            return cells.str.to_lowercase().replace(numbers.TRUTHS).cast(pl.Float64)
        typed = cells
        if not (marks := numbers.possible_marks(cells)):
            signs = cells.str.extract(r"([%$€£¥])")
            if signs.drop_nulls().n_unique() > 1:
                self.refuse(name, signs != signs.drop_nulls()[0], "give the column one unit")
            cells = numbers.bare(cells)
            marks = numbers.possible_marks(cells)
        allowed = list(DECIMAL_MARKS.values())
        if self.reading.insists_on("decimal") and self.separator:  # stored numbers have points
            allowed = [DECIMAL_MARKS[str(self.reading.decimal)]]
        if not (marks := [mark for mark in marks if mark in allowed]):
            fits = max((numbers.fitting(cells, mark) for mark in allowed), key=pl.Series.sum)
            remedy = "give a number like the others, or name it with --missing if it means none"
            self.refuse(name, ~fits, remedy if fits.any() else "a number is needed here")
        if len(marks) > 1 and (unclear := cells.str.contains("[.,]")).any():
            marks = [self._decimal_mark(name, unclear, cells.filter(unclear)[0])]
        values = numbers.parse(cells, marks[0])
        if values.is_infinite().any():
            self.refuse(name, values.is_infinite(), "give a number of ordinary size")
        if (rows := typed.head(_SAMPLE).str.contains(r"\d[kK]$").arg_true()).len():
            self.reading.note(f"column {name!r}: read {typed[rows[0]]} as {values[rows[0]]:,.10g}")
        return values

    def _decimal_mark(self, name: str, unclear: pl.Series, example: str) -> str:
        """Settle a column such as 1,234 by the option, the other columns, or else the separator."""
        written = "." if "." in example else ","
        shown = self._evident_marks
        if self.reading.decimal:
            mark = DECIMAL_MARKS[self.reading.decimal]
        elif len(shown) == 1:
            (mark,) = shown
        elif self.separator == "," or (self.separator != ";" and written == "." and not shown):
            mark = "."
        elif self.separator == ";" and written == ",":
            mark = ","
        else:
            remedy = "say which with --decimal point or --decimal comma"
            self.refuse(name, unclear, f"its mark could be for decimals or thousands, so {remedy}")
        if mark != written and not self.reading.insists_on("decimal"):
            value, other = numbers.parse(pl.Series([example]), mark)[0], _MARK_NAMES[written]
            self.reading.note(
                f"column {name!r}: read {example} as {value:.0f}; if not, add --decimal {other}"
            )
        return mark

    @cached_property
    def _has_commas(self) -> bool:
        """Whether any of the first cells holds a comma."""
        top = self.cells.head(_SAMPLE).select(pl.col(pl.String))
        return any(column.str.contains(",", literal=True).any() for column in top)

    @cached_property
    def _evident_marks(self) -> set[str]:
        """The decimal marks of the columns that can have only one."""
        shown = set[str]()
        for column in self.cells.head(_SAMPLE).select(pl.col(pl.String)):
            marks = numbers.possible_marks(numbers.bare(numbers.without_missing(column)))
            # Between commas, 192.168.100.200 is more likely an address than a number.
            number = r",|^[^.]*\.[^.]*$"
            if len(marks) == 1 and (self.separator != "," or column.str.contains(number).any()):
                shown.update(marks)
        return shown
