"""Per-clip losses, from logits and masked targets `(batch, classes)`."""

import torch
from torch import Tensor
from torch.nn import functional

from earmark.datasets.clips import ABSENT, MASKED, PRESENT


def single_label_loss(
    logits: Tensor, targets: Tensor, smoothing: float, log_shares: Tensor
) -> Tensor:
    """Cross-entropy that explains away how often each class is drawn, so no class is favoured.

    Smoothing follows the shares too: spread evenly, it would lift a rare class above the truth.
    A sound of no class should get equal logits.
    """
    present = (targets == PRESENT).to(logits.dtype)
    spread = 1 - (1 - smoothing) * present.sum(1, keepdim=True)
    wanted = (1 - smoothing) * present + spread * log_shares.softmax(0)
    return functional.cross_entropy(logits + log_shares, wanted, reduction="none")


def multi_label_loss(logits: Tensor, targets: Tensor) -> Tensor:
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
    return functional.pad(sides, (0, 1)).logsumexp(-1).sum(0)


def step_loss(logits: Tensor, targets: Tensor, sounding: Tensor, stride: int) -> Tensor:
    """For `(batch, steps, classes)`. A clip's classes are present only while it is `sounding`."""
    flags = torch.stack([sounding == PRESENT, sounding == MASKED], dim=1).to(logits.dtype)
    sure, unsure = functional.max_pool1d(flags, stride + 1, stride, stride // 2).unbind(1)
    state = torch.where(sure > 0, PRESENT, torch.where(unsure > 0, MASKED, ABSENT))
    wanted = torch.where(targets[:, None] == PRESENT, state[..., None], targets[:, None])
    return multi_label_loss(logits, wanted).mean(1)
