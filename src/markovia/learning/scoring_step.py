"""A step that raises the log posterior in any parameters of any component.

It needs nothing but the forward pass. Differences give the score of each row, given those before
it. The scores add up to the gradient, and their outer products to an estimate of the information
(Berndt, Hall, Hall and Hausman). The priors' curvature joins that, and a search along Newton's
direction makes sure of a gain.
"""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from markovia.base_model import full_name
from markovia.checks import Floats
from markovia.components.parameter import Parameter
from markovia.components.prior_parsing import domain_of
from markovia.components.priors import ParameterPrior
from markovia.components.reparameterisation import Reparameterisation
from markovia.engine.records import Job
from markovia.engine.request import Request
from markovia.learning.fixed import Fixed
from markovia.learning.learner import Learner
from markovia.model import HMM

MOST_COORDINATES = 1000

_STEP = 1e-4  # for differences, in units that change a row's log density by about one
_BLOCKS = 4096  # the rows' scores are added up in at most so many, which bounds the memory
_LONGEST = 3.0  # a step in the logarithm of a scale or a probability
_ROW_SCORES = Request(Job.ROW_SCORE)


class ScoringStep:
    """For the parameters that have these priors, and those that are bound up with them.

    Attributes
    ----------
    whole_parts : frozenset of str
        Those whose M-step cannot hold a parameter, so that this step moves all of theirs.
    """

    def __init__(self, priors: Mapping[str, ParameterPrior], template: HMM, fixed: Fixed) -> None:
        self._priors, components = priors, template._components
        parts = {name.partition(".")[0] for name in priors}
        self.whole_parts = frozenset(
            part for part in parts if part == "initial" or not components[part]._holds_entries
        )
        owners = {name.rpartition(".")[0] for name in priors}
        self._free = {}
        for name, parameter in template._parameters().items():
            # Taking turns, an intercept and a slope, or a shape and a scale, would barely move.
            is_bound_up = name.rpartition(".")[0] in owners
            is_bound_up &= parameter.domain not in ("simplex", "covariance")
            if name in priors or is_bound_up or name.partition(".")[0] in self.whole_parts:
                self._free[name] = ~(fixed.mask(name, parameter) | parameter.constant)
        if (size := self._coordinates(template).size) > MOST_COORDINATES:
            raise ValueError(
                f"the prior on {', '.join(priors)} has no closed form and concerns {size:,} "
                f"values, but at most {MOST_COORDINATES:,} can be fitted so; use fewer states or "
                "terms, or a conjugate prior"
            )

    def uphill(self, learner: Learner, model: HMM) -> HMM:
        """A model whose objective is no lower."""
        around = _Neighbourhood(learner, model, self._coordinates(model))
        if not (centre := around.point(np.zeros(around.size))):
            return model
        slopes = [around.slope(index, centre) for index in range(around.size)]
        is_open = np.array([slope is not None for slope in slopes], bool)
        if not is_open.any():
            return model
        gradient, bends, scores = map(np.array, zip(*filter(None, slopes), strict=True))
        scores -= scores.mean(1, keepdims=True)
        curvature = self._off_diagonal(model, around.coordinates)[np.ix_(is_open, is_open)]
        step = _solved(scores @ scores.T + _definite(curvature - np.diag(bends)), gradient)
        direction = np.zeros(around.size)
        direction[is_open] = step
        longest = np.abs(direction[~around.coordinates.is_real]).max(initial=_LONGEST)
        direction *= _LONGEST / longest
        return around.best_along(direction, gradient @ direction[is_open], centre.objective)

    def _coordinates(self, model: HMM) -> Reparameterisation:
        every, parameters = model._parameters(), {}
        for name in self._free:
            is_declared = model._components[name.partition(".")[0]]._declares_domains
            parameters[name] = (
                every[name] if is_declared else _guessed(every[name], self._priors.get(name))
            )
        return Reparameterisation(parameters, self._free)

    def _off_diagonal(self, model: HMM, coordinates: Reparameterisation) -> Floats:
        """Of minus the Hessian of the log prior: from joint priors, and from penalties."""
        parameters, matrix = coordinates.parameters, np.zeros((coordinates.size,) * 2)
        entries = coordinates.picked(
            {
                n: np.arange(float(p.values.size)).reshape(p.values.shape)
                for n, p in parameters.items()
            }
        ).astype(np.int64)
        owners = coordinates.picked(
            {n: np.full(p.values.shape, i) for i, (n, p) in enumerate(parameters.items())}
        )
        places = {name: np.flatnonzero(owners == i) for i, name in enumerate(parameters)}
        for name, prior in self._priors.items():
            axes = max(part.cell_axes for part in prior.parts)
            cells = entries // math.prod(prior.covered.shape[prior.covered.ndim - axes :])
            for a, b in combinations(places[name].tolist() if axes else (), 2):
                if cells[a] == cells[b]:
                    matrix[a, b] = matrix[b, a] = -_twist(prior, name, coordinates, a, b)
        for part, component in model._components.items():
            for term in component._penalised_terms().values():
                if (name := full_name(part, term.parameter)) not in parameters:
                    continue
                _, own, chosen = np.intersect1d(entries[places[name]], term.entries, False, True)
                scales = np.broadcast_to(parameters[name].scale, parameters[name].values.shape)
                scales, own = scales.flat[term.entries[chosen]], places[name][own]
                penalty = term.smoothness * term.matrix[np.ix_(chosen, chosen)]
                matrix[np.ix_(own, own)] += penalty * np.outer(scales, scales)
        np.fill_diagonal(matrix, 0)
        return matrix


def objective_of(learner: Learner, model: HMM) -> float:
    """The log-likelihood plus the log prior, or -inf if a user's component refuses the values."""
    try:
        with np.errstate(all="ignore"):
            model = learner._constrained(model)
            return learner.dataset.score(model) + learner._log_prior(model)
    except ValueError:
        return -math.inf


class _Point(NamedTuple):
    objective: float
    log_prior: float
    blocks: Floats  # the log-likelihood of each block of the sample, weighted for squaring


class _Slope(NamedTuple):
    """The derivatives along one coordinate."""

    gradient: float
    bend: float  # the second derivative of the log prior
    scores: Floats  # of the blocks


class _Neighbourhood:
    """The objective around a model."""

    def __init__(self, learner: Learner, model: HMM, coordinates: Reparameterisation) -> None:
        self._learner, self._model, self.coordinates = learner, model, coordinates
        self.size, self._values = coordinates.size, model._values_of(coordinates.parameters)
        data = learner.sample.data
        rows = len(data.values)
        self._rows_add_up = learner.dataset is learner.sample and data.weights is None
        self._edges = np.arange(0, rows, -(-rows // _BLOCKS))
        weights = 1.0 if data.weights is None else data.weights.repeat(data.lengths)
        self._roots = np.sqrt(weights * len(learner.dataset.data.values) / rows)
        self._rows_in_block = np.square(self._roots * np.ones(rows)).sum() / len(self._edges)

    def point(self, offset: Floats) -> _Point | None:
        """None if a floor, a limit or a support keeps the model from going there."""
        learner, asked = self._learner, self._asked(offset)
        try:
            with np.errstate(all="ignore"):
                model = self._at(asked) if offset.any() else self._model
                answer = learner.sample.answer(model, _ROW_SCORES)
                total = answer.total if self._rows_add_up else learner.dataset.score(model)
                log_prior = learner._log_prior(model)
        except ValueError:
            return None
        if not math.isfinite(total + log_prior) or not self._has_reached(model, asked):
            return None
        return _Point(
            total + log_prior,
            log_prior,
            np.add.reduceat(answer.rows.ravel() * self._roots, self._edges),
        )

    def slope(self, index: int, centre: _Point, step: float = _STEP) -> _Slope | None:
        """None if the objective rises only to a side that is barred."""
        offset = step * (np.arange(self.size) == index)
        above, below = self.point(offset), self.point(-offset)
        if not (span := step * (bool(above) + bool(below))):
            return None
        higher, lower = above or centre, below or centre
        gradient = (higher.objective - lower.objective) / span
        if not (above if gradient > 0 else below):
            return None
        scores = (higher.blocks - lower.blocks) / span
        typical = scores.std() / math.sqrt(self._rows_in_block)
        if step == _STEP and typical > 10:  # as for the slope of a covariate far from zero
            return self.slope(index, centre, step / typical)
        bend = (higher.log_prior + lower.log_prior - 2 * centre.log_prior) / step**2
        return _Slope(gradient, bend if above and below else 0.0, scores)

    def best_along(self, direction: Floats, slope: float, objective: float) -> HMM:
        """Try the whole step, then the top of the parabola that this gives, until one gains."""
        best, most, length = self._model, 0.0, 1.0
        for attempt in range(30):
            if length * slope < 1e-15 * abs(objective):
                break
            try:
                model = self._at(self._asked(length * direction))
                gain = objective_of(self._learner, model) - objective
            except ValueError:
                model, gain = best, -math.inf
            if gain > most:
                best, most = model, gain
            if attempt and most:
                break
            share = gain / (length * slope)  # a half, if this length is the best
            length *= min(max(0.5 / max(1 - share, 0.1), 0.1), 4) if math.isfinite(gain) else 0.25
        return best

    def _asked(self, offset: Floats) -> dict[str, Floats]:
        with np.errstate(all="ignore"):
            values = self.coordinates.moved(offset)
        for name, parameter in self.coordinates.parameters.items():
            if parameter.domain == "angle":
                values[name] = values[name] - 2 * np.pi * np.round(values[name] / (2 * np.pi))
        return values

    def _at(self, values: dict[str, Floats]) -> HMM:
        with np.errstate(all="ignore"):
            return self._learner._constrained(self._model._with_parameters(self._values | values))

    def _has_reached(self, model: HMM, asked: dict[str, Floats]) -> bool:
        reached = model._parameters()
        for name, values in asked.items():
            change = np.abs(values - self._values[name]).max()
            if change and np.abs(reached[name].values - values).max() > change / 10:
                return False
        return True


def _guessed(parameter: Parameter, prior: ParameterPrior | None) -> Parameter:
    """A user's parameter, with the domain that its prior or else its values suggest."""
    values, domain = parameter.values, parameter.domain
    if prior:
        domain = domain_of(prior)
    elif values.ndim > 1 and values.min() >= 0 and np.allclose(values.sum(-1), 1, 1e-12, 0):
        domain = "simplex"
    elif values.ndim == 3 and np.array_equal(values, values.mT) and _are_definite(values):
        domain = "covariance"
    elif domain == "positive":  # which it may be only by chance
        domain = "real"
    sizes = np.abs(values)
    return parameter._replace(domain=domain, scale=np.maximum(sizes, sizes.max() / 100 or 1))


def _are_definite(matrices: Floats) -> bool:
    return bool(np.linalg.eigvalsh(matrices).min() > 0)


def _twist(
    prior: ParameterPrior, name: str, coordinates: Reparameterisation, a: int, b: int
) -> float:
    """The second derivative of a log prior along two coordinates."""
    total, offset = 0.0, np.zeros(coordinates.size)
    for first, second in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        offset[[a, b]] = first * _STEP, second * _STEP
        total += first * second * prior.log_density(coordinates.moved(offset)[name])
    return total / (2 * _STEP) ** 2 if math.isfinite(total) else 0.0


def _balanced(matrix: Floats) -> tuple[Floats, Floats]:
    """The sizes of the eigenvalues once the diagonal is about one, and their axes."""
    scales = np.sqrt(np.abs(matrix.diagonal()) + 1e-6)
    sizes, axes = np.linalg.eigh(matrix / np.outer(scales, scales))
    return np.abs(sizes), axes * scales[:, None]


def _definite(matrix: Floats) -> Floats:
    """With the signs of its eigenvalues dropped, since a log prior need not be concave."""
    sizes, axes = _balanced(matrix)
    return (axes * sizes) @ axes.T


def _solved(information: Floats, gradient: Floats) -> Floats:
    """With a ridge, for the directions of which neither the data nor the priors say anything."""
    ridge = 1e-12 * information.diagonal() + 1e-9
    return np.asarray(np.linalg.solve(information + np.diag(ridge), gradient), np.float64)
