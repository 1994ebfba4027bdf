"""FASTA as a table with a row for each letter."""

import re
from typing import Any

import numpy as np
import polars as pl

from markovia.files.table import Reading, Table

RECORD, POSITION, SYMBOL = "record", "position", "symbol"

_BASES, _UNSURE_BASES, _UNSURE_RESIDUES = b"ACGTU", b"NRYSWKMBDHVX-.?", b"X-.?"


def is_fasta(text: str) -> bool:
    """Whether the first line that is neither blank nor a comment opens a record."""
    return bool(re.match(r"\s*(;.*\s+)*>", text[:100_000]))


def read(source: str, text: str, reading: Reading) -> Table:
    """Case is ignored. An unknown letter is missing: N and its kin in DNA, X in a protein."""
    records: dict[str, bytes] = {}
    for record in re.split(r"[\r\n]>", "\n" + text.lstrip())[1:]:
        title, *lines = record.splitlines() or [""]
        name = (title.split() or [f"record{len(records) + 1}"])[0]
        letters = "".join("".join(line.split()) for line in lines if not line.startswith(";"))
        if odd := re.search(r"[^A-Za-z*.?-]", letters):
            place = f"position {odd.start() + 1} of record {name!r}"
            raise ValueError(f"{source} has {odd[0]!r} at {place}; a sequence holds only letters")
        if not letters:
            reading.note(f"{source}: skipped the empty record {name!r}")
            continue
        unique = name if name not in records else f"{name} ({len(records) + 1})"
        records[unique] = letters.upper().encode()
    if not records:
        raise ValueError(f"{source} has no sequence; check that it was saved in full")

    codes = np.frombuffer(b"".join(records.values()), np.uint8)
    counts = np.bincount(codes, minlength=128)
    is_nucleic = counts[list(_BASES + b"N-")].sum() >= 0.9 * len(codes) or (
        counts[list(_BASES + _UNSURE_BASES)].sum() == len(codes)
        and counts[list(_BASES)].sum() >= len(codes) / 2
    )
    unsure = _UNSURE_BASES if is_nucleic else _UNSURE_RESIDUES
    alphabet = [None if code in unsure else chr(code) for code in range(128)]
    lengths = [len(letters) for letters in records.values()]
    owners = np.arange(len(lengths), dtype=np.uint32).repeat(lengths)
    positions = pl.Series(np.concatenate([np.arange(1, n + 1, dtype=np.uint32) for n in lengths]))
    cells = {
        RECORD: _coded(list(records)).gather(owners),
        POSITION: positions,
        SYMBOL: _coded(alphabet).gather(codes),
    }
    return Table(source, pl.DataFrame(cells), positions, reading, unit="position", is_fasta=True)


def _coded(texts: list[Any]) -> pl.Series:
    """As text, each cell would take 16 bytes."""
    return pl.Series(texts, dtype=pl.Enum([text for text in texts if text is not None]))
