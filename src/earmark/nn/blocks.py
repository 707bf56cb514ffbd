"""Pieces that the convolutional networks share."""

from torch import Tensor, nn


def conv_block(
    inputs: int,
    outputs: int,
    kernel: tuple[int, int] = (1, 1),
    stride: tuple[int, int] = (1, 1),
    dilation: int = 1,
    pads_bands: bool = True,
) -> nn.Sequential:
    """Make a convolution from `inputs` to `outputs` channels, with batch norm and ReLU.

    `kernel` and `stride` are in bands and frames, and `dilation` is in frames. Frames are padded by
    half of the kernel, and so are bands if `pads_bands`.
    """
    padding = (kernel[0] // 2 * pads_bands, kernel[1] // 2 * dilation)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, (1, dilation), bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def as_rows(maps: Tensor) -> Tensor:
    """Turn `(batch, channels, 1, steps)` into `(batch, steps, channels)`, without a copy."""
    # This order of operations also keeps the gradient channels last.
    return maps.permute(0, 2, 3, 1).flatten(1, 2)
