"""Tail probabilities too small for a cdf, by summing the density outwards in logarithms."""

from functools import cache

import numpy as np
from numpy.polynomial import legendre

from markovia.checks import Floats, Integers
from markovia.inference.marginal import Marginal

_NODES = 16
_SUMMED = 64  # a panel of up to this many whole numbers is summed term by term
_NEGLIGIBLE = -36.0  # the logarithm of a share that changes no bit of a sum


def log_tail(
    law: Marginal, rows: Integers, x: Floats, log_weights: Floats, sign: int, ends: Floats
) -> Floats:
    """The log probability from x to `ends`, with half that of x, under (len(rows), K) weights.

    `sign` is 1 for the upper tail and -1 for the lower. The density must fall away from x. Each
    panel is twice as wide as the last, which suits a normal's tail and a Cauchy's alike.
    """

    def density(chosen: Integers, points: Floats) -> Floats:
        accepted = law.within(points.ravel())
        table = law.log_density(rows[chosen].repeat(points.shape[1]), accepted)
        mixed = np.logaddexp.reduce(table.reshape(*points.shape, -1) + log_weights[chosen, None], 2)
        return np.where(accepted.reshape(points.shape) == points, mixed, -np.inf)

    live = np.arange(len(x))
    peak = density(live, x[:, None])[:, 0]
    if law.whole:
        total, near, width = peak - np.log(2), x + sign, np.full(len(x), float(_NODES))
    else:
        total, near = np.full(len(x), -np.inf), x.copy()
        width = np.spacing(np.maximum(np.abs(x), np.ptp(law.usual)))
        for power in (32, 16, 8, 4, 2, 1):
            wider = width * 2.0**power
            width = np.where(
                density(live, (x + sign * wider)[:, None])[:, 0] > peak - 1, wider, width
            )
    while len(live):
        start = near[live]
        if law.whole:
            offsets, weights = _counting_rule(int(width[live[0]]))
            near[live] += sign * width[live]
        else:
            near[live] = law.within(
                sign * np.minimum(sign * start + width[live], sign * ends[live])
            )
            offsets, weights = _gauss_rule()[:, None] * np.abs(near[live] - start)[:, None]
        with np.errstate(divide="ignore"):
            terms = density(live, start[:, None] + sign * offsets) + np.log(weights)
        panel = np.logaddexp.reduce(terms, 1)
        total[live] = np.logaddexp(total[live], panel)
        live, width = live[panel > total[live] + _NEGLIGIBLE], 2 * width
    return total


@cache
def _gauss_rule() -> Floats:
    """Nodes and weights for the interval from 0 to 1."""
    nodes, weights = legendre.leggauss(_NODES)
    return np.array([nodes + 1, weights]) / 2


@cache
def _counting_rule(width: int) -> tuple[Floats, Floats]:
    """Whole numbers below `width`, and weights with which they sum polynomials over all of them."""
    if width <= _SUMMED:
        return np.arange(float(width)), np.ones(width)
    nodes, size = np.floor(_gauss_rule()[0] * width), min(width, 2**16)
    at_nodes = legendre.legvander((2 * nodes + 1) / width - 1, _NODES - 1)
    averages = legendre.legvander((2 * np.arange(size) + 1) / size - 1, _NODES - 1).mean(0)
    return nodes, width * np.linalg.solve(at_nodes.T, averages)
