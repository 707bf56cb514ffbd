"""Convolution with large filters on a CPU, through Fourier transforms written as matrix products.

On small maps with many channels this needs a fraction of the direct form's arithmetic, and unlike
an FFT it leaves the channels innermost, where the products want them.
"""

import functools
import math

import torch
from torch import Tensor

Size = tuple[int, int]


def pays_off(maps: Tensor, weight: Tensor, padding: Size) -> bool:
    """Whether `convolve` takes under half of the multiplications of a direct convolution."""
    batch, inputs, height, width = maps.shape
    outputs, _, rows, _ = weight.shape
    points = (height + padding[0]) * (width + padding[1])
    transforms = batch * (inputs + outputs) * (width + 3 * height)
    products = inputs * outputs * (2 * batch + 2 * rows)
    return 2 * points * (transforms + products) < batch * height * width * weight.numel()


def convolve(maps: Tensor, weight: Tensor) -> Tensor:
    """`conv2d(maps, weight, padding="same")` for filters of odd size, as channels-last."""
    batch, inputs, height, width = maps.shape
    outputs, _, rows, columns = weight.shape
    along, down, taps_along, taps_down, back_down, back_along = _bases(
        (height, width), (rows, columns), maps.dtype
    )
    bins = len(along) // 2
    signal = (along @ maps.permute(3, 2, 0, 1).reshape(width, -1)).view(bins, 2 * height, -1)
    taps = (taps_along @ weight.permute(3, 2, 1, 0).reshape(columns, -1)).view(bins, 2 * rows, -1)
    # (a + ib)(c + id) is (a + ib)c + (-b + ia)d: two real products for each frequency.
    plain, turned = (_each(basis, signal).view(-1, 2 * batch, inputs) for basis in down)
    real, imaginary = (_each(basis, taps).view(-1, inputs, outputs) for basis in taps_down)
    spectrum = (plain @ real).baddbmm_(turned, imaginary).view(bins, -1, batch * outputs)
    result = back_along @ _each(back_down, spectrum).view(2 * bins, -1)
    rearranged = result.view(width, height, batch, outputs).permute(2, 3, 1, 0)
    return rearranged.contiguous(memory_format=torch.channels_last)


def _each(basis: Tensor, stack: Tensor) -> Tensor:
    return torch.bmm(basis.expand(len(stack), -1, -1), stack)


@functools.lru_cache(16)
def _bases(size: Size, taps: Size, dtype: torch.dtype) -> tuple[Tensor, ...]:
    # The transform wraps around, so the padding of one side serves both.
    high, wide = (length + reach // 2 for length, reach in zip(size, taps, strict=True))
    bins = wide // 2 + 1

    def waves(frequencies: int, places: Tensor, period: int) -> Tensor:
        turns = torch.arange(frequencies, dtype=torch.float64)[:, None] * places / period
        return torch.exp(-2j * math.pi * turns)

    def of_real(basis: Tensor) -> Tensor:
        return torch.stack([basis.real, basis.imag], dim=1).flatten(0, 1)

    def of_complex(basis: Tensor) -> Tensor:
        return torch.cat([of_real(basis), of_real(1j * basis)], dim=1)

    down, along = waves(high, torch.arange(size[0]), high), waves(bins, torch.arange(size[1]), wide)
    taps_down = of_complex(waves(high, taps[0] // 2 - torch.arange(taps[0]), high))
    # Each bin but the first and a middle one also stands for its mirror image.
    mirrored = 1 + (2 * torch.arange(bins) % wide > 0)[:, None]
    bases = (
        of_real(along),
        torch.stack([of_complex(down), of_complex(1j * down)]),
        of_real(waves(bins, taps[1] // 2 - torch.arange(taps[1]), wide)),
        torch.stack([taps_down[0::2], taps_down[1::2]]),
        of_complex(down).T / high,
        of_real(along * mirrored).T / wide,
    )
    return tuple(basis.to(dtype).contiguous() for basis in bases)
