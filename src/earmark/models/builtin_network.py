"""The network of the base encoder, a small student of YAMNet."""

import functools
import math

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from earmark.files import STARTER_FILE
from earmark.nn.blocks import conv_block

TARGET_PEAK = 20.0
"""The gain control brings the largest mel magnitude to this, which is near full scale."""
_LOG_OFFSET = 0.001


def normalize_level(log_mel: Tensor, peaks: Tensor) -> Tensor:
    """Return an encoder's input, from the natural logs of mel magnitudes and of their `peaks`."""
    return ((log_mel + (math.log(TARGET_PEAK) - peaks)).exp() + _LOG_OFFSET).log()


class BuiltinNetwork(nn.Module):
    """Residual 2-D convolutions over the spectrogram, then 1-D bottleneck blocks over time.

    Args:
        width: The channels of the first convolution. The other 2-D layers have multiples of it.
        blocks: The number of bottleneck blocks.
        inner: The channels inside them.
    """

    def __init__(self, width: int = 40, blocks: int = 3, inner: int = 320) -> None:
        super().__init__()
        self.early = nn.Sequential(
            conv_block(1, width, (5, 5), (2, 2)),
            conv_block(width, 2 * width, (3, 3), (2, 2)),
            _Residual(conv_block(2 * width, 2 * width, (3, 3))),
        )
        self.middle = nn.Sequential(
            conv_block(2 * width, 4 * width, (3, 3), (2, 2)),
            _Residual(conv_block(4 * width, 4 * width, (3, 3))),
        )
        self.late = nn.Sequential(
            conv_block(4 * width, 6 * width, (3, 3), (2, 1)),
            conv_block(6 * width, 512, (4, 1), pads_bands=False),
        )
        self.temporal = nn.Sequential(
            *(
                _Residual(
                    conv_block(512, inner), conv_block(inner, inner, (1, 3)), conv_block(inner, 512)
                )
                for _ in range(blocks)
            )
        )
        self.top = conv_block(512, 1024)

    def forward(self, features: Tensor) -> list[Tensor]:
        """Return the maps `(batch, channels, bands, time)` at five depths.

        `features` are those of `normalize_level`. The first maps have two columns for each step,
        and the others one. Their bands run from high to low.
        """
        maps = [scaled_input(features)]
        for stage in (self.early, self.middle, self.late, self.temporal, self.top):
            maps.append(stage(maps[-1]))
        return maps[1:]


def scaled_input(features: Tensor) -> Tensor:
    """Return what the first convolution takes, for the `features` of `normalize_level`."""
    # Flipping the bands aligns the strided convolutions with YAMNet's, for distillation.
    return (features.flip(2) / 3 + 0.7).contiguous(memory_format=torch.channels_last)


def blocks_of(network: nn.Module) -> dict[str, nn.Sequential]:
    """Return each convolution of `network` with its batch norm and ReLU, by name."""
    sequences = ((n, one) for n, one in network.named_modules() if isinstance(one, nn.Sequential))
    return {name: one for name, one in sequences if isinstance(one[0], nn.Conv2d)}


def pretrained_convolution(name: str) -> tuple[Tensor, Tensor]:
    """Return the package's weights and biases for a block's `name`, with its batch norm in them."""
    stored = _pretrained_tensors()
    weights, biases = f"network.{name}.0.weight", f"network.{name}.0.bias"
    if weights in stored:
        return stored[weights], stored[biases]
    return (
        stored[f"{weights}_quantized"] * stored[f"{weights}_scale"][:, None, None, None],
        stored[f"{biases}_quantized"] * stored[f"{biases}_quantized_scale"],
    )


def frozen_builtin_network() -> BuiltinNetwork:
    """Return the network with the package's weights, which training leaves as they are."""
    network = BuiltinNetwork()
    for name, block in blocks_of(network).items():
        block[0].weight, block[0].bias = map(nn.Parameter, pretrained_convolution(name))
        block[1] = nn.Identity()
    return network.requires_grad_(False)


@functools.cache
def _pretrained_tensors() -> dict[str, Tensor]:
    tensors = onnx.load(STARTER_FILE).graph.initializer
    return {one.name: torch.from_numpy(np.array(numpy_helper.to_array(one))) for one in tensors}


class _Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.layers(maps)
