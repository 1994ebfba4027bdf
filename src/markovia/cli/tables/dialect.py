"""Find the separator between the cells of a text, and whether quotes enclose them."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import polars as pl

from markovia.cli.tables import comments
from markovia.cli.tables.header import TOP, find_header, first_data_row, has_row_names
from markovia.cli.tables.names import Row, are_numbered, count_matches
from markovia.cli.tables.numbers import is_number
from markovia.cli.tables.options import NO_SEPARATOR, SEPARATORS, Reading
from markovia.cli.tables.shapes import extent, value_columns

_SAMPLED_CHARACTERS = 100_000  # of a line


class Merit(NamedTuple):
    """How well a separator splits a text. The earlier a field, the more it counts."""

    matches: int  # of the wanted names, in the header
    has_columns: bool
    share: float  # of the rows, that have as many cells as the header
    are_numbers: bool  # whether all cells are, as those of "1,5 2,5" are only between spaces


def find_separator(lines: pl.Series, wanted: Collection[str], reading: Reading) -> str:
    """The separator that yields the wanted names, and rows as wide as the header."""
    given = SEPARATORS.get(reading.separator or "", reading.separator)
    if given and reading.insists_on("separator"):
        return given
    top = lines.head(100 * TOP)
    top = top.filter(top.str.strip_chars() != "")
    has_semicolons = top.str.contains("^[^;]+;").any()  # then one in front is an empty cell
    plain = top.filter(~comments.are_marked(top, ";" if has_semicolons else None))
    is_all_marked = len(plain) < min(len(top) - 1, 2)  # but for a header, as in a list of #1, #2
    sample = (top if is_all_marked or plain.is_empty() else plain).head(TOP)
    sample_lines = [line[:_SAMPLED_CHARACTERS] for line in sample]
    text = "".join(sample_lines)
    known = filter(None, [given, *SEPARATORS.values()])
    choices = [separator for separator in known if separator in text or separator == NO_SEPARATOR]
    merits = {separator: _merit(sample_lines, separator, wanted) for separator in choices}
    best = max(merits, key=merits.__getitem__)
    return given if given in merits and merits[given].matches >= merits[best].matches else best


def has_quoted_cells(lines: pl.Series, separator: str) -> bool:
    """Whether there are quotes that enclose cells.

    They are ordinary characters, as in a list of words, if some quote stands alone although its
    line has as many separators as the others.
    """
    if not lines.str.contains('"', literal=True).any():
        return False
    lines = lines.filter(~comments.are_marked(lines, separator))
    quotes = lines.str.count_matches('"', literal=True)
    is_alone = quotes % 2 == 1
    if separator.isspace():
        is_alone |= lines.str.contains(f'(^|{separator})"({separator}|$)')
    if not is_alone.any():
        return bool(quotes.sum())
    counts = lines.str.count_matches(separator, literal=True)
    usual = counts.filter(lines.str.strip_chars() != "").mode().max()
    return bool((counts.filter(is_alone) != usual).any())


def unquoted(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    """The rows of lines that may have quoted cells. A run of spaces and tabs is one space."""
    if separator == " ":
        lines = (re.sub(r"[ \t]+$", "", line.replace("\t", " ")) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _merit(lines: list[str], separator: str, wanted: Collection[str]) -> Merit:
    is_quoted = has_quoted_cells(pl.Series(lines, dtype=pl.String), separator)
    rows: list[Row] = [row for line in lines if any(row := _cells(line, separator, is_quoted))]
    if not rows:
        return Merit(0, False, 0, False)
    index = find_header(rows, wanted)
    start = first_data_row(rows) if index is None else index + 1
    body = rows[start:]
    header = body[0] if index is None else rows[index]
    matches = count_matches(header, wanted)
    width = len(header) + has_row_names(header, body, separator, is_quoted=is_quoted)
    share = sum(len(row) >= width >= extent(row) for row in body) / len(body) if body else 1
    if separator == " " and not matches and not value_columns(body[:20] or rows):
        # Phrases have spaces too, but not the same number on every line.
        share = float(len(rows) > 1 and len({*map(len, rows)}) == 1)
    # A lone word above the data is more likely the name of a single column than a title.
    above = rows[start - 1] if start and index is None else []
    is_below_a_word = separator in ", " and len(above) == 1 and " " not in (above[0] or "")
    if (is_below_a_word and not are_numbered(wanted)) or (width == 1 and separator != NO_SEPARATOR):
        share = 0
    are_numbers = all(is_number(cell) for row in body[:5] for cell in row)
    return Merit(matches, width > 1 and share >= 0.5, round(share, 1), are_numbers)


def _cells(line: str, separator: str, is_quoted: bool) -> list[str]:
    if is_quoted:
        return next(unquoted([line], separator), [])
    return line.split() if separator == " " else [cell.strip() for cell in line.split(separator)]
