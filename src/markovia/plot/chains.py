"""How a posterior's chains have moved."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes

from markovia.display import label
from markovia.learning.bayes.estimates import Estimate
from markovia.learning.bayes.posterior import Posterior
from markovia.plot import style

_MOST_POINTS = 1000  # of each chain


def traces(posterior: Posterior, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each chain's draws of one entry, in order. Chains that have converged overlap, with no drift.

    Parameters
    ----------
    parameter : str, optional
        An entry, such as "emission.means[0]". For a whole parameter, or by default for the whole
        model, it is the entry with the fewest effective draws.
    """
    if not isinstance(posterior, Posterior):
        kind = type(posterior).__name__
        raise ValueError(f"posterior is a {kind}; give what mk.sample_posterior returns")
    estimates = posterior._estimates
    chosen = [each for each in estimates if parameter in (None, each.parameter, each.name)]
    if not chosen:
        choices = list(dict.fromkeys(each.parameter for each in estimates))
        raise ValueError(
            f"parameter is {parameter!r}; choose from {choices}, or one of their entries"
        )
    return draw_trace(worst_first(chosen)[0], ax)


def worst_first(estimates: list[Estimate]) -> list[Estimate]:
    """The doubtful ones, and then the rest, each by their effective sizes."""
    return sorted(estimates, key=lambda each: (not each.is_doubtful, each.size))


def draw_trace(estimate: Estimate, ax: Axes | None) -> Axes:
    ax = style.axes(ax, style.WIDE)
    count, length = estimate.chains.shape
    shown = np.arange(0, length, -(-length // _MOST_POINTS))
    for chain, colour in zip(estimate.chains, style.colours(count), strict=True):
        ax.plot(shown + 1, chain[shown], color=colour, linewidth=0.5, alpha=0.7)
    figures = f"R-hat {estimate.r_hat:.3f}, {estimate.size:,.0f} effective draws"
    ax.set_title(f"{style.plain(estimate.name, 60)}\n{figures}", loc="left", fontsize="small")
    ax.set_xlabel("draw")
    ax.margins(x=0)
    return ax


def worst_by_parameter(estimates: list[Estimate]) -> Iterator[list[str]]:
    """The rows of a table of diagnostics."""
    yield ["", "highest R-hat", "fewest effective draws"]
    for parameter, group in groupby(estimates, lambda each: each.parameter):
        r_hats, sizes = np.transpose([(each.r_hat, each.size) for each in group])
        yield [label(parameter), f"{r_hats.max():.3f}", f"{sizes.min():,.0f}"]
