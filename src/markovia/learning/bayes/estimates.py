"""The posterior of each entry of each parameter, with its diagnostics, in numbers and in words."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.display import label, text_table
from markovia.learning import summary
from markovia.learning.bayes.diagnostics import FEWEST_DRAWS, effective_size, r_hat
from markovia.model import HMM

HIGHEST_R_HAT = 1.01
LOWEST_SIZE = 400  # effective draws, below which R-hat and the intervals' ends are themselves noisy
_APART = 1.1  # an R-hat that more draws are unlikely to mend
_MOST_LINES = 40  # for one parameter


class Estimate(NamedTuple):
    """One entry of a parameter."""

    parameter: str
    entry: str
    draws: Floats  # of all chains, one after another
    chains: Floats  # as many of them from each chain, with shape (chains, draws)
    r_hat: float
    bulk_size: float
    tail_size: float

    @property
    def name(self) -> str:
        """Such as "emission.means[0]"."""
        return f"{self.parameter}[{self.entry}]"

    @property
    def size(self) -> float:
        """The lower of the two effective sizes."""
        return min(self.bulk_size, self.tail_size)

    @property
    def is_doubtful(self) -> bool:
        """Whether the diagnostics are poor, or there are too few draws for any."""
        return not (self.r_hat <= HIGHEST_R_HAT and self.size >= LOWEST_SIZE)

    def interval(self, level: float) -> Floats:
        """The ends of the central credible interval."""
        return np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2], method="inverted_cdf")


def entries(model: HMM, draws: Mapping[str, Floats]) -> Iterator[tuple[str, str, Floats]]:
    """The parameter, name and draws of each entry that varies. `draws` have one axis in front."""
    parameters, axes = model._parameters(), summary._axes(model)
    for name, values in model._attributes().items():
        parameter = parameters[name]
        table = draws[name].reshape(len(draws[name]), -1)
        table = unwrapped(table) if parameter.domain == "angle" else table
        is_shared = parameter.values.size < values.size
        for place in np.flatnonzero(np.ptp(table, 0) != 0).tolist():
            index = tuple(map(int, np.unravel_index(place, values.shape)))
            if parameter.domain != "covariance" or index[-1] <= index[-2]:
                has_state = not is_shared or len(index) > len(axes[name]) + 1
                entry = summary._entry(model, name, index if has_state else index[1:], axes[name])
                yield name, entry or "shared", table[:, place]


def diagnosed(named: list[tuple[str, str, Floats]], by_chain: Integers) -> list[Estimate]:
    """`by_chain`, with shape (chains, draws), picks the draws that the diagnostics compare."""
    if not named:
        return []
    chains = np.stack([draws[by_chain] for _, _, draws in named], 2)
    figures = r_hat(chains), effective_size(chains), effective_size(chains, "tail")
    rows = zip(named, np.moveaxis(chains, 2, 0), np.transpose(figures).tolist(), strict=True)
    return [Estimate(*entry, own, *found) for entry, own, found in rows]


def unwrapped(angles: Floats) -> Floats:
    """Draws of angles, along the first axis, within half a turn of their mean direction."""
    direction = np.angle(np.exp(1j * angles).mean(0))
    return angles - 2 * np.pi * np.rint((angles - direction) / (2 * np.pi))


def doubts(estimates: list[Estimate]) -> Iterator[str]:
    """What is wrong with the worst of them, and what to do about it."""
    if estimates and estimates[0].chains.shape[1] < FEWEST_DRAWS:
        yield "there are too few draws to tell whether the chains have converged; raise draws"
    elif mixing_badly := [each for each in estimates if each.r_hat > HIGHEST_R_HAT]:
        worst = max(mixing_badly, key=lambda each: each.r_hat)
        remedy = "raise draws"
        if worst.r_hat > _APART:
            remedy += ", and if that does not help, use fewer states or a firmer prior"
        yield (
            f"the chains disagree about {_listed(worst, mixing_badly)}: "
            f"R-hat is {worst.r_hat:.3f}, and should be at most {HIGHEST_R_HAT}; {remedy}"
        )
        if worst.r_hat > _APART:  # then the effective sizes mean little
            return
    if scarce := [each for each in estimates if each.size < LOWEST_SIZE]:
        worst = min(scarce, key=lambda each: each.size)
        factor = int(np.ceil(1.2 * LOWEST_SIZE / worst.size))
        yield (
            f"there are too few effective draws of {_listed(worst, scarce)}: {worst.size:.0f}, "
            f"where intervals need {LOWEST_SIZE}; make draws about {factor} times as large"
        )


def headings(level: float) -> list[str]:
    """Those of the `cells`."""
    ends = [f"{50 * (1 + sign * level):.6g}%" for sign in (-1, 1)]
    return ["mean", "std. dev.", *ends, "R-hat", "bulk ESS", "tail ESS"]


def cells(estimate: Estimate, level: float) -> list[str]:
    """An estimate's figures, with the digits that its deviation calls for."""
    deviation = float(estimate.draws.std())
    values = estimate.draws.mean(), *estimate.interval(level)
    mean, low, high = (summary._estimate(value, deviation) for value in values)
    spread = f"{deviation:.0f}" if 100 <= deviation < 1e9 else f"{deviation:#.3g}".rstrip(".")
    sizes = [f"{size:,.0f}" for size in (estimate.bulk_size, estimate.tail_size)]
    return [mean, spread, low, high, f"{estimate.r_hat:.3f}", *sizes]


def table(estimates: list[Estimate], level: float) -> str:
    """For each parameter a heading and its entries."""
    rows, blank = [], [""] * len(headings(level))
    for parameter, group in groupby(estimates, lambda each: each.parameter):
        own = list(group)
        rows += [["", *blank], [label(parameter), *headings(level)]]
        rows += [[f"  {each.entry}", *cells(each, level)] for each in own[:_MOST_LINES]]
        if len(own) > _MOST_LINES:
            rows.append([f"  and {len(own) - _MOST_LINES:,} more", *blank])
    return text_table(rows[1:])


def _listed(worst: Estimate, estimates: list[Estimate]) -> str:
    more = len(estimates) - 1
    return worst.name + (f" and {more:,} more" if more else "")
