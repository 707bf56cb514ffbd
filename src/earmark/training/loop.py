"""Fitting one network. The schedule is fixed beforehand, and the last step's weights are kept."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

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


class ResumableTrainer[Model: nn.Module](Protocol):
    """What `run_steps` needs of a trainer."""

    name: str
    model: Model
    optimizers: list[torch.optim.Optimizer]
    steps: int
    steps_per_epoch: int

    def step(self, step: int) -> Tensor:
        """Do update number `step` and return its loss.

        The batch must depend only on `step`, so that a run can resume exactly.
        """


@dataclass(frozen=True)
class TrainedNetwork:
    """A trained model and the history of its training."""

    model: SoundModel
    """On the CPU, in evaluation mode."""
    losses: list[float]
    """The mean loss of each epoch."""
    curve: list[float]
    """The monitor's value after each epoch, or nothing if there was no monitor."""
    crest_db: float
    """How far a typical clip's peak lies over its median level."""


def fit_model(
    config: ModelConfig,
    training_set: TrainingSet,
    hardware: Hardware,
    description: str,
    monitor: Callable[[SoundModel], float] | None = None,
    checkpoint: Checkpoint | None = None,
) -> TrainedNetwork:
    """Train a network, then re-estimate its batch norms and fit its open-set gate.

    Args:
        config: The model and its recipe.
        training_set: The clips, their targets and the seed.
        hardware: Where to train.
        description: The label of the progress bar.
        monitor: Scores the model after each epoch, for a learning curve.
        checkpoint: Where to save progress, and to resume from.

    Raises:
        EarmarkError: The loss or a weight is no longer finite.
    """
    with seeded(training_set.seed, hardware):
        trainer = Trainer(config, training_set, hardware)
        losses, curve = run_steps(trainer, description, monitor, checkpoint)
        if config.recipe.reestimate_batch_norm:
            trainer.reestimate_batch_norm()
        if config.recipe.open_set_gate:
            trainer.fit_open_set_gate()
    model = trainer.model.cpu().eval()
    require_finite(model, config.name, len(losses))
    return TrainedNetwork(model, losses, curve, trainer.sampler.typical_crest_db)


@contextmanager
def seeded(seed: int, hardware: Hardware) -> Iterator[None]:
    """Make training on `hardware` depend on `seed` alone, and restore the caller's random state."""
    devices = [] if hardware.device.type == "cpu" else [hardware.device]
    with (
        torch.random.fork_rng(devices, device_type=hardware.device.type if devices else "cuda"),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        torch.manual_seed(seed)
        yield


def require_finite(model: nn.Module, name: str, epoch: int) -> None:
    """Raise `EarmarkError` if a weight of `model`, called `name`, is not finite after `epoch`."""
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise _diverged(name, epoch)


def run_steps[Model: nn.Module](
    trainer: ResumableTrainer[Model],
    description: str,
    monitor: Callable[[Model], float] | None,
    checkpoint: Checkpoint | None,
) -> tuple[list[float], list[float]]:
    """Run the remaining steps of `trainer`. The other arguments are as for `fit_model`.

    Returns:
        Each epoch's mean loss, and the value of `monitor` after each epoch.

    Raises:
        EarmarkError: The loss is no longer finite.
    """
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
            if monitor is not None:
                curve.append(monitor(trainer.model.eval()))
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
