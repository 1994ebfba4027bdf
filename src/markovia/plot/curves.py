"""What covariates drive in a model, as functions that are quick to call on many nearby models."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from markovia.checks import Floats, Integers
from markovia.datasets.base import first_rows
from markovia.display import label
from markovia.emissions import GLM, Independent, Mixture, Regression, Tied
from markovia.emissions.combined import angles
from markovia.emissions.combined.combination import Combination
from markovia.model import HMM
from markovia.plot import style
from markovia.plot.grid import Covariates, Grid
from markovia.sequences import Sequences
from markovia.transitions import ContinuousTransition
from markovia.transitions import stationary as long_run

Move = tuple[int, int]


class Curves(NamedTuple):
    """Some quantities along a grid."""

    title: str
    grid: Grid
    function: Callable[[HMM], Floats]  # gives (points, curves)
    names: Sequence[str]
    colours: Floats
    is_probability: bool = True


class Response(NamedTuple):
    """A parameter of the emission that depends on covariates, in one column or outcome."""

    name: str  # as in the model's emission
    entry: Hashable  # the column or outcome, or None if there is just one
    key: str  # its name in the family that has it
    place: int  # of the entry
    states: Integers  # for each state of the model, the one of that family
    path: tuple[int, ...] = ()  # through the parts of combinations, to that family
    is_implied: bool = False  # the first of two outcomes, which says nothing new

    @property
    def title(self) -> str:
        return self.name.replace(".", " ").replace("_", " ")

    def family(self, model: HMM) -> Any:
        emission: Any = model.emission
        for index in self.path:
            emission = emission._parts[index]
        return emission

    def covariates(self, model: HMM, data: Sequences) -> Covariates:
        """Those of its family, of which its own formula may read only some."""
        family = self.family(model)
        if not isinstance(family, GLM):
            return Covariates(data, family.covariates)
        designs = family._predictors.designs
        return Covariates(data, family.covariates, designs.values(), designs[self.key].covariates)


def responses(model: HMM) -> list[Response]:
    """All that the emission has."""
    return list(_responses(model.emission, np.arange(model.n_states), model.columns))


def _responses(
    emission: Any, states: Integers, columns: Sequence[Hashable] | None
) -> Iterator[Response]:
    if isinstance(emission, GLM):
        count, has_outcomes = (
            emission._predictors.n_responses,
            emission._predictors.form.has_outcomes,
        )
        symbols = getattr(emission, "symbols", None)
        for key, design in emission._predictors.designs.items():
            for place, entry in enumerate(_entries(symbols or columns, count)):
                is_implied = has_outcomes and count == 2 and place == 0
                if design.covariates:
                    yield Response(key, entry, key, place, states, (), is_implied)
    elif isinstance(emission, Regression) and emission._n_covariates and not emission._n_lags:
        for place, entry in enumerate(_entries(columns, emission._n_columns)):
            yield Response("means", entry, "means", place, states)
    elif isinstance(emission, Combination):
        for index, part in enumerate(emission._parts):
            own = emission._layout.groups[index] if isinstance(emission, Independent) else columns
            for suffix, inner in _inner_states(emission, states).items():
                for found in _responses(part, inner, own):
                    name = emission._name(index, found.name) + suffix
                    yield found._replace(name=name, path=(index, *found.path))


def _entries(names: Sequence[Hashable] | None, count: int) -> Sequence[Hashable]:
    return [None] if count == 1 else names if names and len(names) == count else range(count)


def _inner_states(emission: Combination, states: Integers) -> dict[str, Integers]:
    """The states of a part that emit for these, under what their parameters' names end in."""
    if isinstance(emission, Mixture):
        size = emission.weights.shape[1]
        return {f".{component}": states * size + component for component in range(size)}
    return {"": emission.of_state[states] if isinstance(emission, Tied) else states}


def parameter(model: HMM, response: Response, grid: Grid) -> Curves:
    """A curve for each state."""
    family, domain = response.family(model), "real"
    if isinstance(family, GLM):
        encoded, domain = (
            family._design_of(grid.rows),
            family._predictors.form.links[response.key].domain,
        )
    else:
        encoded = grid.rows.covariate_table(family.covariates, family._n_covariates)

    def values(near: HMM) -> Floats:
        own = response.family(near)
        table = own._values(encoded)[response.key] if isinstance(own, GLM) else own.mean(encoded)
        return table.reshape(len(encoded), own.n_states, -1)[:, response.states, response.place]

    def unwrapped(near: HMM) -> Floats:
        """Neither a curve nor its band may be cut in two at ±π."""
        return angles.around(values(near), directions)

    directions = np.unwrap(values(model), axis=0)
    title = response.title + ("" if response.entry is None else f": {label(response.entry)}")
    function = unwrapped if domain == "angle" else values
    names, colours = style.full_names(model), style.colours(model.n_states)
    return Curves(title, grid, function, names, colours, domain in ("unit", "simplex"))


def transition_covariates(model: HMM, data: Sequences) -> Covariates:
    """Those that the transition reads."""
    if not has_driven_moves(model):
        remedy = "fit one that does, such as transition=mk.LogitTransition.family('~ x')"
        raise ValueError(f"the transition depends on no covariate; {remedy}")
    design = getattr(model.transition, "design", None)
    return Covariates(data, model._transition.covariates, [design] if design else [])


def has_driven_moves(model: HMM) -> bool:
    """Whether the transition reads covariates."""
    transition = model._transition
    return transition._varies and bool(transition._n_covariates or transition._calls_python)


def allowed_moves(model: HMM) -> list[Move]:
    """All but staying."""
    return [(i, j) for i, j in np.argwhere(model._transition._allowed).tolist() if i != j]


def moves(model: HMM, chosen: Sequence[Move], grid: Grid) -> Curves:
    """A curve for each move, in the colour of whichever of its two states tells it apart."""
    matrices, (sources, targets) = _matrices(model, grid), np.transpose(chosen)
    colours = style.colours(len(chosen))
    for ends in (targets, sources):
        if len(set(ends)) == len(chosen):
            colours = style.colours(model.n_states)[ends]
    short = style.short_names(model)
    names = [f"{short[i]} → {short[j]}" for i, j in chosen]
    is_rate = isinstance(model.transition, ContinuousTransition)
    title = "rate of the jump" if is_rate else "probability of the move"

    def values(near: HMM) -> Floats:
        return matrices(near)[:, sources, targets]

    return Curves(title, grid, values, names, colours, not is_rate)


def stationary(model: HMM, grid: Grid) -> Curves:
    """A curve for each state."""
    matrices = _matrices(model, grid)
    long_run.stationary(matrices(model).mean(0))  # refuses a chain that has several

    def shares(near: HMM) -> Floats:
        return np.array([long_run.any_stationary(matrix) for matrix in matrices(near)])

    names, colours = style.full_names(model), style.colours(model.n_states)
    return Curves("stationary probability", grid, shares, names, colours)


def _matrices(model: HMM, grid: Grid) -> Callable[[HMM], Floats]:
    """In continuous time, they hold the rates of the jumps, which balance as probabilities do."""
    if isinstance(model.transition, ContinuousTransition):
        regressors = model.transition.read(grid.rows)
        return lambda near: near.transition._jump_rates(regressors)
    encoded, shape = model._transition._encode(grid.rows), (-1, model.n_states, model.n_states)

    def matrices(near: HMM) -> Floats:
        kernels = near._transition._kernels(grid.rows)
        assert kernels is not None  # as the transition varies
        return np.exp(kernels.log_values(encoded)).reshape(shape)

    return matrices


def initial_covariates(model: HMM, data: Sequences) -> Covariates:
    """Those that the first state or the cluster depends on, in the sequences' first rows."""
    if not model._initial.covariates:
        remedy = "fit with initial='~ x', or with clusters=mk.Clusters(2, '~ x')"
        raise ValueError(f"the first state depends on no covariate; {remedy}")
    return Covariates(first_rows(data), model.initial.covariates, [model.initial.design])


def initial(model: HMM, grid: Grid) -> Curves:
    """A curve for each first state or, if the formula is for those, for each cluster."""
    within = model.initial.within
    members = np.eye(model.n_states) if within is None else (within > 0).T

    def shares(near: HMM) -> Floats:
        return np.exp(near._initial._log_starts(grid.rows)) @ members

    title = "probability of the first state" if within is None else "probability of the cluster"
    colours = style.colours(model.n_states)[members.argmax(0)]
    return Curves(title, grid, shares, style.outcome_names(model), colours)
