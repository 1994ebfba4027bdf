"""Open files of data. A file's content, not its name, says what it is."""

import gzip
import io
import math
import sys
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from markovia.cli.tables import delimited, fasta, parquet, workbooks
from markovia.cli.tables.options import Reading
from markovia.cli.tables.stack import stacked
from markovia.cli.tables.table import Table
from markovia.cli.tables.trimming import trimmed
from markovia.machine import memory_limit

MOST_UNPACKED_BYTES = 2**33
_SAMPLED_BYTES = 2**26  # unpacked bytes, from which the full size is extrapolated
_BYTES_IN_MEMORY = 5  # that a byte of delimited text takes at the least, while it is read
# A table does not look like prose, and judging it as such mistakes UTF-8 for a code page. So the
# sample that is judged is one byte, and the first of these that decodes the whole file wins.
_UNICODE = ["ascii", "utf_8", "utf_16", "utf_32"]


def read_tables(paths: Sequence[Path], wanted: Collection[str], reading: Reading) -> Table:
    """Read one file, or several as one table."""
    tables = [read_table(path, wanted, reading) for path in paths]
    if len(tables) == 1:
        return tables[0]
    source = f"{tables[0].source} and {len(tables) - 1} more"
    letters = [table for table in tables if isinstance(table, fasta.Letters)]
    if letters and len(letters) < len(tables):
        raise ValueError(f"{letters[0].source} holds letters, but not all files do; give one kind")
    return fasta.joined(source, letters) if letters else stacked(source, tables)


def read_table(path: Path, wanted: Collection[str] = (), reading: Reading | None = None) -> Table:
    """Read CSV or other delimited text, a workbook, Parquet, FASTA or FASTQ, gzipped or not.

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
        return parquet.read(source, content, reading)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return trimmed(workbooks.read(source, content, wanted, reading), wanted)
    if b"\0" not in content[:100] and (start := fasta.first_record(content)) is not None:
        return fasta.read(source, content, start, reading)  # a chromosome is too large to decode

    text = _decoded(source, content, reading)
    del content
    if not text or text.isspace():
        raise ValueError(f"{source} is empty; check that it was saved in full")
    if (start := fasta.first_record(text[:100_000].encode())) is not None:
        return fasta.read(source, text.encode(), start, reading)
    return trimmed(delimited.read(source, text, wanted, reading), wanted)


def _unzipped(source: str, content: bytes) -> bytes:
    limit = min(MOST_UNPACKED_BYTES, memory_limit() / _BYTES_IN_MEMORY)
    packed, unpacked = io.BytesIO(content), io.BytesIO()
    try:
        with gzip.open(packed) as file:
            while unpacked.write(file.read(2**22)):
                size = unpacked.tell()
                expected = size * len(content) / packed.tell() if size >= _SAMPLED_BYTES else size
                if expected > limit:
                    raise ValueError(
                        f"{source} unpacks to about {expected / 1e9:,.1f} GB, but the limit here "
                        f"is {limit / 1e9:,.1f} GB; unpack it, and keep only what you need"
                    )
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{source} is a damaged gzip file ({error}); fetch it again") from None
    return unpacked.getvalue()


def _decoded(source: str, content: bytes, reading: Reading) -> str:
    if _BYTES_IN_MEMORY * len(content) > memory_limit():
        raise ValueError(
            f"{source} has {len(content) / 1e9:,.1f} GB of text, too much for the "
            f"{memory_limit() / 1e9:,.1f} GB that this machine allows; save it as Parquet"
        )
    encoding = reading.encoding or "cp1252"
    is_certain = reading.insists_on("encoding") or "a".encode(encoding) != b"a"
    choices = [encoding] if is_certain else [*_UNICODE, encoding]
    best = from_bytes(
        content, cp_isolation=choices, threshold=math.inf, steps=1, chunk_size=1
    ).best()
    if best is None or str(best)[:100].count("\0") > 5:
        kind = f"text in {reading.encoding}" if reading.encoding else "text, a workbook or Parquet"
        raise ValueError(f"{source} is not {kind}; save it as UTF-8, or name its --encoding")
    if not reading.encoding and not best.encoding.startswith(("ascii", "utf")):
        reading.note(f"{source}: read as {best.encoding}; if letters look wrong, give --encoding")
    return str(best)
