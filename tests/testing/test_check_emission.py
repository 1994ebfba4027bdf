"""`check_emission` accepts right emissions, and says what is wrong with the others."""

import numpy as np
import pytest
from scipy import stats

import markovia as mk
from markovia.testing import check_emission


class Normal(mk.Emission):
    """Independent columns of unit variance."""

    parameters = ("means",)

    def __init__(self, means):
        self.means = np.asarray(means, float)

    def log_density(self, x, covariates=None):
        return np.nansum(stats.norm.logpdf(x[:, None], self.means), 2)

    def statistics(self, x, covariates, weights):
        return {"weight": weights.T @ ~np.isnan(x), "total": weights.T @ np.nan_to_num(x)}

    def updated(self, statistics):
        return type(self)(statistics["total"] / statistics["weight"])

    def sample(self, states, covariates, rng):
        return rng.normal(self.means[states])

    def mean(self, covariates=None):
        return self.means

    def cdf(self, x, covariates=None):
        return stats.norm.cdf(x[:, None], self.means)


class Geometric(mk.Emission):
    """Counts, with nothing but the four required members."""

    def __init__(self, chances):
        self.chances = np.asarray(chances)

    def log_density(self, x, covariates=None):
        return stats.geom.logpmf(x[:, None], self.chances)

    def statistics(self, x, covariates, weights):
        return {"weight": weights.sum(0), "total": x @ weights}

    def updated(self, statistics):
        return type(self)(statistics["weight"] / statistics["total"])

    def sample(self, states, covariates, rng):
        return rng.geometric(self.chances[states])


class Slope(mk.Emission):
    parameters, covariates = ("slopes",), ("dose",)

    def __init__(self, slopes):
        self.slopes = np.asarray(slopes)

    def log_density(self, x, covariates=None):
        return stats.norm.logpdf(x[:, None], self.mean(covariates))

    def statistics(self, x, covariates, weights):
        return {"xz": x * covariates[:, 0] @ weights, "zz": covariates[:, 0] ** 2 @ weights}

    def updated(self, statistics):
        return type(self)(statistics["xz"] / statistics["zz"])

    def sample(self, states, covariates, rng):
        return rng.normal(self.slopes[states] * covariates[:, 0])

    def mean(self, covariates=None):
        return covariates * self.slopes


MEANS = [[0, 1], [3, -2]]
ARGUMENTS = {Normal: MEANS, Geometric: [0.2, 0.7], Slope: [3, -2]}


@pytest.mark.parametrize("rng", range(3))
@pytest.mark.parametrize(
    "emission",
    [
        *(kind(argument) for kind, argument in ARGUMENTS.items()),
        mk.Categorical([[0.5, 0.5, 0], [0.001, 0.3, 0.699]], ["a", "b", "c"]),
        mk.Categorical([[1, 0], [0, 1]]),
        mk.Gaussian([0, 1e6], [1e-6, 4]),
        mk.Gaussian(MEANS, [[1, 2], [3, 0.1]]),
        mk.Gaussian(MEANS, covariances=[[[1, 0.999], [0.999, 1]], [[2, -1], [-1, 1]]]),
    ],
    ids=lambda emission: type(emission).__name__,
)
def test_a_right_emission_passes(emission, rng):
    assert check_emission(emission, n_samples=2000, rng=rng) is None


GAMMA = mk.Gamma([0.5, 4], [1, 2])
COMPOSED = [
    mk.Independent([GAMMA, mk.Categorical([[0.2, 0.8], [0.6, 0.4]], "ab"), mk.Poisson([1, 9])]),
    mk.Mixture([[0.3, 0.7], [0.5, 0.5]], mk.Weibull([1, 2, 3, 9], [1, 5, 2, 9])),
    mk.ZeroInflated([0.3, 0.001], GAMMA),
    mk.ZeroInflated([0.3, 0.1], mk.NegativeBinomial([2, 40], [1, 3])),
    mk.Regression([0, 1], [[1, 2], [-1, 0]], [1, 0.1]),
    mk.Autoregressive([0, 1], [[0.5, 0.2], [-0.6, 0]], [1, 0.1]),
    mk.Words([[0.5, 0.4, 0.1], [0, 0.3, 0.7]], ["the", "dog", "barks"], [10, 10]),
]


@pytest.mark.parametrize("emission", COMPOSED, ids=lambda emission: type(emission).__name__)
def test_the_other_built_in_families_pass(emission):
    assert check_emission(emission, n_samples=2000) is None


def test_a_wrong_autoregression_is_rejected():
    def sample(self, states, covariates, rng):
        return rng.normal(self.intercepts[states])

    wrong = type("Wrong", (mk.Autoregressive,), {"sample": sample})([0, 1], [0.9, 0.5], [1, 1])
    with pytest.raises(AssertionError, match="not uniform"):
        check_emission(wrong)


def in_place(self, statistics):
    self.means = statistics["total"] / statistics["weight"]
    return self


def correlated(self, states, covariates, rng):
    return self.means[states] + rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], len(states))


def imputing(self, x, covariates=None):
    return Normal.log_density(self, np.nan_to_num(x))


def propagating(self, x, covariates=None):
    return stats.norm.logpdf(x[:, None], self.means).sum(2)


def averaging(self, x, covariates, weights):
    return {name: v / len(x) for name, v in Normal.statistics(self, x, covariates, weights).items()}


FAULTS = [
    (Normal, "log_density", lambda s, x, c=None: Normal.log_density(s, x) + 0.05, "more mass"),
    (Geometric, "log_density", lambda s, x, c=None: Geometric.log_density(s, x) - 0.05, "less"),
    (Normal, "log_density", lambda s, x, c=None: Normal.log_density(s, x).T, "shape"),
    (Normal, "log_density", lambda s, x, c=None: Normal.log_density(s, x - x.mean()), "others"),
    (Normal, "log_density", imputing, "not the marginal"),
    (Normal, "log_density", propagating, "gives nan.*missing=False"),
    (Normal, "sample", lambda s, k, c, rng: rng.normal(s.means[k], 1.15), "disagree"),
    (Normal, "sample", lambda s, k, c, rng: rng.normal(s.means[np.sort(k)]), "disagree"),
    (Normal, "sample", correlated, "disagree"),
    (Normal, "sample", lambda s, k, c, rng: np.random.default_rng().normal(s.means[k]), "seed"),
    (Geometric, "sample", lambda s, k, c, rng: rng.geometric(s.chances[k]) - 1, "rules out 0"),
    (Slope, "sample", lambda s, k, c, rng: rng.normal(s.slopes[k]), "disagree"),
    (Normal, "statistics", averaging, "'weight', which does not add up"),
    (Normal, "updated", lambda s, t: Normal(t["total"] / t["weight"] + 0.2), "lowers"),
    (Normal, "updated", lambda s, t: s, "learns nothing"),
    (Normal, "updated", lambda s, t: None, "must return"),
    (Normal, "updated", in_place, "changes the emission itself"),
    (Normal, "cdf", lambda s, x, c=None: 1 - Normal.cdf(s, x), "cdf is off"),
    (
        Geometric,
        "cdf",
        lambda s, x, c=None: stats.geom.cdf(x[:, None], s.chances),
        "cdf_below is off",
    ),
    (Normal, "mean", lambda s, c=None: s.means + 0.2, "samples average"),
    (Geometric, "mean", lambda s, c=None: s.chances, "samples average"),
    (Normal, "reordered", lambda s, order: s, "permute"),
    (Normal, "to_dict", lambda s: {"means": s.means.round(-1)}, "does not restore"),
    (Normal, "to_dict", lambda s: {"centres": s.means}, "does not survive"),
]


@pytest.mark.parametrize(("kind", "member", "fault", "message"), FAULTS)
def test_a_wrong_emission_is_rejected(kind, member, fault, message):
    wrong = type("Wrong", (kind,), {member: fault})(ARGUMENTS[kind])
    with pytest.raises(AssertionError, match=rf"^Wrong\..*{message}"):
        check_emission(wrong)


def test_gaps_can_be_left_out_and_covariates_given():
    check_emission(type("Whole", (Normal,), {"log_density": propagating})(MEANS), missing=False)
    unnamed = type("Unnamed", (Slope,), {"covariates": None})([3, -2])
    assert check_emission(unnamed, covariates=[0.5, 1, 2]) is None


def test_a_class_is_refused():
    with pytest.raises(ValueError, match="give an instance"):
        check_emission(Normal)
