"""What each state emits: one file a family."""

from markovia.emissions import standard
from markovia.emissions.base import Emission, Family
from markovia.emissions.categorical import Categorical
from markovia.emissions.gaussian import Gaussian
from markovia.emissions.standard import *  # noqa: F403

BUILT_IN: tuple[type[Emission], ...] = (
    Categorical,
    Gaussian,
    *(getattr(standard, name) for name in standard.__all__),
)

__all__ = ["Categorical", "Emission", "Family", "Gaussian"]
__all__ += standard.__all__


def as_family(family: object) -> Family:
    """What `fit` was asked for, in one form."""
    if isinstance(family, type) and issubclass(family, Emission):
        return family.family()
    if not isinstance(family, Family):
        example = "mk.Gaussian or mk.Gaussian.family(covariance='diagonal')"
        raise ValueError(f"family is {family!r}; give one such as {example}")
    return family
