"""A small model of every built-in family."""

import numpy as np

import markovia as mk
from tests.emissions.test_standard import CASES

RNG = np.random.default_rng(0)
CHAIN = [0.5, 0.3, 0.2], [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.3, 0.0, 0.7]]
FACTORS = RNG.normal(size=(3, 2, 4))
FULL = mk.Gaussian(RNG.normal(size=(3, 2)), covariances=FACTORS @ FACTORS.mT)
MIXTURE = mk.Mixture(np.full((3, 2), 0.5), mk.Gaussian(np.arange(6.0), variances=np.ones(6)))

EMISSIONS = {name: emission for name, (emission, _) in CASES.items()} | {
    "Categorical": mk.Categorical(RNG.dirichlet(np.ones(5), 3)),
    "diagonal": mk.Gaussian(RNG.normal(size=(3, 2)), variances=np.ones((3, 2))),
    "full": FULL,
    "MultivariateT": mk.MultivariateT(FULL.means, FULL.covariances, [3, 8, 40]),
    "Multinomial": mk.Multinomial(RNG.dirichlet(np.ones(3), 3), 9),
    "Autoregressive": mk.Autoregressive([0, 1, 2], [[0.5], [0.1], [-0.3]], [1, 2, 1]),
    "nested": mk.Independent(
        {0: MIXTURE, 1: mk.ZeroInflated([0.1, 0.3, 0.5], mk.Poisson([1, 4, 9])), (2, 3): FULL}
    ),
}
