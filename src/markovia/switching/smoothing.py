"""Kim's smoother: a Rauch-Tung-Striebel step for each pair of modes, then a merge."""

import math

import numpy as np

from markovia.checks import Floats
from markovia.engine.compiler import compiled, inline
from markovia.switching.arrays import (
    Maps,
    Mixture,
    Parameters,
    Scratch,
    Summary,
    new_mixture,
    new_scratch,
    new_summary,
)
from markovia.switching.gaussians import correct_mean, measure_terms, merge, normalise, transform
from markovia.switching.matrices import (
    ROUNDING,
    add_sandwich,
    clear,
    copy_matrix,
    copy_vector,
    multiply,
    reach,
    whiten,
)


def run_smoother(parameters: Parameters, history: Mixture) -> Summary:
    """Turn each row's filtered mixture into its smoothed one, in place, and merge them."""
    rows, n_modes, size = history.means.shape
    summary = new_summary(rows, n_modes, size)
    room = np.zeros(n_modes), new_mixture(n_modes, size), new_scratch(parameters.dynamics)
    _smooth(parameters.log_transition, parameters.dynamics, history, summary, *room)
    if not (np.isfinite(summary.means).all() and np.isfinite(summary.covariances).all()):
        raise ValueError(
            "the smoother overflowed, because dynamics with little process_noise magnify its "
            "errors on the way back; add process_noise, or use filter"
        )
    return summary


@compiled
def _smooth(
    log_transition: Floats,
    dynamics: Maps,
    history: Mixture,
    summary: Summary,
    log_ratios: Floats,
    targets: Mixture,
    scratch: Scratch,
) -> None:
    rows, n_modes = history.log_weights.shape
    for t in range(rows - 1, -1, -1):
        log_weights = history.log_weights[t]
        means, covariances = history.means[t], history.covariances[t]
        weights = summary.mode_probabilities[t]
        if t < rows - 1:
            # A mode's smoothed probability at t + 1, over the one predicted from t.
            for j in range(n_modes):
                log_ratios[j] = history.log_weights[t + 1, j]
                if log_ratios[j] > -math.inf:
                    for i in range(n_modes):
                        targets.log_weights[i] = log_weights[i] + log_transition[i, j]
                    log_ratios[j] -= normalise(targets.log_weights, weights)[0]
            for i in range(n_modes):
                for j in range(n_modes):
                    targets.log_weights[j] = log_weights[i] + log_transition[i, j] + log_ratios[j]
                    if targets.log_weights[j] > -math.inf:
                        mean, covariance = targets.means[j], targets.covariances[j]
                        copy_vector(means[i], mean)
                        copy_matrix(covariances[i], covariance)
                        later = history.means[t + 1, j], history.covariances[t + 1, j]
                        _step_back(dynamics, j, later[0], later[1], mean, covariance, scratch)
                log_weights[i] = merge(
                    targets.log_weights,
                    targets.means,
                    targets.covariances,
                    weights,
                    means[i],
                    covariances[i],
                )
        merge(log_weights, means, covariances, weights, summary.means[t], summary.covariances[t])


@inline
def _step_back(
    dynamics: Maps,
    mode: int,
    later_mean: Floats,
    later_covariance: Floats,
    mean: Floats,
    covariance: Floats,
    scratch: Scratch,
) -> None:
    """Revise a filtered Gaussian, in place, in the light of the next row's smoothed one."""
    error, change, cross = scratch.mean, scratch.covariance, scratch.cross
    scale, whitener, whitened_cross = scratch.scale, scratch.whitener, scratch.whitened_cross
    size, gain, half, whitened = len(mean), scratch.gain, scratch.half, scratch.square
    transform(dynamics, mode, mean, covariance, error, change, cross)
    measure_terms(dynamics, mode, covariance, scale)
    for a in range(size):
        scale[a] += math.sqrt(ROUNDING) * abs(error[a])  # merging rounded means leaves a spread
    whiten(change, scale, whitener)
    for a in range(size):
        error[a] = later_mean[a] - error[a]
        for b in range(size):
            change[a, b] = later_covariance[a, b] - change[a, b]
    multiply(whitener, cross, whitened_cross)
    correct_mean(mean, error, whitener, whitened_cross)
    clear(whitened)
    add_sandwich(whitener, change, half, whitened)
    for a in range(size):
        for b in range(size):
            gain[a, b] = whitened_cross[b, a]
            # Where the filter's variance died away, each step back would magnify rounding error.
            noise = ROUNDING * reach(whitener, a, scale) * reach(whitener, b, scale)
            if abs(whitened[a, b]) < noise:
                whitened[a, b] = 0.0
    add_sandwich(gain, whitened, half, covariance)
    for a in range(size):
        covariance[a, a] = max(covariance[a, a], 0.0)
