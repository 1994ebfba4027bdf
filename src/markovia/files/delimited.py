"""Split CSV, TSV and their relatives into cells."""

import csv
import io
from collections.abc import Collection, Iterable
from typing import Any

import polars as pl

from markovia.files.names import TOP, count_matches, find_header, is_word
from markovia.files.table import Reading, Table

_GLUE = "\x1f"  # ASCII's unit separator, which no text holds
SEPARATORS = ("\t", ";", "|", ",", " ", _GLUE)  # the last is for a single column
MOST_CELLS = 2 * 10**9


def read(source: str, text: str, wanted: Collection[str], reading: Reading) -> Table:
    """All the lines of a text as a grid."""
    lines = io.StringIO(text, newline=None).readlines()
    for end in (0, -1):
        if lines[end].startswith("```"):  # copied from a page of Markdown
            lines[end] = "\n"
    return split(source, lines, find_separator(lines[:TOP], wanted), reading)


def find_separator(lines: list[str], wanted: Collection[str]) -> str:
    """The one that yields the wanted names, above rows that have as many cells as the names."""

    def merit(separator: str) -> tuple[int, bool, float]:
        rows = [row for line in lines for row in _rows([line[:100_000]], separator) if any(row)]
        header, *body = rows[find_header(rows, wanted) or 0 :] or [[]]
        fitting = sum(len(row) >= len(header) and not any(row[len(header) :]) for row in body)
        share = fitting / len(body) if body else 1
        matches = count_matches(header, wanted)
        if separator == " " and not matches and any(map(is_word, (body or [header])[-1])):
            share = 0  # a phrase is likelier than a row of words
        return matches, len(header) > 1 and share >= 0.5, round(share, 1)

    return max(SEPARATORS, key=merit)


def split(source: str, lines: list[str], separator: str, reading: Reading, first: int = 1) -> Table:
    """Lines as a grid. Where a line is shorter than others, its last cells are null."""
    text = pl.Series(lines, dtype=pl.String)
    starts = pl.int_range(first, first + len(lines), eager=True)
    if _has_quoted_cells(text, separator):
        joined, starts = _unquoted(source, lines, separator, first)
    elif separator == " ":
        joined = text.str.strip_chars().str.replace_all(" +", _GLUE)
    else:
        joined = text.str.replace_all(separator, _GLUE, literal=True)
    joined = joined.set((text.str.strip_chars(" \n") == "").gather(starts - first), None)
    counts = joined.str.count_matches(_GLUE, literal=True).fill_null(0)
    widest = counts.arg_max() or 0
    if (counts[widest] + 1) * len(counts) > MOST_CELLS:
        raise ValueError(
            f"{source} has {len(counts):,} lines of up to {counts[widest] + 1:,} cells, but the "
            f"limit is {MOST_CELLS:,} cells; keep only the columns that you need"
        )
    cells = joined.str.split_exact(_GLUE, counts[widest]).struct.unnest()
    return Table(source, cells, starts, reading, separator=separator)


def _rows(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _unquoted(
    source: str, lines: list[str], separator: str, first: int
) -> tuple[pl.Series, pl.Series]:
    """The rows with their cells glued together, and the line on which each starts."""
    reader, rows, starts = _rows(lines, separator, strict=True), [], [first]
    try:
        for row in reader:
            rows.append(_GLUE.join(row))
            starts.append(first + reader.line_num)
    except csv.Error:
        raise ValueError(
            f"{source}, line {starts[-1]}: a quoted value does not end where its cell does; "
            'close the quote, and write any quote inside it twice ("")'
        ) from None
    return pl.Series(rows, dtype=pl.String), pl.Series(starts[:-1])


def _has_quoted_cells(lines: pl.Series, separator: str) -> bool:
    """Whether there are quotes that enclose cells.

    They are ordinary characters, as in a list of words, if some line leaves one open although no
    row continues on another line.
    """
    quotes = lines.str.count_matches('"', literal=True)
    if not (is_open := quotes % 2 == 1).any():
        return bool(quotes.sum())
    counts = lines.str.count_matches(separator, literal=True)
    usual = counts.filter(lines.str.strip_chars() != "").mode().max()
    return bool((counts.filter(is_open) != usual).any())
