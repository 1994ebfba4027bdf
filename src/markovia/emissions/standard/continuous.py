"""Families with a density, whose likelihood is unbounded when a state sits on one value."""

import math
from typing import ClassVar, Self

import numpy as np

from markovia.checks import Floats
from markovia.components.parameter import Parameter
from markovia.emissions.compiled import HANDFUL
from markovia.emissions.gaussian.floor import Floor
from markovia.emissions.standard.base import Standard
from markovia.engine.kernels.support import Support
from markovia.sequences.checked import LARGEST

TINY = np.finfo(np.float64).tiny  # stands for a positive draw that underflowed


class Continuous(Standard):
    """Learning keeps each state's *width* above the floor that a Gaussian's variance would have.

    The width is roughly the variance of the `_straightened` values.
    """

    _width: ClassVar[tuple[str, int]]  # a parameter, and the power of it that is the width
    _precision = Floor.unknown(1)  # of the values as they are

    def _straightened(self, x: Floats) -> Floats:
        """The values on a scale where the width does not depend on the other parameters."""
        return x

    def _features(self, values: np.ndarray) -> Floats:
        return self._straightened(values)

    def _widths(self) -> Floats:
        name, power = self._width
        with np.errstate(over="ignore", divide="ignore"):
            return getattr(self, name).reshape(self.n_states, -1) ** power

    def _for_learning(self, values: np.ndarray) -> Self:
        precision = Floor.of(values, joint=False)
        straightened = self._straightened(values)
        floor = precision if straightened is values else Floor.of(straightened, joint=False)
        # A floor above the start would make the first update lower the likelihood.
        floors = np.minimum(floor.variances, self._widths().min(0) * (1 - 1e-9))
        return self._with(_floors=floors, _precision=precision)

    def _parameters(self) -> dict[str, Parameter]:
        """An unbounded parameter is a location, whose scale is the state's width parameter."""
        constant = self._precision.constant
        parameters = {}
        for name in self.parameters:
            domain = self._domains[name]
            scale = getattr(self, self._width[0]) if domain == "real" else 1.0
            parameters[name] = Parameter(getattr(self, name), domain, scale, constant)
        return parameters

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        name, power = self._width
        bounded = np.maximum if power > 0 else np.minimum
        return self._with(**values | {name: bounded(values[name], self._floors ** (1 / power))})

    def _narrow(self, rows: Floats) -> list[int]:
        """The collapsed states: those at the floor, or very narrow on only a few rows."""
        widths = self._widths()
        narrow = widths <= self._floors * (1 + 1e-6)
        if min(rows.tolist()) < HANDFUL:
            pooled = rows / rows.sum() @ np.minimum(widths, 1e300)
            narrow |= (rows < HANDFUL)[:, None] & (widths < 1e-3 * pooled)
        return np.flatnonzero((narrow & ~self._precision.constant).any(1)).tolist()

    def _z_scores(self, values: np.ndarray, state: int) -> Floats:
        gaps = self._straightened(values) - self._straightened(self.sort_keys()[state])
        return gaps / np.sqrt(self._widths()[state])

    def _resolutions(self) -> Floats:
        return self._precision.resolutions

    def _constants(self) -> dict[int, float]:
        return self._precision.constants()

    def _sort_variances(self) -> Floats:
        return self._widths().reshape(self._shape)


class Positive(Continuous):
    """A family of positive values, whose width is that of their logarithms."""

    _support = Support(math.nextafter(0, 1), LARGEST)
    _remedy = "a {0} value is positive, so for zeros use mk.ZeroInflated.family(mk.{0})"

    def _straightened(self, x: Floats) -> Floats:
        return np.log(x)
