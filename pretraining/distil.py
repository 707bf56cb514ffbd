"""Train the base encoder to match YAMNet's activations. Run it again to resume."""

import argparse
import time
from dataclasses import dataclass, fields
from pathlib import Path

import torch
from corpus import Corpus
from mixing import Mixer
from replay import ReplayBuffer
from teacher import WINDOW, WINDOW_STEPS, Targets, Teacher
from torch import Tensor, nn
from torch.nn import functional

from earmark.embeddings.level_normalized_mel import LevelNormalizedMel
from earmark.models.builtin_constants import FRAME_LENGTH, HOP_LENGTH
from earmark.models.builtin_network import BuiltinNetwork
from earmark.training.checkpoint import Checkpoint, restore, state_of
from earmark.training.muon import Muon
from earmark.training.trainer import optimizer_step

_EXAMPLE_WINDOWS, _COMPONENTS, _CLASSES = 3, 768, 521
_WARM_UP_STEPS, _DECAY_SHARE = 200, 0.7
_STATISTICS_EXAMPLES, _SAVE_EVERY_S = 8000, 45


@dataclass(frozen=True)
class Settings:
    """The defaults suit one processor core. A GPU takes a larger batch and buffer."""

    minutes: float = 240
    """The learning rate falls to zero over this time, which counts once for each thread."""
    batch_size: int = 64
    fresh: int = 32
    """The examples that are newly mixed for each step. The others are used again."""
    buffer: int = 960
    width: int = 40
    blocks: int = 3
    inner: int = 320
    muon_rate: float = 0.02
    weight_decay: float = 0.01
    hints: float = 0.5
    """The weight of the losses on the teacher's maps and steps, beside that on its means."""
    whitening: float = 0.25
    """Each principal component of the means is divided by its deviation to this power."""
    balance: float = 0.7
    synthetic: float = 0.4
    degraded: float = 0.3
    """The share of examples that the student hears degraded, while the teacher hears them clean."""


class Student(nn.Module):
    """The encoder, its classifier, and the projections that compare it with the teacher."""

    mean: Tensor
    projection: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.network = BuiltinNetwork(settings.width, settings.blocks, settings.inner)
        self.classifier = nn.Linear(1024, _CLASSES)
        self.to_means = nn.Linear(1024 + 512, _COMPONENTS)
        self.to_steps, self.to_maps = nn.Linear(512, 512), nn.Linear(4 * settings.width, 256)
        self.register_buffer("mean", torch.zeros(4096))
        self.register_buffer("projection", torch.zeros(4096, _COMPONENTS))
        self.register_buffer("variances", torch.ones(2))
        self._hints = settings.hints

    @torch.no_grad()
    def fit_targets(self, targets: Targets, whitening: float) -> None:
        """Standardise the teacher's means, and keep their principal components."""
        deviation, mean = torch.std_mean(targets.means, 0)
        deviation += 0.1 * deviation.mean()  # Some of the teacher's units hardly ever fire.
        scores = (targets.means - mean) / deviation
        _, sizes, axes = torch.svd_lowrank(scores, _COMPONENTS, niter=3)
        projection = axes / sizes**whitening
        projection /= (scores @ projection).std()
        self.mean.copy_(mean)
        self.projection.copy_(projection / deviation[:, None])
        hints = (targets.steps.flatten(0, 1), targets.maps[::8].flatten(0, 2))
        self.variances.copy_(torch.stack([hint.var(0).mean() for hint in hints]))
        for layer, hint in zip((self.to_steps, self.to_maps), hints, strict=True):
            layer.weight.mul_(0.1)
            layer.bias.copy_(hint.mean(0))
        self.classifier.bias.copy_(targets.logits.sigmoid().mean(0).logit(1e-5))

    def losses(self, features: Tensor, targets: Targets) -> Tensor:
        """Return the losses on the means, the classes, the steps and the maps."""
        # The teacher's first step is centred where the student's second one is.
        _, middle, _, temporal, top = (
            maps.permute(0, 3, 2, 1)[:, 1:] for maps in self.network(features)
        )
        middle, temporal, top = (
            maps.reshape(-1, WINDOW_STEPS, *maps.shape[2:]) for maps in (middle, temporal, top)
        )
        pooled = torch.cat([top.mean((1, 2)), temporal.mean((1, 2))], 1)
        means = (targets.means - self.mean) @ self.projection
        logits, wanted = self.classifier(pooled[:, :1024]).float(), targets.logits.sigmoid()
        entropy = functional.binary_cross_entropy_with_logits(targets.logits, wanted)
        classes = _CLASSES * (functional.binary_cross_entropy_with_logits(logits, wanted) - entropy)
        # Rare classes hardly count in that divergence, so their logits are matched as well.
        floored = (functional.softplus(one + 10) for one in (logits, targets.logits))
        ranking = functional.mse_loss(*floored)
        steps = functional.mse_loss(self.to_steps(temporal[:, :, 0]).float(), targets.steps)
        maps = functional.mse_loss(self.to_maps(middle).float(), targets.maps.flip(2))
        return torch.stack(
            [
                functional.mse_loss(self.to_means(pooled).float(), means.float()),
                0.05 * classes + 0.05 * ranking,
                *(self._hints * torch.stack([steps, maps]) / self.variances),
            ]
        )


def load_student(checkpoint: Path) -> Student:
    """Return the student that a checkpoint holds, ready to be run."""
    state = Checkpoint(checkpoint).read()
    width, blocks, inner = state["sizes"].tolist()
    student = Student(Settings(width=width, blocks=blocks, inner=inner))
    restore(student, [], state)
    return student.eval().requires_grad_(False).to(memory_format=torch.channels_last)


def distil(folder: Path, teacher: Teacher, settings: Settings, checkpoint: Checkpoint) -> None:
    """Train on the corpus in `folder`, from the `checkpoint` if there is one."""
    hardware, state = teacher.hardware, checkpoint.read()
    step, spent_s = state.get("progress", torch.zeros(2)).tolist()
    torch.manual_seed(step := int(step))
    torch.backends.cudnn.benchmark = True
    samples = _EXAMPLE_WINDOWS * WINDOW
    mixer = Mixer(Corpus.open(folder), samples, settings.balance, settings.synthetic)
    examples = ReplayBuffer(
        mixer, settings.buffer, settings.fresh, settings.degraded, step, hardware.device
    )
    front_end = LevelNormalizedMel(FRAME_LENGTH, HOP_LENGTH).to(hardware.device)
    student = Student(settings).to(hardware.device, memory_format=torch.channels_last)
    filters = [weight for weight in student.parameters() if weight.ndim == 4]
    others = [weight for weight in student.parameters() if weight.ndim < 4]
    optimizers = [
        Muon(filters, settings.muon_rate, settings.weight_decay, hardware.dtype),
        torch.optim.AdamW(others, 2e-3, (0.9, 0.99), weight_decay=0.01, fused=True),
    ]
    if state:
        restore(student, optimizers, state)
    else:
        batches = range(min(_STATISTICS_EXAMPLES, settings.buffer) // settings.batch_size)
        audio = (examples.draw(settings.batch_size)[0] for _ in batches)
        sample = zip(*map(teacher, audio), strict=True)
        student.fit_targets(Targets(*map(torch.cat, sample)), settings.whitening)
    before_s, started, saved_s, recent = spent_s, time.monotonic(), spent_s, []
    while (left := 1 - spent_s / 60 / settings.minutes) > 0:
        clean, heard = examples.draw(settings.batch_size)
        features, targets = front_end(heard)[0], teacher(clean)
        with hardware.autocast():
            losses = student.losses(features, targets)
        step += 1
        optimizer_step(losses.sum(), optimizers, min(step / _WARM_UP_STEPS, 1, left / _DECAY_SHARE))
        recent.append(losses.detach())
        spent_s = before_s + (time.monotonic() - started) * torch.get_num_threads()
        if spent_s >= min(saved_s + _SAVE_EVERY_S, 60 * settings.minutes):
            means = torch.stack(recent).mean(0).cpu()
            if not means.isfinite().all():
                raise FloatingPointError(f"The losses before step {step} are {means.tolist()}.")
            progress = torch.tensor([step, spent_s])
            sizes = torch.tensor([settings.width, settings.blocks, settings.inner])
            checkpoint.write(state_of(student, optimizers) | {"progress": progress, "sizes": sizes})
            print(f"Step {step}, {spent_s / 60:.1f} minutes, losses {means.numpy()}", flush=True)
            saved_s, recent = spent_s, []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the working folder of pretraining")
    parser.add_argument("yamnet", type=Path, help="the teacher's .tflite file")
    parser.add_argument("checkpoint", type=Path, help="the .safetensors file to write")
    for field in fields(Settings):
        parser.add_argument(f"--{field.name}", type=field.type, default=field.default)
    given = vars(parser.parse_args())
    folder, yamnet, checkpoint = (given.pop(name) for name in ("folder", "yamnet", "checkpoint"))
    distil(folder, Teacher(yamnet, None), Settings(**given), Checkpoint(checkpoint))


if __name__ == "__main__":
    main()
