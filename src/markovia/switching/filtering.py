"""The IMM and GPB2 filters, which differ in whether they merge before or after a Kalman step."""

import math
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, check_choice
from markovia.engine.primitives.compiler import compiled, inline
from markovia.switching.arrays import Maps, Mixture, Parameters, Scratch, Summary
from markovia.switching.gaussians import merge, transform, update
from markovia.switching.matrices import copy_matrix, copy_vector
from markovia.switching.twin import first_artefact

METHODS = ("gpb2", "imm")

# The belief of a system, of any twin, and of any check by GPB2. It is empty before the first row.
Progress = tuple[Mixture, ...]
_Kept = tuple[Summary, Mixture]  # room for the estimates and for the history


class Pass(NamedTuple):
    """The results of one run of a filter."""

    log_densities: Floats
    summary: Summary
    history: Mixture
    progress: Progress


def run_filter(
    parameters: Parameters,
    y: Floats,
    method: str,
    *,
    progress: Progress = (),
    keep_summary: bool = False,
    keep_history: bool = False,
    name: str = "y",
) -> Pass:
    """Filter `y`, (rows, p), from the start or onwards from `progress`, which is not changed.

    The merged estimates and the mixtures behind them are kept for every row only on request.
    """
    check_choice("method", method, METHODS)
    rows, shape = len(y), parameters.start.means.shape
    history = Mixture.zeros(rows if keep_history else 0, *shape)
    summary = Summary.zeros(rows if keep_summary else 1, *shape)
    belief, log_densities = _advance(parameters, y, method, progress[:1], (summary, history))
    beliefs = [belief]
    if parameters.twin:
        unkept = Summary.zeros(1, *shape), Mixture.zeros(0, *shape)
        other, repeated = _advance(parameters.twin, y, method, progress[1:2], unkept)
        beliefs.append(other)
        if (row := first_artefact(log_densities, repeated)) < len(log_densities):
            raise ValueError(_no_density(f"the system predicts row {row} of {name}"))
        if method == "imm":  # by mixing the modes first, it gives a variance to rows that have none
            beliefs += run_filter(parameters, y, "gpb2", progress=progress[2:], name=name).progress
    if len(log_densities) < rows:
        raise ValueError(_explain(belief, f"row {len(log_densities)} of {name}"))
    return Pass(log_densities, summary, history, tuple(beliefs) if rows else progress)


def _advance(
    parameters: Parameters, y: Floats, method: str, progress: Progress, kept: _Kept
) -> tuple[Mixture, Floats]:
    """The new belief, and the log densities of the rows before any that failed."""
    start, log_transition, dynamics, sensors, _ = parameters
    belief = Mixture(*(part.copy() for part in (progress[0] if progress else start)))
    log_densities, shape = np.zeros(len(y)), start.means.shape
    room = Mixture.zeros(*shape), Mixture.zeros(*shape), Scratch.for_maps(sensors)
    task = log_transition, dynamics, sensors, y, method == "imm", not progress
    outputs = belief, log_densities, *kept
    rows = _filter(*task, *outputs, *room)
    return belief, log_densities[:rows]


def _no_density(prediction: str) -> str:
    return (
        f"{prediction} with a singular covariance, so the row has no density; add "
        "observation_noise, drop a column that others determine, or reduce a start_covariance so "
        "vast that the noise is lost in rounding"
    )


def _explain(belief: Mixture, place: str) -> str:
    if (singular := np.isposinf(belief.log_weights)).any():
        return _no_density(f"mode {singular.argmax()} predicts {place}")
    return (
        f"the filter overflowed at {place}; look for a wild value there (write a missing one as "
        "NaN), or for dynamics that explode while nothing observes them"
    )


@compiled
def _filter(
    log_transition: Floats,
    dynamics: Maps,
    sensors: Maps,
    y: Floats,
    merge_first: bool,
    at_start: bool,
    belief: Mixture,
    log_densities: Floats,
    summary: Summary,
    history: Mixture,
    previous: Mixture,
    branches: Mixture,
    scratch: Scratch,
) -> int:
    """Advance `belief` through `y`. Returns the row that failed, or else the number of rows."""
    log_weights, means, covariances = belief
    old_weights, old_means, old_covariances = previous
    branch_weights, branch_means, branch_covariances = branches
    sources = Mixture(branch_weights, old_means, old_covariances)
    n_modes = len(log_weights)
    unused = scratch.square
    for t in range(len(y)):
        first = at_start and t == 0
        slot = min(t, len(summary.means) - 1)
        weights = summary.mode_probabilities[slot]
        _copy(belief, old_weights, old_means, old_covariances)
        for j in range(n_modes):
            mean, covariance = means[j], covariances[j]
            for i in range(n_modes):
                branch_weights[i] = old_weights[i] + log_transition[i, j]
            if not (merge_first or first):
                for i in range(n_modes):
                    if branch_weights[i] > -math.inf:
                        x, v = branch_means[i], branch_covariances[i]
                        transform(dynamics, j, old_means[i], old_covariances[i], x, v, unused)
                        branch_weights[i] += update(sensors, j, y[t], x, v, scratch)
                log_weights[j] = merge(branches, weights, mean, covariance)
                continue
            if not first:
                mixed_mean, mixed_covariance = branch_means[j], branch_covariances[j]
                log_weights[j] = merge(sources, weights, mixed_mean, mixed_covariance)
                transform(dynamics, j, mixed_mean, mixed_covariance, mean, covariance, unused)
            if log_weights[j] > -math.inf:
                log_weights[j] += update(sensors, j, y[t], mean, covariance, scratch)
        mean, covariance = summary.means[slot], summary.covariances[slot]
        log_densities[t] = merge(belief, weights, mean, covariance)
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
