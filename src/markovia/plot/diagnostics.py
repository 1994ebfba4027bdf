"""Whether a model suits its data, and how many states it needs."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri

from markovia.checks import Floats, check_choice
from markovia.plot import style
from markovia.plot.series import shown_rows
from markovia.plot.view import Column, View
from markovia.sequences import Data

KINDS = ("qq", "time", "acf")

_MOST_QUANTILES = 1000
_MOST_LAGS = 30
_BAND = 1.959964  # standard deviations that hold 95%


def residuals(
    model: object,
    data: Data,
    *,
    kind: str = "qq",
    column: Hashable | None = None,
    times: ArrayLike | None = None,
    sequence: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A check of the pseudo-residuals, which a true model makes independent and standard normal.

    The grey band holds each point with probability 0.95 under such a model.

    Parameters
    ----------
    kind : {"qq", "time", "acf"}
        Against normal quantiles, which shows a wrong family; over time, which shows outliers and
        drift; or their autocorrelation, which shows dependence that the states do not explain.
    """
    check_choice("kind", kind, KINDS)
    view = View(model, data, times, sequence)
    return draw_residuals(view, view.column(column), view.model.residuals(view.data), kind, ax)


def selection(selection: Any, *, ax: Axes | None = None) -> Axes:
    """The table of a `Selection`: AIC and BIC for each number of states, with the choice ringed.

    After cross-validation, it shows minus twice the held-out log-likelihood instead.
    """
    if not hasattr(selection, "table"):
        raise ValueError(f"selection is a {type(selection).__name__}; give what mk.select returns")
    ax = style.axes(ax, style.SMALL)
    table = selection.table
    handles = []
    counts = np.array([row["n_states"] for row in table])
    curves = {name.upper(): np.array([row[name] for row in table]) for name in ("bic", "aic")}
    deciding = selection.criterion.upper()
    if deciding not in curves:
        deciding = "−2 × held-out log-likelihood"
        curves = {deciding: -2 * np.array([row["held_out"] for row in table])}
    for values, colour, marker in zip(curves.values(), style.PALETTE, style.MARKERS, strict=False):
        handles += ax.plot(counts, values, color=colour, marker=marker, markersize=5)
    labels, is_best = [*curves, "chosen"], counts == selection.best.model.n_states
    ring: dict[str, Any] = {"color": style.INK, "lw": 0, "mfc": "none", "markersize": 12}
    handles += ax.plot(counts[is_best], curves[deciding][is_best], marker="o", **ring)
    if collapsed := [place for place, row in enumerate(table) if row.get("collapsed")]:
        points = [(counts[p], values[p]) for p in collapsed for values in reversed(curves.values())]
        ring["markersize"] = 9
        handles += ax.plot(*zip(*points, strict=True), marker="x", **ring)
        labels.append("collapsed")
    style.legend(ax, handles, labels)
    ax.ticklabel_format(axis="y", style="plain", useOffset=False)
    ax.margins(0.08)
    ax.set(xticks=counts[:: len(counts) // 13 + 1], xlabel="states", ylabel="lower is better")
    return ax


def draw_residuals(view: View, column: Column, table: Floats, kind: str, ax: Axes | None) -> Axes:
    scores = table.reshape(len(table), -1)[:, column.place]
    if not np.isfinite(scores).any():
        raise ValueError(f"every value of {column.name} is missing; choose another column")
    scores = np.where(np.isfinite(scores), scores, np.nan)
    ax = style.axes(ax, style.WIDE if kind == "time" else style.SMALL)
    name = "residual" if view.n_columns == 1 else f"residual of {column.name}"
    if kind == "qq":
        _quantiles(scores, ax)
    elif kind == "time":
        view.timeline.draw(ax, view.data)
        rows = shown_rows(view.timeline.x, scores)
        size = np.interp(len(rows), [200, 5000], [12, 2])
        ax.axhspan(-_BAND, _BAND, color=style.PALE, alpha=0.6, linewidth=0, zorder=0)
        ax.scatter(view.timeline.x[rows], scores[rows], size, style.BLUE, lw=0, rasterized=True)
        for edge in (-_BAND, _BAND):  # many dots would hide the band
            ax.axhline(edge, color=style.INK, linewidth=0.6)
        ax.set_xlim(view.timeline.limits)
    else:
        _autocorrelations(view, scores, ax)
        name = name.replace("residual", "autocorrelation", 1)
    ax.set_ylabel(name)
    return ax


def _quantiles(scores: Floats, ax: Axes) -> None:
    """Of many points, those shown are evenly spaced along the axis, which keeps the tails whole."""
    ordered = np.sort(scores[~np.isnan(scores)])
    count = len(ordered)
    ranks = np.arange(len(ordered))
    expected = ndtri((ranks + 0.5) / count)
    if count > _MOST_QUANTILES:
        targets = np.linspace(expected[0], expected[-1], _MOST_QUANTILES)
        ranks = np.unique(np.searchsorted(expected, targets))
    low, high = (ndtri(betaincinv(ranks + 1, count - ranks, q)) for q in (0.025, 0.975))
    ax.fill_between(expected[ranks], low, high, color=style.PALE, alpha=0.6, linewidth=0)
    ax.axline((0, 0), slope=1, color=style.INK, linewidth=0.8)
    ax.scatter(expected[ranks], ordered[ranks], 10, style.BLUE, linewidths=0, zorder=3)
    ax.set_xlabel("normal quantile")


def _autocorrelations(view: View, scores: Floats, ax: Axes) -> None:
    """Pairs never reach across sequences. Squares show a spread that drifts."""
    lengths, seen = view.data.lengths, ~np.isnan(scores)
    lags = np.arange(1, min(_MOST_LAGS, max(int(lengths.max()) // 4, 1)) + 1)
    places = np.arange(len(scores)) - view.data.bounds[:-1].repeat(lengths)
    centred = [np.nan_to_num(series - np.nanmean(series)) for series in (scores, scores**2)]
    found, pairs = np.zeros((2, len(lags))), np.ones(len(lags))
    for i, lag in enumerate(lags):
        paired = (places[lag:] >= lag) & seen[lag:] & seen[:-lag]
        pairs[i] = max(paired.sum(), 1)
        found[:, i] = [(z[lag:] * paired) @ z[:-lag] / max(z @ z, 1e-300) for z in centred]
    band = np.pad(_BAND * np.sqrt(pairs) / seen.sum(), 1, "edge")
    ax.fill_between(np.arange(len(lags) + 2), -band, band, color=style.PALE, alpha=0.6, linewidth=0)
    ax.axhline(0, color=style.INK, linewidth=0.8)
    ax.bar(lags, found[0], 0.5, color=style.BLUE)
    dots: list[Line2D] = ax.plot(lags, found[1], "D", color=style.ORANGE, markersize=3)
    style.legend(ax, [Patch(color=style.BLUE), *dots], ["residuals", "their squares"])
    ax.locator_params("x", integer=True)
    ax.set(xlabel="lag", xlim=(0.3, len(lags) + 0.7))
