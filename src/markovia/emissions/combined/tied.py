"""States that share what they emit."""

from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_states, require
from markovia.components.parameter import Held
from markovia.components.public import Family, Statistics
from markovia.emissions.base import Emission
from markovia.emissions.combined import kernels, nesting
from markovia.emissions.combined.combination import (
    Combination,
    begin,
    checked_part,
    count_states,
    densities_of,
    gathered,
    shares_of,
    statistics_of,
    told_apart,
)
from markovia.emissions.combined.independent import as_part
from markovia.emissions.compiled import Kernel
from markovia.engine.kernels.support import Support
from markovia.sequences import Sequences, as_sequences


class Tied(Combination):
    """State k emits as the emission's state `of_state[k]`, and learns together with its like.

    The parameters can be read from it, as in `tied.means`. They have a row for each state of the
    inner emission, and `fixed` and standard errors know them by the same names.

    Parameters
    ----------
    emission : Emission with E states
    of_state : list of K numbers from 0 to E - 1
    """

    parameters = ("emission", "of_state")
    of_state: Integers
    _n_inner: int

    def __init__(self, emission: Emission, of_state: ArrayLike) -> None:
        part, numbers = checked_part("emission", emission, None), _as_numbers(of_state)
        count = count_states(part) or int(numbers.max()) + 1
        require("of_state", numbers, numbers < count, f"the emission has only {count} states")
        self._adopt([part], of_state=numbers, n_states=len(numbers), _n_inner=count)

    @property
    def emission(self) -> Any:
        """The inner one."""
        return self._parts[0]

    @property
    def columns(self) -> tuple[Hashable, ...] | None:
        """The names of the columns, if the inner emission has them."""
        return getattr(self.emission, "columns", None)

    def __getattr__(self, name: str) -> Floats:
        return self._of_part(name)

    @classmethod
    def family(cls, family: Any, of_state: ArrayLike) -> Family:  # type: ignore[override]
        """For `fit`: an emission of this family, tied in this way."""
        part = as_part(family)
        options = {"family": part, "of_state": _as_numbers(of_state)}
        return Family(cls, options, getattr(part, "columns", None), part.covariates or ())

    @classmethod
    def start(
        cls, data: Sequences, n_states: int, *, family: Any = None, of_state: Any = None
    ) -> Self:
        if of_state is None or len(of_state) != n_states:
            remedy = f"give mk.Tied.family(family, of_state) a number for each of {n_states} states"
            raise ValueError(f"of_state is {of_state!r:.40}; {remedy}")
        return cls(begin(as_part(family), data, int(max(of_state)) + 1), of_state)

    def mean(self, covariates: Floats | None = None) -> Floats:
        means = np.asarray(self.emission.mean(covariates))
        by_row = means.ndim == 3 or (covariates is not None and bool(self._n_covariates))
        return means.take(self.of_state, int(by_row))

    def cdf(self, x: Any, covariates: Floats | None = None) -> Floats:
        return self._shares(self.emission.cdf, x, covariates)

    def cdf_below(self, x: Any, covariates: Floats | None = None) -> Floats:
        return self._shares(self.emission.cdf_below, x, covariates)

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        inner = self.of_state[as_states(states, self.n_states)]
        return self.emission.sample(inner, covariates, np.random.default_rng(rng))

    def sort_keys(self) -> Floats:
        """Those of the inner emission."""
        return np.asarray(self.emission.sort_keys())[self.of_state]

    def reordered(self, order: Integers) -> Self:
        """The inner states are put in the order in which they are first used."""
        of_state = self.of_state[order]
        inner = np.array([*dict.fromkeys([*of_state.tolist(), *range(self._n_inner)])])
        part = self.emission.reordered(inner)
        return self._with(of_state=inner.argsort()[of_state], _parts=(part,))

    def _shares(self, cdf: Callable[..., Floats], x: Any, covariates: Floats | None) -> Floats:
        return shares_of(cdf, self.emission, as_sequences(x, covariates=covariates))[
            :, self.of_state
        ]

    def _pooled(self, weights: Floats) -> Floats:
        """From a last axis for the K states to one for the inner emission's."""
        return weights @ np.eye(self._n_inner)[self.of_state]

    def _plain_log_density(self, data: Sequences) -> Floats:
        return densities_of(self.emission, data, self._n_inner)[:, self.of_state]

    def _plain_statistics(self, data: Sequences, weights: Floats) -> Statistics:
        return gathered(np.empty(0), statistics_of(self.emission, data, self._pooled(weights)))

    def _reads(self, columns: int) -> Support | None:
        return self.emission._reads(columns)

    def _encode(self, data: Sequences) -> np.ndarray:
        return self.emission._encode(data)

    def _values_of(self, values: np.ndarray) -> list[np.ndarray]:
        return [values]

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        return kernels.tied_densities, kernels.tied_statistics, self._n_sums

    def _table(self) -> Floats:
        own = np.append([self.n_states, self._n_inner], self.of_state).astype(np.float64)
        return nesting.pack([(self.emission, 0)], own, 0)

    def _clustering_features(self, values: np.ndarray, data: Sequences) -> Floats | None:
        return self.emission._clustering_features(values, data)

    def _started(self, values: np.ndarray, weights: Floats, held: Held, rng: Any) -> Self:
        part = self.emission._started(values, self._pooled(weights), *self._held(held), rng)
        return self._with(_parts=(part,))

    def _told_apart(self, data: Sequences) -> Self:
        return self._with(_parts=(told_apart(self.emission, data),))

    def _combined_resultants(self, parts: list[dict[int, Any]]) -> dict[int, Any]:
        return {column: own[self.of_state] for column, own in parts[0].items()}

    def _rows_of_parts(self, rows: Floats) -> Floats:
        return self._pooled(rows)

    def _owners_of_parts(self) -> Integers:
        return (self.of_state == np.arange(self._n_inner)[:, None]).argmax(1)

    def _sort_variances(self) -> Floats | None:
        variances = self.emission._sort_variances()
        return None if variances is None else variances[self.of_state]


def _as_numbers(of_state: ArrayLike) -> Integers:
    numbers = np.array(of_state)
    if numbers.ndim != 1 or not len(numbers) or numbers.dtype.kind not in "iu":
        raise ValueError(f"of_state is {of_state!r:.40}; give a whole number for each state")
    require("of_state", numbers, numbers >= 0, "the emission's states count from 0")
    return numbers.astype(np.int64)
