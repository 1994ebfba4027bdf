"""Stays whose lengths have any distribution."""

from markovia.transitions.semi_markov.transition import SemiMarkov

__all__ = ["SemiMarkov"]
