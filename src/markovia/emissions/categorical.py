"""Symbols from a finite alphabet."""

from collections.abc import Collection, Hashable, Iterable
from typing import Any, Self

import numpy as np

from markovia import simplex
from markovia.checks import (
    Floats,
    Integers,
    as_amount,
    as_distributions,
    as_names,
    as_numbers,
    as_states,
)
from markovia.emissions import alphabet
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.engine.compiler import inner
from markovia.engine.lanes import WIDTH, minimum
from markovia.engine.tiles import Tile, gather, load, peek, store
from markovia.sequences import Sequences


class Categorical(CompiledEmission):
    """Each state emits one of M symbols.

    Parameters
    ----------
    probabilities : array, (K, M)
        P(symbol | state), the textbook's B. Each row sums to one.
    symbols : list of M strings or numbers, optional
        Without them, the data are the integers 0 to M - 1.
    pseudocount : float
        Learning adds this to the count of every symbol that a state can emit.
    """

    parameters = ("probabilities",)
    probabilities: Floats
    symbols: tuple[Hashable, ...] | None
    pseudocount: float
    _alphabet: alphabet.Alphabet
    _looks_up = True

    def __init__(
        self,
        probabilities: Any,
        symbols: Iterable[Hashable] | None = None,
        *,
        pseudocount: float = 0,
    ) -> None:
        shape = as_numbers("probabilities", probabilities).shape
        if len(shape) != 2 or 0 in shape:
            raise ValueError(f"probabilities has shape {shape}; give it shape (states, symbols)")
        probabilities = as_distributions("probabilities", probabilities, shape)
        names = None if symbols is None else as_names("symbols", symbols, shape[1])
        self._set(
            probabilities=probabilities,
            symbols=names,
            pseudocount=as_amount("pseudocount", pseudocount),
            n_states=shape[0],
            _alphabet=alphabet.Alphabet(shape[1], names),
        )

    @classmethod
    def start(
        cls,
        data: Sequences,
        n_states: int,
        *,
        symbols: Iterable[Hashable] | None = None,
        pseudocount: float = 0,
    ) -> Self:
        """Without `symbols`, they are those in the data, sorted."""
        names = alphabet.infer(data) if symbols is None else list(symbols)
        uniform = np.ones((n_states, len(names))) / max(len(names), 1)
        return cls(uniform, names, pseudocount=pseudocount)

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        states = as_states(states, self.n_states)
        codes = simplex.draw(
            self.probabilities, states, np.random.default_rng(rng).random(len(states))
        )
        return codes if self.symbols is None else alphabet.as_labels(self.symbols)[codes]

    def reordered(self, order: Integers) -> Self:
        return self._with(probabilities=self.probabilities[order], n_states=len(order))

    def to_dict(self) -> dict[str, Any]:
        options = {"symbols": self.symbols and list(self.symbols), "pseudocount": self.pseudocount}
        return super().to_dict() | {name: value for name, value in options.items() if value}

    def _encode(self, data: Sequences) -> np.ndarray:
        return self._alphabet.encode(data)

    def _kernels(self) -> tuple[Kernel, Kernel, int]:
        return _look_up, _count_symbols, self.n_states

    def _table(self) -> Floats:
        table = np.empty((self._alphabet.size + 1, self.n_states))
        table[:-1], table[-1] = self.probabilities.T, 1.0
        return table

    def _maximised(self, sums: Floats, fixed: Collection[str]) -> Self:
        if fixed:
            return self
        counts = sums[:-1].T
        if self.pseudocount:
            counts = counts + self.pseudocount * (self.probabilities > 0)
        return self._with(probabilities=simplex.normalised(counts, self.probabilities))

    def _offset_to(self, other: Self) -> Floats:
        return simplex.offset_between(self.probabilities, other.probabilities)

    def _moved(self, offset: Floats) -> Self:
        return self._with(probabilities=simplex.moved(self.probabilities, offset))

    def _count(self, parameter: str) -> int:
        return self.probabilities.size - self.n_states

    def _loosened(self, template: Self, share: float) -> Self:
        blend = (1 - share) * self.probabilities + share * template.probabilities
        return self._with(probabilities=blend)

    def _log_prior(self) -> float:
        return simplex.log_prior(self.probabilities, self.pseudocount)


@inner
def _look_up(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    """The table has a row for each symbol, and a last one for a missing value."""
    missing, states, address = len(table) - 1, table.shape[1], table.ctypes.data
    for t in range(steps):
        index = minimum(load(x, t, 0), missing) * states
        for k in range(states):
            store(tile, t, k, gather(address, np.float64, index, k))


@inner
def _count_symbols(x: Tile, steps: int, table: Floats, weights: Tile, sums: Floats) -> None:
    missing = len(table) - 1
    for t in range(steps):
        for lane in range(WIDTH):
            code = peek(x, t, 0, lane)
            row = np.uint64(code if code < missing else missing)
            for k in range(table.shape[1]):
                sums[row, k] += peek(weights, t, k, lane)
