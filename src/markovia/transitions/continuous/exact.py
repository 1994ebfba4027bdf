"""The states whose entry times are known exactly."""

from collections.abc import Hashable, Iterable

import numpy as np

from markovia.checks import as_list
from markovia.transitions.continuous.generator import closure

Exact = Hashable | Iterable[Hashable]  # "all", some states, or True or False for each


def as_mask(exact: Exact, names: tuple[Hashable, ...]) -> np.ndarray:
    """What is no state's name must be a state's number."""
    if isinstance(exact, str) and exact == "all":
        return np.ones(len(names), bool)
    listed, mask = as_list(exact) or [], np.zeros(len(names), bool)
    if len(listed) == len(names) and all(isinstance(entry, bool | np.bool_) for entry in listed):
        return np.array(listed)
    for state in listed:
        is_flag = isinstance(state, bool | np.bool_)
        is_number = isinstance(state, int | np.integer) and 0 <= state < len(names)
        if is_flag or not (state in names or is_number):
            raise ValueError(f"exact has {state!r}; give 'all', or choose from {list(names)}")
        numbered = names if state in names else tuple(range(len(names)))
        mask[numbered.index(state)] = True
    return mask


def check_no_return(mask: np.ndarray, jumps: np.ndarray, names: tuple[Hashable, ...]) -> None:
    """Two rows in an exact state must mean one stay, so no way back may go unrecorded."""
    returns = (closure(jumps & ~mask) @ jumps).diagonal() & mask
    if returns.any():
        raise ValueError(
            f"state {names[returns.argmax()]!r} is exact, but the chain can leave it and come back "
            "unseen, so a second row there could be either the same stay or a new one; forbid "
            "leaving it, in topology or with rates of zero, or make the states on the way exact too"
        )
