"""The regression family for several columns."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_numbers
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.emissions.compiled import Kernel
from markovia.emissions.gaussian.family import (
    checked_matrices,
)
from markovia.emissions.gaussian.matrices import whiteners
from markovia.emissions.regression import vector_kernels
from markovia.emissions.regression.family import Names, Regression, as_shared
from markovia.emissions.regression.least_squares import HELD, OWN, SHARED, joint_steps
from markovia.simplex import FAINTEST


class VectorRegression(Regression):
    """Each state emits intercepts + coefficients · covariates + correlated normal noise.

    `Regression` gives one for D columns. A row that is partly missing is scored on the rest.

    Parameters
    ----------
    intercepts : array, (K, D)
    coefficients : array, (K, D, C)
    covariances : array, (K, D, D), or (D, D) for one matrix that the states share
    covariates : list of C names, optional
        Without them, the data's covariates are taken as they stand.
    shared : list of "intercept", "coefficients" and "variance"
        What learning keeps equal across the states. The last stands for the whole covariance.
    """

    parameters = ("intercepts", "coefficients", "covariances")
    covariances: Floats

    def __init__(
        self,
        intercepts: ArrayLike,
        coefficients: ArrayLike,
        covariances: ArrayLike,
        *,
        covariates: Names = None,
        shared: Iterable[str] = (),
    ) -> None:
        intercepts = as_numbers("intercepts", intercepts)
        if intercepts.ndim != 2 or len(intercepts) < 1 or intercepts.shape[1] < 2:
            raise ValueError(
                f"intercepts has shape {intercepts.shape}; give one for each state, or for "
                "several columns a row for each state"
            )
        states, columns = intercepts.shape
        coefficients = as_numbers("coefficients", coefficients)
        if coefficients.shape[:-1] != intercepts.shape:
            raise ValueError(
                f"coefficients has shape {coefficients.shape}; for intercepts of shape "
                f"{intercepts.shape} give ({states}, {columns}, regressors)"
            )
        covariances, shape = as_numbers("covariances", covariances), (states, columns, columns)
        if covariances.shape not in (shape, shape[1:]):
            raise ValueError(
                f"covariances has shape {covariances.shape}; give it shape {shape} or {shape[1:]}"
            )
        shared = as_shared(shared)
        covariances = checked_matrices("covariances", covariances)
        if covariances.ndim == 2:
            covariances = np.tile(covariances, (states, 1, 1))
            shared = as_shared([*shared, "variance"])
        self._set(intercepts=intercepts, coefficients=coefficients, covariances=covariances)
        self._set(_n_columns=columns)
        self._finish(covariates, shared)

    @property
    def variances(self) -> Floats:  # type: ignore[override]
        """The diagonals of the covariances, with shape (K, D)."""
        return self.covariances.diagonal(0, 1, 2)

    @classmethod
    def _blank(cls, states: int, columns: int, count: int, **options: Any) -> Self:
        covariances = np.tile(np.eye(columns), (states, 1, 1))
        zeros = np.zeros((states, columns))
        return cls(zeros, np.zeros((states, columns, count)), covariances, **options)

    def _with_moments(self, means: Floats, variances: Floats) -> Self:
        covariances = np.tile(np.diag(variances), (self.n_states, 1, 1))
        return self._with(intercepts=np.tile(means, (self.n_states, 1)), covariances=covariances)

    @property
    def _slopes(self) -> Floats:
        return self.coefficients

    def _noise(self, states: Integers, rng: np.random.Generator) -> Floats:
        rows = rng.standard_normal((len(states), self._n_columns))
        for k, factor in enumerate(np.linalg.cholesky(self.covariances)):
            rows[states == k] = rows[states == k] @ factor.T
        return rows

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        width = vector_kernels.sums_width(*self.coefficients.shape[1:])
        return vector_kernels.log_densities, vector_kernels.moments, width

    def _table(self) -> Floats:
        parameters = self.intercepts, self.coefficients, self.covariances
        return vector_kernels.table(*parameters, self._design.centre)

    def _m_step_kernel(self, held: Held) -> None:
        return None

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        """New coefficients at the present covariances, and then new covariances."""
        sizes, roles = self.coefficients.shape[1:], self._roles(held)
        products = vector_kernels.products(self._compiled.checked(sums), *sizes)
        origin = self._design.centre
        if (roles[..., :1] > roles).any():  # the intercepts cannot follow whatever the slopes do
            shift = np.eye(products.shape[1])
            shift[1 : 1 + len(origin), 0] = origin
            products, origin = shift @ products @ shift.T, np.zeros_like(origin)
        steps = joint_steps(products, self.covariances, roles)
        return self._with(
            intercepts=self.intercepts + steps[..., 0] - steps[..., 1:] @ origin,
            coefficients=self.coefficients + steps[..., 1:],
            covariances=self.covariances
            if held.all("covariances")
            else self._covariances_after(steps, products),
        )

    def _roles(self, held: Held) -> Integers:
        """Whether each column's intercept and coefficients are own, shared or held."""
        states, columns, count = self.coefficients.shape
        roles = np.empty((states, columns, 1 + count), np.int64)
        for option, name, own in (
            ("intercept", "intercepts", roles[..., 0]),
            ("coefficients", "coefficients", roles[..., 1:]),
        ):
            role = SHARED if option in self.shared else OWN
            own[:] = np.where(held.get(name, False), HELD, role)
        return roles

    def _covariances_after(self, steps: Floats, products: Floats) -> Floats:
        """Those of the residuals that are left once the coefficients have taken these steps."""
        columns = self._n_columns
        identity = np.broadcast_to(np.eye(columns), self.covariances.shape)
        residuals = np.concatenate([-steps, identity], 2)
        squares = residuals @ products @ residuals.mT
        # If the mean moved far, the subtraction cancels and may leave only rounding error.
        squares += 2e-15 * products.shape[1] * identity * products[:, -columns:, -columns:]
        weights = products[:, :1, :1]
        if "variance" in self.shared:
            squares, weights = squares.sum(0), weights.sum(0)
        found = (squares + squares.mT) / (2 * np.maximum(weights, FAINTEST))
        found = np.where(weights > FAINTEST, found, self.covariances)
        return self._design.floor.raise_covariances(found)

    def _spread_parameter(self, states: slice) -> Parameter:
        constant = self._design.floor.constant
        pairs = constant | constant[:, None]
        return Parameter(self.covariances[states], "covariance", constant=pairs)

    def _floored(self, spreads: Floats) -> Floats:
        return self._design.floor.raise_covariances(spreads)

    def _narrow(self, rows: Floats) -> list[int]:
        whitener = whiteners(np.tensordot(rows / rows.sum(), self.covariances, 1)[None])
        narrow = np.linalg.eigvalsh(whitener @ self.covariances @ whitener.mT)[:, 0] < 1e-3
        few = rows < 4 + 2 * sum(self.coefficients.shape[1:])
        resting = self._design.floor.touches(self.covariances)
        return np.flatnonzero(resting | (narrow & few)).tolist()

    def _z_scores(self, values: np.ndarray, state: int) -> Floats:
        """A last column gives the direction in which the state is thinnest."""
        scores, scales = super()._z_scores(values, state), np.sqrt(self.variances[state])
        sizes, axes = np.linalg.eigh(self.covariances[state] / scales / scales[:, None])
        return np.column_stack([scores, scores @ axes[:, 0] / np.sqrt(max(sizes[0], 1e-16))])

    def _remarks(self, names: list[str]) -> list[str]:
        remarks, directions = super()._remarks(names), self._design.floor.redundant
        if len(directions):
            parts = np.abs(directions / np.sqrt(self.variances.max(0))).max(0)
            involved = " and ".join(names[d] for d in np.flatnonzero(parts > 1e-4 * parts.max()))
            remarks.append(f"{involved} are linearly dependent; leave one of them out")
        return remarks
