"""How long the chain takes to reach some states, and to leave each."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, as_states
from markovia.inference.simulate import blank_rows


def time_to(model: BaseModel, states: Any, covariates: Any) -> Floats:
    moves, ends = _moves(model, covariates)
    is_target = np.zeros(model.n_states, bool)
    is_target[_numbers(model, states)] = True
    moves[is_target] = 0

    is_dead_end = ~is_target & ((ends > 0) | ~_leading_to(moves, is_target))
    is_certain = ~is_target & ~_leading_to(moves, is_dead_end)
    times = np.where(is_target, 0.0, np.inf)
    arrivals = moves[np.ix_(is_certain, is_target)].sum(1)
    times[is_certain] = _absorption_times(moves[np.ix_(is_certain, is_certain)], arrivals)
    return times


def mean_stays(model: BaseModel, covariates: Any) -> Floats:
    moves, ends = _moves(model, covariates)
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / (moves.sum(1) + ends)


def _moves(model: BaseModel, covariates: Any) -> tuple[Floats, Floats]:
    """The transition with a diagonal of zeros, and each state's probability of ending.

    Nothing is taken from the diagonal, since a number near one has lost the digits that matter.
    """
    transition = model._transition
    if not transition._varies_by_row:
        moves = transition._weights.copy()
    elif covariates is None and transition._n_covariates:
        raise ValueError("the transition depends on covariates; give their values in covariates=")
    else:
        moves = transition._per_unit_of_time(blank_rows(model, 1, covariates))
    np.fill_diagonal(moves, 0)
    final = transition._end_probabilities
    return moves, np.zeros(len(moves)) if final is None else final


def _numbers(model: BaseModel, states: Any) -> Integers:
    """Those of one state or several. What is no state's name must be a state's number."""
    numbers = {name: number for number, name in enumerate(model.states)}
    is_name = isinstance(states, str) or (isinstance(states, tuple) and states in numbers)
    listed = list(states) if isinstance(states, Iterable) and not is_name else [states]
    if not listed:
        raise ValueError("states is empty; give at least one state to reach")
    members = {name: np.flatnonzero(own) for name, own in model._group_members.items()}
    groups = [s for s in listed if isinstance(s, str) and s in members and s not in numbers]
    listed = [s for s in listed if s not in groups]
    listed += [model.states[k] for group in groups for k in members[group]]
    for state in listed:
        is_number = isinstance(state, int | np.integer) and not isinstance(state, bool)
        if not is_number and (isinstance(state, bool | np.bool_) or state not in model.states):
            raise ValueError(f"states has {state!r}; choose from {list(model.states)}")
    return as_states([numbers.get(state, state) for state in listed], model.n_states)


def _leading_to(moves: Floats, goals: np.ndarray) -> np.ndarray:
    """The states from which some path reaches one of the goals, which are among them."""
    found, newest = goals.copy(), goals
    while newest.any():
        newest = moves[:, newest].any(1) & ~found
        found |= newest
    return found


def _absorption_times(moves: Floats, arrivals: Floats) -> Floats:
    """Solve for the times by removing one state after another, as `stationary` does.

    A path through a removed state becomes one move, which takes the time spent there too. Nothing
    is subtracted, so even a chain that hardly ever moves keeps all its digits.
    """
    times = np.ones(len(moves))
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        for last in reversed(range(len(moves))):
            leaving = moves[last, :last].sum() + arrivals[last]
            times[last] /= leaving
            if not leaving:  # it has underflowed, and the time is beyond any double
                leaving = arrivals[last] = 1.0
            moves[last, :last] /= leaving
            sources = np.flatnonzero(moves[:last, last])
            entering = moves[sources, last]
            moves[sources, :last] += entering[:, None] * moves[last, :last]
            arrivals[sources] += entering * (arrivals[last] / leaving)
            times[sources] += entering * times[last]
        for state in range(len(moves)):
            targets = np.flatnonzero(moves[state, :state])
            times[state] += moves[state, targets] @ times[targets]
    return times
