"""Runs of EM in compiled code, for data so small that Python would take longer than the passes."""

import math
from functools import lru_cache
from typing import cast

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.components.parameter import Domain
from markovia.emissions.compiled import CompiledEmission
from markovia.emissions.m_step_kernel import MStepKernel
from markovia.engine import records as r
from markovia.engine import workspace
from markovia.engine.chunks import ChunkedJob
from markovia.engine.expectations import Expectations
from markovia.engine.plan import INTERRUPT_CYCLES
from markovia.engine.prepared import PreparedCall
from markovia.engine.request import Answer, Request
from markovia.initial import ConstantInitial
from markovia.learning import fused_kernel as kernel
from markovia.learning.learner import EStep, Learner
from markovia.model import HMM
from markovia.transitions.constant import ConstantTransition

_MOST_CYCLES = 2**10  # in one call
_E_STEP = Request(r.Job.EXPECT)
_CODES: dict[Domain | None, int] = {
    None: kernel.DERIVED,
    "positive": kernel.POSITIVE,
    "nonnegative": kernel.NONNEGATIVE,
    "simplex": kernel.SIMPLEX,
    "unit": kernel.UNIT,
}


class FusedEM:
    """A learner's two steps as `fused_kernel` takes them, and the way between models and points.

    Several threads may `climb` at once.

    Attributes
    ----------
    warmups : ndarray
        Those that a new run starts with; see `with_least_warmup`.
    pass_cycles : float
        About how long one E-step takes.
    """

    def __init__(self, learner: Learner, m_step: MStepKernel, call: PreparedCall) -> None:
        self.template, self._dataset, plan = learner.template, learner.sample, call.plan
        self.pass_cycles, self._idle_calls = plan.cycles, [call]
        self._emission = cast(CompiledEmission, self.template._emission)
        self._plan, states, kernels = plan, self.template.n_states, self._emission._compiled
        table = states * (states + 1)
        self._tile_bytes = max(plan.tile_bytes[1], 16 * table)  # the M-step works there too
        counts = table + kernels.table.size
        sums = counts + states * (states + r.COUNT_ROWS)
        scores = sums + math.prod(kernels.sums_shape)
        self._layout = kernel.Layout(states, len(kernels.table), table, counts, sums, scores)
        self._cycles = min(int(INTERRUPT_CYCLES / (plan.cycles + scores) / 3) + 1, _MOST_CYCLES)

        domains = _domain_codes(states, len(kernels.table), m_step.domains, learner.stationary)
        pair = kernels.pair(needs_logs=False, with_statistics=True)
        self.warmups = call.first_warmups()
        self._rules = tuple(
            kernel.Rules(
                pair.values,
                pair.statistics,
                m_step.address,
                pair.is_log,
                m_step.settings,
                "initial" not in learner.fixed.parts and not learner.stationary,
                learner.learns_transition,
                learner.stationary,
                domains,
                self._emission._table_limits(),
                self._pseudocounts(learner, m_step, domains),
                m_step.prior_scale or 1.0,
                r.NO_NUMBERS if m_step.pseudo_sums is None else m_step.pseudo_sums.ravel(),
            )
        )

    @classmethod
    def of(cls, learner: Learner) -> "FusedEM | None":
        """None if the model, the rules or the data are not of the simple kind that this serves."""
        known, model, dataset = learner.fused, learner.template, learner.sample
        if isinstance(known, cls) and known.template is model and known._dataset is dataset:
            return known
        if learner.partly_fixed or not learner.learns_emission or learner.dataset is not dataset:
            return None
        if learner.has_general_prior or model._initial._varies or model.final is not None:
            return None
        emission, is_plain = model._emission, type(model._transition) is ConstantTransition
        if not is_plain or not isinstance(emission, CompiledEmission):
            return None
        m_step = emission._m_step_kernel(learner.held)
        if not m_step or m_step.prior_scale is None:
            return None
        call = dataset.runner.prepared(_E_STEP, dataset.operands(model))
        learner.fused = call and cls(learner, m_step, call)
        return learner.fused

    def point(self, model: HMM) -> Floats:
        """One that awaits its E-step."""
        layout, point = self._layout, np.empty(self._layout.scores + 2)
        point[: layout.states] = model.initial
        point[layout.states : layout.table] = model.transition.ravel()
        table = cast(CompiledEmission, model._emission)._compiled.table
        point[layout.table : layout.counts] = table.ravel()
        return point

    def e_step(self, point: Floats) -> EStep:
        """What a point stands for. It must not change afterwards."""
        states, rows, table, counts, sums, scores = self._layout
        model = self.template._with(
            _initial=ConstantInitial(point[:states].copy()),
            _transition=ConstantTransition(point[states:table].reshape(states, states).copy()),
            _emission=self._emission._of_table(point[table:counts].reshape(rows, -1)),
        )
        statistics = r.SufficientStatistics(
            point[counts:sums].reshape(-1, states), point[sums:scores].reshape(rows, -1), r.NO_TABLE
        )
        log_likelihood, objective = point[scores:].tolist()
        return EStep(
            model, Expectations.of(Answer(log_likelihood, statistics=statistics)), objective
        )

    def climb(
        self,
        point: Floats,
        progress: Floats,
        warmups: Integers,
        limits: tuple[int, int, bool],
        stops: tuple[float, float, float],
    ) -> tuple[list[float], bool]:
        """`fused_kernel.climb`, for no longer than a Ctrl-C should wait. Returns the history."""
        updates, cycles, accelerated = limits
        cycles = min(cycles, self._cycles)
        history, tile_bytes = np.empty(2 * cycles + 1), self._tile_bytes
        call = self._borrow_call()
        memory = workspace.borrow(tile_bytes + 3 * point.nbytes)
        made, is_routine = kernel.climb(
            (warmups, call.handle, memory.address),
            memory.address + tile_bytes,
            self._layout[:],
            self._rules,
            point,
            progress,
            history,
            (min(updates, 2 * cycles + 1), cycles, accelerated),
            stops,
        )
        workspace.give_back(memory)
        self._idle_calls.append(call)
        return history[:made].tolist(), is_routine

    def _borrow_call(self) -> PreparedCall:
        """All have the same plan, so that no result depends on the threads."""
        try:
            return self._idle_calls.pop()
        except IndexError:
            rows, operands = self._dataset.runner.rows, self._dataset.operands(self.template)
            return PreparedCall(ChunkedJob(_E_STEP, _E_STEP.semiring, rows, self._plan, operands))

    def _pseudocounts(self, learner: Learner, m_step: MStepKernel, domains: np.ndarray) -> Floats:
        if not (learner.pseudocounts or m_step.pseudocount):
            return r.NO_NUMBERS
        counts = np.where(domains >= kernel.NONNEGATIVE, m_step.pseudocount, 0.0)
        states, table = self._layout.states, self._layout.table
        counts[:table] = 0
        if learner.pseudocounts:
            counts[:states] = 0 if learner.stationary else learner.pseudocounts.starts
            counts[states:table] = learner.pseudocounts.transitions.ravel()
        return counts


@lru_cache(32)
def _domain_codes(
    states: int, rows: int, columns: tuple[Domain | None, ...], is_stationary: bool
) -> np.ndarray:
    """For each of a point's parameters."""
    chain = np.full(states * (states + 1), kernel.SIMPLEX)
    chain[: states * is_stationary] = kernel.DERIVED
    table = np.tile([_CODES.get(domain, kernel.REAL) for domain in columns], rows)
    return frozen(np.concatenate([chain, table]).astype(np.int8))
