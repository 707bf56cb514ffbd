"""The network of the base encoder, a small student of YAMNet."""

import torch
from torch import Tensor, nn

FRAME_LENGTH, HOP_LENGTH = 512, 320
"""Of its spectrogram, in samples."""
STEP_FRAMES = 8
"""The total stride in time: one step of 160 ms."""
REACH_STEPS = 7
"""The receptive field of a step extends less than this far to either side."""


class BaseNetwork(nn.Module):
    """Residual 2-D convolutions over the spectrogram, then 1-D bottleneck blocks over time.

    Args:
        width: The channels of the first convolution. The other 2-D layers have multiples of it.
        blocks: The number of bottleneck blocks.
        inner: The channels inside them.
    """

    def __init__(self, width: int = 40, blocks: int = 3, inner: int = 320) -> None:
        super().__init__()
        self.early = nn.Sequential(
            _block(1, width, (5, 5), (2, 2)),
            _block(width, 2 * width, (3, 3), (2, 2)),
            _Residual(_block(2 * width, 2 * width, (3, 3))),
        )
        self.middle = nn.Sequential(
            _block(2 * width, 4 * width, (3, 3), (2, 2)),
            _Residual(_block(4 * width, 4 * width, (3, 3))),
        )
        self.late = nn.Sequential(
            _block(4 * width, 6 * width, (3, 3), (2, 1)), _block(6 * width, 512, (4, 1))
        )
        self.temporal = nn.Sequential(
            *(
                _Residual(_block(512, inner), _block(inner, inner, (1, 3)), _block(inner, 512))
                for _ in range(blocks)
            )
        )
        self.top = _block(512, 1024)

    def forward(self, features: Tensor) -> list[Tensor]:
        """Return the maps `(batch, channels, bands, time)` at five depths.

        `features` are those of `LevelNormalizedMel`. The first maps have two columns for each step,
        and the others one. Their bands run from high to low.
        """
        # Flipped, the strides land on the bands that the teacher's do.
        maps = [(features.flip(2) / 3 + 0.7).contiguous(memory_format=torch.channels_last)]
        for stage in (self.early, self.middle, self.late, self.temporal, self.top):
            maps.append(stage(maps[-1]))
        return maps[1:]


class _Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.layers(maps)


def _block(
    inputs: int, outputs: int, kernel: tuple[int, int] = (1, 1), stride: tuple[int, int] = (1, 1)
) -> nn.Sequential:
    # A kernel of even height spans all the bands that are left.
    padding = (kernel[0] // 2 * (kernel[0] % 2), kernel[1] // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
