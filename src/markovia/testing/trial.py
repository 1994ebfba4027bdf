"""The checks that `check_emission` runs."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from markovia.checks import Floats, as_numbers
from markovia.emissions import Emission
from markovia.emissions.combined.combination import count_covariates
from markovia.model import HMM
from markovia.sequences.arrays import NUMERIC, is_missing
from markovia.storage import load, save
from markovia.testing.samples import cdf_gap, could_average, mismatch, numeric_columns


class Trial:
    """The checks on one emission."""

    def __init__(self, emission: Emission, covariates: Any, rng: np.random.Generator) -> None:
        self.emission, self.rng, self.covariates = emission, rng, None
        self.lags = getattr(emission, "_n_lags", 0)
        if covariates is not None:
            self.covariates = as_numbers("covariates", covariates).reshape(len(covariates), -1)
        elif count := count_covariates(emission):
            self.covariates = rng.standard_normal((100, count))
        given = self._pick(3)
        x = self._sample(np.zeros(3, np.int64), given, rng)
        shape = np.shape(emission.log_density(x, given))
        self.expect(len(shape) == 2 and shape[0] == 3, f"log_density of 3 rows has shape {shape}")
        self.n_states = shape[1]

    def expect(self, holds: Any, problem: str) -> None:
        if not holds:
            raise AssertionError(f"{type(self.emission).__name__}.{problem}")

    def draw(self, each: int) -> tuple[np.ndarray, Floats | None, np.ndarray]:
        """Rows of all states in no order, their covariates and their states."""
        states = self.rng.permutation(np.arange(self.n_states).repeat(each))
        given, seed = self._pick(len(states)), self.rng.integers(2**32)
        x, again = (self._sample(states, given, np.random.default_rng(seed)) for _ in range(2))
        self.expect((x == again).all(), "sample differs for one seed; draw only from its rng")
        return x, given, states

    def check_rows(self, x: np.ndarray, given: Floats | None, states: np.ndarray) -> None:
        table = self._log_density(self.emission, x, given)
        own = table[np.arange(len(x)), states]
        row = int(np.argmin(own))
        self.expect(own[row] > -np.inf, f"log_density rules out {x[row]}, which sample drew")
        for rows in () if self.lags else ([0], self.rng.permutation(len(x))[:50]):
            found = self.emission.log_density(x[rows], _rows(given, rows))
            self.expect(close(found, table[rows]), "log_density of a row depends on the others")

    def check_state(self, state: int, n: int, *, hide: bool) -> None:
        """Compare one state's samples, at one row of covariates, with all that describes them."""
        row = self._pick(1)
        states = self.rng.permutation(np.r_[np.full(2 * n, state), np.arange(n) % self.n_states])
        x = self._sample(states, _rows(row, [0] * len(states)), self.rng)[states == state]
        x = self.rng.permutation(x)
        given = _rows(row, [0] * len(x))

        def log_density(rows: np.ndarray) -> Floats:
            return self._log_density(self.emission, rows, _rows(row, [0] * len(rows)))[:, state]

        problem = mismatch(x, log_density, self.rng)
        self.expect(not problem, f"log_density and sample disagree in state {state}: {problem}")
        if hide:
            column = self.rng.integers(x.shape[1])
            problem = mismatch(hidden(x, np.arange(x.shape[1]) == column), log_density, self.rng)
            where = f"state {state} when column {column} is missing"
            self.expect(not problem, f"log_density is not the marginal in {where}: {problem}")
        for check in (self._check_cdf, self._check_mean):
            with suppress(NotImplementedError):
                check(x, given, state)

    def check_sequence(self, x: np.ndarray, given: Floats | None, states: np.ndarray) -> None:
        """Where rows depend on earlier ones, `cdf` links the samples to the density."""
        rows = np.arange(self.lags, len(x), self.lags + 1)
        own, step = (rows, states[rows]), np.zeros(x.shape)
        step[rows] = 1e-6 * x.std()
        if x.ndim > 1:  # judge the first column alone
            x, step = x.copy(), step[:, :1]
            x[rows, 1:] = np.nan
        lower, upper = (self.emission.cdf(x + sign * step, given)[own] for sign in (-1, 1))
        if x.ndim > 1:
            lower, upper, step = lower[:, 0], upper[:, 0], step[:, 0]
        gap = cdf_gap(lower, lower, "right")
        self.expect(not gap, f"cdf of its own samples is not uniform, but off by {gap:.2g}")
        density = np.exp(self.emission.log_density(x, given)[own])
        agree = close((upper - lower) / (2 * step[rows]), density, 1e-4)
        self.expect(agree, "log_density is not the slope of cdf")

    def check_learning(self, x: np.ndarray, given: Floats | None, states: Any, when: str) -> None:
        emission = self.emission
        table = self._log_density(emission, x, given)
        exact = np.eye(self.n_states)[states]
        soft = (exact + self.rng.random(table.shape) ** 8) * (table > table.max(1)[:, None] - 50)
        parts = slice(None), slice(len(x) // 3), slice(len(x) // 3 - self.lags, None)
        whole, first, rest = (emission.statistics(x[p], _rows(given, p), soft[p]) for p in parts)
        for name, value in whole.items():
            same = np.shape(first[name]) == np.shape(rest[name]) == np.shape(value)
            self.expect(
                same and close(np.add(first[name], rest[name]), value),
                f"statistics gives {name!r}, which does not add up across blocks{when}; "
                "return weighted sums over the rows, and divide in updated",
            )
        for weights in (exact, soft):
            current, scores = emission, [self._score(emission, x, given, weights)]
            for _ in range(4):
                current = current.updated(current.statistics(x, given, weights))
                self.expect(isinstance(current, Emission), "updated must return a new emission")
                scores.append(self._score(current, x, given, weights))
            unchanged = close(emission.log_density(x, given), table)
            self.expect(unchanged, "updated changes the emission itself; return a new one")
            for before, after in pairwise(scores):
                self.expect(
                    after >= before - 1e-9 * max(abs(before), len(x)),
                    f"updated lowers the weighted log-likelihood from {before:.8g} to "
                    f"{after:.8g}{when}",
                )
        # Weights that no state's parameters fit exactly leave any working update room to gain.
        certain = (table[exact > 0] == 0).all()
        self.expect(scores[-1] > scores[0] or certain, f"updated learns nothing{when}")

    def check_copies(self, x: np.ndarray, given: Floats | None, others: Iterable[Any]) -> None:
        emission, k = self.emission, self.n_states
        table, order = np.asarray(emission.log_density(x, given)), np.roll(np.arange(k), 1)
        with suppress(NotImplementedError):
            found = emission.reordered(order).log_density(x, given)
            self.expect(close(found, table[:, order]), "reordered does not just permute states")
        try:
            emission.to_dict()
        except NotImplementedError:
            return
        model = HMM(np.full(k, 1 / k), np.eye(k), emission)
        try:
            model = reloaded(model, emissions=[type(emission), *others])
        except ValueError as error:
            self.expect(False, f"to_dict does not survive saving and loading: {error}")
        same = close(model.emission.log_density(x, given), table, 1e-13)
        self.expect(same, "from_dict does not restore what to_dict saved")

    def _check_cdf(self, x: np.ndarray, given: Floats | None, state: int) -> None:
        shape, table = (len(x), self.n_states, *x.shape[1:]), x.reshape(len(x), -1)
        for name, side in (("cdf", "right"), ("cdf_below", "left")):
            shares = np.asarray(getattr(self.emission, name)(x, given))
            self.expect(shares.shape == shape, f"{name} has shape {shares.shape}, not {shape}")
            remedy = "; define it if single values have a probability" * (side == "left")
            for d in numeric_columns(x):
                gap = cdf_gap(table[:, d], shares[:, state].reshape(table.shape)[:, d], side)
                place = f"the samples of state {state}, column {d}"
                self.expect(not gap, f"{name} is off by {gap:.2g} from {place}{remedy}")

    def _check_mean(self, x: np.ndarray, given: Floats | None, state: int) -> None:
        means = np.asarray(self.emission.mean(_rows(given, [0])), np.float64)
        shape = (self.n_states, *x.shape[1:])
        fits = means.shape in (shape, (1, *shape))
        self.expect(fits, f"mean has shape {means.shape}, not {shape}")
        for d in numeric_columns(x):
            values = x.reshape(len(x), -1)[:, d].astype(np.float64)
            mean = means.reshape(self.n_states, -1)[state, d]
            self.expect(
                could_average(values, mean),
                f"mean is {mean:.6g} for state {state}, column {d}, "
                f"but its samples average {values.mean():.6g}",
            )

    def _pick(self, n: int) -> Floats | None:
        pool = self.covariates
        return None if pool is None else pool[self.rng.integers(len(pool), size=n)]

    def _sample(self, states: np.ndarray, given: Floats | None, rng: Any) -> np.ndarray:
        x = np.asarray(self.emission.sample(states, given, rng))
        fits = x.ndim in (1, 2) and len(x) == len(states)
        self.expect(fits, f"sample gives shape {x.shape} for {len(states)} states; give a row each")
        self.expect(not is_missing(x).any(), "sample gives missing values")
        return x

    def _log_density(
        self, emission: Emission, x: Any, given: Floats | None, name: str = "log_density"
    ) -> Floats:
        table, shape = np.asarray(emission.log_density(x, given)), (len(x), self.n_states)
        self.expect(table.shape == shape, f"{name} gives shape {table.shape}, not {shape}")
        row, state = np.unravel_index(np.argmin(table < np.inf), shape)
        has_gaps = bool(is_missing(x[row : row + 1]).any())
        remedy = "; leave missing entries out, or pass missing=False" * has_gaps
        found = table[row, state]
        self.expect(found < np.inf, f"{name} gives {found} for {x[row]} in state {state}{remedy}")
        return table

    def _score(self, emission: Emission, x: Any, given: Floats | None, weights: Floats) -> float:
        table = self._log_density(emission, x, given, "updated gives an emission whose log_density")
        return float(weights[weights > 0] @ table[weights > 0]) + emission._log_prior()


def reloaded(model: HMM, **classes: Any) -> HMM:
    """The model after saving and loading, which is given the user's classes."""
    with tempfile.TemporaryDirectory() as folder:
        save(model, Path(folder, "model.json"))
        return load(Path(folder, "model.json"), **classes)


def hidden(x: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The rows, with the entries in the `gaps` missing."""
    if x.dtype.kind in NUMERIC:
        return np.where(gaps, np.nan, x)
    return np.where(gaps, np.array(None), x.astype(object))


def _rows(covariates: Floats | None, rows: Any) -> Floats | None:
    return None if covariates is None else covariates[rows]


def close(found: Any, expected: Any, tolerance: float = 1e-9) -> bool:
    """Equal up to rounding, which for a sum whose terms cancel is relative to its neighbours."""
    expected = np.asarray(expected, np.float64)
    size = np.median(np.abs(np.r_[expected[np.isfinite(expected)], 0]))
    same_shape = np.shape(found) == expected.shape
    return same_shape and np.allclose(found, expected, tolerance, tolerance * max(size, 1))
