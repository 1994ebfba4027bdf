"""What the variational estimators share: attributes become factors, which EM updates."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from markovia.checks import Floats, as_count, check_memory, require
from markovia.engine.expectations import Expectations
from markovia.engine.records import Job
from markovia.engine.request import Request
from markovia.estimators import arguments
from markovia.estimators.base import Estimator
from markovia.estimators.variational.dirichlet import DirichletInitial, DirichletTransition, mean_of
from markovia.learning.em import EMRun
from markovia.learning.learner import EStep, Learner
from markovia.learning.survey import count_rows
from markovia.model import HMM
from markovia.sequences import Sequences

_FAINTEST = 1e-100  # concentration in a random start, where a zero would have no logarithm


class VariationalLearner(Learner):
    """Both steps for a model made of factors. Its objective is the lower bound."""

    def expect(self, model: HMM) -> EStep:
        """The counts are left as they are, however faint, since they are added to a prior's."""
        request = Request(Job.EXPECT, self.learns_emission, self.learns_transition)
        found = Expectations.of(self.dataset.run(model, request))
        factors: tuple[Any, ...] = model._initial, model._transition, model._emission
        return EStep(model, found, found.log_likelihood - sum(f.divergence for f in factors))


class VariationalEstimator(Estimator):
    """The arguments and attributes that do not depend on the emission.

    `markovia.estimators.base.Estimator` describes the others, and the methods, which use the
    posterior means. To give a start or a prior as an attribute, take its letter out of
    `init_params`.

    Parameters
    ----------
    startprob_prior, transmat_prior : float or array, optional
        Dirichlet concentrations; by default 1 / K.
    tol : float
        `fit` stops once the lower bound moves by less than this.

    Attributes
    ----------
    startprob_prior_, startprob_posterior_ : ndarray, (K,)
    transmat_prior_, transmat_posterior_ : ndarray, (K, K)
        Dirichlet concentrations.
    startprob_, transmat_ : ndarray
        The posterior means.
    lower_bound_ : float
        On the log evidence, before the last update. Of fits to the same data, higher is better.
    """

    _emission_letters: ClassVar[str]
    startprob_posterior_: Floats
    transmat_posterior_: Floats

    @abstractmethod
    def _start_emission(self, data: Sequences) -> None:
        """Set those of the emission's priors and posteriors that it `_needs`."""

    @abstractmethod
    def _factor(self, data: Sequences) -> Any:
        """The emission's factor, from those attributes."""

    @abstractmethod
    def _keep_factor(self, factor: Any) -> None:
        """The reverse of `_factor`, which also sets the posterior means."""

    def _omitted_constant(self, data: Sequences) -> float:
        """The term of the bound that hmmlearn, and so `monitor_`, leaves out."""
        return 0.0

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        """Raise the lower bound by turns over the paths and over the parameters.

        `lengths` may also come second, as in hmmlearn. A target in that place is ignored.
        """
        lengths = arguments.lengths_in(y, X) if lengths is None else lengths
        data = self._data(X, lengths, fits=True)
        limit = self._check_options()
        count_rows(data)  # refuses data that are all missing
        self._start_chain(data)
        self._start_emission(data)
        count = self.n_components
        factors = {
            "_initial": DirichletInitial(*self._dirichlets("startprob", (count,))),
            "_transition": DirichletTransition(*self._dirichlets("transmat", (count, count))),
            "_emission": self._factor(data),
        }
        self._keep_factors(**factors)
        letters = {"initial": "s", "transition": "t", "emission": self._emission_letters}
        fixed = [part for part, own in letters.items() if set(own).isdisjoint(self.params)]
        learner = VariationalLearner(self.to_model(), data, fixed=fixed)
        model, monitor = learner.template._with(**factors), self._reset_monitor()
        limit, constant = min(limit, monitor.n_iter), self._omitted_constant(data)

        def m_step(e_step: EStep) -> HMM:
            old, found = e_step.model, e_step.found
            learnt = (part for part in letters if part not in fixed)
            parts = old._components
            return old._with(**{f"_{p}": parts[p]._m_step(getattr(found, p)) for p in learnt})

        def stops(run: EMRun) -> bool:
            monitor.report(run.objective - constant)
            return monitor.converged or len(run.history) == limit

        if limit > 0:  # as in hmmlearn, the last update is not scored
            last = EMRun(learner, model, limit, m_step=m_step).until(stops).e_step
            model, self.lower_bound_ = m_step(last), last.objective
            self._keep_factors(model._initial, model._transition, model._emission)
        self.n_features_in_ = data.values.shape[1] + (self.by is not None)
        return self

    def _keep_factors(self, _initial: Any, _transition: Any, _emission: Any) -> None:
        for name, factor in ("startprob", _initial), ("transmat", _transition):
            self._keep_dirichlet(name, factor)
        self._keep_factor(_emission)

    def _keep_dirichlet(self, name: str, factor: Any) -> None:
        setattr(self, f"{name}_prior_", factor.prior.copy())
        setattr(self, f"{name}_posterior_", factor.posterior.copy())
        setattr(self, f"{name}_", mean_of(factor.posterior))

    def _needs(self, letter: str, name: str) -> bool:
        """Whether `fit` is to set this attribute before it begins."""
        return letter in self.init_params or not hasattr(self, name)

    def _start_prior(
        self, letter: str, name: str, default: ArrayLike, shape: tuple[int, ...]
    ) -> None:
        """Set the attribute `name_` from the argument `name`."""
        if self._needs(letter, f"{name}_"):
            given = default if getattr(self, name) is None else getattr(self, name)
            setattr(
                self,
                f"{name}_",
                np.full(shape, arguments.as_prior(name, given, shape, signed=True)),
            )

    def _start_chain(self, data: Sequences) -> None:
        count = as_count("n_components", self.n_components, 1)
        check_memory("transmat_", (count, count), "lower n_components")
        sparse = np.full((count, count), 1 / count)
        self._start_prior("s", "startprob_prior", 1 / count, (count,))
        self._start_prior("t", "transmat_prior", 1 / count, (count, count))
        draws_initial = self._needs("s", "startprob_posterior_")
        draws_transition = self._needs("t", "transmat_posterior_")
        if draws_initial or draws_transition:
            random = check_random_state(self.random_state)
        if draws_initial:
            self.startprob_posterior_ = random_counts(random, sparse[:1], len(data))[0]
        if draws_transition:
            self.transmat_posterior_ = random_counts(random, sparse, len(data.values))

    def _above(self, name: str, shape: tuple[int, ...], least: float = 0) -> Floats:
        """A checked copy of an attribute."""
        values = arguments.as_shaped(name, getattr(self, name), shape).copy()
        require(name, values, values > least, f"give numbers above {least}")
        return values

    def _dirichlets(self, name: str, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        return self._above(f"{name}_prior_", shape), self._above(f"{name}_posterior_", shape)


def random_counts(random: np.random.RandomState, concentrations: Floats, total: int) -> Floats:
    """A start: the total shared equally among the rows, and within each by a Dirichlet draw."""
    shares = np.array([random.dirichlet(row) for row in concentrations])
    shares = np.where(np.isfinite(shares), shares, 1 / shares.shape[1])  # if all underflowed
    return np.maximum(shares * total / len(shares), _FAINTEST)
