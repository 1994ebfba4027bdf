"""Workloads, and two oracles that share nothing with the forward algorithm."""

import numpy as np
from scipy.optimize import minimize

from markovia.hybrid_control import Costs


def scattered(n_jobs):
    """Arrivals with exponential gaps of mean 0.7, taken from the golden-ratio sequence."""
    return np.cumsum(-0.7 * np.log(np.arange(1, n_jobs + 1) * (np.sqrt(5) - 1) / 2 % 1))


def batches(n_jobs):
    """Arrivals in bursts of 20."""
    batch, place = np.divmod(np.arange(n_jobs), 20)
    return 10 * batch + 0.02 * place


def quadratic(alpha, beta, due):
    """The built-in costs, written as a user's own."""
    alpha, beta, due = map(np.asarray, (alpha, beta, due))
    return Costs(
        lambda s, i: (alpha[i] / s, -alpha[i] / s**2, 2 * alpha[i] / s**3),
        lambda x, i: (beta[i] * (x - due[i]) ** 2, 2 * beta[i] * (x - due[i]), 2 * beta[i]),
    )


def one_programme(arrivals, costs):
    """The cost and departures that SLSQP finds over all services and departures at once."""
    n = len(arrivals)
    jobs, eye = np.arange(n), np.eye(n)

    def objective(point):
        service, departure = costs.service(point[:n], jobs), costs.departure(point[n:], jobs)
        gradient = np.ravel(np.broadcast_arrays(service[1], departure[1]))
        return np.sum(service[0] + departure[0]), gradient

    # A service starts no sooner than its job's arrival, and no sooner than the last departure.
    matrix = np.block([[-eye, eye], [-eye[1:], eye[1:] - eye[:-1]]])
    limits = np.append(arrivals, np.zeros(n - 1))
    start = np.maximum.accumulate(arrivals - 0.5 * jobs) + 0.5 * (jobs + 1)
    result = minimize(
        objective,
        np.append(np.full(n, 0.5), start),
        jac=True,
        method="SLSQP",
        bounds=[(1e-6, None)] * n + [(None, None)] * n,
        constraints={"type": "ineq", "fun": lambda p: matrix @ p - limits, "jac": lambda p: matrix},
        options={"ftol": 1e-14, "maxiter": 2000},
    )
    return result.fun, result.x[n:]


def violation(arrivals, costs, schedule):
    """How far a feasible schedule is from the conditions that hold only at the optimum."""
    services, departures = schedule.services, schedule.departures
    starts = np.maximum(arrivals, np.append(-np.inf, departures[:-1]))
    assert (services > 0).all()
    np.testing.assert_allclose(starts + services, departures, rtol=1e-11, atol=1e-11)

    jobs, following = np.arange(len(arrivals)), np.append(arrivals[1:], np.inf)
    hurry = -costs.service(services, jobs)[1]
    surplus = hurry - costs.departure(departures, jobs)[1]
    least = np.where(departures > following, np.append(hurry[1:], 0), 0)
    most = np.where(departures < following, 0, np.append(hurry[1:], 0))
    return np.max(np.abs(surplus - np.clip(surplus, least, most)) / (1 + hurry + most))
