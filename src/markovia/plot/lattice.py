"""The trellis of states against time, on which the classic recursions work."""

import math
from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from markovia.checks import Floats, as_count, check_choice
from markovia.inference import marginal
from markovia.inference.forecast import require_one_sequence
from markovia.plot import style
from markovia.plot.series import as_texts
from markovia.plot.view import View
from markovia.sequences import Data

_CAPTIONS = {
    "forward": "α: the probability of the rows so far, ending in each state",
    "backward": "β: the probability of the rows to come, from each state",
    "viterbi": "δ: the probability of the best path so far, ending in each state",
}
_MOST_ROWS = 100
_NUMBERED_STATES, _NUMBERED_ROWS = 8, 10  # the most for which the values are written out


def trellis(
    model: object,
    data: Data,
    *,
    show: str = "viterbi",
    rows: int = 8,
    sequence: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each state at each of the first rows, shaded by its share of that row's values.

    The values are written out for up to 8 states and 10 rows. With more states, only the strongest
    edge of each node is drawn. A model that stands for a larger chain shows that chain.

    Parameters
    ----------
    show : {"viterbi", "forward", "backward"}
        δ with each node's back pointer and the best path, or α or β with each edge as thick as its
        share of the node's sum.
    rows : int
        How many rows to draw, at most 100. β and the path still take all rows into account.
    """
    check_choice("show", show, _CAPTIONS)
    if as_count("rows", rows, 1) > _MOST_ROWS:
        raise ValueError(f"rows is {rows}; draw at most {_MOST_ROWS}, or use plot.states")
    view = View(style.as_model(model).expanded(), data, None, sequence)
    require_one_sequence(view.data, "trellis")
    count, rows = view.model.n_states, min(rows, len(view.data.values))
    logs, edges = _recursion(view, show, rows)
    numbered = count <= _NUMBERED_STATES and rows <= _NUMBERED_ROWS
    inches = max(min(1.5 + 1.05 * rows, 10), 5.5), 1.1 + 0.6 * min(count, 7)
    ax = style.axes(ax, inches)

    axis = 2 if show == "backward" else 1
    shares = _shares(edges, axis)
    if show == "viterbi" or count > _NUMBERED_STATES:
        others = np.arange(count)[:, None] if axis == 1 else np.arange(count)
        shares = (others == shares.argmax(axis, keepdims=True)) * (shares > 0) * 0.3
    t, i, j = np.nonzero(shares)
    ends = np.stack([np.c_[t, i], np.c_[t + 1, j]], 1)
    widths = 0.3 + 2.5 * shares[t, i, j]
    ax.add_collection(LineCollection(list(ends), colors=style.GREY, linewidths=widths, zorder=1))
    path = view.path[:rows] if show == "viterbi" else np.full(rows, -1)
    if show == "viterbi":
        ax.plot(path, color=style.ORANGE, linewidth=3, zorder=2)

    fills = 1 - 0.5 * _shares(logs, 1)[..., None] * (1 - style.colours(1)[0])
    if numbered:
        for t, k in np.ndindex(rows, count):
            colour, width = (style.ORANGE, 2) if path[t] == k else (style.BLUE, 0.8)
            box = {"boxstyle": "round,pad=0.45", "fc": fills[t, k], "ec": colour, "lw": width}
            text = _from_log(float(logs[t, k]))
            ax.text(t, k, text, ha="center", va="center", size="small", color="black", bbox=box)
    else:
        area = np.clip((110 / max(count, rows / 2)) ** 2, 2, 90)
        t, k = np.indices(logs.shape).reshape(2, -1)
        ax.scatter(t, k, area, fills.reshape(-1, 4), edgecolors=style.BLUE, lw=0.4, zorder=3)
    labels = as_texts(view.data.values.ravel()[:rows] if view.n_columns == 1 else np.arange(rows))
    style.name_ticks(ax.xaxis, labels, 20)
    style.slant(ax, labels[:20], 100)
    style.name_ticks(ax.yaxis, style.short_names(view.model), 18)
    ax.set(xlim=(-0.45, rows - 0.55), ylim=(count - 0.6, -0.4), ylabel="state")
    ax.set_xlabel("observed" if view.n_columns == 1 else "row")
    ax.set_title(_CAPTIONS[show], loc="left", size="medium")
    ax.tick_params(length=0, labelsize="medium" if numbered else "small")
    ax.spines[:].set_visible(False)
    return ax


def _recursion(view: View, show: str, rows: int) -> tuple[Floats, Floats]:
    """The logs of the nodes' values, (rows, K), and of the terms in them, (rows - 1, K, K)."""
    model = view.model
    count = view.model.n_states
    head = view.data.excerpt([(0, rows)])
    densities = marginal.log_densities(model, head)
    transitions = np.empty((rows, count, count))
    for block, matrices in model._transition._log_matrices(head, np.arange(rows)):
        transitions[block] = matrices
    if show == "backward":
        logs = model.backward(view.data)[:rows]
        return logs, transitions[1:] + (densities + logs)[1:, None]
    logs = model.forward(head)
    if show == "viterbi":  # the engine keeps no δ, and it starts as α does
        for t in range(1, rows):
            logs[t] = (logs[t - 1, :, None] + transitions[t]).max(0) + densities[t]
    return logs, logs[:-1, :, None] + transitions[1:] + densities[1:, None]


def _shares(logs: Floats, axis: int) -> Floats:
    total = np.logaddexp.reduce(logs, axis, keepdims=True)
    return np.exp(logs - np.where(np.isfinite(total), total, 0))


def _from_log(log: float) -> str:
    """A number that may be too small for a double."""
    if log == -math.inf or -6.9 < log < 6.9:
        return f"{math.exp(log):.3g}"
    power = math.floor(log / math.log(10))
    mantissa, _, carry = f"{math.exp(log - power * math.log(10)):.2e}".partition("e")
    return f"{mantissa}e{power + int(carry)}"
