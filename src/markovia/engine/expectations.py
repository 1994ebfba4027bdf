"""The E-step: from one or more passes to expected counts."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.engine import records as r
from markovia.engine.graph import reachable
from markovia.engine.operands import Operands
from markovia.engine.request import Answer, Request

FAINT = 1e10  # a state is faint if its count is below this many times the bound on underflow
_FAINT_POWER = -600  # of two: far from underflow, yet nothing beside a count that is not faint


class Expectations(NamedTuple):
    """Each count is also the gradient of the log-likelihood by the matching log probability."""

    log_likelihood: float
    start_counts: Floats  # (K,)
    end_counts: Floats  # (K,), or zeros for a model without end weights
    transition_counts: Floats  # (K, K)
    state_counts: Floats  # (K,) the expected number of rows in each state
    emission: Any  # its statistics, if they were asked for
    transition: Any  # likewise; those of a constant transition are its counts
    initial: Any  # likewise

    @classmethod
    def of(cls, answer: Answer) -> "Expectations":
        """From one pass."""
        sums, counts = answer.statistics, answer.statistics.counts
        transitions = counts[: -r.COUNT_ROWS]
        own = sums.transition if sums.transition.size else transitions
        starts, ends, states = counts[r.START_COUNTS], counts[r.END_COUNTS], counts[r.STATE_COUNTS]
        initial = answer.first_posteriors if answer.first_posteriors.size else starts
        return cls(answer.total, starts, ends, transitions, states, sums.emission, own, initial)


def for_m_step(
    run: Callable[[Request], Answer], request: Request, operands: Operands
) -> Expectations:
    """Expectations in which the sums of a state too faint for a double are exact up to a factor.

    An M-step takes ratios of one state's sums, so it can still move such a state. They are no
    gradient, and beside a prior they count for nothing. The start and state counts stay true.
    """
    answer = run(request)
    found = Expectations.of(answer)
    least = FAINT * answer.statistics.counts[r.UNDERFLOW_BOUND, 0]
    if min(found.state_counts.tolist()) >= least:
        return found
    if not (reachable(operands.initial, operands.transition) & (found.state_counts < least)).any():
        return found
    peaks = run(Request(r.Job.EXPECT, exact=True)).statistics.counts[r.PEAKS]
    if len(emitted := operands.emission_of_state):  # states that share their sums scale alike
        peaks = np.array([peaks[emitted == own].max() for own in emitted])
    log2_scale = np.where(peaks > -math.inf, np.maximum(_FAINT_POWER - peaks, 0), 0)
    scaled = Expectations.of(run(request._replace(exact=True, log2_scale=log2_scale)))
    starts, initial = (
        sums * np.exp2(-log2_scale) for sums in (scaled.start_counts, scaled.initial)
    )
    return scaled._replace(start_counts=starts, initial=initial, state_counts=found.state_counts)
