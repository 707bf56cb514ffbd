"""Fine-tuning: an encoder's last blocks learn together with a head that already fits."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from earmark.audio.decode import Samples
from earmark.datasets.clips import Targets
from earmark.embeddings.augment import augment_waveform
from earmark.embeddings.encoder import EmbeddingModule
from earmark.embeddings.spec import FineTuningSettings
from earmark.estimators.ridge_head import RidgeHead
from earmark.training.hardware import Hardware, to_device
from earmark.training.losses import multi_label_loss, single_label_loss
from earmark.training.trainer import linear_schedule, optimizer_step

_SMOOTHING = 0.05


class FineTuningTrainer:
    """Trains on augmented `examples`: windows, targets, and how often each is drawn."""

    def __init__(
        self,
        name: str,
        module: EmbeddingModule,
        head: RidgeHead,
        examples: tuple[Sequence[Samples], Targets, Samples],
        multi_label: bool,
        settings: FineTuningSettings,
        seed: int,
        hardware: Hardware,
    ) -> None:
        self.name, self._multi_label, self._seed, self._hardware = name, multi_label, seed, hardware
        self._windows, self._targets, weights = examples
        self._shares = weights.cumsum(dtype=float) / weights.sum(dtype=float)
        self._batch_size = min(settings.batch_size, len(weights))
        self.steps_per_epoch = math.ceil(len(weights) / self._batch_size)
        self.steps = settings.epochs * self.steps_per_epoch
        self.module = copy.deepcopy(module).to(hardware.device)
        self._head = copy.deepcopy(head).to(hardware.device)
        # Only what is tuned goes into a checkpoint.
        self.model = nn.ModuleList(
            [*self.module.blocks()[-settings.tuned_layers :], self._head.linear]
        )
        tuned = self.model.requires_grad_().parameters()
        self.optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(tuned, settings.learning_rate, fused=True)
        ]

    def step(self, step: int) -> Tensor:
        """Make one update, and return its loss."""
        rng, device = np.random.default_rng([self._seed, step]), self._hardware.device
        rows = self._shares[:-1].searchsorted(rng.random(self._batch_size))
        audio = np.stack([augment_waveform(self._windows[row], rng) for row in rows])[:, None]
        with self._hardware.autocast():
            embeddings = self.module(to_device(audio, device))
        logits = self._head.linear(self._head.unit_vectors(embeddings))
        targets = to_device(self._targets[rows], device)
        loss = (
            multi_label_loss(logits, targets)
            if self._multi_label
            else single_label_loss(logits, targets, _SMOOTHING, torch.zeros_like(logits[0]))
        ).mean()
        return optimizer_step(loss, self.optimizers, linear_schedule(step, self.steps))
