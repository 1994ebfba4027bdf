"""Transitions in which each move has a score that is linear in covariates."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_list, as_names, as_numbers, frozen
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.components.public import Statistics
from markovia.components.reparameterisation import ExactScores
from markovia.display import show
from markovia.engine.component_kernels import CompiledKernels
from markovia.formulas import Design, PenalisedTerm
from markovia.sequences import Sequences
from markovia.sequences.coercion import count_rows_in, with_covariates
from markovia.transitions.base import Transition
from markovia.transitions.logit.columns import Columns
from markovia.transitions.logit.newton import Derivatives, Problem, Step
from markovia.transitions.logit.spread import Spread
from markovia.transitions.time_varying import TimeVaryingTransition, statistics_tile

_POWER = 16  # the root of a sum of such powers is just above the largest term, and sums add up


class LogLinearTransition(TimeVaryingTransition, Transition):
    """What log odds and log rates have in common: formulas, penalties and Newton's step.

    The intercepts are zero on the diagonal, and -inf for a forbidden move.
    """

    _levels: ClassVar[str] = "intercepts"  # the parameter that stands for them
    _has_kernels = True
    intercepts: Floats
    coefficients: Floats
    shared: Floats
    design: Design | None
    smoothness: dict[str, Floats]
    allowed: np.ndarray  # (K, K)
    free: np.ndarray  # the moves that have parameters: those that are allowed, but staying
    _columns: Columns
    _spread: Spread

    @property
    @abstractmethod
    def _compiled(self) -> CompiledKernels:
        """The kernels, whose rows begin with what `read` gives."""

    @abstractmethod
    def _moments(self, sums: Floats) -> Derivatives:
        """What the kernel's sums say."""

    def _adopt(
        self,
        levels: Floats,
        slopes: Floats,
        covariates: Any,
        design: Design | None,
        shared: ArrayLike,
        smoothness: Mapping[str, ArrayLike] | None,
    ) -> None:
        """Take valid intercepts and slopes, and check the constructor's other arguments."""
        allowed, moves = levels > -np.inf, ~np.eye(len(levels), dtype=bool)
        names = as_list(covariates)
        if design is not None and (names is not None or not isinstance(design, Design)):
            raise ValueError("design must be a markovia.formulas.Design, in place of covariates")
        named = None if names is None else as_names("covariates", names, slopes.shape[2])
        columns = Columns.of(design) if design else Columns.plain(named, slopes.shape[2])
        common = as_numbers("shared", shared)
        columns.check(slopes, common)
        self._set(
            intercepts=levels,
            coefficients=slopes,
            shared=common,
            covariates=design.covariates if design else named,
            design=design,
            smoothness=columns.checked_smoothness(smoothness or {}, len(levels)),
            allowed=allowed,
            free=allowed & moves,
            n_states=len(levels),
            _n_covariates=len(design.covariates) if design else slopes.shape[2],
            _columns=columns,
            _spread=Spread.within(np.zeros(columns.side - 1), np.ones(columns.side - 1)),
        )

    def statistics(self, covariates: Floats, weights: Floats) -> Statistics:
        rows = self._as_rows(covariates)
        matrices = np.exp(self._compiled.log_values(rows))
        tile = statistics_tile(np.asarray(weights, np.float64), matrices)
        powers = ((rows[:, : self._columns.side - 1] - self._spread.centre) ** _POWER).sum(0)
        return {"sums": self._compiled.sums(rows, tile), "powers": powers}

    def updated(self, statistics: Statistics) -> Self:
        spread = Spread.within(self._spread.centre, statistics["powers"] ** (1 / _POWER))
        return self._with_spread(spread)._m_step(statistics["sums"])

    def reordered(self, order: Integers) -> Self:
        """The transition whose state k is this one's state `order[k]`."""
        both, names = np.ix_(order, order), ("intercepts", "coefficients", "allowed", "free")
        smoothness = {term: frozen(weights[both]) for term, weights in self.smoothness.items()}
        return self._with(**{n: getattr(self, n)[both] for n in names}, smoothness=smoothness)

    def read(self, data: Sequences) -> Floats:
        """Each row's covariates; or a formula's columns but the intercept, and then any offset."""
        if self.design is None:
            return data.covariate_table(self.covariates, self._n_covariates)
        matrix = self.design.matrix(data)[:, int(self.design.has_intercept) :]
        offset = self.design.offset(data)
        return np.ascontiguousarray(matrix if offset is None else np.column_stack([matrix, offset]))

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(self._columns.names[place] for place in self._columns.own)

    @property
    def shared_terms(self) -> tuple[str, ...]:
        return tuple(self._columns.names[place] for place in self._columns.shared)

    def _as_rows(self, covariates: Any) -> Floats:
        count = self._n_covariates
        if self.design or isinstance(covariates, Mapping) or hasattr(covariates, "columns"):
            rows = count_rows_in(covariates, count) or 1
            return self.read(with_covariates(covariates, self.covariates or (), rows))
        table = as_numbers("covariates", covariates)
        if table.ndim > 2 or (table.shape[-1:] != (count,) and (count > 1 or table.ndim == 2)):
            raise ValueError(f"covariates has shape {table.shape}; give it shape (rows, {count})")
        return table.reshape(-1, count)

    def _kernels(self, data: Sequences) -> CompiledKernels:
        return self._compiled

    def _values(self) -> Step:
        """All coefficients, in the order of the columns. An offset has the shared coefficient 1."""
        return self._columns.joined(
            np.where(self.allowed, self.intercepts, 0), self.coefficients, self.shared, offset=1.0
        )

    def _central(self) -> Floats:
        """For each move, its score at the covariates' centre and then its slopes."""
        if self._memo is None:
            own, shared = self._values()
            table = own + shared * self.free[..., None]
            scores = table[..., 0] + table[..., 1:] @ self._spread.centre
            table[..., 0] = np.where(self.allowed, scores, -np.inf)
            self._set(_memo=table)
        return self._memo

    def _for_learning(self, data: Sequences) -> Self:
        rows = self.read(data)
        return self._with_spread(Spread.of(rows, data.typical(rows)))

    def _for_more_data(self, data: Sequences) -> Self:
        return self._with_spread(self._spread.including(self.read(data)))

    def _log_penalty(self) -> float:
        terms = self._penalised_terms().values()
        return sum(term.log_prior(getattr(self, term.parameter)) for term in terms)

    def _penalised_terms(self) -> dict[str, PenalisedTerm]:
        found = self._columns.penalised_terms(self.free, self.smoothness)
        return {name: term for name, _, _, term in found}

    def _with_smoothness(self, values: dict[str, float]) -> Self:
        smoothness = {term: weights.copy() for term, weights in self.smoothness.items()}
        for name, term, move, _ in self._columns.penalised_terms(self.free, self.smoothness):
            if name in values:
                smoothness[term][move or ...] = values[name]
        return self._with(smoothness={term: frozen(w) for term, w in smoothness.items()})

    def _problem(self, held: Mapping[str, np.ndarray]) -> Problem:
        moves = self.free
        free = self._columns.joined(
            moves & self._columns.has_intercepts & ~held.get(self._levels, np.False_),
            moves[..., None] & ~held.get("coefficients", np.False_),
            moves.any() & ~held.get("shared", np.False_),
            offset=False,
        )
        penalties = self._columns.penalty_matrices(self.smoothness, self.n_states)
        return Problem(moves, free, penalties, self._spread)

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        """One step that is sure to gain, whatever the covariates' units."""
        problem = self._problem(held)
        return self._changed(problem.change(problem.ascent(self._values(), self._moments(sums))))

    def _changed(self, change: Step) -> Self:
        return self._with(
            intercepts=self.intercepts + change.own[..., 0],
            coefficients=self.coefficients + change.own[..., self._columns.own],
            shared=self.shared + change.shared[self._columns.shared],
        )

    def _remarks(self, sums: Floats, held: Held) -> Iterator[str]:
        places = np.flatnonzero(self._problem(held).separating(self._values(), self._moments(sums)))
        if names := [self._columns.names[place] for place in places]:
            yield (
                f"the covariates separate the moves: {show(names)} can tell for certain whether "
                "some move is made, so those coefficients are very large and only their signs "
                "mean anything; merge rare levels, drop the term, or write it as re() or s()"
            )

    def _parameters(self) -> dict[str, Parameter]:
        columns, constant = self._columns, ~self.free
        scales = 1 / np.append(1, self._spread.scales)
        found = {
            self._levels: self._level_parameter(),
            "coefficients": Parameter(
                self.coefficients, "real", scales[columns.own], constant[..., None]
            ),
            "shared": Parameter(self.shared, "real", scales[columns.shared], bool(constant.all())),
        }
        if not columns.has_intercepts:
            del found[self._levels]
        return {name: parameter for name, parameter in found.items() if parameter.values.size}

    def _exact_scores(self, free: dict[str, np.ndarray], values: np.ndarray) -> ExactScores:
        """In coordinates that no offset, unit or correlation of the covariates makes awkward."""
        held = {name: ~mask for name, mask in free.items()}
        problem = self._problem(held)
        units = problem.units(len(values))
        edges = np.cumsum([0, *(basis.shape[1] for basis in units.values())])

        def moved(offset: Floats) -> LogLinearTransition:
            step = Step(*(np.zeros(mask.shape) for mask in problem.free))
            for (move, basis), own in zip(units.items(), np.split(offset, edges[1:]), strict=False):
                step.of(move)[:] = basis @ own
            return self._changed(problem.change(step))

        def gradient(near: LogLinearTransition, sums: Floats) -> Floats:
            found = problem.gradient(near._values(), self._moments(sums))
            return np.concatenate([[], *(found.of(move) @ basis for move, basis in units.items())])

        return ExactScores(int(edges[-1]), moved, gradient)

    def _encode(self, data: Sequences) -> Floats:
        return self.read(data)

    def _reordered(self, order: Integers) -> Self:
        return self.reordered(order)

    def _level_parameter(self) -> Parameter:
        return Parameter(np.where(self.allowed, self.intercepts, 0), "real", 1.0, ~self.free)

    def _with_spread(self, spread: Spread) -> Self:
        return self._with(_spread=spread)

    def _with_central(self, logs: Floats) -> Self:
        """With these scores at the covariates' centre, as far as the formula allows."""
        flat = self._with(
            intercepts=np.where(self.free & self._columns.has_intercepts, 0, self.intercepts),
            coefficients=np.zeros(self.coefficients.shape),
            shared=np.zeros(self.shared.shape),
        )
        wanted = np.where(self.free, logs - flat._central()[..., 0], 0)
        level = self._columns.constant(self._spread)
        shared = wanted[self.free].sum() / max(self.free.sum(), 1) * level.shared
        return flat._changed(Step(wanted[..., None] * level.own, shared))

    def _described_terms(self) -> str:
        """For `repr`."""
        details = f", covariates={list(self.covariates)}" if self.covariates else ""
        if self.design:
            details = f", shared={show(self.shared)}" if len(self.shared) else ""
            details += f", design={self.design}"
        return details
