"""The observed information, and the normal approximation that it gives."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.datasets.expansion import in_memory
from markovia.learning.prior import WEAK
from markovia.learning.rules import Rules
from markovia.learning.uncertainty.differenced import STEP, DifferencedScores
from markovia.learning.uncertainty.exact import ChainScores
from markovia.learning.uncertainty.prior_curvature import prior_derivatives
from markovia.model import HMM

NEGLIGIBLE = 0.1  # of a standard deviation

_LEAST_INFORMATION = 1 / 400  # with less, a standard error spans a factor of e^20
_SHORT_STEP = 2.0**-23  # to one side; its error is about that of `STEP` to both
_ROUNDING = 2e-15 / _SHORT_STEP  # the information that rounding may then feign, for each row
_MOST_ROUNDING = 0.04  # with more, it would hide what a rare move says
_NOISE = 1e-6  # the share of the information that may be the error of differencing


class NoErrorsError(ValueError):
    """Standard errors cannot be computed."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"cannot compute standard errors: {self.reason}"


class Linearised(NamedTuple):
    """The normal approximation for n values that are functions of the model."""

    loadings: Floats  # (n, axes) their change for one standard deviation along each axis
    deviations: Floats  # (n,)
    is_determined: np.ndarray  # (n,) whether they barely change along the flat axes
    is_stopped: np.ndarray  # (n,) whether they change with something that rests on a floor


class Information:
    """Minus the Hessian of the log-likelihood and the log prior, at the model of some rules.

    It is taken in coordinates whose origin is that model, and in which every offset is a valid one.

    Attributes
    ----------
    axes : ndarray, (coordinates, any)
        Offsets of one standard deviation, in directions whose estimates are uncorrelated.
    flat_axes : ndarray, (coordinates, the rest)
        The directions in which the data say next to nothing, each as long as its deviation would be
        if they said just enough.
    """

    def __init__(self, rules: Rules, log_likelihood: float | None = None) -> None:
        """If the `log_likelihood` of the fit is given, the data must still have it."""
        self.rules, model = rules, rules.model
        rules = rules._replace(data=rules.data.read())
        dataset = in_memory(model, rules.data)
        if log_likelihood is not None and not math.isclose(
            dataset.score(model), log_likelihood, rel_tol=1e-9, abs_tol=1e-6
        ):
            remedy = "fit again, to a copy of them"
            raise NoErrorsError(f"the data have been changed since the fit; {remedy}")
        self._chain, weights = ChainScores(rules, dataset), rules.data.weights
        rows = len(rules.data.values) if weights is None else float(weights @ rules.data.lengths)
        # The gradient of a formula may be a small difference of large sums.
        varies = {"initial": model._initial._varies, "transition": model._transition._varies}
        has_formula = any(varies[part] for part in self._chain.parts)
        self._allows_one_side = not has_formula and _ROUNDING * rows < _MOST_ROUNDING
        parts = [part for part in ("transition", "emission") if part not in self._chain.parts]
        self._others = [DifferencedScores(rules, dataset, part) for part in parts]
        edges = np.cumsum([self._chain.size, *(len(scores.directions) for scores in self._others)])
        self._spans, self._size = [*map(slice, edges[:-1], edges[1:])], int(edges[-1])
        slopes, bends = prior_derivatives(rules.named_priors().uncounted, self.at, self._size)
        if not np.isfinite(bends).all():
            raise NoErrorsError("an estimate rests on the edge of its prior's support; widen that")
        matrix = self._matrix() - bends
        for scores, span in zip(self._others, self._spans, strict=True):
            self._check_maximum(scores, slopes[span], matrix.diagonal()[span])
            scores.forget_rows()

        # An estimate that only the default prior keeps from zero has just that prior's information.
        least = _LEAST_INFORMATION + WEAK * (rules.prior.pseudocount is None)
        least += _ROUNDING * rows * self._allows_one_side
        tolerance = np.sqrt(least + _NOISE * np.abs(matrix.diagonal()))
        strengths, axes = np.linalg.eigh(matrix / np.outer(tolerance, tolerance))
        axes, is_flat = axes / tolerance[:, None], strengths < 1
        self.axes = axes[:, ~is_flat] / np.sqrt(strengths[~is_flat])
        self.flat_axes = axes[:, is_flat]

    def at(self, offset: Floats) -> HMM:
        """The model at an offset."""
        own = offset[: self._chain.size]
        model = self._chain.moved(own) if own.any() else self.rules.model
        for scores, span in zip(self._others, self._spans, strict=True):
            if offset[span].any():
                component = scores.moved(offset[span] @ scores.directions)
                model = model._with(**{f"_{scores.part}": component})
        return model

    def slopes(self, function: Callable[[HMM], Floats], directions: Floats) -> Iterator[Floats]:
        """The derivative of a function along each row of `directions`."""
        for direction in directions:
            step = STEP / np.abs(direction).max()
            higher, lower = self.at(step * direction), self.at(-step * direction)
            yield (function(higher) - function(lower)) / (2 * step)

    def off_the_floors(self) -> Iterator[HMM]:
        """For each estimate that rests on a floor or a limit, a model in which it has left that."""
        for scores in self._others:
            for component in scores.blocked:
                yield self.rules.model._with(**{f"_{scores.part}": component})

    def linearised(self, function: Callable[[HMM], Floats]) -> Linearised:
        """The delta method, for a function whose value is a flat array."""
        centre = function(self.rules.model)
        slopes = np.reshape([*self.slopes(function, np.eye(self._size))], (-1, len(centre))).T
        loadings = slopes @ self.axes
        deviations = _lengths(loadings)
        is_stopped = np.zeros(len(centre), bool)
        for model in self.off_the_floors():
            is_stopped |= function(model) != centre
        is_determined = _lengths(slopes @ self.flat_axes) < NEGLIGIBLE * deviations
        return Linearised(loadings, deviations, is_determined, is_stopped)

    def _matrix(self) -> Floats:
        """From the gradient's change along each coordinate."""
        hessian, centre = np.zeros((self._size, self._size)), None
        for index, unit in enumerate(np.eye(self._size)):
            if self._needs_both_sides(index):
                higher, lower = (self._gradient(self.at(s * unit), index) for s in (STEP, -STEP))
                change = (higher - lower) / (2 * STEP)
            else:
                centre = self._gradient(self.rules.model, self._size) if centre is None else centre
                higher = self._gradient(self.at(_SHORT_STEP * unit), index)
                change = (higher - centre[: len(higher)]) / _SHORT_STEP
            hessian[index, : len(change)] = change
        for scores, span in zip(self._others, self._spans, strict=True):
            hessian[: span.start, span] = hessian[span, : span.start].T
            if len(scores.directions):
                hessian[span, span] += scores.curvature()
        return -(hessian + hessian.T) / 2

    def _gradient(self, model: HMM, index: int) -> Floats:
        """In the parts up to that of this coordinate, since symmetry gives the rest."""
        pairs = zip(self._others, self._spans, strict=True)
        others = [scores.expected(model) for scores, span in pairs if span.start <= index]
        return np.concatenate([self._chain.gradient(model) if self._chain.size else [], *others])

    def _needs_both_sides(self, index: int) -> bool:
        """One short step is as accurate as two long ones, unless rounding would drown it."""
        return not self._allows_one_side or any(
            not scores.resolves(index - span.start, _SHORT_STEP)
            for scores, span in zip(self._others, self._spans, strict=True)
            if span.start <= index < span.stop
        )

    def _check_maximum(
        self, scores: DifferencedScores, prior_slopes: Floats, diagonal: Floats
    ) -> None:
        """A user's component may list numbers that constrain each other."""
        if self.rules.model._components[scores.part]._declares_domains:
            return
        if (np.abs(scores.gradient() + prior_slopes) > np.sqrt(1 + np.abs(diagonal)) / 2).any():
            raise NoErrorsError(
                f"the likelihood still rises with the parameters that the {scores.part} lists; "
                "let the fit converge, and list only numbers that are free of each other"
            )


def flat_parameters(model: HMM) -> Floats:
    """The values of all its `_parameters` in a row, in their order."""
    return flat(parameter.values for parameter in model._parameters().values())


def flat(arrays: Iterable[Floats]) -> Floats:
    """All their entries in a row. The -inf of a forbidden move stands as zero."""
    return np.nan_to_num(np.concatenate([*map(np.ravel, arrays)]), neginf=0)


def _lengths(rows: Floats) -> Floats:
    """Without squaring them as they are, since the variance of a variance may overflow."""
    return np.hypot.reduce(rows, 1, initial=0.0)
