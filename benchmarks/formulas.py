"""Emissions with formulas, beside dynamax and depmixS4: ``python -m benchmarks.formulas``.

depmixS4 is skipped unless `Rscript` is on the PATH. An argument scales the number of sequences.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from dynamax.hidden_markov_model import LogisticRegressionHMM

import markovia as mk
from benchmarks.timing import best_time, print_table

jax.config.update("jax_enable_x64", True)

STATES, LENGTH, UPDATES = 3, 1000, 10
STICKY = 0.9 * np.eye(STATES) + 0.1 / STATES

# In depmixS4 a row's covariate drives the move out of it, so it gets the next row's.
DEPMIX = """
suppressMessages(library(depmixS4))
rows <- read.csv(commandArgs(TRUE)[1])
moves <- c(0, -2.5, -2.5, 0, 0, 0,  0, 2.5, 0, 0, 0, 0,  0, 0, 2.5, 0, 0, 0)
model <- depmix(y ~ x, data = rows, nstates = 3, transition = ~ next_z,
                ntimes = as.vector(table(rows$id)))
model <- setpars(model, c(rep(1 / 3, 3), moves, -1.5, 0, 1,  0.5, 0, 1,  2.5, 0, 1))
seconds <- system.time(capture.output(
  found <- fit(model, emcontrol = em.control(random.start = FALSE))))[["elapsed"]]
cat(seconds, format(as.numeric(logLik(found)), digits = 15))
"""


def simulated(model: mk.HMM, covariates: pd.DataFrame) -> pd.DataFrame:
    """The covariates, with a column y and the id of each sequence of `LENGTH` rows."""
    y = model.sample(len(covariates), covariates=covariates, rng=0)[0]
    return covariates.assign(y=y, id=np.arange(len(y)) // LENGTH)


def beside_dynamax(sequences: int) -> list[object]:
    """One iteration of a Bernoulli GLM-HMM with four inputs."""
    rng, names = np.random.default_rng(0), ["a", "b", "c", "d"]
    inputs = pd.DataFrame(rng.normal(size=(sequences * LENGTH, 4)), columns=names)
    family = mk.Bernoulli.family(probabilities="~ a + b + c + d")
    even, weights = np.full(STATES, 1 / STATES), rng.normal(0, 1.5, (STATES, 5))
    frame = simulated(mk.HMM(even, STICKY, mk.GLM(family, inputs, probabilities=weights)), inputs)
    data = mk.Sequences.from_frame(frame, "y", by="id", covariates=names)
    start = mk.HMM(even, STICKY, mk.GLM(family, inputs, probabilities=weights / 2))
    ours, fit = best_time(lambda: mk.baum_welch(start, data, max_iter=UPDATES, tol=0))

    peer = LogisticRegressionHMM(STATES, len(names))
    parameters, properties = peer.initialize(
        initial_probs=jnp.array(even),
        transition_matrix=jnp.array(STICKY),
        emission_weights=jnp.array(weights[:, 1:] / 2),
        emission_biases=jnp.array(weights[:, 0] / 2),
    )
    y = jnp.array(frame.y.to_numpy(float).reshape(sequences, LENGTH))
    x = jnp.array(inputs.to_numpy().reshape(sequences, LENGTH, -1))
    state = peer.initialize_m_step_state(parameters, properties)

    @jax.jit  # once, so that compiling is not timed, as it would be in `fit_em`
    def iteration(parameters, state, y, x):
        statistics, scores = jax.vmap(peer.e_step, (None, 0, 0))(parameters, y, x)
        return peer.m_step(parameters, properties, statistics, state), scores.sum()

    theirs, (_, score) = best_time(
        lambda: jax.block_until_ready(iteration(parameters, state, y, x))
    )
    np.testing.assert_allclose(score, fit.history[0], 1e-8)
    ours /= UPDATES
    return ["Bernoulli GLM-HMM, one iteration", "dynamax", 1e3 * theirs, 1e3 * ours, theirs / ours]


def beside_depmix(sequences: int) -> list[object]:
    """A whole fit, with a covariate on Gaussian means and another on the transitions."""
    rng, leaves = np.random.default_rng(0), 1 - np.eye(STATES)
    inputs = pd.DataFrame(rng.normal(size=(sequences * LENGTH, 2)), columns=["x", "z"])
    family, even = mk.Gaussian.family(means="~ x"), np.full(STATES, 1 / STATES)

    def model(odds: float, slope: float, means: list[list[float]]) -> mk.HMM:
        transition = mk.LogitTransition(odds * leaves, slope * leaves[..., None], ["z"])
        return mk.HMM(even, transition, mk.GLM(family, inputs, means=means, variances=[1, 1, 1]))

    frame = simulated(model(-3, 0.5, [[-2, 0.5], [0, -0.5], [3, 1]]), inputs)
    start = model(-2.5, 0, [[-1.5, 0], [0.5, 0], [2.5, 0]])
    data = mk.Sequences.from_frame(frame, "y", by="id", covariates=["x", "z"])
    with tempfile.TemporaryDirectory() as folder:
        script, rows = Path(folder, "fit.R"), Path(folder, "rows.csv")
        script.write_text(DEPMIX)
        frame.assign(next_z=np.roll(frame.z, -1)).to_csv(rows, index=False)
        printed = subprocess.run(["Rscript", script, rows], capture_output=True, check=True).stdout
    theirs, reached = map(float, printed.split()[-2:])
    tol = 1e-8 * abs(reached)  # depmixS4's rule
    ours, fit = best_time(lambda: mk.fit(data, start=start, pseudocount=0, tol=tol))
    assert fit.log_likelihood >= reached - tol, (fit.log_likelihood, reached)
    return ["Gaussian GLM-HMM, a whole fit", "depmixS4", 1e3 * theirs, 1e3 * ours, theirs / ours]


def main(scale: float = 1.0) -> None:
    sequences = max(round(50 * scale), 2)
    contests = [beside_dynamax, *[beside_depmix] * bool(shutil.which("Rscript"))]
    print_table(
        f"Formulas, on {sequences} sequences of {LENGTH:,} rows with {STATES} states",
        ["job", "peer", "peer, ms", "markovia, ms", "ratio"],
        (contest(sequences) for contest in contests),
    )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
