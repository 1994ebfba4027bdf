"""The mixture, in equal shares, of the forecasts of several models of one form."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, check_memory, frozen
from markovia.emissions.combined import angles
from markovia.inference import futures, marginal
from markovia.inference.forecast import Forecast, as_means, moments
from markovia.inference.horizon import Horizon
from markovia.sequences import Sequences

_FUTURES = 2**16  # whose quantiles stand for those of an autoregression
_MOST_VALUES = 2**25  # in those futures


@dataclass(frozen=True, eq=False)
class AveragedForecast(Forecast):
    """A `Forecast` that allows for uncertain parameters: the mixture over a posterior's draws.

    Each simulated future keeps to one draw. The quantiles of an autoregression come from
    simulated futures, and all others are exact.
    """

    _members: tuple[Forecast, ...] = field(default=(), repr=False)

    def probability(self, x: Any) -> Floats:
        """As `Forecast.probability`."""
        return mean_of(member.probability(x) for member in self._members)

    @cached_property
    def time_left(self) -> Floats:
        """For a semi-Markov model, the probabilities of each number of rows left in the stay."""
        return frozen(mean_of(member.time_left for member in self._members))  # type: ignore[attr-defined]

    def _mean_table(self) -> Floats:
        return self._by_parts(_means)

    def _quantile_table(self, levels: Floats) -> Floats:
        return self._by_parts(partial(self._quantiles, levels))

    def _draw_rows(self, n: int, rng: np.random.Generator) -> np.ndarray:
        chosen = rng.integers(len(self._members), size=n)
        numbers, counts = np.unique(chosen, return_counts=True)
        rows = [self._members[m]._draw_rows(k, rng) for m, k in zip(numbers, counts, strict=True)]
        return rng.permutation(np.concatenate(rows))

    def _by_parts(self, compute: Callable[[Sequence[Horizon]], Floats]) -> Floats:
        """`Forecast._by_part`, where `compute` gets that part of every member."""
        horizons = [member._horizon for member in self._members]
        leaves = [
            [own._replace(model=m, rows=rows) for m, rows in marginal.leaves(own.model, own.rows)]
            for own in horizons
        ]
        parts = zip(*leaves, strict=True)  # in the order in which `_by_part` visits them
        return self._by_part(lambda _: compute(next(parts)))

    def _quantiles(self, levels: Floats, horizons: Sequence[Horizon]) -> Floats:
        """(levels, origins, steps, D), for an emission that is no `Independent`."""
        first = horizons[0]
        marginal.shares(first.model, first.rows)  # refuses an emission without a cdf
        if first.model._emission._n_lags:
            return np.quantile(self._futures(horizons), levels, 0, method="inverted_cdf")
        entries, models = first.places.size, [horizon.model for horizon in horizons]
        check_memory("the quantiles' work", (4, len(levels), len(models), *first.weights.shape))
        weights = np.hstack([horizon.weights.reshape(entries, -1) for horizon in horizons])
        weights = np.tile(weights, (len(levels), 1))
        places = np.tile(first.places.ravel(), len(levels))
        laws = (_Pooled(models, first.rows, column, places[0]) for column in range(first.width))
        found = [law.quantiles(places, weights, levels.repeat(entries)) for law in laws]
        return np.stack(found, -1).reshape(len(levels), *first.places.shape, -1)

    def _futures(self, horizons: Sequence[Horizon]) -> Floats:
        """Equally many from each member, always the same, with shape (n, origins, steps, D)."""
        first, rng = horizons[0], np.random.default_rng(0)
        total = min(_FUTURES, _MOST_VALUES // (first.places.size * first.width))
        each = total // len(horizons) + 1
        pairs = zip(self._members, horizons, strict=True)
        drawn = [futures.draw_rows(own, m._draw_states(each, rng), rng) for m, own in pairs]
        return np.concatenate(drawn).astype(np.float64)


def averaged(forecasts: Iterator[Forecast], count: int) -> AveragedForecast:
    """The mixture of so many forecasts of the same rows."""
    first = next(forecasts)
    shape = count, 2, *first.state_probabilities.shape
    check_memory("the draws' forecasts", shape, "ask for fewer steps or draws")
    members = (first, *forecasts)
    states = frozen(mean_of(member.state_probabilities for member in members))
    return AveragedForecast(
        states, first._model, first._rows, first._steps, first._weights, members
    )


def mean_of(arrays: Iterator[np.ndarray]) -> np.ndarray:
    """Their mean, with no more than one of them in memory at a time."""
    total, count = np.array(next(arrays)), 1
    for array in arrays:
        total += array
        count += 1
    return total / count


def _means(horizons: Sequence[Horizon]) -> Floats:
    """(origins, steps, D), for an emission that is no `Independent`."""
    return as_means(horizons[0], mean_of(map(moments, horizons)))


class _Pooled(marginal.Marginal):
    """The states of all the models side by side. Each look at their cdfs is dear."""

    def __init__(self, models: list[BaseModel], data: Sequences, column: int, row: int) -> None:
        super().__init__(models[0], data, column, row)
        self._models = models
        if self.resultants is not None:
            self.resultants = np.hstack([angles.resultants(m.emission)[column] for m in models])

    def cdf(self, rows: Integers, x: Floats) -> Floats:
        data = self._placed(rows, x)
        with np.errstate(all="ignore"):
            return np.hstack([marginal.shares(m, data)[..., self._column] for m in self._models])

    def _crossing(self, excess: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
        return (_first_whole if self.whole else _root)(excess, low, high)


def _first_whole(excess: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
    """By bisection."""
    while (are_open := (low < high) & ((middle := np.floor(low / 2 + high / 2)) < high)).any():
        is_reached = excess(middle) >= 0
        high = np.where(are_open & is_reached, middle, high)
        above = np.maximum(middle + 1, np.nextafter(middle, np.inf))
        low = np.where(are_open & ~is_reached, above, low)
    return high


def _root(excess: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
    """By Chandrupatla's method, in about ten looks."""
    from scipy.optimize.elementwise import find_root

    tried = low.copy()

    def of_some(x: Floats, places: Floats) -> Floats:
        tried[places.astype(np.int64)] = x
        return excess(tried)[places.astype(np.int64)]

    tolerances = {"fatol": 1e-9, "xrtol": 1e-13}
    found = find_root(of_some, (low, high), args=(np.arange(len(low)),), tolerances=tolerances)
    at_low, _ = found.f_bracket  # without a change of sign, the support ends at the quantile
    return np.where(found.status == -1, np.where(at_low >= 0, low, high), found.x)
