"""Several components within each state."""

from typing import Any, ClassVar, Self

import numpy as np

from markovia import simplex
from markovia.checks import Floats, Integers, as_count, as_distributions, as_numbers, as_states
from markovia.components.parameter import Held
from markovia.components.public import Family, Statistics
from markovia.emissions.base import Emission
from markovia.emissions.combined import angles, kernels, nesting, seeding
from markovia.emissions.combined.combination import (
    Combination,
    begin,
    checked_part,
    densities_of,
    gathered,
    shares_of,
    statistics_of,
    told_apart,
)
from markovia.emissions.combined.independent import as_part
from markovia.emissions.compiled import Kernel
from markovia.emissions.gaussian import Gaussian
from markovia.engine.kernels.support import Support
from markovia.sequences import Sequences, as_sequences


class Mixture(Combination):
    """Each state draws a row from one of M components.

    The components' parameters can be read from the mixture with shape (K, M, ...), as in
    `mixture.means`, and `fixed` knows them by the same names.

    Parameters
    ----------
    weights : array, (K, M)
        P(component | state). Each row sums to one.
    components : Emission with K × M states
        Its state k × M + m is component m of state k. See also `Mixture.gaussian`.
    """

    parameters = ("weights", "components")
    weights: Floats
    _domains: ClassVar = {"weights": "simplex"}

    def __init__(self, weights: Any, components: Emission) -> None:
        weights = _as_weights(weights)
        part = checked_part("components", components, weights.size)
        self._adopt([part], weights=weights, n_states=len(weights))

    @classmethod
    def gaussian(
        cls, weights: Any, means: Any, variances: Any = None, covariances: Any = None
    ) -> Self:
        """A Gaussian mixture from arrays whose first two axes are (K, M).

        The other axes are as for `Gaussian`. `covariances` may also be one (D, D) matrix for all.
        """
        shape, flat = _as_weights(weights).shape, {}
        given = {"means": means, "variances": variances, "covariances": covariances}
        for name in (name for name, value in given.items() if value is not None):
            array = flat[name] = as_numbers(name, given[name])
            if name == "covariances" and array.ndim == 2:
                continue
            if array.shape[:2] != shape or (name == "covariances" and array.ndim != 4):
                wanted = f"({shape[0]}, {shape[1]}, {'D, D' if name == 'covariances' else '...'})"
                raise ValueError(f"{name} has shape {array.shape}; give it shape {wanted}")
            flat[name] = array.reshape(-1, *array.shape[2:])
        return cls(weights, Gaussian(**flat))  # type: ignore[arg-type]

    @property
    def components(self) -> Any:
        """All the components, as one emission."""
        return self._parts[0]

    @property
    def columns(self) -> Any:
        """The names of the columns, if the components have them."""
        return getattr(self.components, "columns", None)

    def __getattr__(self, name: str) -> Floats:
        return self._arranged(name, self._of_part(name))

    @classmethod
    def family(cls, family: Any = Gaussian, **options: Any) -> Family:
        """`family` is that of the components, and `n_components` their number in each state."""
        part = as_part(family)
        options = super().family(family=part, **options).options
        return Family(cls, options, getattr(part, "columns", None), part.covariates or ())

    @classmethod
    def start(
        cls, data: Sequences, n_states: int, *, family: Any = Gaussian, n_components: int = 2
    ) -> Self:
        size, rows = as_count("n_components", n_components, 1), len(data.values)
        if size > 1 and n_states * size > rows:
            problem = f"there would be {n_states * size:,} components for {rows:,} rows"
            raise ValueError(f"n_components is {size:,}, so {problem}; use fewer")
        part = begin(as_part(family), data, n_states * size)
        mixture = cls(np.full((n_states, size), 1 / size), part)
        return mixture if mixture._has_kernels else mixture._told_apart(data)

    def mean(self, covariates: Floats | None = None) -> Floats:
        means = np.asarray(self.components.mean(covariates))
        by_row = means.ndim == 3 or (covariates is not None and self._n_covariates)
        mixed = self._averaged(means) if by_row else self._averaged(means[None])[0]
        return angles.with_directions(self, mixed, covariates)

    def cdf(self, x: Any, covariates: Floats | None = None) -> Floats:
        return self._shares(self.components.cdf, x, covariates)

    def cdf_below(self, x: Any, covariates: Floats | None = None) -> Floats:
        return self._shares(self.components.cdf_below, x, covariates)

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        states, rng = as_states(states, self.n_states), np.random.default_rng(rng)
        chosen = simplex.draw(self.weights, states, rng.random(len(states)))
        return self.components.sample(states * self.weights.shape[1] + chosen, covariates, rng)

    def sort_keys(self) -> Floats:
        """The average of the components' keys."""
        return self._averaged(np.asarray(self.components.sort_keys())[None])[0]

    def reordered(self, order: Integers) -> Self:
        """Each state's components are put in increasing order too."""
        keys = np.reshape(self.components.sort_keys(), (*self.weights.shape, -1))
        places = np.arange(self.weights.size).reshape(self.weights.shape)
        places = np.take_along_axis(places, np.lexsort(keys.transpose(2, 0, 1)[::-1]), 1)[order]
        part = self.components.reordered(places.ravel())
        return self._with(weights=self.weights.ravel()[places], _parts=(part,), n_states=len(order))

    def _arranged(self, name: str, values: Floats) -> Floats:
        """With the first axis split into (K, M), unless the components share the value."""
        if name.endswith("covariances") and values.ndim == 2:
            values = np.broadcast_to(values, (self.weights.size, *values.shape))
        each = values.shape[:1] == (self.weights.size,)
        return values.reshape(*self.weights.shape, *values.shape[1:]) if each else values

    def _shares(self, cdf: Any, x: Any, covariates: Floats | None) -> Floats:
        shares = shares_of(cdf, self.components, as_sequences(x, covariates=covariates))
        return np.minimum(self._averaged(shares), 1)

    def _averaged(self, table: Floats) -> Floats:
        """From (rows, K × M, ...) to (rows, K, ...)."""
        grouped = table.reshape(len(table), *self.weights.shape, *table.shape[2:])
        return np.einsum("km,tkm...->tk...", self.weights, grouped)

    def _joint(self, data: Sequences) -> tuple[Floats, Any]:
        """log P(component, row | state), (rows, K, M), and which rows are not missing."""
        densities = densities_of(self.components, data, self.weights.size)
        return densities.reshape(-1, *self.weights.shape) + self._log_weights(), densities.any(1)

    def _log_weights(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.weights)

    def _plain_log_density(self, data: Sequences) -> Floats:
        joint, seen = self._joint(data)
        return np.where(seen[:, None], np.logaddexp.reduce(joint, 2), 0)

    def _plain_statistics(self, data: Sequences, weights: Floats) -> Statistics:
        joint, seen = self._joint(data)
        shares = np.exp(joint - np.maximum(np.logaddexp.reduce(joint, 2, keepdims=True), -1e308))
        shares = (shares * (weights * seen[:, None])[..., None]).reshape(len(seen), -1)
        return gathered(shares.sum(0), statistics_of(self.components, data, shares))

    def _reads(self, columns: int) -> Support | None:
        return self.components._reads(columns)

    def _encode(self, data: Sequences) -> np.ndarray:
        return self.components._encode(data)

    def _values_of(self, values: np.ndarray) -> list[np.ndarray]:
        return [values]

    @property
    def _n_own_sums(self) -> int:
        return self.weights.size

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        return kernels.mixture_densities, kernels.mixture_statistics, self._n_sums

    def _table(self) -> Floats:
        own = np.append(self.weights.shape, self._log_weights())
        return nesting.pack([(self.components, 0)], own, self.weights.size)

    def _own_m_step(self, counts: Floats) -> dict[str, Floats]:
        counts = counts.reshape(self.weights.shape) + self._pseudocount * (self.weights > 0)
        return {"weights": simplex.normalised(counts, self.weights)}

    def _own_log_prior(self) -> float:
        return simplex.log_prior(self.weights, self._pseudocount)

    def _started(self, values: np.ndarray, weights: Floats, held: Held, rng: Any) -> Self:
        part, size = self.components, self.weights.shape[1]
        shares = seeding.divided(part._features(values), weights, size, rng)
        own = {} if held.all("weights") else self._own_m_step(shares.sum(0))
        return self._with(_parts=(part._started(values, shares, *self._held(held), rng),), **own)

    def _told_apart(self, data: Sequences) -> Self:
        part = seeding.leaning(told_apart(self.components, data), data, *self.weights.shape)
        return self._with(_parts=(part,))

    def _combined_resultants(self, parts: list[dict[int, Any]]) -> dict[int, Any]:
        shape = self.weights.shape
        return {
            d: (self.weights * own.reshape(*own.shape[:-1], *shape)).sum(-1)
            for d, own in parts[0].items()
        }

    def _rows_of_parts(self, rows: Floats) -> Floats:
        return (rows[:, None] * self.weights).ravel()

    def _owners_of_parts(self) -> Integers:
        return np.arange(self.n_states).repeat(self.weights.shape[1])

    def _sort_variances(self) -> Floats | None:
        if (within := self.components._sort_variances()) is None:
            return None
        keys = np.asarray(self.components.sort_keys())
        if keys.shape != within.shape:
            return self._averaged(within[None])[0]
        between = (keys - self.sort_keys().repeat(self.weights.shape[1], 0)) ** 2
        return self._averaged((within + between)[None])[0]


def _as_weights(weights: Any) -> Floats:
    shape = as_numbers("weights", weights).shape
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"weights has shape {shape}; give it shape (states, components)")
    return as_distributions("weights", weights, shape)
