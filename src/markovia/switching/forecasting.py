"""Forecasts. Merging keeps means and covariances, so looking ahead adds no approximation."""

import numpy as np

from markovia.checks import Floats, as_count, check_memory
from markovia.engine.primitives.compiler import compiled
from markovia.switching.arrays import Maps, Mixture, Parameters, Summary
from markovia.switching.filtering import Progress, run_filter
from markovia.switching.gaussians import merge, transform
from markovia.switching.results import Forecast


def run_forecast(parameters: Parameters, progress: Progress, steps: int) -> Forecast:
    """Look `steps` rows past `progress`, or at the first rows if there is none."""
    steps = as_count("steps", steps, 1)
    n_modes, p, n = parameters.sensors.matrices.shape
    check_memory("the forecast", (steps, n_modes + 1, n * n + p * p), "ask for fewer steps")
    unseen = np.full((steps, p), np.nan)
    kept = {"keep_summary": True, "keep_history": True}
    ahead = run_filter(parameters, unseen, "imm", progress=progress, name="the forecast", **kept)
    observed = Summary.zeros(steps, n_modes, p)
    room = Mixture.zeros(n_modes, p), np.zeros((p, n))
    _observe(parameters.sensors, ahead.history, observed, *room)
    return Forecast(*ahead.summary, observed.means, observed.covariances)


@compiled
def _observe(sensors: Maps, states: Mixture, out: Summary, images: Mixture, cross: Floats) -> None:
    _, means, covariances = images
    for t in range(len(out.means)):
        for j in range(len(means)):
            mean, covariance = states.means[t, j], states.covariances[t, j]
            transform(sensors, j, mean, covariance, means[j], covariances[j], cross)
        mixture = Mixture(states.log_weights[t], means, covariances)
        merge(mixture, out.mode_probabilities[t], out.means[t], out.covariances[t])
