"""Walk forward through a sequence, judging each row by a model that has seen only earlier ones."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_count, frozen
from markovia.inference.forecast import Forecast, require_one_sequence
from markovia.learning.named_priors import tells_states_apart
from markovia.learning.refits import Refits, warn_of, within
from markovia.learning.result import Fit
from markovia.sequences import Data, Sequences

_GIVE_AN_ORDER = ("start", "topology", "known_states")


@dataclass(frozen=True, eq=False)
class Backtest:
    """What could have been known at each row. Those of the first window have NaN throughout.

    Attributes
    ----------
    fits : list of Fit
        In order of time.
    starts : ndarray, (fits,)
        The first row that each fit judges, counting in order of time and with any gaps.
    filtered : ndarray, (rows, K)
        P(state at t | rows up to t).
    predicted : ndarray, (rows, K)
        P(state at t | rows before t), which can be acted on before the row is seen.
    row_log_likelihoods : ndarray, (rows,)
        log P(row | rows before). Their `nansum` compares models on unseen data.
    """

    fits: list[Fit]
    starts: Integers
    filtered: Floats
    predicted: Floats
    row_log_likelihoods: Floats
    _data: Sequences
    _forecasts: list[Forecast] = field(repr=False)  # each of a fit's rows, after their lags

    @cached_property
    def mean(self) -> Floats:
        """The expected value of each row, given the rows before: (rows,) or (rows, D)."""
        return frozen(self._joined(lambda forecast: forecast.mean, 0))

    def quantile(self, q: ArrayLike) -> Floats:
        """Each row's quantiles, given the rows before, shaped as by `Forecast.quantile`."""
        return self._joined(lambda forecast: forecast.quantile(q), np.ndim(q))

    def _joined(self, measure: Callable[[Forecast], Floats], axis: int) -> Floats:
        counts = np.diff(self.starts, append=len(self._data.values))
        tables = (np.moveaxis(measure(forecast), axis, 0) for forecast in self._forecasts)
        parts = [table[-count:] for table, count in zip(tables, counts, strict=True)]
        return np.moveaxis(_for_all_rows(self._data, parts), 0, axis)

    def __repr__(self) -> str:
        rows, total = np.isfinite(self.predicted[:, 0]).sum(), np.nansum(self.row_log_likelihoods)
        return f"<Backtest: {len(self.fits):,} fits, log-likelihood {total:.2f} on {rows:,} rows>"


def backtest(
    data: Data,
    family: Any = None,
    n_states: int | None = None,
    *,
    window: int,
    every: int | None = None,
    expanding: bool = False,
    **fit_options: Any,
) -> Backtest:
    """Fit a window of rows, judge those that follow it, move on and fit again.

    Each window is searched afresh. Its states are then matched with those of the fit before, so
    that they keep their meaning; or else they are sorted, if `order_by` is a name like "variance".

    Parameters
    ----------
    data : one sequence
    family, n_states, **fit_options
        As for `fit`. Any `known_states` serve the fits, and not the judging of rows.
    window : int
        The rows that each fit sees.
    every : int, optional
        The rows from one fit to the next; by default, as many as in `window`.
    expanding : bool
        Let each fit see all earlier rows, so that `window` is only the first one's number.

    Examples
    --------
    >>> import markovia as mk
    >>> model = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], mk.Poisson([1, 6]))
    >>> walk = mk.backtest(model.sample(500, rng=0)[0], mk.Poisson, 2, window=200, every=100)
    >>> walk.starts.tolist(), walk.predicted.shape
    ([200, 300, 400], (500, 2))
    """
    window = as_count("window", window, 1)
    every = window if every is None else as_count("every", every, 1)
    refits = Refits(data, family, fit_options)
    data, rows = refits.data, len(refits.data.values)
    require_one_sequence(data, "backtest")
    if window >= rows:
        raise ValueError(f"window is {window:,}, but the data have {rows:,} rows; give fewer")
    order_by = fit_options.get("order_by")
    is_free = all(fit_options.get(name) is None for name in _GIVE_AN_ORDER)
    follows = is_free if order_by is None else not isinstance(order_by, str)

    starts, fits, forecasts = range(window, rows, every), list[Fit](), list[Forecast]()
    filtered, predicted, scores = list[Floats](), list[Floats](), list[Floats]()
    for start in starts:
        first, end = 0 if expanding else start - window, min(start + every, rows)
        order = {"order_by": fits[-1].model} if fits and follows else {}
        with within(f"the window of rows {first:,} to {start - 1:,}"):
            past = data.window(first, start)
            fits.append(refits.fit(past, slice(first, start), family, n_states, **order))
        model, seen = fits[-1].model, data.window(first, end)
        if len(fits) == 1 and tells_states_apart(fit_options.get("prior"), model):
            follows = False
        with within(f"the rows from {start:,}, under the fit to those before"):
            filtered.append(model.filter(seen)[start - end :].copy())
            scores.append(model.row_log_likelihoods(seen)[start - end :].copy())
            weights = model.predict(seen).state_probabilities
        begin = start - model._emission._n_lags
        forecasts.append(
            Forecast(weights[begin - end :].copy(), model, data.window(begin, end), None)
        )
        predicted.append(forecasts[-1].state_probabilities[start - end :])

    pairs = zip(starts, fits, strict=True)
    remarks = [
        f"the fit before row {start:,}: {note}" for start, own in pairs for note in own.notes
    ]
    warn_of(remarks, "warnings are in the notes of the fits")
    return Backtest(
        fits=fits,
        starts=frozen(np.array(starts)),
        filtered=frozen(_for_all_rows(data, filtered)),
        predicted=frozen(_for_all_rows(data, predicted)),
        row_log_likelihoods=frozen(_for_all_rows(data, scores)),
        _data=data,
        _forecasts=forecasts,
    )


def _for_all_rows(data: Sequences, parts: list[Floats]) -> Floats:
    """The results for the last rows, after NaN for the first window, in the caller's order."""
    blank = np.full((len(data.values) - sum(map(len, parts)), *parts[0].shape[1:]), np.nan)
    return data.restore(np.concatenate([blank, *parts]))
