"""`log_likelihoods` as a JAX function with its own gradient, which calls back into the engine."""

import jax
import jax.numpy as jnp
import numpy as np

from markovia.functional.trellis import Array, Trellis

_Saved = tuple[jax.Array, ...]  # the four arguments, and the scores


def log_likelihoods(
    log_initial: Array, log_transition: Array, log_densities: Array, lengths: Array | None
) -> jax.Array:
    """The result has the dtype that the arguments share."""
    arrays = [jnp.asarray(array) for array in (log_initial, log_transition, log_densities)]
    dtype = jnp.result_type(*arrays, jnp.float32)
    counts = jnp.asarray(arrays[-1].shape[:1] if lengths is None else lengths)
    return _scores(*(array.astype(dtype) for array in arrays), counts)


def _call(*arguments: jax.Array) -> jax.Array:
    dtype, sequences = arguments[0].dtype, arguments[-1].size

    def scores(*given: Array) -> np.ndarray:
        return Trellis(*given).scores().astype(dtype)

    if not any(isinstance(argument, jax.core.Tracer) for argument in arguments):
        return jnp.asarray(scores(*arguments))  # so that an error keeps its type
    result = jax.ShapeDtypeStruct((sequences,), dtype)
    return jax.pure_callback(scores, result, *arguments, vmap_method="sequential")


def _forward(*arguments: jax.Array) -> tuple[jax.Array, _Saved]:
    scores = _call(*arguments)
    return scores, (*arguments, scores)


def _backward(saved: _Saved, factors: jax.Array) -> tuple[jax.Array | None, ...]:
    def gradients(*given: Array) -> list[np.ndarray]:
        *arguments, scores, own = map(np.asarray, given)
        found = Trellis(*arguments).gradients(scores, own.astype(np.float64))
        return [gradient.astype(own.dtype, copy=False) for gradient in found]

    results = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in saved[:3]]
    return *jax.pure_callback(gradients, results, *saved, factors, vmap_method="sequential"), None


@jax.custom_vjp
def _scores(
    initial: jax.Array, transition: jax.Array, densities: jax.Array, lengths: jax.Array
) -> jax.Array:
    return _call(initial, transition, densities, lengths)


_scores.defvjp(_forward, _backward)
