import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from markovia.rbf import building, fit, starts
from tests.rbf.reference import design, mackey_glass, plant, refit, train_and_test_errors

GRID = np.linspace(-3, 3, 25)
ON_GRID = {"widths": [0.5, 1], "ridge": 0}
TUNED = ["hybrid", "continuous"]
all_methods = pytest.mark.parametrize("method", [*TUNED, "ols"])


def bump(center, width):
    return design(GRID, [[center]], [width])[:, 0]


def surface(n_samples, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (n_samples, 2))
    return x, np.sin(2 * x[:, 0]) * np.cos(x[:, 1]) + rng.normal(0, noise, n_samples)


@pytest.mark.parametrize("method", TUNED)
def test_recovers_a_node_between_the_samples_and_stops(method):
    network = fit(GRID, 2 * bump(0.37, 0.6), method=method, **ON_GRID)
    found = np.hstack((*network.centers, network.widths, network.weights))
    assert_allclose(found, [0.37, 0.6, 2], atol=1e-6, rtol=0)


def test_ols_stays_on_the_grid():
    network = fit(GRID, 2 * bump(0.37, 0.6), method="ols", max_nodes=1, **ON_GRID)
    assert (network.centers.item(), network.widths.item()) == (0.25, 0.5)
    assert network.errors[1] == pytest.approx(0.6694104588, abs=1e-9)


@pytest.mark.parametrize(
    ("method", "first_centers", "centers", "widths", "errors"),
    [
        ("ols", [], [-1, 3], [0.5, 0.5], [6.9150060126, 4.6404414238]),
        ("hybrid", [-1, 3], [-0.980577, 2.773445], [0.500147, 0.407753], [6.90700217, 4.56495476]),
        (
            *("continuous", [-1, 1.25], [-0.980577, 1.355783], [0.500147, 0.247745]),
            [6.9070021702, 4.6025504638],
        ),
    ],
)
def test_known_networks(method, first_centers, centers, widths, errors, monkeypatch):
    seen, tune = [], building.tune
    monkeypatch.setattr(building, "tune", lambda *given: seen.append(given[-1]) or tune(*given))
    y = 2 * bump(-1.1, 0.6) - 1.5 * bump(1.4, 0.35) + 0.3 * GRID
    network = fit(GRID, y, method=method, max_nodes=2, **ON_GRID)
    assert [(n.center.item(), n.width) for n in seen] == [(c, 0.5) for c in first_centers]
    assert_allclose(network.centers[:, 0], centers, atol=1e-5)
    assert_allclose(network.widths, widths, atol=1e-5)
    assert_allclose(network.errors[1:], errors, atol=1e-8, rtol=0)


@all_methods
@pytest.mark.parametrize("ridge", [0, 1e-6, 0.1])
def test_errors_weights_and_predictions_match_a_refit(method, ridge):
    x, y = surface(60)
    network = fit(x, y, method=method, max_nodes=6, ridge=ridge)
    centers, widths = network.centers, network.widths
    refits = [refit(x, y, centers[:k], widths[:k], ridge) for k in range(1, 7)]
    assert_allclose(network.errors, [y @ y, *(error for error, _ in refits)], rtol=1e-9)
    assert (np.diff(network.errors) < 0).all()
    assert_allclose(network.weights, refits[-1][1], rtol=1e-6)
    assert_allclose(network.predict(x + 1), design(x + 1, centers, widths) @ network.weights)


@pytest.mark.parametrize("ridge", [0, 0.1])
def test_ols_picks_what_trying_every_candidate_picks(ridge):
    x, y = surface(30)
    chosen = []
    for _ in range(5):
        networks = [[*chosen, (center, width)] for center in x for width in (0.5, 1)]
        chosen = min(networks, key=lambda nodes: refit(x, y, *zip(*nodes, strict=True), ridge)[0])
    network = fit(x, y, method="ols", max_nodes=5, widths=[0.5, 1], ridge=ridge)
    assert_array_equal(network.centers, [center for center, _ in chosen])
    assert_array_equal(network.widths, [width for _, width in chosen])


@pytest.mark.parametrize("seed", range(5))
def test_tuning_and_more_starts_never_spoil_the_first_node(seed):
    x, y = surface(40, noise=0.5, seed=seed)
    first = lambda **options: fit(x, y, max_nodes=1, **options).errors[1]  # noqa: E731
    assert first(starts=4) - 1e-12 < first() < first(method="ols")
    assert first(method="continuous", starts=4) - 1e-12 < first(method="continuous")


def test_more_starts_see_past_an_outlier():
    y = bump(-1.5, 0.8) + 1.2 * (GRID == 2.5)
    network = fit(GRID, y, method="continuous", max_nodes=1, widths=0.2, starts=2)
    assert network.centers.item() == pytest.approx(-1.5, abs=1e-3)


def test_the_standard_problems():
    x, _ = mackey_glass()
    assert x[0, 0] == pytest.approx(1.0254807405, abs=1e-9)
    assert plant()[0][99, 0] == pytest.approx(-3.3787841123, abs=1e-9)


# Later nodes depend on the optimiser's path, so the tuned methods are pinned only at five.
@pytest.mark.parametrize(
    ("problem", "n_nodes", "expected"),
    [
        (mackey_glass, 5, [(0.0320, 0.0326), (0.0277, 0.0269), (0.0246, 0.0232)]),
        (mackey_glass, 10, [(0.0189, 0.0199)]),
        (mackey_glass, 20, [(0.0109, 0.0108)]),
        (plant, 5, [(0.480, 0.481), (0.399, 0.408), (0.402, 0.416)]),
        (plant, 10, [(0.271, 0.275)]),
        (plant, 20, [(0.140, 0.159)]),
    ],
)
def test_tuning_beats_ols(problem, n_nodes, expected):
    x, y = problem()
    networks = [fit(x[:500], y[:500], method=m, max_nodes=n_nodes) for m in ("ols", *TUNED)]
    errors = np.array([train_and_test_errors(network, x, y) for network in networks])
    assert_allclose(errors[: len(expected)], expected, rtol=5e-3)
    assert (errors[1:, 0] < errors[0, 0]).all()
    if (problem, n_nodes) != (plant, 20):
        assert (errors[1:, 1] < errors[0, 1]).all()


def test_the_continuous_method_holds_a_few_columns():
    x, y = surface(20_000)
    fit(x[:9], y[:9], method="continuous")  # keeps compilation out of the measurement
    tracemalloc.start()
    fit(x, y, method="continuous", max_nodes=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * y.nbytes


def test_a_large_pool_is_subsampled_reproducibly(monkeypatch):
    x, y = surface(200)
    monkeypatch.setattr(starts, "POOL_BUDGET", 200 * 3 * 40)
    centers = lambda **options: fit(x, y, method="ols", **options).centers  # noqa: E731
    assert_array_equal(centers(), centers(pool_size=40))
    assert not np.array_equal(centers(), centers(rng=1))
    assert len(np.unique(centers(pool_size=2), axis=0)) == 2


@all_methods
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-150, 1e200), (1e9, 1e-200)])
def test_units_do_not_matter(method, x_unit, y_unit):
    x, y = surface(60)
    plain = fit(x, y, method=method, max_nodes=3)
    scaled = fit((x + 100) * x_unit, y * y_unit, method=method, max_nodes=3)
    assert_allclose(scaled.predict((x + 100) * x_unit) / y_unit, plain.predict(x), atol=1e-5)


@all_methods
def test_bias_is_fitted_with_the_weights_and_not_penalised(method):
    x, y = surface(60)
    network = fit(x, y + 1e7, method=method, max_nodes=4, ridge=0.1, bias=True)
    residuals = y + 1e7 - network.predict(x)
    assert network.n_nodes == 4
    assert residuals.sum() == pytest.approx(0, abs=1e-6)
    pull = residuals @ design(x, network.centers, network.widths)
    assert_allclose(pull, 0.1 * network.weights, atol=1e-6)


def test_tol_stops_at_the_first_error_below_it():
    errors = fit(*surface(100), tol=0.1).errors
    assert errors[-1] <= 0.1 * errors[0] < errors[-2]


def test_bic_stops_before_it_would_rise():
    x, y = surface(100, noise=0.3)
    bic = 100 * np.log(fit(x, y).errors / 100) + np.arange(21) * 4 * np.log(100)
    assert fit(x, y, criterion="bic").n_nodes == np.argmax(np.diff(bic) > 0) > 0


@all_methods
@pytest.mark.parametrize("ridge", [0, 1e-6])
@pytest.mark.parametrize(
    ("x", "y", "bias", "expected"),
    [
        ([0, 1, 2], [0, 0, 0], False, [0, 0, 0]),
        ([0, 1, 2], [0.1, 0.1, 0.1], True, [0.1, 0.1, 0.1]),
        ([5], [3], False, [3]),
        ([[1, 1]] * 3, [1, 2, 6], False, [3, 3, 3]),
        ([[0, 7], [1, 7]], [1, -1], False, [1, -1]),
        ([0, 0, 1], [9, -9, 1], False, [0, 0, 1]),
    ],
    ids=["zero", "constant", "one sample", "one input", "constant column", "repeated input"],
)
def test_degenerate_data(x, y, bias, expected, method, ridge):
    network = fit(x, y, method=method, ridge=ridge, bias=bias, max_nodes=10**12)
    assert_allclose(network.predict(x), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [0, np.nan]}, r"x\[1\] is nan"),
        ({"x": [-1e308, 1e308]}, "rescale x"),
        ({"x": np.zeros((2, 1, 1))}, r"x has shape \(2, 1, 1\)"),
        ({"x": np.zeros((2, 0))}, r"x has shape \(2, 0\)"),
        ({"x": [], "y": []}, "x has no rows"),
        ({"y": [1, 2, 3]}, r"y has shape \(3,\).* 2 rows"),
        ({"y": [1, np.inf]}, r"y\[1\] is inf"),
        ({"method": "hfa"}, "method is 'hfa'"),
        ({"criterion": "aic"}, "criterion is 'aic'"),
        ({"max_nodes": 0}, "max_nodes is 0"),
        ({"starts": 1.5}, "starts is 1.5"),
        ({"pool_size": 0}, "pool_size is 0"),
        ({"widths": [1, 0]}, r"widths\[1\] is 0.0"),
        ({"widths": []}, "one or more widths"),
        ({"ridge": -1}, "ridge is -1"),
        ({"tol": [1, 2]}, r"tol is \[1, 2\]"),
        ({"bias": "no"}, "bias is 'no'"),
        ({"rng": "seed"}, "rng is 'seed'"),
        (
            {"x": range(10**5), "y": range(10**5), "widths": range(1, 1000), "pool_size": 10**5},
            "the pool would.*lower pool_size",
        ),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"x": [0, 1], "y": [1, 2]} | arguments)


def test_predict_wants_the_same_columns():
    with pytest.raises(ValueError, match=r"shape \(samples, 2\)"):
        fit(*surface(10), max_nodes=1).predict([0.5, 0.5])
