"""Two independent answers: enumeration of the mode paths, and the recursions in plain NumPy."""

from itertools import product
from types import SimpleNamespace

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

MAX_PATHS = 5000


def condition(mean, covariance, matrix, shift, noise, y):
    """The log density of the seen entries of y, and the moments of x given them."""
    seen = ~np.isnan(y)
    matrix, error = matrix[seen], (y - matrix @ mean - shift)[seen]
    spread = matrix @ covariance @ matrix.T + noise[np.ix_(seen, seen)]
    gain = np.linalg.solve(spread, matrix @ covariance).T
    cost = np.linalg.slogdet(2 * np.pi * spread)[1] + error @ np.linalg.solve(spread, error)
    return -cost / 2, mean + gain @ error, covariance - gain @ spread @ gain.T


def moments(weights, means, covariances):
    weights = np.asarray(weights) / (np.sum(weights) or 1)
    mean = np.tensordot(weights, means, 1)
    gaps = np.asarray(means) - mean
    return mean, np.tensordot(weights, covariances + gaps[..., None] * gaps[..., None, :], 1)


def exact(system, y):
    """The smoothed beliefs, from the joint Gaussian of all states and rows along every path."""
    y = np.reshape(y, (len(y), -1))
    if system.n_modes ** len(y) > MAX_PATHS:
        raise ValueError(f"more than {MAX_PATHS} paths")
    paths, log_weights, means, covariances = [], [], [], []
    for path in map(np.array, product(range(system.n_modes), repeat=len(y))):
        prior = system.initial[path[0]] * system.transition[path[:-1], path[1:]].prod()
        if prior > 0:
            log_density, mean, covariance = _along(system, path, y)
            paths.append(path)
            log_weights.append(np.log(prior) + log_density)
            means.append(mean)
            covariances.append(covariance)
    weights = softmax(log_weights)
    means, covariances = moments(weights, means, covariances)
    return SimpleNamespace(
        log_likelihood=np.logaddexp.reduce(log_weights),
        mode_probabilities=np.tensordot(weights, np.eye(system.n_modes)[np.array(paths)], 1),
        means=means,
        covariances=covariances,
        best_path=paths[weights.argmax()],
        best_probability=weights.max(),
    )


def exact_filter(system, y):
    ends = [exact(system, y[: t + 1]) for t in range(len(y))]
    parts = [(end.mode_probabilities[-1], end.means[-1], end.covariances[-1]) for end in ends]
    return _estimates(ends[-1].log_likelihood, parts)


def _along(system, path, y):
    rows, n = len(path), len(system.start_mean)
    links = np.eye(rows * n)
    links[n:, :-n] -= block_diag(*system.dynamics[path[1:]]) if rows > 1 else 0
    response = np.linalg.inv(links)
    shocks = block_diag(system.start_covariance, *system.process_noise[path[1:]])
    log_density, mean, covariance = condition(
        response @ np.concatenate([system.start_mean, *system.drift[path[1:]]]),
        response @ shocks @ response.T,
        block_diag(*system.observation[path]),
        system.offset[path].ravel(),
        block_diag(*system.observation_noise[path]),
        y.ravel(),
    )
    blocks = np.einsum("tatb->tab", covariance.reshape(rows, n, rows, n))
    return log_density, mean.reshape(rows, n), blocks


def plain(system, y, method):
    """The filtered and the smoothed estimates, with plain probabilities and NumPy's inverses."""
    modes, chain = range(system.n_modes), system.transition

    def predict(j, mean, covariance):
        a = system.dynamics[j]
        return a @ mean + system.drift[j], a @ covariance @ a.T + system.process_noise[j]

    def update(j, row, weight, mean, covariance):
        sensor = system.observation[j], system.offset[j], system.observation_noise[j]
        log_density, mean, covariance = condition(mean, covariance, *sensor, row)
        return weight * np.exp(log_density), mean, covariance

    def collapse(parts):
        weights, means, covariances = zip(*parts, strict=True)
        return sum(weights), *moments(weights, means, covariances)

    def step(j, row):
        if not filtered:
            return update(j, row, system.initial[j], system.start_mean, system.start_covariance)
        ways = [(w * chain[i, j], m, v) for i, (w, m, v) in enumerate(filtered[-1])]
        ways = [collapse(ways)] if method == "imm" else ways
        return collapse([update(j, row, w, *predict(j, m, v)) for w, m, v in ways])

    def step_back(i, j, now, later):
        (weight, mean, covariance), (g, later_mean, later_covariance) = now[i], later[j]
        predicted = sum(now[h][0] * chain[h, j] for h in modes)
        ahead, spread = predict(j, mean, covariance)
        gain = covariance @ system.dynamics[j].T @ np.linalg.pinv(spread, 1e-13)
        return (
            weight * chain[i, j] * g / (predicted or 1),
            mean + gain @ (later_mean - ahead),
            covariance + gain @ (later_covariance - spread) @ gain.T,
        )

    filtered, log_likelihood = [], 0.0
    for row in np.reshape(y, (len(y), -1)):
        parts = [step(j, row) for j in modes]
        total = sum(part[0] for part in parts)
        log_likelihood += np.log(total)
        filtered.append([(w / total, m, v) for w, m, v in parts])
    smoothed = [filtered[-1]]
    for now in filtered[-2::-1]:
        pairs = [[step_back(i, j, now, smoothed[0]) for j in modes] for i in modes]
        smoothed.insert(0, [collapse(parts) for parts in pairs])
    return [
        _estimates(log_likelihood, [([p[0] for p in row], *collapse(row)[1:]) for row in rows])
        for rows in (filtered, smoothed)
    ]


def _estimates(log_likelihood, rows):
    probabilities, means, covariances = map(np.array, zip(*rows, strict=True))
    return SimpleNamespace(
        log_likelihood=log_likelihood,
        mode_probabilities=probabilities,
        means=means,
        covariances=covariances,
    )
