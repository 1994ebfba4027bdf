"""Pseudo-residuals: where each value lies in the forecast made for it one row earlier."""

from functools import cached_property, partial

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, check_memory
from markovia.datasets import MemoryDataset
from markovia.emissions.combined import angles
from markovia.inference import beliefs, marginal
from markovia.inference.tails import log_tail
from markovia.inference.times import predicted
from markovia.sequences import Data, Sequences

_RESOLVED = {-1: 1e-280, 1: 1e-9}  # the least lower and upper tails that a cdf gives well
_OPPOSITE, _HALF_TICK = 1e-4, 5e-3  # radians; see `_unwrapped`
_BLOCK = 2**14  # far rows, times states, worked on at a time


def residuals(model: BaseModel, data: Data) -> Floats:
    dataset = MemoryDataset(model, data)
    data = dataset.data
    check_memory("the residuals' work", (3, data.values.size, model.n_states))
    with marginal.needed_for("residuals", "they need ordered values and a cdf method"):
        scores = marginal.by_part(model, data, partial(_scores, _Predictions(model, dataset)))
    return data.restore(scores.reshape(data.values.shape) + 0.0)


def _scores(predictions: "_Predictions", model: BaseModel, data: Sequences) -> Floats:
    """The (rows, D) residuals of one part of the emission."""
    from scipy.special import ndtri, ndtri_exp

    above, below = marginal.shares(model, data), marginal.shares(model, data, below=True)
    middles = (above + below) / 2
    weights, circles = predictions.plain, {}
    for column, resultants in angles.resultants(model.emission).items():
        centres = np.angle(weights @ resultants)
        circles[column] = centres, (x := _unwrapped(_column(data, column), centres))
        law, rows = marginal.Marginal(model, data, column, 0), np.arange(len(x))
        half_mass = (above - below)[..., column] / 2  # of an exact zero, if that has any
        middles[..., column] = law.turns(rows, x) - half_mass - law.turns(rows, centres - np.pi)
    middles = np.clip(middles, 0, 1)
    tails = {-1: middles, 1: 1 - middles}
    masses = {sign: np.einsum("tk,tkd->td", weights, tail) for sign, tail in tails.items()}
    scores = np.where(masses[-1] < masses[1], -1, 1) * -ndtri(np.minimum(masses[-1], masses[1]))

    size = _BLOCK // model.n_states + 1
    for sign in tails:
        # Both tails of an angle are differences of its cdf.
        limits = [_RESOLVED[1 if column in circles else sign] for column in range(scores.shape[1])]
        for column in np.flatnonzero((masses[sign] < limits).any(0)).tolist():
            least = limits[column]
            far = np.flatnonzero(masses[sign][:, column] < least)
            law = marginal.Marginal(model, data, column, far[0])
            for rows in np.split(far, range(size, len(far), size)):
                known, logs = tails[sign][rows, :, column], predictions.logarithms(rows)
                x, ends = _column(data, column)[rows], np.full(len(rows), sign * np.inf)
                if column in circles:
                    centres, x = (own[rows] for own in circles[column])
                    ends = centres + sign * np.pi
                faint = log_tail(law, rows, x, np.where(known < least, logs, -np.inf), sign, ends)
                rest = np.where(known < least, -np.inf, logs + simplex.log(known))
                total = np.logaddexp(faint, np.logaddexp.reduce(rest, 1))
                scores[rows, column] = -sign * ndtri_exp(total)
    return scores


def _column(data: Sequences, column: int) -> Floats:
    return data.values.reshape(len(data.values), -1)[:, column].astype(np.float64)


def _unwrapped(x: Floats, centres: Floats) -> Floats:
    """Angles within half a turn of their forecast's mean direction.

    One that is recorded as just opposite, as when an animal retraces a step, has no tail beyond it
    and would score infinity. It stands for the angles within half a degree of it.
    """
    gaps = angles.around(x, centres) - centres
    is_opposite = np.abs(gaps) > np.pi - _OPPOSITE
    return centres + np.where(is_opposite, np.sign(gaps) * (np.pi - _HALF_TICK), gaps)


class _Predictions:
    """P(state at t | rows before t)."""

    def __init__(self, model: BaseModel, dataset: MemoryDataset) -> None:
        self._model, self._dataset = model, dataset
        self.plain = predicted(model, dataset)  # (rows, K)

    def logarithms(self, rows: Integers) -> Floats:
        """For a few rows, however small."""
        model, data = self._model, self._dataset.data
        if model._transition._has_stays:
            return self._dataset.stays.log_predictions(model)[rows]
        blocks = model._transition._as_probabilities()._log_matrices(data, rows)
        table = np.concatenate(
            [
                np.logaddexp.reduce(self._logs[own - 1, :, None] + matrices, 1)
                for own, matrices in blocks
            ]
        )
        are_first = np.isin(rows, data.bounds)
        table[are_first] = simplex.log(self.plain[rows[are_first]])
        return table - np.logaddexp.reduce(table, 1, keepdims=True)

    @cached_property
    def _logs(self) -> Floats:
        model, dataset = self._model, self._dataset
        return beliefs.in_logarithms(model, dataset, beliefs.filtered(model, dataset))
