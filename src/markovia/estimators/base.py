"""What the estimators share: attributes become an `HMM`, which does the work."""

import logging
import math
import numbers
import warnings
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from markovia.checks import Floats, Integers, as_count, check_choice, check_memory
from markovia.emissions.compiled import IDLE
from markovia.errors import FitWarning
from markovia.estimators import arguments
from markovia.estimators.arguments import as_dirichlet, as_probabilities, with_dirichlet
from markovia.estimators.monitor import ConvergenceMonitor
from markovia.learning.collapse import learnt_leaves
from markovia.learning.em import EMRun
from markovia.learning.learner import EStep, Learner
from markovia.learning.survey import count_rows
from markovia.model import HMM
from markovia.sequences import Sequences, frames
from markovia.transitions.stationary import stationary

Update = Callable[[Any, Floats], Any]  # from an emission and its sums to the next emission
Draw = Callable[[int], Any]  # from a state to a row

_MONITORED = ("tol", "n_iter", "verbose")
# The methods that hmmlearn lets a subclass replace. Here the engine does their work.
_HOOKS = (
    "_accumulate_sufficient_statistics",
    "_accumulate_sufficient_statistics_log",
    "_accumulate_sufficient_statistics_scaling",
    "_check",
    "_check_and_set_n_features",
    "_compute_likelihood",
    "_compute_log_likelihood",
    "_compute_lower_bound",
    "_compute_posteriors_log",
    "_compute_posteriors_scaling",
    "_decode_map",
    "_decode_viterbi",
    "_do_estep",
    "_do_mstep",
    "_estep_begin",
    "_fit_log",
    "_fit_scaling",
    "_generate_sample_from_state",
    "_get_n_fit_scalars_per_param",
    "_init",
    "_initialize_sufficient_statistics",
    "_needs_init",
    "_score",
    "_score_log",
    "_score_scaling",
)
_log = logging.getLogger("markovia.estimators")
_models: WeakKeyDictionary[Any, tuple[list[Any], HMM]] = WeakKeyDictionary()  # and what made each


class Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """The arguments, attributes and methods that do not depend on the emission.

    `X` has shape (n_samples, n_features), with NaN for a missing value. `lengths` splits its rows
    into sequences.

    Parameters
    ----------
    n_components : int
        The number of states, K.
    startprob_prior, transmat_prior : float or array
        Dirichlet concentrations; 1 is no prior.
    algorithm : {"viterbi", "map"}
        What `decode` and `predict` find: the best path, or each row's most probable state.
    random_state : int or numpy.random.RandomState, optional
    n_iter : int
        The most updates that `fit` makes.
    tol : float
        `fit` stops once the log-likelihood moves by less than this.
    verbose : bool
        Whether to print each iteration to standard error.
    params, init_params : str
        The first letters of the attributes that `fit` updates, and of those it starts afresh.
    implementation : {"log", "scaling"}
        Both run the same exact algorithms.
    by : str or int, optional
        The name or position of a column of `X` that is no feature, but tells the sequences apart.
        Unlike `lengths`, it stays with the rows through a pipeline and through cross-validation.

    Attributes
    ----------
    startprob_ : ndarray, (K,)
    transmat_ : ndarray, (K, K)
    monitor_ : ConvergenceMonitor
    """

    _attributes: ClassVar[dict[str, str]] = {"s": "startprob_", "t": "transmat_"}
    by: str | int | None = None
    startprob_: Floats
    transmat_: Floats
    _monitor: Any = None
    _monitored: tuple[Any, ...] = ()  # the `_MONITORED` arguments, as the monitor last knew them
    _draws_on: ClassVar[bool] = False  # whether `sample` goes on with the random numbers of `fit`
    _seed: Any = None  # the `random_state` that `_random` came from
    _random: np.random.RandomState

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hooks := [name for name in _HOOKS if hasattr(cls, name)]:
            raise TypeError(
                f"{cls.__name__} defines {hooks[0]}, which markovia's estimators would never call; "
                "write an mk.Emission, or hold parameters with mk.fit(..., start=, fixed=)"
            )

    @abstractmethod
    def _start(self, data: Sequences, letters: set[str]) -> None:
        """Set the emission's attributes that have these letters."""

    @abstractmethod
    def _emission(self) -> Any:
        """The emission that the attributes describe."""

    @abstractmethod
    def _prepare(self, emission: Any, n_rows: int) -> tuple[Any, Update]:
        """The emission to learn from, and its M-step under the priors."""

    @abstractmethod
    def _keep(self, emission: Any) -> None:
        """The reverse of `_emission`."""

    @abstractmethod
    def _sampler(self, emission: Any, random: np.random.RandomState) -> Draw:
        """Draws a row from the same random numbers as hmmlearn."""

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        """Estimate the parameters by EM.

        `lengths` may also come second, as in hmmlearn. A target in that place is ignored.
        """
        lengths = arguments.lengths_in(y, X) if lengths is None else lengths
        data = self._data(X, lengths, fits=True)
        limit = self._check_options()
        count_rows(data)  # refuses data that are all missing
        self._initialise(data)
        learns = not set(self.params) <= {"s", "t"}
        learner = Learner(self.to_model(), data, fixed=() if learns else ("emission",))
        model = learner.template
        emission, update = self._prepare(model.emission, len(data.values))
        starts = as_dirichlet("startprob_prior", self.startprob_prior, model.initial > 0)
        moves = as_dirichlet("transmat_prior", self.transmat_prior, model.transition > 0)
        model, monitor = model._with(_emission=emission), self._reset_monitor()
        limit = min(limit, monitor.n_iter)

        def m_step(e_step: EStep) -> HMM:
            old, found = e_step.model, e_step.found
            initial, transition = old._initial, old._transition
            if "s" in self.params:
                counts = found.start_counts
                initial = initial._m_step(with_dirichlet(initial, "", starts, counts))
            if "t" in self.params:
                counts = found.transition
                transition = transition._m_step(with_dirichlet(transition, "", moves, counts))
            return old._with(
                _initial=initial,
                _transition=transition,
                _emission=update(old.emission, found.emission) if learns else old.emission,
            )

        def stops(run: EMRun) -> bool:
            monitor.report(run.history[-1])
            return monitor.converged or len(run.history) == limit

        if limit > 0:  # as in hmmlearn, the last update is not scored
            last = EMRun(learner, model, limit, m_step=m_step).until(stops).e_step
            model = m_step(last)
        self.startprob_, self.transmat_ = model.initial.copy(), model.transition.copy()
        self.n_features_in_ = data.values.shape[1] + (self.by is not None)
        self._keep(model.emission)
        if limit > 0 and learns:
            _warn_of_doubts(learner, last._replace(model=model))
        return self

    def score(self, X: Any, y: Any = None, *, lengths: Any = None) -> float:
        """The log-likelihood of `X`. As in `fit`, `lengths` may come second."""
        lengths = arguments.lengths_in(y, X) if lengths is None else lengths
        return self.to_model().log_likelihood(self._data(X, lengths))

    def transform(self, X: Any, lengths: Any = None) -> Floats:
        """P(state | rows of the sequence up to this one), with shape (n_samples, K).

        Unlike `predict_proba` it never looks ahead, so it can supply the features of a forecast.
        """
        return self.to_model().filter(self._data(X, lengths))

    def fit_transform(self, X: Any, y: Any = None, *, lengths: Any = None) -> Floats:
        """`fit`, and then `transform` of the same sequences."""
        lengths = arguments.lengths_in(y, X) if lengths is None else lengths
        return self.fit(X, lengths=lengths).transform(X, lengths)

    def predict_proba(self, X: Any, lengths: Any = None) -> Floats:
        """P(state | all rows of the sequence), with shape (n_samples, K)."""
        return self.to_model().smooth(self._data(X, lengths))

    def score_samples(self, X: Any, lengths: Any = None) -> tuple[float, Floats]:
        """The results of `score` and of `predict_proba`."""
        model, data = self.to_model(), self._data(X, lengths)
        return model.log_likelihood(data), model.smooth(data)

    def decode(
        self, X: Any, lengths: Any = None, algorithm: str | None = None
    ) -> tuple[float, Integers]:
        """log P(path, X) and the path, which has a state for each row."""
        check_choice("algorithm", algorithm := algorithm or self.algorithm, ("viterbi", "map"))
        model, data = self.to_model(), self._data(X, lengths)
        if algorithm == "viterbi":
            path = model.viterbi(data)
            return path.log_probability, path.states
        states = model.smooth(data).argmax(1)
        return model.path_log_probability(states, data), states

    def predict(self, X: Any, lengths: Any = None) -> Integers:
        """The path that `decode` finds."""
        if self.algorithm == "map":
            return self.predict_proba(X, lengths).argmax(1)
        return self.decode(X, lengths)[1]

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[np.ndarray, Integers]:
        """Simulate `X` and its states. `currstate`, if given, is the first of them."""
        model, count = self.to_model(), as_count("n_samples", n_samples, 1)
        check_memory("the sample", (count, 8), "ask for fewer rows")
        random = self._own_random() if random_state is None else check_random_state(random_state)
        draw, move = self._sampler(model.emission, random), chooser(model.transition, random)
        if currstate is None:
            currstate = chooser(model.initial[None], random)(0)
        if (first := as_count("currstate", currstate, 0)) >= model.n_states:
            raise ValueError(f"currstate is {first}; give a state from 0 to {model.n_states - 1}")
        states = [first]
        rows = [draw(states[0])]
        for _ in range(count - 1):
            states.append(move(states[-1]))
            rows.append(draw(states[-1]))
        return np.array(rows).reshape(count, -1), np.array(states)

    def get_stationary_distribution(self) -> Floats:
        """The long-run share of time in each state, with shape (K,)."""
        self._require(["transmat_"])
        return stationary(as_probabilities("transmat_", self.transmat_, (self.n_components,) * 2))

    def aic(self, X: Any, lengths: Any = None) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
        return -2 * self.score(X, lengths) + 2 * self._n_parameters()

    def bic(self, X: Any, lengths: Any = None) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        return -2 * self.score(X, lengths) + math.log(len(X)) * self._n_parameters()

    def to_model(self) -> HMM:
        """The parameters as a `markovia.HMM`, which can also filter, forecast and be saved."""
        self._require(self._attributes.values())
        contents = [*vars(self), *map(_contents, vars(self).values())]
        if (known := _models.get(self)) and known[0] == contents:
            return known[1]
        count = as_count("n_components", self.n_components, 1)
        initial = as_probabilities("startprob_", self.startprob_, (count,))
        transition = as_probabilities("transmat_", self.transmat_, (count, count))
        _models[self] = contents, (model := HMM(initial, transition, self._emission()))
        return model

    @property
    def monitor_(self) -> ConvergenceMonitor:
        """The record of the last fit, and the rule by which the next one stops."""
        if self._monitor is None:
            self.monitor_ = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)
        return self._monitor

    @monitor_.setter
    def monitor_(self, monitor: ConvergenceMonitor) -> None:
        self._monitor = monitor
        self._monitored = tuple(getattr(self, name) for name in _MONITORED)

    @property
    def _n_features_out(self) -> int:
        """The number of names that `get_feature_names_out` gives."""
        return self.to_model().n_states

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, name) for name in self._attributes.values())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _store(self, given: dict[str, Any]) -> None:
        """Keep a constructor's arguments untouched, as `clone` requires."""
        for name in given.keys() - {"self"}:
            setattr(self, name, given[name])

    def _reset_monitor(self) -> ConvergenceMonitor:
        """It keeps its own settings, except those that have changed on the estimator since."""
        monitor = self.monitor_
        for name, known in zip(_MONITORED, self._monitored, strict=True):
            if getattr(self, name) != known:
                setattr(monitor, name, getattr(self, name))
        self.monitor_ = monitor
        monitor._reset()
        return monitor

    def _own_random(self) -> np.random.RandomState:
        goes_on = self._seed is not None and self._seed == self.random_state
        return self._random if goes_on else check_random_state(self.random_state)

    def _data(self, X: Any, lengths: Any, *, fits: bool = False) -> Sequences:
        if self.by is None:
            table, layout = arguments.as_table(X), None
        elif lengths is None:
            table, layout = arguments.without_ids(X, self.by)
        else:
            raise ValueError(f"by={self.by!r} tells the sequences apart; leave out lengths")
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=fits, skip_check_array=True, ensure_2d=False)
        if layout is None:
            return self._split(table, lengths)
        if layout.positions is not None:
            table = frames.scatter(table, layout.positions)
        data = self._split(table, layout.lengths)
        return data._with(positions=layout.positions, _keys=layout.keys)

    def _split(self, table: np.ndarray, lengths: Any) -> Sequences:
        return arguments.split(table, lengths)

    def _n_parameters(self) -> int:
        return self.n_components**2 - 1 + self._emission().n_parameters

    def _require(self, names: Any) -> None:
        if absent := [name for name in names if not hasattr(self, name)]:
            kind, name = type(self).__name__, absent[0].lstrip("_")
            raise NotFittedError(f"this {kind} has no {name}; call fit, or assign it")

    def _check_options(self) -> int:
        """Returns the most updates to make."""
        check_choice("implementation", self.implementation, ("log", "scaling"))
        if not isinstance(self.tol, numbers.Real) or math.isnan(self.tol):
            raise ValueError(f"tol is {self.tol!r}; give a number")
        if not set(self.params) <= self._attributes.keys():
            letters = "".join(self._attributes)
            raise ValueError(f"params is {self.params!r}; give some of the letters {letters!r}")
        return as_count("n_iter", self.n_iter, 0)

    def _initialise(self, data: Sequences) -> None:
        count = as_count("n_components", self.n_components, 1)
        check_memory("transmat_", (count, count), "lower n_components")
        letters = set()
        for letter, name in self._attributes.items():
            if not hasattr(self, name):
                letters.add(letter)
            elif letter in self.init_params:
                letters.add(letter)
                if not hasattr(self, "n_features_in_"):
                    message = "fit replaces the %s you set; to keep it, take %r out of init_params"
                    _log.warning(message, name.lstrip("_"), letter)
        if letters & {"s", "t"}:
            random, sparse = check_random_state(self.random_state), np.full(count, 1 / count)
            if "s" in letters:
                self.startprob_ = random.dirichlet(sparse)
            if "t" in letters:
                self.transmat_ = random.dirichlet(sparse, count)
        if self._draws_on and isinstance(self.random_state, numbers.Integral):
            self._seed, self._random = self.random_state, check_random_state(self.random_state)
        if letters - {"s", "t"}:
            self._start(data, letters)


def chooser(rows: Floats, random: np.random.RandomState) -> Draw:
    """Draws a column of the given row of probabilities, with one uniform number."""
    sums = np.cumsum(rows, 1)
    cumulative = (sums / sums[:, -1:]).tolist()
    return lambda row: bisect_right(cumulative[row], random.random_sample())


def _contents(value: Any) -> Any:
    """Something that stays equal only while an attribute does, even if it is changed in place."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value.shape, value.dtype, value.tobytes()
    if type(value) is tuple:
        return [*map(_contents, value)]
    if isinstance(value, str | numbers.Number | np.random.RandomState | ConvergenceMonitor | None):
        return type(value), value
    return object()


def _warn_of_doubts(learner: Learner, e_step: EStep) -> None:
    collapsed = {leaf.owners[k] for leaf in learnt_leaves(learner, e_step) for k in leaf.narrow()}
    for state, weight in enumerate(e_step.found.state_counts.tolist()):
        if weight < IDLE or state in collapsed:
            doubt = "is never visited" if weight < IDLE else "has collapsed onto a few values"
            remedy = "try fewer n_components or another random_state"
            warnings.warn(f"state {state} {doubt}; {remedy}", FitWarning, stacklevel=3)
