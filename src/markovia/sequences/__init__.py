"""The one place where users' data become checked arrays."""

from markovia.sequences.coercion import as_sequences
from markovia.sequences.collection import Data, Sequences

__all__ = ["Data", "Sequences", "as_sequences"]
