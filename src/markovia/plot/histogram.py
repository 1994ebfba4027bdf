"""The fitted distribution of one column, over its histogram."""

from collections.abc import Hashable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from markovia.checks import Floats
from markovia.inference import marginal
from markovia.plot import style
from markovia.plot.view import Column, View, commonest
from markovia.sequences import Data, arrays

_MOST_SYMBOLS = 20
_MOST_BARS = 60
_GRID = 400
_CONTEXTS = 300  # rows whose covariates and lags stand for those of all


def densities(
    model: object,
    data: Data,
    *,
    column: Hashable | None = None,
    sequence: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each state's distribution, scaled by its share of the rows, and their sum, over the data.

    A distribution that depends on covariates or lags is averaged over the state's rows. Of many
    symbols, the commonest are shown. A few far outliers are left out, and counted in the label.
    """
    view = View(model, data, None, sequence)
    return draw_densities(view, view.column(column), ax)


def draw_densities(view: View, column: Column, ax: Axes | None) -> Axes:
    seen = ~arrays.is_missing(column.values)
    if view.is_conditional:
        seen &= marginal.log_densities(view.emitting.model, view.data).any(1)  # it has its lags
    if not seen.any():
        raise ValueError(f"every value of {column.name} is missing; choose another column")
    weights = view.emitting.posterior * (seen / seen.sum())[:, None]
    ax = style.axes(ax, style.SMALL)
    count = view.model.n_states
    handles: list[Artist] = [Patch(color=style.PALE)]
    if column.is_symbols:
        _symbols(view, column, weights, ax)
        handles += style.patches(count)
        labels = ["data", *style.state_names(view.model)]
    else:
        _numbers(view, column, column.values[seen], weights, ax)
        handles += [Line2D([], [], color=colour) for colour in style.colours(count)]
        labels = ["data", *style.state_names(view.model), "all states"]
        handles.append(Line2D([], [], color=style.INK, linewidth=1, linestyle="--"))
    if count > len(style.PALETTE):
        handles[1 : count + 1] = [handles[count // 2]]
        labels[1 : count + 1] = [f"each of {count} states"]
    style.legend(ax, handles, labels)
    ax.set_ylim(bottom=0)
    return ax


def _symbols(view: View, column: Column, weights: Floats, ax: Axes) -> None:
    symbols, shares = commonest(column, _MOST_SYMBOLS)
    fitted = _fitted(view, column, np.fromiter(symbols, object), weights)
    places = np.arange(len(symbols))
    bottoms = np.cumsum(fitted, 1) - fitted
    ax.bar(places - 0.2, shares, 0.38, color=style.PALE)
    colours = np.tile(style.colours(fitted.shape[1]), (len(symbols), 1))
    drawn = fitted.ravel() > 1e-4 * fitted.max()
    x = (places + 0.2).repeat(fitted.shape[1])
    ax.bar(x[drawn], fitted.ravel()[drawn], 0.38, bottoms.ravel()[drawn], color=colours[drawn])
    style.name_ticks(ax.xaxis, symbols, _MOST_SYMBOLS)
    style.slant(ax, symbols, 45)
    note = "" if shares.sum() > 1 - 1e-9 else f" (the {len(symbols)} commonest)"
    ax.set(xlabel=column.name + note, ylabel="share of rows")


def _numbers(view: View, column: Column, values: Floats, weights: Floats, ax: Axes) -> None:
    total, notes = len(values), []
    seen_row = int(weights.sum(1).argmax())
    whole = marginal.Marginal(view.emitting.model, view.data, column.place, seen_row).whole
    if not whole and type(column.part).__name__ == "ZeroInflated" and values.any():
        values = values[values != 0]  # a single value's probability has no place among densities
        notes += [f"{total - len(values):,} at zero"] * (len(values) < total)
    low, high = np.quantile(values, [0.005, 0.995])
    inside = values[(values >= low - (high - low) / 2) & (values <= high + (high - low) / 2)]
    notes += [f"{len(values) - len(inside):,} far out"] * (len(inside) < len(values))
    low, high = inside.min(), inside.max()
    if whole:
        width = (high - low) // _MOST_BARS + 1
        edges = low - 0.5 + width * np.arange((high - low) // width + 2)
        grid = np.unique(np.rint(np.linspace(low, high, _GRID)))
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    else:
        edges = _edges(inside)
        # A narrow state would fall between the points of an even grid.
        even = np.linspace(low, high, _GRID)
        grid = np.union1d(even, np.quantile(inside, np.linspace(0, 1, _GRID // 2)))
    heights = np.histogram(inside, edges)[0] / (total * np.diff(edges))
    ax.bar(edges[:-1], heights, np.diff(edges), align="edge", color=style.PALE, ec="white", lw=0.4)
    fitted = _fitted(view, column, grid, weights)
    marker = "o" if (whole and len(grid) <= _MOST_BARS) or len(grid) == 1 else None
    for curve, colour in zip(fitted.T, style.colours(fitted.shape[1]), strict=True):
        ax.plot(grid, curve, color=colour, linewidth=1.5, marker=marker, markersize=2.5)
    ax.plot(grid, fitted.sum(1), color=style.INK, linewidth=1, linestyle="--")
    if fitted.sum(1).max() > 1.5 * heights.max():  # a pole would flatten everything else
        ax.set_ylim(0, 1.5 * heights.max())
    note = f" (not shown: {', '.join(notes)})" if notes else ""
    ax.set(xlabel=column.name + note, ylabel="probability" if whole else "density")


def _edges(values: Floats) -> Floats:
    """Values rounded to a grid get whole steps of it in each bar, or some bars would hold more."""
    distinct, bulk = np.unique(values), np.ptp(np.quantile(values, [0.25, 0.75]))
    if len(distinct) == 1:
        return distinct + np.array([-0.5, 0.5]) * max(1, 1e-6 * abs(distinct[0]))
    extent, step = np.ptp(distinct), np.diff(distinct).min()
    bars = len(values) ** (1 / 3) * max(2.5, extent / (2 * bulk or extent))  # Freedman-Diaconis
    bars = int(np.clip(bars, 8, _MOST_BARS))
    if 2 * len(distinct) > len(values) or extent > 1000 * step:
        return np.linspace(distinct[0], distinct[-1], bars + 1)
    width = step * np.ceil(extent / bars / step)
    return distinct[0] - step / 2 + width * np.arange((extent + step / 2) // width + 2)


def _fitted(view: View, column: Column, grid: np.ndarray, weights: Floats) -> Floats:
    """The joint density of value and state, (len(grid), K), with the other columns summed out."""
    model, data, rows = view.emitting.model, view.data, np.flatnonzero(weights.any(1))
    rows = rows[:: len(rows) // _CONTEXTS + 1] if view.is_conditional else rows[:1]
    values = np.full((len(grid), view.n_columns), None if grid.dtype == object else np.nan)
    values[:, column.place] = grid
    values = arrays.as_array("data", values)
    table, shares = np.zeros((len(grid), model.n_states)), weights[rows] + 1e-300
    for row, share in zip(rows, shares / shares.sum(0), strict=True):
        placed = marginal.replaced(model, data, np.full(len(grid), row), values)
        table += share * np.exp(marginal.log_densities(model, placed)[placed.bounds[1:] - 1])
    table *= weights.sum(0)
    if model is view.model:
        return table
    return model.by_group(table)[:, [*map(model.group_names.index, view.model.states)]]
