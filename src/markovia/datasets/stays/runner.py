"""The answers to the engine's requests, for a model whose transition is a `SemiMarkov`."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import cast

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, check_memory
from markovia.datasets.base import first_rows, impossible
from markovia.datasets.known import possible_states
from markovia.datasets.stays import kernels
from markovia.datasets.stays.chain import (
    FIRST_SIZE,
    GROWTH,
    chain_of,
    first_weights,
    from_logs,
    log_shares,
    to_logs,
)
from markovia.datasets.stays.window import LOG_2, Chain, Window
from markovia.engine import records as r
from markovia.engine.records import Job
from markovia.engine.request import Answer, Request
from markovia.engine.threads import spread
from markovia.sequences import Sequences
from markovia.transitions import SemiMarkov
from markovia.transitions.semi_markov.transition import StayCounts

_GROUP_ROWS, _MOST_GROUPS = 8192, 64  # sequences are shared out among threads in groups
_NONE = np.empty((0, 0, 2))


class Recursion:
    """The passes over some rows under one model.

    Parameters
    ----------
    logs : ndarray, (rows, K)
        The log densities.
    log_starts : ndarray, (sequences, K) or (1, K)
    window : Window, optional
        Where one sequence stood before these rows. The attribute is where it stands after them.
    spare : dict, optional
        Keeps the large arrays for the next recursion, which then overwrites them.
    """

    exits: Floats  # these three are `kernels.forward`'s
    predictions: Floats
    lasts: Floats

    def __init__(
        self,
        transition: SemiMarkov,
        logs: Floats,
        bounds: Integers,
        log_starts: Floats,
        size: int = FIRST_SIZE,
        window: Window | None = None,
        spare: dict[str, Floats] | None = None,
    ) -> None:
        check_memory("the stays' weights", (12, *logs.shape))
        self._transition, self.logs, self.bounds, self._before = transition, logs, bounds, window
        self.chain, self.window = chain_of(transition, size), window
        starts = first_weights(transition, log_starts)
        self.starts = starts.repeat((len(bounds) - 1) // len(starts), 0)
        self._spare = {} if spare is None else spare
        self.densities = self._array("densities", (*logs.shape, 2))
        self._shifts = self._array("shifts", logs.shape[:1])
        rows = np.arange(0, len(logs), max(_GROUP_ROWS, len(logs) // _MOST_GROUPS))
        spread(self._split_densities, [*map(slice, rows, [*rows[1:], None])])
        edges = np.unique([*bounds.searchsorted(rows), len(bounds) - 1]).tolist()
        self._groups = [slice(*pair) for pair in pairwise(edges)]

    def forward(self, *, predicts: bool = False, maximises: bool = False, closed: int = 0) -> None:
        """See `kernels.forward`."""
        rows, states = self.logs.shape
        self.exits, self.lasts = (
            self._array("exits", (rows, states, 4)),
            np.empty(self.starts.shape),
        )
        self.predictions = np.empty((rows, states, 2)) if predicts else _NONE

        def run(chain: Chain, window: Window, group: slice, bounds: Integers) -> bool:
            starts = _NONE if self._before else self.starts[group]
            results = self.exits, self.predictions, self.lasts[group]
            return kernels.forward(
                chain, window, self.densities, bounds, starts, closed, maximises, *results
            )

        self._on_groups(run)

    def log_predictions(self) -> Floats:
        """log P(state at t | rows before t), after a pass that `predicts`."""
        return log_shares(to_logs(self.predictions)[0])[0]

    def end(self, log_ends: Floats, *, maximises: bool = False) -> Floats:
        """Bring the weights of ending into `lasts`, and return each sequence's score."""
        self._ends = from_logs(log_ends[None])
        self.lasts[..., 0] *= self._ends[..., 0]
        self.lasts[..., 1] += self._ends[..., 1]
        logs, levels = to_logs(self.lasts)
        totals = logs.max(1) if maximises else log_shares(logs)[1]
        self._totals = np.column_stack([np.exp(totals), levels])
        return totals + levels * LOG_2 + np.add.reduceat(self._shifts, self.bounds[:-1])

    def backward(self, weights: Floats, *, by_row: bool = False) -> tuple[Floats, Floats, Floats]:
        """After `end`: γ; the moves, `by_row` or summed; and the counts of the stays' lengths."""
        rows, states = self.logs.shape
        posteriors = self._array("posteriors", (rows, states))
        each = np.zeros((rows + 1 if by_row else 0, states, states))
        sums: dict[int, tuple[Floats, Floats]] = {}

        def run(chain: Chain, window: Window, group: slice, bounds: Integers) -> bool:
            pairs = each if by_row else np.zeros((1, states, states))
            lengths = np.zeros((3, states, chain.size))
            sums[group.start], posteriors[bounds[0] : bounds[-1]] = (pairs[0], lengths), 0
            return kernels.backward(
                chain,
                window,
                self.densities,
                bounds,
                self.starts[group],
                self._ends,
                self.exits,
                self._totals[group],
                weights[group],
                np.empty((1, states, 2)),
                posteriors,
                pairs,
                lengths,
            )

        self._on_groups(run)
        moves, lengths = (np.sum(own, 0) for own in zip(*map(sums.get, sorted(sums)), strict=True))
        longest = np.flatnonzero(lengths.any((0, 1))).max(initial=0)
        return posteriors, each[:-1] if by_row else moves, lengths[..., : longest + 1]

    def trace(self, uniforms: Floats = _NONE) -> Integers:
        """After `end`: paths drawn by (n, rows, 2) `uniforms`, or else the best, as (n, rows)."""
        paths = np.empty((max(len(uniforms), 1), len(self.logs)), np.int64)
        spare = np.empty((2, self.logs.shape[1] + self.chain.size))
        found = self.starts, self.exits, self.lasts
        kernels.trace(self.chain, self.densities, self.bounds, *found, uniforms, spare, paths)
        return paths

    def _array(self, name: str, shape: tuple[int, ...]) -> Floats:
        if name not in self._spare or self._spare[name].shape != shape:
            self._spare[name] = np.empty(shape)
        return self._spare[name]

    def _split_densities(self, rows: slice) -> Iterator[None]:
        logs = np.ascontiguousarray(self.logs[rows])
        kernels.split_densities(logs, self.densities[rows], self._shifts[rows])
        yield

    def _on_groups(self, run: Callable[[Chain, Window, slice, Integers], bool]) -> None:
        """Run a kernel on all the groups, with larger tables until no stay outlasts them."""
        failures: list[slice] = []

        def task(group: slice) -> Iterator[None]:
            size, before = self.chain.size, self._before
            window = before.copied(size) if before else Window.empty(self.logs.shape[1], size)
            if not (failures or run(self.chain, window, group, self._bounds_of(group))):
                failures.append(group)
            self.window = window
            yield

        spread(task, self._groups)
        if failures:
            self.chain = chain_of(self._transition, GROWTH * self.chain.size)
            self._on_groups(run)

    def _bounds_of(self, group: slice) -> Integers:
        return self.bounds[group.start : group.stop + 1].copy()


class StayRunner:
    """Answers requests on encoded rows. It remembers how long their stays have been."""

    def __init__(self, data: Sequences, values: np.ndarray) -> None:
        if data.device != "cpu":
            raise ValueError("a SemiMarkov model does not run on a GPU; give it data.to('cpu')")
        self._data, self._values, self._size = data, values, FIRST_SIZE
        self._firsts = first_rows(data)
        self._spare: dict[str, Floats] = {}

    def recursion(self, model: BaseModel, blank: int = 0) -> Recursion:
        """On the rows, with so many missing ones after each sequence."""
        data, bounds = self._data, self._data.bounds
        logs = model._emission._kernels(data).log_values(self._values)
        if data.known is not None:
            logs = np.where(possible_states(data, model.n_states), logs, -np.inf)
        if blank:
            logs = np.insert(logs, bounds[1:].repeat(blank), 0, 0)
            bounds = bounds + blank * np.arange(len(bounds))
        starts = model._initial._log_starts(self._firsts)
        transition = cast(SemiMarkov, model._transition)
        return Recursion(transition, logs, bounds, starts, self._size, spare=self._spare)

    def ended(self, model: BaseModel, *, maximises: bool = False) -> tuple[Recursion, Answer]:
        """A forward pass with the weights of ending, and its scores."""
        recursion, final = self.recursion(model), model.final
        recursion.forward(maximises=maximises)
        log_ends = np.zeros(model.n_states) if final is None else simplex.log(final)
        scores = recursion.end(log_ends, maximises=maximises)
        self._size = min(recursion.chain.size, _longest_reach(recursion))
        if scores.min() > -np.inf:
            return recursion, Answer(float(scores.sum()), scores)
        row = self._filter(model, Job.ROW_SCORE).impossible_row
        last = int(self._data.bounds[scores.argmin() + 1]) - 1
        row = last if row is None else min(row, last)
        return recursion, Answer(-np.inf, scores, impossible_row=row)

    def run(self, model: BaseModel, request: Request) -> Answer:
        """Do a job."""
        job, data = request.job, self._data
        if job == Job.LOG_BETA:
            raise ValueError(
                "a SemiMarkov model has no β for a state alone, as the rows to come depend on how "
                "long the stay has lasted; use smooth for the probabilities of the states"
            )
        if Job.FILTER <= job <= Job.ROW_SCORE:
            return self._filter(model, job)
        recursion, answer = self.ended(model, maximises=job == Job.DECODE)
        if answer.impossible_row is not None:
            return answer
        if job == Job.DECODE:
            return answer._replace(rows=recursion.trace()[0])
        weights = np.ones(len(answer.scores)) if data.weights is None else np.array(data.weights)
        if job in (Job.SCORE, Job.EXPECT):
            answer = answer._replace(total=float(weights @ answer.scores))
        if job == Job.SCORE:
            return answer
        posteriors, moves, lengths = recursion.backward(weights, by_row=job == Job.PAIRWISE)
        if job == Job.EXPECT:
            return self._expect(model, request, answer, posteriors, moves, lengths)
        if job == Job.SMOOTH:
            return answer._replace(rows=posteriors / posteriors.sum(1, keepdims=True))
        states = np.arange(model.n_states)
        moves[:, states, states] = np.maximum(posteriors - moves.sum(1), 0)
        moves = np.delete(moves, data.bounds[:-1], 0)
        return answer._replace(rows=moves.reshape(-1, model.n_states**2))

    def sample_paths(self, model: BaseModel, n: int, rng: np.random.Generator) -> Integers:
        """Draws from the posterior, with shape (n, rows)."""
        shape = n, len(self._values)
        check_memory("the paths and their random numbers", (3, *shape), "ask for fewer paths")
        recursion, answer = self.ended(model)
        if answer.impossible_row is not None:
            raise impossible(self._data.place(answer.impossible_row))
        return recursion.trace(rng.random((*shape, 2)))

    def log_predictions(self, model: BaseModel) -> Floats:
        """log P(state at t | rows before t), however small."""
        recursion = self.recursion(model)
        recursion.forward(predicts=True)
        return recursion.log_predictions()

    def _filter(self, model: BaseModel, job: Job) -> Answer:
        recursion, bounds = self.recursion(model), self._data.bounds
        recursion.forward(predicts=True)
        predictions = recursion.log_predictions()
        beliefs, row_scores = log_shares(predictions + recursion.logs)
        if job == Job.LOG_ALPHA:
            rows = beliefs + _running_sums(row_scores, bounds)[:, None]
        elif job == Job.ROW_SCORE:
            is_missing = ~recursion.logs.any(1) & (row_scores > -np.inf)
            rows = np.where(is_missing, 0.0, row_scores)[:, None]
        else:
            rows = np.exp(beliefs if job == Job.FILTER else predictions)
        scores = np.add.reduceat(row_scores, bounds[:-1])
        row = int(row_scores.argmin()) if scores.min() == -np.inf else None
        return Answer(float(scores.sum()), scores, rows, impossible_row=row)

    def _expect(
        self,
        model: BaseModel,
        request: Request,
        answer: Answer,
        posteriors: Floats,
        moves: Floats,
        lengths: Floats,
    ) -> Answer:
        data, states = self._data, model.n_states
        if data.weights is not None:
            posteriors *= data.weights.repeat(data.lengths)[:, None]
        firsts, counts = posteriors[data.bounds[:-1]], np.zeros((states + r.COUNT_ROWS, states))
        counts[r.START_COUNTS] = firsts.sum(0)
        counts[r.END_COUNTS] = posteriors[data.bounds[1:] - 1].sum(0)
        staying = lengths.sum(0) @ np.arange(lengths.shape[2])
        counts[r.STATE_COUNTS] = staying + lengths.sum((0, 2))
        counts[:states] = moves + np.diag(staying)
        emission = r.NO_TABLE
        if request.emission_statistics:
            emission = model._emission._kernels(data).sums(self._values, posteriors)
        stays = StayCounts(moves, counts[r.START_COUNTS], lengths).packed()
        return answer._replace(
            statistics=r.SufficientStatistics(counts, emission, stays),
            first_posteriors=firsts if request.posteriors else r.NO_TABLE,
        )


def _longest_reach(recursion: Recursion) -> int:
    """A size of table that leaves room for stays a little longer than those of this pass."""
    return max(FIRST_SIZE, 2 * int(recursion.exits[::16, :, 2].max()))


def _running_sums(scores: Floats, bounds: Integers) -> Floats:
    """Within each sequence, by doubling, so that one sequence's -inf stays out of the next."""
    lengths = np.diff(bounds)
    places, sums = np.arange(len(scores)) - bounds[:-1].repeat(lengths), scores.copy()
    for shift in 2 ** np.arange(int(lengths.max() - 1).bit_length()):
        sums[shift:] += np.where(places[shift:] >= shift, sums[:-shift], 0)
    return sums
