"""Better durations, from the expected numbers of stays of each length.

`counts` has the shape of the durations' three tables. Each state's objective is Σ counts · log
tables, less a `penalty` on each row of its mean stay. Censored stays count as what they are, so no
step can lower the likelihood.
"""

from itertools import combinations

import numpy as np

from markovia import simplex
from markovia.checks import Floats
from markovia.components.parameter import Held
from markovia.emissions.standard.base import Standard
from markovia.transitions.semi_markov.durations import Durations, Table

_STEP = 2.0**-13  # for derivatives
_SHARES = np.array([0, 1, 1 / 4, 1 / 16, 1 / 256])  # of Newton's step, that are tried
_BISECTIONS = 100


def objective(log_tables: Floats, counts: Floats) -> Floats:
    """Σ counts · log tables, for each state of one or more copies of the K states."""
    tables = log_tables.reshape(3, -1, *counts.shape[1:])
    return np.einsum("ickx,ikx->ck", np.where(counts[:, None] > 0, tables, 0), counts)


def improved(durations: Durations, counts: Floats, penalty: Floats, held: Held) -> Durations:
    """Those under which each state's objective is at least as high."""
    if isinstance(durations, Table):
        return _best_table(durations, counts, penalty, held)
    with np.errstate(all="ignore"):
        return _Neighbourhood(durations, counts, penalty, held).newton_step()


def _best_table(table: Table, counts: Floats, penalty: Floats, held: Held) -> Table:
    """Share the censored stays out among the lengths that they may have had, and count."""
    x, old = table.values, table.family.probabilities
    size = max(counts.shape[2], x.max() + 1)
    counts = np.pad(counts, ((0, 0), (0, 0), (0, size - counts.shape[2])))
    logs = table.log_tables(size)
    with np.errstate(invalid="ignore"):
        ratios = np.where(counts > 0, simplex.log(counts) - logs, -np.inf)
    once = np.logaddexp(ratios[1], np.logaddexp.accumulate(ratios[2], 1))
    totals = (counts[0] + np.exp(logs[0] + np.logaddexp.accumulate(once, 1)))[:, x]

    is_held = held.table("probabilities", old.shape)
    totals[is_held] = 0
    if penalty.any():  # the best is totals / (multiplier + costs), at a multiplier to be found
        costs = penalty[:, None] * (x - np.where(totals > 0, x, x.max()).min(1, keepdims=True))
        costs, room = costs.clip(0), (old * ~is_held).sum(1, keepdims=True) + 1e-300
        low, high = np.full(room.shape, -600.0), np.log(totals.sum(1)[:, None] / room + 1e-200)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_low = (totals / (np.exp(middle) + costs)).sum(1, keepdims=True) > room
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        totals = totals / (np.exp(high) + costs)
    parameter = table.family._parameters()["probabilities"]
    return table.with_probabilities(parameter.kept_in(simplex.normalised(totals, old), is_held))


class _Neighbourhood:
    """The objective near some durations. A standard family tries many points in one copy."""

    def __init__(self, durations: Durations, counts: Floats, penalty: Floats, held: Held) -> None:
        self._durations, self._counts, self._penalty = durations, counts, penalty
        self._states = states = len(penalty)
        parameters = durations.family._parameters()
        self._is_free = np.hstack(
            [~held.table(n, (states, p.values.size // states)) for n, p in parameters.items()]
        )

    def newton_step(self) -> Durations:
        """The best of several lengths of step, the shortest of which is none."""
        gradient, hessian = self._derivatives()
        curvatures, axes = np.linalg.eigh(hessian)
        slopes = np.einsum("kpa,kp->ka", axes, gradient)
        lengths = slopes / np.maximum(np.abs(curvatures), np.abs(slopes) / 2 + 1e-9)
        steps = _SHARES[:, None, None] * np.einsum("kpa,ka->kp", axes, lengths)
        best = np.nan_to_num(self._values(steps), nan=-np.inf).argmax(0)
        return self._at(steps[best, np.arange(self._states)][None])

    def _derivatives(self) -> tuple[Floats, Floats]:
        """By central differences, with shapes (K, P) and (K, P, P)."""
        size = self._is_free.shape[1]
        pairs, units = list(combinations(range(size), 2)), np.eye(size)
        steps = _STEP * np.array([*units, *(units[a] + units[b] for a, b in pairs)])
        points = np.vstack([np.zeros(size), steps, -steps])
        values = self._values(points[:, None].repeat(self._states, 1))
        higher, lower = np.split(values[1:] - values[0], 2)
        bends = (higher + lower) / _STEP**2
        hessian = bends[:size].T[:, :, None] * units
        for (a, b), both in zip(pairs, bends[size:], strict=True):
            hessian[:, a, b] = hessian[:, b, a] = (both - bends[a] - bends[b]) / 2
        gradient = (higher - lower)[:size].T / (2 * _STEP)
        return np.nan_to_num(gradient, False, 0, 0, 0), np.nan_to_num(hessian, False, 0, 0, 0)

    def _values(self, offsets: Floats) -> Floats:
        """From (points, K, P) to (points, K)."""
        if len(offsets) > 1 and not isinstance(self._durations.family, Standard):
            return np.vstack([self._values(point[None]) for point in offsets])
        tables = self._at(offsets).log_tables(self._counts.shape[2])
        means = np.exp(tables[2, :, 0]).reshape(-1, self._states)
        costs = np.where(self._penalty > 0, self._penalty * means, 0)
        return objective(tables, self._counts) - costs

    def _at(self, offsets: Floats) -> Durations:
        family = self._durations.family.reordered(np.tile(np.arange(self._states), len(offsets)))
        offsets = (offsets * self._is_free).reshape(-1, offsets.shape[2])
        values = {}
        for name, parameter in family._parameters().items():
            own, offsets = np.hsplit(offsets, [parameter.values[0].size])
            values[name] = parameter.moved(own)
        return self._durations.like(family._with_parameters(values))
