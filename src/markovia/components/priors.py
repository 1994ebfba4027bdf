"""Priors on one parameter: their log densities, their draws and their hyperparameters.

A prior is made of independent cells. A cell is an entry or, for the distributions of vectors and
matrices, a row along the last axis or a matrix along the last two. Every hyperparameter has a value
for each cell, so that a conjugate update is plain arithmetic on arrays.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import scipy  # whose subpackages load when they are first used

from markovia.checks import Floats

_TINY = np.finfo(np.float64).tiny

Support = tuple[Floats | float, Floats | float]


@dataclass(frozen=True, eq=False)
class ParameterPrior(ABC):
    """The prior of one parameter. Densities are those of its values, as users see them."""

    covered: np.ndarray  # the entries that it concerns, in the parameter's shape
    cell_axes: ClassVar[int] = 0  # how many of the last axes make up one cell

    @abstractmethod
    def _log_densities(self, values: Floats) -> Floats:
        """Those of all cells, covered or not."""

    @abstractmethod
    def _draw(self, rng: np.random.Generator) -> Floats:
        """Values for all cells, covered or not."""

    @property
    def support(self) -> Support:
        """The lowest and the highest value of each entry."""
        return -math.inf, math.inf

    @property
    def parts(self) -> tuple["ParameterPrior", ...]:
        """Priors of one kind each, which cover different entries."""
        return (self,)

    def log_densities(self, values: Floats) -> Floats:
        """One for each cell: zero if it is not covered, and -inf outside the support."""
        with np.errstate(all="ignore"):
            found = self._log_densities(values)
        return np.where(self.covered_cells, np.where(np.isnan(found), -np.inf, found), 0.0)

    def log_density(self, values: Floats) -> float:
        """That of the whole parameter."""
        return float(self.log_densities(values).sum())

    def draw(self, rng: np.random.Generator, values: Floats) -> Floats:
        """The values, with each covered entry drawn afresh."""
        return np.where(self.covered, self._draw(rng), values)

    def only(self, entries: np.ndarray) -> Self:
        """The same prior, on those of its entries that are among these."""
        return replace(self, covered=self.covered & entries)

    @cached_property
    def covered_cells(self) -> np.ndarray:
        """Whether it concerns any entry of each cell."""
        return np.asarray(self.covered.any(tuple(range(-self.cell_axes, 0))))


Priors = Mapping[str, Any]  # `ParameterPrior`s by name, each of the kind that its receiver declares


@dataclass(frozen=True, eq=False)
class Normal(ParameterPrior):
    """Conjugate for a location."""

    means: Floats
    variances: Floats

    def _log_densities(self, values: Floats) -> Floats:
        squares = (values - self.means) ** 2 / self.variances
        return -0.5 * (squares + np.log(2 * np.pi * self.variances))

    def _draw(self, rng: np.random.Generator) -> Floats:
        return rng.normal(self.means, np.sqrt(self.variances))


@dataclass(frozen=True, eq=False)
class Gamma(ParameterPrior):
    """A density in proportion to x^(shape - 1) exp(-rate x). Conjugate for a rate."""

    shapes: Floats
    rates: Floats

    @property
    def support(self) -> Support:
        return 0.0, math.inf

    def _log_densities(self, values: Floats) -> Floats:
        constant = self.shapes * np.log(self.rates) - scipy.special.gammaln(self.shapes)
        logs = scipy.special.xlogy(self.shapes - 1, values) - self.rates * values + constant
        return np.where(values < 0, -np.inf, logs)

    def _draw(self, rng: np.random.Generator) -> Floats:
        return np.maximum(rng.gamma(self.shapes) / self.rates, _TINY)


@dataclass(frozen=True, eq=False)
class InverseGamma(ParameterPrior):
    """A density in proportion to x^(-shape - 1) exp(-scale / x). Conjugate for a variance."""

    shapes: Floats
    scales: Floats

    @property
    def support(self) -> Support:
        return 0.0, math.inf

    def _log_densities(self, values: Floats) -> Floats:
        constant = self.shapes * np.log(self.scales) - scipy.special.gammaln(self.shapes)
        return constant - (self.shapes + 1) * np.log(values) - self.scales / values

    def _draw(self, rng: np.random.Generator) -> Floats:
        return self.scales / np.maximum(rng.gamma(self.shapes), 1e-100)


@dataclass(frozen=True, eq=False)
class Beta(ParameterPrior):
    """A density in proportion to x^(alpha - 1) (1 - x)^(beta - 1). Conjugate for a probability."""

    alphas: Floats
    betas: Floats

    @property
    def counts(self) -> Floats:
        """The successes and failures that it adds at the mode, along a last axis."""
        return self.covered[..., None] * (np.stack([self.alphas, self.betas], -1) - 1)

    @property
    def support(self) -> Support:
        return 0.0, 1.0

    def _log_densities(self, values: Floats) -> Floats:
        logs = scipy.special.xlogy(self.alphas - 1, values) + scipy.special.xlog1py(
            self.betas - 1, -values
        )
        is_inside = (values >= 0) & (values <= 1)
        return np.where(is_inside, logs - scipy.special.betaln(self.alphas, self.betas), -np.inf)

    def _draw(self, rng: np.random.Generator) -> Floats:
        return rng.beta(self.alphas, self.betas).clip(_TINY, 1 - 2**-53)


@dataclass(frozen=True, eq=False)
class Dirichlet(ParameterPrior):
    """Conjugate for rows of probabilities. In each row, the covered entries share what is left."""

    concentrations: Floats  # in the parameter's shape
    cell_axes = 1

    @cached_property
    def counts(self) -> Floats:
        """What it adds to each count at the mode."""
        return self.covered * (self.concentrations - 1)

    def _log_densities(self, values: Floats) -> Floats:
        shares = values / (values * self.covered).sum(-1, keepdims=True)
        return scipy.special.xlogy(self.counts, shares).sum(-1) + self._constants

    @cached_property
    def _constants(self) -> Floats:
        each = (scipy.special.gammaln(self.concentrations) * self.covered).sum(-1)
        return scipy.special.gammaln((self.concentrations * self.covered).sum(-1)) - each

    def _draw(self, rng: np.random.Generator) -> Floats:
        """Through logarithms, as gamma variables of a small shape underflow."""
        logs = np.log(rng.gamma(self.concentrations + 1))
        logs -= rng.exponential(size=logs.shape) / self.concentrations
        shares = scipy.special.softmax(np.where(self.covered, logs, -1e300), -1)
        return np.maximum(shares, _TINY)

    def draw(self, rng: np.random.Generator, values: Floats) -> Floats:
        room = (values * self.covered).sum(-1, keepdims=True)
        return np.where(self.covered, room * self._draw(rng), values)


@dataclass(frozen=True, eq=False)
class MultivariateNormal(ParameterPrior):
    """For the rows along the last axis. Conjugate for a vector of means or of coefficients."""

    means: Floats  # (..., D)
    covariances: Floats  # (..., D, D)
    cell_axes = 1

    @cached_property
    def precisions(self) -> Floats:
        """The inverses of the covariances."""
        return np.asarray(np.linalg.inv(self.covariances), np.float64)

    @cached_property
    def _constants(self) -> Floats:
        return -0.5 * np.linalg.slogdet(2 * np.pi * self.covariances)[1]

    def _log_densities(self, values: Floats) -> Floats:
        away = values - self.means
        squares = np.einsum("...i,...ij,...j->...", away, self.precisions, away)
        return self._constants - 0.5 * squares

    def _draw(self, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((*self.means.shape, 1))
        return self.means + (np.linalg.cholesky(self.covariances) @ noise)[..., 0]


@dataclass(frozen=True, eq=False)
class Wishart(ParameterPrior):
    """For the matrices along the last two axes, with SciPy's hyperparameters."""

    degrees: Floats  # of freedom, (...)
    scales: Floats  # (..., D, D)
    cell_axes = 2

    def _log_densities(self, values: Floats) -> Floats:
        powers = self.degrees - values.shape[-1] - 1
        logs = powers * _log_determinants(values) - self.degrees * _log_determinants(self.scales)
        logs -= np.trace(np.linalg.solve(self.scales, values), 0, -2, -1)
        return logs / 2 - _wishart_constants(self.degrees, values.shape[-1])

    def _draw(self, rng: np.random.Generator) -> Floats:
        factors = np.linalg.cholesky(self.scales) @ _bartlett(self.degrees, self.scales.shape, rng)
        return factors @ factors.mT


@dataclass(frozen=True, eq=False)
class InverseWishart(ParameterPrior):
    """Conjugate for the covariances along the last two axes, with SciPy's hyperparameters."""

    degrees: Floats  # of freedom, (...)
    scales: Floats  # (..., D, D)
    cell_axes = 2

    def _log_densities(self, values: Floats) -> Floats:
        powers = self.degrees + values.shape[-1] + 1
        logs = self.degrees * _log_determinants(self.scales) - powers * _log_determinants(values)
        logs -= np.trace(np.linalg.solve(values, self.scales), 0, -2, -1)
        return logs / 2 - _wishart_constants(self.degrees, values.shape[-1])

    def _draw(self, rng: np.random.Generator) -> Floats:
        inverses = np.linalg.inv(_bartlett(self.degrees, self.scales.shape, rng))
        factors = np.linalg.cholesky(self.scales) @ inverses.mT
        return factors @ factors.mT


# Log densities up to a constant, of the standardised value and the shapes, by SciPy's names.
_STANDARD: dict[str, Callable[..., Floats]] = {
    "cauchy": lambda z: -np.log1p(z * z),
    "halfcauchy": lambda z: -np.log1p(z * z),
    "halfnorm": lambda z: -0.5 * z * z,
    "laplace": lambda z: -np.abs(z),
    "logistic": lambda z: -z - 2 * np.logaddexp(0, -z),
    "lognorm": lambda z, s: -0.5 * (np.log(z) / s) ** 2 - np.log(z),
    "t": lambda z, df: -0.5 * (df + 1) * np.log1p(z * z / df),
    "truncnorm": lambda z, a, b: -0.5 * z * z,
    "uniform": lambda z: 0 * z,
    "vonmises": lambda z, kappa: kappa * np.cos(z),
}


@dataclass(frozen=True, eq=False)
class Univariate(ParameterPrior):
    """Any continuous distribution of SciPy's. The common ones are evaluated without it."""

    distribution: Any  # such as `scipy.stats.lognorm`
    arguments: tuple[Floats, ...]  # its shapes, then loc and scale

    @cached_property
    def support(self) -> Support:
        return self.distribution.support(*self.arguments)

    def _log_densities(self, values: Floats) -> Floats:
        if self.distribution.name not in _STANDARD:
            return self.distribution.logpdf(values, *self.arguments)
        low, high = self.support
        logs = self._unnormalised(values) + self._constants
        return np.where((values < low) | (values > high), -np.inf, logs)

    def _unnormalised(self, values: Floats) -> Floats:
        *shapes, location, scale = self.arguments
        return _STANDARD[self.distribution.name]((values - location) / scale, *shapes)

    @cached_property
    def _constants(self) -> Floats:
        medians = self.distribution.median(*self.arguments)
        return self.distribution.logpdf(medians, *self.arguments) - self._unnormalised(medians)

    def _draw(self, rng: np.random.Generator) -> Floats:
        return self.distribution.rvs(*self.arguments, size=self.covered.shape, random_state=rng)


@dataclass(frozen=True, eq=False)
class Piecewise(ParameterPrior):
    """Priors of several kinds, each on entries of its own. `joined` makes one."""

    pieces: tuple[ParameterPrior, ...]

    @property
    def parts(self) -> tuple[ParameterPrior, ...]:
        return self.pieces

    @cached_property
    def support(self) -> Support:
        low, high = np.full(self.covered.shape, -np.inf), np.full(self.covered.shape, np.inf)
        for piece in self.pieces:
            np.copyto(low, piece.support[0], where=piece.covered)
            np.copyto(high, piece.support[1], where=piece.covered)
        return low, high

    def log_densities(self, values: Floats) -> Floats:
        """The cells are the largest of any piece."""
        axes = max(piece.cell_axes for piece in self.pieces)
        found = [
            p.log_densities(values).sum(tuple(range(p.cell_axes - axes, 0))) for p in self.parts
        ]
        return np.sum(found, 0)

    def draw(self, rng: np.random.Generator, values: Floats) -> Floats:
        for piece in self.pieces:
            values = piece.draw(rng, values)
        return values

    def only(self, entries: np.ndarray) -> Self:
        pieces = tuple(piece.only(entries) for piece in self.pieces)
        return replace(self, covered=self.covered & entries, pieces=pieces)

    def _log_densities(self, values: Floats) -> Floats:
        return self.log_densities(values)

    def _draw(self, rng: np.random.Generator) -> Floats:
        return self.draw(rng, np.ones(self.covered.shape))


def joined(priors: Iterable[ParameterPrior]) -> ParameterPrior:
    """One prior from several that cover different cells. It is of their kind, if they share one."""
    merged: dict[object, ParameterPrior] = {}
    for part in (part for prior in priors for part in prior.parts):
        kind = part if isinstance(part, Univariate) else type(part)
        merged[kind] = _merged(merged[kind], part) if kind in merged else part
    pieces = tuple(merged.values())
    if len(pieces) == 1:
        return pieces[0]
    return Piecewise(np.any([piece.covered for piece in pieces], 0), pieces)


def _merged(first: ParameterPrior, second: ParameterPrior) -> ParameterPrior:
    cells, changes = second.covered_cells, {}
    for field in fields(first):
        new = getattr(second, field.name)
        is_new = cells.reshape(cells.shape + (1,) * (new.ndim - cells.ndim))
        changes[field.name] = np.where(is_new, new, getattr(first, field.name))
    return replace(first, **changes)


def _log_determinants(matrices: Floats) -> Floats:
    signs, logs = np.linalg.slogdet(matrices)
    return np.where(signs > 0, logs, np.nan)


def _wishart_constants(degrees: Floats, side: int) -> Floats:
    halves = (np.expand_dims(degrees, -1) - np.arange(side)) / 2
    log_gamma = scipy.special.gammaln(halves).sum(-1) + side * (side - 1) / 4 * math.log(math.pi)
    return degrees * side / 2 * math.log(2) + log_gamma


def _bartlett(degrees: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Cholesky factors of draws from Wishart distributions whose scale is the identity."""
    squares = rng.chisquare(np.expand_dims(degrees, -1) - np.arange(shape[-1]))
    return np.tril(rng.standard_normal(shape), -1) + np.sqrt(squares)[..., None] * np.eye(shape[-1])
