"""R-hat and effective sizes, against ArviZ and against theory."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from markovia.learning.bayes.diagnostics import effective_size, r_hat


def chains(count, length):
    """Parameters that mix well, badly and antithetically, that disagree, and that have ties."""
    noise = np.random.default_rng(0).normal(size=(6, count, length))
    found = [lfilter([1], [1, -phi], own) for phi, own in zip((0, 0.9, -0.6), noise, strict=False)]
    numbers = np.arange(count)[:, None]
    return np.stack([*found, noise[3] + numbers, noise[4] * 3**numbers, noise[5].round()], 2)


def figures(draws):
    return [r_hat(draws), effective_size(draws), effective_size(draws, "tail")]


@pytest.mark.parametrize("shape", [(4, 500), (2, 101), (3, 9), (2, 4), (1, 50)])
def test_like_arviz(shape):
    draws = chains(*shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        az = pytest.importorskip("arviz")
        table = az.convert_to_dataset(draws)
        expected = [az.rhat(table).x, az.ess(table).x, az.ess(table, method="tail").x]
    first = int(shape[0] == 1)  # ArviZ gives no R-hat for one chain, though it has two halves
    assert_allclose(figures(draws)[first:], expected[first:], 1e-10)


def test_figures_recorded_from_arviz():
    expected = [
        [1.0007, 1.0481, 1.0021, 1.5225, 1.5816, 1.0003],
        [2003.2, 105.64, 6602.1, 7.2834, 2073.0, 1815.0],
        [2055.6, 148.94, 1678.2, 48.441, 35.871, 1692.6],
    ]
    assert_allclose(figures(chains(4, 500)), expected, 1e-4)


def test_an_autoregression_is_worth_what_theory_says():
    assert_allclose(effective_size(chains(4, 20_000))[:2], [80_000, 80_000 / 19], 0.1)


def test_draws_that_say_nothing():
    assert np.isnan(r_hat(np.ones((2, 10))))
    assert effective_size(np.ones((2, 10))) == 20
    assert np.isnan(figures(chains(4, 3))).all()
    assert r_hat(np.repeat([[0.0], [1.0]], 10, 1)) > 100
    assert r_hat(np.ones((2, 10, 0, 3))).shape == (0, 3)
    with pytest.raises(ValueError, match=r"give it shape \(chains, draws"):
        r_hat(np.ones(10))
