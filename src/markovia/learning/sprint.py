"""Plain updates in one compiled call, for data so small that Python would take longer than they."""

import math
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.emissions.sources import is_compiled
from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.chain import lay_out_all
from markovia.engine.compiler import inner, variant
from markovia.engine.expectations import FAINT, Expectations
from markovia.engine.model import Model
from markovia.engine.orders import Order
from markovia.engine.standing import attempt, clear
from markovia.learning.learner import Learner, Point
from markovia.model import HMM
from markovia.simplex import normalise

update: Any = None  # bound to the family's M-step
_lay_out = inner(lay_out_all)
_CYCLES = 2e8  # in one call, since Ctrl-C cannot reach into it


class Leg(NamedTuple):
    """How far a sprint came."""

    history: list[float]  # from the model that it started with
    point: Point  # for the last of these


def sprint(learner: Learner, model: HMM, updates: int, tol: float) -> Leg | None:
    """Make up to so many `updates`, until one gains less than `tol` or a pass is not routine.

    None if the model, the rules or the data are not of the simple kind that this serves.
    """
    emission, problem = model.emission, learner.problem
    is_plain = not (learner.pseudocount or learner.stationary or learner.driven)
    if not (is_plain and learner.learns_emission and learner.whole is problem):
        return None
    if not is_compiled(emission) or emission._log_prior():
        return None
    step = emission._m_step(learner.held)
    own = Model(model.initial, model.transition, emission._source)  # its layout is overwritten
    if not step or not (fresh := problem.runner.single_visit(r.EXPECT, own, learns=True)):
        return None

    history = np.empty(min(updates, int(_CYCLES / fresh.plan.cycles) + 1, 2**16) + 1)
    parameters = model.initial.copy(), model.transition.copy(), emission._source.table.copy()
    learns = "initial" not in learner.fixed, "transition" not in learner.fixed
    memory = workspace.borrow(fresh.plan.tile_bytes[1])
    visitor, order = fresh.as_order(memory)
    terms, run = (visitor, order, fresh.plan.inner_cuts), variant(_sprint, update=step.kernel)
    count = run(terms, parameters, step.settings, learns, history, updates, tol)
    workspace.give_back(memory)

    if not count:
        return None
    initial, transition, table = parameters
    model = model._with(initial=initial, transition=transition, emission=emission._of_table(table))
    reached = history[: abs(count)].tolist()
    if count < 0:
        point = learner.expect(model)
        return Leg([*reached, point.objective], point)
    counts, sums, drive_sums = fresh.results[0][4:7]
    moves, starts, weights = counts[: len(initial)], counts[r.STARTS], counts[r.WEIGHTS]
    found = Expectations(reached[-1], starts, moves, weights, sums, drive_sums)
    return Leg(reached, Point(model, found, own.source.unpack(sums), reached[-1]))


def _sprint(
    terms: tuple[int, Order, Integers],
    parameters: tuple[Floats, Floats, Floats],
    settings: Any,
    learns: tuple[bool, bool],
    history: Floats,
    updates: int,
    tol: float,
) -> int:
    """Update in place. Returns the entries of `history`, negated if the last model has none."""
    visitor, (_, stretches, overlap, given, failed, memory, ends), cuts = terms
    (initial, transition, table), (counts, sums) = parameters, given[4][4:6]
    emitter = given[2][0], given[2][1], table, given[2][3]
    given = given[0], given[1], emitter, given[3], given[4], given[5]
    for n in range(len(history)):
        if n:
            update(table, sums, settings)
            if learns[0]:
                normalise(counts[r.STARTS], initial, initial)
            if learns[1]:
                normalise(counts[: len(initial)], transition, transition)
            _lay_out(given[5][0], initial, transition, r.FORWARD, r.BACKWARD)
        job = r.SCORE if n and n == updates else r.EXPECT
        if job == r.EXPECT:
            clear(counts)
            clear(sums)
        order = job, stretches, overlap, given, failed, memory, ends
        history[n] = attempt(visitor, order, cuts, 0.0)
        is_routine = history[n] > -math.inf
        for weight in counts[r.WEIGHTS]:
            is_routine &= weight >= FAINT * counts[r.BLUR, 0]
        if not is_routine:
            return -n
        if n and tol and history[n] - history[n - 1] < tol:
            return n + 1
    return len(history)
