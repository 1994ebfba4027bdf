"""Formulas in R's notation, and the design matrices that they make of covariates.

formulaic expands the terms. Expressions are read into a tree of listed functions, which NumPy
evaluates, so no part of a formula is ever run as Python.
"""

from markovia.formulas.design import Design
from markovia.formulas.parsing import covariates_in
from markovia.formulas.penalties import PenalisedTerm, Penalty

__all__ = ["Design", "PenalisedTerm", "Penalty", "covariates_in"]
