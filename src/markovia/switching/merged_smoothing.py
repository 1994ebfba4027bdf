"""A smoother that merges the modes first, and so cannot diverge.

It regresses each row's state on the next one under their joint filtered distribution. In units of
standard deviations a regression never magnifies, and its covariances stay positive semidefinite.
"""

import math

import numpy as np

from markovia.checks import Floats
from markovia.engine.primitives.compiler import compiled
from markovia.switching.arrays import Maps, Mixture, Parameters, Scratch, Summary
from markovia.switching.filtering import run_filter
from markovia.switching.gaussians import merge, revise, transform


def smooth_merged(parameters: Parameters, y: Floats, method: str) -> tuple[Floats, Floats]:
    """The smoothed means, (rows, n), and covariances, (rows, n, n)."""
    run = run_filter(parameters, y, method, keep_summary=True, keep_history=True)
    matrices, shifts, noises = parameters.dynamics
    n_modes, size = shifts.shape
    # These maps take a state to the next state followed by itself.
    both = Maps(
        np.concatenate([matrices, [np.eye(size)] * n_modes], axis=1),
        np.pad(shifts, [(0, 0), (0, size)]),
        np.pad(noises, [(0, 0), (0, size), (0, size)]),
    )
    pairs = Mixture.zeros(n_modes**2, 2 * size)
    room = np.zeros(n_modes**2), Scratch.for_maps(both), Scratch.for_maps(parameters.dynamics)
    _smooth(parameters.log_transition, both, run.history, run.summary, pairs, *room)
    return run.summary.means, run.summary.covariances


@compiled
def _smooth(
    log_transition: Floats,
    both: Maps,
    history: Mixture,
    summary: Summary,
    pairs: Mixture,
    weights: Floats,
    joint: Scratch,
    scratch: Scratch,
) -> None:
    """Turn the filtered moments in `summary` into smoothed ones."""
    rows, n_modes, size = history.means.shape
    _, means, covariances = summary
    log_weights, pair_means, pair_covariances = pairs
    for t in range(rows - 2, -1, -1):
        for pair in range(n_modes**2):
            i, j = divmod(pair, n_modes)
            log_weights[pair] = history.log_weights[t, i] + log_transition[i, j]
            image = pair_means[pair], pair_covariances[pair], joint.cross
            transform(both, j, history.means[t, i], history.covariances[t, i], *image)
        merge(pairs, weights, joint.mean, joint.covariance)
        for a in range(size):
            scratch.mean[a] = joint.mean[a]
            scratch.scale[a] = math.sqrt(abs(joint.covariance[a, a]))
            for b in range(size):
                scratch.covariance[a, b] = joint.covariance[a, b]
                scratch.cross[a, b] = joint.covariance[a, size + b]
        revise(means[t], covariances[t], means[t + 1], covariances[t + 1], scratch)
