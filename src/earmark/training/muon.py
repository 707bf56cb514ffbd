"""Muon for convolution weights: momentum, made orthogonal before it is applied.

`torch.optim.Muon` takes only matrices, and its bfloat16 is slow on many processors.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
# Quintic Newton-Schulz steps; the early ones are steep, to lift small singular values quickly.
_NEWTON_SCHULZ = (
    (4.0848, -6.8946, 2.9270),
    (3.9505, -6.3029, 2.6377),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Keep the singular vectors of `matrix` and bring its singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for linear, cubic, quintic in _NEWTON_SCHULZ:
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    """The Muon optimiser for convolution `weights`, which it orthogonalises in `dtype`.

    `lr` is the learning rate, and `weight_decay` is decoupled, as in AdamW.
    """

    def __init__(
        self, weights: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update each weight that has a gradient."""
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if "momentum" not in self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                # In channels-last order, flattening needs no copy.
                nesterov = weight.grad.lerp(momentum, _MOMENTUM).movedim(1, -1)
                update = orthogonalise(nesterov.flatten(1).to(self._dtype))
                scale = max(1.0, update.shape[0] / update.shape[1]) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(
                    update.reshape(nesterov.shape).movedim(-1, 1), alpha=-group["lr"] * scale
                )
