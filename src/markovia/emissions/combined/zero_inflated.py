"""A point mass at zero, beside another emission."""

from typing import Any, ClassVar, Self

import numpy as np

from markovia.checks import Floats, Integers, as_numbers, as_states, require
from markovia.components.parameter import Held
from markovia.components.public import Family, Statistics
from markovia.emissions.base import Emission
from markovia.emissions.combined import angles, kernels, nesting, zeros_by_row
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
from markovia.emissions.combined.mixture import Mixture
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.emissions.covariates import for_part, with_names
from markovia.emissions.formula import GLM
from markovia.emissions.standard import Bernoulli
from markovia.emissions.standard.base import Discrete
from markovia.sequences import Sequences, as_sequences
from markovia.simplex import FAINTEST, log_prior_of_chances


class ZeroInflated(Combination):
    """Each state emits an exact zero with some probability, and otherwise draws from `emission`.

    A count can be zero either way. For a continuous emission, every zero is one of the extra ones.
    The parameters of `emission` can be read from the whole, and `fixed` knows them by their names.

    Parameters
    ----------
    zero_probabilities : array, (K,), or a Bernoulli `GLM`
        The probability of an extra zero. In `family`, it takes a formula.
    emission : Emission of one column
    discrete : bool, optional
        Whether `emission` gives probabilities, not densities. By default, whether its samples are
        whole numbers.
    """

    parameters = ("zero_probabilities", "emission")
    zero_probabilities: Any
    discrete: bool
    _domains: ClassVar = {"zero_probabilities": "unit"}
    _widths: tuple[int, ...]  # of the encoded columns of the part, and of any gate

    def __init__(
        self, zero_probabilities: Any, emission: Emission, *, discrete: bool | None = None
    ) -> None:
        if isinstance(zero_probabilities, Emission):
            gate = _as_gate(zero_probabilities)
            part = checked_part("emission", emission, gate.n_states)
            self._adopt([part, gate], n_states=gate.n_states, _domains={})
        else:
            zeros = _as_zeros(zero_probabilities)
            part = checked_part("emission", emission, len(zeros))
            self._adopt([part], zero_probabilities=zeros, n_states=len(zeros))
        if self._n_lags:
            raise ValueError("emission is autoregressive; use a Regression on columns of lags")
        if self._gate and (not self._has_kernels or angles.resultants(part)):
            raise ValueError(
                "a formula for zero_probabilities needs a built-in family, not of angles"
            )
        self._set(discrete=_is_discrete(part) if discrete is None else bool(discrete))
        if self._has_kernels:
            self._set(_widths=tuple(encoded_width(own, (0,)) for own in self._parts))

    @property
    def emission(self) -> Any:
        """What the other rows are drawn from."""
        return self._parts[0]

    @property
    def _gate(self) -> GLM | None:
        """What gives the probability of an extra zero, if that follows a formula."""
        return self._parts[1] if len(self._parts) > 1 else None

    @property
    def _varies_by_row(self) -> bool:
        """Whether the share of a zero that is an extra one depends on covariates."""
        return bool(self._gate or (self.discrete and self._n_covariates))

    def __getattr__(self, name: str) -> Any:
        if name == "zero_probabilities":
            return self._gate
        return self._of_part(name)

    @classmethod
    def family(cls, family: Any = None, **options: Any) -> Family:
        """`family` is that of the other rows."""
        part = as_part(family)
        options = super().family(family=part, **options).options
        names = part.covariates or ()
        if (formula := options.get("zero_probabilities")) is not None:
            names += Bernoulli.family(probabilities=formula).covariates
        return Family(cls, options, None, tuple(dict.fromkeys(names)))

    @classmethod
    def start(
        cls,
        data: Sequences,
        n_states: int,
        *,
        family: Any = None,
        discrete: bool | None = None,
        zero_probabilities: str | None = None,
    ) -> Self:
        """`zero_probabilities` is a formula."""
        flags, others = _split(data, discrete=False)
        if np.isnan(others.values).all():
            raise ValueError("the data are all zero or missing; give at least one other value")
        part = begin(as_part(family), others, n_states)
        if discrete is None:
            discrete = _is_discrete(part)
        if discrete:  # the part has to allow for zeros of its own
            part = begin(as_part(family), data, n_states)
        zeros: Any = np.full(n_states, 0.2)
        if zero_probabilities is not None:
            gate = Bernoulli.family(probabilities=zero_probabilities)
            zeros = begin(gate, data._with(values=flags[:, 0]), n_states)
        return cls(zeros, part, discrete=discrete)

    def mean(self, covariates: Floats | None = None) -> Floats:
        own = for_part(covariates, self.covariates, self.emission.covariates)
        means, rest = np.asarray(self.emission.mean(own)), 1 - self._zeros_at(covariates)
        in_columns = means.shape[-2:] == (self.n_states, 1)
        means = means * (rest[..., None] if in_columns else rest)
        return angles.with_directions(self, means, covariates)

    def cdf(self, x: Any, covariates: Floats | None = None) -> Floats:
        return self._shares(self.emission.cdf, np.greater_equal, x, covariates)

    def cdf_below(self, x: Any, covariates: Floats | None = None) -> Floats:
        return self._shares(self.emission.cdf_below, np.greater, x, covariates)

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        states, rng = as_states(states, self.n_states), np.random.default_rng(rng)
        own = for_part(covariates, self.covariates, self.emission.covariates)
        rows = np.array(self.emission.sample(states, own, rng))
        zeros = np.broadcast_to(self._zeros_at(covariates), (len(states), self.n_states))
        rows[rng.random(len(states)) < zeros[np.arange(len(states)), states]] = 0
        return rows

    def sort_keys(self) -> Floats:
        """The other emission's keys, scaled as its mean would be."""
        return (np.asarray(self.emission.sort_keys()).T * (1 - self._usual_zeros())).T

    def reordered(self, order: Integers) -> Self:
        own = {name: getattr(self, name)[order] for name in self._domains}
        parts = tuple(part.reordered(order) for part in self._parts)
        return self._with(_parts=parts, n_states=len(order), **own)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"discrete": self.discrete}

    def _zeros_at(self, covariates: Any) -> Floats:
        """The probabilities of an extra zero, (K,) or (rows, K)."""
        if gate := self._gate:
            return gate.mean(for_part(covariates, self.covariates, gate.covariates))
        return self.zero_probabilities

    def _usual_zeros(self) -> Floats:
        return self._gate.sort_keys() if self._gate else self.zero_probabilities

    def _name(self, part: int, parameter: str) -> str:
        """The gate's "probabilities" are the "zero_probabilities"."""
        return f"zero_{parameter}" if part else super()._name(part, parameter)

    def _shares(self, cdf: Any, compare: Any, x: Any, covariates: Floats | None) -> Floats:
        data = with_names(as_sequences(x, covariates=covariates), self.covariates)
        values = data.numbers(1).reshape(data.values.shape)
        try:
            shares = shares_of(cdf, self.emission, data)
        except ValueError:  # a family of positive values refuses zero, and has nothing below it
            shares = shares_of(cdf, self.emission, _split(data, discrete=False)[1])
            shares[values.ravel() == 0] = 0
        zeros = self._zeros_at(data)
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
        if not self._gate:
            return np.hstack([flags, self.emission._encode(others)])
        others = with_names(others, self.covariates)
        gate = self._gate._encode(others._with(values=flags[:, 0]))
        return np.hstack([flags, self.emission._encode(others), gate])

    def _values_of(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values[:, 1:], self._widths[:1] if self._gate else [], 1)

    def _data_of(self, data: Sequences) -> list[Sequences]:
        return [_split(data, discrete=self.discrete)[1]]

    @property
    def _n_own_sums(self) -> int:
        return 2 * self.n_states

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        if self._varies_by_row:
            return zeros_by_row.densities, zeros_by_row.statistics, self._n_sums
        return kernels.inflated_densities, kernels.inflated_statistics, self._n_sums

    def _table(self) -> Floats:
        parts = zip(self._parts, self._widths, strict=True)
        if self._varies_by_row:
            logs = np.empty(0) if self._gate else np.concatenate(self._terms(-np.inf)[:2])
            table = nesting.pack(parts, np.empty(0), self._n_own_sums)
            return np.concatenate(
                [table[0], logs, [self.n_states, self.discrete, bool(self._gate)]]
            )[None]
        own_zeros = self.emission.log_density(np.zeros(1))[0] if self.discrete else -np.inf
        own = np.append(self.n_states, np.stack(self._terms(own_zeros), 1))
        return nesting.pack(parts, own, self._n_own_sums)

    def _own_m_step(self, counts: Floats) -> dict[str, Floats]:
        if self._gate:
            return {}
        if self._pseudocount:
            counts = counts + self._pseudocount * (self.zero_probabilities % 1 > 0).repeat(2)
        zeros, totals = counts[::2], counts[::2] + counts[1::2]
        found = self.zero_probabilities.copy()
        np.divide(zeros, totals, out=found, where=totals > FAINTEST)
        return {"zero_probabilities": found}

    def _own_log_prior(self) -> float:
        return (
            0.0 if self._gate else log_prior_of_chances(self.zero_probabilities, self._pseudocount)
        )

    def _features(self, values: np.ndarray) -> Floats:
        part, own = next(self._with_values(values))
        return np.hstack([part._features(own), values[:, :1]])

    def _started(self, values: np.ndarray, weights: Floats, held: Held, rng: Any) -> Self:
        """A count starts with half of the zeros as its own."""
        flags, (part, own) = values[:, :1], next(self._with_values(values))
        kept, counts = _divided(weights, flags, 0.5 * self.discrete)
        zeros = {} if held.all("zero_probabilities") else self._own_m_step(counts)
        masks = list(self._held(held))
        parts = [part._started(own, kept, masks[0], rng)]
        if self._gate:
            parts.append(self._gate._started(self._values_of(values)[1], weights, masks[1], rng))
        return self._with(_parts=tuple(parts), **zeros)

    def _remarks(self, names: list[str]) -> list[str]:
        """The gate's are in terms of the whole."""
        own = self._gate._remarks(names) if self._gate else []
        renamed = [remark.replace(" probabilities ", " zero_probabilities ") for remark in own]
        return super()._remarks(names) + renamed

    def _told_apart(self, data: Sequences) -> Self:
        others = _split(data, discrete=self.discrete)[1]
        return self._with(_parts=(told_apart(self.emission, others),))

    def _combined_resultants(self, parts: list[dict[int, Any]]) -> dict[int, Any]:
        zeros = self._usual_zeros()
        return {column: zeros + (1 - zeros) * own for column, own in parts[0].items()}

    def _rows_of_parts(self, rows: Floats) -> Floats:
        return rows * (1 - self._usual_zeros())

    def _constants(self) -> dict[int, float]:
        """With its zeros, a column has two values where the part sees one."""
        return {}

    def _sort_variances(self) -> Floats | None:
        if (within := self.emission._sort_variances()) is None:
            return None
        zeros, means = (
            self._usual_zeros(),
            np.reshape(self.emission.sort_keys(), (len(within), -1)),
        )
        return (1 - zeros) * (within.ravel() + zeros * means[:, 0] ** 2)

    def _count_rows(self, values: np.ndarray) -> int | None:
        return None


def _as_zeros(given: Any) -> Floats:
    zeros = as_numbers(name := "zero_probabilities", given)
    if zeros.ndim != 1 or not zeros.size:
        raise ValueError(f"{name} has shape {zeros.shape}; give one for each state")
    require(name, zeros, (zeros >= 0) & (zeros <= 1), "give a probability, from 0 to 1")
    return zeros


def _as_gate(given: Emission) -> GLM:
    if not isinstance(given, GLM) or type(given._plain) is not Bernoulli or given._predictors.shape:
        remedy = "give an array, or a GLM of mk.Bernoulli for one column"
        raise ValueError(f"zero_probabilities is {given!r:.40}; {remedy}")
    return given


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
    if isinstance(part, Mixture) and part.covariates:
        return _is_discrete(part.components)
    if isinstance(part, GLM) and not part._predictors.form.has_outcomes:
        return isinstance(part._plain, Discrete)
    states, count = np.zeros(64, np.int64), count_covariates(part)
    covariates = np.zeros((len(states), count)) if count else None
    rows = np.asarray(part.sample(states, covariates, np.random.default_rng(0)))
    if rows.dtype.kind not in "biuf":
        raise ValueError(f"emission is a {type(part).__name__} of symbols; give one of numbers")
    if rows.dtype.kind != "f":
        return True
    return not isinstance(part, CompiledEmission) and bool((rows == np.rint(rows)).all())
