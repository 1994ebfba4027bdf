"""Weak proper priors, for the parameters that the caller gave none.

Whatever has units is measured against the family's fit to all rows at once, so a change of the
data's units changes the priors to match. Every state gets the same prior.
"""

import math

import numpy as np

from markovia.base_model import full_name
from markovia.checks import Floats
from markovia.components import priors
from markovia.components.parameter import NOTHING_HELD, Parameter
from markovia.components.prior_parsing import PriorArgument, parse_priors
from markovia.components.priors import ParameterPrior
from markovia.datasets import MemoryDataset, prepare
from markovia.initial.logit import LogitInitial
from markovia.learning.survey import Survey
from markovia.model import HMM
from markovia.sequences import Data
from markovia.transitions.continuous import ContinuousTransition
from markovia.transitions.logit.log_linear import LogLinearTransition

_WIDTH = 3.0  # the standard deviation of a real number, in its scales, and that of a logarithm
_FARTHEST = 50.0  # the most times that a pooled spread may exceed the narrowest state's
_SCATTER = 0.01  # what a prior adds to a state's sum of squares, as a share of the pooled variance
_MOST_CONCENTRATION = 20.0  # of a whole row, so that a large alphabet's prior stays weak
_USUAL_SHAPE = 3.0


def default_priors(
    model: HMM, data: Data, prior: PriorArgument = None
) -> dict[str, ParameterPrior]:
    """A prior for each of the model's parameters: the caller's, or else a weak one.

    Entries that are constant or on a bound in `model` are not covered, so reopen its estimates of
    zero first. The weak priors are conjugate where the family has such:

    - rows of probabilities are Dirichlet, single ones beta, and angles uniform;
    - real numbers are normal, variances inverse gamma, and covariances inverse Wishart;
    - rates, mean counts and degrees of freedom are gamma, and other positive numbers log-normal.
    """
    sample = prepare(model, data).sample
    model = model._with(
        _initial=model._initial._for_learning(sample.firsts),
        _transition=model._transition._for_learning(sample.data),
        _emission=model._emission._for_learning(sample.values),
    )
    given, found = parse_priors(prior, model), {}
    weak = _for_initial(model) | _for_transition(model, sample) | _for_emission(model, sample)
    for name, parameter in model._parameters().items():
        found[name] = weak[name].only(~(parameter.on_bound() | parameter.constant))
        if own := given.get(name):
            rest = found[name].only(~own.covered)
            found[name] = priors.joined([own, rest]) if rest.covered.any() else own
    return found


def _for_initial(model: HMM) -> dict[str, ParameterPrior]:
    initial, found = model._initial, {}
    for name, parameter in initial._parameters().items():
        scales = parameter.scale
        if isinstance(initial, LogitInitial) and name == "coefficients":
            distances = np.abs(initial._centre[:-1]) * initial._scales
            is_intercept = (initial._centre[:-1] == 1) & (initial._scales == 1)
            scales = np.where(is_intercept, distances.sum(), scales)
        found[full_name("initial", name)] = _by_domain(parameter, 0.0, scales)
    return found


def _for_transition(model: HMM, sample: MemoryDataset) -> dict[str, ParameterPrior]:
    transition, found = model._transition, {}
    distance = 0.0  # from zero, where an intercept applies, to the covariates, in their scales
    if isinstance(transition, LogLinearTransition):
        distance = float(np.abs(transition._spread.centre / transition._spread.scales).sum())
    for name, parameter in transition._parameters().items():
        if isinstance(transition, ContinuousTransition) and name == "rates":
            rate = 1 / transition._interval
            own = _gamma(parameter, 1, rate)
            if transition.coefficients.size or transition.shared.size:
                own = _log_normal(parameter, rate / 10, _WIDTH * (1 + distance))
        elif transition._has_stays and parameter.domain == "nonnegative":  # a mean length
            own = _gamma(parameter, 1, sample.data.lengths.mean() / 2)
        else:
            scales = parameter.scale * (1 + distance * (name == "intercepts"))
            centre = 0.0 if parameter.domain == "real" else _USUAL_SHAPE
            own = _by_domain(parameter, centre, scales)
        found[full_name("transition", name)] = own
    return found


def _for_emission(model: HMM, sample: MemoryDataset) -> dict[str, ParameterPrior]:
    pooled, found = model._emission, {}
    weights, rng = np.ones((len(sample.values), model.n_states)), np.random.default_rng(0)
    weights[[row for row, _ in Survey(sample, pooled).wild]] = 0
    for _ in range(3):  # not every M-step reaches the maximum
        pooled = pooled._from_weights(sample.values, sample.data, weights, NOTHING_HELD, rng)
    typical = pooled._parameters()
    for name, parameter in model._emission._parameters().items():
        # The components of a mixture differ even so.
        values, scale = typical[name].values, typical[name].scale
        centre = values.mean(0)
        scales = np.hypot(np.broadcast_to(scale, values.shape).mean(0), values.std(0))
        if typical[name].domain != parameter.domain:  # a user's, whose domain is a guess
            centre, scales = parameter.values.mean(0), np.abs(parameter.values).max()
        kind = name.rpartition(".")[2]
        centre = _near_the_narrowest(kind, parameter, centre)
        found[f"emission.{name}"] = _by_kind(kind, parameter, centre) or _by_domain(
            parameter, centre, scales
        )
    return found


def _near_the_narrowest(kind: str, parameter: Parameter, pooled: Floats) -> Floats:
    """Where states lie far apart, a prior on the scale of all rows would outweigh their own."""
    own = parameter.values
    if (kind, parameter.domain) == ("rates", "positive"):
        return np.maximum(pooled, own.max(0) / _FARTHEST)
    if (kind, parameter.domain) == ("variances", "positive"):
        return np.minimum(pooled, _FARTHEST * own.min(0))
    if parameter.domain != "covariance":
        return pooled
    ratios = np.diagonal(own, 0, -2, -1).min(0) / np.diagonal(pooled, 0, -2, -1)
    factors = np.sqrt(np.minimum(_FARTHEST * ratios, 1))
    return pooled * factors[..., None] * factors[..., None, :]


def _by_kind(kind: str, parameter: Parameter, pooled: Floats) -> ParameterPrior | None:
    """For the parameters of an emission whose names say more than their domains."""
    match kind, parameter.domain:
        case "variances", "positive":
            return priors.InverseGamma(*_filled(parameter, 1, _SCATTER * pooled / 2))
        case "rates" | "means", "nonnegative":  # of counts, which have no units
            return _gamma(parameter, 1, _WIDTH * (pooled + 1))
        case "rates", "positive":
            return _gamma(parameter, 0.5, 25 * pooled)
        case "degrees_of_freedom", "positive":
            return _gamma(parameter, 2, 20)
        case "shapes" | "concentrations", "positive" | "nonnegative":
            return _log_normal(parameter, _USUAL_SHAPE, _WIDTH)
    return None


def _by_domain(
    parameter: Parameter, centre: Floats | float, scales: Floats | float
) -> ParameterPrior:
    shape = parameter.values.shape
    match parameter.domain:
        case "simplex":
            return priors.Dirichlet(*_filled(parameter, min(1, _MOST_CONCENTRATION / shape[-1])))
        case "unit":
            return priors.Beta(*_filled(parameter, 1, 1))
        case "real":
            return priors.Normal(*_filled(parameter, centre, np.square(_WIDTH * scales)))
        case "covariance":
            covered, scatter = _filled(parameter, _SCATTER * centre)
            return priors.InverseWishart(covered, np.full(shape[:-2], shape[-1] + 1.0), scatter)
        case "angle":
            return _from_scipy("uniform", parameter, -math.pi, 2 * math.pi)
    return _log_normal(parameter, centre, _WIDTH)


def _gamma(parameter: Parameter, shape: float, mean: Floats | float) -> ParameterPrior:
    return priors.Gamma(*_filled(parameter, shape, shape / mean))


def _log_normal(parameter: Parameter, median: Floats | float, width: float) -> ParameterPrior:
    return _from_scipy("lognorm", parameter, width, 0, median)


def _from_scipy(name: str, parameter: Parameter, *arguments: Floats | float) -> ParameterPrior:
    from scipy import stats

    covered, *filled = _filled(parameter, *arguments)
    return priors.Univariate(covered, getattr(stats, name), tuple(filled))


def _filled(parameter: Parameter, *values: Floats | float) -> list[np.ndarray]:
    """A mask of all the parameter's entries, and then each of the values for every entry."""
    shape = parameter.values.shape
    return [np.ones(shape, bool), *(np.full(shape, value, np.float64) for value in values)]
