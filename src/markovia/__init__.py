"""Hidden Markov models that are fast, exact and pleasant to use."""

from markovia.emissions import *  # noqa: F403
from markovia.errors import FitWarning, ImpossibleDataError
from markovia.files.models import load, save
from markovia.inference.viterbi import Path
from markovia.learning import Fit, baum_welch, fit
from markovia.model import HMM
from markovia.sequences import Sequences
from markovia.transitions import LogitTransition

__version__ = "0.1.0"

__all__ = [
    "HMM",
    "Fit",
    "FitWarning",
    "ImpossibleDataError",
    "LogitTransition",
    "Path",
    "Sequences",
    "baum_welch",
    "fit",
    "load",
    "save",
]
