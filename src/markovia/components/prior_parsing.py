"""From the `prior` argument, frozen SciPy distributions by name, to priors on parameters."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from markovia.checks import Floats
from markovia.components import priors
from markovia.components.base import Component
from markovia.components.parameter import Domain, Parameter
from markovia.components.priors import ParameterPrior

PriorArgument = Mapping[str, Any] | None

_RANGES: dict[Domain, tuple[float, float]] = {
    "real": (-math.inf, math.inf),
    "angle": (-math.pi, math.pi),
    "positive": (0, math.inf),
    "nonnegative": (0, math.inf),
    "unit": (0, 1),
}
_ADVICE: dict[Domain, str] = {
    "real": "holds real numbers; use a distribution such as norm, t or multivariate_normal",
    "angle": "holds angles; use vonmises, or a distribution within -π to π",
    "positive": "is positive; use a distribution such as gamma, invgamma, lognorm or halfnorm",
    "nonnegative": "is never negative; use a distribution such as gamma, lognorm or halfnorm",
    "unit": "holds probabilities; use beta, or another distribution within 0 to 1",
    "simplex": "holds rows that sum to one; use dirichlet",
    "covariance": "holds covariance matrices; use invwishart or wishart",
}
_JOINT_DOMAINS: dict[type, Domain] = {
    priors.Dirichlet: "simplex",
    priors.MultivariateNormal: "real",
    priors.Wishart: "covariance",
    priors.InverseWishart: "covariance",
}


class Parameterised(Protocol):
    """What is needed of a model."""

    @property
    def _components(self) -> Mapping[str, Component]: ...

    def _parameters(self) -> dict[str, Parameter]: ...


def parse_priors(prior: PriorArgument, model: Parameterised) -> dict[str, ParameterPrior]:
    """Check the `prior` argument against a model, and give a prior for each parameter named.

    No prior covers an entry that is constant, or that the model holds at a bound such as zero.
    """
    check_form(prior)
    if not prior:
        return {}
    parameters, found = model._parameters(), {}
    for name, given in prior.items():
        if name not in parameters:
            names = ", ".join(map(repr, parameters))
            raise ValueError(f"prior has {name!r}, which this model has not; choose from {names}")
        parameter = parameters[name]
        is_declared = model._components[name.partition(".")[0]]._declares_domains
        parts = []
        for index, frozen in _listed(name, given, parameter.values.shape, ()):
            place = f"prior[{name!r}]" + "".join(f"[{i}]" for i in index)
            part = _Cells(place, parameter.values.shape, index).prior(frozen)
            if is_declared and not _fits(part, parameter.domain):
                raise ValueError(f"{place} does not fit: {name} {_ADVICE[parameter.domain]}")
            parts.append(part)
        if parts:
            whole = priors.joined(parts)
            if not is_declared and isinstance(whole, priors.Dirichlet):
                parameter = parameter._replace(domain="simplex")
                if not np.allclose(parameter.values.sum(-1), 1):
                    raise ValueError(
                        f"prior[{name!r}] is a dirichlet, but its rows do not sum to 1"
                    )
            found[name] = whole.only(~(parameter.on_bound() | parameter.constant))
    return found


def check_form(prior: PriorArgument) -> None:
    """Refuse what is no `prior` argument for any model."""
    if prior is not None and not isinstance(prior, Mapping):
        example = "{'emission.rates': scipy.stats.gamma(2)}"
        raise ValueError(f"prior is a {type(prior).__name__}; give a dict such as {example}")


def domain_of(prior: ParameterPrior) -> Domain:
    """The domain that a prior implies, for a parameter that declares none."""
    if kinds := [kind for part in prior.parts if (kind := _JOINT_DOMAINS.get(type(part)))]:
        return kinds[0]
    low, high = (np.broadcast_to(end, prior.covered.shape)[prior.covered] for end in prior.support)
    if not prior.covered.all() or (low < 0).any():
        return "real"
    return "unit" if (high <= 1).all() else "positive"


def _listed(
    name: str, given: object, shape: tuple[int, ...], index: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], object]]:
    """Each distribution in nested lists, with its place. None stands for no prior."""
    if isinstance(given, list | tuple):
        if len(index) >= len(shape) or len(given) != shape[len(index)]:
            raise ValueError(
                f"prior[{name!r}] has a list of {len(given)}, but the parameter has shape {shape}; "
                "give one distribution, or one for each place along its first axis"
            )
        for i, inner in enumerate(given):
            yield from _listed(name, inner, shape, (*index, i))
    elif given is not None:
        yield index, given


def _fits(prior: ParameterPrior, domain: Domain) -> bool:
    if type(prior) in _JOINT_DOMAINS or domain not in _RANGES:
        return _JOINT_DOMAINS.get(type(prior)) == domain
    if isinstance(prior, priors.Univariate) and prior.distribution.name == "vonmises":
        return domain == "angle"
    (low, high), (least, most) = prior.support, _RANGES[domain]
    return bool(np.all(low >= least - 1e-12) and np.all(high <= most + 1e-12))


class _Cells:
    """The part of a parameter, at some leading indices, that one distribution was given for."""

    def __init__(self, place: str, shape: tuple[int, ...], index: tuple[int, ...]) -> None:
        self.place, self.shape, self.own_shape = place, shape, shape[len(index) :]
        self.covered = np.zeros(shape, bool)
        self.covered[index] = True

    def prior(self, frozen: Any) -> ParameterPrior:
        """SciPy exports no classes for its frozen distributions, so they are told by name."""
        match type(frozen).__name__:
            case "rv_continuous_frozen":
                return self._univariate(frozen)
            case "dirichlet_frozen":
                alpha = frozen.alpha  # a single one stands for all the entries
                alpha = np.resize(alpha, self.shape[-1:]) if len(alpha) == 1 else alpha
                return priors.Dirichlet(self.covered, self._for_each(alpha))
            case "multivariate_normal_frozen":
                means = self._for_each(frozen.mean)
                covariances = np.broadcast_to(frozen.cov, (*self.shape, frozen.dim))
                return priors.MultivariateNormal(self.covered, means, covariances)
            case "wishart_frozen" | "invwishart_frozen" as name:
                kind = priors.Wishart if name == "wishart_frozen" else priors.InverseWishart
                scales = self._for_each(frozen.scale)
                return kind(self.covered, np.full(self.shape[:-2], float(frozen.df)), scales)
        raise ValueError(
            f"{self.place} is {frozen!r:.60}; give a continuous SciPy distribution with its "
            "arguments, such as scipy.stats.gamma(2), or a dirichlet, multivariate_normal, "
            "invwishart or wishart"
        )

    def _univariate(self, frozen: Any) -> ParameterPrior:
        distribution = frozen.dist
        names = [*(distribution.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = {"loc": 0, "scale": 1} | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
        *shapes, location, scale = arguments = tuple(self._spread(given[name]) for name in names)
        with np.errstate(invalid="ignore"):
            ends = distribution.support(*arguments)
        if np.isnan(ends).any() or not np.isfinite([location, scale]).all():
            raise ValueError(
                f"{self.place} has arguments that {distribution.name} does not allow; "
                "keep them finite, and its scale and most shapes above zero"
            )
        covered, is_standard = self.covered, not location.any()
        match distribution.name:
            case "norm":
                return priors.Normal(covered, location, scale**2)
            case "gamma" | "expon" if is_standard:
                return priors.Gamma(
                    covered, shapes[0] if shapes else np.ones(self.shape), 1 / scale
                )
            case "invgamma" if is_standard:
                return priors.InverseGamma(covered, shapes[0], scale)
            case "beta" | "uniform" if is_standard and (scale == 1).all():
                return priors.Beta(covered, *(shapes or np.ones((2, *self.shape))))
        return priors.Univariate(covered, distribution, arguments)

    def _spread(self, value: Any) -> Floats:
        """A hyperparameter for each entry, by NumPy's rule or else along the first axes."""
        array = np.asarray(value, np.float64)
        leading = array.reshape(array.shape + (1,) * (len(self.own_shape) - array.ndim))
        for candidate in (array, leading):
            pairs = zip(candidate.shape[::-1], self.own_shape[::-1], strict=False)
            if candidate.ndim <= len(self.own_shape) and all(n in (1, m) for n, m in pairs):
                return np.broadcast_to(candidate, self.shape)
        raise ValueError(
            f"{self.place} has an argument of shape {array.shape}; "
            f"give one number, or an array that broadcasts to {self.own_shape}"
        )

    def _for_each(self, cell: Floats) -> Floats:
        """A vector or a matrix, repeated over the leading axes."""
        if cell.shape != self.own_shape[-cell.ndim :]:
            raise ValueError(
                f"{self.place} is a distribution of arrays of shape {cell.shape}, but what it is "
                f"given for has shape {self.own_shape}; make the last axes agree"
            )
        return np.broadcast_to(np.asarray(cell, np.float64), self.shape)
