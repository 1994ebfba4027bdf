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
    ways: Mixture,
    scratch: Scratch,
) -> int:
    """Advance `belief` through `y`. Returns the row that failed, or else the number of rows.

    Each way into a mode takes a Kalman step, and the results merge. IMM, by merging first, leaves
    one way; so does the first row, which each mode enters from its own start.
    """
    _, log_transition, dynamics, sensors = parameters
    log_weights, means, covariances = belief
    old_weights, old_means, old_covariances = previous
    way_weights, way_means, way_covariances = ways
    n_modes = len(log_weights)
    for t in range(len(y)):
        first, slot = at_start and t == 0, min(t, len(summary.means) - 1)
        weights = summary.mode_probabilities[slot]
        _copy(belief, old_weights, old_means, old_covariances)
        for j in range(n_modes):
            mean, covariance = means[j], covariances[j]
            for i in range(n_modes):
                way_weights[i] = old_weights[i] + log_transition[i, j]
            if merge_first and not first:
                log_weights[j] = merge(
                    way_weights, old_means, old_covariances, weights, mean, covariance
                )
            for i in range(n_modes):
                source = old_means[i], old_covariances[i]
                if merge_first or first:
                    source = mean, covariance
                    way_weights[i] = log_weights[j] if i == j else -math.inf
                if way_weights[i] > -math.inf:
                    state, spread = way_means[i], way_covariances[i]
                    if first:
                        copy_vector(mean, state)
                        copy_matrix(covariance, spread)
                    else:
                        transform(dynamics, j, source[0], source[1], state, spread, scratch.square)
                    way_weights[i] += update(sensors, j, y[t], state, spread, scratch)
            log_weights[j] = merge(
                way_weights, way_means, way_covariances, weights, mean, covariance
            )
        mean, covariance = summary.means[slot], summary.covariances[slot]
        log_densities[t] = merge(log_weights, means, covariances, weights, mean, covariance)
        if not (math.isfinite(log_densities[t]) and _is_finite(mean, covariance)):
            return t
        for j in range(n_modes):
            log_weights[j] -= log_densities[t]
        if len(history.means):
            _copy(belief, history.log_weights[t], history.means[t], history.covariances[t])
    return len(y)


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
