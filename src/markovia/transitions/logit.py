"""Transitions that depend on covariates."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from markovia.checks import Floats, Integers, as_list, as_names, as_numbers, frozen, require
from markovia.components.parameter import Parameter
from markovia.display import show
from markovia.immutable import Immutable
from markovia.sequences import Sequences
from markovia.simplex import FAINTEST


class LogitTransition(Immutable):
    """The log odds of moving from i to j, as against staying, are linear in the covariates.

    The covariates of row t drive the move into row t.

    Parameters
    ----------
    intercepts : array, (K, K)
        Zero on the diagonal, and -inf for a forbidden move.
    coefficients : array, (K, K, C)
        Zero on the diagonal.
    covariates : list of C names, optional
    """

    intercepts: Floats
    coefficients: Floats
    covariates: tuple[Hashable, ...] | None
    allowed: np.ndarray  # (K, K)
    _centre: Floats  # of the covariates, and their least and greatest distance from it
    _range: Floats

    def __init__(self, intercepts: Any, coefficients: Any, covariates: Any = None) -> None:
        slopes = as_numbers("coefficients", coefficients)
        if slopes.ndim != 3 or slopes.shape[0] != slopes.shape[1] or not slopes.size:
            raise ValueError(
                f"coefficients has shape {slopes.shape}; give (states, states, covariates)"
            )
        allowed = np.asarray(intercepts, object) != -np.inf
        if np.shape(allowed) != slopes.shape[:2]:
            raise ValueError(f"intercepts has shape {np.shape(allowed)}; give {slopes.shape[:2]}")
        finite = as_numbers("intercepts", np.where(allowed, intercepts, 0))
        levels, names = np.where(allowed, finite, -np.inf), as_list(covariates)
        moves = ~np.eye(len(levels), dtype=bool)
        remedy = "staying is the reference, so subtract the diagonal from its row"
        require("intercepts", levels, moves | (levels == 0), remedy)
        require("coefficients", slopes, moves[:, :, None] | (slopes == 0), remedy)
        self._set(
            intercepts=levels,
            coefficients=slopes,
            covariates=None if names is None else as_names("covariates", names, slopes.shape[2]),
            allowed=allowed,
            _centre=np.zeros(slopes.shape[2]),
            _range=np.outer([-1.0, 1.0], np.ones(slopes.shape[2])),
        )

    @classmethod
    def family(cls, *, covariates: Any = None) -> "LogitFamily":
        """For `fit`: transitions driven by these covariates, by default all that the data have."""
        return LogitFamily(as_list(covariates))

    def matrices(self, covariates: Any) -> Floats:
        """The transition matrices, (rows, K, K), for covariates of shape (rows, C)."""
        return np.exp(self.log_matrices(covariates))

    def log_matrices(self, covariates: Any) -> Floats:
        """The logarithms of `matrices`, exact however small."""
        rows, count = as_numbers("covariates", covariates), self.coefficients.shape[2]
        if rows.ndim > 2 or (rows.shape[-1:] != (count,) and (count > 1 or rows.ndim == 2)):
            raise ValueError(f"covariates has shape {rows.shape}; give it shape (rows, {count})")
        rows = rows.reshape(-1, count)
        scores = self.intercepts + np.einsum("ijc,tc->tij", self.coefficients, rows)
        scores -= scores.max(2, keepdims=True)
        return scores - np.log(np.exp(scores).sum(2, keepdims=True))

    def read(self, data: Sequences) -> Floats:
        """The data's covariates for this transition, (rows, C)."""
        return data.covariate_table(self.covariates, self.coefficients.shape[2])

    def reordered(self, order: Integers) -> Self:
        """The transition whose state k is this one's state `order[k]`."""
        both, names = np.ix_(order, order), ("intercepts", "coefficients", "allowed")
        return self._with(**{name: getattr(self, name)[both] for name in names})

    def to_dict(self) -> dict[str, Any]:
        """What a model's file holds. JSON has no -inf, so a forbidden move is None."""
        intercepts = np.where(self.allowed, self.intercepts, np.array(None))
        return {
            "intercepts": intercepts,
            "coefficients": self.coefficients,
            "covariates": self.covariates,
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The transition that `to_dict` described."""
        given = fields["intercepts"]
        rows = [[-np.inf if entry is None else entry for entry in row] for row in given]
        return cls(**fields | {"intercepts": rows})

    @property
    def free(self) -> np.ndarray:
        """Which moves have parameters: those that are allowed and off the diagonal."""
        return self.allowed & ~np.eye(len(self.allowed), dtype=bool)

    def __repr__(self) -> str:
        names = f", covariates={list(self.covariates)}" if self.covariates else ""
        return f"LogitTransition({show(self.intercepts)}, {show(self.coefficients)}{names})"

    def _tables(self) -> tuple[Floats, Floats]:
        """For the engine: which moves are allowed, and the table that drives them."""
        table = np.zeros((self.allowed.size + 1, len(self._centre) + 1))
        table[:-1, 0] = (self.intercepts + self.coefficients @ self._centre).ravel()
        table[:-1, 1:] = self.coefficients.reshape(self.allowed.size, -1)
        table[-1, 1:] = self._centre
        return frozen(np.ascontiguousarray(self.allowed, np.float64)), frozen(table)

    def _for_learning(self, data: Sequences) -> Self:
        rows = self.read(data)
        extremes = np.array([rows.min(0), rows.max(0)])
        centre = np.clip(rows.mean(0), *extremes)
        return self._with(_centre=centre, _range=extremes - centre)

    def _widened(self, data: Sequences) -> Self:
        """A copy whose range of covariates takes in these too."""
        rows = np.vstack([self.read(data) - self._centre, self._range])
        return self._with(_range=np.array([rows.min(0), rows.max(0)]))

    def _resting_sums(self, data: Sequences, weight: float) -> Floats:
        """Sums that `_m_step` would not move from, worth `weight` such rows in each state."""
        rows = self.read(data)
        z = np.column_stack([np.ones(len(rows)), rows - self._centre])
        chances = np.exp(self.log_matrices(rows)).reshape(len(rows), -1) * weight / len(rows)
        curvature = np.tril(np.einsum("tm,ta,tb->mab", chances, z, z))
        return self._spent(np.pad(curvature, ((0, 0), (0, 1), (0, 0))))

    def _spent(self, sums: Floats) -> Floats:
        """What is left of the sums after `_m_step`: their curvature, and no gradient."""
        side = len(self._centre) + 1
        moments = sums.reshape(-1, side + 1, side).copy()
        moments[:, -1] = moments[:, :-1, 0]
        return moments.reshape(len(moments), -1)

    def _central_logs(self) -> Floats:
        """The log matrix at the covariates' centre, with zero for a forbidden move."""
        scores = self.intercepts + self.coefficients @ self._centre
        return np.where(self.allowed, scores - np.logaddexp.reduce(scores, 1)[:, None], 0)

    def _sums_of(self, moves: Floats) -> Floats:
        """The sums for these (K, K) counts of moves, all made at the covariates' centre."""
        side = len(self._centre) + 1
        sums = np.zeros((*moves.shape, side + 1, side))
        sums[:, :, 0, 0] = moves.sum(1, keepdims=True) * np.exp(self._central_logs()) * self.allowed
        sums[:, :, -1, 0] = moves
        return sums.reshape(moves.size, -1)

    def _resembling(self, matrix: Floats) -> Self:
        """The constant transition with this matrix, whose allowed entries are positive."""
        odds = np.where(self.allowed, matrix / matrix.diagonal()[:, None], 1)
        intercepts = np.where(self.allowed, np.log(odds), -np.inf)
        return self._with(intercepts=intercepts, coefficients=np.zeros(self.coefficients.shape))

    def _m_step(self, sums: Floats) -> Self:
        """One step that is sure to gain, whatever the covariates' units.

        Bounding the softmax's normaliser by its tangent leaves a Poisson regression for each move.
        Each takes Newton's step, shortened by log(1 + R) / R, where R is the most that it adds to
        any row's score. Without covariates that is the usual exact update.
        """
        states, side = len(self.allowed), len(self._centre) + 1
        scales = np.append(1, self._scales())
        moments = sums.reshape(states, states, side + 1, side) / scales
        curvature, total = moments[:, :, :-1] / scales[:, None], moments[:, :, :1, :1]
        informed = (total > FAINTEST) / np.maximum(total, FAINTEST)
        gradient = (moments[:, :, -1] - curvature[:, :, :, 0])[..., None] * informed
        curvature = (curvature + np.tril(curvature, -1).mT) * informed + 1e-12 * np.eye(side)
        steps = np.linalg.solve(curvature, gradient)[..., 0] / scales
        rise = steps[..., 0] + (steps[..., None, 1:] * self._range).max(2).sum(2)
        rise = np.clip(rise, -1 + 1e-6, None) + 1e-300
        steps *= (np.log1p(rise) / rise)[..., None]
        steps = (steps - steps.diagonal().T[:, None]) * self.allowed[..., None]
        return self._with(
            intercepts=self.intercepts + steps[..., 0] - steps[..., 1:] @ self._centre,
            coefficients=self.coefficients + steps[..., 1:],
        )

    def _parameters(self) -> dict[str, Parameter]:
        """The parameters of the `free` moves."""
        return {
            "intercepts": Parameter(self.intercepts[self.free], "real"),
            "coefficients": Parameter(self.coefficients[self.free], "real", 1 / self._scales()),
        }

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        arrays = {name: getattr(self, name).copy() for name in values}
        for name, array in arrays.items():
            array[self.free] = values[name]
        return self._with(**arrays)

    def _scales(self) -> Floats:
        extent = self._range[1] - self._range[0]
        return np.where(extent > 0, extent / 4, 1)


@dataclass(frozen=True)
class LogitFamily:
    """A `LogitTransition` to be fitted."""

    covariates: list[Hashable] | None

    def start(self, data: Sequences, allowed: np.ndarray) -> LogitTransition:
        """The transition with all allowed moves alike."""
        if data.covariates is None:
            raise ValueError(
                "transition needs covariates; pass them as mk.Sequences(..., covariates=...)"
            )
        if not allowed.diagonal().all():
            raise ValueError(
                "topology forbids staying, which is the reference of a logit; allow it"
            )
        names = self.covariates or data.covariate_names
        count = len(names) if names else data.covariates.shape[1]
        intercepts, coefficients = np.where(allowed, 0, -np.inf), np.zeros((*allowed.shape, count))
        return LogitTransition(intercepts, coefficients, names)
