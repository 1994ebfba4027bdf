"""A multinomial regression on expected counts, by Newton's method."""

from typing import NamedTuple

import numpy as np

from markovia.checks import Floats

_STEPS = 3  # in one M-step; the next E-step changes the counts anyway
_LONGEST = 4.0  # of a step, in the root mean square of the log odds
_HALVINGS = 30


def log_softmax(scores: Floats) -> Floats:
    """Log probabilities from log odds, along the last axis."""
    shifted = scores - scores.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


class Multinomial(NamedTuple):
    """The counts of G outcomes at each of N rows of P columns. Coefficients are (G, P)."""

    matrix: Floats  # (N, P)
    offset: Floats  # (N, 1), for every outcome but the reference
    counts: Floats  # (N, G)
    free: np.ndarray  # (G,): every outcome but the reference
    penalties: Floats  # (G, P, P)

    def logs(self, coefficients: Floats) -> Floats:
        """Log probabilities, (N, G)."""
        return log_softmax(self.matrix @ coefficients.T + self.offset * self.free)

    def objective(self, coefficients: Floats) -> float:
        """The penalised log-likelihood."""
        penalty = np.vdot(coefficients, self._pull(coefficients)) / 2
        return float(np.vdot(self.counts, self.logs(coefficients)) - penalty)

    def gradient(self, coefficients: Floats) -> Floats:
        """That of the `objective`, for the free outcomes."""
        expected = np.exp(self.logs(coefficients)) * self.counts.sum(1, keepdims=True)
        return ((self.counts - expected).T @ self.matrix - self._pull(coefficients))[self.free]

    def basis(self) -> Floats:
        """(P, rank): uncorrelated steps, each of which changes the log odds by about one."""
        metric = (self.matrix.T @ self.matrix + self.penalties.max(0)) / len(self.matrix)
        scales = np.sqrt(metric.diagonal() + 1e-300)
        sizes, axes = np.linalg.eigh(metric / np.outer(scales, scales))
        kept = sizes > 1e-14
        return axes[:, kept] / np.sqrt(sizes[kept]) / scales[:, None]

    def information(self, coefficients: Floats, basis: Floats) -> Floats:
        """Minus the Hessian, for steps of the free outcomes along the `basis`."""
        rows, totals = self.matrix @ basis, self.counts.sum(1, keepdims=True)
        shares = np.exp(self.logs(coefficients))[:, self.free]
        spread = (shares[:, :, None] * rows[:, None]).reshape(len(rows), -1)
        information, side = -spread.T @ (spread * totals), rows.shape[1]
        for g, penalty in enumerate(self.penalties[self.free]):
            own = slice(g * side, (g + 1) * side)
            information[own, own] += spread[:, own].T @ (rows * totals) + basis.T @ penalty @ basis
        return information

    def moved(self, coefficients: Floats, step: Floats, basis: Floats) -> Floats:
        """After a step of the free outcomes along the `basis`."""
        moved = coefficients.copy()
        moved[self.free] += step.reshape(-1, basis.shape[1]) @ basis.T
        return moved

    def improved(self, coefficients: Floats) -> Floats:
        """Coefficients that score no lower."""
        basis, reached = self.basis(), self.objective(coefficients)
        for _ in range(_STEPS if self.free.any() and basis.size else 0):
            gradient = (self.gradient(coefficients) @ basis).ravel()
            ridge = np.abs(gradient).max() / _LONGEST + 1e-12 * (self.counts.sum() + 1)
            information = self.information(coefficients, basis) + ridge * np.eye(len(gradient))
            step = np.linalg.solve(information, gradient)
            if step @ gradient < 1e-13 * abs(reached):
                break
            for halving in range(_HALVINGS):
                candidate = self.moved(coefficients, step / 2**halving, basis)
                if (score := self.objective(candidate)) >= reached:
                    coefficients, reached = candidate, score
                    break
        return coefficients

    def _pull(self, coefficients: Floats) -> Floats:
        return (self.penalties @ coefficients[..., None])[..., 0]
