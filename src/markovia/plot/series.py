"""States over time."""

import contextlib
from collections.abc import Hashable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from markovia.checks import Floats, check_choice
from markovia.plot import style
from markovia.plot.timeline import BINS, Timeline
from markovia.plot.view import Column, View
from markovia.sequences import Data

_FEW = 400  # rows that can be told apart
_MOST_DOTS = 30_000
_CELLS = (600, 200)
_SPELLED = 60  # symbols that can be written out


def states(
    model: object,
    data: Data,
    *,
    column: Hashable | None = None,
    times: ArrayLike | None = None,
    sequence: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The series, coloured by its most probable path of states.

    A short series also shows the state's mean. A long one leaves out the dots that others
    would hide. Symbols are drawn as one lane for each state.
    """
    view = View(model, data, times, sequence)
    return draw_states(view, view.column(column), ax)


def probabilities(
    model: object,
    data: Data,
    *,
    method: str = "smooth",
    times: ArrayLike | None = None,
    sequence: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The probability of each state over time: stacked, or as a heat map for many states.

    Parameters
    ----------
    method : {"smooth", "filter"}
        Given all rows, or only those up to each.
    """
    check_choice("method", method, ("smooth", "filter"))
    view = View(model, data, times, sequence)
    table = view.posterior if method == "smooth" else view.model.filter(view.data)
    return draw_probabilities(view, table, f"{method}ed probability", ax)


def draw_states(view: View, column: Column, ax: Axes | None) -> Axes:
    path, count = view.path, view.model.n_states
    ax = style.axes(ax, style.WIDE)
    view.timeline.draw(ax, view.data)
    if column.is_symbols:
        _lanes(view, column, ax)
        return ax
    x, y, colours = view.timeline.x, column.values, style.colours(count)
    shaped = len(x) <= _FEW and count <= len(style.MARKERS)
    if len(x) <= 2 * BINS:
        cuts = view.data.bounds[1:-1]
        broken = np.insert(x, cuts, np.nan), np.insert(y, cuts, np.nan)
        ax.plot(*broken, color=style.GREY, linewidth=0.7 if len(x) <= _FEW else 0.4, zorder=1)
    if len(x) <= _FEW:
        _levels(view, column, ax)
    if shaped:
        for k in np.unique(path):
            marker, own = style.MARKERS[k], path == k
            ax.scatter(x[own], y[own], 18, [colours[k]], marker=marker, linewidths=0, zorder=3)
    else:
        rows = shown_rows(x, y)
        size = np.interp(len(rows), [_FEW, 5000, _MOST_DOTS], [12, 4, 2.5])
        dots = ax.scatter(x[rows], y[rows], size, colours[path[rows]], linewidths=0, zorder=3)
        dots.set_rasterized(True)
    ax.set_xlim(view.timeline.limits)
    ax.set_ylabel(column.name)
    handles = [
        Line2D([], [], color=colour, marker=marker if shaped else "o", linewidth=0, ms=5)
        for colour, marker in zip(colours, style.MARKERS, strict=False)
    ]
    state_key(view, ax, handles)
    return ax


def state_key(view: View, ax: Axes, handles: Sequence[Artist]) -> None:
    """A legend of the states or, for many, a colour bar."""
    count = view.model.n_states
    if count <= len(style.PALETTE):
        style.legend(ax, handles, style.state_names(view.model))
    else:
        scale = ScalarMappable(Normalize(-0.5, count - 0.5), ListedColormap(style.colours(count)))
        style.name_ticks(
            style.colour_bar(ax, scale, "state").ax.yaxis, style.short_names(view.model), 8
        )


def draw_probabilities(
    view: View, table: Floats, label: str, ax: Axes | None, timeline: Timeline | None = None
) -> Axes:
    """The rows of `table` are those of the data, unless they have a timeline of their own."""
    ax = style.axes(ax, (style.WIDE[0], 2.4))
    count = view.model.n_states
    (timeline or view.timeline).draw(ax, None if timeline else view.data)
    edges, shares = (timeline or view.timeline).averaged(table)
    if count <= len(style.PALETTE):
        stack(ax, edges, shares, style.state_names(view.model))
        ax.set_ylabel(label)
    else:
        mesh = ax.pcolormesh(edges, np.arange(count + 1) - 0.5, shares.T, cmap="Blues", vmin=0)
        mesh.set_rasterized(True)
        style.colour_bar(ax, mesh, label)
        style.name_ticks(ax.yaxis, style.short_names(view.model), 18)
        ax.tick_params("y", labelsize="x-small")
        ax.set_ylabel("state")
    return ax


def stack(ax: Axes, edges: Floats, shares: Floats, names: Sequence[str]) -> None:
    """Stack (bins, n) probabilities."""
    steps = np.vstack([shares, shares[-1:]]).T
    ax.stackplot(edges, steps, colors=style.colours(len(names)), step="post", linewidth=0)
    ax.set(xlim=(edges[0], edges[-1]), ylim=(0, 1), yticks=[0, 0.5, 1])
    style.legend(ax, style.patches(len(names)), names)


def shown_rows(x: Floats, y: Floats) -> np.ndarray:
    """The rows to draw: all or, of very many, one for each cell of a fine grid."""
    rows = np.flatnonzero(y == y)
    if len(rows) <= _MOST_DOTS:
        return rows
    across, up = (
        ((v - v.min()) / (np.ptp(v) or 1) * (cells - 1)).astype(np.intp)
        for v, cells in zip((x[rows], y[rows]), _CELLS, strict=True)
    )
    last = np.full(_CELLS, -1)
    last[across, up] = rows
    return np.sort(last[last >= 0])


def _levels(view: View, column: Column, ax: Axes) -> None:
    """A bar at the state's mean for each run, if the mean does not vary from row to row."""
    with contextlib.suppress(NotImplementedError, ValueError):
        if view.data.covariates is None or not view.model.emission.covariates:
            means = np.reshape(view.model.emission.mean(), (view.model.n_states, view.n_columns))
            firsts = np.union1d(np.flatnonzero(np.diff(view.path)) + 1, view.data.bounds[:-1])
            edges = view.timeline.bins()[1][np.append(firsts, len(view.path))]
            runs = view.path[firsts]
            colours = style.colours(len(means))[runs].tolist()
            ax.hlines(means[runs, column.place], edges[:-1], edges[1:], colours, lw=2, alpha=0.55)


def _lanes(view: View, column: Column, ax: Axes) -> None:
    """The thickness of a lane follows the state's share of the rows there."""
    firsts, edges = view.timeline.bins()
    path = view.path
    sizes = np.diff(firsts, append=len(path))
    visited, lanes = np.unique(path, return_inverse=True)
    cells = np.arange(len(firsts)).repeat(sizes) * len(visited) + lanes
    counts = np.bincount(cells, minlength=len(firsts) * len(visited)).reshape(len(firsts), -1)
    shares, texts = counts / sizes[:, None], []
    if len(path) <= _SPELLED:
        texts = [style.plain(text, 14) for text in as_texts(column.values)]
    inside = 0 < len(texts) * max(map(len, texts), default=0) <= 100
    many = view.model.n_states > len(style.PALETTE)
    for lane, half in enumerate(0.42 / shares.max() * np.vstack([shares, shares[-1:]]).T):
        colour = style.PALETTE[0 if many else visited[lane]], 0.4 if inside else 1
        ax.fill_between(edges, lane - half, lane + half, step="post", linewidth=0, color=colour)
    if inside:
        for place, lane, text in zip(view.timeline.x, lanes, texts, strict=True):
            ax.text(place, lane, text, ha="center", va="center", size="small")
    elif texts:
        ax.set_xticks(view.timeline.x, texts, size="small")
        ax.set_xlabel(column.name)
        style.slant(ax, texts, 0)
    names = style.short_names(view.model)
    style.name_ticks(ax.yaxis, [names[k] for k in visited], 18)
    if many:
        ax.tick_params("y", labelsize="x-small")
    ax.set(xlim=(edges[0], edges[-1]), ylim=(-0.55, len(visited) - 0.45), ylabel="state")


def as_texts(values: np.ndarray) -> list[str]:
    """Observed values in short, with a dash for a missing one."""

    def text(value: object) -> str:
        if value is None or value != value:
            return "–"
        if isinstance(value, float):
            return f"{value:.0f}" if value.is_integer() or abs(value) >= 100 else f"{value:.3g}"
        return str(value)

    return [text(value) for value in values.tolist()]
