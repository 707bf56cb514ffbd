"""Routing by agreement between capsules."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Capsules(NamedTuple):
    poses: Tensor
    """`(batch, capsules, width)`"""
    activations: Tensor
    """`(batch, capsules)`, from 0 to 1."""
    routing: Tensor
    """`(batch, inputs, capsules)`: the share of each input that went to each capsule."""


def squash(vectors: Tensor, dim: int = -1) -> Tensor:
    """Keep each vector's direction, and map its length `l` to `l**2 / (1 + l**2)`."""
    squared = vectors.square().sum(dim, keepdim=True)
    # The floor keeps the gradient finite at the zero vector.
    return vectors * (squared.clamp_min(torch.finfo(squared.dtype).tiny).sqrt() / (1 + squared))


class DynamicRouting(nn.Module):
    """From poses `(batch, inputs, in_width)` to `Capsules`, whose activation is their length.

    By default each output capsule has one transform for all inputs, so any number of inputs is
    taken and no votes are ever stored. With `pair_inputs`, that many inputs each have their own.
    """

    def __init__(
        self,
        in_width: int,
        capsules: int,
        width: int,
        *,
        iterations: int = 3,
        pair_inputs: int | None = None,
    ) -> None:
        super().__init__()
        if iterations < 1:
            raise ValueError("iterations must be at least 1")
        self.iterations = iterations
        pairs = () if pair_inputs is None else (pair_inputs,)
        self.transform = nn.Parameter(
            torch.randn(*pairs, capsules, in_width, width) / in_width**0.5
        )

    def forward(self, poses: Tensor) -> Capsules:
        shared = self.transform.ndim == 3
        votes = poses if shared else torch.einsum("bie,ijed->bijd", poses, self.transform)
        agreement = torch.zeros_like(poses[..., :1]).expand(-1, -1, self.transform.shape[-3])
        for iteration in range(self.iterations):
            routing = agreement.softmax(2)
            if shared:
                # The transform is linear, so the inputs can be summed before it is applied.
                total = per_capsule(routing.transpose(1, 2) @ poses, self.transform)
            else:
                total = torch.einsum("bij,bijd->bjd", routing, votes)
            outputs = squash(total)
            if iteration + 1 == self.iterations:
                break
            if shared:
                pulled = per_capsule(outputs, self.transform.transpose(1, 2))
                agreement = agreement + poses @ pulled.transpose(1, 2)
            else:
                agreement = agreement + torch.einsum("bijd,bjd->bij", votes, outputs)
        squared = total.square().sum(2)
        return Capsules(outputs, squared / (1 + squared), routing)


def per_capsule(vectors: Tensor, transforms: Tensor) -> Tensor:
    """`(batch, capsules, m)` times one matrix `(m, n)` for each capsule."""
    return (vectors.transpose(0, 1) @ transforms).transpose(0, 1)
