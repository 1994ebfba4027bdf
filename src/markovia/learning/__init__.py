"""Estimating a model from data."""

from markovia.learning.baum_welch import baum_welch
from markovia.learning.fit import fit
from markovia.learning.result import Fit
from markovia.learning.selection import Selection, select

__all__ = ["Fit", "Selection", "baum_welch", "fit", "select"]
