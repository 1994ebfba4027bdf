"""The standard distributions, one to a file."""

from markovia.emissions.standard.poisson import Poisson

__all__ = ["Poisson"]
