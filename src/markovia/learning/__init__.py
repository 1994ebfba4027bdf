"""Estimating a model from data."""

from markovia.learning.backtest import Backtest, backtest
from markovia.learning.baum_welch import baum_welch
from markovia.learning.bayes.posterior import Posterior
from markovia.learning.bayes.sampler import sample_posterior
from markovia.learning.clusters import Clusters
from markovia.learning.each import fit_each
from markovia.learning.fit import fit
from markovia.learning.result import Fit
from markovia.learning.selection import Selection, select

__all__ = [
    "Backtest",
    "Clusters",
    "Fit",
    "Posterior",
    "Selection",
    "backtest",
    "baum_welch",
    "fit",
    "fit_each",
    "sample_posterior",
    "select",
]
