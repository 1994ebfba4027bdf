"""What families of independent columns share, which is all but their mathematics."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_per_state, as_states, require
from markovia.components.parameter import Held
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.emissions.m_step_kernel import MStepKernel
from markovia.emissions.standard.formulas import Formulas
from markovia.engine.kernels.support import Support
from markovia.sequences import Data, Sequences, as_sequences
from markovia.sequences.checked import COUNTS, REALS

LOWEST_FLOOR = 1e-250
WHOLE = "a count is a whole number, 0 or more"

_RANGES = {
    "positive": (1e-300, np.inf, "it must be positive"),
    "nonnegative": (0, np.inf, "it cannot be negative"),
    "unit": (0, 1, "a probability lies between 0 and 1"),
}


class Standard(CompiledEmission):
    """A family whose parameters all have shape (K,), or (K, D) for independent columns."""

    _formulas: ClassVar[Formulas]
    _support: ClassVar[Support] = REALS
    _remedy: ClassVar[str] = ""  # for a value outside the support; "{0}" is the family's name
    _shape: tuple[int, ...]  # of each parameter
    _floors: Floats  # (D,) see `Continuous`

    def _set_parameters(self, *values: ArrayLike) -> None:
        """Check and keep the constructor's arguments, given in the order of `parameters`."""
        arrays = {n: as_per_state(n, v) for n, v in zip(self.parameters, values, strict=True)}
        first = arrays[self.parameters[0]]
        for name, array in arrays.items():
            if array.shape != first.shape:
                like = f"the shape of {self.parameters[0]}, {first.shape}"
                raise ValueError(f"{name} has shape {array.shape}; give it {like}")
            if bounds := _RANGES.get(self._domains[name]):
                low, high, remedy = bounds
                require(name, array, (array >= low) & (array <= high), remedy)
        floors = np.full(first[0].size, LOWEST_FLOOR)
        self._set(**arrays, n_states=len(first), _shape=first.shape, _floors=floors)

    @classmethod
    @abstractmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        """Parameters, for each column or for all, under which every row of `x` is plausible."""

    @abstractmethod
    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        """One row for each of the states."""

    @abstractmethod
    def _cdf(self, x: Floats) -> Floats:
        """P(value ≤ x), for x of shape (rows, 1) or (rows, 1, D)."""

    @classmethod
    def start(cls, data: Sequences, n_states: int) -> Self:
        shape = (n_states, *data.values.shape[1:])
        defaults = cls._default_parameters(data.numbers())
        return cls(*(np.full(shape, 1.0) * value for value in defaults))

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        states = as_states(states, self.n_states)
        return self._draw(np.random.default_rng(rng), states)

    def cdf(self, x: Data, covariates: Floats | None = None) -> Floats:
        return self._cdf_of_rows(self._encode(as_sequences(x)))

    def reordered(self, order: Integers) -> Self:
        listed = {name: getattr(self, name)[order] for name in self.parameters}
        return self._with(**listed, n_states=len(order), _shape=(len(order), *self._shape[1:]))

    def _cdf_of_rows(self, x: Floats) -> Floats:
        x = x.reshape(len(x), 1, *self._shape[1:])
        with np.errstate(over="ignore"):
            shares = self._cdf(x)
        return np.where(x == x, shares, np.nan)

    def _reads(self, columns: int) -> Support | None:
        return self._support if columns == len(self._floors) else None

    def _encode(self, data: Sequences) -> np.ndarray:
        x = data.numbers(len(self._floors))
        if self._support is not REALS:
            data.confine(x, self._support, self._remedy.format(type(self).__name__))
        return x

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        formulas = self._formulas
        return formulas.densities, formulas.statistics, formulas.n_sums * len(self._floors)

    def _stacked_parameters(self) -> Floats:
        """The parameters with which each entry of the table starts: (P, K · D)."""
        return np.array([getattr(self, name).ravel() for name in self.parameters])

    def _table(self) -> Floats:
        return self._formulas.table(self._stacked_parameters()).reshape(self.n_states, -1)

    def _m_step_kernel(self, held: Held) -> MStepKernel:
        shape = (self.n_states, len(self._floors))
        formulas, settings = self._formulas, np.zeros((*shape, len(self.parameters) + 1))
        settings[..., -1] = self._floors
        for name in held:
            settings[..., self.parameters.index(name)] = held.table(name, shape)
        derived = (None,) * (formulas.entry_size - len(self.parameters))
        domains = (*map(self._domains.get, self.parameters), *derived) * shape[1]
        by_entry = settings.reshape(-1, settings.shape[-1])
        return MStepKernel(formulas.update, formulas.complete, by_entry, domains)

    def _table_limits(self) -> Floats:
        """They are what `_with_parameters` makes of extreme values."""
        limits = np.full((2, self._compiled.table.size), [[0.0], [np.inf]])
        values = {name: getattr(self, name) for name in self.parameters}
        positive = [name for name in values if self._domains[name] == "positive"]
        for own, extreme in zip(limits, (1e-100, 1e100) if positive else (), strict=False):
            extremes = dict.fromkeys(positive, np.full(self._shape, extreme))
            stacked = self._with_parameters(values | extremes)._stacked_parameters()
            own.reshape(-1, self._formulas.entry_size)[:, : len(stacked)] = stacked.T
        return limits

    def _parameters_in(self, table: Floats) -> dict[str, Floats]:
        columns = table.reshape(-1, self._formulas.entry_size).T.copy()
        return {name: columns[i].reshape(self._shape) for i, name in enumerate(self.parameters)}

    def _started(self, values: np.ndarray, weights: Floats, held: Held, rng: Any) -> Self:
        guess = self
        if guesses := self._guesses(values, weights):
            parameters = {name: getattr(self, name) for name in self.parameters}
            for name in guesses:
                found = guesses[name].reshape(self._shape)
                is_kept = ~np.isfinite(found) | held.get(name, False)
                parameters[name] = np.where(is_kept, parameters[name], found)
            guess = self._with_parameters(parameters)
        return CompiledEmission._started(guess, values, weights, held, rng)

    def _guesses(self, x: Floats, weights: Floats) -> dict[str, Floats]:
        """(K, D) parameters by the method of moments, if one M-step cannot reach the best."""
        return {}


class Discrete(Standard):
    """A family of counts."""

    _support, _remedy = COUNTS, WHOLE

    def cdf_below(self, x: Data, covariates: Floats | None = None) -> Floats:
        return self._cdf_of_rows(self._encode(as_sequences(x)) - 1)

    @abstractmethod
    def _pseudo_sums(self) -> Floats:
        """What a pseudocount of one adds to the sums, with shape (K, D, sums)."""

    def _m_step_kernel(self, held: Held) -> MStepKernel:
        step, count = super()._m_step_kernel(held), self._pseudocount
        if not count:
            return step
        sums = count * self._pseudo_sums().reshape(self.n_states, -1)
        return step._replace(pseudocount=count, pseudo_sums=sums, prior_scale=self._prior_scale)

    @property
    def _prior_scale(self) -> float | None:
        """See `MStepKernel`."""
        return None

    def _cdf_of_rows(self, x: Floats) -> Floats:
        shares = super()._cdf_of_rows(np.maximum(x, 0))
        return np.where(x.reshape(len(x), 1, *self._shape[1:]) < 0, 0.0, shares)

    def _features(self, values: np.ndarray) -> Floats:
        return np.sqrt(values + 3 / 8)  # evens out the variance


class Unbounded(Discrete):
    """A family of counts without an upper limit, whose first parameter is the mean.

    A pseudocount c adds one row of value `_prior_count` with weight c / `_prior_count`: c events.
    """

    _prior_count = 1.0  # at least as large as any state's mean at the start

    def _with_pseudocount(self, amount: float) -> Self:
        largest = float(np.ceil(self.mean().max()))
        return self._with(_pseudocount=amount, _prior_count=max(largest, 1.0))

    def _straightened(self, values: np.ndarray) -> Floats:
        return self._features(values)

    def _sort_variances(self) -> Floats:
        return self.mean()


def typical(x: Floats) -> Floats:
    """The mean size of each column's values, or one where there is none."""
    sizes = np.nansum(np.abs(x), 0) / np.maximum((x == x).sum(0), 1)
    return np.where(sizes > 1e-300, sizes, 1.0)


def moments(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Weighted means and variances, (K, D); NaN where they have no weight, or no spread."""
    seen, centre = x == x, np.fmax.reduce(x)
    gaps = np.where(seen, x - centre, 0)
    with np.errstate(all="ignore"):
        totals = weights.T @ seen
        means, squares = weights.T @ gaps / totals, weights.T @ gaps**2 / totals
        variances = np.maximum(squares - means**2, 1e-15 * squares)
    return means + centre, np.where(variances > 0, variances, np.nan)
