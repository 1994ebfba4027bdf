"""Pseudo-residuals: where each value lies in the forecast made for it one row earlier."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from markovia.checks import Floats, Integers, check_memory
from markovia.emissions.combined import angles
from markovia.inference import beliefs, marginal
from markovia.inference.tails import log_tail
from markovia.problems.problem import Problem
from markovia.sequences import Data

if TYPE_CHECKING:
    from markovia.model import HMM

_RESOLVED = {-1: 1e-280, 1: 1e-9}  # the least lower and upper tails that a cdf gives well
_BLOCK = 2**14  # far rows, times states, worked on at a time


def residuals(model: "HMM", data: Data) -> Floats:
    from scipy.special import ndtri, ndtri_exp

    problem = Problem(model, data)
    data, predictions = problem.data, _Predictions(model, problem)
    check_memory("the residuals' work", (3, data.values.size, model.n_states))
    with marginal.needed_for("residuals", "they need ordered values and a cdf method"):
        middles = (marginal.shares(model, data) + marginal.shares(model, data, below=True)) / 2
    middles = np.clip(middles, 0, 1)
    weights = predictions.plain()
    tails = {-1: middles, 1: 1 - middles}
    masses = {sign: np.einsum("tk,tkd->td", weights, tail) for sign, tail in tails.items()}
    scores = np.where(masses[-1] < masses[1], -1, 1) * -ndtri(np.minimum(masses[-1], masses[1]))

    size = _BLOCK // model.n_states + 1
    for sign, least in _RESOLVED.items():
        for column in np.flatnonzero((masses[sign] < least).any(0)).tolist():
            far = np.flatnonzero(masses[sign][:, column] < least)
            law = marginal.Marginal(model, data, column, far[0])
            for rows in np.split(far, range(size, len(far), size)):
                known, logs = tails[sign][rows, :, column], predictions.logarithms(rows)
                x = data.values.reshape(len(data.values), -1)[rows, column].astype(np.float64)
                if column in angles.resultants(model.emission):
                    x -= 2 * np.pi * np.rint(x / (2 * np.pi))
                faint = log_tail(law, rows, x, np.where(known < least, logs, -np.inf), sign)
                rest = np.where(known < least, -np.inf, logs + beliefs.log(known))
                total = np.logaddexp(faint, np.logaddexp.reduce(rest, 1))
                scores[rows, column] = -sign * ndtri_exp(total)
    return data.restore(scores.reshape(data.values.shape) + 0.0)


class _Predictions:
    """P(state at t | rows before t)."""

    def __init__(self, model: "HMM", problem: Problem) -> None:
        self._model, self._problem = model, problem
        self._filter = beliefs.filtered(model, problem)

    def plain(self) -> Floats:
        """For all rows, (rows, K)."""
        model, data, table = self._model, self._problem.data, np.empty(self._filter.shape)
        for rows, moves in beliefs.log_moves(model, data, np.arange(len(table))):
            before = self._filter[rows - 1].reshape(len(moves), -1, model.n_states)
            table[rows] = (before @ np.exp(moves)).reshape(len(rows), -1)
        table[data.bounds[:-1]] = model.initial
        return table

    def logarithms(self, rows: Integers) -> Floats:
        """For a few rows, however small."""
        model, data = self._model, self._problem.data
        blocks = beliefs.log_moves(model, data, rows)
        table = np.concatenate(
            [np.logaddexp.reduce(self._logs[own - 1, :, None] + moves, 1) for own, moves in blocks]
        )
        table[np.isin(rows, data.bounds)] = beliefs.log(model.initial)
        return table

    @cached_property
    def _logs(self) -> Floats:
        return beliefs.in_logarithms(self._model, self._problem, self._filter)
