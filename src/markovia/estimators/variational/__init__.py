"""Variational Bayes, which is EM on components that hold a posterior in place of an estimate.

Such a component is a *factor* of the approximate posterior. It gives the engine the weights
exp E[log p], which sum to less than one, and knows its Kullback-Leibler `divergence` from its
prior. The log of the total weight of all paths, less the divergences, is a lower bound on the log
evidence, and every update raises it.
"""

from markovia.estimators.variational.categorical import VariationalCategoricalHMM
from markovia.estimators.variational.gaussian import VariationalGaussianHMM

__all__ = ["VariationalCategoricalHMM", "VariationalGaussianHMM"]
