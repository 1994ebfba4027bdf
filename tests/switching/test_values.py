"""Fixed figures: published ones, peers', and those of an independent implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from markovia.switching import JumpLinearSystem
from tests.switching.cases import (
    GAPPED,
    GNP_GROWTH,
    LAM_ESTIMATES,
    METHODS,
    TRACK,
    TRACKER,
    assert_same,
    lam,
)
from tests.switching.reference import exact, plain

# The log-likelihood, then for the last row P(mode 1), the mean, and the position's variance.
LAST_ROWS = [
    (TRACK, "exact", [-9.7685593385, 0.5868288683, 5.5282950714, 0.3392560076, 0.5918703497]),
    (TRACK, "gpb2", [-9.7431142804, 0.5804295352, 5.5536720838, 0.3779244952, 0.5651381035]),
    (TRACK, "imm", [-9.3934445968, 0.4502182453, 5.5130398242, 0.4237550786, 0.4055842858]),
    (GAPPED, "exact", [-8.5932052582, 0.5784408651, 5.4818215976, 0.2350552969, 0.5789643293]),
    (GAPPED, "gpb2", [-8.5921459549, 0.5850617738, 5.5304015655, 0.2910135423, 0.5581343920]),
    (GAPPED, "imm", [-8.1807191946, 0.4503558519, 5.4981701899, 0.3528628261, 0.4066643017]),
]  # fmt: skip


@pytest.mark.parametrize(("y", "method", "expected"), LAST_ROWS)
def test_last_row_of_a_track(y, method, expected):
    result = exact(TRACKER, y) if method == "exact" else TRACKER.filter(y, method=method)
    last = result.mode_probabilities[-1, 1], *result.means[-1], result.covariances[-1, 0, 0]
    assert [result.log_likelihood, *last] == pytest.approx(expected, abs=1e-9)


def test_smoothed_track():
    truth, kim = exact(TRACKER, TRACK), TRACKER.smooth(TRACK)
    third = lambda result: [result.mode_probabilities[2, 1], *result.means[2]]  # noqa: E731
    assert third(truth) == pytest.approx([0.3867576879, 2.7473225805, 1.3728431614], abs=1e-9)
    assert third(kim) == pytest.approx([0.3030736776, 2.8507282671, 1.2062001150], abs=1e-9)
    assert truth.mode_probabilities.argmax(1).tolist() == [0, 0, 0, 1, 1, 1]
    assert kim.modes.tolist() == [0, 0, 0, 0, 0, 1]


def test_the_most_probable_modes_are_not_the_most_probable_path():
    truth = exact(TRACKER, GAPPED)
    assert truth.mode_probabilities.argmax(1).tolist() == [0, 0, 1, 1, 1, 1]
    assert truth.best_path.tolist() == [1] * 6
    assert truth.best_probability == pytest.approx(0.1532007196, abs=1e-9)


def test_an_outlier_whose_densities_all_underflow():
    result = TRACKER.filter([0.2, 1.1, 2.3, 500], method="imm")
    assert result.mode_probabilities[-1].tolist() == [0, 1]
    assert result.log_likelihood == pytest.approx(-42401.354116, abs=1e-6)


def test_lams_published_likelihood_and_cycle():
    result = lam(**LAM_ESTIMATES).filter(GNP_GROWTH, burn=22)
    assert result.log_likelihood == pytest.approx(-178.915776, abs=5e-7)
    cycle = [4.311466, 4.767204, 4.698398, 0.231505, -0.118546]
    assert result.means[[22, 23, 24, 149, 150], 0] == pytest.approx(cycle, abs=2e-5)


@pytest.mark.parametrize(
    ("method", "burn", "expected"),
    [("gpb2", 22, -178.9157758), ("gpb2", 0, -219.3491529), ("imm", 22, -178.9698372)],
)
def test_lams_likelihoods(method, burn, expected):
    value = lam(**LAM_ESTIMATES).log_likelihood(GNP_GROWTH, method=method, burn=burn)
    assert value == pytest.approx(expected, abs=1e-7)


def test_lams_smoothed_variance_exceeds_the_filtered():
    system = lam(**LAM_ESTIMATES)
    smoothed = system.smooth(GNP_GROWTH)
    assert system.filter(GNP_GROWTH).covariances[:, 0, 0].max() < 5.81
    assert smoothed.covariances[:, 0, 0].max() == pytest.approx(33.6, abs=0.05)
    assert_same(smoothed, plain(system, GNP_GROWTH, "gpb2")[1], tolerance=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_an_unobserved_state_leaves_a_hidden_markov_model(method):
    initial, transition = [2 / 7, 5 / 7], [[0.75, 0.25], [0.1, 0.9]]
    system = JumpLinearSystem(initial, transition, 0, 1, 0.5, 1, 0, [1, 0.6], offset=[-0.3, 1.2])
    # The figure is that of statsmodels' MarkovRegression with a switching variance.
    assert system.log_likelihood(GNP_GROWTH, method=method) == pytest.approx(
        -225.8900635427, abs=1e-9
    )
    smoothed = system.smooth(GNP_GROWTH[:8], method=method).mode_probabilities
    assert_allclose(smoothed, exact(system, GNP_GROWTH[:8]).mode_probabilities, atol=1e-12)


def test_imm_agrees_with_filterpy():
    pytest.importorskip("filterpy")
    from benchmarks.switching import filterpy_imm

    y = TRACKER.sample(100, rng=0).observations
    ours = TRACKER.filter(y, method="imm")
    theirs = filterpy_imm(TRACKER, y)
    for a, b in zip((ours.mode_probabilities, ours.means, ours.covariances), theirs, strict=True):
        assert_allclose(a, b, atol=1e-10)


def test_each_refinement_tracks_better():
    y, states, _ = TRACKER.sample(20_000, rng=0)
    results = TRACKER.filter(y, method="imm"), TRACKER.filter(y), TRACKER.smooth(y)
    positions = [y[:, 0], *(result.means[:, 0] for result in results)]
    errors = [np.sqrt(np.mean((position - states[:, 0]) ** 2)) for position in positions]
    assert errors == sorted(errors, reverse=True)
    assert errors[0] == pytest.approx(np.sqrt(2 / 3 * 0.25 + 1 / 3), abs=0.02)
    claimed = np.sqrt(results[1].covariances[:, 0, 0].mean())
    assert errors[2] == pytest.approx(claimed, rel=0.03)


def test_enumeration_refuses_too_many_paths():
    with pytest.raises(ValueError, match="more than 5000 paths"):
        exact(TRACKER, np.zeros(13))
