"""Most rows of a stream are like an earlier one, and need not go through the full checks."""

import math
from typing import Any

import numpy as np

from markovia.checks import Floats
from markovia.emissions import Gaussian
from markovia.emissions.standard.continuous import Continuous
from markovia.inference.simulate import blank_rows
from markovia.model import HMM
from markovia.sequences.checked import LARGEST, REALS

_REALS = frozenset({float, np.float64, int, np.int64})
_HASHABLE = _REALS | {str, np.str_, np.uint8, np.int32, bool, type(None)}
_MOST_KNOWN = 2**16


class Shortcut:
    """Encodes a row in a few steps of Python, if the full checks have passed one like it."""

    def __init__(self, model: HMM, columns: int) -> None:
        emission, self.row = model._emission, np.zeros((1, columns))
        self._n_covariates = model._transition._n_covariates
        self._own, self._model = columns - model._transition._n_columns, model
        self._has_formula = getattr(model._transition, "design", None) is not None
        calls_python = emission._calls_python or model._transition._calls_python
        self._applies = not (calls_python or model._n_lags or emission._n_covariates)
        self._has_interval = self._applies and isinstance(emission, Gaussian | Continuous)
        self._takes_arrays = self._applies and isinstance(emission, Gaussian)
        self._low, self._high = math.inf, -math.inf  # all between two valid values are valid
        self._known: dict[Any, Any] = {}

    def fill(self, observation: Any, covariates: Any) -> bool:
        """Put the encoded row into `row`, or return False."""
        kind = type(observation)
        if kind in _REALS and self._low <= observation <= self._high:
            self.row[0, 0] = observation
        elif kind in _HASHABLE and (code := self._known.get(observation)) is not None:
            self.row[0, 0 if type(code) is float else slice(self._own)] = code
        elif kind in _REALS and math.isnan(observation) and self._low <= self._high:
            self.row[0, 0] = observation
        elif kind is np.ndarray and self._takes_arrays and _is_plain(observation, self._own):
            self.row[0, : self._own] = observation
        else:
            return False
        if covariates is None or not self._n_covariates:
            return covariates is None and not self._n_covariates
        if self._has_formula:
            given = blank_rows(self._model, 1, covariates)
            self.row[:, self._own :] = self._model._transition._encode(given)
            return True
        if type(covariates) is np.ndarray and covariates.ndim == 1:
            covariates = covariates.tolist()
        listed = covariates if type(covariates) in (list, tuple) else [covariates]
        if len(listed) != self._n_covariates:
            return False
        for place, value in enumerate(listed, self._own):
            if type(value) not in _REALS or not abs(value) <= LARGEST:
                return False
            self.row[0, place] = value
        return True

    def learn(self, observation: Any, row: Floats) -> None:
        """Note how a valid observation was encoded."""
        kind, own = type(observation), row[: self._own]
        if kind in _REALS and math.isnan(observation):  # equal to no key
            return
        if self._has_interval and kind in _REALS and own[0] == observation:
            self._low, self._high = min(self._low, observation), max(self._high, observation)
        elif self._applies and kind in _HASHABLE and len(self._known) < _MOST_KNOWN:
            self._known[observation] = own.item() if self._own == 1 else own


def _is_plain(row: np.ndarray, columns: int) -> bool:
    if row.shape != (columns,) or row.dtype != np.float64:
        return False
    return REALS.covers(np.ascontiguousarray(row))
