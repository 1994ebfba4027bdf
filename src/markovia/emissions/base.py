"""What an emission must provide, and what it may."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from markovia.checks import Floats, Integers
from markovia.components.public import Family, PublicComponent, Statistics
from markovia.sequences import Sequences


class Emission(PublicComponent, ABC):
    """The distribution of a row, given its state.

    Subclass it in plain NumPy, define the four abstract methods, and it works with every algorithm.
    They are called on blocks of rows in no particular order. `x` has the shape that the data had,
    (rows,) or (rows, columns). Rows that are wholly missing never appear in it; a missing entry is
    NaN. `covariates` has shape (rows, covariates), or is None.
    """

    _may_overshoot: bool = False  # whether its M-step can lose, and must then be shortened

    @classmethod
    def family(cls, **options: Any) -> Family:
        """The class with options, for `fit`.

        In a built-in family, a parameter's name takes a formula, as in `rates="~ dose"`.
        """
        from markovia.emissions.formula import GLM, forms  # which build on this module

        if options.keys() & set(forms.parameters_of(cls)):
            return GLM.family(cls, **options)
        return super().family(**options)

    @abstractmethod
    def log_density(self, x: Any, covariates: Floats | None = None) -> Floats:
        """log P(row | state), with shape (rows, K)."""

    @abstractmethod
    def statistics(self, x: Any, covariates: Floats | None, weights: Floats) -> Statistics:
        """What `updated` needs, given (rows, K) weights, as arrays that add up across blocks."""

    @abstractmethod
    def updated(self, statistics: Statistics) -> "Emission":
        """A new emission that makes the weighted rows more likely: the M-step."""

    @abstractmethod
    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        """One row for each of the states."""

    def mean(self, covariates: Floats | None = None) -> Floats:
        """Each state's expected row: (K,) or (K, D), with rows in front if covariates matter."""
        raise NotImplementedError(f"{type(self).__name__} has no mean")

    def cdf(self, x: Any, covariates: Floats | None = None) -> Floats:
        """P(value ≤ x | state), column by column: (rows, K) or (rows, K, D); NaN where x is."""
        raise NotImplementedError(f"{type(self).__name__} has no cdf")

    def cdf_below(self, x: Any, covariates: Floats | None = None) -> Floats:
        """P(value < x | state). Define it too where single values have a probability."""
        return self.cdf(x, covariates)

    def sort_keys(self) -> Floats:
        """A number, or a row of them, by which `fit` orders the states."""
        try:
            return self.mean()
        except NotImplementedError:
            return np.asarray(next(iter(self._listed("sort_keys").values())))

    def reordered(self, order: Integers) -> Self:
        """The emission whose state k is this one's state `order[k]`."""
        listed = self._listed("reordered")
        return type(self)(**{name: np.asarray(value)[order] for name, value in listed.items()})

    def _with_pseudocount(self, amount: float) -> Self:
        """See `EmissionComponent`. It reaches only the built-in parts of a combination."""
        return self

    def _log_prior(self) -> float:
        """What pseudocounts add to the objective that EM climbs."""
        return 0.0

    def _sort_variances(self) -> Floats | None:
        """Each state's variance, or a stand-in, for the first `sort_keys`: (K,) or (K, any)."""
        return None

    def _leaves_in(self, rows: Floats, data: Sequences) -> Iterator[Any]:
        """`EmissionComponent._leaves`, for a combination that has no kernels."""
        return iter(())
