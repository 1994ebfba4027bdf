"""Find the row of column names, and a name within it."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from markovia.files.numbers import MISSING

Row = Sequence[str | None]  # None is a cell that the line does not reach

TOP = 200  # the rows in which a header is looked for


def loosely(name: str) -> str:
    """A name without its case, spaces and the punctuation that stands in for spaces."""
    return re.sub(r"""[\s_.#"'-]""", "", unicodedata.normalize("NFKC", name).casefold()) or name


def inert(name: str) -> str:
    """A name that Polars does not take for a pattern that selects other columns."""
    return f"{name} " if re.fullmatch(r"(?s)\*|\^.*\$", name) else name


def is_word(cell: str | None) -> bool:
    """Whether a cell could be a name, as against a number, a date or a missing value."""
    if not cell or cell.strip().lower() in MISSING:
        return False
    return bool(re.search(r"[^\W\d_]", re.sub(r"\d[eETQ][-+]?\d|\dZ", "", cell)))


def count_matches(row: Row, wanted: Collection[str]) -> int:
    """How many of the wanted names a row has."""
    return len({loosely(cell) for cell in row if cell} & set(map(loosely, wanted)))


def find_header(rows: Sequence[Row], wanted: Collection[str]) -> int | None:
    """The first row with most of the wanted names and most words, or None if all rows are data."""

    def merit(index: int) -> tuple[int, int]:
        return count_matches(rows[index], wanted), len(set(filter(is_word, rows[index])))

    best = max(range(len(rows)), key=merit, default=0)
    matches, words = merit(best) if rows else (0, 0)
    if matches:
        return best
    recurs = any(
        is_word(name) and name == cell
        for row in rows[best + 1 :]
        for name, cell in zip(rows[best], row, strict=False)
    )
    # A stray word among numbers is a bad value, and must not hide the rows above it.
    is_late = sum(any(row) and not any(map(is_word, row)) for row in rows[:best]) > 1
    return best if words and not recurs and not is_late else None
