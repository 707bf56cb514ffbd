"""What the student learns from: YAMNet's activations on windows of 0.96 s."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from earmark.embeddings.level_normalized_mel import LevelNormalizedMel
from earmark.embeddings.yamnet_network import FRAME_LENGTH, HOP_LENGTH, WINDOW_FRAMES, YamnetNetwork
from earmark.models.builtin_constants import BANDS
from earmark.training.hardware import choose_hardware

WINDOW = WINDOW_FRAMES * HOP_LENGTH
WINDOW_STEPS = 6
"""A window's steps of 160 ms."""
_MEAN_LAYERS = (13, 17, 21, 23, 25, 27)


class Targets(NamedTuple):
    """One row for each window."""

    means: Tensor
    """The square roots of the deep layers' mean activations."""
    logits: Tensor
    steps: Tensor
    """Layer 23 at each step, averaged over frequency: `(windows, steps, 512)`."""
    maps: Tensor
    """Layer 11 at each step: `(windows, steps, 8 bands, 256)`."""


class Teacher:
    """YAMNet from the TFLite file at `path`, on `device`, or with `None` on the fastest."""

    def __init__(self, path: Path, device: str | None = "cpu") -> None:
        self.hardware = choose_hardware(device, "auto")
        self._front_end = LevelNormalizedMel(FRAME_LENGTH, HOP_LENGTH).to(self.hardware.device)
        self.network = YamnetNetwork(path.read_bytes()).to(self.hardware.device)
        self.network.convolutions.to(self.hardware.dtype, memory_format=torch.channels_last)

    @torch.no_grad()
    def __call__(self, audio: Tensor) -> Targets:
        """Return the targets for `audio` `(batch, 1, samples)`, a whole number of windows long."""
        frames = self._front_end(audio)[0][..., :-1].transpose(2, 3)
        windows = frames.reshape(-1, 1, WINDOW_FRAMES, BANDS).to(self.hardware.dtype)
        if not windows.is_cpu:
            return self._targets(windows)
        # A few windows at a time stay in the processor's cache.
        return Targets(*map(torch.cat, zip(*map(self._targets, windows.split(12)), strict=True)))

    def _targets(self, windows: Tensor) -> Targets:
        layers = dict(enumerate((one.permute(0, 2, 3, 1) for one in self.network(windows)), 1))
        means = [layers[number].mean((1, 2), dtype=torch.float32) for number in _MEAN_LAYERS]
        return Targets(
            torch.cat(means, 1).sqrt(),
            self.network.classifier(means[-1]),
            layers[23].mean(2, dtype=torch.float32),
            (layers[11][:, 0::2] + layers[11][:, 1::2]).float() / 2,
        )
