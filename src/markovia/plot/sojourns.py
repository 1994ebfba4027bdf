"""Chains that are told by their jumps and their stays, in place of a matrix from row to row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from markovia.checks import Floats
from markovia.model import HMM
from markovia.plot import curves, shares, stay_lengths, style
from markovia.plot.estimates import MOST_STATES, cell
from markovia.plot.view import View
from markovia.transitions import ContinuousTransition, SemiMarkov


class Sojourns(NamedTuple):
    """What a report says of such a chain."""

    lead: str
    unit: str  # of a stay
    function: Callable[[HMM], Floats]  # gives the jumps, and last the mean stays, (K, K + 1)
    draw: Callable[..., Axes]  # from a model and data
    caption: str
    size: tuple[float, float]

    def table(self, model: HMM, ends: Floats | None) -> list[list[str]]:
        """With intervals, if there are `ends`, of shape (2, K, K + 1)."""
        values = self.function(model)
        ends = np.full((2, *values.shape), np.nan) if ends is None else ends
        names = style.full_names(model)[:MOST_STATES]
        table = np.concatenate([values[None], ends])[..., [*range(len(names)), -1]]
        rows = [["", *(f"to {name}" for name in names), "mean stay"]]
        return rows + [[f"from {name}", *map(_cell, *table[:, k])] for k, name in enumerate(names)]


def of(view: View) -> Sojourns | None:
    """None for any other chain."""
    transition = view.model.transition
    if isinstance(transition, SemiMarkov):
        lead = "Where the chain goes when a stay ends, and the mean stay in rows."
        caption = "How long the stays last"
        return Sojourns(lead, "rows", _jumps_and_stays, stay_lengths.stays, caption, style.SMALL)
    return _in_continuous_time(view) if isinstance(transition, ContinuousTransition) else None


def _jumps_and_stays(model: HMM) -> Floats:
    return np.column_stack([model.transition.transition, model.mean_stays()])


def _in_continuous_time(view: View) -> Sojourns:
    transition, regressors = view.model.transition, np.empty((1, 0))
    unit = f"units of {transition.unit or 'time'}"
    lead = f"The rate of each jump and the mean stay, in {unit}"
    if curves.has_driven_moves(view.model):
        rows, held = curves.transition_covariates(view.model, view.data).usual()
        regressors, lead = transition.read(rows), f"{lead}, at {', '.join(held)}"

    def rates_and_stays(model: HMM) -> Floats:
        rates = model.transition._jump_rates(regressors)[0]
        with np.errstate(divide="ignore"):
            return np.column_stack([rates, 1 / rates.sum(1)])

    caption = "Observed and expected prevalence"
    return Sojourns(f"{lead}.", unit, rates_and_stays, shares.prevalence, caption, style.WIDE)


def _cell(value: float, low: float, high: float) -> str:
    return "for ever" if value == np.inf else cell(value, low, high) if value else ""
