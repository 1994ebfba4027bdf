"""What a job costs: θ(s) for serving it in time s, and ψ(x) for letting it depart at time x.

The solver sees costs as *terms*, an array (6, jobs) whose rows are θ, θ', θ'', ψ, ψ' and ψ''.
It knows a departure by its *sojourn* x - a, which keeps its digits beside large timestamps.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_numbers, require
from markovia.engine.primitives.compiler import compiled

CostFunction = Callable[[Floats, Integers], tuple[ArrayLike, ArrayLike, ArrayLike]]


class QuadraticCosts:
    """The costs θ(s) = alpha / s and ψ(x) = beta (x - due)², which are solved in compiled code.

    Parameters
    ----------
    alpha : float or (N,) array_like
        The price of hurrying a job. Positive.
    beta : float or (N,) array_like
        The price of missing the due time, early or late. Positive.
    due : float or (N,) array_like, optional
        Due times, on the clock of the arrivals. By default a job is due when it arrives.
    """

    def __init__(self, alpha: ArrayLike, beta: ArrayLike, due: ArrayLike | None = None) -> None:
        self.alpha = as_numbers("alpha", alpha)
        self.beta = as_numbers("beta", beta)
        self.due = None if due is None else as_numbers("due", due)
        require("alpha", self.alpha, self.alpha > 0, "use a positive price")
        require("beta", self.beta, self.beta > 0, "use a positive price")

    def __repr__(self) -> str:
        return f"QuadraticCosts(alpha={self.alpha}, beta={self.beta}, due={self.due})"

    def table(self, arrivals: Floats) -> Floats:
        """Rows of alpha, beta and the time from arrival until due: (3, N)."""
        due = arrivals if self.due is None else self.due
        for name, value in {"alpha": self.alpha, "beta": self.beta, "due": due}.items():
            if value.shape not in ((), (1,), arrivals.shape):
                raise ValueError(
                    f"{name} has shape {value.shape}; give one number for all jobs, "
                    f"or one for each of the {len(arrivals)} arrivals"
                )
        return np.array(np.broadcast_arrays(self.alpha, self.beta, due - arrivals))


@compiled
def quadratic_terms(table: Floats, first: int, services: Floats, sojourns: Floats) -> Floats:
    """The terms of consecutive jobs from `first` on, given `QuadraticCosts.table`."""
    terms = np.empty((6, len(services)))
    for i in range(len(services)):
        alpha, beta = table[0, first + i], table[1, first + i]
        rate, lateness = 1 / services[i], sojourns[i] - table[2, first + i]
        terms[0, i] = alpha * rate
        terms[1, i] = -terms[0, i] * rate
        terms[2, i] = -2 * terms[1, i] * rate
        terms[3, i] = beta * lateness * lateness
        terms[4, i] = 2 * beta * lateness
        terms[5, i] = 2 * beta
    return terms


@dataclass(frozen=True)
class Costs:
    """Costs of your own, as NumPy functions.

    Each function takes an array of times and the array of their jobs' indices. It returns the
    cost, its first derivative and its second, each an array of that length or one number.

    Parameters
    ----------
    service : callable
        θ(s, jobs): smooth, decreasing, strictly convex, and unbounded as s falls to 0.
    departure : callable
        ψ(x, jobs): smooth, convex, and unbounded as x grows.
    """

    service: CostFunction
    departure: CostFunction

    def __post_init__(self) -> None:
        for name in ("service", "departure"):
            if not callable(getattr(self, name)):
                raise ValueError(f"{name} is not callable; give a function of (times, jobs)")

    def terms(self, arrivals: Floats, first: int, services: Floats, sojourns: Floats) -> Floats:
        """The terms of consecutive jobs from `first` on: (6, len(services))."""
        jobs = np.arange(first, first + len(services))
        arrived = arrivals[jobs]
        departures = arrived + sojourns
        service = self._call("service", services, jobs)
        departure = self._call("departure", departures, jobs)
        # A Taylor step gives back what adding a large timestamp rounded away.
        departure[:2] += departure[1:] * (sojourns - (departures - arrived))
        return np.concatenate((service, departure))

    def check(self, services: Floats, departures: Floats) -> None:
        """Refuse costs that lack the required properties at these times of the first jobs."""
        jobs = np.arange(len(services))
        for name, times in {"service": services, "departure": departures}.items():
            step = np.maximum(1e-3 * services, 4 * np.spacing(np.abs(times)))
            early, late = times - step, times + step
            before, here, after = (self._call(name, t, jobs) for t in (early, times, late))
            # A convex function's chord is no flatter than its start and no steeper than its end.
            chord = (after[0] - before[0]) / (late - early)
            rounding = 1e-13 * np.abs(here[0]).max() / step + 1e-6 * np.abs(here[1]).max()
            too_flat, too_steep = chord < before[1] - rounding, chord > after[1] + rounding
            faults = {
                "is not finite": ~np.isfinite(here).all(0),
                "does not decrease": (here[1] >= 0) & (name == "service"),
                "is not strictly convex": (here[2] <= 0) & (name == "service"),
                "is not convex": here[2] < 0,
                "disagrees with its first derivative": too_flat | too_steep,
            }
            for fault, found in faults.items():
                if found.any():
                    job = found.argmax()
                    raise ValueError(
                        f"the {name} cost of job {job} {fault} at {times[job]:.9g}, where "
                        f"{name} returns {here[:, job].tolist()}; correct the function"
                    )

    def _call(self, name: str, times: Floats, jobs: Integers) -> Floats:
        returned = getattr(self, name)(times.copy(), jobs)
        rows = np.empty((3, len(times)))
        try:
            rows[0], rows[1], rows[2] = returned
        except (TypeError, ValueError):
            raise ValueError(
                f"{name} must return (cost, first derivative, second derivative), "
                "each one number or an array as long as its arguments"
            ) from None
        return rows
