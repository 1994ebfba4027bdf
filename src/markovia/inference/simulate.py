"""What a model does by itself, without data."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, Seed, as_count, as_generator, check_memory
from markovia.sequences import Sequences, as_sequences
from markovia.sequences.arrays import as_array
from markovia.transitions.stationary import stationary as long_run


def blank_rows(model: BaseModel, rows: int, covariates: Any) -> Sequences:
    """Missing rows with these covariates: one row for each, or a single row for all."""
    if covariates is None:
        return as_sequences(np.full(rows, np.nan))
    names: tuple[Hashable, ...] | None
    if isinstance(covariates, dict):
        columns = np.broadcast_arrays(*map(np.atleast_1d, covariates.values()))
        table, names = np.stack(columns, 1), tuple(covariates)
    else:
        is_plain = isinstance(covariates, list | tuple | int | float)
        covariates = np.atleast_1d(covariates) if is_plain else covariates
        given = as_sequences(covariates, model.covariates or None)
        table, names = as_array("covariates", given.values), given.columns
    if table.ndim == 1 and len(table) != rows:
        table = table[None]
    if len(table) not in (1, rows):
        raise ValueError(f"covariates have {len(table)} rows; give them {rows}, or one for all")
    table = np.broadcast_to(table, (rows, *table.shape[1:]))
    return as_sequences(np.full(rows, np.nan), covariates=table)._with(covariate_names=names)


def sample(model: BaseModel, n: int, covariates: Any, rng: Seed) -> tuple[np.ndarray, Integers]:
    check_memory("the sample", (3 * as_count("n", n, 1),), "ask for fewer rows")
    rng = as_generator(rng)
    given, uniforms = blank_rows(model, n, covariates), rng.random(n)
    states = simplex.walk(model.initial[None, None], 0, uniforms[:1]).repeat(n)
    for block, logs in model._transition._log_matrices(given, np.arange(1, n)):
        if len(block):
            own = slice(block[0], block[-1] + 1)
            states[own] = simplex.walk(np.exp(logs), states[block[0] - 1], uniforms[own])
    rows = model.emission.sample(states, emission_covariates(model, given), rng)
    if model._constants:
        rows = with_constants(model, rows.reshape(n, -1)).reshape(rows.shape)
    return rows, states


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
    return data.covariate_table(names, len(names)) if names else data.covariates


def stationary(model: BaseModel, covariates: Any) -> Floats:
    transition = model._transition
    if not transition._varies:
        return long_run(model.transition)
    if covariates is None and transition._n_covariates:
        raise ValueError("the transition depends on covariates; give their values in covariates=")
    is_named = isinstance(covariates, dict)
    shape = np.broadcast(*covariates.values()).shape if is_named else np.shape(covariates)
    single = not shape or (shape == (transition._n_covariates,) and not is_named)
    rows = blank_rows(model, 1 if single else shape[0], covariates)
    shares = np.array([long_run(matrix) for matrix in matrices_at(model, rows)])
    return shares[0] if single else shares


def matrices_at(model: BaseModel, data: Sequences) -> Floats:
    """The transition into each row, or one for all, with shape (any, K, K)."""
    blocks = model._transition._log_matrices(data, np.arange(len(data.values)))
    return np.exp(np.concatenate([logs for _, logs in blocks]))
