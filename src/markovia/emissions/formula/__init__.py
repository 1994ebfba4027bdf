"""Built-in families whose parameters follow formulas."""

from markovia.emissions.formula.family import GLM

__all__ = ["GLM"]
