"""Standard errors, from the observed information."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from markovia.checks import Floats, frozen
from markovia.datasets import MemoryDataset
from markovia.learning.prior import WEAK
from markovia.learning.rules import Rules
from markovia.learning.uncertainty.differenced import STEP, DifferencedScores
from markovia.learning.uncertainty.exact import ChainScores
from markovia.model import HMM

MOST_PARAMETERS = 2000

_QUICK_ROWS = 200_000  # with more, the search sees an excerpt, and the errors outlast the fit
_LEAST_INFORMATION = 1 / 400  # with less, a standard error spans a factor of e^20
_NOISE = 1e-6  # the share of the information that may be the error of differencing
_EDGE = 0.01  # a probability or a rate that is this near its limit, and has no error, rests on it


class NoErrorsError(ValueError):
    """Standard errors cannot be computed."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"cannot compute standard errors: {self.reason}"


class Errors(NamedTuple):
    """Arrays shaped like the parameters, under their names."""

    sizes: dict[str, Floats]  # zero for what was not estimated, and NaN where there is no answer
    on_boundary: dict[str, np.ndarray]  # a reason for NaN; the other is that the data do not say


def obstacle(rules: Rules, n_parameters: int | None) -> str | None:
    """Why there can be no standard errors, and what to do about it."""
    for part, component in rules.model._components.items():
        if part not in rules.fixed.parts and not component._declares_domains:
            listed = sum(parameter.n_free for parameter in component._parameters().values())
            if n_parameters is None or listed < component.n_parameters:
                return (
                    f"they need each free value of {type(component._public).__name__} as an "
                    f"unconstrained number; list them in the class's parameters, or fix the {part}"
                )
    if n_parameters and n_parameters > MOST_PARAMETERS:
        return (
            f"the model has {n_parameters:,} free parameters and the limit is "
            f"{MOST_PARAMETERS:,}; fix some, or use a smaller model"
        )
    return None


def is_slow(rules: Rules, n_parameters: int) -> bool:
    """Whether the work, a pass for each parameter and each pair of one state's, is much."""
    states, values = rules.model.n_states, rules.data.values
    passes = 8 * n_parameters + (n_parameters / states) ** 2
    work = passes * states * (values.size + len(values) * states / 4)
    return n_parameters > 300 or len(values) > _QUICK_ROWS or work > 3e9


def standard_errors(rules: Rules, log_likelihood: float) -> Errors:
    """Invert the information where there is some, and carry it over to the parameters."""
    model, rules = rules.model, rules._replace(data=rules.data.read())
    dataset = MemoryDataset(model, rules.data)
    score = dataset.score(model)
    if not math.isclose(score, log_likelihood, rel_tol=1e-9, abs_tol=1e-6):
        remedy = "fit again, to a copy of them"
        raise NoErrorsError(f"the data have been changed since the fit; {remedy}")
    chain = ChainScores(rules, dataset)
    parts = [part for part in ("transition", "emission") if part not in chain.parts]
    others = [DifferencedScores(rules, dataset, part) for part in parts]
    information, slopes = _information(model, chain, others)
    done = chain.size
    for scores in others:
        own = information.diagonal()[done : (done := done + len(scores.directions))]
        is_users = not model._components[scores.part]._declares_domains
        if is_users and (np.abs(scores.gradient()) > np.sqrt(1 + np.abs(own)) / 2).any():
            raise NoErrorsError(
                f"the likelihood still rises with the parameters that the {scores.part} lists; "
                "let the fit converge, and list only numbers that are free of each other"
            )

    # An estimate that only the default prior keeps from zero has just that prior's information.
    least = _LEAST_INFORMATION + WEAK * (rules.prior.pseudocount is None)
    tolerance = np.sqrt(least + _NOISE * np.abs(information.diagonal()))
    strengths, axes = np.linalg.eigh(information / np.outer(tolerance, tolerance))
    loadings, flat = slopes.T @ (axes / tolerance[:, None]), strengths < 1
    # Scaled first, because the variance of a variance may not fit in a double.
    units = np.abs(loadings).max(1, initial=1e-300)
    squares = np.square(loadings / units[:, None])
    variances = squares[:, ~flat] @ (1 / strengths[~flat])
    sizes = np.where(100 * squares[:, flat].sum(1) < variances, units * np.sqrt(variances), np.nan)

    centre, stopped = _flat(model), np.zeros(len(sizes), bool)
    for scores in others:
        for other in scores.blocked:
            stopped |= _flat(model._with(**{f"_{scores.part}": other})) != centre
    return _by_parameter(model, rules, sizes, stopped)


def _by_parameter(model: HMM, rules: Rules, sizes: Floats, stopped: np.ndarray) -> Errors:
    """From flat errors, and flags on the values that a floor or a limit has `stopped`."""
    errors, masks, parameters, done = Errors({}, {}), rules.estimated(), model._parameters(), 0
    for name, values in model._attributes().items():
        span = slice(done, done := done + values.size)
        own, held = sizes[span].reshape(values.shape), stopped[span].reshape(values.shape)
        own = np.where(masks[name], np.where(held, np.nan, own), 0)
        margin = np.minimum(values, 1 - values)
        gap = {"simplex": margin, "unit": margin, "nonnegative": values}.get(
            parameters[name].domain, np.inf
        )
        errors.sizes[name] = frozen(own)
        errors.on_boundary[name] = np.isnan(own) & (held | (gap < _EDGE))
    return errors


def _information(
    model: HMM, chain: ChainScores, others: list[DifferencedScores]
) -> tuple[Floats, Floats]:
    """Minus the Hessian, from the gradient's change along each direction; and the parameters'."""

    def neighbours() -> Iterator[tuple[int, HMM, HMM]]:
        """For each direction: how many of the others come up to it, and a step to either side."""
        for unit in np.eye(chain.size):
            yield 0, chain.moved(STEP * unit), chain.moved(-STEP * unit)
        for count, scores in enumerate(others, 1):
            for direction in scores.directions:
                sides = (scores.moved(step * direction) for step in (STEP, -STEP))
                higher, lower = (model._with(**{f"_{scores.part}": side}) for side in sides)
                yield count, higher, lower

    edges = np.cumsum([0, chain.size, *(len(scores.directions) for scores in others)])
    hessian, slopes = np.zeros((edges[-1],) * 2), np.zeros((edges[-1], len(_flat(model))))
    for index, (count, higher, lower) in enumerate(neighbours()):
        slopes[index] = (_flat(higher) - _flat(lower)) / (2 * STEP)
        if chain.size:
            change = chain.gradient(higher) - chain.gradient(lower)
            hessian[index, : chain.size] = change / (2 * STEP)
        for place, scores in enumerate(others[:count], 1):
            hessian[index, edges[place] : edges[place + 1]] = scores.along(higher, lower)
    for place, scores in enumerate(others, 1):
        own = slice(edges[place], edges[place + 1])
        hessian[: own.start, own] = hessian[own, : own.start].T
        if len(scores.directions):
            hessian[own, own] += scores.curvature()
    return -(hessian + hessian.T) / 2, slopes


def _flat(model: HMM) -> Floats:
    """All the parameters in a row. The -inf of a forbidden move stands as zero."""
    return np.nan_to_num(np.concatenate([*map(np.ravel, model._attributes().values())]), neginf=0)
