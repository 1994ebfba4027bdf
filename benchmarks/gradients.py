"""Value and gradient beside dynamax: ``python -m benchmarks.gradients``."""

from statistics import geometric_mean

import jax
import jax.numpy as jnp
import numpy as np
import torch
from dynamax.hidden_markov_model import hmm_filter

import markovia as mk
from benchmarks.timing import best_time, print_table
from benchmarks.workloads import WORKLOADS, Workload

jax.config.update("jax_enable_x64", True)


def contest(work: Workload) -> list[float]:
    """Seconds for dynamax, for markovia under `jax.jit`, and for markovia in PyTorch."""
    model = work.model
    logs = np.log(model.initial), np.log(model.transition), model.emission.log_density(work.x)

    def theirs(initial, transition, densities):
        chain, table = (jnp.exp(initial), jnp.exp(transition)), densities
        if work.sequences == 1:
            return hmm_filter(*chain, table).marginal_loglik
        table = table.reshape(work.sequences, work.length, -1)
        return jax.vmap(hmm_filter, (None, None, 0))(*chain, table).marginal_loglik.sum()

    def ours(*weights):
        return mk.functional.log_likelihoods(*weights, work.lengths).sum()

    def in_jax(function):
        compiled, arrays = jax.jit(jax.value_and_grad(function, (0, 1, 2))), [*map(jnp.array, logs)]
        return best_time(lambda: jax.block_until_ready(compiled(*arrays)))

    def in_torch():
        value = ours(*tensors)
        return value.detach(), torch.autograd.grad(value, tensors)

    tensors = [torch.tensor(array, requires_grad=True) for array in logs]
    results = in_jax(theirs), in_jax(ours), best_time(in_torch)
    for _, answer in results[1:]:
        for found, expected in zip(*map(jax.tree.leaves, (answer, results[0][1])), strict=True):
            np.testing.assert_allclose(found, expected, 1e-6, 1e-8)
    return [seconds for seconds, _ in results]


def main() -> None:
    rows = []
    for work in WORKLOADS:
        theirs, in_jax, in_torch = contest(work)
        rows.append(
            [
                work.name,
                1e3 * theirs,
                1e3 * in_jax,
                1e3 * in_torch,
                theirs / in_jax,
                theirs / in_torch,
            ]
        )
    means = [geometric_mean(row[column] for row in rows) for column in (4, 5)]
    header = ["workload", "dynamax, ms", "JAX, ms", "PyTorch, ms", "JAX ratio", "PyTorch ratio"]
    print_table("Value and gradient", header, [*rows, ["geometric mean", "", "", "", *means]])


if __name__ == "__main__":
    main()
