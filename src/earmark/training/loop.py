"""Fitting one network. The schedule is fixed beforehand, and the last step's weights are kept."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from earmark.data.clips import Indices, Targets
from earmark.errors import EarmarkError
from earmark.messages import progress
from earmark.models.spec import Design, Recipe, SoundModel
from earmark.training.augment import Augmenter
from earmark.training.batches import Batches
from earmark.training.features import Features
from earmark.training.hardware import Hardware
from earmark.training.losses import many_label_loss, one_label_loss
from earmark.training.muon import Muon

_WARM_UP = 0.1
_NORMS, _SETTLING_STEPS = (nn.BatchNorm1d, nn.BatchNorm2d), 16


@dataclass(frozen=True)
class Lesson:
    """What one model learns from."""

    features: Features
    fit: Indices
    targets: Targets
    """Of the clips in `fit`."""
    multi_label: bool
    seed: int


def fit_model(
    design: Design,
    lesson: Lesson,
    hardware: Hardware,
    description: str,
    after_epoch: Callable[[SoundModel], None] | None = None,
) -> tuple[SoundModel, list[float]]:
    """The trained model, on the CPU and in evaluation mode, and each epoch's mean loss."""
    devices = [] if hardware.device.type == "cpu" else [hardware.device]
    with (
        torch.random.fork_rng(devices, device_type=hardware.device.type if devices else "cuda"),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        torch.manual_seed(lesson.seed)
        trainer = Trainer(design, lesson, hardware)
        losses, total = [], torch.zeros((), device=hardware.device)
        for step in progress(range(trainer.steps), description, trainer.steps):
            total += trainer.step(step)
            if (step + 1) % trainer.steps_per_epoch == 0:
                losses.append(total.item() / trainer.steps_per_epoch)
                total.zero_()
                if not math.isfinite(losses[-1]):
                    raise EarmarkError(
                        f"{design.name} diverged in epoch {len(losses)}, so no model was saved. "
                        "Lower its rate with --set learning_rate=..."
                    )
                if after_epoch is not None:
                    after_epoch(trainer.model.eval())
                    trainer.model.train()
        trainer.settle_norms()
    return trainer.model.cpu().eval(), losses


class Trainer:
    def __init__(self, design: Design, lesson: Lesson, hardware: Hardware) -> None:
        recipe = self._recipe = design.recipe
        self._lesson, self._hardware = lesson, hardware
        batches = self._batches = Batches(
            lesson.features, lesson.fit, lesson.targets, design.front_end, recipe, lesson.seed
        )
        self.steps_per_epoch = batches.steps_per_epoch
        epochs = max(recipe.epochs, math.ceil(recipe.min_steps / self.steps_per_epoch))
        self.steps = epochs * self.steps_per_epoch
        self.model = design.build(lesson.targets.shape[1])
        self.model.standardize.fit(batches.sample_frames(), batches.typical_peak)
        self.model.to(hardware.device)
        for layer in self.model.modules() if self.model.network.is_built_in else []:
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimizers = _optimizers(self.model, recipe, hardware)
        self._targets = torch.from_numpy(lesson.targets).to(hardware.device)
        shares = np.log1p(batches.class_draws) * (recipe.balance_classes and not lesson.multi_label)
        self._log_shares = torch.tensor(shares, dtype=torch.float32, device=hardware.device)

    def _batch(self, step: int) -> tuple[Tensor, Tensor, Tensor]:
        """Scaled features, targets, and each clip's share of its mix."""
        recipe, device = self._recipe, self._hardware.device
        rng = np.random.default_rng([self._lesson.seed, step])
        _seed_dropout(int(rng.integers(1 << 62)), device)
        finishing = step >= (1 - recipe.finish) * self.steps
        frames = self._batches.finish_frames if finishing else self._batches.crop_frames
        clips = self._batches.clips_at(step)
        augmenter = Augmenter(recipe, rng, device)
        features = self._batches.crops(clips, frames, augmenter.speeds(), rng).to(device)
        features = augmenter.recolour(features, self.model.front_end.nats_per_db)
        features, shares = augmenter.blend(self.model.standardize(features))
        return features, self._targets[torch.from_numpy(clips)], shares

    def step(self, step: int) -> Tensor:
        features, targets, shares = self._batch(step)
        device, dtype = self._hardware.device, self._hardware.dtype
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            outputs = self.model.network(features)
        heads = [outputs["logits"]]
        if "band_logits" in outputs:
            heads += outputs["band_logits"].unbind(1)
        loss = torch.stack([self._loss(head.float(), targets, shares) for head in heads]).sum()
        loss.backward()
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * self._rate(step)
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach()

    @torch.no_grad()
    def settle_norms(self) -> None:
        """Measure the batch norms' statistics anew with the final weights, and without dropout.

        Their running averages lag, which ruins a short run whose activations are small.
        """
        norms = [layer for layer in self.model.eval().modules() if isinstance(layer, _NORMS)]
        for number in range(min(_SETTLING_STEPS, self.steps) if norms else 0):
            for norm in norms:
                norm.train().momentum = 1 / (number + 1)
            self.model.network(self._batch(self.steps + number)[0])

    def _loss(self, logits: Tensor, targets: Tensor, shares: Tensor) -> Tensor:
        own, other = (
            many_label_loss(logits, wanted)
            if self._lesson.multi_label
            else one_label_loss(logits, wanted, self._recipe.label_smoothing, self._log_shares)
            for wanted in (targets, targets.roll(1, 0))
        )
        return other.lerp(own, shares).mean()

    def _rate(self, step: int) -> float:
        if self._recipe.schedule == "constant":
            return 1.0
        return min((step + 1) / self.steps / _WARM_UP, (1 - step / self.steps) / (1 - _WARM_UP), 1)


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
