"""Find the header among the first rows of a file."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile

from markovia.cli.tables.names import Row, are_numbered, count_matches, is_value, is_word
from markovia.cli.tables.numbers import is_number
from markovia.cli.tables.shapes import extent, reach, usual_rows, value_columns

TOP = 200  # the rows in which a header is looked for
_YEARS = range(1800, 2100)


def find_header(rows: Sequence[Row], wanted: Collection[str]) -> int | None:
    """The row that names the columns, or None if there is none.

    It is the first with most of the wanted names or, failing that, with most words.
    """
    if not (usual := usual_rows(rows)):
        return None
    matches = [count_matches(row, wanted) for row in rows]
    if most := max(matches):
        tied = [index for index, count in enumerate(matches) if count == most]
        best = _with_most_words(rows, tied)
        above = [index for index in usual if index < best and " " not in (rows[index][0] or "")]
        if most > 1 or len(above) < 2 or _stands_over_values(rows, best):
            return best

    first = next(index for index, row in enumerate(rows) if any(row))
    if _counts_columns(rows[first], rows[first + 1 :]):
        return first

    # A stray word among the data is a bad value, and must not hide the rows above it.
    data = [rows[index] for index in usual[-20:]]
    last = usual[1] if len(usual) > 1 else usual[0]
    candidates = [index for index in range(last + 1) if _spans(rows[index], data, wanted)]
    best = _with_most_words(rows, candidates)
    if not candidates or not any(map(is_word, rows[best])):
        return None
    if _stands_over_values(rows, best):
        return best
    is_first = not any(map(any, rows[:best])) or best < usual[0] or best == candidates[0]
    is_data = any(map(is_value, rows[best])) or are_numbered(wanted) or _recurs(rows, best)
    return best if is_first and not is_data else None


def first_data_row(rows: Sequence[Row]) -> int:
    """In a file without a header, the row below any titles."""
    usual = usual_rows(rows)
    width = extent(rows[usual[0]]) if usual else 0

    def is_title(row: Row) -> bool:
        could_be_a_label = is_word(rows[usual[0]][0]) and " " not in (row[0] or "")
        is_padded = 2 * extent(row) <= width and not could_be_a_label
        is_misshapen = is_padded or reach(row) != reach(rows[usual[0]])
        return not any(row) or _has_settings(row) or (is_misshapen and is_word(row[0]))

    return len([*takewhile(is_title, rows[: usual[0]])]) if usual else 0


def has_row_names(header: Row, body: Sequence[Row], separator: str, *, is_quoted: bool) -> bool:
    """Whether each row starts with a name for which the header has no cell, as R writes them.

    Between bare commas, one cell too many is more likely half of a number such as 1,5.
    """
    body = [row for row in body if any(row)]
    body = [*takewhile(lambda row: any(map(is_value, row)), body)] or body  # the first table
    count = reach(header) + 1
    if not body or any(reach(row) != count for row in body) or not any(r[count - 1] for r in body):
        return False
    labels = {row[0] for row in body}
    has_fractions = any(is_number(label) and "." in (label or "") for label in labels)
    if len(labels) < len(body) or not all(labels) or has_fractions:
        return False
    if is_quoted or separator not in ", ":
        return True
    if separator == "," or all(is_number(" ".join(filter(None, row))) for row in body):
        return False
    if count == 2 and not all(map(is_value, labels)):  # more likely phrases, such as "room 1"
        return False
    return any(is_number(cell) for row in body for cell in row[1:])


def _with_most_words(rows: Sequence[Row], indices: list[int]) -> int:
    return max(indices, key=lambda index: len(set(filter(is_word, rows[index]))), default=0)


def _spans(row: Row, data: Sequence[Row], wanted: Collection[str]) -> bool:
    """Whether a row is about as wide as the data, which a title is not."""
    cells, width = reach(data[0]), max(map(extent, data))
    if _has_settings(row):
        return False
    if reach(row) == cells and sum(map(bool, row)) > 1:
        return True
    may_lack_a_name = len({own[0] for own in data}) == len(data) and not are_numbered(wanted)
    return max(width - may_lack_a_name, 1) <= extent(row) <= cells


def _counts_columns(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row numbers the columns: with years after a label, or from 0 as pandas does."""
    if not below or not any(following := below[0]):
        return False
    if is_word(row[0]):
        has_years = extent(row) > 2 and _start_of_count(row[1:]) in _YEARS
        return has_years and _start_of_count(following[1:]) not in _YEARS
    if not row[0]:  # a blank above pandas' index, which has labels or counts from 0 as well
        is_index = following[0] == "0" or not is_number(following[0])
        return _start_of_count(row[1:]) == 0 and bool(following[0]) and is_index
    has_fractions = all("." in (cell or "") for cell in following[: extent(row)])
    return _start_of_count(row) == 0 and extent(row) > 1 and has_fractions


def _start_of_count(row: Row) -> int:
    """The first number of a row that counts up by one, or else -1."""
    cells = list(row[: extent(row)])
    if not cells or not re.fullmatch("[0-9]{1,4}", first := cells[0] or ""):
        return -1
    return int(first) if cells == [str(int(first) + n) for n in range(len(cells))] else -1


def _has_settings(row: Row) -> bool:
    """Whether a row goes on as "track type=bedGraph" does."""
    return len(row) > 1 and bool(re.match(r"\w+=", row[1] or ""))


def _stands_over_values(rows: Sequence[Row], index: int) -> bool:
    names = rows[index]
    return any(is_word(names[j]) for j in value_columns(rows[index + 1 :][:20]) if j < len(names))


def _recurs(rows: Sequence[Row], index: int) -> bool:
    """Whether a word of a row comes again below it, as a symbol does and a name does not."""
    pairs = (pair for row in rows[index + 1 :] for pair in zip(rows[index], row, strict=False))
    return any(name == cell and is_word(name) for name, cell in pairs)
