"""Symbols that depend on the symbols before them."""

from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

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
from markovia.components.parameter import NOTHING_HELD, Held
from markovia.components.priors import Dirichlet, Priors
from markovia.emissions import alphabet
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.emissions.regression.lags import has_lags
from markovia.engine.kernels import lookup
from markovia.engine.primitives.compiler import compiled
from markovia.sequences import Sequences

MOST_ORDER = 24
MOST_PROBABILITIES = 2**25

_BURN_IN = 200  # symbols that are drawn and dropped before a sample


class ConditionalCategorical(CompiledEmission):
    """Each state emits symbols from a Markov chain of its own, of order p.

    `Categorical.family(order=p)` fits one. A symbol that lacks one of the p before it counts as
    missing, so the likelihood is conditional on the first p of each sequence and after each gap.

    Parameters
    ----------
    probabilities : array, (K, M, ..., M), with p + 1 axes of length M
        The symbols come in their order in time: for p = 2, entry [k, a, b, c] is the probability
        in state k that c follows a and then b.
    symbols : list of M strings or numbers, optional
        Without them, the data are the integers 0 to M - 1.
    pseudocount : float
        Learning adds this to the count of every entry that is not zero.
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
        probabilities: ArrayLike,
        symbols: Iterable[Hashable] | None = None,
        *,
        pseudocount: float = 0,
    ) -> None:
        shape = as_numbers("probabilities", probabilities).shape
        if len(shape) < 3 or 0 in shape or len(set(shape[1:])) > 1:
            raise ValueError(
                f"probabilities has shape {shape}; give it shape (states, symbols, symbols), with "
                "one more axis of symbols for each further lag"
            )
        names = None if symbols is None else as_names("symbols", symbols, shape[1])
        self._set(
            probabilities=as_distributions("probabilities", probabilities, shape),
            symbols=names,
            pseudocount=as_amount("pseudocount", pseudocount),
            n_states=shape[0],
            _n_lags=len(shape) - 2,
            _alphabet=alphabet.Alphabet(shape[1], names),
        )

    @property
    def order(self) -> int:
        """The number of earlier symbols that each depends on, p."""
        return self._n_lags

    @classmethod
    def start(
        cls,
        data: Sequences,
        n_states: int,
        *,
        order: int = 1,
        symbols: Iterable[Hashable] | None = None,
        pseudocount: float = 0,
    ) -> Self:
        """Without `symbols`, they are those in the data, sorted."""
        names = alphabet.infer(data) if symbols is None else list(symbols)
        size = len(names)
        is_long = as_count("order", order, 1) > MOST_ORDER
        if is_long or n_states * size ** (order + 1) > MOST_PROBABILITIES:
            raise ValueError(
                f"order is {order} for {size:,} symbols, but the limits are an order of "
                f"{MOST_ORDER} and {MOST_PROBABILITIES:,} probabilities; use a lower order"
            )
        uniform = np.full((n_states, *(size,) * (order + 1)), 1 / max(size, 1))
        start = cls(uniform, names, pseudocount=pseudocount)
        if not start._count_rows(start._encode(data)):
            raise ValueError(
                f"the data have no symbol with all {order} rows before it; use a lower order"
            )
        return start

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        """One sequence. The symbols before it come from a long stay in the first state."""
        states, rng = as_states(states, self.n_states), np.random.default_rng(rng)
        path = np.append(states[:1].repeat(_BURN_IN), states)
        history = int(rng.integers(self._rows.shape[1]))
        codes = _walk(self._rows.cumsum(2), path, history, rng.random(len(path)))[_BURN_IN:]
        return self._labels(codes)

    def _draw_next(
        self,
        states: Integers,
        lags: np.ndarray,
        covariates: Floats | None,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """One new symbol for each of n paths, (n, 1), given its latest, (n, p, 1), newest first."""
        size, histories = self._alphabet.size, self._rows.shape[1]
        codes = self._alphabet.look_up(np.ascontiguousarray(lags).ravel()).reshape(len(lags), -1)
        rows = states * histories + codes.astype(np.int64) @ size ** np.arange(self.order)
        is_known = (codes < size).all(1)  # or else the new symbol is missing too
        drawn = simplex.draw(self._rows.reshape(-1, size), rows * is_known, rng.random(len(rows)))
        labels = self._labels(drawn)[:, None]
        if not is_known.all():
            labels = labels.astype(object)
            labels[~is_known] = None
        return labels

    def _labels(self, codes: Integers) -> np.ndarray:
        return codes if self.symbols is None else alphabet.as_labels(self.symbols)[codes]

    def reordered(self, order: Integers) -> Self:
        return self._with(probabilities=self.probabilities[order], n_states=len(order))

    def sort_keys(self) -> Floats:
        """The expected place of a state's symbol in the alphabet, and then the probabilities."""
        places = self._rows.mean(1) @ np.arange(self._alphabet.size)
        return np.column_stack([places, self._rows[:, 0]])

    def to_dict(self) -> dict[str, Any]:
        options = {"symbols": self.symbols and list(self.symbols), "pseudocount": self.pseudocount}
        return super().to_dict() | {name: value for name, value in options.items() if value}

    @property
    def _rows(self) -> Floats:
        """The probabilities, (K, histories, M)."""
        return self.probabilities.reshape(self.n_states, -1, self._alphabet.size)

    @property
    def _missing(self) -> int:
        """The code of a row that does not count. Those below it stand for p + 1 symbols each."""
        return self.probabilities[0].size

    def _encode(self, data: Sequences) -> np.ndarray:
        size, symbols = self._alphabet.size, self._alphabet.encode(data)[:, 0].astype(np.int64)
        codes, is_gap = symbols.copy(), symbols == size
        for lag in range(1, self.order + 1):
            codes[lag:] += symbols[:-lag] * size**lag
        codes[is_gap | ~has_lags(is_gap, data.bounds, self.order)] = self._missing
        return codes.astype(np.uint8 if self._missing < 255 else np.int64, copy=False)[:, None]

    def _count_rows(self, values: np.ndarray) -> int | None:
        return int(np.count_nonzero(values != self._missing))

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        return lookup.look_up, lookup.count_codes, lookup.padded(self.n_states)

    def _table(self) -> Floats:
        table = np.ones((self._missing + lookup.SPARE_ROWS, self.n_states))
        table[: self._missing] = self.probabilities.reshape(self.n_states, -1).T
        return table

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        if held.all("probabilities"):
            return self
        old = self.probabilities
        counts = self._compiled.checked(sums)[: self._missing, : self.n_states].T.reshape(old.shape)
        counts = counts + (self.pseudocount or self._pseudocount) * (old > 0)
        return self._with(probabilities=simplex.normalised(counts, old))

    def _with_priors(self, statistics: Floats, priors: Priors, held: Held) -> Floats:
        sums, counts = np.array(statistics), priors["probabilities"].counts
        sums[: self._missing, : self.n_states] += counts.reshape(self.n_states, -1).T
        return sums

    def _features(self, values: np.ndarray) -> Floats:
        size = self._alphabet.size
        indicators = values.astype(np.int64) % size == np.arange(min(size, 8))
        return np.where(values < self._missing, indicators, np.nan)

    def _clustering_features(self, values: np.ndarray, data: Sequences) -> Floats | None:
        """Which run of symbols each row ends, since states may differ in nothing else."""
        codes, counts = np.unique(values[values < self._missing], return_counts=True)
        commonest = codes[np.argsort(-counts, kind="stable")[:32]]
        return np.where(values < self._missing, values == commonest, np.nan)

    def _loosened(self, template: Self, share: float) -> Self:
        blend = (1 - share) * self.probabilities + share * template.probabilities
        return self._with(probabilities=blend)

    def _log_prior(self) -> float:
        return simplex.log_prior(self.probabilities, self.pseudocount or self._pseudocount)


@compiled
def _walk(cumulative: Floats, states: Integers, history: int, uniforms: Floats) -> Integers:
    """A symbol for each state, from (K, histories, M) cumulative probabilities."""
    _, histories, size = cumulative.shape
    codes = np.empty(len(states), np.int64)
    for t in range(len(states)):
        row, code = cumulative[states[t], history], 0
        while code < size - 1 and row[code] <= uniforms[t] * row[-1]:
            code += 1
        codes[t] = code
        history = (history * size + code) % histories
    return codes
