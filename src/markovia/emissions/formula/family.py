"""`GLM`: how one is built, started, saved and shown."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_numbers, require
from markovia.components.parameter import NOTHING_HELD
from markovia.components.public import Family
from markovia.display import show
from markovia.emissions.categorical import Categorical
from markovia.emissions.covariates import as_rows, with_names
from markovia.emissions.formula import regressors
from markovia.emissions.formula.forms import FORMS, Form, form_for, parameters_of
from markovia.emissions.formula.learner import FormulaLearner
from markovia.emissions.formula.predictors import Predictor, Predictors
from markovia.emissions.formula.regressors import Regressors
from markovia.emissions.gaussian import Gaussian
from markovia.emissions.standard import StudentT
from markovia.formulas import Design, covariates_in
from markovia.sequences import Data, Sequences

_POOLED_ROWS = 4096  # that the start is fitted to
# What says that several columns are independent, where a family takes them jointly by default.
_INDEPENDENT = {Gaussian: ("covariance", "diagonal"), StudentT: ("joint", False)}
_RANGES = {
    "positive": (0, np.inf, "it must be positive"),
    "unit": (0, 1, "it must lie strictly between 0 and 1"),
}


class GLM(FormulaLearner):
    """A built-in family in which some parameters follow formulas in the covariates.

    `fit` gives one for a family such as `mk.Poisson.family(rates="~ dose")`. The link is the
    identity for a location, the log for a positive parameter and the logit for a probability.

    Parameters
    ----------
    family : `Class.family(...)`, with at least one formula
    covariates : data frame, dict of columns, array or `Sequences`
        Typical rows, from which the formulas take their levels, knots and centring.
    **values : arrays
        For a parameter with a formula, its `coefficients`. For any other, its value in each state,
        which can be read back under its name.

    Examples
    --------
    >>> import markovia as mk
    >>> family = mk.Poisson.family(rates="~ dose")
    >>> emission = mk.GLM(family, {"dose": [0, 1, 2]}, rates=[[0, 1], [2, 0]])
    >>> emission.parameters_at({"dose": [0, 1]})["rates"].round(2).tolist()
    [[1.0, 7.39], [2.72, 7.39]]
    """

    def __init__(self, family: Family, covariates: Data, **values: ArrayLike) -> None:
        if not isinstance(family, Family) or family.kind is not GLM:
            example = "mk.Poisson.family(rates='~ dose')"
            raise ValueError(f"family is {family!r:.60}; give one with a formula, as {example}")
        kind, formulas, options = (family.options[key] for key in ("of", "formulas", "options"))
        form = form_for(kind, [*formulas | values])
        rows = with_names(as_rows(covariates), family.covariates)
        self._build(form, _designs(form, formulas, rows), options, values)
        self._describe(self._predictors.encode(rows))

    @classmethod
    def family(cls, of: Any = None, **options: Any) -> Family:
        """The same as `of.family(**options)`, for options that include a formula."""
        if not (names := parameters_of(of)):
            example = "mk.Poisson.family(rates='~ dose')"
            raise ValueError(f"a GLM needs a built-in family; fit one such as {example}")
        formulas = {name: options.pop(name) for name in [*options] if name in names}
        for name, formula in formulas.items():
            if not isinstance(formula, str) or "~" not in formula:
                remedy = "give a formula such as '~ dose'; to hold a value, use start and fixed"
                raise ValueError(f"{name} is {formula!r:.40}; {remedy}")
        form_for(of, formulas)
        others = list(inspect.signature(of.start).parameters)[2:]
        if unknown := options.keys() - set(others):
            choices = ", ".join(names + others)
            raise ValueError(f"{of.__name__} has no option {min(unknown)!r}; choose from {choices}")
        if options.get("covariance", "diagonal") != "diagonal" or options.get("joint"):
            raise ValueError(
                "with a formula, columns are independent and each state has its own spread; "
                "for a full or a shared covariance use mk.Regression"
            )
        read = dict.fromkeys(
            name for formula in formulas.values() for name in covariates_in(formula)
        )
        return Family(GLM, {"of": of, "formulas": formulas, "options": options}, None, tuple(read))

    @classmethod
    def start(
        cls,
        data: Sequences,
        n_states: int,
        *,
        of: Any = None,
        formulas: Any = None,
        options: Any = None,
    ) -> Self:
        """Every state with the regression that suits all the rows."""
        form, options = form_for(of, formulas), dict(options)
        if of in _INDEPENDENT:
            name, value = _INDEPENDENT[of]
            if options.pop(name, None) is None and data.values[:1].size > 1:
                raise ValueError(
                    f"with a formula, the columns of a {of.__name__} are independent given the "
                    f"state; say so with {name}={value!r}, or use mk.Regression"
                )
        plain = form.plain.start(data, 1, **options | ({"joint": False} if of is StudentT else {}))
        read = dict.fromkeys(
            name for formula in formulas.values() for name in covariates_in(formula)
        )
        designs = _designs(form, formulas, with_names(data, tuple(read)))
        defaults = form.values_of(plain)
        single = cls.__new__(cls)
        single._lay_out(form, designs, plain, next(iter(defaults.values())).shape)
        values = single._encode(data)
        values = values[~np.isnan(single._split(values)[0]).all(1)]
        if not len(values):
            raise ValueError("the data are all missing; give at least one value to fit")
        single._describe(single._split(values)[1])
        single = single._at_constants(defaults)._for_learning(values)
        spread = np.linspace(0, len(values) - 1, min(len(values), _POOLED_ROWS)).astype(np.int64)
        weak = single._with_pseudocount(1.0)
        weak = weak._climbed(values[spread], np.ones((len(spread), 1)), NOTHING_HELD, 30)
        return single._with(_coefficients=weak._coefficients).reordered(
            np.zeros(n_states, np.int64)
        )

    def to_dict(self) -> dict[str, Any]:
        predictors, own = self._predictors, self._plain.to_dict()
        return {
            "distribution": predictors.form.family.__name__,
            "settings": {name: own[name] for name in own if name not in self._plain.parameters},
            "designs": {name: design.to_dict() for name, design in predictors.designs.items()},
            "values": self._values_given(),
            "smoothness": dict(self._smoothness),
            "regressors": self._regressors._asdict(),
            "limits": np.clip(self._limits, -1e300, 1e300),
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        kinds = {form.family.__name__: form.family for form in FORMS}
        if fields["distribution"] not in kinds:
            raise ValueError(f"its GLM is of {fields['distribution']!r:.40}; upgrade markovia")
        designs = {name: Design.from_dict(own) for name, own in fields["designs"].items()}
        form = form_for(kinds[fields["distribution"]], [*fields["values"], *designs])
        emission = cls.__new__(cls)
        emission._build(form, designs, fields["settings"], fields["values"])
        columns = (emission._predictors.n_encoded,)
        means, spreads = (_shaped(n, fields["regressors"][n], columns) for n in Regressors._fields)
        require("spreads", spreads, spreads > 0, "it must be positive")
        smoothness = {}
        for name, default in emission._smoothness.items():
            own = smoothness[name] = _shaped(name, fields["smoothness"][name], default.shape)
            require(name, own, own >= 0, "a smoothness cannot be negative")
        limits = np.array(fields["limits"], np.float64)
        if limits.shape != emission._limits.shape or not (limits[..., 0] < limits[..., 1]).all():
            raise ValueError("the limits of its GLM are damaged")
        return emission._with(
            _regressors=Regressors(means, spreads),
            _landmarks=means[None],
            _smoothness=smoothness,
            _limits=limits,
        )

    def __repr__(self) -> str:
        formulas = ", ".join(f"{name}={formula!r}" for name, formula in self.formulas.items())
        values = ", ".join(f"{name}={show(own)}" for name, own in self._values_given().items())
        return f"GLM({self._predictors.form.family.__name__}.family({formulas}), {values})"

    @property
    def _title(self) -> str:
        """What a summary calls it."""
        return f"{self._predictors.form.family.__name__} GLM"

    def _axes(self, columns: Sequence[Any] | None) -> dict[str, list[Sequence[Any]]]:
        """For a summary, the names along each parameter's axes after that of the state."""
        predictors = self._predictors
        labels = getattr(self._plain, "symbols", None) or columns
        if not labels or len(labels) != predictors.n_responses:
            labels = range(predictors.n_responses)
        front = [labels[predictors.form.has_outcomes :]] * len(predictors.shape)
        return {
            name: [*front, [own.design.names[term] for term in terms]] if own.design else front
            for name, (own, _, terms, _) in predictors.groups.items()
        }

    def _values_given(self) -> dict[str, Floats]:
        """As the constructor takes them."""
        known = self._attributes() | dict(self.coefficients)
        return {name: known[name] for name in self._predictors.form.links}

    def _build(
        self,
        form: Form,
        designs: Mapping[str, Design],
        options: Mapping[str, Any],
        values: Mapping[str, ArrayLike],
    ) -> None:
        if absent := [name for name in form.links if name not in values]:
            raise ValueError(f"a {form.family.__name__} GLM needs {absent[0]}; give them too")
        arrays = {name: as_numbers(name, values[name]) for name in form.links}
        name, first = next(iter(arrays.items()))
        shape = first.shape[: -1 if name in designs else None]
        if not first.size or len(shape) not in ((2,) if form.has_outcomes else (1, 2)):
            wanted = "states, outcomes - 1" if form.has_outcomes else "states"
            wanted += ", terms" * (name in designs)
            raise ValueError(f"{name} has shape {first.shape}; give it shape ({wanted})")
        shape = (shape[0], shape[1] + 1) if form.has_outcomes else shape
        self._lay_out(form, designs, _blank(form, shape[1:], options), shape)
        flat = self._coefficients.reshape(self.n_states, -1).copy()
        for own in self._predictors.each:
            places = self._predictors.places_of(own)
            flat[:, places] = _linked(own, arrays[own.name], (self.n_states, *places.shape))
        self._set(_coefficients=flat.reshape(self._coefficients.shape))

    def _lay_out(
        self, form: Form, designs: Mapping[str, Design], plain: Any, shape: tuple[int, ...]
    ) -> None:
        """With all coefficients zero, for a plain family whose parameters would have this shape."""
        if form.has_outcomes and shape[1] < 2:
            raise ValueError("the data have one outcome, whose probability is 1; give at least two")
        predictors = Predictors(form, designs, shape[1:])
        names = tuple(dict.fromkeys(name for own in designs.values() for name in own.covariates))
        self._set(
            n_states=shape[0],
            covariates=names or None,
            _n_covariates=len(names),
            _predictors=predictors,
            _plain=plain,
            _coefficients=np.zeros((shape[0], predictors.n_columns, predictors.size)),
            _limits=np.tile(
                [link.limits for link in predictors.links], (predictors.n_columns, 1, 1)
            ),
        )
        copies = predictors.n_columns * predictors.each[0].copies
        self._set(_smoothness={key: np.ones((shape[0], copies)) for key, *_ in self._penalties()})

    def _describe(self, columns: Floats) -> None:
        self._set(_regressors=Regressors.of(columns), _landmarks=regressors.landmarks(columns))

    def _at_constants(self, values: Mapping[str, Floats]) -> Self:
        """The one state whose parameters stay as near to these values as its designs allow."""
        coefficients, rows = self._coefficients.copy(), self._predictors.multiplied(self._landmarks)
        for own in self._predictors.each:
            wanted = own.link.forward(values[own.name]).reshape(-1, own.copies)
            if own.has_offset:
                wanted = wanted - self._regressors.means[own.columns.stop]
            terms = own.terms[:, : 1 if own.has_intercept else None]
            ones = np.linalg.lstsq(rows[:, terms[0]], np.ones(len(rows)), 1e-8)[0]
            coefficients[0][:, terms] = wanted[..., None] * ones
        return self._with(_coefficients=coefficients)


def _designs(form: Form, formulas: Mapping[str, str], data: Sequences) -> dict[str, Design]:
    """The formula "~ 1" only says which parameters the family is to have."""
    return {
        name: Design.learn(formula, data)
        for name, formula in formulas.items()
        if form.has_outcomes or formula.replace(" ", "") != "~1"
    }


def _blank(form: Form, shape: tuple[int, ...], options: Mapping[str, Any]) -> Any:
    """A plain member with one state, for responses of this shape."""
    options = {name: options[name] for name in options if name not in ("covariance", "joint")}
    if form.family is Categorical and options.get("symbols"):  # a file has lists for tuples
        options["symbols"] = [tuple(s) if isinstance(s, list) else s for s in options["symbols"]]
    if "trials" in inspect.signature(form.plain).parameters:
        options.setdefault("trials", None)
    value = np.full((1, *shape), 1 / shape[0] if form.has_outcomes else 0.5)
    return form.plain(*[value] * len(form.plain.parameters), **options)


def _shaped(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = as_numbers(name, given)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; give it shape {shape}")
    return array


def _linked(own: Predictor, given: Floats, shape: tuple[int, ...]) -> Floats:
    """A parameter's coefficients, from what the constructor was given for it."""
    if own.design is None:
        _shaped(own.name, given, shape)
        if bounds := _RANGES.get(own.link.domain):
            low, high, remedy = bounds
            require(own.name, given, (given > low) & (given < high), remedy)
        return own.link.forward(given)
    if given.shape != shape:
        remedy = f"give it shape {shape}, for the terms {show(list(own.design.names))}"
        raise ValueError(f"{own.name} has shape {given.shape}; {remedy}")
    agrees = (given == given[0]) | ~own.design.shared
    require(own.name, given, agrees, "that term is shared, so give every state the same")
    return given
