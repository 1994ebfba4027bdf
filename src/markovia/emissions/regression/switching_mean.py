"""Hamilton's autoregression, in which the state sets the mean and not the intercept."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_count, as_numbers, as_states, frozen
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.emissions.compiled import CompiledEmission
from markovia.emissions.regression.autoregressive import Autoregressive
from markovia.emissions.regression.family import as_shared
from markovia.sequences import Sequences
from markovia.simplex import FAINTEST

MOST_HISTORIES = 1024

_BLOCK = 2**18  # weights of histories that are held at a time


class SwitchingMean(CompiledEmission):
    """y[t] − μ[s[t]] = Σ φ[i] (y[t−i] − μ[s[t−i]]) + normal noise, in one column.

    A change of state moves the series to its new mean at once. A row then depends on the last p + 1
    states, so the work is that of a chain with K^(p + 1); see `HMM.expanded`. Lags and gaps are as
    in `Autoregressive`, whose `family(order=p, switching="mean")` fits one.

    Parameters
    ----------
    means : array, (K,)
    coefficients : array, (K, p), or (K,) for one lag
        φ, by the state of the row itself. Those of the previous row come first.
    variances : array, (K,), or one number that the states share
    shared : list of "coefficients" and "variance"
        What learning keeps equal across the states.
    """

    parameters = ("means", "coefficients", "variances")
    means: Floats
    _deviations: Autoregressive  # of the rows from their means, so without intercepts

    def __init__(
        self,
        means: ArrayLike,
        coefficients: ArrayLike,
        variances: ArrayLike,
        *,
        shared: Iterable[str] = (),
    ) -> None:
        means, shared = as_numbers("means", means), as_shared(shared)
        if means.ndim != 1 or not len(means):
            raise ValueError(f"means has shape {means.shape}; give one for each state")
        if "intercept" in shared:
            raise ValueError("a SwitchingMean cannot share its means; use an Autoregressive")
        deviations = Autoregressive(np.zeros(len(means)), coefficients, variances, shared=shared)
        _check_size(len(means), deviations.order)
        self._set(means=means, n_states=len(means))
        self._set(_deviations=deviations, _n_lags=deviations.order)

    @property
    def coefficients(self) -> Floats:
        """φ, in the shape that was given."""
        return self._deviations.coefficients

    @property
    def variances(self) -> Floats:
        """Those of the noise, with shape (K,)."""
        return self._deviations.variances

    @property
    def order(self) -> int:
        """The number of lags, p."""
        return self._n_lags

    @classmethod
    def start(
        cls, data: Sequences, n_states: int, *, order: int = 1, shared: Iterable[str] = ()
    ) -> Self:
        if data.values[:1].size != 1:
            raise ValueError(
                f"the data have shape {data.values.shape}, but a switching mean takes one column; "
                "pick one, or leave out switching"
            )
        _check_size(n_states, as_count("order", order, 1))
        plain = Autoregressive.start(data, n_states, order=order)
        return cls(plain.intercepts, plain.coefficients, plain.variances, shared=shared)

    def cdf(self, x: Any, covariates: Floats | None = None) -> NoReturn:
        _refuse()

    def sample(self, states: Integers, covariates: Floats | None, rng: Any) -> np.ndarray:
        """One sequence. The rows before it lie at their means."""
        states = as_states(states, self.n_states)
        return self.means[states] + self._deviations.sample(states, None, rng)

    def sort_keys(self) -> Floats:
        return np.column_stack([self.means, self.variances, self._deviations._slopes])

    def reordered(self, order: Integers) -> Self:
        return self._with(means=self.means[order], _deviations=self._deviations.reordered(order))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"shared": list(self._deviations.shared)}

    @property
    def _histories(self) -> Integers:
        """Every run of p + 1 states, the latest first, with shape (K^(p + 1), p + 1)."""
        return _histories(self.n_states, self.order)

    def _on_histories(self) -> Autoregressive:
        """The plain autoregression that has a state for each of the `_histories`."""
        now, plain = self._histories[:, 0], object.__new__(Autoregressive)
        plain._set(
            intercepts=self._loadings() @ self.means,
            coefficients=self._deviations._slopes[now],
            variances=self.variances[now],
            shared=(),
            n_states=len(now),
            _n_lags=self.order,
            _design=self._deviations._design,
        )
        return plain

    def _loadings(self) -> Floats:
        """How much of each state's mean is in each history's intercept."""
        histories = self._histories
        factors = np.column_stack([np.ones(self.n_states), -self._deviations._slopes])[
            histories[:, 0]
        ]
        return np.einsum("hi,hik->hk", factors, np.eye(self.n_states)[histories])

    def _table(self) -> NoReturn:
        _refuse()

    def _tile_kernels(self) -> NoReturn:
        _refuse()

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        """New means, and then the rest given them, from the sums of `_on_histories`."""
        side, histories, design = self.order + 2, self._histories, self._deviations._design
        lower = np.tril(sums.reshape(-1, side, side))
        products = lower + np.tril(lower, -1).mT  # of (1, centred lags, residual) with itself
        loadings = self._loadings()
        steps = self._mean_steps(products, loadings, held.get("means", np.array(False)))
        means = self.means + steps

        # Take each lag about its own new mean, and add up the histories that end in one state.
        shift = np.tile(np.eye(side), (len(histories), 1, 1))
        shift[:, 1:-1, 0] = design.centre - means[histories[:, 1:]]
        shift[:, -1, 0] = -loadings @ steps
        by_state = (shift @ products @ shift.mT).reshape(self.n_states, -1, side**2).sum(1)
        uncentred = design._replace(centre=frozen(np.zeros(self.order)))
        rest = Held(held | {"intercepts": np.ones(self.n_states, bool)})
        deviations = self._deviations._with(_design=uncentred)._m_step(by_state, rest)
        return self._with(means=means, _deviations=deviations._with(_design=design))

    def _mean_steps(self, products: Floats, loadings: Floats, is_held: np.ndarray) -> Floats:
        """By weighted least squares. A mean that the rows say nothing about stays as it is."""
        weighted = loadings.T * (self.variances.min() / self.variances[self._histories[:, 0]])
        curvature, slope = weighted * products[:, 0, 0] @ loadings, weighted @ products[:, -1, 0]
        free = (curvature.diagonal() > FAINTEST) & ~is_held
        scales, steps = np.sqrt(curvature.diagonal()[free]), np.zeros(self.n_states)
        scaled = curvature[np.ix_(free, free)] / scales / scales[:, None]
        steps[free] = np.linalg.lstsq(scaled, slope[free] / scales, 1e-12)[0] / scales
        return steps

    def _started(
        self, values: np.ndarray, weights: Floats, held: Held, rng: np.random.Generator
    ) -> Self:
        """A history's weight is taken as the product of those of its states."""
        compiled, size = self._on_histories()._compiled, _BLOCK // len(self._histories)
        sums = np.zeros(compiled.sums_shape)
        for begin in range(0, len(values), size):
            rows = np.arange(begin, min(begin + size, len(values)))
            joint = np.ones((len(rows), len(self._histories)))
            for lag, states in enumerate(self._histories.T):
                joint *= weights[np.maximum(rows - lag, 0)][:, states]
            sums += compiled.sums(values[rows], joint)
        return self._m_step(sums, held)

    def _parameters(self) -> dict[str, Parameter]:
        rest = self._deviations._parameters()
        constant = rest.pop("intercepts").constant
        return {"means": Parameter(self.means, "real", np.sqrt(self.variances), constant)} | rest

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        rest = {name: values[name] for name in self.parameters[1:]}
        return self._with(
            means=values["means"], _deviations=self._deviations._with_parameters(rest)
        )

    def _for_learning(self, values: np.ndarray) -> Self:
        return self._with(_deviations=self._deviations._for_learning(values))

    def _encode(self, data: Sequences) -> np.ndarray:
        return self._deviations._encode(data)

    def _count_rows(self, values: np.ndarray) -> int | None:
        return self._deviations._count_rows(values)

    def _features(self, values: np.ndarray) -> Floats:
        return self._deviations._features(values)

    def _sort_variances(self) -> Floats:
        return self.variances

    def _straightened(self, values: np.ndarray) -> Floats:
        return self._deviations._straightened(values)

    def _narrow(self, rows: Floats) -> list[int]:
        return self._deviations._narrow(rows)

    def _resolutions(self) -> Floats:
        return self._deviations._resolutions()

    def _constants(self) -> dict[int, float]:
        return self._deviations._constants()

    def _z_scores(self, values: np.ndarray, state: int) -> Floats:
        """Under whichever earlier states explain each row best."""
        plain, best = self._on_histories(), np.full((len(values), 1), np.inf)
        for history in np.flatnonzero(self._histories[:, 0] == state).tolist():
            scores = plain._z_scores(values, history)
            best = np.where(np.abs(best) < np.abs(scores), best, scores)
        return best


@lru_cache(16)
def _histories(states: int, order: int) -> Integers:
    places = states ** np.arange(order, -1, -1)
    return frozen(np.arange(states ** (order + 1))[:, None] // places % states)


def _check_size(states: int, order: int) -> None:
    if states ** min(order + 1, MOST_HISTORIES) > MOST_HISTORIES:
        raise ValueError(
            f"a switching mean with {states} states and order {order} needs a chain of "
            f"{states}^{order + 1} states, but the limit is {MOST_HISTORIES:,}; use fewer of either"
        )


def _refuse() -> NoReturn:
    raise ValueError(
        "a SwitchingMean's rows depend on earlier states too, which this call cannot allow for; "
        "make it on model.expanded(), and do not combine a SwitchingMean with other emissions"
    )
