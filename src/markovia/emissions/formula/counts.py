"""Log masses and scores of the discrete families, in the form that `kernels` describes."""

from markovia.emissions.formula.functions import (
    chances,
    digamma_excess,
    gamma_peak,
    put_scores,
    softplus,
)
from markovia.emissions.standard.functions import (
    SMALL,
    any_log,
    coefficient_term,
    deviance,
    factorial_excess,
    log1p_positive,
    shortfall,
    small_log_factorial,
)
from markovia.engine.primitives.compiler import inline, inner
from markovia.engine.primitives.functions import exp, log
from markovia.engine.primitives.lanes import Lanes, any_lane, maximum, splat, where
from markovia.engine.primitives.tiles import Tile, load, store


@inline
def poisson(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, log_rate = load(y, 0, 0), load(eta, 0, 0)
    rate = exp(log_rate)
    found = x * log_rate - rate - small_log_factorial(x)
    if any_lane(x > SMALL):
        log_x = log(x)
        large = -deviance(x, log_x, rate, log_rate) - factorial_excess(x, log_x)
        found = where(x > SMALL, large, found)
    return found


@inline
def poisson_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    rate = exp(load(eta, 0, 0))
    put_scores(out, (load(y, 0, 0) - rate, rate))


@inline
def binomial(y: Tile, eta: Tile, trials: float) -> Lanes:
    x, log_odds = load(y, 0, 0), load(eta, 0, 0)
    if trials == 1:
        return -softplus(where(x > 0.0, -log_odds, log_odds))
    total, rest = splat(trials), trials - x
    log_total = log(total)
    shared = factorial_excess(total, log_total) - coefficient_term(x, total, log_total)
    shared -= coefficient_term(rest, total, log_total)
    return shared - x * softplus(-log_odds) - rest * softplus(log_odds)


@inline
def binomial_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    x = load(y, 0, 0)
    p, q = chances(load(eta, 0, 0))
    put_scores(out, (x * q - (trials - x) * p, trials * p * q))


@inline
def negative_binomial(y: Tile, eta: Tile, trials: float) -> Lanes:
    """As two deviances, so that nothing cancels as it nears a Poisson."""
    x, log_mean, log_r = load(y, 0, 0), load(eta, 0, 0), load(eta, 0, 1)
    mean, r, log_x = exp(log_mean), exp(log_r), log(x)
    log_y, gap = log(x + r), (x - mean) / (r + mean)
    log_ratio = log_y - log(r + mean)
    misfit = r * shortfall(gap, log_ratio) + x * shortfall(
        -r * gap / x, log_ratio + log_mean - log_x
    )
    peak = gamma_peak(r) - gamma_peak(x + r) - factorial_excess(x, log_x)
    return where(x > 0.0, peak - misfit, -r * log1p_positive(mean / r))


@inline
def negative_binomial_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    """The information on the shape has no closed form; this blends its limits in the mean."""
    x, mean, r = load(y, 0, 0), exp(load(eta, 0, 0)), exp(load(eta, 0, 1))
    gap, share = (x - mean) / (r + mean), mean / (r + mean)
    excess, slope = digamma_excess(r)
    by_shape = digamma_excess(x + r)[0] - excess - shortfall(gap, log((x + r) / (r + mean)))
    blend = share * r * r * slope + (1.0 - share) * 0.5 * r / (r + 1.0)
    put_scores(out, (r * gap, r * by_shape, r * share, splat(0.0), share * share * blend))


@inline
def _log_odds(eta: Tile, outcome: int) -> Lanes:
    """Against the first outcome."""
    return load(eta, 0, outcome - 1) if outcome else splat(0.0)


@inner
def _totals(y: Tile, eta: Tile, trials: float) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """The largest log odds, the total of the odds relative to that, and the missing entries' part
    of it; then the trials, and those known to lie in missing entries.

    Where the trials are not known, a missing outcome is left out of the total.
    """
    top = counted = seen = unseen = splat(0.0)
    for m in range(eta[1]):
        top = maximum(load(eta, 0, m), top)
    for m in range(eta[1] + 1):
        count, odds = load(y, 0, m), exp(_log_odds(eta, m) - top)
        counted += maximum(count, 0.0)
        seen, unseen = (
            seen + where(count == count, odds, 0.0),
            unseen + where(count == count, 0.0, odds),
        )
    hidden = maximum(trials - counted, 0.0)
    total = maximum(seen + unseen if trials else seen, 1e-300)
    return top, total, maximum(unseen, 1e-300), counted + hidden, hidden


@inline
def multinomial(y: Tile, eta: Tile, trials: float) -> Lanes:
    top, total, unseen, n, hidden = _totals(y, eta, trials)
    found = -n * log(total)
    for m in range(eta[1] + 1):
        found += maximum(load(y, 0, m), 0.0) * (_log_odds(eta, m) - top)
    if any_lane(hidden > 0.0):
        found += hidden * any_log(unseen)
    if any_lane(n > 1.0):
        log_n = log(n)
        found += factorial_excess(n, log_n) - coefficient_term(hidden, n, log_n)
        for m in range(eta[1] + 1):
            found -= coefficient_term(load(y, 0, m), n, log_n)
    return found


@inline
def multinomial_scores(y: Tile, eta: Tile, trials: float, out: Tile) -> None:
    top, total, unseen, n, hidden = _totals(y, eta, trials)
    size = eta[1]
    for j in range(size):  # the probabilities wait where the gradient will be
        count, share = load(y, 0, j + 1), exp(load(eta, 0, j) - top) / total
        p = share if trials else where(count == count, share, 0.0)
        store(out, 0, j, p)
        row = size + j * (j + 1) // 2
        for i in range(j):
            store(out, 0, row + i, -n * p * load(out, 0, i))
        store(out, 0, row + j, n * p * (1.0 - p))
    for j in range(size):
        count, p = load(y, 0, j + 1), load(out, 0, j)
        store(out, 0, j, where(count == count, count, hidden * p * total / unseen) - n * p)
