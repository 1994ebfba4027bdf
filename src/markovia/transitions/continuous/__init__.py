"""A chain that may jump at any moment, and is seen at irregular times."""

from markovia.transitions.continuous.transition import ContinuousTransition

__all__ = ["ContinuousTransition"]
