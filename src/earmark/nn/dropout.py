"""Fast dropout for large feature maps. On a CPU, torch draws one number a value, on one thread."""

import torch
from torch import Tensor, nn

_LEVELS = 1 << 16  # The values that a 16-bit random number can take.


class QuickDropout(nn.Dropout):
    """`nn.Dropout` that takes four 16-bit random numbers from each 64-bit draw on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        """In training, zero each value with probability `p` and rescale the others."""
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        draws = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        uniform = draws.view(torch.int16).as_strided(input.shape, torch.empty_like(input).stride())
        kept = uniform >= min(round(self.p * _LEVELS), _LEVELS - 1) - _LEVELS // 2
        return input * kept.to(input.dtype).div_(1 - self.p)
