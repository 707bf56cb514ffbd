"""Per-clip losses, from logits and masked targets `(batch, classes)`."""

import torch
from torch import Tensor
from torch.nn import functional

from earmark.data.clips import ABSENT, PRESENT


def one_label_loss(logits: Tensor, targets: Tensor, smoothing: float, log_shares: Tensor) -> Tensor:
    """Cross-entropy that explains away how often each class is drawn, so no class is favoured.

    Smoothing follows the shares too: spread evenly, it would lift a rare class above the truth.
    """
    wanted = (targets == PRESENT).to(logits.dtype).lerp(log_shares.softmax(0), smoothing)
    return functional.cross_entropy(logits + log_shares, wanted, reduction="none")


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
