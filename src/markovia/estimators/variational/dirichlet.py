"""Dirichlet factors: for the first state, for the transitions and for symbols."""

import math
from typing import Self

import numpy as np

from markovia.checks import Floats
from markovia.components.parameter import NOTHING_HELD, Held
from markovia.components.probabilities import Probabilities
from markovia.emissions import Categorical
from markovia.emissions.standard.functions import digamma_excess
from markovia.engine.component_kernels import CompiledKernels
from markovia.engine.primitives.compiler import compiled, inner
from markovia.initial import ConstantInitial
from markovia.sequences import Sequences
from markovia.transitions.constant import ConstantTransition

_LEAST_LOG = -600.0  # below it, a weight is too near underflow to be kept as a plain number
_FLOOR = -1e6  # a random start has logs so far below this that sums with them would keep no digit


class DirichletRows(Probabilities):
    """Rows of probabilities with Dirichlet concentrations for their `prior` and `posterior`."""

    prior: Floats
    posterior: Floats
    divergence: float

    def __init__(self, prior: Floats, posterior: Floats) -> None:
        logs = np.empty(prior.shape)
        divergence = _expected_logs(prior.ravel(), posterior.ravel(), len(prior), logs.ravel())
        super().__init__(np.exp(logs))
        self.__dict__.update(prior=prior, posterior=posterior, divergence=divergence)

    def _m_step(self, statistics: Floats, held: Held = NOTHING_HELD) -> Self:
        return type(self)(self.prior, self.prior + statistics)


class DirichletInitial(DirichletRows, ConstantInitial):
    """The factor of π."""


class DirichletTransition(DirichletRows, ConstantTransition):
    """The factor of A."""


class DirichletSymbols(Categorical):
    """The factor of a categorical emission.

    Each symbol's weights are divided by their largest, so that a symbol which all states find
    unlikely still tells them apart. The `divergence` makes up for that.
    """

    prior: Floats
    posterior: Floats
    divergence: float
    _logs: Floats  # of the weights, with shape (K, M)
    _occurrences: Floats  # of each symbol in the data

    def __init__(self, prior: Floats, posterior: Floats, occurrences: Floats) -> None:
        super().__init__(mean_of(posterior))
        self._set(prior=prior, _occurrences=occurrences)
        self._believe(posterior)

    def _believe(self, posterior: Floats) -> None:
        logs = np.empty(posterior.shape)
        flat = self.prior.ravel(), posterior.ravel()
        divergence = _expected_logs(*flat, posterior.shape[1], logs.ravel())
        largest = logs.max(0)
        divergence -= float(largest @ self._occurrences)
        logs = np.maximum(logs - largest, _FLOOR)
        self.__dict__.update(posterior=posterior, divergence=divergence, _logs=logs)

    def _kernels(self, data: Sequences) -> CompiledKernels:
        are_logs = bool(self._logs.min() < _LEAST_LOG)
        entries = self._logs if are_logs else np.exp(self._logs)
        return CompiledKernels.looking_up(np.ascontiguousarray(entries.T), are_logs=are_logs)

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        (states, symbols), copy = self.prior.shape, self._with()
        copy._believe(self.prior + sums[:symbols, :states].T)
        return copy


def mean_of(concentrations: Floats) -> Floats:
    """The expected probabilities."""
    return concentrations / concentrations.sum(-1, keepdims=True)


@inner
def digamma(a: float) -> float:
    """ψ(a), the derivative of log Γ(a)."""
    return digamma_excess(a)[0] + math.log(a)


@compiled
def _expected_logs(prior: Floats, posterior: Floats, width: int, logs: Floats) -> float:
    """Fill in E[log p] for rows of this width, laid end to end. Returns their divergence."""
    divergence = 0.0
    for first in range(0, len(prior), width):
        prior_total = total = 0.0
        for j in range(first, first + width):
            prior_total += prior[j]
            total += posterior[j]
        divergence += math.lgamma(total) - math.lgamma(prior_total)
        of_total = digamma(total)
        for j in range(first, first + width):
            logs[j] = digamma(posterior[j]) - of_total
            divergence += (posterior[j] - prior[j]) * logs[j]
            divergence += math.lgamma(prior[j]) - math.lgamma(posterior[j])
    return divergence
