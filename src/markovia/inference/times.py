"""What a model in continuous time says of moments at which there is no row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, check_memory, require
from markovia.datasets import MemoryDataset
from markovia.engine.records import Job
from markovia.sequences import Data, Sequences
from markovia.sequences.covariates import coded, decoded
from markovia.sequences.times import as_times, elapsed, in_units
from markovia.transitions import ContinuousTransition

_BLOCK = 2**18  # entries of the matrices that are held at a time


class Prevalence(NamedTuple):
    """The share of the sequences in each state, (times, K), at `times` since their first rows."""

    times: Floats
    observed: Floats
    expected: Floats


def continuous(model: BaseModel, what: str) -> ContinuousTransition:
    """The model's transition, which must be one in continuous time."""
    if not isinstance(model._transition, ContinuousTransition):
        raise ValueError(f"{what} needs a model in continuous time; give it a ContinuousTransition")
    return model._transition


def count_steps(name: str, count: int | None, times: ArrayLike | None) -> int | None:
    """How many rows are asked for, by their number or by their times."""
    if times is None:
        return count
    shape = as_times("times", times).shape or (1,)
    if count not in (None, shape[-1]):
        raise ValueError(f"{name} is {count}, but there are {shape[-1]} times; leave {name} out")
    return shape[-1]


def last_covariates(past: Sequences, steps: int) -> Sequences:
    """Missing rows, `steps` for each sequence, that keep the covariates of its last row."""
    rows = Sequences._of_array(np.full(len(past) * steps, np.nan))
    if past.covariates is None:
        return rows
    return rows._with(
        covariates=past.covariates[past.bounds[1:] - 1].repeat(steps, 0),
        covariate_names=past.covariate_names,
        covariate_levels=past.covariate_levels,
    )


def following(
    model: BaseModel, past: Sequences, rows: Sequences, steps: int, times: ArrayLike | None
) -> Sequences:
    """A forecast's rows with times, which count from the last row of each sequence's past.

    The lag before its first step gets that row's covariates, which hold until then.
    """
    transition, lasts = continuous(model, "times"), past.bounds[1:] - 1
    ahead = np.zeros((len(past), len(rows.values) // len(past)))
    if times is None:
        ahead[:, -steps:] = np.arange(1, steps + 1)
    else:
        given = _for_each_sequence(times, len(past))
        origins = given[:, :1] if past.time is None else past.time[lasts, None]
        ahead[:, -steps:] = elapsed(origins, given, transition.unit)
        remedy = "give times in increasing order, from the last row of each sequence on"
        require("times", given, np.diff(ahead)[:, -steps:] >= 0, remedy)
    rows = rows._with(time=ahead.ravel())
    if rows.covariates is None or past.covariates is None or not transition._n_covariates:
        return rows
    table = decoded(rows.covariates, rows.covariate_levels).astype(object)
    held = decoded(past.covariates[lasts], past.covariate_levels)
    places = rows.bounds[1:, None] - steps - 1
    table[places, _columns(transition, rows)] = held[:, _columns(transition, past)]
    covariates, levels = coded(table)
    return rows._with(covariates=covariates.astype(np.float64), covariate_levels=levels)


def predicted(model: BaseModel, dataset: MemoryDataset) -> Floats:
    """P(state at t | rows before t), in the order of the values, even if some entries are exact."""
    weights, data = dataset.rows(model, Job.PREDICT), dataset.data
    if not model._transition._has_densities:
        return weights
    beliefs = dataset.rows(model, Job.FILTER)
    later = np.setdiff1d(np.arange(len(weights)), data.bounds, assume_unique=True)
    for rows, logs in model._transition._as_probabilities()._log_matrices(data, later):
        weights[rows] = np.einsum("ti,tij->tj", beliefs[rows - 1], np.exp(logs))
    return weights


def smooth_at(model: BaseModel, data: Data, times: ArrayLike) -> Floats:
    transition = continuous(model, "smooth_at")
    dataset = MemoryDataset(model, model._matched(data)._with(weights=None))
    data, states = dataset.data, model.n_states
    assert data.time is not None
    given = _for_each_sequence(times, len(data))
    check_memory("the work", (given.size + len(data.values) * states, states))
    owners, moments = np.arange(len(data)).repeat(given.shape[1]), given.ravel()
    rows = _latest_rows(data, owners, moments, transition.unit)
    found = np.full((given.size, states), np.nan)

    smoothed = dataset.rows(model, Job.SMOOTH)
    pairs = dataset.rows(model, Job.PAIRWISE).reshape(-1, states, states)
    encoded, regressors = transition._encode(data), transition.read(data)
    size, plain = _BLOCK // states**2 + 1, transition._as_probabilities()
    begun = np.flatnonzero(rows >= data.bounds[owners])
    for block in np.split(begun, range(size, len(begun), size)):
        starts, is_last = rows[block], rows[block] + 1 == data.bounds[owners[block] + 1]
        lengths = elapsed(data.time[starts], moments[block], transition.unit)
        until = np.column_stack([regressors[starts], lengths, np.zeros(len(block))])
        onward = np.exp(plain._log_matrices_of(until[is_last]))
        found[block[is_last]] = np.einsum("ti,tij->tj", smoothed[starts[is_last]], onward)
        block, starts = block[~is_last], starts[~is_last]
        xi = pairs[starts - owners[block]]
        found[block] = _bridged(transition, xi, until[~is_last], encoded[starts + 1])
    found = found.reshape(*given.shape, states)
    return found if len(data) > 1 else found[0]


def _bridged(transition: ContinuousTransition, xi: Floats, until: Floats, whole: Floats) -> Floats:
    """P(state at a moment), from ξ and the encoded rows for its interval and the part before it."""
    rest = whole.copy()
    rest[:, -2] = np.maximum(whole[:, -2] - until[:, -2], 0)
    before, after, across = map(transition._log_matrices_of, (until, rest, whole))
    across = np.where(xi > 0, across, np.inf)
    shares = np.empty(xi.shape[:2])
    for k in range(transition.n_states):
        through = np.exp(before[:, :, k, None] + after[:, None, k] - across)
        shares[:, k] = (xi * through).sum((1, 2))
    return shares


def prevalence(model: BaseModel, data: Data, times: ArrayLike | None = None) -> Prevalence:
    """What the data show and what the model expects.

    A sequence counts as in the decoded state of its latest row. The observed shares are carried
    from each time to the next by the moves of the sequences that are followed through both, as in
    Aalen and Johansen's estimate, so they allow for those that drop out. The expected shares start
    from each sequence's first state, and hold its first covariates.
    """
    transition = continuous(model, "prevalence")
    dataset = MemoryDataset(model, data)
    data, states = dataset.data, model.n_states
    assert data.time is not None
    firsts, lasts = data.bounds[:-1], data.bounds[1:] - 1
    ages = elapsed(data.time[firsts].repeat(data.lengths), data.time, transition.unit)
    if times is None:
        grid = np.linspace(0, np.quantile(ages[lasts], 0.9), 25)
    else:
        grid = np.union1d(0, in_units(as_times("times", times), transition.unit))
        require("times", grid, grid >= 0, "count them from each sequence's first row")
    path, aged = dataset.rows(model, Job.DECODE).astype(np.int64), data._with(time=ages)
    weights = np.ones(len(data)) if data.weights is None else data.weights
    is_absorbed = transition.free.sum(1)[path[lasts]] == 0

    observed, before = np.empty((len(grid), states)), path[firsts]
    shares = np.bincount(before, weights, states) / weights.sum()
    for place, moment in enumerate(grid):
        now = path[_latest_rows(aged, np.arange(len(data)), np.full(len(data), moment), None)]
        followed = weights * (is_absorbed | (ages[lasts] >= moment))
        moves = np.bincount(before * states + now, followed, states**2).reshape(states, states)
        moves = moves + np.diag(~moves.any(1))
        observed[place] = shares = shares @ (moves / moves.sum(1, keepdims=True))
        before = now

    groups, members = np.unique(transition.read(data)[firsts], axis=0, return_inverse=True)
    starts = np.zeros((len(groups), states))
    np.add.at(starts, (members.ravel(), path[firsts]), weights / weights.sum())
    expected, plain = np.empty(observed.shape), transition._as_probabilities()
    rows = np.column_stack([groups, np.zeros((len(groups), 2))])
    for place, moment in enumerate(grid):
        rows[:, -2] = moment
        expected[place] = np.einsum("gi,gij->j", starts, np.exp(plain._log_matrices_of(rows)))
    return Prevalence(grid, observed, expected)


def _for_each_sequence(times: ArrayLike, count: int) -> np.ndarray:
    """With shape (sequences, times)."""
    given = np.atleast_2d(as_times("times", times))
    if given.ndim > 2 or len(given) not in (1, count) or not given.size:
        remedy = f"give a list of times, or one for each of the {count:,} sequences"
        raise ValueError(f"times has shape {np.shape(times)}; {remedy}")
    return np.broadcast_to(given, (count, given.shape[1]))


def _latest_rows(
    data: Sequences, owners: Integers, times: np.ndarray, unit: str | None
) -> Integers:
    """In the owner of each time, the last row that is no later; else the row before its first."""
    assert data.time is not None
    low, high = data.bounds[owners] - 1, data.bounds[owners + 1]
    while (is_open := high - low > 1).any():
        middle = (low + high) // 2
        is_past = elapsed(data.time[middle], times, unit) >= 0
        low, high = (
            np.where(is_open & is_past, middle, low),
            np.where(is_open & ~is_past, middle, high),
        )
    return low


def _columns(transition: ContinuousTransition, data: Sequences) -> list[int]:
    """Where the data have the transition's covariates."""
    names, count = transition.covariates, transition._n_covariates
    if not (names and data.covariate_names):
        return list(range(count))
    if absent := [name for name in names if name not in data.covariate_names]:
        raise ValueError(f"the rates need the covariate {absent[0]!r}; add it to covariates")
    return [data.covariate_names.index(name) for name in names]
