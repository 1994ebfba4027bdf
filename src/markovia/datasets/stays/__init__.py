"""The recursions of a semi-Markov chain, which answer the engine's requests in its place."""

from markovia.datasets.stays.runner import StayRunner

__all__ = ["StayRunner"]
