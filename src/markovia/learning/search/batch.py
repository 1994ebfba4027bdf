"""The search for many short series of one kind at once: a few starts each, and a race."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from markovia.checks import Floats, Integers
from markovia.emissions import Gaussian
from markovia.emissions.compiled import CompiledEmission
from markovia.emissions.standard.base import Discrete, Standard
from markovia.engine.primitives.compiler import compiled, variant
from markovia.engine.primitives.lanes import WIDTH
from markovia.engine.primitives.uncounted import inline
from markovia.initial import ConstantInitial
from markovia.learning import lockstep_em
from markovia.learning.em import EMRun
from markovia.learning.fused_em import FusedSteps
from markovia.learning.learner import Learner
from markovia.learning.lockstep_em import Runs, Series
from markovia.learning.prior import Pseudocounts
from markovia.learning.search import features
from markovia.transitions.constant import ConstantTransition

# Each round: the most updates by its end, the gain at which a run stops, and the runs that go on.
_ROUNDS = ((5, 0.02, 2), (40, 0.005, 1))
_MOST_UPDATES = 600  # after which the accelerated updates of `EMRun` are quicker
_CLUSTERED_ROWS = 128


def suits(learner: Learner) -> bool:
    """Whether the family is one of numbers, with an M-step that is compiled."""
    emission = learner.template._emission
    if not isinstance(emission, Gaussian | Standard):
        return False
    return learner.template.n_states > 1 and emission._m_step_kernel(learner.held) is not None


class Batch:
    """Learners that `suits` allows, with the same options and columns, on one sequence each.

    `search` runs almost wholly in compiled code, so threads gain from it.
    """

    _runs: Runs

    def __init__(self, learners: Sequence[Learner], rng: np.random.Generator) -> None:
        self._learners, self._rng = learners, rng
        self._emissions = [cast(CompiledEmission, each.template._emission) for each in learners]
        first, emission = learners[0], self._emissions[0]
        steps = [own._m_step_kernel(first.held) for own in self._emissions]
        settings = zip(*(step.settings for step in steps if step), strict=True)
        self._update = next(step.kernel for step in steps if step)

        values = [each.sample.values for each in learners]
        lengths = np.array([len(own) for own in values])
        bounds = np.append(0, (-(-lengths // WIDTH)).cumsum())
        x = np.full((bounds[-1] * WIDTH, values[0].shape[1]), np.nan)
        for own, step in zip(values, bounds.tolist(), strict=False):
            x[step * WIDTH :][: len(own)] = own
        self._features = np.concatenate([*map(emission._features, values)], dtype=np.float64)

        kernels = emission._compiled.pair(needs_logs=True, with_statistics=True)
        states = emission.n_states
        extra = first.pseudocounts or Pseudocounts(np.zeros(states), np.zeros((states, states)))
        self._series = Series(
            x.reshape(-1, WIDTH, x.shape[1]).swapaxes(1, 2).copy(),
            bounds[:-1],
            lengths,
            kernels.values,
            kernels.statistics,
            np.array([*map(_prior_sums, self._emissions)]),
            tuple(map(np.array, settings)),
            extra.starts,
            extra.transitions,
            first.stationary,
        )

    def search(self, tol: float) -> None:
        """Leave one run for each series."""
        climb, runs = variant(lockstep_em.climb, update=self._update), self._starts()
        for limit, least_gain, survivors in _ROUNDS:
            climb(self._series, runs, limit, max(least_gain, tol))
            ranked = np.lexsort((-runs.objective, runs.series)).reshape(len(self._learners), -1)
            runs = Runs._make(field[ranked[:, :survivors].ravel()] for field in runs)
        room = _MOST_UPDATES + 1 - runs.history.shape[1]
        self._runs = runs._replace(history=np.pad(runs.history, ((0, 0), (0, room))))
        climb(self._series, self._runs, _MOST_UPDATES, tol)

    def winner(self, number: int, limit: int) -> EMRun | None:
        """The run of a series, as the engine scores it; None if that is not as the search did."""
        runs, learner = self._runs, self._learners[number]
        if np.isnan(runs.objective[number]):
            return None
        model = learner.template._with(
            _initial=ConstantInitial(runs.initial[number].copy()),
            _transition=ConstantTransition(runs.transition[number].copy()),
            _emission=self._emissions[number]._of_table(runs.table[number].copy()),
        )
        e_step, history = learner.expect(model), runs.history[number, : runs.updates[number] + 1]
        if not abs(e_step.found.log_likelihood - history[-1]) < 1e-6:
            return None
        steps = FusedSteps([*history[:-1].tolist(), e_step.found.log_likelihood], e_step)
        run = EMRun(learner, steps, limit, accelerated=True)
        run.gain = math.inf if model.emission._log_prior() else float(runs.gain[number])
        return run

    def _starts(self) -> Runs:
        """Cluster each view of each series, and more than once if there are many states."""
        lengths, states = self._series.lengths, self._emissions[0].n_states
        bounds = np.append(0, lengths.cumsum())
        views = features.of_numbers(_standardised(self._features, bounds)) * max(states - 2, 1)
        labels = np.zeros((len(views), len(lengths), lengths.max()), np.int8)
        for view, own in zip(views, labels, strict=True):
            _cluster(
                np.ascontiguousarray(view()), bounds, self._rng.random((len(own), states)), own
            )
        count = len(views) * len(lengths)
        runs = Runs(
            series=np.tile(np.arange(len(lengths)), len(views)),
            initial=np.full((count, states), 1 / states),
            transition=np.empty((count, states, states)),
            table=np.array([own._compiled.table for own in self._emissions] * len(views)),
            history=np.empty((count, _ROUNDS[-1][0] + 1)),
            updates=np.zeros(count, np.int64),
            objective=np.empty(count),
            gain=np.empty(count),
        )
        start = variant(lockstep_em.start, update=self._update)
        start(self._series, runs, labels.reshape(count, -1))
        return runs


def _prior_sums(emission: CompiledEmission) -> Floats:
    shape = emission._compiled.sums_shape
    if isinstance(emission, Discrete):
        return emission._pseudocount * emission._pseudo_sums().reshape(shape)
    return np.zeros(shape)


def _standardised(rows: Floats, bounds: Integers) -> Floats:
    """Each series with a mean of zero and a mean distance from it of one."""

    def means(values: Floats) -> Floats:
        totals = np.add.reduceat(np.where(seen, values, 0), bounds[:-1])
        return (totals / counts).repeat(np.diff(bounds), 0)

    seen = rows == rows
    counts = np.maximum(np.add.reduceat(seen, bounds[:-1], dtype=np.int64), 1)
    deviations = rows - means(rows)
    return deviations / (means(np.abs(deviations)) + 1e-300)


@compiled
def _cluster(view: features.View, bounds: Integers, uniforms: Floats, labels: Integers) -> None:
    """Label the rows of each series by k-means, from centres that are seeded far apart."""
    clusters, width = uniforms.shape[1], view.shape[1]
    centres, totals = np.empty((clusters, width)), np.empty((clusters, width + 1))
    cumulative = np.empty(_CLUSTERED_ROWS)
    for own in range(len(labels)):
        rows = view[bounds[own] : bounds[own + 1]]
        points = rows[:: len(rows) // _CLUSTERED_ROWS + 1].copy()
        for k in range(clusters):
            total = 0.0
            for row in range(len(points)):
                total += _nearest(points, row, centres, k)[1] + 1e-30
                cumulative[row] = total
            chosen = np.searchsorted(cumulative[: len(points)], uniforms[own, k] * total)
            for d in range(width):
                centres[k, d] = points[chosen, d]
        for _ in range(4):
            totals.fill(0.0)
            for row in range(len(points)):
                k = _nearest(points, row, centres, clusters)[0]
                totals[k, width] += 1
                for d in range(width):
                    totals[k, d] += points[row, d]
            for k in range(clusters):
                for d in range(width if totals[k, width] else 0):
                    centres[k, d] = totals[k, d] / totals[k, width]
        for row in range(len(rows)):
            labels[own, row] = _nearest(rows, row, centres, clusters)[0]


@inline
def _nearest(points: features.View, row: int, centres: Floats, count: int) -> tuple[int, float]:
    """Which of the first centres it is, and the square of its distance."""
    nearest, least = 0, 1e30
    for k in range(count):
        distance = 0.0
        for d in range(points.shape[1]):
            distance += (points[row, d] - centres[k, d]) ** 2
        nearest, least = k if distance < least else nearest, min(distance, least)
    return nearest, least
