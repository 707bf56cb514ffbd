"""Batch norm, ReLU and max pooling in one step that touches the large map as little as possible."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class NormReluPool(nn.BatchNorm2d):
    """Equals `BatchNorm2d`, `ReLU` and `MaxPool2d(pool)` in a row, with a gain of `|weight|`.

    A positive gain keeps the order of values, so pooling can come first. The statistics, and the
    gradient through them, are still those of the whole map.
    """

    def __init__(self, channels: int, pool: tuple[int, int]) -> None:
        super().__init__(channels)
        self.pool = pool

    def forward(self, input: Tensor) -> Tensor:
        if self.training:
            pooled, mean, variance = _PoolAndMoments.apply(input, self)
        else:
            pooled = functional.max_pool2d(input, self.pool)
            mean, variance = self.running_mean, self.running_var
        gain = self.weight.abs() * torch.rsqrt(variance + self.eps)
        return (
            (pooled - mean[:, None, None]) * gain[:, None, None] + self.bias[:, None, None]
        ).relu()


class _PoolAndMoments(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, norm: NormReluPool) -> tuple[Tensor, Tensor, Tensor]:
        mean, variance = torch.batch_norm_update_stats(
            maps, norm.running_mean, norm.running_var, norm.momentum or 0.0
        )
        pooled, places = functional.max_pool2d(maps, norm.pool, return_indices=True)
        context.save_for_backward(maps, mean, places)
        return pooled, mean, variance

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        of_pooled, of_mean, of_variance = gradients
        maps, mean, places = context.saved_tensors
        size = maps.numel() // maps.shape[1]
        slope = 2 * of_variance / size
        offset = of_mean / size - slope * mean
        # Channels last, as one row for each position: both steps then run along memory.
        rows = maps.permute(0, 2, 3, 1).flatten(1, 2)
        result = torch.addcmul(offset.to(rows.dtype), rows, slope.to(rows.dtype))
        places, of_pooled = (x.permute(0, 2, 3, 1).flatten(1, 2) for x in (places, of_pooled))
        result.scatter_add_(1, places, of_pooled)
        return result.unflatten(1, maps.shape[2:]).permute(0, 3, 1, 2), None
