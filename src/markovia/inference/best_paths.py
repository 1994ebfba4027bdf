"""The n most probable paths.

Read from the last row back, every path is an earlier one in the ranking up to some row, where it
takes a detour through another state and then follows the best way back. So one pass of Viterbi's
recursion is enough, and each further path costs a look at the detours from it.
"""

import heapq
import math

import numpy as np

from markovia import simplex
from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, as_count, check_memory
from markovia.datasets import MemoryDataset
from markovia.datasets.known import possible_states
from markovia.engine.primitives.compiler import compiled
from markovia.engine.records import Job
from markovia.inference import beliefs
from markovia.inference.forecast import require_one_sequence
from markovia.inference.marginal import log_densities
from markovia.inference.viterbi import Path
from markovia.sequences import Data


def best_paths(model: BaseModel, data: Data, n: int) -> list[Path]:
    n, dataset = as_count("n", n, 1), MemoryDataset(model, data)
    data, states = dataset.data, model.n_states
    require_one_sequence(data, "best_paths")
    rows = np.arange(len(data.values)) if data.positions is None else np.sort(data.positions)
    n = min(n, states ** min(len(rows), 64))
    check_memory(
        "the paths and their work", (n + 3 * states, len(rows) + 64), "ask for fewer paths"
    )
    strides = np.diff(rows, prepend=rows[0] - 1)
    matrices, which = beliefs.spanning(model, data, rows, strides, np.maximum)
    scores = np.where(possible_states(data, states), log_densities(model, data), -np.inf)[rows]
    scores[0] += model._initial._log_starts(dataset.firsts)[0]
    if model.final is not None:
        scores[-1] += simplex.log(model.final)
    best = _maximise(scores, matrices, which)
    if best == -math.inf:
        dataset.rows(model, Job.DECODE)  # raises the error that names the row

    found: list[tuple[float, Integers]] = []
    detours = [(0.0, 0, len(rows), 0)]  # the loss, the path left, the row, and the state taken
    losses, cutoff = np.empty(scores.shape), math.inf
    while detours and len(found) < n:
        loss, parent, row, state = heapq.heappop(detours)
        path = found[parent][1].copy() if found else np.empty(len(rows), np.int64)
        path[row : row + 1] = state
        _trace(scores, matrices, which, row, path, losses)
        found.append((loss, path))
        if wanted := n - len(found):
            offered = losses[:row].ravel() + loss
            places = np.flatnonzero(offered < cutoff)
            if len(places) > wanted:
                places = places[np.argpartition(offered[places], wanted)[:wanted]]
            for place in places.tolist():
                heapq.heappush(detours, (offered[place], len(found) - 1, *divmod(place, states)))
            if len(detours) > 2 * wanted:
                detours = sorted(detours)[:wanted]
                cutoff = detours[-1][0]
    order = slice(None) if data.positions is None else np.searchsorted(rows, data.positions)
    return [
        Path(path[order], float(best - loss), model.states, model.groups) for loss, path in found
    ]


@compiled
def _maximise(scores: Floats, matrices: Floats, which: Integers) -> float:
    """Turn log densities into δ, less each row's maximum. Returns the best path's score."""
    states, total = scores.shape[1], 0.0
    arrivals = np.zeros(states)
    for t in range(len(scores)):
        top = -math.inf
        for j in range(states):
            scores[t, j] += arrivals[j]
            top, arrivals[j] = max(top, scores[t, j]), -math.inf
        if top == -math.inf:
            return top
        total, matrix = total + top, matrices[which[min(t + 1, len(scores) - 1)]]
        for i in range(states):
            scores[t, i] -= top
            for j in range(states):
                arrivals[j] = max(arrivals[j], scores[t, i] + matrix[i, j])
    return total


@compiled
def _trace(
    scores: Floats, matrices: Floats, which: Integers, end: int, path: Integers, losses: Floats
) -> None:
    """Complete the path before row `end` in the best way, and price each detour from it."""
    for t in range(end - 1, -1, -1):
        best = 0
        for i in range(scores.shape[1]):
            losses[t, i] = scores[t, i]
            if t + 1 < len(scores):
                losses[t, i] += matrices[which[t + 1], i, path[t + 1]]
            if losses[t, i] > losses[t, best]:
                best = i
        path[t], top = best, losses[t, best]
        for i in range(scores.shape[1]):
            losses[t, i] = math.inf if i == best else top - losses[t, i]
