"""Estimating a model from data."""

from markovia.learning.baum_welch import baum_welch
from markovia.learning.fit import fit
from markovia.learning.result import Fit

__all__ = ["Fit", "baum_welch", "fit"]
