"""The online filter of a semi-Markov model."""

from typing import Any, cast

import numpy as np

from markovia.checks import Floats, as_count, check_memory
from markovia.datasets.base import impossible
from markovia.datasets.stays.chain import FIRST_SIZE, log_shares
from markovia.datasets.stays.runner import Recursion
from markovia.datasets.stays.window import ROWS, Window
from markovia.inference import stays
from markovia.inference.forecast import Forecast
from markovia.inference.simulate import first_probabilities
from markovia.model import HMM
from markovia.sequences import Data, Sequences
from markovia.simplex import log
from markovia.streaming import intake
from markovia.streaming.filter import OnlineFilter
from markovia.streaming.intake import NewRows
from markovia.transitions import SemiMarkov


class StayFilter(OnlineFilter):
    """What `OnlineFilter` makes for such a model. Its memory grows with the longest stay."""

    def __init__(self, model: HMM, lag: int = 0) -> None:
        if as_count("lag", lag, 0):
            remedy = "give lag=0, or smooth the rows so far with model.smooth"
            raise ValueError(f"lag is {lag}, but a SemiMarkov model has no fixed lag; {remedy}")
        self._model, self._states, self._lag, self._width = model, model.n_states, 0, None
        self._equip(0)
        self.reset()

    def reset(self) -> None:
        self._window: Window | None = None
        self._size, self._total = FIRST_SIZE, 0.0
        self._earlier, self._is_fresh = None, True

    @property
    def n_rows(self) -> int:
        return int(self._window.counts[ROWS]) if self._window else 0

    @property
    def log_likelihood(self) -> float:
        return self._total

    @property
    def belief(self) -> Floats:
        return super().belief if self._is_fresh else self._belief.copy()

    def update(self, observation: Any, *, covariates: Any = None, time: Any = None) -> Floats:
        row = intake.read_row(self._model, observation, covariates, self._width, time)
        return self._filter(self._encode(row))[0]

    def forecast(
        self, steps: int | None = None, *, times: Any = None, covariates: Any = None
    ) -> Forecast:
        if times is not None:  # which is refused there
            return super().forecast(steps, times=times, covariates=covariates)
        model, past, steps = self._model, self._earlier, as_count("steps", steps, 1)
        check_memory("the forecast", (12, steps, self._states), "ask for fewer steps")
        if past is None:
            width = self._width or intake.width_of(model, covariates, steps)
            past = intake.read_row(
                model, None, covariates if model._initial._varies else None, width
            )
        recursion = self._recursion(np.zeros((steps, self._states)), past)
        beliefs = first_probabilities(model, past) if self._is_fresh else self.belief[None]
        return stays.onward(model, past, beliefs, recursion, steps, covariates)

    def _equip(self, columns: int) -> None:
        self._columns = columns

    def _encode(self, given: Sequences) -> NewRows:
        return intake.encode(self._under_way, given, self._earlier)

    def _filter(self, new: NewRows) -> Floats:
        return self._take(new)[0]

    def _scored(self, rows: Data) -> tuple[Floats, Floats]:
        new = self._read(rows, None)
        return (np.empty((0, self._states)), np.empty(0)) if new is None else self._take(new)

    def _take(self, new: NewRows) -> tuple[Floats, Floats]:
        """Take in rows. Returns their beliefs, and log P(row | earlier rows) for each."""
        dataset = new.dataset
        logs = self._model._emission._kernels(dataset.data).log_values(dataset.values)[new.lags :]
        recursion = self._recursion(logs, new.given)
        recursion.forward(predicts=True)
        beliefs, scores = log_shares(recursion.log_predictions() + logs)
        if scores.min() == -np.inf:
            raise impossible(f"row {self.n_rows + scores.argmin()} of the stream")
        beliefs = np.exp(beliefs)
        self._window, self._size = recursion.window, recursion.chain.size
        self._belief: Floats = beliefs[-1].copy()
        self._total += float(scores.sum())
        self._accept(new)
        return beliefs, scores

    def _recursion(self, logs: Floats, given: Sequences) -> Recursion:
        model, bounds = self._model, np.array([0, len(logs)])
        starts = log(first_probabilities(model if self._is_fresh else self._under_way, given))
        transition = cast(SemiMarkov, model._transition)
        return Recursion(transition, logs, bounds, starts, self._size, self._window)
