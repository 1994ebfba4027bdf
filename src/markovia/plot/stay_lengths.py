"""How long the stays last, in the model and on the best path."""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from markovia.checks import Floats
from markovia.model import HMM
from markovia.plot import style
from markovia.plot.view import View
from markovia.sequences import Data
from markovia.transitions import SemiMarkov


def stays(model: object, data: Data, *, sequence: Hashable = None, ax: Axes | None = None) -> Axes:
    """For each state, the share of stays that last at least so long: fitted, and as decoded.

    The steps are Kaplan and Meier's estimate from the best path, in which each sequence's last stay
    is censored. Steps that bend away from a plain chain's curves call for a `SemiMarkov`.
    """
    view = View(model, data, None, sequence)
    path, bounds = view.path, view.data.bounds
    firsts = np.union1d(np.flatnonzero(np.diff(path)) + 1, bounds[:-1])
    lengths = np.diff(firsts, append=len(path))
    has_ended, weights = ~np.isin(firsts + lengths, bounds), view.weights[firsts]
    transition = view.model.transition
    if isinstance(transition, SemiMarkov) and transition.stationary:  # these began out of sight
        weights = weights * ~np.isin(firsts, bounds)
    rows = np.arange(1, lengths.max() + 2)
    fitted = _survivals(view.model, len(rows))

    ax, colours = style.axes(ax, style.SMALL), style.colours(view.model.n_states)
    for state, colour in enumerate(colours):
        ax.plot(rows, fitted[state], color=colour, linewidth=1.6)
        if (own := (path[firsts] == state) & (weights > 0)).any():
            counts = np.bincount(lengths[own], weights[own])
            endings = np.bincount(lengths[own], (weights * has_ended)[own])
            decoded = np.cumprod(1 - endings / counts[::-1].cumsum()[::-1])
            ax.step(rows[: len(decoded)], decoded, where="mid", color=colour, lw=1, ls="--")
    kinds = [Line2D([], [], color=style.INK, linestyle=dashes) for dashes in ("-", "--")]
    names = style.state_names(view.model)[: len(style.PALETTE)]
    handles = [*style.patches(len(colours))[: len(names)], *kinds]
    style.legend(ax, handles, [*names, "fitted", "decoded"])
    ax.locator_params("x", integer=True)
    ax.set(xlabel="rows", ylabel="share of stays that last so long", ylim=(0, 1.02))
    return ax


def _survivals(model: HMM, longest: int) -> Floats:
    """P(a stay lasts at least 1 to `longest` rows), with shape (K, longest)."""
    if isinstance(model.transition, SemiMarkov):
        return np.exp(model.transition._log_tables(longest)[1])
    if model._transition._varies:
        kind = type(model.transition).__name__
        raise ValueError(f"under a {kind} stays have no one distribution; draw plot.states instead")
    return model.transition.diagonal()[:, None] ** np.arange(longest)
