"""The distribution of X, the number of rows that a stay lasts after its first.

Three tables describe a stay, by how many of its two ends lie outside the data:

- none: the mass d(x) = P(X = x);
- one: the survival S(x) = Σ d(y) over y ≥ x;
- both: W(x) = Σ S(y) over y ≥ x, so that W(0) is the mean length of a stay.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia import simplex
from markovia.checks import Floats, Integers
from markovia.components.parameter import NOTHING_HELD
from markovia.emissions import Bernoulli, Binomial, Categorical, Emission
from markovia.emissions.component import emission_component
from markovia.sequences import as_sequences
from markovia.transitions.semi_markov.tails import tails_of

LONGEST_TABLE = 100_000

_SUBSTANTIAL = 1e-3  # a tail that can be found by subtraction without losing many digits
_MOST_TERMS = 2**16  # of a tail that is summed
_NEGLIGIBLE = -42.0  # the logarithm of a share of a sum
_SMOOTH_AFTER = 256  # terms, beyond which a sum of survivals is an integral


class Durations(ABC):
    """A family, with a distribution for each state, read as that of X."""

    limit: int | None = None  # the largest X, if there is one

    def __init__(self, family: Emission) -> None:
        self.family = family
        self._tables: dict[int, Floats] = {}

    def like(self, family: Emission) -> Self:
        """The same reading of another member of the family."""
        return type(self)(family)

    def log_tables(self, size: int) -> Floats:
        """log d, log S and log W below `size`, with shape (3, K, size)."""
        if size not in self._tables:
            with np.errstate(all="ignore"):
                self._tables[size] = self._log_tables(size)
        return self._tables[size]

    @cached_property
    def mean_lengths(self) -> Floats:
        """1 + the mean of X, (K,)."""
        return np.exp(self.log_tables(1)[2, :, 0])

    def slopes_beyond(self, size: int) -> Floats:
        """For each state, how steeply log d rises at most from `size` on.

        It goes by points about a tenth apart, up to 2^32.
        """
        if self.limit is not None:
            return np.full(len(self.log_tables(size)[0]), -np.inf if size > self.limit else np.inf)
        x = np.unique(np.geomspace(size - 1, 2.0**32, 160).round())
        with np.errstate(all="ignore"):
            slopes = np.diff(self.family.log_density(x).T) / np.diff(x)
        return np.fmax.reduce(slopes, 1, initial=-np.inf)

    def draw(self, states: Integers, rng: np.random.Generator) -> Integers:
        """The length, 1 + X, of a stay in each of these states."""
        values = np.asarray(self.family.sample(states, None, rng), np.float64)
        return 1 + np.minimum(values, 2.0**40).astype(np.int64)

    def with_means(self, lengths: Floats) -> Self:
        """A broad member of the family, whose stays last about so many rows."""
        levels, states = (np.arange(16) + 0.5) / 16, len(lengths)
        x = self._observed(np.outer(np.maximum(lengths - 1, 0.25), -np.log(levels)).ravel())
        data, component = as_sequences(x), emission_component(self.family, states)
        weights, rng = np.eye(states).repeat(len(levels), 0), np.random.default_rng(0)
        found = component._from_weights(component._encode(data), data, weights, NOTHING_HELD, rng)
        return self.like(found._public)

    def _observed(self, x: Floats) -> Floats:
        """Values like these, which the family can give."""
        return x

    @abstractmethod
    def _log_tables(self, size: int) -> Floats: ...


class Counts(Durations):
    """X follows a family of counts."""

    def __init__(self, family: Emission) -> None:
        super().__init__(family)
        if isinstance(family, Bernoulli | Binomial):
            self.limit = int(family.trials)

    def _observed(self, x: Floats) -> Floats:
        return np.minimum(x, np.inf if self.limit is None else 0.8 * self.limit).round()

    def _log_masses(self, size: int) -> Floats:
        x = np.arange(float(size))
        if self.limit is None:
            return self.family.log_density(x).T
        return np.where(x > self.limit, -np.inf, self.family.log_density(x.clip(0, self.limit)).T)

    def _log_tables(self, size: int) -> Floats:
        """A substantial tail is found by subtraction, and any other by adding up its terms."""
        extra = 64 if self.limit is None else max(self.limit + 2 - size, 1)
        while True:
            masses = self._log_masses(size + extra)
            near, far = masses[:, :size], masses[:, size:]
            rest, summed = 1 - np.exp(near).sum(1), _log_sum(far)
            has_faded = (far[:, -1] <= summed + _NEGLIGIBLE) & (rest - np.exp(summed) < 1e-11)
            if extra >= _MOST_TERMS or (has_faded | ~(rest < _SUBSTANTIAL)).all():
                break
            extra *= 4
        beyond = np.where(has_faded, summed, np.fmax(summed, np.log(rest)))
        survivals = _sums_from_each(near, beyond)
        excess = _log_sum(far + np.log(np.arange(1, extra + 1)))
        if not has_faded.all():
            subtracted = np.log(1 + self.family.mean() - np.exp(survivals).sum(1))
            excess = np.where(has_faded, excess, np.fmax(excess, subtracted))
        return np.array([near, survivals, _sums_from_each(survivals, excess)])


class Table(Counts):
    """X is a symbol of a `Categorical`."""

    family: Categorical

    def __init__(self, family: Emission) -> None:
        super().__init__(family)
        symbols = np.array(self.family.symbols or range(self.family.probabilities.shape[1]), object)
        if not all(type(x) is int and 0 <= x < LONGEST_TABLE for x in symbols):
            remedy = f"give whole numbers from 0 to {LONGEST_TABLE - 1:,}: the rows after the first"
            raise ValueError(f"durations has the symbols {symbols.tolist()!r:.40}; {remedy}")
        self.values = symbols.astype(np.int64)
        self.limit = int(self.values.max())

    def with_means(self, lengths: Floats) -> Self:
        geometric = np.exp(-(self.values - self.values.min()) / np.maximum(lengths, 1.5)[:, None])
        counts = (geometric + 1e-4) * (self.family.probabilities > 0)
        return self.with_probabilities(counts / counts.sum(1, keepdims=True))

    def with_probabilities(self, probabilities: Floats) -> Self:
        """Another table of the same values."""
        return self.like(self.family._with_parameters({"probabilities": probabilities}))

    def _log_masses(self, size: int) -> Floats:
        masses = np.full((self.family.n_states, size), -np.inf)
        masses[:, self.values] = simplex.log(self.family.probabilities)
        return masses


class RoundedDown(Durations):
    """X is the whole part of a positive number."""

    def _log_tables(self, size: int) -> Floats:
        """Each mass is a difference within the smaller tail. W ends by Euler and Maclaurin."""
        end, find_tails = size + _SMOOTH_AFTER, tails_of(self.family)
        assert find_tails
        below, above, of_mean = find_tails(np.arange(end + 1.0))
        masses = np.where(
            below[:, 1:] < above[:, 1:],
            _log_difference(below[:, 1:], below[:, :-1]),
            _log_difference(above[:, :-1], above[:, 1:]),
        )
        last = above[:, -1]
        integral = _log_difference(np.log(self.family.mean()) + of_mean[:, 0], np.log(end) + last)
        slope = np.fmin(above[:, -2] - last, 1.0)
        beyond = np.logaddexp(integral, last + np.log(1 / 2 + slope / 12))
        excess = np.logaddexp(beyond, _log_sum(above[:, size:-1]))
        survivals = above[:, :size]
        return np.array([masses[:, :size], survivals, _sums_from_each(survivals, excess)])


def as_durations(given: Any, states: int) -> Durations:
    """Check a family, or a table of probabilities, for so many states."""
    if isinstance(given, list | tuple | np.ndarray):
        given = Categorical(given)
    if not isinstance(given, Emission):
        remedy = "give a family with its parameters, such as mk.Poisson([10, 5]), or a table"
        raise ValueError(f"durations is {given!r:.60}; {remedy}")
    if (own := getattr(given, "n_states", states)) != states:
        raise ValueError(f"durations has {own} states, but transition has {states}; give as many")
    if isinstance(given, Categorical):
        return Table(given)
    component, name = emission_component(given, states), type(given).__name__
    if component._n_covariates or component._n_lags:
        raise ValueError(f"durations is a {name}, which reads other values; give a plain family")
    if any(p.values.shape[:1] != (states,) for p in given._parameters().values()):
        raise ValueError(f"durations is a {name} whose states share parameters; give each its own")
    draws = np.asarray(given.sample(np.arange(states).repeat(20), None, np.random.default_rng(0)))
    if draws.ndim != 1:
        raise ValueError(f"durations has rows of shape {draws.shape[1:]}; give one value a state")
    if tails_of(given):
        return RoundedDown(given)
    if draws.dtype.kind not in "iufb" or (draws < 0).any() or (draws % 1).any():
        remedy = "give a family of counts, a table, or a Gamma, Weibull, LogNormal or Exponential"
        raise ValueError(f"durations is a {name}, whose values are no counts; {remedy}")
    return Counts(given)


def _log_sum(logs: Floats) -> Floats:
    top = np.maximum(logs.max(1), -1e300)
    return top + np.log(np.exp(logs - top[:, None]).sum(1))


def _log_difference(larger: Floats, smaller: Floats) -> Floats:
    return larger + np.log(-np.expm1(np.fmin(smaller - larger, 0)))


def _sums_from_each(logs: Floats, beyond: Floats) -> Floats:
    """The log of the sum of each row's terms from each on, given that of the terms `beyond`."""
    return np.logaddexp.accumulate(np.column_stack([beyond, logs[:, ::-1]]), 1)[:, :0:-1]
