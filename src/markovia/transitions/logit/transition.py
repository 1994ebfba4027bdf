"""The multinomial logit: its parameters, and how it reads covariates."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_list, as_names, as_numbers, frozen, require
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.components.public import Family, Statistics
from markovia.components.reparameterisation import ExactScores
from markovia.display import show
from markovia.engine.component_kernels import CompiledKernels
from markovia.formulas import Design, PenalisedTerm, covariates_in
from markovia.sequences import Sequences
from markovia.sequences.coercion import count_rows_in, with_covariates
from markovia.transitions.base import Transition
from markovia.transitions.logit import kernels
from markovia.transitions.logit.columns import Columns
from markovia.transitions.logit.moments import Moments, sums_width
from markovia.transitions.logit.newton import Problem, Step
from markovia.transitions.logit.spread import Spread
from markovia.transitions.time_varying import TimeVaryingTransition, statistics_tile

_POWER = 16  # the root of a sum of such powers is just above the largest term, and sums add up


class LogitTransition(TimeVaryingTransition, Transition):
    """The log odds of moving from i to j, as against staying, are linear in the covariates.

    The covariates of row t drive the move into row t. To fit one, see `family`.

    Parameters
    ----------
    intercepts : array, (K, K)
        Zero on the diagonal, and -inf for a forbidden move.
    coefficients : array, (K, K, C)
        Zero on the diagonal.
    covariates : list of C names, optional
    design : Design, optional
        In place of `covariates`, a formula. C then counts its columns, without the intercept and
        those that are shared.
    shared : array, (S,), optional
        The coefficients of the formula's shared() columns, which hold for all moves.
    smoothness : dict, optional
        For each s() and re() term, the weight of its penalty: a number, or one for each move.

    Attributes
    ----------
    terms, shared_terms : tuple of str
        What the last axes of `coefficients` and of `shared` stand for.
    smoothness : dict of ndarray, (K, K)
        For re(), one over the variance of the random effects.
    """

    parameters = ("intercepts", "coefficients")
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

    def __init__(
        self,
        intercepts: ArrayLike,
        coefficients: ArrayLike,
        covariates: Any = None,
        *,
        design: Design | None = None,
        shared: ArrayLike = (),
        smoothness: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        slopes = as_numbers("coefficients", coefficients)
        is_cube = slopes.ndim == 3 and slopes.shape[0] == slopes.shape[1] > 0
        if not is_cube or not (slopes.size or design):
            raise ValueError(
                f"coefficients has shape {slopes.shape}; give (states, states, covariates)"
            )
        allowed = np.asarray(intercepts, object) != -np.inf
        if np.shape(allowed) != slopes.shape[:2]:
            raise ValueError(f"intercepts has shape {np.shape(allowed)}; give {slopes.shape[:2]}")
        finite = as_numbers("intercepts", np.where(allowed, intercepts, 0))
        levels, names = np.where(allowed, finite, -np.inf), as_list(covariates)
        moves = ~np.eye(len(levels), dtype=bool)
        remedy = "staying is the reference, so subtract the diagonal from its row"
        require("intercepts", levels, moves | (levels == 0), remedy)
        require("coefficients", slopes, moves[:, :, None] | (slopes == 0), remedy)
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

    @classmethod
    def family(cls, formula: str | None = None, *, covariates: Any = None) -> Family[Self]:  # type: ignore[override]
        """For `fit`: a logit in a formula, in some covariates, or else in all that the data have.

        Examples
        --------
        >>> import markovia as mk
        >>> mk.LogitTransition.family("~ slope + I(slope**2) + habitat").covariates
        ('slope', 'habitat')
        """
        if formula is None:
            return Family(cls, {"covariates": as_list(covariates)})
        if covariates is not None:
            raise ValueError("a formula names its own covariates; leave covariates out")
        return Family(cls, {"formula": formula}, covariates=covariates_in(formula))

    @classmethod
    def start(
        cls,
        data: Sequences,
        n_states: int,
        *,
        formula: str | None = None,
        covariates: Any = None,
        allowed: Any = True,
    ) -> Self:
        """The transition with all `allowed` moves alike."""
        intercepts = np.where(allowed, np.zeros((n_states, n_states)), -np.inf)
        if intercepts.diagonal().any():
            raise ValueError(
                "topology forbids staying, which is the reference of a logit; allow it"
            )
        if formula is not None:
            columns = Columns.of(design := Design.learn(formula, data))
            slopes = np.zeros((n_states, n_states, len(columns.own)))
            return cls(intercepts, slopes, design=design, shared=np.zeros(len(columns.shared)))
        if data.covariates is None:
            raise ValueError(
                "transition needs covariates; pass them as mk.Sequences(..., covariates=...)"
            )
        names = covariates or data.covariate_names
        count = len(names) if names else data.covariates.shape[1]
        return cls(intercepts, np.zeros((n_states, n_states, count)), names)

    def log_matrices(self, covariates: Any) -> Floats:
        """The logarithms of `matrices`, exact however small.

        A transition whose covariates have names also takes a dict or a data frame.
        """
        logs = self._compiled.log_values(self._as_rows(covariates))
        return logs.reshape(-1, *self.allowed.shape)

    def statistics(self, covariates: Floats, weights: Floats) -> Statistics:
        rows = self._as_rows(covariates)
        matrices = np.exp(self._compiled.log_values(rows))
        tile = statistics_tile(np.asarray(weights, np.float64), matrices)
        powers = ((rows - self._spread.centre) ** _POWER).sum(0)
        return {"sums": self._compiled.sums(rows, tile), "powers": powers}

    def updated(self, statistics: Statistics) -> Self:
        spread = Spread.within(self._spread.centre, statistics["powers"] ** (1 / _POWER))
        return self._with(_spread=spread)._m_step(statistics["sums"])

    def reordered(self, order: Integers) -> Self:
        """The transition whose state k is this one's state `order[k]`."""
        both, names = np.ix_(order, order), (*self.parameters, "allowed", "free")
        smoothness = {term: frozen(weights[both]) for term, weights in self.smoothness.items()}
        return self._with(**{n: getattr(self, n)[both] for n in names}, smoothness=smoothness)

    def read(self, data: Sequences) -> Floats:
        """Each row's covariates; or a formula's columns but the intercept, and then any offset."""
        if self.design is None:
            return data.covariate_table(self.covariates, self._n_covariates)
        matrix = self.design.matrix(data)[:, int(self.design.has_intercept) :]
        offset = self.design.offset(data)
        return np.ascontiguousarray(matrix if offset is None else np.column_stack([matrix, offset]))

    def to_dict(self) -> dict[str, Any]:
        if self.design is None:
            return super().to_dict() | {"covariates": self.covariates}
        fields = {"shared": self.shared, "smoothness": self.smoothness}
        return super().to_dict() | fields | {"design": self.design.to_dict()}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        if "design" in fields:
            fields = fields | {"design": Design.from_dict(fields["design"])}
        return super().from_dict(fields)

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(self._columns.names[place] for place in self._columns.own)

    @property
    def shared_terms(self) -> tuple[str, ...]:
        return tuple(self._columns.names[place] for place in self._columns.shared)

    def __repr__(self) -> str:
        details = f", covariates={list(self.covariates)}" if self.covariates else ""
        if self.design:
            details = f", shared={show(self.shared)}" if len(self.shared) else ""
            details += f", design={self.design}"
        return f"LogitTransition({show(self.intercepts)}, {show(self.coefficients)}{details})"

    def __init_subclass__(cls) -> None:
        methods = ("log_matrices", "statistics", "updated")
        cls._has_kernels = all(getattr(cls, m) is getattr(LogitTransition, m) for m in methods)

    _encode, _reordered = read, reordered

    def _as_rows(self, covariates: Any) -> Floats:
        count = self._n_covariates
        if self.design or isinstance(covariates, Mapping) or hasattr(covariates, "columns"):
            rows = count_rows_in(covariates, count) or 1
            return self.read(with_covariates(covariates, self.covariates or (), rows))
        table = as_numbers("covariates", covariates)
        if table.ndim > 2 or (table.shape[-1:] != (count,) and (count > 1 or table.ndim == 2)):
            raise ValueError(f"covariates has shape {table.shape}; give it shape (rows, {count})")
        return table.reshape(-1, count)

    @property
    def _n_columns(self) -> int:
        return self._columns.side - 1

    @property
    def _weights(self) -> Floats:
        return frozen(np.ascontiguousarray(self.allowed, np.float64))

    def _kernels(self, data: Sequences) -> CompiledKernels:
        return self._compiled

    @property
    def _compiled(self) -> CompiledKernels:
        size, side = self.allowed.size, self._columns.side
        table = np.empty((size + 1, side))
        table[:-1] = self._central().reshape(size, side)
        table[-1, 0], table[-1, 1:] = self.n_states, self._spread.centre
        functions, width = (kernels.log_matrices, kernels.moments), sums_width(self.n_states, side)
        return CompiledKernels(*functions, frozen(table), size, width, kernels.matrices)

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

    def _central_logs(self) -> Floats:
        """The log matrix at the covariates' centre, with zero for a forbidden move."""
        scores = self._central()[..., 0]
        return np.where(self.allowed, scores - np.logaddexp.reduce(scores, 1)[:, None], 0)

    def _moments(self, sums: Floats) -> Moments:
        return Moments(sums, self.n_states, self._columns.side)

    def _for_learning(self, data: Sequences) -> Self:
        rows = self.read(data)
        return self._with(_spread=Spread.of(rows, data.typical(rows)))

    def _for_more_data(self, data: Sequences) -> Self:
        return self._with(_spread=self._spread.including(self.read(data)))

    def _after_m_step(self, sums: Floats) -> Floats:
        """The curvature is left, and no gradient but that which balances the penalties."""
        moments = self._moments(sums.copy())
        better = self._m_step(sums) if self.smoothness else self
        moments.gradient[:] = self._problem(NOTHING_HELD).penalty_gradient(better._values())
        return moments.sums

    def _with_counts(self, statistics: Floats, counts: Floats) -> Floats:
        """They count as made at the covariates' centre."""
        moments = self._moments(statistics.copy())
        moments.add_at_centre(counts, np.exp(self._central_logs()) * self.allowed)
        return moments.sums

    def _log_prior(self, counts: Floats) -> float:
        return float(np.vdot(counts, self._central_logs()))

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

    def _from_matrix(self, matrix: Floats, weights: Floats, data: Sequences) -> Self:
        """With those odds at the covariates' centre, as far as the formula allows."""
        logs = np.log(np.where(self.allowed, matrix / matrix.diagonal()[:, None], 1))
        zeros = {name: np.zeros(p.values.shape) for name, p in self._parameters().items()}
        flat = self._with_parameters(zeros)
        wanted = np.where(self.free, logs - flat._central()[..., 0], 0)
        level = self._columns.constant(self._spread)
        shared = wanted[self.free].sum() / max(self.free.sum(), 1) * level.shared
        return flat._changed(Step(wanted[..., None] * level.own, shared))

    def _problem(self, held: Mapping[str, np.ndarray]) -> Problem:
        moves = self.free
        free = self._columns.joined(
            moves & self._columns.has_intercepts & ~held.get("intercepts", np.False_),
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
        intercepts = np.where(self.allowed, self.intercepts, 0)
        found = {
            "intercepts": Parameter(intercepts, "real", 1.0, constant),
            "coefficients": Parameter(
                self.coefficients, "real", scales[columns.own], constant[..., None]
            ),
            "shared": Parameter(self.shared, "real", scales[columns.shared], bool(constant.all())),
        }
        if not columns.has_intercepts:
            del found["intercepts"]
        return {name: parameter for name, parameter in found.items() if parameter.values.size}

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        intercepts = np.where(self.allowed, values.get("intercepts", self.intercepts), -np.inf)
        return self._with(**values | {"intercepts": intercepts})

    def _exact_scores(self, free: dict[str, np.ndarray], values: np.ndarray) -> ExactScores:
        """In coordinates that no offset, unit or correlation of the covariates makes awkward."""
        held = {name: ~mask for name, mask in free.items()}
        problem = self._problem(held)
        units = problem.units(len(values))
        edges = np.cumsum([0, *(basis.shape[1] for basis in units.values())])

        def moved(offset: Floats) -> LogitTransition:
            step = Step(*(np.zeros(mask.shape) for mask in problem.free))
            for (move, basis), own in zip(units.items(), np.split(offset, edges[1:]), strict=False):
                step.of(move)[:] = basis @ own
            return self._changed(problem.change(step))

        def gradient(near: LogitTransition, sums: Floats) -> Floats:
            found = problem.gradient(near._values(), self._moments(sums))
            return np.concatenate([[], *(found.of(move) @ basis for move, basis in units.items())])

        return ExactScores(int(edges[-1]), moved, gradient)
