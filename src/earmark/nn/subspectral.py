"""The SubSpectral layer."""

import torch
from torch import Tensor, nn


class SubSpectral(nn.Module):
    """Cuts `(batch, channels, bands, frames)` into `(batch, slices, channels, size, frames)`.

    Slices start `hop` bands apart, from the lowest band up.
    """

    def __init__(self, size: int = 20, hop: int = 10) -> None:
        super().__init__()
        if size < 1 or hop < 1:
            raise ValueError("size and hop must be positive")
        self.size, self.hop = size, hop

    def count(self, bands: int) -> int:
        if bands < self.size:
            raise ValueError(f"a slice of {self.size} bands does not fit in {bands}")
        return (bands - self.size) // self.hop + 1

    def forward(self, features: Tensor) -> Tensor:
        starts = (index * self.hop for index in range(self.count(int(features.shape[-2]))))
        return torch.stack([features[..., start : start + self.size, :] for start in starts], dim=1)

    def extra_repr(self) -> str:
        return f"size={self.size}, hop={self.hop}"
