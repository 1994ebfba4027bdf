"""Families by their names on the command line."""

import difflib
import inspect
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import markovia as mk
from markovia.cli.terminal import note
from markovia.emissions.formula.forms import parameters_of
from markovia.learning.default_family import JOINT

_INFLATED = "zero-inflated-"
_KINDS: dict[str, Any] = {
    re.sub(r"(?<=[a-z])(?=[A-Z])", "-", kind.__name__).lower(): kind
    for kind in (
        *(mk.Categorical, mk.Words, mk.Observed),
        *(mk.Gaussian, mk.StudentT, mk.Regression, mk.Autoregressive),
        *(mk.Poisson, mk.NegativeBinomial, mk.Bernoulli, mk.Binomial, mk.Multinomial),
        *(mk.Gamma, mk.Exponential, mk.LogNormal, mk.Weibull, mk.Beta, mk.VonMises),
    )
}
# Several columns of these families are independent, unless they are asked for by these names.
_VECTORS = {"multivariate-regression": mk.Regression, "vector-autoregressive": mk.Autoregressive}
_KINDS |= _VECTORS
NAMES = (*sorted(_KINDS), f"{_INFLATED}NAME")
_OPTIONS = {
    "covariance": "covariance",
    "trials": "trials",
    "order": "lags",
    "switching": "switching",
    "covariates": "regressor",
    "censored": "censored",
}
# The options that a class's `family` takes, beyond those of its `start`.
_FURTHER = {mk.Autoregressive: ("switching",), mk.Categorical: ("order",)}
_ALIASES = {"normal": "gaussian", "var": "vector-autoregressive"}
_ZEROS = "zero_probabilities"


@dataclass(frozen=True)
class Choice:
    """A family, by name."""

    name: str
    is_inflated: bool = False

    @classmethod
    def of(cls, text: str) -> Self:
        """The family of this name, in any case, and with or without hyphens."""
        spelled = {name.replace("-", ""): name for name in _KINDS} | _ALIASES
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
        return (_KINDS[self.name] in JOINT or self.name in _VECTORS) and not self.is_inflated

    @property
    def takes_words(self) -> bool:
        """Whether its values are symbols."""
        return self.name in ("categorical", "words", "observed")

    @property
    def accepted(self) -> dict[str, str]:
        """Its options in the library, and what the command line calls them."""
        kind = _KINDS[self.name]
        known = [*inspect.signature(kind.start).parameters, *_FURTHER.get(kind, ())]
        return {name: option for name, option in _OPTIONS.items() if name in known}

    @property
    def parameters(self) -> list[str]:
        """Those that can follow a formula. The first is the mean, or the nearest thing to it."""
        names = sorted(parameters_of(_KINDS[self.name]), key=lambda name: name != "means")
        return names + [_ZEROS] * self.is_inflated

    def parameter(self, text: str) -> str | None:
        """The one of this name, in the singular or the plural; for no name, the first."""
        word = re.sub(r"[- ]", "_", text.lower())
        forms = word, f"{word}s", re.sub("y$", "ies", word)
        return next((name for name in self.parameters if name in forms or not word), None)

    def family(
        self, options: Mapping[str, Any], formulas: Mapping[str, str] | None = None
    ) -> mk.Family:
        """The library's family, with those of the command's options that apply to it."""
        given = {name: options[flag] for name, flag in self.accepted.items() if options.get(flag)}
        formulas = dict(formulas or {})
        of_zeros = {_ZEROS: formulas.pop(_ZEROS)} if _ZEROS in formulas else {}
        if formulas and "order" in given:
            raise ValueError("a column cannot have both --lags and a --formula; leave one out")
        family = _KINDS[self.name].family(**given, **formulas)
        return mk.ZeroInflated.family(family, **of_zeros) if self.is_inflated else family


EVERY_CHOICE = [Choice(name) for name in sorted(_KINDS)]


def build(
    choices: Mapping[str, Choice],
    options: Mapping[str, Any],
    formulas: Mapping[str, Mapping[str, str]],
) -> mk.Family:
    """One family for all the columns, each of which has the `formulas` of its parameters."""
    accepted = {flag for choice in choices.values() for flag in choice.accepted.values()}
    for flag in _OPTIONS.values():
        if options.get(flag) and flag not in accepted:
            takers = " or ".join(n for n in _KINDS if flag in Choice(n).accepted.values())
            raise ValueError(f"--{flag} applies to none of these columns; it needs {takers}")
    switching = [word.strip() for text in options["switching"] or () for word in text.split(",")]
    options = {**options, "switching": switching}
    has_autoregression = any(_KINDS[own.name] is mk.Autoregressive for own in choices.values())
    of_symbols = {**options, "lags": None} if has_autoregression else options

    parts = dict[Hashable, mk.Family]()
    for names in _vectors(choices, formulas):
        choice, key = choices[names[0]], tuple(names) if len(names) > 1 else names[0]
        parts[key] = choice.family(
            of_symbols if choice.takes_words else options, formulas[names[0]]
        )
    family = mk.Independent.family(parts) if len(parts) > 1 else parts.popitem()[1]
    count = options["components"]
    return mk.Mixture.family(family, n_components=count) if count else family


def _vectors(
    choices: Mapping[str, Choice], formulas: Mapping[str, Mapping[str, str]]
) -> list[list[str]]:
    """The columns, in groups that are independent given the state."""
    groups = dict[Choice | str, list[str]]()
    for name, choice in choices.items():
        is_joint = choice.is_joint and (choice.name == "multinomial" or not formulas[name])
        groups.setdefault(choice if is_joint else name, []).append(name)
        if is_joint or [*choices.values()].count(choice) < 2:
            continue
        if choice.is_joint:
            note("a column with a formula is independent of the others, given the state")
        for vector in (own for own, kind in _VECTORS.items() if kind is _KINDS[choice.name]):
            note(f"each {choice} column is modelled alone; the family {vector} joins them")
    return [*groups.values()]
