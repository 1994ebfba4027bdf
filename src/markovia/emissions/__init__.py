"""What each state emits: one file a family."""

from markovia.components.public import Family
from markovia.emissions import standard
from markovia.emissions.base import Emission
from markovia.emissions.categorical import Categorical
from markovia.emissions.combined import Independent, Mixture, ZeroInflated
from markovia.emissions.combined import as_family as as_family
from markovia.emissions.gaussian import Gaussian
from markovia.emissions.regression import Autoregressive, Regression
from markovia.emissions.standard import *  # noqa: F403
from markovia.emissions.words import Words

BUILT_IN: tuple[type[Emission], ...] = (
    Autoregressive,
    Categorical,
    Gaussian,
    Independent,
    Mixture,
    Regression,
    Words,
    ZeroInflated,
    *(getattr(standard, name) for name in standard.__all__),
)

__all__ = [
    "Autoregressive",
    "Categorical",
    "Emission",
    "Family",
    "Gaussian",
    "Independent",
    "Mixture",
    "Regression",
    "Words",
    "ZeroInflated",
]
__all__ += standard.__all__
