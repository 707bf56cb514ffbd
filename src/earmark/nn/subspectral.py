"""The SubSpectral layer."""

import torch
from torch import Tensor, nn


class SubSpectral(nn.Module):
    """Cuts a spectrogram into overlapping slices of mel bands, from the lowest band up.

    Args:
        size: The number of bands in a slice.
        hop: The distance between slices, in bands.

    Raises:
        ValueError: `size` or `hop` is not positive.

    Examples:
        >>> SubSpectral(size=20, hop=10)(torch.randn(8, 2, 40, 100)).shape
        torch.Size([8, 3, 2, 20, 100])
    """

    def __init__(self, size: int = 20, hop: int = 10) -> None:
        super().__init__()
        if size < 1 or hop < 1:
            raise ValueError("size and hop must be positive")
        self.size, self.hop = size, hop

    def count(self, bands: int) -> int:
        """Return how many slices fit in `bands`, or raise `ValueError` if none does."""
        if bands < self.size:
            raise ValueError(f"a slice of {self.size} bands does not fit in {bands}")
        return (bands - self.size) // self.hop + 1

    def forward(self, features: Tensor) -> Tensor:
        """Cut `features` `(batch, channels, bands, frames)`.

        Returns:
            `(batch, slices, channels, size, frames)`.
        """
        starts = (index * self.hop for index in range(self.count(int(features.shape[-2]))))
        return torch.stack([features[..., start : start + self.size, :] for start in starts], dim=1)

    def extra_repr(self) -> str:
        """Add the size and hop to the printed form."""
        return f"size={self.size}, hop={self.hop}"
