"""Per-clip losses, from logits and masked targets `(batch, classes)`."""

import torch
from torch import Tensor
from torch.nn import functional

from earmark.datasets.clips import ABSENT, MASKED, PRESENT


def single_label_loss(
    logits: Tensor, targets: Tensor, smoothing: float, log_priors: Tensor
) -> Tensor:
    """Return each clip's cross-entropy, with logit adjustment and label `smoothing`.

    `log_priors` `(classes,)` is the log of how often each class is drawn. Adding it to the logits
    keeps frequent classes from being favoured. Smoothing follows the same priors, as an even spread
    would lift a rare class above the true one. A sound of no class should get equal logits.
    """
    present = (targets == PRESENT).to(logits.dtype)
    spread = 1 - (1 - smoothing) * present.sum(1, keepdim=True)
    wanted = (1 - smoothing) * present + spread * log_priors.softmax(0)
    return functional.cross_entropy(logits + log_priors, wanted, reduction="none")


def multi_label_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return each clip's log-sum-exp loss, which wants positive logits only for present classes.

    For one class this is binary cross-entropy. For many, the largest error dominates, so the absent
    classes do not swamp the few present ones, as they do in a sum of binary losses.
    """
    sides = torch.stack(
        [
            logits.masked_fill(targets != ABSENT, -torch.inf),
            (-logits).masked_fill(targets != PRESENT, -torch.inf),
        ]
    )
    return functional.pad(sides, (0, 1)).logsumexp(-1).sum(0)


def time_step_loss(logits: Tensor, targets: Tensor, sounding: Tensor, stride: int) -> Tensor:
    """Return each clip's mean `multi_label_loss` over time steps.

    Args:
        logits: `(batch, steps, classes)`.
        targets: The clips' labels, `(batch, classes)`.
        sounding: `(batch, frames)`. A clip's classes count as present only where this is PRESENT.
        stride: The number of frames in a step.
    """
    flags = torch.stack([sounding == PRESENT, sounding == MASKED], dim=1).to(logits.dtype)
    active, uncertain = functional.max_pool1d(flags, stride + 1, stride, stride // 2).unbind(1)
    state = torch.where(active > 0, PRESENT, torch.where(uncertain > 0, MASKED, ABSENT))
    wanted = torch.where(targets[:, None] == PRESENT, state[..., None], targets[:, None])
    return multi_label_loss(logits, wanted).mean(1)
