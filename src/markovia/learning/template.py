"""From `fit`'s arguments to a template: a model of the right kind with every allowed path open."""

import inspect
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats, as_count
from markovia.datasets.base import first_rows
from markovia.datasets.known import Labels
from markovia.emissions import Emission, Family, Observed, Tied, as_family
from markovia.emissions.component import emission_component
from markovia.formulas import Design, covariates_in
from markovia.initial.logit import LogitInitial
from markovia.learning.clusters import Clusters, cluster_of_states, state_names
from markovia.learning.default_family import default_family
from markovia.learning.fixed import Fixed
from markovia.learning.rules import Start
from markovia.learning.survey import count_rows
from markovia.model import HMM
from markovia.sequences import Sequences
from markovia.transitions import Transition
from markovia.transitions.stationary import is_irreducible

MOST_STATES = 10_000


def covariates_named(*families: Any) -> tuple[Hashable, ...]:
    """The covariates that families mention, so that they can be told apart in a bare frame."""
    names: list[Hashable] = []
    for family in families:
        if isinstance(family, dict):
            names += covariates_named(*family.values())
        else:
            own = (
                family.options.get("covariates") or family.covariates
                if isinstance(family, Family)
                else getattr(family, "covariates", None)
            )
            names += [own] if isinstance(own, str) else own if isinstance(own, list | tuple) else []
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class Specification:
    """The arguments of `fit` that say what kind of model it is to find."""

    family: Any
    n_states: int | Sequence[int] | None
    initial: str | None = None
    transition: Any = None
    final: ArrayLike | None = None
    topology: Any = None
    clusters: Clusters | None = None
    names: tuple[Hashable, ...] | None = None  # of the states, if some are known

    @property
    def covariates(self) -> tuple[Hashable, ...]:
        """Those that it mentions, so that they can be told apart in a bare frame."""
        own = () if self._formula is None else covariates_in(self._formula)
        return tuple(dict.fromkeys([*covariates_named(self.family, self.transition), *own]))

    def knowing(self, labels: Labels, data: Sequences) -> tuple["Specification", Sequences]:
        """With the states named after the labels, and the data with those attached."""
        if self.clusters:
            sizes = self.clusters.sizes(self.n_states)
            members = dict[Hashable, Floats](enumerate(np.eye(len(sizes)).repeat(sizes, 1)))
            return self, labels.attached(data, state_names(sizes), members)
        names = labels.names()
        count = len(names) if self.n_states is None else as_count("n_states", self.n_states, 1)
        if not count or count < len(names):
            raise ValueError(
                f"known_states names {len(names)} states; give n_states at least that, or omit it"
            )
        if set(names) <= set(range(count)):
            names = tuple(range(count))
        names += tuple(f"unnamed {k}" for k in range(len(names), count))
        return replace(self, names=names), labels.attached(data, names, {})

    def build(self, data: Sequences, whole: Sequences | None = None) -> HMM:
        """The template for a fit without a start. The data may be a digest of the `whole`."""
        clusters = self.clusters
        sizes = clusters.sizes(self.n_states) if clusters else [self._count_states(data)]
        states, rows = sum(sizes), count_rows(data)
        if states > min(rows, MOST_STATES):
            bound = (
                f"the data have only {rows:,} rows"
                if states > rows
                else f"the limit is {MOST_STATES:,}"
            )
            raise ValueError(f"n_states is {states:,}, but {bound}; use fewer states")
        family: Any = default_family(data) if self.family is None else self.family
        if clusters and clusters.share_emission:
            of_state = np.arange(states) % sizes[0]
            family = (Tied if isinstance(family, Emission) else Tied.family)(family, of_state)
        emission = family if isinstance(family, Emission) else as_family(family).start(data, states)

        cluster, allowed = cluster_of_states(sizes), np.zeros((states, states), bool)
        for number, size in enumerate(sizes):
            allowed[np.ix_(*[cluster == number] * 2)] = _allowed(
                self.topology, size, self.transition
            )
        is_left_right = isinstance(self.topology, str)
        may_start = (np.diff(cluster, prepend=-1) > 0) | (not is_left_right)
        may_end = (np.diff(cluster, append=len(sizes)) > 0) | (not is_left_right)
        transition, final = _transition(self.transition, data, allowed), self.final
        if final is True:
            if self.transition is not None:
                remedy = "give fixed weights in final, or leave transition out"
                raise ValueError(f"final=True needs a plain transition matrix; {remedy}")
            final = may_end / (len(data.values) / len(data) / states + 1)
            transition = transition * (1 - final[:, None])
        names = state_names(sizes) if clusters else self.names
        by_cluster = may_start * (cluster == np.arange(len(sizes))[:, None])
        initial = self._initial(by_cluster, data if whole is None else whole)
        return HMM(
            initial,
            transition,
            emission,
            names,
            final=final,
            groups=cluster.tolist() if clusters else None,
        )

    def check_start(self, start: HMM) -> HMM:
        """The caller's start, once it is clear that the other arguments do not contradict it."""
        lacks = {
            "initial": self.initial is not None and not start._initial._varies,
            "clusters": self.clusters is not None and not start._has_clusters,
            "final": self.final is not None
            and (
                start._transition._end_probabilities is None
                if self.final is True
                else not np.array_equal(self.final, start.final)  # type: ignore[arg-type]
            ),
        }
        if name := next(filter(lacks.get, lacks), None):
            raise ValueError(f"{name} is given, but start has no such part; give it to start alone")
        if self.clusters:
            return _from_start(start, None, None, self.transition, None)
        return _from_start(start, self.family, self.n_states, self.transition, self.topology)

    @property
    def _formula(self) -> str | None:
        """That of the first state or of the cluster."""
        if not isinstance(self.initial, str | None):
            remedy = "give a formula such as '~ age', or put probabilities into start"
            raise ValueError(f"initial is {self.initial!r:.40}; {remedy}")
        if self.clusters and self.initial:
            remedy = "give the formula to mk.Clusters as its membership"
            raise ValueError(f"initial does not go with clusters; {remedy}")
        return self.clusters.membership if self.clusters else self.initial

    def _count_states(self, data: Sequences) -> int:
        count, topology = self.n_states, self.topology
        if self.names is not None:
            count = len(self.names)
        elif count is None and topology is not None and not isinstance(topology, str):
            count = len(topology)
        elif count is None and isinstance(self.family, Emission):
            count = getattr(self.family, "n_states", None)
        elif count is None and isinstance(self.transition, Transition):
            count = self.transition.n_states
        elif count is None and getattr(self.family, "kind", self.family) is Observed:
            count = Observed.start(data, None, **as_family(self.family).options).n_states
        return as_count("n_states", count, 1)

    def _initial(self, may_start: np.ndarray, data: Sequences) -> Floats | LogitInitial:
        """From the states in which each cluster may start, (clusters, K)."""
        within = may_start / may_start.sum(1, keepdims=True)
        if self._formula is None:
            return within.mean(0)
        if not (self.clusters or may_start.all()):
            raise ValueError("a left-right chain always starts in state 0; leave initial out")
        design = Design.learn(self._formula, first_rows(data))
        zeros = np.zeros((len(within) if self.clusters else within.shape[1], len(design.names)))
        return LogitInitial(zeros, design, within if self.clusters else None)


def _transition(given: Any, data: Sequences, allowed: np.ndarray) -> Any:
    if given is None:
        return allowed / allowed.sum(1, keepdims=True)
    family = Family(given) if isinstance(given, type) else given
    kind = family.kind if isinstance(family, Family) else type(given)
    if not issubclass(kind, Transition):
        remedy = "give mk.LogitTransition.family(...) or an mk.Transition, or put a matrix in start"
        raise ValueError(f"transition is {given!r:.40}; {remedy}")
    if allowed.all():
        return family.start(data, len(allowed)) if isinstance(family, Family) else given
    if not isinstance(family, Family) or "allowed" not in inspect.signature(kind.start).parameters:
        remedy = "leave it out, and forbid those moves in the transition itself"
        raise ValueError(f"topology cannot reach into this {kind.__name__}; {remedy}")
    return kind.start(data, len(allowed), **family.options | {"allowed": allowed})


def _from_start(start: HMM, family: Any, n_states: Any, transition: Any, topology: Any) -> HMM:
    kind = family.kind if isinstance(family, Family) else family
    if isinstance(kind, type) and not isinstance(start.emission, kind):
        found = type(start.emission).__name__
        raise ValueError(f"family is {kind.__name__}, but start has a {found}; leave family out")
    if n_states not in (None, start.n_states):
        raise ValueError(f"n_states is {n_states}, but start has {start.n_states}; leave it out")
    if transition is not None and not start._transition._varies:
        raise ValueError("transition is given, but start has a matrix; give it such a Transition")
    if (
        topology is not None
        and (
            start._transition._allowed > _allowed(topology, start.n_states, start.transition)
        ).any()
    ):
        raise ValueError("start makes a move that topology forbids; set it to zero there")
    fields = start.emission.to_dict() if isinstance(family, Family) and family.options else {}
    options = {
        name: family.options[name]
        for name in fields.keys() | {"pseudocount"}
        if fields and name in family.options
    }
    if options:
        emission = type(start.emission).from_dict(fields | options)
        return start._with(_emission=emission_component(emission, start.n_states))
    return start


def choose_start(model: HMM, sequences: int, fixed: Fixed, stationary: bool | None) -> Start:
    """How the initial distribution is found. The one start of one sequence cannot teach it."""
    if stationary not in (None, False, True):
        raise ValueError(f"stationary is {stationary!r}; give True, False or None")
    if stationary:
        return "stationary"
    if "initial" in fixed.parts:
        return "fixed"
    if model._initial._varies or model._transition._end_probabilities is not None:
        return "estimated"
    is_given = "initial" in fixed.entries or not model.initial.all()
    if (
        stationary is not None
        or sequences > 1
        or is_given
        or not is_irreducible(model._transition._allowed)
    ):
        return "estimated"
    return "even" if model._transition._varies_by_row else "stationary"


def _allowed(topology: Any, states: int, transition: Any) -> np.ndarray:
    if topology is None:
        return np.ones((states, states), bool)
    if isinstance(topology, str) and topology == "left-right":
        return np.eye(states, dtype=bool) | np.eye(states, k=1, dtype=bool)
    mask = np.asarray(topology)
    if mask.shape != (states, states) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"topology is {topology!r:.40}; "
            f"give 'left-right' or a ({states}, {states}) mask of True and False"
        )
    if getattr(getattr(transition, "kind", transition), "_reads_time", False):
        return mask.astype(bool) | np.eye(states, dtype=bool)  # it lists jumps, and not stays
    if not mask.any(1).all():
        raise ValueError(
            f"row {np.argmin(mask.any(1))} of topology allows no move; allow at least one"
        )
    return mask.astype(bool)
