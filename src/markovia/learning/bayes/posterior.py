"""`Posterior`: draws of a model's parameters, and whatever averages over them."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, Integers, as_count, frozen
from markovia.datasets.known import KnownStates
from markovia.display import Text, html_lines, text_table
from markovia.errors import FitWarning
from markovia.inference.averaged import AveragedForecast, averaged, mean_of
from markovia.learning import summary
from markovia.learning.bayes import estimates
from markovia.learning.bayes.diagnostics import FEWEST_DRAWS
from markovia.learning.bayes.estimates import Estimate
from markovia.learning.uncertainty.intervals import Interval, as_level, percentile_interval
from markovia.model import HMM
from markovia.sequences import Data

if TYPE_CHECKING:
    import polars as pl


class Posterior:
    """Draws from the posterior distribution of a model's parameters.

    Iterating over it gives each draw as an `HMM`, chain after chain. A state has the same meaning
    in every draw.

    Parameters
    ----------
    model : HMM
        A model of the same form as the draws, which supplies all but the parameters' values.
    draws, log_likelihoods, n_states
        As below.

    Attributes
    ----------
    draws : dict of ndarray, (chains, draws, ...)
        Under names such as "transition" and "emission.means". ArviZ takes the dict as it is.
    log_likelihoods : ndarray, (chains, draws), or None
        That of the data under each draw.
    n_states : ndarray, (chains, draws), or None
        With `max_states`, how many states each draw has in use. They come first.
    """

    def __init__(
        self,
        model: HMM,
        draws: Mapping[str, ArrayLike],
        log_likelihoods: ArrayLike | None = None,
        n_states: ArrayLike | None = None,
    ) -> None:
        shapes = {name: p.values.shape for name, p in model._parameters().items()}
        if set(draws) != set(shapes):
            raise ValueError(f"draws has {list(draws)}; give just the parameters {list(shapes)}")
        self._template = model
        self._shape = front = np.shape(draws[next(iter(shapes))])[:2]
        if len(front) < 2 or 0 in front:
            raise ValueError("draws has none; give arrays with shape (chains, draws, ...)")
        self.draws = {
            name: _checked(f"draws[{name!r}]", draws[name], (*front, *shape), np.float64)
            for name, shape in shapes.items()
        }
        if model._transition._reads_time:  # its parameter holds a one where there is no jump
            is_blank = model._parameters()["transition.rates"].constant
            rates = np.where(is_blank, 0.0, self.draws["transition.rates"])
            self.draws["transition.rates"] = frozen(rates)
        self.log_likelihoods = self.n_states = None
        if log_likelihoods is not None:
            self.log_likelihoods = _checked("log_likelihoods", log_likelihoods, front, np.float64)
        if n_states is not None:
            self.n_states = _checked("n_states", n_states, front, np.int64)

    @cached_property
    def model(self) -> HMM:
        """The model whose parameters are the posterior means.

        With `max_states`, it has the most probable number of states.
        """
        template, draws = self._reported._template, self._reported._pooled
        means = {}
        for name, parameter in template._parameters().items():
            own = draws[name]
            is_angle = parameter.domain == "angle"
            mean = np.angle(np.exp(1j * own).mean(0)) if is_angle else own.mean(0)
            means[name] = np.where(np.ptp(own, 0) == 0, own[0], mean)
        return template._with_parameters(means)

    @property
    def n_states_probabilities(self) -> dict[int, float]:
        """The posterior probability of each number of states that some draw has."""
        if self.n_states is None:
            return {self._template.n_states: 1.0}
        numbers, counts = np.unique(self.n_states, return_counts=True)
        return dict(zip(numbers.tolist(), (counts / len(self)).tolist(), strict=True))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Any reasons to doubt that the chains have converged, each with its remedy."""
        if self.n_states is not None:
            number = self.model.n_states
            shares = (self.n_states == number).mean(1)
            if np.ptp(shares) > 0.5:
                return (
                    f"the chains disagree about the number of states: they have {number} in "
                    f"{shares.min():.0%} to {shares.max():.0%} of their draws; raise draws, "
                    "or give n_states",
                    *estimates.doubts(self._estimates),
                )
        return tuple(estimates.doubts(self._estimates))

    def summary(self, level: float = 0.95) -> str:
        """Each parameter's mean, deviation, credible interval, R-hat and effective sample sizes.

        Poor diagnostics also raise a `FitWarning`. With `max_states`, the figures come from the
        draws that have the most probable number of states.
        """
        parts = ["\n".join(self._headline())]
        if self.n_states is not None:
            rows = [[str(n), f"{p:.1%}"] for n, p in self.n_states_probabilities.items()]
            parts.append(text_table([["states", "probability"], *rows]))
        parts.append(estimates.table(self._estimates, as_level(level)))
        parts.append("\n".join(f"Warning: {note}" for note in self.notes))
        for note in self.notes:
            warnings.warn(note, FitWarning, stacklevel=2)
        return Text("\n\n".join(parts).rstrip())

    def coefficients(self, level: float = 0.95) -> "pl.DataFrame":
        """The summary as a table, with a row for each entry that is not fixed.

        The columns are parameter, entry, mean, std_dev, low, high, r_hat, ess_bulk and ess_tail.
        """
        import polars as pl

        level = as_level(level)
        rows = []
        for each in self._estimates:
            figures = each.draws.mean(), each.draws.std(), *each.interval(level)
            diagnostics = each.r_hat, each.bulk_size, each.tail_size
            rows.append((each.parameter, each.entry, *figures, *diagnostics))
        numbers = "mean", "std_dev", "low", "high", "r_hat", "ess_bulk", "ess_tail"
        schema = [("parameter", pl.String), ("entry", pl.String)]
        table = pl.DataFrame(rows, [*schema, *((n, pl.Float64) for n in numbers)], orient="row")
        return table.fill_nan(None)

    def table(self) -> "pl.DataFrame":
        """A row for each draw.

        The columns are chain, draw, any log_likelihood and n_states, and then each entry that is
        not fixed, under a name such as "emission.means[0]".
        """
        import polars as pl

        chains, draws = np.indices(self._shape)
        figures = {"log_likelihood": self.log_likelihoods, "n_states": self.n_states}
        columns: dict[str, ArrayLike] = {"chain": chains.ravel(), "draw": draws.ravel()}
        columns |= {name: own.ravel() for name, own in figures.items() if own is not None}
        for parameter, entry, values in estimates.entries(self._template, self._pooled):
            name = f"{parameter}[{entry}]"
            while name in columns:  # users' names may contain the commas that join them
                name += "'"
            columns[name] = values
        return pl.DataFrame(columns)

    def interval(self, function: Callable[[HMM], ArrayLike], level: float = 0.95) -> Interval:
        """The central credible interval of any function of the model.

        Parameters
        ----------
        function : callable
            From an `HMM` to a number or an array. With `max_states`, it is given the draws that
            have the most probable number of states, without their empty states.
        level : float

        Returns
        -------
        low, high : float or ndarray
            Shaped like the function's value.
        """
        return percentile_interval([*self._reported], function, level)

    def filter(
        self, data: Data, *, known_states: KnownStates = None, draws: int | None = None
    ) -> Floats:
        """`HMM.filter`, averaged over all draws or over so many, with shape (rows, K).

        Each draw's filter never looks ahead, but the draws know the rows that they were fitted to.
        """
        return self._average(HMM.filter, data, known_states, draws)

    def smooth(
        self, data: Data, *, known_states: KnownStates = None, draws: int | None = None
    ) -> Floats:
        """`HMM.smooth`, averaged over all draws or over so many, with shape (rows, K)."""
        return self._average(HMM.smooth, data, known_states, draws)

    def forecast(
        self,
        data: Data,
        steps: int | None = None,
        *,
        times: ArrayLike | None = None,
        covariates: Any = None,
        draws: int | None = 1000,
    ) -> AveragedForecast:
        """The posterior predictive distribution of the `steps` rows that follow each sequence.

        It is the mixture of `HMM.forecast` over at most `draws` evenly spaced draws, or over all
        for None, and has the same methods.
        """
        data = self._template._matched(data)
        models = [*self._thinned(draws)]
        forecasts = (m.forecast(data, steps, times=times, covariates=covariates) for m in models)
        return averaged(forecasts, len(models))

    def __len__(self) -> int:
        return self._shape[0] * self._shape[1]

    def __iter__(self) -> Iterator[HMM]:
        return self._thinned(None)

    def _thinned(self, draws: int | None) -> Iterator[HMM]:
        count = len(self) if draws is None else min(as_count("draws", draws, 1), len(self))
        kept = np.arange(count) * len(self) // count
        pooled = self._pooled
        for number in kept.tolist():
            values = {name: own[number].copy() for name, own in pooled.items()}
            yield self._template._with_parameters(values)

    def _average(
        self, method: Callable[..., Floats], data: Data, known: KnownStates, draws: int | None
    ) -> Floats:
        data = self._template._matched(self._template._knowing(data, known))
        return mean_of(method(model, data) for model in self._thinned(draws))

    @property
    def _pooled(self) -> dict[str, Floats]:
        """The draws of all chains along one axis."""
        return {name: own.reshape(len(self), *own.shape[2:]) for name, own in self.draws.items()}

    @cached_property
    def _are_reported(self) -> np.ndarray:
        """The draws that have the most probable number of states, with shape (chains, draws)."""
        if self.n_states is None:
            return np.ones(self._shape, bool)
        return self.n_states == np.bincount(self.n_states.ravel()).argmax()

    @cached_property
    def _reported(self) -> "Posterior":
        """Those draws, as one chain and without their empty states."""
        if self.n_states is None:
            return self
        count = int(self.n_states[self._are_reported][0])
        template = self._template._reordered(np.arange(count))
        template = template._with(n_states=count, states=template.states[:count])
        draws = {}
        for name, parameter in template._parameters().items():
            own = self.draws[name][:, :, *map(slice, parameter.values.shape)][self._are_reported]
            draws[name] = own / own.sum(-1, keepdims=True) if parameter.domain == "simplex" else own
        return Posterior(template, {name: own[None] for name, own in draws.items()})

    @cached_property
    def _estimates(self) -> list[Estimate]:
        named = [*estimates.entries(self.model, self._reported._pooled)]
        return estimates.diagnosed(named, _equal_chains(self._are_reported.sum(1)))

    def _headline(self) -> list[str]:
        model = self.model
        states = summary._count(model.n_states, f"{summary._kind(model.emission)} state")
        chains, draws = map(summary._count, self._shape, ("chain", "draw"))
        lines = [f"Posterior of {states}, from {chains} of {draws}"]
        if self.n_states is not None:
            lines.append(
                f"That is the most probable number of up to {self._template.n_states}; "
                f"the estimates come from the {self._are_reported.mean():.0%} of draws that have it"
            )
        if self.log_likelihoods is not None:
            mean, deviation = self.log_likelihoods.mean(), self.log_likelihoods.std()
            lines.append(f"Log-likelihood {mean:.2f} on average, with deviation {deviation:.2f}")
        return lines

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._template, self.draws, self.log_likelihoods, self.n_states)

    def _repr_html_(self) -> str:
        lines = [*self._headline(), *(f"Warning: {note}" for note in self.notes), "The means:"]
        return html_lines(lines) + self.model._repr_html_()

    def __repr__(self) -> str:
        return f"<{self._headline()[0]}>"


def _checked(name: str, values: ArrayLike, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    array: np.ndarray = np.ascontiguousarray(values, dtype).view()
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; give it shape {shape}, chains first")
    return frozen(array)


def _equal_chains(counts: Integers) -> Integers:
    """Places in pooled chains of these lengths: as many from each, with shape (chains, draws).

    A chain with far fewer than the others is left out, or it would cut them all short.
    """
    are_kept = counts >= min(max(counts.max() // 4, FEWEST_DRAWS), counts.max())
    firsts = counts.cumsum() - counts
    return firsts[are_kept, None] + np.arange(counts[are_kept].min())
