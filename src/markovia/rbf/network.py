"""A network of Gaussian nodes."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_numbers
from markovia.engine.primitives.compiler import compiled


@dataclass(frozen=True, eq=False)
class Network:
    """The function bias + Σ weights[k] exp(-|x - centers[k]|² / (2 widths[k]²)).

    Attributes
    ----------
    centers : (nodes, d) ndarray
    widths, weights : (nodes,) ndarray
    bias : float
    errors : (nodes + 1,) ndarray
        Entry k is E, the training sum of squares plus the ridge term, with the first k nodes.
    """

    centers: Floats
    widths: Floats
    weights: Floats
    bias: float
    errors: Floats = field(repr=False)

    @property
    def n_nodes(self) -> int:
        """How many nodes there are."""
        return len(self.widths)

    def predict(self, x: ArrayLike) -> Floats:
        """The network's output (N,) for inputs (N, d). A flat list is N inputs with d = 1."""
        inputs, dimension = as_inputs(x), self.centers.shape[1]
        if inputs.shape[1] != dimension:
            raise ValueError(
                f"x has shape {np.shape(x)}; give it shape (samples, {dimension}), "
                "with the columns that the network was fitted to"
            )
        output = np.full(len(inputs), self.bias)
        for center, width, weight in zip(self.centers, self.widths, self.weights, strict=True):
            output += weight * column(inputs, center, width)
        return output


def as_inputs(x: ArrayLike) -> Floats:
    """Checked inputs with one row a sample: (N, d)."""
    inputs = as_numbers("x", x)
    if inputs.ndim not in (1, 2) or inputs.shape[1:] == (0,):
        raise ValueError(f"x has shape {inputs.shape}; give it shape (samples, features)")
    return inputs.reshape(-1, 1) if inputs.ndim == 1 else inputs


def column(inputs: Floats, center: Floats, width: float) -> Floats:
    """φ, one node's output at each input: (N,)."""
    return _column(inputs, np.array(center, dtype=np.float64), float(width))


@compiled
def _column(inputs: Floats, center: Floats, width: float) -> Floats:
    output = np.empty(len(inputs))
    for t in range(len(inputs)):
        squared = 0.0
        for j in range(len(center)):
            distance = (inputs[t, j] - center[j]) / width
            squared += distance * distance
        # Past this the square of the output is subnormal, which slows every later product.
        output[t] = math.exp(-0.5 * squared) if squared < 700 else 0.0
    return output
