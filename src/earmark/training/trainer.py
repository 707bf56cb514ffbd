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
from earmark.training.losses import multi_label_loss, single_label_loss, step_loss
from earmark.training.muon import Muon
from earmark.training.sampler import CropSampler
from earmark.training.training_set import TrainingSet

_WARM_UP = 0.1
_STEP_WEIGHT, _TEMPTED_LEAD = 0.5, 1.0
_NORMS, _SETTLING_STEPS = (nn.BatchNorm1d, nn.BatchNorm2d), 16
_FAMILIAR_CLIPS, _NOISE_PEAKS_DB = 600, (10, 0, -10, -20, -30)


class Trainer:
    def __init__(self, config: ModelConfig, training_set: TrainingSet, hardware: Hardware) -> None:
        recipe, device = config.recipe, hardware.device
        if recipe.batch_size < 2 * distributed.size():
            raise UsageError(
                f"{distributed.size()} processes need --set batch_size={2 * distributed.size()}."
            )
        self.config, self._training_set, self._hardware = config, training_set, hardware
        self.name = config.name
        batches = self.batches = CropSampler(training_set, config.front_end, recipe)
        self._maker = BatchBuilder(config, batches, device)
        self.steps_per_epoch = batches.steps_per_epoch
        epochs = max(recipe.epochs, math.ceil(recipe.min_steps / self.steps_per_epoch))
        self.steps = epochs * self.steps_per_epoch
        self.model = config.build(training_set.targets.shape[1])
        self.model.standardize.fit(batches.sample_frames(), batches.typical_peak)
        self.model.to(device)
        for layer in self.model.modules() if self.model.network.is_built_in else []:
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._network: nn.Module = self.model.network
        if distributed.size() > 1:
            self._network = DistributedDataParallel(self._network, find_unused_parameters=True)
        self.optimizers = _optimizers(self.model, recipe, hardware)
        shares = np.log1p(batches.class_draws) * (
            recipe.balance_classes and not training_set.multi_label
        )
        self._log_shares = torch.tensor(shares, dtype=torch.float32, device=device)

    def _examples(self, step: int, rank: int = 0, processes: int = 1) -> TrainingBatch:
        """One process's share of the step's clips."""
        rng, batches = np.random.default_rng([self._training_set.seed, step, 0, rank]), self.batches
        _seed_dropout(int(rng.integers(1 << 62)), self._hardware.device)
        finishing = step >= (1 - self.config.recipe.finish) * self.steps
        frames = batches.finish_frames if finishing else batches.crop_frames
        clips = batches.clips_at(step)[rank::processes]
        return self._maker.make(clips, frames, self.model.standardize, rng)

    def step(self, step: int) -> Tensor:
        examples = self._examples(step, distributed.rank(), distributed.size())
        with self._hardware.autocast():
            outputs = self._network(examples.features)
        own, other = (
            self._losses(outputs, examples.targets.roll(back, 0), examples.sounding.roll(back, 0))
            for back in (0, 1)
        )
        return optimizer_step(
            other.lerp(own, examples.shares).mean(), self.optimizers, self._rate(step)
        )

    @torch.no_grad()
    def reestimate_batch_norm(self) -> None:
        """Measure the batch norms' statistics anew with the final weights, and without dropout.

        Their running averages lag, which ruins a short run whose activations are small.
        """
        norms = [layer for layer in self.model.eval().modules() if isinstance(layer, _NORMS)]
        for number in range(min(_SETTLING_STEPS, self.steps) if norms else 0):
            for norm in norms:
                norm.train().momentum = 1 / (number + 1)
            self.model.network(self._examples(self.steps + number).features)

    @torch.no_grad()
    def fit_open_set_gate(self) -> None:
        model, batches, front = self.model.eval(), self.batches, self.config.front_end
        rng, frames = np.random.default_rng(self._training_set.seed), front.window_frames
        present = batches.targets == PRESENT
        each = max(4, _FAMILIAR_CLIPS // present.shape[1])
        chosen = np.concatenate([rng.permutation(np.flatnonzero(own))[:each] for own in present.T])

        def heard(features: Tensor) -> dict[str, Tensor]:
            return model.network(model.standardize(features.to(self._hardware.device)))

        embeddings = [
            heard(batches.crops(clips, frames, np.ones(len(clips)), rng)[0])["embedding"]
            for clips in np.array_split(chosen, len(chosen) // 16 + 1)
        ]
        peaks = [batches.typical_peak + level * front.nats_per_db for level in _NOISE_PEAKS_DB]
        noises, multi_label = (
            heard(self._maker.backgrounds.plain(frames, peaks)),
            self._training_set.multi_label,
        )
        # A network that rejects noise itself needs no veto, which would also hit noisy classes.
        lead = noises["logits"].amax(1) - noises["logits"].mean(1)
        heeded = noises["logits"].amax(1) > -2 if multi_label else lead > _TEMPTED_LEAD
        members = torch.from_numpy(present[chosen]).to(self._hardware.device)
        model.familiarity.fit(
            torch.cat(embeddings), members, noises["embedding"], heeded, multi_label
        )

    def _losses(self, outputs: dict[str, Tensor], targets: Tensor, sounding: Tensor) -> Tensor:
        heads = [outputs["logits"]]
        if "band_logits" in outputs:
            heads += outputs["band_logits"].unbind(1)
        smoothing = self.config.recipe.label_smoothing
        losses = [
            multi_label_loss(head.float(), targets)
            if self._training_set.multi_label
            else single_label_loss(head.float(), targets, smoothing, self._log_shares)
            for head in heads
        ]
        if "step_logits" in outputs:
            stride = self.model.network.stride_frames
            losses.append(
                _STEP_WEIGHT * step_loss(outputs["step_logits"].float(), targets, sounding, stride)
            )
        return torch.stack(losses).sum(0)

    def _rate(self, step: int) -> float:
        if self.config.recipe.schedule == "constant":
            return 1.0
        return linear_rate(step, self.steps)


def optimizer_step(loss: Tensor, optimizers: list[torch.optim.Optimizer], rate: float) -> Tensor:
    """One update, at `rate` times each optimiser's own. Gives the loss without its graph."""
    loss.backward()
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * rate
        optimizer.step()
        optimizer.zero_grad()
    return loss.detach()


def linear_rate(step: int, steps: int) -> float:
    """Up to 1 over the warm-up, then down to 0."""
    return min((step + 1) / steps / _WARM_UP, (1 - step / steps) / (1 - _WARM_UP), 1)


def _seed_dropout(seed: int, device: torch.device) -> None:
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
