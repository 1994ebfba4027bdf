"""Hidden Markov models that are fast, exact and pleasant to use."""

from importlib import import_module
from types import ModuleType

from markovia import emissions, streaming
from markovia.emissions import *  # noqa: F403
from markovia.errors import FitWarning, ImpossibleDataError
from markovia.inference.forecast import Forecast
from markovia.inference.viterbi import Path
from markovia.initial.logit import LogitInitial
from markovia.joining import concatenate, mix
from markovia.learning import (
    Backtest,
    Clusters,
    Fit,
    Posterior,
    Selection,
    backtest,
    baum_welch,
    fit,
    fit_each,
    sample_posterior,
    select,
)
from markovia.model import HMM
from markovia.sequences import Sequences
from markovia.storage import load, save
from markovia.streaming import *  # noqa: F403
from markovia.transitions import ContinuousTransition, LogitTransition, SemiMarkov, Transition

__version__ = "0.1.0"

__all__ = [
    "HMM",
    "Backtest",
    "Clusters",
    "ContinuousTransition",
    "Fit",
    "FitWarning",
    "Forecast",
    "ImpossibleDataError",
    "LogitInitial",
    "LogitTransition",
    "Path",
    "Posterior",
    "Selection",
    "SemiMarkov",
    "Sequences",
    "Transition",
    "backtest",
    "baum_welch",
    "concatenate",
    "fit",
    "fit_each",
    "load",
    "mix",
    "sample_posterior",
    "save",
    "select",
]
__all__ += emissions.__all__
__all__ += streaming.__all__

# Some need optional packages, and none should slow down `import markovia`.
_LAZY = (
    *("distributed", "estimators", "functional", "plot", "testing", "tracks"),
    *("hybrid_control", "rbf", "switching"),
)


def __getattr__(name: str) -> ModuleType:
    if name not in _LAZY:
        raise AttributeError(f"module 'markovia' has no attribute {name!r}")
    return import_module(f"markovia.{name}")
