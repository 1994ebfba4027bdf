"""What all chains share: the data, the priors, and which step draws which parameter."""

import copy

from markovia.base_model import full_name
from markovia.components.prior_parsing import PriorArgument
from markovia.components.priors import ParameterPrior
from markovia.datasets import MemoryDataset
from markovia.datasets.expansion import expansion_of, in_memory
from markovia.engine.records import NO_INTEGERS, Job
from markovia.learning import structure
from markovia.learning.bayes.conjugate import ConjugateUpdates, is_plain
from markovia.learning.bayes.flat import Flat
from markovia.learning.bayes.metropolis import Target
from markovia.learning.default_priors import default_priors
from markovia.learning.rules import Rules


class Problem:
    """The posterior of a model that was fitted under some rules.

    Attributes
    ----------
    model : HMM
        The fit, around which the chains start.
    target : Target or None
        That of the general step, if some parameter needs it.
    pivot : ndarray
        The path that labels are matched to; empty if something else tells the states apart.
    is_compiled : bool
        Whether whole sweeps can run in compiled code, should the data be small.
    """

    def __init__(
        self, rules: Rules, prior: PriorArgument, *, is_sticky: bool, needs_labels: bool
    ) -> None:
        model = structure.reopened(rules.model, rules.fixed)._with(_structure={})
        self.data, self.is_sticky = rules.data, is_sticky
        self.model, self.flat = model, Flat(model)
        self.dataset = dataset = in_memory(model, self.data)
        free = _free_priors(rules._replace(model=model), prior)

        is_stationary = rules.start == "stationary"
        self.updates = ConjugateUpdates(model, dataset, free, is_stationary)
        rest = {name: own for name, own in free.items() if name not in self.updates.names}
        self.is_compiled = is_plain(model) and not rest
        if is_sticky and not self.is_compiled:
            raise ValueError(
                "max_states needs conjugate updates for every parameter: a Gaussian, Poisson, "
                "Categorical, Binomial, Bernoulli or Exponential family with its conjugate prior, "
                "no weights and, with full covariances, no partly missing row; give n_states"
            )
        self.target = Target(model, dataset, rest, is_stationary) if rest else None
        self.pivot = dataset.rows(model, Job.DECODE) if needs_labels else NO_INTEGERS

    def fresh_dataset(self) -> MemoryDataset:
        """One that shares the encoded rows where it can, and has an engine of its own."""
        if expansion_of(self.model) or self.model._transition._has_stays:
            return in_memory(self.model, self.data)
        dataset = copy.copy(self.dataset)
        dataset._runner = None
        return dataset


def is_guided(rules: Rules) -> bool:
    """Whether known states or fixed values tell the states apart."""
    held = rules.fixed.parts - {"initial"} if rules.start == "even" else rules.fixed.parts
    return bool(held or rules.fixed.entries or rules.data.known is not None)


def _free_priors(rules: Rules, prior: PriorArgument) -> dict[str, ParameterPrior]:
    """The priors, on just the entries that are free, of the parameters that have any."""
    model, free = rules.model, {}
    priors = default_priors(model, rules.data, prior)
    for part, component in model._components.items():
        if part in rules.fixed.parts or (part == "initial" and rules.start == "stationary"):
            continue
        if not component._declares_domains and not component._parameters():
            raise ValueError(
                f"{type(component._public).__name__} lists no parameters to draw; name them in its "
                f"`parameters`, or hold it with start and fixed=[{part!r}]"
            )
        for own, mask in rules.free_in(part).items():
            name = full_name(part, own)
            covered = priors[name].covered & mask
            if component._parameters()[own].count(covered):
                free[name] = priors[name].only(covered)
    return free
