"""Families by their names on the command line."""

import difflib
import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import markovia as mk
from markovia.learning.default_family import JOINT, combined

_INFLATED = "zero-inflated-"
_KINDS = {
    re.sub(r"(?<=[a-z])(?=[A-Z])", "-", kind.__name__).lower(): kind
    for kind in (
        *(mk.Categorical, mk.Words),
        *(mk.Gaussian, mk.StudentT, mk.Regression, mk.Autoregressive),
        *(mk.Poisson, mk.NegativeBinomial, mk.Bernoulli, mk.Binomial, mk.Multinomial),
        *(mk.Gamma, mk.Exponential, mk.LogNormal, mk.Weibull, mk.Beta, mk.VonMises),
    )
}
NAMES = (*sorted(_KINDS), f"{_INFLATED}NAME")
_OPTIONS = {"covariance": "covariance", "trials": "trials", "order": "lags"}


@dataclass(frozen=True)
class Choice:
    """A family, by name."""

    name: str
    is_inflated: bool = False

    @classmethod
    def of(cls, text: str) -> Self:
        """The family of this name, in any case, and with or without hyphens."""
        spelled = {name.replace("-", ""): name for name in _KINDS} | {"normal": "gaussian"}
        squeezed = re.sub(r"[-_ ]", "", text.lower())
        base = squeezed.removeprefix(_INFLATED.replace("-", ""))
        if base not in spelled:
            close = difflib.get_close_matches(base, _KINDS, 1)
            remedy = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(NAMES)}"
            raise ValueError(f"there is no family {text!r}; {remedy}")
        return cls(spelled[base], base != squeezed)

    def __str__(self) -> str:
        return _INFLATED * self.is_inflated + self.name

    @property
    def is_joint(self) -> bool:
        """Whether several columns of it form one vector."""
        return _KINDS[self.name] in JOINT and not self.is_inflated

    @property
    def takes_words(self) -> bool:
        """Whether its values are symbols."""
        return self.name in ("categorical", "words")

    @property
    def accepted(self) -> dict[str, str]:
        """Its options in the library, and what the command line calls them."""
        known = inspect.signature(_KINDS[self.name].start).parameters
        names = _OPTIONS | {"covariates": "regressor"}
        return {name: option for name, option in names.items() if name in known}

    def family(self, options: Mapping[str, Any]) -> mk.Family:
        """The library's family, with those of the command's options that apply to it."""
        given = {name: options[flag] for name, flag in self.accepted.items() if options[flag]}
        family = _KINDS[self.name].family(**given)
        return mk.ZeroInflated.family(family) if self.is_inflated else family


EVERY_CHOICE = [Choice(name) for name in sorted(_KINDS)]


def build(choices: Mapping[str, Choice], options: Mapping[str, Any]) -> mk.Family:
    """One family for all the columns."""
    accepted = {flag for choice in choices.values() for flag in choice.accepted.values()}
    for flag in (*_OPTIONS.values(), "regressor"):
        if options[flag] and flag not in accepted:
            takers = " or ".join(n for n in _KINDS if flag in Choice(n).accepted.values())
            raise ValueError(f"--{flag} applies to none of these columns; it needs {takers}")
    family = combined({column: choice.family(options) for column, choice in choices.items()})
    count = options["components"]
    return mk.Mixture.family(family, n_components=count) if count else family
