"""The input of YAMNet and of the base encoder: mel magnitudes under automatic gain control."""

import math

from torch import Tensor, nn
from torch.nn import functional

from earmark.models.builtin_constants import BANDS, FUTURE_S, KNEE_HZ, LOW_HZ, PAST_S, RATE, TOP_HZ
from earmark.models.builtin_network import TARGET_PEAK, normalize_level
from earmark.nn.logmel import LogMel

_LOWEST_PEAK = 1e-4 * TARGET_PEAK  # The gain is at most 80 dB.


class LevelNormalizedMel(nn.Module):
    """YAMNet's 64 log-mel bands, scaled by the nearby peak so that gain does not matter.

    Args:
        frame_length: The length of the analysis window, in samples. At most 512.
        hop_length: The distance between frames, in samples.
    """

    def __init__(self, frame_length: int, hop_length: int) -> None:
        super().__init__()
        self.log_mel = LogMel(
            RATE,
            frame_length,
            hop_length,
            BANDS,
            fft_length=512,
            low_hz=LOW_HZ,
            high_hz=TOP_HZ,
            knee_hz=KNEE_HZ,
            power=1,
            htk=True,
        )
        self._past, self._future = (round(s * RATE / hop_length) for s in (PAST_S, FUTURE_S))

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        """Transform `audio` `(batch, 1, samples)`.

        Returns:
            The features `(batch, 1, bands, frames)`, and the natural log of each frame's largest
            magnitude before the gain, `(batch, 1, frames)`.
        """
        bands = self.log_mel(audio)
        lowest = math.log(_LOWEST_PEAK)
        levels = bands.amax(2)
        padded = functional.pad(levels.clamp_min(lowest), (self._past, self._future), value=lowest)
        peaks = functional.max_pool1d(padded, self._past + self._future + 1, 1)
        return normalize_level(bands, peaks[:, :, None]), levels


def step_levels(levels: Tensor, step_frames: int) -> Tensor:
    """Reduce the `levels` of frames to the peak around each step, `(batch, steps, 1)`."""
    peaks = functional.max_pool1d(levels, step_frames + 1, step_frames, step_frames // 2)
    return peaks.transpose(1, 2)
