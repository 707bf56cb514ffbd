"""The default model: a small convolutional network whose overlapping windows share their work."""

from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.models.settings import within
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

_MAX_FRAME, _ORDINARY_RATE, _BANDS = 1024, 32000, 64
_LEVEL_FRAMES, _UNIT_DB = 101, 20.0
_OWN_STRIDE, _STEP_REACH = 8, 2
_Settings = TypeVar("_Settings", FrontEnd, Recipe)


def front_end(sounds: AudioStats) -> FrontEnd:
    rate = sounds.sample_rate
    low_hz, high_hz = sounds.band_hz or (20.0, rate / 2)
    high_hz = min(high_hz, rate / 2)
    # A short window means short calls, which need a finer hop.
    hop_s = min(max(sounds.window_s / 100, 0.005), 0.02)
    frame_s = max(0.032 if hop_s >= 0.01 else 0.016, _BANDS / 2 / max(high_hz - low_hz, 1))
    # The exported transform is quick only for a length with factors.
    frame = min(16 * max(round(frame_s * rate / 16), 1), _MAX_FRAME)
    return FrontEnd(
        rate,
        sounds.window_s,
        frame_length=frame,
        hop_length=max(min(round(hop_s * rate), frame * 5 // 8), 4),
        bands=_BANDS,
        unit_db=_UNIT_DB,
        low_hz=low_hz,
        high_hz=high_hz,
        # Ultrasound is treated as slowed-down sound, which leaves no band without a bin.
        knee_hz=1000 * max(1, rate / _ORDINARY_RATE),
    )


@dataclass(frozen=True)
class Compact(Architecture):
    width: int = within(16, 2, 256)
    reach: int = within(1, 0, 6)
    """Dilated layers over time. Each one more doubles the span over which order counts."""
    step_stride: int = within(1, 1, 8)
    """Scores along a recording are given for every so many of the network's own steps."""
    dropout: float = within(0.2, 0, 0.9)
    depth_db: float = within(70.0, 10, 200)
    """How far under the loudest moment nearby the network still looks."""
    level_channel: bool = False
    """Show the level to the first layer too. Only worth it where classes differ in level."""

    def build(self, shape: InputShape) -> Network:
        return CompactNetwork(self, shape)


class CompactNetwork(Network):
    def __init__(self, settings: Compact, shape: InputShape) -> None:
        super().__init__()
        width, wide = settings.width, 12 * settings.width
        self.every = settings.step_stride
        self.stride_frames = _OWN_STRIDE * self.every
        self.level_channel = settings.level_channel
        self.depth = settings.depth_db / _UNIT_DB
        self.window_steps = (shape.frames - 1) // self.stride_frames * self.every + 1
        self.spectral = nn.Sequential(
            _layer(shape.channels + settings.level_channel, width, (5, 5), stride=(2, 2)),
            _layer(width, 2 * width, (3, 3), stride=(2, 2)),
            _Residual(_layer(2 * width, 2 * width, (3, 3))),
            _layer(2 * width, 4 * width, (3, 3), stride=(2, 2)),
            _Residual(_layer(4 * width, 4 * width, (3, 3))),
            _layer(4 * width, 6 * width, (3, 3), stride=(2, 1)),
        )
        folded = 6 * width * -(-shape.bands // 16)
        self.temporal = nn.Sequential(
            _layer(folded + 1, wide, (1, 1)),
            *(
                _Residual(_layer(wide, wide, (1, 3), dilation=2 << n))
                for n in range(settings.reach)
            ),
        )
        self.norm = nn.BatchNorm1d(2 * wide)
        self.head = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(2 * wide, shape.classes))
        self.step_norm = nn.BatchNorm2d(3 * wide)
        self.step_head = nn.Linear(3 * wide, shape.classes)
        nn.init.constant_(self.step_head.bias, -2)
        beyond = _OWN_STRIDE * (_STEP_REACH + 1)
        self.context_frames = _LEVEL_FRAMES // 2 + _reach_frames(self) + beyond

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        steps = self._steps(features)
        return {**self._classify(steps), "step_logits": self._place(steps)[:, :: self.every]}

    def describe(self, features: Tensor) -> dict[str, Tensor]:
        steps = self._steps(features)
        pools = (functional.avg_pool2d, functional.max_pool2d)
        sliding = (1, self.window_steps), (1, self.every)
        windows = torch.cat([pool(steps, *sliding) for pool in pools], dim=1)
        embeddings = self.norm(windows.squeeze(2)).transpose(1, 2)
        placed = self._place(steps).transpose(1, 2)
        smoothed = functional.avg_pool1d(placed, 3, self.every, 1, count_include_pad=False)
        return {
            **self._classify(steps),
            "window_logits": self.head(embeddings),
            "window_embedding": embeddings,
            "step_logits": smoothed.transpose(1, 2),
        }

    def _place(self, steps: Tensor) -> Tensor:
        """`(batch, steps, classes)`: whether each class sounds at each step."""
        around = (1, 2 * _STEP_REACH + 1), 1, (0, _STEP_REACH)
        mean = functional.avg_pool2d(steps, *around, count_include_pad=False)
        joined = torch.cat([steps, mean, functional.max_pool2d(steps, *around)], dim=1)
        return self.step_head(_rows(self.step_norm(joined)))

    def _classify(self, steps: Tensor) -> dict[str, Tensor]:
        rows = _rows(steps)
        embedding = self.norm(torch.cat([rows.mean(1), rows.amax(1)], dim=1))
        return {"logits": self.head(embedding), "embedding": embedding}

    def _steps(self, features: Tensor) -> Tensor:
        """`(batch, features, 1, steps)`, channels last. Nothing here looks at the whole clip."""
        # The convolutions see each sound relative to the loudest moment near it, so a recorder's
        # gain does not change them. The level itself joins after them.
        loudest = features.amax((1, 2))[:, None]
        level = functional.max_pool1d(loudest, _LEVEL_FRAMES, 1, _LEVEL_FRAMES // 2)[:, None]
        relative = (features - level).clamp_min(-self.depth) + 1.5
        if self.level_channel:
            relative = torch.cat([relative, level.expand_as(relative[:, :1])], dim=1)
        maps = self.spectral(relative.contiguous(memory_format=torch.channels_last))
        levels = 2 * level[:, 0, 0, ::_OWN_STRIDE, None].to(maps.dtype)
        folded = torch.cat([maps.permute(0, 3, 2, 1).flatten(2), levels], dim=2)
        return self.temporal(folded[:, None].permute(0, 3, 1, 2))


def _rows(steps: Tensor) -> Tensor:
    """`(batch, steps, features)`, in a way that leaves the gradient channels last too."""
    return steps.permute(0, 2, 3, 1).flatten(1, 2)


class _Residual(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, maps: Tensor) -> Tensor:
        return torch.add(maps, self.layer(maps))


def _layer(
    inputs: int,
    outputs: int,
    kernel: tuple[int, int],
    stride: tuple[int, int] = (1, 1),
    dilation: int = 1,
) -> nn.Sequential:
    padding = (kernel[0] // 2, kernel[1] // 2 * dilation)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, (1, dilation), bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _reach_frames(network: nn.Module) -> int:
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
KEEP_LEVEL = {"level_channel": True, "gain_db": 1, "tilt_db": 2, "ripple_db": 2, "contrast": 0}


def _fine_in_time(config: ModelConfig) -> ModelConfig:
    """Twice the frames, in steps and crops of the same duration."""
    front, layers, recipe = config.front_end, config.architecture, config.recipe
    assert isinstance(layers, Compact)
    return ModelConfig(
        config.name,
        replace(front, hop_length=front.hop_length // 2),
        replace(layers, step_stride=2 * layers.step_stride, reach=layers.reach + 1),
        _doubled(recipe, "crop_frames", "finish_frames"),
    )


def _fine_in_frequency(config: ModelConfig) -> ModelConfig:
    """Twice the bands. Its steps are those of `_fine_in_time`, to the sample."""
    front = _doubled(config.front_end, "bands", "frame_length", "fft_length")
    return replace(
        config,
        front_end=replace(front, hop_length=front.hop_length // 2 * 2),
        recipe=_doubled(config.recipe, "shift_bands", "mask_bands"),
    )


def _doubled(settings: _Settings, *names: str) -> _Settings:
    return replace(settings, **{name: 2 * getattr(settings, name) for name in names})


# Two networks that hear differently gain far more than one of twice the size.
_HIGH = EffortPreset(2.4, (_fine_in_frequency, _fine_in_time))
SPECS = [ModelSpec("compact", front_end, Compact(), RECIPE, KEEP_LEVEL, high=_HIGH)]
