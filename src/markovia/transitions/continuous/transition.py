"""A transition in continuous time: its rates, and how it reads times and covariates."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, Self, final

import numpy as np
from numpy.typing import ArrayLike

from markovia import simplex
from markovia.checks import Floats, Integers, as_amount, as_numbers, check_memory, frozen, require
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.components.public import Family
from markovia.display import show
from markovia.engine.component_kernels import CompiledKernels
from markovia.formulas import Design, covariates_in
from markovia.sequences import Sequences, arrays
from markovia.sequences.coercion import count_rows_in
from markovia.sequences.times import are_dates, as_times, as_unit, in_units
from markovia.transitions.continuous import generator
from markovia.transitions.continuous.exact import Exact, as_mask, check_no_return
from markovia.transitions.continuous.moments import JumpMoments
from markovia.transitions.continuous.workspace import table_of_moves
from markovia.transitions.logit.columns import Columns
from markovia.transitions.logit.log_linear import LogLinearTransition
from markovia.transitions.logit.spread import Spread

_FEW_JUMPS = 1e-10  # a rate that is expected to make fewer stops falling
_MOST_LOG = 700.0


@final
class ContinuousTransition(LogLinearTransition):
    """The chain may jump at any moment, and the rows see it at the `time` of the `Sequences`.

    The matrix for an interval is exp(Q Δt). To fit one, see `family`.

    Parameters
    ----------
    rates : array, (K, K)
        Of the jumps from each state to each, where zero forbids one. The diagonal is zero, or minus
        the rest of its row. With covariates, these are the rates where all of them are zero.
    exact : list of states, or "all"
        The states, such as death, each of whose entries has a row at its very time. They go by the
        model's names, or else by number. A missing row, or one that repeats the state, is no entry.
    unit : timedelta or text such as "1d", optional
        What the rates are per, which is needed if the times are dates.
    coefficients : array, (K, K, C), optional
        Log hazard ratios. The covariates of the row that starts an interval hold throughout it.
    covariates, design, shared, smoothness : optional
        As in `LogitTransition`.

    Examples
    --------
    >>> import markovia as mk
    >>> chain = mk.ContinuousTransition([[0, 0.2, 0.1], [0, 0, 0.5], [0, 0, 0]])
    >>> chain.probabilities(2.0)[0].round(3).tolist()
    [0.549, 0.181, 0.27]
    """

    parameters = ("rates", "coefficients")
    exact: Exact
    unit: str | None
    _levels = "rates"  # whose logarithms are the intercepts
    _reads_time, _n_lags = True, 1
    _exact: np.ndarray  # (K,)
    _is_named = False  # whether `_exact` follows a model's names for the states yet
    _closes_exact = False  # whether the exact states are then to have no way out
    _needs_times = True  # or else rows without times are one unit apart
    _interval = 1.0  # the mean one in the data for learning
    _reachable: Floats
    _moves: Floats  # see `table_of_moves`

    def __init__(
        self,
        rates: ArrayLike,
        exact: Exact = (),
        *,
        unit: object = None,
        coefficients: ArrayLike | None = None,
        covariates: Any = None,
        design: Design | None = None,
        shared: ArrayLike = (),
        smoothness: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        jumps = generator.as_rates(rates)
        is_stay = np.eye(len(jumps), dtype=bool)
        none = np.empty((*jumps.shape, 0))
        slopes = as_numbers("coefficients", none if coefficients is None else coefficients)
        if slopes.ndim != 3 or slopes.shape[:2] != jumps.shape:
            remedy = f"give ({len(jumps)}, {len(jumps)}, covariates)"
            raise ValueError(f"coefficients has shape {slopes.shape}; {remedy}")
        require("coefficients", slopes, ~is_stay[..., None] | (slopes == 0), "a stay has none")
        self._adopt(simplex.log(jumps + is_stay), slopes, covariates, design, shared, smoothness)
        self._set(exact=exact, unit=as_unit(unit))
        self._set(**self._layout(np.zeros(len(jumps), bool)))

    @classmethod
    def family(  # type: ignore[override]
        cls, formula: str | None = None, *, exact: Exact = (), unit: object = None
    ) -> Family[Self]:
        """For `fit`, whose `topology` gives the allowed jumps.

        Without a topology, every jump is allowed but those out of the states that `exact` lists.

        Parameters
        ----------
        formula : str, optional
            For the logarithm of each rate, such as "~ sex + age".
        exact, unit : optional
            As in the class. With dates, the unit is a day by default.
        """
        options = {"formula": formula, "exact": exact, "unit": as_unit(unit)}
        return Family(cls, options, covariates=() if formula is None else covariates_in(formula))

    @classmethod
    def start(
        cls,
        data: Sequences,
        n_states: int,
        *,
        formula: str | None = None,
        exact: Exact = (),
        unit: str | None = None,
        allowed: Any = True,
    ) -> Self:
        """The transition with all `allowed` jumps alike, and about one for each interval."""
        if unit is None and data.time is not None and are_dates(data.time):
            unit = "1d"
        terms: dict[str, Any] = {}
        if formula is not None:
            columns = Columns.of(design := Design.learn(formula, data))
            slopes = np.zeros((n_states, n_states, len(columns.own)))
            terms = {"coefficients": slopes, "design": design, "shared": [0] * len(columns.shared)}
        jumps = allowed & ~np.eye(n_states, dtype=bool)
        flat = cls(jumps, exact, unit=unit, **terms)._with(_closes_exact=allowed is True)
        return flat._for_learning(data)._from_matrix(jumps / n_states, np.empty(0), data)

    @property
    def rates(self) -> Floats:
        """The generator Q, (K, K), whose rows sum to zero, where all covariates are zero."""
        return frozen(generator.with_diagonal(self._base_rates()))

    @property
    def hazard_ratios(self) -> Floats:
        """The factor on each rate for one more of each of the `terms`, with shape (K, K, C)."""
        return np.exp(self.coefficients)

    def rates_at(self, covariates: Any = None) -> Floats:
        """The generator at one row of covariates, (K, K). Several rows give (rows, K, K)."""
        found = generator.with_diagonal(self._jump_rates(self._regressors_of(covariates)))
        return found if self._are_several(covariates) else found[0]

    def probabilities(self, interval: ArrayLike, *, covariates: Any = None) -> Floats:
        """P(state after the interval | state now), with shape (K, K).

        Several intervals, or several rows of covariates, give (rows, K, K). An interval is a
        number of units, or a timedelta.
        """
        lengths, regressors = (
            self._as_lengths("interval", interval),
            self._regressors_of(covariates),
        )
        if lengths.ndim > 1 or len({lengths.size, len(regressors)} - {1}) > 1:
            remedy = "give one interval, or a flat list with one for each row of any covariates"
            raise ValueError(f"interval has shape {lengths.shape}; {remedy}")
        count = len(regressors) if lengths.size == 1 else lengths.size
        check_memory("the matrices", (count, *self.free.shape), "ask for fewer intervals")
        rows = np.zeros((count, self._n_columns))
        rows[:, :-2], rows[:, -2] = regressors, lengths
        found = np.exp(self._as_probabilities()._log_matrices_of(rows)).clip(max=1)
        return found if lengths.ndim or self._are_several(covariates) else found[0]

    def total_time(self, horizon: ArrayLike = math.inf, *, covariates: Any = None) -> Floats:
        """From each state now, the expected time in each before the horizon, with shape (K, K)."""
        rates = self._jump_rates(self._regressors_of(covariates))
        if len(rates) > 1:
            raise ValueError(f"covariates have {len(rates)} rows; give one")
        if isinstance(horizon, float) and horizon == math.inf:
            return generator.time_for_ever(rates[0])
        length = self._as_lengths("horizon", horizon).tolist()
        return generator.time_within(rates[0], as_amount("horizon", length))

    def log_matrices(self, covariates: Floats) -> Floats:
        """For rows that hold what `read` gives, and then the interval. See also `probabilities`.

        The entry into an exact state has a density.
        """
        return self._log_matrices_of(self._as_rows(covariates))

    def reordered(self, order: Integers) -> Self:
        """The transition whose state k is this one's state `order[k]`."""
        moved, mask = super().reordered(order), self._exact[order]
        exact = self.exact if (mask == self._exact).all() else mask.tolist()
        return moved._with(**moved._layout(mask), exact=exact)

    def to_dict(self) -> dict[str, Any]:
        """It has the logarithms of the rates, which cannot overflow however far zero lies."""
        exact = self._exact.tolist() if self._is_named else self.exact
        fields = {"log_rates": np.where(self.free, self.intercepts, -np.inf), "exact": exact}
        fields |= {"unit": self.unit, "coefficients": self.coefficients}
        if self.design is None:
            return fields | {"covariates": self.covariates}
        terms = {"shared": self.shared, "smoothness": self.smoothness}
        return fields | terms | {"design": self.design.to_dict()}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        fields = dict(fields)
        if "design" in fields:
            fields["design"] = Design.from_dict(fields["design"])
        logs = np.array(fields.pop("log_rates"), np.float64)  # in which None becomes NaN
        jumps = logs > -np.inf
        flat = cls(jumps, **fields)
        logs = as_numbers("log_rates", np.where(jumps, logs, 0))
        return flat._with(intercepts=flat.intercepts + logs)

    def __repr__(self) -> str:
        details = f", exact={self.exact!r}" if np.size(self.exact) else ""  # type: ignore[arg-type]
        details += f", unit={self.unit!r}" if self.unit else ""
        details += f", coefficients={show(self.coefficients)}" if self.coefficients.size else ""
        return f"ContinuousTransition({show(self.rates)}{details}{self._described_terms()})"

    def _layout(self, exact: np.ndarray) -> dict[str, np.ndarray]:
        """The attributes that follow from the allowed jumps, the exact states and the centre."""
        return {
            "_exact": exact,
            "_reachable": generator.closure(self.free).astype(np.float64),
            "_moves": table_of_moves(self.free, exact, self._spread.centre),
        }

    def _with_spread(self, spread: Spread) -> Self:
        return self._with(
            _spread=spread, _moves=table_of_moves(self.free, self._exact, spread.centre)
        )

    def _for_states(self, names: tuple[Hashable, ...]) -> Self:
        if self._is_named:
            return self
        exact, named = as_mask(self.exact, names), self._with(_is_named=True)
        if self._closes_exact and not exact.all():
            closed = self.free & exact[:, None]
            named = named._with(
                intercepts=np.where(closed, -np.inf, self.intercepts),
                allowed=self.allowed & ~closed,
                free=self.free & ~closed,
            )
        check_no_return(exact, named.free, names)
        listed = [name for name, is_exact in zip(names, exact, strict=True) if is_exact]
        return named._with(**named._layout(exact), exact="all" if exact.all() else listed)

    def _as_probabilities(self) -> Self:
        return self._with(**self._layout(np.zeros(self.n_states, bool)), _needs_times=False)

    @property
    def _has_densities(self) -> bool:
        return bool(self._exact.any())

    @property
    def _weights(self) -> Floats:
        return self._reachable

    @property
    def _allowed(self) -> np.ndarray:
        return self.allowed

    @property
    def _n_columns(self) -> int:
        return self._columns.side + 1

    def _encode(self, data: Sequences) -> Floats:
        if data.device != "cpu":
            raise ValueError("a ContinuousTransition runs on the CPU only; use data.to('cpu')")
        rows = np.zeros((len(data.values), self._n_columns))
        rows[:, :-2] = np.roll(self.read(data), 1, 0)
        rows[:, -2] = data.intervals(self.unit) if self._needs_times or data.time is not None else 1
        if self._has_densities:
            is_blank = arrays.is_missing(data.values).reshape(len(rows), -1).all(1)
            rows[:, -1] = ~is_blank | (data.known is not None and data.known < self.n_states)
        # Nothing leads into a first row. As a copy of the next, it breaks no run of equal rows.
        firsts = data.bounds[:-1]
        rows[firsts] = rows[np.minimum(firsts + 1, data.bounds[1:] - 1)]
        return rows

    def _as_rows(self, covariates: Any) -> Floats:
        table, width = as_numbers("covariates", covariates), self._n_columns - 1
        if table.ndim != 2 or table.shape[1] != width:
            remedy = f"give it shape (rows, {width}), with the interval in the last column"
            raise ValueError(f"covariates has shape {table.shape}; {remedy}")
        self._as_lengths("the interval", table[:, -1])
        return np.column_stack([table, np.ones(len(table))])

    def _as_lengths(self, name: str, given: ArrayLike) -> Floats:
        times = as_times(name, given)
        require(name, times, np.full(times.shape, times.dtype.kind != "M"), "give a length of time")
        lengths = in_units(times, self.unit)
        require(name, lengths, lengths >= 0, "it cannot be negative")
        return lengths

    def _regressors_of(self, covariates: Any) -> Floats:
        if not self._n_covariates:
            return np.empty((1, 0))
        if covariates is None:
            raise ValueError("the rates depend on covariates; give their values in covariates=")
        return super()._as_rows(covariates)

    def _are_several(self, covariates: Any) -> bool:
        return bool(self._n_covariates and count_rows_in(covariates, self._n_covariates))

    def _base_rates(self) -> Floats:
        return np.exp(self.intercepts.clip(-_MOST_LOG, _MOST_LOG)) * self.free

    def _jump_rates(self, regressors: Floats) -> Floats:
        """(rows, K, K), with zeros on the diagonal."""
        central, centred = self._central(), regressors - self._spread.centre
        scores = central[..., 0] + np.einsum("rc,ijc->rij", centred, central[..., 1:])
        return np.exp(scores.clip(max=_MOST_LOG)) * self.free

    def _per_unit_of_time(self, data: Sequences) -> Floats:
        return self._jump_rates(self.read(data))[0]

    def _log_matrices_of(self, rows: Floats) -> Floats:
        return self._compiled.log_values(rows).reshape(-1, *self.free.shape)

    @property
    def _compiled(self) -> CompiledKernels:
        is_plain = self._columns.side == 1 and not self.shared.size
        scores = self.intercepts[..., None] if is_plain else self._central()
        return generator.kernels_of(self._moves, scores[self.free])

    def _moments(self, sums: Floats) -> JumpMoments:
        return JumpMoments(sums, self.free, self._columns.side)

    def _for_learning(self, data: Sequences) -> Self:
        mean = data.intervals(self.unit).sum() / max(len(data.values) - len(data), 1)
        return super()._for_learning(data)._with(_interval=float(mean) or 1.0)

    def _from_matrix(self, matrix: Floats, weights: Floats, data: Sequences) -> Self:
        return self._with_central(np.log(np.where(self.free, matrix / self._interval, 1)))

    def _sums_at_rest(self, departures: Floats, data: Sequences) -> Floats:
        return LogLinearTransition._sums_at_rest(self._as_probabilities(), departures, data)

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        """Each rate becomes its jumps over the time in its source; then the slopes take a step."""
        moments = self._moments(sums)
        made, expected = moments.made[:, 0], moments.expected[:, 0, 0]
        is_free = self.free & self._columns.has_intercepts & ~held.get("rates", np.False_)
        factors = np.where(is_free[self.free], (made + _FEW_JUMPS) / (expected + _FEW_JUMPS), 1)
        intercepts = self.intercepts.copy()
        intercepts[self.free] += np.log(factors)
        scaled = self._with(intercepts=intercepts)
        if not (self.coefficients.size or self.shared.size):
            return scaled
        moments.expected *= factors[:, None, None]
        return LogLinearTransition._m_step(scaled, moments.sums, held)

    def _after_m_step(self, sums: Floats) -> Floats:
        """The new rates expect the jumps that were made, but for what the penalties hold back."""
        moments = self._moments(sums)
        made, expected = moments.made[:, 0], moments.expected[:, 0, 0]
        moments.expected *= ((made + _FEW_JUMPS) / (expected + _FEW_JUMPS))[:, None, None]
        better = self._m_step(sums) if self.smoothness else self
        pull = self._problem(NOTHING_HELD).penalty_gradient(better._values())
        moments.made[:] = moments.expected[:, 0] + pull[self.free]
        return moments.sums

    def _with_counts(self, statistics: Floats, counts: Floats) -> Floats:
        """Each count is a mean interval at the covariates' centre, which ends in that move."""
        moments = self._moments(statistics)
        moments.made[:, 0] += counts[self.free]
        moments.expected[:, 0, 0] += self._prior_terms(counts)[1]
        return moments.sums

    def _log_prior(self, counts: Floats) -> float:
        logs, expected = self._prior_terms(counts)
        return float(counts[self.free] @ logs - expected.sum())

    def _prior_terms(self, counts: Floats) -> tuple[Floats, Floats]:
        """For each jump, its log rate per mean interval, and how many the counts' time expects."""
        logs = self._central()[self.free, 0] + math.log(self._interval)
        return logs, np.exp(logs.clip(max=_MOST_LOG)) * counts.sum(1)[self.free.nonzero()[0]]

    def _level_parameter(self) -> Parameter:
        return Parameter(
            np.where(self.free, self._base_rates(), 1), "positive", constant=~self.free
        )

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        old = self._level_parameter().values
        changes = np.log(np.where(self.free, values.get("rates", old), 1)) - np.log(old)
        others = {name: value for name, value in values.items() if name != "rates"}
        return self._with(**others, intercepts=self.intercepts + changes)
