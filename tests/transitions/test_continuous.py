"""The continuous-time transition, against mpmath, plain formulas and a NumPy twin."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad_vec
from scipy.linalg import expm

import markovia as mk
from tests.transitions.continuous import Continuous

RATES = np.array([[0, 0.3, 0.1], [0.2, 0, 0.4], [0.5, 0.05, 0]])
ILLNESS = np.array([[0, 0.3, 0.1], [0.2, 0, 0.4], [0, 0, 0]])
SLOPES = np.array([[0, 0.5, -0.3], [0.2, 0, 0.4], [0, 0, 0]])[..., None]
START, EMISSION = [0.5, 0.3, 0.2], mk.Gaussian([0, 2, 4], variances=[1, 1, 1])
MODEL = mk.HMM(START, mk.ContinuousTransition(RATES), EMISSION)


def generator(rates):
    return rates - np.diag(rates.sum(1))


def visits(model, subjects, each, gap=1.0):
    """A frame of y, t and id, with a covariate x that changes at every row."""
    rng = np.random.default_rng(0)
    times, x = rng.exponential(gap, (subjects, each)).cumsum(1), rng.normal(size=(subjects, each))
    y = [
        model.sample(times=t, covariates={"x": own} if model.covariates else None, rng=rng)[0]
        for t, own in zip(times, x, strict=True)
    ]
    ids = np.arange(subjects).repeat(each)
    return pd.DataFrame({"y": np.ravel(y), "t": times.ravel(), "x": x.ravel(), "id": ids})


def sequences(frame, covariates=None):
    return mk.Sequences.from_frame(frame, "y", "id", "t", covariates=covariates)


def exact_logs(rates, interval):
    with mpmath.workdps(180):
        matrix = mpmath.matrix(rates.tolist())
        for i in range(len(rates)):
            matrix[i, i] = -sum(matrix[i, :])
        found = mpmath.expm(matrix * interval).tolist()
        return np.array(
            [[float(mpmath.log(p)) if p > 0 else -np.inf for p in row] for row in found]
        )


@pytest.mark.parametrize("interval", [1e-30, 1e-8, 0.7, 45.0, 1e4, 1e12])
@pytest.mark.parametrize(
    "rates",
    [
        RATES,
        np.eye(6, k=1),  # one eigenvalue five times, with one eigenvector
        np.eye(3, k=1) * [0, 1, 1 + 1e-9],
        np.roll(np.eye(4), 1, 1),  # complex eigenvalues
        np.array([[0, 1e8, 0], [1e7, 0, 1e-7], [1e-9, 0, 0]]),
        np.array([[0, 1e6, 0], [0, 0, 1e-6], [0, 0, 0]]),
    ],
    ids=["plain", "repeated", "nearly repeated", "cycle", "stiff", "stiff and absorbing"],
)
def test_every_entry_is_accurate_however_small(rates, interval):
    found = mk.ContinuousTransition(rates).log_matrices([[interval]])[0]
    assert_allclose(found, exact_logs(rates, interval), rtol=1e-12, atol=1e-12)


def test_equal_intervals_are_a_plain_model():
    y = MODEL.sample(3000, rng=0)[0]
    plain = mk.HMM(START, expm(0.5 * generator(RATES)), EMISSION)
    data = mk.Sequences([y], time=[np.arange(3000) / 2])
    assert MODEL.log_likelihood(data) == pytest.approx(plain.log_likelihood(y), rel=1e-12)
    assert_allclose(MODEL.smooth(data), plain.smooth(y), atol=1e-10)
    assert (MODEL.viterbi(data).states == plain.viterbi(y).states).all()


@pytest.mark.parametrize("gap", [1, 30])
def test_em_matches_a_numpy_twin(gap):
    frame = visits(MODEL, 30, 8, gap)
    gaps = sequences(frame.assign(x=frame.groupby("id").t.diff().fillna(1)), "x")
    twin = mk.baum_welch(mk.HMM(START, Continuous(RATES), EMISSION), gaps, max_iter=4, tol=0)
    ours = mk.baum_welch(MODEL, sequences(frame), max_iter=4, tol=0)
    assert_allclose(ours.history, twin.history, rtol=1e-9)
    assert_allclose(ours.model.transition.rates, generator(twin.model.transition.rates), rtol=1e-7)


def test_exact_deaths_censoring_ties_and_the_covariates_that_start_an_interval():
    seen = mk.Observed(["well", "ill", "dead"], censored={"alive": ["well", "ill"]})
    chain = mk.ContinuousTransition(ILLNESS, ["dead"], coefficients=SLOPES, covariates="x")
    model = mk.HMM([1, 0, 0], chain, seen)
    y = ["well", "ill", "ill", "alive", "dead", "dead"]
    frame = pd.DataFrame({"y": y, "t": [0, 1.5, 1.5, 2, 50, 51], "x": [1, 0, 2, -1, 3, 0], "id": 0})
    q = {x: generator(ILLNESS * np.exp(x * SLOPES[..., 0])) for x in frame.x}
    dying = (expm(48 * q[-1]) @ q[-1])[:2, 2]
    expected = np.log(expm(1.5 * q[1])[0, 1] * expm(0.5 * q[2])[1, :2] @ dying)
    assert model.states == ("well", "ill", "dead")
    assert model.log_likelihood(sequences(frame, "x")) == pytest.approx(expected, rel=1e-10)
    missing = frame.assign(y=frame.y.mask(frame.y == "alive"))  # which is no death either
    assert model.log_likelihood(sequences(missing, "x")) == pytest.approx(expected, rel=1e-10)


def test_with_all_times_exact_a_rate_is_jumps_over_time_even_after_a_very_long_stay():
    rng = np.random.default_rng(0)
    states, stays = rng.integers(3, size=4000), rng.exponential(0.01, 3999)
    stays[7] = 1e5
    data = mk.Sequences([states], time=[np.append(0, stays.cumsum())])
    fit = mk.fit(
        data, mk.Observed, transition=mk.ContinuousTransition.family(exact="all"), pseudocount=0
    )
    jumps = np.bincount(3 * states[:-1] + states[1:]).reshape(3, 3) * (1 - np.eye(3))
    rates = jumps / np.bincount(states[:-1], stays)[:, None]
    assert_allclose(fit.model.transition.rates, generator(rates), rtol=1e-6)
    expected = np.log(1 / 3) + (jumps * (np.log(rates + np.eye(3)) - 1)).sum()
    assert fit.log_likelihood == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("exact", "gap"), [((), 1), ((), 40), ([2], 1), ([2], 40), ("all", 9)])
def test_the_gradient_is_that_of_the_likelihood(exact, gap):
    def model(slopes):
        chain = mk.ContinuousTransition(ILLNESS, exact, coefficients=slopes, covariates="x")
        return mk.HMM(START, chain, EMISSION)

    data, chain = sequences(visits(model(SLOPES), 9, 5, gap), "x"), model(SLOPES).transition
    sums = mk.datasets.prepare(model(SLOPES), data).expect(model(SLOPES), True, False).transition
    for i, j in np.argwhere(ILLNESS):
        step = 1e-5 * np.eye(9)[3 * i + j].reshape(3, 3, 1)
        rise = model(SLOPES + step).log_likelihood(data) - model(SLOPES - step).log_likelihood(data)
        assert chain._moments(sums).gradient[i, j, 1] == pytest.approx(rise / 2e-5, 1e-5, 1e-6)


def test_a_formula_recovers_its_effects_whatever_the_units():
    chain = mk.ContinuousTransition(RATES, coefficients=SLOPES, covariates="x")
    frame = visits(mk.HMM(START, chain, mk.Observed()), 20, 150)
    family = mk.ContinuousTransition.family("~ x")
    fit = mk.fit(sequences(frame, "x"), mk.Observed, transition=family, restarts=0)
    errors = fit.standard_errors()["transition.coefficients"]
    assert (np.abs(fit.model.transition.coefficients - SLOPES) <= 3 * errors).all()
    assert (np.diff(fit.history) > -1e-2).all()
    assert fit.hazard_ratios()["entry"][0] == "0 -> 1, x"
    assert "transition.rates" in fit.summary()
    other = sequences(frame.assign(x=2000 + 10 * frame.x, t=1e6 * frame.t), "x")
    again = mk.fit(other, mk.Observed, transition=family, restarts=0)
    assert again.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-3)


def test_shared_terms_offsets_and_fixed_rates():
    frame = visits(MODEL, 40, 10).assign(double=np.log(2))
    plain = mk.fit(sequences(frame), start=MODEL, fixed=["emission"], pseudocount=0)
    data = sequences(frame, ["x", "double"])
    chain = mk.ContinuousTransition.family("~ shared(x) + offset(double)").start(data, 3)
    fixed = ["emission", "transition.shared"]
    fit = mk.fit(data, start=mk.HMM(START, chain, EMISSION), fixed=fixed, pseudocount=0)
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    at = fit.model.transition.rates_at({"x": 5, "double": np.log(2)})
    assert_allclose(at, 2 * fit.model.transition.rates)
    held = mk.baum_welch(
        MODEL, sequences(frame), max_iter=3, fixed={"transition.rates": RATES > 0.35}
    )
    changed = ~np.isclose(held.model.transition.rates, RATES)
    assert (changed == (RATES <= 0.35)).all()


def test_dates_count_in_the_unit():
    frame = visits(MODEL, 5, 6)
    dates = pd.Timestamp("2020-03-01", tz="Europe/Paris") + pd.to_timedelta(frame.t * 7, "D")
    weekly = mk.HMM(START, mk.ContinuousTransition(RATES, unit="1w"), EMISSION)
    data = sequences(frame.assign(t=dates))
    assert weekly.log_likelihood(data) == pytest.approx(MODEL.log_likelihood(sequences(frame)))
    found = weekly.transition.probabilities(pd.Timedelta(days=14))
    assert_allclose(found, expm(2 * generator(RATES)))
    assert mk.ContinuousTransition.family().start(data, 3).unit == "1d"
    with pytest.raises(ValueError, match="the rates have no unit"):
        MODEL.log_likelihood(data)


def test_what_follows_from_the_rates():
    chain, q = mk.ContinuousTransition(generator(ILLNESS), exact=[2]), generator(ILLNESS)
    model, fundamental = mk.HMM(START, chain, EMISSION), np.linalg.inv(-q[:2, :2])
    assert_allclose(model.transition.probabilities([0, 3]), [np.eye(3), expm(3 * q)], atol=1e-14)
    assert_allclose(chain.total_time(7), quad_vec(lambda t: expm(t * q), 0, 7)[0], atol=1e-12)
    assert_allclose(chain.total_time()[:2], np.column_stack([fundamental, [np.inf] * 2]))
    assert_allclose(model.mean_stays(), [1 / 0.4, 1 / 0.6, np.inf])
    assert_allclose(model.time_to(2), [*fundamental.sum(1), 0])
    assert_allclose(MODEL.stationary() @ generator(RATES), 0, atol=1e-14)


def test_without_a_topology_an_exact_state_is_never_left():
    data = mk.Sequences(["aabad", "abd", "bad"], time=[range(5), [0, 2, 2.5], [0, 1, 4]])
    family = mk.ContinuousTransition.family(exact=["d"])
    chain = mk.fit(data, mk.Observed, transition=family, max_iter=5).model.transition
    assert (chain.free == (ILLNESS > 0)).all()


def test_a_round_trip_keeps_the_formula_and_the_exact_states(tmp_path):
    frame = visits(MODEL, 5, 6).assign(x=["a", "b", "c"] * 10)
    data = sequences(frame, "x")
    family = mk.ContinuousTransition.family("~ x", exact=[1], unit="1y")
    model = mk.HMM(START, family.start(data, 3), EMISSION, states=[2, 3, 1])
    model = mk.fit(data, start=model, fixed=["emission"], max_iter=2).model
    mk.save(model, tmp_path / "model.json")
    loaded = mk.load(tmp_path / "model.json")
    assert loaded.log_likelihood(frame) == pytest.approx(model.log_likelihood(data), rel=1e-12)
    assert (loaded.transition.exact, loaded.transition.unit) == ([1], "1y")
    assert not loaded.transition.rates[2].any()


def test_uneven_times_in_discrete_time_get_a_note():
    frame = visits(MODEL, 10, 8)
    with pytest.warns(mk.FitWarning, match="unevenly spaced.*ContinuousTransition"):
        mk.fit(sequences(frame), mk.Gaussian, 1)
    weekdays = frame.assign(t=pd.bdate_range("2024-01-01", periods=80))
    assert not mk.fit(sequences(weekdays), mk.Gaussian, 1).notes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.ContinuousTransition([[0, -1], [1, 0]]), "cannot be negative"),
        (lambda: mk.ContinuousTransition([[0.9, 0.1], [0.2, 0.8]]), "minus the rest of its row"),
        (lambda: mk.ContinuousTransition([[0, 1]]), r"give \(states, states\)"),
        (lambda: mk.ContinuousTransition(np.zeros((65, 65))), "at most 64"),
        (lambda: mk.ContinuousTransition(RATES, unit="often"), "length of time"),
        (lambda: mk.HMM(START, mk.ContinuousTransition(RATES, ["x"]), EMISSION), "choose from"),
        (lambda: mk.HMM(START, mk.ContinuousTransition(RATES, [2]), EMISSION), "come back unseen"),
        (lambda: MODEL.log_likelihood([1.0, 2.0]), "needs the time of each row"),
        (lambda: MODEL.transition.probabilities(-1), "cannot be negative"),
        (lambda: mk.Sequences([[1, 2]], time=[[2, 1]]), "goes from 2 to 1 at row 1"),
        (lambda: mk.Sequences([[1, 2]], time=[[1, np.nan]]), "give every row a time"),
        (lambda: mk.Sequences([[1, 2]], time=[1, 2]), "a list of times for each sequence"),
        (lambda: mk.Observed("ab", censored={"?": "z"}), "censored has"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
