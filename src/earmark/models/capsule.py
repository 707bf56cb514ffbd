"""The three networks that Huang compares: a CNN, dynamic routing and mixture routing."""

from dataclasses import dataclass
from itertools import pairwise
from typing import cast

from torch import Tensor, nn

from earmark.models.settings import one_of, within
from earmark.models.spec import Architecture, FrontEnd, ModelSpec, Network, Recipe, Shape, Sounds
from earmark.nn import DynamicRouting, GMMRouting
from earmark.nn.gmm_routing import Activation
from earmark.nn.pooled_norm import NormReluPool

_CAPSULES = (512, 128, 128)


def front_end(sounds: Sounds) -> FrontEnd:
    window_s = sounds.window_s if sounds.window_is_given else min(sounds.window_s, 4.0)
    return FrontEnd(32000, window_s, frame_length=1000, hop_length=500, bands=128)


@dataclass(frozen=True)
class _Recurrent(Architecture):
    lstm_size: int = within(128, 1, 4096)
    dropout: float = within(0.3, 0, 0.9)


@dataclass(frozen=True)
class CnnLstm(_Recurrent):
    def build(self, shape: Shape) -> Network:
        encoder = _Convolutions(shape)
        return _LstmClassifier(encoder, encoder.width, self, shape.classes)


@dataclass(frozen=True)
class CapsuleLstm(_Recurrent):
    capsule_width: int = within(16, 2, 256)
    iterations: int = within(3, 1, 20)

    def build(self, shape: Shape) -> Network:
        widths = [shape.channels * shape.bands, *[self.capsule_width] * (len(_CAPSULES) - 1)]
        layers = [
            self.layer(width, number) for width, number in zip(widths, _CAPSULES, strict=True)
        ]
        encoder = _CapsuleStack(layers, self.capsule_width)
        return _LstmClassifier(encoder, self.capsule_width, self, shape.classes)

    def layer(self, in_width: int, capsules: int) -> nn.Module:
        return DynamicRouting(in_width, capsules, self.capsule_width, iterations=self.iterations)


@dataclass(frozen=True)
class CapsuleGmmLstm(CapsuleLstm):
    activation: str = one_of("corrected", "printed")

    def layer(self, in_width: int, capsules: int) -> nn.Module:
        return GMMRouting(
            in_width,
            capsules,
            self.capsule_width,
            iterations=self.iterations,
            activation=cast(Activation, self.activation),
        )


class _Convolutions(nn.Module):
    """Features to a sequence `(batch, steps, width)`."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        bands, frames = shape.bands, shape.frames
        for inputs, outputs in pairwise((shape.channels, 16, 32, 64)):
            pool = (min(4 if outputs < 64 else 2, bands), min(2, frames))
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), NormReluPool(outputs, pool)]
            bands, frames = bands // pool[0], frames // pool[1]
        self.layers, self.width = nn.Sequential(*layers), outputs * bands

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features).permute(0, 3, 2, 1).flatten(2)


class _CapsuleStack(nn.Module):
    """Each frame is a capsule. The last layer's capsules come out as a sequence."""

    def __init__(self, layers: list[nn.Module], width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        # Without these, each layer's poses are a fraction of the last one's, and soon vanish.
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in layers)

    def forward(self, features: Tensor) -> Tensor:
        poses, activations = features.flatten(1, 2).transpose(1, 2), None
        for layer, norm in zip(self.layers, self.norms, strict=True):
            if isinstance(layer, GMMRouting):
                poses, activations, _ = layer(poses, activations)
            else:
                poses = layer(poses).poses
            poses = norm(poses.flatten(0, 1)).reshape(poses.shape)
        return poses if activations is None else poses * activations[..., None]


class _LstmClassifier(Network):
    def __init__(self, encoder: nn.Module, width: int, settings: _Recurrent, classes: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(encoder, nn.Dropout(settings.dropout))
        self.lstm = nn.LSTM(width, settings.lstm_size, batch_first=True)
        self.head = nn.Linear(settings.lstm_size, classes)

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        embedding = self.lstm(self.encoder(features))[0].mean(1)
        return {"logits": self.head(embedding), "embedding": embedding}


RECIPE = Recipe(epochs=50, batch_size=128, learning_rate=1e-4)
SPECS = [
    ModelSpec("cnn-lstm", front_end, CnnLstm(), RECIPE),
    ModelSpec("capsule-lstm", front_end, CapsuleLstm(), RECIPE),
    ModelSpec("capsule-gmm-lstm", front_end, CapsuleGmmLstm(), RECIPE),
]
