"""Random estimation problems."""

import numpy as np

import markovia as mk

FAMILIES = ("Gaussian", "Categorical", "Poisson")


def simulate(family: str, states: int, sticky: bool, seed: int) -> tuple[mk.HMM, np.ndarray]:
    """A random model, and one sequence from it with 400 rows a state.

    A sticky chain stays put with probability 0.85 to 0.98. The others have uneven random rows.
    Neighbouring Gaussian and Poisson states lie 1.5 to 4 standard deviations apart.
    """
    rng = np.random.default_rng([FAMILIES.index(family), states, sticky, seed])
    transition = rng.dirichlet(np.full(states, 0.5), states) * 0.9 + 0.1 / states
    if sticky:
        stay = rng.uniform(0.85, 0.98, (states, 1))
        transition = stay * np.eye(states) + (1 - stay) * transition
    places = np.cumsum(rng.uniform(1.5, 4, states))
    if family == "Categorical":
        emission = mk.Categorical(rng.dirichlet(np.full(2 * states + 4, 0.3), states))
    elif family == "Poisson":
        emission = mk.Poisson((places / 2) ** 2)
    elif seed % 2:
        factors = rng.normal(size=(states, 2, 8))
        means = np.column_stack([places / 2, rng.normal(0, 2, states)])
        emission = mk.Gaussian(means, covariances=factors @ factors.mT / 8)
    else:
        emission = mk.Gaussian(places, variances=rng.uniform(0.5, 1.5, states))
    model = mk.HMM(np.full(states, 1 / states), transition, emission)
    return model, model.sample(400 * states, rng=rng)[0]
