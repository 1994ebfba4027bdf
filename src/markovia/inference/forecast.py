"""The distribution of the rows that come after the data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.checks import Floats, as_count, as_numbers, check_memory, frozen, require
from markovia.engine.compiler import compiled
from markovia.inference import angles, beliefs, marginal
from markovia.inference.problem import Problem
from markovia.inference.simulate import blank_rows, emission_covariates
from markovia.sequences import Data, Sequences, arrays, as_sequences
from markovia.transitions import LogitTransition

if TYPE_CHECKING:
    from markovia.model import HMM


@dataclass(frozen=True, eq=False)
class Forecast:
    """What a model expects of each of the next rows, taking its parameters as known.

    Attributes
    ----------
    state_probabilities : ndarray, (steps, K)
        The first row is for the row that follows the data.
    """

    state_probabilities: Floats
    _model: "HMM" = field(repr=False)
    _rows: Sequences = field(repr=False)  # those to come: blank, with their covariates

    @cached_property
    def mean(self) -> Floats:
        """The expected row at each step: (steps,) or (steps, D). For angles, the mean direction."""
        model, (steps, states) = self._model, self.state_probabilities.shape
        with marginal.needed_for("the mean", "use the forecast's probability instead"):
            means = np.asarray(model.emission.mean(emission_covariates(model, self._rows)))
        means = means.reshape(-1, states, self._rows.values[0:1].size)
        mixed = (self.state_probabilities[:, None] @ means)[:, 0]
        for column, resultant in angles.resultants(model.emission).items():
            mixed[:, column] = np.angle(self.state_probabilities @ resultant)
        return frozen(mixed.reshape(steps, *self._rows.values.shape[1:]))

    def quantile(self, q: Any) -> Floats:
        """The least value that has probability `q` of not being exceeded, column by column.

        The shape is that of `mean`. For a list of levels, they come first, so that
        `low, high = forecast.quantile([0.05, 0.95])` is a 90% interval.
        """
        levels = as_numbers("q", q)
        require("q", levels, (levels > 0) & (levels < 1), "give a level between 0 and 1")
        shape = self._rows.values.shape
        check_memory("the quantiles' work", (levels.size, *shape, self._model.n_states))
        if not levels.size:
            return np.empty((*levels.shape, *shape))
        with marginal.needed_for("quantiles", "use the forecast's probability instead"):
            marginal.shares(self._model, self._rows)
            columns = [
                self._inverted(levels.ravel(), d) for d in range(self._rows.values[0:1].size)
            ]
        return np.stack(columns, 1).reshape(*levels.shape, *shape)

    def probability(self, x: Any) -> Floats:
        """The probability of `x` at each step or, for a continuous family, its density.

        `x` is one row, which gives shape (steps,), or n of them, which give (steps, n). With
        several columns, NaN leaves a column out.
        """
        model, (steps, states) = self._model, self.state_probabilities.shape
        width, given = self._rows.values[0:1].size, np.asarray(x, object)
        single = not arrays.is_table(x) and given.ndim == (width > 1)
        if arrays.is_table(x):
            given = as_sequences(x, model.columns or self._rows.columns).values
        values = arrays.as_array("x", given[None] if single else given)
        if not len(values) or values[0:1].size != width:
            remedy = f"give rows of {width} column{'s' * (width > 1)}, as the data have"
            raise ValueError(f"x has shape {given.shape}; {remedy}")
        varies = emission_covariates(model, self._rows) is not None
        rows = np.arange(steps if varies else 1)
        check_memory("the probabilities' work", (steps, len(values), states if varies else 1))
        tried = np.tile(values.reshape(-1, width), (len(rows), 1))
        data = marginal.replaced(model, self._rows, rows.repeat(len(values)), tried)
        data = data._with(bounds=np.array([0, len(tried)]), _keys=range(1))
        densities = np.exp(marginal.log_densities(model, data)).reshape(len(rows), -1, states)
        mixed = (densities @ self.state_probabilities[:, :, None])[..., 0]
        return mixed[:, 0] if single else mixed

    def _inverted(self, levels: Floats, column: int) -> Floats:
        """For each level in turn, one column's quantile at each step."""
        steps = len(self.state_probabilities)
        rows, levels = np.tile(np.arange(steps), len(levels)), levels.repeat(steps)
        law, weights = (
            marginal.Marginal(self._model, self._rows, column, 0),
            self.state_probabilities[rows],
        )

        def reached(x: Floats) -> np.ndarray:
            return (weights * law.cdf(rows, x)).sum(1) >= levels * weights.sum(1)

        ends = []
        for sign, start in zip((-1, 1), law.usual, strict=True):
            end, stride = np.full(len(rows), start), np.ptp(law.usual) or 1.0
            while (short := reached(end) == (sign < 0)).any():
                stride = max(4 * stride, 4 * np.spacing(np.abs(end).max()))
                further = law.within(end + sign * stride * short)
                if (further == end).all():
                    break
                end = further
            ends.append(end)
        return marginal.first_where(reached, *ends)


def forecast(model: "HMM", data: Data, steps: int, covariates: Any) -> Forecast:
    steps, problem = as_count("steps", steps, 1), Problem(model, data)
    past = problem.data
    require_one_sequence(past, "forecast")
    shape = (steps, *past.values.shape[1:])
    check_memory(
        "the forecast", (steps, model.n_states + past.values[0:1].size), "ask for fewer steps"
    )
    if covariates is None and (model.covariates or isinstance(model.transition, LogitTransition)):
        names = f" {list(model.covariates)}" if model.covariates else ""
        raise ValueError(
            f"the model needs the covariates{names} of the rows to come; give them in covariates="
        )
    rows = blank_rows(model, steps, covariates)._with(
        values=np.full(shape, np.nan), columns=past.columns
    )
    probabilities = np.empty((steps + 1, model.n_states))
    probabilities[0] = beliefs.filtered(model, problem)[-1]
    for block, moves in beliefs.log_moves(model, rows, np.arange(steps)):
        _carry(np.exp(moves), probabilities[block[0] : block[-1] + 2])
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
