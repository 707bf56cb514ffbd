"""The six networks that Nandi et al. compare: the DCASE 2018 baseline and SubSpectralNet, each
with convolution, a polynomial kernel and a Gaussian kernel."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import cast, get_args

import torch
from torch import Tensor, nn

from earmark.errors import UsageError
from earmark.models.settings import one_of, within
from earmark.models.spec import (
    Architecture,
    AudioStats,
    FrontEnd,
    InputShape,
    ModelSpec,
    Network,
    Recipe,
)
from earmark.nn import Kerv2d, SubSpectral
from earmark.nn.dropout import QuickDropout
from earmark.nn.kervolution import Kernel
from earmark.nn.pooled_norm import NormReluPool

_KERNEL_SETTINGS = {
    "linear": (),
    "polynomial": ("degree", "balance", "learn_constants"),
    "gaussian": ("gamma", "scale", "learn_constants"),
    "gaussian-printed": ("gamma", "learn_constants"),
}


def stereo_front_end(sounds: AudioStats) -> FrontEnd:
    return FrontEnd(
        48000,
        sounds.window_s,
        sounds.channels,
        frame_length=1920,
        hop_length=960,
        fft_length=2048,
        bands=40,
        taper="hamming",
        power=1.0,
    )


def mono_front_end(sounds: AudioStats) -> FrontEnd:
    return replace(stereo_front_end(sounds), channels=1)


@dataclass(frozen=True)
class Dcase2018(Architecture):
    kernel: str = one_of(*get_args(Kernel))
    degree: int = within(2, 1, 8)
    balance: float = within(1.0, 0, 100)
    gamma: float = within(0.5, 1e-6, 100)
    scale: float = within(0.3, 1e-6, 100)
    learn_constants: bool = False
    dropout: float = within(0.3, 0, 0.9)

    def build(self, shape: InputShape) -> Network:
        return _Classifier(self, shape, band_pool=5, hidden=100)

    def ignored_settings(self) -> dict[str, str]:
        used = _KERNEL_SETTINGS[self.kernel]
        idle = {name for names in _KERNEL_SETTINGS.values() for name in names if name not in used}
        return dict.fromkeys(idle, f"the {self.kernel} kernel does not use it")

    def kervolution(self, inputs: int, outputs: int) -> Kerv2d:
        return Kerv2d(
            inputs,
            outputs,
            7,
            padding=3,
            # The batch norm that follows removes a bias, and adding one is a pass over the map.
            bias=self.kernel == "linear",
            kernel=cast(Kernel, self.kernel),
            degree=self.degree,
            balance=self.balance,
            gamma=self.gamma,
            scale=self.scale,
            learn_constants=self.learn_constants,
        )


@dataclass(frozen=True)
class SubSpectralNet(Dcase2018):
    band_size: int = within(20, 4, 512)
    band_hop: int = within(10, 1, 512)
    head: str = one_of("code", "equation")
    """For under four bands, the original code has one hidden layer, and equation 8 none."""

    def build(self, shape: InputShape) -> Network:
        if self.band_size > shape.bands:
            raise UsageError(f"band_size cannot exceed the {shape.bands} mel bands.")
        return _SubSpectralNetwork(self, shape)


class _Classifier(Network):
    def __init__(self, settings: Dcase2018, shape: InputShape, band_pool: int, hidden: int) -> None:
        super().__init__()
        # Centred framing gives one frame more than the papers use.
        self.frames = max(shape.frames - 1, 1)
        first = (min(band_pool, shape.bands), min(5, self.frames))
        bands = shape.bands // first[0]
        second = (min(4, bands), self.frames // first[1])
        self.layers = nn.Sequential(
            NormReluPool(settings.kervolution(shape.channels, 32), first),
            QuickDropout(settings.dropout),
            NormReluPool(settings.kervolution(32, 64), second),
            nn.Dropout(settings.dropout),
            nn.Flatten(),
            nn.Linear(64 * (bands // second[0]), hidden),
            nn.ReLU(),
        )
        self.head = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(hidden, shape.classes))

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        used = features[..., : self.frames].contiguous(memory_format=torch.channels_last)
        embedding = self.layers(used)
        return {"logits": self.head(embedding), "embedding": embedding}


class _SubSpectralNetwork(Network):
    def __init__(self, settings: SubSpectralNet, shape: InputShape) -> None:
        super().__init__()
        self.slicer = SubSpectral(settings.band_size, settings.band_hop)
        number, band = self.slicer.count(shape.bands), replace(shape, bands=settings.band_size)
        band_pool = max(settings.band_size // 10, 1)
        self.bands = nn.ModuleList(
            _Classifier(settings, band, band_pool, 32) for _ in range(number)
        )
        depth = max(number.bit_length() - 2, int(settings.head == "code"))
        sizes = [32 * number, *(64 << level for level in reversed(range(depth)))]
        hidden = [
            layer
            for inputs, outputs in pairwise(sizes)
            for layer in (nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(settings.dropout))
        ]
        self.head = nn.Sequential(*hidden, nn.Linear(sizes[-1], shape.classes))

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        slices = self.slicer(features).unbind(1)
        answers = [band(part) for band, part in zip(self.bands, slices, strict=True)]
        embedding = torch.cat([answer["embedding"] for answer in answers], dim=1)
        return {
            "logits": self.head(embedding),
            "embedding": embedding,
            "band_logits": torch.stack([answer["logits"] for answer in answers], dim=1),
        }


RECIPE = Recipe(epochs=200, batch_size=16, learning_rate=1e-3)
SPECS = [
    ModelSpec(family + suffix, front_end, architecture(kernel=kernel), RECIPE)
    for family, front_end, architecture in (
        ("dcase2018", mono_front_end, Dcase2018),
        ("subspectral", stereo_front_end, SubSpectralNet),
    )
    for suffix, kernel in (("", "linear"), ("-polynomial", "polynomial"), ("-gaussian", "gaussian"))
]
