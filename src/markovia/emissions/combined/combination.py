"""What the combinations share.

If every part has kernels, so has the whole. If one is a user's NumPy emission, the whole is one
too, and works through the `_plain` methods.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from markovia.checks import Floats, Integers
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.components.priors import Beta, Dirichlet, ParameterPrior, Priors
from markovia.components.public import Family, Statistics
from markovia.emissions.base import Emission
from markovia.emissions.compiled import CompiledEmission, Leaf
from markovia.emissions.component import emission_component, log_densities
from markovia.sequences import Sequences, as_sequences


class Combination(CompiledEmission):
    """An emission made of others."""

    _parts: tuple[Any, ...]

    @abstractmethod
    def _plain_log_density(self, data: Sequences) -> Floats: ...

    @abstractmethod
    def _plain_statistics(self, data: Sequences, weights: Floats) -> Statistics: ...

    def _own_parameters(self) -> dict[str, Parameter]:
        """The parameters that belong to no part."""
        return {name: Parameter(getattr(self, name), kind) for name, kind in self._domains.items()}

    def _own_m_step(self, counts: Floats) -> dict[str, Floats]:
        """Their M-step, from the sums that belong to no part."""
        return {}

    def _own_log_prior(self) -> float:
        """What pseudocounts on them add to the objective."""
        return 0.0

    def _rows_of_parts(self, rows: Floats) -> Floats:
        """The expected rows in each of a part's states, from those in the states of the whole."""
        return rows

    def _owners_of_parts(self) -> Integers:
        """For each of a part's states, one of the whole that emits through it."""
        return np.arange(self.n_states)

    def _places_of(self, part: int) -> tuple[int, ...] | None:
        """Where a part's columns stand among all, if it has only some."""
        return None

    def _name(self, part: int, parameter: str) -> str:
        """What a part's parameter is called here."""
        return f"{self.parameters[-1]}.{parameter}" if parameter in self._domains else parameter

    @abstractmethod
    def _values_of(self, values: np.ndarray) -> Iterable[np.ndarray]:
        """Each part's share of the encoded rows."""

    def _data_of(self, data: Sequences) -> Iterable[Sequences]:
        """Each part's share of the rows as they were given."""
        return [data]

    @abstractmethod
    def _combined_resultants(self, parts: list[dict[int, Any]]) -> dict[int, Any]:
        """`angles.resultants` of the whole, from those of the parts."""

    @abstractmethod
    def _told_apart(self, data: Sequences) -> Self:
        """A copy in which no mixture has equal components, for a start without `_started`."""

    @property
    def _n_own_sums(self) -> int:
        return 0

    def _adopt(self, parts: Iterable[Emission], **attributes: Any) -> None:
        parts = tuple(parts)
        names = tuple(dict.fromkeys(name for part in parts for name in part.covariates or ()))
        has_kernels = type(self)._has_kernels and all(part._has_kernels for part in parts)
        lags = max(getattr(part, "_n_lags", 0) for part in parts)
        if lags and not has_kernels:
            raise ValueError(
                "an Autoregressive cannot be combined with your own emission, which sees rows in "
                "no order; use a Regression on columns of lags"
            )
        count = len(names) or max(map(count_covariates, parts))
        self._set(_parts=parts, _has_kernels=has_kernels, _n_lags=lags, _n_covariates=count)
        self._set(covariates=names or None, **attributes)

    def log_density(self, x: Any, covariates: Floats | None = None) -> Floats:
        data = as_sequences(x, covariates=covariates)
        return super().log_density(data) if self._has_kernels else self._plain_log_density(data)

    def statistics(self, x: Any, covariates: Floats | None, weights: Floats) -> Statistics:
        if self._has_kernels:
            return super().statistics(x, covariates, weights)
        data = as_sequences(x, covariates=covariates)
        return self._plain_statistics(data, np.asarray(weights, np.float64))

    def updated(self, statistics: Statistics) -> Self:
        if self._has_kernels:
            return super().updated(statistics)
        parts = []
        for index, part in enumerate(self._parts):
            prefix = f"{index}."
            own = {k.removeprefix(prefix): v for k, v in statistics.items() if k.startswith(prefix)}
            parts.append(part.updated(own))
        return self._with(_parts=tuple(parts), **self._own_m_step(statistics["counts"]))

    @property
    def n_parameters(self) -> int:
        own = sum(parameter.n_free for parameter in self._own_parameters().values())
        return own + sum(part.n_parameters for part in self._parts)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)

    @property
    def _n_sums(self) -> int:
        return self._n_own_sums + sum(math.prod(part._compiled.sums_shape) for part in self._parts)

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        parts, done = [], self._n_own_sums
        for part, its in zip(self._parts, self._held(held), strict=True):
            shape = part._compiled.sums_shape
            parts.append(part._m_step(sums[0, done:][: math.prod(shape)].reshape(shape), its))
            done += math.prod(shape)
        own = self._own_m_step(sums[0, : self._n_own_sums])
        own = {name: values for name, values in own.items() if not held.all(name)}
        return self._with(_parts=tuple(parts), **own)

    def _is_conjugate(self, name: str, prior: ParameterPrior) -> bool:
        for index, part in enumerate(self._parts):
            for own in part._parameters():
                if self._name(index, own) == name:
                    return part._is_conjugate(own, prior)
        return isinstance(prior, Dirichlet | Beta)

    def _with_priors(self, statistics: Floats, priors: Priors, held: Held) -> Floats:
        sums, done = np.array(statistics), self._n_own_sums
        for name in self._domains.keys() & priors:
            sums[0, :done] += priors[name].counts.ravel()
        for index, (part, its) in enumerate(zip(self._parts, self._held(held), strict=True)):
            shape = part._compiled.sums_shape
            share = sums[0, done:][: math.prod(shape)]
            names = {name: self._name(index, name) for name in part._parameters()}
            if own := {name: priors[outer] for name, outer in names.items() if outer in priors}:
                share[:] = part._with_priors(share.reshape(shape), own, its).ravel()
            done += math.prod(shape)
        return sums

    def _held(self, held: Held) -> Iterator[Held]:
        """For each part, what is held under its own names."""
        for index, part in enumerate(self._parts):
            names = {name: self._name(index, name) for name in (part._parameters() if held else ())}
            yield Held({name: held[outer] for name, outer in names.items() if outer in held})

    def _parameters(self) -> dict[str, Parameter]:
        return self._own_parameters() | {
            self._name(index, name): parameter
            for index, part in enumerate(self._parts)
            for name, parameter in part._parameters().items()
        }

    def _attributes(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in self._domains} | {
            self._name(index, name): self._arranged(name, values)
            for index, part in enumerate(self._parts)
            for name, values in part._attributes().items()
        }

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        parts = tuple(
            part._with_parameters(
                {name: values[self._name(index, name)] for name in part._parameters()}
            )
            for index, part in enumerate(self._parts)
        )
        return self._with(_parts=parts, **{name: values[name] for name in self._domains})

    def _features(self, values: np.ndarray) -> Floats:
        return np.hstack([part._features(own) for part, own in self._with_values(values)])

    def _for_learning(self, values: np.ndarray) -> Self:
        return self._with(_parts=tuple(p._for_learning(v) for p, v in self._with_values(values)))

    def _loosened(self, template: Self, share: float) -> Self:
        pairs = zip(self._parts, template._parts, strict=True)
        own = {
            name: (1 - share) * getattr(self, name) + share * getattr(template, name)
            for name in self._domains
        }
        return self._with(_parts=tuple(part._loosened(wide, share) for part, wide in pairs), **own)

    def _with_pseudocount(self, amount: float) -> Self:
        parts = tuple(part._with_pseudocount(amount) for part in self._parts)
        return self._with(_parts=parts, _pseudocount=amount)

    def _log_prior(self) -> float:
        return self._own_log_prior() + sum(part._log_prior() for part in self._parts)

    @property
    def _may_overshoot(self) -> bool:  # type: ignore[override]
        return any(part._may_overshoot for part in self._parts)

    def _penalised_terms(self) -> dict[str, Any]:
        return {
            self._name(index, name): term._replace(parameter=self._name(index, term.parameter))
            for index, part in enumerate(self._parts)
            for name, term in part._penalised_terms().items()
        }

    def _with_smoothness(self, values: dict[str, float]) -> Self:
        parts = []
        for index, part in enumerate(self._parts):
            names = {self._name(index, name): name for name in part._penalised_terms()}
            parts.append(
                part._with_smoothness({names[n]: values[n] for n in values.keys() & names})
            )
        return self._with(_parts=tuple(parts))

    def _constants(self) -> dict[int, float]:
        return self._parts[0]._constants()

    def _remarks(self, names: list[str]) -> list[str]:
        return self._parts[0]._remarks(names)

    def _count_rows(self, values: np.ndarray) -> int | None:
        part, own = next(self._with_values(values))
        return part._count_rows(own)

    def _leaves(self, rows: Floats, values: np.ndarray, data: Sequences) -> Iterator[Leaf]:
        own = self._rows_of_parts(rows)
        parts = zip(self._parts, self._values_of(values), strict=True)
        return self._placed(part._leaves(own, share, data) for part, share in parts)

    def _leaves_in(self, rows: Floats, data: Sequences) -> Iterator[Leaf]:
        own = self._rows_of_parts(rows)
        components = (emission_component(part, len(own)) for part in self._parts)
        parts = zip(components, self._data_of(data), strict=True)
        return self._placed(part._leaves(own, part._encode(share), share) for part, share in parts)

    def _placed(self, by_part: Iterable[Iterator[Leaf]]) -> Iterator[Leaf]:
        """The parts' leaves, as they stand within the whole."""
        for index, leaves in enumerate(by_part):
            places = self._places_of(index)
            for leaf in leaves:
                columns = leaf.columns
                if places:
                    columns = tuple(places[place] for place in columns) if columns else places
                yield leaf._replace(owners=self._owners_of_parts()[leaf.owners], columns=columns)

    def _of_part(self, name: str) -> Floats:
        """A parameter of the only part, for `__getattr__`."""
        value = None if name.startswith("_") else getattr(self._parts[0], name, None)
        if not isinstance(value, np.ndarray):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return value

    def _arranged(self, name: str, values: Floats) -> Floats:
        """A part's parameter, with the state of the whole as its first axis."""
        return values

    def _with_values(self, values: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
        return zip(self._parts, map(np.ascontiguousarray, self._values_of(values)), strict=True)

    def __init_subclass__(cls) -> None:
        methods = ("log_density", "statistics", "updated")
        cls._has_kernels = all(getattr(cls, m) is getattr(Combination, m) for m in methods)


def checked_part(name: str, part: Any, n_states: int | None) -> Emission:
    """Refuse what is no emission, or has another number of states."""
    if not isinstance(part, Emission):
        example = "such as mk.Poisson([1, 5]), or use the class's family method with mk.fit"
        raise ValueError(f"{name} is {part!r:.60}; give an Emission, {example}")
    if n_states and count_states(part) not in (None, n_states):
        raise ValueError(f"{name} has {count_states(part)} states; give it {n_states}")
    return part


def count_states(part: Emission) -> int | None:
    """None for a user's emission that does not say."""
    listed = (len(getattr(part, name)) for name in part.parameters[:1])
    return getattr(part, "n_states", None) or next(listed, None)


def count_covariates(part: Emission) -> int:
    """How many it reads, named or not; 0 for a user's emission that does not name them."""
    return len(part.covariates or ()) or getattr(part, "_n_covariates", 0)


def begin(family: Family | Emission, data: Sequences, n_states: int) -> Emission:
    """A part to start from. It gets its floors now, in case the whole has no kernels."""
    part = family if isinstance(family, Emission) else family.start(data, n_states)
    component = emission_component(part, n_states)
    return component._for_learning(component._encode(data))._public


def told_apart(part: Emission, data: Sequences) -> Emission:
    """`Combination._told_apart` for any part."""
    return part._told_apart(data) if isinstance(part, Combination) else part


def encoded_width(part: Any, columns: tuple[Hashable, ...]) -> int:
    """The number of columns into which a compiled part turns these."""
    covariates = np.zeros((1, part._n_covariates)) if part._n_covariates else None
    blank = as_sequences(np.full((1, len(columns)), np.nan), covariates=covariates)
    try:
        return part._encode(blank).shape[1]
    except ValueError:
        raise ValueError(
            f"the {type(part).__name__} for {list(columns)} has parameters for another number of "
            "columns; give a part with several columns a tuple of them, as in {(0, 1): part}"
        ) from None


def densities_of(part: Emission, data: Sequences, n_states: int) -> Floats:
    """Any part's (rows, K) log densities, which are zero for a missing row."""
    return log_densities(emission_component(part, n_states), data)


def statistics_of(part: Emission, data: Sequences, weights: Floats) -> Statistics:
    """Any part's statistics, to which missing rows add nothing."""
    component = emission_component(part, weights.shape[1])
    kernels = component._kernels(data)
    statistics = kernels.statistics(kernels.sums(component._encode(data), weights))
    return statistics if isinstance(statistics, dict) else {"sums": statistics}


def gathered(counts: Floats, *parts: Statistics) -> Statistics:
    """The statistics of a whole, under names that `Combination.updated` takes apart again."""
    named = {f"{i}.{name}": value for i, own in enumerate(parts) for name, value in own.items()}
    return {"counts": counts} | named


def shares_of(cdf: Callable[..., Floats], part: Emission, data: Sequences) -> Floats:
    """What a part's `cdf` or `cdf_below` gives. A built-in one may need the sequences."""
    if isinstance(part, CompiledEmission):
        return cdf(data)
    return np.asarray(cdf(data.values, data.covariates), np.float64)
