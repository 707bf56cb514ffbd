"""Routing by agreement between capsules."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Capsules(NamedTuple):
    """The output of a routing layer."""

    poses: Tensor
    """`(batch, capsules, width)`: each capsule's vector."""
    activations: Tensor
    """`(batch, capsules)`, from 0 to 1."""
    routing: Tensor
    """`(batch, inputs, capsules)`: the share of each input that went to each capsule."""


def squash(vectors: Tensor, dim: int = -1) -> Tensor:
    """Keep the direction of `vectors` along `dim`, and map each length `l` to `l**2 / (1 + l**2)`.

    Examples:
        >>> squash(torch.tensor([0.0, 2.0]))
        tensor([0.0000, 0.8000])
    """
    squared = vectors.square().sum(dim, keepdim=True)
    # The floor keeps the gradient finite at the zero vector.
    return vectors * (squared.clamp_min(torch.finfo(squared.dtype).tiny).sqrt() / (1 + squared))


class DynamicRouting(nn.Module):
    """Capsule routing by agreement. An output capsule's activation is the length of its pose.

    Args:
        in_width: The length of an input pose.
        capsules: The number of output capsules.
        width: The length of an output pose.
        iterations: The number of routing iterations.
        pair_inputs: A fixed number of inputs, each with its own transform to each output capsule.
            By default all inputs share a capsule's transform, so any number of inputs is accepted
            and no votes are stored.

    Raises:
        ValueError: `iterations` is under 1.

    Examples:
        >>> layer = DynamicRouting(in_width=8, capsules=10, width=16)
        >>> layer(torch.randn(2, 50, 8)).poses.shape
        torch.Size([2, 10, 16])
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
        """Route `poses` `(batch, inputs, in_width)` to the output capsules."""
        shared = self.transform.ndim == 3
        votes = poses if shared else torch.einsum("bie,ijed->bijd", poses, self.transform)
        agreement = torch.zeros_like(poses[..., :1]).expand(-1, -1, self.transform.shape[-3])
        for iteration in range(self.iterations):
            routing = agreement.softmax(2)
            if shared:
                # The transform is linear, so the inputs can be summed before it is applied.
                total = capsule_matmul(routing.transpose(1, 2) @ poses, self.transform)
            else:
                total = torch.einsum("bij,bijd->bjd", routing, votes)
            outputs = squash(total)
            if iteration + 1 == self.iterations:
                break
            if shared:
                back_projected = capsule_matmul(outputs, self.transform.transpose(1, 2))
                agreement = agreement + poses @ back_projected.transpose(1, 2)
            else:
                agreement = agreement + torch.einsum("bijd,bjd->bij", votes, outputs)
        squared = total.square().sum(2)
        return Capsules(outputs, squared / (1 + squared), routing)


def capsule_matmul(vectors: Tensor, transforms: Tensor) -> Tensor:
    """Multiply `vectors` `(batch, capsules, m)` by `transforms` `(capsules, m, n)`."""
    return (vectors.transpose(0, 1) @ transforms).transpose(0, 1)
