"""Continuous time, beside R's msm: ``python -m benchmarks.continuous_time``.

Both climb from one start, with the first state's distribution held, and markovia must get as high
as msm does. msm is skipped unless `Rscript` is on the PATH. An argument scales the subjects.
"""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import markovia as mk
from benchmarks.timing import best_time, print_table

MSM = """
suppressMessages(library(msm))
given <- commandArgs(TRUE)
rows <- read.csv(given[1])
start <- as.matrix(read.table(given[2]))
states <- nrow(start)
emissions <- lapply(start[, states + 1],
                    function(m) do.call(hmmNorm, list(mean = m, sd = 1.2)))
formula <- if (given[3] == "True") ~ x else NULL
seconds <- system.time(
  found <- msm(y ~ t, subject = id, data = rows, qmatrix = unname(start[, 1:states]),
               hmodel = emissions, covariates = formula, initprobs = rep(1 / states, states),
               hessian = FALSE, control = list(fnscale = 2 * nrow(rows), maxit = 1000))
)[["elapsed"]]
cat(seconds, format(-found$minus2loglik / 2, digits = 15))
"""


class Problem(NamedTuple):
    """Hidden Gaussian states, seen at visits that are 1 apart on average."""

    name: str
    subjects: int
    visits: int
    rates: np.ndarray
    slope: float = 0.0  # of every log rate, in a covariate that each subject has

    def model(self, *, is_true: bool) -> mk.HMM:
        """The truth, or a start near it."""
        states, jumps = len(self.rates), self.rates > 0
        rates = self.rates if is_true else 0.2 * jumps
        slopes = {"coefficients": self.slope * is_true * jumps[..., None], "covariates": "x"}
        transition = mk.ContinuousTransition(rates, **slopes if self.slope else {})
        means, deviation = 3.0 * np.arange(states) + 0.5 * (not is_true), 1.0 if is_true else 1.2
        emission = mk.Gaussian(means, variances=np.full(states, deviation**2))
        return mk.HMM(np.full(states, 1 / states), transition, emission)

    def simulated(self) -> pd.DataFrame:
        """With the columns id, t, x and y."""
        rng, truth = np.random.default_rng(0), self.model(is_true=True)
        frame = pd.DataFrame({"id": np.arange(self.subjects).repeat(self.visits), "y": np.nan})
        frame["t"] = rng.exponential(1, (self.subjects, self.visits)).cumsum(1).ravel()
        frame["x"] = rng.normal(size=self.subjects).repeat(self.visits)
        states = truth.sample_paths(self.read(frame), 1, rng=rng)[0]
        return frame.assign(y=truth.emission.sample(states, None, rng))

    def read(self, frame: pd.DataFrame) -> mk.Sequences:
        return mk.Sequences.from_frame(
            frame, "y", "id", "t", covariates="x" if self.slope else None
        )


DENSE = np.array([[0, 0.3, 0.1], [0.2, 0, 0.3], [0.1, 0.2, 0]])
PROBLEMS = [
    Problem("3 states", 2000, 10, DENSE),
    Problem("5 states in a row", 60, 100, 0.3 * np.eye(5, k=1) + 0.25 * np.eye(5, k=-1)),
    Problem("3 states, a covariate", 1200, 5, DENSE, 0.4),
]


def with_msm(problem: Problem, frame: pd.DataFrame) -> tuple[float, float]:
    """Its seconds, and the log-likelihood that it reached."""
    start = problem.model(is_true=False)
    with tempfile.TemporaryDirectory() as folder:
        script, rows, values = (Path(folder, name) for name in ("fit.R", "rows.csv", "start.txt"))
        script.write_text(MSM)
        frame.to_csv(rows, index=False)
        np.savetxt(values, np.column_stack([start.transition.rates, start.emission.means]))
        command = ["Rscript", script, rows, values, str(bool(problem.slope))]
        printed = subprocess.run(command, capture_output=True, check=True).stdout
    seconds, reached = map(float, printed.split()[-2:])
    return seconds, reached


def climb(problem: Problem, frame: pd.DataFrame, tol: float) -> mk.Fit:
    """From the data frame, as msm does."""
    start = problem.model(is_true=False)
    return mk.fit(problem.read(frame), start=start, fixed=["initial"], pseudocount=0, tol=tol)


def contest(problem: Problem) -> list[object]:
    frame = problem.simulated()
    theirs, reached = with_msm(problem, frame) if shutil.which("Rscript") else (np.nan, -np.inf)
    for tol in np.geomspace(1e-2, 1e-8, 7):  # the loosest that gets as high
        if climb(problem, frame, tol).log_likelihood >= reached:
            break
    ours, fit = best_time(partial(climb, problem, frame, tol))
    assert fit.log_likelihood >= reached - 1e-6, (fit.log_likelihood, reached)
    shape = f"{problem.subjects:,} × {problem.visits}"
    return [problem.name, shape, 1e3 * theirs, 1e3 * ours, fit.n_iter, theirs / ours]


def growth(problem: Problem, factor: int) -> list[object]:
    larger = problem._replace(subjects=factor * problem.subjects)
    data, start = larger.read(larger.simulated()), larger.model(is_true=False)
    seconds = best_time(lambda: mk.baum_welch(start, data, max_iter=20, tol=0))[0] / 20
    return [f"{len(data.values):,}", 1e3 * seconds, 1e9 * seconds / len(data.values)]


def main(scale: float = 1.0) -> None:
    problems = [p._replace(subjects=max(round(scale * p.subjects), 5)) for p in PROBLEMS]
    print_table(
        "A whole fit in continuous time, with hidden Gaussian states",
        ["problem", "subjects × visits", "msm, ms", "markovia, ms", "updates", "ratio"],
        map(contest, problems),
    )
    print_table(
        "One update of the first problem",
        ["rows", "ms", "ns a row"],
        (growth(problems[0], factor) for factor in (1, 10)),
    )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
