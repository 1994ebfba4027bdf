"""Symbols from a finite alphabet."""

from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, Self

import numpy as np

from markovia import simplex
from markovia.checks import (
    Floats,
    Integers,
    as_amount,
    as_count,
    as_distributions,
    as_names,
    as_numbers,
    as_states,
)
from markovia.components.parameter import Held
from markovia.components.priors import Dirichlet, Priors
from markovia.components.public import Family
from markovia.emissions import alphabet
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.emissions.m_step_kernel import MStepKernel
from markovia.emissions.regression.symbols import ConditionalCategorical
from markovia.engine import workspace
from markovia.engine.kernels import lookup
from markovia.engine.kernels.lookup import SPARE_ROWS
from markovia.engine.kernels.support import Support
from markovia.engine.primitives.compiler import compiled, inner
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
    _domains: ClassVar = {"probabilities": "simplex"}
    _conjugates: ClassVar = {"probabilities": Dirichlet}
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
    def family(cls, **options: Any) -> Family:
        """With `order=p` above zero, each symbol depends on p earlier ones too."""
        if cls is Categorical and (order := as_count("order", options.pop("order", 0), 0)):
            return ConditionalCategorical.family(order=order, **options)
        return super().family(**options)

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

    def _reads(self, columns: int) -> Support | None:
        codes = Support(0.0, self._alphabet.size - 1.0, whole=True)
        return codes if columns == 1 and self._alphabet.are_codes else None

    def _encode(self, data: Sequences) -> np.ndarray:
        return self._alphabet.encode(data)

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        return lookup.look_up, lookup.count_codes, lookup.padded(self.n_states)

    def _table(self) -> Floats:
        table = np.empty((self._alphabet.size + SPARE_ROWS, self.n_states))
        _transpose(self.probabilities, table[:-SPARE_ROWS])
        table[-SPARE_ROWS:] = 1.0
        return table

    def _m_step_kernel(self, held: Held) -> MStepKernel | None:
        pseudocount = self.pseudocount or self._pseudocount
        settings = np.array([[pseudocount, held.all("probabilities")]], np.float64)
        domains = (self._domains["probabilities"],) * self.n_states
        return MStepKernel(_estimate, _rescale, settings, domains, pseudocount)

    def _with_priors(self, statistics: Floats, priors: Priors, held: Held) -> Floats:
        sums = np.array(statistics)
        sums[: self._alphabet.size, : self.n_states] += priors["probabilities"].counts.T
        return sums

    def _parameters_in(self, table: Floats) -> dict[str, Floats]:
        probabilities = workspace.zeros(self.probabilities.shape)
        _transpose(table, probabilities)
        return {"probabilities": probabilities}

    def _features(self, values: np.ndarray) -> Floats:
        return np.where(
            values < self._alphabet.size, values == np.arange(min(self._alphabet.size, 8)), np.nan
        )

    def _clustering_features(self, values: np.ndarray, data: Sequences) -> None:
        return None

    def sort_keys(self) -> Floats:
        """The expected place of a state's symbol in the alphabet."""
        return self.probabilities @ np.arange(self._alphabet.size)

    def _loosened(self, template: Self, share: float) -> Self:
        blend = (1 - share) * self.probabilities + share * template.probabilities
        return self._with(probabilities=blend)

    def _log_prior(self) -> float:
        return simplex.log_prior(self.probabilities, self.pseudocount or self._pseudocount)


@compiled
def _transpose(source: Floats, target: Floats) -> None:
    """In blocks, which for a large vocabulary is several times faster than NumPy."""
    for left in range(0, target.shape[1], 16):
        for i in range(len(target)):
            for j in range(left, min(left + 16, target.shape[1])):
                target[i, j] = source[j, i]


@inner
def _estimate(table: Floats, sums: Floats, settings: Floats) -> bool:
    pseudocount, is_fixed = settings[0, 0], settings[0, 1]
    states, symbols = table.shape[1], 0 if is_fixed else len(table) - SPARE_ROWS
    totals = np.zeros(states)
    for m in range(symbols):
        for k in range(states):
            totals[k] += sums[m, k] + (pseudocount if table[m, k] > 0 else 0.0)
    for m in range(symbols):
        for k in range(states):
            old, total = table[m, k], totals[k]
            share = (sums[m, k] + (pseudocount if old > 0 else 0.0)) / total
            table[m, k] = share if total > simplex.FAINTEST else old
    return True


@inner
def _rescale(table: Floats) -> bool:
    for k in range(table.shape[1]):
        total = 0.0
        for m in range(len(table) - SPARE_ROWS):
            total += table[m, k]
        for m in range(len(table) - SPARE_ROWS):
            table[m, k] /= total
    return True
