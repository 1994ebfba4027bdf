"""The forecast, after the last rows of the data."""

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from markovia.checks import as_count, as_numbers, require
from markovia.inference.forecast import Forecast
from markovia.plot import style
from markovia.plot.series import stack
from markovia.plot.timeline import Timeline
from markovia.plot.view import Column, View, commonest
from markovia.sequences import Data

_FUTURES = 10_000


def forecast(
    model: object,
    data: Data,
    steps: int,
    *,
    levels: Sequence[float] = (0.5, 0.8, 0.95),
    history: int | None = None,
    covariates: Any = None,
    column: Hashable | None = None,
    times: ArrayLike | None = None,
    sequence: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A fan of central intervals for each of the next rows; for symbols, their probabilities.

    Times to come are spaced as those shown were on average. Where a symbol depends on those before
    it, the probabilities are shares of 10,000 simulated futures.

    Parameters
    ----------
    levels : list of float
        The probability of each interval.
    history : int, optional
        How many of the last rows to show; by default four for each step, and at least 40.
    covariates : optional
        Those of the rows to come, as for `HMM.forecast`.
    """
    shares = np.atleast_1d(as_numbers("levels", levels))
    require("levels", shares, (shares > 0) & (shares < 1), "give a level between 0 and 1")
    view = View(model, data, times, sequence)
    chosen = view.column(column)
    ahead = view.forecast(steps, covariates)
    if chosen.is_symbols:
        return _symbols(view, chosen, ahead, ax)
    shown = as_count("history", max(4 * steps, 40) if history is None else history, 1)
    shares = np.unique(shares)[::-1]
    asked = np.concatenate([(1 - shares) / 2, (1 + shares) / 2, [0.5]])
    quantiles = ahead.quantile(asked).reshape(len(asked), steps, -1)[..., chosen.place]
    try:
        centre, name = ahead.mean.reshape(steps, -1)[:, chosen.place], "mean"
    except ValueError:
        centre, name = quantiles[-1], "median"

    timeline = view.timeline
    ax = style.axes(ax, style.WIDE)
    past, recent = timeline.x[-shown:], timeline.x[-max(shown, 2) :]
    stride = np.diff(recent).mean() if len(recent) > 1 else 1.0
    future = past[-1] + stride * np.arange(1, steps + 1)
    if timeline.labels is not None:
        to_come = [f"+{step}" for step in range(1, steps + 1)]
        timeline = timeline._replace(labels=np.append(timeline.labels, to_come))
    timeline.draw(ax)
    dots = "o" if len(past) <= 120 else None
    values = chosen.values[-shown:]
    (line,) = ax.plot(past, values, color=style.INK, linewidth=0.9, marker=dots, markersize=2.5)
    # Half a step at each end gives a single step some width.
    span = np.r_[future[0] - stride / 2, future, future[-1] + stride / 2]
    ax.plot(span, np.pad(centre, 1, "edge"), color=style.BLUE, linewidth=1.8, zorder=3)
    handles: list[Artist] = [line, Line2D([], [], color=style.BLUE, linewidth=1.8)]
    for band, strength in enumerate(np.linspace(0.16, 0.5, len(shares))):
        colour = strength * style.colours(1)[0] + 1 - strength
        low, high = (np.pad(quantiles[band + i], 1, "edge") for i in (0, len(shares)))
        ax.fill_between(span, low, high, color=colour, linewidth=0)
        handles.insert(2, Patch(color=colour))
    style.legend(ax, handles, ["data", name, *(f"{100 * share:g}%" for share in shares[::-1])])
    ax.margins(x=0.01)
    ax.set_ylabel(chosen.name)
    return ax


def _symbols(view: View, column: Column, ahead: Forecast, ax: Axes | None) -> Axes:
    """Of many symbols, the likeliest are shown."""
    symbols = commonest(column, sys.maxsize)[0]
    rows = np.full((len(symbols), view.n_columns), None)
    rows[:, column.place] = np.fromiter(symbols, object)
    if view.model._emission._n_lags:  # beyond one step, such probabilities have no formula
        futures = ahead.simulate(_FUTURES, rng=0).reshape(_FUTURES, -1, view.n_columns)
        table = np.column_stack([(futures[..., column.place] == s).mean(0) for s in symbols])
    else:
        table = ahead.probability(rows)
    shown = np.sort(np.argsort(-table.sum(0), kind="stable")[: len(style.PALETTE) - 1])
    table, names = table[:, shown], [style.plain(symbols[place]) for place in shown]
    if (rest := 1 - table.sum(1)).max() > 1e-9:
        table, names = np.c_[table, rest], [*names, "any other"]
    timeline = Timeline(np.arange(1.0, len(table) + 1), "steps ahead")
    ax = style.axes(ax, style.WIDE)
    timeline.draw(ax)
    stack(ax, *timeline.averaged(table), names)
    ax.set_ylabel("probability")
    return ax
