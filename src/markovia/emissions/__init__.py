"""What each state emits: one file a family."""

from markovia.emissions.base import Emission, Family
from markovia.emissions.categorical import Categorical
from markovia.emissions.gaussian import Gaussian
from markovia.emissions.poisson import Poisson

BUILT_IN: tuple[type[Emission], ...] = (Categorical, Gaussian, Poisson)

__all__ = ["BUILT_IN", "Categorical", "Emission", "Family", "Gaussian", "Poisson"]
