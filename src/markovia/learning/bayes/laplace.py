"""The mode of a log density and its curvature there, from its values alone."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from markovia.checks import Floats

LogDensity = Callable[[Floats], float]

_STEP = 0.25  # in deviations, for second differences
_WORST = 1e6  # the fall that stands for an impossible point, where the optimiser needs a number
_LEAST_CURVATURE = 1e-4  # that one round of differences can tell from zero


def laplace(density: LogDensity, start: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """The mode, and axes: a matrix that turns standard normal numbers into offsets from it.

    No deviation is taken to be much longer than the `steps`. Nothing rests on the accuracy of this
    but the efficiency of the proposals that it shapes.
    """
    mode = _climb(density, start, np.diag(_deviations(density, start, steps)))
    axes = np.diag(_deviations(density, mode, steps))
    for _ in range(3):  # each round works along the axes of the last, so correlations cost nothing
        curvatures, directions = np.linalg.eigh(_curvature(density, mode, axes))
        curvatures = np.maximum(np.abs(curvatures), _LEAST_CURVATURE)
        axes = axes @ directions / np.sqrt(curvatures)
        axes *= _shortening(density, mode, axes)
        if curvatures.min() > 0.01:
            break
        mode = _climb(density, mode, axes)
    return mode, axes


def _climb(density: LogDensity, start: Floats, axes: Floats) -> Floats:
    from scipy.optimize import minimize

    level = density(start)

    def fall(offset: Floats) -> float:
        return min(level - density(start + axes @ offset), _WORST)

    options = {"eps": 1e-4, "gtol": 0.02, "ftol": 1e-7, "maxiter": 100, "maxfun": 200 * len(start)}
    found = minimize(fall, np.zeros(len(start)), method="L-BFGS-B", options=options)
    return start + axes @ found.x if found.fun < 0 else start


def _deviations(density: LogDensity, point: Floats, steps: Floats) -> Floats:
    """Along each coordinate, with the others held."""
    return steps * _shortening(density, point, np.diag(steps))


def _shortening(density: LogDensity, point: Floats, axes: Floats) -> Floats:
    """For each axis, a factor up to one at which the density bends as in one deviation, or less."""
    level, factors = density(point), np.ones(len(point))
    for i, axis in enumerate(axes.T):
        for _ in range(40):
            bend = _bend(density, point, level, factors[i] * axis)
            if bend < 4:
                break
            factors[i] *= max(bend**-0.5, 0.1)
    return factors


def _curvature(density: LogDensity, point: Floats, axes: Floats) -> Floats:
    """Minus the Hessian, along the axes."""
    level, offsets = density(point), _STEP * axes.T
    matrix = np.diag([_bend(density, point, level, offset) for offset in offsets])
    for i, j in combinations(range(len(point)), 2):
        both = _bend(density, point, level, offsets[i] + offsets[j])
        matrix[i, j] = matrix[j, i] = (both - matrix[i, i] - matrix[j, j]) / 2
    return np.where(np.abs(matrix) < _WORST / 4, matrix / _STEP**2, np.eye(len(point)))


def _bend(density: LogDensity, point: Floats, level: float, offset: Floats) -> float:
    return min(2 * level - density(point + offset) - density(point - offset), _WORST)
