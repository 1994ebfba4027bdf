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
from markovia.engine.records import COUNT_ROWS, NO_INTEGERS, Job
from markovia.engine.request import Request
from markovia.learning.bayes import sticky
from markovia.learning.bayes.metropolis import Metropolis
from markovia.learning.bayes.problem import Problem
from markovia.learning.bayes.sweeps import NO_HANDLE, State, Trace, compiled_sweeps
from markovia.model import HMM

_SWEEP_CYCLES = 2e4  # that a sweep takes however few the rows
_CHEAP_CELLS, _MOST_THIN = 50_000, 10  # rows times states, and sweeps, that a draw takes by default
_MOST_WATCHED = 500  # sweeps of the warm-up, from which `thin` is chosen
_ENTRY_CYCLES = 200  # for the draw of one value


class Schedule(NamedTuple):
    """How many sweeps a chain makes, and which it keeps."""

    warmup: int
    draws: int
    thin: int | None  # or None, for as many sweeps to a draw as the warm-up shows to be useful


class Chain:
    """Each sweep takes the general step, draws a path, and then makes the conjugate updates.

    The general step sums out the path, so the path must be drawn between it and the updates.

    Attributes
    ----------
    trace : Trace
        The later part of the warm-up, and after that the draws.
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
        watched = min(schedule.warmup * 2 // 3, _MOST_WATCHED)
        self.trace = self._new_trace(schedule.warmup - watched, watched, 1)
        self._done = 0  # sweeps
        self._kernel = compiled_sweeps(problem.updates.conjugacy, problem.is_sticky)
        self._prepared: tuple[Plan | None, PreparedCall | None] = None, None

    @property
    def progress(self) -> int:
        """The sweeps of the warm-up and the draws that are done."""
        warmup = self._schedule.warmup
        return min(self._done, warmup) + max(self._done - warmup, 0) // self.trace.thin

    def run(self) -> Iterator[None]:
        """Make all sweeps, and yield wherever the chain may be abandoned."""
        warmup, draws, thin = self._schedule
        yield from self._run_until(warmup)
        thin = thin or self._useful_thin()
        self.trace = self._new_trace(warmup, draws, thin)
        yield from self._run_until(warmup + draws * thin)

    def _new_trace(self, skipped: int, draws: int, thin: int) -> Trace:
        pivot, states = self._problem.pivot, self._model.n_states
        overlaps = np.zeros((draws if len(pivot) else 0, states, states))
        values = np.empty((draws, self._problem.flat.size))
        return Trace(skipped, thin, pivot, values, np.empty(draws), overlaps)

    def _useful_thin(self) -> int:
        """Half the slowest parameter's autocorrelation time, as far as sweeps cost little."""
        problem, values = self._problem, self.trace.values
        most = min(_CHEAP_CELLS // (len(problem.data.values) * self._model.n_states), _MOST_THIN)
        if not problem.is_compiled or most < 2 or len(values) < 2:
            return 1
        extents = np.ptp(values, 0)
        values = values[:, extents > 0] / extents[extents > 0]
        times = 4 * values.var(0) / np.square(np.diff(values, axis=0)).mean(0) - 1
        return min(max(round(times.max(initial=0) / 2), 1), most)

    def _run_until(self, end: int) -> Iterator[None]:
        while self._done < end:
            if not (self._problem.is_compiled and self._sweep_in_one_call(end)):
                self._sweep()
            yield

    def _sweep_in_one_call(self, end: int) -> bool:
        """Make many sweeps without Python. False if the next one is not routine."""
        runner = self._dataset.runner
        if self._prepared[0] is not runner.planner.plan:
            call = runner.prepared(Request(Job.DRAW), self._dataset.operands(self._model))
            self._prepared = runner.planner.plan, call
            self._warmups = call.first_warmups() if call else NO_INTEGERS
        if not (call := self._prepared[1]):
            return False
        cycles = call.plan.cycles + _SWEEP_CYCLES + _ENTRY_CYCLES * len(self._state.values)
        end = min(self._done + int(INTERRUPT_CYCLES / cycles) + 1, end)
        memory = workspace.borrow(call.plan.tile_bytes[1])
        self._run_sweeps(end, (self._warmups, call.handle, memory.address), 0.0)
        workspace.give_back(memory)
        return self._done == end

    def _sweep(self) -> None:
        """Make one sweep, whose path the data set draws."""
        problem, state, model = self._problem, self._state, self._model
        if problem.updates.names:
            model = model._with_parameters(problem.flat.split(state.values.copy()))
        visit = self._general and self._general.step(model, self._done)
        if visit:
            model = visit.model
            state.values[:] = problem.flat.of(model)
            if state.table.size:
                state.table[:] = model._emission._kernels(problem.data).compiled().table
        state.path[:], log_likelihood = self._draw_path(model)
        if log_likelihood is None:
            log_likelihood = visit.log_likelihood if visit else self._dataset.score(model)
        self._model = model
        self._run_sweeps(self._done + 1, (NO_INTEGERS, NO_HANDLE, 0), log_likelihood)

    def _draw_path(self, model: HMM) -> tuple[Integers, float | None]:
        """A path and, if that comes with it, the log-likelihood.

        It has the seed that compiled code would use, so a failure there cannot bias it.
        """
        dataset, expansion = self._dataset, expansion_of(model)
        inner: MemoryDataset = getattr(dataset, "inner", dataset)
        if model._transition._has_stays or expansion or dataset.data.weights is not None:
            path = inner.draw_paths(expanded(model), 1, self._rng)[0]
            return expansion.states[path] if expansion else path, None
        seed = self._state.seed + self._done * len(self._state.path)
        answer = dataset.answer(model, Request(Job.DRAW, seed=seed))
        return answer.rows, answer.total

    def _run_sweeps(
        self, end: int, engine: tuple[Integers, Handle, int], log_likelihood: float
    ) -> None:
        arrays = self._problem.updates.conjugacy, self._prior, self._state, self.trace
        self._done = self._kernel(
            self._rng, *arrays, (self._done, end), engine, float(log_likelihood)
        )
