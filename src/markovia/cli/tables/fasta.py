"""FASTA and FASTQ as a table with a row for each letter, at one byte a letter."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from markovia.checks import Integers
from markovia.cli.tables.options import Reading
from markovia.cli.tables.table import Table
from markovia.sequences.arrays import LETTERS, NO_LETTER
from markovia.sequences.stored import Selection, Stored

RECORD, POSITION, SYMBOL = "record", "position", "symbol"

_BASES, _UNSURE_BASES, _UNSURE_RESIDUES = b"ACGTU", b"NRYSWKMBDHVX-.?", b"X-.?"
_UPPER_CASE = bytes(range(256)).upper()
_ALLOWED = bytes(range(ord("A"), ord("Z") + 1)) + b"*.?-"
_BLOCK = 2**22  # letters that are copied or counted at a time
_MOST_UNPACKED = 2**24  # letters; more stay as bytes, and reach the engine in blocks

_FASTA = rb">"
_FASTQ = rb"@[^\r\n]*\s+[A-Za-z.*-]+\s+\+"
_BELOW_COMMENTS = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|[#;%%!/][^\r\n]*+)*+(?=%s|%s)" % (_FASTA, _FASTQ)
)
_BELOW_A_TITLE = re.compile(rb"[\r\n](?=>[^\r\n]*\s+[A-Za-z]{20,}\s)")

Record = tuple[bytes, Iterable[bytes]]  # its title, and its letters in pieces


@dataclass(frozen=True)
class Letters(Table):
    """The columns record, position and symbol, which are worked out from `codes` on request.

    Attributes
    ----------
    codes : ndarray of uint8, (letters,)
        The letters in upper case, as ASCII.
    records : Series, (records,)
        Their names.
    bounds : ndarray, (records + 1,)
        Each record's first row, then the number of rows.
    """

    codes: np.ndarray = field(kw_only=True)
    records: pl.Series = field(kw_only=True)
    bounds: Integers = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Selection) -> np.ndarray:
        """Some of the letters, as `Sequences` holds them."""
        return self._code_points.take(self.codes[rows]).view(LETTERS)

    @property
    def values(self) -> np.ndarray | Stored:
        """All the letters, as `Sequences` holds them."""
        return self[:] if len(self) <= _MOST_UNPACKED else Stored("data", [self], [len(self)], ())

    @property
    def alphabet(self) -> list[str]:
        """The letters that occur and are not missing."""
        return [chr(point) for point in self._code_points[self._counts > 0] if point != NO_LETTER]

    @cached_property
    def is_nucleic(self) -> bool:
        """Whether this is DNA or RNA, as against a protein."""

        def share(letters: bytes) -> float:
            return float(self._counts[list(letters)].sum() / len(self))

        is_all_bases = share(_BASES + _UNSURE_BASES) == 1 and share(_BASES) >= 0.5
        return is_all_bases or share(_BASES + b"N-") >= 0.9

    def place(self, row: int) -> str:
        position, record = (self.text(name, np.array([row]))[0] for name in (POSITION, RECORD))
        return f"position {position} of record {record!r}"

    def text(self, name: str, rows: np.ndarray | None = None) -> pl.Series:
        name, rows = self.find(name), np.arange(len(self)) if rows is None else rows
        if name == SYMBOL:
            letters = [None if point == NO_LETTER else chr(point) for point in self._code_points]
            return pl.Series(name, letters, pl.String).gather(self.codes[rows])
        if name == POSITION:
            return pl.Series(name, self.positions(rows)).cast(pl.String)
        return self.records.gather(self._records_of(rows)).alias(name)

    def positions(self, rows: Integers) -> Integers:
        """Where these rows are in their records, counting from 1."""
        return rows - self.bounds[self._records_of(rows)] + 1

    def holds_numbers(self, name: str) -> bool:
        return self.find(name) == POSITION

    def numbers(self, name: str) -> pl.Series:
        if self.find(name) == SYMBOL:  # refused before every letter has become a cell
            self.refuse(name, pl.Series([True]), "a number is needed here")
        return super().numbers(name)

    def _records_of(self, rows: Integers) -> Integers:
        return self.bounds.searchsorted(rows, "right") - 1

    @cached_property
    def _counts(self) -> Integers:
        blocks = (self.codes[first : first + _BLOCK] for first in range(0, len(self), _BLOCK))
        return np.sum([np.bincount(block, minlength=256) for block in blocks], 0)

    @cached_property
    def _code_points(self) -> np.ndarray:
        """Each byte's letter. An unknown one is missing: N, R, Y... in DNA, X in a protein."""
        points = np.arange(256, dtype="<u4")
        points[list(_UNSURE_BASES if self.is_nucleic else _UNSURE_RESIDUES)] = NO_LETTER
        named = [text.upper() for text in self.reading.missing if len(text) == 1 and text.isascii()]
        points[[*map(ord, named)]] = NO_LETTER
        return points


def first_record(content: bytes) -> int | None:
    """Where the first record of FASTA or FASTQ begins, if that is what the content is."""
    match = _BELOW_COMMENTS.match(content) or _BELOW_A_TITLE.search(content, 0, 10_000)
    return match and match.end()


def read(source: str, content: bytes, start: int, reading: Reading) -> Letters:
    """Case is ignored, and so are the qualities in FASTQ."""
    is_fasta = content.startswith(_FASTA, start)
    records = _fasta_records(content, start) if is_fasta else _fastq_records(source, content, start)
    letters, names, bounds = bytearray(), list[str](), [0]
    for title, pieces in records:
        name = (title.decode(errors="replace").split() or [f"record{len(names) + 1}"])[0]
        for piece in pieces:
            piece = piece.translate(_UPPER_CASE, b" \t\r\n\v\f")
            if odd := piece.translate(None, _ALLOWED):
                position = len(letters) - bounds[-1] + piece.index(odd[0]) + 1
                raise ValueError(
                    f"{source} has {odd.decode(errors='replace')[0]!r} at position {position} of "
                    f"record {name!r}; a sequence holds only letters"
                )
            letters += piece
        if len(letters) == bounds[-1]:
            reading.note(f"{source}: skipped the empty record {name!r}")
        else:
            names.append(name)
            bounds.append(len(letters))
    if not names:
        raise ValueError(f"{source} has no sequence; check that it was saved in full")
    return _letters(source, np.frombuffer(letters, np.uint8), names, np.array(bounds), reading)


def joined(source: str, parts: Sequence[Letters]) -> Letters:
    """The records of several files."""
    codes = np.concatenate([part.codes for part in parts])
    lengths = np.concatenate([np.diff(part.bounds) for part in parts])
    names = [name for part in parts for name in part.records]
    return _letters(source, codes, names, np.append(0, lengths.cumsum()), parts[0].reading)


def _letters(
    source: str, codes: np.ndarray, names: list[str], bounds: Integers, reading: Reading
) -> Letters:
    records = pl.Series(names)
    numbers = pl.int_range(1, len(names) + 1, eager=True).cast(pl.String)
    records = records.zip_with(records.is_first_distinct(), records + " (" + numbers + ")")
    columns = pl.DataFrame(schema=dict.fromkeys([RECORD, POSITION, SYMBOL], pl.String))
    return Letters(
        source,
        columns,
        pl.Series(),
        reading,
        ids=(RECORD,),
        places=(POSITION,),
        codes=codes,
        records=records,
        bounds=bounds,
    )


def _fasta_records(content: bytes, start: int) -> Iterator[Record]:
    newline = b"\n" if b"\n" in content else b"\r"
    if any(content.find(newline + mark, start) >= 0 for mark in (b";", b"#")):
        content, start = re.sub(rb"[\r\n][;#][^\r\n]*", b"", content[start:]), 0

    def find(text: bytes, first: int) -> int:
        place = content.find(text, first)
        return len(content) if place < 0 else place

    while start < len(content):
        body = find(newline, start)
        end = find(newline + _FASTA, body)
        pieces = (content[first : min(first + _BLOCK, end)] for first in range(body, end, _BLOCK))
        yield content[start + 1 : body], pieces
        start = end + 1


def _fastq_records(source: str, content: bytes, start: int) -> Iterator[Record]:
    lines = iter(content[start:].splitlines())
    for number, title in enumerate(filter(None, lines), 1):
        letters, plus, qualities = (next(lines, b"").strip() for _ in range(3))
        if title[:1] != b"@" or plus[:1] != b"+" or len(qualities) != len(letters):
            raise ValueError(
                f"{source}: record {number} is not FASTQ's four lines of a title, letters, + and "
                "a quality for each letter; check that the file was saved in full"
            )
        yield title[1:], [letters]
