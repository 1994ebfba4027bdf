"""The sticky hierarchical Dirichlet prior in its weak limit (Fox and others, 2011).

With L states, the shared weights β are Dirichlet(γ / L), which leaves most of them near zero. Row j
of the transition is Dirichlet(c · ((1 - ρ) β + ρ δ_j)), the initial distribution is Dirichlet(c β),
and the stickiness ρ is uniform. Little leads to a state that the data do not need.
"""

import numpy as np
from numpy.random import Generator

from markovia.checks import Floats
from markovia.engine.primitives.compiler import inner
from markovia.engine.records import START_COUNTS
from markovia.learning.bayes.updates import draw_beta, draw_dirichlet

DIVERSITY = 0.3  # γ; with more, draws often give a few stray rows a state of their own
CONCENTRATION = 4.0  # c


def first_weights(states: int) -> Floats:
    """A start for β, followed by ρ."""
    return np.append(np.full(states, 1 / states), 0.5)


@inner
def draw_weights(rng: Generator, counts: Floats, weights: Floats, concentrations: Floats) -> None:
    """Draw β and ρ given a path's counts, with the transition and the initial summed out.

    Their `concentrations` follow: a row for the initial distribution, then those of the transition.
    """
    states = counts.shape[1]
    shared, stickiness = weights[:states], float(weights[states])
    from_shared, sticky, plain = np.zeros(states), 0, 0
    for k in range(states):
        from_shared[k] += _count_fresh(rng, counts[START_COUNTS, k], CONCENTRATION * shared[k])
        for j in range(states):
            own = stickiness if j == k else 0.0
            weight = (1 - stickiness) * shared[k] + own
            for _ in range(_count_fresh(rng, counts[j, k], CONCENTRATION * weight)):
                if rng.random() * weight < own:
                    sticky += 1
                else:
                    plain += 1
                    from_shared[k] += 1

    even = np.full(states, DIVERSITY / states)
    draw_dirichlet(rng, shared, even, np.full(states, True), from_shared)
    weights[states] = stickiness = draw_beta(rng, 1.0 + sticky, 1.0 + plain)
    for k in range(states):
        concentrations[k] = CONCENTRATION * shared[k]
        for j in range(states):
            weight = (1 - stickiness) * shared[k] + (stickiness if j == k else 0.0)
            concentrations[(1 + j) * states + k] = CONCENTRATION * weight


@inner
def _count_fresh(rng: Generator, count: float, concentration: float) -> int:
    """Of so many draws from Pólya's urn, those that came from the prior and copied no other."""
    fresh = 0
    for earlier in range(round(count)):
        fresh += rng.random() * (concentration + earlier) < concentration
    return fresh
