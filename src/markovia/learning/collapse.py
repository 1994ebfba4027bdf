"""When a narrow state is real, and when it only exploits the likelihood.

A density is as large as you like on a state that sits on one value, and only a floor under the
variance bounds it. Such a state is real where the value is a regime, as for a machine that is off.
It has *collapsed* where it picks a few repeated values out of smooth data.
"""

from collections.abc import Iterable

import numpy as np

from markovia.checks import Floats
from markovia.emissions.compiled import HANDFUL, IDLE, Leaf
from markovia.learning.learner import EStep, Learner

_OWN = 3.0  # standard deviations, within which a row belongs to a narrow state
_LARGE_SHARE = 1 / 4  # of the rows; a value as common as this is a state wherever it lies
_SMOOTH = 4  # distinct values near by, which make the data on that side smooth
_STAYING = 0.7  # the chance of staying at which a value comes in runs
_COARSE = 0.5  # standard deviations; rounding to less than this changes no comparison
# A fitted variance includes up to all of that of the rounding. These parts of it are taken off in
# turn, and the best counts.
_SHEPPARD = (0.0, 0.35, 0.7, 0.98)
_ALIKE = 0.25  # a squared Hellinger distance, summed over the rows, that no data could detect


def collapsed_states(learner: Learner, e_step: EStep) -> list[int]:
    """The states that owe their score to a variance near zero, and are no regime of the data."""
    if any(map(learner.held.all, ("variances", "covariances", "scale_matrices"))):
        return []
    found = {
        int(leaf.owners[state])
        for leaf in learnt_leaves(learner, e_step)
        for state in leaf.narrow()
        if not _is_real(leaf, state, learner)
    }
    return sorted(found)


def has_narrow_states(learner: Learner, e_step: EStep) -> bool:
    """Whether some state rests on the floor or near it, rightly or not."""
    return any(leaf.narrow() for leaf in learnt_leaves(learner, e_step))


def learnt_leaves(
    learner: Learner, e_step: EStep, values: np.ndarray | None = None
) -> Iterable[Leaf]:
    """The built-in families that the emission is made of, on these encoded rows or on all."""
    if not learner.learns_emission:
        return ()
    values = learner.sample.values if values is None else values
    return e_step.model._emission._leaves(e_step.found.state_counts, values, learner.sample.data)


def _is_real(leaf: Leaf, state: int, learner: Learner) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        table = leaf.emission._z_scores(leaf.values, state)
    narrowest = np.nansum(np.minimum(np.abs(table), 1e6), 0).argmax()
    scores = table[:, narrowest]
    is_own, others = np.abs(scores) < _OWN, scores[np.abs(scores) >= _OWN]
    if not len(others):  # the covariates determine every value
        return False

    # Rows are counted among those in memory, which may be a digest of the data.
    count = np.count_nonzero(is_own)
    own = min(count, leaf.rows[state] / leaf.rows.sum() * (count + len(others)))
    if leaf.rows[state] < HANDFUL - 0.5 or count < HANDFUL:
        return any(is_own[row] for row, _ in learner.survey.wild)
    if own > _LARGE_SHARE * (count + len(others)):
        return True
    near = others[np.abs(others) < np.median(np.abs(others)) / 2]
    fewer, more = sorted(_smooth_rows(side) for side in (near[near < 0], near[near > 0]))
    comes_in_runs = np.count_nonzero(is_own[1:] & is_own[:-1]) > _STAYING * count
    is_at_an_edge = fewer < own / 10
    return bool(own > more / 4 and (comes_in_runs or is_at_an_edge))


def _smooth_rows(scores: Floats) -> int:
    """How many there are, or zero if they only repeat a few values."""
    return len(scores) if len(np.unique(scores[:10_000])) >= _SMOOTH else 0


def rounding_correction(learner: Learner, e_step: EStep) -> float:
    """What the log-likelihood gains if each rounded value stands for its whole interval.

    A density at the middle of an interval flatters a state that is about as narrow as that. The
    correction treats the rows as independent, and each state as normal on its family's own scale.
    """
    parts = learnt_leaves(learner, e_step)
    if not any(leaf.emission._resolutions().any() for leaf in parts):
        return 0.0
    values, shares = learner.survey.distinct
    corrections = (_correction(leaf, shares) for leaf in learnt_leaves(learner, e_step, values))
    return float(sum(corrections) * e_step.found.state_counts.sum())


def _correction(leaf: Leaf, shares: Floats) -> float:
    """The mean over the rows, which stand for these `shares` of the data."""
    resolutions, states = leaf.emission._resolutions(), np.flatnonzero(leaf.rows >= IDLE)
    rounded = resolutions.nonzero()[0]
    if not len(rounded) or not len(states):
        return 0.0
    half = np.pad(resolutions / 2, (0, leaf.values.shape[1] - len(resolutions)))
    sizes = np.log(leaf.rows[states])[:, None, None]
    with np.errstate(all="ignore"):
        low, middle, high = (
            np.array([leaf.emission._z_scores(values, k)[:, rounded] for k in states.tolist()])
            for values in (leaf.values - half, leaf.values, leaf.values + half)
        )
        is_coarse = ((high - low > _COARSE) & (np.abs(middle) < _OWN)).any((0, 1))
        if not is_coarse.any():
            return 0.0
        low, middle, high = low[..., is_coarse], middle[..., is_coarse], high[..., is_coarse]
        by_density = np.log(high - low) - (middle**2 + np.log(2 * np.pi)) / 2
        before, totals = np.logaddexp.reduce(sizes + by_density), []
        for part in _SHEPPARD:
            narrowing = np.sqrt(1 - part * np.minimum((high - low) ** 2 / 12, 1))
            by_interval = _log_normal_mass(low / narrowing, high / narrowing)
            by_interval = np.where(high - low > 1e-3, by_interval, by_density)
            gains = np.logaddexp.reduce(sizes + by_interval) - before
            totals.append(shares @ np.where(np.isfinite(gains), gains, 0))
    return float(np.max(totals, 0).sum())


def _log_normal_mass(low: Floats, high: Floats) -> Floats:
    from scipy.special import log_ndtr

    low, high = np.where(low + high > 0, (-high, -low), (low, high))  # the lower tail is exact
    return log_ndtr(high) + np.log(-np.expm1(log_ndtr(low) - log_ndtr(high)))


def twin_states(learner: Learner, e_step: EStep) -> list[int]:
    """Two states whose emissions the data cannot tell apart, or else none."""
    weights = e_step.found.state_counts
    visited = np.flatnonzero(weights >= 1)
    if len(visited) < 2 or not learner.learns_emission:
        return []
    values, shares = learner.survey.distinct
    table = learner.sample.typical_log_densities(e_step.model, values)[:, visited]
    chances = np.exp(table - np.maximum(table.max(1, keepdims=True), -1e300))
    roots = np.sqrt(chances / np.maximum(chances.sum(1, keepdims=True), 1) * shares[:, None])
    overlaps = roots.T @ roots * weights.sum()
    sizes = overlaps.diagonal()
    distances = sizes + sizes[:, None] - 2 * overlaps
    pairs = np.argwhere(np.triu(distances < _ALIKE * np.minimum(sizes / 25, 1), 1))
    return visited[pairs[0]].tolist() if len(pairs) else []
