"""Compare samples with a density, in any number of columns, discrete, continuous or mixed."""

from collections import Counter
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from markovia.checks import Floats
from markovia.sequences.arrays import is_missing

_ERRORS = 6  # standard errors that chance may explain: a few false alarms in 10⁹ comparisons
_BINS = 40
_MOST_PAIRED = 12  # columns


def mismatch(
    x: np.ndarray, log_density: Callable[[np.ndarray], Floats], rng: np.random.Generator
) -> str:
    """How the samples `x` differ from a density p, or nothing if they do not.

    A known distribution q is fitted to half of them. Over any region, p q / (p + q) integrates both
    to the mean of q / (p + q) under p and to that of p / (p + q) under q. Both are bounded, so a
    poor q weakens the test but raises no false alarm.
    """
    from scipy.special import expit

    table, n = x.reshape(len(x), -1), len(x) // 2
    shown: list[int] = np.flatnonzero(~is_missing(table[:1])[0]).tolist()
    columns = [_Histogram(table[:n, d]) for d in shown]
    real = table[n : 2 * n]
    drawn = table[rng.integers(n, size=n)]
    if all(column.is_discrete for column in columns):  # whole rows, which may be constrained
        keys = [[str(row) for row in rows[:, shown].tolist()] for rows in (table[:n], real, drawn)]
        joint = _Histogram(np.array(keys[0]))
        log_q: list[Any] = [joint.log_density(np.array(rows)) for rows in keys[1:]]
    else:
        for d, column in zip(shown, columns, strict=True):
            drawn[:, d] = column.draw(n, rng)
        log_q = [
            sum(column.log_density(rows[:, d]) for d, column in zip(shown, columns, strict=True))
            for rows in (real, drawn)
        ]
    log_p = [log_density(rows.reshape(n, *x.shape[1:])) for rows in (real, drawn)]
    odds = np.subtract(log_p, log_q)
    regions: dict[str, Any] = {"in all": (1, 1), "where it is high": (odds[0] > 0, odds[1] > 0)}
    numeric = sorted({*shown} & {*numeric_columns(x)})
    middle = {d: np.median(table[:n, d].astype(np.float64)) for d in numeric}
    for d, e in combinations(numeric[:_MOST_PAIRED], 2):
        alike = [(rows[:, d] > middle[d]) == (rows[:, e] > middle[e]) for rows in (real, drawn)]
        regions[f"where columns {d} and {e} are both high or both low"] = alike
    for d in numeric:
        for cut in np.quantile(table[:n, d].astype(np.float64), [0.1, 0.5, 0.9], method="lower"):
            regions[f"up to {cut:.4g} in column {d}"] = real[:, d] <= cut, drawn[:, d] <= cut
            regions[f"above {cut:.4g} in column {d}"] = real[:, d] > cut, drawn[:, d] > cut
    for place, inside in regions.items():
        seen, claimed = expit(-odds[0]) * inside[0], expit(odds[1]) * inside[1]
        if not _is_noise(claimed - seen, 10 / n):
            amount = "more" if claimed.mean() > seen.mean() else "less"
            return f"{place}, the density has {amount} mass than the samples; is it normalised?"
    return ""


class _Histogram:
    """A distribution near that of some values: atoms where they repeat, else bins of equal mass."""

    def __init__(self, values: np.ndarray) -> None:
        counts = Counter(values.tolist())
        fractional = any(isinstance(value, float) and value % 1 for value in counts)
        self.is_discrete = not fractional or len(counts) < len(values) / 10
        least = 1 if self.is_discrete else 4
        self.atoms = {value: n / len(values) for value, n in counts.items() if n >= least}
        rest = [value for value in values.tolist() if value not in self.atoms]
        self.values, self.share = values, len(rest) / len(values)
        self.edges = np.unique(np.quantile(rest or [0], np.linspace(0, 1, _BINS + 1)))

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        values = rng.choice(self.values, n)
        between = [value not in self.atoms for value in values.tolist()]
        if any(between):
            levels = np.linspace(0, 1, len(self.edges))
            values[between] = np.interp(rng.random(sum(between)), levels, self.edges)
        return values

    def log_density(self, values: np.ndarray) -> Floats:
        found = np.array([self.atoms.get(value, 0.0) for value in values.tolist()])
        if len(self.edges) > 1:
            heights = np.r_[0, self.share / (len(self.edges) - 1) / np.diff(self.edges), 0]
            bins = np.searchsorted(self.edges, values.astype(np.float64))
            found = np.where(found > 0, found, heights[bins])
        with np.errstate(divide="ignore"):
            return np.log(found)


def cdf_gap(values: np.ndarray, shares: Floats, side: Any) -> float:
    """Kolmogorov's distance from the share of values up to (or below) each; zero if just chance."""
    values = values.astype(np.float64)
    gap = np.abs(shares - np.sort(values).searchsorted(values, side) / len(values)).max()
    return 0.0 if gap < 0.55 * _ERRORS / np.sqrt(len(values)) else gap


def could_average(values: Floats, mean: float) -> bool:
    """Whether the values could have this mean or, if they could be angles, this direction."""
    squares = (values - values.mean()) ** 2
    if np.ptp(values) == 0:  # other values may be too rare to show
        return abs(values[0] - mean) <= 100 / len(values) * max(abs(values[0]), 1)
    if squares.max() >= 0.1 * squares.sum():  # tails this heavy say nothing about a mean
        return True
    is_angle = np.abs(values).max() <= 2 * np.pi and np.cos(values - mean).mean() > -0.15
    return _is_noise(values - mean, 0) or (is_angle and _is_noise(np.sin(values - mean), 0))


def _is_noise(gaps: Floats, slack: float) -> bool:
    return abs(gaps.mean()) <= _ERRORS * gaps.std() / np.sqrt(len(gaps)) + slack


def numeric_columns(x: np.ndarray) -> list[int]:
    """The columns that hold numbers, not symbols."""
    first = x.reshape(len(x), -1)[0].tolist()
    return [d for d, value in enumerate(first) if isinstance(value, int | float | np.number)]
