"""The priors that a fit was given by name, sorted by how its M-step allows for them."""

import math
from contextlib import suppress

import numpy as np

from markovia.checks import Floats
from markovia.components import priors
from markovia.components.prior_parsing import PriorArgument, parse_priors
from markovia.components.priors import ParameterPrior
from markovia.learning.fixed import Fixed
from markovia.model import HMM

# The Dirichlet priors on these are counts of starts and of moves, like `pseudocount` and `stay`.
_COUNTED = {"initial": "initial", "transition": "transition", "transition.transition": "transition"}
_DRAWS = 4
_OUTSIDE = -1e9  # stands for the log density outside a support, where labellings are compared


class NamedPriors:
    """For models of one family and size. No prior covers a fixed entry.

    Attributes
    ----------
    counted : dict of str to Dirichlet
        By part: those that join the chain's pseudocounts.
    conjugate, general : dict of str to ParameterPrior
        By full name: those that a component adds to its statistics, and all the rest.
    complete : set of str
        The parts in which every free entry has a prior, and so needs no default pseudocount.
    """

    def __init__(self, prior: PriorArgument, model: HMM, fixed: Fixed) -> None:
        self.counted: dict[str, priors.Dirichlet] = {}
        self.conjugate: dict[str, ParameterPrior] = {}
        self.general: dict[str, ParameterPrior] = {}
        self.complete = set(model._components)
        given = parse_priors(prior, model)
        for name, parameter in model._parameters().items():
            free = ~(fixed.mask(name, parameter) | parameter.on_bound() | parameter.constant)
            own = given[name].only(free) if name in given else None
            if own and own.covered.any():
                _check_has_mode(name, own)
                self._sort(name, own, model)
                free &= ~own.covered
            if parameter.count(free):
                self.complete.discard(name.partition(".")[0])
        self.complete &= {name.partition(".")[0] for name in given}
        self.uncounted = self.conjugate | self.general

    def _sort(self, name: str, prior: ParameterPrior, model: HMM) -> None:
        part, _, own_name = name.partition(".")
        component = model._components[part]
        is_counted = name in _COUNTED and component._declares_domains
        if is_counted and prior.covered.shape[-1] == model.n_states:  # with no column for ending
            assert isinstance(prior, priors.Dirichlet)
            self.counted[part] = prior
        elif component._is_conjugate(own_name, prior):
            self.conjugate[name] = prior
        else:
            self.general[name] = prior

    def log_density(self, model: HMM) -> float:
        """That of all but the `counted`."""
        parameters = model._parameters() if self.uncounted else {}
        return sum(p.log_density(parameters[name].values) for name, p in self.uncounted.items())

    def within_supports(self, model: HMM) -> HMM:
        """The model, with any value that a `general` prior rules out moved to where it does not."""
        values, changes = model._values_of(self.general), {}
        for name, prior in self.general.items():
            if prior.log_density(values[name]) == -np.inf:
                changes[name] = _inside(prior, values[name])
        return model._with_parameters(values | changes) if changes else model


def tells_states_apart(prior: PriorArgument, model: HMM) -> bool:
    """Whether the prior changes when the states are renumbered.

    A swap and a rotation give all orders. They are tried at the model, and at draws from the prior.
    """
    if not prior or model.n_states == 1:
        return False
    given, rng = parse_priors(prior, model), np.random.default_rng(0)
    values, trials = model._values_of(given), [model]
    for _ in range(_DRAWS):
        with suppress(ValueError), np.errstate(all="ignore"):  # a component may refuse the values
            drawn = {name: own.draw(rng, values[name]) for name, own in given.items()}
            trials.append(model._with_parameters(values | drawn))
    states = np.arange(model.n_states)
    orders = np.r_[1, 0, states[2:]], np.roll(states, 1)
    for trial in trials:
        merit = _merit(given, trial)
        for order in orders:
            with suppress(ValueError, NotImplementedError):  # a user's may not be renumbered
                other = trial._reordered(order)
                own = given if model._is_open else parse_priors(prior, other)
                if not math.isclose(merit, _merit(own, other), abs_tol=1e-9):
                    return True
    return False


def best_labelled(prior: PriorArgument, model: HMM) -> HMM:
    """The model, with pairs of states swapped for as long as the prior gains by it."""
    given = parse_priors(prior, model)
    while True:
        best, reached = model, _merit(given, model)
        for first, second in zip(*np.triu_indices(model.n_states, 1), strict=True):
            order = np.arange(model.n_states)
            order[[first, second]] = second, first
            swapped = model._reordered(order)
            if (value := _merit(given, swapped)) > reached + 1e-6:
                best, reached = swapped, value
        if best is model:
            return model
        model = best


def _merit(given: dict[str, ParameterPrior], model: HMM) -> float:
    """The log prior, but finite, so that fewer values outside their supports score higher."""
    parameters = model._parameters()
    logs = (prior.log_densities(parameters[name].values) for name, prior in given.items())
    return float(sum(np.maximum(cells, _OUTSIDE).sum() for cells in logs))


def _inside(prior: ParameterPrior, values: Floats) -> Floats:
    """On the nearest edge of the support or, where the density is zero there, just within it."""
    for part in prior.parts:
        if part.cell_axes:
            continue
        low, high = part.support
        edges = np.where(part.covered, np.clip(values, low, high), values)
        overshoot = np.maximum(np.abs(values - edges), 1e-6 * (np.abs(values).max() or 1))
        margins = np.minimum(overshoot, high - low) / 100 * np.where(edges >= high, -1, 1)
        values = np.where(part.log_densities(edges) == -np.inf, edges + margins, edges)
    return values


def _check_has_mode(name: str, prior: ParameterPrior) -> None:
    """A state can go unused, so the likelihood cannot outweigh a density that is unbounded."""
    for part in prior.parts:
        if isinstance(part, priors.Dirichlet):
            is_unbounded = (part.concentrations[part.covered] < 1).any()
        elif isinstance(part, priors.Wishart):
            is_unbounded = (part.degrees < part.covered.shape[-1] + 1).any()
        else:
            edges = (np.broadcast_to(edge, part.covered.shape) for edge in part.support)
            is_unbounded = not part.cell_axes and any(
                (part.log_densities(edge) == np.inf).any() for edge in edges
            )
        if is_unbounded:
            raise ValueError(
                f"prior[{name!r}] has an infinite density at an edge, so the posterior has no "
                "mode; keep its shapes or concentrations at 1 or more (a wishart's df above its "
                "size), or use mk.sample_posterior"
            )
