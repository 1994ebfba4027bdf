"""Whether Markov chains have converged, and what their draws are worth.

The statistics are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). They work on
ranks, so heavy tails do not mislead them, and on half chains, so they also notice drift.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, check_choice

FEWEST_DRAWS = 4  # in a chain
_BLOCK = 2**20  # draws, over all parameters, that are worked on at once


def r_hat(draws: ArrayLike) -> Floats:
    """Rank-normalised split R-hat. It is near 1 if the chains agree in location and in spread.

    Parameters
    ----------
    draws : array, (chains, draws, ...)

    Returns
    -------
    ndarray, (...)
        NaN for a parameter that never changes, or if a chain has under four draws.
    """
    return _of_each_parameter(_r_hat, draws)


def effective_size(draws: ArrayLike, kind: str = "bulk") -> Floats:
    """The number of independent draws that would be as informative as these.

    Parameters
    ----------
    draws : array, (chains, draws, ...)
    kind : {"bulk", "tail"}
        For the centre of the distribution, or for the worse of its 5% and 95% quantiles.

    Returns
    -------
    ndarray, (...)
        NaN if a chain has under four draws.
    """
    check_choice("kind", kind, ("bulk", "tail"))
    return _of_each_parameter(_bulk_size if kind == "bulk" else _tail_size, draws)


def _of_each_parameter(statistic: Callable[[Floats], Floats], draws: ArrayLike) -> Floats:
    """The statistic, like all functions below, takes shape (parameters, chains, draws)."""
    given = np.asarray(draws, np.float64)
    if given.ndim < 2:
        raise ValueError(f"draws has shape {given.shape}; give it shape (chains, draws, ...)")
    chains, length, *shape = given.shape
    found = np.full(shape, np.nan)
    if chains and length >= FEWEST_DRAWS:
        table = np.moveaxis(given.reshape(chains, length, found.size), 2, 0)
        usable = np.flatnonzero(np.isfinite(table).all((1, 2)))
        size = max(_BLOCK // (chains * length), 1)
        for first in range(0, len(usable), size):
            block = usable[first : first + size]
            with np.errstate(divide="ignore", invalid="ignore"):  # for draws that are all equal
                found.reshape(-1)[block] = statistic(table[block])
    return found[()]


def _r_hat(draws: Floats) -> Floats:
    halves = _split(draws)
    distances = np.abs(halves - np.median(halves, (1, 2), keepdims=True))
    ratios = [_variance_ratio(_normal_scores(each)) for each in (halves, distances)]
    return np.sqrt(np.fmax(*ratios))


def _bulk_size(draws: Floats) -> Floats:
    return _size(_normal_scores(_split(draws)))


def _tail_size(draws: Floats) -> Floats:
    quantiles = np.quantile(draws, [0.05, 0.95], (1, 2), keepdims=True)
    return np.minimum(*(_size(_split(draws <= each).astype(np.float64)) for each in quantiles))


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], 1)


def _normal_scores(draws: Floats) -> Floats:
    """Each draw's rank among all of its parameter's, as a quantile of the standard normal."""
    from scipy.special import ndtri
    from scipy.stats import rankdata

    ranks = rankdata(draws.reshape(len(draws), -1), axis=1)
    return ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(draws.shape)


def _variances(draws: Floats) -> tuple[Floats, Floats]:
    """The variance within a chain, and an estimate of that of the whole distribution."""
    length = draws.shape[2]
    within = draws.var(2, ddof=1).mean(1)
    return within, within * (length - 1) / length + draws.mean(2).var(1, ddof=1)


def _variance_ratio(draws: Floats) -> Floats:
    within, overall = _variances(draws)
    return overall / within


def _size(draws: Floats) -> Floats:
    """From the autocorrelations, summed in pairs for as long as those are positive (Geyer)."""
    _, chains, length = draws.shape
    spectra = np.fft.rfft(draws - draws.mean(2, keepdims=True), 2 * length)
    autocovariances = np.fft.irfft(np.square(np.abs(spectra)).mean(1)) / length
    within, overall = _variances(draws)
    correlations = 1 - (within[:, None] - autocovariances) / overall[:, None]
    correlations[:, 0] = 1

    n_pairs = max((length - 1) // 2, 1)
    even = correlations[:, : 2 * n_pairs : 2]
    pairs = even + correlations[:, 1 : 2 * n_pairs : 2]
    are_counted = np.logical_and.accumulate(pairs > 0, 1)
    are_counted[:, -1] = False
    total = np.minimum.accumulate(pairs, 1).sum(1, where=are_counted)
    stop = np.arange(len(draws)), are_counted.sum(1)
    remainder = np.where(pairs[stop] >= 0, even[stop], np.maximum(even[stop], 0))

    count = chains * length
    correlation_time = np.maximum(2 * total - 1 + remainder, 1 / np.log10(count))
    return np.where(np.ptp(draws, (1, 2)) > 0, count / correlation_time, count)
