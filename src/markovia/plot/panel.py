"""Many sequences side by side, each from its own first row."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from markovia.checks import Integers
from markovia.plot import style
from markovia.plot.series import draw_probabilities, state_key
from markovia.plot.timeline import BINS, Timeline
from markovia.plot.view import View
from markovia.sequences import Data

_MOST_LINES = 200  # that can be told apart
_ACROSS = "row of the sequence"


def sequences(model: object, data: Data, *, ax: Axes | None = None) -> Axes:
    """A line for each sequence, coloured by its most probable path, with like ones together.

    They are sorted by any cluster, then by their commonest state, then by length. Of many, 200 are
    taken at even distances in that order. The axis ends where all but the longest 2% have.
    """
    return draw_paths(View(model, data), ax)


def draw_paths(view: View, ax: Axes | None) -> Axes:
    data, count = view.data, view.model.n_states
    owners = np.arange(len(data)).repeat(data.lengths)
    visits = np.bincount(owners * count + view.path, minlength=len(data) * count).reshape(-1, count)
    firsts = view.path[data.bounds[:-1]]
    clusters = view.model._group_numbers[firsts] if view.model._has_clusters else 0 * firsts
    order = np.lexsort((-visits.max(1), -data.lengths, visits.argmax(1), clusters))
    shown = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_LINES)).round().astype(int)]
    width = _width(view)
    places = np.linspace(0, width, min(width, BINS), endpoint=False).astype(int)
    has_ended = places >= data.lengths[shown, None]
    rows = np.where(has_ended, 0, data.bounds[shown, None] + places)

    ax = style.axes(ax, (style.WIDE[0], 4.0))
    ax.imshow(
        np.ma.masked_array(view.path[rows], has_ended),
        cmap=ListedColormap(style.colours(count)),
        clim=(-0.5, count - 0.5),
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, width - 0.5, len(shown) - 0.5, -0.5),
    )
    Timeline(places.astype(np.float64), _ACROSS).draw(ax)
    keys = data.keys
    if len(shown) <= 25:
        style.name_ticks(ax.yaxis, [keys[number] for number in shown], 25)
    else:
        ax.set_yticks([])
    if view.model._has_clusters:
        _mark_clusters(view, clusters[shown], ax)
    ax.set_ylabel(f"{len(shown)} of " * (len(shown) < len(data)) + f"{len(data):,} sequences")
    state_key(view, ax, style.patches(count))
    return ax


def _mark_clusters(view: View, clusters: Integers, ax: Axes) -> None:
    """Rule a line between the clusters of the sorted lines, and name each where there is room."""
    numbers, firsts, sizes = np.unique(clusters, return_index=True, return_counts=True)
    names = style.group_names(view.model)
    box = {"fc": "white", "ec": "none", "alpha": 0.85, "pad": 1.5}
    for number, first, size in zip(numbers, firsts, sizes, strict=True):
        if first:
            ax.axhline(first - 0.5, color="white", linewidth=2.5)
        if size > 0.05 * len(clusters):
            middle, name = first + (size - 1) / 2, style.plain(names[number])
            across = ax.get_yaxis_transform()
            ax.text(0.01, middle, name, transform=across, va="center", size="small", bbox=box)


def draw_shares(view: View, ax: Axes | None) -> Axes:
    """At each row, the share in each state of the sequences that are so long."""
    data, width = view.data, _width(view)
    places = np.arange(len(data.values)) - data.bounds[:-1].repeat(data.lengths)
    sums = np.column_stack([np.bincount(places, p * view.weights) for p in view.posterior.T])[
        :width
    ]
    shares = sums / np.maximum(sums.sum(1, keepdims=True), 1e-300)
    timeline = Timeline(np.arange(width, dtype=np.float64), _ACROSS)
    return draw_probabilities(view, shares, "share of sequences", ax, timeline)


def _width(view: View) -> int:
    return int(np.quantile(view.data.lengths, 0.98, method="higher"))
