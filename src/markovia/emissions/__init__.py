"""What each state emits: one file a family."""

from markovia.components.public import Family
from markovia.emissions import combined, regression, standard
from markovia.emissions.base import Emission
from markovia.emissions.categorical import Categorical
from markovia.emissions.combined import *  # noqa: F403
from markovia.emissions.combined import as_family as as_family
from markovia.emissions.formula import GLM
from markovia.emissions.gaussian import Gaussian
from markovia.emissions.observed import Observed
from markovia.emissions.regression import *  # noqa: F403
from markovia.emissions.standard import *  # noqa: F403
from markovia.emissions.words import Words

BUILT_IN: tuple[type[Emission], ...] = (
    GLM,
    Categorical,
    Gaussian,
    Observed,
    Words,
    *(getattr(kind, name) for kind in (combined, regression, standard) for name in kind.__all__),
)

__all__ = ["GLM", "Categorical", "Emission", "Family", "Gaussian", "Observed", "Words"]
__all__ += combined.__all__
__all__ += regression.__all__
__all__ += standard.__all__
