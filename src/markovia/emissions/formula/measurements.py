"""Log densities and scores of the continuous families, in the form that `kernels` describes."""

from markovia.emissions.formula.functions import (
    Scores,
    bessel,
    chained,
    chances,
    digamma_excess,
    gamma_peak,
    put_scores,
    softplus,
)
from markovia.emissions.standard.functions import HALF_LOG_2PI, any_log, log1p_positive, shortfall
from markovia.emissions.standard.von_mises import half_angle
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.functions import exp, log
from markovia.engine.primitives.lanes import Lanes, maximum, minimum, splat, where
from markovia.engine.primitives.tiles import Tile, load

_MAX_EXPONENT = 300.0  # beyond it, sums of squares would overflow
_LOG_SHAPES = 60.0  # the size that a derived shape's logarithm is kept to


@inline
def _two(y: Tile, eta: Tile) -> tuple[Lanes, Lanes, Lanes]:
    return load(y, 0, 0), load(eta, 0, 0), load(eta, 0, 1)


@inline
def gaussian(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, mean, log_variance = _two(y, eta)
    return -HALF_LOG_2PI - 0.5 * (log_variance + (x - mean) * exp(-log_variance) * (x - mean))


@inline
def gaussian_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    x, mean, log_variance = _two(y, eta)
    precision = exp(-log_variance)
    pull = (x - mean) * precision
    put_scores(out, (pull, 0.5 * (pull * (x - mean) - 1.0), precision, splat(0.0), splat(0.5)))


@inline
def log_normal(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, location, log_scale = _two(y, eta)
    log_x = any_log(x)
    z = (log_x - location) * exp(-log_scale)
    return -HALF_LOG_2PI - log_scale - log_x - 0.5 * z * z


@inline
def log_normal_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    x, location, log_scale = _two(y, eta)
    inverse = exp(-log_scale)
    z = (any_log(x) - location) * inverse
    put_scores(out, (z * inverse, z * z - 1.0, inverse * inverse, splat(0.0), splat(2.0)))


@inline
def exponential(y: Tile, eta: Tile, trials: float) -> Lanes:
    return load(eta, 0, 0) - exp(load(eta, 0, 0)) * load(y, 0, 0)


@inline
def exponential_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    put_scores(out, (1.0 - exp(load(eta, 0, 0)) * load(y, 0, 0), splat(1.0)))


@inline
def student_t(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, location, log_scale = _two(y, eta)
    z, nu = (x - location) * exp(-log_scale), exp(load(eta, 0, 2))
    peak = gamma_peak(0.5 * nu) - gamma_peak(0.5 * nu + 0.5) - 0.5 - HALF_LOG_2PI - log_scale
    spread = log1p_positive(1.0 / nu) - log1p_positive(minimum(z * z / nu, 1e300))
    return peak + 0.5 * (nu + 1.0) * spread


@inline
def student_t_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    """The location has EM's usual weights, and log ν a close stand-in for its information."""
    x, location, log_scale = _two(y, eta)
    inverse, nu = exp(-log_scale), exp(load(eta, 0, 2))
    z = (x - location) * inverse
    square = minimum(z * z, 1e290)
    weight = (nu + 1.0) / (nu + square)
    by_scale = weight * square - 1.0
    digammas = digamma_excess(0.5 * nu + 0.5)[0] - digamma_excess(0.5 * nu)[0]
    logs = log1p_positive(1.0 / nu) - log1p_positive(square / nu)
    gradient = weight * z * inverse, by_scale, 0.5 * (nu * (digammas + logs) + by_scale)
    on_scale, zero = 2.0 * nu / (nu + 3.0), splat(0.0)
    on_both = -on_scale / (nu + 1.0)
    on_nu = 1.5 / ((nu + 1.2) * (nu + 1.2)) - on_both / (nu + 1.0)
    put_scores(out, (*gradient, weight * inverse * inverse, zero, on_scale, zero, on_both, on_nu))


@inline
def von_mises(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, mean, log_kappa = _two(y, eta)
    sine, kappa = half_angle(x - mean, 0)[0], exp(log_kappa)
    return -2.0 * kappa * sine * sine - bessel(kappa)[0]


@inline
def von_mises_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    x, mean, log_kappa = _two(y, eta)
    sine, cosine = half_angle(x - mean, 0)
    kappa = exp(log_kappa)
    variance = bessel(kappa)[1]
    gradient = 2.0 * kappa * sine * cosine, kappa * (variance - 2.0 * sine * sine)
    exact = kappa * (kappa * variance * (2.0 - variance) - (1.0 - variance))
    on_kappa = where(kappa > 1e6, 0.5, where(kappa < 1e-4, 0.5 * kappa * kappa, exact))
    put_scores(out, (*gradient, kappa * maximum(1.0 - variance, 0.1), splat(0.0), on_kappa))


@inline
def _shape(log_shape: Lanes) -> Lanes:
    return exp(minimum(maximum(log_shape, -_LOG_SHAPES), _LOG_SHAPES))


@inline
def _gamma_misfit(log_x: Lanes, log_mean: Lanes) -> tuple[Lanes, Lanes]:
    """x / mean - 1, and that less log(x / mean)."""
    gap = exp(minimum(log_x - log_mean, _MAX_EXPONENT)) - 1.0
    return gap, shortfall(gap, minimum(log_x - log_mean, _MAX_EXPONENT))


@inner
def _gamma(x: Lanes, log_mean: Lanes, log_shape: Lanes) -> Lanes:
    log_x, shape = any_log(x), _shape(log_shape)
    return gamma_peak(shape) - log_x - shape * _gamma_misfit(log_x, log_mean)[1]


@inner
def _gamma_scores(x: Lanes, log_mean: Lanes, log_shape: Lanes) -> Scores:
    shape = _shape(log_shape)
    gap, misfit = _gamma_misfit(any_log(x), log_mean)
    excess, slope = digamma_excess(shape)
    return shape * gap, -shape * (excess + misfit), shape, splat(0.0), shape * shape * slope


@inline
def gamma(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, log_scale, log_shape = _two(y, eta)
    return _gamma(x, log_scale + log_shape, log_shape)


@inline
def gamma_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    x, log_scale, log_shape = _two(y, eta)
    scores = _gamma_scores(x, log_scale + log_shape, log_shape)
    put_scores(out, chained(scores, (1.0, 0.0), (1.0, 1.0)))


@inline
def gamma_by_mean(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, log_mean, log_shape = _two(y, eta)
    return _gamma(x, log_mean, log_shape)


@inline
def gamma_by_mean_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    x, log_mean, log_shape = _two(y, eta)
    put_scores(out, _gamma_scores(x, log_mean, log_shape))


@inline
def gamma_by_moments(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, log_mean, log_deviation = _two(y, eta)
    return _gamma(x, log_mean, 2.0 * (log_mean - log_deviation))


@inline
def gamma_by_moments_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    x, log_mean, log_deviation = _two(y, eta)
    scores = _gamma_scores(x, log_mean, 2.0 * (log_mean - log_deviation))
    put_scores(out, chained(scores, (1.0, 2.0), (0.0, -2.0)))


@inline
def _weibull(x: Lanes, log_scale: Lanes, log_shape: Lanes) -> Lanes:
    """Far in the tail the exponential goes on as a straight line."""
    log_x = any_log(x)
    v = exp(log_shape) * (log_x - log_scale)
    power = exp(minimum(v, _MAX_EXPONENT)) * maximum(v - (_MAX_EXPONENT - 1), 1.0)
    return log_shape - log_x + v - power


@inline
def _weibull_scores(x: Lanes, log_scale: Lanes, log_shape: Lanes) -> Scores:
    """The curvature is that in k and k log λ, in which the log density is concave."""
    shape = exp(log_shape)
    v = minimum(shape * (any_log(x) - log_scale), _MAX_EXPONENT)
    power = exp(v)
    weight = maximum(power, 0.02)
    on_scale, on_both = shape * shape * weight, -shape * weight * v
    return shape * (power - 1.0), 1.0 + v - power * v, on_scale, on_both, 1.0 + weight * v * v


@inline
def weibull(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, log_scale, log_shape = _two(y, eta)
    return _weibull(x, log_scale, log_shape)


@inline
def weibull_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    x, log_scale, log_shape = _two(y, eta)
    put_scores(out, _weibull_scores(x, log_scale, log_shape))


@inline
def _weibull_log_scale(log_mean: Lanes, log_shape: Lanes) -> Lanes:
    a = 1.0 + exp(-log_shape)
    return log_mean - (a * log(a) - a - gamma_peak(a))


@inline
def weibull_by_mean(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, log_mean, log_shape = _two(y, eta)
    return _weibull(x, _weibull_log_scale(log_mean, log_shape), log_shape)


@inline
def weibull_by_mean_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    x, log_mean, log_shape = _two(y, eta)
    scores = _weibull_scores(x, _weibull_log_scale(log_mean, log_shape), log_shape)
    inverse = exp(-log_shape)
    digamma = digamma_excess(1.0 + inverse)[0] + log1p_positive(inverse)
    put_scores(out, chained(scores, (1.0, 0.0), (digamma * inverse, splat(1.0))))


@inline
def _beta_logs(x: Lanes, log_odds: Lanes) -> tuple[Lanes, Lanes]:
    """The logs of x and 1 - x as multiples of their means."""
    return any_log(x) + softplus(-log_odds), log(1.0 - x) + softplus(log_odds)


@inner
def _beta(x: Lanes, log_odds: Lanes, log_total: Lanes) -> Lanes:
    p, q = chances(log_odds)
    total = _shape(log_total)
    a, b = maximum(p * total, 1e-100), maximum(q * total, 1e-100)
    first, second = _beta_logs(x, log_odds)
    peak = gamma_peak(a) + gamma_peak(b) - gamma_peak(total)
    return peak - any_log(x * (1.0 - x)) + (a * first + b * second)


@inner
def _beta_scores(x: Lanes, log_odds: Lanes, log_total: Lanes) -> Scores:
    """By the log odds of the mean and by log(α + β)."""
    p, q = chances(log_odds)
    total = _shape(log_total)
    a, b = maximum(p * total, 1e-100), maximum(q * total, 1e-100)
    first, second = _beta_logs(x, log_odds)
    (ea, sa), (eb, sb), (en, sn) = digamma_excess(a), digamma_excess(b), digamma_excess(total)
    by_a, by_b = a * (en - ea + first), b * (en - eb + second)
    on_a, on_b = a * a * sa, b * b * sb
    on_odds = total * p * q + q * q * on_a + p * p * on_b
    on_total = on_a + on_b - total * total * sn
    return q * by_a - p * by_b, by_a + by_b, on_odds, q * on_a - p * on_b, on_total


@inline
def beta(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, log_a, log_b = _two(y, eta)
    return _beta(x, log_a - log_b, log_b + softplus(log_a - log_b))


@inline
def beta_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    x, log_a, log_b = _two(y, eta)
    p, q = chances(log_a - log_b)
    scores = _beta_scores(x, log_a - log_b, log_b + softplus(log_a - log_b))
    put_scores(out, chained(scores, (splat(1.0), p), (splat(-1.0), q)))


@inline
def beta_by_mean(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, log_odds, log_total = _two(y, eta)
    return _beta(x, log_odds, log_total)


@inline
def beta_by_mean_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    x, log_odds, log_total = _two(y, eta)
    put_scores(out, _beta_scores(x, log_odds, log_total))
