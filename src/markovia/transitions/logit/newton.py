"""Newton's method for all the moves' coefficients, some of which are held, shared or penalised.

A move's coefficients are its intercept and then a slope for each column, `side` in all.
"""

from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.transitions.logit.moments import Moments
from markovia.transitions.logit.spread import Spread

_RIDGE = 1e-12  # of a state's weight: a move that is rarer than this stops falling
_TINY = 1e-300
_RARE = 0.5  # a move that is expected less often than this is not made at all
_FLAT = 0.05  # information that leaves the log odds uncertain by about five
_FAR = 6.0  # in log odds


class Step(NamedTuple):
    """A change in each move's own coefficients, (K, K, side), and in the shared ones, (side,).

    Where an intercept is free, the score at the covariates' centre stands in for it, so that a
    covariate far from zero costs no accuracy.
    """

    own: Floats
    shared: Floats


class Problem(NamedTuple):
    """The coefficients, what is free among them, and their penalties."""

    moves: np.ndarray  # (K, K): those that have coefficients
    values: Step  # with plain intercepts
    free: Step  # masks
    penalties: Step | None  # matrices, (K, K, side, side) and (side, side)
    spread: Spread

    def change(self, step: Step) -> Step:
        """What a step adds to the `values`."""
        own, shared = step.own.copy(), step.shared.copy()
        own[..., 0] -= ((own + shared)[..., 1:] @ self.spread.centre) * self.free.own[..., 0]
        return Step(own, shared)

    def gradient(self, moments: Moments) -> Step:
        """That of the penalised log-likelihood, in the coordinates of a step."""
        full = (moments.gradient[..., None, :] @ self._to_central())[..., 0, :]
        own, shared = full, full[self.moves].sum(0)
        if self.penalties:
            own = own - (self.penalties.own @ self.values.own[..., None])[..., 0]
            shared = shared - self.penalties.shared @ self.values.shared
        return Step(own * self.free.own, shared * self.free.shared)

    def balance(self) -> Floats:
        """A gradient of the log-likelihood, (K, K, side), that makes up for the penalties'."""
        assert self.penalties
        values = self.values
        shared = self.penalties.shared @ values.shared / max(self.moves.sum(), 1)
        own = (self.penalties.own @ values.own[..., None])[..., 0]
        return (own + shared) * self.moves[..., None]

    def ascent(self, moments: Moments) -> Step:
        """A step that is sure to gain, and that becomes Newton's near the maximum.

        Each move is damped by the size of its own gradient, so that a rare one holds up no other.
        If a step changes no row's log odds by more than R, the curvature along it grows by at most
        exp(R). Its length is the best under that bound.
        """
        states, spread = len(self.moves), self.spread
        gradient, information = self.gradient(moments), moments.information()
        floor = _RIDGE * moments.counts.sum(1, keepdims=True) + _TINY
        damping = Step(
            spread.size_of_gradient(gradient.own) + floor,
            spread.size_of_gradient(gradient.shared) + floor.sum(),
        )
        step = self._solve(information, gradient, damping)

        both = step.own + step.shared * self.moves[..., None]
        central = (self._to_central() @ both[..., None])[..., 0]
        flat = central.reshape(states, -1, 1)
        rise = (step.own * gradient.own).sum((1, 2))
        bend = (flat.mT @ information @ flat).ravel()
        if self.penalties:
            bend += (
                (step.own[..., None, :] @ self.penalties.own @ step.own[..., None]).sum(1).ravel()
            )
            bend[0] += step.shared @ self.penalties.shared @ step.shared
        reach = spread.reach(central[:, :, None] - central[:, None]).max((1, 2)) + _TINY
        if self.free.shared.any():  # which ties all origins to one length
            rise = rise.sum(keepdims=True) + step.shared @ gradient.shared
            bend, reach = bend.sum(keepdims=True), reach.max(keepdims=True)
        ratio = np.maximum(rise, 0) / (np.maximum(bend, 0) + floor.min() * reach**2 + _TINY)
        length = np.log1p(reach * ratio) / reach
        return Step(step.own * length[:, None, None], step.shared * length[0])

    def units(self, rows: int) -> list[tuple[tuple[int, int] | None, Floats]]:
        """For each move, and with None for the shared coefficients: steps that span what is free.

        They are the columns of a matrix, uncorrelated, and each changes the log odds by about one.
        """
        to_central = self._to_central()
        metrics, units = to_central.mT @ self.spread.metric @ to_central, []
        for move in [*map(tuple, np.argwhere(self.moves).tolist()), None]:
            metric = metrics[move] if move else metrics[self.moves].sum(0)
            if self.penalties:
                metric = (
                    metric + (self.penalties.own[move] if move else self.penalties.shared) / rows
                )
            if (free := self.free.own[move] if move else self.free.shared).any():
                basis = np.zeros((len(free), int(free.sum())))
                basis[free] = _inverse_root(metric[np.ix_(free, free)])
                units.append((move, basis))
        return units

    def separating(self, moments: Moments) -> np.ndarray:
        """The coefficients, (side,), that lead far in some direction where the likelihood is flat.

        There the covariates tell for sure whether a move is made, so its log odds have no maximum.
        """
        side, found = len(self.free.shared), np.zeros(len(self.free.shared), bool)
        information, to_central = moments.information(), self._to_central()
        is_made = (moments.counts > _RARE) & (
            moments.counts < moments.counts.sum(1)[:, None] - _RARE
        )
        curvatures, shared = {}, np.zeros((side, side))
        for i, j in np.argwhere(self.moves & is_made).tolist():
            block = slice(j * side, (j + 1) * side)
            curvatures[i, j] = to_central[i, j].T @ information[i, block, block] @ to_central[i, j]
            shared += curvatures[i, j]
        for move, basis in self.units(max(int(moments.counts.sum()), 1)):
            if move and move not in curvatures:
                continue
            curvature = curvatures[move] if move else shared
            if self.penalties:
                curvature = curvature + (
                    self.penalties.own[move] if move else self.penalties.shared
                )
            strengths, axes = np.linalg.eigh(basis.T @ curvature @ basis)
            flat = basis @ axes[:, strengths < _FLAT]
            values = (self.values.own[move] if move else self.values.shared).copy()
            values[0] += values[1:] @ self.spread.centre
            drift = flat @ (flat.T @ self.spread.metric @ values)
            effects = np.abs(drift[1:]) * (self.spread.box[1] - self.spread.box[0])
            if self.spread.reach(np.append(0, drift[1:])) > _FAR / 2:
                found[1:] |= effects >= max(effects.max() / 2, _FAR)
        return found

    def _to_central(self) -> Floats:
        """For each move, the matrix from a step to the change in the central score and slopes."""
        side = len(self.free.shared)
        matrices = self.moves[..., None, None] * np.eye(side)
        is_held = self.moves & ~self.free.own[..., 0]
        matrices[..., 0, 1:] = is_held[..., None] * self.spread.centre
        return matrices

    def _solve(self, information: Floats, gradient: Step, damping: Step) -> Step:
        """The origins are apart but for the shared coefficients, which are found first."""
        states, side = len(self.moves), len(self.free.shared)
        to_central, each = self._to_central(), np.arange(states)
        blocks = information.reshape(states, states, side, states, side).swapaxes(2, 3)
        blocks = to_central.mT[:, :, None] @ blocks @ to_central[:, None]
        metrics = to_central.mT @ self.spread.metric @ to_central
        links, common = blocks.sum(2), blocks.sum((0, 1, 2))
        blocks[:, each, each] += damping.own[..., None, None] * metrics
        if self.penalties:
            blocks[:, each, each] += self.penalties.own
            common += self.penalties.shared
        matrices = blocks.swapaxes(2, 3).reshape(information.shape)
        free, right = self.free.own.reshape(states, -1), gradient.own.reshape(states, -1, 1)
        if not self.free.shared.any():
            return Step(_solved(matrices, right, free).reshape(gradient.own.shape), np.zeros(side))
        links = links.reshape(states, -1, side)
        solved = _solved(matrices, np.concatenate([right, links], 2), free)
        reduced = (links.mT @ solved).sum(0)
        common += damping.shared * metrics[self.moves].mean(0) - reduced[:, 1:]
        shared = _solved(common, gradient.shared[:, None] - reduced[:, :1], self.free.shared)[:, 0]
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
