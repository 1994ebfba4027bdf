"""The share of the sequences in each state over time, as seen and as expected."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from markovia.inference import times as timing
from markovia.plot import style
from markovia.sequences import Data


def prevalence(
    model: object, data: Data, *, times: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Observed against expected prevalence, for a model in continuous time.

    A sequence counts as in the decoded state of its latest row, so with rare visits the observed
    curves lag behind. They allow for sequences that end early. The expected curves start from each
    sequence's first state and covariates.

    Parameters
    ----------
    times : array, optional
        Where to compare them, counted from each sequence's first row. By default, until nine
        sequences in ten have ended.
    """
    model = style.as_model(model)
    found, ax = timing.prevalence(model, data, times), style.axes(ax, style.WIDE)
    curves = zip(found.observed.T, found.expected.T, style.colours(model.n_states), strict=True)
    for observed, expected, colour in curves:
        ax.plot(found.times, observed, color=colour, marker="o", markersize=3, lw=0)
        ax.plot(found.times, expected, color=colour)
    keys = [
        Line2D([], [], color=style.INK, marker="o", markersize=3, lw=0),
        Line2D([], [], color=style.INK),
    ]
    labels = [*style.state_names(model), "observed", "expected"]
    style.legend(ax, [*style.patches(model.n_states), *keys], labels)
    unit = timing.continuous(model, "prevalence").unit
    ax.set_xlabel("time since the first row" + (f", in units of {unit}" if unit else ""))
    ax.set(ylabel="share of the sequences", ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
