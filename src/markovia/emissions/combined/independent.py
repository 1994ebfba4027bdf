"""Columns of different kinds."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from markovia.checks import Floats, Integers, as_states
from markovia.components.parameter import Held
from markovia.components.public import Family, Statistics
from markovia.emissions.base import Emission
from markovia.emissions.combined import kernels, nesting
from markovia.emissions.combined.combination import (
    Combination,
    begin,
    checked_part,
    count_states,
    densities_of,
    encoded_width,
    gathered,
    shares_of,
    statistics_of,
    told_apart,
)
from markovia.emissions.combined.layout import Layout
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.emissions.covariates import for_part, with_names
from markovia.sequences import Sequences, as_sequences


class Independent(Combination):
    """Each column has an emission of its own, and they are independent given the state.

    A missing entry leaves the rest of its row counting. `independent["step"]` is one part, and
    `fixed` names its parameters as in "emission.step.means".

    Parameters
    ----------
    parts : dict of column to Emission, or list with one Emission for each column
        A key is a name or a position, or a tuple of them for a part with several columns.
    columns : list, optional
        The order of the columns in data without names, and in samples. By default, that of `parts`.
    """

    _domains: ClassVar = {}
    _layout: Layout
    _widths: tuple[int, ...]  # of each part's encoded columns

    def __init__(self, parts: Any, *, columns: Sequence[Hashable] | None = None) -> None:
        parts = _as_dict(parts)
        named = {f"parts[{key!r}]": part for key, part in parts.items()}
        sizes = [count_states(checked_part(name, part, None)) for name, part in named.items()]
        if not (n_states := next(filter(None, sizes), None)):
            raise ValueError("no part tells its number of states; give one an n_states attribute")
        layout = Layout.of(tuple(parts), columns)
        self._adopt((checked_part(*item, n_states) for item in named.items()), n_states=n_states)
        compiled = zip(self._parts, layout.groups, strict=True) if self._has_kernels else ()
        self._set(_layout=layout, _widths=tuple(encoded_width(*pair) for pair in compiled))

    @property
    def parts(self) -> Mapping[Hashable, Emission]:
        """The emission of each column."""
        return MappingProxyType(dict(zip(self._layout.keys, self._parts, strict=True)))

    @property
    def columns(self) -> tuple[Hashable, ...] | None:
        """The names of the columns, or None if they go by position."""
        return self._layout.names

    def __getitem__(self, column: Hashable) -> Any:
        return self.parts[column]

    @classmethod
    def family(cls, parts: Any = None, **options: Any) -> Family:
        """`parts` is a dict of column to family, or a list with a family for each column."""
        families = {key: as_part(family) for key, family in _as_dict(parts).items()}
        names = [name for family in families.values() for name in family.covariates or ()]
        options = super().family(families=families, **options).options
        return Family(cls, options, Layout.of(tuple(families)).names, tuple(dict.fromkeys(names)))

    @classmethod
    def start(cls, data: Sequences, n_states: int, *, families: Any = None) -> Self:
        parts = _as_dict(families)
        layout = Layout.of(tuple(parts))
        pieces = zip(parts.items(), layout.split(data), strict=True)
        started = {key: begin(as_part(family), own, n_states) for (key, family), own in pieces}
        order = [name for name in data.columns or () if name in (layout.names or ())]
        whole = cls(started, columns=order or None)
        return whole if whole._has_kernels else whole._told_apart(data)

    def mean(self, covariates: Floats | None = None) -> Floats:
        """Each state's expected row: (K, D), with rows in front if covariates matter."""
        means = []
        for part, group in zip(self._parts, self._layout.groups, strict=True):
            mean = np.asarray(part.mean(self._covariates_of(part, covariates)))
            tail = (self.n_states, len(group))
            means.append(mean if mean.shape[-2:] == tail else mean[..., None])
        front = np.broadcast_shapes(*(mean.shape[:-1] for mean in means))
        return self._layout.join([np.broadcast_to(m, (*front, m.shape[-1])) for m in means])

    def cdf(self, x: Any, covariates: Floats | None = None) -> Floats:
        return self._by_column(lambda part: part.cdf, x, covariates)

    def cdf_below(self, x: Any, covariates: Floats | None = None) -> Floats:
        return self._by_column(lambda part: part.cdf_below, x, covariates)

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        states, rng = as_states(states, self.n_states), np.random.default_rng(rng)
        drawn = []
        for part, group in zip(self._parts, self._layout.groups, strict=True):
            rows = part.sample(states, self._covariates_of(part, covariates), rng)
            drawn.append(np.reshape(rows, (len(states), len(group))))
        return self._layout.join(drawn)

    def sort_keys(self) -> Floats:
        """Those of the first part, then of the others."""
        keys = [np.reshape(part.sort_keys(), (self.n_states, -1)) for part in self._parts]
        return np.hstack(keys)

    def reordered(self, order: Integers) -> Self:
        parts = tuple(part.reordered(order) for part in self._parts)
        return self._with(_parts=parts, n_states=len(order))

    def to_dict(self) -> dict[str, Any]:
        pairs = [list(pair) for pair in self.parts.items()]
        return {"parts": pairs, "columns": list(self._layout.order)}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        parts = {tuple(k) if isinstance(k, list) else k: part for k, part in fields["parts"]}
        return cls(parts, columns=fields["columns"])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({dict(self.parts)})"

    def _split(self, data: Sequences) -> Iterator[tuple[Any, Sequences]]:
        """Each part with its columns and its covariates."""
        named = with_names(data, self.covariates) if data.covariates is not None else data
        for part, own in zip(self._parts, self._layout.split(named), strict=True):
            if part.covariates and not isinstance(part, CompiledEmission):  # it reads by position
                table = own.covariate_table(names := tuple(part.covariates), len(names))
                own = own._with(covariates=table, covariate_names=names, covariate_levels={})
            yield part, own

    def _covariates_of(self, part: Emission, covariates: Any) -> Any:
        return for_part(covariates, self.covariates, part.covariates)

    def _by_column(self, method: Callable[[Any], Any], x: Any, covariates: Any) -> Floats:
        data = as_sequences(x, covariates=covariates)
        shares = [shares_of(method(part), part, own) for part, own in self._split(data)]
        return self._layout.join([s.reshape(len(s), self.n_states, -1) for s in shares])

    def _plain_log_density(self, data: Sequences) -> Floats:
        return np.sum([densities_of(*pair, self.n_states) for pair in self._split(data)], 0)

    def _plain_statistics(self, data: Sequences, weights: Floats) -> Statistics:
        parts = (statistics_of(part, own, weights) for part, own in self._split(data))
        return gathered(np.empty(0), *parts)

    def _encode(self, data: Sequences) -> np.ndarray:
        return np.hstack([part._encode(own) for part, own in self._split(data)], dtype=np.float64)

    def _values_of(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum(self._widths)[:-1], 1)

    def _data_of(self, data: Sequences) -> list[Sequences]:
        return [own for _, own in self._split(data)]

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        return kernels.independent_densities, kernels.independent_statistics, self._n_sums

    def _table(self) -> Floats:
        table = nesting.pack(zip(self._parts, self._widths, strict=True), np.empty(0), 0)
        return np.append(table, [self.n_states, len(self._parts)])[None]

    def _name(self, part: int, parameter: str) -> str:
        return f"{','.join(map(str, self._layout.groups[part]))}.{parameter}"

    def _started(self, values: np.ndarray, weights: Floats, held: Held, rng: Any) -> Self:
        triples = zip(self._with_values(values), self._held(held), strict=True)
        return self._with(_parts=tuple(p._started(v, weights, h, rng) for (p, v), h in triples))

    def _told_apart(self, data: Sequences) -> Self:
        return self._with(_parts=tuple(told_apart(*pair) for pair in self._split(data)))

    def _places_of(self, part: int) -> tuple[int, ...]:
        return tuple(map(self._layout.order.index, self._layout.groups[part]))

    def _renumbered(self, parts: list[dict[int, Any]]) -> dict[int, Any]:
        """Entries by their column's place in the whole, from each part's by its own places."""
        pairs = enumerate(parts)
        return {self._places_of(i)[d]: own for i, part in pairs for d, own in part.items()}

    def _combined_resultants(self, parts: list[dict[int, Any]]) -> dict[int, Any]:
        return self._renumbered(parts)

    def _constants(self) -> dict[int, float]:
        return self._renumbered([part._constants() for part in self._parts])

    def _sort_variances(self) -> Floats | None:
        """Those of the first parts, for as long as they have one for each key."""
        columns = []
        for part in self._parts:
            if (own := part._sort_variances()) is None:
                break
            columns.append(own.reshape(self.n_states, -1))
            if own.size != np.size(part.sort_keys()):
                break
        return np.hstack(columns) if columns else None

    def _remarks(self, names: list[str]) -> list[str]:
        named = self._layout.names
        return [
            remark
            for part, group in zip(self._parts, self._layout.groups, strict=True)
            for remark in part._remarks([f"column {c!r}" if named else names[c] for c in group])
        ]

    def _count_rows(self, values: np.ndarray) -> int | None:
        """A row counts if some part gives it a density, which a missing one lacks."""
        if not self._n_lags:
            return None
        return int(self._compiled.log_values(values).any(1).sum())


def as_family(family: object) -> Family:
    """What `fit` was asked for, in one form."""
    if isinstance(family, Mapping):
        return Independent.family(family)
    if isinstance(family, type) and issubclass(family, Emission):
        return family.family()
    if not isinstance(family, Family):
        example = "mk.Gaussian or mk.Gaussian.family(covariance='diagonal')"
        raise ValueError(f"family is {family!r}; give one such as {example}")
    return family


def as_part(family: object) -> Family | Emission:
    """A part's family. As for `fit`, an emission may stand in for a class without a start."""
    return family if isinstance(family, Emission) else as_family(family)


def _as_dict(parts: Any) -> dict[Hashable, Any]:
    if not isinstance(parts, Mapping | list | tuple) or not parts:
        example = "{'step': mk.Gamma, 'angle': mk.VonMises}"
        raise ValueError(f"parts is {parts!r:.60}; give a dict with a part a column, as {example}")
    return dict(parts) if isinstance(parts, Mapping) else dict(enumerate(parts))
