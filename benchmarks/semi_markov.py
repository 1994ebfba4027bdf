"""An EM iteration of a semi-Markov model, beside mhsmm: ``python -m benchmarks.semi_markov``.

mhsmm is skipped unless `Rscript` is on the PATH. An argument scales the number of rows.
"""

import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import markovia as mk
from benchmarks.timing import best_time, print_table

UPDATES = 8

MHSMM = """
suppressMessages(library(mhsmm))
given <- commandArgs(TRUE)
numbers <- lapply(strsplit(given[2:5], ","), as.numeric)
means <- numbers[[1]]; states <- length(means)
rows <- list(x = scan(given[1], quiet = TRUE), N = numbers[[3]])
class(rows) <- "hsmm.data"
start <- hsmmspec(rep(1 / states, states), (1 - diag(states)) / (states - 1),
                  list(mu = means, sigma = rep(1.2, states)),
                  list(lambda = numbers[[2]], shift = rep(1, states), type = "poisson"),
                  dens.emission = dnorm.hsmm)
seconds <- system.time(found <- hsmmfit(rows, start, mstep = mstep.norm, M = numbers[[4]][1],
                                        maxit = numbers[[4]][2]))[["elapsed"]]
cat(seconds / length(found$loglik), format(found$loglik[1], digits = 15))
"""


class Shape(NamedTuple):
    """Gaussian states three deviations apart, with Poisson stays that mhsmm cuts at `longest`."""

    sequences: int
    rows: int
    rates: tuple[float, ...]
    longest: int
    has_peer: bool = True


SHAPES = (
    Shape(1, 100_000, (10, 25, 50), 200),
    Shape(200, 500, (4, 8, 12, 16, 20, 24), 100),
    Shape(4, 10_000, (200, 400), 800),
    Shape(1, 1_000_000, (10, 25, 50), 200, has_peer=False),
)


def model_of(rates: np.ndarray, means: np.ndarray, variance: float) -> mk.HMM:
    states = len(rates)
    stays = mk.SemiMarkov((1 - np.eye(states)) / (states - 1), mk.Poisson(rates))
    emission = mk.Gaussian(means, variances=np.full(states, variance))
    return mk.HMM(np.full(states, 1 / states), stays, emission)


def mhsmm(start: mk.HMM, data: mk.Sequences, longest: int) -> tuple[float, float]:
    """Seconds for an iteration, and the log-likelihood at the start."""
    lists = start.emission.means, start.transition.durations.rates, data.lengths, (longest, UPDATES)
    with tempfile.TemporaryDirectory() as folder:
        script, rows = Path(folder, "fit.R"), Path(folder, "rows.txt")
        script.write_text(MHSMM)
        np.savetxt(rows, data.values)
        command = ["Rscript", script, rows, *(",".join(map(str, own)) for own in lists)]
        printed = subprocess.run(command, capture_output=True, check=True).stdout
    seconds, score = map(float, printed.split()[-2:])
    return seconds, score


def contest(shape: Shape, scale: float) -> list[object]:
    rates, rng = np.array(shape.rates, np.float64), np.random.default_rng(0)
    means, rows = 3.0 * np.arange(len(rates)), max(round(shape.rows * scale), shape.longest)
    truth, start = model_of(rates, means, 1), model_of(0.9 * rates, means + 0.3, 1.2)
    data = mk.Sequences([truth.sample(rows, rng=rng)[0] for _ in range(shape.sequences)])
    ours, fit = best_time(lambda: mk.baum_welch(start, data, max_iter=UPDATES, tol=0))
    ours, theirs = ours / UPDATES, math.nan
    if shape.has_peer and shutil.which("Rscript"):
        theirs, score = mhsmm(start, data, shape.longest)
        np.testing.assert_allclose(score, fit.history[0], 1e-6)
    stays = f"{1 + rates.min():.0f} to {1 + rates.max():.0f}"
    size = f"{shape.sequences} × {rows:,}"
    return [size, len(rates), stays, 1e3 * theirs, 1e3 * ours, theirs / ours]


def main(scale: float = 1.0) -> None:
    print_table(
        "One EM iteration with Poisson stays",
        ["rows", "states", "mean stays", "mhsmm, ms", "markovia, ms", "ratio"],
        (contest(shape, scale) for shape in SHAPES),
    )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
