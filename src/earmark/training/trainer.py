"""One network, its optimisers, and what a step of training does."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from earmark import distributed
from earmark.datasets.clips import PRESENT
from earmark.errors import UsageError
from earmark.models.spec import ModelConfig, Recipe
from earmark.training.batch_builder import BatchBuilder, TrainingBatch
from earmark.training.hardware import Hardware
from earmark.training.losses import multi_label_loss, single_label_loss, time_step_loss
from earmark.training.muon import Muon
from earmark.training.sampler import CropSampler
from earmark.training.training_set import TrainingSet

_WARM_UP = 0.1  # The share of the steps over which the learning rate rises.
_STEP_WEIGHT = 0.5  # The weight of the loss on time steps, beside that on whole crops.
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
_REESTIMATION_STEPS = 16  # The batches from which batch-norm statistics are re-estimated.
_GATE_CLIPS = 600  # The open-set gate is fitted on about this many clips.
_NOISE_PEAKS_DB = (10, 0, -10, -20, -30)  # Its noises' levels, relative to a typical clip's peak.
_CONFIDENT_MARGIN = 1.0  # A noise is taken for a class if a logit is this far over their mean.


class Trainer:
    """Builds the model of `config`, and trains it step by step on `training_set` and `hardware`.

    Raises:
        UsageError: The batch has fewer than two clips for each process.
    """

    def __init__(self, config: ModelConfig, training_set: TrainingSet, hardware: Hardware) -> None:
        recipe, device = config.recipe, hardware.device
        if recipe.batch_size < 2 * distributed.size():
            raise UsageError(
                f"{distributed.size()} processes need --set batch_size={2 * distributed.size()}."
            )
        self.config, self._training_set, self._hardware = config, training_set, hardware
        self.name = config.name
        sampler = self.sampler = CropSampler(training_set, config.front_end, recipe)
        self._builder = BatchBuilder(config, sampler, device)
        self.steps_per_epoch = sampler.steps_per_epoch
        epochs = max(recipe.epochs, math.ceil(recipe.min_steps / self.steps_per_epoch))
        self.steps = epochs * self.steps_per_epoch
        self.model = config.build(training_set.targets.shape[1])
        self.model.standardize.fit(sampler.sample_frames(), sampler.typical_peak)
        self.model.to(device)
        for layer in self.model.modules() if self.model.network.is_built_in else []:
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)
        self._network: nn.Module = self.model.network
        if distributed.size() > 1:
            self._network = DistributedDataParallel(self._network, find_unused_parameters=True)
        self.optimizers = _optimizers(self.model, recipe, hardware)
        log_priors = np.log1p(sampler.class_draws) * (
            recipe.balance_classes and not training_set.multi_label
        )
        self._log_priors = torch.tensor(log_priors, dtype=torch.float32, device=device)

    def _batch(self, step: int, rank: int = 0, processes: int = 1) -> TrainingBatch:
        """Build one process's part of the batch of `step`."""
        rng, sampler = np.random.default_rng([self._training_set.seed, step, 0, rank]), self.sampler
        seed_dropout(int(rng.integers(1 << 62)), self._hardware.device)
        finishing = step >= (1 - self.config.recipe.finish) * self.steps
        frames = sampler.finish_frames if finishing else sampler.crop_frames
        clips = sampler.clips_at(step)[rank::processes]
        return self._builder.make(clips, frames, self.model.standardize, rng)

    def step(self, step: int) -> Tensor:
        """Do update number `step` and return its loss."""
        batch = self._batch(step, distributed.rank(), distributed.size())
        with self._hardware.autocast():
            outputs = self._network(batch.features)
        own, other = (
            self._losses(outputs, batch.targets.roll(back, 0), batch.sounding.roll(back, 0))
            for back in (0, 1)
        )
        return optimizer_step(
            other.lerp(own, batch.shares).mean(), self.optimizers, self._rate_factor(step)
        )

    @torch.no_grad()
    def reestimate_batch_norm(self) -> None:
        """Measure the batch norms' statistics anew with the final weights, and without dropout.

        Their running averages lag, which ruins a short run whose activations are small.
        """
        norms = [layer for layer in self.model.eval().modules() if isinstance(layer, _NORMS)]
        for number in range(min(_REESTIMATION_STEPS, self.steps) if norms else 0):
            for norm in norms:
                norm.train().momentum = 1 / (number + 1)
            self.model.network(self._batch(self.steps + number).features)

    @torch.no_grad()
    def fit_open_set_gate(self) -> None:
        """Fit the model's `OpenSetGate` on training clips and synthetic noises."""
        model, sampler, front = self.model.eval(), self.sampler, self.config.front_end
        rng, frames = np.random.default_rng(self._training_set.seed), front.window_frames
        present = sampler.targets == PRESENT
        each = max(4, _GATE_CLIPS // present.shape[1])
        chosen = np.concatenate([rng.permutation(np.flatnonzero(own))[:each] for own in present.T])

        def outputs_for(features: Tensor) -> dict[str, Tensor]:
            return model.network(model.standardize(features.to(self._hardware.device)))

        embeddings = [
            outputs_for(sampler.crops(clips, frames, np.ones(len(clips)), rng)[0])["embedding"]
            for clips in np.array_split(chosen, len(chosen) // 16 + 1)
        ]
        peaks = [sampler.typical_peak + level * front.nats_per_db for level in _NOISE_PEAKS_DB]
        noises = outputs_for(self._builder.backgrounds.coloured_noises(frames, peaks))
        multi_label = self._training_set.multi_label
        # The gate can also hit noisy classes, so it is for noises that the network gets wrong.
        margin = noises["logits"].amax(1) - noises["logits"].mean(1)
        misclassified = noises["logits"].amax(1) > -2 if multi_label else margin > _CONFIDENT_MARGIN
        members = torch.from_numpy(present[chosen]).to(self._hardware.device)
        model.familiarity.fit(
            torch.cat(embeddings), members, noises["embedding"], misclassified, multi_label
        )

    def _losses(self, outputs: dict[str, Tensor], targets: Tensor, sounding: Tensor) -> Tensor:
        heads = [outputs["logits"]]
        if "band_logits" in outputs:
            heads += outputs["band_logits"].unbind(1)
        smoothing = self.config.recipe.label_smoothing
        losses = [
            multi_label_loss(head.float(), targets)
            if self._training_set.multi_label
            else single_label_loss(head.float(), targets, smoothing, self._log_priors)
            for head in heads
        ]
        if "step_logits" in outputs:
            stride = self.model.network.stride_frames
            losses.append(
                _STEP_WEIGHT
                * time_step_loss(outputs["step_logits"].float(), targets, sounding, stride)
            )
        return torch.stack(losses).sum(0)

    def _rate_factor(self, step: int) -> float:
        if self.config.recipe.schedule == "constant":
            return 1.0
        return linear_schedule(step, self.steps)


def optimizer_step(loss: Tensor, optimizers: list[torch.optim.Optimizer], rate: float) -> Tensor:
    """Minimise `loss` for one step, at `rate` times the `optimizers`' learning rates.

    Returns:
        The loss, detached from its graph.
    """
    loss.backward()
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * rate
        optimizer.step()
        optimizer.zero_grad()
    return loss.detach()


def linear_schedule(step: int, steps: int) -> float:
    """Return the learning-rate factor at `step` of `steps`: warm-up to 1, then decay to 0."""
    return min((step + 1) / steps / _WARM_UP, (1 - step / steps) / (1 - _WARM_UP), 1)


def seed_dropout(seed: int, device: torch.device) -> None:
    """Give the random generator of `device` this `seed`."""
    # `torch.manual_seed` also records a stack trace for every kind of device that is absent.
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.get_device_module(device).manual_seed(seed)


def _optimizers(
    model: nn.Module, recipe: Recipe, hardware: Hardware
) -> list[torch.optim.Optimizer]:
    layers = model.modules() if recipe.muon_rate else []
    filters = {layer.weight: None for layer in layers if isinstance(layer, nn.Conv2d)}
    others = [weight for weight in model.parameters() if weight not in filters]
    optimizers: list[torch.optim.Optimizer] = []
    if others:
        decay = recipe.weight_decay
        optimizers.append(
            torch.optim.AdamW(others, recipe.learning_rate, weight_decay=decay, fused=True)
        )
    if filters:
        optimizers.append(Muon(filters, recipe.muon_rate, recipe.weight_decay, hardware.dtype))
    return optimizers
