"""The plain twins: every path enumerated, and the recursions in long-double logarithms.

They share no code with markovia. Each takes one sequence as its (rows, K) log densities.
"""

import itertools
from types import SimpleNamespace

import numpy as np
from scipy import stats

import markovia as mk

LONG = np.longdouble


def log(x):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(x, LONG))


def log_sum(x, axis=None):
    return np.logaddexp.reduce(x, axis)


def log_densities(emission, x):
    """By SciPy, row by row where entries are missing."""
    x = np.asarray(x, float).reshape(len(x), -1)
    seen = ~np.isnan(x)
    if isinstance(emission, mk.Categorical):
        codes = np.nan_to_num(x[:, 0]).astype(int)
        return np.where(seen, log(emission.probabilities.T[codes]), 0)
    k = emission.n_states
    if isinstance(emission, mk.Poisson):
        terms = stats.poisson.logpmf(np.nan_to_num(x)[:, None], emission.rates.reshape(k, -1))
        return np.where(seen[:, None], terms, 0).sum(2).astype(LONG)
    means = emission.means.reshape(k, -1)
    covariances = np.broadcast_to(emission.covariances, (k, x.shape[1], x.shape[1]))
    table = np.zeros((len(x), k), LONG)
    for pattern in np.unique(seen[seen.any(1)], axis=0):
        rows = (seen == pattern).all(1)
        for j in range(k):
            law = stats.multivariate_normal(means[j, pattern], covariances[j][pattern][:, pattern])
            table[rows, j] = law.logpdf(x[rows][:, pattern])
    return table


def enumerated(initial, transition, densities):
    """The answers, from the probability of each of the K**rows paths."""
    rows, k = densities.shape
    paths = np.array(list(itertools.product(range(k), repeat=rows)))
    scores = log(initial)[paths[:, 0]] + log(transition)[paths[:, :-1], paths[:, 1:]].sum(1)
    scores += densities[np.arange(rows), paths].sum(1)
    answers = SimpleNamespace(log_likelihood=log_sum(scores), best=scores.max())
    if answers.log_likelihood > -np.inf:
        weights, visits = np.exp(scores - answers.log_likelihood), np.eye(k, dtype=LONG)[paths]
        answers.smoothed = np.einsum("p,ptk->tk", weights, visits)
        answers.pairwise = np.einsum("p,pti,ptj->tij", weights, visits[:, :-1], visits[:, 1:])
    return answers


def recursions(initial, transition, densities):
    """The answers, by recursions that are normalised at each step."""
    rows, k = densities.shape
    moves = log(transition)
    alpha, beta = np.full((rows, k), -np.inf, LONG), np.zeros((rows, k), LONG)
    up, down = np.zeros(rows, LONG), np.zeros(rows, LONG)
    delta = log(initial) + densities[0]
    for t in range(rows):
        joint = (log_sum(alpha[t - 1, :, None] + moves, 0) if t else log(initial)) + densities[t]
        up[t] = log_sum(joint)
        alpha[t] = joint - (up[t] if up[t] > -np.inf else 0)
        delta = (delta[:, None] + moves).max(0) + densities[t] if t else delta
    for t in range(rows - 2, -1, -1):
        ahead = log_sum(moves + densities[t + 1] + beta[t + 1], 1)
        down[t] = log_sum(ahead)
        beta[t] = ahead - (down[t] if down[t] > -np.inf else 0)
    answers = SimpleNamespace(
        log_likelihood=up.sum(),
        best=delta.max(),
        forward=alpha + np.cumsum(up)[:, None],
        backward=beta + np.cumsum(down[::-1])[::-1, None],
        impossible_row=int(np.argmax(up == -np.inf)),
    )
    if answers.log_likelihood > -np.inf:
        answers.filtered = np.exp(alpha)
        answers.log_smoothed = alpha + beta - log_sum(alpha + beta, 1)[:, None]
        answers.smoothed = np.exp(answers.log_smoothed)
        both = alpha[:-1, :, None] + moves + (densities + beta)[1:, None, :]
        answers.pairwise = np.exp(both - log_sum(both.reshape(rows - 1, k * k), 1)[:, None, None])
    return answers


def solve(model, x, twin=recursions):
    return twin(model.initial, model.transition, log_densities(model.emission, x))


def assert_agrees(model, parts, twin=recursions, device="cpu"):
    """Every inference call keeps the promised accuracy on these sequences, taken as one batch."""
    data, answers = mk.Sequences(parts).to(device), [solve(model, part, twin) for part in parts]
    rows = len(data.values)

    def joined(name):
        return np.concatenate([np.atleast_1d(getattr(a, name)) for a in answers]).astype(float)

    def close_logs(found, expected):
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12 * rows + 1e-10)

    def close(found, expected):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)

    close_logs(model.log_likelihoods(data), joined("log_likelihood"))
    if twin is recursions:
        close_logs(model.forward(data), joined("forward"))
        close_logs(model.backward(data), joined("backward"))
    dead = np.flatnonzero(joined("log_likelihood") == -np.inf)
    if len(dead):
        place = f"row {answers[dead[0]].impossible_row} of " if twin is recursions else ""
        for method in (model.filter, model.smooth, model.viterbi, model.expected_transitions):
            with np.testing.assert_raises_regex(
                mk.ImpossibleDataError, f"{place}sequence {dead[0]}"
            ):
                method(data)
        return
    if twin is recursions:
        close(model.filter(data), joined("filtered"))
    smoothed = model.smooth(data)
    close(smoothed, joined("smoothed"))
    assert not smoothed[joined("smoothed") == 0].any(), "a zero did not stay zero"
    close(model.pairwise(data), joined("pairwise"))
    close(model.expected_transitions(data) / rows, joined("pairwise").sum(0) / rows)
    path = model.viterbi(data)
    close_logs(path.log_probability, joined("best").sum())
    close_logs(model.path_log_probability(path.states, data), joined("best").sum())


def maximum(*arguments, **options):
    """`fit` with no prior and, unless told otherwise, a free start: what the textbooks report."""
    return mk.fit(*arguments, **{"stationary": False, "pseudocount": 0} | options)
