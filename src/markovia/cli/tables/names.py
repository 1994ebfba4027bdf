"""Tell names from values, and match the names that a user gives to those in a file."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from markovia.cli.tables.numbers import MISSING

Row = Sequence[str | None]  # None is a cell that the line does not reach

_IGNORED = re.compile(r"""[\s_.#"'-]""")
_LETTER = re.compile(r"[^\W\d_]")
_LETTER_IN_VALUE = re.compile(r"\d[eETQ][-+]?\d|\dZ")  # as in 1e5, 2024Q1 and 12:00Z


@lru_cache(maxsize=2**14)
def loosely(name: str) -> str:
    """A name without its case, spaces and the punctuation that stands in for spaces."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", name).casefold()) or name


def inert(name: str) -> str:
    """A name that Polars does not take for a pattern that selects other columns."""
    return f"{name} " if re.fullmatch(r"(?s)\*|\^.*\$", name) else name


def numbered(position: int) -> str:
    """What a column without a name is called. `position` counts from 0."""
    return f"column{position + 1}"


def are_numbered(names: Collection[str]) -> bool:
    """Whether some of these names are those of columns that have none of their own."""
    return any(re.fullmatch(r"column(\d+|\*|\?)", loosely(name)) for name in names)


def is_pattern(name: str) -> bool:
    """Whether a name has wildcards, as mark_* has."""
    return any(sign in name for sign in "*?[")


def fits(name: str, pattern: str) -> bool:
    """Whether a name fits a pattern, whatever its case, and with spaces for underscores."""
    name, pattern = (text.casefold().replace(" ", "_") for text in (name, pattern))
    return fnmatchcase(name, pattern)


@lru_cache(maxsize=2**14)
def is_word(cell: str | None) -> bool:
    """Whether a cell could be a name, as against a number, a date or a missing value."""
    if not cell or not _LETTER.search(cell) or cell.strip().lower() in MISSING:
        return False
    return bool(_LETTER.search(_LETTER_IN_VALUE.sub("", cell)))


def is_value(cell: str | None) -> bool:
    """Whether a cell could be a number or a date."""
    return bool(cell) and not is_word(cell) and any(map(str.isdigit, cell or ""))


def count_matches(row: Row, wanted: Collection[str]) -> int:
    """How many of the wanted names and patterns a row has."""
    if not wanted:
        return 0
    cells = [cell for cell in row if cell]
    count = len(set(map(loosely, cells)) & set(map(loosely, wanted)))
    for pattern in filter(is_pattern, wanted):
        if is_word(pattern):  # a bare * would fit a row of data too
            count += any(fits(cell, pattern) for cell in cells)
    return count
