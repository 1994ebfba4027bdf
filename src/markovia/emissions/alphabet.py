"""Symbols, and the codes that stand for them. Code M, one past the last, means missing."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import repeat

import numpy as np

from markovia.display import show
from markovia.sequences import Sequences
from markovia.sequences.arrays import LETTERS, NO_LETTER, NUMERIC, is_missing


def infer(data: Sequences) -> list[Hashable]:
    """The distinct values of the data, sorted."""
    values = data.table(1)[:, 0]
    if values.dtype.kind == "f":
        values = np.unique(data.numbers()[~is_missing(values)])
        return [int(v) for v in values] if (values == np.rint(values)).all() else values.tolist()
    if values.dtype == LETTERS:
        points = np.flatnonzero(np.bincount(values.view(np.uint32)))
        return [chr(point) for point in points if point != NO_LETTER]
    if values.dtype.kind != "O":
        return np.unique(values).tolist()
    symbols = set(values.tolist()) - {None}
    try:
        return sorted(symbols)
    except TypeError:
        return sorted(symbols, key=lambda symbol: (type(symbol).__name__, str(symbol)))


def as_labels(names: Sequence[Hashable]) -> np.ndarray:
    """Names as an array, of a plain dtype if they share one."""
    if set(map(type, names)) in ({str}, {int}, {float}, {bool}):
        return np.array(names)
    return np.fromiter(names, object, len(names))


class Alphabet:
    """Encodes data for `size` symbols, which are the integers from zero unless they are given."""

    def __init__(self, size: int, symbols: tuple[Hashable, ...] | None) -> None:
        self.size, self.symbols = size, symbols
        self._codes = {symbol: code for code, symbol in enumerate(symbols or range(size))}
        self.are_codes = symbols is None or symbols == tuple(range(size))
        self._codes[None] = size
        self._dtype = np.uint8 if size < 255 else np.int64

    def encode(self, data: Sequences) -> np.ndarray:
        """The codes, with shape (rows, 1)."""
        values = np.ascontiguousarray(data.table(1)[:, 0])
        codes = self.look_up(values)
        unsigned = codes if codes.dtype == np.uint8 else codes.view(np.uint64)
        limit = self.size - (codes is values)  # the caller's own integers cannot mean missing
        if unsigned.max() > limit:
            known = f"0 to {self.size - 1}"
            if self.symbols:
                known = f"the symbols {show(list(self.symbols))}"
            remedy = f"the model knows only {known}, so declare it or use None for a missing value"
            data.require(unsigned <= limit, remedy)
        return codes[:, None]

    def look_up(self, values: np.ndarray) -> np.ndarray:
        """The codes of a flat array, as bytes or 64-bit integers; unknown symbols are past M."""
        dtype, unknown = self._dtype, self.size + 1
        if values.dtype == LETTERS:
            return self._letter_codes.take(values.view(np.uint32), mode="clip")
        if self.are_codes and values.dtype in (np.uint8, np.int64) and values.flags.aligned:
            return values
        is_whole = self.are_codes and values.dtype.kind in "iu"
        if is_whole and values.min() >= 0 and values.max() < self.size:
            return values.astype(dtype)
        keys, index = _distinct(values)
        codes = np.fromiter(map(self._codes.get, keys, repeat(unknown)), dtype, len(keys))
        if index is not None:
            codes = codes.take(index)
        if values.dtype.kind == "f":
            codes[is_missing(values)] = self.size
        return codes

    @cached_property
    def _letter_codes(self) -> np.ndarray:
        """The code for each Unicode code point. The last entry serves all higher ones."""
        known = {
            ord(symbol or "\0"): code  # NumPy stores an empty string as zero
            for symbol, code in self._codes.items()
            if isinstance(symbol, str) and len(symbol) <= 1
        }
        known[NO_LETTER] = self.size
        codes = np.full(max(known) + 2, self.size + 1, self._dtype)
        codes[list(known)] = list(known.values())
        return codes


def _distinct(values: np.ndarray) -> tuple[Sequence[Hashable], np.ndarray | None]:
    """Keys to look up and, if small integers can stand for the values, which key each has."""
    if values.dtype.kind in NUMERIC:
        numbers = np.where(is_missing(values), 0, values) if values.dtype.kind == "f" else values
        if numbers.min() >= 0 and numbers.max() < len(values):
            index = numbers.astype(np.intp)
            if (index == numbers).all():
                return range(index.max() + 1), index
    return values.tolist(), None
