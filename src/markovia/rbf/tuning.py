"""Moving and resizing one node to maximise its net contribution."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from markovia.checks import Floats
from markovia.engine.primitives.compiler import compiled
from markovia.rbf.basis import Basis
from markovia.rbf.network import column


class Node(NamedTuple):
    """A candidate node, with D, the fall in the error that adding it would bring."""

    center: Floats
    width: float
    contribution: float


@dataclass(frozen=True)
class Problem:
    """What stays fixed while a network is built.

    Attributes
    ----------
    inputs : (N, d) ndarray
    widths : ndarray
        W, the widths at which a node may start.
    ridge : float
        ρ, the penalty on a squared weight.
    low, high : (d,) ndarray
        The corners of the inputs' bounding box.
    diagonal : float
        Δ, the length of that box's diagonal, or 1 if all the inputs are equal.
    """

    inputs: Floats
    widths: Floats
    ridge: float
    low: Floats
    high: Floats
    diagonal: float

    def node(self, basis: Basis, center: Floats, width: float) -> Node:
        """The node at this place, as an addition to the basis."""
        output = column(self.inputs, center, width)
        return Node(center, width, basis.contribution(output, self.ridge)[0])

    def gradient(self, basis: Basis, center: Floats, width: float) -> tuple[float, Floats]:
        """D, and its gradient (d + 1,) in the centre and the logarithm of the width."""
        output = column(self.inputs, center, width)
        contribution, by_output = basis.contribution(output, self.ridge)
        return contribution, _chain_rule(self.inputs, center, width, by_output * output)


def tune(problem: Problem, basis: Basis, start: Node) -> Node:
    """Climb from a node to a local maximum of D, by L-BFGS-B."""
    if start.contribution == 0:
        return start
    # The optimiser sees only ratios, so the units of x and y cannot affect its path.
    unit = np.median(problem.widths)
    units = np.append(np.full(len(start.center), unit), 1.0)

    def place(move: Floats) -> tuple[Floats, float]:
        return start.center + unit * move[:-1], start.width * math.exp(move[-1])

    def loss(move: Floats) -> tuple[float, Floats]:
        contribution, gradient = problem.gradient(basis, *place(move))
        return -contribution / start.contribution, -gradient * units / start.contribution

    margin = (problem.high - problem.low) / 2
    narrowest = min(problem.diagonal / 100, problem.widths.min())
    widest = max(2 * problem.diagonal, problem.widths.max())
    lower = np.append(problem.low - start.center - margin, math.log(narrowest / start.width))
    upper = np.append(problem.high - start.center + margin, math.log(widest / start.width))
    result = minimize(
        loss,
        np.zeros(len(units)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower / units, upper / units),
        options={"maxiter": 100, "ftol": 1e-14, "gtol": 1e-9},
    )
    tuned = problem.node(basis, *place(result.x))
    return tuned if tuned.contribution > start.contribution else start


@compiled
def _chain_rule(inputs: Floats, center: Floats, width: float, by_log_output: Floats) -> Floats:
    """Turn a gradient in log φ (N,) into one in the centre and the log-width (d + 1,)."""
    gradient = np.zeros(len(center) + 1)
    for t in range(len(inputs)):
        if by_log_output[t] != 0:
            for j in range(len(center)):
                distance = (inputs[t, j] - center[j]) / width
                gradient[j] += by_log_output[t] * distance / width
                gradient[-1] += by_log_output[t] * distance * distance
    return gradient
