"""Find the parameters that have conjugate updates, and lay out what those need."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from markovia.checks import Floats
from markovia.components import priors
from markovia.components.priors import ParameterPrior
from markovia.datasets import MemoryDataset
from markovia.datasets.expansion import expansion_of
from markovia.emissions import (
    Bernoulli,
    Binomial,
    Categorical,
    Exponential,
    Gaussian,
    Independent,
    Poisson,
)
from markovia.emissions.combined.nesting import RECORD
from markovia.emissions.compiled import CompiledEmission
from markovia.engine.kernels.path_statistics import as_tile
from markovia.initial import ConstantInitial
from markovia.learning.bayes import updates
from markovia.learning.bayes.flat import Flat
from markovia.learning.bayes.sweeps import Conjugacy
from markovia.learning.bayes.updates import Block, Hyperparameters
from markovia.model import HMM
from markovia.transitions.constant import ConstantTransition

# For the families of one parameter: their draws, and the prior that those need.
_FAMILIES: dict[type, tuple[int, type]] = {
    Poisson: (updates.POISSON, priors.Gamma),
    Exponential: (updates.EXPONENTIAL, priors.Gamma),
    Bernoulli: (updates.BINOMIAL, priors.Beta),
    Binomial: (updates.BINOMIAL, priors.Beta),
    Categorical: (updates.SYMBOLS, priors.Dirichlet),
}


class ConjugateUpdates:
    """Those that a model allows, under priors that cover just its free entries.

    Attributes
    ----------
    names : set of str
        The parameters that they draw.
    """

    def __init__(
        self,
        model: HMM,
        dataset: MemoryDataset,
        free: Mapping[str, ParameterPrior],
        is_stationary: bool,
    ) -> None:
        self._flat, self._free = Flat(model), free
        self._pairs: dict[str, tuple[Floats, Floats | float]] = {}
        self._extras: list[float] = []
        initial = transition = -1
        blocks: list[Block] = []
        # One path cannot stand for a sequence that counts several times, nor give a larger chain's.
        if dataset.data.weights is None and not expansion_of(model):
            if type(model._initial) is ConstantInitial and self._take("initial", priors.Dirichlet):
                initial = 0
            is_matrix = type(model._transition) is ConstantTransition
            has_many_starts = is_stationary and len(dataset.data) > 1
            if is_matrix and not has_many_starts and self._take("transition", priors.Dirichlet):
                transition = self._flat.places["transition"].start
            blocks = [*self._blocks(model._emission, dataset.values, "emission.", 0, 0)]

        x, kernels = np.empty((0, 0, 0)), (0, 0, False)
        if isinstance(model._emission, CompiledEmission):
            pair = model._emission._compiled.pair(needs_logs=False, with_statistics=True)
            kernels = pair.values, pair.statistics, pair.is_log
        self.names = set(self._pairs)
        self.conjugacy = Conjugacy(
            np.array(dataset.data.bounds),
            as_tile(dataset.values) if blocks else x,
            np.array(blocks, np.int64).reshape(-1, len(Block._fields)),
            initial,
            transition,
            is_stationary and transition >= 0,
            kernels,
        )

    def hyperparameters(self) -> Hyperparameters:
        """A chain's own copy."""
        flat, pairs = self._flat, self._pairs
        return Hyperparameters(
            flat.joined({name: self._free[name].covered for name in pairs}) > 0,
            flat.joined({name: pair[0] for name, pair in pairs.items()}),
            flat.joined({name: pair[1] for name, pair in pairs.items()}),
            np.array(self._extras, np.float64),
        )

    def _take(self, name: str, *kinds: type) -> bool:
        """Take on a parameter, if it is free and has a prior of these kinds."""
        if not isinstance(prior := self._free.get(name), kinds):
            return False
        match prior:
            case priors.Dirichlet():
                self._pairs[name] = prior.concentrations, 0.0
            case priors.Normal():
                self._pairs[name] = prior.means, prior.variances
            case priors.MultivariateNormal():
                self._pairs[name] = prior.means, 0.0
            case priors.Gamma():
                self._pairs[name] = prior.shapes, prior.rates
            case priors.InverseGamma():
                self._pairs[name] = prior.shapes, prior.scales
            case priors.Beta():
                self._pairs[name] = prior.alphas, prior.betas
            case priors.InverseWishart():
                self._pairs[name] = prior.degrees[..., None, None], prior.scales
        return True

    def _blocks(
        self, emission: Any, values: np.ndarray, prefix: str, table: int, sums: int
    ) -> Iterator[Block]:
        """Those of an emission whose table and sums begin at these places in the whole."""
        if type(emission) is Independent:
            table += RECORD * len(emission._parts)
            for index, (part, own) in enumerate(emission._with_values(values)):
                yield from self._blocks(part, own, prefix + emission._name(index, ""), table, sums)
                table += part._compiled.table.size
                sums += math.prod(part._compiled.sums_shape)
        elif type(emission) is Gaussian:
            yield from self._gaussian(emission, values, prefix, table, sums)
        elif type(emission) in _FAMILIES:
            (family, kind), name = _FAMILIES[type(emission)], prefix + emission.parameters[0]
            if family == updates.SYMBOLS and table:  # a part's table holds logarithms
                family = updates.LOG_SYMBOLS
            if self._take(name, kind):
                if family >= updates.SYMBOLS:
                    self._pairs[name] = self._pairs[name][0] + emission.pseudocount, 0.0
                place, states = self._flat.places[name], emission.n_states
                columns = (place.stop - place.start) // states
                end = table + emission._compiled.table.size
                yield Block(family, states, columns, place.start, table, end, sums)

    def _gaussian(
        self, emission: Gaussian, values: np.ndarray, prefix: str, table: int, sums: int
    ) -> Iterator[Block]:
        means, spreads = (prefix + name for name in emission._parameters())
        extras, family = emission._floor.variances.tolist(), updates.DIAGONAL
        if emission._spreads.ndim == 2:
            taken = [self._take(means, priors.Normal), self._take(spreads, priors.InverseGamma)]
        elif _is_all_or_nothing(np.isnan(values)):  # or else the sums are only expectations
            kinds = {means: (priors.Normal, priors.MultivariateNormal)}
            taken = [
                name in self._free
                and _is_all_or_nothing(self._free[name].covered)
                and self._take(name, *kinds.get(name, (priors.InverseWishart,)))
                for name in (means, spreads)
            ]
            extras += _precisions(self._free[means]).ravel().tolist() if taken[0] else []
            family = updates.FULL
        else:
            return
        if any(taken):
            first, second = (self._flat.places[name].start for name in (means, spreads))
            pool = {"tied": 0, "spherical": 1}.get(emission.covariance, -1)
            (states, columns), at = emission._centres.shape, len(self._extras)
            self._extras += extras
            end = table + emission._compiled.table.size
            yield Block(family, states, columns, first, table, end, sums, second, pool, at)


def is_plain(model: HMM) -> bool:
    """Whether it is just an initial distribution, a matrix, and families that are listed here."""
    is_constant = type(model._transition) is ConstantTransition and not model._initial._varies
    return is_constant and model.final is None and _is_listed(model._emission)


def _is_listed(emission: object) -> bool:
    if type(emission) is Independent:
        return all(map(_is_listed, emission._parts))
    return type(emission) in (Gaussian, *_FAMILIES)


def _is_all_or_nothing(flags: np.ndarray) -> bool:
    """Whether the flags agree at each place along the first axis."""
    rows = flags.reshape(len(flags), -1)
    return bool((rows == rows[:, :1]).all())


def _precisions(prior: ParameterPrior) -> Floats:
    """Those of the vectors of means, (K, D, D)."""
    if isinstance(prior, priors.MultivariateNormal):
        return prior.precisions
    assert isinstance(prior, priors.Normal)
    return np.eye(prior.means.shape[1]) / prior.variances[..., None]
