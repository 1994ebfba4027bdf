"""A point mass at zero, beside another emission."""

from typing import Any, ClassVar, Self

import numpy as np

from markovia.checks import Floats, Integers, as_numbers, as_states, require
from markovia.components.parameter import Held
from markovia.components.public import Family, Statistics
from markovia.emissions.base import Emission
from markovia.emissions.combined import angles, kernels, nesting
from markovia.emissions.combined.combination import (
    Combination,
    begin,
    checked_part,
    count_covariates,
    densities_of,
    encoded_width,
    gathered,
    shares_of,
    statistics_of,
    told_apart,
)
from markovia.emissions.combined.independent import as_part
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.sequences import Sequences, as_sequences
from markovia.simplex import FAINTEST, log_prior_of_chances


class ZeroInflated(Combination):
    """Each state emits an exact zero with some probability, and otherwise draws from `emission`.

    A count can be zero either way. For a continuous emission, every zero is one of the extra ones.
    The parameters of `emission` can be read from the whole, and `fixed` knows them by their names.

    Parameters
    ----------
    zero_probabilities : array, (K,)
        The probability of an extra zero.
    emission : Emission of one column
    discrete : bool, optional
        Whether `emission` gives probabilities, not densities. By default, whether its samples are
        whole numbers.
    """

    parameters = ("zero_probabilities", "emission")
    zero_probabilities: Floats
    discrete: bool
    _domains: ClassVar = {"zero_probabilities": "unit"}
    _width: int  # of the part's encoded columns

    def __init__(
        self, zero_probabilities: Any, emission: Emission, *, discrete: bool | None = None
    ) -> None:
        zeros = as_numbers(name := "zero_probabilities", zero_probabilities)
        if zeros.ndim != 1 or not zeros.size:
            raise ValueError(f"{name} has shape {zeros.shape}; give one for each state")
        require(name, zeros, (zeros >= 0) & (zeros <= 1), "give a probability, from 0 to 1")
        part = checked_part("emission", emission, len(zeros))
        self._adopt([part], zero_probabilities=zeros, n_states=len(zeros))
        if self._n_lags:
            raise ValueError("emission is autoregressive; use a Regression on columns of lags")
        self._set(discrete=_is_discrete(part) if discrete is None else bool(discrete))
        if self._has_kernels:
            self._set(_width=encoded_width(part, (0,)))

    @property
    def emission(self) -> Any:
        """What the other rows are drawn from."""
        return self._parts[0]

    def __getattr__(self, name: str) -> Floats:
        return self._of_part(name)

    @classmethod
    def family(cls, family: Any = None, **options: Any) -> Family:
        """`family` is that of the other rows."""
        part = as_part(family)
        options = super().family(family=part, **options).options
        return Family(cls, options, None, part.covariates or ())

    @classmethod
    def start(
        cls, data: Sequences, n_states: int, *, family: Any = None, discrete: bool | None = None
    ) -> Self:
        _, others = _split(data, discrete=False)
        if np.isnan(others.values).all():
            raise ValueError("the data are all zero or missing; give at least one other value")
        part = begin(as_part(family), others, n_states)
        if discrete is None:
            discrete = _is_discrete(part)
        if discrete:  # the part has to allow for zeros of its own
            part = begin(as_part(family), data, n_states)
        return cls(np.full(n_states, 0.2), part, discrete=discrete)

    def mean(self, covariates: Floats | None = None) -> Floats:
        means = np.asarray(self.emission.mean(covariates))
        in_columns = means.shape[-2:] == (self.n_states, 1)
        rest = (1 - self.zero_probabilities).reshape(-1, *[1] * in_columns)
        return angles.with_directions(self, means * rest)

    def cdf(self, x: Any, covariates: Floats | None = None) -> Floats:
        return self._shares(self.emission.cdf, np.greater_equal, x, covariates)

    def cdf_below(self, x: Any, covariates: Floats | None = None) -> Floats:
        return self._shares(self.emission.cdf_below, np.greater, x, covariates)

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        states, rng = as_states(states, self.n_states), np.random.default_rng(rng)
        rows = np.array(self.emission.sample(states, covariates, rng))
        rows[rng.random(len(states)) < self.zero_probabilities[states]] = 0
        return rows

    def sort_keys(self) -> Floats:
        """The other emission's keys, scaled as its mean would be."""
        return (np.asarray(self.emission.sort_keys()).T * (1 - self.zero_probabilities)).T

    def reordered(self, order: Integers) -> Self:
        part = self.emission.reordered(order)
        return self._with(zero_probabilities=self.zero_probabilities[order], _parts=(part,))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"discrete": self.discrete}

    def _shares(self, cdf: Any, compare: Any, x: Any, covariates: Floats | None) -> Floats:
        data = as_sequences(x, covariates=covariates)
        values = data.numbers(1).reshape(data.values.shape)
        try:
            shares = shares_of(cdf, self.emission, data)
        except ValueError:  # a family of positive values refuses zero, and has nothing below it
            shares = shares_of(cdf, self.emission, _split(data, discrete=False)[1])
            shares[values.ravel() == 0] = 0
        zeros = self.zero_probabilities
        mixed = (1 - zeros) * shares.reshape(len(values), -1)
        return (mixed + zeros * compare(values.reshape(-1, 1), 0)).reshape(shares.shape)

    def _terms(self, own_zeros: Any) -> tuple[Floats, Floats, Floats]:
        """From the part's log P(0): log P(zero), the part's log weight and its share of zeros."""
        with np.errstate(divide="ignore"):
            extra, rest = np.log(self.zero_probabilities), np.log1p(-self.zero_probabilities)
        total = np.logaddexp(extra, rest + own_zeros)
        return total, rest, np.exp(rest + own_zeros - np.maximum(total, -1e308))

    def _plain_log_density(self, data: Sequences) -> Floats:
        flags, others = _split(data, discrete=self.discrete)
        densities = densities_of(self.emission, others, self.n_states)
        zero, rest, _ = self._terms(densities if self.discrete else -np.inf)
        return np.where(flags == 1, zero, np.where(flags == 0, rest + densities, 0))

    def _plain_statistics(self, data: Sequences, weights: Floats) -> Statistics:
        flags, others = _split(data, discrete=self.discrete)
        own_zeros = densities_of(self.emission, others, self.n_states) if self.discrete else -np.inf
        kept, counts = _divided(weights, flags, self._terms(own_zeros)[2])
        return gathered(counts, statistics_of(self.emission, others, kept))

    def _encode(self, data: Sequences) -> np.ndarray:
        flags, others = _split(data, discrete=self.discrete)
        return np.hstack([flags, self.emission._encode(others)])

    def _values_of(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[:, 1:]]

    def _data_of(self, data: Sequences) -> list[Sequences]:
        return [_split(data, discrete=self.discrete)[1]]

    @property
    def _n_own_sums(self) -> int:
        return 2 * self.n_states

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        return kernels.inflated_densities, kernels.inflated_statistics, self._n_sums

    def _table(self) -> Floats:
        own_zeros = self.emission.log_density(np.zeros(1))[0] if self.discrete else -np.inf
        own = np.append(self.n_states, np.stack(self._terms(own_zeros), 1))
        return nesting.pack([(self.emission, self._width)], own, self._n_own_sums)

    def _own_m_step(self, counts: Floats) -> dict[str, Floats]:
        if self._pseudocount:
            counts = counts + self._pseudocount * (self.zero_probabilities % 1 > 0).repeat(2)
        zeros, totals = counts[::2], counts[::2] + counts[1::2]
        found = self.zero_probabilities.copy()
        np.divide(zeros, totals, out=found, where=totals > FAINTEST)
        return {"zero_probabilities": found}

    def _own_log_prior(self) -> float:
        return log_prior_of_chances(self.zero_probabilities, self._pseudocount)

    def _features(self, values: np.ndarray) -> Floats:
        return np.hstack([super()._features(values), values[:, :1]])

    def _started(self, values: np.ndarray, weights: Floats, held: Held, rng: Any) -> Self:
        """A count starts with half of the zeros as its own."""
        flags, (part, own) = values[:, :1], next(self._with_values(values))
        kept, counts = _divided(weights, flags, 0.5 * self.discrete)
        zeros = {} if held.all("zero_probabilities") else self._own_m_step(counts)
        return self._with(_parts=(part._started(own, kept, *self._held(held), rng),), **zeros)

    def _told_apart(self, data: Sequences) -> Self:
        others = _split(data, discrete=self.discrete)[1]
        return self._with(_parts=(told_apart(self.emission, others),))

    def _combined_resultants(self, parts: list[dict[int, Any]]) -> dict[int, Any]:
        zeros = self.zero_probabilities
        return {column: zeros + (1 - zeros) * own for column, own in parts[0].items()}

    def _rows_of_parts(self, rows: Floats) -> Floats:
        return rows * (1 - self.zero_probabilities)

    def _constants(self) -> dict[int, float]:
        """With its zeros, a column has two values where the part sees one."""
        return {}

    def _sort_variances(self) -> Floats | None:
        if (within := self.emission._sort_variances()) is None:
            return None
        zeros, means = (
            self.zero_probabilities,
            np.reshape(self.emission.sort_keys(), (len(within), -1)),
        )
        return (1 - zeros) * (within.ravel() + zeros * means[:, 0] ** 2)

    def _count_rows(self, values: np.ndarray) -> int | None:
        return None


def _split(data: Sequences, *, discrete: bool) -> tuple[Floats, Sequences]:
    """Flags, (rows, 1), that are 1 for a zero, 0 for another value and NaN; and the part's data."""
    if data.values[:1].size != 1:
        remedy = "give each column its own, in a dict of column to family"
        raise ValueError(
            f"the data have shape {data.values.shape}, but ZeroInflated takes one column; {remedy}"
        )
    values = data.numbers(1)
    if not discrete:
        data = data._with(values=np.where(values == 0, np.nan, values).reshape(data.values.shape))
    return np.where(np.isnan(values), np.nan, values == 0), data


def _divided(weights: Floats, flags: Floats, share: Any) -> tuple[Floats, Floats]:
    """The part's weights, given its `share` of a zero; and each state's extra zeros and others."""
    kept = weights * np.where(flags == 1, share, flags == 0)
    extra = (weights - kept) * (flags == 1)
    return kept, np.column_stack([extra.sum(0), kept.sum(0)]).ravel()


def _is_discrete(part: Emission) -> bool:
    states, count = np.zeros(64, np.int64), count_covariates(part)
    covariates = np.zeros((len(states), count)) if count else None
    rows = np.asarray(part.sample(states, covariates, np.random.default_rng(0)))
    if rows.dtype.kind not in "biuf":
        raise ValueError(f"emission is a {type(part).__name__} of symbols; give one of numbers")
    if rows.dtype.kind != "f":
        return True
    return not isinstance(part, CompiledEmission) and bool((rows == np.rint(rows)).all())
