"""Emissions that are made of other emissions."""

from markovia.emissions.combined.independent import Independent
from markovia.emissions.combined.independent import as_family as as_family
from markovia.emissions.combined.mixture import Mixture
from markovia.emissions.combined.tied import Tied
from markovia.emissions.combined.zero_inflated import ZeroInflated

__all__ = ["Independent", "Mixture", "Tied", "ZeroInflated"]
