"""One Markov chain over a model's parameters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from markovia.checks import Integers
from markovia.datasets import MemoryDataset
from markovia.datasets.expansion import expanded, expansion_of
from markovia.engine import workspace
from markovia.engine.kernels.draw import SEEDS
from markovia.engine.plan import INTERRUPT_CYCLES, Plan
from markovia.engine.prepared import Handle, PreparedCall
from markovia.engine.records import COUNT_ROWS, Job
from markovia.engine.request import Request
from markovia.learning.bayes import sticky
from markovia.learning.bayes.metropolis import Metropolis
from markovia.learning.bayes.problem import Problem
from markovia.learning.bayes.sweeps import NO_HANDLE, State, Trace, compiled_sweeps
from markovia.model import HMM

_SWEEP_CYCLES = 2e4  # that a sweep takes however few the rows
_ENTRY_CYCLES = 200  # for the draw of one value


class Schedule(NamedTuple):
    """How many sweeps a chain makes, and which it keeps."""

    warmup: int
    draws: int
    thin: int

    @property
    def sweeps(self) -> int:
        """All that it makes."""
        return self.warmup + self.draws * self.thin


class Chain:
    """Each sweep takes the general step, draws a path, and then makes the conjugate updates.

    The general step sums out the path, so the path must be drawn between it and the updates.

    Attributes
    ----------
    trace : Trace
    done : int
        The sweeps so far.
    """

    def __init__(
        self, problem: Problem, start: HMM, schedule: Schedule, rng: np.random.Generator
    ) -> None:
        self._problem, self._model, self._schedule, self._rng = problem, start, schedule, rng
        self._dataset = problem.fresh_dataset()  # whose plan follows this chain alone
        self._prior, states = problem.updates.hyperparameters(), start.n_states
        self._general = problem.target and Metropolis(
            problem.target, self._dataset, schedule.warmup, rng
        )
        table, sums = np.empty((0, 0)), np.empty((0, 0))
        if problem.is_compiled or len(problem.updates.conjugacy.blocks):
            kernels = start._emission._kernels(problem.data).compiled()
            table, sums = kernels.table.copy(), np.zeros(kernels.sums_shape)
        self._state = State(
            problem.flat.of(start),
            table,
            np.zeros(len(problem.data.values), np.int64),
            np.zeros((states + COUNT_ROWS, states)),
            sums,
            sticky.first_weights(states),
            int(rng.integers(SEEDS)),
        )
        self.trace = Trace(
            schedule.warmup,
            schedule.thin,
            problem.pivot,
            np.empty((schedule.draws, problem.flat.size)),
            np.empty(schedule.draws),
            np.zeros((schedule.draws if len(problem.pivot) else 0, states, states)),
        )
        self.done = 0
        self._kernel = compiled_sweeps(problem.updates.conjugacy, problem.is_sticky)
        self._prepared: tuple[Plan | None, PreparedCall | None] = None, None

    def run(self) -> Iterator[None]:
        """Make all sweeps, and yield wherever the chain may be abandoned."""
        while self.done < self._schedule.sweeps:
            if not (self._problem.is_compiled and self._sweep_in_one_call()):
                self._sweep()
            yield

    def _sweep_in_one_call(self) -> bool:
        """Make many sweeps without Python. False if the next one is not routine."""
        runner = self._dataset.runner
        if self._prepared[0] is not runner.planner.plan:
            call = runner.prepared(Request(Job.DRAW), self._dataset.operands(self._model))
            self._prepared = runner.planner.plan, call
        if not (call := self._prepared[1]):
            return False
        cycles = call.plan.cycles + _SWEEP_CYCLES + _ENTRY_CYCLES * len(self._state.values)
        end = min(self.done + int(INTERRUPT_CYCLES / cycles) + 1, self._schedule.sweeps)
        memory = workspace.borrow(call.plan.tile_bytes[1])
        self._run_sweeps(end, (call.handle, memory.address), 0.0)
        workspace.give_back(memory)
        return self.done == end

    def _sweep(self) -> None:
        """Make one sweep, whose path the data set draws."""
        problem, state, model = self._problem, self._state, self._model
        if problem.updates.names:
            model = model._with_parameters(problem.flat.split(state.values.copy()))
        visit = self._general and self._general.step(model, self.done)
        if visit:
            model = visit.model
            state.values[:] = problem.flat.of(model)
            if state.table.size:
                state.table[:] = model._emission._kernels(problem.data).compiled().table
        state.path[:], log_likelihood = self._draw_path(model)
        if log_likelihood is None:
            log_likelihood = visit.log_likelihood if visit else self._dataset.score(model)
        self._model = model
        self._run_sweeps(self.done + 1, (NO_HANDLE, 0), log_likelihood)

    def _draw_path(self, model: HMM) -> tuple[Integers, float | None]:
        """A path and, if that comes with it, the log-likelihood.

        It has the seed that compiled code would use, so a failure there cannot bias it.
        """
        dataset, expansion = self._dataset, expansion_of(model)
        inner: MemoryDataset = getattr(dataset, "inner", dataset)
        if model._transition._has_stays or expansion or dataset.data.weights is not None:
            path = inner.draw_paths(expanded(model), 1, self._rng)[0]
            return expansion.states[path] if expansion else path, None
        seed = self._state.seed + self.done * len(self._state.path)
        answer = dataset.answer(model, Request(Job.DRAW, seed=seed))
        return answer.rows, answer.total

    def _run_sweeps(self, end: int, engine: tuple[Handle, int], log_likelihood: float) -> None:
        arrays = self._problem.updates.conjugacy, self._prior, self._state, self.trace
        self.done = self._kernel(
            self._rng, *arrays, (self.done, end), engine, float(log_likelihood)
        )
