"""The multinomial logit: its parameters, and how it reads covariates."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_list, as_numbers, frozen, require
from markovia.components.parameter import NOTHING_HELD
from markovia.components.public import Family
from markovia.display import show
from markovia.engine.component_kernels import CompiledKernels
from markovia.formulas import Design, covariates_in
from markovia.sequences import Sequences
from markovia.transitions.logit import kernels
from markovia.transitions.logit.columns import Columns
from markovia.transitions.logit.log_linear import LogLinearTransition
from markovia.transitions.logit.moments import Moments, sums_width


class LogitTransition(LogLinearTransition):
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
        levels = np.where(allowed, finite, -np.inf)
        moves = ~np.eye(len(levels), dtype=bool)
        remedy = "staying is the reference, so subtract the diagonal from its row"
        require("intercepts", levels, moves | (levels == 0), remedy)
        require("coefficients", slopes, moves[:, :, None] | (slopes == 0), remedy)
        self._adopt(levels, slopes, covariates, design, shared, smoothness)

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

    def __repr__(self) -> str:
        details = self._described_terms()
        return f"LogitTransition({show(self.intercepts)}, {show(self.coefficients)}{details})"

    def __init_subclass__(cls) -> None:
        methods = ("log_matrices", "statistics", "updated")
        cls._has_kernels = all(getattr(cls, m) is getattr(LogitTransition, m) for m in methods)

    @property
    def _n_columns(self) -> int:
        return self._columns.side - 1

    @property
    def _weights(self) -> Floats:
        return frozen(np.ascontiguousarray(self.allowed, np.float64))

    @property
    def _compiled(self) -> CompiledKernels:
        size, side = self.allowed.size, self._columns.side
        table = np.empty((size + 1, side))
        table[:-1] = self._central().reshape(size, side)
        table[-1, 0], table[-1, 1:] = self.n_states, self._spread.centre
        functions, width = (kernels.log_matrices, kernels.moments), sums_width(self.n_states, side)
        return CompiledKernels(*functions, frozen(table), size, width, kernels.matrices)

    def _central_logs(self) -> Floats:
        """The log matrix at the covariates' centre, with zero for a forbidden move."""
        scores = self._central()[..., 0]
        return np.where(self.allowed, scores - np.logaddexp.reduce(scores, 1)[:, None], 0)

    def _moments(self, sums: Floats) -> Moments:
        return Moments(sums, self.n_states, self._columns.side)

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

    def _from_matrix(self, matrix: Floats, weights: Floats, data: Sequences) -> Self:
        """With those odds at the covariates' centre, as far as the formula allows."""
        logs = np.log(np.where(self.allowed, matrix / matrix.diagonal()[:, None], 1))
        return self._with_central(logs)

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        intercepts = np.where(self.allowed, values.get("intercepts", self.intercepts), -np.inf)
        return self._with(**values | {"intercepts": intercepts})
