"""Covariates on transitions: ``python -m benchmarks.transition_formulas [sequences]``.

Three Gaussian states, with one covariate on the means and another on the transitions, are fitted
to sequences of 1,000 rows from the same start as in depmixS4. That needs `Rscript` on the PATH,
with depmixS4 installed. Then come splines and random intercepts, each from a default search.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import markovia as mk
from benchmarks.timing import best_time, print_table

LENGTH, STATES = 1000, 3
MOVES = 1 - np.eye(STATES)
START_ODDS, START_MEANS, START_DEVIATION = -2.0, [-0.5, 3.3, 6.5], 1.2

# There a row's covariate drives the move out of it, and state 1 is always the reference.
DEPMIX = f"""
suppressMessages(library(depmixS4))
d <- read.csv(commandArgs(TRUE)[1])
d$z <- c(d$z[-1], 0)
m <- depmix(y ~ x, d, nstates = 3, transition = ~z, ntimes = rle(d$id)$lengths)
odds <- {START_ODDS} * (1 - diag(3))
moves <- rbind(t(odds - odds[, 1]), matrix(0, 3, 3))
responses <- rbind(c({", ".join(map(str, START_MEANS))}), 0, {START_DEVIATION})
m <- setpars(m, c(rep(1 / 3, 3), moves, responses))
seconds <- system.time(f <- fit(m, verbose = FALSE, emcontrol = em.control(random.start = FALSE)))
cat("\n", seconds[["elapsed"]], sprintf("%.6f", c(logLik(m), logLik(f))), "\n")
"""


def simulate(sequences: int) -> pl.DataFrame:
    rng, rows = np.random.default_rng(0), sequences * LENGTH
    slopes = rng.normal(0, 0.7, (STATES, STATES, 1)) * MOVES[..., None]
    emission = mk.Regression([0, 3, 6], [[0.5], [-0.5], [1]], [1, 1, 1], covariates=["x"])
    truth = mk.HMM(
        np.ones(STATES) / STATES, mk.LogitTransition(-3 * MOVES, slopes, ["z"]), emission
    )
    frame = pl.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    y, _ = truth.sample(rows, covariates=frame, rng=rng)
    return frame.with_columns(y=y, id=np.arange(rows) // LENGTH)


def depmix(frame: pl.DataFrame) -> list[float] | None:
    """Its seconds, and its log-likelihood at the start and at the end; None without R."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(table := Path(folder) / "data.csv")
        (script := Path(folder) / "fit.R").write_text(DEPMIX)
        done = subprocess.run(
            ["Rscript", script, table], capture_output=True, text=True, check=True
        )
    return [float(word) for word in done.stdout.split()[-3:]]


def from_one_start(frame: pl.DataFrame) -> Iterator[list]:
    data = mk.Sequences.from_frame(frame, "y", "id", covariates=["x", "z"])
    design = mk.LogitTransition.family("~ z").start(data, STATES).design
    moves = mk.LogitTransition(START_ODDS * MOVES, np.zeros((STATES, STATES, 1)), design=design)
    variances = np.full(STATES, START_DEVIATION**2)
    emission = mk.Regression(START_MEANS, np.zeros((STATES, 1)), variances, covariates=["x"])
    start = mk.HMM(np.ones(STATES) / STATES, moves, emission)
    seconds, fit = best_time(lambda: mk.fit(data, start=start, pseudocount=0))
    yield ["markovia", seconds, f"{fit.history[0]:.4f}", f"{fit.log_likelihood:.4f}", 1.0]
    if found := depmix(frame):
        theirs, first, last = found
        if abs(first - fit.history[0]) > 1e-3 or last > fit.log_likelihood + 1e-3:
            raise AssertionError(f"depmixS4 went from {first} to {last}")
        yield ["depmixS4", theirs, f"{first:.4f}", f"{last:.4f}", theirs / seconds]


def from_a_search(frame: pl.DataFrame) -> Iterator[list]:
    emission = mk.Regression.family(covariates=["x"])
    for formula in ("~ z", "~ s(z)", "~ z + shared(re(id))"):
        family = mk.LogitTransition.family(formula)
        data = mk.Sequences.from_frame(frame, "y", "id", covariates=["x", *family.covariates])
        seconds, fit = best_time(partial(mk.fit, data, emission, STATES, transition=family), 0)
        yield [f"`{formula}`", seconds, float(fit.n_parameters), f"{fit.aic:.1f}"]


def main(sequences: int = 50) -> None:
    frame = simulate(sequences)
    header = ["tool", "seconds", "log-likelihood at the start", "at the end", "times slower"]
    print_table(f"One fit to {len(frame):,} rows", header, from_one_start(frame))
    header = ["transition", "seconds", "degrees of freedom", "AIC"]
    print_table("A default search", header, from_a_search(frame))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
