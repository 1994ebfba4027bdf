import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import markovia as mk
from markovia.testing import check_emission
from tests.emissions.combining import Counts, chain, one_update, reloaded, with_gaps
from tests.reference import maximum

WEIGHTS = np.array([[0.3, 0.7], [0.6, 0.4]])
MEANS = np.array([[-4.0, 0.0], [3.0, 8.0]])
VARIANCES = np.array([[1.0, 0.5], [0.7, 2.0]])
MIXTURE = mk.Mixture.gaussian(WEIGHTS, MEANS, VARIANCES)
LAW = stats.norm(MEANS, np.sqrt(VARIANCES))
X = chain(MIXTURE).sample(1500, rng=0)[0]


def test_density_cdf_and_mean_match_scipy():
    x = np.array([-300.0, -4, 0.5, 7, 1e4])
    expected = special.logsumexp(LAW.logpdf(x[:, None, None]), 2, WEIGHTS)
    assert_allclose(MIXTURE.log_density(x), expected, 1e-13)
    assert_allclose(MIXTURE.cdf(x), (LAW.cdf(x[:, None, None]) * WEIGHTS).sum(2))
    assert_allclose(MIXTURE.mean(), [-1.2, 5])
    assert_array_equal(MIXTURE.log_density([np.nan, 1])[0], 0)
    assert MIXTURE.n_parameters == 10


def test_samples_follow_the_cdf():
    drawn = MIXTURE.sample(np.ones(3000, int), None, 1)
    assert stats.kstest(drawn, lambda x: MIXTURE.cdf(x)[:, 1]).pvalue > 0.01


def test_an_update_is_the_textbook_one_and_skips_missing_rows():
    x = with_gaps(X)
    seen = x[~np.isnan(x), None, None]
    shares = special.softmax(LAW.logpdf(seen) + np.log(WEIGHTS), 2)
    shares *= chain(MIXTURE).smooth(x)[~np.isnan(x), :, None]
    means = (shares * seen).sum(0) / shares.sum(0)
    found = one_update(MIXTURE, x)
    assert_allclose(found.weights, shares.sum(0) / shares.sum((0, 2))[:, None])
    assert_allclose(found.means, means)
    assert_allclose(found.variances, (shares * (seen - means) ** 2).sum(0) / shares.sum(0))


def test_full_covariances_with_a_missing_entry():
    rng = np.random.default_rng(2)
    means, roots = rng.normal(size=(2, 2, 3)), rng.normal(size=(2, 2, 3, 3))
    covariances = roots @ roots.mT + np.eye(3)
    mixture = mk.Mixture.gaussian(WEIGHTS, means, covariances=covariances)
    laws = map(stats.multivariate_normal, means[1, :, :2], covariances[1, :, :2, :2])
    expected = np.log(WEIGHTS[1] @ [law.pdf([1, 2]) for law in laws])
    assert mixture.log_density(np.array([[1, 2, np.nan]]))[0, 1] == pytest.approx(expected)
    assert_array_equal(mixture.covariances, covariances)


def test_zeros_stay_zeros():
    mixture = mk.Mixture([[1, 0], [0.5, 0.5]], mk.Categorical([[1, 0], [0, 1], [1, 0], [0, 1]]))
    assert_array_equal(mixture.log_density([1]), [[-np.inf, np.log(0.5)]])
    found = one_update(mixture, [0, 1, 1, 0, 0, 1])
    assert_array_equal(found.weights[0], [1, 0])
    assert np.isfinite(found.probabilities).all()


@pytest.mark.parametrize("held", ["weights", "means", "variances"])
def test_fixed_holds_just_that_parameter(held):
    found = one_update(MIXTURE, X, fixed=[f"emission.{held}"])
    for name in ("weights", "means", "variances"):
        assert np.array_equal(getattr(found, name), getattr(MIXTURE, name)) == (name == held)


def test_fit_finds_the_components_in_order():
    fit = maximum(X, mk.Mixture.family(mk.Gaussian, n_components=2), 2)
    assert fit.log_likelihood >= mk.baum_welch(chain(MIXTURE), X).log_likelihood - 1e-3
    assert_allclose(fit.model.emission.means, MEANS, atol=0.25)
    assert fit.n_parameters == 13


def test_a_start_may_come_with_its_family():
    fit = maximum(X, mk.Mixture.family(mk.Gaussian, n_components=2), start=chain(MIXTURE))
    assert_allclose(fit.model.emission.means, MEANS, atol=0.25)


def test_known_states_leave_the_components_to_be_found():
    x, states = chain(MIXTURE).sample(1500, rng=0)
    found = maximum(x, mk.Mixture, known_states=states).model.emission
    assert_allclose(np.sort(found.means), MEANS, atol=0.25)


def test_a_collapsed_component_is_reported():
    start = mk.Mixture.gaussian(WEIGHTS, [[-3, 0], [5, 30]], [[4, 1], [9, 1]])
    with pytest.warns(mk.FitWarning, match="state 1 has collapsed"):
        mk.baum_welch(chain(start), np.append(X[:300], 30))


def test_a_users_emission_gives_the_same_results(tmp_path):
    built_in, own = (mk.Mixture(WEIGHTS, kind([1, 6, 15, 30])) for kind in (mk.Poisson, Counts))
    x = with_gaps(chain(own).sample(300, rng=3)[0])
    fits = [mk.baum_welch(chain(e), x, max_iter=4, tol=0) for e in (built_in, own)]
    assert_allclose(fits[0].history, fits[1].history, 1e-12)
    assert_array_equal(reloaded(own, tmp_path, emissions=[Counts]).rates, own.rates)
    with pytest.raises(ValueError, match=r"'Counts'.*emissions="):
        reloaded(own, tmp_path)
    found = maximum(x, mk.Mixture.family(Counts), 2, restarts=2)
    assert found.log_likelihood > fits[0].log_likelihood


def test_components_part_ways_beside_a_users_emission():
    x = np.column_stack([X[:500], np.random.default_rng(0).poisson(3, 500)])
    found = maximum(x, {0: mk.Mixture.family(), 1: Counts}, 2, restarts=1).model.emission
    assert_allclose(found[0].means, MEANS, atol=0.5)


def test_angles_are_averaged_around_the_circle():
    mixture = mk.Mixture([[0.5, 0.5]], mk.VonMises([3, 3.2 - 2 * np.pi], [4, 4]))
    assert_allclose(mixture.mean(), [3.1])


def test_a_pseudocount_reaches_the_components():
    uniform = mk.Mixture(WEIGHTS, mk.Categorical(np.full((4, 3), 1 / 3)))
    assert one_update(uniform._with_pseudocount(1), [0, 1, 1, 0]).probabilities.all()


def test_check_emission_accepts_it():
    check_emission(MIXTURE, n_samples=1000)


def test_nested_mixtures_equal_a_flat_one_and_survive_saving(tmp_path):
    nested = mk.Mixture([[0.5, 0.5], [0.9, 0.1]], mk.Mixture([[1.0]] * 4, MIXTURE.components))
    flat = mk.Mixture(nested.weights, MIXTURE.components)
    assert_allclose(one_update(nested, X).weights, one_update(flat, X).weights)
    for copy in (reloaded(nested, tmp_path), pickle.loads(pickle.dumps(nested))):
        assert_array_equal(copy.log_density(X), nested.log_density(X))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mk.Mixture([0.5, 0.5], mk.Poisson([1, 2])), r"\(states, components\)"),
        (lambda: mk.Mixture(WEIGHTS, mk.Poisson([1, 2])), "has 2 states; give it 4"),
        (lambda: mk.Mixture(WEIGHTS, mk.Poisson), "give an Emission"),
        (lambda: mk.Mixture.gaussian(WEIGHTS, [1, 2], VARIANCES), r"means has shape \(2,\)"),
        (lambda: mk.Mixture.family(mk.Gaussian, size=2), "no option 'size'"),
        (lambda: maximum(X, mk.Mixture.family(n_components=10**6), 2), "use fewer"),
    ],
)
def test_errors(build, message):
    with pytest.raises(ValueError, match=message):
        build()
