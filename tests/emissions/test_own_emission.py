"""An emission in plain NumPy works with every algorithm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import markovia as mk
from tests.engine.geometry import geometry

CHAIN = [0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]]


class Counts(mk.Emission):
    parameters = ("rates",)

    def __init__(self, rates):
        self.rates = np.asarray(rates, float)

    @classmethod
    def start(cls, data, n_states):
        return cls(np.ones(n_states))

    def log_density(self, x, covariates=None):
        exposure = 1 if covariates is None else covariates
        return stats.poisson.logpmf(x[:, None], self.rates * exposure)

    def statistics(self, x, covariates, weights):
        return {"weight": weights.sum(0), "total": x @ weights}

    def updated(self, statistics):
        return type(self)(statistics["total"] / statistics["weight"])

    def sample(self, states, covariates, rng):
        return rng.poisson(self.rates[states])


OWN, BUILT_IN = (mk.HMM(*CHAIN, kind([2, 9])) for kind in (Counts, mk.Poisson))
X = np.where(np.arange(900) % 11 == 0, np.nan, BUILT_IN.sample(900, rng=0)[0])


@pytest.mark.parametrize("overlap", [None, 2])
def test_it_matches_the_built_in_family(overlap):
    data = mk.Sequences.from_lengths(X, [1, 600, 299])
    with geometry(overlap, threads=2):
        for name in ("log_likelihoods", "filter", "smooth", "forward", "backward", "pairwise"):
            assert_allclose(getattr(OWN, name)(data), getattr(BUILT_IN, name)(data), rtol=1e-9)
        path = OWN.viterbi(data)
        assert OWN.path_log_probability(path.states, data) == pytest.approx(
            BUILT_IN.viterbi(data).log_probability
        )
        ours, theirs = (mk.baum_welch(model, data, max_iter=3) for model in (OWN, BUILT_IN))
    assert_allclose(ours.history, theirs.history, rtol=1e-12)
    assert ours.bic == pytest.approx(theirs.bic)


def test_fit_save_and_load(tmp_path):
    fit = mk.fit(X, Counts, 2)
    assert_allclose(
        fit.model.emission.rates, mk.fit(X, mk.Poisson, 2).model.emission.rates, rtol=1e-3
    )
    mk.save(fit.model, path := tmp_path / "own.json")
    assert mk.load(path, emissions=[Counts]).log_likelihood(X) == pytest.approx(fit.log_likelihood)
    with pytest.raises(ValueError, match=r"'Counts'.*emissions=\["):
        mk.load(path)


def test_covariates_arrive_with_their_rows():
    exposure = np.linspace(0.5, 2, len(X))
    model = mk.HMM([1], [[1]], Counts([4]))
    expected = np.nansum(stats.poisson.logpmf(X, 4 * exposure))
    assert model.log_likelihood(mk.Sequences([X], covariates=[exposure])) == pytest.approx(expected)


def test_an_override_of_a_built_in_family_is_not_ignored():
    class Doubled(mk.Poisson):
        def log_density(self, x, covariates=None):
            return super().log_density(x) + np.log(2)

    gain = mk.HMM(*CHAIN, Doubled([2, 9])).log_likelihood(X) - BUILT_IN.log_likelihood(X)
    assert gain == pytest.approx(np.isfinite(X).sum() * np.log(2))


@pytest.mark.parametrize(
    ("method", "broken", "error", "message"),
    [
        ("log_density", lambda self, x, c: 1 / 0, ZeroDivisionError, "division"),
        ("log_density", lambda self, x, c: np.zeros(len(x)), ValueError, r"make it \(rows, K\)"),
        (
            "log_density",
            lambda self, x, c: np.full((len(x), 2), np.nan),
            ValueError,
            "nan for state 0 at row",
        ),
        ("statistics", lambda self, x, c, w: {"weight": w}, ValueError, "sums over the rows"),
        ("updated", lambda self, s: None, ValueError, "return a new emission"),
    ],
)
def test_mistakes_surface(method, broken, error, message):
    model = mk.HMM(*CHAIN, type("Broken", (Counts,), {method: broken})([2, 9]))
    with pytest.raises(error, match=message):
        mk.baum_welch(model, X)


def test_an_update_that_loses_is_not_called_converged():
    losing = type("Losing", (Counts,), {"updated": lambda self, s: type(self)(self.rates * 2)})
    with pytest.warns(mk.FitWarning) as caught:
        assert not mk.baum_welch(mk.HMM(*CHAIN, losing([2, 9])), X).converged
    assert "lowered the log-likelihood" in str(caught[-1].message)
