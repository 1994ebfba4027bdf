"""Columns of angles, which are averaged around the circle and have no far tails."""

import numpy as np

from markovia.emissions import Emission, Independent, Mixture, VonMises, ZeroInflated


def resultants(emission: Emission) -> dict[int, np.ndarray]:
    """For each column of angles, each state's complex mean of exp(i · angle), with shape (K,)."""
    if isinstance(emission, VonMises):
        from scipy.special import i0e, i1e

        kappa = emission.concentrations
        means = i1e(kappa) / i0e(kappa) * np.exp(1j * emission.means)
        return dict(enumerate(means.reshape(emission.n_states, -1).T))
    if isinstance(emission, Mixture):
        weights, inner = emission.weights, resultants(emission.components)
        return {d: (weights * r.reshape(weights.shape)).sum(1) for d, r in inner.items()}
    if isinstance(emission, ZeroInflated):
        zeros, inner = emission.zero_probabilities, resultants(emission.emission)
        return {d: zeros + (1 - zeros) * r for d, r in inner.items()}
    if isinstance(emission, Independent):
        layout = emission._layout
        return {
            layout.order.index(group[d]): r
            for part, group in zip(emission._parts, layout.groups, strict=True)
            for d, r in resultants(part).items()
        }
    return {}
