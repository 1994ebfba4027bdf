"""The multinomial logit: its parameters and its M-step."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_list, as_names, as_numbers, frozen, require
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.components.public import Family, Statistics
from markovia.components.reparameterisation import ExactScores
from markovia.display import show
from markovia.engine.component_kernels import CompiledKernels
from markovia.sequences import Sequences
from markovia.simplex import FAINTEST
from markovia.transitions.base import Transition
from markovia.transitions.logit import kernels
from markovia.transitions.time_varying import TimeVaryingTransition, statistics_tile

_POWER = 16  # the root of a sum of such powers is just above the largest term, and sums add up


class LogitTransition(TimeVaryingTransition, Transition):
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

    parameters = ("intercepts", "coefficients")
    _holds_entries, _has_kernels = False, True
    intercepts: Floats
    coefficients: Floats
    allowed: np.ndarray  # (K, K)
    _centre: Floats  # of the covariates, and their least and greatest distance from it
    _range: Floats

    def __init__(
        self, intercepts: ArrayLike, coefficients: ArrayLike, covariates: Any = None
    ) -> None:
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
            n_states=len(levels),
            _n_covariates=slopes.shape[2],
            _centre=np.zeros(slopes.shape[2]),
            _range=np.outer([-1.0, 1.0], np.ones(slopes.shape[2])),
        )

    @classmethod
    def family(cls, *, covariates: Any = None) -> Family[Self]:  # type: ignore[override]
        """For `fit`: a logit in these covariates, by default all that the data have."""
        return Family(cls, {"covariates": as_list(covariates)})

    @classmethod
    def start(
        cls, data: Sequences, n_states: int, *, covariates: Any = None, allowed: Any = True
    ) -> Self:
        """The transition with all `allowed` moves alike."""
        if data.covariates is None:
            raise ValueError(
                "transition needs covariates; pass them as mk.Sequences(..., covariates=...)"
            )
        intercepts = np.where(allowed, np.zeros((n_states, n_states)), -np.inf)
        if intercepts.diagonal().any():
            raise ValueError(
                "topology forbids staying, which is the reference of a logit; allow it"
            )
        names = covariates or data.covariate_names
        count = len(names) if names else data.covariates.shape[1]
        return cls(intercepts, np.zeros((n_states, n_states, count)), names)

    def log_matrices(self, covariates: ArrayLike) -> Floats:
        """The logarithms of `matrices`, exact however small."""
        logs = self._compiled.log_values(self._as_rows(covariates))
        return logs.reshape(-1, *self.allowed.shape)

    def statistics(self, covariates: Floats, weights: Floats) -> Statistics:
        rows = self._as_rows(covariates)
        tile = statistics_tile(np.asarray(weights, np.float64), self.matrices(rows))
        powers = ((rows - self._centre) ** _POWER).sum(0)
        return {"sums": self._compiled.sums(rows, tile), "powers": powers}

    def updated(self, statistics: Statistics) -> Self:
        reach = np.outer([-1, 1], statistics["powers"] ** (1 / _POWER))
        return self._with(_range=reach)._m_step(statistics["sums"])

    def reordered(self, order: Integers) -> Self:
        """The transition whose state k is this one's state `order[k]`."""
        both, names = np.ix_(order, order), (*self.parameters, "allowed")
        return self._with(**{name: getattr(self, name)[both] for name in names})

    def read(self, data: Sequences) -> Floats:
        """The data's covariates for this transition, (rows, C)."""
        return data.covariate_table(self.covariates, self._n_covariates)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"covariates": self.covariates}

    @property
    def free(self) -> np.ndarray:
        """Which moves have parameters: those that are allowed and off the diagonal."""
        return self.allowed & ~np.eye(len(self.allowed), dtype=bool)

    def __repr__(self) -> str:
        names = f", covariates={list(self.covariates)}" if self.covariates else ""
        return f"LogitTransition({show(self.intercepts)}, {show(self.coefficients)}{names})"

    def __init_subclass__(cls) -> None:
        methods = ("log_matrices", "statistics", "updated")
        cls._has_kernels = all(getattr(cls, m) is getattr(LogitTransition, m) for m in methods)

    _encode, _reordered = read, reordered

    def _as_rows(self, covariates: ArrayLike) -> Floats:
        rows, count = as_numbers("covariates", covariates), self._n_covariates
        if rows.ndim > 2 or (rows.shape[-1:] != (count,) and (count > 1 or rows.ndim == 2)):
            raise ValueError(f"covariates has shape {rows.shape}; give it shape (rows, {count})")
        return rows.reshape(-1, count)

    @property
    def _weights(self) -> Floats:
        return frozen(np.ascontiguousarray(self.allowed, np.float64))

    def _kernels(self, data: Sequences) -> CompiledKernels:
        return self._compiled

    @property
    def _compiled(self) -> CompiledKernels:
        size, side = self.allowed.size, self._n_covariates + 1
        table = np.empty((size + 1, side))
        table[:-1, 0] = (self.intercepts + self.coefficients @ self._centre).ravel()
        table[:-1, 1:] = self.coefficients.reshape(size, -1)
        table[-1, 0], table[-1, 1:] = self.n_states, self._centre
        functions = kernels.log_matrices, kernels.moments
        return CompiledKernels(*functions, frozen(table), size, side * (side + 1), kernels.matrices)

    def _moments(self, sums: Floats) -> Floats:
        """A view of the sums by move, (K, K, C + 2, C + 1); see `kernels.moments`."""
        return sums[:-1].reshape(*self.allowed.shape, -1, self._n_covariates + 1)

    def _for_learning(self, data: Sequences) -> Self:
        rows = self.read(data)
        extremes = np.array([rows.min(0), rows.max(0)])
        centre = np.clip(rows.mean(0), *extremes)
        return self._with(_centre=centre, _range=extremes - centre)

    def _for_more_data(self, data: Sequences) -> Self:
        rows = np.vstack([self.read(data) - self._centre, self._range])
        return self._with(_range=np.array([rows.min(0), rows.max(0)]))

    def _after_m_step(self, sums: Floats) -> Floats:
        """The curvature is left, and no gradient."""
        moments = self._moments(sums := sums.copy())
        moments[:, :, -1] = moments[:, :, :-1, 0]
        return sums

    def _central_logs(self) -> Floats:
        """The log matrix at the covariates' centre, with zero for a forbidden move."""
        scores = self.intercepts + self.coefficients @ self._centre
        return np.where(self.allowed, scores - np.logaddexp.reduce(scores, 1)[:, None], 0)

    def _with_counts(self, statistics: Floats, counts: Floats) -> Floats:
        """They count as made at the covariates' centre."""
        moments = self._moments(sums := statistics.copy())
        chances = np.exp(self._central_logs()) * self.allowed
        moments[:, :, 0, 0] += counts.sum(1, keepdims=True) * chances
        moments[:, :, -1, 0] += counts
        return sums

    def _log_prior(self, counts: Floats) -> float:
        return float(np.vdot(counts, self._central_logs()))

    def _from_matrix(self, matrix: Floats, weights: Floats, data: Sequences) -> Self:
        odds = np.where(self.allowed, matrix / matrix.diagonal()[:, None], 1)
        intercepts = np.where(self.allowed, np.log(odds), -np.inf)
        return self._with(intercepts=intercepts, coefficients=np.zeros(self.coefficients.shape))

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        """One step that is sure to gain, whatever the covariates' units.

        Bounding the softmax's normaliser by its tangent leaves a Poisson regression for each move.
        Each takes Newton's step, shortened by log(1 + R) / R, where R is the most that it adds to
        any row's score. Without covariates that is the usual exact update.
        """
        scales = np.append(1, self._scales())
        moments = self._moments(sums) / scales
        curvature, total = moments[:, :, :-1] / scales[:, None], moments[:, :, :1, :1]
        informed = (total > FAINTEST) / np.maximum(total, FAINTEST)
        gradient = (moments[:, :, -1] - curvature[:, :, :, 0])[..., None] * informed
        curvature = (curvature + np.tril(curvature, -1).mT) * informed + 1e-12 * np.eye(len(scales))
        steps = np.linalg.solve(curvature, gradient)[..., 0] / scales
        rise = steps[..., 0] + (steps[..., None, 1:] * self._range).max(2).sum(2)
        rise = np.clip(rise, -1 + 1e-6, None) + 1e-300
        steps *= (np.log1p(rise) / rise)[..., None]
        return self._stepped((steps - steps.diagonal().T[:, None]) * self.allowed[..., None])

    def _parameters(self) -> dict[str, Parameter]:
        intercepts, constant = np.where(self.allowed, self.intercepts, 0), ~self.free
        slopes = Parameter(self.coefficients, "real", 1 / self._scales(), constant[..., None])
        return {"intercepts": Parameter(intercepts, "real", 1.0, constant), "coefficients": slopes}

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        intercepts = np.where(self.allowed, values["intercepts"], -np.inf)
        return self._with(intercepts=intercepts, coefficients=values["coefficients"])

    def _exact_scores(self, free: dict[str, np.ndarray], values: np.ndarray) -> ExactScores:
        """In coordinates that no offset, unit or correlation of the covariates makes awkward."""
        basis, moves = _whitening(values - self._centre), self.free

        def moved(offset: Floats) -> LogitTransition:
            steps = np.zeros((*moves.shape, len(basis)))
            steps[moves] = offset.reshape(-1, len(basis)) @ basis.T
            return self._stepped(steps)

        def gradient(near: LogitTransition, sums: Floats) -> Floats:
            moments = self._moments(sums)
            return ((moments[:, :, -1] - moments[:, :, :-1, 0])[moves] @ basis).ravel()

        return ExactScores(len(basis) * int(moves.sum()), moved, gradient)

    def _stepped(self, steps: Floats) -> Self:
        """After (K, K, C + 1) steps in the scores at the centre and in the slopes."""
        intercepts = self.intercepts + (steps[..., 0] - steps[..., 1:] @ self._centre)
        return self._with(intercepts=intercepts, coefficients=self.coefficients + steps[..., 1:])

    def _scales(self) -> Floats:
        extent = self._range[1] - self._range[0]
        return np.where(extent > 0, extent / 4, 1)


def _whitening(centred: Floats) -> Floats:
    """Columns of an intercept and slopes, each of which changes the log odds by about one."""
    scales = np.sqrt(np.square(centred).mean(0))
    scales[scales == 0] = 1
    sizes, axes = np.linalg.eigh((centred / scales).T @ (centred / scales) / len(centred))
    basis = np.eye(len(scales) + 1)
    basis[1:, 1:] = axes / np.sqrt(np.where(sizes > 1e-12, sizes, 1)) / scales[:, None]
    return basis
