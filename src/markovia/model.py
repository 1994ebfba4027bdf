"""The hidden Markov model: its parameters, their checks, and a door to each algorithm."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.base_model import BaseModel
from markovia.checks import Floats, Integers, Seed, as_count, as_distributions, as_names, as_numbers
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
    viterbi,
)
from markovia.inference.forecast import Forecast
from markovia.inference.viterbi import Path
from markovia.initial import ConstantInitial
from markovia.sequences import Data
from markovia.transitions import Transition
from markovia.transitions.component import TransitionComponent
from markovia.transitions.constant import ConstantTransition
from markovia.transitions.time_varying import transition_component

_SHOWN_STATES = 12


class HMM(BaseModel):
    """A hidden Markov model with K states.

    `data` is one sequence (an array, flat list, string, series or data frame) or `Sequences`.
    Results for each row come in the caller's row order. Asking for the states of data that have
    probability zero raises `ImpossibleDataError`. Where a method takes `out`, the result for each
    row goes into that array, which may be mapped to a file and have a narrower dtype.

    Parameters
    ----------
    initial : array, (K,)
        The distribution of the first state, π.
    transition : array, (K, K), or Transition
        P(next state | state), A. The row is where the chain comes from.
    emission : Emission
    states : list of K names, optional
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
        initial: ArrayLike,
        transition: ArrayLike | Transition,
        emission: Emission,
        states: Iterable[Hashable] | None = None,
        *,
        columns: Iterable[Hashable] | None = None,
    ) -> None:
        shape = as_numbers("initial", initial).shape
        if len(shape) != 1 or not shape[0]:
            raise ValueError(f"initial has shape {shape}; give one probability for each state")
        count = shape[0]
        if not isinstance(emission, Emission):
            example = "such as mk.Gaussian(means, variances=...), or use mk.fit to find one"
            raise ValueError(f"emission is {emission!r:.60}; give an Emission, {example}")
        if (emitting := getattr(emission, "n_states", count)) != count:
            raise ValueError(
                f"emission has {emitting} states, but initial has {count}; "
                "make the state the first axis of every parameter"
            )
        component = _as_component(transition, count)
        columns = getattr(emission, "columns", None) if columns is None else columns
        if columns is not None:
            columns = [columns] if isinstance(columns, str) else list(columns)
            columns = as_names("columns", columns, len(columns))
        self._set(
            _initial=ConstantInitial(as_distributions("initial", initial, shape)),
            _transition=component,
            _emission=emission_component(emission, count),
            n_states=count,
            states=as_names("states", range(count) if states is None else states, count),
            columns=columns,
        )

    def log_likelihood(self, data: Data) -> float:
        """log P(data), summed over the sequences with any weights; -inf if they are impossible."""
        return forward_backward.log_likelihood(self, data)

    def log_likelihoods(self, data: Data) -> Floats:
        """log P(sequence) for each, with shape (sequences,)."""
        return forward_backward.log_likelihoods(self, data)

    def row_log_likelihoods(self, data: Data) -> Floats:
        """log P(row | earlier rows of its sequence), with shape (rows,); 0 for a missing row."""
        return prediction.row_log_likelihoods(self, data)

    def forward(self, data: Data) -> Floats:
        """log α = log P(rows up to t, state at t), exact however small, with shape (rows, K)."""
        return forward_backward.logarithms(self, data, Job.LOG_ALPHA)

    def backward(self, data: Data) -> Floats:
        """log β = log P(rows after t | state at t), exact however small, with shape (rows, K)."""
        return forward_backward.logarithms(self, data, Job.LOG_BETA)

    def filter(self, data: Data, *, out: Out | None = None) -> Floats:
        """P(state at t | rows up to t), with shape (rows, K). It never looks ahead."""
        return forward_backward.beliefs(self, data, Job.FILTER, out)

    def smooth(self, data: Data, *, out: Out | None = None) -> Floats:
        """γ = P(state at t | all rows of the sequence), with shape (rows, K)."""
        return forward_backward.beliefs(self, data, Job.SMOOTH, out)

    def pairwise(self, data: Data) -> Floats:
        """ξ = P(state before, state at t | all rows) for each row but a sequence's first.

        The shape is (rows - sequences, K, K).
        """
        return forward_backward.pairwise(self, data)

    def expected_transitions(self, data: Data) -> Floats:
        """The expected number of transitions from each state to each, with shape (K, K)."""
        return forward_backward.expected_transitions(self, data)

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

    def viterbi(self, data: Data, *, out: Out | None = None) -> Path:
        """The most probable path. Ties go to the lowest state, from the last row back."""
        return viterbi.viterbi(self, data, out)

    def best_paths(self, data: Data, n: int) -> list[Path]:
        """The `n` most probable paths of one sequence, best first, or all if there are fewer."""
        return best_paths.best_paths(self, data, n)

    def sample_paths(self, data: Data, n: int, *, rng: Seed = None) -> Integers:
        """`n` independent draws from P(path | data), with shape (n, rows)."""
        return sampled_paths.sample_paths(self, data, n, rng)

    def path_log_probability(self, states: Any, data: Data | None = None) -> float:
        """log P(path), or log P(path, data). `states` holds numbers or names, one for each row."""
        return path_probability.path_log_probability(self, states, data)

    def forecast(self, data: Data, steps: int, *, covariates: Any = None) -> Forecast:
        """The distribution of each of the `steps` rows that follow each sequence.

        `covariates` are those of the rows to come, given as for `sample`.
        """
        return forecast.forecast(self, data, steps, covariates)

    def predict(self, data: Data) -> Forecast:
        """The distribution of each row, given the earlier rows of its sequence."""
        return prediction.predict(self, data)

    def residuals(self, data: Data) -> Floats:
        """Φ⁻¹(P(value ≤ x | earlier rows)), which is standard normal if the model is right.

        The shape is that of the data, with NaN where they are missing. A count takes the middle of
        its probability, and each of several columns is judged without the rest of its row.
        Angles count from half a turn before the mean direction that was forecast.
        """
        return residuals.residuals(self, data)

    def sample(
        self, n: int, *, covariates: Any = None, rng: Seed = None
    ) -> tuple[np.ndarray, Integers]:
        """Simulate one sequence of `n` rows. Returns the observations and the states.

        `covariates` is an (n, C) array, a data frame or a dict; a single row serves for all.
        """
        return simulate.sample(self, n, covariates, rng)

    def stationary(self, *, covariates: Any = None) -> Floats:
        """The long-run share of time in each state, with shape (K,).

        A `Transition` needs `covariates` to hold still at. Several rows give (rows, K).
        """
        return simulate.stationary(self, covariates)

    def time_to(self, states: Any, *, covariates: Any = None) -> Floats:
        """From each state, the expected number of rows until one of these is reached, shape (K,).

        `states` holds names or numbers. A `Transition` needs `covariates` to hold still at.
        """
        return passage.time_to(self, states, covariates)

    def mean_stays(self, *, covariates: Any = None) -> Floats:
        """The expected number of rows in a stay in each state, with shape (K,)."""
        return passage.mean_stays(self, covariates)

    def _repr_html_(self) -> str:
        """The chain as a table, and the rest as it prints."""
        names, varies = (
            [label(name) for name in self.states[:_SHOWN_STATES]],
            self._transition._varies,
        )
        rows = [["state", "initial", *(f"to {name}" for name in names if not varies)]]
        for k, name in enumerate(names):
            transitions = () if varies else self.transition[k, :_SHOWN_STATES]
            rows.append([name, *(f"{p:.4g}" for p in (self.initial[k], *transitions))])
        is_cut = self.n_states > len(names)
        lines = [f"The first {len(names)} of {self.n_states:,} states."] if is_cut else []
        lines += [repr(self.transition)] * varies + [repr(self.emission)]
        return html_table(rows) + html_lines(lines)

    def __repr__(self) -> str:
        fields = {"initial": self.initial, "transition": self.transition, "emission": self.emission}
        names = {
            "states": self.states != tuple(range(self.n_states)) and list(self.states),
            "columns": self.columns and list(self.columns),
        }
        shown = fields | {name: value for name, value in names.items() if value}
        return "HMM(\n" + "".join(f"    {name}={show(v)},\n" for name, v in shown.items()) + ")"


def _as_component(transition: ArrayLike | Transition, count: int) -> TransitionComponent:
    if not isinstance(transition, Transition):
        return ConstantTransition(as_distributions("transition", transition, (count, count)))
    own = as_count(
        f"{type(transition).__name__}.n_states", getattr(transition, "n_states", None), 1
    )
    if own != count:
        raise ValueError(f"transition has {own} states, but initial has {count}; make them agree")
    return transition_component(transition)
