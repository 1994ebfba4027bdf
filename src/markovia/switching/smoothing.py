"""Kim's smoother: a Rauch-Tung-Striebel step for each pair of modes, then a merge."""

import math

import numpy as np

from markovia.checks import Floats
from markovia.engine.primitives.compiler import compiled
from markovia.switching.arrays import Maps, Mixture, Parameters, Scratch, Summary
from markovia.switching.filtering import run_filter
from markovia.switching.gaussians import measure_terms, merge, normalise, revise, transform
from markovia.switching.matrices import ROUNDING, copy_matrix, copy_vector
from markovia.switching.merged_smoothing import smooth_merged

_DIVERGED = 10  # times the widest filtered variance; on Lam's GNP data Kim's smoother reaches 6.3


def run_smoother(parameters: Parameters, y: Floats, method: str) -> tuple[Floats, Summary, str]:
    """Filter and then smooth. Returns the log densities, the estimates and the smoother's name.

    Kim's smoother compares each pair's prediction with an estimate that all pairs share. With
    little process noise it magnifies that mismatch at every step, and the merged smoother, which
    cannot, supplies the states instead. The mode probabilities never depend on the states.
    """
    run = run_filter(parameters, y, method, keep_history=True)
    rows, n_modes, size = run.history.means.shape
    summary = Summary.zeros(rows, n_modes, size)
    means, variances = run.history.means.copy(), _variances(run.history.covariances)
    room = np.zeros(n_modes), Mixture.zeros(n_modes, size), Scratch.for_maps(parameters.dynamics)
    _smooth(parameters.log_transition, parameters.dynamics, run.history, summary, *room)
    limits = _variance_limits(summary.mode_probabilities, means, variances)
    name = "kim"
    if not (_variances(summary.covariances) <= limits).all():
        means, covariances = smooth_merged(parameters, y, method)
        summary, name = summary._replace(means=means, covariances=covariances), "merged"
    # Only now: within the pass, the steps back would magnify even this small a correction.
    diagonals = np.einsum("taa->ta", summary.covariances)
    np.maximum(diagonals, 0, out=diagonals)
    return run.log_densities, summary, name


def _variances(covariances: Floats) -> Floats:
    return abs(np.diagonal(covariances, axis1=-2, axis2=-1))


def _variance_limits(probabilities: Floats, means: Floats, variances: Floats) -> Floats:
    """What no smoothed variance should reach, given how wide the filter gets from each row on.

    The filter's moments are weighted by the smoothed `probabilities`, so that a mode which the
    later rows rule out does not raise the limit, however wide it is.
    """
    weights = probabilities[..., None]
    with np.errstate(over="ignore", invalid="ignore"):
        centre = (weights * means).sum(1, where=weights > 0, keepdims=True)
        squares = variances + (abs(means - centre) + ROUNDING * abs(means)) ** 2
        widths = (weights * squares).sum(1, where=weights > 0)
        return _DIVERGED * np.maximum.accumulate(widths[::-1])[::-1]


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
    """Turn each row's filtered mixture into its smoothed one, in place, and merge it."""
    rows, n_modes = history.log_weights.shape
    target_weights, target_means, target_covariances = targets
    predicted = scratch.mean, scratch.covariance, scratch.cross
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
                        target_weights[i] = log_weights[i] + log_transition[i, j]
                    log_ratios[j] -= normalise(target_weights, weights)[0]
            for i in range(n_modes):
                for j in range(n_modes):
                    target_weights[j] = log_weights[i] + log_transition[i, j] + log_ratios[j]
                    if target_weights[j] > -math.inf:
                        mean, covariance = target_means[j], target_covariances[j]
                        copy_vector(means[i], mean)
                        copy_matrix(covariances[i], covariance)
                        transform(dynamics, j, mean, covariance, *predicted)
                        measure_terms(dynamics, j, covariance, scratch.scale)
                        later_mean = history.means[t + 1, j]
                        revise(mean, covariance, later_mean, history.covariances[t + 1, j], scratch)
                log_weights[i] = merge(targets, weights, means[i], covariances[i])
        smoothed = Mixture(log_weights, means, covariances)
        merge(smoothed, weights, summary.means[t], summary.covariances[t])
