"""From `fit`'s arguments to a template: a model of the right kind with every allowed path open."""

import inspect
from collections.abc import Hashable
from typing import Any

import numpy as np

from markovia.checks import Floats, as_count
from markovia.emissions import Categorical, Emission, Family, Gaussian, alphabet, as_family
from markovia.emissions.component import emission_component
from markovia.learning.fixed import Fixed
from markovia.learning.rules import Start
from markovia.learning.survey import count_rows
from markovia.model import HMM
from markovia.sequences import Sequences, as_sequences
from markovia.sequences.arrays import NESTED, NUMERIC, is_missing
from markovia.transitions import Transition
from markovia.transitions.stationary import is_irreducible

MOST_STATES = 10_000


def covariates_named(*families: Any) -> tuple[Hashable, ...]:
    """The covariates that families mention, so that they can be told apart in a bare frame."""
    names: list[Hashable] = []
    for family in families:
        if isinstance(family, dict):
            names += covariates_named(*family.values())
        else:
            own = (
                family.options.get("covariates")
                if isinstance(family, Family)
                else getattr(family, "covariates", None)
            )
            names += [own] if isinstance(own, str) else own if isinstance(own, list | tuple) else []
    return tuple(dict.fromkeys(names))


def with_known_states(
    data: Sequences, known: Any, n_states: int | None, names: tuple[Hashable, ...] | None
) -> tuple[Sequences, tuple[Hashable, ...]]:
    """The data with their known states attached, and the names of all states."""
    if isinstance(known, list | tuple) and len(known) and isinstance(known[0], NESTED):
        known = Sequences(known)
    labels = as_sequences(np.asarray(as_sequences(known)))
    rows = len(data.values if data.positions is None else data.positions)
    if labels.values.shape not in ((rows,), (rows, 1)):
        shape = labels.values.shape
        raise ValueError(
            f"known_states has shape {shape}; give a name or None for each of {rows} rows"
        )
    if names is None:
        names = tuple(alphabet.infer(labels))
        count = len(names) if n_states is None else as_count("n_states", n_states, 1)
        if not count or count < len(names):
            raise ValueError(
                f"known_states names {len(names)} states; give n_states at least that, or omit it"
            )
        if set(names) <= set(range(count)):
            names = tuple(range(count))
        names += tuple(f"unnamed {k}" for k in range(len(names), count))
    codes = alphabet.Alphabet(len(names), names).look_up(
        np.ascontiguousarray(labels.values.ravel())
    )
    blank = is_missing(labels.values.ravel())
    labels.require(
        blank | (codes >= 0) & (codes < len(names)), f"choose from {list(names)}", "known_states"
    )
    numbers = np.full(len(data.values), np.nan)
    numbers[slice(None) if data.positions is None else data.positions] = np.where(
        blank, np.nan, codes
    )
    return data._with(known=numbers), names


def build(
    data: Sequences,
    family: Any,
    n_states: int | None,
    names: tuple[Hashable, ...] | None,
    transition: Any,
    topology: Any,
) -> HMM:
    """The template for a fit without a start."""
    if names is not None:
        n_states = len(names)
    elif n_states is None and topology is not None and not isinstance(topology, str):
        n_states = len(topology)
    elif n_states is None and isinstance(family, Emission):
        n_states = getattr(family, "n_states", None)
    elif n_states is None and isinstance(transition, Transition):
        n_states = transition.n_states
    states, rows = as_count("n_states", n_states, 1), count_rows(data)
    if states > min(rows, MOST_STATES):
        bound = (
            f"the data have only {rows:,} rows"
            if states > rows
            else f"the limit is {MOST_STATES:,}"
        )
        raise ValueError(f"n_states is {states:,}, but {bound}; use fewer states")
    if family is None:
        family = Gaussian if data.values.dtype.kind in NUMERIC else Categorical
    emission = family if isinstance(family, Emission) else as_family(family).start(data, states)

    allowed = _allowed(topology, states)
    initial = np.eye(states)[0] if isinstance(topology, str) else np.full(states, 1 / states)
    return HMM(initial, _transition(transition, data, allowed), emission, names)


def _transition(given: Any, data: Sequences, allowed: np.ndarray) -> Transition | Floats:
    if given is None:
        return allowed / allowed.sum(1, keepdims=True)
    family = Family(given) if isinstance(given, type) else given
    kind = family.kind if isinstance(family, Family) else type(given)
    if not issubclass(kind, Transition):
        remedy = "give mk.LogitTransition.family(...) or an mk.Transition, or put a matrix in start"
        raise ValueError(f"transition is {given!r:.40}; {remedy}")
    if allowed.all():
        return family.start(data, len(allowed)) if isinstance(family, Family) else given
    if not isinstance(family, Family) or "allowed" not in inspect.signature(kind.start).parameters:
        remedy = "leave it out, and forbid those moves in the transition itself"
        raise ValueError(f"topology cannot reach into this {kind.__name__}; {remedy}")
    return kind.start(data, len(allowed), **family.options | {"allowed": allowed})


def from_start(
    start: HMM, family: Any, n_states: int | None, transition: Any, topology: Any
) -> HMM:
    """The caller's start, once it is clear that the other arguments do not contradict it."""
    kind = family.kind if isinstance(family, Family) else family
    if isinstance(kind, type) and not isinstance(start.emission, kind):
        found = type(start.emission).__name__
        raise ValueError(f"family is {kind.__name__}, but start has a {found}; leave family out")
    if n_states not in (None, start.n_states):
        raise ValueError(f"n_states is {n_states}, but start has {start.n_states}; leave it out")
    if transition is not None and not start._transition._varies:
        raise ValueError("transition is given, but start has a matrix; give it such a Transition")
    if (
        topology is not None
        and (start._transition._allowed > _allowed(topology, start.n_states)).any()
    ):
        raise ValueError("start makes a move that topology forbids; set it to zero there")
    fields = start.emission.to_dict() if isinstance(family, Family) and family.options else {}
    options = {
        name: family.options[name]
        for name in fields.keys() | {"pseudocount"}
        if fields and name in family.options
    }
    if options:
        emission = type(start.emission).from_dict(fields | options)
        return start._with(_emission=emission_component(emission, start.n_states))
    return start


def choose_start(model: HMM, sequences: int, fixed: Fixed, stationary: bool | None) -> Start:
    """How the initial distribution is found. The one start of one sequence cannot teach it."""
    if stationary not in (None, False, True):
        raise ValueError(f"stationary is {stationary!r}; give True, False or None")
    if stationary:
        return "stationary"
    if "initial" in fixed.parts:
        return "fixed"
    is_given = "initial" in fixed.entries or not model.initial.all()
    if (
        stationary is not None
        or sequences > 1
        or is_given
        or not is_irreducible(model._transition._allowed)
    ):
        return "estimated"
    return "even" if model._transition._varies else "stationary"


def _allowed(topology: Any, states: int) -> np.ndarray:
    if topology is None:
        return np.ones((states, states), bool)
    if isinstance(topology, str) and topology == "left-right":
        return np.eye(states, dtype=bool) | np.eye(states, k=1, dtype=bool)
    mask = np.asarray(topology)
    if mask.shape != (states, states) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"topology is {topology!r:.40}; "
            f"give 'left-right' or a ({states}, {states}) mask of True and False"
        )
    if not mask.any(1).all():
        raise ValueError(
            f"row {np.argmin(mask.any(1))} of topology allows no move; allow at least one"
        )
    return mask.astype(bool)
