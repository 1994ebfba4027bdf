"""Open a file of data. Its content, not its name, says what it is."""

import gzip
import io
import math
import sys
import zlib
from collections.abc import Collection
from pathlib import Path

import polars as pl
from charset_normalizer import from_bytes

from markovia.files import delimited, fasta, workbooks
from markovia.files.grid import trimmed
from markovia.files.names import inert
from markovia.files.table import Reading, Table

MOST_BYTES = 2**33
# A table does not look like prose, and judging it as such mistakes UTF-8 for a code page. So the
# sample that is judged is one byte, and the first of these that decodes the whole file wins.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]


def read_table(path: Path, wanted: Collection[str] = (), reading: Reading | None = None) -> Table:
    """Read CSV or other delimited text, a workbook, Parquet or FASTA, gzipped or not.

    Parameters
    ----------
    path : Path
        "-" is standard input.
    wanted : list of str
        Names of columns, which help to find the sheet, the separator and the header.
    """
    reading = reading or Reading()
    is_piped = str(path) == "-"
    source = "standard input" if is_piped else str(path)
    content = sys.stdin.buffer.read() if is_piped else path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = _unzipped(source, content)
    if content.startswith(b"PAR1\x15"):
        return _parquet(source, content, reading)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return trimmed(workbooks.read(source, content, wanted, reading), wanted)
    text = _decoded(source, content, reading)
    if not text or text.isspace():
        raise ValueError(f"{source} is empty; check that it was saved in full")
    if fasta.is_fasta(text):
        return fasta.read(source, text, reading)
    return trimmed(delimited.read(source, text, wanted, reading), wanted)


def _unzipped(source: str, content: bytes) -> bytes:
    parts = list[bytes]()
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while part := file.read(2**24):
                parts.append(part)
                if len(parts) * 2**24 > MOST_BYTES:
                    raise ValueError(f"{source} unpacks to more than 8 GiB; split it")
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{source} is a damaged gzip file ({error}); fetch it again") from None
    return b"".join(parts)


def _decoded(source: str, content: bytes, reading: Reading) -> str:
    choices = [reading.encoding] if reading.encoding else ENCODINGS
    best = from_bytes(
        content, cp_isolation=choices, threshold=math.inf, steps=1, chunk_size=1
    ).best()
    if best is None or str(best)[:100].count("\0") > 5:
        kind = f"text in {reading.encoding}" if reading.encoding else "text, a workbook or Parquet"
        raise ValueError(f"{source} is not {kind}; save it as UTF-8, or name its --encoding")
    if not reading.encoding and not best.encoding.startswith(("ascii", "utf")):
        reading.note(f"{source}: read as {best.encoding}; if letters look wrong, give --encoding")
    return str(best)


def _parquet(source: str, content: bytes, reading: Reading) -> Table:
    try:
        frame = pl.read_parquet(io.BytesIO(content))
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{source} is damaged Parquet ({error}); write it again") from None
    if frame.is_empty():
        raise ValueError(f"{source} has no rows of data; check that it was saved in full")
    # Polars prints a double with all its digits, so the way through text loses nothing.
    cells = pl.DataFrame(
        (column.dt.total_microseconds() / 1e6 if column.dtype == pl.Duration else column)
        .cast(pl.String)
        .replace("", None)
        for column in frame.rename(inert)
        if not column.dtype.is_nested() and column.dtype != pl.Binary
    )
    return Table(source, cells, pl.int_range(1, len(frame) + 1, eager=True), reading, unit="row")
