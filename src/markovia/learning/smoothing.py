"""The smoothness of splines and the variance of random effects, by marginal likelihood.

The coefficients are integrated out by Laplace's approximation, with the observed information. The
information of the complete data would count the states as known, and so smooth too little. Between
runs of EM the log-likelihood is taken to be quadratic, and Fellner and Schall's update is iterated
on that, so only a few runs are needed.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from markovia.base_model import full_name
from markovia.checks import Floats, Integers
from markovia.formulas import PenalisedTerm
from markovia.learning.em import EMRun
from markovia.learning.rules import Rules, Start
from markovia.learning.uncertainty.errors import MOST_PARAMETERS
from markovia.learning.uncertainty.information import Information, flat_parameters
from markovia.model import HMM

_ROUNDS, _ITERATIONS = 30, 100  # runs of EM; updates between two of them
_STRIDE = 1e3  # the largest factor on a smoothness between two runs
_SETTLED = 0.02  # in the logarithm of a smoothness
_NOTHING = 0.01  # degrees of freedom, at which a term is as smooth as it can be
_RUNS, _RUN = 1000, 200  # of more than twice as many rows, an excerpt gives the information


class SmoothTerm(NamedTuple):
    """What became of one s() or re() term, in one state or move.

    Attributes
    ----------
    smoothness : float
        The weight of its penalty.
    degrees_of_freedom : float
        Its effective number of parameters: 1 for a spline that has become a straight line.
    n_coefficients : int
    """

    smoothness: float
    degrees_of_freedom: float
    n_coefficients: int

    @property
    def variance(self) -> float:
        """For re(): that of the random effects."""
        return 1 / self.smoothness


def check_size(rules: Rules) -> None:
    """Refuse, before any work, a model whose information is out of reach."""
    if _free_terms(rules) and (count := rules.count_parameters() or 0) > MOST_PARAMETERS:
        raise ValueError(
            f"the model has {count:,} coefficients, but s() and re() allow {MOST_PARAMETERS:,}; "
            "use fewer groups, knots or states, or wrap terms in shared()"
        )


def with_first_smoothness(model: HMM) -> HMM:
    """The model with a light penalty on each term, whatever the units of its coefficients."""
    values = {}
    for part, component in model._components.items():
        for name, term in component._penalised_terms().items():
            parameter = component._parameters()[term.parameter]
            scales = np.broadcast_to(parameter.scale, parameter.values.shape).flat[term.entries]
            values[part, name] = float(np.median(scales)) ** -2
    return _with_smoothness(model, values)


def with_best_smoothness(run: EMRun, start: Start, tol: float) -> tuple[EMRun, bool]:
    """The run, taken on until its smoothness suits its own estimates, and whether it came to."""
    learner = run.learner
    for turn in range(_ROUNDS):
        rules = Rules(learner.dataset.data, run.model, learner.fixed, start, learner.prior)
        if not (terms := _free_terms(rules)) or not run.updates_left:
            return run, True
        quadratic = _Quadratic(Information(_within_reach(rules)), terms)
        factors = quadratic.best_factors()
        has_vanished = (factors > 1) & (quadratic.degrees(np.ones(len(terms))) < 2 * _NOTHING)
        if ((np.abs(np.log(factors)) < _SETTLED) | has_vanished).all():
            return run, True
        factors **= 1 if turn < _ROUNDS // 3 else 0.5  # in case it swings to and fro
        values = {key: t.smoothness * f for (key, t), f in zip(terms.items(), factors, strict=True)}
        earlier = run.history[:-1]
        model = _with_smoothness(run.model, values)
        run = EMRun(learner, model, run.limit, accelerated=True)
        run.history[:0] = earlier
        run.advance(tol)
    return run, False


def smooth_terms(
    rules: Rules, information: Callable[[], Information] | None = None
) -> dict[str, SmoothTerm]:
    """Those that were estimated, under names such as "transition: s(x), 0 -> 1".

    `information` gives that of these rules, for a caller that keeps it for other uses.
    """
    if not (terms := _free_terms(rules)):
        return {}
    near = _within_reach(rules)
    found = information() if information and near is rules else Information(near)
    degrees = _Quadratic(found, terms).degrees(np.ones(len(terms))).tolist()
    return {
        f"{part}: {name}": SmoothTerm(
            float(term.smoothness), own + len(term.entries) - int(term.rank), len(term.entries)
        )
        for ((part, name), term), own in zip(terms.items(), degrees, strict=True)
    }


Terms = dict[tuple[str, str], PenalisedTerm]  # by part and name


def _free_terms(rules: Rules) -> Terms:
    """A term of which any coefficient is fixed keeps its smoothness."""
    terms = Terms()
    for part, component in rules.model._components.items():
        if own := component._penalised_terms():
            free = rules.free_in(part)
            terms |= {
                (part, n): t for n, t in own.items() if free[t.parameter].flat[t.entries].all()
            }
    return terms


def _with_smoothness(model: HMM, values: dict[tuple[str, str], float]) -> HMM:
    for part, component in model._components.items():
        if own := {name: float(value) for (at, name), value in values.items() if at == part}:
            model = model._with(**{f"_{part}": component._with_smoothness(own)})
    return model


class _Quadratic:
    """The log-likelihood of the penalised coefficients, with all other parameters integrated out.

    In its coordinates the present prior is standard normal. A factor on a term's smoothness is then
    the precision of that term's coordinates.
    """

    def __init__(self, information: Information, terms: Terms) -> None:
        from scipy.linalg import block_diag

        model = information.rules.model
        entries = np.concatenate([*_places(model, terms)])
        roots = block_diag(*(term.root for term in terms.values()))
        loadings = roots.T @ information.linearised(flat_parameters).loadings[entries]
        variances, axes = np.linalg.eigh(loadings @ loadings.T)
        self._information = axes * (1 / variances.clip(1e-14, 1) - 1) @ axes.T
        estimate = flat_parameters(model)[entries] @ roots
        self._pull = self._information @ estimate + estimate
        self._owners = np.arange(len(terms)).repeat([term.rank for term in terms.values()])

    def degrees(self, factors: Floats) -> Floats:
        """For each term, the effective degrees of freedom beyond those that cost no penalty."""
        return self._solve(factors)[0]

    def best_factors(self) -> Floats:
        """Those at which each term's penalty equals its degrees of freedom."""
        strengths = np.bincount(self._owners, self._information.diagonal())
        factors, most = np.ones(len(strengths)), np.clip(strengths / _NOTHING, 1, _STRIDE)
        for _ in range(_ITERATIONS):
            degrees, penalties = self._solve(factors)
            before = factors
            factors = np.clip(factors * (degrees + 1e-8) / (penalties + 1e-8), 1 / _STRIDE, most)
            if np.abs(np.log(factors / before)).max() < _SETTLED / 20:
                break
        return factors

    def _solve(self, factors: Floats) -> tuple[np.ndarray, np.ndarray]:
        """Each term's degrees of freedom, and twice its penalty."""
        precisions = factors[self._owners]
        covariance = np.linalg.inv(self._information + np.diag(precisions))
        degrees = np.maximum(1 - precisions * covariance.diagonal(), 0)
        penalties = precisions * np.square(covariance @ self._pull)
        return np.bincount(self._owners, degrees), np.bincount(self._owners, penalties)


def _places(model: HMM, terms: Terms) -> Iterator[Integers]:
    """Those of each term's coefficients among the `flat_parameters`."""
    sizes = {name: parameter.values.size for name, parameter in model._parameters().items()}
    firsts = dict(zip(sizes, np.cumsum([0, *sizes.values()]), strict=False))
    for (part, _), term in terms.items():
        yield firsts[full_name(part, term.parameter)] + term.entries


def _within_reach(rules: Rules) -> Rules:
    """Rules whose information can be had: users' components are held, and large data thinned."""
    model, data = rules.model, rules.data
    for part, component in model._components.items():
        if not component._declares_domains:
            rules = rules._replace(fixed=rules.fixed.with_part(part))
    rows = len(data.values)
    needs_all = data.known is not None or model.final is not None or model._initial._varies
    if rows <= 2 * _RUNS * _RUN or needs_all:
        return rules
    firsts = (np.arange(_RUNS) * rows // _RUNS).tolist()
    excerpt = data.excerpt([(first, first + _RUN) for first in firsts]).to("cpu")
    weights = np.ones(len(excerpt)) if excerpt.weights is None else excerpt.weights
    return rules._replace(
        data=excerpt._with(weights=weights * rows / len(excerpt.values)),
        model=model._starting_from(np.full(model.n_states, 1 / model.n_states)),
        fixed=rules.fixed.with_part("initial"),
        start="even",
    )
