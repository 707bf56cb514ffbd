"""The six networks that Nandi et al. compare.

They are the DCASE 2018 baseline and SubSpectralNet, each with convolution, a polynomial kernel and
a Gaussian kernel.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import cast, get_args

import torch
from torch import Tensor, nn

from earmark.errors import UsageError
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


def stereo_front_end(stats: AudioStats) -> FrontEnd:
    """Return the paper's front end, with the window and channel count of `stats`."""
    return FrontEnd(
        48000,
        stats.window_s,
        stats.channels,
        frame_length=1920,
        hop_length=960,
        fft_length=2048,
        bands=40,
        taper="hamming",
        power=1.0,
    )


def mono_front_end(stats: AudioStats) -> FrontEnd:
    """Return the paper's front end for one channel, with the window of `stats`."""
    return replace(stereo_front_end(stats), channels=1)


@dataclass(frozen=True)
class Dcase2018(Architecture):
    """The DCASE 2018 baseline: two 7 by 7 kervolutions with max pooling, and a dense layer."""

    kernel: str = one_of(*get_args(Kernel))
    """The kernel function. `linear` is plain convolution; `Kerv2d` gives the formulas."""
    degree: int = bounded_field(2, 1, 8)
    """The exponent of the polynomial kernel."""
    balance: float = bounded_field(1.0, 0, 100)
    """The constant that the polynomial kernel adds to the inner product."""
    gamma: float = bounded_field(0.5, 1e-6, 100)
    """The weight of a patch's squared values in the Gaussian kernels' exponent."""
    scale: float = bounded_field(0.3, 1e-6, 100)
    """The weight of the inner product in the Gaussian kernel's exponent."""
    learn_constants: bool = False
    """Whether `balance` and `gamma` are trained."""
    dropout: float = bounded_field(0.3, 0, 0.9)
    """The dropout probability after each hidden layer."""
    as_printed: bool = False
    """Whether to build and train the paper's own model. This changes other settings' defaults."""

    def build(self, shape: InputShape) -> Network:
        """Make an untrained network for `shape`."""
        return _Classifier(self, shape, band_pool=5, hidden=100)

    def ignored_settings(self) -> dict[str, str]:
        """Return the settings that belong to other kernels, each with the reason."""
        used = _KERNEL_SETTINGS[self.kernel]
        unused = {name for names in _KERNEL_SETTINGS.values() for name in names if name not in used}
        return dict.fromkeys(unused, f"the {self.kernel} kernel does not use it")

    def block(self, inputs: int, outputs: int, pool: tuple[int, int]) -> nn.Module:
        """Make a kervolution from `inputs` to `outputs` channels, batch norm, ReLU and `pool`."""
        layer = self.kervolution(inputs, outputs)
        if self.as_printed:
            return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(pool))
        return NormReluPool(layer, pool)

    def kervolution(self, inputs: int, outputs: int) -> Kerv2d:
        """Make a 7 by 7 layer from `inputs` to `outputs` channels."""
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
    """One small `Dcase2018` for each slice of the mel bands, and a head over all of them."""

    band_size: int = bounded_field(20, 4, 512)
    """The number of mel bands in a slice."""
    band_hop: int = bounded_field(10, 1, 512)
    """The distance between slices, in mel bands."""
    head: str = one_of("code", "equation")
    """For under four slices, the original code has one hidden layer, and equation 8 none."""

    def build(self, shape: InputShape) -> Network:
        """Make an untrained network for `shape`, or raise `UsageError` if no slice fits."""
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
            settings.block(shape.channels, 32, first),
            QuickDropout(settings.dropout),
            settings.block(32, 64, second),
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
        if settings.as_printed:
            number = max(math.ceil((shape.bands - settings.band_size) / settings.band_hop), 1)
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
        slices = self.slicer(features).unbind(1)[: len(self.bands)]
        band_outputs = [band(part) for band, part in zip(self.bands, slices, strict=True)]
        embedding = torch.cat([output["embedding"] for output in band_outputs], dim=1)
        return {
            "logits": self.head(embedding),
            "embedding": embedding,
            "band_logits": torch.stack([output["logits"] for output in band_outputs], dim=1),
        }


RECIPE = Recipe(epochs=200, batch_size=16, learning_rate=1e-3)
_AS_PRINTED = plain_recipe(epochs=200, batch_size=16, learning_rate=1e-3) | {"head": "equation"}
SPECS = [
    ModelSpec(
        family + suffix,
        front_end,
        architecture(kernel=kernel),
        RECIPE,
        presets={("as_printed", True): _AS_PRINTED | {"kernel": printed_kernel}},
    )
    for family, front_end, architecture in (
        ("dcase2018", mono_front_end, Dcase2018),
        ("subspectral", stereo_front_end, SubSpectralNet),
    )
    for suffix, kernel, printed_kernel in (
        ("", "linear", "linear"),
        ("-polynomial", "polynomial", "polynomial"),
        ("-gaussian", "gaussian", "gaussian-printed"),
    )
]
