"""What a step of a detector's training does."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.detectors.batches import EventBatch, EventBatches
from earmark.detectors.network import EventNetwork
from earmark.models.builtin_network import blocks_of, pretrained_convolution
from earmark.models.spec import ModelConfig
from earmark.training.hardware import Hardware
from earmark.training.muon import Muon
from earmark.training.trainer import linear_schedule, optimizer_step, seed_dropout

_NEW_LAYERS_RATE = 0.02  # Muon's learning rate for the layers that start from random weights.
_BOUNDARY_WEIGHT = 0.5


class EventTrainer:
    """Builds the model of `config` for so many `classes`, and trains it on `batches`.

    Its draws depend on `seed` and the step alone. It runs on `hardware`.
    """

    def __init__(
        self,
        config: ModelConfig,
        classes: int,
        batches: EventBatches,
        seed: int,
        hardware: Hardware,
    ) -> None:
        self.name, self._batches, self._seed, self._hardware = config.name, batches, seed, hardware
        recipe = self._recipe = config.recipe
        self.steps_per_epoch = max(1, round(batches.crops_per_epoch / recipe.batch_size))
        epochs = max(recipe.epochs, math.ceil(recipe.min_steps / self.steps_per_epoch))
        self.steps = epochs * self.steps_per_epoch
        self.model = config.build(classes)
        self.model.standardize.fit(torch.zeros(0), batches.typical_peak)
        self.model.to(hardware.device)
        network = self.model.network
        assert isinstance(network, EventNetwork)
        self._network = network.to(memory_format=torch.channels_last)
        _load_pretrained_weights(network, self._batch(self.steps).features)
        trunk = [weight for weight in network.trunk.parameters() if weight.ndim == 4]
        known = set(trunk)
        filters = [w for w in network.parameters() if w.ndim == 4 and w not in known]
        others = [weight for weight in network.parameters() if weight.ndim < 4]
        decay, dtype = recipe.weight_decay, hardware.dtype
        self.optimizers: list[torch.optim.Optimizer] = [
            Muon(trunk, recipe.muon_rate, decay, dtype),
            Muon(filters, _NEW_LAYERS_RATE, decay, dtype),
            torch.optim.AdamW(others, recipe.learning_rate, weight_decay=decay, fused=True),
        ]

    def step(self, step: int) -> Tensor:
        """Do update number `step` and return its loss."""
        batch = self._batch(step)
        with self._hardware.autocast():
            outputs = self._network(batch.features)
        loss = event_loss(outputs, batch, self._network.stride_frames)
        return optimizer_step(loss, self.optimizers, linear_schedule(step, self.steps))

    def _batch(self, step: int) -> EventBatch:
        rng = np.random.default_rng([self._seed, step])
        seed_dropout(int(rng.integers(1 << 62)), self._hardware.device)
        return self._batches.make(self._recipe.batch_size, self.model.standardize, rng)


def event_loss(outputs: dict[str, Tensor], batch: EventBatch, stride: int) -> Tensor:
    """Return the sum of binary cross-entropies on hops, whole crops and calls' boundaries.

    `outputs` are those of `EventNetwork` for `batch`, and a hop is `stride` steps.
    """
    hops = outputs["hop_logits"].float()
    near, uncertain = (
        _any_within(one, stride, stride) for one in (batch.sounding, batch.uncertain)
    )
    loss = _cross_entropy(hops, near, near | ~uncertain).mean()
    # Multiple-instance learning: a crop holds a class if its soft maximum over time says so.
    present = near.any(1) | batch.weak
    crops = hops.masked_fill(uncertain & ~present[:, None], -30).logsumexp(1)
    crops = crops - math.log(hops.shape[1]) / 2
    loss = loss + _cross_entropy(crops, present, present | ~uncertain.all(1)).mean()
    if "boundary_logits" not in outputs:
        return loss
    boundaries = outputs["boundary_logits"].float()
    around = _any_within(near, 1, 1).repeat_interleave(stride, 1)[:, : boundaries.shape[1]]
    judged = around & (batch.sounding | ~batch.uncertain)
    by_step = _cross_entropy(boundaries, batch.sounding, judged)
    return loss + _BOUNDARY_WEIGHT * by_step.sum() / (judged.sum() + 1)


def _any_within(flags: Tensor, radius: int, stride: int) -> Tensor:
    """Dilate `(batch, time, classes)` by `radius` in time, and keep every `stride`-th."""
    pooled = functional.max_pool1d(flags.transpose(1, 2).float(), 2 * radius + 1, stride, radius)
    return pooled.transpose(1, 2) > 0


def _cross_entropy(logits: Tensor, present: Tensor, known: Tensor) -> Tensor:
    """Sum over the classes."""
    return (functional.softplus(torch.where(present, -logits, logits)) * known).sum(-1)


@torch.no_grad()
def _load_pretrained_weights(network: EventNetwork, features: Tensor) -> None:
    """Give the trunk the built-in encoder's function, with batch norms fitted to `features`."""
    hooks = []
    for name, block in blocks_of(network.trunk).items():
        weights, biases = (one.to(features.device) for one in pretrained_convolution(name))
        # Filters of unit length make the learning rate mean the same in each layer.
        lengths = weights.flatten(1).norm(dim=1) + 1e-8
        block[0].load_state_dict({"weight": weights / lengths[:, None, None, None]})

        def undo_normalisation(
            norm: nn.Module,
            given: tuple[Tensor],
            lengths: Tensor = lengths,
            biases: Tensor = biases,
        ) -> None:
            assert isinstance(norm, nn.BatchNorm2d)
            variance, mean = torch.var_mean(given[0], (0, 2, 3))
            norm.weight.copy_(lengths * (variance + norm.eps).sqrt())
            norm.bias.copy_(lengths * mean + biases)

        hooks.append(block[1].register_forward_pre_hook(undo_normalisation))
    network(features)
    for hook in hooks:
        hook.remove()
