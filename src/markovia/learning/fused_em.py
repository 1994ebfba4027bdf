"""Plain updates in one compiled call, for data so small that Python would take longer than they."""

import math
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.emissions.sources import is_compiled
from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.expectations import FAINT, Expectations
from markovia.engine.plan import INTERRUPT_CYCLES
from markovia.engine.prepared import Terms, blank_tally, on_model
from markovia.engine.primitives.compiler import variant
from markovia.learning.learner import EStep, Learner
from markovia.model import HMM
from markovia.simplex import normalise

update: Any = None  # bound to the family's M-step
_MOST_UPDATES = 2**14


class Leg(NamedTuple):
    """How far a sprint came."""

    history: list[float]  # from the model that it started with
    e_step: EStep  # for the last of these


def sprint(learner: Learner, model: HMM, updates: int, tol: float) -> Leg | None:
    """Make up to so many `updates`, until one gains less than `tol` or a pass is not routine.

    None if the model, the rules or the data are not of the simple kind that this serves.
    """
    emission, dataset = model.emission, learner.dataset
    is_plain = learner.learns_emission and not (learner.pseudocounts or learner.stationary)
    if (
        not (is_plain and learner.whole is dataset and is_compiled(emission))
        or learner.partly_fixed
    ):
        return None
    step, bound = (
        not emission._log_prior() and emission._m_step_kernel(learner.held),
        dataset.bind(model),
    )
    if not step or not (order := dataset.runner.standing_order(bound)):
        return None

    history = np.empty(
        min(updates, int(INTERRUPT_CYCLES / order.plan.cycles) + 1, _MOST_UPDATES) + 1
    )
    densities, statistics, table, is_log = bound.source.emitter(needs_logs=False, learns=True)
    chain, table = (model.initial.copy(), model.transition.copy()), table.copy()
    learns = "initial" not in learner.fixed.parts, "transition" not in learner.fixed.parts
    _, counts, sums, drive_sums = blank_tally(bound, True)
    memory = workspace.borrow(order.plan.tile_bytes[1])
    arguments = (*chain, (densities, statistics, table, is_log), counts, sums)
    count = variant(_sprint, update=step.kernel, normalise=normalise)(
        order.terms, memory.address, arguments, step.settings, learns, history, updates, tol
    )
    workspace.give_back(memory)
    if not count:
        return None

    model = model._with(initial=chain[0], transition=chain[1], emission=emission._of_table(table))
    reached = history[: abs(count)].tolist()
    if count < 0:
        e_step = learner.expect(model)
        return Leg([*reached, e_step.objective], e_step)
    moves, starts, weights = counts[: model.n_states], counts[r.STARTS], counts[r.WEIGHTS]
    found = Expectations(reached[-1], starts, moves, weights, sums, drive_sums)
    return Leg(reached, EStep(model, found, bound.source.unpack(sums), reached[-1]))


def _sprint(
    terms: Terms,
    memory: int,
    arguments: tuple[Any, ...],
    settings: tuple[Any, ...],
    learns: tuple[bool, bool],
    history: Floats,
    updates: int,
    tol: float,
) -> int:
    """Update in place. Returns the entries of `history`, negated if the last model has none."""
    initial, transition, emitter, counts, sums = arguments
    for n in range(len(history)):
        if n:
            update(emitter[2], sums, settings)
            if learns[0]:
                normalise(counts[r.STARTS], initial, initial)
            if learns[1]:
                normalise(counts[: len(initial)], transition, transition)
        job = r.SCORE if n and n == updates else r.EXPECT
        history[n] = on_model(terms, memory, job, *arguments)
        is_routine = history[n] > -math.inf
        for weight in counts[r.WEIGHTS]:
            is_routine &= weight >= FAINT * counts[r.UNDERFLOW_BOUND, 0]
        if not is_routine:
            return -n
        if n and tol and history[n] - history[n - 1] < tol:
            return n + 1
    return len(history)
