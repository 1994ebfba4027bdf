"""A family whose parameters follow formulas, as a distribution: all but how it learns."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from markovia.checks import Floats, Integers, as_states
from markovia.emissions.categorical import Categorical
from markovia.emissions.compiled import CompiledEmission, Kernel
from markovia.emissions.covariates import as_rows, with_names
from markovia.emissions.formula import kernels
from markovia.emissions.formula.predictors import Predictors
from markovia.emissions.formula.regressors import Regressors
from markovia.sequences import Data, Sequences, as_sequences


class FormulaEmission(CompiledEmission):
    """Samples and the `cdf` come from a plain member of the family, given each row's parameters."""

    _predictors: Predictors
    _plain: Any  # that member, which also checks and encodes the responses
    _coefficients: Floats  # (K, D, Q)
    _limits: Floats  # (D, J, 2) the least and the greatest value of each predictor
    _regressors: Regressors

    @property
    def formulas(self) -> Mapping[str, str]:
        """The formula of each parameter that has one."""
        return MappingProxyType({n: d.formula for n, d in self._predictors.designs.items()})

    @property
    def terms(self) -> Mapping[str, tuple[str, ...]]:
        """For each formula, the names of its P coefficients."""
        return MappingProxyType({n: d.names for n, d in self._predictors.designs.items()})

    @property
    def coefficients(self) -> Mapping[str, Floats]:
        """For each formula, its coefficients on the scale of its link.

        The shape is (K, P), or (K, D, P) for D columns, or (K, M - 1, P) for M outcomes.
        """
        predictors, flat = self._predictors, self._coefficients.reshape(self.n_states, -1)
        own = {p.name: flat[:, predictors.places_of(p)] for p in predictors.each if p.design}
        return MappingProxyType(own)

    def parameters_at(self, covariates: Data) -> dict[str, Floats]:
        """The value of every parameter in each state, at some rows of covariates.

        Parameters
        ----------
        covariates : data frame, dict of columns, array or `Sequences`
            In a dict, one value stands for a constant column. An array's columns are those of the
            attribute `covariates`.

        Returns
        -------
        dict of ndarray
            With shape (rows, K), or (rows, K, D) for D columns or outcomes. Where the formulas are
            for `means`, the family's usual parameters are there too.
        """
        values = self._values(self._design_at(covariates))
        return values | self._predictors.form.to_family(**values)

    def mean(self, covariates: Data = None) -> Floats:
        """Each state's expected row at these covariates: (rows, K) or (rows, K, D)."""
        means = self._member(self._values(self._design_at(covariates))).mean()
        return means if self.covariates else means[0]

    def cdf(self, x: Data, covariates: Data = None) -> Floats:
        data = as_sequences(x, covariates=covariates)
        return self._member(self._values(self._design_of(data))).cdf(data)

    def cdf_below(self, x: Data, covariates: Data = None) -> Floats:
        data = as_sequences(x, covariates=covariates)
        return self._member(self._values(self._design_of(data))).cdf_below(data)

    def sample(self, states: Integers, covariates: Data, rng: Any) -> np.ndarray:
        states = as_states(states, self.n_states)
        rows, columns = np.arange(len(states)), self._design_at(covariates, len(states))
        values = self._predictors.values(self._linear(columns)[rows, states])
        return self._member(values).sample(rows, None, rng)

    def sort_keys(self) -> Floats:
        """Those of the plain family, at the average row of the design."""
        return self._central().sort_keys()

    def __getattr__(self, name: str) -> Any:
        """A parameter without a formula, or an option such as `trials`."""
        if not name.startswith("_"):
            if name in self._predictors.designs:
                remedy = f"read coefficients[{name!r}], or call parameters_at(covariates)"
                raise AttributeError(f"{name} follows a formula; {remedy}")
            if name in self._predictors.groups:
                return self._attributes()[name]
            if name in ("symbols", "trials"):
                return getattr(self._plain, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _attributes(self) -> dict[str, Floats]:
        flat, found = self._coefficients.reshape(self.n_states, -1), {}
        for name, (own, places, *_) in self._predictors.groups.items():
            found[name] = flat[:, places] if own.design else own.link.inverse(flat[:, places])
        return found

    def _sort_variances(self) -> Floats | None:
        return self._central()._sort_variances()

    def _linear(self, columns: Floats) -> Floats:
        """The predictors, (rows, K, D, J), for encoded columns of the designs."""
        found = self._predictors.evaluate(columns, self._coefficients)
        return np.clip(found, self._limits[..., 0], self._limits[..., 1], out=found)

    def _values(self, columns: Floats) -> dict[str, Floats]:
        return self._predictors.values(self._linear(columns))

    def _member(self, values: dict[str, Floats]) -> Any:
        """The plain family with these values, whose first axis counts as that of its states."""
        own = self._predictors.form.to_family(**values)
        return self._plain._with(**own, n_states=len(next(iter(own.values()))))

    def _central(self) -> Any:
        """The plain family at the average row of the design."""
        predictors = self._linear(self._regressors.means[None])[0]
        central = self._member(self._predictors.values(predictors))
        return central._with(_shape=(self.n_states, *self._predictors.shape))

    def _design_at(self, covariates: Data, rows: int | None = None) -> Floats:
        if not self.covariates:
            return self._predictors.encode(as_sequences(np.zeros(rows or 1)))
        if covariates is None:
            wanted = list(self.covariates)
            raise ValueError(f"the model needs its covariates ({wanted}); pass them in covariates=")
        data = as_rows(covariates)
        if rows not in (None, len(data.values)):
            raise ValueError(f"covariates have {len(data.values)} rows; give them {rows}")
        return self._design_of(data)

    def _design_of(self, data: Sequences) -> Floats:
        return self._predictors.encode(with_names(data, self.covariates))

    def _responses(self, data: Sequences) -> Floats:
        """Symbols become indicators, so that they are a multinomial of one trial."""
        encoded = self._plain._encode(data)
        if not isinstance(self._plain, Categorical):
            return encoded
        outcomes = np.arange(self._predictors.n_outcomes)
        return np.where(encoded < len(outcomes), encoded == outcomes, np.nan)

    def _encode(self, data: Sequences) -> np.ndarray:
        if data.device != "cpu":
            raise ValueError("a formula on an emission does not run on a GPU; use data.to('cpu')")
        responses = self._responses(data)
        if np.isnan(responses[0]).all() and np.isnan(responses).all():  # covariates do not matter
            return np.pad(responses, [(0, 0), (0, self._predictors.n_encoded)])
        return np.hstack([responses, self._design_of(data)])

    def _split(self, values: Floats) -> tuple[Floats, Floats]:
        """Encoded rows as their responses and the columns of the designs."""
        count = self._predictors.n_responses
        return values[:, :count], values[:, count:]

    def _tile_kernels(self) -> tuple[Kernel, Kernel, int]:
        size = self._predictors.size
        return *self._predictors.form.kernels, (size + 1) * size

    @property
    def _centres(self) -> Floats:
        """The centre of what each of the Q coefficients multiplies; zero for an intercept."""
        return self._predictors.multiplied(self._regressors.centres, 0.0)

    def _table(self) -> Floats:
        predictors, centres = self._predictors, self._centres
        starts, centred = predictors.records[:, 3], self._coefficients.copy()
        centred[..., starts] += np.add.reduceat(self._coefficients * centres, starts, -1)
        trials = getattr(self._plain, "trials", None)
        return kernels.table_for(
            predictors.records,
            self._limits,
            centres,
            centred,
            outcomes=predictors.n_outcomes,
            trials=np.asarray(0 if trials is None else trials, np.float64),
        )
