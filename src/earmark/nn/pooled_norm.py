"""Batch norm, ReLU and max pooling in one step that touches the large map as little as possible."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_CACHED_VALUES = 700_000  # About as many values as stay in a CPU's cache.


class NormReluPool(nn.BatchNorm2d):
    """Equals `layer`, `BatchNorm2d`, `ReLU` and `MaxPool2d(pool)` in a row, with gain `|weight|`.

    A positive gain keeps the order of values, so pooling can come first. The statistics, and the
    gradient through them, are still those of the whole map.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, layer: nn.Conv2d, pool: tuple[int, int]) -> None:
        super().__init__(layer.out_channels)
        self.layer, self.pool = layer, pool

    def forward(self, input: Tensor) -> Tensor:
        """Map `input` `(batch, channels, height, width)` to the pooled output of `layer`."""
        if self.training:
            pooled, mean, variance = self._pool_with_statistics(input)
        else:
            pooled = functional.max_pool2d(self.layer(input), self.pool)
            mean, variance = self.running_mean, self.running_var
        gain = self.weight.abs() * torch.rsqrt(variance + self.eps)
        return (
            (pooled - mean[:, None, None]) * gain[:, None, None] + self.bias[:, None, None]
        ).relu()

    def _pool_with_statistics(self, input: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        positions = input[0, 0].numel()
        # A layer that widens a few channels is bound by memory, so it runs in cache-sized pieces.
        in_pieces = input.is_cpu and 2 * input.shape[1] < self.num_features
        clips = max(_CACHED_VALUES // (positions * self.num_features), 1)
        parts = input.split(clips) if in_pieces else [input]
        # A crop may be shorter than a pool.
        pool = tuple(map(min, self.pool, input.shape[2:], strict=True))
        pieces = [_PoolAndMoments.apply(self.layer(part), pool) for part in parts]
        pooled, means, variances = zip(*pieces, strict=True)
        shares = torch.stack([means[0].new_full((1,), len(part) / len(input)) for part in pooled])
        mean = (shares * torch.stack(means)).sum(0)
        variance = (shares * (torch.stack(variances) + (torch.stack(means) - mean) ** 2)).sum(0)
        size, momentum = len(input) * positions, self.momentum or 0.0
        self.running_mean.lerp_(mean.detach(), momentum)
        self.running_var.lerp_(variance.detach() * size / max(size - 1, 1), momentum)
        return torch.cat(pooled), mean, variance


class _PoolAndMoments(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, pool: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
        mean, variance = _moments(maps)
        pooled, argmax = functional.max_pool2d(maps, pool, return_indices=True)
        context.save_for_backward(maps, mean, argmax)
        return pooled, mean, variance

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        pooled_grad, mean_grad, variance_grad = gradients
        maps, mean, argmax = context.saved_tensors
        size = maps.numel() // maps.shape[1]
        slope = 2 * variance_grad / size
        offset = mean_grad / size - slope * mean
        # Channels last, as one row for each position: both steps then run along memory.
        rows = maps.permute(0, 2, 3, 1).flatten(1, 2)
        result = torch.addcmul(offset.to(rows.dtype), rows, slope.to(rows.dtype))
        argmax, pooled_grad = (x.permute(0, 2, 3, 1).flatten(1, 2) for x in (argmax, pooled_grad))
        result.scatter_add_(1, argmax, pooled_grad)
        return result.unflatten(1, maps.shape[2:]).permute(0, 3, 1, 2), None


def _moments(maps: Tensor) -> tuple[Tensor, Tensor]:
    dtype = torch.promote_types(maps.dtype, torch.float)
    if maps.is_cpu:
        # Many times faster there. Given buffers in float32, it also sums bfloat16 in float32.
        unused = maps.new_zeros(2, maps.shape[1], dtype=dtype)
        return torch.batch_norm_update_stats(maps, unused[0], unused[1], 0.0)
    return torch.var_mean(maps.to(dtype), (0, 2, 3), correction=0)[::-1]
