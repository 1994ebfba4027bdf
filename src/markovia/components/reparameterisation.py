"""Coordinates around an estimate, in which every boundary lies infinitely far away.

`Parameter.moved` lets a probability reach zero, which EM needs. Here a unit is a factor of e in a
probability or a scale, so a parameter on its boundary shows as a direction without information.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.components.parameter import Parameter


class ExactScores(NamedTuple):
    """Such coordinates for a component that knows the log-likelihood's gradient in them."""

    size: int
    moved: Callable[[Floats], Any]  # the component at an offset
    gradient: Callable[[Any, Any], Floats]  # at a component near by, from its statistics


class Reparameterisation:
    """One coordinate for each value of these parameters that is free to move."""

    def __init__(self, parameters: Mapping[str, Parameter], free: Mapping[str, np.ndarray]) -> None:
        """`free` tells which entries of each parameter were estimated."""
        self.parameters = parameters
        self.open = {
            name: free[name] & ~parameter.on_bound() for name, parameter in parameters.items()
        }
        self._free = {
            name: _coordinates(parameter, self.open[name]) for name, parameter in parameters.items()
        }
        counts = [int(free.sum()) for free in self._free.values()]
        self._ends, self.size = np.cumsum([0, *counts]), sum(counts)
        self.is_real = np.repeat([p.domain == "real" for p in parameters.values()], counts).astype(
            bool
        )

    def moved(self, offset: Floats) -> dict[str, Floats]:
        """The values at an offset. Those that it does not concern keep every bit."""
        values = {}
        for index, (name, parameter) in enumerate(self.parameters.items()):
            own = np.zeros(parameter.values.shape)
            own[self._free[name]] = offset[self._ends[index] : self._ends[index + 1]]
            values[name] = (
                _moved(parameter, own, self.open[name]) if own.any() else parameter.values
            )
        return values

    def picked(self, arrays: Mapping[str, Floats]) -> Floats:
        """From arrays shaped like the parameters, the entry for each coordinate."""
        return np.concatenate([[], *(arrays[name][free] for name, free in self._free.items())])


def _coordinates(parameter: Parameter, is_open: np.ndarray) -> np.ndarray:
    if parameter.domain == "simplex":  # the largest open entry of each row is the reference
        reference = (parameter.values * is_open).argmax(-1)[..., None]
        return is_open & (np.arange(is_open.shape[-1]) != reference)
    return np.tril(is_open) if parameter.domain == "covariance" else is_open


def _moved(parameter: Parameter, offset: Floats, is_open: np.ndarray) -> Floats:
    values, domain = parameter.values, parameter.domain
    if domain in ("real", "angle"):
        return values + offset * parameter.scale
    if domain == "covariance":
        factors = np.linalg.cholesky(values)
        change = factors @ (offset + offset.mT + offset @ offset.mT) @ factors.mT
        return values + (change + change.mT) / 2
    gains = values * np.expm1(offset)
    if domain == "simplex":
        room = (values * is_open).sum(-1, keepdims=True) + 1e-300
        return (values + gains) / (1 + is_open * gains.sum(-1, keepdims=True) / room)
    return (values + gains) / (1 + gains * (domain == "unit"))
