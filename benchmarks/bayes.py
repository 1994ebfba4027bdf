"""`sample_posterior` beside NumPyro's NUTS, and how often `max_states` finds the true number.

``python -m benchmarks.bayes [ROWS ...]``, or ``python -m benchmarks.bayes states [PROBLEMS]``.

markovia is timed for its whole default call. NUTS runs on a scaled forward recursion, and is timed
twice, without compiling: once tuned, which leaves out the warm-up, and for a whole run of 1,000
iterations of warm-up and 1,000 draws. Where that would take minutes, it is put at twice the time.
"""

import sys
import time
from collections.abc import Callable, Iterator, Mapping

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
NUTS_SECONDS, FEW_ROWS = 6, 2000


def worst_size(draws: Mapping[str, np.ndarray]) -> float:
    """The least effective sample size of any entry, from (chains, draws, ...) arrays."""
    entries = np.concatenate([np.reshape(a, (*a.shape[:2], -1)) for a in draws.values()], 2)
    return min(float(effective_size(entries[..., i])) for i in range(entries.shape[2]))


def numpyro_model(x: np.ndarray) -> Callable[[], None]:
    """The same priors, and the likelihood with the path summed out."""
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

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

    return model


def whole_rate(x: np.ndarray, posterior: mk.Posterior) -> float:
    """NUTS's effective draws a second with its default settings, from a start in the posterior."""
    import jax
    from numpyro.infer import NUTS, init_to_value

    first = {name: own[0, -1] for name, own in posterior.draws.items()}
    kernel = NUTS(numpyro_model(x), init_strategy=init_to_value(values=first))
    start = kernel.init(jax.random.PRNGKey(0), 1000)

    @jax.jit
    def run(state: object) -> dict[str, jax.Array]:
        return jax.lax.scan(
            lambda s, _: (after := kernel.sample(s, (), {}), after.z), state, length=2000
        )[1]

    seconds, found = best_time(lambda: jax.block_until_ready(run(start)))
    return worst_size({name: np.array(own)[None, 1000:] for name, own in found.items()}) / seconds


def tuned_rate(x: np.ndarray, posterior: mk.Posterior) -> float:
    """The same after the warm-up, for a chain that is handed its metric too."""
    import jax
    import jax.numpy as jnp
    from numpyro.infer.hmc import hmc
    from numpyro.infer.util import potential_energy, unconstrain_fn

    model = numpyro_model(x)
    chain = {name: own[0] for name, own in posterior.draws.items()}
    points = jax.vmap(lambda values: unconstrain_fn(model, (), {}, values))(chain)
    metric = jnp.concatenate([points[name].var(0).ravel() for name in sorted(points)])
    start, advance = hmc(lambda point: potential_energy(model, (), {}, point))
    first = {name: own[-1] for name, own in points.items()}
    options = {"step_size": 0.6, "inverse_mass_matrix": metric, "adapt_mass_matrix": False}
    warmup, block = (300, 100) if len(x) < FEW_ROWS else (30, 10)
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
    ours, tuned = size / seconds, tuned_rate(x, posterior)
    whole = whole_rate(x, posterior) if rows < FEW_ROWS else tuned / 2
    return [f"{rows:,}", seconds, ours, whole, tuned, ours / whole]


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
            "Effective draws a second of the worst parameter, for 3 Gaussian states",
            ["rows", "seconds", "markovia", "NUTS, whole run", "NUTS, once tuned", "whole ratio"],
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
