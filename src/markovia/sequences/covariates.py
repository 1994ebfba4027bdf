"""Covariates as numbers, in which a column of text holds the place of each row's level."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.sequences import arrays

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


def level_of(value: object) -> str:
    """The level that a value stands for. 7, 7.0 and "7" are the same."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def coded(table: np.ndarray) -> tuple[np.ndarray, Levels]:
    """A table with codes for its columns of text, and their sorted levels.

    A column that mixes text with numbers stays as it is, for the checks to refuse.
    """
    if table.dtype.kind in arrays.NUMERIC:
        return table, {}
    columns, levels = [], Levels()
    for place, column in enumerate(table.reshape(len(table), -1).T):
        entries = column.tolist()
        kinds = set(map(type, entries)) - {type(None)}
        is_number = [hasattr(kind, "__float__") and not issubclass(kind, str) for kind in kinds]
        if all(is_number):
            column = np.array(entries, np.float64)
        elif not any(is_number):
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
