"""The ways in which each built-in family can be written in terms of linear predictors."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np

from markovia.checks import Floats, Integers
from markovia.emissions import standard
from markovia.emissions.categorical import Categorical
from markovia.emissions.formula import counts, kernels, measurements
from markovia.emissions.formula.links import ANGLE, IDENTITY, LOG, LOGIT, SOFTMAX, Link
from markovia.emissions.gaussian import Gaussian
from markovia.emissions.standard.base import moments
from markovia.emissions.standard.continuous import Continuous
from markovia.emissions.standard.multivariate_t import FEWEST_DEGREES, MOST_DEGREES
from markovia.engine.component_kernels import Kernel

Values = dict[str, Floats]


class Normal(Continuous):
    """A Gaussian of independent columns, whose parameters may have a value for each row."""

    parameters = ("means", "variances")
    means: Floats
    variances: Floats
    _domains: ClassVar = {"means": "real", "variances": "positive"}
    _width = ("variances", 1)

    def __init__(self, means: Floats, variances: Floats) -> None:
        self._set_parameters(means, variances)

    def mean(self, covariates: Floats | None = None) -> Floats:
        return self.means

    @classmethod
    def _default_parameters(cls, x: Floats) -> tuple[Floats | float, ...]:
        means, variances = moments(x, np.ones((len(x), 1)))
        return np.nan_to_num(means[0]), np.nan_to_num(variances[0], nan=1.0)

    def _draw(self, rng: np.random.Generator, states: Integers) -> np.ndarray:
        return rng.normal(self.means[states], np.sqrt(self.variances[states]))

    def _cdf(self, x: Floats) -> Floats:
        from scipy.special import ndtr

        return ndtr((x - self.means) / np.sqrt(self.variances))


@dataclass(frozen=True)
class Form:
    """One choice of parameters for a family.

    Attributes
    ----------
    links : dict
        In the order in which the two functions take the predictors. One that may run off to a
        limit comes last, so that it holds no other back.
    widths : dict
        The parameters that the floor under the variance bounds, and the power of each that it does.
    to_family, from_family : function
        Between these parameters and the family's own, if they differ.
    """

    family: type[Any]
    links: Mapping[str, Link]
    log_density: Callable[..., Any]
    scores: Callable[..., None]
    widths: Mapping[str, int] = field(default_factory=dict)
    to_family: Callable[..., Values] = dict
    from_family: Callable[[Any], Values] = lambda plain: {}

    @property
    def plain(self) -> type[Any]:
        """The class that draws samples and knows the `cdf`, given the parameters of each row."""
        return Normal if self.family is Gaussian else self.family

    @property
    def has_outcomes(self) -> bool:
        """Whether it has a predictor for each outcome but the first."""
        return SOFTMAX in self.links.values()

    @cached_property
    def kernels(self) -> tuple[Kernel, Kernel]:
        """Those for densities and for statistics."""
        return _kernels(self.log_density, self.scores)

    def values_of(self, plain: Any) -> Values:
        """These parameters, for a member of the `plain` class."""
        derived = self.from_family(plain)
        return {n: derived[n] if n in derived else getattr(plain, n) for n in self.links}

    def __reduce__(self) -> tuple[Any, ...]:
        return form_for, (self.family, tuple(self.links))


_kernels = cache(kernels.tile_kernels)


def _means(plain: Any) -> Values:
    return {"means": plain.mean()}


def _gamma_by_mean(means: Floats, shapes: Floats) -> Values:
    return {"shapes": shapes, "scales": means / shapes}


def _gamma_by_moments(means: Floats, standard_deviations: Floats) -> Values:
    return _gamma_by_mean(means, (means / standard_deviations) ** 2)


def _gamma_moments(plain: standard.Gamma) -> Values:
    return _means(plain) | {"standard_deviations": np.sqrt(plain.shapes) * plain.scales}


def _weibull_by_mean(means: Floats, shapes: Floats) -> Values:
    from scipy.special import gammaln

    return {"shapes": shapes, "scales": means * np.exp(-gammaln(1 + 1 / shapes))}


def _beta_by_mean(means: Floats, precisions: Floats) -> Values:
    return {"alphas": means * precisions, "betas": (1 - means) * precisions}


def _beta_moments(plain: standard.Beta) -> Values:
    return _means(plain) | {"precisions": plain.alphas + plain.betas}


_SHAPE, _SCALE = LOG.within(1e-8, 1e20), LOG.within(1e-140, 1e140)
_TRIALS = {"probabilities": LOGIT}, counts.binomial, counts.binomial_scores
_OUTCOMES = {"probabilities": SOFTMAX}, counts.multinomial, counts.multinomial_scores

FORMS = (
    Form(standard.Bernoulli, *_TRIALS),
    Form(standard.Binomial, *_TRIALS),
    Form(Categorical, *_OUTCOMES),
    Form(standard.Multinomial, *_OUTCOMES),
    Form(standard.Poisson, {"rates": _SCALE}, counts.poisson, counts.poisson_scores),
    Form(
        standard.NegativeBinomial,
        {"means": _SCALE, "shapes": LOG.within(1e-8, 1e10)},
        counts.negative_binomial,
        counts.negative_binomial_scores,
    ),
    Form(
        Gaussian,
        {"means": IDENTITY, "variances": LOG},
        measurements.gaussian,
        measurements.gaussian_scores,
        {"variances": 1},
    ),
    Form(
        standard.StudentT,
        {
            "locations": IDENTITY,
            "scales": _SCALE,
            "degrees_of_freedom": LOG.within(FEWEST_DEGREES, MOST_DEGREES),
        },
        measurements.student_t,
        measurements.student_t_scores,
        {"scales": 2},
    ),
    Form(
        standard.LogNormal,
        {"locations": IDENTITY, "scales": _SCALE},
        measurements.log_normal,
        measurements.log_normal_scores,
        {"scales": 2},
    ),
    Form(
        standard.Exponential,
        {"rates": _SCALE},
        measurements.exponential,
        measurements.exponential_scores,
        {"rates": -2},
    ),
    Form(
        standard.VonMises,
        {"means": ANGLE, "concentrations": _SHAPE},
        measurements.von_mises,
        measurements.von_mises_scores,
        {"concentrations": -1},
    ),
    Form(
        standard.Gamma,
        {"scales": _SCALE, "shapes": _SHAPE},
        measurements.gamma,
        measurements.gamma_scores,
        {"shapes": -1},
    ),
    Form(
        standard.Gamma,
        {"means": _SCALE, "shapes": _SHAPE},
        measurements.gamma_by_mean,
        measurements.gamma_by_mean_scores,
        {"shapes": -1},
        _gamma_by_mean,
        _means,
    ),
    Form(
        standard.Gamma,
        {"means": _SCALE, "standard_deviations": _SCALE},
        measurements.gamma_by_moments,
        measurements.gamma_by_moments_scores,
        {"standard_deviations": 2},
        _gamma_by_moments,
        _gamma_moments,
    ),
    Form(
        standard.Weibull,
        {"scales": _SCALE, "shapes": _SHAPE},
        measurements.weibull,
        measurements.weibull_scores,
        {"shapes": -2},
    ),
    Form(
        standard.Weibull,
        {"means": _SCALE, "shapes": _SHAPE},
        measurements.weibull_by_mean,
        measurements.weibull_by_mean_scores,
        {"shapes": -2},
        _weibull_by_mean,
        _means,
    ),
    Form(
        standard.Beta,
        {"alphas": _SHAPE, "betas": _SHAPE},
        measurements.beta,
        measurements.beta_scores,
        {"alphas": -1, "betas": -1},
    ),
    Form(
        standard.Beta,
        {"means": LOGIT, "precisions": _SHAPE},
        measurements.beta_by_mean,
        measurements.beta_by_mean_scores,
        {"precisions": -1},
        _beta_by_mean,
        _beta_moments,
    ),
)


def parameters_of(family: type) -> list[str]:
    """The names that take a formula."""
    return list(dict.fromkeys(n for form in FORMS if form.family is family for n in form.links))


def form_for(family: type, names: Collection[str]) -> Form:
    """The first form of a family that has all these parameters."""
    own = [form for form in FORMS if form.family is family]
    for form in own:
        if set(names) <= set(form.links):
            return form
    choices = ", or ".join(" and ".join(form.links) for form in own)
    raise ValueError(f"{family.__name__} cannot take {list(names)} together; choose from {choices}")
