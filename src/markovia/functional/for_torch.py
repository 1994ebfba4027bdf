"""`log_likelihoods` as an operation of PyTorch's autograd."""

from functools import reduce
from itertools import compress
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from markovia.functional.on_card import trellis_for
from markovia.functional.trellis import Array


def log_likelihoods(
    log_initial: Array, log_transition: Array, log_densities: Array, lengths: Array | None
) -> torch.Tensor:
    """The result has the device and the dtype of the tensors among the arguments."""
    return _LogLikelihoods.apply(log_initial, log_transition, log_densities, lengths)


class _LogLikelihoods(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Array) -> torch.Tensor:
        context.are_tensors = [isinstance(array, torch.Tensor) for array in arguments[:3]]
        tensors = [*compress(arguments, context.are_tensors)]
        context.save_for_backward(*tensors)  # so that autograd notices a change in place
        context.trellis = trellis_for(*arguments)
        context.scores = context.trellis.scores()
        dtype = reduce(torch.promote_types, (tensor.dtype for tensor in tensors), torch.float32)
        return torch.tensor(context.scores, dtype=dtype, device=tensors[-1].device)

    @staticmethod
    @once_differentiable
    def backward(context: Any, factors: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        tensors = iter(context.saved_tensors)
        gradients = context.trellis.gradients(context.scores, factors.cpu().double().numpy())
        found = (
            torch.as_tensor(gradient).to(next(tensors)) if is_tensor else None
            for gradient, is_tensor in zip(gradients, context.are_tensors, strict=True)
        )
        return *found, None
