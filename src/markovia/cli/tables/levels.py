"""Headers of several rows, such as groups of columns, tickers and units."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, permutations, takewhile

from markovia.cli.tables.names import Row, is_value, is_word
from markovia.cli.tables.shapes import extent, reach, value_columns

_MOST_LEVELS = 4  # rows of one header


def header_rows(rows: Sequence[Row], main: int) -> range:
    """The rows of the header whose `main` row has been found."""
    body = [row for row in rows[main + 1 :][:30] if any(row)]
    last = main
    for index in range(main + 1, min(main + _MOST_LEVELS, len(rows) - 1)):
        if is_value(rows[index][0]):
            break
        if _names_the_index(rows[index], rows[index + 1 :]):
            last = index
            break
        if index == last + 1 and any(rows[index]) and _is_units(body[index - main - 1 :]):
            last = index

    def is_level(index: int) -> bool:
        return reach(rows[index]) == reach(rows[main]) and extent(rows[index]) > 1

    above = [*takewhile(is_level, range(main - 1, max(last - _MOST_LEVELS, -1), -1))]
    return range(main - len(above), last + 1)


def column_names(levels: Sequence[Row], main: int) -> tuple[list[str | None], list[list[str]]]:
    """A name for each column of a header's rows, and its aliases.

    A column has its name in the `main` row. If that does not tell it from the others, it has those
    in all the rows that differ from column to column, as in "Close AAA".
    """
    levels, labels = list(levels), list[str | None]()
    if len(levels) > 1 and extent(levels[-1]) == 1 and (len(levels) > 2 or not levels[0][0]):
        labels = [levels.pop()[0]]  # pandas puts the name of its index in a row of its own
        main = main if main < len(levels) else 0
    if len(levels) == 1:
        return [*labels, *levels[0][len(labels) :]], []

    rows = [[cell or "" for cell in row[len(labels) :]] for row in levels]
    for index, row in enumerate(rows[:-1]):  # a merged cell has its text in its first column
        spread: Iterable[str] = accumulate(row, lambda left, cell: cell or left)
        below = zip(row, spread, rows[index + 1], strict=True)
        rows[index] = [wide if under else own for own, wide, under in below]
    counts, varying = Counter(rows[main]), [row for row in rows if len(set(row)) > 1]
    names, aliases = labels, [list[str]()] * len(labels)
    for place, own in enumerate(rows[main]):
        joined = " ".join(row[place] for row in varying if row[place])
        is_reached = levels[main][place + len(levels[main]) - len(rows[main])] is not None
        names.append(own if own and counts[own] == 1 else joined or (own if is_reached else None))
        parts = [row[place] for row in rows if row[place]]
        aliases.append([*parts, *map(" ".join, permutations(parts, 2))])
    return names, aliases


def _names_the_index(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row has only a word, at the head of a column of numbers or dates."""
    is_alone = extent(row) == 1 < reach(row) and is_word(row[0])
    return is_alone and 0 in value_columns(below[:20])


def _is_units(rows: Sequence[Row]) -> bool:
    """Whether the first row has no value, but words above a column of numbers."""
    if len(rows) < 3 or any(map(is_value, rows[0])):
        return False
    valued = value_columns(rows[1:])
    # Next to a label, "5 kg" is a bad value, which is refused later.
    may_be_data = rows[0][0] and all(re.search(r"(^| )[-+]?\d", rows[0][j] or "0") for j in valued)
    has_unit = any(is_word(rows[0][j]) or re.search("[%$€£¥°]", rows[0][j] or "") for j in valued)
    return has_unit and not may_be_data
