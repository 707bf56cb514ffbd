"""Dropout for large maps. On a CPU, torch draws each value's fate on its own, on one thread."""

import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


class QuickDropout(nn.Dropout):
    """Takes four fates from each draw."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        draws = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        fates = draws.view(torch.int16).as_strided(input.shape, torch.empty_like(input).stride())
        kept = fates >= min(round(self.p * _LEVELS), _LEVELS - 1) - _LEVELS // 2
        return input * kept.to(input.dtype).div_(1 - self.p)
