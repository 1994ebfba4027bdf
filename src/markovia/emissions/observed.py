"""A state that is seen."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from markovia.checks import Floats, Integers, as_count, as_list, as_names, as_states
from markovia.components.parameter import NOTHING_HELD, Held
from markovia.emissions import alphabet
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.engine.kernels import lookup
from markovia.sequences import Sequences

Censored = Mapping[Hashable, Iterable[Hashable]]


class Observed(CompiledEmission):
    """Each row names its state, so nothing is hidden but what happens between the rows.

    Parameters
    ----------
    states : list of K names, or K, optional
        What the data call the states, which the model then does too. A count stands for 0 to K - 1.
        By default, the names are the model's.
    censored : dict, optional
        Further symbols, each with the states that it may stand for.

    Examples
    --------
    >>> import markovia as mk
    >>> seen = mk.Observed(["well", "ill", "dead"], censored={"alive": ["well", "ill"]})
    >>> model = mk.HMM([1, 0, 0], [[0.6, 0.2, 0.2], [0, 0.5, 0.5], [0, 0, 1]], seen)
    >>> model.filter(["well", "alive"])[-1].round(2).tolist()
    [0.75, 0.25, 0.0]
    """

    states: tuple[Hashable, ...] = ()
    censored: dict[Hashable, list[Hashable]]
    symbols: tuple[Hashable, ...]  # the states, and then those that are censored
    _alphabet: alphabet.Alphabet
    _looks_up = True

    def __init__(
        self, states: int | Iterable[Hashable] | None = None, *, censored: Censored | None = None
    ) -> None:
        self._set(censored=_as_censored(censored))
        if states is None:
            return
        given = [*states] if isinstance(states, Iterable) else range(as_count("states", states, 1))
        names = as_names("states", given, max(len(given), 1))
        for symbol, members in self.censored.items():
            if symbol in names or not members or not set(members) <= set(names):
                raise ValueError(
                    f"censored has {symbol!r} for {members}; give a symbol that is no state's "
                    f"name, for some of {list(names)}"
                )
        symbols = (*names, *self.censored)
        self._set(states=names, symbols=symbols, n_states=len(names))
        self._set(_alphabet=alphabet.Alphabet(len(symbols), symbols))

    @classmethod
    def start(
        cls,
        data: Sequences,
        n_states: int | None,
        *,
        states: Iterable[Hashable] | None = None,
        censored: Censored | None = None,
    ) -> Self:
        """Without `states`, they are those in the data, sorted."""
        if states is not None:
            return cls(states, censored=censored)
        sets = _as_censored(censored)
        names = [symbol for symbol in alphabet.infer(data) if symbol not in sets]
        if n_states is not None and set(names) <= set(range(n_states)):
            return cls(n_states, censored=censored)
        if n_states not in (None, len(names)):
            raise ValueError(
                f"the data name {len(names)} states, {names!r:.100}, but the model has {n_states}; "
                "list them in mk.Observed.family(states=[...], censored={symbol: [...]})"
            )
        return cls(names, censored=censored)

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        return alphabet.as_labels(self.states)[as_states(states, self.n_states)]

    def sort_keys(self) -> Floats:
        """The states keep their order."""
        return np.arange(self.n_states, dtype=np.float64)

    def reordered(self, order: Integers) -> Self:
        return type(self)([self.states[k] for k in order], censored=self.censored)

    def to_dict(self) -> dict[str, Any]:
        """JSON's keys must be text, so `censored` is a list of pairs."""
        fields = {"states": list(self.states), "censored": list(self.censored.items())}
        return {name: value for name, value in fields.items() if value}

    def __repr__(self) -> str:
        censored = [f"censored={self.censored}"] if self.censored else []
        return f"Observed({', '.join([str(list(self.states) or None), *censored])})"

    @property
    def _state_names(self) -> tuple[Hashable, ...] | None:
        return self.states or None

    def _for_states(self, names: tuple[Hashable, ...]) -> Self:
        return self if self.states else type(self)(names, censored=self.censored)

    def _encode(self, data: Sequences) -> np.ndarray:
        return self._alphabet.encode(data)

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        return lookup.look_up, lookup.count_codes, lookup.padded(self.n_states)

    def _table(self) -> Floats:
        sets = [[state in own for state in self.states] for own in self.censored.values()]
        missing = np.ones((lookup.SPARE_ROWS, self.n_states))
        return np.vstack([np.eye(self.n_states), *sets, missing])

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        return self

    def _features(self, values: np.ndarray) -> Floats:
        return np.where(values < self.n_states, values == np.arange(self.n_states), np.nan)


def _as_censored(censored: Censored | None) -> dict[Hashable, list[Hashable]]:
    try:
        return {symbol: as_list(own) or [] for symbol, own in dict(censored or {}).items()}
    except (TypeError, ValueError):
        remedy = "give a dict such as {'alive': ['well', 'ill']}"
        raise ValueError(f"censored is {censored!r:.40}; {remedy}") from None
