"""The family for data whose owner has named none, or has named one for each column."""

import datetime
from collections.abc import Hashable, Mapping

import numpy as np

from markovia.emissions import Categorical, Family, Gaussian, Independent, Multinomial, StudentT
from markovia.sequences import Sequences, arrays

JOINT = (Gaussian, Multinomial, StudentT)  # several columns of one of these form one vector
FEW_SYMBOLS = 25  # so many might all differ by chance


def default_family(data: Sequences) -> Family:
    """`Gaussian` for numbers, whole or not, and `Categorical` for anything else.

    Named columns are judged one by one, so that a table may hold both kinds.
    """
    if data.values.dtype.kind in arrays.NUMERIC:
        return Gaussian.family()
    if data.is_stored or len(data.columns or ()) < 2:
        return Categorical.family()
    columns = zip(data.columns or (), data.values.T, strict=True)
    return combined({name: _column_family(name, values) for name, values in columns})


def combined(families: Mapping[Hashable, Family]) -> Family:
    """One family for all columns, which are independent given the state unless they are `JOINT`."""
    groups: dict[type | int, list[Hashable]] = {}
    for place, (column, family) in enumerate(families.items()):
        groups.setdefault(family.kind if family.kind in JOINT else place, []).append(column)
    parts = {
        tuple(group) if len(group) > 1 else group[0]: families[group[0]]
        for group in groups.values()
    }
    return Independent.family(parts) if len(parts) > 1 else parts.popitem()[1]


def _column_family(name: Hashable, cells: np.ndarray) -> Family:
    values = arrays.as_array("data", cells)
    if values.dtype.kind in arrays.NUMERIC:
        return Gaussian.family()
    symbols = values[~arrays.is_missing(values)].tolist()
    distinct = set(symbols)
    remedy = "leave it out, or give each column a family, as in family={'count': mk.Poisson}"
    if any(isinstance(symbol, datetime.date | datetime.timedelta) for symbol in distinct):
        raise ValueError(f"column {name!r} holds times, which no state emits; {remedy}")
    if len(distinct) == len(symbols) > FEW_SYMBOLS:
        raise ValueError(
            f"column {name!r} holds text such as {symbols[0]!r:.40} that never repeats, so there "
            f"is nothing to learn from it; {remedy}"
        )
    words = [symbol for symbol in distinct if isinstance(symbol, str)]
    if words and len(distinct) - len(words) > FEW_SYMBOLS:
        raise ValueError(
            f"column {name!r} holds {min(words)!r:.40} among its numbers; "
            "make that a number, or None if it is missing"
        )
    return Categorical.family()
