"""Rows that are not an array in memory, and are read a few at a time."""

import math
import mmap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from markovia.checks import Integers
from markovia.engine import cuda
from markovia.sequences import arrays

LARGE = 2**22  # entries; fewer are simply read

Selection = slice | Integers


class Stored:
    """Arrays laid end to end. Each needs only a `shape`, and to be indexed by rows."""

    resident: Any = None  # its only piece, if that is on a GPU

    def __init__(
        self, name: str, pieces: Sequence[Any], lengths: Iterable[int], row: tuple[int, ...]
    ):
        self.name, self.pieces = name, pieces
        self.edges = np.cumsum([0, *lengths], dtype=np.int64)
        self.shape = (int(self.edges[-1]), *row)
        self.size = math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Selection) -> np.ndarray:
        """A range of rows, or rows in increasing order, as `as_array` would give them."""
        if isinstance(rows, slice):
            first, last, _ = rows.indices(len(self))
            cuts = self.edges.clip(first, last)
        else:
            cuts = np.searchsorted(rows, self.edges)
        wanted: dict[int, Selection] = {}
        for piece in np.flatnonzero(np.diff(cuts)).tolist():
            low, high = cuts[piece : piece + 2].tolist()
            edge = int(self.edges[piece])
            is_range = isinstance(rows, slice)
            wanted[piece] = slice(low - edge, high - edge) if is_range else rows[low:high] - edge  # type: ignore[index]
        parts = [part.reshape(-1, *self.shape[1:]) for part in self._fetch(wanted)]
        return parts[0] if len(parts) == 1 else arrays.join(parts, 0)

    def _fetch(self, wanted: dict[int, Selection]) -> list[np.ndarray]:
        return [arrays.as_array(self.name, self.pieces[i][rows]) for i, rows in wanted.items()]


def is_plain(data: Any) -> bool:
    """Whether this is an array of numbers that `open_rows` would leave as it is."""
    is_small = type(data) is np.ndarray and 0 < data.size <= LARGE
    return is_small and 0 < data.ndim < 3 and data.dtype.kind in arrays.NUMERIC


def open_rows(name: str, data: Any) -> Any:
    """`as_array`, except that a large array which is not in memory stays where it is."""
    if type(data) is not np.ndarray and hasattr(data, "__cuda_array_interface__"):
        resident = cuda.resident(name, data)
        rows = Stored(name, [resident], resident.shape[:1], resident.shape[1:])
        rows.resident = resident
        return rows
    if is_stored(data) and len(data.shape) in (1, 2) and math.prod(data.shape) > LARGE:
        return Stored(name, [data], data.shape[:1], data.shape[1:])
    return arrays.as_array(name, data)


def open_all(name: str, parts: Sequence[Any]) -> Stored | None:
    """Several sequences as one stream, if they are alike, large together and not in memory."""
    if not all(map(is_stored, parts)) or {len(part.shape) for part in parts} not in ({1}, {2}):
        return None
    row, lengths = parts[0].shape[1:], [part.shape[0] for part in parts]
    if any(part.shape[1:] != row for part in parts) or sum(lengths) * math.prod(row) <= LARGE:
        return None
    return Stored(name, parts, lengths, row)


def is_stored(data: object) -> bool:
    """True for any view of a mapped file, and for a chunked array such as Dask's."""
    if not isinstance(data, np.ndarray):
        return hasattr(data, "chunks") and hasattr(data, "shape") and not arrays.is_table(data)
    while isinstance(data, np.ndarray | memoryview):
        data = data.base if isinstance(data, np.ndarray) else data.obj
    return isinstance(data, mmap.mmap)
