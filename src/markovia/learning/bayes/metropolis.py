"""The general step, for every parameter that has no conjugate update.

It is a Metropolis step on the likelihood with the path summed out, so it needs nothing of a
component but its `_parameters`. Proposals are those of Crank and Nicolson's scheme around a
Student t fit to the posterior. With a stride of one they are independent draws from that fit, and
with a short stride they are a random walk in its shape. The warm-up tunes the fit and the stride.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.components.prior_parsing import domain_of
from markovia.components.priors import ParameterPrior
from markovia.datasets import Dataset
from markovia.learning.bayes.coordinates import coordinates_for
from markovia.learning.bayes.laplace import laplace
from markovia.model import HMM
from markovia.transitions.stationary import any_stationary

MOST_COORDINATES = 500

_ACCEPTANCE = 0.3  # that the stride is tuned for
_REFITS = (0.3, 0.7)  # the shares of the warm-up after which the fit takes in the draws


class Visit(NamedTuple):
    """A point, and what was found there."""

    point: Floats
    model: HMM
    log_likelihood: float
    log_density: float


class Target:
    """The posterior of some parameters given the others, in unbounded coordinates.

    Attributes
    ----------
    mode, axes : ndarray
        See `laplace`.
    """

    def __init__(
        self, model: HMM, dataset: Dataset, free: Mapping[str, ParameterPrior], is_stationary: bool
    ) -> None:
        self._priors, self._is_stationary, self._coordinates = free, is_stationary, {}
        self._spans, size = {}, 0
        for name, prior in free.items():
            parameter = model._parameters()[name]
            if not model._components[name.partition(".")[0]]._declares_domains:
                parameter = parameter._replace(domain=domain_of(prior))
            self._coordinates[name] = own = coordinates_for(parameter, prior)
            self._spans[name], size = slice(size, size + len(own.start)), size + len(own.start)
        if size > MOST_COORDINATES:
            raise ValueError(
                f"{size:,} values of {', '.join(free)} have no conjugate update, but the limit is "
                f"{MOST_COORDINATES}; use a smaller model, fix some of it, or give conjugate priors"
            )
        start = np.concatenate([own.start for own in self._coordinates.values()])
        steps = np.concatenate([own.steps for own in self._coordinates.values()])
        if self.visit(start, model, dataset).log_density == -math.inf:
            raise ValueError(
                f"the priors of {', '.join(free)} rule out the fit, or the data are impossible "
                "where they allow; widen them, or give a start that they allow"
            )
        self.mode, self.axes = laplace(
            lambda point: self.visit(point, model, dataset).log_density, start, steps
        )

    def visit(self, point: Floats, model: HMM, dataset: Dataset) -> Visit:
        """At a point, with the other parameters as in `model`."""
        values, log_prior = model._values_of(self._priors), 0.0
        with np.errstate(all="ignore"):
            for name, coordinates in self._coordinates.items():
                values[name], log_jacobian = coordinates.values(point[self._spans[name]])
                log_prior += self._priors[name].log_density(values[name]) + log_jacobian
            try:
                if math.isfinite(log_prior):
                    moved = self._constrained(model._with_parameters(values))
                    score = dataset.score(moved)
                    if math.isfinite(total := score + log_prior + _log_penalty(moved)):
                        return Visit(point, moved, score, total)
            except (ValueError, ArithmeticError):  # the component refuses such values
                pass
        return Visit(point, model, -math.inf, -math.inf)

    def _constrained(self, model: HMM) -> HMM:
        if not self._is_stationary:
            return model
        return model._starting_from(any_stationary(model._transition._weights))


def _log_penalty(model: HMM) -> float:
    """The log prior that splines and random effects stand for."""
    penalty = model.emission._log_prior() + model._transition._log_penalty()
    if model._initial._varies:
        penalty += model._initial._log_prior(np.zeros(model.n_states))
    return penalty


class Metropolis:
    """One chain's general step."""

    def __init__(
        self, target: Target, dataset: Dataset, warmup: int, rng: np.random.Generator
    ) -> None:
        self._target, self._dataset, self._warmup, self._rng = target, dataset, warmup, rng
        self._centre, self._axes = target.mode, target.axes
        size = len(target.mode)
        self._degrees, self._proposals = 4 + size / 2, min(2 + size // 3, 16)
        self._stride, self._seen = 0.7, list[Floats]()
        self._white = 2 * rng.standard_normal(size)  # the point, along the axes from the centre
        self._last: Visit | None = None

    def step(self, model: HMM, sweep: int) -> Visit:
        """Move on from the model, in which other updates may have changed other parameters."""
        current = self._last
        if current is None or current.model is not model:
            current = self._visit(self._white, model)
        while not sweep and current.log_density == -math.inf:  # the start is too far out
            self._white /= 2
            current = self._visit(self._white, model)
        for _ in range(self._proposals):
            white = self._propose()
            visit = self._visit(white, model)
            gain = visit.log_density - current.log_density
            gain -= self._log_fit(white) - self._log_fit(self._white)
            chance = math.exp(min(gain, 0))
            if self._rng.random() < chance:
                current, self._white = visit, white
            if sweep < self._warmup:
                factor = math.exp((chance - _ACCEPTANCE) / math.sqrt(10 + sweep))
                self._stride = min(self._stride * factor, 1)
        if sweep < self._warmup:
            self._learn(current.point, sweep)
        self._last = current
        return current

    def _visit(self, white: Floats, model: HMM) -> Visit:
        return self._target.visit(self._centre + self._axes @ white, model, self._dataset)

    def _propose(self) -> Floats:
        """A move that leaves the t fit as it is: given its scale, that is a normal distribution."""
        white, rng = self._white, self._rng
        variance = (self._degrees + white @ white) / rng.chisquare(self._degrees + len(white))
        noise = math.sqrt(variance) * rng.standard_normal(len(white))
        return math.sqrt(1 - self._stride**2) * white + self._stride * noise

    def _log_fit(self, white: Floats) -> float:
        return -(self._degrees + len(white)) / 2 * math.log1p(white @ white / self._degrees)

    def _learn(self, point: Floats, sweep: int) -> None:
        """Blend the fit with the draws since the last time, which count more as they are many."""
        if sweep >= self._warmup // 10:
            self._seen.append(point)
        if sweep not in [int(share * self._warmup) for share in _REFITS] or len(self._seen) < 20:
            return
        whites = np.linalg.solve(self._axes, (self._seen - self._centre).T).T
        size, mean, self._seen = len(point), whites.mean(0), []
        trust = len(whites) / (len(whites) + size * (2 + size))
        covariance = trust * np.cov(whites.T) + (1 - trust) * np.eye(size)
        self._centre = self._centre + self._axes @ (math.sqrt(trust) * mean)
        self._axes = self._axes @ np.linalg.cholesky(covariance)
        self._white = np.linalg.solve(self._axes, point - self._centre)
