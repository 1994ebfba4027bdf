"""Pseudo-residuals: where each value lies in the forecast made for it one row earlier."""

from functools import cached_property, partial

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, check_memory
from markovia.datasets import MemoryDataset
from markovia.emissions import BUILT_IN
from markovia.emissions.combined import angles
from markovia.inference import beliefs, marginal, mixed_tails
from markovia.inference.tails import log_tail
from markovia.inference.times import predicted
from markovia.sequences import Data, Sequences

_RESOLVED = {-1: 1e-280, 1: 1e-9}  # the least lower and upper tails that a cdf gives well
_OPPOSITE, _HALF_TICK = 1e-4, 5e-3  # radians; see `_unwrapped`
_BLOCK = 2**14  # far rows, times states, worked on at a time


def residuals(model: BaseModel, data: Data) -> Floats:
    dataset = MemoryDataset(model, data)
    data = dataset.data
    check_memory("the residuals' work", (len(data.values), model.n_states + 3 * _width(data)))
    with marginal.needed_for("residuals", "they need ordered values and a cdf method"):
        scores = marginal.by_part(model, data, partial(_scores, _Predictions(model, dataset)))
    return data.restore(scores.reshape(data.values.shape))


def _scores(predictions: "_Predictions", model: BaseModel, data: Sequences) -> Floats:
    """The (rows, D) residuals of one part of the emission."""
    from scipy.special import ndtri

    part, normals = _Part(predictions, model, data), mixed_tails.of_normals(model, data)
    mix = normals or (None if part.circles else mixed_tails.of_counts(model, data))
    mix = mix or mixed_tails.of_middles(part.middles)
    is_ours = type(model.emission) in BUILT_IN and not model._emission._calls_python
    scores = mixed_tails.scores(mix, predictions.plain, _width(data), in_threads=is_ours)
    for column, own in enumerate(scores.T):
        for sign in _RESOLVED:
            limit = -ndtri(part.least(column, -1 if normals else sign))
            if len(far := np.flatnonzero(own > limit if sign > 0 else own < -limit)):
                own[far] = part.far_scores(far, column, sign)
    return scores


class _Part:
    """One part of the emission, through its `cdf` and its density."""

    def __init__(self, predictions: "_Predictions", model: BaseModel, data: Sequences) -> None:
        self._predictions, self._model, self._data = predictions, model, data
        # For each column of angles: their law, the forecasts' directions, and the angles by those.
        self.circles: dict[int, tuple[marginal.Marginal, Floats, Floats]] = {}
        for column, resultants in angles.resultants(model.emission).items():
            centres = np.angle(predictions.plain @ resultants)
            law = marginal.Marginal(model, data, column, 0)
            self.circles[column] = law, centres, _unwrapped(_column(data, column), centres)

    def least(self, column: int, sign: int) -> float:
        """The least tail that a cdf gives well. Both tails of an angle are differences."""
        return _RESOLVED[1 if column in self.circles else sign]

    def middles(self, rows: Integers | slice) -> Floats:
        """Those of `mixed_tails`, but with angles counted from opposite their forecast."""
        model, data = self._model, self._data
        if isinstance(rows, slice):
            context = min(model._emission._n_lags, rows.start)
            own, kept = data.window(rows.start - context, rows.stop), slice(context, None)
            rows = np.arange(rows.start, rows.stop)
        else:
            span = model._emission._n_lags + 1
            own = marginal.replaced(model, data, rows, data.values[rows])
            kept = slice(span - 1, None, span)
        middles = mixed_tails.middles(model, own)[kept]
        if self.circles:
            half_masses = marginal.shares(model, own)[kept] - middles  # of exact zeros, if any
            for column, (law, centres, x) in self.circles.items():
                between = law.turns(rows, x[rows]) - law.turns(rows, centres[rows] - np.pi)
                middles[..., column] = between - half_masses[..., column]
        return middles

    def far_scores(self, far: Integers, column: int, sign: int) -> Floats:
        """For values whose tail on the side of `sign` is too small for a cdf."""
        from scipy.special import ndtri_exp

        model, data, least = self._model, self._data, self.least(column, sign)
        law, values = marginal.Marginal(model, data, column, far[0]), _column(data, column)
        size, totals = _BLOCK // model.n_states + 1, []
        for rows in np.split(far, range(size, len(far), size)):
            middles = self.middles(rows)
            known = np.clip(middles if sign < 0 else 1 - middles, 0, 1)[..., column]
            logs = self._predictions.logarithms(rows)
            x, ends = values[rows], np.full(len(rows), sign * np.inf)
            if column in self.circles:
                _, centres, unwrapped = self.circles[column]
                x, ends = unwrapped[rows], centres[rows] + sign * np.pi
            faint = log_tail(law, rows, x, np.where(known < least, logs, -np.inf), sign, ends)
            rest = np.where(known < least, -np.inf, logs + simplex.log(known))
            totals.append(np.logaddexp(faint, np.logaddexp.reduce(rest, 1)))
        return -sign * ndtri_exp(np.concatenate(totals))


def _width(data: Sequences) -> int:
    return data.values[:1].size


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
