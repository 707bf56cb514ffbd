"""Input scaling that is stored with the weights, so that no caller can forget it."""

import math

import torch
from torch import Tensor, nn

NATS_PER_DB = math.log(10) / 10  # The change in the natural log of an energy for 1 dB.


class Standardize(nn.Module):
    """Floors and scales log-mel features.

    Args:
        bands: The number of mel bands.
        range_nats: How far the floor lies under the data's typical peak, in natural-log units.
        unit_nats: If given, the output is the distance from that peak, in units of this size.
            Otherwise each band gets zero mean and unit variance.
    """

    floor: Tensor
    origin: Tensor
    unit: Tensor

    def __init__(self, bands: int, range_nats: float, unit_nats: float | None = None) -> None:
        super().__init__()
        self.range_nats, self.per_band = range_nats, unit_nats is None
        self.register_buffer("floor", torch.tensor(-range_nats))
        self.register_buffer("origin", torch.zeros(bands, 1))
        self.register_buffer("unit", torch.full((bands, 1), unit_nats or 1.0))

    def fit(self, features: Tensor, typical_peak: float) -> None:
        """Set the scaling from a sample of `features` and a clip's `typical_peak` log energy."""
        self.floor.fill_(typical_peak - self.range_nats)
        self.origin.fill_(typical_peak)
        if self.per_band:
            by_band = torch.maximum(features, self.floor).transpose(0, -2).flatten(1)
            deviation, mean = torch.std_mean(by_band, dim=1, keepdim=True)
            self.origin.copy_(mean)
            # A band above the data's own bandwidth is constant.
            self.unit.copy_(deviation.clamp_min(0.1))

    def forward(self, features: Tensor) -> Tensor:
        """Floor and scale `features` `(..., bands, frames)`."""
        return (torch.maximum(features, self.floor) - self.origin) / self.unit
