"""Transitions whose kernels give a matrix for each row."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.components.in_numpy import NumpyComponent
from markovia.engine.component_kernels import Kernels
from markovia.sequences import Sequences
from markovia.transitions.base import Transition
from markovia.transitions.component import TransitionComponent

_BLOCK = 2**20  # entries of transition matrices held at a time
_SAMPLED = 1000  # rows, which show the moves that a user's transition allows


class TimeVaryingTransition(TransitionComponent):
    """What follows from the kernels (see `markovia.engine.kernels.time_varying`)."""

    _varies = True
    n_states: int

    @abstractmethod
    def _kernels(self, data: Sequences) -> Kernels: ...

    def _log_matrices(self, data: Sequences, rows: Integers) -> Iterator[tuple[Integers, Floats]]:
        kernels, values, states = self._kernels(data), self._encode(data), self.n_states
        size = _BLOCK // states**2 + 1
        for begin in range(0, len(rows), size):
            block = rows[begin : begin + size]
            yield block, kernels.log_values(values[block]).reshape(-1, states, states)

    def _sums_at_rest(self, departures: Floats, data: Sequences) -> Floats:
        shares = departures[:, None] / len(data.values)
        return self._sums(data, np.arange(len(data.values)), lambda _, matrices: shares * matrices)

    def _sums(
        self, data: Sequences, rows: Integers, xi: Callable[[Integers, Floats], Floats]
    ) -> Floats:
        """Those of some rows. `xi` gives the weights of a block of them, given its matrices."""
        kernels, values = self._kernels(data), self._encode(data)
        sums = np.zeros(kernels.sums_shape)
        for block, logs in self._log_matrices(data, rows):
            matrices = np.exp(logs)
            sums += kernels.sums(values[block], statistics_tile(xi(block, matrices), matrices))
        return sums


def statistics_tile(xi: Floats, matrices: Floats) -> Floats:
    """What the kernel for statistics finds at each row, from two (rows, K, K) arrays."""
    tile = np.zeros((len(xi), 2, xi[0].size + 1))
    tile[:, 0, :-1], tile[:, 1, :-1] = xi.reshape(len(xi), -1), matrices.reshape(len(xi), -1)
    return tile.reshape(len(xi), -1)


class NumpyTransition(NumpyComponent, TimeVaryingTransition):
    """A user's transition."""

    _base, _method, _axes = Transition, "log_matrices", 2
    _takes_counts = False
    _seen: np.ndarray | bool = True  # the moves that it allowed on the data for learning

    @property
    def _weights(self) -> Floats:
        return frozen(np.ones((self.n_states, self.n_states)))

    @property
    def _allowed(self) -> np.ndarray:
        return (self._weights > 0) & self._seen

    def _arguments(self, data: Sequences, rows: Integers) -> tuple[Floats]:
        return (np.empty((len(rows), 0)) if data.covariates is None else data.covariates[rows],)

    def _logarithms(self, data: Sequences, rows: Integers) -> Floats:
        distinct, copies = np.unique(rows, return_inverse=True)  # lanes overlap, and each is dear
        try:
            return super()._logarithms(data, distinct)[copies]
        except IndexError as error:
            if data.covariates is not None:
                raise
            remedy = "pass them as mk.Sequences(..., covariates=...), or in covariates="
            raise ValueError(f"{self._name} needs covariates; {remedy}") from error

    def _for_learning(self, data: Sequences) -> Self:
        rows = np.arange(0, len(data.values), len(data.values) // _SAMPLED + 1)
        seen = [(logs > -np.inf).any(0) for _, logs in self._log_matrices(data, rows)]
        return self._with(_seen=np.any(seen, 0))

    def _from_matrix(self, matrix: Floats, weights: Floats, data: Sequences) -> Self:
        def xi(rows: Integers, matrices: Floats) -> Floats:
            return weights[rows - 1, :, None] * matrix * (matrices > 0)

        rows = np.setdiff1d(np.arange(len(weights)), data.bounds, assume_unique=True)
        if not len(rows):
            return self
        return self._m_step(self._kernels(data).statistics(self._sums(data, rows, xi)))


def transition_component(transition: Transition) -> TransitionComponent:
    """A built-in transition itself, unless a subclass has changed what its kernels stand for."""
    if isinstance(transition, TransitionComponent) and transition._has_kernels:
        return transition
    return NumpyTransition(transition, transition.n_states)
