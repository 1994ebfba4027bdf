"""Carry filtered beliefs a fixed number of rows back.

A row's *links* are P(state at the row before | state, earlier rows), with a row for each state.
"""

from collections.abc import Iterator

import numpy as np

from markovia.checks import Floats, frozen
from markovia.engine.primitives.compiler import compiled, inline
from markovia.engine.primitives.lanes import WIDTH, any_lane, splat
from markovia.engine.primitives.tiles import Tile, load, peek, poke, scratch, store
from markovia.engine.threads import spread

_LEAST_PREDICTION = 1e-200  # beside which a belief that has underflowed counts for nothing
_TILE = 2**12  # rows, times states, that stay in the nearest caches
_TASK = 2**22  # operations that a thread takes on at a time
_GROUP = 4  # groups of rows, a row to a lane, whose sums overlap


@compiled
def look_back(history: Floats, seen: int, links: Floats, beliefs: Floats) -> None:
    """Add the links of the rows after `seen` to the history, and carry each belief back along it.

    Links are probabilities that sum to one, so nothing that matters can underflow.
    """
    lag, states = len(history), beliefs.shape[1]
    later = np.empty(states)
    for t in range(len(beliefs)):
        slot = (seen + t) % lag
        for j in range(states):
            for i in range(states):
                history[slot, j, i] = links[t, j, i]
        for _ in range(min(lag, seen + t)):
            for j in range(states):
                later[j], beliefs[t, j] = beliefs[t, j], 0.0
            for j in range(states):
                for i in range(states):
                    beliefs[t, i] += later[j] * history[slot, j, i]
            slot = slot - 1 if slot else lag - 1


def links_after(beliefs: Floats, transition: Floats) -> Floats:
    """Those of the row after each of these, if `smooth` has accepted them."""
    return beliefs[:, None] * transition.T / (beliefs @ transition)[..., None]


def smooth(filtered: Floats, transition: Floats, lag: int, first: int, out: Floats) -> bool:
    """What `look_back` gives for the rows from `first` on, which is at least `lag`.

    With one matrix for all rows no links are needed, and the rows go side by side in the lanes.
    Returns False, with `out` unfinished, if a prediction is too small for plain numbers.
    """
    size = max(_TASK // ((lag + 1) * (transition.size + 30)), 8 * lag, _GROUP * WIDTH)
    matrices = frozen(np.array([transition, transition.T]))
    refused: list[int] = []

    def work(begin: int) -> Iterator[None]:
        rows = slice(begin - lag, begin + size)
        if not (refused or _smooth(filtered[rows], matrices, lag, out[begin : begin + size])):
            refused.append(begin)
        yield

    spread(work, range(first, len(out), size))
    return not refused


@compiled
def _smooth(filtered: Floats, matrices: Floats, lag: int, out: Floats) -> bool:
    """`filtered` starts `lag` rows before `out`. `matrices` has the transition and its transpose.

    These tiles are [state, group of rows, lane], so that an address one double on is one row on.
    """
    states, unit = out.shape[1], _GROUP * WIDTH
    size = (max(_TILE // states, 2 * lag) // unit + 1) * unit
    height = ((size + lag) // unit + 2) * _GROUP
    memory, address = scratch(2 * states * (height + _GROUP))
    beliefs = address, height
    following = _from_row(beliefs, 1)
    ratios = _after(beliefs, states, height)  # of the next row's belief to its prediction
    beta = _after(ratios, states, _GROUP)
    product = _after(beta, states, _GROUP)
    for begin in range(0, len(out), size):
        count = min(size, len(out) - begin)
        groups = ((count + lag) // unit + 1) * _GROUP
        for t in range((groups + _GROUP) * WIDTH):
            row = min(begin + t, len(filtered) - 1)
            for k in range(states):
                poke(beliefs, k, 0, t, filtered[row, k])
        is_faint = splat(0.0) > 0.0
        for group in range(0, groups, _GROUP):
            _multiply(matrices[1], _from_row(beliefs, group * WIDTH), product)
            for k in range(states):
                for g in range(_GROUP):
                    predicted = load(product, k, g)
                    is_faint = is_faint | (predicted < _LEAST_PREDICTION)
                    store(ratios, k, group + g, load(following, k, group + g) / predicted)
        if any_lane(is_faint):
            return False
        for first in range(0, count, unit):
            _multiply(matrices[0], _from_row(ratios, first + lag - 1), beta)
            for back in range(lag - 2, -1, -1):
                _times(beta, _from_row(ratios, first + back), product, states)
                _multiply(matrices[0], product, beta)
            _times(beta, _from_row(beliefs, first), product, states)
            for t in range(min(unit, count - first)):
                for k in range(states):
                    out[begin + first + t, k] = peek(product, k, 0, t)
    memory[0] = 0
    return True


@inline
def _after(tile: Tile, states: int, height: int) -> Tile:
    return tile[0] + 8 * WIDTH * states * tile[1], height


@inline
def _from_row(tile: Tile, row: int) -> Tile:
    return tile[0] + 8 * row, tile[1]


@inline
def _times(left: Tile, right: Tile, target: Tile, states: int) -> None:
    for k in range(states):
        for g in range(_GROUP):
            store(target, k, g, load(left, k, g) * load(right, k, g))


@inline
def _multiply(matrix: Floats, source: Tile, target: Tile) -> None:
    """The matrix times the vector of each row, for `_GROUP` groups of rows."""
    for i in range(len(matrix)):
        a = b = c = d = splat(0.0)
        for j in range(len(matrix)):
            entry = matrix[i, j]
            a, b = a + entry * load(source, j, 0), b + entry * load(source, j, 1)
            c, d = c + entry * load(source, j, 2), d + entry * load(source, j, 3)
        store(target, i, 0, a)
        store(target, i, 1, b)
        store(target, i, 2, c)
        store(target, i, 3, d)
