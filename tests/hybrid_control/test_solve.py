import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from markovia.hybrid_control import Costs, QuadraticCosts, forward, solve
from tests.hybrid_control.reference import batches, one_programme, quadratic, scattered, violation

UNIT = QuadraticCosts(1, 1)
SEVEN = [0, 0.2, 0.4, 0.6, 1.9, 4, 4.7]
both_methods = pytest.mark.parametrize("method", ["forward", "improved"])

# arrivals, alpha, beta, due, cost, departures, the improved algorithm's subproblems
CASES = {
    "one job": ([0], [2], [1], [0], 3, [1], [(0, 0)]),
    "critical jobs": (
        *(SEVEN, [1] * 7, [1] * 7, SEVEN, 17.3718195932),
        [0.39351131, 0.81344251, 1.28781285, 1.9, 2.69370053, 4.7, 5.49370053],
        [(0, 0), (0, 3), (0, 4), (5, 5), (5, 6)],
    ),
    "rejected jump": (
        *([0, 0.1, 1], [4, 0.1, 1], [1, 50, 1], [0, 0.1, 1], 19.9049900444),
        [0.35450572, 0.41119293, 1.79370053],
        [(0, 0), (0, 2), (0, 1), (2, 2)],
    ),
    "due times": (
        *([0, 1, 2, 6], [1, 2, 1, 1], [1, 1, 2, 1], [2, 2.5, 3, 8], 4.7915675739),
        [1.43903715, 2.55538938, 3.37351139, 8.11208494],
        [(0, 0), (0, 2), (3, 3)],
    ),
}


def random_problem(rng, n_jobs, decades):
    gaps = rng.exponential(10 ** rng.uniform(-2, 0.5), n_jobs) * (rng.random(n_jobs) < 0.8)
    arrivals = np.cumsum(gaps)
    alpha, beta = 10 ** rng.uniform(-decades, decades, (2, n_jobs))
    return arrivals, (alpha, beta, arrivals + rng.integers(2) * rng.normal(size=n_jobs))


@both_methods
@pytest.mark.parametrize("make_costs", [QuadraticCosts, quadratic])
@pytest.mark.parametrize("case", CASES)
def test_known_schedules(case, make_costs, method):
    arrivals, *parameters, cost, departures, subproblems = CASES[case]
    schedule = solve(arrivals, make_costs(*parameters), method=method)
    assert schedule.cost == pytest.approx(cost, abs=1e-9)
    assert_allclose(schedule.departures, departures, atol=1e-8, rtol=0)
    if method == "improved":
        assert_array_equal(schedule.subproblems, subproblems)
    else:
        assert schedule.n_subproblems == len(arrivals)


def test_structure_of_a_schedule():
    schedule = solve(SEVEN, UNIT)
    assert schedule.busy_periods.tolist() == [[0, 4], [5, 6]]
    assert schedule.blocks.tolist() == [[0, 3], [4, 4], [5, 5], [6, 6]]
    assert schedule.critical_jobs.tolist() == [3, 5]
    assert schedule.departures[[3, 5]].tolist() == [1.9, 4.7]


@pytest.mark.parametrize("nudge", [-1e-13, 0, 1e-13])
def test_a_job_that_meets_the_next_by_chance_is_critical(nudge):
    schedule = solve([0, 1 + nudge], QuadraticCosts(2, 1))
    assert schedule.critical_jobs.tolist() == [0]
    assert schedule.busy_periods.tolist() == [[0, 1]]


def test_the_guard_is_needed(monkeypatch):
    monkeypatch.setattr(forward, "passes_guard", lambda *_: True)
    arrivals, *parameters = CASES["rejected jump"][:4]
    assert solve(arrivals, quadratic(*parameters)).cost == pytest.approx(48.4823335011, abs=1e-9)


@both_methods
@pytest.mark.parametrize(
    ("arrivals", "cost", "n_periods", "n_critical", "n_improved"),
    [
        (scattered(100), 250.67519289, 23, 16, 78),
        (scattered(1000), 2517.85058927, 205, 178, 778),
        (batches(200), 1754.25869149, 10, 0, 20),
    ],
)
def test_workloads(arrivals, cost, n_periods, n_critical, n_improved, method):
    schedule = solve(arrivals, UNIT, method=method)
    assert schedule.cost == pytest.approx(cost, abs=1e-8)
    assert (len(schedule.busy_periods), len(schedule.critical_jobs)) == (n_periods, n_critical)
    assert schedule.n_subproblems == (n_improved if method == "improved" else len(arrivals))


@both_methods
def test_agrees_with_one_convex_programme(method):
    rng = np.random.default_rng(0)
    for _ in range(60):
        arrivals, parameters = random_problem(rng, 8, decades=1)
        cost, departures = one_programme(arrivals, quadratic(*parameters))
        schedule = solve(arrivals, QuadraticCosts(*parameters), method=method)
        assert schedule.cost == pytest.approx(cost, rel=1e-8)
        assert_allclose(schedule.departures, departures, atol=1e-5)


@both_methods
@pytest.mark.parametrize("decades", [0, 1, 3])
def test_meets_the_optimality_conditions(decades, method):
    rng = np.random.default_rng(decades)
    for _ in range(60):
        arrivals, parameters = random_problem(rng, rng.integers(1, 400), decades)
        schedule = solve(arrivals, QuadraticCosts(*parameters), method=method)
        assert violation(arrivals, quadratic(*parameters), schedule) < 1e-9


def test_the_optimality_conditions_catch_a_wrong_schedule():
    costs = quadratic([1.01] * 7, [1] * 7, SEVEN)
    assert violation(np.array(SEVEN), costs, solve(SEVEN, UNIT)) > 1e-3


def test_methods_agree_when_prices_differ_wildly():
    rng = np.random.default_rng(1)
    for _ in range(30):
        arrivals, parameters = random_problem(rng, 150, decades=12)
        costs = QuadraticCosts(*parameters)
        plain = solve(arrivals, costs, method="forward")
        assert_allclose(solve(arrivals, costs).services, plain.services, rtol=1e-6)


def test_no_jump_is_rejected_when_jobs_are_alike():
    rng = np.random.default_rng(2)
    for _ in range(150):
        arrivals, (*_, due) = random_problem(rng, 8, decades=0)
        lasts = solve(arrivals, QuadraticCosts(1, 1, np.sort(due))).subproblems[:, 1]
        assert (np.diff(lasts) > 0).all()


def slow_first_job(n_jobs):
    """On its own the first job would outlast every arrival, but the rest hurry it."""
    arrivals = np.append(np.zeros(n_jobs - 1), 1e5)
    return arrivals, np.append(1e16, np.ones(n_jobs - 1)), np.append(1, np.full(n_jobs - 1, 99))


@pytest.mark.parametrize(
    ("arrivals", "alpha", "beta", "slack"),
    [
        (np.zeros(20_000), 1, 1, 0),
        (np.arange(20_000.0), 1, 1, 1.5),
        (*slow_first_job(20_000), 0),
    ],
    ids=["all at once", "always one job waiting", "after a rejected jump"],
)
def test_a_long_block_takes_few_subproblems(arrivals, alpha, beta, slack):
    parameters = np.broadcast_arrays(alpha, beta, arrivals + slack)
    schedule = solve(arrivals, QuadraticCosts(*parameters))
    assert np.diff(schedule.blocks).max() > 19_000
    assert schedule.n_subproblems < 200
    assert violation(arrivals, quadratic(*parameters), schedule) < 1e-9


def test_a_guess_that_is_far_too_long_is_mended_for_all_jobs_at_once():
    arrivals, alpha, beta = slow_first_job(2000)
    costs, sizes = quadratic(alpha, beta, arrivals), []
    solve(
        arrivals, Costs(lambda s, i: sizes.append(len(s)) or costs.service(s, i), costs.departure)
    )
    assert 0 < sizes.count(2000) < 150


@pytest.mark.parametrize("make_costs", [QuadraticCosts, quadratic])
def test_large_timestamps_lose_no_digits(make_costs):
    arrivals, ones = np.round(scattered(50) * 64) / 64, np.ones(50)
    late = solve(arrivals + 2.0**40, make_costs(ones, ones, arrivals + 2.0**40))
    assert_allclose(late.services, solve(arrivals, UNIT).services, rtol=1e-9)


@pytest.mark.parametrize("unit", [1e-30, 1e-6, 1e9, 1e30])
def test_the_unit_of_time_does_not_matter(unit):
    schedule = solve(np.multiply(SEVEN, unit), QuadraticCosts(unit, unit**-2))
    assert_allclose(schedule.services / unit, solve(SEVEN, UNIT).services, rtol=1e-10)


def logarithmic(s, jobs):
    return -np.log(s), -1 / s, s**-2


def inverse_square(s, jobs):
    return s**-2, -2 * s**-3, 6 * s**-4


def linear(x, jobs):
    return 2 * x, 2, 0


def exponential(rate):
    def departure(x, jobs):
        cost = np.exp(rate * (x - np.take(SEVEN, jobs)))
        return cost, rate * cost, rate**2 * cost

    return departure


def rounded_absolute(x, jobs):
    lateness = x - np.take(SEVEN, jobs) - 0.5
    cost = np.hypot(lateness, 0.1)
    return 5 * cost, 5 * lateness / cost, 0.05 / cost**3


@both_methods
@pytest.mark.parametrize("service", [logarithmic, inverse_square])
@pytest.mark.parametrize("departure", [linear, exponential(1), rounded_absolute])
def test_other_costs(service, departure, method):
    arrivals, costs = np.array(SEVEN), Costs(service, departure)
    schedule = solve(arrivals, costs, method=method)
    assert violation(arrivals, costs, schedule) < 1e-10
    assert schedule.cost == pytest.approx(one_programme(arrivals, costs)[0], rel=1e-8)


def test_a_cost_that_overflows_at_the_first_guess():
    costs = Costs(logarithmic, exponential(2000))
    assert violation(np.array(SEVEN), costs, solve(SEVEN, costs)) < 1e-10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solve([0, 2, 1], UNIT), r"arrivals\[2\] is 1.0.*sort"),
        (lambda: solve([0, np.nan], UNIT), r"arrivals\[1\] is nan"),
        (lambda: solve([], UNIT), "one or more"),
        (lambda: solve([[0, 1]], UNIT), r"arrivals has shape \(1, 2\)"),
        (lambda: solve([0], UNIT, method="fast"), "method is 'fast'"),
        (lambda: solve([0], (1, 1)), "costs is a tuple"),
        (lambda: solve([0, 1], QuadraticCosts(1, 1, [1, 2, 3])), r"due has shape \(3,\)"),
        (lambda: solve([0], QuadraticCosts(1, 1, 1e200)), "no minimum.*job 0"),
        (lambda: QuadraticCosts([1, 0], 1), r"alpha\[1\] is 0.0"),
        (lambda: QuadraticCosts(1, -1), "beta is -1.0"),
        (lambda: Costs(logarithmic, 3), "departure is not callable"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("service", "departure", "message"),
    [
        (lambda s, _: 1 / s, linear, "service must return"),
        (lambda s, _: (s**2, 2 * s, 2), linear, "service cost of job 0 does not decrease"),
        (lambda s, _: (1 / s, -0.9 / s**2, 2 / s**3), linear, "service.*first derivative"),
        (logarithmic, lambda x, _: (x**2, x, 1), "departure.*first derivative"),
        (logarithmic, lambda x, _: (np.sqrt(x), 0.5 * x**-0.5, -0.25 * x**-1.5), "not convex"),
        (logarithmic, lambda x, _: (np.nan, 1, 0), "departure cost of job 0 is not finite"),
        (inverse_square, lambda x, _: (0, 0, 0), "job 0"),
    ],
)
def test_bad_costs(service, departure, message):
    with pytest.raises(ValueError, match=message):
        solve([0], Costs(service, departure))


def test_the_plain_algorithm_refuses_a_block_that_is_too_long(monkeypatch):
    monkeypatch.setattr(forward, "MAX_FORWARD_BLOCK", 5)
    with pytest.raises(ValueError, match=r"block at job 5 .* use method='improved'"):
        solve(np.zeros(6), Costs(logarithmic, linear), method="forward")
