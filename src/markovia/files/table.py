"""`Table`: a file's cells as text, each column read as words, numbers or times on request."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import polars as pl

from markovia.files import dates, numbers
from markovia.files.names import inert, loosely

_MARKS = {"point": ".", "comma": ","}
_NAMES = {mark: name for name, mark in _MARKS.items()}


@dataclass(frozen=True)
class Reading:
    """What a user can say about a file that the file leaves open, and where remarks go."""

    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None  # "point" or "comma"
    dates: str | None = None  # "day-first", "month-first" or "year-first"
    missing: tuple[str, ...] = ()
    note: Callable[[str], None] = lambda remark: None


@dataclass(frozen=True)
class Table:
    """Nothing is converted until a column is asked for, so ids and unused columns stay as typed.

    Attributes
    ----------
    cells : DataFrame
        Text, with null for an empty cell. FASTA, which has so many, keeps numbers and enums.
    lines : Series, (rows,)
        Where each row is in the file, counting from 1 in units of `unit`.
    separator : str or None
        That of a text file, which hints at the decimal mark; "" for a workbook, and None where
        numbers are never typed by hand.
    """

    source: str
    cells: pl.DataFrame
    lines: pl.Series
    reading: Reading
    unit: str = "line"
    separator: str | None = None
    is_fasta: bool = False

    @property
    def listing(self) -> str:
        """The first names of the columns, for a message."""
        return ", ".join(map(repr, self.cells.columns[:20])) + ", ..." * (self.cells.width > 20)

    def has(self, name: str) -> bool:
        """Whether a column has this name, but for case and spacing."""
        return loosely(name) in map(loosely, self.cells.columns)

    def find(self, name: str) -> str:
        """The column of this name, or else the one that differs only in case and spacing."""
        if name != inert(name):
            raise ValueError(f"a column called {name!r} cannot be used; rename it")
        columns = self.cells.columns
        found = [name] if name in columns else [c for c in columns if loosely(c) == loosely(name)]
        twins = [c for c in columns if found and c == f"{found[0]} (again)"]
        if len(found + twins) > 1:
            raise ValueError(f"{self.source} has several columns called {name!r}; rename one")
        if not found:
            close = difflib.get_close_matches(name, columns, 1)
            remedy = f"did you mean {close[0]!r}?" if close else f"choose from {self.listing}"
            raise ValueError(f"{self.source} has no column {name!r}; {remedy}")
        return found[0]

    def place(self, row: int) -> str:
        """Where a row is in the file."""
        record = f" of record {self.cells[row, 0]!r}" if self.is_fasta else ""
        return f"{self.unit} {self.lines[row]}{record}"

    def refuse(self, name: str, bad: pl.Series, remedy: str) -> NoReturn:
        """Raise an error that names the first bad cell of a column."""
        row = bad.fill_null(False).arg_true()[0]
        cell = self.cells[row, self.find(name)]
        value = "no value" if cell is None else f"{cell!r:.60}"
        raise ValueError(f"{self.source}, {self.place(row)}: column {name!r} has {value}; {remedy}")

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
        if (coded := self.cells[self.find(name)]).dtype == pl.Enum and not self.reading.missing:
            return coded.alias(name)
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
        may_group = self.separator not in (",", None) or self.reading.decimal == "comma"
        if may_group or numbers.without_missing(odd).count():
            values = self._spelled(name, numbers.without_missing(cells))
        codes = pl.Series(self.reading.missing, dtype=pl.String).cast(pl.Float64, strict=False)
        return values.set(values.is_in(codes.to_list()).fill_null(False), None).fill_nan(None)

    def times(self, name: str) -> pl.Series:
        """A column as numbers or as dates with times of day, none of them missing."""
        cells = numbers.without_missing(self._cells(name))
        if cells.has_nulls():
            self.refuse(name, cells.is_null(), "every row needs a time, so fill it in or drop it")
        if not (whole := cells.cast(pl.Int64, strict=False)).has_nulls():
            return whole
        if self.holds_numbers(name):
            return self.numbers(name)
        if not (standard := dates.standard(cells)).has_nulls():
            return standard
        found = dates.readings(cells, self.reading.dates)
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

    def _cells(self, name: str) -> pl.Series:
        cells = self.cells[self.find(name)].alias(name).cast(pl.String)
        if not self.reading.missing:
            return cells
        return cells.set(cells.is_in(self.reading.missing).fill_null(False), None)

    def _spelled(self, name: str, cells: pl.Series) -> pl.Series:
        if cells.str.to_lowercase().is_in(list(numbers.TRUTHS)).all():
            return cells.str.to_lowercase().replace(numbers.TRUTHS).cast(pl.Float64)
        if not (marks := numbers.possible_marks(cells)):
            signs = cells.str.extract(r"([%$€£¥])")
            if signs.drop_nulls().n_unique() > 1:
                self.refuse(name, signs != signs.drop_nulls()[0], "give the column one unit")
            cells = numbers.bare(cells)
            marks = numbers.possible_marks(cells)
        if self.reading.decimal:
            marks = [mark for mark in marks if mark == _MARKS[self.reading.decimal]]
        if not marks:
            allowed = [_MARKS[self.reading.decimal]] if self.reading.decimal else _MARKS.values()
            fits = max((numbers.fitting(cells, mark) for mark in allowed), key=pl.Series.sum)
            remedy = "give a number like the others, or name it with --missing if it means none"
            self.refuse(name, ~fits, remedy if fits.any() else "a number is needed here")
        if len(marks) > 1 and (unclear := cells.str.contains("[.,]")).any():
            marks = [self._decimal_mark(name, unclear, cells.filter(unclear)[0])]
        values = numbers.parse(cells, marks[0])
        if values.is_infinite().any():
            self.refuse(name, values.is_infinite(), "give a number of ordinary size")
        return values

    def _decimal_mark(self, name: str, unclear: pl.Series, example: str) -> str:
        """Settle a column such as 1,234 by the file's other numbers, or else by its separator."""
        tops = (numbers.without_missing(column) for column in self.cells.head(1000))
        shown = {marks[0] for top in tops if len(marks := numbers.possible_marks(top)) == 1}
        written = "." if "." in example else ","
        usual = {",": ".", ";": ","}.get(self.separator or "")
        if written == "." and usual != "," and (usual or "," not in shown):
            return "."
        mark = shown.pop() if len(shown) == 1 else usual if written == "," else None
        if mark is None:
            remedy = "say which with --decimal point or --decimal comma"
            self.refuse(name, unclear, f"its mark could be for decimals or thousands, so {remedy}")
        if mark != written:
            value, other = numbers.parse(pl.Series([example]), mark)[0], _NAMES[written]
            self.reading.note(
                f"column {name!r}: read {example} as {value:.0f}; if not, add --decimal {other}"
            )
        return mark
