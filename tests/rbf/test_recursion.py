"""One node's contribution, gradient and tuning, against refitting the whole network."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from markovia.rbf import fit
from markovia.rbf.basis import Basis
from markovia.rbf.network import as_inputs, column
from markovia.rbf.tuning import Problem
from tests.rbf.reference import refit


def started(x, y, centers, widths, ridge):
    x = as_inputs(x)
    basis = Basis(np.array(y, dtype=float))
    for center, width in zip(centers, widths, strict=True):
        basis.add(column(x, center, width), ridge)
    return Problem(x, np.ones(1), ridge, x.min(0), x.max(0), 1.0), basis


@pytest.mark.parametrize(
    ("ridge", "error", "contribution", "gradient", "weights"),
    [
        (
            *(0, 12.7726832380, 3.3563391447),
            [7.0013958054, -2.9558566854, 0.2410525933],
            [0.0123724331, 1.8857425124],
        ),
        (
            *(0.1, 12.8685411721, 3.1295906020),
            [6.3504847382, -2.4277389333, 0.5519007412],
            [0.1001926126, 1.7101089464],
        ),
    ],
)
def test_known_step(ridge, error, contribution, gradient, weights):
    x, y = [[0, 0], [1, 0], [0, 1], [1, 1], [0.5, 0.5], [2, 1]], [1, 2, 0, -1, 0.5, 3]
    problem, basis = started(x, y, [[0, 0]], [1], ridge)
    center = np.array([1.5, 0.5])
    found = np.hstack((basis.error, *problem.gradient(basis, center, 0.8)))
    assert_allclose(found, [error, contribution, *gradient], atol=1e-8, rtol=0)
    basis.add(column(problem.inputs, center, 0.8), ridge)
    assert_allclose(basis.weights(), weights, atol=1e-8, rtol=0)


@pytest.mark.parametrize("ridge", [0, 1e-6, 0.5])
@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_contribution_and_gradient_match_refits(dimension, ridge):
    rng = np.random.default_rng(dimension)
    x, y = rng.normal(size=(40, dimension)), rng.normal(size=40)
    centers, widths = rng.normal(size=(4, dimension)), rng.uniform(0.5, 1.5, 4)
    problem, basis = started(x, y, centers, widths, ridge)

    def fall(node):
        after = refit(x, y, [*centers, node[:-1]], [*widths, np.exp(node[-1])], ridge)[0]
        return refit(x, y, centers, widths, ridge)[0] - after

    for node in rng.normal(scale=0.5, size=(5, dimension + 1)):
        contribution, gradient = problem.gradient(basis, node[:-1], np.exp(node[-1]))
        slopes = [(fall(node + h) - fall(node - h)) / 2e-5 for h in 1e-5 * np.eye(dimension + 1)]
        assert contribution == pytest.approx(fall(node), abs=1e-10)
        assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("center", [0.0, 9.0], ids=["dependent", "vanishing"])
def test_a_degenerate_column_contributes_nothing(center):
    problem, basis = started(np.linspace(-1, 1, 9), np.arange(9), [[0]], [1], ridge=0)
    contribution, gradient = problem.gradient(basis, np.array([center]), 1.0)
    assert contribution == 0
    assert not gradient.any()


@pytest.mark.parametrize("seed", range(4))
def test_tuning_matches_nelder_mead(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (80, 2))
    y = np.exp(-np.sum((x - rng.uniform(-1, 1, 2)) ** 2, axis=1)) + rng.normal(0, 0.05, 80)
    start, tuned = fit(x, y, method="ols", max_nodes=1), fit(x, y, max_nodes=1)
    best = minimize(
        lambda node: refit(x, y, [node[:2]], np.exp(node[2:]), 1e-6)[0],
        np.append(start.centers, np.log(start.widths)),
        method="Nelder-Mead",
        options={"xatol": 1e-7, "fatol": 1e-12},
    )
    assert tuned.errors[1] == pytest.approx(best.fun, abs=1e-9)
    assert_allclose(np.append(tuned.centers, np.log(tuned.widths)), best.x, atol=1e-5)
