"""A chain of stays, as a transition component."""

import math
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia import simplex
from markovia.checks import Floats, Integers, as_count, as_distributions, as_numbers, require
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.components.reparameterisation import ExactScores, Reparameterisation
from markovia.emissions import Categorical, Emission, NegativeBinomial, as_family
from markovia.sequences import Sequences, as_sequences
from markovia.transitions.base import Transition
from markovia.transitions.component import TransitionComponent
from markovia.transitions.semi_markov import m_step
from markovia.transitions.semi_markov.durations import Durations, Table, as_durations
from markovia.transitions.stationary import any_stationary, start_counts

_DURATIONS = "durations."
_LONGEST_DEFAULT_TABLE = 1000
_STEP = 1e-4  # for derivatives


class StayCounts(NamedTuple):
    """Views of the statistics, which are one array with a row for each state."""

    moves: Floats  # (K, K) from one stay to the next
    starts: Floats  # (K,)
    lengths: Floats  # (3, K, any), to go with the three tables of the `Durations`

    @classmethod
    def of(cls, statistics: Floats) -> "StayCounts":
        states = len(statistics)
        lengths = statistics[:, states + 1 :].reshape(states, -1, 3).transpose(2, 0, 1)
        return cls(statistics[:, :states], statistics[:, states], lengths)

    def packed(self) -> Floats:
        """The inverse of `of`."""
        lengths = self.lengths.transpose(1, 2, 0).reshape(len(self.starts), -1)
        return np.column_stack([self.moves, self.starts, lengths])


class SemiMarkov(TransitionComponent, Transition):
    """The chain stays in a state for a time that is drawn on arrival, and then moves to another.

    A stay lasts one row plus a draw from `durations`. The last stay of a sequence is censored: it
    lasts at least to the last row.

    Parameters
    ----------
    transition : array, (K, K)
        P(next state | state that is left), with a zero diagonal. A state whose row is all zeros is
        never left.
    durations : Emission or array, (K, M)
        A family of counts, such as `mk.Poisson([10, 5])`; a `Gamma`, `Weibull`, `LogNormal` or
        `Exponential`, whose draw is rounded down; or the probabilities of lasting 1 to M rows.
    stationary : bool
        Whether a sequence starts at a random moment of its first stay, and not at its first row.
        A stationary fit sets it.

    Examples
    --------
    >>> import markovia as mk
    >>> stays = mk.SemiMarkov([[0, 1], [1, 0]], mk.Poisson([10, 5]))
    >>> mk.HMM([0.5, 0.5], stays, mk.Poisson([1, 6])).mean_stays().round(6).tolist()
    [11.0, 6.0]
    """

    parameters = ("transition",)
    transition: Floats
    stationary: bool
    _durations: Durations
    _is_tied = False  # whether the initial distribution is the long-run one
    _has_kernels = _has_stays = _varies = True
    _takes_counts = False

    def __init__(
        self, transition: ArrayLike, durations: Emission | ArrayLike, *, stationary: bool = False
    ) -> None:
        matrix = as_numbers("transition", transition)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
            raise ValueError(f"transition has shape {matrix.shape}; give it shape (K, K)")
        remedy = "the durations say how long a state lasts, so the diagonal must be zero"
        require("transition", matrix, (matrix == 0) | ~np.eye(len(matrix), dtype=bool), remedy)
        kept = np.diag(~matrix.any(1))
        matrix = as_distributions("transition", matrix + kept, matrix.shape) - kept
        if stationary not in (False, True):
            raise ValueError(f"stationary is {stationary!r}; give True or False")
        durations = as_durations(durations, len(matrix))  # type: ignore[assignment]
        self._set(transition=matrix, _durations=durations, n_states=len(matrix))
        self._set(stationary=bool(stationary))
        self._check_stationary()

    @classmethod
    def start(
        cls,
        data: Sequences,
        n_states: int,
        *,
        durations: Any = NegativeBinomial,
        longest: int | None = None,
        allowed: ArrayLike | None = None,
    ) -> Self:
        """`durations` is a family. For `Categorical`, a table, stays last up to `longest` rows.

        By default that is the length of the longest sequence.
        """
        moves = np.ones((n_states, n_states)) if allowed is None else np.array(allowed, np.float64)
        np.fill_diagonal(moves, 0)
        if not isinstance(durations, Emission):
            family, x = as_family(durations), np.array([1, 2, 4])
            if family.kind is Categorical and "symbols" not in family.options:
                x, longest = np.arange(_table_size(data, longest)), None
            durations = family.start(as_sequences(x), n_states)
        if longest is not None:
            raise ValueError(
                "longest is the size of a table; give it with durations=mk.Categorical"
            )
        return cls(moves / np.maximum(moves.sum(1, keepdims=True), 1), durations)

    @property
    def durations(self) -> Emission:
        """The distribution of the number of rows that a stay lasts after its first."""
        return self._durations.family

    def stay_probabilities(self, longest: int) -> Floats:
        """The probabilities that a stay lasts 1 to `longest` rows, with shape (K, longest)."""
        return np.exp(self._log_tables(as_count("longest", longest, 1))[0])

    def to_dict(self) -> dict[str, Any]:
        fields = {"transition": self.transition, "durations": self.durations}
        return fields | ({"stationary": True} if self.stationary else {})

    def reordered(self, order: Integers) -> Self:
        durations = self._durations.like(self.durations.reordered(order))
        return self._with(transition=self.transition[np.ix_(order, order)], _durations=durations)

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise ValueError(
            "this needs a transition matrix from row to row, but a SemiMarkov has none, as its "
            "moves depend on how long a stay has lasted; use a model with a plain transition"
        )

    log_matrices = statistics = updated = _log_matrices = _sums_at_rest = _refuse

    @property
    def _is_absorbing(self) -> np.ndarray:
        return np.logical_not(self.transition.any(1))

    @property
    def _mean_lengths(self) -> Floats:
        return np.where(self._is_absorbing, np.inf, self._durations.mean_lengths)

    @property
    def _weights(self) -> Floats:
        """The plain chain that has the same moves and mean stays, and so the same long run."""
        leaving = 1 / self._mean_lengths
        return self.transition * leaving[:, None] + np.diag(np.maximum(1 - leaving, 0))

    @property
    def _allowed(self) -> np.ndarray:
        return (self.transition > 0) | np.eye(self.n_states, dtype=bool)

    def _log_tables(self, size: int) -> Floats:
        """Those of the `Durations`, but with stays that never end in the absorbing states."""
        endless = np.array([-np.inf, 0, 0])[:, None, None]
        return np.where(self._is_absorbing[:, None], endless, self._durations.log_tables(size))

    def _draw_lengths(self, states: Integers, rng: np.random.Generator) -> Integers:
        return np.where(self._is_absorbing[states], 2**40, self._durations.draw(states, rng))

    def _walk(self, first: int, rows: int, rng: np.random.Generator) -> Integers:
        """So many states of one sequence, which starts in the `first`."""
        states, moves = np.array([first]), self.transition + np.diag(self._is_absorbing)
        lengths = self._draw_lengths(states, rng)
        if self.stationary:
            lasting = np.exp(self._log_tables(rows)[2, first])
            lengths[0] = np.count_nonzero(lasting >= rng.random() * lasting[0])
        while lengths.sum() < rows:
            more = simplex.walk(moves[None], states[-1], rng.random(len(states) + 16))
            states = np.append(states, more)
            lengths = np.append(lengths, self._draw_lengths(more, rng).clip(max=rows))
        return states.repeat(np.diff(lengths.cumsum().clip(max=rows), prepend=0))

    def _check_stationary(self) -> None:
        if self.stationary and self._is_absorbing.any():
            state = self._is_absorbing.argmax()
            remedy = "allow a move out of it, or give stationary=False"
            raise ValueError(
                f"state {state} is never left, so its stay has no random moment; {remedy}"
            )

    def _starting(self, stationary: bool | None) -> Self:
        if stationary is None:
            return self._with(_is_tied=False)
        under_way = stationary and self.n_states > 1
        changed = self._with(stationary=under_way, _is_tied=under_way)
        changed._check_stationary()
        return changed

    def _parameters(self) -> dict[str, Parameter]:
        found = {"transition": Parameter(self.transition, "simplex")}
        for name, parameter in self.durations._parameters().items():
            is_idle = np.broadcast_to(self._is_absorbing, parameter.values.shape[::-1]).T
            found[_DURATIONS + name] = parameter._replace(constant=parameter.constant | is_idle)
        return found

    def _attributes(self) -> dict[str, Floats]:
        return {name: parameter.values for name, parameter in self._parameters().items()}

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        durations, own = self._durations, _of_durations(values)
        if any((p.values != own[name]).any() for name, p in self.durations._parameters().items()):
            durations = durations.like(self.durations._with_parameters(own))
        return self._with(transition=values["transition"], _durations=durations)

    def _reordered(self, order: Integers) -> Self:
        return self.reordered(order)

    def _loosened(self, template: Self, share: float) -> Self:
        durations, other = self._durations, template._durations
        if isinstance(durations, Table) and isinstance(other, Table):
            durations = durations.like(durations.family._loosened(other.family, share))
        blend = (1 - share) * self.transition + share * template.transition
        return self._with(transition=blend, _durations=durations)

    def _from_matrix(self, matrix: Floats, weights: Floats, data: Sequences) -> Self:
        """Stays last as long as the runs of the likeliest state do, where it has any."""
        labels, states = weights.argmax(1), self.n_states
        runs = np.bincount(labels[np.diff(labels, prepend=-1) != 0], None, states)
        lengths = 1 / np.maximum(1 - matrix.diagonal(), 1 / len(labels))
        lengths = np.where(runs, np.bincount(labels, None, states) / np.maximum(runs, 1), lengths)
        moves = simplex.normalised(matrix * (self.transition > 0), self.transition)
        return self._with(transition=moves, _durations=self._durations.with_means(lengths))

    def _prior(self, counts: Floats, size: int) -> StayCounts:
        """A state's count of staying is spread over a table, or else over one row and two."""
        table, lengths = self._durations, np.zeros((3, self.n_states, max(size, 2)))
        if isinstance(table, Table):
            lengths = np.zeros((3, self.n_states, max(size, table.values.max() + 1)))
            each = counts.diagonal() * ~self._is_absorbing / len(table.values)
            lengths[0][:, table.values] = each[:, None] * (table.family.probabilities > 0)
        else:
            lengths[0, :, :2] = counts.diagonal()[:, None] / 2 * (self._log_tables(2)[0] > -np.inf)
        return StayCounts(counts * (self.transition > 0), np.zeros(self.n_states), lengths)

    def _with_counts(self, statistics: Floats, counts: Floats) -> Floats:
        total = self._prior(counts, StayCounts.of(statistics).lengths.shape[2]).packed()
        total[:, : statistics.shape[1]] += statistics
        return total

    def _log_prior(self, counts: Floats) -> float:
        prior = self._prior(counts, 1)
        total = float(np.vdot(prior.moves, simplex.logarithms(self.transition)))
        return total + (self._of_lengths(prior) if prior.lengths.any() else 0.0)

    def _of_lengths(self, counts: StayCounts) -> float:
        return m_step.objective(self._log_tables(counts.lengths.shape[2]), counts.lengths).sum()

    def _of_moves(self, counts: StayCounts) -> float:
        """The rest of the expected log-likelihood: that of the moves, and of the first stays."""
        total = float(np.vdot(counts.moves, simplex.logarithms(self.transition)))
        if self._is_tied:
            visits = any_stationary(self.transition)
            rates = visits / (visits @ self._mean_lengths)  # of arrivals, for each row
            total += float(counts.starts @ simplex.logarithms(rates))
        elif self.stationary:
            total -= float(counts.starts @ np.log(self._mean_lengths))
        return total

    def _m_step(self, statistics: Floats, held: Held = NOTHING_HELD) -> Self:
        """A first stay under way brings a term -log(mean), which its tangent bounds from below."""
        counts = StayCounts.of(statistics)
        better, penalty = self._with_best_moves(counts, held), np.zeros(self.n_states)
        if self._is_tied:
            visits = any_stationary(better.transition)
            penalty = counts.starts.sum() * visits / (visits @ self._mean_lengths)
        elif self.stationary:
            penalty = counts.starts / self._mean_lengths
        lengths = counts.lengths * ~self._is_absorbing[:, None]
        durations = m_step.improved(self._durations, lengths, penalty, Held(_of_durations(held)))
        return better._with(_durations=durations)

    def _with_best_moves(self, counts: StayCounts, held: Held) -> Self:
        """If the start is tied there is no closed form, and the step is halved until it gains."""
        old, moves = self.transition, counts.moves
        if np.count_nonzero(old, 1).max() < 2:
            return self
        if self._is_tied:
            surplus = counts.starts - counts.starts.sum() * any_stationary(self._weights)
            moves = moves + start_counts(old, surplus)
        mask = held.table("transition", old.shape)
        target = Parameter(old, "simplex").kept_in(simplex.normalised(moves, old), mask)
        if not self._is_tied:
            return self._with(transition=target)
        bar = self._of_moves(counts)
        for halvings in range(20):
            better = self._with(transition=old + math.ldexp(1, -halvings) * (target - old))
            if better._of_moves(counts) >= bar:
                return better
        return self

    def _exact_scores(self, free: dict[str, np.ndarray], values: np.ndarray) -> ExactScores:
        """By Fisher's identity, the gradient is that of the expected log-likelihood."""

        def gradient(near: SemiMarkov, statistics: Floats) -> Floats:
            counts = StayCounts.of(statistics)

            def value(offset: Floats) -> float:
                moved = near._with_parameters(coordinates.moved(offset))
                return moved._of_moves(counts) + moved._of_lengths(counts)

            coordinates = Reparameterisation(near._parameters(), free)
            steps = _STEP * np.eye(coordinates.size)
            rises = np.array([value(step) - value(-step) for step in steps])
            return rises / (2 * _STEP)

        origin = Reparameterisation(self._parameters(), free)
        return ExactScores(
            origin.size, lambda at: self._with_parameters(origin.moved(at)), gradient
        )


def _of_durations(named: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The entries that belong to the durations, under the family's own names."""
    return {n.removeprefix(_DURATIONS): v for n, v in named.items() if n.startswith(_DURATIONS)}


def _table_size(data: Sequences, longest: int | None) -> int:
    if longest is not None:
        return as_count("longest", longest, 1)
    if (rows := int(data.lengths.max())) > _LONGEST_DEFAULT_TABLE:
        remedy = "give longest=, the most rows that a stay may last"
        raise ValueError(f"a table of stays of up to {rows:,} rows is too large to learn; {remedy}")
    return rows
