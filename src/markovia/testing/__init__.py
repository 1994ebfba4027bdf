"""Test an emission or a transition of your own."""

from markovia.testing.emissions import check_emission
from markovia.testing.transitions import check_transition

__all__ = ["check_emission", "check_transition"]
