"""The IMM and GPB2 filters, which differ in whether they merge before or after a Kalman step."""

import math
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, check_choice
from markovia.engine.compiler import compiled, inline
from markovia.switching.arrays import (
    Mixture,
    Parameters,
    Scratch,
    Summary,
    new_mixture,
    new_scratch,
    new_summary,
)
from markovia.switching.gaussians import merge, transform, update
from markovia.switching.matrices import copy_matrix, copy_vector

METHODS = ("gpb2", "imm")


class Pass(NamedTuple):
    """What a filter leaves. `belief` is None for as long as it has seen no row."""

    log_densities: Floats
    summary: Summary
    history: Mixture
    belief: Mixture | None


def run_filter(
    parameters: Parameters,
    y: Floats,
    method: str,
    *,
    belief: Mixture | None = None,
    keep_summary: bool = False,
    keep_history: bool = False,
    name: str = "y",
) -> Pass:
    """Filter `y`, (rows, p), from the start or onwards from `belief`, which is not changed.

    The merged estimates and the mixtures behind them are kept for every row only on request.
    """
    check_choice("method", method, METHODS)
    rows, shape = len(y), parameters.start.means.shape
    history = new_mixture(rows if keep_history else 0, *shape)
    summary = new_summary(rows if keep_summary else 1, *shape)
    log_densities = np.zeros(rows)
    current = Mixture(*(part.copy() for part in belief or parameters.start))
    room = new_mixture(*shape), new_mixture(*shape), new_scratch(parameters.sensors)
    outputs = current, log_densities, summary, history
    row = _filter(parameters, y, method == "imm", belief is None, *outputs, *room)
    if row < rows:
        raise ValueError(_explain(current, f"row {row} of {name}"))
    return Pass(log_densities, summary, history, current if rows else belief)


def _explain(belief: Mixture, place: str) -> str:
    if np.isposinf(belief.log_weights).any():
        mode = np.argmax(np.isposinf(belief.log_weights))
        return (
            f"mode {mode} predicts {place} with a singular covariance, so the row has no density; "
            "add observation_noise, drop a column that others determine, or reduce a "
            "start_covariance so vast that the noise is lost in rounding"
        )
    return (
        f"the filter overflowed at {place}; look for a wild value there (write a missing one as "
        "NaN), or for dynamics that explode while nothing observes them"
    )


@compiled
def _filter(
    parameters: Parameters,
    y: Floats,
    merge_first: bool,
    at_start: bool,
    belief: Mixture,
    log_densities: Floats,
    summary: Summary,
    history: Mixture,
    previous: Mixture,
    sources: Mixture,
    scratch: Scratch,
) -> int:
    """Advance `belief` through `y`. Returns the row that failed, or else the number of rows."""
    log_weights, means, covariances = belief
    for t in range(len(y)):
        last = min(t, len(summary.means) - 1)
        weights, row = summary.mode_probabilities[last], y[t]
        _copy(belief, previous.log_weights, previous.means, previous.covariances)
        for j in range(len(log_weights)):
            mean, covariance = means[j], covariances[j]
            if at_start and t == 0:
                if log_weights[j] > -math.inf:
                    log_weights[j] += update(parameters.sensors, j, row, mean, covariance, scratch)
                continue
            for i in range(len(log_weights)):
                sources.log_weights[i] = previous.log_weights[i] + parameters.log_transition[i, j]
            step = parameters, j, row, previous, sources, weights, mean, covariance, scratch
            log_weights[j] = _imm_step(*step) if merge_first else _gpb2_step(*step)
        mean, covariance = summary.means[last], summary.covariances[last]
        log_densities[t] = merge(log_weights, means, covariances, weights, mean, covariance)
        if not (math.isfinite(log_densities[t]) and _is_finite(mean, covariance)):
            return t
        for j in range(len(log_weights)):
            log_weights[j] -= log_densities[t]
        if len(history.means):
            _copy(belief, history.log_weights[t], history.means[t], history.covariances[t])
    return len(y)


@inline
def _imm_step(
    parameters: Parameters,
    mode: int,
    y: Floats,
    previous: Mixture,
    sources: Mixture,
    weights: Floats,
    mean: Floats,
    covariance: Floats,
    scratch: Scratch,
) -> float:
    """Merge the ways into a mode, then take one Kalman step. Returns the mode's log weight."""
    mixed = sources.means[0], sources.covariances[0]
    log_weight = merge(sources.log_weights, previous.means, previous.covariances, weights, *mixed)
    if log_weight == -math.inf:
        return log_weight
    transform(parameters.dynamics, mode, mixed[0], mixed[1], mean, covariance, scratch.square)
    return log_weight + update(parameters.sensors, mode, y, mean, covariance, scratch)


@inline
def _gpb2_step(
    parameters: Parameters,
    mode: int,
    y: Floats,
    previous: Mixture,
    sources: Mixture,
    weights: Floats,
    mean: Floats,
    covariance: Floats,
    scratch: Scratch,
) -> float:
    """Take a Kalman step along each way into a mode, then merge. Returns its log weight."""
    for i in range(len(weights)):
        if sources.log_weights[i] > -math.inf:
            old = previous.means[i], previous.covariances[i]
            new = sources.means[i], sources.covariances[i]
            transform(parameters.dynamics, mode, old[0], old[1], new[0], new[1], scratch.square)
            sources.log_weights[i] += update(parameters.sensors, mode, y, new[0], new[1], scratch)
    return merge(sources.log_weights, sources.means, sources.covariances, weights, mean, covariance)


@inline
def _copy(source: Mixture, log_weights: Floats, means: Floats, covariances: Floats) -> None:
    copy_vector(source.log_weights, log_weights)
    copy_matrix(source.means, means)
    for j in range(len(log_weights)):
        copy_matrix(source.covariances[j], covariances[j])


@inline
def _is_finite(mean: Floats, covariance: Floats) -> bool:
    total = 0.0
    for a in range(len(mean)):
        total += mean[a] + covariance[a, a]
    return math.isfinite(total)
