"""What the tests of the combinations share."""

import numpy as np
from scipy import stats

import markovia as mk


class Counts(mk.Emission):
    """A user's own Poisson, whose results must match the built-in one's."""

    parameters = ("rates",)

    def __init__(self, rates):
        self.rates = np.asarray(rates, float)

    @classmethod
    def start(cls, data, n_states):
        return cls(np.ones(n_states))

    def log_density(self, x, covariates=None):
        return stats.poisson.logpmf(x[:, None], self.rates)

    def statistics(self, x, covariates, weights):
        return {"rows": weights.sum(0), "total": x @ weights}

    def updated(self, statistics):
        return Counts(statistics["total"] / statistics["rows"])

    def sample(self, states, covariates, rng):
        return rng.poisson(self.rates[states])

    def mean(self, covariates=None):
        return self.rates

    def cdf(self, x, covariates=None):
        return stats.poisson.cdf(x[:, None], self.rates)

    def cdf_below(self, x, covariates=None):
        return self.cdf(x - 1)


def chain(emission):
    return mk.HMM([0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]], emission)


def with_gaps(x, share=0.1):
    return np.where(np.random.default_rng(9).random(x.shape) < share, np.nan, x)


def one_update(emission, data, **options):
    return mk.baum_welch(chain(emission), data, max_iter=1, tol=0, **options).model.emission


def reloaded(emission, folder, **options):
    mk.save(chain(emission), folder / "model.json")
    return mk.load(folder / "model.json", **options).emission
