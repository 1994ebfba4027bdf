"""scikit-learn estimators with the names, arguments and attributes of hmmlearn 0.3.3."""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "markovia.estimators needs scikit-learn; run pip install scikit-learn"
    ) from error

from markovia.estimators.categorical import CategoricalHMM
from markovia.estimators.gaussian import GaussianHMM
from markovia.estimators.mixture import GMMHMM
from markovia.estimators.monitor import ConvergenceMonitor
from markovia.estimators.multinomial import MultinomialHMM
from markovia.estimators.poisson import PoissonHMM
from markovia.estimators.variational import VariationalCategoricalHMM, VariationalGaussianHMM

__all__ = [
    "GMMHMM",
    "CategoricalHMM",
    "ConvergenceMonitor",
    "GaussianHMM",
    "MultinomialHMM",
    "PoissonHMM",
    "VariationalCategoricalHMM",
    "VariationalGaussianHMM",
]
