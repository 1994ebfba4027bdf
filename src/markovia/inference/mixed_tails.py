"""The two tails of each value under a mixture of the states, and its normal score.

The work goes in blocks of rows. A block's *tails* have shape (2, D, rows): the probability below
each value and that above it, each with half of the value's own. Rows are padded to whole lanes.
"""

from collections.abc import Callable, Iterator

import numpy as np

from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, frozen
from markovia.emissions import Emission, Gaussian, LogNormal, Regression
from markovia.emissions.compiled import CompiledEmission
from markovia.emissions.standard.base import Discrete
from markovia.engine.primitives.lanes import WIDTH, Lanes, minimum, splat, where
from markovia.engine.primitives.tiles import DOUBLES, Tile, gather, load, store
from markovia.engine.primitives.uncounted import compiled, inline
from markovia.engine.threads import spread
from markovia.inference import marginal, normal
from markovia.sequences import Sequences
from markovia.sequences.arrays import NUMERIC

Mixer = Callable[[slice, Floats, Floats], None]  # of rows and their weights; fills in their tails

_BLOCK = 2**16  # values, times states
_REPEATS = 4  # rows for each entry of a table, that make it worth building
_LANES = np.arange(float(WIDTH))


def scores(mix: Mixer, weights: Floats, columns: int, *, in_threads: bool) -> Floats:
    """The (rows, D) normal scores under (rows, K) weights; at most 37 in size."""
    found, series = np.empty((len(weights), columns)), normal.series()
    size = max(_BLOCK // (weights.shape[1] * columns * WIDTH), 4) * WIDTH

    def work(first: int) -> Iterator[None]:
        rows = slice(first, min(first + size, len(weights)))
        count = rows.stop - first
        tails = np.empty((2, columns, count + -count % WIDTH))
        mix(rows, _fixed(weights[rows]), tails)
        _to_scores(tails, series)
        found[rows] = tails[0, :, :count].T
        yield

    firsts = range(0, len(weights), size)
    if in_threads:
        spread(work, firsts)
    else:
        for first in firsts:
            next(work(first))
    return found


def middles(model: BaseModel, data: Sequences) -> Floats:
    """For each state, the probability below each value and half that of it: (rows, K, D)."""
    shares = marginal.shares(model, data)
    if getattr(model.emission.cdf_below, "__func__", None) is Emission.cdf_below:
        return shares
    return (shares + marginal.shares(model, data, below=True)) / 2


def of_middles(middles: Callable[[slice], Floats]) -> Mixer:
    """For any emission. Its upper tails are differences from one, and so lose digits far out."""

    def mix(rows: slice, weights: Floats, tails: Floats) -> None:
        table = _fixed(middles(rows))
        _mix_table(table, np.arange(len(table))[:, None], weights, tails)

    return mix


def of_counts(model: BaseModel, data: Sequences) -> Mixer | None:
    """If the values are whole numbers in a short range, their `middles` are looked up."""
    emission, count = model.emission, len(data.values)
    if not isinstance(emission, CompiledEmission) or emission._n_lags or emission._n_covariates:
        return None
    if data.values.size > count and not isinstance(emission, Discrete):  # its columns may interact
        return None
    if data.values.dtype.kind not in NUMERIC:
        return None
    x = data.numbers()
    lows, highs = np.fmin.reduce(x), np.fmax.reduce(x)
    span = (highs - lows).max() + 1
    if not span * _REPEATS < count or (x > np.floor(x)).any():
        return None
    values = np.minimum(lows + np.arange(span + 1)[:, None], highs)
    values[-1] = np.nan
    listed = marginal.replaced(model, data, np.zeros(len(values), np.int64), values)
    table = _fixed(middles(model, listed))

    def mix(rows: slice, weights: Floats, tails: Floats) -> None:
        _mix_table(table, np.fmin(x[rows] - lows, span).astype(np.int64), weights, tails)

    return mix


def of_normals(model: BaseModel, data: Sequences) -> Mixer | None:
    """If each column is normal in each state, both its tails keep their digits."""
    emission, cdf = model.emission, type(model.emission).cdf
    if isinstance(emission, Gaussian) and cdf is Gaussian.cdf:
        x, centres, scales = emission._encode(data), emission._centres, emission._scales()
    elif isinstance(emission, LogNormal) and cdf is LogNormal.cdf:
        x, centres, scales = np.log(emission._encode(data)), emission.locations, emission.scales
    elif isinstance(emission, Regression) and cdf is Regression.cdf:
        x, regressors = np.hsplit(emission._encode(data), [emission._n_columns])
        scales = np.sqrt(emission.variances)
    else:
        return None
    factors = _fixed(1 / scales.reshape(model.n_states, -1))

    def mix(rows: slice, weights: Floats, tails: Floats) -> None:
        own = emission._means(regressors[rows]) if isinstance(emission, Regression) else centres
        own = _fixed(own.reshape(-1, *factors.shape))
        _mix_normals(_fixed(x[rows]), own, factors, weights, tails, normal.series())

    return mix


def _fixed(array: np.ndarray) -> Floats:
    """In the one form for which the kernels are compiled."""
    return frozen(np.ascontiguousarray(array, np.float64).view())


@compiled
def _mix_table(table: Floats, places: Integers, weights: Floats, tails: Floats) -> None:
    """`places` has each value's row in the table of `middles`, or one column for all."""
    for d in range(table.shape[2]):
        for t in range(len(weights)):
            place, lower, upper = places[t, min(d, places.shape[1] - 1)], 0.0, 0.0
            for k in range(table.shape[1]):
                share = table[place, k, d]
                share = 0.0 if share < 0 else 1.0 if share > 1 else share
                lower += weights[t, k] * share
                upper += weights[t, k] * (1 - share)
            tails[0, d, t], tails[1, d, t] = lower, upper


@compiled
def _mix_normals(
    x: Floats,
    centres: Floats,
    factors: Floats,
    weights: Floats,
    tails: Floats,
    series: normal.Series,
) -> None:
    """`centres` is (rows, K, D) or (1, K, D), and `factors` (K, D) is one over the deviations."""
    (states, columns), tile = factors.shape, _tile(tails)
    offsets = load((_address(_LANES), 1), 0, 0)
    for group in range(tile[1]):
        rows = minimum(offsets + group * WIDTH, len(x) - 1)
        for d in range(columns):
            value, lower, upper = _entry(x, rows * columns, d), splat(0.0), splat(0.0)
            for k in range(states):
                centre = splat(centres[0, k, d])
                if len(centres) > 1:
                    centre = _entry(centres, rows * (states * columns), k * columns + d)
                z, weight = (value - centre) * factors[k, d], _entry(weights, rows * states, k)
                beyond = weight * normal.tail(z, series)
                lower += where(z < 0.0, beyond, weight - beyond)
                upper += where(z < 0.0, weight - beyond, beyond)
            store(tile, d, group, lower)
            store(tile, columns + d, group, upper)


@compiled
def _to_scores(tails: Floats, series: normal.Series) -> None:
    """Overwrite the lower tails. The smaller of the two has the digits."""
    tile, columns = _tile(tails), tails.shape[1]
    for d in range(columns):
        for group in range(tile[1]):
            lower, upper = load(tile, d, group), load(tile, columns + d, group)
            z = normal.score(minimum(lower, upper), series)
            tied = lower - upper  # zero, or NaN for a missing value
            store(tile, d, group, where(lower < upper, -z, where(lower > upper, z, tied)))


@inline
def _address(array: Floats) -> int:
    return int(np.int64(array.ctypes.data))


@inline
def _tile(tails: Floats) -> Tile:
    return _address(tails), tails.shape[2] // WIDTH


@inline
def _entry(array: Floats, index: Lanes, offset: int) -> Lanes:
    return gather(_address(array), DOUBLES, index, offset)
