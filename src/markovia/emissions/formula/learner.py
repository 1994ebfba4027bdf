"""How a family whose parameters follow formulas learns."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from markovia.checks import Floats, Integers
from markovia.components.parameter import NOTHING_HELD, Held, Parameter
from markovia.emissions.compiled import HANDFUL
from markovia.emissions.formula import regressors
from markovia.emissions.formula.base import FormulaEmission
from markovia.emissions.formula.m_step import Quadratic, change_of
from markovia.emissions.formula.predictors import Group, Predictor
from markovia.emissions.standard.base import Unbounded
from markovia.emissions.standard.continuous import Continuous
from markovia.formulas import PenalisedTerm, Penalty

_MOST_FEATURES = 12  # columns of the designs that the search clusters by
_SOFTENING = 0.2  # of the first weights for choices, which hard labels would separate
_UNINFORMED = 0.05  # information on a change of one in the predictor, as from no rows at all


class FormulaLearner(FormulaEmission):
    """The M-step, the prior, and what the search and the warnings ask of an emission.

    A pseudocount is a share of an imagined row of each outcome, spread over the landmarks.
    """

    _may_overshoot = True
    _smoothness: Mapping[str, Floats]  # for each penalty, (K, columns or outcomes)
    _landmarks: Floats  # encoded columns of the designs; see `regressors.landmarks`
    _largest_count = 1.0
    _redundant: tuple[tuple[str, int], ...] = ()  # parameters, and columns of their designs
    _last_sums: Floats | None = None  # those that the last M-step had, with K rows

    def reordered(self, order: Integers) -> Self:
        return self._with(
            n_states=len(order),
            _coefficients=self._coefficients[order],
            _smoothness={name: values[order] for name, values in self._smoothness.items()},
            _last_sums=None if self._last_sums is None else self._last_sums[order],
        )

    @property
    def n_parameters(self) -> int:
        """A term that the others determine does not count."""
        count = super().n_parameters
        for own in self._predictors.each:
            copies = own.copies * self._predictors.n_columns
            for name, term in self._redundant:
                if own.design and name == own.name:
                    count -= copies * (1 if own.design.shared[term] else self.n_states)
        return count

    def _parameters(self) -> dict[str, Parameter]:
        predictors, found = self._predictors, {}
        means, spreads = self._regressors
        steps = 1 / predictors.multiplied(spreads)
        leverage = np.abs(predictors.multiplied(means, 0.0)) * steps
        steps[predictors.records[:, 3]] += np.add.reduceat(leverage, predictors.records[:, 3])
        scales = np.broadcast_to(steps, self._coefficients.shape).copy()
        if predictors.links[0].domain == "real":  # a location steps in units of the noise
            noise = np.sqrt(self._central()._widths())
            scales[..., predictors.owners == 0] *= noise[..., None]
        scales = scales.reshape(self.n_states, -1)
        for name, values in self._attributes().items():
            own, places, _, is_shared = predictors.groups[name]
            states = slice(1 if is_shared else None)
            domain = "real" if own.design else own.link.domain
            scale = scales[states, places] if domain == "real" else 1.0
            found[name] = Parameter(values[states], domain, scale)
        return found

    def _with_parameters(self, values: dict[str, Floats]) -> Self:
        flat, before = self._coefficients.reshape(self.n_states, -1).copy(), self._attributes()
        for name, (own, places, *_) in self._predictors.groups.items():
            with np.errstate(divide="ignore"):
                linked = values[name] if own.design else own.link.forward(values[name])
            flat[:, places] = np.where(values[name] == before[name], flat[:, places], linked)
        return self._with_coefficients(flat.reshape(self._coefficients.shape))

    def _with_coefficients(self, coefficients: Floats, **changes: Any) -> Self:
        """A constant parameter is kept within its limits here, and the others row by row."""
        for j, own in enumerate(self._predictors.each):
            if own.design is None:
                coefficients[..., own.at] = np.clip(
                    coefficients[..., own.at], *self._limits[:, j].T
                )
        return self._with(_coefficients=coefficients, **changes)

    def _m_step(self, sums: Floats, held: Held = NOTHING_HELD) -> Self:
        predictors, shape = self._predictors, self._coefficients.shape
        sums = total = self._compiled.checked(sums)
        if imagined := self._imagined():
            rows, weight = imagined
            total = sums + self._compiled.sums(rows, np.full((len(rows), self.n_states), weight))
        free = np.tile(predictors.is_term, shape[:2])
        for name, mask in held.items():
            free[:, predictors.groups[name].places] = ~mask
        likelihood = Quadratic.of(total, shape)
        change = change_of(
            predictors,
            likelihood,
            self._penalty(),
            free=free.reshape(shape) & ~self._is_stopped(likelihood.gradient),
            centres=self._centres,
            landmarks=predictors.multiplied(self._landmarks - self._regressors.centres),
        )
        last = sums.reshape(self.n_states, -1).copy()
        return self._with_coefficients(self._coefficients + change, _last_sums=last)

    def _is_stopped(self, gradient: Floats) -> np.ndarray:
        """Which of the (K, D, Q) coefficients are constants that press against a limit."""
        stopped = np.zeros(gradient.shape, bool)
        for j, own in enumerate(self._predictors.each):
            if own.design is None:
                value, (lowest, highest) = self._coefficients[..., own.at], self._limits[:, j].T
                rises = gradient[..., own.at] > 0
                stopped[..., own.at] = np.where(rises, value >= highest, value <= lowest)
        return stopped

    def _imagined(self) -> tuple[Floats, float] | None:
        """The encoded rows that a pseudocount stands for, and the weight of each."""
        amount = getattr(self._plain, "pseudocount", 0) or self._pseudocount
        if not amount or isinstance(self._plain, Continuous):
            return None
        count, trials = self._predictors.n_responses, getattr(self._plain, "trials", None)
        if isinstance(self._plain, Unbounded):
            responses = np.full((1, count), self._largest_count)
        elif self._predictors.form.has_outcomes:
            responses = np.eye(count) * (trials or 1)
        else:
            responses = np.outer([0, 1], np.ones(count) * self._plain.trials)
        columns = np.tile(self._landmarks, (len(responses), 1))
        rows = np.hstack([responses.repeat(len(self._landmarks), 0), columns])
        return rows, amount / len(self._landmarks) / responses.max()

    def _log_prior(self) -> float:
        total = 0.0
        if imagined := self._imagined():
            total += imagined[1] * self._compiled.log_values(imagined[0]).sum()
        if penalty := self._penalty():
            total += np.vdot(penalty.gradient, self._coefficients) / 2
        return float(total)

    def _penalties(self) -> Iterator[tuple[str, str, Group, Penalty]]:
        """Each penalty's name, and the name and the group of the parameter that it is on."""
        for name, group in self._predictors.groups.items():
            design = group.predictor.design
            for penalty in design.penalties if design else ():
                if penalty.columns.start in group.terms:
                    yield f"{group.predictor.name}.{penalty.name}", name, group, penalty

    def _penalty(self) -> Quadratic | None:
        """That of the log prior. The states take equal parts of a shared term's."""
        if not self._smoothness:
            return None
        size = self._predictors.size
        matrix = np.zeros((*self._coefficients.shape, size))
        for key, _, group, penalty in self._penalties():
            weights = self._smoothness[key] / (self.n_states if group.is_shared else 1)
            weights = weights.reshape(*matrix.shape[:2], -1)
            for copy, places in enumerate(group.predictor.terms[:, penalty.columns]):
                matrix[..., places[:, None], places] += (
                    weights[..., copy, None, None] * penalty.matrix
                )
        return Quadratic(-(matrix @ self._coefficients[..., None])[..., 0], matrix)

    def _penalised_terms(self) -> dict[str, PenalisedTerm]:
        """One for each penalty, state, and column or outcome."""
        found = {}
        for key, name, group, penalty in self._penalties():
            smoothness = self._smoothness[key][: 1 if group.is_shared else None]
            entries = np.arange(smoothness.size * len(group.terms)).reshape(*smoothness.shape, -1)
            own = (group.terms >= penalty.columns.start) & (group.terms < penalty.columns.stop)
            for index, value in np.ndenumerate(smoothness):
                term = PenalisedTerm(name, entries[index][own], penalty.matrix, penalty.rank, value)
                found[self._term_name(key, group, index)] = term
        return found

    def _with_smoothness(self, values: dict[str, float]) -> Self:
        smoothness = {key: own.copy() for key, own in self._smoothness.items()}
        for key, _, group, _ in self._penalties():
            for index, value in np.ndenumerate(smoothness[key]):
                smoothness[key][index] = values.get(self._term_name(key, group, index), value)
        return self._with(_smoothness=smoothness)

    def _term_name(self, key: str, group: Group, index: tuple[int, ...]) -> str:
        """The key, with the state and the column or outcome if these tell terms apart."""
        places = index[group.is_shared : 1 + (self._smoothness[key].shape[1] > 1)]
        return f"{key}{list(places) or ''}"

    def _for_learning(self, values: np.ndarray) -> Self:
        responses, columns = self._split(values)
        columns = columns[~np.isnan(responses).all(1)]
        if not len(columns):
            return self
        redundant = tuple(
            pair for own in self._predictors.each for pair in self._flat(own, columns)
        )
        informed = self._with(_landmarks=regressors.landmarks(columns), _redundant=redundant)
        if isinstance(self._plain, Continuous):
            return informed._with_floors(np.ascontiguousarray(responses), columns)
        return informed._with(_largest_count=max(float(np.nanmax(responses)), 1.0))

    def _flat(self, own: Predictor, columns: Floats) -> list[tuple[str, int]]:
        """The unpenalised terms of a design that follow from those before them."""
        if own.design is None:
            return []
        matrix = columns[:, own.columns]
        if own.has_intercept:
            matrix = np.column_stack([np.ones(len(matrix)), matrix - matrix[0]])
        is_checked = np.ones(matrix.shape[1], bool)
        for penalty in own.design.penalties:
            is_checked[penalty.columns] = False
        terms = np.flatnonzero(is_checked)[regressors.redundant(matrix[:, is_checked])]
        return [(own.name, term) for term in terms.tolist()]

    def _with_floors(self, responses: Floats, columns: Floats) -> Self:
        """Limits that keep every row's width above the floor, or above its present value."""
        predictors = self._predictors
        plain = self._plain._for_learning(responses)
        limits = np.tile([link.limits for link in predictors.links], (predictors.n_columns, 1, 1))
        present = self._linear(self._landmarks)
        for j, own in enumerate(predictors.each):
            if power := predictors.form.widths.get(own.name):
                is_raw = own.name == "standard_deviations"  # the others are on the family's scale
                floors = np.log(plain._precision.variances if is_raw else plain._floors)
                floors = np.minimum(floors, (power * present[..., j]).min((0, 1)))
                limits[:, j, int(power < 0)] = np.clip(floors / power, *own.link.limits)
        return self._with(_plain=plain, _limits=limits)

    def _features(self, values: np.ndarray) -> Floats:
        """Residuals from one line for all rows, the responses, and the gradient of each slope."""
        responses, columns = self._split(values)
        if self._predictors.form.has_outcomes:
            own = responses / np.maximum(np.nansum(responses, 1, keepdims=True), 1)
        else:
            own = self._plain._features(responses)
        seen = ~np.isnan(own).any(1)
        if not seen.any():
            return own
        means, spreads = self._regressors
        columns = np.column_stack([np.ones(len(own)), (columns - means) / spreads])
        left = own - columns @ np.linalg.lstsq(columns[seen], own[seen], 1e-6)[0]
        slopes = left[:, :, None] * columns[:, None, 1 : 1 + _MOST_FEATURES // own.shape[1]]
        return np.hstack([left, own, slopes.reshape(len(own), -1)])

    def _started(self, values: np.ndarray, weights: Floats, held: Held, rng: Any) -> Self:
        if self._predictors.links[0].domain in ("unit", "simplex"):
            weights = weights + _SOFTENING * weights.mean(1, keepdims=True) * (weights > 0)
        return self._climbed(values, weights, held, 6)

    def _climbed(self, values: Floats, weights: Floats, held: Held, limit: int) -> Self:
        """Up to so many M-steps on rows in memory, each halved until it gains."""

        def objective(emission: Self) -> float:
            logs = emission._compiled.log_values(values)
            return float(np.vdot(weights, logs)) + emission._log_prior()

        current, reached = self, objective(self)
        for _ in range(limit):
            better = current._m_step(current._compiled.sums(values, weights), held)
            for _ in range(20):
                if (gain := objective(better) - reached) >= 0:
                    break
                better = better._with_coefficients(
                    (better._coefficients + current._coefficients) / 2
                )
            else:
                break
            current, reached = better, reached + gain
            if gain < 1e-3 * weights.sum():
                break
        return current

    def _straightened(self, values: np.ndarray) -> Floats:
        if self._predictors.form.has_outcomes:
            return values[:, :0]
        return self._plain._straightened(self._split(values)[0])

    def _narrow(self, rows: Floats) -> list[int]:
        """The collapsed states: those at the floor, or fitting a few rows almost exactly."""
        if not isinstance(self._plain, Continuous):
            return []
        predictors, widths = self._linear(self._landmarks), self._central()._widths()
        pooled = rows / rows.sum() @ np.minimum(widths, 1e300)
        few = rows < HANDFUL + 2 * self._predictors.n_encoded
        narrow = few[:, None] & (widths < 1e-3 * pooled)
        for j, own in enumerate(self._predictors.each):
            if power := self._predictors.form.widths.get(own.name):
                room = power * (predictors[..., j] - self._limits[:, j, int(power < 0)])
                narrow |= room.min(0) < 1e-6
        return np.flatnonzero((narrow & ~self._plain._precision.constant).any(1)).tolist()

    def _z_scores(self, values: np.ndarray, state: int) -> Floats:
        responses, columns = self._split(values)
        each = self._member(self._predictors.values(self._linear(columns)[:, state]))
        centres = each._straightened(each.sort_keys().reshape(responses.shape))
        return (each._straightened(responses) - centres) / np.sqrt(each._widths())

    def _resolutions(self) -> Floats:
        return self._plain._resolutions()

    def _constants(self) -> dict[int, float]:
        return self._plain._constants()

    def _remarks(self, names: list[str]) -> list[str]:
        remarks = [
            f"{self.terms[name][term]} in the formula for {name} is constant or follows from the "
            "terms before it, so the data do not determine its coefficients; leave it out"
            for name, term in self._redundant
        ]
        own = self._predictors.each[0]
        if own.design and not isinstance(self._plain, Continuous) and self._is_separated(own):
            remarks.append(
                f"the covariates of {own.name} predict some outcomes perfectly (separation), or a "
                "state has no rows for one of them, so the data put no bound on some coefficients "
                "and their sizes mean little; drop a term, use fewer states or give a pseudocount"
            )
        return remarks

    def _is_separated(self, own: Predictor) -> bool:
        """Whether some change in a state's own terms, or in all states alike, costs nothing."""
        if self._last_sums is None or own.design is None:
            return False
        predictors = self._predictors
        information = Quadratic.of(self._last_sums, self._coefficients.shape).information
        if penalty := self._penalty():
            information = information + penalty.information
        matrix = predictors.multiplied(self._landmarks)[:, own.terms[0]]
        to_intercept = predictors.intercepts == np.arange(predictors.size)[:, None]
        centring = np.eye(predictors.size) + to_intercept * self._centres
        cases = (
            (information, ~own.design.shared),
            (information.sum(0), np.ones(matrix.shape[1], bool)),
        )
        for matrices, terms in cases:
            directions = np.kron(np.eye(own.copies), regressors.unit_directions(matrix[:, terms]))
            directions = centring[:, own.terms[:, terms].ravel()] @ directions
            if (np.linalg.eigvalsh(directions.T @ matrices @ directions) < _UNINFORMED).any():
                return True
        return False
