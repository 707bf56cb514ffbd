"""The classifier on a step encoder: one ridge head for pooled windows, and one for single steps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.estimators.ridge_head import LOGITS_PER_SCORE, RidgeHead
from earmark.inference.model_info import EMBEDDING, LOGITS, STEP_LOGITS, WINDOW_LOGITS
from earmark.models.builtin_constants import LOUDNESS_EXPONENT

OUTPUTS = [LOGITS, EMBEDDING, WINDOW_LOGITS, STEP_LOGITS]
_SMOOTHING_STEPS, _MAX_CONTEXT_STEPS = 3, 15
_STEP_TEMPERATURE = 2.0  # Scales the step logits to the offsets that `ScoreTrack` adds to them.


def pooled(roots: Tensor, levels: Tensor) -> Tensor:
    """Average `roots` `(batch, steps, features)` over the steps, weighted by their `levels`."""
    return ((LOUDNESS_EXPONENT * levels).transpose(1, 2).softmax(2) @ roots).flatten(1)


class StepHead(nn.Module):
    """From the outputs of a `StepEncoder` to those of a model file.

    Args:
        windows: Classifies the pooled square roots of the activations.
        steps: Detects each class in those of a single step.
        window_steps: The number of steps in a window.
        multi_label: Whether `windows` judges each class on its own.

    Attributes:
        receptive_radius_steps: How far beyond the encoder's receptive field a step's logits reach.
    """

    def __init__(
        self, windows: RidgeHead, steps: RidgeHead, window_steps: int, multi_label: bool
    ) -> None:
        super().__init__()
        self.windows, self.steps, self.window_steps = windows, steps, window_steps
        self.receptive_radius_steps = (
            max(min(window_steps, _MAX_CONTEXT_STEPS), _SMOOTHING_STEPS) // 2
        )
        self._offset = 0.0 if multi_label else LOGITS_PER_SCORE / 2

    def forward(self, features: Tensor, levels: Tensor) -> tuple[Tensor, ...]:
        """Return the `OUTPUTS` for `features` and `levels`, each `(batch, steps, width)`."""
        roots, weights = features.sqrt(), (LOUDNESS_EXPONENT * levels).exp()
        weighted = roots * weights

        def pooled_logits(size: int, padding: int) -> Tensor:
            sums = (_sliding_mean(rows, size, padding) for rows in (weighted, weights))
            return self.windows.ungated_logits(torch.div(*sums))

        # A step alone tells when a sound is there, and its context tells better which one it is.
        own = _sliding_mean(
            self.steps.ungated_logits(roots), _SMOOTHING_STEPS, _SMOOTHING_STEPS // 2
        )
        context = (
            pooled_logits(2 * self.receptive_radius_steps + 1, self.receptive_radius_steps)
            - self._offset
        )
        return (
            *self.windows(pooled(roots, levels)),
            pooled_logits(self.window_steps, 0),
            (own + context) * (0.5 / _STEP_TEMPERATURE),
        )


def _sliding_mean(rows: Tensor, size: int, padding: int) -> Tensor:
    # ONNX Runtime pools ten times faster with the features as channels.
    maps = rows.transpose(1, 2)[:, :, None]
    if not padding:  # A clip that is shorter than the window still gets one mean.
        missing = torch.as_tensor(size - maps.shape[3]).clamp_min(0)
        maps = functional.pad(maps, (0, missing))  # type: ignore[arg-type]
    means = functional.avg_pool2d(maps, (1, size), 1, (0, padding), count_include_pad=False)
    return means.flatten(2).transpose(1, 2)
