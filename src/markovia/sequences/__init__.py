"""The one place where users' data become checked arrays."""

from markovia.sequences.collection import Data, Sequences, as_sequences

__all__ = ["Data", "Sequences", "as_sequences"]
