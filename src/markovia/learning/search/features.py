"""Views of the rows in which those of one state lie close together.

Each view is a (rows, features) array in single precision and without units, so that a change of
units or offset leaves the starts as they are.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from markovia.emissions import alphabet
from markovia.sequences import Sequences

View = np.ndarray

_COMMON_SYMBOLS = 48  # the rarer ones share a column
_MOST_COLUMNS = 48


def of_numbers(values: np.ndarray) -> list[Callable[[], View]]:
    """Functions that make the views, most promising first, and remember them."""
    rows = _standardised(values)
    makers: list[Callable[[], View]] = [
        lambda: rows,
        partial(running_mean, rows, 5),
        partial(_level_and_spread, rows, 15),
        partial(_with_neighbours, rows),
        partial(_level_and_spread, rows, 61 if len(rows) > 1000 else 5),
    ]
    if (atoms := _atoms(values)).any():
        makers.insert(1, lambda: np.hstack([rows, 10 * atoms.astype(np.float32)]))
    return [cache(maker) for maker in makers]


def of_symbols(data: Sequences) -> list[Callable[[], View]]:
    """Like `of_numbers`, from indicators of the symbols."""
    codes = np.minimum(ranks := _codes(data), _COMMON_SYMBOLS)
    shares = np.bincount(codes) / len(codes)
    rows = ((np.eye(len(shares)) - shares) / shares**0.25).astype(np.float32)[codes]
    makers: list[Callable[[], View]] = [
        partial(running_mean, rows, 9),
        partial(_by_company, ranks, rows),
        partial(running_mean, rows, 3),
        partial(running_mean, rows, 31),
        lambda: _with_neighbours(_by_company(ranks, rows)),
    ]
    if len(rows) > 5000:
        makers.insert(2, partial(running_mean, rows, 301))
    return [cache(maker) for maker in makers]


def over_a_stay(view: Callable[[], View], stay: float) -> Callable[[], View]:
    """Another view, averaged over a part of the expected stay."""
    return cache(lambda: running_mean(view(), int(min(stay, len(view()) / 4)) // 2 | 1))


def running_mean(rows: View, width: int) -> View:
    """Centred, for an odd width."""
    totals = np.zeros((len(rows) + width, rows.shape[1]))
    np.cumsum(rows, 0, np.float64, totals[width // 2 + 1 :][: len(rows)])
    totals[width // 2 + 1 + len(rows) :] = totals[width // 2 + len(rows)]
    return ((totals[width:] - totals[:-width]) / width).astype(np.float32)


def _standardised(values: np.ndarray) -> View:
    """Far outliers are pulled in, or each would get a cluster of its own."""
    seen = values == values
    count = np.maximum(seen.sum(0), 1)
    sample = np.sort(_sample(values), 0)
    counted, columns = np.maximum((sample == sample).sum(0), 1) - 1, np.arange(values.shape[1])
    low, middle, high = (sample[(counted * q).astype(int), columns] for q in (0.01, 0.5, 0.99))
    rows = np.where(seen, values - np.nan_to_num(middle), 0)  # a constant column is exactly zero
    reach = np.where(high > low, 10 * (high - low), np.inf)
    rows = np.clip(rows, -reach, reach)
    for _ in range(3):
        rows = np.where(seen, rows - rows.sum(0) / count, 0)
        rows = np.clip(rows / (np.sqrt((rows * rows).sum(0) / count) + 1e-300), -5, 5)
    if rows.shape[1] > _MOST_COLUMNS:
        rows = rows @ np.linalg.eigh(rows.T @ rows)[1][:, -_MOST_COLUMNS:]
    return rows.astype(np.float32)


def _atoms(values: np.ndarray) -> np.ndarray:
    """Where a column has a value that is far commoner than any other, as zero is for rain.

    Only the first such column is marked. The shape is (rows, 1).
    """
    for d, column in enumerate(_sample(values).T[:_MOST_COLUMNS]):
        distinct, counts = np.unique(column[column == column], return_counts=True)
        if len(counts) > 2 and counts.max() > 3 * np.sort(counts)[-2] + len(column) / 50:
            return values[:, d : d + 1] == distinct[counts.argmax()]
    return np.zeros((1, 1), bool)


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // 1000 + 1]


def _level_and_spread(rows: View, width: int) -> View:
    """For states that differ in how much they vary, as a market's do."""
    level = running_mean(rows, width)
    spread = np.log(running_mean(np.abs(rows - level), width) + np.float32(0.01))
    return np.hstack([level, spread - spread.mean(0)])


def _with_neighbours(rows: View) -> View:
    """For chains that alternate: a state shows in what comes before and after."""
    return np.hstack([rows, 0.6 * np.roll(rows, 1, 0), 0.6 * np.roll(rows, -1, 0)])


def _by_company(codes: np.ndarray, rows: View) -> View:
    """Each symbol stands for its average neighbours, so vowels lie together, and so do nouns."""
    neighbours = np.hstack([np.roll(rows, 1, 0), np.roll(rows, -1, 0)])
    totals = np.stack([np.bincount(codes, column) for column in neighbours.T], 1)
    return (totals / (np.bincount(codes)[:, None] + 2)).astype(np.float32)[codes]


def _codes(data: Sequences) -> np.ndarray:
    """The first column's symbols as their ranks, the commonest first."""
    column = data._with(values=data.values.reshape(len(data.values), -1)[:, 0])
    symbols = tuple(alphabet.infer(column))
    codes = alphabet.Alphabet(len(symbols), symbols).encode(column)[:, 0]
    return np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]
