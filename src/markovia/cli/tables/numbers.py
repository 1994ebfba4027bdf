"""Numbers as people write them: 1,234.5 or 1.234,5, with units, and missing in many spellings."""

import re

import polars as pl

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv")
MISSING = (
    *("na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "null", "none", "nil", "missing"),
    *("nd", "n.d.", "\\n", "?", ".", "..", "...", "-", "--", "–", "—", *SPREADSHEET_ERRORS),
)
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}

_NEGATIVE = r"^(?:[−–](.+)|\((.+)\)|(.*\d)-)$"  # accounts write (12) or 12-
_UNIT = r"^([-+]?)[$€£¥] ?|\s?[%$€£¥°]$"
# "273 K" is a temperature, and "5m" a length.
_MAGNITUDES = {"[kK]": "e3", r" ?(M|mn|Mio\.?)": "e6", r" ?(B|bn|Mrd\.?)": "e9", " ?T": "e12"}
_NAMED_UNIT = r"\d ?([\p{L}°][\p{L}°/]*)$"


def _pattern(mark: str, grouping: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} '’]\d{{2,3}})*[{grouping} '’]\d{{3}})"
    number = rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    return number.replace(r"\d", "[0-9]")  # the digits of other scripts would not convert


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def without_missing(cells: pl.Series) -> pl.Series:
    """The cells, with null for each usual spelling of a missing value."""
    return cells.set(cells.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def bare(cells: pl.Series) -> pl.Series:
    """Strip currency, percent and a shared unit; write negatives with "-", and 8M as 8e6."""
    cells = cells.str.replace_all("[¹²³⁰-⁹]", "^$0").str.normalize("NFKC")  # 10² is not 102
    cells = cells.str.replace(_NEGATIVE, "-$1$2$3").str.replace_all(_UNIT, "$1")
    if cells.str.contains(r"\p{L}\.?$").any():
        for suffix, exponent in _MAGNITUDES.items():
            cells = cells.str.replace(rf"(\d){suffix}$", "${1}" + exponent)
    units = cells.drop_nulls().str.extract(_NAMED_UNIT).unique()
    if len(units) == 1 and units[0]:
        return cells.str.strip_suffix(units[0]).str.strip_chars_end()
    return cells


def is_number(cell: str | None) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return any(re.match(pattern, cell or "") for pattern in PATTERNS.values())


def fitting(cells: pl.Series, mark: str) -> pl.Series:
    """Which cells are numbers if `mark` is the decimal mark. Null stays null."""
    return cells.str.contains(PATTERNS[mark])


def possible_marks(cells: pl.Series) -> list[str]:
    """The decimal marks under which every cell is a number."""
    return [mark for mark in PATTERNS if fitting(cells, mark).all()]


def parse(cells: pl.Series, mark: str) -> pl.Series:
    """The numbers, given that every cell fits the decimal mark."""
    plain = cells.str.replace_all(rf"[^\d{mark}eE+-]", "").str.replace(mark, ".", literal=True)
    return plain.cast(pl.Float64, strict=False)
