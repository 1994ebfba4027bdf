"""Gradients against finite differences, and against autodiff through a plain recursion."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from markovia import functional
from markovia.functional.trellis import Trellis
from tests.functional.plain import random_weights

LENGTHS = [4, 1, 7]
FACTORS = [[1, 1, 1], [-0.5, -0.5, -2], [2, -1, 0]]
cases = pytest.mark.parametrize("factors", FACTORS)
kinds = pytest.mark.parametrize("varies", [False, True])


def weights(varies, zeros=0.0):
    return random_weights(
        np.random.default_rng(2 + varies), 3, LENGTHS, varies=varies, zeros=zeros
    )[:3]


def plain_scores(logsumexp, initial, transition, densities):
    scores, first = [], 0
    for number, length in enumerate(LENGTHS):
        alpha = (initial[number] if initial.ndim == 2 else initial) + densities[first]
        for t in range(first + 1, first + length):
            matrix = transition[t] if transition.ndim == 3 else transition
            alpha = logsumexp(alpha[:, None] + matrix, 0) + densities[t]
        scores.append(logsumexp(alpha, 0))
        first += length
    return scores


@cases
@kinds
def test_against_finite_differences(varies, factors):
    arguments = weights(varies, zeros=0.2)
    trellis = Trellis(*arguments, LENGTHS)
    found = trellis.gradients(trellis.scores(), np.array(factors, float))
    for logs, gradient in zip(arguments, found, strict=True):
        for index in np.ndindex(logs.shape):
            value, sides = logs[index], []
            for logs[index] in (value + 1e-5, value - 1e-5, value):
                sides.append(functional.log_likelihoods(*arguments, LENGTHS) @ factors)
            assert gradient[index] == pytest.approx((sides[0] - sides[1]) / 2e-5, abs=1e-8)


def test_the_gradient_of_a_faint_state_is_not_scaled_up():
    densities = np.array([[0, -600.0], [0, -2000]])
    trellis = Trellis(np.zeros(2), np.zeros((2, 2)), densities, None)
    found = trellis.gradients(trellis.scores(), np.ones(1))
    assert_allclose(found.log_densities, np.exp(densities), 1e-10)
    assert_allclose(found.log_transition, [[1, 0], [np.exp(-600), 0]], 1e-10)


def test_an_impossible_sequence_leaves_the_other_gradients_alone():
    initial, transition, densities = weights(False)
    trellis = Trellis(initial, transition, densities, LENGTHS)
    expected = trellis.gradients(trellis.scores(), np.array([0.0, 1, 1]))
    densities[2] = -np.inf
    found = trellis.gradients(trellis.scores(), np.ones(3))
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs)


@cases
@kinds
def test_pytorch(varies, factors):
    torch = pytest.importorskip("torch")
    tensors = [torch.tensor(logs, requires_grad=True) for logs in weights(varies)]
    ours = functional.log_likelihoods(*tensors, torch.tensor(LENGTHS))
    theirs = torch.stack(plain_scores(torch.logsumexp, *tensors))
    assert_allclose(ours.detach(), theirs.detach(), 1e-12)
    gradients = (torch.autograd.grad(s, tensors, s.new_tensor(factors)) for s in (ours, theirs))
    for found, expected in zip(*gradients, strict=True):
        assert_allclose(found, expected, atol=1e-12)


def test_pytorch_with_single_precision_and_arrays_beside_tensors():
    torch = pytest.importorskip("torch")
    initial, transition, densities = weights(False)
    tensor = torch.tensor(densities, dtype=torch.float32, requires_grad=True)
    scores = functional.log_likelihoods(initial, transition, tensor, LENGTHS)
    scores.sum().backward()
    assert scores.dtype == tensor.grad.dtype == torch.float32
    assert_allclose(tensor.grad, functional.smooth(initial, transition, tensor, LENGTHS), 1e-5)


def test_pytorch_notices_a_tensor_that_changed_before_the_backward_pass():
    torch = pytest.importorskip("torch")
    tensors = [torch.tensor(logs, requires_grad=True) * 1 for logs in weights(False)]
    scores = functional.log_likelihoods(*tensors, LENGTHS)
    tensors[2] += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        scores.sum().backward()


@pytest.mark.parametrize("is_compiled", [False, True])
@cases
@kinds
def test_jax(varies, factors, is_compiled):
    jax = pytest.importorskip("jax")
    jnp, arguments = jax.numpy, weights(varies)

    def ours(*logs):
        return functional.log_likelihoods(*logs) @ jnp.array(factors, float)

    def theirs(*logs):
        return jnp.stack(plain_scores(jax.nn.logsumexp, *logs)) @ jnp.array(factors, float)

    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    try:
        both = jax.value_and_grad(ours, (0, 1, 2))
        found = (jax.jit(both) if is_compiled else both)(*arguments, jnp.array(LENGTHS))
        expected = jax.value_and_grad(theirs, (0, 1, 2))(*arguments)
        jax.tree.map(lambda a, b: assert_allclose(a, b, 1e-12, 1e-12), found, expected)
    finally:
        jax.config.update("jax_enable_x64", before)


def test_jax_in_single_precision_and_under_vmap():
    jax = pytest.importorskip("jax")
    initial, transition, densities = weights(False)
    initial, batch = initial.reshape(-1, 3)[0], jax.numpy.array([densities, densities / 2])
    gradient = jax.grad(lambda own: functional.log_likelihoods(initial, transition, own)[0])
    found = jax.jit(jax.vmap(gradient))(batch)
    assert found.dtype == np.float32
    assert_allclose(found[1], functional.smooth(initial, transition, batch[1]), 1e-5, 1e-7)
    with pytest.raises(ValueError, match="log_initial has shape"):
        functional.log_likelihoods(initial[:2], transition, batch[0])
