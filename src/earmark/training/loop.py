"""Fitting one network. The schedule is fixed beforehand, and the last step's weights are kept."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import torch
from torch import Tensor, nn

from earmark.errors import EarmarkError
from earmark.messages import log, progress
from earmark.models.spec import ModelConfig, SoundModel
from earmark.training.checkpoint import Checkpoint, restore, state_of
from earmark.training.hardware import Hardware
from earmark.training.trainer import Trainer
from earmark.training.training_set import TrainingSet

CHECKPOINT_EVERY_S = 15.0
Model = TypeVar("Model", bound=nn.Module)


class Learner(Protocol[Model]):
    name: str
    model: Model
    optimizers: list[torch.optim.Optimizer]
    steps: int
    steps_per_epoch: int

    def step(self, step: int) -> Tensor:
        """Gives the loss. What a step sees depends only on its number, so runs can resume."""


@dataclass(frozen=True)
class TrainedNetwork:
    model: SoundModel
    """On the CPU, in evaluation mode."""
    losses: list[float]
    curve: list[float]
    """One value for each epoch; `curve` only if something watched."""
    crest_db: float
    """How far a typical clip's peak lies over its median level."""


def fit_model(
    config: ModelConfig,
    training_set: TrainingSet,
    hardware: Hardware,
    description: str,
    watch: Callable[[SoundModel], float] | None = None,
    checkpoint: Checkpoint | None = None,
) -> TrainedNetwork:
    devices = [] if hardware.device.type == "cpu" else [hardware.device]
    with (
        torch.random.fork_rng(devices, device_type=hardware.device.type if devices else "cuda"),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        torch.manual_seed(training_set.seed)
        trainer = Trainer(config, training_set, hardware)
        losses, curve = run_steps(trainer, description, watch, checkpoint)
        trainer.reestimate_batch_norm()
        trainer.fit_open_set_gate()
    model = trainer.model.cpu().eval()
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise _diverged(config.name, len(losses))
    return TrainedNetwork(model, losses, curve, trainer.batches.typical_crest_db)


def run_steps(
    trainer: Learner[Model],
    description: str,
    watch: Callable[[Model], float] | None,
    checkpoint: Checkpoint | None,
) -> tuple[list[float], list[float]]:
    """Gives each epoch's loss, and what `watch` saw after it."""
    first, losses, curve = 0, list[float](), list[float]()
    total = torch.zeros((), device=next(trainer.model.parameters()).device)
    if saved := checkpoint and checkpoint.read():
        restore(trainer.model, trainer.optimizers, saved)
        first, losses, curve = int(saved["step"]), saved["losses"].tolist(), saved["curve"].tolist()
        total += saved["total"].item()
        log.info(f"{description}: going on from step {first} of {trainer.steps}.")
    saved_at = time.monotonic()
    for step in progress(range(first, trainer.steps), description, trainer.steps - first):
        total += trainer.step(step)
        if (step + 1) % trainer.steps_per_epoch == 0:
            losses.append(total.item() / trainer.steps_per_epoch)
            total.zero_()
            if not math.isfinite(losses[-1]):
                raise _diverged(trainer.name, len(losses))
            if watch is not None:
                curve.append(watch(trainer.model.eval()))
                trainer.model.train()
        if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_EVERY_S:
            history = {"step": step + 1, "losses": losses, "curve": curve, "total": total.item()}
            state = {name: torch.tensor(v, dtype=torch.float64) for name, v in history.items()}
            checkpoint.write(state | state_of(trainer.model, trainer.optimizers))
            saved_at = time.monotonic()
    return losses, curve


def _diverged(name: str, epoch: int) -> EarmarkError:
    return EarmarkError(
        f"{name} diverged in epoch {epoch}, so no model was saved. "
        "Lower its rate with --set learning_rate=..."
    )
