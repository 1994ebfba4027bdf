"""The IMM filter beside filterpy's, with the GPB2 filter and the smoother for scale."""

from functools import partial

import numpy as np
from filterpy.kalman import IMMEstimator, KalmanFilter

from benchmarks.timing import best_time, print_table
from markovia.switching import JumpLinearSystem

ROWS = 10_000


def tracker(axes):
    """A target that cruises or manoeuvres, with a position and a velocity on each axis."""
    each_axis = partial(np.kron, np.eye(axes))
    return JumpLinearSystem(
        initial=[0.6, 0.4],
        transition=[[0.9, 0.1], [0.2, 0.8]],
        start_mean=[0, 1] * axes,
        start_covariance=np.eye(2 * axes),
        dynamics=[each_axis([[1, 1], [0, 1]]), each_axis([[1, 1], [0, 0.5]])],
        process_noise=[each_axis(np.diag([0.01, 0.01])), each_axis(np.diag([0.1, 1]))],
        observation=each_axis([[1, 0]]),
        observation_noise=[0.25 * np.eye(axes), np.eye(axes)],
    )


def filterpy_imm(system, y):
    """filterpy's mode probabilities, means and covariances, given no drift or offset."""
    filters = []
    for mode in range(system.n_modes):
        kalman = KalmanFilter(dim_x=len(system.start_mean), dim_z=y.shape[1])
        kalman.x, kalman.P = system.start_mean.copy(), system.start_covariance.copy()
        kalman.F, kalman.Q = system.dynamics[mode], system.process_noise[mode]
        kalman.H, kalman.R = system.observation[mode], system.observation_noise[mode]
        filters.append(kalman)
    imm = IMMEstimator(filters, system.initial.copy(), system.transition)
    imm.cbar = system.initial.copy()  # no transition comes before the first row
    estimates = []
    for t, row in enumerate(y):
        if t:
            imm.predict()
        imm.update(row)
        estimates.append((imm.mu.copy(), imm.x.copy(), imm.P.copy()))
    return [np.array(part) for part in zip(*estimates, strict=True)]


def compare(axes):
    system = tracker(axes)
    y = system.sample(ROWS, rng=0).observations
    peer, expected = best_time(partial(filterpy_imm, system, y))
    imm, result = best_time(partial(system.filter, y, method="imm"))
    found = result.mode_probabilities, result.means, result.covariances
    difference = max(abs(a - b).max() for a, b in zip(found, expected, strict=True))
    if not difference < 1e-8:
        raise AssertionError(f"the two IMM filters differ by {difference}")
    gpb2, smoother = (best_time(partial(call, y))[0] for call in (system.filter, system.smooth))
    peer, imm, gpb2, smoother = (1e6 * time / ROWS for time in (peer, imm, gpb2, smoother))
    return 2 * axes, axes, peer, imm, peer / imm, f"{difference:.0e}", gpb2, smoother


def main():
    print_table(
        f"Two modes, {ROWS:,} rows; microseconds a row",
        ["states", "sensors", "filterpy", "IMM", "speed-up", "difference", "GPB2", "smoother"],
        map(compare, [1, 3]),
    )


if __name__ == "__main__":
    main()
