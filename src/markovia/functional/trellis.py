"""Log weights for every start, move and row, checked and handed to the engine."""

from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats, Integers, frozen, require
from markovia.engine import cuda
from markovia.engine.component_kernels import CompiledKernels
from markovia.engine.operands import Operands
from markovia.engine.records import NO_NUMBERS, Job
from markovia.engine.request import Answer, Request
from markovia.engine.runner import Runner
from markovia.errors import ImpossibleDataError
from markovia.sequences import Sequences

Array = Any  # of NumPy, PyTorch or JAX, or nested lists

_LARGEST = 1e290  # of a logarithm, so that sums of them cannot overflow


class Gradients(NamedTuple):
    """Each has the shape of the argument that it belongs to."""

    log_initial: Floats
    log_transition: Floats
    log_densities: Floats


class Trellis:
    """The arguments of `markovia.functional`."""

    def __init__(
        self, log_initial: Array, log_transition: Array, log_densities: Array, lengths: Array | None
    ) -> None:
        self._initial = _as_doubles("log_initial", log_initial)
        self._transition = _as_doubles("log_transition", log_transition)
        self._densities = densities = self._read_densities(log_densities)
        if len(densities.shape) != 2 or 0 in densities.shape:
            raise ValueError(f"log_densities has shape {densities.shape}; give it shape (rows, K)")
        rows, states = densities.shape
        counts = [rows] if lengths is None else np.asarray(_in_numpy(lengths))
        self.bounds = Sequences.from_lengths(np.zeros(rows, np.uint8), counts).bounds
        self.n_states = states
        shapes = {
            "log_initial": (self._initial.shape, (states,), len(counts)),
            "log_transition": (self._transition.shape, (states, states), rows),
        }
        for name, (shape, shared, count) in shapes.items():
            if shape not in (shared, (count, *shared)):
                choices = f"{shared} or {(count, *shared)}, as log_densities has {states} states"
                raise ValueError(f"{name} has shape {shape}; give it shape {choices}")
        self._varies = self._transition.ndim == 3
        if self._varies and not self._transition[self.bounds[:-1]].max() <= 0:
            self._transition = self._transition.copy()
            self._transition[self.bounds[:-1]] = 0
        for name, logs in zip(Gradients._fields, self._arguments, strict=True):
            if not logs.max() < _LARGEST:
                require(name, logs, logs < _LARGEST, "give a finite logarithm, or -inf")

    def _read_densities(self, array: Array) -> Floats:
        return _as_doubles("log_densities", array)

    @property
    def _arguments(self) -> tuple[Floats, Floats, Floats]:
        return self._initial, self._transition, self._densities

    def scores(self) -> Floats:
        """Each sequence's log-likelihood."""
        return self._run(Request(Job.SCORE)).scores

    def answer(self, job: Job) -> Answer:
        """Do a job that needs every sequence to be possible."""
        return self._possible(self._run(Request(job)))

    def draw_paths(self, n: int, rng: np.random.Generator) -> Integers:
        """In proportion to their weights, with shape (n, rows)."""
        runner, operands = self._engine(NO_NUMBERS)
        return self._possible(runner.draw_paths(operands, n, rng)).rows

    def _possible(self, answer: Answer) -> Answer:
        if (row := answer.impossible_row) is not None:
            sequence = np.searchsorted(self.bounds, row, "right") - 1
            raise ImpossibleDataError(
                f"no path has any weight as far as row {row}, in sequence {sequence}; "
                "check the entries that are -inf"
            )
        return answer

    def gradients(self, scores: Floats, factors: Floats) -> Gradients:
        """Those of Σ factors · scores, which are the posteriors of starts, moves and states.

        The engine takes no negative weights, so the sequences of each sign have their own pass.
        """
        factors = np.where(scores > -np.inf, factors, 0.0)
        if (factors > 0).all() or (factors < 0).all():
            return self._posteriors(factors)
        start = 0.0 if np.isfinite(factors).all() else np.nan
        total = Gradients(*(np.full(logs.shape, start) for logs in self._arguments))
        lengths = np.diff(self.bounds)
        for chosen in (factors > 0, factors < 0):
            if chosen.any():
                rows = chosen.repeat(lengths)
                places = (
                    chosen if self._initial.ndim == 2 else ...,
                    rows if self._varies else ...,
                    rows,
                )
                initial, transition, densities = (
                    a[p] for a, p in zip(self._arguments, places, strict=True)
                )
                part = Trellis(initial, transition, densities, lengths[chosen])
                for sums, place, own in zip(
                    total, places, part._posteriors(factors[chosen]), strict=True
                ):
                    sums[place] += own
        return total

    def _posteriors(self, factors: Floats) -> Gradients:
        """For factors of one sign."""
        sizes, firsts = np.abs(factors), self.bounds[:-1].copy()
        answer = self._run(
            Request(Job.EXPECT, posteriors=True), NO_NUMBERS if (sizes == 1).all() else sizes
        )
        gamma, transitions = answer.rows, answer.statistics.counts[: self.n_states]
        if factors[0] < 0:
            gamma *= -1
            transitions = -transitions
        if self._varies:
            xi = self._run(Request(Job.PAIRWISE)).rows
            xi *= factors.repeat(np.diff(self.bounds) - 1)[:, None]
            transitions = np.insert(xi, firsts - np.arange(len(firsts)), 0, 0)
        starts = gamma[firsts] if self._initial.ndim == 2 else gamma[firsts].sum(0)
        return Gradients(starts, transitions.reshape(self._transition.shape), gamma)

    def _run(self, request: Request, weights: Floats = NO_NUMBERS) -> Answer:
        runner, operands = self._engine(weights)
        return runner.run(request, operands)

    def _engine(self, weights: Floats) -> tuple[Runner, Operands]:
        table, states = self._densities, self.n_states
        starts, emission = self._initial.reshape(-1, states), CompiledKernels.copying(states)
        if not self._varies:
            operands = Operands.from_logs(starts, self._transition, emission)
            return Runner(table, self.bounds, states, weights=weights), operands
        matrices = CompiledKernels.looking_up(
            self._transition.reshape(len(table), -1), are_logs=True
        )
        operands = Operands.from_logs(
            starts, np.zeros((states, states)), emission, time_varying=matrices
        )
        table = np.column_stack([table, np.arange(len(table))])  # each row's code is its number
        return Runner(table, self.bounds, states, transition=states, weights=weights), operands


def _in_numpy(array: Array) -> Array:
    """NumPy reads any array but CuPy's, and a tensor with a gradient, a narrow dtype or a GPU."""
    if hasattr(array, "detach"):
        return array.detach().cpu().double().numpy()
    return array.get() if cuda.is_on_card(array) and hasattr(array, "get") else array


def _as_doubles(name: str, array: Array) -> Floats:
    try:
        given = np.asarray(_in_numpy(array))
        if given.dtype.kind == "c":
            raise ValueError("they are complex")
        return frozen(np.require(given, np.float64, ["C", "A"]).view())
    except ValueError as error:
        raise ValueError(f"{name} must be real numbers in rows of equal length: {error}") from None
