"""The best path, given out as soon as no later row can change it."""

import math
from typing import Any

import numpy as np

from markovia import simplex
from markovia.checks import Floats, Integers
from markovia.engine.primitives.compiler import compiled, inner
from markovia.engine.records import BACKWARD, BoundaryMessages, Job
from markovia.engine.semirings import max_plus
from markovia.sequences import Data
from markovia.streaming.intake import NewRows
from markovia.streaming.step import BELIEF, LOST, TOTAL
from markovia.streaming.stream import Stream

_TAILS = (128, 4096)  # rows at the end of many new rows, within which the paths may have merged


class OnlineViterbi(Stream):
    """The most probable path, for rows that arrive one after another.

    A state is final once the best paths into all states agree on it. The states that `update`,
    `extend` and `finish` return, joined, are those of `HMM.viterbi` on all the rows. Memory grows
    only with the rows that are `pending`. A call that raises an error changes nothing. `pickle`
    and `copy.copy` make a checkpoint.

    Parameters
    ----------
    model : HMM
    """

    _semiring = max_plus

    @property
    def pending(self) -> int:
        """The number of rows whose state is not yet final."""
        return self._trellis.count

    @property
    def log_probability(self) -> float:
        """log P(best path, rows so far). Read it before `finish`."""
        return float(self._state[TOTAL] + self._state[LOST])

    def update(self, observation: Any, *, covariates: Any = None, time: Any = None) -> Integers:
        """Take in one row, as `OnlineFilter.update` does. Returns the states now final, if any."""
        scores, links = np.empty(self._states), np.zeros((1, self._states, self._states))
        self._step(observation, covariates, time, scores, links)
        return self._trellis.add(links, scores)

    def extend(self, rows: Data, *, covariates: Any = None, time: Any = None) -> Integers:
        """Take in any number of rows. Returns the states now final, one for each step in time."""
        new = self._read(rows, covariates, time)
        if new is None:
            return np.empty(0, np.int64)
        for tail in _TAILS:
            if new.size > 4 * tail and (path := self._decode(new, tail)) is not None:
                return path
        blocks = [self._trellis.add(links, scores[-1]) for scores, links in self._linked(new)]
        return np.concatenate(blocks)

    def finish(self) -> Integers:
        """End the sequence, and return the pending states. A further row starts a new one."""
        scores, final = self._state[BELIEF, :-1, 0], self._model.final
        if final is not None and self.n_rows:
            scores = scores + simplex.log(final)
            if scores.max() == -np.inf:
                raise self._refusal(-1)
        path = self._trellis.path_to(int(scores.argmax()))
        self.reset()
        return path

    def reset(self) -> None:
        super().reset()
        self._trellis = _Trellis(self._states)

    def _decode(self, new: NewRows, tail: int) -> Integers | None:
        """At batch speed up to the last `tail` rows, unless the paths stay apart through those."""
        count, states, cut = new.size, self._states, new.size - tail
        state, answer = self._in_bulk(new, Job.DECODE, cut)
        trellis, settled = _Trellis(states), []
        for first in range(cut, count, _TAILS[0]):
            links = np.zeros((_TAILS[0], states, states))
            scores = self._advance(
                new, first, first + len(links), state, None, links, predicted=first == cut
            )
            settled.append(trellis.add(links, scores[-1]))
        if not len(late := np.concatenate(settled)):
            return None
        if BoundaryMessages(*answer.messages).assumed[BACKWARD, -1, late[0], 0] != 0:
            end = np.full((states + 1, 2), [-np.inf, 0])
            end[late[0], 0] = 0
            _, answer = self._in_bulk(new, Job.DECODE, cut, end)

        path, links = answer.rows[new.lags :], np.zeros((2, states, states))
        self._advance(new, 0, 2, self._state.copy(), None, links)
        self._trellis.add(links, np.full(states, -np.inf))
        early = self._trellis.path_to(path[1])
        self._state, self._trellis = state, trellis
        self._accept(new)
        return np.concatenate([early, path[2:cut], late])


class _Trellis:
    """For each pending row and state, the best state at the row before."""

    def __init__(self, states: int) -> None:
        self.count = 0
        self._pointers = np.zeros((64, states), np.int32)
        self._roots = np.zeros((2, states), np.int32)  # see `_settle`

    def add(self, links: Floats, scores: Floats) -> Integers:
        """Add rows, the last of which has these scores, and take out the states now final."""
        if (count := self.count + len(links)) > len(self._pointers):
            self._pointers = np.resize(self._pointers, (2 * count, len(scores)))
        path = _settle(self._pointers, self._roots, self.count, links, scores)
        self.count = count - len(path)
        return path

    def path_to(self, state: int) -> Integers:
        """The best path through the pending rows that ends in this state."""
        return _trace(self._pointers, self.count, int(state))


@compiled
def _settle(
    pointers: np.ndarray, roots: np.ndarray, count: int, links: Floats, scores: Floats
) -> Integers:
    """Row 0 of `roots` holds each path's oldest pending state, and row 1 is spare.

    While those differ nothing is final, so a long wait costs no more a row than a short one.
    """
    states = len(scores)
    for t in range(len(links)):
        for j in range(states):
            best = 0
            for i in range(1, states):
                best = i if links[t, j, i] > links[t, j, best] else best
            pointers[count, j] = best
        _follow(pointers, roots, count)
        count += 1
    final = 0
    if _shared(roots[0], scores) >= 0:
        for j in range(states):
            roots[1, j] = j
        final = count
        while _shared(roots[1], scores) < 0:
            final -= 1
            for j in range(states):
                roots[1, j] = pointers[final, roots[1, j]]
    path = _trace(pointers, final, _shared(roots[1], scores))
    for row in range(count - final if final else 0):
        for j in range(states):
            pointers[row, j] = pointers[final + row, j]
        _follow(pointers, roots, row)
    return path


@inner
def _follow(pointers: np.ndarray, roots: np.ndarray, row: int) -> None:
    for j in range(roots.shape[1]):
        roots[1, j] = roots[0, pointers[row, j]] if row else j
    for j in range(roots.shape[1]):
        roots[0, j] = roots[1, j]


@inner
def _shared(ancestors: np.ndarray, scores: Floats) -> int:
    """The ancestor of all possible states, or -1 if they have several."""
    shared = -1
    for j in range(len(scores)):
        if scores[j] > -math.inf:
            if shared >= 0 and ancestors[j] != shared:
                return -1
            shared = ancestors[j]
    return shared


@compiled
def _trace(pointers: np.ndarray, count: int, state: int) -> Integers:
    path = np.empty(count, np.int64)
    for row in range(count - 1, -1, -1):
        path[row], state = state, pointers[row, state]
    return path
