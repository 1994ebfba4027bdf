"""The subproblem Q: the cheapest way to serve some jobs back to back, by Newton's method.

No job but the last may depart before the next arrives, so its sojourn is at least the *gap*
between the two arrivals. Services and sojourns are both kept, and moved by the same steps,
because either would lose digits if it were derived from the other.
"""

from typing import Any

import numpy as np

from markovia.checks import Floats
from markovia.engine.primitives.compiler import compiled, inner

MAX_TRIALS = 5000  # a short service grows by half a step, so this spans the range of a double
TOLERANCE = 1e-10  # on the relative change of a service
NOISE = 1e-6  # a change this small that has stopped shrinking is the costs' own rounding
LONG_STEP = 0.1  # after a larger change, rounding may have put sojourns and services out of step
GUARD_TOLERANCE = 1e-8


def evaluate(costs: Any, first: int, services: Floats, sojourns: Floats) -> Floats:
    """The terms of a user's costs. The compiled solver binds this name to a kernel."""
    return costs(first, services, sojourns)


def minimise(costs: Any, first: int, gaps: Floats, services: Floats, sojourns: Floats) -> Floats:
    """Solve Q in place, from the guess in `services`, for consecutive jobs from `first` on.

    Returns the terms near the minimum, or an empty array if it could not be found.
    """
    for _ in range(40):
        _serve_back_to_back(gaps, services, sojourns)
        terms = evaluate(costs, first, services, sojourns)
        cost, rounding = _total(terms)
        if cost < np.inf:
            break
        for i in range(len(services)):  # a steep ψ overflowed, so start earlier
            services[i] /= 4

    previous, trials = np.inf, 0
    while cost < np.inf and trials < MAX_TRIALS:
        step = _newton_step(terms, gaps, sojourns)
        change, slope, length = _measure(step, terms, services)
        if change < TOLERANCE or previous <= change < NOISE:
            _move(step, 1.0, gaps, services, sojourns)
            return terms
        previous = change
        if length < 0.25:
            step = _newton_step(_regularised(terms, gaps, services, sojourns), gaps, sojourns)
            _, slope, length = _measure(step, terms, services)
        while trials < MAX_TRIALS:
            trials += 1
            new_services, new_sojourns = services.copy(), sojourns.copy()
            _move(step, length, gaps, new_services, new_sojourns)
            if change > LONG_STEP:
                _serve_back_to_back(gaps, new_services, new_sojourns)
            terms = evaluate(costs, first, new_services, new_sojourns)
            new_cost, new_rounding = _total(terms)
            if change < NOISE or new_cost <= cost + 1e-4 * length * slope + rounding:
                _assign(services, new_services)
                _assign(sojourns, new_sojourns)
                cost, rounding = new_cost, new_rounding
                break
            length /= 2
    return np.empty((0, 0))


@compiled
def passes_guard(terms: Floats, gaps: Floats, sojourns: Floats) -> bool:
    """Whether no job at its bound could lower the cost by departing earlier, leaving idle time."""
    for i in range(len(sojourns) - 1):
        hurry, lateness = -terms[1, i], terms[4, i]
        if sojourns[i] == gaps[i] and lateness - hurry > GUARD_TOLERANCE * (hurry + abs(lateness)):
            return False
    return True


@compiled
def _serve_back_to_back(gaps: Floats, services: Floats, sojourns: Floats) -> None:
    """Serve the jobs back to back, lengthening any service that would end too soon."""
    wait = 0.0
    for i in range(len(services)):
        sojourns[i] = wait + services[i]
        if i < len(services) - 1 and sojourns[i] < gaps[i]:
            sojourns[i], services[i] = gaps[i], gaps[i] - wait
        wait = sojourns[i] - gaps[i]


@compiled
def _total(terms: Floats) -> tuple[float, float]:
    """The cost, infinite if any term is not finite, and a bound on its rounding error."""
    cost = size = derivatives = 0.0
    for i in range(terms.shape[1]):
        cost += terms[0, i] + terms[3, i]
        size += abs(terms[0, i]) + abs(terms[3, i])
        derivatives += terms[1, i] + terms[2, i] + terms[4, i] + terms[5, i]
    return cost if abs(cost + derivatives) < np.inf else np.inf, 1e-12 * size


@compiled
def _newton_step(terms: Floats, gaps: Floats, sojourns: Floats) -> Floats:
    """The change of each departure that minimises the cost's quadratic model within the bounds.

    The Hessian is an M-matrix, so lifting one departure only lifts the others. A job that is
    clear of its bound therefore stays clear: hold all the others, and let go of them until none
    pulls away. Sweeps alternate in direction, as each frees whole runs of jobs along its way.
    """
    n = len(sojourns)
    step, floor, held = np.zeros(n), np.empty(n), np.zeros(n)
    for i in range(n):
        floor[i] = gaps[i] - sojourns[i] if i < n - 1 else -np.inf
    direction, changed = 1, False
    _sweep(terms, floor, held, step, direction)
    for i in range(n):
        if step[i] < floor[i]:
            step[i], held[i], changed = floor[i], 1.0, True
    if changed:  # a sweep judges each job by the last solution, so bring that up to date
        _sweep(terms, floor, held, step, direction)
    while changed:
        direction = -direction
        changed = _sweep(terms, floor, held, step, direction)
    return step


@compiled
def _regularised(terms: Floats, gaps: Floats, services: Floats, sojourns: Floats) -> Floats:
    """The terms, with θ'' raised so that the pressure of later jobs would halve a service.

    A service that is far too long looks so flat that the Newton step would take the whole
    backlog out of it. Damped, such steps put one job right at a time; these shorten them all.
    """
    stiff, pressure = terms.copy(), 0.0
    for i in range(len(services) - 1, -1, -1):
        hurry = -terms[1, i]
        pressure += terms[4, i]
        if sojourns[i] - gaps[i] < NOISE * services[i] and i < len(services) - 1:
            pressure = min(pressure, hurry)  # the bound bears the rest
        stiff[2, i] += 2 * max(pressure - hurry, 0.0) / services[i]
    return stiff


@inner
def _sweep(terms: Floats, floor: Floats, held: Floats, step: Floats, direction: int) -> bool:
    """Solve the tridiagonal system around the held jobs, and say whether any was let go.

    Read θ'' as a spring between a departure and the one before, and ψ'' as a spring to the
    ground. Adding springs in series subtracts nothing, so no pivot loses digits.
    """
    n = len(step)
    offset, share = np.empty(n), np.empty(n)  # step[i] = offset[i] + share[i] * step[next]
    stiffness, force = (terms[2, 0] if direction > 0 else 0.0), 0.0
    changed = False
    for place in range(n):
        i = place if direction > 0 else n - 1 - place
        after = terms[2, i + 1] if i < n - 1 else 0.0
        spring = after if direction > 0 else terms[2, i]
        stiffness += terms[5, i]
        force -= terms[4, i] + (terms[1, i] - (terms[1, i + 1] if i < n - 1 else 0.0))
        offset[i], share[i] = force / (stiffness + spring), spring / (stiffness + spring)
        if held[i]:
            neighbour = step[i + direction] if i + direction >= 0 else 0.0
            if offset[i] + share[i] * neighbour > floor[i]:
                held[i], changed = 0.0, True
        if held[i]:
            offset[i], share[i] = floor[i], 0.0
            stiffness, force = spring, spring * floor[i]
        else:
            stiffness, force = share[i] * stiffness, share[i] * force
    neighbour = 0.0
    for place in range(n):
        i = n - 1 - place if direction > 0 else place
        step[i] = neighbour = offset[i] + share[i] * neighbour
    return changed


@compiled
def _measure(step: Floats, terms: Floats, services: Floats) -> tuple[float, float, float]:
    """A step's largest relative change of a service, the cost's slope along it, and the
    fraction of it that leaves every service at least a quarter as long as it was."""
    change = slope = before = 0.0
    length = 1.0
    for i in range(len(step)):
        growth, before = step[i] - before, step[i]
        relative = abs(growth) / services[i]
        if relative > change or relative != relative:
            change = relative
        if length * growth < -0.75 * services[i]:
            length = -0.75 * services[i] / growth
        slope += terms[1, i] * growth + terms[4, i] * step[i]
    return change, slope, length


@compiled
def _move(step: Floats, length: float, gaps: Floats, services: Floats, sojourns: Floats) -> None:
    """Take a fraction of a step. A job that reaches its bound lands exactly on it."""
    before = 0.0
    for i in range(len(step)):
        services[i] += length * (step[i] - before)
        before = step[i]
        if i < len(step) - 1 and length * step[i] <= gaps[i] - sojourns[i]:
            sojourns[i] = gaps[i]
        else:
            sojourns[i] += length * step[i]


@compiled
def _assign(target: Floats, source: Floats) -> None:
    """`target[:] = source`, which Numba takes seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]
