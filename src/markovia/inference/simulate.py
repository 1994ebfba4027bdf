"""What a model does by itself, without data."""

from typing import Any

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, Seed, as_count, as_generator, check_memory
from markovia.datasets.base import first_rows
from markovia.emissions import Poisson
from markovia.emissions.covariates import picked
from markovia.errors import ImpossibleDataError
from markovia.inference.sampled_paths import sample_paths
from markovia.inference.times import continuous, count_steps
from markovia.sequences import Sequences, as_sequences
from markovia.sequences.coercion import count_rows_in, with_covariates
from markovia.transitions import SemiMarkov
from markovia.transitions.stationary import stationary as long_run


def blank_rows(model: BaseModel, rows: int, covariates: Any) -> Sequences:
    """Missing rows with these covariates: one row for each, or a single row for all."""
    if covariates is None:
        return as_sequences(np.full(rows, np.nan))
    return with_covariates(covariates, model.covariates, rows)


def sample(
    model: BaseModel, n: int | None, covariates: Any, rng: Seed, times: Any = None
) -> tuple[np.ndarray, Integers]:
    n = as_count("n", count_steps("n", n, times), 1)
    check_memory("the sample", (3 * n,), "ask for fewer rows")
    model = model._with(_transition=model._transition._as_probabilities())
    rng = as_generator(rng)
    given = blank_rows(model, n, covariates)
    if times is not None:
        continuous(model, "times")
        given = given._with()._date(times)
    states = _walk(model, given, rng) if model.final is None else _walk_to_end(model, given, rng)
    rows = model.emission.sample(states, emission_covariates(model, given), rng)
    if model._constants:
        rows = with_constants(model, rows.reshape(n, -1)).reshape(rows.shape)
    return rows, states


def first_probabilities(model: BaseModel, data: Sequences) -> Floats:
    """P(first state) for each sequence, or one row for all."""
    initial = model._initial
    return np.exp(initial._log_starts(first_rows(data))) if initial._varies else model.initial[None]


def _walk(model: BaseModel, given: Sequences, rng: np.random.Generator) -> Integers:
    uniforms = rng.random(n := len(given.values))
    states = simplex.walk(first_probabilities(model, given)[None], 0, uniforms[:1]).repeat(n)
    if isinstance(model._transition, SemiMarkov):
        return model._transition._walk(states[0], n, rng)
    for block, logs in model._transition._log_matrices(given, np.arange(1, n)):
        if len(block):
            own = slice(block[0], block[-1] + 1)
            states[own] = simplex.walk(np.exp(logs), states[block[0] - 1], uniforms[own])
    return states


def _walk_to_end(model: BaseModel, given: Sequences, rng: np.random.Generator) -> Integers:
    """A draw from the posterior given nothing but the length. Any emission serves missing rows."""
    chain = model._with(_emission=Poisson(np.ones(model.n_states)), columns=None, _constants={})
    try:
        return sample_paths(chain, given, 1, rng)[0]
    except ImpossibleDataError:
        count = len(given.values)
        raise ValueError(f"no path can end after {count:,} rows; choose another n") from None


def with_constants(model: BaseModel, table: np.ndarray) -> np.ndarray:
    """Fill in, along the last axis, the columns that never varied in the fit.

    Their spread in the emission is a convention, at which they add nothing to a likelihood.
    """
    for column in model._constants.keys() & range(table.shape[-1]):
        table[..., column] = model._constants[column]
    return table


def emission_covariates(model: BaseModel, data: Sequences) -> Floats | None:
    """The covariates that the emission names, or else all of them."""
    names = model._emission.covariates
    return picked(data, names) if names else data.numeric_covariates


def stationary(model: BaseModel, covariates: Any) -> Floats:
    transition = model._transition
    if transition._end_probabilities is not None:
        raise ValueError("a chain that ends has no long run; see mean_stays and time_to instead")
    if not transition._varies_by_row:
        return long_run(transition._weights)
    if covariates is None and transition._n_covariates:
        raise ValueError("the transition depends on covariates; give their values in covariates=")
    count = count_rows_in(covariates, transition._n_covariates)
    rows = blank_rows(model, count or 1, covariates)
    shares = np.array([long_run(matrix) for matrix in matrices_at(model, rows)])
    return shares if count else shares[0]


def matrices_at(model: BaseModel, data: Sequences) -> Floats:
    """The transition into each row, or one for all, with shape (any, K, K)."""
    blocks = model._transition._as_probabilities()._log_matrices(data, np.arange(len(data.values)))
    return np.exp(np.concatenate([logs for _, logs in blocks]))
