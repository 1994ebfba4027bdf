"""Larger models from smaller ones: in a row, or side by side."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_distributions, check_memory
from markovia.emissions.combined.stacking import stack
from markovia.model import HMM

Models = Iterable[HMM] | Mapping[Hashable, HMM]


def concatenate(models: Models) -> HMM:
    """Models with end probabilities, joined in a row: where one would end, the next one starts.

    State s of the model at place i, or under key i of a dict, becomes state `(i, s)` of group `i`.
    The best path's `groups` thus align the rows with the models. A model or an emission that comes
    more than once is `Tied` to itself, so that it learns from all its rows.

    Examples
    --------
    >>> import markovia as mk
    >>> low, high = (mk.HMM([1], [[0.8]], mk.Poisson([rate]), final=[0.2]) for rate in (1, 9))
    >>> mk.concatenate([low, high, low]).viterbi([0, 1, 8, 12, 9, 2]).groups.tolist()
    [0, 0, 1, 1, 1, 2]
    """
    named = _checked(models)
    for name, model in named.items():
        if model._transition._end_probabilities is None:
            raise ValueError(
                f"model {name!r} has no probabilities of ending; give it final=, "
                "such that each row of its transition and its entry of final sum to one"
            )
    parts, places = [*named.values()], _places(named)
    initial, transition, final = _side_by_side(named, np.eye(len(parts))[0])
    for own, following, model in zip(places, places[1:], parts[1:], strict=False):
        transition[own, following] = np.outer(final[own], model.initial)
        final[own] = 0
    return _joined(named, initial, transition, final)


def mix(models: Models, weights: ArrayLike | None = None) -> HMM:
    """A mixture of models: each sequence comes from one of them, which is its cluster.

    States, groups and tied emissions are as in `concatenate`. The `weights` are equal by default.
    """
    named = _checked(models)
    if (
        len({(m.final is None, m._transition._end_probabilities is None) for m in named.values()})
        > 1
    ):
        raise ValueError("the models differ in how they end; give final= to all alike, or to none")
    even = np.full(len(named), 1 / len(named))
    shares = even if weights is None else as_distributions("weights", weights, even.shape)
    initial, transition, final = _side_by_side(named, shares)
    has_final = next(iter(named.values())).final is not None
    return _joined(named, initial, transition, final if has_final else None)


def _checked(models: Models) -> dict[Hashable, HMM]:
    named: dict[Hashable, HMM] = dict(
        models.items() if isinstance(models, Mapping) else enumerate(models)
    )
    if not named:
        raise ValueError("models is empty; give at least one")
    for name, model in named.items():
        if not isinstance(model, HMM):
            raise ValueError(f"model {name!r} is a {type(model).__name__}; give an HMM")
        if model._transition._has_stays:
            raise ValueError(f"model {name!r} has a SemiMarkov transition; join plain chains")
        if model._initial._varies or model._transition._varies:
            raise ValueError(f"the chain of model {name!r} reads covariates; join constant chains")
    if len({model.columns for model in named.values()} - {None}) > 1:
        raise ValueError("the models differ in their columns; give them the same")
    return named


def _places(named: dict[Hashable, HMM]) -> list[slice]:
    ends = np.cumsum([model.n_states for model in named.values()]).tolist()
    return [*map(slice, [0, *ends], ends)]


def _side_by_side(named: dict[Hashable, HMM], shares: Floats) -> tuple[Floats, Floats, Floats]:
    """The initial distribution, transition and end weights of the models, with no move between."""
    places = _places(named)
    count = places[-1].stop
    check_memory("the transition", (count, count), "join fewer models")
    initial, transition, final = np.zeros(count), np.zeros((count, count)), np.zeros(count)
    for own, share, model in zip(places, shares, named.values(), strict=True):
        initial[own], transition[own, own] = share * model.initial, model.transition
        final[own] = 0 if model.final is None else model.final
    return initial, transition, final


def _joined(
    named: dict[Hashable, HMM], initial: Floats, transition: Floats, final: Floats | None
) -> HMM:
    models = [*named.values()]
    emission = stack([model.emission for model in models], [model.n_states for model in models])
    states = [(name, state) for name, model in named.items() for state in model.states]
    columns = next((model.columns for model in models if model.columns), None)
    groups = [name for name, _ in states]
    return HMM(initial, transition, emission, states, final=final, groups=groups, columns=columns)
