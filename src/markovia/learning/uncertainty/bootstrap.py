"""The parametric bootstrap: fit again to data that are drawn from the fitted model."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from markovia.checks import Floats, Seed, as_count, as_generator
from markovia.inference.simulate import emission_covariates, with_constants
from markovia.learning import ordering, structure
from markovia.learning.em import EMRun
from markovia.learning.named_priors import tells_states_apart
from markovia.learning.posterior_mode import learner_for
from markovia.learning.rules import Rules
from markovia.learning.uncertainty.intervals import Function, Interval, percentile_interval
from markovia.model import HMM
from markovia.sequences import Sequences
from markovia.sequences.arrays import NUMERIC, is_missing

_MOST_UPDATES = 5000
_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Models that were fitted to simulated data. Their spread is that of the estimate.

    Attributes
    ----------
    models : tuple of HMM
        Each has its states in the order of the model that the data were drawn from.
    """

    models: tuple[HMM, ...]

    def interval(self, function: Function, level: float = 0.95) -> Interval:
        """`(low, high)`: quantiles of a function of the model, each shaped like its value."""
        return percentile_interval(self.models, function, level)

    def standard_errors(self) -> dict[str, Floats]:
        """Each parameter's standard deviation over the models, as in `Fit.standard_errors`."""
        parameters, attributes = (
            self.models[0]._parameters(),
            [m._attributes() for m in self.models],
        )
        errors = {}
        for name, parameter in parameters.items():
            values = np.nan_to_num([each[name] for each in attributes], neginf=0)
            if parameter.domain == "angle":  # as turns from their mean direction
                turns = np.exp(1j * values)
                values = np.angle(turns * turns.mean(0).conj())
            errors[name] = (values - values[0]).std(0, ddof=1)
        return errors

    def __repr__(self) -> str:
        return f"<Bootstrap: {len(self.models):,} models>"


def bootstrap(rules: Rules, n: int, rng: Seed) -> Bootstrap:
    n, rng = as_count("n", n, 2), as_generator(rng)
    if rules.data.weights is not None:
        raise ValueError(
            "the sequences have weights, so there is no telling how many to draw; repeat each as "
            "often as it was seen, or use fit.interval"
        )
    if rules.model._transition._end_probabilities is not None:
        raise ValueError(
            "the bootstrap keeps the sequences' lengths, which this model's probabilities of "
            "ending would have to draw; use fit.interval"
        )
    if rules.model._transition._has_densities:
        raise ValueError(
            "the bootstrap keeps the rows' times, but would have to draw those of exact states; "
            "use fit.interval"
        )
    data = rules.data.read()._with(positions=None)
    copies = (simulated(rules.model, data, generator) for generator in rng.spawn(n))
    return Bootstrap(tuple(_refitted(rules, copy) for copy in copies))


def simulated(model: HMM, data: Sequences, rng: np.random.Generator) -> Sequences:
    """Other values for these rows, which must be in the order of their sequences."""
    blank = data._with(values=np.full(data.values.shape, np.nan))
    states = model.sample_paths(blank, 1, rng=rng)[0]
    covariates = emission_covariates(model, data)
    bounds = data.bounds if model._emission._n_lags else (0, len(states))
    parts = [
        model.emission.sample(states[rows], None if covariates is None else covariates[rows], rng)
        for rows in (slice(*ends) for ends in pairwise(bounds))
    ]
    table = with_constants(model, np.concatenate(parts).reshape(len(states), -1))
    values = table.reshape(data.values.shape)
    if (gaps := is_missing(data.values)).any():
        is_numeric = values.dtype.kind in NUMERIC
        values = values.astype(np.float64 if is_numeric else object)
        values[gaps] = np.nan if is_numeric else None
    return data._with(values=values)


def _refitted(rules: Rules, data: Sequences) -> HMM:
    origin, fixed = rules.model, rules.fixed
    start, is_stationary = structure.reopened(origin, fixed), rules.start == "stationary"
    learner = learner_for(start, data, prior=rules.prior, fixed=fixed, stationary=is_stationary)
    run = EMRun(learner, learner.template, _MOST_UPDATES, accelerated=True)
    run.advance(_TOLERANCE)
    model = structure.with_structure_of(learner.template, run.model)
    given = fixed.parts - {"initial"} if rules.start == "even" else fixed.parts
    is_labelled = given or fixed.entries or tells_states_apart(rules.prior.named, start)
    if start._is_open and not is_labelled and data.known is None:
        model = structure.reordered(model, ordering.like(origin, model, learner))
    return model._with(_emission=model._emission._with_pseudocount(0.0))
