"""The Gaussian family."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import (
    Floats,
    Integers,
    as_numbers,
    as_per_state,
    as_states,
    check_choice,
    require,
)
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.components.priors import (
    InverseGamma,
    InverseWishart,
    MultivariateNormal,
    Normal,
    ParameterPrior,
    Priors,
)
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.emissions.gaussian import conjugate, diagonal, full, matrices
from markovia.emissions.gaussian.floor import Floor
from markovia.emissions.m_step_kernel import MStepKernel
from markovia.engine.kernels.support import Support
from markovia.sequences import Data, Sequences, as_sequences
from markovia.sequences.checked import REALS

KINDS = ("full", "diagonal", "spherical", "tied")


class Gaussian(CompiledEmission):
    """Each state emits normally distributed rows.

    Parameters
    ----------
    means : array, (K,) or (K, D)
    variances : array, shaped like `means`, or (K,) for one variance across the columns
    covariances : array, (K, D, D), or (D, D) for one matrix across the states
        Give this or `variances`. Both can be read afterwards.
    covariance : {"full", "diagonal", "spherical", "tied"}, optional
        The structure that learning keeps, by default the one that the shapes imply. "tied" also
        suits values that are repeated for each state.
    """

    parameters = ("means", "variances")
    covariance: str
    _centres: Floats  # (K, D)
    _spreads: Floats  # (K, D) variances, or (K, D, D) covariances if columns may be correlated
    _floor: Floor
    _mean_shape: tuple[int, ...]
    _given: tuple[str, tuple[int, ...]]  # the name and shape that the spread came in

    def __init__(
        self,
        means: ArrayLike,
        variances: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        *,
        covariance: str | None = None,
    ) -> None:
        means = as_per_state("means", means)
        given = variances if covariances is None else covariances
        if given is None or (variances is not None and covariances is not None):
            raise ValueError("Gaussian takes variances or covariances; give exactly one of them")
        name = "variances" if covariances is None else "covariances"
        spread = as_numbers(name, given)
        k, d = len(means), means[0].size
        kinds = {(k, d, d): "full", (d, d): "tied"}
        if covariances is None:
            kinds = {(k,): "spherical", (k, d): "diagonal", means.shape: "diagonal"}
        if spread.shape not in kinds:
            shapes = " or ".join(map(str, kinds))
            raise ValueError(
                f"{name} has shape {spread.shape}; for means of shape {means.shape} give {shapes}"
            )
        if covariances is None:
            require(name, spread, spread >= 1e-300, "a variance must be positive")
            spreads = np.broadcast_to(spread.reshape(k, -1), (k, d))
        else:
            spreads = np.broadcast_to(checked_matrices(name, spread), (k, d, d))
            spreads = spreads[:, 0] if d == 1 else spreads
        kind = kinds[spread.shape]
        if covariance is not None and covariance != kind:
            check_choice("covariance", covariance, KINDS)
            can_tie = (spreads == spreads[0]).all() and (d == 1 or kind == "full")
            if not (can_tie if covariance == "tied" else d == 1):
                raise ValueError(
                    f"covariance is {covariance!r}, but these {name} are {kind}; leave it out"
                )
        self._set(
            covariance=covariance or kind,
            n_states=k,
            _centres=means.reshape(k, d),
            _spreads=np.ascontiguousarray(spreads),
            _floor=Floor.unknown(d),
            _mean_shape=means.shape,
            _given=(name, spread.shape),
        )

    @property
    def means(self) -> Floats:
        """Each state's mean, μ."""
        return self._centres.reshape(self._mean_shape)

    @property
    def variances(self) -> Floats:
        """The variances as given, or else the diagonals of the covariances."""
        if self._spreads.ndim == 3:
            return self._spreads.diagonal(0, 1, 2)
        name, given_shape = self._given
        shape = given_shape if name == "variances" else self._mean_shape
        return self._spreads[:, 0] if len(shape) == 1 else self._spreads

    @property
    def covariances(self) -> Floats:
        """The covariances, Σ, as given, or else (K, D, D) diagonal matrices."""
        stack = self._spreads
        if stack.ndim == 2:
            stack = stack[:, None] * np.eye(stack.shape[1])
        return stack[0] if self._given == ("covariances", stack.shape[1:]) else stack

    @classmethod
    def start(cls, data: Sequences, n_states: int, *, covariance: str = "full") -> Self:
        """`covariance` is "full", "diagonal", "spherical" or "tied"."""
        check_choice("covariance", covariance, KINDS)
        values = data.numbers()
        seen = np.maximum((values == values).sum(0), 1)
        centre = np.nansum(values, 0) / seen
        spread = np.nansum((values - centre) ** 2, 0) / seen
        floor = Floor.of(values, joint=False)
        centre = np.where(floor.constant, np.nan_to_num(np.fmax.reduce(values)), centre)
        spread = np.where(floor.constant, floor.variances, np.maximum(spread, floor.variances))
        means = np.tile(centre, (n_states, 1)).reshape(n_states, *data.values.shape[1:])
        if means.ndim == 1 or covariance == "spherical":
            return cls(means, np.full(n_states, spread.max()), covariance=covariance)
        if covariance == "diagonal":
            return cls(means, np.tile(spread, (n_states, 1)))
        stack = np.tile(np.diag(spread), (n_states, 1, 1))
        return cls(means, covariances=stack, covariance=covariance)

    def mean(self, covariates: Floats | None = None) -> Floats:
        return self.means

    def cdf(self, x: Data, covariates: Floats | None = None) -> Floats:
        from scipy.special import ndtr

        shares = ndtr((self._encode(as_sequences(x))[:, None] - self._centres) / self._scales())
        return shares.reshape(-1, *self._mean_shape)

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        states = as_states(states, self.n_states)
        rows = np.random.default_rng(rng).standard_normal((len(states), self._centres.shape[1]))
        if self._spreads.ndim == 2:
            rows *= np.sqrt(self._spreads)[states]
        else:
            for k, factor in enumerate(np.linalg.cholesky(self._spreads)):
                rows[states == k] = rows[states == k] @ factor.T
        return (rows + self._centres[states]).reshape(len(states), *self._mean_shape[1:])

    def reordered(self, order: Integers) -> Self:
        count, (name, shape) = len(order), self._given
        is_shared = name == "covariances" and len(shape) == 2
        return self._with(
            n_states=count,
            _centres=self._centres[order],
            _spreads=self._spreads[order],
            _mean_shape=(count, *self._mean_shape[1:]),
            _given=(name, shape if is_shared else (count, *shape[1:])),
        )

    def to_dict(self) -> dict[str, Any]:
        name, _ = self._given
        return {"means": self.means, name: getattr(self, name), "covariance": self.covariance}

    def _reads(self, columns: int) -> Support | None:
        return REALS if columns == self._centres.shape[1] else None

    def _encode(self, data: Sequences) -> np.ndarray:
        return data.numbers(self._centres.shape[1])

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        d = self._centres.shape[1]
        if self._spreads.ndim == 2:
            return diagonal.log_densities, diagonal.moments, 3 * d
        return full.log_densities, full.moments, (d + 1) * (d + 4)

    @property
    def _density_cycles(self) -> int:
        return self._spreads[0].size // 4 if self._spreads.ndim == 3 else 0

    def _table(self) -> Floats:
        build = diagonal.table if self._spreads.ndim == 2 else matrices.table
        return build(self._centres, self._spreads)

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        if self._spreads.ndim == 2:
            return super()._m_step(sums, held)
        sums = self._compiled.checked(sums).reshape(self.n_states, self._centres.shape[1] + 1, -1)
        return self._of_moments(sums, sums[:, 0, 0].copy(), held)

    def _is_conjugate(self, name: str, prior: ParameterPrior) -> bool:
        if isinstance(prior, MultivariateNormal):
            return self._spreads.ndim == 3
        return isinstance(prior, Normal if name == "means" else InverseGamma | InverseWishart)

    def _with_priors(self, statistics: Floats, priors: Priors, held: Held) -> Floats:
        change = conjugate.diagonal_sums if self._spreads.ndim == 2 else conjugate.full_sums
        of_spreads = priors.get("variances") or priors.get("covariances")
        is_held = held.table("means", self._centres.shape)
        return change(
            statistics, self._centres, self._spreads, is_held, priors.get("means"), of_spreads
        )

    def _of_moments(self, sums: Floats, rows: Floats, held: Held) -> Self:
        """The M-step for full covariances, each of which is an average over so many `rows`."""
        spreads = self._spreads
        tied = self.covariance == "tied"
        shifts = matrices.mean_shifts(sums)
        if "means" in held:
            matrices.hold_means(shifts, spreads, held["means"])
        if not held.all("covariances"):
            spreads = matrices.covariances_about(sums, shifts, rows, spreads, tied)
            spreads = self._floor.raise_covariances(spreads)
        return self._with(_centres=self._centres + shifts, _spreads=spreads)

    def _m_step_kernel(self, held: Held) -> MStepKernel | None:
        shape, floors = self._centres.shape, self._floor.variances
        if self._spreads.ndim == 2:
            pool = {"tied": 0, "spherical": 1}.get(self.covariance, -1)
            flags = held.table("means", shape), held.table("variances", shape)
            settings = diagonal.settings_for(floors, pool, *flags)
            return MStepKernel(
                diagonal.update, diagonal.complete, settings, diagonal.DOMAINS * shape[1]
            )
        if held or len(self._floor.redundant) or self._floor.constant.any():
            return None
        columns, settings = shape[1], np.append(floors, self.covariance == "tied")[None]
        domains = ("real",) * columns + (None,) * (1 + columns**2) + ("covariance",) * columns**2
        return MStepKernel(matrices.update, matrices.complete, settings, domains)

    def _parameters_in(self, table: Floats) -> dict[str, Floats]:
        if self._spreads.ndim == 2:
            return {"_centres": table[:, ::4].copy(), "_spreads": table[:, 3::4].copy()}
        columns = self._centres.shape[1]
        spreads = table[:, -(columns**2) :].copy().reshape(self._spreads.shape)
        return {"_centres": table[:, :columns].copy(), "_spreads": spreads}

    def _parameters(self) -> dict[str, Parameter]:
        constant = self._floor.constant
        means = Parameter(self.means, "real", self._scales().reshape(self._mean_shape), constant)
        spreads = self._spreads[:1] if self.covariance == "tied" else self._spreads
        if spreads.ndim == 3:
            pairs = constant | constant[:, None]
            return {"means": means, "covariances": Parameter(spreads, "covariance", constant=pairs)}
        if self.covariance == "spherical" or len(self._mean_shape) == 1:
            spreads, constant = spreads[:, 0], np.array([constant.all()])
        return {"means": means, "variances": Parameter(spreads, "positive", constant=constant)}

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        if "variances" in values:
            spreads = values["variances"].reshape(len(values["variances"]), -1)
            spreads = np.maximum(spreads, self._floor.variances, out=np.empty(self._spreads.shape))
        else:
            spreads = self._floor.raise_covariances(values["covariances"]) + 0 * self._spreads
        return self._with(_centres=values["means"].reshape(self._centres.shape), _spreads=spreads)

    def _column_variances(self) -> Floats:
        return self._spreads if self._spreads.ndim == 2 else self._spreads.diagonal(0, 1, 2)

    def _scales(self) -> Floats:
        return np.sqrt(self._column_variances())

    def _for_learning(self, values: np.ndarray) -> Self:
        floor = Floor.of(values, joint=self._spreads.ndim == 3)
        if self.covariance == "spherical":
            counted = ~floor.constant | floor.constant.all()
            lowest = floor.variances.min(where=counted, initial=np.inf)
            floor = floor._replace(variances=np.full_like(floor.variances, lowest))
        return self._with(_floor=floor.under(self._column_variances()))

    def _sort_variances(self) -> Floats:
        return self._column_variances().reshape(self._mean_shape)

    def _straightened(self, values: np.ndarray) -> Floats:
        return values

    def _narrow(self, rows: Floats) -> list[int]:
        """The collapsed states: those at the floor, or very narrow on only a few rows."""
        narrow = self._floor.touches(self._spreads)
        if min(rows.tolist()) < (handful := 4 + 2 * self._centres.shape[1]):
            pooled = np.tensordot(rows / rows.sum(), self._spreads, 1)
            if pooled.ndim == 1:
                narrowest = (self._spreads / pooled).min(1)
            else:
                whitener = matrices.whiteners(pooled[None])
                narrowest = np.linalg.eigvalsh(whitener @ self._spreads @ whitener.mT)[:, 0]
            narrow |= (rows < handful) & (narrowest < 1e-3)
        return narrow.nonzero()[0].tolist()

    def _z_scores(self, values: np.ndarray, state: int) -> Floats:
        """For correlated columns, a last one gives the direction in which the state is thinnest."""
        scales = self._scales()[state]
        scores = (values - self._centres[state]) / scales
        if self._spreads.ndim == 2:
            return scores
        sizes, axes = np.linalg.eigh(self._spreads[state] / scales / scales[:, None])
        return np.column_stack([scores, scores @ axes[:, 0] / np.sqrt(max(sizes[0], 1e-16))])

    def _resolutions(self) -> Floats:
        return self._floor.resolutions

    def _constants(self) -> dict[int, float]:
        return self._floor.constants()

    def _remarks(self, names: list[str]) -> list[str]:
        if not len(self._floor.redundant):
            return []
        parts = np.abs(self._floor.redundant / self._scales().max(0)).max(0)
        involved = " and ".join(names[d] for d in np.flatnonzero(parts > 1e-4 * parts.max()))
        return [f"{involved} are linearly dependent; leave one of them out"]


def checked_matrices(name: str, given: Floats) -> Floats:
    """One positive definite matrix or a stack of them, made exactly symmetric."""
    for k, matrix in enumerate(given.reshape(-1, *given.shape[-2:])):
        place = f"{name}[{k}]" if given.ndim == 3 else name
        scales = np.sqrt(np.abs(matrix.diagonal()))
        if (np.abs(matrix - matrix.T) > 1e-6 * np.outer(scales, scales)).any():
            raise ValueError(f"{place} is not symmetric; average it with its transpose")
        lowered = (matrix + matrix.T) / 2 - 1e-300 * np.eye(len(matrix))
        if not matrices.are_definite(lowered[None]):
            remedy = "add a little to its diagonal, or leave out a redundant column"
            raise ValueError(f"{place} is not positive definite; {remedy}")
    return (given + given.mT) / 2
