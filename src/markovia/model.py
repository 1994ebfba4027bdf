"""The hidden Markov model: its parameters, their checks, and a door to each algorithm."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.base_model import BaseModel
from markovia.checks import (
    Floats,
    Integers,
    Seed,
    as_count,
    as_distributions,
    as_names,
    as_numbers,
    require,
)
from markovia.datasets.expansion import expanded, expansion_of
from markovia.datasets.known import KnownStates, Labels, column_of
from markovia.datasets.out import Out
from markovia.display import html_lines, html_table, label, show
from markovia.emissions.base import Emission
from markovia.emissions.component import emission_component
from markovia.engine.records import Job
from markovia.inference import (
    best_paths,
    forecast,
    forward_backward,
    passage,
    path_probability,
    prediction,
    residuals,
    sampled_paths,
    simulate,
    stays,
    viterbi,
)
from markovia.inference import groups as grouping
from markovia.inference import times as timing
from markovia.inference.forecast import Forecast
from markovia.inference.viterbi import Path
from markovia.initial import ConstantInitial
from markovia.initial.component import InitialComponent
from markovia.sequences import Data
from markovia.transitions import Transition
from markovia.transitions.component import TransitionComponent
from markovia.transitions.constant import ConstantTransition
from markovia.transitions.ending import EndingTransition
from markovia.transitions.time_varying import transition_component

_SHOWN_STATES = 12


class HMM(BaseModel):
    """A hidden Markov model with K states.

    `data` is one sequence (an array, flat list, string, series or data frame) or `Sequences`.
    Results for each row come in the caller's row order. Asking for the states of data that have
    probability zero raises `ImpossibleDataError`. Where a method takes `out`, the result for each
    row goes into that array, which may be mapped to a file and have a narrower dtype.

    `known_states` has an entry for each row: the name of a state or a group, a set of such names,
    or None. It may also name a column of a data frame. Only paths that agree with it then count,
    and a likelihood is that of the data together with what is known.

    Parameters
    ----------
    initial : array, (K,), or LogitInitial
        The distribution of the first state, π.
    transition : array, (K, K), or Transition
        P(next state | state), A. The row is where the chain comes from.
    emission : Emission
    states : list of K names, optional
    final : array, (K,), optional
        The weight of ending in each state. If it and each row of the transition sum to one, these
        are the probabilities of ending, and are learnt. If the rows do by themselves, it is fixed,
        and a zero forbids ending there.
    groups : list of K names, optional
        The group of each state, for states that are to be reported as one.
    columns : list of names, optional
        The observed columns. Those of a data frame are then picked by name.

    Attributes
    ----------
    layout : dict or None
        The `by`, `time` and `step` of the table that the model was fitted to. A data frame that has
        those columns is grouped and ordered in the same way.

    Examples
    --------
    >>> import markovia as mk
    >>> model = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], mk.Poisson([1, 6]), ["calm", "busy"])
    >>> model.viterbi([0, 1, 7, 5]).labels.tolist()
    ['calm', 'calm', 'busy', 'busy']
    """

    def __init__(
        self,
        initial: ArrayLike | InitialComponent,
        transition: ArrayLike | Transition,
        emission: Emission,
        states: Iterable[Hashable] | None = None,
        *,
        final: ArrayLike | None = None,
        groups: Iterable[Hashable] | None = None,
        columns: Iterable[Hashable] | None = None,
    ) -> None:
        start = _as_initial(initial)
        count = len(start._weights)
        if not isinstance(emission, Emission):
            example = "such as mk.Gaussian(means, variances=...), or use mk.fit to find one"
            raise ValueError(f"emission is {emission!r:.60}; give an Emission, {example}")
        if (emitting := getattr(emission, "n_states", count)) != count:
            raise ValueError(
                f"emission has {emitting} states, but initial has {count}; "
                "make the state the first axis of every parameter"
            )
        ends = None if final is None else _as_final(final, count)
        component = _as_transition(transition, count, ends)
        columns = getattr(emission, "columns", None) if columns is None else columns
        if columns is not None:
            columns = [columns] if isinstance(columns, str) else list(columns)
            columns = as_names("columns", columns, len(columns))
        states = getattr(emission, "_state_names", None) if states is None else states
        names = as_names("states", range(count) if states is None else states, count)
        self._set(
            _initial=start,
            _end_weights=ends if component._end_probabilities is None else None,
            groups=None if groups is None else _as_groups(groups, count),
            _transition=component._for_states(names),
            _emission=emission_component(emission, count)._for_states(names),
            n_states=count,
            states=names,
            columns=columns,
        )
        if (component._has_stays or component._reads_time) and expansion_of(self):
            kinds = type(emission).__name__, type(component).__name__
            remedy = "use an Autoregressive, whose intercept switches"
            raise ValueError(f"a {kinds[0]} does not go with a {kinds[1]}; {remedy}")

    def log_likelihood(self, data: Data, *, known_states: KnownStates = None) -> float:
        """log P(data), summed over the sequences with any weights; -inf if they are impossible."""
        return forward_backward.log_likelihood(self, self._knowing(data, known_states))

    def log_likelihoods(self, data: Data, *, known_states: KnownStates = None) -> Floats:
        """log P(sequence) for each, with shape (sequences,)."""
        return forward_backward.log_likelihoods(self, self._knowing(data, known_states))

    def row_log_likelihoods(self, data: Data) -> Floats:
        """log P(row | earlier rows of its sequence), with shape (rows,); 0 for a missing row."""
        return prediction.row_log_likelihoods(self, data)

    def forward(self, data: Data, *, known_states: KnownStates = None) -> Floats:
        """log α = log P(rows up to t, state at t), exact however small, with shape (rows, K)."""
        return forward_backward.logarithms(self, self._knowing(data, known_states), Job.LOG_ALPHA)

    def backward(self, data: Data, *, known_states: KnownStates = None) -> Floats:
        """log β = log P(rows after t | state at t), exact however small, with shape (rows, K)."""
        return forward_backward.logarithms(self, self._knowing(data, known_states), Job.LOG_BETA)

    def filter(
        self, data: Data, *, out: Out | None = None, known_states: KnownStates = None
    ) -> Floats:
        """P(state at t | rows up to t), with shape (rows, K). It never looks ahead."""
        return forward_backward.beliefs(self, self._knowing(data, known_states), Job.FILTER, out)

    def smooth(
        self, data: Data, *, out: Out | None = None, known_states: KnownStates = None
    ) -> Floats:
        """γ = P(state at t | all rows of the sequence), with shape (rows, K)."""
        return forward_backward.beliefs(self, self._knowing(data, known_states), Job.SMOOTH, out)

    def smooth_at(self, data: Data, times: ArrayLike) -> Floats:
        """In continuous time, P(state at each of the `times` | all rows of the sequence).

        `times` is one list for all sequences, or has a row for each. The shape is (times, K), with
        the sequences in front if there are several. Before a sequence's first row it is NaN.
        """
        return timing.smooth_at(self, data, times)

    def pairwise(self, data: Data, *, known_states: KnownStates = None) -> Floats:
        """ξ = P(state before, state at t | all rows) for each row but a sequence's first.

        The shape is (rows - sequences, K, K).
        """
        return forward_backward.pairwise(self, self._knowing(data, known_states))

    def expected_transitions(self, data: Data, *, known_states: KnownStates = None) -> Floats:
        """The expected number of transitions from each state to each, with shape (K, K)."""
        return forward_backward.expected_transitions(self, self._knowing(data, known_states))

    def estimate(
        self, data: Data, method: str = "map", values: ArrayLike | None = None
    ) -> np.ndarray:
        """A point estimate at each row, from the rows up to it.

        Parameters
        ----------
        method : {"map", "mmse"}
            The value of the most probable state, or the mean value under the filter.
        values : array, (K,) or (K, D), optional
            What each state stands for; by default 0 to K - 1.
        """
        return forward_backward.estimate(self, data, method, values)

    def viterbi(
        self, data: Data, *, out: Out | None = None, known_states: KnownStates = None
    ) -> Path:
        """The most probable path. Ties go to the lowest state, from the last row back."""
        return viterbi.viterbi(self, self._knowing(data, known_states), out)

    def best_paths(self, data: Data, n: int, *, known_states: KnownStates = None) -> list[Path]:
        """The `n` most probable paths of one sequence, best first, or all if there are fewer."""
        return best_paths.best_paths(self, self._knowing(data, known_states), n)

    def sample_paths(
        self, data: Data, n: int, *, rng: Seed = None, known_states: KnownStates = None
    ) -> Integers:
        """`n` independent draws from P(path | data), with shape (n, rows)."""
        return sampled_paths.sample_paths(self, self._knowing(data, known_states), n, rng)

    def path_log_probability(self, states: Any, data: Data | None = None) -> float:
        """log P(path), or log P(path, data). `states` holds numbers or names, one for each row."""
        return path_probability.path_log_probability(self, states, data)

    def by_group(self, probabilities: ArrayLike) -> Floats:
        """Add up the last axis of a result, from the K states to the `group_names`."""
        return grouping.by_group(self, probabilities)

    def cluster_probabilities(self, data: Data) -> Floats:
        """P(cluster | sequence), with shape (sequences, clusters), for a mixture of HMMs."""
        return grouping.cluster_probabilities(self, data)

    def forecast(
        self,
        data: Data,
        steps: int | None = None,
        *,
        times: ArrayLike | None = None,
        covariates: Any = None,
    ) -> Forecast:
        """The distribution of each of the `steps` rows that follow each sequence.

        `covariates` are those of the rows to come, given as for `sample`. In continuous time, the
        rows are one unit apart or at the `times`, given as for `smooth_at`, and the rates keep the
        last row's covariates by default.
        """
        if self._transition._has_stays and times is None:
            return stays.forecast(self, data, as_count("steps", steps, 1), covariates)
        return forecast.through_expansion(forecast.forecast, self, data, steps, covariates, times)

    def predict(self, data: Data) -> Forecast:
        """The distribution of each row, given the earlier rows of its sequence."""
        return forecast.through_expansion(prediction.predict, self, data)

    def residuals(self, data: Data) -> Floats:
        """Φ⁻¹(P(value ≤ x | earlier rows)), which is standard normal if the model is right.

        The shape is that of the data, with NaN where they are missing. A count takes the middle of
        its probability, and each of several columns is judged without the rest of its row.
        Angles count from half a turn before the mean direction that was forecast.
        """
        return residuals.residuals(expanded(self), data)

    def sample(
        self,
        n: int | None = None,
        *,
        times: ArrayLike | None = None,
        covariates: Any = None,
        rng: Seed = None,
    ) -> tuple[np.ndarray, Integers]:
        """Simulate one sequence of `n` rows. Returns the observations and the states.

        With `final`, it is one that ends after just so many. `covariates` is an (n, C) array, a
        data frame or a dict; a single row serves for all. In continuous time, the rows are one
        unit apart or at the `times`, and show the state then, even one that is `exact`.
        """
        return simulate.sample(self, n, covariates, rng, times)

    def stationary(self, *, covariates: Any = None) -> Floats:
        """The long-run share of time in each state, with shape (K,).

        A `Transition` needs `covariates` to hold still at. Several rows give (rows, K).
        """
        return simulate.stationary(self, covariates)

    def time_to(self, states: Any, *, covariates: Any = None) -> Floats:
        """From each state, the expected number of rows until one of these is reached, shape (K,).

        `states` holds names, numbers or the names of groups. A `Transition` needs `covariates` to
        hold still at.
        """
        return passage.time_to(self, states, covariates)

    def mean_stays(self, *, covariates: Any = None) -> Floats:
        """The expected rows, or units of continuous time, in a stay in each state, shape (K,)."""
        return passage.mean_stays(self, covariates)

    def expanded(self) -> "HMM":
        """The larger chain that a model such as a `SwitchingMean` stands for, or else this model.

        It has the same likelihood, and its `groups` are this model's states.
        """
        if not (expansion := expansion_of(self)):
            return self
        groups = tuple(self.states[k] for k in expansion.states)
        return expansion.chain(self)._with(states=expansion.names(self), groups=groups)

    def _knowing(self, data: Data, known: KnownStates) -> Data:
        """The data, with any known states attached."""
        if known is None:
            return data
        data, known = column_of(data, known)
        data = self._matched(data)
        return Labels(known, data).attached(data, self.states, self._group_members)

    def _repr_html_(self) -> str:
        """The chain as a table, and the rest as it prints."""
        names, varies = (
            [label(name) for name in self.states[:_SHOWN_STATES]],
            self._transition._varies,
        )
        starts = [] if self._initial._varies else [("initial", self.initial)]
        moves = (
            []
            if varies
            else [(f"to {n}", own) for n, own in zip(names, self.transition.T, strict=False)]
        )
        columns = starts + moves + ([] if self.final is None else [("final", self.final)])
        rows = [["state", *(heading for heading, _ in columns)]]
        rows += [[name, *(f"{own[k]:.4g}" for _, own in columns)] for k, name in enumerate(names)]
        is_cut = self.n_states > len(names)
        lines = [f"The first {len(names)} of {self.n_states:,} states."] if is_cut else []
        lines += [repr(c._public) for c in (self._initial, self._transition) if c._varies]
        lines.append(repr(self.emission))
        return html_table(rows) + html_lines(lines)

    def __repr__(self) -> str:
        fields = {"initial": self.initial, "transition": self.transition, "emission": self.emission}
        fields |= {} if self.final is None else {"final": self.final}
        names = {
            "states": self.states != tuple(range(self.n_states)) and list(self.states),
            "groups": self.groups and list(self.groups),
            "columns": self.columns and list(self.columns),
        }
        shown = fields | {name: value for name, value in names.items() if value}
        return "HMM(\n" + "".join(f"    {name}={show(v)},\n" for name, v in shown.items()) + ")"


def _as_initial(initial: ArrayLike | InitialComponent) -> InitialComponent:
    if isinstance(initial, InitialComponent):
        return initial
    shape = as_numbers("initial", initial).shape
    if len(shape) != 1 or not shape[0]:
        raise ValueError(f"initial has shape {shape}; give one probability for each state")
    return ConstantInitial(as_distributions("initial", initial, shape))


def _as_final(final: ArrayLike, count: int) -> Floats:
    weights = as_numbers("final", final)
    if weights.shape != (count,):
        raise ValueError(
            f"final has shape {weights.shape}; give a weight for each of {count} states"
        )
    require("final", weights, weights >= 0, "a weight cannot be negative")
    if not weights.any():
        raise ValueError("final is zero in every state, so no sequence could end; allow one")
    return weights


def _as_groups(groups: Iterable[Hashable], count: int) -> tuple[Hashable, ...]:
    given = list(groups)
    if len(given) != count:
        raise ValueError(f"groups has {len(given)} entries; give one for each of {count} states")
    return tuple(as_names("groups", [name], 1)[0] for name in given)


def _as_transition(
    transition: ArrayLike | Transition, count: int, final: Floats | None
) -> TransitionComponent:
    if not isinstance(transition, Transition):
        matrix = as_numbers("transition", transition)
        if final is not None and matrix.shape == (count, count):
            totals = matrix.sum(1)
            if np.abs(totals + final - 1).max() < np.abs(totals - 1).max():
                rows = np.column_stack([matrix, final])
                return EndingTransition(as_distributions("transition and final", rows, rows.shape))
        return ConstantTransition(as_distributions("transition", transition, (count, count)))
    own = as_count(
        f"{type(transition).__name__}.n_states", getattr(transition, "n_states", None), 1
    )
    if own != count:
        raise ValueError(f"transition has {own} states, but initial has {count}; make them agree")
    return transition_component(transition)
