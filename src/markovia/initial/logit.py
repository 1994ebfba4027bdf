"""A first state, or a cluster, that depends on covariates."""

import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia import simplex
from markovia.checks import Floats, Integers, as_count, as_distributions, as_numbers, require
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.components.probabilities import Probabilities
from markovia.components.reparameterisation import ExactScores
from markovia.display import show
from markovia.formulas import Design, PenalisedTerm
from markovia.initial.component import InitialComponent
from markovia.initial.regression import Multinomial, log_softmax
from markovia.sequences import Sequences
from markovia.sequences.coercion import count_rows_in, with_covariates

_FLAT = 0.05  # information that leaves the log odds uncertain by about five
_FAR = 10.0  # in log odds


class Distinct(NamedTuple):
    """The distinct rows of a design, and for each sequence the place of its own."""

    matrix: Floats
    offset: Floats
    places: Integers


_DISTINCT: dict[int, tuple[Design, Distinct]] = {}  # by the identity of the data


class Starts(NamedTuple):
    """The expected starts in each state, (N, K), at each of some rows of the design."""

    matrix: Floats
    offset: Floats
    counts: Floats


class LogitInitial(InitialComponent):
    """The log odds of starting in each state, or in each cluster, follow a formula.

    It reads the covariates of a sequence's first row. `fit` makes one for `initial=`, and for
    `Clusters` that have a `membership`.

    Parameters
    ----------
    coefficients : array, (G, P)
        For each of G outcomes, which are the states or the clusters, and each of `design.names`.
    design : Design
    within : array, (G, K), optional
        For clusters: P(first state | cluster), which is zero outside the cluster.
    reference : int
        The outcome whose coefficients are zero.
    smoothness : dict, optional
        For each s() and re() term, the weight of its penalty: a number, or one for each outcome.
    """

    _varies, _holds_entries = True, False
    coefficients: Floats
    design: Design
    within: Floats | None
    reference: int
    smoothness: dict[str, Floats]
    _centre: Floats  # a typical row of the design, and last its offset
    _scales: Floats  # for each column, a coefficient that changes the log odds by about one

    def __init__(
        self,
        coefficients: ArrayLike,
        design: Design,
        within: ArrayLike | None = None,
        reference: int = 0,
        smoothness: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        if not isinstance(design, Design):
            raise ValueError(f"design is {design!r:.40}; give a markovia.formulas.Design")
        if design.shared.any():
            raise ValueError("shared() has no meaning for the first state; leave it out")
        table, width = as_numbers("coefficients", coefficients), len(design.names)
        if (
            table.ndim != 2
            or table.shape[1] != width
            or as_count("reference", reference, 0) >= len(table)
        ):
            raise ValueError(f"coefficients has shape {table.shape}; give (outcomes, {width})")
        is_free = np.arange(len(table)) != reference
        remedy = f"outcome {reference} is the reference, so subtract its row from all"
        require("coefficients", table, is_free[:, None] | (table == 0), remedy)
        if within is not None:
            within = as_distributions("within", within, (len(table), *np.shape(within)[-1:]))
            is_apart = (within == 0) | ((within > 0).sum(0) == 1)
            require("within", within, is_apart, "a state belongs to one cluster")
        weights = {}
        for name in (penalty.name for penalty in design.penalties):
            own = as_numbers("smoothness", (smoothness or {}).get(name, 1.0))
            require("smoothness", own, own > 0, "it must be positive")
            weights[name] = own * np.ones(len(table))
        self._set(
            coefficients=table,
            design=design,
            within=within,
            reference=reference,
            smoothness=weights,
            covariates=design.covariates,
            _n_covariates=len(design.covariates),
            _centre=np.eye(width + 1)[0],
            _scales=np.ones(width),
        )

    def probabilities(self, covariates: Any) -> Floats:
        """P(first state) for each row of a dict or a data frame, with shape (rows, K)."""
        rows = count_rows_in(covariates, self._n_covariates) or 1
        return np.exp(self._log_starts(with_covariates(covariates, self.design.covariates, rows)))

    def to_dict(self) -> dict[str, Any]:
        """What a model's file holds of it."""
        names = "coefficients", "within", "reference", "smoothness"
        return {name: getattr(self, name) for name in names} | {"design": self.design.to_dict()}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        others = {name: value for name, value in fields.items() if name != "design"}
        return cls(**others, design=Design.from_dict(fields["design"]))

    def __repr__(self) -> str:
        within = "" if self.within is None else f", within={show(self.within)}"
        reference = f", reference={self.reference}" if self.reference else ""
        return f"LogitInitial({show(self.coefficients)}, {self.design}{within}{reference})"

    @property
    def _free(self) -> np.ndarray:
        return np.arange(len(self.coefficients)) != self.reference

    @property
    def _weights(self) -> Floats:
        return (
            np.ones(len(self.coefficients)) if self.within is None else np.sign(self.within.sum(0))
        )

    def _rows(self, firsts: Sequences) -> Distinct:
        """EM asks for these at every update, so they are kept as long as the data are."""
        if (memo := _DISTINCT.get(id(firsts))) is None:
            weakref.finalize(firsts, _DISTINCT.pop, id(firsts), None)
        if memo is None or memo[0] is not self.design:
            offset = self.design.offset(firsts)
            offset = np.zeros(len(firsts.values)) if offset is None else offset
            table = np.column_stack([self.design.matrix(firsts), offset])
            rows, places = np.unique(table, axis=0, return_inverse=True)
            memo = self.design, Distinct(rows[:, :-1], rows[:, -1:], places.ravel())
            _DISTINCT[id(firsts)] = memo
        return memo[1]

    def _log_starts(self, firsts: Sequences) -> Floats:
        matrix, offset, places = self._rows(firsts)
        return self._logs(matrix, offset)[places]

    def _logs(self, matrix: Floats, offset: Floats) -> Floats:
        logs = log_softmax(matrix @ self.coefficients.T + offset * self._free)
        if self.within is None:
            return logs
        return np.ascontiguousarray(
            logs[:, self.within.argmax(0)] + simplex.log(self.within.sum(0))
        )

    def _for_learning(self, firsts: Sequences) -> Self:
        matrix, offset, places = self._rows(firsts)
        matrix, offset = matrix[places], offset[places]
        spreads = matrix.std(0)
        centre = np.append(matrix.mean(0), offset.mean())
        return self._with(_centre=centre, _scales=1 / np.where(spreads > 0, spreads, 1))

    def _statistics(self, posteriors: Floats, firsts: Sequences) -> Starts:
        matrix, offset, places = self._rows(firsts)
        counts = [np.bincount(places, column, len(matrix)) for column in posteriors.T]
        return Starts(matrix, offset, np.column_stack(counts))

    def _with_counts(self, statistics: Starts, counts: Floats) -> Starts:
        """They count as seen at the covariates' centre."""
        added = self._centre[:-1], self._centre[-1:], counts
        return Starts(*map(np.vstack, zip(statistics, added, strict=True)))

    def _log_prior(self, counts: Floats) -> float:
        logs = self._logs(self._centre[None, :-1], self._centre[None, -1:])[0]
        penalties = (term.log_prior(self.coefficients) for term in self._penalised_terms().values())
        return float(counts[logs > -np.inf] @ logs[logs > -np.inf]) + sum(penalties)

    def _regression(self, starts: Starts) -> Multinomial:
        outcomes, width = self.coefficients.shape
        penalties = np.zeros((outcomes, width, width))
        for name, columns, matrix, _ in self.design.penalties:
            penalties[:, columns, columns] += self.smoothness[name][:, None, None] * matrix
        counts = starts.counts if self.within is None else starts.counts @ (self.within > 0).T
        return Multinomial(starts.matrix, starts.offset, counts, self._free, penalties)

    def _counts_within(self, starts: Starts) -> Floats:
        assert self.within is not None
        return starts.counts.sum(0) * (self.within > 0)

    def _m_step(self, statistics: Starts, held: Held = NOTHING_HELD) -> Self:
        better = self._with(coefficients=self._regression(statistics).improved(self.coefficients))
        if self.within is None:
            return better
        return better._with(within=simplex.normalised(self._counts_within(statistics), self.within))

    def _remarks(self, statistics: Starts) -> Iterator[str]:
        regression = self._regression(statistics)
        scores = statistics.matrix @ self.coefficients.T
        if np.ptp(scores, axis=0).max() > _FAR:
            information = regression.information(self.coefficients, regression.basis())
            if np.linalg.eigvalsh(information)[0] < _FLAT:
                yield (
                    f"the covariates of {self.design.formula!r} separate the starts: some rule out "
                    "a first state or a cluster, so those coefficients are very large and only "
                    "their signs mean anything; merge rare levels, or drop the term"
                )

    def _parameters(self) -> dict[str, Parameter]:
        found = {
            "coefficients": Parameter(self.coefficients, "real", self._scales, ~self._free[:, None])
        }
        return (
            found if self.within is None else found | {"within": Parameter(self.within, "simplex")}
        )

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        return self._with(**values)

    def _loosened(self, template: Self, share: float) -> Self:
        loose = self._with(coefficients=self.coefficients * (1 - share))
        if self.within is None or template.within is None:
            return loose
        return loose._with(within=(1 - share) * self.within + share * template.within)

    def _reordered(self, order: Integers) -> Self:
        """The first outcome becomes the reference, unless that would change the model's prior."""
        within = None if self.within is None else self.within[:, order]
        outcomes = order if within is None else within.argmax(1).argsort()
        table, reference = self.coefficients[outcomes], int(outcomes.argsort()[self.reference])
        if not (self.design.has_offset or self.smoothness):
            table, reference = table - table[0], 0
        return self._with(
            coefficients=table,
            within=None if within is None else within[outcomes],
            reference=reference,
            smoothness={name: weights[outcomes] for name, weights in self.smoothness.items()},
        )

    def _penalised_terms(self) -> dict[str, PenalisedTerm]:
        places = np.arange(self.coefficients.size).reshape(self.coefficients.shape)
        return {
            f"{name}[{g}]": PenalisedTerm(
                "coefficients", places[g, columns], matrix, rank, self.smoothness[name][g]
            )
            for name, columns, matrix, rank in self.design.penalties
            for g in np.flatnonzero(self._free).tolist()
        }

    def _with_smoothness(self, values: dict[str, float]) -> Self:
        smoothness = {
            name: np.array([values.get(f"{name}[{g}]", own) for g, own in enumerate(weights)])
            for name, weights in self.smoothness.items()
        }
        return self._with(smoothness=smoothness)

    def _exact_scores(self, free: dict[str, np.ndarray], values: np.ndarray) -> ExactScores:
        """`values` is the design at the first rows."""
        nothing = Starts(values, values[:, :0], np.zeros((len(values), len(self._weights))))
        basis = (regression := self._regression(nothing)).basis()
        size = int(self._free.sum()) * basis.shape[1]
        inner = None
        if self.within is not None:
            inner = Probabilities(self.within)._exact_scores({"": free["within"]}, values)

        def moved(offset: Floats) -> LogitInitial:
            within = inner and inner.moved(offset[size:]).values
            table = regression.moved(self.coefficients, offset[:size], basis)
            return self._with(coefficients=table, within=within)

        def gradient(near: LogitInitial, starts: Starts) -> Floats:
            own = (near._regression(starts).gradient(near.coefficients) @ basis).ravel()
            if inner is None or near.within is None:
                return own
            return np.append(
                own, inner.gradient(Probabilities(near.within), near._counts_within(starts))
            )

        return ExactScores(size + (inner.size if inner else 0), moved, gradient)

    def _encode(self, data: Sequences) -> np.ndarray:
        return self.design.matrix(data)
