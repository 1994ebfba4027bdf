"""Random log weights, and the answers for them by a plain recursion and by listing every path."""

import itertools
from types import SimpleNamespace

import numpy as np

add = np.logaddexp.reduce


def random_weights(rng, states, lengths, *, varies=False, spread=2.0, zeros=0.0):
    """The arguments of `mk.functional`. State 0 can always start and stay."""

    def logs(*shape):
        return np.where(rng.random(shape) < zeros, -np.inf, rng.normal(1, spread, shape))

    rows = sum(lengths)
    initial, densities = logs(len(lengths), states), logs(rows, states)
    transition = logs(*[rows] * varies, states, states)
    initial[:, 0], transition[..., 0, 0], densities[:, 0] = 0.5, -1.0, rng.normal(size=rows)
    return initial if rng.random() < 0.5 else initial[0], transition, densities, lengths


def by_sequence(initial, transition, densities, lengths):
    """Each sequence's start weights, a matrix for each row, and densities."""
    edges, states = np.cumsum(lengths)[:-1], densities.shape[1]
    matrices = np.broadcast_to(transition, (len(densities), states, states))
    starts = np.broadcast_to(initial, (len(lengths), states))
    return zip(starts, np.split(matrices, edges), np.split(densities, edges), strict=True)


def recursion(start, matrices, densities, end=0.0):
    """For one sequence, in logarithms and in long double."""
    densities, rows = densities.astype(np.longdouble), len(densities)
    alpha, beta = [start + densities[0]], [end + np.zeros(densities.shape[1], np.longdouble)]
    best = alpha[0]
    for t in range(1, rows):
        alpha.append(add(alpha[-1][:, None] + matrices[t], 0) + densities[t])
        best = (best[:, None] + matrices[t]).max(0) + densities[t]
        beta.append(add(matrices[rows - t] + densities[rows - t] + beta[-1], 1))
    alpha, beta = np.array(alpha), np.array(beta[::-1])
    total = add(alpha[-1] + end)
    xi = np.zeros(matrices.shape)
    xi[1:] = np.exp(alpha[:-1, :, None] + matrices[1:] + (densities + beta)[1:, None] - total)
    found = {
        "score": total,
        "best": (best + end).max(),
        "alpha": alpha,
        "beta": beta,
        "filtered": np.exp(alpha - add(alpha, 1)[:, None]),
        "gamma": np.exp(alpha + beta - total),
        "xi": xi,
    }
    return SimpleNamespace(**{name: np.float64(value) for name, value in found.items()})


def all_paths(start, matrices, densities):
    """Every path of one sequence, and the log of its weight."""
    rows = np.arange(len(densities))
    paths = np.array([*itertools.product(range(len(start)), repeat=len(rows))])
    moves = matrices[rows[1:], paths[:, :-1], paths[:, 1:]].sum(1)
    return paths, start[paths[:, 0]] + moves + densities[rows, paths].sum(1)
