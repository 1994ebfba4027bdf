"""The distribution of rows that are yet to be seen."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.base_model import BaseModel
from markovia.checks import (
    Floats,
    Seed,
    as_count,
    as_generator,
    as_numbers,
    check_memory,
    frozen,
    require,
)
from markovia.datasets import MemoryDataset
from markovia.datasets.expansion import expansion_of
from markovia.emissions import Autoregressive
from markovia.emissions.combined import angles
from markovia.inference import autoregression, beliefs, futures, marginal
from markovia.inference.horizon import Horizon, after
from markovia.inference.simulate import emission_covariates, with_constants
from markovia.sequences import Data, Sequences, arrays, as_sequences

_INSTEAD = "use the forecast's probability instead"


@dataclass(frozen=True, eq=False)
class Forecast:
    """What a model expects of some rows, taking its parameters as known.

    The shape of its *entries* is (steps,) after one sequence, (sequences, steps) after several, and
    (rows,) from `HMM.predict`. Among mixed columns, one that has no mean or no quantiles gets NaN.

    Attributes
    ----------
    state_probabilities : ndarray, (*entries, K)
        The first step is the row that follows the data.
    """

    state_probabilities: Floats
    _model: BaseModel = field(repr=False)
    _rows: Sequences = field(repr=False)  # see `Horizon`
    _steps: int | None = field(repr=False)  # at the end of each sequence; None for every row
    _weights: Floats | None = field(default=None, repr=False)  # of `_model`, if that is expanded

    @cached_property
    def mean(self) -> Floats:
        """The expected row: (*entries,) or (*entries, D). For angles, the mean direction."""
        with marginal.needed_for("the mean", _INSTEAD):
            return frozen(self._shaped(self._mean_table()))

    def quantile(self, q: ArrayLike) -> Floats:
        """The least value that has probability `q` of not being exceeded, column by column.

        The shape is that of `mean`. For a list of levels, they come first, so that
        `low, high = forecast.quantile([0.05, 0.95])` is a 90% interval. Angles count from half a
        turn before their mean direction, so they may lie beyond ±π.
        """
        given = as_numbers("q", q)
        require("q", given, (given > 0) & (given < 1), "give a level between 0 and 1")
        horizon = self._horizon
        check_memory("the quantiles' work", (given.size, horizon.width, *horizon.weights.shape))
        if not given.size:
            return self._shaped(np.empty((0, horizon.width)), given.shape)
        with marginal.needed_for("quantiles", _INSTEAD):
            return self._shaped(self._quantile_table(given.ravel()), given.shape)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The two quantiles between which a row falls with probability `level`, at least."""
        given = as_numbers("level", level)
        require("level", given, (given > 0) & (given < 1), "give a level between 0 and 1")
        low, high = self.quantile([(1 - given) / 2, (1 + given) / 2])
        return low, high

    def probability(self, x: Any) -> Floats:
        """The probability of `x` at each entry or, for a continuous family, its density.

        `x` is one row, which gives shape (*entries,), or n of them, which give (*entries, n). With
        several columns, NaN leaves a column out.
        """
        horizon = self._horizon
        model, width = self._model, horizon.width
        if arrays.is_table(x):
            given = as_sequences(x, model.columns or horizon.rows.columns).values
        else:
            given = np.asarray(x, object)
        single = given.ndim == (width > 1)
        values = arrays.as_array("x", given[None] if single else given)
        if not len(values) or values[0:1].size != width:
            remedy = f"give rows of {width} column{'s' * (width > 1)}, as the data have"
            raise ValueError(f"x has shape {given.shape}; {remedy}")
        check_memory("the probabilities' work", (len(values), *horizon.weights.shape))
        self._require_lags(horizon)
        with marginal.needed_for("probabilities beyond one step", "give steps=1"):
            mixed = _densities(values.reshape(-1, width), horizon)
        mixed = mixed.reshape(*self.state_probabilities.shape[:-1], -1)
        return mixed[..., 0] if single else mixed

    def simulate(self, n: int, *, rng: Seed = None) -> np.ndarray:
        """`n` joint futures, with shape (n, *entries) or (n, *entries, D).

        Each follows one path of states, so its steps and columns depend on each other as the model
        says, and their sums have the right distribution. From `HMM.predict`, each row is drawn by
        itself, given the real rows before it.

        Examples
        --------
        >>> import markovia as mk
        >>> model = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], mk.Poisson([1, 6]))
        >>> totals = model.forecast([0, 1, 7], steps=10).simulate(10_000, rng=0).sum(axis=1)
        >>> round(totals.mean())
        34
        """
        horizon, n, rng = self._horizon, as_count("n", n, 1), as_generator(rng)
        check_memory("the futures", (n, horizon.places.size, horizon.width + 3), "ask for fewer")
        self._require_lags(horizon)
        with marginal.needed_for("futures", "use the forecast's other methods, with steps=1"):
            return self._shaped(self._draw_rows(n, rng), (n,))

    def _mean_table(self) -> Floats:
        return self._by_part(lambda horizon: as_means(horizon, moments(horizon)))

    def _quantile_table(self, levels: Floats) -> Floats:
        return self._by_part(partial(_quantiles, levels))

    def _draw_rows(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return futures.draw_rows(self._horizon, self._draw_states(n, rng), rng)

    def _draw_states(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return futures.draw_states(self._horizon, n, rng)

    @cached_property
    def _horizon(self) -> Horizon:
        rows, weights = self._model._matched(self._rows), self._weights
        weights = self.state_probabilities if weights is None else weights
        if self._steps is None:
            places = rows.restore(np.arange(len(rows.values)))[:, None]
        else:
            places = rows.bounds[1:, None] + np.arange(-self._steps, 0)
        return Horizon(self._model, rows, places, weights.reshape(*places.shape, -1))

    def _by_part(self, compute: Callable[[Horizon], Floats]) -> Floats:
        def of_part(model: BaseModel, rows: Sequences) -> Floats:
            self._require_lags(horizon := self._horizon._replace(model=model, rows=rows))
            return compute(horizon)

        return marginal.by_part(self._model, self._horizon.rows, of_part)

    def _shaped(self, table: np.ndarray, front: tuple[int, ...] = ()) -> np.ndarray:
        """A table whose last axis is the columns, in the shape that the caller sees."""
        entries, row = self.state_probabilities.shape[:-1], self._horizon.rows.values.shape[1:]
        return with_constants(self._model, table).reshape(*front, *entries, *row)

    def _require_lags(self, horizon: Horizon) -> None:
        """Rows within the data that lack their lags are to be expected, and just get NaN."""
        if self._steps is None or not (lacking := _lacks_lags(horizon)).any():
            return
        data = "the data"
        if len(lacking) > 1:
            data = f"sequence {horizon.rows.keys[lacking.argmax()]!r}"
        raise ValueError(
            f"an autoregression's values follow from the last {horizon.model._emission._n_lags} "
            f"rows of {data}, of which some are missing; end it earlier, and ask for more steps"
        )


def forecast(
    model: BaseModel, data: Data, steps: int | None, covariates: Any, times: Any = None
) -> Forecast:
    dataset = MemoryDataset(model, data)
    lasts = beliefs.filtered(model, dataset)[dataset.data.bounds[1:] - 1]
    return onward(model, dataset.data, lasts, steps, covariates, times)


def through_expansion(compute: Callable[..., Forecast], model: BaseModel, *others: Any) -> Forecast:
    """The forecast of the chain that a model expands into, with its own states' probabilities."""
    if not (expansion := expansion_of(model)):
        return compute(model, *others)
    found = compute(expansion.chain(model), *others)
    summed = frozen(expansion.summed(found.state_probabilities, -1))
    return replace(found, state_probabilities=summed, _weights=found.state_probabilities)


def onward(
    model: BaseModel,
    past: Sequences,
    belief: Floats | None,
    steps: int | None,
    covariates: Any,
    times: Any = None,
) -> Forecast:
    """From the belief at each sequence's last row or, without one, from the very start."""
    horizon = after(model, past, belief, steps, covariates, times)
    weights = horizon.weights if len(past) > 1 else horizon.weights[0]
    return Forecast(frozen(weights), model, horizon.rows, horizon.places.shape[1])


def require_one_sequence(data: Sequences, method: str) -> None:
    """Refuse several."""
    if len(data) > 1:
        raise ValueError(
            f"data has {len(data):,} sequences, but {method} takes one; "
            f"pick it, as in data[{data.keys[0]!r}]"
        )


def _lacks_lags(horizon: Horizon) -> np.ndarray:
    """For each origin, whether a value is missing that some autoregression needs."""
    lacking = np.zeros(len(horizon.places), bool)
    for model, rows in marginal.leaves(horizon.model, horizon.rows):
        if model._emission._n_lags:
            lags = horizon._replace(model=model, rows=rows).lags()
            lacking |= arrays.is_missing(lags.reshape(len(lags), -1)).any(1)
    return lacking


def moments(horizon: Horizon) -> np.ndarray:
    """The expected values, or for an angle θ that of exp(iθ), with shape (origins, steps, D).

    The emission is no `Independent`.
    """
    model, weights = horizon.model, horizon.weights
    if isinstance(model.emission, Autoregressive):
        return autoregression.means(horizon)
    covariates = emission_covariates(model, horizon.rows)
    means = np.asarray(model.emission.mean(covariates))
    means = means.reshape(-1, model.n_states, horizon.width)
    if len(means) > 1:
        mixed = np.einsum("osk,oskd->osd", weights, means[horizon.places])
    else:
        mixed = (weights.reshape(-1, model.n_states) @ means[0]).reshape(*weights.shape[:2], -1)
    for column, resultant in angles.resultants(model.emission, covariates).items():
        own = resultant[horizon.places] if resultant.ndim > 1 else resultant
        mixed = mixed.astype(np.complex128, copy=False)
        mixed[..., column] = (weights * own).sum(-1)
    return mixed


def as_means(horizon: Horizon, found: np.ndarray) -> Floats:
    """The `moments`, with mean directions for the angles."""
    if not np.iscomplexobj(found):
        return found
    model, means = horizon.model, found.real.copy()
    for column in angles.resultants(model.emission, emission_covariates(model, horizon.rows)):
        means[..., column] = np.angle(found[..., column])
    return means


def _quantiles(levels: Floats, horizon: Horizon) -> Floats:
    """(levels, origins, steps, D), for an emission that is no `Independent`."""
    model, (origins, steps, states) = horizon.model, horizon.weights.shape
    if isinstance(model.emission, Autoregressive):
        found = autoregression.of_each_step(horizon, lambda law: law.quantiles(levels))
        return np.moveaxis(found, 2, 0)
    if model._emission._n_lags and steps > 1:
        raise ValueError(
            f"steps is {steps}, but the values of an autoregression inside "
            f"{type(model.emission).__name__} can be forecast for one step only, as later lags are "
            "unknown; give steps=1, or use state_probabilities"
        )
    marginal.shares(model, horizon.rows)  # refuses an emission without a cdf
    table, kept = (
        np.full((len(levels), origins, steps, horizon.width), np.nan),
        ~_lacks_lags(horizon),
    )
    places = np.tile(horizon.places[kept].ravel(), len(levels))
    weights = np.tile(horizon.weights[kept].reshape(-1, states), (len(levels), 1))
    for column in range(horizon.width if len(places) else 0):
        law = marginal.Marginal(model, horizon.rows, column, places[0])
        found = law.quantiles(places, weights, levels.repeat(len(places) // len(levels)))
        table[..., column][:, kept] = found.reshape(len(levels), -1, steps)
    return table


def _densities(x: np.ndarray, horizon: Horizon) -> Floats:
    """Those of (n, D) rows, with shape (origins, steps, n)."""
    model, (origins, steps, states) = horizon.model, horizon.weights.shape
    if isinstance(model.emission, Autoregressive):
        points = as_sequences(x).numbers(horizon.width)
        return autoregression.of_each_step(horizon, lambda law: law.densities(points))
    if model._emission._n_lags and steps > 1:
        return futures.densities(horizon, x)
    is_alike = horizon.rows.covariates is None and not model._emission._n_lags
    places = horizon.places.ravel()[: 1 if is_alike else None]
    tried = marginal.replaced(
        model, horizon.rows, places.repeat(len(x)), np.tile(x, (len(places), 1))
    )
    logs = marginal.log_densities(model, tried)[tried.bounds[1:] - 1]
    mixed = np.exp(logs).reshape(len(places), len(x), states) @ horizon.weights.reshape(
        -1, states, 1
    )
    mixed = mixed.reshape(origins, steps, len(x))
    mixed[_lacks_lags(horizon)] = np.nan
    return mixed
