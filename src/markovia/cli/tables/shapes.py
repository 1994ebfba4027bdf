"""What the rows of a file look like: how wide they are, and where they have words and values."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from markovia.cli.tables.names import Row, is_value, is_word


class Shape(NamedTuple):
    """What most rows of data have in common."""

    reach: int  # cells, empty ones included
    words: tuple[int, ...]  # the positions of the cells that hold words

    @classmethod
    def of(cls, row: Row) -> "Shape":
        return cls(reach(row), tuple(place for place, cell in enumerate(row) if is_word(cell)))


def reach(row: Row) -> int:
    """How many cells a row's line has."""
    return len(row) - list(row).count(None)


def extent(row: Row) -> int:
    """How many cells a row has, up to the last that is filled."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1]), 0)


def usual_rows(rows: Sequence[Row]) -> list[int]:
    """The rows of the commonest shape, among those with values unless this is a text."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    valued = [index for index in filled if any(map(is_value, rows[index]))]
    # A text has a number here and there. A table has many, or at least ends with some.
    is_table = 10 * len(valued) >= len(filled) or not set(filled[-3:]).isdisjoint(valued)
    shapes = {index: Shape.of(rows[index]) for index in (valued if is_table else filled)}
    counts = Counter(reversed(shapes.values()))  # of equally common shapes, the last is the data's
    usual = max(counts, key=counts.__getitem__, default=None)
    return [index for index, shape in shapes.items() if shape == usual]


def value_columns(rows: Sequence[Row]) -> list[int]:
    """The positions of the columns that hold more numbers and dates than words."""
    columns = enumerate(zip_longest(*rows))
    return [j for j, cells in columns if sum(map(is_value, cells)) > sum(map(is_word, cells))]
