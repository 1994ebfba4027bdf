import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import markovia as mk
from markovia.testing import check_emission
from tests.emissions.combining import Counts, chain, one_update, reloaded, with_gaps

ZEROS = np.array([0.4, 0.1])
COUNTS = mk.ZeroInflated(ZEROS, mk.Poisson([1.5, 9]))
AMOUNTS = mk.ZeroInflated(ZEROS, mk.Gaussian([1, 6], [1, 4]))


def test_a_count_can_be_zero_either_way():
    x = np.array([[0], [1], [7]])
    expected = ZEROS * (x == 0) + (1 - ZEROS) * stats.poisson.pmf(x, [1.5, 9])
    assert_allclose(np.exp(COUNTS.log_density(x)), expected)
    own = mk.ZeroInflated(ZEROS, Counts([1.5, 9]))
    assert_allclose(own.cdf(x[:, 0]) - own.cdf_below(x[:, 0]), expected)
    assert_allclose(COUNTS.mean(), [0.9, 8.1])
    assert_array_equal(COUNTS.log_density([np.nan]), 0)


def test_a_continuous_zero_is_always_an_extra_one():
    x, law = np.array([[-1], [0], [2.5]]), stats.norm([1, 6], [1, 2])
    expected = np.where(x == 0, ZEROS, (1 - ZEROS) * law.pdf(x))
    assert_allclose(np.exp(AMOUNTS.log_density(x)), expected)
    assert_allclose(AMOUNTS.cdf(x[:, 0]), ZEROS * (x >= 0) + (1 - ZEROS) * law.cdf(x))
    assert_allclose(AMOUNTS.cdf_below(x[:, 0]), ZEROS * (x > 0) + (1 - ZEROS) * law.cdf(x))


def test_a_family_that_refuses_zero():
    steps, x = mk.ZeroInflated(ZEROS, mk.Gamma([0.01, 3], [1, 2])), np.array([0, 2, np.nan])
    law = stats.gamma([0.01, 3], scale=[1, 2])
    assert_allclose(np.exp(steps.log_density(x)), [ZEROS, (1 - ZEROS) * law.pdf(2), [1, 1]])
    assert_allclose(steps.cdf(x), ZEROS + (1 - ZEROS) * law.cdf(x[:, None]))
    assert_array_equal(steps.cdf_below(x)[0], 0)
    with pytest.raises(ValueError, match=r"-1\.0 at row 1"):
        steps.cdf([0, -1])


def test_a_continuous_update_leaves_the_zeros_out():
    x = with_gaps(chain(AMOUNTS).sample(400, rng=0)[0])
    found, weights = one_update(AMOUNTS, x), chain(AMOUNTS).smooth(x)
    assert_allclose(found.zero_probabilities, (x == 0) @ weights / ((x == x) @ weights))
    assert_allclose(found.means, np.nan_to_num(x) @ weights / ((np.abs(x) > 0) @ weights))
    held = one_update(AMOUNTS, x, fixed=["emission.zero_probabilities"])
    assert_array_equal([held.zero_probabilities, held.means], [ZEROS, found.means])


def test_one_state_reaches_the_closed_form_maximum():
    x = COUNTS.sample(np.zeros(2000, int), None, 1)
    rate = optimize.brentq(lambda r: r / -np.expm1(-r) - x[x > 0].mean(), 0.1, 10)
    found = mk.fit(x, mk.ZeroInflated.family(mk.Poisson), 1, tol=1e-10).model.emission
    assert_allclose([found.rates, found.zero_probabilities], [[rate], [1 - x.mean() / rate]], 1e-5)
    assert found.zero_probabilities == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize(("truth", "family"), [(COUNTS, mk.Poisson), (AMOUNTS, mk.Gaussian)])
def test_fit_recovers_the_states(truth, family, tmp_path):
    x = chain(truth).sample(1500, rng=2)[0]
    found = mk.fit(x, mk.ZeroInflated.family(family), 2).model.emission
    assert_allclose(found.zero_probabilities, ZEROS, atol=0.05)
    assert_array_equal(reloaded(found, tmp_path).log_density(x), found.log_density(x))


def test_a_users_emission_gives_the_same_results():
    own = mk.ZeroInflated(ZEROS, Counts([1.5, 9]))
    x = with_gaps(chain(COUNTS).sample(300, rng=3)[0])
    fits = [mk.baum_welch(chain(e), x, max_iter=3, tol=0) for e in (COUNTS, own)]
    assert_allclose(fits[0].history, fits[1].history, 1e-12)


def test_probabilities_of_zero_and_one():
    emission = mk.ZeroInflated([0, 1], mk.Gaussian([1, 6], [1, 4]))
    assert_array_equal(np.isinf(emission.log_density([0, 2])), [[True, False], [False, True]])
    assert_array_equal(one_update(emission, [0, 2, 1, 0, 3.5]).zero_probabilities, [0, 1])


def test_check_emission_accepts_it():
    check_emission(COUNTS, n_samples=1000)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mk.ZeroInflated([0.5, 2], mk.Poisson([1, 2])), r"zero_probabilities\[1\] is 2"),
        (lambda: mk.fit(np.eye(4), mk.ZeroInflated.family(mk.Poisson), 2), "takes one column"),
        (lambda: mk.fit([0, 0, 0], mk.ZeroInflated.family(mk.Poisson), 1), "all zero"),
    ],
)
def test_errors(build, message):
    with pytest.raises(ValueError, match=message):
        build()
