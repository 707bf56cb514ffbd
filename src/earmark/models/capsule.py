"""The three networks that Huang compares: a CNN, dynamic routing and mixture routing."""

from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from earmark.models import builtin_constants as builtin
from earmark.models import builtin_network
from earmark.models.settings import bounded_field, one_of
from earmark.models.spec import (
    Architecture,
    AudioStats,
    FrontEnd,
    InputShape,
    ModelSpec,
    Network,
    Recipe,
    plain_recipe,
)
from earmark.nn import DynamicRouting, GMMRouting
from earmark.nn.dynamic_routing import Capsules
from earmark.nn.gmm_routing import Activation
from earmark.nn.pooled_norm import NormReluPool
from earmark.nn.standardize import NATS_PER_DB

_CAPSULES = (512, 128, 128)  # The output capsules of each routing layer.
_PRIMARY_WIDTH, _BASE_WIDTH = 32, 128  # The length of a primary capsule's pose.
_LSTM_STEPS = 8  # The last layer's capsules are grouped into a sequence of this length.
_UNIT_DB = 20.0  # The network's input is the log-mel level in dB, divided by this.
_RANGE_DB = 70.0  # The input is floored this far under a window's peak.
_ROUTED_GAIN = 0.3  # The weight of a routing layer's output beside its residual shortcut.
_BASE_FRONT_END = {
    "sample_rate": builtin.RATE,
    "frame_length": builtin.FRAME_LENGTH,
    "hop_length": builtin.HOP_LENGTH,
    "bands": builtin.BANDS,
    "low_hz": builtin.LOW_HZ,
    "high_hz": builtin.TOP_HZ,
    "knee_hz": builtin.KNEE_HZ,
    "htk": True,
    "power": 1,
}


def front_end(stats: AudioStats) -> FrontEnd:
    """Return the paper's front end, with the window of `stats`: at most 4 s unless it was given."""
    window_s = stats.window_s if stats.window_is_given else min(stats.window_s, 4.0)
    return FrontEnd(32000, window_s, frame_length=1000, hop_length=500, bands=128, unit_db=_UNIT_DB)


@dataclass(frozen=True)
class _Recurrent(Architecture):
    lstm_size: int = bounded_field(128, 1, 4096)
    """The number of hidden units in the LSTM."""
    dropout: float = bounded_field(0.3, 0, 0.9)
    """The dropout probability before the LSTM."""
    as_printed: bool = False
    """Whether to build and train the paper's own model. This changes other settings' defaults."""


@dataclass(frozen=True)
class CnnLstm(_Recurrent):
    """The baseline: three convolutions with max pooling, and an LSTM."""

    def build(self, shape: InputShape) -> Network:
        """Make an untrained network for `shape`."""
        return _LstmClassifier(_Convolutions(shape), self, shape.classes)


@dataclass(frozen=True)
class CapsuleLstm(_Recurrent):
    """Three capsule layers with dynamic routing, and an LSTM."""

    capsule_width: int = bounded_field(16, 2, 256)
    """The length of a capsule's pose."""
    iterations: int = bounded_field(3, 1, 20)
    """The number of routing iterations."""
    primary: str = one_of("convolution", "frames", "base")
    """What makes a frame's capsule: small convolutions, its mel bands, or the built-in encoder."""
    shortcuts: bool = True
    """Whether the upper two routings add to their input, instead of replacing it."""
    pair_inputs: bool = False
    """Whether each pair of an input and an output capsule has its own weights."""

    def build(self, shape: InputShape) -> Network:
        """Make an untrained network for `shape`."""
        return _CapsuleClassifier(_CapsuleStack(self, shape), self, shape.classes)

    def ignored_settings(self) -> dict[str, str]:
        """Return the settings that have no effect beside the others, each with the reason."""
        fixed = [*_BASE_FRONT_END, "unit_db"] * (self.primary == "base")
        return dict.fromkeys(fixed, "the built-in encoder has a spectrogram of its own")

    def pair_weight_and_vote_counts(self, shape: InputShape) -> tuple[int, int]:
        """Return the number of per-pair weights for `shape`, and of one clip's votes."""
        layers = self.layer_sizes(shape) if self.pair_inputs else []
        votes = [(inputs * capsules * self.capsule_width, w) for inputs, w, capsules in layers]
        return sum(size * in_width for size, in_width in votes), sum(size for size, _ in votes)

    def layer_sizes(self, shape: InputShape) -> list[tuple[int, int, int]]:
        """Return each routing layer's number of inputs, their width, and its number of outputs."""
        frames, first = {
            "convolution": (shape.frames, _PRIMARY_WIDTH),
            "frames": (shape.frames, shape.channels * shape.bands),
            "base": ((shape.frames - 1) // builtin.STEP_FRAMES + 1, _BASE_WIDTH),
        }[self.primary]
        widths = (first, self.capsule_width, self.capsule_width)
        return list(zip((frames, *_CAPSULES), widths, _CAPSULES, strict=False))

    def layer(self, inputs: int, in_width: int, capsules: int) -> nn.Module:
        """Make a routing layer from `inputs` poses of length `in_width` to `capsules` outputs."""
        return DynamicRouting(
            in_width,
            capsules,
            self.capsule_width,
            iterations=self.iterations,
            pair_inputs=inputs if self.pair_inputs else None,
        )


@dataclass(frozen=True)
class CapsuleGmmLstm(CapsuleLstm):
    """`CapsuleLstm` with routing by a Gaussian mixture."""

    activation: str = one_of("corrected", "printed")
    """The formula of a capsule's activation. See `GMMRouting`."""

    def layer(self, inputs: int, in_width: int, capsules: int) -> nn.Module:
        """Make a routing layer from `inputs` poses of length `in_width` to `capsules` outputs."""
        return GMMRouting(
            in_width,
            capsules,
            self.capsule_width,
            iterations=self.iterations,
            pair_inputs=inputs if self.pair_inputs else None,
            activation=cast(Activation, self.activation),
            plain=self.as_printed,
        )


class _Convolutions(nn.Module):
    """Features to a sequence `(batch, steps, width)`."""

    def __init__(self, shape: InputShape) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        bands, frames = shape.bands, shape.frames
        for inputs, outputs in pairwise((shape.channels, 16, 32, 64)):
            pool = (min(4 if outputs < 64 else 2, bands), min(2, frames))
            layers.append(NormReluPool(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), pool))
            bands, frames = bands // pool[0], frames // pool[1]
        self.layers, self.width = nn.Sequential(*layers), outputs * bands

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features).permute(0, 3, 2, 1).flatten(2)


def _primary_capsules(shape: InputShape) -> nn.Sequential:
    """One capsule for each frame, from the 0.14 s around it."""
    convolutions = (
        nn.Conv2d(shape.channels, 8, 5, (2, 1), 2, bias=False),
        nn.Conv2d(8, 16, (5, 3), (4, 1), 2, (1, 2), bias=False),
        nn.Conv2d(16, _PRIMARY_WIDTH, (-(-shape.bands // 8), 1), bias=False),
    )
    return nn.Sequential(
        *(nn.Sequential(c, nn.BatchNorm2d(c.out_channels), nn.ReLU()) for c in convolutions)
    )


class _BuiltinCapsules(nn.Module):
    """One capsule for each step of the frozen built-in encoder, from all of its deeper layers."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.encoder = builtin_network.frozen_builtin_network()
        self.poses = nn.Sequential(
            nn.BatchNorm2d(builtin.STEP_WIDTH),
            nn.Dropout(dropout),
            nn.Conv2d(builtin.STEP_WIDTH, _BASE_WIDTH, 1, bias=False),
            nn.BatchNorm2d(_BASE_WIDTH),
        )

    def forward(self, features: Tensor) -> Tensor:
        log_mel = features.mean(1, keepdim=True) * (_UNIT_DB * NATS_PER_DB / 2)
        _, *depths = self.encoder(
            builtin_network.normalize_level(log_mel, log_mel.amax((2, 3), keepdim=True))
        )
        return self.poses(torch.cat([maps.flatten(1, 2) for maps in depths], 1)[:, :, None].sqrt())


class _CapsuleStack(nn.Module):
    """Each frame is a capsule. The last layer's capsules come out as a short sequence."""

    def __init__(self, settings: CapsuleLstm, shape: InputShape) -> None:
        super().__init__()
        width, self.primary = settings.capsule_width, nn.Module()
        match settings.primary:
            case "convolution":
                self.primary = _primary_capsules(shape)
            case "frames":
                self.primary = nn.Identity()
            case "base":
                self.primary = _BuiltinCapsules(settings.dropout)
        self.layers = nn.ModuleList(settings.layer(*size) for size in settings.layer_sizes(shape))
        if settings.as_printed and not self._is_mixture:
            self._preserve_variance(settings.layer_sizes(shape), settings.pair_inputs)
        # Each capsule is normalised separately, or its mean over all clips would dominate.
        norm = nn.Identity if settings.as_printed else nn.BatchNorm1d
        self.norms = nn.ModuleList(norm(width * number) for number in _CAPSULES)
        self.steps = _CAPSULES[-1] if settings.as_printed else _LSTM_STEPS
        self.shortcuts, self.width = settings.shortcuts, _CAPSULES[-1] * width // self.steps

    def forward(self, features: Tensor) -> Tensor:
        return self.sequence(self.route(features)[-1])

    def sequence(self, last: Capsules) -> Tensor:
        weighted = last.poses * last.activations[..., None] if self._is_mixture else last.poses
        return weighted.reshape(-1, self.steps, self.width)

    def route(self, features: Tensor) -> list[Capsules]:
        poses = self.primary(features).flatten(1, 2).transpose(1, 2)
        levels: list[Capsules] = []
        for layer, norm, number in zip(self.layers, self.norms, _CAPSULES, strict=True):
            weights = [levels[-1].activations] if levels and self._is_mixture else []
            routed = layer(poses, *weights)
            scaled = norm(routed.poses.flatten(1)).reshape(routed.poses.shape)
            if levels and self.shortcuts:
                merged = _CAPSULES[len(levels) - 1] // number
                below = poses.reshape(-1, number, merged, poses.shape[2]).sum(2) / merged**0.5
                scaled = below + _ROUTED_GAIN * scaled
            poses = scaled
            levels.append(routed._replace(poses=poses))
        return levels

    def _preserve_variance(self, sizes: list[tuple[int, int, int]], pair_inputs: bool) -> None:
        """Scale the start weights of dynamic routing, which has no norm as printed.

        An output gets a small share of each vote, and squashing squares a short vector's length.
        Unscaled, the last capsules would be a millionth long, and nothing would be learned.
        """
        for depth, (inputs, _, outputs) in enumerate(sizes):
            # Through shared weights, the votes of a clip's frames agree. Others are independent.
            growth = inputs**0.5 if depth or pair_inputs else inputs
            self.layers[depth].get_parameter("transform").detach().mul_(outputs / growth)

    @property
    def _is_mixture(self) -> bool:
        return isinstance(self.layers[0], GMMRouting)


class _LstmClassifier(Network):
    def __init__(
        self, encoder: _Convolutions | _CapsuleStack, settings: _Recurrent, classes: int
    ) -> None:
        super().__init__()
        self.encoder, self.dropout = encoder, nn.Dropout(settings.dropout)
        self.lstm = nn.LSTM(encoder.width, settings.lstm_size, batch_first=True)
        self.scaled = nn.Identity() if settings.as_printed else _peak_normalised
        self.norm = nn.Identity() if settings.as_printed else nn.BatchNorm1d(settings.lstm_size)
        self.head = nn.Linear(settings.lstm_size, classes)

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        return self._classify(self.encoder(self.scaled(features)))

    def _classify(self, sequence: Tensor) -> dict[str, Tensor]:
        # Many processors have no bfloat16 LSTM.
        with torch.autocast(sequence.device.type, enabled=False):
            states = self.lstm(self.dropout(sequence).to(self.head.weight.dtype))[0]
        embedding = self.norm(states.mean(1))
        return {"logits": self.head(embedding), "embedding": embedding}


class _CapsuleClassifier(_LstmClassifier):
    encoder: _CapsuleStack

    def all_outputs(self, features: Tensor) -> dict[str, Tensor]:
        first, *_, last = self.encoder.route(self.scaled(features))
        outputs = self._classify(self.encoder.sequence(last))
        return {**outputs, "routing": first.routing, "activations": first.activations}


def _peak_normalised(features: Tensor) -> Tensor:
    """Subtract each window's peak level, since a recorder's gain says nothing about the class."""
    return (features - features.amax((1, 2, 3), keepdim=True)).clamp_min(-_RANGE_DB / _UNIT_DB) + 2


RECIPE = Recipe(
    epochs=50,
    batch_size=16,
    learning_rate=3e-3,
    muon_rate=0.03,
    weight_decay=0.03,
    schedule="linear",
    balance_classes=True,
    label_smoothing=0.05,
    stretch=0.3,
    shift_bands=5,
    gain_db=6,
    tilt_db=6,
    ripple_db=6,
    mixup=0.3,
)
_AS_PRINTED = plain_recipe(epochs=50, batch_size=128, learning_rate=1e-4) | {
    "unit_db": 0,
    "primary": "frames",
    "shortcuts": False,
    "activation": "printed",
}
_ON_BASE: dict[str, object] = {
    **_BASE_FRONT_END,
    "epochs": 10,
    "shift_bands": 1,
    "stretch": 0.15,
    "mixup": 0,
}
_PRESETS = {("as_printed", True): _AS_PRINTED, ("primary", "base"): _ON_BASE}
SPECS = [
    ModelSpec(name, front_end, architecture, RECIPE, presets=_PRESETS)
    for name, architecture in (
        ("cnn-lstm", CnnLstm()),
        ("capsule-lstm", CapsuleLstm()),
        ("capsule-gmm-lstm", CapsuleGmmLstm()),
    )
]
