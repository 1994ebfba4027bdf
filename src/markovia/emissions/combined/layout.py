"""Which columns belong to which part."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import as_names
from markovia.sequences import Sequences, arrays


class Layout(NamedTuple):
    """The columns of each part, which are all names or all positions."""

    keys: tuple[Hashable, ...]  # as the caller gave them
    groups: tuple[tuple[Any, ...], ...]
    order: tuple[Any, ...]  # all columns, as they stand in data without names

    @classmethod
    def of(cls, keys: tuple[Hashable, ...], order: Sequence[Hashable] | None = None) -> "Layout":
        """Each key is a column or a tuple of them."""
        groups = tuple(key if isinstance(key, tuple) else (key,) for key in keys)
        flat = [column for group in groups for column in group]
        columns: tuple[Any, ...] = as_names("parts", flat, len(flat))
        if not all(isinstance(column, str) for column in columns):
            if set(columns) != set(range(len(columns))):
                remedy = "give only names, or every position from 0 up"
                raise ValueError(f"parts has the columns {flat}; {remedy}")
            return cls(keys, groups, tuple(range(len(columns))))
        if order is not None and set(as_names("columns", order, len(flat))) != set(columns):
            raise ValueError(f"columns is {list(order)}; give {flat} in some order")
        return cls(keys, groups, columns if order is None else tuple(order))

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        """The columns in order, unless they are positions."""
        return self.order if isinstance(self.order[0], str) else None

    def split(self, data: Sequences) -> Iterator[Sequences]:
        """Each part's columns. Where both sides have names, other columns are left out."""
        labels = data.columns if data.columns and self.names else self.order
        if absent := [column for column in self.order if column not in labels]:
            raise ValueError(f"the data have columns {list(labels)}; give them {absent[0]!r} too")
        table = data.table(len(labels))
        for key, group in zip(self.keys, self.groups, strict=True):
            places = [*map(labels.index, group)]
            own = arrays.as_array("data", table[:, places if isinstance(key, tuple) else places[0]])
            yield data._with(values=own, columns=tuple((data.columns or labels)[i] for i in places))

    def join(self, pieces: list[np.ndarray]) -> np.ndarray:
        """The reverse of `split`, along the last axis."""
        flat = [column for group in self.groups for column in group]
        return arrays.join(pieces, -1)[..., [*map(flat.index, self.order)]]
