"""`Fit`, and the checks that a finished run goes through on the way to it."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, Seed, frozen
from markovia.display import html_lines
from markovia.errors import FitWarning
from markovia.inference.times import continuous
from markovia.learning import collapse, notes, smoothing, structure, summary
from markovia.learning.em import EMRun
from markovia.learning.rules import Rules, Start
from markovia.learning.survey import count_rows
from markovia.learning.uncertainty import errors as uncertainty
from markovia.learning.uncertainty import intervals, tables
from markovia.learning.uncertainty.bootstrap import Bootstrap, bootstrap
from markovia.learning.uncertainty.information import Information, NoErrorsError
from markovia.model import HMM

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, and how the fitting went.

    It refers to the data, for the sake of errors and intervals. To keep the model alone, `save` it.

    Attributes
    ----------
    model : HMM
    history : ndarray
        Entry i is the log-likelihood after i updates.
    converged : bool
        Whether the gain fell below `tol`, as against the run's reaching `max_iter`.
    collapsed : bool
        Whether a state has shrunk onto a few rows among smooth data, which voids `aic` and `bic`.
    n_rows : int
        The rows that are not wholly missing, times any weights of their sequences: the sample size
        in `bic`.
    occupancy : ndarray, (K,)
        The expected share of the rows in each state.
    notes : tuple of str
        The warnings that the fit raised.
    """

    model: HMM
    history: Floats
    converged: bool
    collapsed: bool
    n_rows: int
    occupancy: Floats
    notes: tuple[str, ...]
    _rules: Rules = field(repr=False)
    _adjustment: float = field(repr=False)  # to the criteria, for rounding and for outliers

    @property
    def log_likelihood(self) -> float:
        """That of `model` on the data, without any outlier that `notes` says was left out."""
        return float(self.history[-1])

    @property
    def n_iter(self) -> int:
        """The number of updates."""
        return len(self.history) - 1

    @property
    def stationary(self) -> bool:
        """Whether the initial distribution was tied to the chain's stationary one."""
        return self._rules.start == "stationary"

    @property
    def n_parameters(self) -> float:
        """The free parameters: those that are neither fixed nor structural zeros.

        Splines and random effects count by their effective degrees of freedom.
        """
        if self._n_parameters is None:  # let the component say why
            return sum(component.n_parameters for component in self.model._components.values())
        terms = self.smooth_terms.values()
        return self._n_parameters - sum(t.n_coefficients - t.degrees_of_freedom for t in terms)

    @cached_property
    def smooth_terms(self) -> dict[str, smoothing.SmoothTerm]:
        """The smoothness, or variance, and the degrees of freedom of each s() and re() term."""
        return smoothing.smooth_terms(self._rules, lambda: self._information)

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better.

        Where the data are rounded to more than half a state's standard deviation, this and `bic`
        score each value by the probability of its interval.
        """
        return 2 * self.n_parameters - 2 * (self.log_likelihood + self._adjustment)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Lower is better."""
        return math.log(self.n_rows) * self.n_parameters - 2 * (
            self.log_likelihood + self._adjustment
        )

    def standard_errors(self) -> dict[str, Floats]:
        """From the observed information, computed on the first call.

        Returns
        -------
        dict of ndarray
            Each is shaped like its parameter, under a name such as "transition" or
            "emission.means". An entry is 0 if it was fixed or is a structural zero, and NaN if its
            estimate is on a boundary or the data do not determine it.
        """
        return {name: sizes.copy() for name, sizes in self._errors.sizes.items()}

    def covariance(self) -> tables.Covariance:
        """That of the estimates of all free parameters, from the observed information.

        Returns
        -------
        Covariance
            A square array, whose `names` say what its rows are. A row of probabilities leaves out
            its largest, which the others determine. An estimate without a standard error has NaN.
        """
        return tables.covariance(self._information, self._errors)

    def coefficients(self, level: float = 0.95) -> "pl.DataFrame":
        """A table with a row for each estimate, and an interval that stays within its range.

        The columns are parameter, entry, estimate, std_error, low, high and p_value. The last tests
        for zero, and is null unless the parameter can have either sign.
        """
        return tables.coefficients(self._rules, self._errors, level)

    def hazard_ratios(self, level: float = 0.95) -> "pl.DataFrame":
        """In continuous time, the factor on each rate for one more of each term of its formula.

        The columns are entry, hazard_ratio, low, high and p_value, which tests for a factor of one.
        """
        import polars as pl

        continuous(self.model, "hazard_ratios")
        are_slopes = pl.col("parameter").is_in(["transition.coefficients", "transition.shared"])
        factors = pl.col("estimate").exp().alias("hazard_ratio"), pl.col("low", "high").exp()
        return self.coefficients(level).filter(are_slopes).select("entry", *factors, "p_value")

    def interval(
        self,
        function: Callable[[HMM], ArrayLike],
        level: float = 0.95,
        *,
        draws: int = 2048,
        rng: Seed = 0,
    ) -> intervals.Interval:
        """A confidence interval for any function of the model, within that function's range.

        Its ends are quantiles of the function over valid models, drawn from the normal
        approximation for logarithms of scales and logits of probabilities.

        Parameters
        ----------
        function : callable
            From an `HMM` to a number or an array.
        level : float
        draws : int
            How many models to draw, and so how often the function is called.
        rng : seed or Generator

        Returns
        -------
        low, high : float or ndarray
            Shaped like the function's value. They are NaN where it rests on an estimate that has no
            standard error.

        Examples
        --------
        >>> import markovia as mk
        >>> fit = mk.fit([3, 1, 4, 1, 5, 9, 2, 6, 5, 3], mk.Poisson, 1)
        >>> low, high = fit.interval(lambda model: model.emission.rates[0])
        >>> round(low, 1), round(high, 1)
        (2.8, 5.3)
        """
        return intervals.normal_interval(self._information, function, level, draws, rng)

    def bootstrap(self, n: int = 200, *, rng: Seed = 0) -> Bootstrap:
        """Fit again to `n` data sets that are drawn from the model: a parametric bootstrap.

        Each has the lengths, covariates, known states and missing values of the data. Its fit
        climbs from this model under the same options, and has its states matched to this one's.
        """
        return bootstrap(self._rules, n, rng)

    def summary(self) -> str:
        """The scores, the states and the parameters, with standard errors unless these are slow."""
        rules, count = self._rules, self._n_parameters
        errors: uncertainty.Errors | str | None = uncertainty.obstacle(rules, count)
        if not errors and "_errors" not in vars(self) and uncertainty.is_slow(rules, count or 0):
            errors = "at this size they take a while; call standard_errors() first to include them"
        try:
            return summary.summary(self, errors or self._errors)
        except NoErrorsError as error:
            return summary.summary(self, error.reason)

    @cached_property
    def _n_parameters(self) -> int | None:
        return self._rules.count_parameters()

    @cached_property
    def _information(self) -> Information:
        if reason := uncertainty.obstacle(self._rules, self._n_parameters):
            raise NoErrorsError(reason)
        return Information(self._rules, self.log_likelihood)

    @cached_property
    def _errors(self) -> uncertainty.Errors:
        return uncertainty.standard_errors(self._information)

    def __getstate__(self) -> dict[str, object]:
        """Without the information, which holds functions and can be computed again."""
        return {name: value for name, value in vars(self).items() if name != "_information"}

    def _repr_html_(self) -> str:
        lines = [f"Warning: {note}" for note in self.notes]
        return html_lines(summary.headline(self) + lines) + self.model._repr_html_()

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "not converged"
        kind = f"{self.model.n_states} {type(self.model.emission).__name__} states"
        return f"<Fit: {kind}, log-likelihood {self.log_likelihood:.5f}, {outcome}>"


def conclude(
    run: EMRun,
    tol: float,
    *,
    order: Integers | None = None,
    names: Mapping[str, Any] | None = None,
    remarks: tuple[str, ...] = (),
    twins: tuple[int, ...] = (),
    start: Start | None = None,
    adjustment: float = 0.0,
) -> Fit:
    """Report a run, with its states in this order and these `names`, and warn of any doubts.

    The criteria add the `adjustment` to the log-likelihood.
    """
    learner, e_step = run.learner, run.e_step
    model, weights = (
        structure.with_structure_of(learner.template, e_step.model),
        e_step.found.state_counts,
    )
    collapsed = collapse.collapsed_states(learner, e_step)
    if order is not None:
        model, weights, places = structure.reordered(model, order), weights[order], order.argsort()
        collapsed, twins = sorted(places[collapsed].tolist()), tuple(places[list(twins)].tolist())
    model = model._with(**names) if names else model

    if learner.learns_emission:
        remarks += tuple(notes.on_columns(model, learner.sample.data))
        constants = {column: v for column, v in model._emission._constants().items() if v == v}
        model = model._with(_constants=constants) if constants or model._constants else model
    if "initial" not in learner.fixed.parts and len(run.history) > 1:
        remarks += tuple(e_step.model._initial._remarks(e_step.found.initial))
    if learner.learns_transition and len(run.history) > 1:
        held = learner.fixed.within("transition")
        remarks += tuple(e_step.model._transition._remarks(e_step.found.transition, held))
    remarks += (*notes.on_states(model, weights, collapsed), *notes.on_twins(model, list(twins)))
    n_rows = learner.dataset.count_rows(model) or count_rows(learner.sample.data)
    n_rows = max(round(n_rows), 1)
    fell = run.gain < -1e-8 * max(abs(run.objective), n_rows)
    if fell and not collapse.has_narrow_states(learner, e_step):  # there rounding alone can do it
        own = [c._public for c in model._components.values() if not c._declares_domains]
        methods = " and ".join(f"{type(each).__name__}.updated" for each in own or [model.emission])
        remarks += (
            f"the last update lowered the log-likelihood by {-run.gain:.3g}; "
            f"check that {methods} raises it",
        )
    for remark in remarks:
        warnings.warn(remark, FitWarning, stacklevel=3)

    start = start or ("fixed" if "initial" in learner.fixed.parts else "estimated")
    rules = Rules(learner.dataset.data, model, learner.fixed, start, learner.prior)
    if learner.prior.pseudocount != 0:  # it belongs to this fit, not to the model
        model = model._with(_emission=model._emission._with_pseudocount(0.0))
    return Fit(
        model=model,
        history=frozen(np.array(run.history)),
        converged=bool(tol and run.gain < tol and not fell),
        collapsed=bool(collapsed),
        n_rows=n_rows,
        occupancy=frozen(weights / weights.sum()),
        notes=remarks,
        _rules=rules,
        _adjustment=collapse.rounding_correction(learner, e_step) + adjustment,
    )
