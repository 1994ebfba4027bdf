"""The search on large data: on an excerpt, to which it adds what the excerpt has missed."""

from collections.abc import Iterator

import numpy as np

from markovia.checks import Integers, check_memory
from markovia.datasets import MemoryDataset
from markovia.datasets.blocks import blocks_for
from markovia.datasets.expansion import expanded
from markovia.engine.records import Extent, Job
from markovia.engine.request import Request
from markovia.learning.em import EMRun
from markovia.learning.learner import Learner
from markovia.learning.rules import count_parameters
from markovia.learning.search import split_merge
from markovia.learning.search.race import SAME, Search
from markovia.learning.search.starts import Starts
from markovia.model import HMM
from markovia.progress import Report
from markovia.sequences import Sequences
from markovia.sequences.arrays import is_missing
from markovia.sequences.blocks import Block

SEARCHED_ROWS = 60_000  # of more than twice as many, the search sees an excerpt
_PIECES = 40
_WINDOW = 64  # rows that are judged together
_WIDTHS = (1, 2, 4)  # in windows, of the ranges that may be odd
_ODD = 4.5  # standard deviations
_MOST_ODD = 3  # ranges that are tried in one round, of those that score too low, and too high
_CONTEXT = 256  # rows on each side of an odd range or a known state

Oddity = tuple[float, int, int]  # in standard deviations; a first row, and the row after the last


def search(
    learner: Learner, fresh: int | None, limit: int, rng: np.random.Generator, report: Report
) -> list[EMRun]:
    """The runs that are worth polishing, on all the data."""
    data, model = learner.dataset.data, learner.template
    size, is_open = SEARCHED_ROWS, model._is_open
    if len(data.values) > 2 * size:
        size = max(size, 20 * (count_parameters(model, learner.fixed) or 0))

    def explore(subsample: Learner) -> Search:
        shape = (4 * len(subsample.sample.values), model.n_states)
        check_memory("the search", shape, "use fewer states")
        found = Search(subsample, rng, limit, report)
        found.run(fresh)
        return found

    if len(data.values) <= 2 * size or not _bears_excerpt(data, model, is_open):
        runs = explore(learner.on(data.read()) if data.is_stored else learner).contenders(0.5)
        for run in runs:
            run.learner = learner
        return runs

    spans = _spread(len(data.values), size, rng) + _around_known(data)
    if _minds_ends(model) and data.lengths.max() <= size // _PIECES:
        edges = data.bounds[data.bounds.searchsorted(spans, "right") - 1]
        spans = [(first, last) for first, last in edges.tolist() if first < last]
    final = Search(learner, rng, limit, report)
    runs = explore(learner.on(data.excerpt(spans).to("cpu"))).contenders(np.inf)
    final.race([split_merge.loosened(learner, run.model, 1e-4) for run in runs])
    for _ in range(model.n_states - 1 if is_open else 0):
        if not _find_rare_state(final, spans):
            break
    return final.contenders(0.5)


def _bears_excerpt(data: Sequences, model: HMM, is_open: bool) -> bool:
    """A known state may be out of reach from where an excerpt starts, unless all moves are open.

    What a NumPy emission has learnt from an excerpt cannot be loosened to suit the other rows.
    """
    if data.known is not None and not (is_open and np.isnan(data.known).any()):
        return False
    if model.final is not None and not is_open and data.lengths.max() > SEARCHED_ROWS // _PIECES:
        return False
    return data.is_stored or model._emission._declares_domains


def _minds_ends(model: HMM) -> bool:
    """Whether the model has more to learn from whole sequences than from their parts."""
    return model.final is not None or model._initial._varies or model._has_clusters


def _spread(rows: int, size: int, rng: np.random.Generator) -> list[Extent]:
    """About `size` rows, in runs spread evenly over the data."""
    firsts = np.arange(_PIECES) * (rows // _PIECES) + rng.integers((rows - size) // _PIECES)
    return [(first, first + size // _PIECES) for first in firsts.tolist()]


def _around_known(data: Sequences) -> list[Extent]:
    """Some rows of each known state, without which an excerpt could not tell the states' names."""
    if data.known is None:
        return []
    states, spans = np.unique(data.known[~np.isnan(data.known)]), []
    for state in states:
        rows = np.flatnonzero(data.known == state)
        chosen = rows[:: len(rows) * len(states) // _PIECES + 1][:_PIECES]
        spans += [_around(row, len(data.known)) for row in chosen.tolist()]
    return spans


def _around(row: int, rows: int) -> Extent:
    return max(row - _CONTEXT, 0), min(row + _CONTEXT, rows)


def _find_rare_state(final: Search, spans: list[Extent]) -> bool:
    """Try giving a state to each range that the leader cannot account for. True if that wins.

    The ranges join the `spans` of the excerpt. That flatters them, so all the data decide.
    """
    learner, leader = final.learner, final.leader
    if not leader or not leader.updates_left or not learner.learns_emission:
        return False
    data, model = learner.dataset.data, split_merge.loosened(learner, leader.model, 1e-6)
    if not (odd := _unusual_ranges(data, model._with(_initial=learner.template._initial))):
        return False
    spans += [_around((first + last) // 2, len(data.values)) for first, last in odd]
    rows = np.unique(np.concatenate([np.arange(*span) for span in spans]))
    subsample = Search(
        learner.on(data.excerpt(spans).to("cpu")), final.rng, final.limit, lambda *_: None
    )
    subsample.race(
        [model, *_seeded(Starts(subsample.learner, final.rng), model, rows.searchsorted(odd))]
    )
    final.race([split_merge.loosened(learner, run.model, 1e-6) for run in subsample.finishers])
    return bool(final.leader and final.leader.merit > leader.merit + SAME)


def _seeded(starts: Starts, model: HMM, ranges: Integers) -> Iterator[HMM]:
    """For each range, the model in which the state that is easiest to spare has just that."""
    dataset, moves = starts.learner.sample, split_merge.SplitsAndMerges(starts, model)
    posterior, (kept, freed) = moves.posterior, moves.merges[0]
    if (known := dataset.data.known) is not None and (known == freed).any():
        kept, freed = freed, kept
    posterior[:, kept] += posterior[:, freed]
    posterior[:, freed] = 1e-9
    for first, last in ranges:
        weights = posterior.copy()
        weights[first:last] = np.arange(model.n_states) == freed
        yield split_merge.loosened(starts.learner, starts.from_weights(weights, model), 1e-3)


def _unusual_ranges(data: Sequences, model: HMM) -> list[Extent]:
    """The few ranges that are least like the rest, none beside another."""
    blocks, found = blocks_for(model, data), []
    for edge, odd in zip(blocks.edges[:-1], blocks.each(_judge, model), strict=True):
        found += [(oddity, first + edge, last + edge) for oddity, first, last in odd]
    return [(first, last) for _, first, last in _oddest(found)]


def _oddest(found: list[Oddity]) -> list[Oddity]:
    chosen: list[Oddity] = []
    for oddity, first, last in sorted(found, key=lambda odd: -abs(odd[0])):
        alike = [start for other, start, _ in chosen if other * oddity > 0]
        if len(alike) < _MOST_ODD and all(abs(first - start) > _CONTEXT for start in alike):
            chosen.append((oddity, first, last))
    return chosen


def _judge(block: Block, model: HMM) -> list[Oddity]:
    """The oddest ranges of a block.

    A window's score is set against those of windows with the same states, since broad states always
    score low. One that is too high is the mark of a state that is narrower than any in the model.
    """
    model = expanded(model)
    dataset = MemoryDataset(model, block.data.window(*block.extent))
    data, rows, states = dataset.data, len(dataset.values), model.n_states
    bounds = np.union1d(np.arange(0, rows, _WINDOW), data.bounds)
    dataset.data = data._with(
        bounds=bounds, weights=None
    )  # after the encoding, so that lags are kept
    scores, count, found = (
        dataset.run(model, Request(Job.SCORE)).scores,
        len(bounds) - 1,
        list[Oddity](),
    )
    if count <= max(_WIDTHS) or not np.isfinite(scores).all():
        return []
    cells = dataset.rows(model, Job.DECODE) + (states * np.arange(count)).repeat(np.diff(bounds))
    present = (~is_missing(data.values)).reshape(rows, -1).sum(1)
    shares = np.bincount(cells, present, count * states).reshape(count, states)
    features = np.column_stack([shares, np.ones(count)])
    residuals = scores - features @ np.linalg.lstsq(features, scores)[0]
    for width in _WIDTHS:
        sums = np.convolve(residuals, np.ones(width), "valid")
        oddities = sums / (1.25 * np.abs(sums).mean() + 1e-6)  # a normal's mean size is 0.8 σ
        odd = np.flatnonzero(np.abs(oddities) > _ODD)
        found += zip(oddities[odd], bounds[odd], bounds[odd + width], strict=True)
    return _oddest(found)
