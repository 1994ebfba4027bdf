"""What the filters and the smoother do to Gaussians: map, condition, revise and merge them."""

import math

from markovia.checks import Floats
from markovia.engine.primitives.compiler import inline, inner
from markovia.switching.arrays import Maps, Mixture, Scratch
from markovia.switching.matrices import (
    ROUNDING,
    abs_dot,
    abs_dot_deviations,
    add_sandwich,
    clear,
    copy_matrix,
    dot,
    multiply,
    row_product,
    whiten,
)

_HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


@inner
def transform(
    maps: Maps,
    mode: int,
    mean: Floats,
    covariance: Floats,
    new_mean: Floats,
    new_covariance: Floats,
    cross: Floats,
) -> None:
    """Send a Gaussian through a mode's map. `cross` gets the covariance of new with old."""
    matrix = maps.matrices[mode]
    for a in range(len(new_mean)):
        new_mean[a] = dot(matrix, a, mean) + maps.shifts[mode, a]
    copy_matrix(maps.noises[mode], new_covariance)
    add_sandwich(matrix, covariance, cross, new_covariance)


@inline
def measure_terms(maps: Maps, mode: int, covariance: Floats, scale: Floats) -> None:
    """The `scale` that `whiten` needs for a covariance that `transform` made from this one."""
    matrix = maps.matrices[mode]
    for a in range(len(scale)):
        noise = math.sqrt(abs(maps.noises[mode, a, a]))
        scale[a] = abs_dot_deviations(matrix, a, covariance) + noise


@inner
def update(
    sensors: Maps, mode: int, y: Floats, mean: Floats, covariance: Floats, scratch: Scratch
) -> float:
    """Condition a Gaussian on an observation, in place, and return that one's log density.

    The density is infinite if the observation's covariance S is singular.
    """
    error, spread, cross = scratch.mean, scratch.covariance, scratch.cross
    scale, whitener, whitened_cross = scratch.scale, scratch.whitener, scratch.whitened_cross
    transform(sensors, mode, mean, covariance, error, spread, cross)
    measure_terms(sensors, mode, covariance, scale)
    n_seen = 0
    for a in range(len(y)):
        if math.isnan(y[a]):
            # A missing entry becomes independent noise at its mean: no gain, and log det S is kept.
            for b in range(len(y)):
                spread[a, b] = spread[b, a] = 0.0
            for k in range(len(mean)):
                cross[a, k] = 0.0
            error[a], spread[a, a], scale[a] = 0.0, 1.0, 1.0
        else:
            error[a] = y[a] - error[a]
            n_seen += 1
    if n_seen == 0:
        return 0.0
    log_density = whiten(spread, scale, whitener, scratch.left) - n_seen * _HALF_LOG_TWO_PI
    if not math.isfinite(log_density):
        return log_density
    multiply(whitener, cross, whitened_cross)
    log_density -= _correct_mean(mean, error, whitener, whitened_cross) / 2
    multiply(whitened_cross.T, whitener, scratch.gain)
    _joseph_update(covariance, sensors.matrices[mode], sensors.noises[mode], scratch)
    return log_density


@inline
def _correct_mean(mean: Floats, error: Floats, whitener: Floats, whitened_cross: Floats) -> float:
    """Add the gain times the error to the mean; return the error's squared Mahalanobis length."""
    length = 0.0
    for a in range(len(error)):
        innovation = dot(whitener, a, error)
        length += innovation * innovation
        for k in range(len(mean)):
            mean[k] += whitened_cross[a, k] * innovation
    return length


@inline
def _joseph_update(covariance: Floats, matrix: Floats, noise: Floats, scratch: Scratch) -> None:
    """Joseph's form, (I - GC) V (I - GC)' + G R G', which errors in G barely disturb.

    With H = V - G (C V) that is H + (G R - H C') G', which multiplies no two square matrices.
    """
    gain, cross, half, misfit = scratch.gain, scratch.cross, scratch.half, scratch.product
    size, n_sensors = gain.shape
    multiply(gain, cross, half)
    for a in range(size):
        for b in range(size):
            half[a, b] = covariance[a, b] - half[a, b]
        for k in range(n_sensors):
            misfit[a, k] = row_product(gain, a, noise, k) - row_product(half, a, matrix, k)
    for a in range(size):
        floor = ROUNDING**2 * covariance[a, a]
        for b in range(a + 1):
            fixed = b < a and covariance[b, b] == 0
            entry = 0.0 if fixed else half[a, b] + row_product(misfit, a, gain, b)
            covariance[a, b] = covariance[b, a] = entry
        # A noiseless observation can fix an entry. Left in place, its rounding error would later
        # pass for a tiny variance, and so for a huge density.
        variance = covariance[a, a]
        if variance < 0 or (variance < floor and not abs_dot_deviations(gain, a, noise)):
            for b in range(a + 1):
                covariance[a, b] = covariance[b, a] = 0.0


@inner
def revise(
    mean: Floats, covariance: Floats, later_mean: Floats, later_covariance: Floats, scratch: Scratch
) -> None:
    """A Rauch-Tung-Striebel step: revise a filtered Gaussian, in place, by the next smoothed one.

    `scratch` brings the prediction of that next one: its mean, covariance, cross and scale.
    """
    error, change, cross = scratch.mean, scratch.covariance, scratch.cross
    scale, whitener, whitened_cross = scratch.scale, scratch.whitener, scratch.whitened_cross
    gain, half, whitened = scratch.gain, scratch.half, scratch.square
    size = len(mean)
    for a in range(size):
        scale[a] += math.sqrt(ROUNDING) * abs(error[a])  # merging rounded means leaves a spread
    whiten(change, scale, whitener, scratch.left)
    for a in range(size):
        error[a] = later_mean[a] - error[a]
        for b in range(size):
            change[a, b] = later_covariance[a, b] - change[a, b]
    multiply(whitener, cross, whitened_cross)
    _correct_mean(mean, error, whitener, whitened_cross)
    clear(whitened)
    add_sandwich(whitener, change, half, whitened)
    for a in range(size):
        for b in range(size):
            gain[a, b] = whitened_cross[b, a]
            # Where the filter's variance died away, each step back would magnify rounding error.
            noise = ROUNDING * abs_dot(whitener, a, scale) * abs_dot(whitener, b, scale)
            if abs(whitened[a, b]) < noise:
                whitened[a, b] = 0.0
    add_sandwich(gain, whitened, half, covariance)


@inner
def normalise(log_weights: Floats, weights: Floats) -> tuple[float, int]:
    """Fill `weights` so that they sum to one; return the log of their total, and the heaviest.

    If that log is not finite, `weights` means nothing.
    """
    heaviest = 0
    for i in range(len(weights)):
        if log_weights[i] > log_weights[heaviest] or math.isnan(log_weights[i]):
            heaviest = i
    largest = log_weights[heaviest]
    if not math.isfinite(largest):
        return largest, heaviest
    total = 0.0
    for i in range(len(weights)):
        weights[i] = 1.0 if i == heaviest else math.exp(log_weights[i] - largest)
        total += weights[i]
    for i in range(len(weights)):
        weights[i] /= total
    return largest + math.log(total), heaviest


@inner
def merge(mixture: Mixture, weights: Floats, mean: Floats, covariance: Floats) -> float:
    """Give the last three arrays a mixture's weights and moments; return its log total weight.

    Components of no weight are never read, and a mixture of no weight leaves the moments alone.
    """
    log_weights, means, covariances = mixture
    log_total, heaviest = normalise(log_weights, weights)
    if not math.isfinite(log_total):
        return log_total
    for a in range(len(mean)):
        # Measured from one component, equal means merge exactly and add no spread.
        origin, total = means[heaviest, a], 0.0
        for i in range(len(weights)):
            if weights[i] > 0:
                total += weights[i] * (means[i, a] - origin)
        mean[a] = origin + total
        for b in range(a + 1):
            total = 0.0
            for i in range(len(weights)):
                if weights[i] > 0:
                    spread = (means[i, a] - mean[a]) * (means[i, b] - mean[b])
                    total += weights[i] * (covariances[i, a, b] + spread)
            covariance[a, b] = covariance[b, a] = total
    return log_total
