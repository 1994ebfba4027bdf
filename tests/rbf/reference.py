"""Two standard problems, and an oracle that refits the whole network each time."""

import numpy as np


def mackey_glass():
    """Inputs (1000, 4) and targets for predicting the Mackey-Glass series six steps ahead."""
    fine = [1.2] * 171
    for _ in range(11230):
        now, delayed = fine[-1], fine[-171]
        fine.append(now + 0.1 * (0.2 * delayed / (1 + delayed**10) - 0.1 * now))
    series, times = np.array(fine[170::10]), np.arange(118, 1118)
    return series[times[:, None] - [18, 12, 6, 0]], series[times + 6]


def plant():
    """Inputs (1000, 3) and targets for identifying a nonlinear plant under a random drive."""
    drive, output = np.random.RandomState(0).uniform(-2, 2, 1002), np.zeros(1002)
    for t in range(1, 1001):
        before, now = output[t - 1 : t + 1]
        output[t + 1] = now * before * (now + 2.5) / (1 + now**2 + before**2) + drive[t]
    return np.column_stack((output[1:-1], output[:-2], drive[1:-1])), output[2:]


def train_and_test_errors(network, x, y):
    """The root mean squared error over the first 500 rows, and over the last 500."""
    return np.sqrt(np.mean((network.predict(x) - y).reshape(2, 500) ** 2, axis=1))


def design(x, centers, widths):
    """Every node's output at every input: (N, nodes)."""
    offsets = np.reshape(x, (len(x), 1, -1)) - np.asarray(centers)
    return np.exp(-(offsets**2).sum(-1) / (2 * np.square(widths)))


def refit(x, y, centers, widths, ridge):
    """The penalised error and the weights, by `lstsq`."""
    matrix = np.vstack((design(x, centers, widths), np.sqrt(ridge) * np.eye(len(widths))))
    targets = np.append(y, np.zeros(len(widths)))
    weights = np.linalg.lstsq(matrix, targets)[0]
    return np.sum((targets - matrix @ weights) ** 2), weights
