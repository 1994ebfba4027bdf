"""Normal distributions: the family, its two kinds of kernel, and the floor under its variances."""

from markovia.emissions.gaussian.family import Gaussian

__all__ = ["Gaussian"]
