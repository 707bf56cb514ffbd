"""The detector's network: which classes sound near each moment, and where each call ends."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.models.builtin_constants import STEP_FRAMES
from earmark.models.builtin_network import BuiltinNetwork, normalize_level, scaled_input
from earmark.models.settings import bounded_field
from earmark.models.spec import Architecture, InputShape, Network
from earmark.nn.blocks import as_rows, conv_block
from earmark.nn.standardize import NATS_PER_DB

UNIT_DB = 20.0
"""The network's input is the log-mel level in dB, divided by this."""
_NATS_PER_UNIT = UNIT_DB * NATS_PER_DB / 2  # Of magnitudes.
_LEVEL_RADIUS = 12  # The level is the mean within this many hops on either side.
_HEADROOM = 2.0  # The encoder's full scale lies so many units over that level.
_POOLING_RADIUS = 6  # The classifier also gets the maximum over this many hops on either side.
_TRUNK_REACH, _CONTEXT_WIDTH, _BOUNDARY_WIDTH = 4, 128, 48
_BOUNDARY_SLOPE = 4.0  # How steeply a logit falls where no call sounds.


@dataclass(frozen=True)
class EventArchitecture(Architecture):
    """The built-in encoder's convolutions, with dilated layers and a branch for the boundaries."""

    steps_per_frame: int = bounded_field(1, 1, 8)
    """How many of the spectrogram's columns are averaged into each frame of the encoder."""
    dilated_layers: int = bounded_field(2, 0, 6)
    """The number of dilated layers over time. Each about doubles the temporal context."""
    finds_boundaries: bool = True
    """Whether events begin and end at the spectrogram's resolution, which takes boxes."""

    def build(self, shape: InputShape) -> Network:
        """Make an untrained network for `shape`."""
        return EventNetwork(self, shape)


class EventNetwork(Network):
    """The network that the `settings` describe, for inputs of `shape`.

    A step is one column of the spectrogram, and a hop is `stride_frames` steps.
    """

    def __init__(self, settings: EventArchitecture, shape: InputShape) -> None:
        super().__init__()
        self.settings, self.stride_frames = settings, STEP_FRAMES * settings.steps_per_frame
        self.steps_per_hop = self.stride_frames if settings.finds_boundaries else 1
        self.window_hops = (shape.frames - 1) // self.stride_frames + 1
        base = BuiltinNetwork()
        self.trunk = nn.ModuleDict({n: getattr(base, n) for n in ("early", "middle", "late")})
        base.early.requires_grad_(False)  # A third of the work, which small sets gain little from.
        self.narrowed = conv_block(512, _CONTEXT_WIDTH)
        self.dilated = nn.ModuleList(
            conv_block(_CONTEXT_WIDTH, _CONTEXT_WIDTH, (1, 3), dilation=2 << n)
            for n in range(settings.dilated_layers)
        )
        self.classifier = nn.Linear(2 * _CONTEXT_WIDTH, shape.classes)
        nn.init.constant_(self.classifier.bias, -4)
        if settings.finds_boundaries:
            self.boundaries = _BoundaryBranch(shape, self.stride_frames)
        hops = _LEVEL_RADIUS + _TRUNK_REACH + (2 << settings.dilated_layers) + _POOLING_RADIUS + 1
        self.context_frames = hops * self.stride_frames

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        """Return `context`, and `hop_logits` and `boundary_logits` of `(batch, time, classes)`."""
        maps = fine = self._normalize_level(features)
        if (size := self.settings.steps_per_frame) > 1:
            maps = functional.avg_pool2d(
                maps, (1, size + 1), (1, size), (0, size // 2), False, False
            )
        maps = maps.contiguous(memory_format=torch.channels_last)
        for stage in self.trunk.values():
            maps = stage(maps)
        context = self.narrowed(maps)
        for layer in self.dilated:
            context = context + layer(context)
        span, padding = (1, 2 * _POOLING_RADIUS + 1), (0, _POOLING_RADIUS)
        rows = as_rows(torch.cat([context, functional.max_pool2d(context, span, 1, padding)], 1))
        outputs = {"context": context, "hop_logits": self.classifier(rows)}
        if self.settings.finds_boundaries:
            outputs["boundary_logits"] = self.boundaries(fine, context)
        return outputs

    def all_outputs(self, features: Tensor) -> dict[str, Tensor]:
        """Score `features` of any length as a whole, in sliding windows and step by step."""
        found = self.forward(features)
        hops = steps = found["hop_logits"]
        if self.settings.finds_boundaries:
            boundaries = found["boundary_logits"]
            # Inside a call, the confidence is that of its class, however sure its boundaries are.
            steps = _at_each_step(hops, self.stride_frames, boundaries)
            steps = steps + _BOUNDARY_SLOPE * boundaries.clamp_max(0)
        windows = functional.max_pool1d(hops.transpose(1, 2), self.window_hops, 1)
        return {
            "logits": hops.amax(1),
            "embedding": found["context"].mean((2, 3)),
            "window_logits": windows.transpose(1, 2),
            "step_logits": steps,
        }

    def _normalize_level(self, features: Tensor) -> Tensor:
        """Scale `features` for the encoder, by their local mean, which a loud call hardly moves."""
        size, stride = 2 * _LEVEL_RADIUS + 1, self.stride_frames
        by_hop = functional.avg_pool1d(
            features.mean(2), stride + 1, stride, stride // 2, False, False
        )
        level = functional.avg_pool1d(by_hop, size, 1, _LEVEL_RADIUS, False, False) + _HEADROOM
        level = _at_each_step(level.transpose(1, 2), stride, features.transpose(1, 3))
        peaks = level.transpose(1, 2)[:, None]
        return scaled_input(normalize_level(_NATS_PER_UNIT * features, _NATS_PER_UNIT * peaks))


class _BoundaryBranch(nn.Module):
    """Whether a class sounds in each single step, given that it does nearby."""

    def __init__(self, shape: InputShape, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.spectral = nn.Sequential(
            conv_block(1, 8, (7, 3), (4, 1)),
            conv_block(8, _BOUNDARY_WIDTH, (-(-shape.bands // 4), 1), pads_bands=False),
        )
        self.modulation = nn.Linear(_CONTEXT_WIDTH, 2 * _BOUNDARY_WIDTH)
        self.temporal = nn.ModuleList(
            conv_block(_BOUNDARY_WIDTH, _BOUNDARY_WIDTH, (1, 3), dilation=dilation)
            for dilation in (1, 3)
        )
        # A class without boxes of its own still gets the boundaries that all classes share.
        self.shared = nn.Linear(_BOUNDARY_WIDTH, 1)
        self.own = nn.Linear(_BOUNDARY_WIDTH, shape.classes)
        nn.init.zeros_(self.own.weight)
        nn.init.zeros_(self.own.bias)

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        rows = as_rows(self.spectral(features.contiguous(memory_format=torch.channels_last)))
        # Feature-wise linear modulation (FiLM) tells the branch which sound to follow.
        modulation = _at_each_step(self.modulation(as_rows(context)), self.stride, rows)
        gain, offset = modulation.chunk(2, 2)
        maps = (rows * gain.sigmoid() + offset)[:, None].permute(0, 3, 1, 2)
        for layer in self.temporal:
            maps = maps + layer(maps)
        return self.shared(as_rows(maps)) + self.own(as_rows(maps))


def _at_each_step(hops: Tensor, stride: int, like: Tensor) -> Tensor:
    """Interpolate `(batch, hops, width)` linearly, to as many steps as `like` has on that axis."""
    following = torch.cat([hops[:, 1:], hops[:, -1:]], 1)
    shares = torch.arange(stride, device=hops.device, dtype=hops.dtype)[:, None] / stride
    steps = hops[:, :, None] + (following - hops)[:, :, None] * shares
    return steps.flatten(1, 2)[:, : like.shape[1]]
