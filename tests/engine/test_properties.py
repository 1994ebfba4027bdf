"""The engine against the plain twins, on models chosen to hurt it."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numba import types

import markovia as mk
from markovia.engine import chunks, passes
from markovia.engine.kernels.run_chunks import run_chunks
from markovia.engine.primitives.compiler import callback
from markovia.engine.semirings import scaled
from tests import reference
from tests.engine.geometry import geometry

CHAINS = ["dense", "zeros", "tiny", "sticky", "periodic", "blocks", "left-right"]
FAMILIES = ["categorical", "poisson", "diagonal", "full"]
LENGTHS = [1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 127, 128, 129, 257, 400]


def rows_of(rng, shape, kind):
    rows = rng.exponential(size=shape)
    if kind in ("zeros", "tiny"):
        rows *= np.where(
            rng.random(shape) < 0.4, 10.0 ** -rng.integers(20, 320, shape) * (kind == "tiny"), 1
        )
        rows[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] += 0.1
    return rows / rows.sum(1, keepdims=True)


def hostile_model(rng, k, chain, family):
    states = np.arange(k)
    transition = rows_of(rng, (k, k), chain) * {
        "sticky": np.where(np.eye(k), 1, 10.0 ** -rng.choice([4, 30, 250])),
        "periodic": np.eye(k)[(states + 1) % k],
        "blocks": states[:, None] % 2 == states % 2,
        "left-right": np.eye(k) + 0.05 * np.eye(k, k=1),
    }.get(chain, 1)
    spread = rng.choice([0.3, 3, 40])
    if family == "categorical":
        emission = mk.Categorical(rows_of(rng, (k, 4), rng.choice(["dense", "zeros", "tiny"])))
    elif family == "poisson":
        emission = mk.Poisson(rng.exponential(spread**2, k) * (rng.random(k) < 0.9))
    elif family == "diagonal":
        emission = mk.Gaussian(rng.normal(0, spread, (k, 2)), variances=rng.uniform(0.5, 2, (k, 2)))
    else:
        factors = rng.normal(size=(k, 3, 5))
        emission = mk.Gaussian(rng.normal(0, spread, (k, 3)), covariances=factors @ factors.mT)
    initial = rows_of(rng, (1, k), rng.choice(["dense", "zeros", "tiny"]))[0]
    return mk.HMM(initial, transition / transition.sum(1, keepdims=True), emission)


def hostile_rows(rng, model, length):
    """From the model, or from runs of states that it would not choose; with outliers and gaps."""
    states = model.sample(length, rng=rng)[1]
    if rng.random() < 0.6:
        states = rng.integers(model.n_states, size=length).repeat(rng.choice([1, 9, 60]))[:length]
    x = model.emission.sample(states, None, rng).astype(float)
    if isinstance(model.emission, mk.Gaussian) and rng.random() < 0.3:
        x[rng.integers(length)] *= 300
    if rng.random() < 0.5:
        x[rng.random(x.shape) < 0.15] = np.nan
        x[length // 3 : length // 3 + rng.integers(length)] = np.nan
    return x


@st.composite
def problems(draw, most_states, lengths):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    k, chain = draw(st.integers(1, most_states)), draw(st.sampled_from(CHAINS))
    model = hostile_model(rng, k, chain, draw(st.sampled_from(FAMILIES)))
    sizes = draw(st.lists(st.sampled_from(lengths), min_size=1, max_size=4))
    return model, [hostile_rows(rng, model, size) for size in sizes]


@settings(max_examples=80)
@given(problems(4, [1, 2, 3, 5]))
def test_enumeration_the_twin_and_the_engine_agree(problem):
    model, parts = problem
    reference.assert_agrees(model, parts, reference.enumerated)
    paths, twin = (
        reference.solve(model, parts[0], t) for t in (reference.enumerated, reference.recursions)
    )
    for name, value in vars(paths).items():
        np.testing.assert_allclose(getattr(twin, name), value, rtol=1e-12, atol=1e-12)


def check_hostile_models(examples, phases=tuple(Phase)):
    @settings(max_examples=examples, phases=phases, report_multiple_bugs=False)
    @given(
        problems(9, LENGTHS), st.sampled_from([None, 1, 5, 40]), st.integers(1, 3), st.booleans()
    )
    def check(problem, warmup, threads, sequential):
        with geometry(warmup, threads, sequential):
            reference.assert_agrees(*problem)

    check()


def test_the_engine_agrees_with_the_twin():
    check_hostile_models(250)


def test_that_test_fails_without_the_guard(monkeypatch):
    guarded = chunks.compiled_for
    bare = callback(run_chunks, types.int64(types.int64), semiring=scaled, TINY=0.0).address
    monkeypatch.setattr(
        chunks,
        "compiled_for",
        lambda semiring, *rest: bare if semiring is scaled else guarded(semiring, *rest),
    )
    with pytest.raises(AssertionError):
        check_hostile_models(250, [Phase.generate])


def test_that_test_fails_without_the_agreement_check(monkeypatch):
    summarise = passes.summarise
    monkeypatch.setattr(passes, "summarise", lambda *given: (*summarise(*given)[:2], True))
    with pytest.raises(AssertionError):
        check_hostile_models(250, [Phase.generate])


@settings(max_examples=40)
@given(problems(6, LENGTHS))
def test_alpha_times_beta_gives_the_likelihood_at_every_step(problem):
    model, (x, *_) = problem
    totals = reference.log_sum(model.forward(x) + model.backward(x), 1)
    np.testing.assert_allclose(totals, model.log_likelihood(x), rtol=1e-10, atol=1e-10)


@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
@settings(max_examples=80)
@given(problems(6, LENGTHS[4:]), st.sampled_from([None, 5]))
def test_baum_welch_never_lowers_the_likelihood(problem, warmup):
    model, data = problem[0], mk.Sequences(problem[1])
    if model.log_likelihood(data) == -np.inf or np.isnan(data.values).all():
        return
    with geometry(warmup):
        fit = mk.baum_welch(model, data, max_iter=8, tol=0)
    slack = 1e-3 if any("collapsed" in note or "dependent" in note for note in fit.notes) else 1e-8
    assert (np.diff(fit.history) > -slack * np.maximum(1, np.abs(fit.history[1:]))).all()
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(data), rel=1e-9, abs=1e-9)
    assert not fit.model.transition[model.transition == 0].any()


@pytest.mark.parametrize("family", FAMILIES)
def test_no_bit_depends_on_the_number_of_threads(family):
    model = hostile_model(np.random.default_rng(1), 5, "dense", family)
    x = model.sample(6000, rng=0)[0]
    results = set()
    for threads in (1, 2, 5):
        with geometry(20, threads):
            fit = mk.baum_welch(model, x, max_iter=3, tol=0)
            results.add(
                (fit.history.tobytes(), fit.model.transition.tobytes(), model.smooth(x).tobytes())
            )
    assert len(results) == 1


def test_ties_go_to_the_same_path_wherever_the_data_are_cut():
    model = mk.HMM(
        [0.5, 0.5], [[0.8, 0.2], [0.2, 0.8]], mk.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
    )
    x = np.random.default_rng(0).integers(3, size=20_000)
    whole = model.viterbi(x).states
    for warmup in (1, 30):
        with geometry(warmup):
            assert np.array_equal(model.viterbi(x).states, whole)
    assert model.viterbi([1, 1, 1]).states.tolist() == [0, 0, 0]


def test_long_data_with_a_gap_that_no_warmup_bridges():
    model = mk.HMM(
        [1, 0], [[0.9995, 0.0005], [0.001, 0.999]], mk.Gaussian([0, 1.5], variances=[1, 1])
    )
    x = model.sample(40_000, rng=0)[0]
    x[9_000:16_000] = np.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("markovia.engine.planner._PROBE_ABOVE", 0)
        reference.assert_agrees(model, [x])


@pytest.mark.parametrize("states", [16, 45])
def test_many_states(states):
    for chain in ("dense", "left-right"):
        model = hostile_model(rng := np.random.default_rng(states), states, chain, "diagonal")
        reference.assert_agrees(model, [hostile_rows(rng, model, n) for n in (150, 3, 60)])


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_a_gap_changes_no_bit_of_the_rows_beside_it(covariance):
    """Or boundaries near a gap would disagree, however long the warmup."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(64, 30))
    emission = mk.Gaussian.start(mk.Sequences([x]), 1, covariance=covariance)
    gappy = np.where(np.arange(64)[:, None] % 8 == np.arange(30) * 9, np.nan, x)
    whole = ~np.isnan(gappy).any(1)
    assert np.array_equal(emission.log_density(gappy)[whole], emission.log_density(x)[whole])
