"""The distribution of the rows that come after the data."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from markovia.base_model import BaseModel
from markovia.checks import Floats, as_count, as_numbers, check_memory, frozen, require
from markovia.datasets import MemoryDataset
from markovia.emissions import Autoregressive
from markovia.emissions.combined import angles
from markovia.engine.primitives.compiler import compiled
from markovia.inference import autoregression, beliefs, marginal
from markovia.inference.simulate import blank_rows, emission_covariates, with_constants
from markovia.sequences import Data, Sequences, arrays, as_sequences


@dataclass(frozen=True, eq=False)
class Forecast:
    """What a model expects of each of the next rows, taking its parameters as known.

    Attributes
    ----------
    state_probabilities : ndarray, (steps, K)
        The first row is for the row that follows the data.
    """

    state_probabilities: Floats
    _model: BaseModel = field(repr=False)
    _rows: Sequences = field(repr=False)  # any lags, then blank rows with their covariates

    @cached_property
    def mean(self) -> Floats:
        """The expected row at each step: (steps,) or (steps, D). For angles, the mean direction."""
        model, weights = self._model, self.state_probabilities
        if self._is_autoregression():
            return frozen(autoregression.means(model, self._rows, weights[0]).reshape(self._shape))
        with marginal.needed_for("the mean", "use the forecast's probability instead"):
            means = np.asarray(model.emission.mean(emission_covariates(model, self._rows)))
        mixed = (weights[:, None] @ means.reshape(-1, model.n_states, self._width))[:, 0]
        for column, resultant in angles.resultants(model.emission).items():
            mixed[:, column] = np.angle(weights @ resultant)
        return frozen(with_constants(model, mixed).reshape(self._shape))

    def quantile(self, q: Any) -> Floats:
        """The least value that has probability `q` of not being exceeded, column by column.

        The shape is that of `mean`. For a list of levels, they come first, so that
        `low, high = forecast.quantile([0.05, 0.95])` is a 90% interval. Angles count from half a
        turn before their mean direction, so they may lie beyond ±π.
        """
        given, model, weights = as_numbers("q", q), self._model, self.state_probabilities
        require("q", given, (given > 0) & (given < 1), "give a level between 0 and 1")
        check_memory("the quantiles' work", (given.size, self._width, *weights.shape))
        if not len(levels := given.ravel()):
            found = []
        elif self._is_autoregression():
            laws = autoregression.mixtures(model, self._rows, weights[0])
            found = [law.quantiles(levels) for law in list(laws)]
        else:
            rows = np.tile(self._steps, len(levels))
            tiled = np.tile(weights, (len(levels), 1)), levels.repeat(len(weights))
            with marginal.needed_for("quantiles", "use the forecast's probability instead"):
                marginal.shares(model, self._rows)
                found = [
                    marginal.Marginal(model, self._rows, column, rows[0]).quantiles(rows, *tiled)
                    for column in range(self._width)
                ]
        table = np.transpose(found).reshape(len(levels), len(weights), self._width)
        return with_constants(model, table).reshape(*given.shape, *self._shape)

    def probability(self, x: Any) -> Floats:
        """The probability of `x` at each step or, for a continuous family, its density.

        `x` is one row, which gives shape (steps,), or n of them, which give (steps, n). With
        several columns, NaN leaves a column out.
        """
        model, weights, width = self._model, self.state_probabilities, self._width
        is_table = arrays.is_table(x)
        given = (
            as_sequences(x, model.columns or self._rows.columns).values
            if is_table
            else np.asarray(x, object)
        )
        single = given.ndim == (width > 1)
        values = arrays.as_array("x", given[None] if single else given)
        if not len(values) or values[0:1].size != width:
            remedy = f"give rows of {width} column{'s' * (width > 1)}, as the data have"
            raise ValueError(f"x has shape {given.shape}; {remedy}")
        check_memory("the probabilities' work", (len(values), *weights.shape))
        if self._is_autoregression():
            laws, points = (
                autoregression.mixtures(model, self._rows, weights[0]),
                as_sequences(values).numbers(1),
            )
            mixed = np.array([law.densities(points[:, 0]) for law in list(laws)])
        else:
            rows = self._steps[: 1 if self._rows.covariates is None else None]
            tried = np.tile(values.reshape(-1, width), (len(rows), 1))
            data = marginal.replaced(model, self._rows, rows.repeat(len(values)), tried)
            densities = np.exp(marginal.log_densities(model, data)[data.bounds[1:] - 1])
            mixed = (densities.reshape(len(rows), len(values), -1) @ weights[:, :, None])[..., 0]
        return mixed[:, 0] if single else mixed

    @property
    def _shape(self) -> tuple[int, ...]:
        return len(self.state_probabilities), *self._rows.values.shape[1:]

    @property
    def _width(self) -> int:
        return math.prod(self._shape[1:])

    @property
    def _steps(self) -> np.ndarray:
        """The places in `_rows` of the rows to come."""
        return np.arange(len(self._rows.values))[-len(self.state_probabilities) :]

    def _is_autoregression(self) -> bool:
        """Whether the emission is one, once it is clear that any lags can be dealt with."""
        emission = self._model.emission
        if not (lags := self._model._emission._n_lags):
            return False
        if arrays.is_missing(self._rows.values[:lags]).any():
            raise ValueError(
                f"an autoregression's values follow from the last {lags} rows of the data, of "
                "which some are missing; end the data earlier, and ask for more steps"
            )
        if not isinstance(emission, Autoregressive) and self._shape[0] > 1:
            raise ValueError(
                f"steps is {self._shape[0]}, but the values of an autoregression inside "
                f"{type(emission).__name__} can be forecast for one step only, as later lags are "
                "unknown; give steps=1, or use state_probabilities"
            )
        return isinstance(emission, Autoregressive)


def forecast(model: BaseModel, data: Data, steps: int, covariates: Any) -> Forecast:
    dataset = MemoryDataset(model, data)
    require_one_sequence(dataset.data, "forecast")
    return onward(model, dataset.data, beliefs.filtered(model, dataset)[-1], steps, covariates)


def onward(
    model: BaseModel, past: Sequences, belief: Floats | None, steps: int, covariates: Any
) -> Forecast:
    """From the belief at the last of the `past` rows or, without one, from the very start."""
    steps = as_count("steps", steps, 1)
    size = model.n_states + past.values[0:1].size
    check_memory("the forecast", (steps, size), "ask for fewer steps")
    transition = model._transition
    reads_the_past = transition._reads_all_covariates and past.covariates is not None
    reads = reads_the_past or transition._n_covariates or model._emission._n_covariates
    if covariates is None and reads:
        names = f" {list(model.covariates)}" if model.covariates else ""
        raise ValueError(
            f"the model needs the covariates{names} of the rows to come; give them in covariates="
        )
    blank = np.full((steps, *past.values.shape[1:]), np.nan)
    rows = blank_rows(model, steps, covariates)._with(values=blank, columns=past.columns)
    probabilities = np.empty((steps + 1, model.n_states))
    probabilities[:2] = model.initial if belief is None else belief
    for block, matrices in model._transition._log_matrices(
        rows, np.arange(int(belief is None), steps)
    ):
        if len(block):
            _carry(np.exp(matrices), probabilities[block[0] : block[-1] + 2])
    if lags := model._emission._n_lags:
        values = arrays.join([blank[:1].repeat(lags, 0), past.values[-lags:], blank], 0)
        table = None if rows.covariates is None else np.pad(rows.covariates, ((lags, 0), (0, 0)))
        rows = rows._with(
            values=values[-lags - steps :], covariates=table, bounds=np.array([0, lags + steps])
        )
    return Forecast(frozen(probabilities[1:]), model, rows)


def require_one_sequence(data: Sequences, method: str) -> None:
    """Refuse several."""
    if len(data) > 1:
        raise ValueError(
            f"data has {len(data):,} sequences, but {method} takes one; "
            f"pick it, as in data[{data.keys[0]!r}]"
        )


@compiled
def _carry(matrices: Floats, probabilities: Floats) -> None:
    """Fill each row from the one before. Dividing by the total keeps rounding from adding up."""
    states = probabilities.shape[1]
    for t in range(1, len(probabilities)):
        matrix, total = matrices[min(t, len(matrices)) - 1], 0.0
        for j in range(states):
            probabilities[t, j] = 0.0
        for i in range(states):
            for j in range(states):
                probabilities[t, j] += probabilities[t - 1, i] * matrix[i, j]
        for j in range(states):
            total += probabilities[t, j]
        for j in range(states):
            probabilities[t, j] /= total
