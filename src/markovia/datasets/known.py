"""States that are known, or known to be one of a few, as part of the data."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from markovia.checks import Floats, frozen
from markovia.emissions import alphabet
from markovia.sequences import Data, Sequences, arrays, as_sequences
from markovia.sequences.arrays import NESTED, is_missing

KnownStates = Any  # an entry for each row, a list of such for each sequence, or a column's name

_SETS = (set, frozenset)


def column_of(data: Data, known: KnownStates) -> tuple[Data, KnownStates]:
    """If `known` names a column of a data frame: the frame without it, and that column."""
    if isinstance(known, str) and known in (names := arrays.names_of(data) or ()):
        import narwhals

        frame = narwhals.from_native(data, eager_only=True)
        rest = [name for name in names if name != known]
        if not rest:
            raise ValueError(f"known_states is {known!r}, the only column; add what is observed")
        observed = frame.select(rest) if len(rest) > 1 else frame.get_column(rest[0])
        return observed.to_native(), frame.get_column(known).to_native()
    return data, known


class Labels:
    """`known_states`, checked against the number of rows.

    Attributes
    ----------
    singles : Sequences
        Each row's name, which is missing where there is none or a set.
    sets : dict of frozenset to list
        For each set of names, its rows.
    """

    def __init__(self, known: KnownStates, data: Sequences) -> None:
        if isinstance(known, list | tuple) and len(known) and isinstance(known[0], NESTED):
            is_plain = not any(isinstance(entry, _SETS) for own in known for entry in own)
            known = Sequences(known) if is_plain else [entry for own in known for entry in own]
        self.sets: dict[frozenset[Hashable], list[int]] = {}
        if isinstance(known, list | tuple) or getattr(known, "dtype", None) == np.dtype(object):
            for row, entry in enumerate(known):
                if isinstance(entry, _SETS):
                    self.sets.setdefault(frozenset(entry), []).append(row)
            if self.sets:
                known = [None if isinstance(entry, _SETS) else entry for entry in known]
        self.singles = as_sequences(np.asarray(as_sequences(known)))
        rows, shape = (
            len(data.values if data.positions is None else data.positions),
            self.singles.values.shape,
        )
        if shape not in ((rows,), (rows, 1)):
            remedy = f"give a name, a set of names or None for each of {rows} rows"
            raise ValueError(f"known_states has shape {shape}; {remedy}")

    def names(self) -> tuple[Hashable, ...]:
        """All that are mentioned, sorted."""
        is_blank = is_missing(self.singles.values).all()
        singles = [] if is_blank else alphabet.infer(self.singles)
        if not self.sets:
            return tuple(singles)
        return tuple(alphabet.infer(as_sequences([*singles, *frozenset().union(*self.sets)])))

    def attached(
        self, data: Sequences, states: Sequence[Hashable], groups: Mapping[Hashable, Floats]
    ) -> Sequences:
        """The data with `known` and `known_sets`. A name is a state's, or else a group's."""
        count = len(states)
        others = {name: members for name, members in groups.items() if name not in states}
        names = (*states, *others)
        values = np.ascontiguousarray(self.singles.values.ravel())
        codes = alphabet.Alphabet(len(names), names).look_up(values)
        is_blank, remedy = is_missing(values), f"choose from {list(names)!r:.300}"
        self.singles.require(is_blank | (codes >= 0) & (codes < len(names)), remedy, "known_states")
        codes, sets = np.where(is_blank, np.nan, codes), [*others.values()]
        for members, rows in self.sets.items():
            if not members or not members <= set(names):
                problem = f"known_states has {set(members)} at row {rows[0]}"
                raise ValueError(f"{problem}; {remedy}")
            masks = (others.get(name, [state == name for state in states]) for name in members)
            codes[rows] = count + len(sets)
            sets.append(np.array([*masks], np.float64).max(0))
        known = np.full(len(data.values), np.nan)
        known[slice(None) if data.positions is None else data.positions] = codes
        has_sets = bool((known >= count).any())
        return data._with(known=known, known_sets=frozen(np.array(sets)) if has_sets else None)


def possible_states(data: Sequences, states: int) -> np.ndarray:
    """What the data's known states leave open, (rows, K)."""
    if data.known is None:
        return np.ones((len(data.values), states), bool)
    sets = () if data.known_sets is None else data.known_sets
    table = np.vstack([np.eye(states), *sets, np.ones(states)]) > 0
    return table[np.nan_to_num(data.known, nan=-1).astype(np.int64)]


def single_states(data: Sequences, states: int) -> Floats | None:
    """Each row's state where just one is possible, or else NaN; None if there is no such row."""
    if data.known is None or not (data.known < states).any():
        return None
    return np.where(data.known < states, data.known, np.nan)
