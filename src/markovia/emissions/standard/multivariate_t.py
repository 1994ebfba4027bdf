"""Rows of correlated numbers with heavy tails, such as the returns of several assets.

A t is a normal whose precision is multiplied by a gamma variable, u, drawn afresh for each row. So
this family wraps a `Gaussian`, and gives it the moments of the rows, weighted by their expected u.
"""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_numbers, as_states, require
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.emissions.gaussian import Gaussian
from markovia.emissions.gaussian.family import checked_matrices
from markovia.emissions.gaussian.full import (
    BATCH,
    add_moments,
    condition,
    count_columns,
    count_seen,
    four_complete_rows,
    is_partial,
    room_for_moments,
    scratch_for_densities,
)
from markovia.emissions.standard.functions import digamma_excess, log1p_positive, shortfall, t_peak
from markovia.engine.kernels.support import Support
from markovia.engine.primitives.compiler import compiled, inline, inner
from markovia.engine.primitives.functions import log
from markovia.engine.primitives.lanes import Lanes, lane_sum, minimum, splat, where
from markovia.engine.primitives.tiles import ROW_BYTES, Tile, from_step, load, scratch, store
from markovia.sequences import Data, Sequences, as_sequences
from markovia.simplex import FAINTEST

FEWEST_DEGREES, MOST_DEGREES = 0.05, 1e6  # what learning keeps to

_FARTHEST = 1e290  # squared distances are cut off here, short of overflow
_IN_NORMAL = {"locations": "means", "scale_matrices": "covariances"}


class MultivariateT(CompiledEmission):
    """Each state emits rows from a t distribution, whose columns have their large values together.

    `fit` gives it for `StudentT` on several columns.

    Parameters
    ----------
    locations : array, (K, D)
    scale_matrices : array, (K, D, D)
        Σ. The covariance is Σ ν / (ν - 2).
    degrees_of_freedom : array, (K,)
        ν. The smaller it is, the heavier the tails; learning keeps it from 0.05 to a million.
    """

    parameters = ("locations", "scale_matrices", "degrees_of_freedom")
    degrees_of_freedom: Floats
    _normal: Gaussian  # with the locations as its means, and Σ as its covariances

    def __init__(
        self, locations: ArrayLike, scale_matrices: ArrayLike, degrees_of_freedom: ArrayLike
    ) -> None:
        centres = as_numbers("locations", locations)
        if centres.ndim != 2 or not centres.size or centres.shape[1] < 2:
            remedy = "give (states, columns), or for one column use mk.StudentT"
            raise ValueError(f"locations has shape {centres.shape}; {remedy}")
        states, columns = centres.shape
        matrices = _shaped("scale_matrices", scale_matrices, (states, columns, columns))
        nu = _shaped("degrees_of_freedom", degrees_of_freedom, (states,))
        require("degrees_of_freedom", nu, nu >= 1e-10, "it must be positive")
        normal = Gaussian(centres, covariances=checked_matrices("scale_matrices", matrices))
        self._set(_normal=normal, degrees_of_freedom=nu, n_states=states)

    @property
    def locations(self) -> Floats:
        """Each state's centre, μ."""
        return self._normal.means

    @property
    def scale_matrices(self) -> Floats:
        """Σ."""
        return self._normal.covariances

    @property
    def scales(self) -> Floats:
        """The scale of each column by itself, (K, D)."""
        return self._normal._scales()

    @classmethod
    def start(cls, data: Sequences, n_states: int) -> Self:
        normal = Gaussian.start(data, n_states)
        return cls(normal.means, normal.covariances, np.full(n_states, 8.0))

    def mean(self, covariates: Floats | None = None) -> Floats:
        """The locations, but NaN where ν ≤ 1 leaves no mean."""
        return np.where(self.degrees_of_freedom[:, None] > 1, self.locations, np.nan)

    def cdf(self, x: Data, covariates: Floats | None = None) -> Floats:
        from scipy.special import stdtr

        gaps = self._encode(as_sequences(x))[:, None] - self.locations
        return stdtr(self.degrees_of_freedom[:, None], gaps / self.scales)

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        states = as_states(states, self.n_states)
        rng = np.random.default_rng(rng)
        centred = self._normal._with(_centres=np.zeros(self.locations.shape))
        nu = self.degrees_of_freedom[states]
        precisions = np.maximum(rng.chisquare(nu) / nu, 1e-150)
        gaps = centred.sample(states, None, rng) / np.sqrt(precisions)[:, None]
        return self.locations[states] + gaps

    def sort_keys(self) -> Floats:
        return self.locations

    def reordered(self, order: Integers) -> Self:
        nu = self.degrees_of_freedom[order]
        normal = self._normal.reordered(order)
        return self._with(_normal=normal, degrees_of_freedom=nu, n_states=len(order))

    def _reads(self, columns: int) -> Support | None:
        return self._normal._reads(columns)

    def _encode(self, data: Sequences) -> np.ndarray:
        return self._normal._encode(data)

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        """Sums: the Gaussian's, the weight of rows with D to 1 entries, and u - 1 - log u."""
        _, _, n_moments = self._normal._tile_kernels()
        return _log_densities, _moments, n_moments + self.locations.shape[1] + 1

    @property
    def _density_cycles(self) -> int:
        return self._normal._density_cycles

    def _table(self) -> Floats:
        """The Gaussian's, with its peak moved to the end; `t_peak` for D to 1 columns; and ν."""
        table, columns = self._normal._table(), self.locations.shape[1]
        peaks, table[:, columns] = table[:, columns].copy(), 0
        nu = self.degrees_of_freedom
        return np.column_stack([table, peaks, _peaks(nu.copy(), columns), nu])

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        sums = self._compiled.checked(sums)
        columns = self.locations.shape[1]
        moments, counts, misfits = np.split(sums, [-columns - 1, -1], 1)
        moments = moments.reshape(self.n_states, columns + 1, -1).copy()
        its = Held({_IN_NORMAL[name]: held[name] for name in held.keys() & _IN_NORMAL})
        nu = self.degrees_of_freedom.copy()
        _improve_degrees(nu, counts.copy(), misfits[:, 0].copy())
        nu = np.where(held.get("degrees_of_freedom", False), self.degrees_of_freedom, nu)
        normal = self._normal._of_moments(moments, counts.sum(1), its)
        return self._with(_normal=normal, degrees_of_freedom=nu)

    def _parameters(self) -> dict[str, Parameter]:
        parameters = self._normal._parameters()
        renamed = {name: parameters[its] for name, its in _IN_NORMAL.items()}
        return renamed | {"degrees_of_freedom": Parameter(self.degrees_of_freedom, "positive")}

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        renamed = {its: values[name] for name, its in _IN_NORMAL.items()}
        normal = self._normal._with_parameters(renamed)
        nu = limited(values["degrees_of_freedom"], self.degrees_of_freedom)
        return self._with(_normal=normal, degrees_of_freedom=nu)

    def _started(self, values: np.ndarray, weights: Floats, held: Held, rng: Any) -> Self:
        """Two M-steps: the second weighs the rows by their distance from their own state."""
        once = super()._started(values, weights, held, rng)
        once = once._with(degrees_of_freedom=self.degrees_of_freedom)
        return CompiledEmission._started(once, values, weights, held, rng)

    def _for_learning(self, values: np.ndarray) -> Self:
        return self._with(_normal=self._normal._for_learning(values))

    def _sort_variances(self) -> Floats:
        return self._normal._sort_variances()

    def _straightened(self, values: np.ndarray) -> Floats:
        return values

    def _narrow(self, rows: Floats) -> list[int]:
        return self._normal._narrow(rows)

    def _z_scores(self, values: np.ndarray, state: int) -> Floats:
        return self._normal._z_scores(values, state)

    def _resolutions(self) -> Floats:
        return self._normal._resolutions()

    def _constants(self) -> dict[int, float]:
        return self._normal._constants()

    def _remarks(self, names: list[str]) -> list[str]:
        return self._normal._remarks(names)


def limited(degrees: Floats, before: Floats) -> Floats:
    """Degrees of freedom within the limits of learning, or no further outside them than before."""
    return np.clip(degrees, np.minimum(before, FEWEST_DEGREES), np.maximum(before, MOST_DEGREES))


def _shaped(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = as_numbers(name, value)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; give it shape {shape}")
    return array


@compiled
def _peaks(degrees: Floats, columns: int) -> Floats:
    peaks = np.empty((len(degrees), columns))
    for k in range(len(degrees)):
        for d in range(columns):
            peaks[k, d] = t_peak(degrees[k], columns - d)
    return peaks


@compiled
def _improve_degrees(degrees: Floats, counts: Floats, misfits: Floats) -> None:
    """Maximise a lower bound on the likelihood that touches it, by bisection on log ν.

    The bound replaces log(ν + squared distance) by a tangent. It is tighter than EM's own, which
    converges slowly once ν is large.
    """
    columns = counts.shape[1]
    for k in range(len(degrees)):
        low, high = min(degrees[k], FEWEST_DEGREES), max(degrees[k], MOST_DEGREES)
        for _ in range(48):
            nu, slope, rows = math.sqrt(low * high), -misfits[k], 0.0
            for d in range(columns):
                if counts[k, d] > 0:
                    rise = digamma_excess((nu + columns - d) / 2)[0] - digamma_excess(nu / 2)[0]
                    slope, rows = slope + counts[k, d] * rise, rows + counts[k, d]
            low, high = (nu, high) if slope > 0 else (low, nu)
        if rows > FAINTEST:
            degrees[k] = high


@inline
def _distance(x: Tile, t: int, table: Floats, k: int, half: Lanes, work: Tile) -> tuple[Lanes, ...]:
    """A row's number of entries, their log peak and their squared distance from a state.

    `half` is what `four_complete_rows` made of the row: minus half the distance, if it is complete.
    """
    columns, last = work[1], table.shape[1] - 1
    seen, square = count_seen(x, t, columns), -2.0 * half
    peak = splat(table[k, last - columns - 1] + table[k, last - columns])
    if is_partial(seen, columns):
        own_peak, own_square = condition(x, t, table, k, work, False)
        square = where(seen < columns, own_square, square)
        for d in range(1, columns):
            peak = where(seen == columns - d, own_peak + table[k, last - columns + d], peak)
    return seen, peak, minimum(square, _FARTHEST)


@inner
def _log_densities(x: Tile, steps: int, table: Floats, tile: Tile, sums: Floats) -> None:
    memory, room, work = scratch_for_densities(count_columns(table))
    for first in range(0, steps, 4):
        four_complete_rows(x, first, steps, table, tile, room)
        for t in range(first, min(first + 4, steps)):
            for k in range(len(table)):
                nu = table[k, table.shape[1] - 1]
                seen, peak, square = _distance(x, t, table, k, load(tile, t, k), work)
                density = peak - 0.5 * (seen + nu) * log1p_positive(square * (1 / nu))
                store(tile, t, k, where(seen > 0.0, density, 0.0))
    memory[0] = 0  # keeps the memory alive until here


@inner
def _moments(x: Tile, steps: int, table: Floats, posterior: Tile, sums: Floats) -> None:
    columns, states = count_columns(table), len(table)
    memory, address = scratch(BATCH * states + room_for_moments(columns))
    weights, room = (address, states), address + BATCH * states * ROW_BYTES
    for begin in range(0, steps, BATCH):
        size = min(BATCH, steps - begin)
        rows, shares = from_step(x, begin), from_step(posterior, begin)
        for first in range(0, size, 4):
            four_complete_rows(rows, first, size, table, weights, room)
        for k in range(states):
            _weigh(rows, size, table, k, shares, weights, sums, (room, columns))
        add_moments(rows, size, table, weights, shares, sums, room)
    memory[0] = 0  # keeps the memory alive until here


@inline
def _weigh(
    x: Tile,
    steps: int,
    table: Floats,
    k: int,
    shares: Tile,
    weights: Tile,
    sums: Floats,
    work: Tile,
) -> None:
    """Weigh each row by its posterior times its expected u; sum posteriors and u - 1 - log u."""
    columns, nu, last = work[1], table[k, table.shape[1] - 1], sums.shape[1] - 1
    complete = misfit = splat(0.0)
    for t in range(steps):
        seen, _, square = _distance(x, t, table, k, load(weights, t, k), work)
        share = where(seen > 0.0, load(shares, t, k), 0.0)
        inverse = 1.0 / (square + nu)
        u = (seen + nu) * inverse
        store(weights, t, k, share * u)
        misfit = misfit + share * shortfall((seen - square) * inverse, log(u))
        complete = complete + where(seen == columns, share, 0.0)
        for d in range(1, columns if is_partial(seen, columns) else 0):
            sums[k, last - columns + d] += lane_sum(where(seen == columns - d, share, 0.0))
    sums[k, last - columns] += lane_sum(complete)
    sums[k, last] += lane_sum(misfit)
