"""Covariates as numbers, in which a column of text holds the place of each row's level."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.sequences import arrays, stored

Levels = dict[int, tuple[str, ...]]  # by the number of each column of text


class Text(NamedTuple):
    """A column of text. Some of its levels may occur in no row."""

    codes: Integers
    levels: tuple[str, ...]

    @staticmethod
    def of(values: "Floats | Text") -> "Text":
        """Any column as text: each distinct number is a level."""
        if isinstance(values, Text):
            return values
        distinct, codes = np.unique(values, return_inverse=True)
        return Text(codes, tuple(map(level_of, distinct.tolist())))

    def places_in(self, places: Mapping[str, int]) -> Integers:
        """For each row, the place of its level, or -1 if that has none."""
        return np.array([places.get(level, -1) for level in self.levels])[self.codes]


class Columns:
    """Named columns side by side, each of which stays where it is until its rows are read."""

    def __init__(self, columns: Mapping[Hashable, Any]) -> None:
        self.names = tuple(columns)
        self._parts = [
            part if stored.is_stored(part) else arrays.as_array(f"covariate {name!r}", part)
            for name, part in columns.items()
        ]
        shapes = {name: part.shape for name, part in zip(self.names, self._parts, strict=True)}
        if len({*shapes.values()}) != 1 or len(self._parts[0].shape) != 1:
            raise ValueError(
                f"the covariates have shapes {shapes}; give flat columns of one length"
            )
        self.shape = (self._parts[0].shape[0], len(self._parts))
        if any(map(stored.is_stored, self._parts)):
            self.chunks = ()  # which marks an array that is read by slices

    def __getitem__(self, rows: stored.Selection) -> np.ndarray:
        columns = [arrays.as_array("covariates", part[rows])[:, None] for part in self._parts]
        return arrays.join(columns, 1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def with_names(table: Any) -> tuple[Any, tuple[Hashable, ...] | None]:
    """Rows, and their columns' names. A dict or a structured array gives `Columns`."""
    if isinstance(table, np.ndarray) and table.dtype.names:
        table = {name: table[name] for name in table.dtype.names}
    if isinstance(table, Mapping):
        table = Columns(table)
    return table, table.names if isinstance(table, Columns) else arrays.names_of(table)


def level_of(value: object) -> str:
    """The level that a value stands for. 7, 7.0 and "7" are the same."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def coded(table: np.ndarray) -> tuple[np.ndarray, Levels]:
    """A table with codes for its columns of text, and their sorted levels.

    A column that is neither all text nor all numbers stays as it is, for the checks to refuse.
    """
    if table.dtype.kind in arrays.NUMERIC:
        return table, {}
    columns, levels = [], Levels()
    for place, column in enumerate(table.reshape(len(table), -1).T):
        entries = column.tolist()
        is_text = [issubclass(kind, str) for kind in set(map(type, entries)) - {type(None)}]
        if not any(is_text):
            with suppress(TypeError, ValueError):
                column = np.array(entries, np.float64)
        elif all(is_text):
            distinct = set(entries) - {None}
            levels[place] = tuple(sorted({*map(str, distinct)}))
            places = {level: code for code, level in enumerate(levels[place])}
            codes = {value: places[str(value)] for value in distinct} | {None: np.nan}
            column = np.fromiter(map(codes.__getitem__, entries), np.float64, len(entries))
        columns.append(column[:, None])
    return arrays.join(columns, 1), levels


def decoded(table: Floats, levels: Levels) -> np.ndarray:
    """The inverse of `coded`."""
    if not levels:
        return table
    objects = table.astype(object)
    for place, names in levels.items():
        objects[:, place] = np.array(names, object)[table[:, place].astype(np.int64)]
    return objects
