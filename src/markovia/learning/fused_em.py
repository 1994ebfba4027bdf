"""Plain updates in one compiled call, for data so small that Python would take longer than they."""

import math
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.emissions.compiled import CompiledEmission
from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.chunks import zero_statistics
from markovia.engine.expectations import FAINT, Expectations
from markovia.engine.plan import INTERRUPT_CYCLES
from markovia.engine.prepared import Handle, clear, on_model
from markovia.engine.primitives.compiler import variant
from markovia.engine.request import Answer, Request
from markovia.initial import ConstantInitial
from markovia.learning.learner import EStep, Learner
from markovia.model import HMM
from markovia.simplex import normalise
from markovia.transitions.constant import ConstantTransition

update: Any = None  # bound to the family's M-step
_MOST_UPDATES = 2**14
_E_STEP = Request(r.Job.EXPECT, emission_statistics=True)
_SCORE, _EXPECT = int(r.Job.SCORE), int(r.Job.EXPECT)


class FusedSteps(NamedTuple):
    """How far `fused_em` came."""

    history: list[float]  # from the model that it started with
    e_step: EStep  # for the last of these


def fused_em(learner: Learner, model: HMM, updates: int, tol: float) -> FusedSteps | None:
    """Make up to so many `updates`, until one gains less than `tol` or a pass is not routine.

    None if the model, the rules or the data are not of the simple kind that this serves.
    """
    emission, dataset = model._emission, learner.sample
    has_rules = learner.pseudocounts or learner.stationary or learner.partly_fixed
    if has_rules or not learner.learns_emission or learner.dataset is not dataset:
        return None
    if model._initial._varies or model.final is not None or model._transition._has_stays:
        return None
    if not isinstance(emission, CompiledEmission) or emission._log_prior():
        return None
    m_step, operands = emission._m_step_kernel(learner.held), dataset.operands(model)
    if not m_step or not (call := dataset.runner.prepared_e_step(operands)):
        return None

    history = np.empty(
        min(updates, int(INTERRUPT_CYCLES / call.plan.cycles) + 1, _MOST_UPDATES) + 1
    )
    kernels = operands.emission.pair(needs_logs=False, with_statistics=True)
    initial, transition, table = model.initial.copy(), model.transition.copy(), kernels.table.copy()
    pair = kernels.values, kernels.statistics, table, kernels.is_log
    learns = "initial" not in learner.fixed.parts, learner.learns_transition
    sums = zero_statistics(_E_STEP, operands)
    memory = workspace.borrow(call.plan.tile_bytes[1])
    arrays = initial, transition, pair, sums.counts, sums.emission
    count = variant(_iterate, update=m_step.kernel, normalise=normalise)(
        call.handle, memory.address, arrays, m_step.settings, learns, history, updates, tol
    )
    workspace.give_back(memory)
    if not count:
        return None

    model = model._with(
        _initial=ConstantInitial(initial),
        _transition=ConstantTransition(transition),
        _emission=emission._of_table(table),
    )
    reached = history[: abs(count)].tolist()
    if count < 0:
        e_step = learner.expect(model)
        return FusedSteps([*reached, e_step.objective], e_step)
    found = Expectations.of(Answer(reached[-1], statistics=sums))
    return FusedSteps(reached, EStep(model, found, reached[-1]))


def _iterate(
    handle: Handle,
    memory: int,
    arrays: tuple[Any, ...],
    settings: tuple[Any, ...],
    learns: tuple[bool, bool],
    history: Floats,
    updates: int,
    tol: float,
) -> int:
    """Update in place. Returns the entries of `history`, negated if the last model has none."""
    initial, transition, pair, counts, sums = arrays
    learns_initial, learns_transition = learns
    for n in range(len(history)):
        job = _SCORE if n and n == updates else _EXPECT
        if n:
            update(r.KernelPair(*pair).table, sums, settings)
            if learns_initial:
                normalise(counts[r.START_COUNTS], initial, initial)
            if learns_transition:
                normalise(counts[: len(initial)], transition, transition)
            if job == _EXPECT:
                clear(counts)
                clear(sums)
        history[n] = on_model(handle, memory, job, *arrays)
        is_routine = history[n] > -math.inf
        for count in counts[r.STATE_COUNTS]:
            is_routine &= count >= FAINT * counts[r.UNDERFLOW_BOUND, 0]
        if not is_routine:
            return -n
        if n and tol and history[n] - history[n - 1] < tol:
            return n + 1
    return len(history)
