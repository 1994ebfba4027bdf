"""Arrays in, arrays out: the algorithms on logarithms that you have computed yourself.

All take the same arguments. Nothing need be normalised, and -inf rules a state or a move out.

- `log_initial`, (K,) or (sequences, K): the weight of starting in each state.
- `log_transition`, (K, K) or (rows, K, K): that of each move, or of the move into each row. The
  matrix of a sequence's first row is ignored.
- `log_densities`, (rows, K): that of each row in each state; zeros for a missing row.
- `lengths`, optional: splits the rows into consecutive sequences.

They may be PyTorch tensors or JAX arrays, and neither library is imported unless they are. Only
`log_likelihoods` is differentiable; the others give NumPy arrays, and raise `ImpossibleDataError`
if no path has any weight. The arithmetic is in double precision.

Densities that CuPy or PyTorch holds on a GPU are worked on there, given the `cuda` extra and one
transition for all rows. `out` is an array to fill and return in place of a new one: on a GPU, it
must be contiguous, and of float64 or, for a path, int64.
"""

import sys
from typing import Any

from markovia.checks import Floats, Integers, Seed, as_count, as_generator
from markovia.engine.records import Job
from markovia.functional.on_card import answer_in, trellis_for
from markovia.functional.trellis import Array, Trellis
from markovia.inference.viterbi import Path

__all__ = ["filter", "log_likelihoods", "sample_paths", "smooth", "viterbi"]


def log_likelihoods(
    log_initial: Array, log_transition: Array, log_densities: Array, lengths: Array | None = None
) -> Any:
    """The log of the total weight of all paths, for each sequence, with shape (sequences,).

    Given PyTorch tensors or JAX arrays, the result is one too, and is differentiable once in all
    three, also under `jax.jit`. An impossible sequence scores -inf, and adds nothing to gradients.

    Examples
    --------
    >>> import numpy as np
    >>> import markovia as mk
    >>> mk.functional.log_likelihoods([0, 0], np.zeros((2, 2)), np.zeros((3, 2))).round(3).tolist()
    [2.079]
    """
    weights = log_initial, log_transition, log_densities
    if _has_instance("torch", "Tensor", *weights):
        from markovia.functional import for_torch

        return for_torch.log_likelihoods(*weights, lengths)
    if _has_instance("jax", "Array", *weights):
        from markovia.functional import for_jax

        return for_jax.log_likelihoods(*weights, lengths)
    return trellis_for(*weights, lengths).scores()


def filter(
    log_initial: Array,
    log_transition: Array,
    log_densities: Array,
    lengths: Array | None = None,
    *,
    out: Array | None = None,
) -> Floats:
    """P(state at t | rows up to t), with shape (rows, K)."""
    trellis = trellis_for(log_initial, log_transition, log_densities, lengths)
    return answer_in(out, trellis, Job.FILTER).rows


def smooth(
    log_initial: Array,
    log_transition: Array,
    log_densities: Array,
    lengths: Array | None = None,
    *,
    out: Array | None = None,
) -> Floats:
    """P(state at t | all rows of the sequence), with shape (rows, K)."""
    trellis = trellis_for(log_initial, log_transition, log_densities, lengths)
    return answer_in(out, trellis, Job.SMOOTH).rows


def viterbi(
    log_initial: Array,
    log_transition: Array,
    log_densities: Array,
    lengths: Array | None = None,
    *,
    out: Array | None = None,
) -> Path:
    """The path with the most weight. Its `log_probability` is the log of that weight."""
    trellis = trellis_for(log_initial, log_transition, log_densities, lengths)
    answer = answer_in(out, trellis, Job.DECODE)
    return Path(answer.rows, answer.total, tuple(range(trellis.n_states)))


def sample_paths(
    log_initial: Array,
    log_transition: Array,
    log_densities: Array,
    lengths: Array | None = None,
    n: int = 1,
    *,
    rng: Seed = None,
) -> Integers:
    """`n` independent paths, each drawn in proportion to its weight, with shape (n, rows)."""
    n, rng = as_count("n", n, 1), as_generator(rng)
    return Trellis(log_initial, log_transition, log_densities, lengths).draw_paths(n, rng)


def _has_instance(library: str, kind: str, *arrays: Array) -> bool:
    """Nobody can hold an array of a library that has not been imported."""
    module = sys.modules.get(library)
    return bool(module) and any(isinstance(array, getattr(module, kind)) for array in arrays)
