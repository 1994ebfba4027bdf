"""Checks on users' arguments. Each error names the argument, the place and the remedy."""

import math
import numbers
import operator
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from markovia.machine import memory_limit

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Seed = int | np.random.Generator | np.random.SeedSequence | None

SUM_TOLERANCE = 1e-6  # admits single precision and figures printed to seven digits


def as_numbers(name: str, value: ArrayLike) -> Floats:
    """A read-only, C-ordered copy of finite numbers."""
    try:
        if np.iscomplexobj(value):
            raise TypeError("they are complex")
        array = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be real numbers in rows of equal length: {error}") from None
    require(name, array, np.isfinite(array), "use finite numbers")
    return frozen(array)


def as_distributions(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Probabilities of the given shape that sum to one along the last axis."""
    array = as_numbers(name, value)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; give it shape {shape}")
    require(name, array, array >= 0, "a probability cannot be negative")
    totals = array.sum(-1, keepdims=True)
    errors = np.abs(totals - 1)
    if (errors > SUM_TOLERANCE).any():
        row = int(np.argmax(errors > SUM_TOLERANCE))
        place, remedy = name, "divide it by its sum"
        if array.ndim == 2:
            place, remedy = f"row {row} of {name}", "divide each row by its sum"
            if (np.abs(array.sum(0) - 1) <= SUM_TOLERANCE).all():
                remedy = "its columns do, so transpose it: each row belongs to one state"
        raise ValueError(f"{place} sums to {totals.flat[row]:.9g}, not 1; {remedy}")
    # Left as it is, an excess of 1e-7 would add up over the rows. Rounding error keeps its bits.
    return frozen(array / totals) if (errors > 1e-13).any() else array


def as_per_state(name: str, value: ArrayLike) -> Floats:
    """A parameter with a value, or a row of values, for each state."""
    array = as_numbers(name, value)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"{name} has shape {array.shape}; give (states,) or (states, columns)")
    return array


def as_states(states: ArrayLike, count: int) -> Integers:
    """A flat array of state numbers below `count`."""
    array = np.asarray(states)
    if array.ndim != 1 or array.dtype.kind not in "iuf":
        raise ValueError(f"states must be a flat list of numbers from 0 to {count - 1}")
    valid = (array >= 0) & (array < count) & (array == np.floor(array))
    require("states", array, valid, f"give a whole number from 0 to {count - 1}")
    return array.astype(np.int64, copy=False)


def as_amount(name: str, value: Any) -> float:
    """A finite number that is not negative."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} is {value!r}; give a number, 0 or more")
    return float(value)


def as_count(name: str, value: Any, minimum: int) -> int:
    """A whole number that is at least `minimum`."""
    try:
        if not isinstance(value, bool) and operator.index(value) >= minimum:
            return operator.index(value)
    except TypeError:
        pass
    raise ValueError(f"{name} is {value!r}; give a whole number, {minimum} or more")


def as_names(name: str, values: Iterable[Hashable], count: int) -> tuple[Hashable, ...]:
    """`count` distinct names, as plain Python values."""
    try:
        names = tuple(v.item() if isinstance(v, np.generic) else v for v in values)
        places = {value: place for place, value in enumerate(names)}
    except TypeError:
        raise ValueError(f"{name} must be a flat list of strings or numbers") from None
    if len(names) != count:
        raise ValueError(f"{name} has {len(names)} entries; give {count}")
    for place, value in enumerate(names):
        if value is None or value != value:
            raise ValueError(f"{name}[{place}] is {value}, which means missing; rename it")
        if places[value] != place:
            raise ValueError(f"{name} has {value!r} twice; make the entries distinct")
    return names


def as_list(names: Any) -> list[Hashable] | None:
    """One name or several, as a list. None stays None."""
    if names is None:
        return None
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def as_generator(rng: Seed) -> np.random.Generator:
    """A generator, from one or from a seed."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(f"rng is {rng!r}; give a seed, 0 or more, or a Generator") from None


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a value that is not one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}")


def check_memory(what: str, shape: tuple[int, ...], remedy: str = "work on fewer rows") -> None:
    """Refuse an array of doubles that this process could not hold, before it is allocated."""
    needed = 8 * math.prod(shape)
    if needed > 2**28 and needed > (memory := memory_limit()):
        raise ValueError(
            f"{what} would have shape {shape} and take {needed / 1e9:,.1f} GB, "
            f"but this machine allows {memory / 1e9:,.1f} GB; {remedy}"
        )


def require(name: str, array: NDArray[Any], valid: NDArray[np.bool_], remedy: str) -> None:
    """Name the first entry of `array` that is not `valid`."""
    if not valid.all():
        index = np.unravel_index(np.argmin(valid), array.shape)
        place = f"[{', '.join(map(str, index))}]" if index else ""
        raise ValueError(f"{name}{place} is {array[index]}; {remedy}")


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """The same array, made read-only."""
    array.setflags(write=False)
    return array
