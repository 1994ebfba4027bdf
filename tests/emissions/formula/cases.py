"""A two-state GLM of every form, with SciPy's distribution for its parameters."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import markovia as mk

X, Z = "~ x", "~ z"
SLOPES = [[0.2, 0.5], [1.2, -0.3]]
SPREADS = [[0.8, 0.3], [1.5, -0.2]]
SCALES = [[-0.5, 0.3], [0.1, -0.2]]
CHOICES = [[[0.2, 1.0], [-0.5, -1.0]], [[1.0, -1.5], [1.5, 0.5]]]


def covariates(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"x": rng.normal(size=rows), "z": rng.uniform(-1, 1, rows)})


class Case(NamedTuple):
    family: Any
    values: dict
    law: Any  # SciPy's, from the linear predictors in the order of `values`

    def emission(self):
        return mk.GLM(self.family, covariates(50), **self.values)

    def scipy_logs(self, y, frame, values):
        """For one state's values."""
        formulas = self.family.options["formulas"]
        predictors = [
            np.asarray(own)[..., 0]
            + np.multiply.outer(frame[formulas[n][2:]].to_numpy(), np.asarray(own)[..., 1])
            if formulas.get(n, "~ 1") != "~ 1"
            else np.log(own)
            for n, own in values.items()
        ]
        law = self.law(*predictors)
        return law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)


def _softmax(eta):
    return special.softmax(np.pad(eta, [(0, 0), (1, 0)]), 1)


class _Symbols(NamedTuple):
    eta: np.ndarray

    def logpmf(self, y):
        return np.log(_softmax(self.eta)[np.arange(len(y)), y])


exp, expit = np.exp, special.expit
CASES = {
    "Bernoulli": Case(
        mk.Bernoulli.family(probabilities=X),
        {"probabilities": SLOPES},
        lambda p: stats.bernoulli(expit(p)),
    ),
    "Binomial": Case(
        mk.Binomial.family(probabilities=X, trials=7),
        {"probabilities": SLOPES},
        lambda p: stats.binom(7, expit(p)),
    ),
    "Categorical": Case(
        mk.Categorical.family(probabilities=X), {"probabilities": CHOICES}, _Symbols
    ),
    "Multinomial": Case(
        mk.Multinomial.family(probabilities=X, trials=5),
        {"probabilities": CHOICES},
        lambda p: stats.multinomial(5, _softmax(p)),
    ),
    "Poisson": Case(
        mk.Poisson.family(rates=X),
        {"rates": [[0.2, 0.5], [5.5, 0.3]]},
        lambda m: stats.poisson(exp(m)),
    ),
    "NegativeBinomial": Case(
        mk.NegativeBinomial.family(means=X, shapes=Z),
        {"means": [[1.5, 0.5], [4, 0.3]], "shapes": SPREADS},
        lambda m, r: stats.nbinom(exp(r), expit(r - m)),
    ),
    "Gaussian": Case(
        mk.Gaussian.family(means=X, variances=Z),
        {"means": SLOPES, "variances": SCALES},
        lambda m, v: stats.norm(m, exp(v / 2)),
    ),
    "StudentT": Case(
        mk.StudentT.family(locations=X, scales=Z),
        {"locations": SLOPES, "scales": SCALES, "degrees_of_freedom": [4, 30]},
        lambda m, s, n: stats.t(exp(n), m, exp(s)),
    ),
    "LogNormal": Case(
        mk.LogNormal.family(locations=X),
        {"locations": SLOPES, "scales": [0.5, 0.2]},
        lambda m, s: stats.lognorm(exp(s), scale=exp(m)),
    ),
    "Exponential": Case(
        mk.Exponential.family(rates=X), {"rates": SLOPES}, lambda r: stats.expon(scale=exp(-r))
    ),
    "VonMises": Case(
        mk.VonMises.family(means=X, concentrations=Z),
        {"means": SLOPES, "concentrations": [[0.8, 0.3], [3, 0.5]]},
        lambda m, k: stats.vonmises(exp(k), m),
    ),
    "Gamma": Case(
        mk.Gamma.family(scales=X, shapes=Z),
        {"scales": SLOPES, "shapes": [[0.8, 0.3], [3, 0.5]]},
        lambda s, a: stats.gamma(exp(a), scale=exp(s)),
    ),
    "Gamma by mean": Case(
        mk.Gamma.family(means=X),
        {"means": SLOPES, "shapes": [2, 30]},
        lambda m, a: stats.gamma(exp(a), scale=exp(m - a)),
    ),
    "Gamma by moments": Case(
        mk.Gamma.family(means=X, standard_deviations="~ 1"),
        {"means": SLOPES, "standard_deviations": [0.5, 1]},
        lambda m, s: stats.gamma(exp(2 * (m - s)), scale=exp(2 * s - m)),
    ),
    "Weibull": Case(
        mk.Weibull.family(scales=X, shapes=Z),
        {"scales": SLOPES, "shapes": SPREADS},
        lambda s, k: stats.weibull_min(exp(k), scale=exp(s)),
    ),
    "Weibull by mean": Case(
        mk.Weibull.family(means=X, shapes=Z),
        {"means": SLOPES, "shapes": SPREADS},
        lambda m, k: stats.weibull_min(exp(k), scale=exp(m) / special.gamma(1 + exp(-k))),
    ),
    "Beta": Case(
        mk.Beta.family(alphas=X, betas=Z),
        {"alphas": SPREADS, "betas": SPREADS[::-1]},
        lambda a, b: stats.beta(exp(a), exp(b)),
    ),
    "Beta by mean": Case(
        mk.Beta.family(means=X),
        {"means": SLOPES, "precisions": [8, 40]},
        lambda m, n: stats.beta(expit(m) * exp(n), expit(-m) * exp(n)),
    ),
}
