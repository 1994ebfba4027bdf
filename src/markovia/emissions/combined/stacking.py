"""One emission with the states of several."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from markovia.checks import Integers
from markovia.emissions.base import Emission
from markovia.emissions.combined.tied import Tied

Part = tuple[Emission, int]  # with its number of states

# By the identity of each stacked emission that is alive, what it was made of. Words that were
# joined from the same phone can thus be joined in turn, and still share it.
_PARTS: dict[int, list[Part]] = {}


def stack(emissions: Sequence[Emission], sizes: Sequence[int]) -> Emission:
    """The states of each in turn. Those of an emission that comes more than once are `Tied`."""
    distinct: list[Part] = []
    places: dict[int, Integers] = {}  # of each distinct part's states in the whole
    of_state, count = list[int](), 0
    for emission, size in zip(emissions, sizes, strict=True):
        inner, own = (emission, size), np.arange(size)
        if isinstance(emission, Tied):
            inner, own = (emission.emission, emission._n_inner), emission.of_state
        parts = _PARTS.get(id(inner[0]), [inner])
        for part, states in parts:
            if id(part) not in places:
                distinct.append((part, states))
                places[id(part)], count = count + np.arange(states), count + states
        of_state += np.concatenate([places[id(part)] for part, _ in parts])[own].tolist()
    whole: Emission = _stacked([part for part, _ in distinct], "emission")
    if len(distinct) > 1:
        _PARTS[id(whole)] = distinct
        weakref.finalize(whole, _PARTS.pop, id(whole))
    return whole if of_state == list(range(count)) else Tied(whole, of_state)


def _stacked(values: Sequence[Any], name: str, *, by_state: bool = False) -> Any:
    """What `to_dict` holds under one name in each emission, as it is for them all."""
    first = values[0]
    if any(type(value) is not type(first) for value in values):
        kinds = sorted({type(value).__name__ for value in values})
        raise ValueError(
            f"the models differ in their {name}, {' and '.join(kinds)}; make them alike"
        )
    if isinstance(first, Emission):
        return first if len(values) == 1 else _stacked_emission(values)
    if isinstance(first, list | tuple) and all(len(value) == len(first) for value in values):
        return type(first)(_stacked(entries, name) for entries in zip(*values, strict=True))
    if by_state and np.ndim(first) and len({value.shape[1:] for value in values}) == 1:
        return np.concatenate(values)
    if not all(np.array_equal(value, first) for value in values):
        raise ValueError(f"the models' emissions differ in {name}; make them alike")
    return first


def _stacked_emission(emissions: Sequence[Emission]) -> Emission:
    kind = type(emissions[0])
    try:
        fields = [_unshared(emission) for emission in emissions]
    except NotImplementedError as error:
        raise ValueError(f"the emissions cannot be joined: {error}") from None
    by_state = {*kind.parameters, *emissions[0]._attributes(), "totals"}
    return kind.from_dict(
        {
            name: _stacked([own.get(name) for own in fields], name, by_state=name in by_state)
            for name in dict.fromkeys(name for own in fields for name in own)
        }
    )


def _unshared(emission: Emission) -> dict[str, Any]:
    """Its `to_dict`, unless its states share a value that those of the others would not."""
    attributes = emission._attributes()
    for name, parameter in emission._parameters().items():
        if parameter.values.size < attributes[name].size:
            remedy = "let each state have its own"
            raise ValueError(f"the states of a {type(emission).__name__} share {name}; {remedy}")
    return emission.to_dict()
