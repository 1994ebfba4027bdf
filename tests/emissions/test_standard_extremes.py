"""Log densities at extreme parameters, against the textbook formulas in 400 digits."""

import numpy as np
import pytest

import markovia as mk

mp = pytest.importorskip("mpmath")
log, loggamma = mp.log, mp.loggamma


def log_choose(n, x):
    return loggamma(n + 1) - loggamma(x + 1) - loggamma(n - x + 1)


FORMULAS = {
    mk.Poisson: lambda x, rate: x * log(rate) - rate - loggamma(x + 1),
    mk.Binomial: lambda x, p, n: log_choose(n, x) + x * log(p) + (n - x) * log(1 - p),
    mk.NegativeBinomial: lambda x, m, r: (
        log_choose(x + r - 1, x) + r * log(r / (r + m)) + x * log(m / (r + m))
    ),
    mk.Exponential: lambda x, rate: log(rate) - rate * x,
    mk.Gamma: lambda x, a, s: (a - 1) * log(x) - x / s - a * log(s) - loggamma(a),
    mk.LogNormal: lambda x, m, s: -(((log(x) - m) / s) ** 2) / 2 - log(x * s * mp.sqrt(2 * mp.pi)),
    mk.Weibull: lambda x, k, s: log(k / x) + k * log(x / s) - (x / s) ** k,
    mk.Beta: lambda x, a, b: (
        (a - 1) * log(x) + (b - 1) * log(1 - x) + loggamma(a + b) - loggamma(a) - loggamma(b)
    ),
    mk.StudentT: lambda x, m, s, nu: (
        loggamma((nu + 1) / 2)
        - loggamma(nu / 2)
        - log(s * mp.sqrt(nu * mp.pi))
        - (nu + 1) / 2 * log(1 + ((x - m) / s) ** 2 / nu)
    ),
    mk.VonMises: lambda x, m, k: k * mp.cos(x - m) - log(2 * mp.pi * mp.besseli(0, k)),
}


@pytest.mark.parametrize(
    ("family", "parameters", "outliers"),
    [
        (mk.Poisson, [1e-200], [1, 256, 257, 1e15]),
        (mk.Poisson, [1e15], [0, 3]),
        (mk.Binomial, [0.3, 10**10], [0, 5, 15, 16, 10**10]),
        (mk.Binomial, [1e-12, 10**13], [0, 10**13 - 1]),
        (mk.Binomial, [1 - 1e-12, 10**13], [0, 10**13]),
        (mk.NegativeBinomial, [5, 1e14], [63, 64, 1e9]),
        (mk.NegativeBinomial, [1e12, 1e10], [0, 63, 64]),
        (mk.NegativeBinomial, [1e6, 1e-8], [1, 64, 1e15]),
        (mk.NegativeBinomial, [9000, 9000], [0, 64]),
        (mk.Binomial, [0.4, 20_000], [0, 15, 20_000]),
        (mk.NegativeBinomial, [1e-100, 3], [1, 70]),
        (mk.Exponential, [1e-80], [0, 1e-300]),
        (mk.Gamma, [1e10, 1e-3], [1e-300, 1e50]),
        (mk.Gamma, [1e-5, 1e60], [5e-324, 1e90]),
        (mk.LogNormal, [-200, 30], [5e-324, 1e90]),
        (mk.Weibull, [1e9, 1e40], [1e-300]),
        (mk.Weibull, [0.05, 1e-20], [5e-324, 1e90]),
        (mk.Beta, [1e9, 3e9], [1e-300, 1 - 1e-16]),
        (mk.Beta, [2, 1e14], [5e-324, 0.5]),
        (mk.Beta, [1e12, 2], [0.5]),
        (mk.Beta, [1e-4, 1e-3], [0.5]),
        (mk.StudentT, [1e9, 1e-3, 1e14], [0]),
        (mk.StudentT, [0, 1e-120, 0.1], [0, 1e90, -1e90]),
        (mk.VonMises, [3, 1e10], [-3, 3 - 2 * np.pi, 12]),
        (mk.VonMises, [-1, 19.99], [0]),
        (mk.VonMises, [-1, 20], [0]),
        (mk.VonMises, [-1, 1e-200], [0]),
    ],
)
def test_log_density_keeps_ten_digits(family, parameters, outliers):
    listed = len(family.parameters)
    emission = family(*([value] for value in parameters[:listed]), *parameters[listed:])
    x = np.r_[emission.sample(np.zeros(10, int), None, 0), outliers].astype(float)
    with mp.workdps(400):
        exact = [float(FORMULAS[family](*map(mp.mpf, (v, *parameters)))) for v in x.tolist()]
    np.testing.assert_allclose(emission.log_density(x)[:, 0], exact, 1e-10, 1e-10)


def test_a_multinomial_of_many_trials_keeps_ten_digits():
    chances, n = [0.25, 0.75 - 2.0**-33, 2.0**-33], 10**10
    emission = mk.Multinomial([chances], n)
    x = emission.sample(np.zeros(10, int), None, 0)
    with mp.workdps(60):
        exact = [
            float(loggamma(n + 1) + sum(c * log(p) - loggamma(c + 1) for c, p in pairs))
            for pairs in (zip(row, chances, strict=True) for row in x.tolist())
        ]
    np.testing.assert_allclose(emission.log_density(x)[:, 0], exact, 0, 1e-10)


def test_no_step_of_a_negative_binomials_shape_loses():
    """Its damping is not proved to be enough, so try a few counts of any size from any shape."""

    def score(x, weights, mean, shape):
        m, r = mp.mpf(mean), mp.mpf(shape)
        each = [mp.loggamma(r + n) - (r + n) * mp.log(r + m) for n in x.tolist()]
        return mp.fdot(weights.tolist(), each) - mp.loggamma(r) + r * mp.log(r)

    rng = np.random.default_rng(0)
    for _ in range(300):
        x = np.floor(10 ** rng.uniform([0, -1, -1], rng.choice([1, 2, 4, 9])))
        weights = rng.multinomial(2**20, rng.dirichlet([0.5] * 3)) / 2**20  # sum to exactly 1
        mean, shape = x.mean() * 10 ** rng.uniform(-3, 3), 10 ** rng.uniform(-8, 10)
        old = mk.NegativeBinomial([mean], [shape])
        new = old.updated(old.statistics(x, None, weights[:, None]))
        with mp.workdps(40):
            before, after = (score(x, weights, new.means[0], e.shapes[0]) for e in (old, new))
            assert after - before > -1e-13
