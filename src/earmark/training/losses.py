"""Per-clip losses, from logits and masked targets `(batch, classes)`."""

import torch
from torch import Tensor
from torch.nn import functional

from earmark.data.clips import ABSENT, PRESENT


def one_label_loss(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    wanted = (targets == PRESENT).to(logits.dtype)
    return functional.cross_entropy(logits, wanted, reduction="none", label_smoothing=smoothing)


def many_label_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Pushes present classes above 0 and absent ones below it, the worst offender first.

    For one class this is binary cross-entropy. For many, the absent ones do not swamp the few
    that are present, as they do in a sum of binary losses.
    """
    sides = torch.stack(
        [
            logits.masked_fill(targets != ABSENT, -torch.inf),
            (-logits).masked_fill(targets != PRESENT, -torch.inf),
        ]
    )
    return functional.pad(sides, (0, 1)).logsumexp(2).sum(0)
