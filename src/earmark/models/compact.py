"""A small convolutional network, learned from scratch, whose windows share their work."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.models.settings import bounded_field
from earmark.models.spec import (
    Architecture,
    AudioStats,
    EffortPreset,
    FrontEnd,
    InputShape,
    ModelConfig,
    ModelSpec,
    Network,
    Recipe,
)
from earmark.nn.blocks import as_rows, conv_block

_BANDS = 64
_MAX_FRAME = 1024  # In samples.
_ORDINARY_RATE = 32000  # Above this rate, in Hz, the knee of the mel scale moves up in proportion.
_LEVEL_FRAMES = 101  # The length of the sliding maximum that gives the local level.
_UNIT_DB = 20.0  # The network's input is the log-mel level in dB, divided by this.
_STRIDE_FRAMES = 8  # The convolutions' total stride in time, which is one step.
_STEP_RADIUS = 2  # A step's logits pool this many steps on either side.


def front_end(stats: AudioStats) -> FrontEnd:
    """Choose a front end that suits the sample rate, window and frequency band in `stats`."""
    rate = stats.sample_rate
    low_hz, high_hz = stats.band_hz or (20.0, rate / 2)
    high_hz = min(high_hz, rate / 2)
    # A short window means short calls, which need a finer hop.
    hop_s = min(max(stats.window_s / 100, 0.005), 0.02)
    frame_s = max(0.032 if hop_s >= 0.01 else 0.016, _BANDS / 2 / max(high_hz - low_hz, 1))
    # The exported transform is fast only for a length with small factors.
    frame = min(16 * max(round(frame_s * rate / 16), 1), _MAX_FRAME)
    return FrontEnd(
        rate,
        stats.window_s,
        frame_length=frame,
        hop_length=max(min(round(hop_s * rate), frame * 5 // 8), 4),
        bands=_BANDS,
        unit_db=_UNIT_DB,
        low_hz=low_hz,
        high_hz=high_hz,
        # Ultrasound is treated as slowed-down sound, which leaves no band without a bin.
        knee_hz=1000 * max(1, rate / _ORDINARY_RATE),
    )


def settings_for_steps(sample_rate: int, window_s: float, step_s: float) -> dict[str, float]:
    """Return the settings that give a score every `step_s`, as another model in an ensemble does.

    The frames are about as close as `front_end` would put them for `sample_rate` and `window_s`.
    """
    usual = front_end(AudioStats(sample_rate, window_s)).hop_length
    frames = round(step_s * sample_rate) // _STRIDE_FRAMES
    stride = 1 << max(round(math.log2(frames / usual)), 0)
    return {
        "sample_rate": sample_rate,
        "window_s": round(window_s * sample_rate / 2) * 2 / sample_rate,
        "hop_length": frames // stride,
        "step_stride": stride,
    }


@dataclass(frozen=True)
class Compact(Architecture):
    """A residual CNN with a head for whole windows and a head for each time step."""

    width: int = bounded_field(16, 2, 256)
    """The channels of the first convolution. Those of later layers are multiples of it."""
    reach: int = bounded_field(1, 0, 6)
    """The number of dilated layers over time. Each about doubles the temporal context."""
    step_stride: int = bounded_field(1, 1, 8)
    """The distance between scores along a recording, in steps of 8 frames."""
    dropout: float = bounded_field(0.2, 0, 0.9)
    """The dropout probability before the window head."""
    depth_db: float = bounded_field(70.0, 10, 200)
    """The input is floored this far under the local peak level."""
    level_channel: bool = False
    """Whether the first layer gets the absolute level too, for classes that differ in level."""

    def build(self, shape: InputShape) -> Network:
        """Make an untrained network for `shape`."""
        return CompactNetwork(self, shape)


class CompactNetwork(Network):
    """The network that the `Compact` `settings` describe, for inputs of `shape`."""

    def __init__(self, settings: Compact, shape: InputShape) -> None:
        super().__init__()
        width, temporal_width = settings.width, 12 * settings.width
        self.step_stride = settings.step_stride
        self.stride_frames = _STRIDE_FRAMES * self.step_stride
        self.level_channel = settings.level_channel
        self.depth = settings.depth_db / _UNIT_DB
        self.window_steps = (shape.frames - 1) // self.stride_frames * self.step_stride + 1
        self.spectral = nn.Sequential(
            conv_block(shape.channels + settings.level_channel, width, (5, 5), stride=(2, 2)),
            conv_block(width, 2 * width, (3, 3), stride=(2, 2)),
            _Residual(conv_block(2 * width, 2 * width, (3, 3))),
            conv_block(2 * width, 4 * width, (3, 3), stride=(2, 2)),
            _Residual(conv_block(4 * width, 4 * width, (3, 3))),
            conv_block(4 * width, 6 * width, (3, 3), stride=(2, 1)),
        )
        folded = 6 * width * -(-shape.bands // 16)
        self.temporal = nn.Sequential(
            conv_block(folded + 1, temporal_width, (1, 1)),
            *(
                _Residual(conv_block(temporal_width, temporal_width, (1, 3), dilation=2 << n))
                for n in range(settings.reach)
            ),
        )
        self.norm = nn.BatchNorm1d(2 * temporal_width)
        self.head = nn.Sequential(
            nn.Dropout(settings.dropout), nn.Linear(2 * temporal_width, shape.classes)
        )
        self.step_norm = nn.BatchNorm2d(3 * temporal_width)
        self.step_head = nn.Linear(3 * temporal_width, shape.classes)
        nn.init.constant_(self.step_head.bias, -2)
        pooling_frames = _STRIDE_FRAMES * (_STEP_RADIUS + 1)
        self.context_frames = _LEVEL_FRAMES // 2 + _receptive_radius_frames(self) + pooling_frames

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        """Return the `logits`, `embedding` and `step_logits` of one window of `features`."""
        steps = self._step_features(features)
        return {
            **self._classify(steps),
            "step_logits": self._step_logits(steps)[:, :: self.step_stride],
        }

    def all_outputs(self, features: Tensor) -> dict[str, Tensor]:
        """Score `features` of any length as a whole, in sliding windows and step by step."""
        steps = self._step_features(features)
        pools = (functional.avg_pool2d, functional.max_pool2d)
        sliding = (1, self.window_steps), (1, self.step_stride)
        windows = torch.cat([pool(steps, *sliding) for pool in pools], dim=1)
        embeddings = self.norm(windows.squeeze(2)).transpose(1, 2)
        step_logits = self._step_logits(steps).transpose(1, 2)
        smoothed = functional.avg_pool1d(
            step_logits, 3, self.step_stride, 1, count_include_pad=False
        )
        return {
            **self._classify(steps),
            "window_logits": self.head(embeddings),
            "window_embedding": embeddings,
            "step_logits": smoothed.transpose(1, 2),
        }

    def _step_logits(self, steps: Tensor) -> Tensor:
        """Return `(batch, steps, classes)`: whether each class is active at each step."""
        around = (1, 2 * _STEP_RADIUS + 1), 1, (0, _STEP_RADIUS)
        mean = functional.avg_pool2d(steps, *around, count_include_pad=False)
        joined = torch.cat([steps, mean, functional.max_pool2d(steps, *around)], dim=1)
        return self.step_head(as_rows(self.step_norm(joined)))

    def _classify(self, steps: Tensor) -> dict[str, Tensor]:
        rows = as_rows(steps)
        embedding = self.norm(torch.cat([rows.mean(1), rows.amax(1)], dim=1))
        return {"logits": self.head(embedding), "embedding": embedding}

    def _step_features(self, features: Tensor) -> Tensor:
        """Return `(batch, features, 1, steps)`, channels last. Each step has only local context."""
        # The convolutions see each sound relative to the loudest moment near it, so a recorder's
        # gain does not change them. The level itself joins after them.
        loudest = features.amax((1, 2))[:, None]
        level = functional.max_pool1d(loudest, _LEVEL_FRAMES, 1, _LEVEL_FRAMES // 2)[:, None]
        relative = (features - level).clamp_min(-self.depth) + 1.5
        if self.level_channel:
            relative = torch.cat([relative, level.expand_as(relative[:, :1])], dim=1)
        maps = self.spectral(relative.contiguous(memory_format=torch.channels_last))
        levels = 2 * level[:, 0, 0, ::_STRIDE_FRAMES, None].to(maps.dtype)
        folded = torch.cat([maps.permute(0, 3, 2, 1).flatten(2), levels], dim=2)
        return self.temporal(folded[:, None].permute(0, 3, 1, 2))


class _Residual(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, maps: Tensor) -> Tensor:
        return torch.add(maps, self.layer(maps))


def _receptive_radius_frames(network: nn.Module) -> int:
    reach, stride = 0, 1
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            reach += stride * layer.dilation[1] * (layer.kernel_size[1] // 2)
            stride *= layer.stride[1]
    return reach


RECIPE = Recipe(
    epochs=50,
    min_steps=400,
    learning_rate=3e-3,
    muon_rate=0.05,
    weight_decay=0.03,
    schedule="linear",
    balance_classes=True,
    label_smoothing=0.05,
    crop_frames=100,
    finish=0.15,
    finish_frames=200,
    spared=0.4,
    stretch=0.45,
    shift_bands=5.5,
    gain_db=15.0,
    tilt_db=8.0,
    ripple_db=7.0,
    contrast=0.3,
    mixup=0.3,
    mask_bands=8,
    backdrop=0.3,
    noises=0.07,
    chimeras=0.12,
)
# Settings for data whose classes differ in level, which augmentation must then preserve.
KEEP_LEVEL = {"level_channel": True, "gain_db": 1, "tilt_db": 2, "ripple_db": 2, "contrast": 0}


def _fine_in_time(config: ModelConfig) -> ModelConfig:
    """Halve the hop, and keep the duration of steps and crops."""
    front, layers, recipe = config.front_end, config.architecture, config.recipe
    assert isinstance(layers, Compact)
    return ModelConfig(
        config.name,
        replace(front, hop_length=front.hop_length // 2),
        replace(layers, step_stride=2 * layers.step_stride, reach=layers.reach + 1),
        _doubled(recipe, "crop_frames", "finish_frames"),
    )


def _fine_in_frequency(config: ModelConfig) -> ModelConfig:
    """Double the mel bands. The steps match those of `_fine_in_time` to the sample."""
    front = _doubled(config.front_end, "bands", "frame_length", "fft_length")
    return replace(
        config,
        front_end=replace(front, hop_length=front.hop_length // 2 * 2),
        recipe=_doubled(config.recipe, "shift_bands", "mask_bands"),
    )


def _doubled[Settings: (FrontEnd, Recipe)](settings: Settings, *names: str) -> Settings:
    return replace(settings, **{name: 2 * getattr(settings, name) for name in names})


# An ensemble of two time-frequency resolutions gains far more than one network of twice the size.
_HIGH = EffortPreset(2.4, (_fine_in_frequency, _fine_in_time))
SPECS = [ModelSpec("compact", front_end, Compact(), RECIPE, KEEP_LEVEL, high=_HIGH)]
