"""Parts of a model against a covariate, with confidence bands."""

import textwrap
from collections.abc import Hashable, Iterator, Mapping
from itertools import zip_longest

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D

from markovia.checks import Floats
from markovia.inference.passage import _numbers as state_numbers
from markovia.learning import Fit
from markovia.learning.bayes.posterior import Posterior
from markovia.learning.uncertainty.information import NoErrorsError
from markovia.learning.uncertainty.intervals import as_level
from markovia.model import HMM
from markovia.plot import curves, style
from markovia.plot.curves import Curves
from markovia.plot.grid import Covariate
from markovia.plot.intervals import ends_of
from markovia.sequences import Data, Sequences
from markovia.sequences.covariates import level_of
from markovia.transitions.stationary import is_irreducible

At = Mapping[Hashable, object] | None

_RUG = 200  # places along the axis
_MOST_MOVES = 6  # in one figure of a report


def parameter_effect(
    model: object,
    data: Data,
    covariate: Hashable = None,
    *,
    parameter: str | None = None,
    entry: Hashable = None,
    at: At = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A parameter of the emission in each state, against a covariate.

    Parameters
    ----------
    parameter : str, optional
        One that has a formula, such as "rates" or, in a column's part, "step.means". A `Regression`
        has "means". By default, the first that depends on the covariate.
    entry : name or position, optional
        The symbol or column, if the parameter has one for each. By default the first or, of two
        outcomes, the second.
    """
    hmm, rows = _read(model, data)
    if not (found := curves.responses(hmm)):
        remedy = "fit a family with a formula, such as mk.Poisson.family(rates='~ x')"
        raise ValueError(f"no parameter of the emission depends on a covariate; {remedy}")
    names = list(dict.fromkeys(response.name for response in found))
    if parameter is None:
        reading = (r for r in found if covariate in r.covariates(hmm, rows).read)
        parameter = next(reading, found[0]).name
    if parameter not in names:
        raise ValueError(f"parameter is {parameter!r:.40}; choose from {names}")
    found = [response for response in found if response.name == parameter]
    if entry is None:
        chosen = [response for response in found if not response.is_implied]
    else:
        chosen = [r for r in found if r.entry == entry] or [r for r in found if r.place == entry]
    if not chosen:
        raise ValueError(f"entry is {entry!r:.40}; choose from {[r.entry for r in found]}")
    grid = chosen[0].covariates(hmm, rows).grid(covariate, at)
    return _plot(model, hmm, curves.parameter(hmm, chosen[0], grid), level, ax)


def transition_effect(
    model: object,
    data: Data,
    covariate: Hashable = None,
    *,
    source: object = None,
    target: object = None,
    at: At = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The probability of each move, or in continuous time its rate, against a covariate.

    Parameters
    ----------
    source, target : a state's name or number, or a list of them, optional
        Only the moves from, or to, these. Staying is drawn only if both name the state.
    """
    hmm, rows = _read(model, data)
    grid = curves.transition_covariates(hmm, rows).grid(covariate, at)
    sources, targets = (
        range(hmm.n_states) if given is None else state_numbers(hmm, given).tolist()
        for given in (source, target)
    )
    chosen = [(i, j) for i in sources for j in targets]
    if source is None or target is None:
        chosen = sorted(set(chosen) & set(curves.allowed_moves(hmm)))
    if not chosen:
        raise ValueError("the model allows no such move; choose another source or target")
    return _plot(model, hmm, curves.moves(hmm, chosen, grid), level, ax)


def stationary_effect(
    model: object,
    data: Data,
    covariate: Hashable = None,
    *,
    at: At = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The long-run share of time in each state, if a covariate stayed at each of its values."""
    hmm, rows = _read(model, data)
    grid = curves.transition_covariates(hmm, rows).grid(covariate, at)
    return _plot(model, hmm, curves.stationary(hmm, grid), level, ax)


def initial_effect(
    model: object,
    data: Data,
    covariate: Hashable = None,
    *,
    at: At = None,
    level: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The probability of each first state, or of each cluster, against a first row's covariate."""
    hmm, rows = _read(model, data)
    grid = curves.initial_covariates(hmm, rows).grid(covariate, at)
    return _plot(model, hmm, curves.initial(hmm, grid), level, ax)


def all_effects(model: HMM, data: Sequences) -> Iterator[tuple[int, Curves]]:
    """Those for a report, each worked out only once it is asked for.

    The first state, the moves and the emission take turns, so that the first few speak of all.
    Each comes with the number of its part.
    """
    if data.covariates is not None:
        parts = (of(model, data) for of in (_of_first_state, _of_moves, _of_emission))
        for turn in zip_longest(*parts):
            yield from ((part, effect) for part, effect in enumerate(turn) if effect)


def _of_first_state(model: HMM, data: Sequences) -> Iterator[Curves]:
    if model._initial.covariates:
        for grid in curves.initial_covariates(model, data).grids():
            yield curves.initial(model, grid)


def _of_moves(model: HMM, data: Sequences) -> Iterator[Curves]:
    if curves.has_driven_moves(model) and (moves := curves.allowed_moves(model)):
        by_source = [[move for move in moves if move[0] == k] for k in range(model.n_states)]
        sets = [moves] if len(moves) <= _MOST_MOVES else [own for own in by_source if own]
        for grid in curves.transition_covariates(model, data).grids():
            if is_irreducible(model._transition._allowed):
                yield curves.stationary(model, grid)
            yield from (curves.moves(model, own, grid) for own in sets)


def _of_emission(model: HMM, data: Sequences) -> Iterator[Curves]:
    for response in curves.responses(model):
        if not response.is_implied:
            for grid in response.covariates(model, data).grids():
                yield curves.parameter(model, response, grid)


def _read(model: object, data: Data) -> tuple[HMM, Sequences]:
    hmm = style.as_model(model)
    return hmm, hmm._matched(data)


def _plot(given: object, model: HMM, own: Curves, level: float | None, ax: Axes | None) -> Axes:
    """Only a fit or a posterior knows how uncertain its model is."""
    level, ends = None if level is None else as_level(level), None
    if level and isinstance(given, Fit | Posterior):
        try:
            (ends,) = ends_of(given, [own.function], level)
        except NoErrorsError as error:
            raise ValueError(f"{error}; or pass level=None, for no bands") from None
    return draw_effect(model, own, ends, ax)


def draw_effect(model: HMM, own: Curves, ends: Floats | None, ax: Axes | None) -> Axes:
    """`ends` has shape (2, points, curves)."""
    values, covariate = own.function(model), own.grid.covariate
    notes = [f"at {', '.join(own.grid.held)}"] if own.grid.held else []
    if ends is None:
        ends = np.full((2, *values.shape), np.nan)
    elif np.isnan(ends).any():
        notes.append("no interval where an estimate is at a limit or undetermined")
    ax, name = style.axes(ax, style.SMALL), style.plain(covariate.title, 40)
    if covariate.is_factor:
        _points(own, values, ends, ax)
        if len(values) < len(covariate.values):
            name += f" (the {len(values)} commonest of {len(covariate.values):,})"
    else:
        for curve, low, high, colour in zip(values.T, *ends.mT, own.colours, strict=True):
            ax.plot(own.grid.points, curve, color=colour, linewidth=1.8)
            ax.fill_between(own.grid.points, low, high, color=colour, alpha=0.18, linewidth=0)
        _rug(covariate, ax)
    _limit(own, values, ends, ax)
    ax.set(xlabel=name, ylabel=style.plain(own.title, 40))
    if notes:
        lines = [line for note in notes for line in textwrap.wrap(note, 64, max_lines=2)]
        text = "\n".join(style.plain(line, 70) for line in lines)
        ax.annotate(
            text,
            (0.5, 0),
            (0, -3),
            ax.xaxis.label,
            "offset points",
            ha="center",
            va="top",
            size="x-small",
            color="#555555",
        )
    _key(own, ax)
    return ax


def _points(own: Curves, values: Floats, ends: Floats, ax: Axes) -> None:
    """The curves stand side by side at each level, whose label says how often the data have it."""
    places, count = np.arange(len(values)), values.shape[1]
    shifts = (np.arange(count) - (count - 1) / 2) * min(0.14, 0.7 / count)
    for k, (shift, colour) in enumerate(zip(shifts, own.colours, strict=True)):
        ax.plot(places + shift, values[:, k], "o", color=colour, markersize=5)
        ax.vlines(places + shift, *ends[:, :, k], color=colour, linewidth=1.4)
    shown = own.grid.covariate.commonest()
    levels = [style.plain(level_of(value), 16) for value in shown.values.tolist()]
    if len(levels) * (1 + max(8, *map(len, levels))) <= 45:
        ax.set_xticks(
            places, [f"{a}\nn = {n:,.0f}" for a, n in zip(levels, shown.counts, strict=True)]
        )
    else:
        ax.set_xticks(
            places, [f"{a} ({n:,.0f})" for a, n in zip(levels, shown.counts, strict=True)]
        )
        style.slant(ax, levels, 0)
    ax.set_xlim(-0.5, len(places) - 0.5)


def _rug(covariate: Covariate, ax: Axes) -> None:
    """A tick wherever the data have rows, which is taller where they have many."""
    counts, edges = np.histogram(covariate.values, _RUG, weights=covariate.counts)
    sums = np.histogram(covariate.values, edges, weights=covariate.counts * covariate.values)[0]
    places, counts = sums[counts > 0] / counts[counts > 0], counts[counts > 0]
    heights = 0.012 + 0.038 * np.sqrt(counts / counts.max())
    ax.vlines(places, 0, heights, style.INK, lw=0.6, alpha=0.7, transform=ax.get_xaxis_transform())
    ax.margins(x=0.02)


def _limit(own: Curves, values: Floats, ends: Floats, ax: Axes) -> None:
    """Leave room for the rug, and let no vast band flatten the curves."""
    everything = np.append(values, ends[np.isfinite(ends)])
    low, high = (0.0 if own.is_probability else everything.min()), everything.max()
    if not own.is_probability:
        reach = 3 * max(np.ptp(values), np.abs(values).max())
        low, high = max(low, values.min() - reach), min(high, values.max() + reach)
    if high > low:
        ax.set_ylim(low - 0.08 * (high - low), high + 0.04 * (high - low))


def _key(own: Curves, ax: Axes) -> None:
    if (count := len(own.names)) <= len(style.PALETTE):
        handles = [Line2D([], [], color=colour, linewidth=1.8) for colour in own.colours]
        style.legend(ax, handles, [style.plain(name, 30) for name in own.names])
    else:
        scale = ScalarMappable(Normalize(-0.5, count - 0.5), ListedColormap(own.colours))
        style.name_ticks(style.colour_bar(ax, scale, "").ax.yaxis, own.names, 12)
