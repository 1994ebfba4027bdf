"""`sample_posterior` beside NumPyro's NUTS, and how often `max_states` finds the true number.

``python -m benchmarks.bayes [ROWS ...]``, or ``python -m benchmarks.bayes states [PROBLEMS]``.

markovia is timed for its whole default call. NUTS is handed a start and a metric, and is timed on
the draws that it makes in a few seconds once it is compiled and tuned. For its whole call, that
time is doubled: its usual warm-up has as many iterations as the draws, and they cost no less.
"""

import sys
import time
from collections.abc import Iterator, Mapping

import numpy as np
from scipy import stats

import markovia as mk
from benchmarks.timing import best_time, print_table
from markovia.learning.bayes.diagnostics import effective_size

SIZES = (200, 5000, 100_000)
TRUTH = mk.HMM(np.ones(3) / 3, 0.85 * np.eye(3) + 0.05, mk.Gaussian([-3, 0, 3], [1, 0.5, 1]))
PRIOR = {
    "initial": stats.dirichlet(np.ones(3)),
    "transition": stats.dirichlet(np.ones(3)),
    "emission.means": stats.norm(0, 5),
    "emission.variances": stats.invgamma(2),
}
NUTS_SECONDS = 12


def worst_size(draws: Mapping[str, np.ndarray]) -> float:
    """The least effective sample size of any entry, from (chains, draws, ...) arrays."""
    entries = np.concatenate([np.reshape(a, (*a.shape[:2], -1)) for a in draws.values()], 2)
    return min(float(effective_size(entries[..., i])) for i in range(entries.shape[2]))


def nuts_rate(x: np.ndarray, posterior: mk.Posterior) -> float:
    """Effective draws a second, from one chain that is handed its start and its metric."""
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer.hmc import hmc
    from numpyro.infer.util import potential_energy, unconstrain_fn

    numpyro.enable_x64()

    def model() -> None:
        initial = numpyro.sample("initial", dist.Dirichlet(jnp.ones(3)))
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones((3, 3))))
        means = numpyro.sample("emission.means", dist.Normal(jnp.zeros(3), 5))
        variances = numpyro.sample("emission.variances", dist.InverseGamma(jnp.full(3, 2.0)))
        logs = dist.Normal(means, jnp.sqrt(variances)).log_prob(x[:, None])
        shifts = jax.lax.stop_gradient(logs.max(1, keepdims=True))

        def forward(prediction: jax.Array, densities: jax.Array) -> tuple[jax.Array, jax.Array]:
            joint = prediction * densities
            return joint @ transition / joint.sum(), joint.sum()

        totals = jax.lax.scan(forward, initial, jnp.exp(logs - shifts))[1]
        numpyro.factor("rows", jnp.log(totals).sum() + shifts.sum())

    chain = {name: own[0] for name, own in posterior.draws.items()}
    points = jax.vmap(lambda values: unconstrain_fn(model, (), {}, values))(chain)
    metric = jnp.concatenate([points[name].var(0).ravel() for name in sorted(points)])
    start, advance = hmc(lambda point: potential_energy(model, (), {}, point))
    first = {name: own[-1] for name, own in points.items()}
    options = {"step_size": 0.6, "inverse_mass_matrix": metric, "adapt_mass_matrix": False}
    warmup, block = (300, 100) if len(x) < 2000 else (30, 10)
    state = start(first, warmup, **options)

    @jax.jit
    def run(state: object) -> tuple[object, dict[str, jax.Array]]:
        return jax.lax.scan(lambda s, _: (after := advance(s), after.z), state, length=block)

    for _ in range(warmup // block):
        state, _ = jax.block_until_ready(run(state))
    blocks, began = [], time.perf_counter()
    while time.perf_counter() - began < NUTS_SECONDS or len(blocks) * block < 40:
        state, found = jax.block_until_ready(run(state))
        blocks.append(found)
    seconds = time.perf_counter() - began
    draws = {name: np.concatenate([own[name] for own in blocks])[None] for name in first}
    return worst_size(draws) / seconds


def compare(rows: int) -> list[object]:
    x = TRUTH.sample(rows, rng=rows)[0]
    mk.sample_posterior(x, mk.Gaussian, 3, PRIOR, draws=10, warmup=0)  # compiles
    seconds, posterior = best_time(lambda: mk.sample_posterior(x, mk.Gaussian, 3, PRIOR), 0.5)
    size = worst_size(posterior.draws)
    ours, theirs = size / seconds, nuts_rate(x, posterior)
    return [f"{rows:,}", seconds, size, ours, theirs, 2 * ours / theirs]


def separated(states: int, kind: str, rng: np.random.Generator) -> mk.HMM:
    """A model whose states are easy to tell apart, and last 5 to 50 rows."""
    leaving, eye = 1 / rng.uniform(5, 50, (states, 1)), np.eye(states)
    moves = rng.dirichlet(np.full(states, 3), states) * (1 - eye)
    transition = (1 - leaving) * eye + leaving * moves / moves.sum(1, keepdims=True)
    levels = rng.uniform(3.5, 6, states).cumsum()
    emissions = {
        "Gaussian": lambda: mk.Gaussian(levels, rng.uniform(0.5, 1.2, states)),
        "Gaussian, 2 columns": lambda: mk.Gaussian(
            np.column_stack([levels, rng.normal(0, 3, states)]), covariances=[[1, 0.4], [0.4, 1]]
        ),
        "Poisson": lambda: mk.Poisson((levels / 2) ** 2),
        "Categorical": lambda: mk.Categorical(0.85 * eye.repeat(2, 1) / 2 + 0.075 / states),
    }
    return mk.HMM(np.ones(states) / states, transition, emissions[kind]())


def successes(problems: int, seed: int = 0) -> Iterator[list[object]]:
    rng = np.random.default_rng(seed)
    for kind in ("Gaussian", "Gaussian, 2 columns", "Poisson", "Categorical"):
        right, shares = 0, []
        for problem in range(problems):
            truth = separated(2 + problem % 5, kind, rng)
            x, path = truth.sample(int(rng.integers(500, 2000)), rng=rng)
            posterior = mk.sample_posterior(x, type(truth.emission), max_states=12, rng=rng)
            visited, found = len(np.unique(path)), posterior.n_states_probabilities
            right += max(found, key=found.__getitem__) == visited
            shares.append(found.get(visited, 0))
        yield [kind, problems, right, float(np.mean(shares))]


def main(arguments: list[str]) -> None:
    if arguments[:1] != ["states"]:
        print_table(
            "Effective draws of the worst parameter, for 3 Gaussian states",
            [
                "rows",
                "seconds",
                "effective draws",
                "a second",
                "NUTS, once tuned",
                "whole calls' ratio",
            ],
            map(compare, map(int, arguments) if arguments else SIZES),
        )
    if arguments[:1] in ([], ["states"]):
        print_table(
            "max_states=12 on 500 to 2,000 rows from 2 to 6 states",
            ["family", "problems", "true number found", "its mean probability"],
            successes(int(arguments[1]) if arguments[1:] else 10),
        )


if __name__ == "__main__":
    main(sys.argv[1:])
