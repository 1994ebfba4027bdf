"""The public solver and its result."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_numbers, check_choice, frozen, require
from markovia.engine.primitives.compiler import variant
from markovia.hybrid_control.costs import Costs, QuadraticCosts, quadratic_terms
from markovia.hybrid_control.forward import DIVERGED, MAX_FORWARD_BLOCK, TOO_LONG, forward
from markovia.hybrid_control.subproblem import minimise

CRITICAL_TOLERANCE = 1e-9  # relative to the job's service


@dataclass(frozen=True, eq=False)
class Schedule:
    """The cheapest way to serve N jobs, which are numbered from 0.

    Attributes
    ----------
    cost : float
        J, the total cost.
    departures, services : (N,) ndarray
        When each job leaves (x), and how long it is served (s).
    busy_periods : (periods, 2) ndarray
        The first and the last job of each run of work without a pause.
    critical_jobs : ndarray
        The jobs that depart just as the next one arrives.
    blocks : (blocks, 2) ndarray
        The first and the last job of each piece into which critical jobs cut the busy periods.
    subproblems : (n_subproblems, 2) ndarray
        The first and the last job of each subproblem solved, rejected jumps included.
    """

    cost: float
    departures: Floats
    services: Floats
    busy_periods: Integers
    critical_jobs: Integers = field(repr=False)
    blocks: Integers = field(repr=False)
    subproblems: Integers = field(repr=False)

    @property
    def n_subproblems(self) -> int:
        """How many convex subproblems were solved."""
        return len(self.subproblems)


def solve(
    arrivals: ArrayLike, costs: QuadraticCosts | Costs, *, method: str = "improved"
) -> Schedule:
    """Choose the service times s that minimise Σ θ(s[i]) + ψ(x[i]) in a first-come queue.

    Job i departs at x[i] = max(x[i-1], arrivals[i]) + s[i].

    Parameters
    ----------
    arrivals : (N,) array_like
        Arrival times in ascending order. Jobs may arrive together.
    costs : QuadraticCosts or Costs
        The costs θ and ψ.
    method : {"improved", "forward"}
        Both find the optimum. "forward" solves exactly N subproblems, and refuses a block of
        more than 10,000 jobs. "improved" takes in all the waiting jobs at once when it can.
    """
    check_choice("method", method, ("improved", "forward"))
    arrivals = as_numbers("arrivals", arrivals)
    if arrivals.ndim != 1 or not arrivals.size:
        raise ValueError(f"arrivals has shape {arrivals.shape}; give a list of one or more times")
    in_order = np.append(True, arrivals[1:] >= arrivals[:-1])
    require("arrivals", arrivals, in_order, "the job before it comes later, so sort the jobs")

    with np.errstate(all="ignore"):  # the solver backs away from a cost that overflows
        gaps = np.append(np.diff(arrivals), np.inf)
        services, sojourns, subproblems, cost = _run(arrivals, gaps, costs, method == "improved")

    critical = np.flatnonzero(np.abs(sojourns - gaps) <= CRITICAL_TOLERANCE * services)
    departures = arrivals + sojourns
    departures[critical] = arrivals[critical + 1]
    sojourns[critical] = gaps[critical]
    return Schedule(
        cost=cost,
        departures=frozen(departures),
        services=frozen(services),
        busy_periods=_spans(np.flatnonzero(sojourns < gaps)),
        critical_jobs=frozen(critical),
        blocks=_spans(np.flatnonzero(sojourns <= gaps)),
        subproblems=frozen(subproblems),
    )


def _run(
    arrivals: Floats, gaps: Floats, costs: QuadraticCosts | Costs, improved: bool
) -> tuple[Floats, Floats, Integers, float]:
    """The optimal services and sojourns, the subproblems solved, and the total cost."""
    source: Any
    if isinstance(costs, QuadraticCosts):
        solver = variant(forward, minimise=variant(minimise, evaluate=quadratic_terms))
        source = costs.table(arrivals)
        terms = partial(quadratic_terms, source)
    elif isinstance(costs, Costs):
        solver = forward
        source = terms = partial(costs.terms, arrivals)
    else:
        raise ValueError(
            f"costs is a {type(costs).__name__}; "
            "give QuadraticCosts(alpha, beta, due) or Costs(service, departure)"
        )

    services, sojourns = np.empty_like(gaps), np.empty_like(gaps)
    log = np.empty((2 * len(gaps), 2), np.int64)
    status, count, done = solver(source, gaps, improved, services, sojourns, log)
    if status == TOO_LONG:
        raise ValueError(
            f"method is 'forward', whose time is quadratic in the length of a block, and the "
            f"block at job {done} has over {MAX_FORWARD_BLOCK:,} jobs; use method='improved'"
        )
    if isinstance(costs, Costs):
        costs.check(services[: done + 1], arrivals[: done + 1] + sojourns[: done + 1])
    if status == DIVERGED:
        raise ValueError(
            f"costs have no minimum that could be found at job {done}; they must be convex, grow "
            "without bound for short services and late departures, and use units that keep "
            "them well inside the range of a float"
        )
    theta, _, _, psi, _, _ = terms(0, services, sojourns)
    return services, sojourns, log[:count].copy(), float(theta.sum() + psi.sum())


def _spans(lasts: Integers) -> Integers:
    """Rows of the first and the last job of consecutive runs."""
    return frozen(np.column_stack((np.append(0, lasts[:-1] + 1), lasts)))
