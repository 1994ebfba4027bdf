"""`Fit`, and the checks that a finished run goes through on the way to it."""

import math
import warnings
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from markovia.checks import Floats, Integers, frozen
from markovia.display import html_lines, show
from markovia.emissions.sources import is_compiled
from markovia.errors import FitWarning
from markovia.learning import summary
from markovia.learning.ascent import Ascent
from markovia.learning.information import uncertainty
from markovia.learning.learner import Updater
from markovia.learning.parameters import Rules
from markovia.model import HMM
from markovia.sequences import Sequences
from markovia.sequences.arrays import count_present

_IDLE = 1e-3  # expected rows


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, and how the fitting went.

    It refers to the data, for the sake of `standard_errors`. To keep the model alone, `save` it.

    Attributes
    ----------
    model : HMM
    history : ndarray
        Entry i is the log-likelihood after i updates.
    converged : bool
        Whether the gain fell below `tol`, as against the run's reaching `max_iter`.
    collapsed : bool
        Whether a state owes its score to a variance near zero, which makes `aic` and `bic` void.
    n_rows : int
        The rows that are not wholly missing: the sample size in `bic`.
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

    @property
    def log_likelihood(self) -> float:
        """That of `model` on the data."""
        return float(self.history[-1])

    @property
    def n_iter(self) -> int:
        """The number of updates."""
        return len(self.history) - 1

    @property
    def n_parameters(self) -> int:
        """The free parameters: those that are neither fixed nor structural zeros."""
        return (
            self.model.emission.n_parameters if self._n_parameters is None else self._n_parameters
        )

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Lower is better."""
        return math.log(self.n_rows) * self.n_parameters - 2 * self.log_likelihood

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

    def summary(self) -> str:
        """The scores, the states and the parameters, with standard errors unless these are slow."""
        rules, count = self._rules, self._n_parameters
        errors: uncertainty.Errors | str | None = uncertainty.obstacle(self.model, rules, count)
        if (
            not errors
            and "_errors" not in vars(self)
            and uncertainty.is_slow(self.model, rules, count or 0)
        ):
            errors = "at this size they take a while; call standard_errors() first to include them"
        try:
            return summary.summary(self, errors or self._errors)
        except uncertainty.NoErrorsError as error:
            return summary.summary(self, error.reason)

    @cached_property
    def _n_parameters(self) -> int | None:
        _, template, fixed, stationary, _ = self._rules
        return Updater(template, fixed=fixed, stationary=stationary).count_parameters()

    @cached_property
    def _errors(self) -> uncertainty.Errors:
        if reason := uncertainty.obstacle(self.model, self._rules, self._n_parameters):
            raise uncertainty.NoErrorsError(reason)
        return uncertainty.standard_errors(self.model, self._rules, self.log_likelihood)

    def _repr_html_(self) -> str:
        notes = [f"Warning: {note}" for note in self.notes]
        return html_lines(summary.headline(self) + notes) + self.model._repr_html_()

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "not converged"
        kind = f"{self.model.n_states} {type(self.model.emission).__name__} states"
        return f"<Fit: {kind}, log-likelihood {self.log_likelihood:.5f}, {outcome}>"


def count_rows(data: Sequences) -> int:
    """The rows that are not wholly missing, of which there must be some."""
    if not (count := count_present(data.values)):
        raise ValueError("every value of the data is missing; give at least one to fit")
    return count


def collapsed_states(run: Ascent) -> list[int]:
    """The states that owe their score to a variance near zero."""
    emission, learner = run.point.model.emission, run.learner
    if (
        not is_compiled(emission)
        or not learner.learns_emission
        or learner.held & {"variances", "covariances"}
    ):
        return []
    weights = run.point.found.weights
    return [k for k in emission._collapsed(weights) if weights[k] >= _IDLE]


def conclude(
    run: Ascent, tol: float, order: Integers | None = None, notes: tuple[str, ...] = ()
) -> Fit:
    """Report a run, with its states in the given order, and warn about what is doubtful."""
    model, weights, data = run.point.model, run.point.found.weights, run.learner.problem.data
    collapsed = collapsed_states(run)
    learner, template = run.learner, run.learner.template
    if order is not None:
        model, template = model._reordered(order), template._reordered(order)
        weights, collapsed = weights[order], np.flatnonzero(np.isin(order, collapsed)).tolist()

    remarks = list(notes)
    if is_compiled(model.emission) and run.learner.learns_emission:
        columns = data.columns or range(data.values[:1].size)
        remarks += model.emission._remarks([f"column {name!r}" for name in columns])
    if collapsed:
        remarks.append(
            f"{_states_that(model, collapsed, 'has', 'have')} collapsed onto a repeated value or a "
            "few rows, and only a floor under the variance bounds the likelihood; try fewer states"
        )
    if idle := (weights < _IDLE).nonzero()[0].tolist():
        remarks.append(
            f"{_states_that(model, idle, 'is', 'are')} never visited, so the data do not determine "
            "the parameters there; try fewer states or another start"
        )
    n_rows = learner.whole.count_rows(model) or count_rows(data)
    fell = run.gain < -1e-8 * max(abs(run.objective), n_rows)
    if fell and not collapsed:  # on a floor, rounding alone can do that
        remarks.append(
            f"the last update lowered the log-likelihood by {-run.gain:.3g}; "
            f"check that {type(model.emission).__name__}.updated raises it"
        )
    for remark in remarks:
        warnings.warn(remark, FitWarning, stacklevel=3)
    fixed = frozenset(learner.fixed | {f"emission.{name}" for name in learner.held})
    return Fit(
        model=model,
        history=frozen(np.array(run.history)),
        converged=bool(tol and run.gain < tol and not fell),
        collapsed=bool(collapsed),
        n_rows=n_rows,
        occupancy=frozen(weights / weights.sum()),
        notes=tuple(remarks),
        _rules=Rules(learner.whole.data, template, fixed, learner.stationary, learner.pseudocount),
    )


def _states_that(model: HMM, states: list[int], singular: str, plural: str) -> str:
    if len(states) == 1:
        return f"state {model.states[states[0]]!r} {singular}"
    return f"states {show([model.states[k] for k in states])} {plural}"
