"""Routing between capsules by fitting a Gaussian mixture to their votes."""

import math
from typing import Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.nn.dynamic_routing import Capsules, capsule_matmul

Activation = Literal["corrected", "printed"]
_UNIT_ENTROPY = (1 + math.log(2 * math.pi)) / 2  # Of a Gaussian of variance 1, in nats.
_EMPTY_MASS = 1e-4  # A prior this light only keeps a component without votes from being 0 / 0.


class GMMRouting(nn.Module):
    """Capsule routing by expectation maximisation (EM) of a Gaussian mixture.

    Each output capsule is one diagonal Gaussian, fitted to the inputs' votes, and its activation
    serves as its mixing weight. It starts at a learned mean (its seed) with unit variance. The seed
    also acts as a prior worth one vote, which defines a component that gets no other vote.

    Args:
        in_width: The length of an input pose.
        capsules: The number of output capsules.
        width: The length of a vote and of an output pose.
        iterations: The number of EM iterations.
        pair_inputs: A fixed number of inputs, each with its own transform to each output capsule.
            By default there is one transform, and each EM step is a single matrix product.
        activation: `corrected` is `sigmoid(offset - entropy / width)`, which is high where the
            votes agree. `printed` is the paper's `sigmoid(entropy)`, which saturates.
        variance_floor: Added to every variance.
        temperature: Divides the log densities in the E step. By default, `width ** 0.5`.
        plain: Leave out what the paper lacks. The votes are not normalised, the seed is only a
            starting point, the temperature is 1 by default, and the output pose is the mean.

    Raises:
        ValueError: `activation` is unknown, or `iterations` or `variance_floor` is not positive.

    Examples:
        >>> layer = GMMRouting(in_width=8, capsules=10, width=16)
        >>> poses, activations, routing = layer(torch.randn(2, 50, 8))
        >>> activations.shape, routing.shape
        (torch.Size([2, 10]), torch.Size([2, 50, 10]))
    """

    def __init__(
        self,
        in_width: int,
        capsules: int,
        width: int,
        *,
        iterations: int = 3,
        pair_inputs: int | None = None,
        activation: Activation = "corrected",
        variance_floor: float = 0.01,
        temperature: float | None = None,
        plain: bool = False,
    ) -> None:
        super().__init__()
        if activation not in get_args(Activation):
            raise ValueError(f"activation is corrected or printed, not {activation!r}")
        if iterations < 1 or variance_floor <= 0:
            raise ValueError("iterations and variance_floor must be positive")
        self.iterations, self.activation = iterations, activation
        self.variance_floor, self.plain = variance_floor, plain
        self.temperature = temperature or (1.0 if plain else width**0.5)
        pairs = () if pair_inputs is None else (pair_inputs, capsules)
        self.transform = nn.Parameter(torch.randn(*pairs, in_width, width) / in_width**0.5)
        self.norm = nn.Identity() if plain else nn.BatchNorm1d(width, affine=False)
        self.seeds = nn.Parameter(torch.randn(capsules, width) / 2)
        self.offsets = nn.Parameter(torch.full((capsules,), _UNIT_ENTROPY))
        if not plain:
            readout = torch.randn(capsules, 2 * width, width) / (2 * width) ** 0.5
            self.readout = nn.Parameter(readout)

    def forward(self, poses: Tensor, activations: Tensor | None = None) -> Capsules:
        """Route `poses` `(batch, inputs, in_width)`, with weights `activations` if given."""
        if self.transform.ndim == 2:
            votes = poses @ self.transform
        else:
            votes = torch.einsum("bie,ijed->bijd", poses, self.transform)
        votes = self.norm(votes.flatten(0, -2)).reshape(votes.shape)
        # E[v^2] - E[v]^2 cancels to nothing in half precision.
        dtype = torch.promote_types(self.seeds.dtype, torch.float32)
        with torch.autocast(poses.device.type, enabled=False):
            weights = None if activations is None else activations.to(dtype)
            fitted = self._fit(votes.to(dtype), weights, self.seeds.to(dtype))
        summary, fitted_activations, routing = (part.to(votes.dtype) for part in fitted)
        outputs = summary if self.plain else capsule_matmul(summary, self.readout)
        return Capsules(outputs, fitted_activations, routing)

    def _fit(self, votes: Tensor, weights: Tensor | None, seeds: Tensor) -> tuple[Tensor, ...]:
        weighted = terms = vote_terms(votes)
        if weights is not None:
            weighted = terms * weights.reshape(*weights.shape, *[1] * (votes.ndim - 2))
        seed_vote = torch.cat([seeds, seeds.square() + 1, torch.ones_like(seeds[:, :1])], dim=1)
        if self.plain:
            seed_vote = _EMPTY_MASS * seed_vote
        means, variances = seeds[None], torch.ones_like(seeds)[None]
        log_mixing = torch.zeros_like(means[..., 0])
        for _ in range(self.iterations):
            routing = expectation(terms, means, variances, log_mixing, self.temperature)
            masses, means, variances = maximisation(weighted, routing, seed_vote)
            variances = variances + self.variance_floor
            log_variances = variances.log()
            entropy = _UNIT_ENTROPY + log_variances.mean(2) / 2
            if self.activation == "printed":
                logits = entropy * seeds.shape[1]
            else:
                logits = self.offsets - entropy
            log_mixing = functional.logsigmoid(logits)
        if self.plain:
            return means, log_mixing.exp(), routing
        # What the votes changed about the seed, weighted by how many there were.
        summary = torch.cat([means - seeds, log_variances], dim=2) * masses.log()[..., None]
        return summary, log_mixing.exp(), routing


def vote_terms(votes: Tensor) -> Tensor:
    """Return `[v, v^2, 1]` of `votes`, in which a Gaussian's log density and moments are linear."""
    return torch.cat([votes, votes.square(), torch.ones_like(votes[..., :1])], dim=-1)


def expectation(
    terms: Tensor, means: Tensor, variances: Tensor, log_mixing: Tensor, temperature: float = 1.0
) -> Tensor:
    """Do the E step: return the responsibilities `(batch, inputs, components)`.

    Args:
        terms: The `vote_terms`, `(batch, inputs, terms)` or `(batch, inputs, components, terms)`.
        means: `(batch, components, width)`.
        variances: Like `means`.
        log_mixing: The logs of the mixing weights, `(batch, components)`.
        temperature: Divides the log densities.
    """
    constant = -(means.square() / variances + variances.log()).sum(2) / 2 + temperature * log_mixing
    factors = torch.cat([means / variances, -0.5 / variances, constant[..., None]], dim=2)
    factors = factors / temperature
    if terms.ndim == 3:
        return (terms @ factors.transpose(1, 2)).softmax(2)
    return (terms * factors[:, None]).sum(3).softmax(2)


def maximisation(
    terms: Tensor, routing: Tensor, prior: Tensor | float = 0.0
) -> tuple[Tensor, Tensor, Tensor]:
    """Do the M step: return each component's mass, mean and variance.

    `terms` is as for `expectation`, and `routing` is its result. `prior` holds the terms of
    pseudo-votes, which are added to each component's sums.
    """
    if terms.ndim == 3:
        sums = (terms.transpose(1, 2) @ routing).transpose(1, 2) + prior
    else:
        sums = (terms * routing[..., None]).sum(1) + prior
    means, squares = (sums[..., :-1] / sums[..., -1:]).chunk(2, dim=2)
    return sums[..., -1], means, (squares - means.square()).clamp_min(0)
