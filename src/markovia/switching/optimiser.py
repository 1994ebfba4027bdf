"""L-BFGS-B for a log-likelihood whose parameters come in any units and may be out of bounds."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from markovia.checks import Floats

Score = Callable[[Floats], float]

_GAIN_TOLERANCE = 1e-6  # a fresh search that gains less log-likelihood than this ends the fit
_SLOPE_TOLERANCE = 1e-2  # the steepest slope at a maximum, in the units of `_unit`
_ROUND = 50  # iterations after which the units are measured anew


def maximise(score: Score, point: Floats, max_iter: int) -> tuple[Floats, float, int, bool]:
    """Climb from `point`. Returns the end point, its score, the iterations and if it converged.

    `score` is finite at the start, and minus infinity at points that are ruled out.
    """
    value, n_iter = score(point), 0
    while n_iter < max_iter:
        point, gain, slope, used = _search(score, point, value, min(_ROUND, max_iter - n_iter))
        value, n_iter = score(point), n_iter + max(used, 1)
        if gain < _GAIN_TOLERANCE:
            return point, value, n_iter, slope < _SLOPE_TOLERANCE
    return point, value, n_iter, False


def _search(
    score: Score, origin: Floats, value: float, max_iter: int
) -> tuple[Floats, float, float, int]:
    """One run of L-BFGS-B: its end point, gain, steepest slope there and iterations."""
    units = np.array([_unit(score, origin, value, axis) for axis in np.eye(len(origin))])

    def loss(move: Floats) -> float:
        # The line search needs a finite value to back away from; any above the start's will do.
        lost = value - score(origin + units * move)
        return lost if lost < np.inf else 1.0

    options = {"maxiter": max_iter, "ftol": 1e-12, "gtol": 1e-5, "maxfun": np.inf}
    end = minimize(loss, np.zeros(len(origin)), method="L-BFGS-B", jac="3-point", options=options)
    return origin + units * end.x, -end.fun, float(abs(end.jac).max()), end.nit


def _unit(score: Score, origin: Floats, value: float, axis: Floats) -> float:
    """A step along an axis that changes the score by about one, whatever the parameter measures."""

    def is_large(step: float) -> bool:
        # Were a bound to set the unit, any slope that ends at it would look level.
        changes = (abs(score(origin + move * axis) - value) for move in (step, -step))
        return max((change for change in changes if change < np.inf), default=np.inf) > 1

    step = abs(float(origin @ axis)) / 8 or 1.0
    large = is_large(step)
    for _ in range(40):
        trial = step / 4 if large else step * 4
        if is_large(trial) != large:
            return min(step, trial)
        step = trial
    return step
