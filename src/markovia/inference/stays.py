"""Forecasts of a semi-Markov model, which depend on how long the present stay has lasted."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, as_count, check_memory, frozen
from markovia.datasets import MemoryDataset
from markovia.datasets.stays.chain import log_shares, to_logs
from markovia.datasets.stays.runner import Recursion
from markovia.engine.records import Job
from markovia.inference.forecast import Forecast
from markovia.inference.horizon import rows_after
from markovia.sequences import Data, Sequences
from markovia.transitions import SemiMarkov


@dataclass(frozen=True, eq=False)
class StayForecast(Forecast):
    """A `Forecast` that also knows how long the stay at the last row will go on."""

    # P(state at the last row, and that its stay lasts 0, 1, ... more rows at least)
    _lasting: Floats = field(default_factory=lambda: np.empty(0), repr=False)

    @cached_property
    def time_left(self) -> Floats:
        """The probabilities that the present stay lasts just 0 to `steps` - 1 more rows.

        The shape is that of the entries. What they lack of one is the chance of a longer time.
        """
        return frozen(self._endings[:, :-1].sum(2).reshape(self.state_probabilities.shape[:-1]))

    @cached_property
    def _endings(self) -> Floats:
        """P(rows left, state), (origins, steps + 1, K), where the last stands for all longer."""
        return np.maximum(-np.diff(self._lasting, axis=1, append=0), 0)

    def _draw_states(self, n: int, rng: np.random.Generator) -> Integers:
        transition = cast(SemiMarkov, self._model._transition)
        origins, places, states = self._endings.shape
        owners, endings = np.tile(np.arange(origins), n), self._endings.reshape(origins, -1)
        left, now = np.divmod(simplex.draw(endings, owners, rng.random(len(owners))), states)
        moves = transition.transition + np.diag(transition._is_absorbing)
        paths = np.empty((places - 1, len(owners)), np.int64)
        for row in paths:
            if len(ended := np.flatnonzero(left == 0)):
                now[ended] = simplex.draw(moves, now[ended], rng.random(len(ended)))
                left[ended] = transition._draw_lengths(now[ended], rng)
            row[:], left = now, left - 1
        return paths.T.reshape(n, origins, -1)


def forecast(model: BaseModel, data: Data, steps: int, covariates: Any) -> Forecast:
    dataset, steps = MemoryDataset(model, data), as_count("steps", steps, 1)
    check_memory(
        "the forecast", (12, len(dataset.data), steps, model.n_states), "ask for fewer steps"
    )
    beliefs = dataset.rows(model, Job.FILTER)[dataset.data.bounds[1:] - 1]
    recursion = dataset.stays.recursion(model, steps)
    return onward(model, dataset.data, beliefs, recursion, steps, covariates)


def onward(
    model: BaseModel,
    past: Sequences,
    beliefs: Floats,
    recursion: Recursion,
    steps: int,
    covariates: Any,
) -> Forecast:
    """From the beliefs at the last rows, and a recursion with `steps` missing rows after those.

    A second pass, in which no new stay may begin, shows how long the present one lasts.
    """
    rows, ahead = rows_after(model, past, steps, covariates), recursion.bounds[1:, None]
    ahead = ahead + np.arange(-steps, 0)
    recursion.forward(predicts=True)
    weights = np.exp(recursion.log_predictions()[ahead])
    logs, levels = to_logs(recursion.predictions[ahead[:, 0]])
    totals = np.exp(log_shares(logs)[1])

    recursion.forward(predicts=True, closed=steps)
    mantissas, powers = np.moveaxis(recursion.predictions[ahead], -1, 0)
    lasting = mantissas * np.exp2(powers - levels[:, None, None]) / totals[:, None, None]
    lasting = np.concatenate([beliefs[:, None], lasting], 1)
    weights = weights if len(past) > 1 else weights[0]
    return StayForecast(frozen(weights), model, rows, steps, _lasting=lasting)
