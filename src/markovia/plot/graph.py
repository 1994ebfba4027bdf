"""The transition matrix, as a graph or as a heat map."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm, to_rgba
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path

from markovia.checks import Floats, as_amount, check_choice
from markovia.inference.simulate import blank_rows, matrices_at
from markovia.model import HMM
from markovia.plot import style
from markovia.transitions import ContinuousTransition

_MOST_ARROWS = 8  # between states; the labels of more run into each other
_MOST_NUMBERED = 10  # states


def transitions(
    model: Any,
    *,
    kind: str = "auto",
    threshold: float = 1e-6,
    covariates: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The moves between the states, with their probabilities.

    Where the chain may end, the end is drawn like one more state. A `SemiMarkov` shows where a
    stay leads, and a `ContinuousTransition` the moves in one unit of time.

    Parameters
    ----------
    kind : {"auto", "graph", "matrix"}
        By default a graph, unless it would be too tangled to read.
    threshold : float
        Moves that are no likelier than this get no arrow.
    covariates : optional
        The one row of values at which to draw a `Transition`.
    """
    check_choice("kind", kind, ("auto", "graph", "matrix"))
    model = style.as_model(model)
    matrix = model.transition
    if model._transition._has_stays:  # the moves from one stay to the next
        matrix = matrix.transition
    elif model._transition._varies:
        if covariates is None and model._transition._n_covariates:
            raise ValueError("the transition depends on covariates; give them in covariates=")
        if isinstance(matrix, ContinuousTransition):
            matrix = matrix.probabilities(1, covariates=covariates)
        else:
            matrix = matrices_at(model, blank_rows(model, 1, covariates))[0]
    matrix = with_ends(model, matrix)
    shown = matrix > as_amount("threshold", threshold)
    tangled = shown.sum() - shown.trace() > _MOST_ARROWS or len(matrix) > len(style.PALETTE)
    ax = style.axes(ax, style.SMALL)
    if kind == "matrix" or (kind == "auto" and tangled):
        draw_matrix(model, matrix, ax)
    else:
        _graph(model, matrix, shown, ax)
    return ax


def with_ends(model: HMM, matrix: Floats) -> Floats:
    """With a last column for the probabilities of ending, if the model has them."""
    ends = model._transition._end_probabilities
    return matrix if ends is None else np.column_stack([matrix, ends])


def draw_matrix(model: HMM, matrix: Floats, ax: Axes) -> None:
    names = [*style.short_names(model), "end"][: matrix.shape[1]]
    # The square root keeps rare moves visible beside a heavy diagonal.
    image = ax.imshow(matrix, cmap="Blues", norm=PowerNorm(0.5, 0), interpolation="nearest")
    style.colour_bar(ax, image, "probability")
    style.name_ticks(ax.xaxis, names, 18)
    style.name_ticks(ax.yaxis, names[: len(matrix)], 18)
    style.slant(ax, names[:18], 36)
    ax.tick_params(labelsize="small" if len(matrix) <= _MOST_NUMBERED else "x-small", length=0)
    ax.spines[:].set_visible(False)
    ax.set(xlabel="to state", ylabel="from state")
    if len(matrix) <= _MOST_NUMBERED:
        for i, j in np.argwhere(matrix >= 0.005):
            colour = "white" if matrix[i, j] > 0.4 * matrix.max() else "black"
            text = f"{matrix[i, j]:.2f}".removeprefix("0")
            ax.text(j, i, text, ha="center", va="center", color=colour, size="x-small")


def _graph(model: HMM, matrix: Floats, shown: np.ndarray, ax: Axes) -> None:
    """Points are complex numbers, and the states stand clockwise on the unit circle."""
    count, colours = matrix.shape[1], np.vstack([style.colours(len(matrix)), to_rgba(style.GREY)])
    first = np.pi / 2 + np.pi / count * (1 if count % 2 == 0 else 2 * (count == 3))
    centres = np.exp(1j * (first - 2 * np.pi * np.arange(count) / count))
    radius, reach = min(0.3, 1.4 / count), [*centres, -1, 1]
    titles = [*style.short_names(model), "end"][:count]
    names = [textwrap.wrap(title[:40], 9, max_lines=3, placeholder="…") for title in titles]
    widest = max((len(line) for lines in names for line in lines), default=0)
    size = "medium" if widest * 0.06 <= radius else "x-small"
    for k, centre in enumerate(centres):
        look = {"ec": colours[k], "fc": 0.2 * colours[k] + 0.8, "lw": 2, "zorder": 3}
        ax.add_patch(Circle((centre.real, centre.imag), radius, **look))
        name = "\n".join(map(style.plain, names[k]))
        ax.text(centre.real, centre.imag, name, ha="center", va="center", size=size, zorder=4)
    for i, j in np.argwhere(shown):
        here, there, rim = centres[i], centres[j], 1.05 * radius
        if i == j:
            turns = np.exp(1j * np.array([0.5, 0.6, -0.6, -0.5]))
            points = here + here * turns * np.array([rim, rim + 0.55, rim + 0.55, rim])
            label = here * (1 + rim + 0.4 + 0.22 * here.real**2)
        else:
            bend = (here + there) / 2 + 1j * (there - here) * (0.2 if count < 4 else 0.14)
            start, end = (p + rim * (bend - p) / abs(bend - p) for p in (here, there))
            points = np.array([start, (start + 2 * bend) / 3, (end + 2 * bend) / 3, end])
            are_neighbours = (i - j) % count in (1, count - 1)
            t = 0.5 if are_neighbours else 0.27  # crossing arrows would meet at their middles
            label = (1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * end
        curve = Path(np.c_[points.real, points.imag], [Path.MOVETO, *[Path.CURVE4] * 3])
        look = {"color": colours[i], "lw": 0.7 + 2.3 * matrix[i, j] ** 0.5, "joinstyle": "miter"}
        ax.add_patch(FancyArrowPatch(path=curve, arrowstyle="-|>", mutation_scale=11, **look))
        box = {"fc": ax.get_facecolor(), "ec": "none", "pad": 0.6}
        text, size = _probability(matrix[i, j]), "small" if count < 5 else "x-small"
        ax.text(label.real, label.imag, text, ha="center", va="center", size=size, bbox=box)
        reach.append(label)
    real, imaginary = np.real(reach), np.imag(reach)
    margin = 0.2 if shown.trace() == count > 2 else radius + 0.05
    ax.set_xlim(real.min() - margin - 0.1, real.max() + margin + 0.1)
    ax.set_ylim(imaginary.min() - margin, imaginary.max() + margin)
    ax.set_aspect("equal")
    ax.set_axis_off()


def _probability(p: float) -> str:
    """To two or three figures, and enough more that a likely move does not look certain."""
    if 0.99 < p < 1 - 1e-6:
        return f"{p:.{1 - int(np.floor(np.log10(1 - p)))}f}".rstrip("0")
    return f"{p:.3g}" if p >= 0.1 else f"{p:.2g}"
