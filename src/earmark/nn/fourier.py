"""Convolution with large filters on a CPU, through Fourier transforms written as matrix products.

On small maps with many channels this needs a fraction of the direct form's arithmetic, and unlike
an FFT it leaves the channels innermost, where the products want them.
"""

import functools
import math

import torch
from torch import Tensor

Size = tuple[int, int]


def is_cheaper_than_direct(maps: Tensor, weight: Tensor, padding: Size) -> bool:
    """Return whether `convolve` needs under half of a direct convolution's multiplications.

    `maps` and `weight` are as for `convolve`, and `padding` is in rows and columns.
    """
    batch, inputs, height, width = maps.shape
    outputs, _, rows, _ = weight.shape
    points = (height + padding[0]) * (width + padding[1])
    transforms = batch * (inputs + outputs) * (width + 3 * height)
    products = inputs * outputs * (2 * batch + 2 * rows)
    return 2 * points * (transforms + products) < batch * height * width * weight.numel()


def convolve(maps: Tensor, weight: Tensor) -> Tensor:
    """Compute `conv2d(maps, weight, padding="same")` in the frequency domain.

    Args:
        maps: `(batch, inputs, height, width)`.
        weight: `(outputs, inputs, rows, columns)`, with odd numbers of rows and columns.

    Returns:
        `(batch, outputs, height, width)`, in channels-last memory format.
    """
    batch, inputs, height, width = maps.shape
    outputs, _, rows, columns = weight.shape
    across_basis, down_basis, taps_across, taps_down, inverse_down, inverse_across = _bases(
        (height, width), (rows, columns), maps.dtype
    )
    bins = len(across_basis) // 2
    signal = (across_basis @ maps.permute(3, 2, 0, 1).reshape(width, -1)).view(bins, 2 * height, -1)
    taps = (taps_across @ weight.permute(3, 2, 1, 0).reshape(columns, -1)).view(bins, 2 * rows, -1)
    # (a + ib)(c + id) is (a + ib)c + (-b + ia)d: two real products for each frequency.
    unrotated, rotated = (
        _apply_basis(basis, signal).view(-1, 2 * batch, inputs) for basis in down_basis
    )
    real, imaginary = (_apply_basis(basis, taps).view(-1, inputs, outputs) for basis in taps_down)
    spectrum = (unrotated @ real).baddbmm_(rotated, imaginary).view(bins, -1, batch * outputs)
    result = inverse_across @ _apply_basis(inverse_down, spectrum).view(2 * bins, -1)
    rearranged = result.view(width, height, batch, outputs).permute(2, 3, 1, 0)
    return rearranged.contiguous(memory_format=torch.channels_last)


def _apply_basis(basis: Tensor, stack: Tensor) -> Tensor:
    return torch.bmm(basis.expand(len(stack), -1, -1), stack)


@functools.lru_cache(16)
def _bases(size: Size, taps: Size, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """Return the DFT matrices of the maps and of the filters, and their inverses, as reals."""
    # The transform wraps around, so the padding of one side serves both.
    padded_height, padded_width = (
        length + reach // 2 for length, reach in zip(size, taps, strict=True)
    )
    bins = padded_width // 2 + 1

    def dft_matrix(frequencies: int, positions: Tensor, period: int) -> Tensor:
        cycles = torch.arange(frequencies, dtype=torch.float64)[:, None] * positions / period
        return torch.exp(-2j * math.pi * cycles)

    def of_real(basis: Tensor) -> Tensor:
        return torch.stack([basis.real, basis.imag], dim=1).flatten(0, 1)

    def of_complex(basis: Tensor) -> Tensor:
        return torch.cat([of_real(basis), of_real(1j * basis)], dim=1)

    down_basis = dft_matrix(padded_height, torch.arange(size[0]), padded_height)
    across_basis = dft_matrix(bins, torch.arange(size[1]), padded_width)
    taps_down = of_complex(
        dft_matrix(padded_height, taps[0] // 2 - torch.arange(taps[0]), padded_height)
    )
    # Each bin but the first and a middle one also stands for its complex conjugate.
    mirrored = 1 + (2 * torch.arange(bins) % padded_width > 0)[:, None]
    bases = (
        of_real(across_basis),
        torch.stack([of_complex(down_basis), of_complex(1j * down_basis)]),
        of_real(dft_matrix(bins, taps[1] // 2 - torch.arange(taps[1]), padded_width)),
        torch.stack([taps_down[0::2], taps_down[1::2]]),
        of_complex(down_basis).T / padded_height,
        of_real(across_basis * mirrored).T / padded_width,
    )
    return tuple(basis.to(dtype).contiguous() for basis in bases)
