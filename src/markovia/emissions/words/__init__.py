"""Words from an open vocabulary."""

from markovia.emissions.words.family import Words

__all__ = ["Words"]
