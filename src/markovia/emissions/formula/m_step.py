"""The M-step: one damped Newton step on the penalised objective, from the kernels' sums."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats
from markovia.emissions.formula.newton import damped_step
from markovia.emissions.formula.predictors import Predictors

Reach = Callable[[Floats], Floats]  # see `_reach`


class Quadratic(NamedTuple):
    """A gradient, (K, D, Q), and an information matrix, (K, D, Q, Q)."""

    gradient: Floats
    information: Floats

    @classmethod
    def of(cls, sums: Floats, shape: tuple[int, ...]) -> "Quadratic":
        """From the kernels' sums, for coefficients of this shape."""
        table = sums.reshape(*shape[:2], shape[2] + 1, shape[2])
        lower = table[:, :, :-1]
        return cls(table[:, :, -1], lower + np.tril(lower, -1).mT)


def change_of(
    predictors: Predictors,
    likelihood: Quadratic,
    penalty: Quadratic | None,
    *,
    free: np.ndarray,
    centres: Floats,
    landmarks: Floats,
) -> Floats:
    """What to add to the (K, D, Q) coefficients.

    Parameters
    ----------
    likelihood : Quadratic
        In coefficients whose intercepts are the predictors' values at the `centres`, (Q,).
    penalty : Quadratic or None
        It concerns no intercept.
    free : array of bool, (K, D, Q)
    landmarks : array, (rows, Q)
        What the coefficients multiply in a few typical rows, about the centres.
    """
    # A slope turns about the centre if its intercept is free to make up for that, else about zero.
    has_pivot = (free & ~predictors.is_shared)[..., predictors.intercepts]
    to_intercept = predictors.intercepts == np.arange(predictors.size)[:, None]
    basis = np.eye(predictors.size) + to_intercept * (centres * ~has_pivot)[..., None, :]
    basis = basis * free[..., None, :]
    gradient = (likelihood.gradient[..., None, :] @ basis)[..., 0, :]
    information = basis.mT @ likelihood.information @ basis
    if penalty:
        gradient = gradient + penalty.gradient * free
        information = information + penalty.information * free[..., None] * free[..., None, :]

    def reach(directions: Floats) -> Floats:
        return _reach(predictors, directions @ basis.mT, likelihood.information, landmarks)

    solve = _together if predictors.is_shared.any() else _apart
    step = solve(predictors, Quadratic(gradient, information), reach) * free
    return step - (step * centres * has_pivot) @ to_intercept.T


def _apart(predictors: Predictors, objective: Quadratic, reach: Reach) -> Floats:
    """Each state and column is a problem of its own."""
    shape, size = objective.gradient.shape, predictors.size

    def reach_of_each(directions: Floats) -> Floats:
        return reach(directions.reshape(*shape[:2], -1, size)).reshape(len(directions), -1)

    gradient, information = (
        objective.gradient.reshape(-1, size),
        objective.information.reshape(-1, size, size),
    )
    return damped_step(gradient, information, predictors.owners, reach_of_each).reshape(shape)


def _together(predictors: Predictors, objective: Quadratic, reach: Reach) -> Floats:
    """Each column is one problem: every state's own coordinates, and then the shared ones."""
    states, columns, size = objective.gradient.shape
    owner = np.where(predictors.is_shared, states, np.arange(states)[:, None])
    coordinates, places = np.unique(owner * size + np.arange(size), return_inverse=True)
    places = places.reshape(states, size)
    blocks = coordinates // size * size + predictors.owners[coordinates % size]
    gradient = np.zeros((columns, len(coordinates)))
    information = np.zeros((columns, len(coordinates), len(coordinates)))
    for k, own in enumerate(places):
        gradient[:, own] += objective.gradient[k]
        information[:, own[:, None], own] += objective.information[k]

    def reach_of_all(directions: Floats) -> Floats:
        return reach(directions[..., places].transpose(2, 0, 1, 3)).max(0)

    step = damped_step(
        gradient, information, np.unique(blocks, return_inverse=True)[1], reach_of_all
    )
    return step[:, places].transpose(1, 0, 2)


def _reach(predictors: Predictors, steps: Floats, information: Floats, landmarks: Floats) -> Floats:
    """About the most that (K, D, directions, Q) steps change any row's predictors.

    That is the larger of the change in the landmarks and the root mean square under the weights of
    the information. A location needs no damping, and does not count.
    """
    most = np.zeros(steps.shape[:-1])
    for (_, slopes, _, at), link in zip(predictors.records.tolist(), predictors.links, strict=True):
        if link.domain != "real":
            own = slice(at, at + 1 + slopes)
            step = steps[..., own]
            square = (step @ information[..., own, own] * step).sum(-1)
            typical = np.sqrt(np.abs(square / (information[..., at, at, None] + 1e-300)))
            most = np.maximum(most, np.maximum(np.abs(step @ landmarks[:, own].T).max(-1), typical))
    return most
