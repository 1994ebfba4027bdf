"""A belief that is kept up to date."""

from typing import Any

import numpy as np

from markovia.checks import Floats, as_count, check_memory
from markovia.engine.records import Job
from markovia.engine.semirings import extended
from markovia.inference.forecast import Forecast, onward
from markovia.inference.times import count_steps
from markovia.model import HMM
from markovia.sequences import Data
from markovia.streaming import fixed_lag, intake
from markovia.streaming.intake import NewRows
from markovia.streaming.step import BELIEF, LOST, TOTAL
from markovia.streaming.stream import NO_LINKS, Stream

_BATCH_ABOVE = 40_000  # operations; fewer are done row by row before the lanes could be planned


class OnlineFilter(Stream):
    """P(state | rows so far), for rows that arrive one after another, in constant memory.

    The results are those of `HMM.filter` on all the rows, however they are split. A call that
    raises an error changes nothing. `pickle` and `copy.copy` make a checkpoint.

    Parameters
    ----------
    model : HMM
    lag : int
        Answer each row with the belief about the state `lag` rows earlier, or about the first
        state while there is no row that early. This is fixed-lag smoothing.
    """

    _semiring = extended

    def __new__(cls, model: HMM | None = None, lag: int = 0) -> "OnlineFilter":
        from markovia.streaming.stays import StayFilter  # which builds on this module

        has_stays = isinstance(model, HMM) and model._transition._has_stays
        return super().__new__(StayFilter if has_stays else cls)

    def __init__(self, model: HMM, lag: int = 0) -> None:
        super().__init__(model)
        self._lag, states = as_count("lag", lag, 0), model.n_states
        check_memory("the filter's history", (self._lag, states, states), "use a shorter lag")
        # For row t, at t mod lag: P(state before | state, earlier rows), a row for each state.
        self._history = np.zeros((self._lag, states, states))

    @property
    def lag(self) -> int:
        """How many rows the answers trail by."""
        return self._lag

    @property
    def log_likelihood(self) -> float:
        """log P(rows so far)."""
        return float(self._state[TOTAL] + self._state[LOST])

    @property
    def belief(self) -> Floats:
        """P(state at the latest row | rows so far), (K,), whatever the lag; at first, `initial`."""
        if self._is_fresh:  # a formula has yet to see the covariates
            varies = self._model._initial._varies
            return np.full(self._states, np.nan) if varies else self._model.initial.copy()
        mantissas, powers = self._state[BELIEF, :-1].T
        return np.ldexp(mantissas, np.maximum(powers, -2000).astype(np.int32))

    def update(self, observation: Any, *, covariates: Any = None, time: Any = None) -> Floats:
        """Take in one row, and return the belief, with shape (K,).

        Parameters
        ----------
        observation : value, list of values, or dict
            None or NaN is missing. A dict goes by the model's names, and may hold the covariates.
        covariates : number, list or dict, optional
        time : number or date, optional
            For a `ContinuousTransition`. A dict may hold it too, under its name in the fit.
        """
        belief = np.empty(self._states)
        if not self._lag:
            self._step(observation, covariates, time, belief, NO_LINKS)
            return belief
        links = np.zeros((1, self._states, self._states))
        self._step(observation, covariates, time, belief, links)
        fixed_lag.look_back(self._history, self.n_rows - 1, links, belief[None])
        return belief

    def extend(self, rows: Data, *, covariates: Any = None, time: Any = None) -> Floats:
        """Take in any number of rows, and return a belief for each, with shape (rows, K)."""
        new = self._read(rows, covariates, time)
        if new is None:
            return np.empty((0, self._states))
        check_memory("the result", (new.size, self._states), "extend by fewer rows at a time")
        beliefs = self._smooth(new) if self._lag else self._filter(new)
        return new.given.restore(beliefs)

    def forecast(
        self, steps: int | None = None, *, times: Any = None, covariates: Any = None
    ) -> Forecast:
        """The distribution of each of the next `steps` rows, as `HMM.forecast` gives it."""
        model, belief = self._model, None if self._is_fresh else self.belief
        past = self._earlier
        if past is None:
            width = self._width or intake.width_of(
                model, covariates, count_steps("steps", steps, times) or 1
            )
            past = intake.read_row(model, None, None, width)
        return onward(model, past, belief, steps, covariates, times)

    def recent(self) -> Floats:
        """P(state | rows so far) for the last `lag` rows, which have had no answer of their own."""
        rows, belief = np.empty((min(self._lag, self.n_rows), self._states)), self.belief
        for back in range(len(rows)):
            rows[-1 - back] = belief
            belief = belief @ self._history[(self.n_rows - 1 - back) % self._lag]
        return rows

    def _filter(self, new: NewRows) -> Floats:
        self._state, beliefs = self._filtered(new)
        self._accept(new)
        return beliefs

    def _is_few(self, count: int) -> bool:
        return count < 4 or count * (self._states**2 + 50) < _BATCH_ABOVE

    def _filtered(self, new: NewRows) -> tuple[Floats, Floats]:
        """The state after the rows, and their beliefs."""
        if self._is_few(count := new.size):
            state = self._state.copy()
            return state, self._advance(new, 0, count, state)
        state, answer = self._in_bulk(new, Job.FILTER, count - 1)
        beliefs = answer.rows[new.lags :]
        self._advance(new, 0, 1, self._state.copy(), beliefs[0])
        self._advance(new, count - 1, count, state, beliefs[-1], predicted=True)
        return state, beliefs

    def _smooth(self, new: NewRows) -> Floats:
        lag, seen, states = self._lag, self.n_rows, self._states
        # These look back on earlier calls, or on rows where some states cannot be reached yet.
        head, beliefs = lag + states, np.empty((new.size, states))
        if not (self._model._transition._varies or self._is_few(new.size - head)):
            transition, (state, filtered) = self._model.transition, self._filtered(new)
            if fixed_lag.smooth(filtered, transition, lag, head, beliefs):
                links = np.zeros((head, states, states))
                self._advance(new, 0, head, self._state.copy(), beliefs[:head], links)
                fixed_lag.look_back(self._history, seen, links, beliefs[:head])
                slots = np.arange(seen + new.size - lag, seen + new.size) % lag
                self._history[slots] = fixed_lag.links_after(filtered[-lag - 1 : -1], transition)
                self._state = state
                self._accept(new)
                return beliefs
        done = 0
        for own, links in self._linked(new):
            fixed_lag.look_back(self._history, seen + done, links, own)
            beliefs[done : (done := done + len(own))] = own
        return beliefs
