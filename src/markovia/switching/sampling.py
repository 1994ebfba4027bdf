"""Simulation of modes, states and observations."""

import numpy as np

from markovia.checks import Floats, Integers, as_count, as_generator, check_memory
from markovia.engine.primitives.compiler import compiled, inline
from markovia.switching.arrays import Maps, Parameters
from markovia.switching.inputs import correlations
from markovia.switching.matrices import ROUNDING, dot
from markovia.switching.results import Sample


def run_sampler(parameters: Parameters, n: int, rng: int | np.random.Generator | None) -> Sample:
    """Draw `n` rows."""
    n = as_count("n", n, 0)
    start, log_transition, dynamics, sensors, _ = parameters
    _, p, size = sensors.matrices.shape
    check_memory("the sample", (n, 2 * (p + size + 1)), "ask for fewer rows")
    rng = as_generator(rng)
    cumulative = np.exp(np.vstack([log_transition, start.log_weights])).cumsum(1)
    cumulative /= cumulative[:, -1:]  # ends on exactly 1, so no draw passes the last possible mode
    beginning = Maps(np.zeros_like(start.covariances), start.means, start.covariances)
    maps = _factorised(beginning), _factorised(dynamics), _factorised(sensors)
    draws = rng.random(n), rng.standard_normal((n, size)), rng.standard_normal((n, p))
    sample = Sample(np.zeros((n, p)), np.zeros((n, size)), np.zeros(n, np.int64))
    _simulate(cumulative, *maps, *draws, *sample)
    finite = np.isfinite(sample.observations).all(1)
    if not finite.all():
        row = np.argmin(finite)
        raise ValueError(f"the sample overflowed at row {row}; lower n or use stable dynamics")
    return sample


def _factorised(maps: Maps) -> Maps:
    """The maps with each noise covariance, even a singular one, replaced by a square root L."""
    scaled, deviations = correlations(maps.noises)
    values, vectors = np.linalg.eigh(scaled)
    values[values < ROUNDING] = 0
    roots = deviations[..., None] * vectors * np.sqrt(values)[..., None, :]
    return maps._replace(noises=np.ascontiguousarray(roots))


@compiled
def _simulate(
    cumulative: Floats,
    beginning: Maps,
    dynamics: Maps,
    sensors: Maps,
    uniforms: Floats,
    shocks: Floats,
    errors: Floats,
    observations: Floats,
    states: Floats,
    modes: Integers,
) -> None:
    """The maps hold the roots of their noises, and `cumulative` ends with the initial row."""
    for t in range(len(modes)):
        source, mode = modes[t - 1] if t else len(cumulative) - 1, 0
        while cumulative[source, mode] <= uniforms[t]:
            mode += 1
        modes[t] = mode
        _draw(dynamics if t else beginning, mode, states[t - 1], shocks[t], states[t])
        _draw(sensors, mode, states[t], errors[t], observations[t])


@inline
def _draw(maps: Maps, mode: int, source: Floats, normals: Floats, out: Floats) -> None:
    matrix, root = maps.matrices[mode], maps.noises[mode]
    for a in range(len(out)):
        out[a] = dot(matrix, a, source) + maps.shifts[mode, a] + dot(root, a, normals)
