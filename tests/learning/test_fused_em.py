"""Compiled runs of EM, against the same runs in Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from markovia.learning import fused_kernel
from markovia.learning.em import EMRun
from markovia.learning.fused_em import FusedEM
from markovia.learning.learner import Learner
from markovia.learning.prior import Prior
from markovia.learning.search.k_means import _cluster, k_means
from markovia.learning.search.race import compile_ahead

CHAIN = [0.5, 0.3, 0.2], [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.3, 0.0, 0.7]]
MEANS = [[0, 1e6], [2, 1e6 + 1], [-1, 1e6 + 3]]
EMISSIONS = {
    "one column": mk.Gaussian([0, 2, 5], [1, 2, 1]),
    "spherical": mk.Gaussian(MEANS, [1, 2, 0.5]),
    "full": mk.Gaussian(MEANS, covariances=[[[1, c], [c, 1]] for c in (-0.5, 0, 0.7)]),
    "tied": mk.Gaussian(MEANS, covariances=[[1, 0.4], [0.4, 1]]),
    "symbols": mk.Categorical([[0.7, 0.2, 0.1, 0], [0.1, 0.6, 0.2, 0.1], [0.1, 0.1, 0.2, 0.6]]),
    "counts": mk.Poisson([[0, 4], [3, 9], [8, 1]]),
    "successes": mk.Binomial([0.1, 0.5, 0.8], trials=10),
    "gamma": mk.Gamma([2, 8, 20], [1, 1, 1]),
    "lags": mk.Autoregressive([0, 3, -3], [[0.5], [0.2], [-0.3]], 1.0),
}
RULES = {
    "textbook": {},
    "default": {"prior": Prior(None), "stationary": True},
    "heavy prior": {"prior": Prior(2.0, 10.0)},
    "fixed": {"fixed": ["initial", "transition"]},
}


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("name", EMISSIONS)
def test_a_compiled_run_is_the_run_in_python(name, rules, monkeypatch):
    model = mk.HMM(*CHAIN, EMISSIONS[name])
    learner = Learner(model, model.sample(700, rng=0)[0], **RULES[rules])

    def runs():
        plain = EMRun(learner, learner.template, 5).advance(0)
        return plain, EMRun(learner, learner.template, 999, accelerated=True).advance(1e-9)

    with monkeypatch.context() as patch:
        patch.setattr(EMRun, "cycle", None)
        plain, accelerated = runs()
    monkeypatch.setattr(FusedEM, "of", lambda _: None)
    slow_plain, slow_accelerated = runs()
    assert_allclose(plain.history, slow_plain.history, rtol=1e-11)
    assert plain.objective == pytest.approx(slow_plain.objective, rel=1e-11)
    assert accelerated.objective == pytest.approx(slow_accelerated.objective, abs=1e-5)
    assert len(accelerated.history) < 2.5 * len(slow_accelerated.history)
    again = learner.expect(accelerated.model)
    assert again.objective == pytest.approx(accelerated.objective, rel=1e-12)
    assert_allclose(again.found.transition_counts, accelerated.e_step.found.transition_counts, 1e-8)
    assert accelerated.model.transition[2, 1] == 0


def test_a_run_goes_through_python_where_a_floor_binds_and_leaves_earlier_models_alone():
    rng = np.random.default_rng(0)
    x = np.vstack([rng.normal(size=(150, 2)), np.outer(rng.normal(size=50), [1, 2]) + 9])
    start = mk.Gaussian([[0, 0], [9, 9]], covariances=[np.eye(2)] * 2)
    learner = Learner(mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], start), x)
    run = EMRun(learner, learner.template, 12, accelerated=True)
    first = run.model
    run.advance(0)
    assert len(run.history) == 13
    assert 0 < np.linalg.eigvalsh(run.model.emission.covariances[1])[0] < 1e-9
    assert first.log_likelihood(x) == pytest.approx(run.history[0])


@pytest.mark.parametrize("rows", [5, 40, 3000])
def test_k_means_finds_groups_that_lie_far_apart(rows):
    rng = np.random.default_rng(0)
    groups = np.arange(rows) % 4
    view = (100 * np.eye(4)[groups] + rng.normal(size=(rows, 4))).astype(np.float32)
    assert len(set(zip(groups, k_means(view, 4, rng), strict=True))) == 4
    assert len(set(k_means(view, 4, rng, among=groups < 2)[groups < 2])) >= 2


def test_compiling_ahead_gives_the_kernels_that_fits_use():
    compile_ahead()
    for emission in (EMISSIONS["counts"], EMISSIONS["symbols"], EMISSIONS["lags"]):
        model = mk.HMM(*CHAIN, emission)
        x = model.sample(200, rng=0)[0]
        mk.baum_welch(mk.fit(x, emission, 3, restarts=2).model, x, max_iter=2, tol=0)
    assert len(fused_kernel.climb.signatures) == len(_cluster.signatures) == 1
