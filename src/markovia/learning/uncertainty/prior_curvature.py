"""What the priors that were given by name add to the information."""

from collections.abc import Callable, Mapping
from itertools import combinations

import numpy as np

from markovia.checks import Floats
from markovia.components.priors import ParameterPrior
from markovia.learning.uncertainty.differenced import STEP
from markovia.model import HMM


def prior_derivatives(
    priors: Mapping[str, ParameterPrior], at: Callable[[Floats], HMM], size: int
) -> tuple[Floats, Floats]:
    """The gradient and the Hessian of the log prior, in so many coordinates of the model `at`.

    They are not finite if a step leaves a support. Only pairs that move the same cell are tried.
    """
    gradient, hessian = np.zeros(size), np.zeros((size, size))
    if not priors:
        return gradient, hessian
    origin, steps = at(np.zeros(size))._parameters(), STEP * np.eye(size)
    centre = sum(prior.log_density(origin[name].values) for name, prior in priors.items())

    def change(offset: Floats) -> tuple[float, np.ndarray]:
        """That in the log prior, and which cells have moved."""
        parameters, total, cells = at(offset)._parameters(), -centre, []
        for name, prior in priors.items():
            values, axes = parameters[name].values, max(part.cell_axes for part in prior.parts)
            total += prior.log_density(values)
            cells.append(np.ravel((values != origin[name].values).any(tuple(range(-axes, 0)))))
        return total, np.concatenate(cells)

    moved = []
    for index, step in enumerate(steps):
        (above, cells), (below, _) = change(step), change(-step)
        gradient[index], hessian[index, index] = (above - below) / (2 * STEP), above + below
        moved.append(cells)
    if not np.isfinite(hessian).all():
        return gradient, hessian
    for a, b in combinations(range(size), 2):
        if (moved[a] & moved[b]).any():
            both = change(steps[a] + steps[b])[0] + change(-steps[a] - steps[b])[0]
            hessian[a, b] = hessian[b, a] = (both - hessian[a, a] - hessian[b, b]) / 2
    return gradient, hessian / STEP**2
