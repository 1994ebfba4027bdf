"""Newton's method for all the moves' coefficients, some of which are held, shared or penalised.

A move's coefficients are its intercept and then a slope for each column, `side` in all.
"""

from typing import NamedTuple, Protocol

import numpy as np

from markovia.checks import Floats
from markovia.transitions.logit.spread import Spread

_RIDGE = 1e-12  # of a state's weight: a move that is rarer than this stops falling
_TINY = 1e-300
_RARE = 0.5  # a move that is expected less often than this is not made at all
_FLAT = 0.015  # information that is little more than the default prior's
_FAR = 6.0  # in log odds


Move = tuple[int, int] | None  # None stands for all moves, where they share coefficients


class Derivatives(Protocol):
    """Those of the moves' log-likelihood, shaped as in `Moments`."""

    @property
    def counts(self) -> Floats: ...

    @property
    def gradient(self) -> Floats: ...

    def information(self) -> Floats: ...


class Step(NamedTuple):
    """An entry for each move's own coefficients, (K, K, side), and for the shared ones, (side,)."""

    own: np.ndarray
    shared: np.ndarray

    def of(self, move: Move) -> np.ndarray:
        """The entries of one move, or the shared ones."""
        return self.own[move] if move else self.shared


class Problem:
    """Which coefficients are free, and how they are penalised.

    In a step, the score at the covariates' centre stands in for each free intercept, so that a
    covariate far from zero costs no accuracy.

    Parameters
    ----------
    moves : ndarray of bool, (K, K)
        Those that have coefficients.
    free : Step of masks
    penalties : Step of matrices, (K, K, side, side) and (side, side), or None
    """

    def __init__(self, moves: np.ndarray, free: Step, penalties: Step | None, spread: Spread):
        self.moves, self.free, self.penalties, self.spread = moves, free, penalties, spread
        self._has_shared = bool(free.shared.any())
        # For each move, the matrix from a step to the change in its central score and slopes.
        self._to_central = moves[..., None, None] * np.eye(len(free.shared))
        self._to_central[..., 0, 1:] = (moves & ~free.own[..., 0])[..., None] * spread.centre
        self._metrics = self._to_central.mT @ spread.metric @ self._to_central

    def change(self, step: Step) -> Step:
        """What a step adds to the coefficients."""
        own = step.own.copy()
        own[..., 0] -= ((own + step.shared)[..., 1:] @ self.spread.centre) * self.free.own[..., 0]
        return Step(own, step.shared)

    def gradient(self, values: Step, moments: Derivatives) -> Step:
        """That of the penalised log-likelihood, in the coordinates of a step."""
        own = (moments.gradient[..., None, :] @ self._to_central)[..., 0, :]
        if self.penalties:
            own -= self.penalty_gradient(values)
        return Step(own * self.free.own, own.sum((0, 1)) * self.free.shared)

    def penalty_gradient(self, values: Step) -> Floats:
        """(K, K, side). Each move bears an equal part of that of the shared coefficients."""
        if not self.penalties:
            return np.zeros(values.own.shape)
        shared = self.penalties.shared @ values.shared / max(self.moves.sum(), 1)
        own = (self.penalties.own @ values.own[..., None])[..., 0]
        return (own + shared) * self.moves[..., None]

    def ascent(self, values: Step, moments: Derivatives) -> Step:
        """Newton's step, shortened so that it is sure to gain.

        If a step changes no row's log odds by more than R, the curvature along it grows by at most
        a factor of exp(R). The best length under that bound is log(1 + R) / R.
        """
        gradient, information = self.gradient(values, moments), moments.information()
        step = self._solve(information, gradient, _RIDGE * moments.counts.sum(1) + _TINY)
        central = (self._to_central @ (step.own + step.shared)[..., None])[..., 0]
        reach = self.spread.reach(central[:, :, None] - central[:, None]).max((1, 2)) + _TINY
        if self._has_shared:  # which ties all origins to one length
            reach = reach.max(keepdims=True)
        length = np.log1p(reach) / reach
        return Step(step.own * length[:, None, None], step.shared * length[0])

    def units(self, rows: float) -> dict[Move, Floats]:
        """Steps that span what is free, as the columns of a matrix for each move.

        They are uncorrelated, and each changes the log odds by about one.
        """
        metrics, units = Step(self._metrics, self._metrics.sum((0, 1))), {}
        for move in [*((i, j) for i, j in np.argwhere(self.moves).tolist()), None]:
            if (free := self.free.of(move)).any():
                metric = metrics.of(move) + self._penalty(move) / rows
                units[move] = np.zeros((len(free), int(free.sum())))
                units[move][free] = _inverse_root(metric[np.ix_(free, free)])
        return units

    def separating(self, values: Step, moments: Derivatives) -> np.ndarray:
        """The coefficients, (side,), that lead far in some direction where the likelihood is flat.

        There the covariates tell for sure whether a move is made, so its log odds have no maximum.
        """
        spread, counts, each = self.spread, moments.counts, np.arange(len(self.moves))
        is_made = (counts > _RARE) & (counts < counts.sum(1, keepdims=True) - _RARE)
        own = self._blocks(moments.information())[:, each, each]
        curvatures, found = Step(own, own.sum((0, 1))), np.zeros(len(self.free.shared), bool)
        for move, basis in self.units(max(counts.sum(), 1)).items():
            if not (is_made[move] if move else is_made.any()):
                continue
            curvature = curvatures.of(move) + self._penalty(move)
            strengths, axes = np.linalg.eigh(basis.T @ curvature @ basis)
            flat, central = basis @ axes[:, strengths < _FLAT], values.of(move).copy()
            central[0] += central[1:] @ spread.centre
            drift = flat @ (flat.T @ spread.metric @ central) * (1 if move else self.moves.sum())
            effects = np.abs(drift[1:]) * (spread.box[1] - spread.box[0])
            if spread.reach(np.append(0, drift[1:])) > _FAR / 2:
                found[1:] |= effects >= max(effects.max() / 2, _FAR)
        return found

    def _penalty(self, move: Move) -> Floats | float:
        return self.penalties.of(move) if self.penalties else 0.0

    def _blocks(self, information: Floats) -> Floats:
        """For each origin and two of its moves, (K, K, K, side, side), in a step's coordinates."""
        return self._to_central.mT[:, :, None] @ information @ self._to_central[:, None]

    def _solve(self, information: Floats, gradient: Step, ridges: Floats) -> Step:
        """The origins are apart but for the shared coefficients, which are found first."""
        states, side = len(self.moves), len(self.free.shared)
        blocks, each = self._blocks(information), np.arange(states)
        blocks[:, each, each] += ridges[:, None, None, None] * self._metrics
        if self._has_shared:
            links = blocks.sum(2).reshape(states, -1, side)
            common = blocks.sum((0, 1, 2)) * (1 + _RIDGE * np.eye(side)) + self._penalty(None)
        if self.penalties:
            blocks[:, each, each] += self.penalties.own
        matrices = blocks.swapaxes(2, 3).reshape(states, states * side, -1)
        free, right = self.free.own.reshape(states, -1), gradient.own.reshape(states, -1, 1)
        if not self._has_shared:
            return Step(_solved(matrices, right, free).reshape(gradient.own.shape), np.zeros(side))
        solved = _solved(matrices, np.concatenate([right, links], 2), free)
        reduced = (links.mT @ solved).sum(0)
        right = gradient.shared[:, None] - reduced[:, :1]
        shared = _solved(common - reduced[:, 1:], right, self.free.shared)[:, 0]
        return Step((solved[..., 0] - solved[..., 1:] @ shared).reshape(gradient.own.shape), shared)


def _solved(matrices: Floats, right: Floats, free: np.ndarray) -> Floats:
    """Symmetric systems, of which only the free unknowns may differ from zero."""
    scales = (free / np.sqrt(np.maximum(matrices.diagonal(0, -2, -1), _TINY)))[..., None]
    scaled = matrices * scales * scales.mT
    places = np.arange(free.shape[-1])
    scaled[..., places, places] = 1 + 1e-14
    return np.linalg.solve(scaled, right * scales) * scales


def _inverse_root(metric: Floats) -> Floats:
    scales = np.sqrt(metric.diagonal())
    sizes, axes = np.linalg.eigh(metric / np.outer(scales, scales))
    return axes / np.sqrt(np.maximum(sizes, 1e-15)) / scales[:, None]
