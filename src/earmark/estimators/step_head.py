"""The classifier on a step encoder: one ridge head for pooled windows, and one for single steps."""

from torch import Tensor, nn
from torch.nn import functional

from earmark.estimators.ridge_head import RidgeHead
from earmark.inference.model_info import EMBEDDING, LOGITS, STEP_LOGITS, WINDOW_LOGITS

OUTPUTS = [LOGITS, EMBEDDING, WINDOW_LOGITS, STEP_LOGITS]
_LOUDNESS_EXPONENT = 0.35  # In a window's mean, a step counts as its peak magnitude to this power.
_SMOOTHING_STEPS = 3
REACH_STEPS = _SMOOTHING_STEPS // 2
"""How far beyond the encoder's receptive field a step's logits reach."""


def pooled(roots: Tensor, levels: Tensor) -> Tensor:
    """Average `roots` `(batch, steps, features)` over the steps, weighted by their `levels`."""
    return ((_LOUDNESS_EXPONENT * levels).transpose(1, 2).softmax(2) @ roots).flatten(1)


class StepHead(nn.Module):
    """From the outputs of a `StepEncoder` to those of a model file.

    Args:
        windows: Classifies the pooled square roots of the activations.
        steps: Detects each class in those of a single step.
        window_steps: The number of steps in a window.
    """

    def __init__(self, windows: RidgeHead, steps: RidgeHead, window_steps: int) -> None:
        super().__init__()
        self.windows, self.steps, self.window_steps = windows, steps, window_steps

    def forward(self, features: Tensor, levels: Tensor) -> tuple[Tensor, ...]:
        """Return the `OUTPUTS` for `features` and `levels`, each `(batch, steps, width)`."""
        roots, weights = features.sqrt(), (_LOUDNESS_EXPONENT * levels).exp()
        sliding = self._sliding_mean(roots * weights) / self._sliding_mean(weights)
        by_step = self.steps.ungated_logits(roots).transpose(1, 2)
        smoothed = functional.avg_pool1d(
            by_step, _SMOOTHING_STEPS, 1, REACH_STEPS, count_include_pad=False
        )
        return (
            *self.windows(pooled(roots, levels)),
            self.windows.ungated_logits(sliding),
            smoothed.transpose(1, 2),
        )

    def _sliding_mean(self, rows: Tensor) -> Tensor:
        maps = rows.transpose(1, 2)[:, :, None]
        return functional.avg_pool2d(maps, (1, self.window_steps), 1).flatten(2).transpose(1, 2)
