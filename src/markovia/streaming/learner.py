"""A model that is kept up to date."""

import copy
from typing import Any

from markovia.checks import as_amount
from markovia.learning.fixed import FixedArgument
from markovia.model import HMM
from markovia.sequences import Data, Sequences
from markovia.streaming import intake
from markovia.streaming.filter import OnlineFilter
from markovia.streaming.online_em import OnlineEM
from markovia.streaming.stream import check_model

_PACE = 8  # a decaying step tends to this over the number of rows
_FIRST = 100  # rows for each state, that a decaying step remembers at first
# The share of the memory that one batch replaces. A model that settles need not react as quickly.
_FOLLOWING, _SETTLING = 1 / 8, 1 / 2
_FEWEST, _MOST = 32, 2**16  # rows in a batch
_AHEAD = 16  # rows after a batch, that help to tell its last states


class OnlineLearner:
    """Online EM: learns from the rows of one sequence as they arrive, in bounded memory.

    The model is updated after each batch of rows. The batches are the learner's own, so the result
    does not depend on how the rows are split. A call that raises an error changes nothing.
    `pickle` and `copy.copy` make a checkpoint.

    Parameters
    ----------
    model : HMM
        Where to start. The zeros that you gave it stay, and its initial distribution is kept.
    step : float, optional
        The weight of each new row, for following a process that drifts: the learner remembers
        about `1 / step` rows. By default the step decays, and the model settles.
    fixed : list of str, or dict of str to mask
        What to leave as it is, as in `baum_welch`.
    """

    def __init__(self, model: HMM, *, step: float | None = None, fixed: FixedArgument = ()) -> None:
        check_model(model)
        if step is not None and not 0 < as_amount("step", step) < 1:
            remedy = "give a number between 0 and 1, such as 0.001 to remember 1,000 rows"
            raise ValueError(f"step is {step!r}; {remedy}")
        self._step, self._em = step, OnlineEM(model, fixed)
        # The start's zeros are all the zeros there will be, so it can refuse a row on arrival.
        self._filter = OnlineFilter(self._em.model)
        # The rows learnt from: in all, and at the head of `_waiting`.
        self._learnt, self._context = 0, 0
        self._waiting: list[Sequences] = []

    @property
    def model(self) -> HMM:
        """What has been learnt. It leaves out the latest rows, until they fill a batch."""
        return self._em.model

    @property
    def n_rows(self) -> int:
        """The number of rows so far."""
        return self._filter.n_rows

    @property
    def n_outliers(self) -> int:
        """The rows that the emission did not learn from, since they lay far from every state."""
        return self._em.n_outliers

    def update(self, observation: Any, *, covariates: Any = None, time: Any = None) -> None:
        """Take in one row, as `OnlineFilter.update` does."""
        filter_ = self._filter
        self._take(intake.read_row(filter_.model, observation, covariates, filter_._width, time))

    def extend(self, rows: Data, *, covariates: Any = None, time: Any = None) -> None:
        """Take in any number of rows."""
        if (given := intake.read_rows(self._filter.model, rows, covariates, time)) is not None:
            self._take(given)

    def __copy__(self) -> "OnlineLearner":
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        return f"<OnlineLearner: {self.model.n_states} states, {self.n_rows:,} rows>"

    def _take(self, given: Sequences) -> None:
        count = len(given.values)
        if self.n_rows + count < self._learnt + self._batch(self._learnt)[0] + _AHEAD:
            self._filter.extend(given)
            self._waiting.append(given.excerpt([(0, count)]))  # the caller may reuse the array
            return
        filter_, em = copy.copy(self._filter), copy.deepcopy(self._em)
        filter_.extend(given)
        data, learnt, first = intake.joined(*self._waiting, given), self._learnt, self._context
        lags, count = max(self.model._emission._n_lags, 1), len(data.values)
        size, step = self._batch(learnt)
        while first + size + _AHEAD <= count:
            context = min(first, lags)
            rows = data.window(first - context, first + size + _AHEAD)
            em.update(rows, (context, context + size), step)
            learnt, first = learnt + size, first + size
            size, step = self._batch(learnt)
        self._filter, self._em = filter_, em
        self._learnt, self._context = learnt, min(first, lags)
        self._waiting = [data.excerpt([(first - self._context, count)])]

    def _batch(self, learnt: int) -> tuple[int, float]:
        """The size and the step of the batch that follows so many rows. The first fills memory."""
        step = self._step or 1 / (learnt / _PACE + _FIRST * self._filter.model.n_states)
        share = 1 if not learnt else _FOLLOWING if self._step else _SETTLING
        return min(max(int(share / step), _FEWEST), _MOST), step
