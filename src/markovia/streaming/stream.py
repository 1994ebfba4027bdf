"""What the online filter and decoder share: a forward recursion that can be taken up again."""

import copy
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from markovia.checks import Floats
from markovia.datasets.base import impossible
from markovia.engine.records import FORWARD, BoundaryMessages, Job
from markovia.engine.request import Answer, Request
from markovia.inference.simulate import first_probabilities
from markovia.model import HMM
from markovia.sequences import Data, Sequences
from markovia.streaming import intake
from markovia.streaming.intake import NewRows
from markovia.streaming.shortcut import Shortcut
from markovia.streaming.step import LOST, PREDICTION, ROWS, TOTAL, Stepper

NO_LINKS = np.empty((0, 0, 0))
_BLOCK = 2**21  # entries of links held at a time


def check_model(model: object) -> None:
    """Refuse what is no `HMM`, or has no transition matrices."""
    if not isinstance(model, HMM):
        raise ValueError(f"model is a {type(model).__name__}; give an HMM, such as fit.model")
    if model._transition._has_stays:
        remedy = "use OnlineFilter, or decode and fit the rows so far as a whole"
        raise ValueError(f"a SemiMarkov model cannot be decoded or learnt online; {remedy}")


class Stream:
    """One sequence, of which only a summary is kept. It belongs to one thread."""

    _semiring: ModuleType

    def __init__(self, model: HMM) -> None:
        check_model(model)
        self._model, self._states = model, model.n_states
        self._width: int | None = None  # of the caller's rows
        self._equip(0)
        self.reset()

    @property
    def model(self) -> HMM:
        """The model that the rows are judged by."""
        return self._model

    @property
    def n_rows(self) -> int:
        """The number of rows so far."""
        return int(self._state[ROWS])

    def reset(self) -> None:
        """Forget the rows so far, and start a new sequence."""
        self._state = self._stepper.start.copy()
        self._earlier: Sequences | None = None
        self._is_fresh = True

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._states} states, {self.n_rows:,} rows>"

    def __getstate__(self) -> dict[str, Any]:
        """Copies share nothing that changes, and leave the addresses of this process behind."""
        return {
            name: value if name == "_model" else copy.deepcopy(value)
            for name, value in self.__dict__.items()
            if name not in ("_stepper", "_shortcut")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._equip(self._columns)

    def _equip(self, columns: int) -> None:
        self._columns: int = columns
        self._stepper = Stepper(self._semiring, self._model, columns)
        self._shortcut = Shortcut(self._model, columns)

    def _step(
        self, observation: Any, covariates: Any, time: Any, belief: Floats, links: Floats
    ) -> None:
        """Take in one row."""
        shortcut, stepper = self._shortcut, self._stepper
        if not self._is_fresh and shortcut.fill(observation, covariates):
            impossible_row = stepper.advance(
                shortcut.row, self._state, False, belief, links, *stepper.constants
            )
            if impossible_row < 0:
                return
        new = self._encode(intake.read_row(self._model, observation, covariates, self._width, time))
        self._advance(new, 0, 1, self._state, belief, links)
        self._accept(new)
        self._shortcut.learn(observation, new.dataset.table[-1].astype(np.float64))

    def _read(self, rows: Data, covariates: Any, time: Any = None) -> NewRows | None:
        given = intake.read_rows(self._model, rows, covariates, time)
        return None if given is None else self._encode(given)

    def _encode(self, given: Sequences) -> NewRows:
        model = self._model
        if self._is_fresh and model._initial._varies:
            first = model._starting_from(first_probabilities(model, given)[0])
            self._state = Stepper(self._semiring, first, self._columns).start
        return intake.encode(self._under_way, given, self._earlier)

    @property
    def _under_way(self) -> HMM:
        """The model without any formula for the first state, whose covariates only it needs."""
        initial = self._model._initial
        return self._model._starting_from(initial._weights) if initial._varies else self._model

    def _accept(self, new: NewRows) -> None:
        self._earlier, self._is_fresh = new.tail(self._model), False
        self._width = new.given.values[:1].size

    def _advance(
        self,
        new: NewRows,
        first: int,
        last: int,
        state: Floats,
        beliefs: Floats | None = None,
        links: Floats = NO_LINKS,
        *,
        predicted: bool = False,
    ) -> Floats:
        """Move `state` through a range of rows, one by one, and return their beliefs."""
        x = new.rows(self._under_way, first, last)
        if x.shape[1] != self._columns:
            self._equip(x.shape[1])
        beliefs = np.empty((len(x), self._states)) if beliefs is None else beliefs
        predicted |= not state[ROWS]
        stepper = self._stepper
        impossible_row = stepper.advance(
            x, state, predicted, beliefs.ravel(), links, *stepper.constants
        )
        if impossible_row >= 0:
            raise self._refusal(first + impossible_row)
        return beliefs

    def _scored(self, rows: Data) -> tuple[Floats, Floats]:
        """Take in rows. Returns their beliefs, and log P(row | earlier rows) for each."""
        if (new := self._read(rows, None)) is None:
            return np.empty((0, self._states)), np.empty(0)
        x, state = new.rows(self._model, 0, new.size), self._state.copy()
        if x.shape[1] != self._columns:
            self._equip(x.shape[1])
        advance, constants = self._stepper.advance, self._stepper.constants
        beliefs, totals = np.empty((new.size, self._states)), [(state[TOTAL], state[LOST])]
        for t, (row, belief) in enumerate(zip(x[:, None], beliefs, strict=True)):
            if advance(row, state, not state[ROWS], belief, NO_LINKS, *constants) >= 0:
                raise self._refusal(t)
            totals.append((state[TOTAL], state[LOST]))
        self._state = state
        self._accept(new)
        # The total's rounding error is differenced too, so a long stream costs a score no digits.
        return beliefs, np.diff(totals, axis=0).sum(1)

    def _linked(self, new: NewRows) -> Iterator[tuple[Floats, Floats]]:
        """Take in new rows, and give their beliefs and links in blocks, once all will pass."""
        size = _BLOCK // self._states**2 + 1
        blocks = [(first, min(first + size, new.size)) for first in range(0, new.size, size)]
        if len(blocks) > 1:
            trial = self._state.copy()
            for first, last in blocks:
                self._advance(new, first, last, trial)
        for first, last in blocks:
            links = np.zeros((last - first, self._states, self._states))
            yield self._advance(new, first, last, self._state, None, links), links
        self._accept(new)

    def _in_bulk(
        self, new: NewRows, job: Job, last: int, end: Floats | None = None
    ) -> tuple[Floats, Answer]:
        """Have the engine do a job on the rows from 1 up to `last`, which must not be the end.

        Returns a state that holds the prediction for row `last`, and the engine's answer.
        """
        state = self._state.copy()
        self._advance(new, 0, 1, state)
        ahead = state.copy()
        self._advance(new, 1, 2, ahead)
        runner = new.dataset.runner_on((new.lags + 1, new.lags + last))
        request = Request(job, incoming=(ahead[PREDICTION], end))
        answer = runner.run(request, new.dataset.operands(self._under_way))
        if answer.impossible_row is not None:
            raise self._refusal(answer.impossible_row - new.lags)
        state[PREDICTION, :-1] = BoundaryMessages(*answer.messages).found[FORWARD, -1, :-1]
        state[ROWS] += last - 1
        state[TOTAL] += answer.total
        return state, answer

    def _refusal(self, row: int) -> ValueError:
        return impossible(f"row {self.n_rows + row} of the stream")
