"""k-means on a sample of the rows, with `WIDTH` of them side by side."""

import numpy as np

from markovia.checks import Floats, Integers
from markovia.engine.primitives.lanes import WIDTH, Lanes, lane_sum, minimum, splat, where
from markovia.engine.primitives.tiles import Tile, load, peek, poke, stay_rolled, store
from markovia.engine.primitives.uncounted import compiled, inner
from markovia.learning.search.features import View

_CLUSTERED_ROWS = 1000
_ITERATIONS = 5


def k_means(
    view: View, clusters: int, rng: np.random.Generator, among: np.ndarray | None = None
) -> Integers:
    """Labels for all rows, from centres that are seeded far apart `among` some, or all."""
    size = max(_CLUSTERED_ROWS, 20 * clusters)
    rows = np.arange(len(view)) if among is None else np.flatnonzero(among)
    rows = rows if len(rows) <= size else rows[rng.integers(len(rows), size=size)]
    points = np.empty((len(rows) // WIDTH + 1, view.shape[1] + 1, WIDTH))
    centres, labels = np.empty((clusters, view.shape[1])), np.empty(len(view), np.int64)
    _cluster(np.ascontiguousarray(view), rows, rng.random(clusters), points, centres, labels)
    for empty in (np.bincount(labels, None, clusters) == 0).nonzero()[0]:
        crowd = np.flatnonzero(labels == np.bincount(labels).argmax())
        labels[crowd[rng.random(len(crowd)) < 0.5]] = empty
    return labels


@compiled
def _cluster(
    view: View, rows: Integers, uniforms: Floats, memory: Floats, centres: Floats, labels: Integers
) -> None:
    """The last row of the tile of points holds first their distances, and then their labels."""
    stay_rolled()
    (clusters, width), steps = centres.shape, (len(rows) + WIDTH - 1) // WIDTH
    points = int(np.int64(memory.ctypes.data)), width + 1
    for i in range(steps * WIDTH):  # the last step is filled up with the first rows
        _place(view, rows[i if i < len(rows) else i % len(rows)], points, i)
    for k in range(clusters):
        _seed(points, steps, centres, k, uniforms[k])
    for _ in range(_ITERATIONS):
        _find_nearest(points, steps, centres)
        _move_centres(points, steps, centres)
    for first in range(0, len(view), steps * WIDTH):
        count = min(len(view) - first, steps * WIDTH)
        for i in range(count):
            _place(view, first + i, points, i)
        _find_nearest(points, steps, centres)
        for i in range(count):
            labels[first + i] = int(peek(points, i // WIDTH, width, i % WIDTH))


@inner
def _place(view: View, row: int, points: Tile, place: int) -> None:
    for d in range(view.shape[1]):
        poke(points, place // WIDTH, d, place % WIDTH, view[row, d])


@inner
def _seed(points: Tile, steps: int, centres: Floats, k: int, uniform: float) -> None:
    """Draw centre k from the points, each as likely as the square of its distance from the rest."""
    width, total = centres.shape[1], splat(0.0)
    for t in range(steps):
        square = splat(1e30)
        if k:
            square = minimum(_square(points, t, centres, k - 1) + 1e-30, load(points, t, width))
        store(points, t, width, square)
        total += square
    left, i = uniform * lane_sum(total) - peek(points, 0, width, 0), 0
    while left > 0 and i + 1 < steps * WIDTH:
        i += 1
        left -= peek(points, i // WIDTH, width, i % WIDTH)
    for d in range(width):
        centres[k, d] = peek(points, i // WIDTH, d, i % WIDTH)


@inner
def _find_nearest(points: Tile, steps: int, centres: Floats) -> None:
    for t in range(steps):
        least, label = splat(1e300), splat(0.0)
        for k in range(len(centres)):
            square = _square(points, t, centres, k)
            least, label = minimum(square, least), where(square < least, k, label)
        store(points, t, centres.shape[1], label)


@inner
def _move_centres(points: Tile, steps: int, centres: Floats) -> None:
    width = centres.shape[1]
    for k in range(len(centres)):
        for d in range(width):
            total = count = splat(0.0)
            for t in range(steps):
                is_own = where(load(points, t, width) == k, 1.0, 0.0)
                total, count = total + is_own * load(points, t, d), count + is_own
            centres[k, d] = (lane_sum(total) + 1e-3 * centres[k, d]) / (lane_sum(count) + 1e-3)


@inner
def _square(points: Tile, t: int, centres: Floats, k: int) -> Lanes:
    total = splat(0.0)
    for d in range(centres.shape[1]):
        gap = load(points, t, d) - centres[k, d]
        total += gap * gap
    return total
