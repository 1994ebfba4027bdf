"""The forward algorithm and its improvement: which subproblems to solve, and in what order.

This is plain Python that Numba can compile. It runs as it stands for a user's costs, and
compiled for the built-in ones.
"""

from typing import Any

from markovia.checks import Floats, Integers
from markovia.engine.primitives.compiler import compiled
from markovia.hybrid_control.subproblem import minimise, passes_guard

LONG_BLOCK = 100  # beyond this, solving a block again for each new job would dominate the time
MAX_FORWARD_BLOCK = 10_000
SOLVED, DIVERGED, TOO_LONG = range(3)


def forward(
    costs: Any, gaps: Floats, improved: bool, services: Floats, sojourns: Floats, log: Integers
) -> tuple[int, int, int]:
    """Fill in the optimal `services` and `sojourns`, given the `gaps` to each next arrival.

    Each subproblem Q(k, n) adds the row (k, n) to `log`, which needs room for two a job.
    Returns a status, the number of subproblems, and the number of jobs that were scheduled.
    """
    n_jobs = len(gaps)
    period = 0  # k, the first job of the open busy period
    block = 0  # the first job that is not yet final
    done = 0  # the jobs before this one are optimal among themselves
    rejected = 0  # the end of this busy period's last rejected jump, if any
    reach = n_jobs  # how far a jump may look ahead
    count = 0
    while done < n_jobs:
        stop = done + 1
        if improved and done > period:
            stop = _jump(gaps, sojourns[done - 1], block, done, rejected, reach)
        elif done - block >= MAX_FORWARD_BLOCK:
            return TOO_LONG, count, done
        for job in range(done, stop):
            services[job] = services[done - 1] if done else 1.0
        log[count, 0], log[count, 1] = period, stop - 1
        count += 1

        terms = minimise(costs, block, gaps[block:stop], services[block:stop], sojourns[block:stop])
        if stop == done + 1:
            if len(terms) == 0:
                return DIVERGED, count, done
        elif len(terms) == 0 or not passes_guard(terms, gaps[block:stop], sojourns[block:stop]):
            rejected, reach = stop, LONG_BLOCK
            continue

        # Later jobs never delay an optimal departure. So a job that departs as the next one
        # arrives is final, with all before it, and so is one that departs before then.
        done = stop
        for job in range(block, done - 1):
            if sojourns[job] == gaps[job]:
                block = job + 1
        if sojourns[done - 1] < gaps[done - 1]:
            period, block, rejected = done, done, 0
    return SOLVED, count, done


@compiled
def _jump(gaps: Floats, sojourn: float, block: int, done: int, rejected: int, reach: int) -> int:
    """Where the next subproblem should stop, given the `sojourn` of the last job scheduled.

    The guard makes any answer safe. The usual one takes in every job that is already waiting,
    or after a rejection just the next. A long block doubles, or after a rejection bisects.
    """
    stride = done - block if done - block > LONG_BLOCK else 1
    if rejected:
        return done + max(1, min(stride, (rejected - done) // 2))
    stop = done
    while stop < done + reach and gaps[stop - 1] <= sojourn:  # the last gap is infinite
        sojourn -= gaps[stop - 1]
        stop += 1
    return min(max(stop, done + stride), len(gaps))
